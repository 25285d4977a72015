//! What an observer can tell the core.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::OpenTry;
use crate::objects::Object;

#[derive(Clone, Debug)]
pub struct Observation {
    /// When it reached us, on the observer's monotonic clock.
    pub at: Timestamp,
    /// Set after a gap: it happened at some moment between this and `at`.
    pub unseen_since: Option<Timestamp>,
    pub change: Change,
}

impl Observation {
    pub fn new(at: Timestamp, change: Change) -> Self {
        Self { at, unseen_since: None, change }
    }

    pub fn note(at: Timestamp, note: Note) -> Self {
        Self::new(at, Change::Note(note))
    }
}

#[derive(Clone, Debug)]
pub enum Change {
    Added(Object),
    Modified(Object),
    Deleted(Object),
    Note(Note),
}

impl Change {
    pub fn object(&self) -> Option<&Object> {
        match self {
            Self::Added(object) | Self::Modified(object) | Self::Deleted(object) => Some(object),
            Self::Note(_) => None,
        }
    }

    pub fn is_deletion(&self) -> bool {
        matches!(self, Self::Deleted(_))
    }
}

/// What happened to the observer, as opposed to the cluster.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "note", rename_all = "kebab-case")]
pub enum Note {
    /// A feed broke, or was `denied`.
    #[serde(rename = "blind")]
    WatchDown {
        feed: Feed,
        denied: bool,
        /// Set if the feed has a watch for each of several namespaces.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
    },
    /// A feed works again. After a list, whatever has not been seen since `listed_from` is gone.
    #[serde(rename = "sighted")]
    WatchUp {
        feed: Feed,
        listed_from: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
    },
    /// What the lines before the request are known to hold in full.
    #[serde(rename = "census")]
    Inventory {
        placeholders: Option<usize>,
        priority_classes: bool,
    },
    /// The reply to our create.
    Accepted {
        uid: String,
    },
    Rejected {
        message: String,
    },
    Stopped {
        why: Stop,
    },
    OpenTried(OpenTry),
}

impl Note {
    /// A feed is down in every namespace.
    pub fn watch_down(feed: Feed, denied: bool) -> Self {
        Self::WatchDown { feed, denied, namespace: None }
    }
}

/// Why the observer gave up on a start through no fault of the Space.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stop {
    Interrupted,
    ClockJumped,
    LostSight,
}

/// One stream of evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Feed {
    Workspaces,
    Pods,
    VolumeClaims,
    Workloads,
    Placeholders,
    Nodes,
    NodeClaims,
    Events,
    Preemptions,
    NodeEvents,
}

impl Feed {
    /// Whether this feed's watch of `watched` bears on a start in `namespace`. Placeholders bear on any.
    pub fn bears_on(self, watched: Option<&str>, namespace: &str) -> bool {
        self == Self::Placeholders || watched.is_none_or(|watched| watched == namespace)
    }
}
