//! Nodes and pools that look whole, and are of no use.

use serde_json::json;

use super::world::healthy;
use super::{finds, passes, says};
use crate::doctor::Diagnosis;
use crate::doctor::Severity::{Error, Warning};
use crate::pool::other_controllers::pools_of;
use crate::pool::plan::Plan;
use crate::pool::resize::{Record, RivalResize};
use crate::survey::Survey;
use crate::testing::from_json;

fn forecast(change: impl FnOnce(&mut Survey)) -> crate::doctor::Forecast {
    let mut survey = healthy();
    change(&mut survey);
    Diagnosis::of(&survey).forecasts.remove(0)
}

#[test]
fn tainted_nodes_are_not_warm_and_are_named() {
    let taints = json!([{"key": "sagemaker.amazonaws.com/node-health-status", "effect": "NoSchedule"}]);
    let taint = |s: &mut Survey| s.each_node(|node| node.spec.taints = from_json(taints.clone()));
    let found = finds("warm-nodes", Error, taint);
    says(&found, "0 running, 0 pending, 2 on nodes that no Space can use");
    says(&found, "a has the taint sagemaker.amazonaws.com/node-health-status:NoSchedule");
    let forecast = forecast(taint);
    assert_eq!((forecast.coexist, forecast.preempt), (Some(0), Some(0)));
    says(&forecast.message, "b has the taint");
}

#[test]
fn a_node_takes_no_more_spaces_than_it_has_slots_for_volumes() {
    let slots = |s: &mut Survey| {
        for (load, slots) in s.loads.as_mut().unwrap().values_mut().zip([0, 3]) {
            load.volume_slots = Some(slots);
        }
    };
    says(&finds("warm-nodes", Warning, slots), "a has no slot for another volume");
    assert_eq!((forecast(slots).coexist, forecast(slots).preempt), (Some(3), Some(0)));
}

#[test]
fn a_default_class_that_may_not_preempt_is_found_and_leaves_nothing_to_preempt() {
    let class = json!({"metadata": {"name": "polite"}, "value": 5, "globalDefault": true, "preemptionPolicy": "Never"});
    let polite = |s: &mut Survey| s.priority_classes.as_mut().unwrap().push(from_json(class.clone()));
    says(&finds("placeholder-priority", Warning, polite), "create priorityclass polite --value 5");
    assert_eq!([forecast(|_| ()).preempt, forecast(polite).preempt], [Some(2), Some(0)]);
}

#[test]
fn nodes_that_expire_under_a_placeholder_need_a_deadline_to_drain() {
    let expiring = |after: &'static str, grace: Option<&'static str>| {
        move |s: &mut Survey| {
            let claim = &mut s.pool().spec.template.spec;
            (claim.expire_after, claim.termination_grace_period) = (Some(after.into()), grace.map(Into::into));
        }
    };
    says(&finds("node-expiry", Warning, expiring("720h", None)), r#""expireAfter":"Never""#);
    passes("node-expiry", expiring("720h", Some("48h")));
    passes("node-expiry", expiring("Never", None));
}

fn under_a_stateful_set(s: &mut Survey) {
    let owners = json!([{"kind": "StatefulSet", "name": "spare", "controller": true}]);
    let pods = s.placeholders.as_mut().unwrap();
    pods.iter_mut().for_each(|pod| pod.metadata.owner_references = from_json(owners.clone()));
    (s.deployments, s.scalers) = (Ok(pools_of(pods)), Ok(Vec::new()));
}

#[test]
fn a_stateful_sets_placeholders_are_a_pool_that_no_plan_can_keep() {
    says(&passes("warm-nodes", under_a_stateful_set), "warm/spare wants 2 placeholders: 2 running");
    let planned = finds("warm-nodes", Error, |s| {
        under_a_stateful_set(s);
        s.config.pool.plans = vec![Plan::fixed(jiff::tz::TimeZone::UTC, 2)];
    });
    says(&planned, "warm/spare is a StatefulSet");
    let slow = finds("placeholder-priority", Warning, |s| {
        under_a_stateful_set(s);
        s.pod_spec().termination_grace_period_seconds = None;
    });
    says(&slow, "kubectl patch statefulset spare");
}

#[test]
fn a_pool_that_something_else_keeps_resizing_is_found() {
    let resized = |times| {
        move |s: &mut Survey| {
            let mut record = Record::new(2, s.now);
            record.rival_resizes = vec![RivalResize { at: s.now, replicas: 0 }; times];
            s.applied_plans.insert("warm/cpu".parse().unwrap(), record);
        }
    };
    says(&passes("warm-nodes", resized(1)), "resized it 1 time");
    says(&finds("warm-nodes", Warning, resized(2)), "Something else has resized it 2 times in 8 days, last to 0");
}
