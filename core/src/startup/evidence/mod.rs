//! What we have seen of each object during one start.
//!
//! A history keeps the earliest sighting of each fact, so repeats change nothing and order matters little.

mod claim;
mod node_states;
mod outages;
mod pod;
mod workspace;

use std::time::Duration;

pub use claim::{ClaimHistory, NodeHistory};
pub use node_states::NodeStates;
pub use outages::NodeOutages;
pub use pod::{Crash, PodHistory, RunState, names_volume_conflict};
pub use workspace::WorkspaceHistory;

/// A time since the request. After a gap we only know that it lies between `earliest` and `at`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub at: Duration,
    pub earliest: Duration,
}

impl Moment {
    pub fn exactly(at: Duration) -> Self {
        Self { at, earliest: at }
    }

    /// Whether at `t` we cannot say if this had happened yet.
    pub fn blurs(self, t: Duration) -> bool {
        self.earliest <= t && t < self.at
    }

    /// Records this as the time of a fact, unless the fact was seen sooner.
    pub fn mark(self, fact: &mut Option<Self>) {
        *fact = Some(fact.map_or(self, |known| known.min(self)));
    }
}

/// Whether a fact had been seen by `t`.
pub fn by(fact: Option<Moment>, t: Duration) -> bool {
    fact.is_some_and(|moment| moment.at <= t)
}
