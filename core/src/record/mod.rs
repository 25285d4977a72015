//! What is kept of a start: its result, and histograms of latencies.

pub mod demand;
mod handover;
pub mod histogram;
mod ide_delay;
mod loss;
pub mod nodes;
pub mod pool;
mod result;
mod stored;
mod wait;

pub use handover::Handover;
pub use ide_delay::IdeDelays;
pub use loss::Loss;
pub use result::{PageOutcome, ResultLabel, SCHEMA, StartResult, Trigger, ms};
pub use wait::Wait;
