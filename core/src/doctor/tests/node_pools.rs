//! The NodePools, Spot, and what probes cost.

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::world::{config, subject};
use super::{finds, passes, says};
use crate::doctor::Severity::{Error, Warning};
use crate::objects::CAPACITY_TYPE;
use crate::pool::autoscaler::{Autoscaler, SAFE_SETTINGS};
use crate::startup::Steering;
use crate::survey::Survey;
use crate::testing::from_json;

fn budgets(budgets: Value) -> impl FnOnce(&mut Survey) {
    move |s| s.pool().spec.disruption.budgets = from_json(budgets)
}

#[test]
fn only_empty_nodes_may_be_consolidated() {
    says(
        &finds("consolidation", Error, |s| s.pool().spec.disruption.consolidation_policy = None),
        "WhenEmptyOrUnderutilized",
    );
    finds("consolidation", Warning, |s| {
        s.deployment().spec.template.metadata.annotations.do_not_disrupt = Some("30m".into())
    });
}

#[test]
fn a_limit_is_told_in_nodes() {
    let limit = |limits| move |s: &mut Survey| s.pool().spec.limits = from_json(limits);
    says(&passes("pool-limit", limit(json!({"cpu": "1e3"}))), "room for 18 more nodes");
    says(
        &passes("pool-limit", limit(json!({"cpu": "480", "memory": "200Gi", "nvidia.com/gpu": 0}))),
        "200Gi: room for 1 more node.",
    );
    says(&finds("pool-limit", Error, limit(json!({"cpu": "143999m"}))), r#"{"limits":{"cpu":"192"}}"#);
    says(&passes("pool-limit", |s| s.nodes = Err(crate::seen::Unread("forbidden".into()))), "room for 8 more nodes");
    finds("pool-limit", Error, |s| {
        s.pool().status.conditions = from_json(json!([{"type": "Ready", "status": "False"}]))
    });
    finds("pool-limit", Error, |s| s.config.warm_pool.node_pool = Some("typo".into()));
}

#[test]
fn one_instance_type_has_no_fallback() {
    finds("instance-fallback", Warning, |s| {
        s.pool().spec.template.spec.requirements[1].values = Some(vec!["ml.m5.12xlarge".into()])
    });
}

#[test]
fn budgets_are_read_in_utc() {
    says(
        &passes("disruption-budgets", |_| {}),
        "for 10 h from `0 8 * * mon-fri` in UTC. That does not hold now; it next does from Fri 08:00 UTC.",
    );
    let in_seattle = passes("disruption-budgets", |s| {
        s.now = "2026-12-25T17:59:00Z".parse().unwrap();
        s.config.report.time_zone = TimeZone::get("America/Los_Angeles").ok();
    });
    says(&in_seattle, "holds now, until Fri 18:00 UTC (Fri 10:00 PST)");
}

#[test]
fn a_budget_should_protect_some_hours_and_not_all() {
    says(&finds("disruption-budgets", Warning, budgets(json!([{"nodes": "10%"}]))), r#""schedule":"0 8 * * mon-fri""#);
    let in_tokyo = finds("disruption-budgets", Warning, |s| {
        budgets(json!([{"nodes": "0", "reasons": ["Underutilized"]}]))(s);
        s.config.report.time_zone = TimeZone::get("Asia/Tokyo").ok();
    });
    says(&in_tokyo, r#""schedule":"0 23 * * sun-thu""#);
    says(&finds("disruption-budgets", Warning, budgets(json!([{"nodes": "0%"}]))), "never lets an empty node go");
    finds("disruption-budgets", Warning, budgets(json!([{"nodes": "0", "schedule": "@daily", "duration": "24h"}])));
}

#[test]
fn the_cold_pool_is_tainted_limited_and_able_to_empty() {
    says(&finds("cold-pool", Error, |s| s.cold().spec.template.spec.taints.clear()), "no taint");
    says(&finds("cold-pool", Warning, |s| s.cold().spec.limits = Default::default()), r#"{"limits":{"cpu":"96"}}"#);
    finds("cold-pool", Error, |s| s.cold().spec.disruption.consolidate_after = Some("Never".into()));
    finds("cold-pool", Error, |s| s.cold().spec.disruption.budgets = from_json(json!([{"nodes": "0"}])));
    finds("cold-pool", Error, |s| s.pod_spec().tolerations = from_json(json!([{"operator": "Exists"}])));
}

#[test]
fn only_a_cold_probe_needs_the_cold_pool() {
    let with_a_cold_probe = |breakage: fn(&mut Survey)| {
        move |s: &mut Survey| {
            s.probe(Steering::Cold, "0 3 * * *");
            breakage(s);
        }
    };
    passes("cold-pool", |s| s.node_pools.as_mut().unwrap().truncate(1));
    finds("cold-pool", Error, with_a_cold_probe(|s| s.node_pools.as_mut().unwrap().truncate(1)));
    finds("cold-pool", Error, with_a_cold_probe(|s| s.cold().spec.template.metadata.labels.clear()));
    finds("cold-pool", Error, with_a_cold_probe(|s| s.cold().spec.limits = from_json(json!({"cpu": 8}))));
}

#[test]
fn spot_is_held_against_the_floor() {
    let all_spot = |s: &mut Survey| {
        s.each_node(|node| drop(node.metadata.labels.insert(CAPACITY_TYPE.into(), "spot".into())));
        s.add_space("a", 2);
    };
    says(
        &finds("spot-exposure", Warning, all_spot),
        "On Spot: 2 of 2 warm nodes and 1 of 1 running Space. That leaves 0",
    );
    passes("spot-exposure", |s| {
        all_spot(s);
        s.config.warm_pool.on_demand_floor = 0;
    });
}

#[test]
fn a_pool_that_allows_both_launches_spot_first() {
    let both = |s: &mut Survey| {
        s.pool().spec.template.spec.requirements[0].values = Some(vec!["on-demand".into(), "spot".into()])
    };
    says(&finds("spot-exposure", Warning, both), "allows Spot, which Karpenter launches first");
    passes("spot-exposure", |s| {
        both(s);
        s.pod_spec().node_selector.insert(CAPACITY_TYPE.into(), "on-demand".into());
    });
}

#[test]
fn frequent_probes_keep_resetting_consolidate_after() {
    says(&finds("probe-cost", Warning, |s| s.probe(Steering::Coexist, "*/5 * * * *")), "billed for good");
    says(&finds("probe-cost", Warning, |s| s.probe(Steering::Coexist, "*/2 9-16 * * *")), "for up to 8 h");
    passes("probe-cost", |s| s.probe(Steering::Coexist, "0,1,2 * * * *"));
    let taking_turns = finds("probe-cost", Warning, |s| {
        let other = config("[[probe]]\nname = 'other'\npath = 'coexist'\nschedule = '5/10 * * * *'").probes.remove(0);
        s.subjects.push(subject(other));
    });
    says(&taking_turns, "probe coexist and probe other");
}

#[test]
fn a_launch_inside_a_budgets_hours_is_kept_until_they_end() {
    let preempt_at = |schedule: &'static str| {
        move |s: &mut Survey| {
            s.fix_the_size();
            s.pool().spec.disruption.budgets[1].reasons.clear();
            s.probe(Steering::Preempt, schedule);
        }
    };
    says(
        &finds("probe-cost", Warning, preempt_at("0 9 * * *")),
        "on Fri at 09:00 UTC, and a budget of 0 nodes then keeps it billed for 8.9 h",
    );
    passes("probe-cost", preempt_at("0 19 * * *"));
    passes("probe-cost", preempt_at("0 9 * * sat"));
}

#[test]
fn the_guides_autoscaler_fills_a_node_that_a_probe_launches() {
    let found = finds("probe-cost", Warning, |s| s.probe(Steering::Preempt, "0 3 * * *"));
    says(&found, "from 2 to 3 placeholders");
    says(&found, SAFE_SETTINGS);
    passes("probe-cost", |s| {
        s.probe(Steering::Preempt, "0 3 * * *");
        s.fix_the_size();
    });
}

#[test]
fn a_cold_node_grows_the_pool_only_if_the_autoscaler_counts_it() {
    passes("probe-cost", |s| s.probe(Steering::Cold, "0 3 * * *"));
    finds("probe-cost", Warning, |s| {
        s.probe(Steering::Cold, "0 3 * * *");
        let mut deployment = s.scaler().autoscaler.deployment.clone();
        deployment.spec.template.spec.containers[0].command[3] = "--nodelabels=workload=spaces".into();
        s.scaler().autoscaler = Autoscaler::read(&deployment).unwrap();
    });
}

#[test]
fn the_example_config_passes_probe_cost() {
    passes("probe-cost", |s| {
        s.subjects =
            config(&std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../config.example.toml")).unwrap())
                .probes
                .into_iter()
                .map(subject)
                .collect();
        s.subjects.iter_mut().for_each(|subject| subject.probe.space.priority_class = None);
        assert!(s.subjects.iter().any(|subject| subject.probe.schedule.is_some()));
    });
}

#[test]
fn a_taint_that_spaces_do_not_tolerate_leaves_them_without_a_pool() {
    let taints = crate::testing::from_json(json!([{"key": "a", "effect": "NoSchedule"}]));
    says(
        &finds("pool-limit", Error, |s| s.node_pools.as_mut().unwrap()[0].spec.template.spec.taints = taints),
        "cannot refill",
    );
}
