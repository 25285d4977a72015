//! What can go wrong, and which alarms must page for it.

use CaseOutcome::*;

const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;

#[derive(Clone, Copy)]
pub enum CaseOutcome {
    Good,
    Slow,
    /// It waits for a node until its cold deadline.
    NoNode,
    OnSpareRoom,
    Evicts,
    PoolFull,
    Paused,
    Held(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    DeadCanary,
    /// Only CronJobs have a heartbeat that can die alone.
    DeadHeartbeat,
    DroppedSamples,
    Leftover,
    MisspeltProbe,
    /// One team of five, each with a start every half hour.
    SlowResumes,
    /// The plan raises the pool from zero at the onset.
    Plan(CasePool),
}

#[derive(Clone, Copy, PartialEq)]
pub enum CasePool {
    Fills,
    NeverFills,
    /// Users take each node as it comes.
    Rush,
    /// Only CronJobs have a job for the plan that can die alone.
    NeverApplied,
}

pub struct Case {
    pub name: &'static str,
    /// How long it is watched, which includes the recovery.
    pub hours: i64,
    /// Of a probe that starts this many minutes after the onset.
    pub outcome: fn(i64) -> CaseOutcome,
    /// Of a second probe, which then has the trouble in place of the first.
    pub other_schedule: Option<&'static str>,
    pub fault: Option<Fault>,
    pub pages: &'static [&'static str],
}

fn probes(name: &'static str, hours: i64, pages: &'static [&'static str], outcome: fn(i64) -> CaseOutcome) -> Case {
    Case { name, hours, outcome, other_schedule: None, fault: None, pages }
}

fn fault(name: &'static str, pages: &'static [&'static str], fault: Fault) -> Case {
    Case { fault: Some(fault), ..probes(name, 3, pages, |_| Good) }
}

fn second(schedule: &'static str, case: Case) -> Case {
    Case { other_schedule: Some(schedule), ..case }
}

fn when(is_so: bool, outcome: CaseOutcome) -> CaseOutcome {
    if is_so { outcome } else { Good }
}

fn one_in_twenty(minute: i64) -> CaseOutcome {
    when(minute / 10 % 20 == 0, Slow)
}

pub fn all() -> Vec<Case> {
    vec![
        probes("All slow for 12 hours", 16, &["slow-starts"], |at| when(at < 12 * HOUR, Slow)),
        probes("5% bad: every twentieth probe", 80, &["budget-burn"], one_in_twenty),
        probes("5% bad, and all slow from hour 36", 38, &["budget-burn", "slow-starts"], |at| {
            if at < 36 * HOUR { one_in_twenty(at) } else { Slow }
        }),
        probes("A full pool for 2 hours", 6, &["slow-starts"], |at| when(at < 2 * HOUR, PoolFull)),
        probes("A capacity outage of 12 hours", 16, &["slow-starts"], |at| when(at < 12 * HOUR, NoNode)),
        probes("A capacity outage of a day", 28, &["slow-starts"], |at| when(at < DAY, NoNode)),
        probes("Every slot skipped for a day", 28, &["not-counting"], |at| when(at < DAY, Held("would-evict"))),
        probes("Every other slot skipped", 28, &["low-coverage"], |at| when(at / 10 % 2 == 0, Held("would-evict"))),
        probes("An empty pool, with spare room", 4, &["empty-pool"], |_| OnSpareRoom),
        probes("An evicted user, and the pause after it", 9, &["evicted-user"], |at| match at {
            0 => Evicts,
            _ => when(at <= 6 * HOUR, Held("recent-eviction")),
        }),
        second("33 8 * * *", probes("A user evicted by a daily probe", 3, &["evicted-user"], |_| Evicts)),
        fault("A dead canary", &["no-heartbeat"], Fault::DeadCanary),
        fault("A dead heartbeat, while probes run", &["no-heartbeat"], Fault::DeadHeartbeat),
        fault("Dropped samples", &["dropped-samples"], Fault::DroppedSamples),
        fault("A probe that cannot be deleted", &["leftovers"], Fault::Leftover),
        fault("A misspelt `Probe`", &["unknown-probe"], Fault::MisspeltProbe),
        second("5-59/10 * * * *", probes("A second probe, all slow", 12, &["slow-starts"], |_| Slow)),
        second("5 * * * *", probes("An hourly probe, all slow", 14, &["budget-burn"], |_| Slow)),
        second("33 8 * * *", probes("A daily probe, all slow", 54, &["rare-probes"], |_| Slow)),
        Case {
            hours: 12,
            ..fault("Half of one team's starts slow, and good probes", &["slow-users"], Fault::SlowResumes)
        },
        fault("A pool that never reaches its planned size", &["pool-below-plan"], Fault::Plan(CasePool::NeverFills)),
        fault("A plan that is never applied", &["pool-below-plan"], Fault::Plan(CasePool::NeverApplied)),
        fault("A planned pool that fills in seven minutes", &[], Fault::Plan(CasePool::Fills)),
        fault("A rush that keeps a planned pool short", &[], Fault::Plan(CasePool::Rush)),
        probes("One blip: a probe waits 20 minutes for a node", 3, &[], |at| when(at == 0, NoNode)),
        probes("A nightly pause of 12 hours", 54, &[], |at| when(at % DAY < 12 * HOUR, Paused)),
        second("33 8 * * *", probes("A daily probe in a paused pool", 50, &[], |_| Paused)),
    ]
}
