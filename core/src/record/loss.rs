//! The line that a journal gets in place of results that could be neither written nor held.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StartResult;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Loss {
    pub lost_results: u64,
    pub cluster: Option<String>,
    /// When the first and the last of them count.
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Loss {
    pub fn of(result: &StartResult) -> Self {
        let at = result.counted_at();
        Self { lost_results: 1, cluster: result.cluster.clone(), from: at, to: at }
    }

    pub fn add(&mut self, result: &StartResult) {
        let at = result.counted_at();
        (self.lost_results, self.from, self.to) = (self.lost_results + 1, self.from.min(at), self.to.max(at));
    }

    pub fn to_line(&self) -> String {
        // Plain data with string keys always serializes.
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn from_line(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}
