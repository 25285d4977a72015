//! What users asked for: their sessions, and the times in which we were looking.

mod log;
mod sessions;
#[cfg(test)]
mod tests;
mod watched;

use std::sync::Arc;

use internment::Intern;
use jiff::Timestamp;
pub use log::{Assembler, Compactor, DemandEntry, LineError, OPENING, OpenSessions};
use serde::{Deserialize, Serialize};
pub use sessions::Sessions;

use crate::objects::Resources;
use crate::startup::Path;

/// One Space's time from its request to its stop.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Session {
    pub started_at: Timestamp,
    /// `None` if it still ran when the data ends.
    pub ended_at: Option<Timestamp>,
    /// The whole pod's. Equal sessions share one.
    pub requests: Arc<Resources>,
    pub namespace: Option<Intern<String>>,
    pub template: Option<Intern<String>>,
    /// The warm pool that its start belonged to.
    pub pool: Option<Intern<String>>,
    /// The zone that its volume tied it to at the request. A new Space has none.
    pub zone: Option<Intern<String>>,
    /// The path that its start was seen to take.
    pub path: Option<Path>,
    /// It began while we were not looking. It takes room, but is no start to count.
    pub already_running: bool,
}

/// From `from`, up to but without `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Span {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Span {
    /// Where its last `length` begins.
    pub fn last(self, length: std::time::Duration) -> Timestamp {
        self.to.checked_sub(length).map_or(self.from, |at| at.max(self.from))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    /// In the order of their starts.
    pub sessions: Vec<Session>,
    /// In order, and apart. Outside them, no start is no sign of quiet.
    pub watched: Vec<Span>,
}
