//! The pure core: observations in; phases, path, causes and verdict out.
//!
//! Nothing here does I/O or reads a clock, so a replayed trace gives the live result.

mod analysis;
mod cause;
mod causes;
mod evidence;
mod lag;
mod notice;
mod observation;
mod opening;
mod path;
mod phase;
mod pool_impact;
mod promise;
mod provisioning;
mod reconstruct;
mod setback;
mod snapshot;
mod start;
mod start_detector;
mod terms;
#[cfg(test)]
mod tests;
mod tracker;
mod verdict;
mod watch_check;

pub use analysis::{Analysis, NodeFacts};
pub use cause::{Cause, Code};
pub use notice::{Notice, SLOW_START};
pub use observation::{Change, Feed, Note, Observation, Stop};
pub use opening::{OpenFailure, OpenStep, OpenTry, Opening, ROUTER_LAG};
pub use path::{Path, Steering};
pub use phase::Phase;
pub use pool_impact::PoolImpact;
pub use promise::{Promises, SpaceKind, USUAL_PROMISE, UserPromise};
pub use provisioning::Launch;
pub use reconstruct::{Collected, reconstruct};
pub use setback::Setback;
pub use snapshot::Snapshot;
pub use start::Start;
pub use start_detector::{Detected, StartDetector};
pub use terms::{Limits, Origin, Terms, Timing};
pub use tracker::{Step, Tracker};
pub use verdict::{Ending, Verdict};
