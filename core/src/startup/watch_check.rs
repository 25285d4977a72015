//! Checks that a start's watches are not silent, by reading the same objects straight from the server.
//!
//! The watches may be shared with many other starts, so they are reopened only once a read shows them to be behind.

use std::time::Duration;

use super::{Change, Feed, Note, Observation, Start};
use crate::objects::Object;

/// A healthy watch has delivered what a read shows within this long.
const CATCH_UP: Duration = Duration::from_secs(3);
const REOPEN_TIMEOUT: Duration = Duration::from_secs(15);

/// How long the pod watch is waited for once the Workspace watch is back. It only names the phase.
const POD_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) enum WatchCheck {
    Reading,
    /// With what the read gave; `None` if it failed.
    Comparing {
        since: Duration,
        read: Option<Vec<Object>>,
    },
    Reopening {
        since: Duration,
        has_workspaces: bool,
        has_pods: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum WatchFinding {
    NotYet,
    /// The watches must be reopened now.
    Behind,
    Current,
    /// They did not come back.
    Lost,
}

impl WatchCheck {
    pub fn observe(&mut self, seen: &Observation) {
        if let (Change::Note(Note::WatchUp { feed, .. }), Self::Reopening { has_workspaces, has_pods, .. }) =
            (&seen.change, self)
        {
            *has_workspaces |= *feed == Feed::Workspaces;
            *has_pods |= *feed == Feed::Pods;
        }
    }

    pub fn step(&mut self, start: &Start, now: Duration) -> WatchFinding {
        match self {
            Self::Reading => WatchFinding::NotYet,
            Self::Comparing { read: Some(read), .. }
                if start.has_seen(read) && !start.is_blind(Feed::Workspaces, now) =>
            {
                WatchFinding::Current
            }
            Self::Comparing { since, read: Some(_) } if now < *since + CATCH_UP => WatchFinding::NotYet,
            Self::Comparing { .. } => {
                *self =
                    Self::Reopening { since: now, has_workspaces: false, has_pods: start.is_blind(Feed::Pods, now) };
                WatchFinding::Behind
            }
            Self::Reopening { since, has_workspaces: false, .. } if now >= *since + REOPEN_TIMEOUT => {
                WatchFinding::Lost
            }
            Self::Reopening { has_workspaces: false, .. } => WatchFinding::NotYet,
            Self::Reopening { since, has_pods: false, .. } if now < *since + POD_TIMEOUT => WatchFinding::NotYet,
            Self::Reopening { .. } => WatchFinding::Current,
        }
    }
}
