//! `serve` on simulated time, with a probe every ten minutes. The series come from the product's own code.

use std::collections::BTreeMap;

use canary_core::record::StartResult;
use canary_core::record::pool::PoolReading;
use canary_core::slo::recent_teams::RecentTeams;
use jiff::Timestamp;
use serde_json::json;

#[path = "../../../../src/metrics/prometheus/mod.rs"]
#[expect(dead_code, reason = "no alert reads errors")]
mod product;

pub const SCRAPE_MINUTES: usize = 2;
pub const SLOT_MINUTES: usize = 10;

/// How things stand during one slot.
#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    Good,
    Slow,
    PoolFull,
    /// The probe waits 20 minutes for a node, and fails.
    NoCapacity,
    Skipped,
    Paused,
    /// The probe is good, on spare room.
    NoWarmNode,
    EvictsUser,
    Leftover,
    DropsSamples,
    /// A user's Space starts late, and the probe is good.
    SlowUser,
    /// The pool is below its plan and gets no node. The probe is good, on spare room.
    PoolStuck,
    /// The pool is below its plan, since users take each node as it comes.
    Rush,
    /// The probe never ends, and the other jobs go on.
    Hangs,
    /// The process dies in its probe, and is back before the next scrape.
    Crashes,
    /// The service answers, and its jobs have stopped.
    Stalled,
    /// Nothing answers. What comes back has counted nothing.
    Dead,
}

impl Slot {
    fn result(self, probe: &str, at: Timestamp) -> StartResult {
        let (verdict, good, cause, warm_nodes) = match self {
            Self::Slow => ("degraded", Some(false), None, 2),
            Self::PoolFull => ("skipped", Some(false), Some("pool-full"), 0),
            Self::NoCapacity => ("failed", Some(false), Some("capacity-unavailable"), 0),
            Self::Skipped => ("skipped", None, Some("would-evict"), 2),
            Self::Paused => ("skipped", None, Some("pool-paused"), 0),
            Self::NoWarmNode | Self::PoolStuck => ("healthy", Some(true), None, 0),
            Self::EvictsUser => ("degraded", Some(true), Some("evicted-user"), 2),
            _ => ("healthy", Some(true), None, 2),
        };
        let causes = Vec::from_iter(cause.map(|code| json!({"code": code, "message": "", "fix": ""})));
        let result = json!({
            "schema": 1, "id": "a", "started_at": at, "probe": probe, "trigger": "scheduled",
            "verdict": verdict, "good": good, "causes": causes, "warm_nodes": warm_nodes,
        });
        serde_json::from_value(result).unwrap()
    }

    fn users_start(self, at: Timestamp) -> StartResult {
        let result = json!({
            "schema": 1, "id": "a", "started_at": at, "origin": "user", "verdict": "healthy",
            "space": {"namespace": "team-a", "name": "notebook"}, "within_target": self != Self::SlowUser,
        });
        serde_json::from_value(result).unwrap()
    }

    fn pool(self, at: Timestamp) -> PoolReading {
        let (planned, ready) = match self {
            Self::Paused => (0, 0),
            Self::PoolStuck | Self::Rush => (2, 0),
            _ => (2, 2),
        };
        let newest_node_at = (self == Self::Rush).then_some(at);
        PoolReading {
            at,
            cluster: None,
            pool: "warm/cpu".into(),
            planned,
            ready: Some(ready),
            unusable: 0,
            rival_resize_at: None,
            nodes: None,
            newest_node_at,
        }
    }
}

/// Each series that `rules` name, with its value at each scrape in promtool's notation.
pub fn series(probe: &str, slots: &[Slot], rules: &str) -> BTreeMap<String, Vec<String>> {
    let teams =
        || RecentTeams::new(Vec::new(), 20, canary_core::startup::Promises::with_objective(Some(0.95)), Vec::new());
    let launch = || product::Prometheus::new(&[(probe, 0.99)], 0.9, false).with_teams(teams());
    let mut metrics = launch();
    let mut is_due = false;
    let mut running: Option<(Slot, usize)> = None;
    // Writing the page takes most of the time, so it is kept until something happens.
    let mut page = None;
    let mut series = BTreeMap::<String, Vec<String>>::new();
    for minute in 0..slots.len() * SLOT_MINUTES {
        let slot = slots[minute / SLOT_MINUTES];
        let now = Timestamp::from_second(minute as i64 * 60).unwrap();
        if slot == Slot::Dead {
            (metrics, is_due, running) = (launch(), false, None);
        } else if slot == Slot::Crashes && minute.is_multiple_of(SLOT_MINUTES) {
            (metrics, is_due, running, page) = (launch(), false, None, None);
            metrics.record_launch(now);
            metrics.record_heartbeat(now, Some(0));
        } else if slot != Slot::Stalled {
            if minute.is_multiple_of(5) {
                metrics.record_heartbeat(now, Some(usize::from(slot == Slot::Leftover)));
                metrics.record_pool(&slot.pool(now));
                page = None;
            }
            if minute.is_multiple_of(SLOT_MINUTES) {
                metrics.record_due(probe);
                metrics.record_user(&slot.users_start(now));
                metrics.record_dropped(usize::from(slot == Slot::DropsSamples));
                is_due = true;
            }
            // However many slots pass while a probe runs, one probe waits behind it.
            if is_due && running.is_none() && slot != Slot::Hangs {
                is_due = false;
                running = Some((slot, minute + if slot == Slot::NoCapacity { 20 } else { 0 }));
            }
            if let Some((ended, _)) = running.take_if(|(_, end)| *end <= minute) {
                metrics.record_probe(&ended.result(probe, now));
                page = None;
            }
        }
        if minute.is_multiple_of(SCRAPE_MINUTES) && slot != Slot::Dead {
            for (name, value) in page.get_or_insert_with(|| samples(&metrics.text(), rules)) {
                let values = series.entry(name.clone()).or_default();
                values.resize(minute / SCRAPE_MINUTES, "stale".into());
                values.push(value.clone());
            }
        }
    }
    series
}

/// The samples of the metrics that `rules` name.
fn samples(page: &str, rules: &str) -> Vec<(String, String)> {
    let metrics = page.split('#').filter_map(|block| block.strip_prefix(" TYPE "));
    let named = metrics.filter(|block| rules.contains(block.split(' ').next().unwrap()));
    let lines = named.flat_map(|block| block.lines().skip(1));
    lines.map(|line| line.rsplit_once(' ').unwrap()).map(|(name, value)| (name.into(), value.into())).collect()
}
