//! Our own Spaces, from the sweep to the cleanup: `run` holds the steps, and `prober` takes one probe through them.

pub mod choose;
pub mod cleanup;
pub mod describe;
pub mod dry_run;
mod error;
pub mod lease;
pub mod manifest;
pub mod own_queue;
pub mod preflight;
mod prober;
pub mod run;
pub mod template;

pub use error::ProbeError;
pub use prober::{Activity, ProbeOutcome, Prober};
