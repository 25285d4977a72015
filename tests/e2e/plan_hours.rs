//! Scheduled probes heed the warm pool's plan.

use jiff::{SignedDuration, Timestamp};
use lab::*;
use serde_json::json;

use crate::support::*;

/// The plan went from `before` to `after` so many minutes ago.
fn plan(lab: &Lab, before: usize, after: usize, minutes_ago: i64) {
    let at = |minutes| Timestamp::now() + SignedDuration::from_mins(minutes);
    let (from, to) = (at(-minutes_ago), at(60));
    let window =
        format!("date = '{}'\nfrom = '{}'\nto = '{}'", from.strftime("%F"), from.strftime("%R"), to.strftime("%R"));
    let plan = format!("time_zone = 'UTC'\nplaceholders = {before}\n[[window]]\n{window}\nplaceholders = {after}");
    std::fs::write(lab.scratch().join("plan.toml"), plan).unwrap();
    write_config(lab, "[pool]\nplans = ['plan.toml']");
}

#[test]
fn a_slot_is_paused_at_zero_and_while_the_raised_pool_launches_but_not_for_long() {
    let (lab, scheduled) = (Lab::shared(), "--scheduled --config canary.toml");
    plan(&lab, 2, 0, 1);
    assert_held(&lab, scheduled, "pool-paused");

    lab.remove_all_nodes();
    lab.hold(Hold::Provision);
    lab.patch("Deployment", WARM_NAMESPACE, PLACEHOLDERS, json!({"spec": {"replicas": 2}}));
    plan(&lab, 0, 2, 3);
    assert_held(&lab, scheduled, "pool-paused");

    plan(&lab, 0, 2, 20);
    let late = probe(&lab, &format!("{scheduled} --deadline 2s --cold-deadline 2s")).finish().exits(1).result();
    assert_has(&late, json!({"good": false}));
}

#[test]
fn a_pool_that_the_autoscaler_holds_at_zero_is_paused_even_to_a_probe_without_the_plan() {
    let lab = Lab::shared();
    lab.install_autoscaler(crate::pool::two_by_the_autoscalers_rule());
    plan(&lab, 2, 0, 1);
    canary(&lab, "pool apply --plan plan.toml --yes").finish().exits(0);
    lab.wait_until("the pool to empty", || crate::pool::replicas(&lab) == 0);
    assert_held(&lab, "--scheduled", "pool-paused");
    assert_held(&lab, "--scheduled --resume --path cold", "pool-paused");
}

#[test]
fn a_pool_that_was_scaled_to_zero_by_hand_is_bad_in_the_metrics_the_report_and_doctor() {
    let lab = Lab::shared();
    lab.remove_all_nodes();
    let result = probe(&lab, "--scheduled --publish --cluster lab").finish().result();
    assert_has(&result, json!({"verdict": "skipped", "good": false}));
    assert_eq!((causes(&result), lab.nodes().len()), (vec!["pool-full"], 0));
    assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", "lab"), ("Probe", "coexist")]), [0.0]);
    assert_has(
        &canary(&lab, "report --json").finish().result()["slos"][0],
        json!({"good": 0, "total": 1, "paused": 0}),
    );
    let diagnosis = canary(&lab, &format!("doctor -n {NAMESPACE}")).finish().exits(1).stdout;
    assert!(diagnosis.contains("is scaled to 0 and no plan"), "{diagnosis}");
}

#[test]
fn a_plan_that_names_no_pool_pauses_no_probe_where_there_are_two() {
    let lab = Lab::shared();
    let mut other = lab.get("Deployment", WARM_NAMESPACE, PLACEHOLDERS).unwrap();
    other["metadata"] = json!({"name": "gpu", "namespace": WARM_NAMESPACE});
    other["spec"]["replicas"] = 0.into();
    other["spec"]["selector"]["matchLabels"]["kind"] = "gpu".into();
    other["spec"]["template"]["metadata"]["labels"]["kind"] = "gpu".into();
    lab.apply(other);
    plan(&lab, 2, 0, 1);
    assert_has(&probe(&lab, "--scheduled --config canary.toml").finish().exits(0).result(), json!({"good": true}));
}
