//! The canary on a simulated clock: when each mode probes, and when its entries reach CloudWatch.

use std::ops::Range;
use std::time::Duration;

use canary_core::pool::plan::Plan;
use canary_core::record::pool::PoolReading;
use canary_core::record::{StartResult, Trigger};
use canary_core::slo::recent_teams::RecentTeams;
use jiff::{SignedDuration, Timestamp};
use lab::Datum;
use lab::alarms::History;
use serde_json::json;

use super::cases::{Case, CaseOutcome, CasePool, Fault};
use crate::config::{Config, Connection};
use crate::metrics::pace::Paces;
use crate::metrics::samples::{Metric, OutboxEntry};
use crate::serve::slots;
use crate::serve::turns::Turns;
use crate::testing::from_json;

pub const CLUSTER: &str = "lab";
/// A Monday at 08:00, when each case's trouble begins.
pub const ONSET: Timestamp = Timestamp::constant(1_799_049_600, 0);
/// The minutes of good probes before it.
const LEAD: i64 = 120;
const PLAN: &str =
    "time_zone = 'UTC'\nplaceholders = 0\n[[window]]\ndays = 'mon-fri'\nfrom = '08:00'\nto = '10:00'\nplaceholders = 2";
const POD_START: SignedDuration = SignedDuration::from_secs(5);
const CLEANUP: SignedDuration = SignedDuration::from_secs(40);
/// The chart's `startingDeadlineSeconds`.
const STARTING_DEADLINE: SignedDuration = SignedDuration::from_secs(240);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    CronJobs,
    Service,
}

/// All that the canary sends in this case.
pub fn publish(case: &Case, mode: Mode) -> History {
    let config = config(case);
    let mut canary =
        Canary { case, config: &config, paces: Paces::new(&config.probes, ONSET), sent: History::default() };
    let is_alive = |minute: &i64| case.fault != Some(Fault::DeadCanary) || *minute < 0;
    let minutes = (-LEAD..case.hours * 60).filter(is_alive).map(|minute| ONSET + SignedDuration::from_mins(minute));
    match mode {
        Mode::CronJobs => canary.run_cron_jobs(minutes),
        Mode::Service => canary.serve(minutes),
    }
    if case.fault == Some(Fault::DroppedSamples) {
        canary.send(OutboxEntry::new(CLUSTER, None, ONSET).with(Metric::OutboxDropped, 3.0), ONSET);
    }
    if case.fault == Some(Fault::SlowResumes) {
        canary.watch_users();
    }
    canary.sent
}

fn config(case: &Case) -> Config {
    let probes = std::iter::once(("coexist", "*/10 * * * *")).chain(case.other_schedule.map(|cron| ("other", cron)));
    let table = |(name, cron)| format!("[[probe]]\nname = '{name}'\npath = 'coexist'\nschedule = '{cron}'\n");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, probes.map(table).collect::<String>()).unwrap();
    let mut config =
        crate::config::load(Connection { config: Some(file.path().into()), ..Connection::default() }.into()).unwrap();
    if matches!(case.fault, Some(Fault::Plan(_))) {
        config.pool.plans = vec![Plan::parse(PLAN).unwrap()];
    }
    config
}

struct Canary<'a> {
    case: &'a Case,
    config: &'a Config,
    paces: Paces,
    sent: History,
}

