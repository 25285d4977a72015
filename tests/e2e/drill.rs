//! `drill`: many Spaces at once.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

fn drill(lab: &Lab, args: &str) -> std::process::Command {
    canary(lab, &format!("drill --json -n {NAMESPACE} --template {TEMPLATE} --priority-class {PRIORITY_CLASS} {args}"))
}

#[test]
fn a_drill_larger_than_the_pool_charges_each_space_its_own_path() {
    let lab = Lab::shared();
    without_volumes(&lab);
    // The forecast's dry run takes one of these.
    lab.faults(|faults| faults.create_conflicts = 3);
    lab.hold(Hold::Provision);
    // A node takes one of these beside its placeholder, and a second in its place.
    let running = drill(&lab, "--spaces 6 --cpu 23 --over 1s --yes --publish --cluster lab").start();
    lab.wait_until("the warm nodes to fill", || running.stderr().contains("4 of 6 up"));
    lab.release(Hold::Provision);
    let run = running.wait().exits(0).says("2 fit now, 2 fit once placeholders are evicted, and 2 need new nodes");
    let summary = run.result();
    assert_has(&summary["paths"], json!({"coexist": 2, "preempt": 2, "cold": 2}));
    assert_has(&summary, json!({"absorbed": false, "more_warm_nodes": 1}));
    assert!(summary["refill_ms"].as_f64().unwrap() > 0.0);
    for space in summary["spaces"].as_array().unwrap() {
        let truth = lab.truth(space["space"]["name"].as_str().unwrap());
        assert_has(space, json!({"path": truth.path, "origin": "drill", "good": null}));
        let claim_of_node = lab
            .list("NodeClaim", "")
            .into_iter()
            .find(|claim| claim["status"]["nodeName"].as_str() == truth.node.as_deref());
        let charged: Vec<&Value> =
            space["launches"].as_array().unwrap().iter().map(|launch| &launch["node_claim"]).collect();
        assert_eq!(
            charged,
            Vec::from_iter(
                claim_of_node.as_ref().map(|claim| &claim["metadata"]["name"]).filter(|_| truth.path == "cold")
            )
        );
    }
    assert!(
        !lab.cloudwatch().datums().is_empty()
            && lab.cloudwatch().datums().iter().all(|datum| datum.name.starts_with("Drill"))
    );
    assert_nothing_left(&lab);
}

#[test]
fn nodes_launched_for_staggered_spaces_that_one_would_hold_are_waste() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.remove_all_nodes();
    lab.faults(|faults| faults.overprovision = true);
    lab.hold(Hold::Provision);
    let running = drill(&lab, "--spaces 2 --over 3s --yes").start();
    lab.wait_until("a claim for each", || lab.list("NodeClaim", "").len() == 2);
    lab.release(Hold::Provision);
    assert_has(&running.wait().exits(0).result()["nodes"], json!({"launched": 2, "needed": 1, "excess": 1}));
}

#[test]
fn it_starts_nothing_unasked_and_ctrl_c_in_a_drill_of_fifty_leaves_nothing() {
    let lab = Lab::shared();
    drill(&lab, "--spaces 50").finish().exits(2).says("Forecast:").says("--yes");
    assert!(lab.starts().is_empty());

    let running = drill(&lab, "--spaces 50 --yes").start();
    lab.wait_until("half of them", || probes_in(&lab).len() >= 25);
    running.signal("INT");
    running.wait().exits(3);
    assert_nothing_left(&lab);
}

#[test]
fn a_staggered_drill_evicts_no_user_who_came_meanwhile() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.set_cpu_quota(OTHER_NAMESPACE, "0");
    lab.set_cpu_quota(NAMESPACE, "4200m");
    drill(&lab, "--spaces 3").finish().exits(2).says("2 fit now").says("no quota for the other 1");
    drill(&lab, "--spaces 1 --cpu 100 --yes").finish().exits(2).says("would reject");

    let running = drill(&lab, "--spaces 2 --over 5s --yes").start();
    lab.wait_until("its first Space", || !probes_in(&lab).is_empty());
    // Paused, so that the user comes before its second Space however slow this machine is.
    running.signal("STOP");
    lab.start_space(Space::new("user").priority_class("background-priority"));
    running.signal("CONT");
    let summary = running.wait().exits(0).result();
    assert_eq!((lab.starts().len(), &summary["causes"]), (3, &json!({})));
    assert!(is_true(&lab.get("Workspace", NAMESPACE, "user").unwrap(), "Available"));
    assert_nothing_left(&lab);
}

#[test]
fn it_is_held_if_the_autoscaler_would_keep_its_nodes() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.install_autoscaler(guide_autoscaler());
    drill(&lab, "--spaces 3 --cpu 30 --yes").finish().exits(4).says("pool-would-grow");
    assert!(lab.starts().is_empty());
    drill(&lab, "--spaces 3 --cpu 30 --dry-run --allow-pool-growth").finish().exits(0);
    drill(&lab, "--spaces 2 --cpu 30 --yes").finish().exits(0);
}

#[test]
fn a_forecast_may_be_for_more_spaces_than_a_drill_starts() {
    let lab = Lab::shared();
    drill(&lab, "--spaces 350 --yes").finish().exits(2).says("--dry-run");
    // The team's 960Gi hold 106 Spaces of 9Gi.
    assert_has(&drill(&lab, "--spaces 350 --dry-run").finish().exits(0).result(), json!({"without_quota": 244}));
}

#[test]
fn each_result_is_in_the_journal_while_the_last_space_still_waits() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.hold(Hold::Provision);
    // Each of the two warm nodes takes one.
    let running = drill(&lab, "--spaces 3 --cpu 30 --yes --journal drill.jsonl").start();
    let are_cold = || journal(&lab, "drill.jsonl").iter().map(|result| result["path"] == "cold").collect::<Vec<_>>();
    lab.wait_until("the results of the two warm starts", || are_cold() == [false, false]);
    lab.release(Hold::Provision);
    running.wait().exits(0);
    assert_eq!(are_cold(), [false, false, true]);
}

#[test]
fn it_holds_a_cold_start_to_what_users_are_promised_and_shows_its_cleanup() {
    let lab = Lab::shared();
    lab.remove_all_nodes();
    write_config(&lab, "[watch]\ngood_within = '100ms'");
    let run = drill(&lab, "--spaces 1 --yes --config canary.toml").finish().exits(0).says("cleaning up: 1 of 1 left");
    assert_has(&run.result(), json!({"target_ms": 100.0, "within_target": 0, "missed_target": 1}));
    assert_has(&run.result()["spaces"][0], json!({"path": "cold", "verdict": "healthy", "within_target": false}));
}

#[test]
fn a_drill_that_exits_1_says_why() {
    let lab = Lab::shared();
    lab.hold(Hold::Queue);
    drill(&lab, "--spaces 2 --yes --deadline 5s").finish().exits(1).says("2 Spaces never got past the phase queue");
}

#[test]
fn a_dry_run_forecasts_the_named_probes_space_and_writes_nothing() {
    let lab = Lab::shared();
    write_config(&lab, "[[probe]]\npath = 'coexist'\n[[probe]]\nname = 'big'\npath = 'cold'\nresume = true\ncpu = 23");
    let outlook = drill(&lab, "--spaces 6 --config canary.toml --probe big --dry-run").finish().exits(0).result();
    assert_has(&outlook, json!({"fit_now": 2, "fit_by_eviction": 2, "without_room": 2, "held_by": []}));
    assert!(!lab.requests_by(CANARY_USER).iter().any(Request::is_write));
}
