//! What held each node that Spaces can use: the node log, and how a watcher arrives at it.

mod census;
mod in_sight;
mod ledger;
mod log;
#[cfg(test)]
mod tests;

pub use census::NodeSetup;
pub use ledger::NodeLedger;
pub use log::{ByHolder, Holder, LongRun, NodeEntry, NodeGroup, NodeHour, NodeKind, NodeLineError, PoolShape};
