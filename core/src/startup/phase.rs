//! Splits a start's time into phases. Each moment gets exactly one, so they add up.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::evidence::{Moment, PodHistory, RunState, by};
use super::path::Warmth;
use super::provisioning::Provisioning;
use super::{Feed, Start};
use crate::objects::Event;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Submit,
    Operator,
    Queue,
    Provision,
    Schedule,
    Image,
    Start,
    Readiness,
    Available,
    Unknown,
}

/// One pod, with what follows from all the evidence about it.
pub(super) struct PodView<'a> {
    pub history: &'a PodHistory,
    pub provisioning: Provisioning,
    pub pulls: Vec<Pull<'a>>,
    /// Without any image event we cannot tell a pull from other waits.
    pub heard_of_image: bool,
}

pub(super) struct Pull<'a> {
    pub during: Range<Duration>,
    /// The kubelet's report, if the pull succeeded.
    pub pulled: Option<&'a Event>,
    pub field_path: &'a str,
}

pub(super) struct Timeline {
    pub totals: BTreeMap<Phase, Duration>,
    /// Each stretch of one phase, in order.
    pub stretches: Vec<(Phase, Range<Duration>)>,
    /// The phase at the end, and since when.
    pub last: (Phase, Duration),
}

impl Timeline {
    pub fn total(&self, phase: Phase) -> Duration {
        self.totals.get(&phase).copied().unwrap_or_default()
    }

    pub fn longest(&self) -> Option<Phase> {
        self.totals.iter().max_by_key(|(_, total)| **total).map(|(phase, _)| *phase)
    }
}

impl Start {
    pub(super) fn view<'a>(&'a self, history: &'a PodHistory, end: Duration) -> PodView<'a> {
        let heard_of_image = !self.events_on(history, &["Pulling", "Pulled"]).is_empty();
        PodView {
            history,
            provisioning: self.provisioning_of(history, end),
            pulls: self.pulls(history),
            heard_of_image,
        }
    }

