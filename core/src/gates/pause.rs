//! An empty pool is not probed on a schedule. Its slots are excused only in the hours that a plan declares.

use std::time::Duration;

use jiff::Timestamp;

use crate::objects::Deployment;
use crate::pool::plan::{Plan, PoolName};
use crate::pool::resize::Record;
use crate::startup::{Cause, Code};
use crate::text::listed;

/// Five minutes until a plan is next applied, and the ten that a cold start may take.
const WARMS_UP_WITHIN: Duration = Duration::from_mins(15);

/// A pool that serves the probe's Space.
pub struct ServingPool<'a> {
    pub deployment: &'a Deployment,
    pub plan: Option<&'a Plan>,
    /// It speaks for a plan that is applied from elsewhere.
    pub record: Option<Record>,
}

/// Why a pool keeps no node warm. Of several pools, the last of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Empty {
    Planned,
    WarmingUp,
    Unplanned,
}

impl ServingPool<'_> {
    /// `warm_nodes` are those that the Space can use now.
    pub fn why_empty(&self, warm_nodes: Option<usize>, now: Timestamp) -> Option<Empty> {
        let lately = now.checked_sub(WARMS_UP_WITHIN).unwrap_or(now);
        match (self.plan, self.record.as_ref().and_then(|record| record.empty_until)) {
            (Some(plan), _) if plan.wanted_at(now) == 0 => Some(Empty::Planned),
            (Some(plan), _) if warm_nodes.unwrap_or(0) == 0 && was_empty(plan, lately, now) => Some(Empty::WarmingUp),
            _ if self.deployment.wanted() > 0 => None,
            (None, Some(until)) if now < until => Some(Empty::Planned),
            (None, Some(until)) if lately < until => Some(Empty::WarmingUp),
            _ => Some(Empty::Unplanned),
        }
    }
}

fn was_empty(plan: &Plan, since: Timestamp, now: Timestamp) -> bool {
    plan.wanted_at(since) == 0 || plan.changes(since, now).iter().any(|change| change.placeholders == 0)
}

/// `pool-paused` or `pool-full`, if every pool is empty. A probe that does not need the pool runs in place of the second.
pub fn empty_pool(pools: &[ServingPool], warm_nodes: Option<usize>, needs_pool: bool, now: Timestamp) -> Option<Cause> {
    let reasons: Option<Vec<Empty>> = pools.iter().map(|pool| pool.why_empty(warm_nodes, now)).collect();
    let paused = |why: &str| {
        let message = format!("{why}, so a scheduled probe would only launch a node.");
        Cause::new(Code::PoolPaused, message, "Nothing to do: probes resume with the pool.")
    };
    match reasons?.into_iter().max()? {
        Empty::Planned => Some(paused("The plan holds the pool at zero")),
        Empty::WarmingUp => Some(paused("The plan has just raised the pool from zero, and no node is warm yet")),
        Empty::Unplanned => needs_pool.then(|| {
            let unplanned = pools.iter().filter(|pool| pool.why_empty(warm_nodes, now) == Some(Empty::Unplanned));
            let names = listed(unplanned.map(|pool| PoolName::of(pool.deployment)));
            Cause::new(
                Code::PoolFull,
                format!("{names} is scaled to zero and no plan wants that, so no node is kept warm. It counts as bad."),
                "Scale it up. If it should be empty at this hour, say so in a plan or in the probe's schedule.",
            )
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::pool::resize::plan_of;
    use crate::testing::from_json;

    const PAUSED: Option<Code> = Some(Code::PoolPaused);
    const BAD: Option<Code> = Some(Code::PoolFull);

    fn at(time: &str) -> Timestamp {
        format!("2026-12-21T{time}:00Z").parse().unwrap()
    }

    fn pool(name: &str, replicas: usize) -> Deployment {
        from_json(json!({"metadata": {"namespace": "warm", "name": name}, "spec": {"replicas": replicas}}))
    }

    fn office_hours(head: &str) -> [Plan; 1] {
        let window = "[[window]]\ndays = 'mon-fri'\nfrom = '08:00'\nto = '19:00'\nplaceholders = 2";
        [Plan::parse(&format!("time_zone = 'UTC'\nplaceholders = 0\n{head}\n{window}")).unwrap()]
    }

    /// `pools` are names with their replicas. The plan is that of `cpu`.
    fn held(pools: &[(&str, usize)], warm_nodes: usize, time: &str) -> Option<Code> {
        let (all, plans) = (Vec::from_iter(pools.iter().map(|it| pool(it.0, it.1))), office_hours("pool = 'warm/cpu'"));
        let serving = |deployment| ServingPool { deployment, plan: plan_of(deployment, &all, &plans), record: None };
        empty_pool(&Vec::from_iter(all.iter().map(serving)), Some(warm_nodes), true, at(time)).map(|cause| cause.code)
    }

    #[test]
    fn a_plans_zero_pauses_even_before_it_is_applied() {
        assert_eq!(["18:59", "19:00"].map(|time| held(&[("cpu", 2)], 2, time)), [None, PAUSED]);
    }

    #[test]
    fn a_raised_pool_is_paused_until_a_node_is_warm_and_for_a_quarter_of_an_hour_at_most() {
        assert_eq!(held(&[("cpu", 2)], 0, "08:14"), PAUSED);
        assert_eq!(held(&[("cpu", 2)], 1, "08:05"), None);
        assert_eq!(held(&[("cpu", 2)], 0, "08:15"), None);
    }

    #[test]
    fn a_zero_that_no_plan_wants_is_bad() {
        assert_eq!(held(&[("other", 0)], 0, "03:00"), BAD);
        assert_eq!(["08:14", "08:15", "12:00"].map(|time| held(&[("cpu", 0)], 0, time)), [PAUSED, BAD, BAD]);
    }

    #[test]
    fn a_probe_that_does_not_need_the_pool_runs_at_such_a_zero() {
        let pools = [ServingPool { deployment: &pool("cpu", 0), plan: None, record: None }];
        assert_eq!(empty_pool(&pools, Some(0), false, at("12:00")), None);
    }

    #[test]
    fn every_pool_that_serves_the_space_must_be_empty_and_every_one_planned() {
        assert_eq!(held(&[("cpu", 0), ("spot", 1)], 1, "03:00"), None);
        assert_eq!(held(&[("cpu", 0), ("spot", 0)], 0, "03:00"), BAD);
        assert_eq!(held(&[], 0, "03:00"), None);
    }

    #[test]
    fn a_plan_that_names_no_pool_is_only_that_of_a_clusters_only_pool() {
        let (pools, plans) = ([pool("cpu", 2), pool("gpu", 2)], office_hours(""));
        assert!(plan_of(&pools[0], &pools[..1], &plans).is_some());
        assert!(pools.iter().all(|pool| plan_of(pool, &pools, &plans).is_none()));
    }

    #[test]
    fn a_plan_applied_from_elsewhere_excuses_its_own_hours_and_no_more() {
        let mut record = Record::new(2, at("00:00"));
        record.empty_until = office_hours("")[0].empty_until(at("00:00"));
        let pools = [ServingPool { deployment: &pool("cpu", 0), plan: None, record: Some(record) }];
        let held = |time| empty_pool(&pools, Some(0), true, at(time)).map(|cause| cause.code);
        assert_eq!(["07:59", "08:14", "08:15"].map(held), [PAUSED, PAUSED, BAD]);
    }
}
