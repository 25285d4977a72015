//! The slots of the schedules that have fallen due. One process claims each, and tells CloudWatch of it.

mod claims;
mod register;

use std::ops::Range;
use std::time::Duration;

pub use claims::claim;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::metrics::samples::OutboxEntry;
use crate::store::Sink;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Slot {
    pub probe: String,
    pub at: Timestamp,
}

/// The last whole period of this length before `now`.
pub fn last_period(every: Duration, now: Timestamp) -> Range<Timestamp> {
    let period = i64::try_from(every.as_secs()).unwrap_or(i64::MAX).max(60);
    let end = now.as_second().div_euclid(period) * period;
    let at = |second| Timestamp::from_second(second).unwrap_or(now);
    at(end - period)..at(end)
}

pub fn due(config: &Config, time: Range<Timestamp>) -> Vec<Slot> {
    let mut due = Vec::new();
    for probe in &config.probes {
        let times = probe.schedule.iter().flat_map(|schedule| schedule.slots(time.start, time.end));
        due.extend(times.map(|at| Slot { probe: probe.name.clone(), at }));
    }
    due
}

/// Records them, so that an alarm can tell "not counted" from "not due".
pub async fn save(sink: &Sink, slots: &[Slot]) {
    for slot in slots {
        sink.save_entry(|cluster| OutboxEntry::of_slot(cluster, &slot.probe, slot.at)).await;
    }
}