    fn pulls<'a>(&'a self, pod: &'a PodHistory) -> Vec<Pull<'a>> {
        let events = self.events_on(pod, &["Pulling", "Pulled", "Created", "Started", "Failed"]);
        let ran = pod.first_ran().map_or(Duration::MAX, |ran| ran.at);
        let containers: BTreeSet<&str> =
            events.iter().map(|(_, event)| event.involved_object.field_path.as_str()).collect();
        let pull_of = |field_path: &'a str| {
            let first = |reason| {
                events
                    .iter()
                    .find(|(_, event)| event.reason == reason && event.involved_object.field_path == field_path)
            };
            let pulled = first("Pulled").filter(|(_, event)| !event.message.contains("already present"));
            // Kueue also reports `Started`, on the pod as a whole.
            let later = ["Created", "Started"].into_iter().filter(|_| !field_path.is_empty()).filter_map(first);
            let end = pulled.into_iter().chain(later).map(|(at, _)| at.at).fold(ran, Duration::min);
            let seen_start = first("Pulling").map(|(at, _)| *at);
            let on_time = seen_start.filter(|start| start.earliest == start.at && start.at < end).map(|start| start.at);
            let reported =
                pulled.and_then(|(_, event)| pull_times(&event.message)).map(|(_, took)| end.saturating_sub(took));
            let start = on_time.or(reported).or(seen_start.map(|start| start.at))?;
            Some(Pull { during: start..end, pulled: pulled.map(|(_, event)| *event), field_path })
        };
        containers.into_iter().filter_map(pull_of).collect()
    }

    pub(super) fn timeline(&self, pods: &[PodView], end: Duration) -> Timeline {
        let workspace = self.workspace();
        let sightings =
            workspace.map(|history| history.seen).into_iter().chain(pods.iter().map(|pod| pod.history.seen));
        let stored = sightings.chain(self.accepted.as_ref().map(|(at, _)| Moment::exactly(*at))).min();
        let waits = pods
            .iter()
            .filter_map(|pod| pod.provisioning.waiting)
            .flat_map(|(from, until)| [Some(from), until])
            .flatten();
        let moments: Vec<Moment> = pods
            .iter()
            .flat_map(|pod| pod.history.moments())
            .chain(waits)
            .chain(stored)
            .chain(self.late_echo())
            .collect();
        let available = self.available();

        let phase_at = |t: Duration| {
            let phase = match pods.iter().rfind(|pod| pod.history.is_live_at(t)) {
                _ if moments.iter().any(|moment| moment.blurs(t)) => Phase::Unknown,
                _ if !by(stored, t) => Phase::Submit,
                _ if self.is_blind(Feed::Pods, t) => Phase::Unknown,
                // A Space cannot come up without a pod, so we missed it.
                None if pods.is_empty() && available.is_some() => Phase::Unknown,
                None => Phase::Operator,
                Some(pod) => self.pod_phase(pod, t, available.is_some()),
            };
            let may_be_over =
                self.is_blind(Feed::Workspaces, t) || available.is_some_and(|available| available.blurs(t));
            if phase == Phase::Available && may_be_over { Phase::Unknown } else { phase }
        };

        let pulls = pods.iter().flat_map(|pod| &pod.pulls).flat_map(|pull| [pull.during.start, pull.during.end]);
        let edges = moments.iter().chain(&available).flat_map(|moment| [moment.earliest, moment.at]);
        let edges = edges.chain(pulls).chain(self.blind.values().map(|outage| outage.since)).chain([Duration::ZERO]);
        let edges: Vec<Duration> = edges.filter(|edge| *edge < end).collect::<BTreeSet<_>>().into_iter().collect();
        let mut timeline =
            Timeline { totals: BTreeMap::new(), stretches: Vec::new(), last: (Phase::Submit, Duration::ZERO) };
        for (&from, &until) in edges.iter().zip(edges.iter().skip(1).chain([&end])) {
            let phase = phase_at(from);
            *timeline.totals.entry(phase).or_default() += until - from;
            match timeline.stretches.last_mut() {
                Some((last, during)) if *last == phase => during.end = until,
                _ => timeline.stretches.push((phase, from..until)),
            }
            if phase != timeline.last.0 {
                timeline.last = (phase, from);
            }
        }
        if available.is_none() && phase_at(end) != timeline.last.0 {
            timeline.last = (phase_at(end), end);
        }
        timeline
    }

    fn pod_phase(&self, pod: &PodView, t: Duration, came_up: bool) -> Phase {
        let history = pod.history;
        if by(history.bound, t) {
            return match history.run_at(t) {
                RunState::Ready => Phase::Available,
                RunState::Running => Phase::Readiness,
                RunState::PullFailing => Phase::Image,
                RunState::Waiting if pod.pulls.iter().any(|pull| pull.during.contains(&t)) => Phase::Image,
                RunState::Waiting if self.is_blind(Feed::Events, t) => Phase::Unknown,
                RunState::Waiting if !pod.heard_of_image && (came_up || history.first_ran().is_some()) => {
                    Phase::Unknown
                }
                RunState::Waiting => Phase::Start,
            };
        }
        if history.was_gated && !by(history.ungated, t) {
            return Phase::Queue;
        }
        match pod.provisioning.waiting {
            Some((from, until)) if from.at <= t && !by(until, t) => Phase::Provision,
            Some(_) => Phase::Schedule,
            None => {
                let cannot_tell = match history.node() {
                    Some(node) => self.warmth(node) == Warmth::Unproven,
                    None => self.is_blind(Feed::Events, t) && self.is_blind(Feed::NodeClaims, t),
                };
                if cannot_tell && by(history.unschedulable, t) && history.nominated.is_none() {
                    Phase::Unknown
                } else {
                    Phase::Schedule
                }
            }
        }
    }

    pub(super) fn is_blind(&self, feed: Feed, t: Duration) -> bool {
        self.blind.get(&feed).is_some_and(|outage| outage.since <= t)
    }
}

impl Pull<'_> {
    /// How long it stood in line behind other pulls, by the kubelet's report.
    pub fn queued_for(&self) -> Duration {
        self.pulled
            .and_then(|event| pull_times(&event.message))
            .map_or(Duration::ZERO, |(own, all)| all.saturating_sub(own))
    }
}

/// Both times in `Successfully pulled image "…" in 6s (1m2.5s including waiting)`. An old kubelet gives only one.
fn pull_times(message: &str) -> Option<(Duration, Duration)> {
    let (_, times) = message.rsplit_once("\" in ")?;
    let first_of = |words: &str| {
        let took = humantime::parse_duration(words.split(' ').next()?.trim_end_matches('.')).ok()?;
        Some(Duration::from_millis(u64::try_from(took.as_millis()).ok()?))
    };
    let with_waiting = times.split_once('(').filter(|_| times.contains("including waiting"));
    let all = first_of(with_waiting.map_or(times, |(_, rest)| rest))?;
    Some((first_of(times).unwrap_or(all), all))
}
