//! What is kept of a start: its result, and histograms of latencies.

pub mod demand;
mod handover;
pub mod histogram;
mod loss;
pub mod pool;
mod result;
mod stored;
mod wait;

pub use handover::Handover;
pub use loss::Loss;
pub use result::{ResultLabel, SCHEMA, StartResult, Trigger, ms};
pub use wait::Wait;
