//! Turns how a start ended into a verdict.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Limits, Origin};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Healthy,
    Degraded,
    Failed,
    Skipped,
    Inconclusive,
    Pending,
    /// A real user stopped or deleted the Space before it was up.
    Abandoned,
}

/// Why the clock stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Available,
    TimedOut,
    Rejected,
    /// On a cause that cannot clear.
    StoppedEarly,
    /// Someone else deleted or stopped the Workspace.
    Withdrawn,
    Interrupted,
    ClockJumped,
    LostSight,
    /// No Workspace was created.
    NotStarted,
    StillStarting,
}

pub(super) struct VerdictInput {
    pub ending: Ending,
    pub origin: Origin,
    /// The least and the most time that it can have taken, or waited so far.
    pub bounds: (Duration, Duration),
    /// The strictest and the most lenient limits that may apply. They differ when the path is unknown.
    pub limits: (Limits, Limits),
    /// A slower path than intended, or a cause that degrades.
    pub blemished: bool,
}

/// The verdict, and whether the start was good if that can be said.
pub(super) fn judge(facts: &VerdictInput) -> (Verdict, Option<bool>) {
    let ((least, most), (strict, lenient)) = (facts.bounds, facts.limits);
    match facts.ending {
        Ending::Available if most <= strict.good_within => {
            (if facts.blemished { Verdict::Degraded } else { Verdict::Healthy }, Some(true))
        }
        Ending::Available if least > lenient.deadline => (Verdict::Failed, Some(false)),
        Ending::Available if least > lenient.good_within => (Verdict::Degraded, Some(false)),
        Ending::Available => (Verdict::Inconclusive, None),
        Ending::TimedOut | Ending::Rejected | Ending::StoppedEarly => (Verdict::Failed, Some(false)),
        Ending::Withdrawn if facts.origin == Origin::User => (Verdict::Abandoned, None),
        Ending::NotStarted => (Verdict::Skipped, None),
        // We saw it miss its deadline. Nothing that befell us afterwards takes that back.
        _ if least >= lenient.deadline => (Verdict::Failed, Some(false)),
        Ending::StillStarting => (Verdict::Pending, None),
        Ending::Withdrawn | Ending::Interrupted | Ending::ClockJumped | Ending::LostSight => {
            (Verdict::Inconclusive, None)
        }
    }
}
