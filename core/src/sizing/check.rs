//! Holds the simulator to what really happened: today's pool, replayed against the paths that were seen.

use jiff::Timestamp;
use serde::Serialize;

use super::history::SpaceRequest;
use super::model::Pool;
use super::simulator::Placed;
use super::trial::Trial;
use crate::startup::Path;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SelfCheck {
    /// Those whose path was seen.
    pub starts: usize,
    pub seen_cold: usize,
    pub predicted_cold: usize,
    pub agrees: bool,
}

impl SelfCheck {
    /// Of the starts `since` the pool has been as it is. `None` if the path of none was seen.
    pub fn of(trial: &Trial, current: &Pool, since: Option<Timestamp>) -> Option<Self> {
        let is_evidence = |request: &SpaceRequest| {
            request.path.is_some_and(|path| path != Path::Unknown)
                && since.is_none_or(|since| request.start >= since.as_millisecond())
        };
        trial.starts().find(|request| is_evidence(request))?;
        let mut outcomes = trial.outcomes(current);
        outcomes.retain(|(request, _)| is_evidence(request));
        let seen_cold = outcomes.iter().filter(|(request, _)| request.path == Some(Path::Cold)).count();
        let predicted_cold = outcomes.iter().filter(|(_, outcome)| outcome.placed != Placed::Warm).count();
        let starts = outcomes.len();
        Some(Self { starts, seen_cold, predicted_cold, agrees: agree(starts, seen_cold, predicted_cold) })
    }
}

/// Ties and timing move single starts, so the counts may differ as two draws of one Poisson law would, or by a fiftieth
/// of the starts. Beyond one start, a tenth of them is too much however few they are.
fn agree(starts: usize, seen: usize, predicted: usize) -> bool {
    let by_chance = 2.0 * ((seen + predicted) as f64).sqrt();
    let allowed = by_chance.clamp(starts as f64 / 50.0, starts as f64 / 10.0).max(1.0);
    seen.abs_diff(predicted) as f64 <= allowed
}

#[cfg(test)]
mod tests {
    use super::agree;

    #[test]
    fn a_gap_that_would_change_the_advice_is_a_mismatch() {
        assert!(agree(1_000, 30, 40) && agree(5, 1, 0) && agree(10_000, 300, 450));
        assert!(!agree(1_000, 70, 20) && !agree(5, 3, 0) && !agree(30, 9, 5));
    }
}
