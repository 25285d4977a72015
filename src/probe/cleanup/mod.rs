//! Finds what is left of probes, removes it, and counts what stays.

mod find;
mod left;
mod queue;
mod remove;
mod sweep;

pub use canary_core::gates::leftovers::ProbeRemains;
pub use find::find;
pub use queue::{QueueSweep, find_queue, leftover_queue, remove_queue, sweep_queue, sweep_queue_in_turn};
pub use remove::{CleanupError, Removal};
pub use sweep::{Swept, count, count_unswept, leftovers, sweep, sweep_all};