impl Canary<'_> {
    /// A slot that falls while its CronJob is busy starts late, or not at all. No case has two probes overlap.
    fn run_cron_jobs(&mut self, minutes: impl Iterator<Item = Timestamp>) {
        let mut jobs = vec![(None, Timestamp::MIN); self.config.probes.len()];
        for now in minutes {
            for (index, (waiting, free_at)) in jobs.iter_mut().enumerate() {
                if self.config.probes[index].schedule.as_ref().unwrap().is_due(now) {
                    *waiting = Some(now);
                }
                let start = now.max(*free_at);
                if is_by_end_of(start, now)
                    && let Some(slot) = waiting.take()
                    && start.duration_since(slot) <= STARTING_DEADLINE
                {
                    *free_at = self.probe(index, start + POD_START);
                }
            }
            if self.beats_at(now) {
                let now = now + POD_START;
                self.record_slots(slots::last_period(Duration::from_mins(5), now), now);
                self.beat(now);
            }
        }
    }

    fn serve(&mut self, minutes: impl Iterator<Item = Timestamp>) {
        let (mut turns, mut free_at) = (Turns::default(), Timestamp::MIN);
        for minute in minutes {
            let now = minute + SignedDuration::from_secs(1);
            turns.add(&slots::due(self.config, minute..now));
            self.record_slots(minute..now, now);
            while is_by_end_of(free_at, minute)
                && let Some(name) = turns.take()
                && let Some(index) = self.config.probes.iter().position(|probe| probe.name == name)
            {
                free_at = self.probe(index, now.max(free_at));
            }
            if self.beats_at(minute) {
                self.beat(now);
            }
        }
    }

    fn beats_at(&self, minute: Timestamp) -> bool {
        minute.as_second() % 300 == 0 && (self.case.fault != Some(Fault::DeadHeartbeat) || minute < ONSET)
    }

    fn beat(&mut self, now: Timestamp) {
        let entry = OutboxEntry::of_heartbeat(CLUSTER, Some(self.leftovers(now)), &self.config.probes, now);
        self.send(entry.with_plans(&self.config.pool), now);
        if let Some(reading) = self.pool_reading(now) {
            self.send(OutboxEntry::of_pool(CLUSTER, &reading), now);
        }
    }

    fn pool_reading(&self, at: Timestamp) -> Option<PoolReading> {
        let Some(Fault::Plan(pool)) = self.case.fault else { return None };
        let planned = self.config.pool.plans[0].wanted_at(at);
        let launches = at.duration_since(ONSET).as_mins().max(0) / 7;
        let (ready, launches) = match pool {
            CasePool::NeverApplied => return None,
            CasePool::NeverFills => (0, 0),
            CasePool::Fills => (if launches > 0 { planned } else { 0 }, launches.min(1)),
            CasePool::Rush => (0, launches),
        };
        let newest_node_at = (launches > 0).then(|| ONSET + SignedDuration::from_mins(7 * launches));
        Some(PoolReading {
            at,
            cluster: None,
            pool: "warm/cpu".into(),
            planned,
            ready: Some(ready),
            unusable: 0,
            rival_resize_at: None,
            nodes: None,
            newest_node_at,
        })
    }

    fn watch_users(&mut self) {
        let mut teams =
            RecentTeams::new(Vec::new(), 20, canary_core::startup::Promises::with_objective(Some(0.95)), Vec::new());
        for (n, team) in (0..self.case.hours * 2).flat_map(|n| (0..5).map(move |team| (n, team))) {
            let is_slow = team == 0 && n % 2 == 0;
            let result: StartResult = from_json(json!({
                "schema": 1, "id": "a", "started_at": ONSET + SignedDuration::from_mins(30 * n), "verdict": "healthy",
                "origin": "user", "resumed": true, "space": {"namespace": format!("team-{team}"), "name": "notebook"},
                "within_target": !is_slow, "latency_ms": if is_slow { 200_000 } else { 5_000 },
            }));
            let entry =
                OutboxEntry { team: Some(teams.record(&result)), ..OutboxEntry::of_user(CLUSTER, &result, 30_000.0) };
            self.send(entry, result.ended_at());
        }
    }

    fn leftovers(&self, now: Timestamp) -> usize {
        usize::from(self.case.fault == Some(Fault::Leftover) && now >= ONSET)
    }

    fn record_slots(&mut self, time: Range<Timestamp>, now: Timestamp) {
        for slot in slots::due(self.config, time) {
            self.send(OutboxEntry::of_slot(CLUSTER, &slot.probe, slot.at), now);
        }
    }

    /// Returns when the next probe can start.
    fn probe(&mut self, index: usize, start: Timestamp) -> Timestamp {
        let probe = &self.config.probes[index];
        let is_troubled = start >= ONSET && index + 1 == self.config.probes.len();
        let outcome =
            if is_troubled { (self.case.outcome)(start.duration_since(ONSET).as_mins()) } else { CaseOutcome::Good };
        let (verdict, good, took, warm_nodes, cause) = match outcome {
            CaseOutcome::Good => ("healthy", Some(true), Duration::from_secs(6), 2, None),
            CaseOutcome::Slow => ("degraded", Some(false), Duration::from_secs(70), 2, None),
            CaseOutcome::NoNode => ("failed", Some(false), probe.cold_deadline, 0, Some("capacity-unavailable")),
            CaseOutcome::OnSpareRoom => ("healthy", Some(true), Duration::from_secs(6), 0, Some("warm-pool-empty")),
            CaseOutcome::Evicts => ("degraded", Some(true), Duration::from_secs(20), 2, Some("evicted-user")),
            CaseOutcome::PoolFull => ("skipped", Some(false), Duration::ZERO, 0, Some("pool-full")),
            CaseOutcome::Paused => ("skipped", None, Duration::ZERO, 0, Some("pool-paused")),
            CaseOutcome::Held(gate) => ("skipped", None, Duration::ZERO, 2, Some(gate)),
        };
        let causes = Vec::from_iter(cause.map(|code| json!({"code": code, "message": "", "fix": ""})));
        let result: StartResult = from_json(json!({
            "schema": 1, "id": "a", "started_at": start, "probe": probe.name, "trigger": "scheduled",
            "verdict": verdict, "good": good, "warm_nodes": warm_nodes, "causes": causes,
            "elapsed_ms": took.as_millis() as u64, "deadline_ms": probe.limits.deadline.as_millis() as u64,
        }));
        let is_overdue = took > probe.limits.deadline;
        if is_overdue {
            self.send(OutboxEntry::of_overdue(CLUSTER, &result), result.counted_at());
        }
        self.send(OutboxEntry::of_probe(CLUSTER, &result, probe.is_primary, is_overdue), result.ended_at());
        let done = result.ended_at() + CLEANUP;
        self.send(OutboxEntry::of_health(CLUSTER, Some(self.leftovers(done)), Trigger::Scheduled, done), done);
        done
    }

    fn send(&mut self, entry: OutboxEntry, now: Timestamp) {
        let entry = entry.paced(&self.paces);
        for (metric, value, dimensions) in entry.series() {
            self.sent.add(Datum::new(&metric.to_string(), &dimensions, entry.at, value), now);
        }
    }
}

fn is_by_end_of(time: Timestamp, minute: Timestamp) -> bool {
    time < minute + SignedDuration::from_mins(1)
}
