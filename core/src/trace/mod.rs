//! Traces: everything that we saw during a start, as JSON lines. `docs/results.md` describes the format.

mod read;
mod write;

pub use read::{ReplayedTrace, TraceError, replay};
use serde::{Deserialize, Serialize};
pub use write::Recorder;

use crate::pool::warm::PlaceholderRule;
use crate::record::ResultLabel;
use crate::startup::Terms;

const FORMAT: u32 = 1;

/// Our notes travel as objects of this kind, so that every line keeps one shape.
const NOTE_KIND: &str = "CanaryNote";

/// On the `SUBMITTED` line of a trace that we wrote: what a replay needs to give the same result.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct TraceHeader {
    format: u32,
    label: Option<ResultLabel>,
    terms: Terms,
    placeholders: Option<PlaceholderRule>,
}
