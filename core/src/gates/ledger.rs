//! What earlier probes did, and the gates that hang on it. It is kept on the Lease.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::GateAnswer;
use crate::objects::LocalQueue;
use crate::startup::{Cause, Code};
use crate::text::{count, span};

/// Times, in seconds since 1970, of probes that evicted a placeholder or launched a node: `1000,2000`.
const DISTURBANCES: &str = "spaces-canary/disturbances";
/// When a probe last evicted a user, by queue: `team-a=1000,team-b=2000`.
const EVICTIONS: &str = "spaces-canary/evictions";
/// The zone that each probe last took its turn in, and when: `{"team-a/cpu":["us-west-2a",1000]}`.
const ZONES: &str = "spaces-canary/zones";
const DAY_SECONDS: i64 = 86_400;
/// Longer than a monthly schedule's pause.
const TURN_SECONDS: i64 = 40 * DAY_SECONDS;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    disturbances: Vec<i64>,
    evictions: BTreeMap<String, i64>,
    zones: BTreeMap<String, (String, i64)>,
}

impl Ledger {
    /// Leaves out what is too old to matter, or cannot be read.
    pub fn read(annotations: &BTreeMap<String, String>, now: Timestamp) -> Self {
        let entries = |key| annotations.get(key).into_iter().flat_map(|entries| entries.split(','));
        let recent = |text: &str| text.parse().ok().filter(|at| now.as_second().saturating_sub(*at) < DAY_SECONDS);
        let evictions = entries(EVICTIONS).filter_map(|entry| entry.split_once('='));
        let mut zones: BTreeMap<String, (String, i64)> =
            annotations.get(ZONES).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        zones.retain(|_, (_, at)| now.as_second().saturating_sub(*at) < TURN_SECONDS);
        Self {
            zones,
            disturbances: entries(DISTURBANCES).filter_map(recent).collect(),
            evictions: evictions.filter_map(|(queue, at)| Some((queue.to_owned(), recent(at)?))).collect(),
        }
    }

    pub fn write(&self, annotations: &mut BTreeMap<String, String>) {
        let disturbances: Vec<String> = self.disturbances.iter().map(i64::to_string).collect();
        annotations.insert(DISTURBANCES.into(), disturbances.join(","));
        annotations.remove(EVICTIONS);
        if !self.evictions.is_empty() {
            let evictions: Vec<String> = self.evictions.iter().map(|(queue, at)| format!("{queue}={at}")).collect();
            annotations.insert(EVICTIONS.into(), evictions.join(","));
        }
        annotations.remove(ZONES);
        if !self.zones.is_empty() {
            annotations.insert(ZONES.into(), serde_json::json!(self.zones).to_string());
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn with_disturbance(mut self, at: Option<Timestamp>) -> Self {
        self.disturbances.extend(at.map(Timestamp::as_second));
        self
    }

    pub fn with_evictions_of(self, other: Self) -> Self {
        Self { evictions: other.evictions, ..self }
    }

    pub fn last_zone(&self, probe: &str) -> Option<&str> {
        self.zones.get(probe).map(|(zone, _)| zone.as_str())
    }

    pub fn set_zone(&mut self, probe: &str, zone: &str, at: Timestamp) {
        self.zones.insert(probe.into(), (zone.into(), at.as_second()));
    }

    /// `queues` are the names that the probe's queue goes by.
    pub fn add_eviction(&mut self, queues: &[String], at: Timestamp) {
        self.evictions.extend(queues.iter().map(|queue| (queue.clone(), at.as_second())));
    }
}

/// The names that a probe's queue goes by. Several LocalQueues can share a ClusterQueue, which we may not always see.
pub fn queue_names(namespace: &str, queue: Option<&str>, local_queue: Option<&LocalQueue>) -> Vec<String> {
    let shared = local_queue.map(|local| local.spec.cluster_queue.clone());
    shared.into_iter().chain([format!("{namespace}/{}", queue.unwrap_or_default())]).collect()
}

/// For a probe that would evict a placeholder or launch a node.
pub fn daily_cap(ledger: &Ledger, cap: usize) -> GateAnswer {
    GateAnswer::of(Code::DailyCap, || {
        let used = ledger.disturbances.len();
        Ok((used >= cap).then(|| {
            let probes = count(used, "probe");
            Cause::new(
                Code::DailyCap,
                format!(
                    "{probes} evicted a placeholder or launched a node in the last 24 hours, and the cap is {cap}."
                ),
                "Probe less often, or raise `daily_cap` under [safety]. Probes that fit on a ready node still run.",
            )
        }))
    })
}

/// For a scheduled probe. What evicted a user once in this queue could do so again at the next slot.
pub fn recent_eviction(ledger: &Ledger, queues: &[String], pause: Duration, now: Timestamp) -> GateAnswer {
    GateAnswer::of(Code::RecentEviction, || {
        let evictions = &ledger.evictions;
        let Some(at) = queues.iter().filter_map(|queue| evictions.get(queue)).max() else { return Ok(None) };
        let ago = Duration::from_secs(u64::try_from(now.as_second().saturating_sub(*at)).unwrap_or(0));
        Ok((ago < pause).then(|| {
            Cause::new(
                Code::RecentEviction,
                format!(
                    "A user was evicted during a probe of this queue {} ago, so scheduled probes pause for another {}.",
                    span(ago),
                    span(pause - ago)
                ),
                format!(
                    "`spaces-canary explain --last` says whom. Once that is mended, end the pause with \
                     `kubectl annotate lease spaces-canary {EVICTIONS}-` in the Lease's namespace."
                ),
            )
        }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn the_first_format_opens_and_is_forgotten_after_a_day() {
        let stored = BTreeMap::from([(DISTURBANCES.to_owned(), "1000,2000,3000".to_owned())]);
        let mut written = BTreeMap::new();
        Ledger::read(&stored, at(4_000)).write(&mut written);
        assert_eq!(written, stored);
        assert_eq!(Ledger::read(&stored, at(86_400 + 1_000)).disturbances, [2_000, 3_000]);
    }

    #[test]
    fn a_probes_last_zone_is_kept_for_a_monthly_schedule() {
        let stored = BTreeMap::from([(ZONES.to_owned(), r#"{"team/a, b":["us-west-2a",1000]}"#.to_owned())]);
        let month_later = Ledger::read(&stored, at(31 * DAY_SECONDS));
        assert_eq!(month_later.last_zone("team/a, b"), Some("us-west-2a"));
        let mut written = BTreeMap::new();
        month_later.write(&mut written);
        assert_eq!(written[ZONES], stored[ZONES]);
        assert!(Ledger::read(&stored, at(41 * DAY_SECONDS)).is_empty());
    }

    #[test]
    fn an_eviction_pauses_its_own_queue_for_a_while() {
        let (mut ledger, mut stored) = (Ledger::default(), BTreeMap::new());
        ledger.add_eviction(&["team-a".into()], at(1_000));
        ledger.write(&mut stored);
        let is_held = |queue: &str, now| {
            let ledger = Ledger::read(&stored, at(now));
            recent_eviction(&ledger, &[queue.into()], Duration::from_secs(600), at(now)) != GateAnswer::Clear
        };
        assert_eq!(
            [is_held("team-a", 1_599), is_held("team-a", 1_600), is_held("team-b", 1_001)],
            [true, false, false]
        );
    }
}
