//! A result as a line of JSON, which an earlier or a later release, or another program, may have written.

use super::result::good_if_skipped;
use super::{SCHEMA, StartResult};
use crate::startup::{Origin, Verdict};

/// No start takes a year, so a longer time is damage.
const LONGEST_MS: f64 = 366.0 * 86_400_000.0;

impl StartResult {
    /// `None` for another schema, an impossible time, or a value that this release cannot read.
    pub fn from_line(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok().filter(is_sound)
    }

    /// Whether what keeps the line from being read is a later release's word, such as a new cause.
    pub fn is_too_new(line: &str) -> bool {
        // serde has no kind of error for this.
        serde_json::from_str::<Self>(line).is_err_and(|error| error.to_string().starts_with("unknown variant"))
    }

    pub fn to_line(&self) -> String {
        // Plain data with string keys always serializes.
        serde_json::to_string(self).unwrap_or_default()
    }

    /// A failure or a full pool is bad, and what was not measured is never good, whatever `good` says.
    pub fn counts_as_good(&self) -> Option<bool> {
        match self.verdict {
            Verdict::Failed => Some(false),
            Verdict::Healthy | Verdict::Degraded => self.good,
            Verdict::Skipped => good_if_skipped(&self.causes),
            Verdict::Inconclusive | Verdict::Pending | Verdict::Abandoned => None,
        }
    }

    /// A result that names a probe and no origin is a probe's.
    pub fn counts_as_origin(&self) -> Origin {
        if self.origin == Origin::Unknown && self.probe.is_some() { Origin::Probe } else { self.origin }
    }
}

fn is_sound(result: &StartResult) -> bool {
    let limits = [result.good_within_ms, result.deadline_ms].into_iter().flatten().map(|ms| ms as f64);
    let known = [result.latency_ms, result.open_ms].into_iter().flatten();
    let totals = known.chain([result.elapsed_ms, result.uncertainty_ms]);
    let mut times = limits.chain(totals).chain(result.phases.iter().map(|phase| phase.ms));
    result.schema == SCHEMA && !result.id.is_empty() && times.all(|ms| (0.0..=LONGEST_MS).contains(&ms))
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, Value, json};

    use super::*;
    use crate::testing::fixture;

    /// Whether the result is read with these changes, and whether it is too new.
    fn read_with(changes: &Value) -> (bool, bool) {
        let journal = std::fs::read_to_string(fixture("formats/journal-1.jsonl")).unwrap();
        let mut result: Map<String, Value> = serde_json::from_str(journal.lines().next().unwrap()).unwrap();
        result.extend(changes.as_object().unwrap().clone());
        let line = Value::from(result).to_string();
        (StartResult::from_line(&line).is_some(), StartResult::is_too_new(&line))
    }

    #[test]
    fn a_later_releases_key_is_passed_over_and_its_word_is_told_from_damage() {
        assert_eq!(read_with(&json!({"added_later": [1], "causes": [{"code": "queue-full"}]})), (true, false));
        for word in [json!({"verdict": "splendid"}), json!({"path": "warp"}), json!({"causes": [{"code": "gremlins"}]})]
        {
            assert_eq!(read_with(&word), (false, true), "{word}");
        }
        for damage in [json!({"cluster": 7}), json!({"verdict": null}), json!({"id": ""}), json!({"latency_ms": -1})] {
            assert_eq!(read_with(&damage), (false, false), "{damage}");
        }
    }
}
