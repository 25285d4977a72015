//! Kueue evicts nobody for a probe, in each set-up where the real one did for a probe in the team's queue.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

pub fn lab_without_volumes() -> Lab {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab
}

fn user(name: &str) -> Space {
    Space::new(name).priority_class("background-priority")
}

/// A plain pod, which needs no operator. Returns once Kueue has decided on it.
pub fn submit_job(lab: &Lab, namespace: &str, queue: &str, class: &str, cpu: &str) {
    let name = format!("job-{}", lab.list("Pod", namespace).len());
    let container = json!({"name": "job", "image": IMAGE, "resources": {"requests": {"cpu": cpu}}});
    lab.apply(json!({
        "apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container], "nodeSelector": {"workload": "spaces"}},
        "metadata": {"name": name, "namespace": namespace, "labels": {QUEUE_LABEL: queue, PRIORITY_LABEL: class}},
    }));
    lab.wait_until("Kueue to decide on the job", || {
        let is_its = |workload: &&Value| workload["metadata"]["ownerReferences"][0]["name"] == name.as_str();
        lab.list("Workload", namespace).iter().find(is_its).is_some_and(|it| condition(it, "QuotaReserved").is_some())
    });
}

fn evicted(lab: &Lab) -> Vec<Value> {
    let events = lab.list("Event", "").into_iter().filter(|event| event["reason"] == "EvictedDueToPreempted");
    events.map(|event| event["involvedObject"]["name"].clone()).collect()
}

#[track_caller]
fn assert_harmless(lab: &Lab, run: Finished, team_queue: &str) {
    let result = run.exits(0).result();
    assert_has(&result, json!({"verdict": "healthy", "queue": "spaces-canary", "team_queue": team_queue}));
    assert!(result["latency_ms"].is_number() && result["unchecked_gates"] == json!([]), "{result:#}");
    assert_eq!(evicted(lab), Vec::<Value>::new());
    assert_nothing_left(lab);
}

#[test]
fn a_job_that_arrives_with_the_probe_keeps_the_last_of_the_quota() {
    for (namespace, class) in [(NAMESPACE, "background-priority"), (OTHER_NAMESPACE, "training-priority")] {
        let lab = lab_without_volumes();
        lab.set_cpu_quota(NAMESPACE, "3");
        lab.hold(Hold::Operator);
        let running = probe(&lab, "").start();
        lab.wait_held(Hold::Operator);
        submit_job(&lab, namespace, &format!("{namespace}-localqueue"), class, "2");
        lab.release(Hold::Operator);
        assert_harmless(&lab, running.wait(), LOCAL_QUEUE);
    }
}

#[test]
fn a_probe_takes_no_quota_for_which_a_third_job_would_evict_a_user() {
    let lab = lab_without_volumes();
    lab.set_cpu_quota(NAMESPACE, "6200m");
    lab.start_space(user("user"));
    lab.hold(Hold::Readiness);
    let running = probe(&lab, "").start();
    lab.wait_held(Hold::Readiness);
    submit_job(&lab, NAMESPACE, LOCAL_QUEUE, "training-priority", "4");
    lab.release(Hold::Readiness);
    assert_harmless(&lab, running.wait(), LOCAL_QUEUE);
}

#[test]
fn a_team_that_borrows_is_measured() {
    let lab = lab_without_volumes();
    lab.start_space(user("user").namespace(OTHER_NAMESPACE));
    let run = canary(&lab, &format!("run --json -n {OTHER_NAMESPACE} --template {TEMPLATE}")).finish();
    assert_harmless(&lab, run, "hyperpod-ns-team-b-localqueue");
}

#[test]
fn a_team_without_quota_fails_its_slot_and_loses_no_user() {
    let lab = lab_without_volumes();
    lab.start_space(user("user"));
    // Enough for a second main container, but not for its sidecar.
    lab.set_cpu_quota(NAMESPACE, "4100m");
    let result = probe(&lab, "--scheduled --publish --cluster lab").finish().exits(1).result();
    assert_has(&result, json!({"verdict": "failed", "good": false, "latency_ms": null, "team_queue": LOCAL_QUEUE}));
    assert_eq!((causes(&result), lab.starts().len()), (vec!["queue-full"], 1));
    assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", "lab"), ("Probe", "coexist")]), [0.0]);
    assert!(lab.cloudwatch().datums().iter().all(|datum| !datum.name.contains("Latency")));
    let drill = format!("drill --spaces 2 --yes -n {NAMESPACE} --template {TEMPLATE}");
    canary(&lab, &drill).finish().exits(4).says("queue-full");

    lab.set_cpu_quota(NAMESPACE, "4200m");
    assert_harmless(&lab, probe(&lab, "").finish(), LOCAL_QUEUE);
}

#[test]
fn full_nodes_under_a_topology_give_the_true_cause_and_evict_nobody() {
    let lab = lab_without_volumes();
    lab.enable_topology();
    // One node is full, and the other has room for one default Space.
    lab.start_space(user("first").cpu("45"));
    lab.start_space(user("second").cpu("43"));
    assert_harmless(&lab, probe(&lab, "").finish(), LOCAL_QUEUE);

    lab.start_space(user("third"));
    let result = probe(&lab, "--deadline 8s").finish().exits(1).result();
    assert_eq!((causes(&result), evicted(&lab)), (vec!["no-topology-fit"], vec![]));
    assert_nothing_left(&lab);
}

#[test]
fn under_a_topology_drills_are_held_and_so_is_a_probe_while_a_workload_waits() {
    let lab = lab_without_volumes();
    lab.enable_topology();
    let drill = format!("drill --spaces 2 --yes -n {NAMESPACE} --template {TEMPLATE}");
    canary(&lab, &drill).finish().exits(4).says("would-evict");
    submit_job(&lab, OTHER_NAMESPACE, "hyperpod-ns-team-b-localqueue", "training-priority", "47");
    assert_held(&lab, "", "would-evict");
}

#[test]
fn an_eviction_for_the_room_that_a_probe_takes_counts_and_stops_the_schedule_in_that_queue() {
    let lab = lab_without_volumes();
    lab.enable_topology();
    lab.start_space(Space::new("first").cpu("45").priority_class("training-priority"));
    lab.start_space(user("second").cpu("40"));
    lab.hold(Hold::Readiness);
    let running = probe(&lab, "").start();
    lab.wait_held(Hold::Readiness);
    // It would fit beside the second user but for the probe.
    submit_job(&lab, NAMESPACE, LOCAL_QUEUE, "training-priority", "4");
    lab.wait_until("the eviction", || !evicted(&lab).is_empty());
    lab.release(Hold::Readiness);
    let result = running.wait().exits(1).result();
    assert!(causes(&result).contains(&"evicted-user"), "{result:#}");

    lab.delete("Workspace", NAMESPACE, "second");
    lab.wait_until("its Workloads to go", || {
        !lab.list("Workload", NAMESPACE).iter().any(|it| it.to_string().contains("second"))
    });
    assert_held(&lab, "--scheduled", "recent-eviction");
    canary(&lab, &format!("run --json --scheduled -n {OTHER_NAMESPACE} --template {TEMPLATE}")).finish().exits(0);
    probe(&lab, "").finish().exits(0);
    assert_held(&lab, "--scheduled", "recent-eviction");
}
