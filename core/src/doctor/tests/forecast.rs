//! The forecast and the cost.

use serde_json::json;

use super::says;
use super::world::{cluster_queue, healthy, node};
use crate::doctor::Diagnosis;
use crate::doctor::forecast::Next;
use crate::objects::INSTANCE_TYPE;
use crate::seen::Unread;
use crate::survey::Survey;
use crate::testing::from_json;

/// Coexist, spare and preempt, then what the next Space meets.
fn forecast(change: impl FnOnce(&mut Survey)) -> ([usize; 3], Next) {
    let mut survey = healthy();
    change(&mut survey);
    let forecast = Diagnosis::of(&survey).forecasts.remove(0);
    ([forecast.coexist, forecast.spare, forecast.preempt].map(Option::unwrap), forecast.next)
}

#[test]
fn room_is_counted_by_path() {
    assert_eq!(forecast(|_| {}), ([44, 0, 2], Next::Cold));
    assert_eq!(forecast(|s| s.add_space("a", 44)), ([22, 0, 2], Next::Cold));
    assert_eq!(
        forecast(|s| s.nodes.as_mut().unwrap().push(node("c", "us-west-2a", "spaces"))),
        ([44, 23, 2], Next::Cold)
    );
    assert_eq!(forecast(|s| s.nodes.as_mut().unwrap()[0].spec.unschedulable = true), ([22, 0, 1], Next::Cold));
    assert_eq!(forecast(|s| s.class().global_default = true), ([44, 0, 0], Next::Cold));
}

#[test]
fn every_spelling_of_a_size_gives_the_same_room() {
    for (cpu, memory) in
        [(json!(2), "8Gi"), (json!("2000m"), "8192Mi"), (json!("2e0"), "8589934592"), (json!("0.002k"), "8388608Ki")]
    {
        assert_eq!(
            forecast(|s| s.space().resources = from_json(json!({"requests": {"cpu": cpu, "memory": memory}}))).0,
            [44, 0, 2]
        );
    }
}

#[test]
fn a_gpu_template_counts_only_gpus() {
    assert_eq!(forecast(|s| s.add_gpus(json!({"nvidia.com/gpu": "1"}))).0, [6, 0, 2]);
}

#[test]
fn a_quota_cuts_the_forecast_short() {
    assert_eq!(
        forecast(|s| s.kueue.cluster_queues = Ok(vec![cluster_queue("team", 100, 10)])),
        ([44, 0, 1], Next::Quota)
    );
    let with_a_lender =
        |s: &mut Survey| s.kueue.cluster_queues = Ok(vec![cluster_queue("team", 4, 0), cluster_queue("other", 10, 4)]);
    assert_eq!(forecast(with_a_lender), ([5, 0, 0], Next::Quota));
    let limited = forecast(|s| {
        with_a_lender(s);
        s.kueue.cluster_queues.as_mut().unwrap()[0].spec.resource_groups[0].flavors[0].resources[0].borrowing_limit =
            "2".parse().ok();
    });
    assert_eq!(limited, ([3, 0, 0], Next::Quota));
    assert_eq!(
        forecast(|s| s.space().resources.limits = from_json(json!({"aws.amazon.com/neuron": 1}))).1,
        Next::Quota
    );
}

#[test]
fn the_next_space_may_get_no_node() {
    assert_eq!(forecast(|s| s.pool().spec.limits = from_json(json!({"cpu": "143"}))).1, Next::PoolLimit);
    assert_eq!(forecast(|s| s.node_pools = Ok(Vec::new())).1, Next::NoNodePool);
    assert_eq!(forecast(|s| s.node_pools = Err(Unread("forbidden".into()))).1, Next::Unknown);
}

#[test]
fn the_cost_names_what_has_no_price() {
    let mut survey = healthy();
    assert!(Diagnosis::of(&survey).cost.is_none());
    survey.config.prices = crate::config::Prices::read(&"'ml.m5.12xlarge' = 2.765".parse().unwrap()).unwrap();
    assert_eq!(Diagnosis::of(&survey).cost.unwrap().per_day, Some(132.72));
    survey.nodes.as_mut().unwrap()[0].metadata.labels.insert(INSTANCE_TYPE.into(), "ml.m6i.12xlarge".into());
    says(
        &Diagnosis::of(&survey).cost.unwrap().message,
        "66.36 a day for 1 node, at the config's prices. That leaves out ml.m6i.12xlarge",
    );
}

#[test]
fn it_promises_no_start_that_cannot_happen() {
    let too_large = |s: &mut Survey| s.space().resources = from_json(json!({"requests": {"cpu": 48}}));
    assert_eq!(forecast(too_large), ([0, 0, 0], Next::NoNodePool));
    assert_eq!(forecast(|s| s.subjects[0].refusal = Ok(Some("no".into()))), ([0, 0, 0], Next::Refused));
    assert_eq!(forecast(|s| s.storage_classes = Ok(Vec::new())), ([0, 0, 0], Next::Refused));
}
