//! The slowest starts of a path, which its median does not show.

use serde::Serialize;

use super::intervals::{Sorted, chance_of_at_least, median, rounded};
use super::{Finding, LARGEST_PASS, Sides};

/// The slowest fifth shows a common delay on few starts, and the slowest hundredth a rare one on many.
const SHARES: [f64; 4] = [0.2, 0.1, 0.03, 0.01];
/// How often chance may raise a flag, over all the shares and paths.
const CHANCE: f64 = 0.01;
/// A start that took this many times as long as any before it stands apart.
const APART: f64 = 1.5;

#[derive(Debug, Serialize)]
pub struct Tail {
    /// `Slower`, or `TooFew` if chance could still explain it.
    pub finding: Finding,
    /// The slowest share of each side's starts, which the figures are of.
    pub share: f64,
    pub median_ms: Sides<f64>,
    pub change: f64,
}

impl Tail {
    /// `None` if it gives no reason to worry. It is one of `paths` that are judged.
    pub(super) fn of(times: &Sorted, threshold: f64, paths: usize) -> Option<Self> {
        let Sides { before, after } = times.values();
        // With the threshold taken off, a slowdown below it cannot pass for a tail.
        let discounted: Vec<f64> = after.iter().map(|ms| ms / (1.0 + threshold)).collect();
        let mut all = [before, &discounted].concat();
        all.sort_by(f64::total_cmp);
        let above = |side: &[f64], limit: f64| side.len() - side.partition_point(|ms| *ms <= limit);

        // Had nothing changed, the slowest of all the starts would be from either side alike.
        let chance = |share: f64| {
            let limit = *all.iter().rev().nth(slowest(&all, share).len())?;
            let slow = Sides { before, after: &discounted }.map(|side| above(side, limit));
            Some(chance_of_at_least(slow, times.values().map(<[f64]>::len)))
        };
        let allowed = CHANCE / (SHARES.len() * paths) as f64;
        let unlikely = SHARES.into_iter().filter(|&share| chance(share).is_some_and(|chance| chance <= allowed));
        let mut slower = unlikely.filter_map(|share| Self::new(Finding::Slower, share, times));
        slower.find(|tail| tail.change >= threshold).or_else(|| {
            let apart = above(&discounted, before.last()? * APART);
            let is_suspect = apart > 1 && apart as f64 > LARGEST_PASS * after.len() as f64;
            Self::new(Finding::TooFew, SHARES[0], times).filter(|_| is_suspect)
        })
    }

    fn new(finding: Finding, share: f64, times: &Sorted) -> Option<Self> {
        let Sides { before, after } = times.values().map(|side| median(slowest(side, share)));
        let median_ms = Sides { before: before?, after: after? };
        let change = rounded(median_ms.after / median_ms.before.max(1.0) - 1.0, 4);
        Some(Self { finding, share, median_ms: median_ms.map(|ms| rounded(ms, 1)), change })
    }
}

fn slowest(sorted: &[f64], share: f64) -> &[f64] {
    &sorted[sorted.len() - (sorted.len() as f64 * share).ceil() as usize..]
}
