//! What a start is judged against.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Path;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Limits {
    pub good_within: Duration,
    pub deadline: Duration,
}

impl Limits {
    /// About twice what AWS publishes for each path.
    pub const fn default_for(path: Path) -> Self {
        let (good_within, deadline) = match path {
            Path::Coexist | Path::Spare | Path::Unknown => (30, 120),
            Path::Preempt => (60, 180),
            Path::Cold => (600, 1_200),
        };
        Self { good_within: Duration::from_secs(good_within), deadline: Duration::from_secs(deadline) }
    }
}

/// Who made the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Probe,
    Drill,
    User,
    /// A trace that another program recorded.
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Timing {
    /// Our own monotonic clock.
    #[default]
    Watch,
    /// The API's timestamps: whole seconds, on other machines' clocks.
    Api,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Terms {
    pub origin: Origin,
    /// A probe's path and limits. Any other start is judged by the path that it took.
    pub intended: Option<(Path, Limits)>,
    /// What users are promised, whatever the path. A probe is not held to it.
    pub target: Option<Duration>,
    /// That promise's name, unless it is the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promise_name: Option<String>,
    /// How long a start that waits for a new node is followed, whatever its own deadline.
    pub cold_deadline: Duration,
    pub timing: Timing,
    pub resumed: bool,
    /// Warm nodes as a probe counted them for its template, before any steering hid them.
    pub warm_nodes: Option<usize>,
    /// Set where our Space takes room that Kueue may evict a user for. Any eviction during the start then counts,
    /// but for those of the Workloads with these UIDs, which are on other nodes.
    pub workloads_elsewhere: Option<BTreeSet<String>>,
    /// It names the ready nodes, so that no other can be launched for it.
    pub is_held_to_ready_nodes: bool,
    /// It goes on from Available to the IDE's first page, and is judged by the time of that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub opens: bool,
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            origin: Origin::Unknown,
            intended: None,
            target: None,
            promise_name: None,
            cold_deadline: Limits::default_for(Path::Cold).deadline,
            timing: Timing::Watch,
            resumed: false,
            warm_nodes: None,
            workloads_elsewhere: None,
            is_held_to_ready_nodes: false,
            opens: false,
        }
    }
}

impl Terms {
    /// What this start is promised: nothing if it is a probe, and by default what a coexist probe is held to.
    pub fn promise(&self) -> Option<Duration> {
        (self.origin != Origin::Probe).then(|| self.target.unwrap_or(Limits::default_for(Path::Coexist).good_within))
    }
}
