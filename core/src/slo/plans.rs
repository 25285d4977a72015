//! What a warm pool's plan promised, beside what users got and what it cost.

use serde::Serialize;

use super::facts::{NodeCount, PoolFacts, named};
use super::period::{HOUR, Second};
use super::report::SloStatus;
use super::tally::Interval;
use super::{GoodCount, ReportTerms};
use crate::record::ms;

/// Readings are five minutes apart, so this bridges two that were missed. Nothing is known of a longer gap.
const LONGEST_HOLD: Second = 15 * 60;
const HOURS_A_WEEK: f64 = 168.0;
/// A plan repeats each week, so a rate from much less than one would be that of the days that happened to be read.
const LEAST_HOURS_FOR_A_RATE: f64 = 0.9 * HOURS_A_WEEK;

#[derive(Debug, Serialize)]
pub struct PlanRow {
    pub cluster: Option<String>,
    pub pool: Option<String>,
    pub promised_share: Option<f64>,
    pub promised_within_ms: Option<f64>,
    pub promised_node_hours_per_week: Option<f64>,
    /// `None` without a promise.
    pub status: Option<SloStatus>,
    /// Whether the promised share of its own pool's starts were that fast. `None` if that cannot be told.
    pub kept: Option<bool>,
    pub within: u64,
    pub judged: u64,
    pub share_within: Option<f64>,
    pub interval: Option<Interval>,
    /// The time in which the number of nodes is known, which `node_hours` is of.
    pub hours_read: f64,
    pub node_hours: Option<f64>,
    pub node_hours_per_week: Option<f64>,
}

impl PlanRow {
    pub(super) fn new(cluster: &str, pool: &str, facts: &PoolFacts, is_covered: bool, terms: &ReportTerms) -> Self {
        let promise = terms.promise_for(pool);
        let status = promise.map(|promise| SloStatus::of(facts.within, promise.share, is_covered));
        let (hours, node_hours) = hours_and_node_hours(&facts.nodes, terms);
        let tenths = |value: f64| (value * 10.0).round() / 10.0;
        Self {
            cluster: named(cluster),
            pool: named(pool),
            promised_share: promise.map(|promise| promise.share),
            promised_within_ms: promise.map(|promise| ms(promise.within)),
            promised_node_hours_per_week: promise.map(|promise| promise.node_hours_per_week),
            status,
            kept: status.and_then(SloStatus::met),
            within: facts.within.good,
            judged: facts.within.total,
            share_within: facts.within.attainment(),
            interval: facts.within.interval(),
            hours_read: tenths(hours),
            node_hours: (hours > 0.0).then(|| tenths(node_hours)),
            node_hours_per_week: (hours >= LEAST_HOURS_FOR_A_RATE).then(|| tenths(node_hours / hours * HOURS_A_WEEK)),
        }
    }

    pub fn starts(&self) -> GoodCount {
        GoodCount { good: self.within, total: self.judged }
    }
}

/// Each count stands until the next.
fn hours_and_node_hours(counts: &[NodeCount], terms: &ReportTerms) -> (f64, f64) {
    let next = counts.iter().skip(1).map(|count| count.at).chain([Second::MAX]);
    let (mut hours, mut node_hours) = (0.0, 0.0);
    for (count, next) in counts.iter().zip(next).filter(|(count, _)| terms.counts(terms.period, count.at)) {
        let until = next.min(count.at + count.spread.max(LONGEST_HOLD)).min(terms.end());
        let held = (until - count.at).max(0) as f64 / HOUR as f64;
        hours += held;
        node_hours += held * count.nodes;
    }
    (hours, node_hours)
}
