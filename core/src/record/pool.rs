//! What a plan wanted of a warm pool at one moment, and what was there.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::pool::plan::Plan;

/// Longer than a launch, so that a pool which refills without a break always has a node this young.
const STILL_GROWING: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PoolReading {
    pub at: Timestamp,
    pub cluster: Option<String>,
    /// `namespace/deployment`.
    pub pool: String,
    pub planned: usize,
    /// Placeholders that are Ready on nodes that a Space can use. `None` if the pool could not be read.
    pub ready: Option<usize>,
    /// The nodes that its other placeholders hold in vain.
    #[serde(default)]
    pub unusable: usize,
    /// When something else was last seen to have resized it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rival_resize_at: Option<Timestamp>,
    /// All that its placeholders may run on, those of users too.
    pub nodes: Option<usize>,
    /// When the youngest of those nodes joined the cluster.
    pub newest_node_at: Option<Timestamp>,
}

impl PoolReading {
    /// Below its plan, and getting no nodes. In a rush a pool is short for long, as users take each node that comes.
    ///
    /// No new node replaces one that is held in vain. A pool that could not be read is not known to be there.
    pub fn is_stuck(&self) -> bool {
        let is_growing = self.newest_node_at.is_some_and(|joined| self.at.duration_since(joined) <= STILL_GROWING);
        self.ready.unwrap_or(0) < self.planned && (!is_growing || self.unusable > 0)
    }
}

/// Since when a pool has been kept to this plan, by its readings: the last that another plan gave, or else the first.
pub fn kept_since(plan: &Plan, readings: &[PoolReading]) -> Option<Timestamp> {
    let of_others = readings.iter().filter(|reading| reading.planned != plan.wanted_at(reading.at));
    of_others.map(|reading| reading.at).max().or_else(|| readings.iter().map(|reading| reading.at).min())
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;

    #[test]
    fn a_plan_is_kept_since_the_last_reading_of_another_or_else_the_first() {
        let since = |sizes: &[usize]| {
            let reading = |(second, &planned)| PoolReading {
                at: Timestamp::from_second(second).unwrap(),
                cluster: None,
                pool: "warm/placeholders".into(),
                planned,
                ready: None,
                unusable: 0,
                rival_resize_at: None,
                nodes: None,
                newest_node_at: None,
            };
            let readings: Vec<_> = (10..).zip(sizes).map(reading).collect();
            kept_since(&Plan::fixed(TimeZone::UTC, 2), &readings).map(Timestamp::as_second)
        };
        assert_eq!([since(&[]), since(&[2, 2]), since(&[2, 5, 5, 2])], [None, Some(10), Some(12)]);
    }
}
