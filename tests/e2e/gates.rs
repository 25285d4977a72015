//! Each safety gate holds a probe back before anything is created.

use lab::*;
use serde_json::json;

use crate::support::*;

#[test]
fn the_pool_and_the_volume_are_protected() {
    let lab = Lab::shared();
    assert_held(&lab, &format!("--storage-class {RETAIN_STORAGE_CLASS}"), "volume-would-leak");
    lab.set_warm_nodes(1);
    assert_held(&lab, "--path preempt", "last-warm-node");
}

#[test]
fn a_cold_node_holds_back_the_next_cold_probe_and_counts_against_the_daily_cap() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.patch("NodePool", "", COLD_NODE_POOL, json!({"spec": {"disruption": {"consolidateAfter": "1h"}}}));
    probe(&lab, "--path cold").finish().exits(0);
    assert_held(&lab, "--path cold", "cold-pool-busy");

    write_config(&lab, "[safety]\ndaily_cap = 1");
    assert_held(&lab, "--config canary.toml --path preempt", "daily-cap");
    assert_held(&lab, "--config canary.toml --cpu 46", "daily-cap");
    probe(&lab, "--config canary.toml").finish().exits(0);
}

#[test]
fn a_slot_held_back_by_a_full_pool_is_bad_everywhere_and_launches_nothing() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.install_autoscaler(guide_autoscaler());
    lab.set_cpu_quota(NAMESPACE, "200");
    // Each leaves about 2.5 CPUs beside the placeholder's 2.
    for user in ["ada", "bob"] {
        lab.start_space(Space::new(user).cpu("43"));
    }
    write_config(&lab, "cluster = 'lab'\nstate_namespace = 'default'\njournal = 'slots.jsonl'");
    assert_held(&lab, "--scheduled --cpu 4", "pool-would-grow");
    assert_held(&lab, "--cpu 8", "pool-would-grow");

    let result = probe(&lab, "--config canary.toml --scheduled --publish --cpu 8").finish().exits(4).result();
    assert_has(&result, json!({"verdict": "skipped", "good": false}));
    assert_eq!(causes(&result), ["pool-full", "pool-would-grow"]);
    assert_eq!((lab.starts().len(), lab.list("NodeClaim", "").len()), (2, 2));
    assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", "lab"), ("Probe", "coexist")]), [0.0]);
    let evidence = lab.get("ConfigMap", "default", "spaces-canary-evidence").unwrap();
    assert!(evidence["data"].to_string().contains("pool-full"));
    let report = canary(&lab, "report --journal slots.jsonl --json").finish().exits(1).result();
    assert_has(&report["slos"][0], json!({"status": "missed", "total": 1, "warm_pool_missed": 1}));
}

#[test]
fn a_skipped_probe_leaves_no_earlier_probes_trace() {
    let lab = Lab::shared();
    let trace = lab.scratch().join("t.jsonl");
    std::fs::copy(fixture("traces/image-missing.jsonl"), &trace).unwrap();
    assert_held(&lab, &format!("--storage-class {RETAIN_STORAGE_CLASS} --trace t.jsonl"), "volume-would-leak");
    assert_eq!(std::fs::read_to_string(trace).unwrap(), "");
}

#[test]
fn leftovers_stop_new_probes() {
    let lab = Lab::shared();
    lab.hold(Hold::Operator);
    for name in ["a", "b", "c"] {
        lab.create_space(crate::cleanup::leftover(name, "2100-01-01T00:00:00Z"));
    }
    assert_held(&lab, "", "too-many-leftovers");
}

#[test]
fn two_runs_in_the_same_second_take_turns() {
    let lab = Lab::shared();
    lab.hold(Hold::Readiness);
    let runs = [probe(&lab, "--scheduled").start(), probe(&lab, "--scheduled").start()];
    lab.wait_held(Hold::Readiness);
    lab.wait_until("one run to wait", || runs.iter().any(|run| run.stderr().contains("waiting for our turn")));
    assert_held(&lab, "", "probe-running");
    assert_eq!(lab.starts().len(), 1);
    lab.release(Hold::Readiness);
    assert_eq!(runs.map(|run| run.wait().exits(0).result()["verdict"].clone()), ["healthy", "healthy"]);
}
