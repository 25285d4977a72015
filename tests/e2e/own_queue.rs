//! The probe's own queue: when it is made, what it is like, and that none outlives the next sweep.

use lab::*;
use serde_json::{Value, json};

use crate::evictions::{lab_without_volumes, submit_job};
use crate::support::*;
use crate::unchecked_gates::user_with_kueue_rules;

const OURS: &str = "spaces-canary";

fn our_queue(lab: &Lab) -> Option<Value> {
    lab.get("ClusterQueue", "", OURS)
}

fn patch_team_queue(lab: &Lab, spec: Value) {
    lab.patch("ClusterQueue", "", CLUSTER_QUEUE, json!({"spec": spec}));
}

#[test]
fn an_admin_needs_no_set_up_and_nothing_is_left() {
    let lab = Lab::shared();
    lab.hold(Hold::Readiness);
    let running = canary(&lab, &format!("run -n {NAMESPACE} --priority-class {PRIORITY_CLASS}")).start();
    lab.wait_held(Hold::Readiness);
    let spec = &our_queue(&lab).unwrap()["spec"];
    assert_has(
        spec,
        json!({"cohortName": null, "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}}}),
    );
    assert!(!spec["preemption"].to_string().contains("Priority") && !spec["preemption"].to_string().contains("Any"));
    assert_eq!(spec["resourceGroups"][0]["flavors"][0]["name"], FLAVOR);
    assert_has(&probes_in(&lab)[0]["metadata"]["labels"], json!({QUEUE_LABEL: OURS, PRIORITY_LABEL: PRIORITY_CLASS}));
    lab.release(Hold::Readiness);
    let printed = running.wait().exits(0).stdout;
    assert!(printed.contains("healthy") && printed.contains(&format!("stands in for {LOCAL_QUEUE}")), "{printed}");
    assert_nothing_left(&lab);
}

#[test]
fn an_account_that_cannot_make_it_is_skipped_unless_nobody_can_be_preempted() {
    let lab = lab_without_volumes();
    // One that could make it and not remove it would leave it for good.
    for verbs in [json!(["get", "list", "watch"]), json!(["get", "list", "watch", "create", "patch"])] {
        let user = user_with_kueue_rules(&lab, json!(["*"]), verbs);
        let result = probe(&lab, "").env("KUBECONFIG", &user.kubeconfig).finish().exits(4).result();
        assert_eq!((causes(&result), lab.starts().len()), (vec!["would-evict"], 0));
        assert!(result["causes"][0]["fix"].as_str().unwrap().contains("An administrator must let"), "{result:#}");
        assert_nothing_left(&lab);
    }
    without_preemption(&lab);
    let user = user_with_kueue_rules(&lab, json!(["*"]), json!(["get", "list", "watch"]));
    let result = probe(&lab, "").env("KUBECONFIG", &user.kubeconfig).finish().exits(0).result();
    assert_has(&result, json!({"verdict": "healthy", "queue": LOCAL_QUEUE, "team_queue": LOCAL_QUEUE}));
}

#[test]
fn a_template_that_forbids_the_label_skips_the_probe_and_doctor_says_so() {
    let lab = Lab::shared();
    patch_template(&lab, json!({"labelRequirements": [{"key": QUEUE_LABEL, "regex": "-localqueue$"}]}));
    lab.wait_until("the operator to refuse it", || probe(&lab, "--dry-run").finish().stderr.contains("would-evict"));
    assert_held(&lab, "", "would-evict");
    let diagnosis =
        canary(&lab, &format!("doctor --json -n {NAMESPACE} --template {TEMPLATE}")).finish().exits(1).result();
    let check = diagnosis["checks"].as_array().unwrap().iter().find(|check| check["id"] == "probe-queue").unwrap();
    assert!(
        check["status"] == "error" && check["fix"].as_str().unwrap().contains("queue-name=spaces-canary"),
        "{check}"
    );
}

#[test]
fn somebody_elses_queue_of_that_name_is_never_written() {
    let lab = Lab::shared();
    let theirs =
        json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": {"name": OURS}, "spec": {}});
    let before = lab.apply(theirs);
    assert_held(&lab, "", "would-evict");
    canary(&lab, "cleanup -A --all").finish().exits(0);
    assert_has(
        &our_queue(&lab).unwrap()["metadata"],
        json!({"generation": before["metadata"]["generation"], "labels": null}),
    );
}

#[test]
fn a_slot_is_bad_where_a_user_would_wait_in_the_teams_queue() {
    let lab = Lab::shared();
    let fails_for = |args: &str, cause: &str| {
        let result = probe(&lab, &format!("--scheduled {args}")).finish().exits(1).result();
        assert_has(&result, json!({"verdict": "failed", "good": false}));
        assert_eq!((causes(&result), lab.starts().len()), (vec![cause], 0));
    };
    fails_for("--queue misspelt", "local-queue-missing");
    patch_team_queue(&lab, json!({"namespaceSelector": {"matchLabels": {"team": "another"}}}));
    fails_for("", "queue-refused");
    patch_team_queue(&lab, json!({"stopPolicy": "Hold"}));
    fails_for("", "queue-stopped");
}

#[test]
fn a_stranger_in_it_is_named_and_never_evicted() {
    let lab = lab_without_volumes();
    write_config(&lab, "[safety]\ncleanup_timeout = '8s'");
    // It waits for a queue of that name, and is admitted before the probe's Space is requested.
    submit_job(&lab, NAMESPACE, OURS, "background-priority", "500m");
    let result = probe(&lab, "--config canary.toml").finish().exits(3).says("no Workload runs in it").result();
    assert!(causes(&result).contains(&"stranger-in-queue") && result["latency_ms"].is_number(), "{result:#}");
    assert_held(&lab, "--config canary.toml", "too-many-leftovers");
    assert!(lab.get("Pod", NAMESPACE, "job-0").is_some_and(|job| job["metadata"]["deletionTimestamp"].is_null()));

    lab.delete("Pod", NAMESPACE, "job-0");
    probe(&lab, "").finish().exits(0);
    assert_nothing_left(&lab);
}

#[test]
fn after_a_kill_at_any_step_the_next_sweep_leaves_no_queue() {
    let lab = lab_without_volumes();
    write_config(&lab, &format!("cluster = 'lab'\nnamespace = '{NAMESPACE}'"));
    // Each is the request that it dies at, and what sweeps next. A dry run's query begins otherwise.
    let steps = [
        ("PATCH", "/localqueues/spaces-canary?&force", "heartbeat --config canary.toml --publish"),
        ("POST", "/workspaces?&fieldValidation", "cleanup -A"),
        ("", "while it waits for its Space", "heartbeat --config canary.toml --publish"),
        ("DELETE", "/workspaces/", "run --config canary.toml"),
        ("DELETE", "/localqueues/spaces-canary", "cleanup --config canary.toml"),
        ("DELETE", "/clusterqueues/spaces-canary", "run --config canary.toml"),
    ];
    for (method, path, sweep) in steps {
        let (proxy, is_in_cleanup) = (lab.proxy(), method == "DELETE");
        lab.hold(Hold::Readiness);
        if !is_in_cleanup {
            proxy.hang(method, path);
        }
        let running = probe(&lab, "").env("KUBECONFIG", proxy.kubeconfig()).start();
        let mut earlier = 0;
        if is_in_cleanup || method.is_empty() {
            lab.wait_held(Hold::Readiness);
            earlier = proxy.seen().len();
        }
        if is_in_cleanup {
            proxy.hang(method, path);
            lab.release(Hold::Readiness);
        }
        let is_step = |request: &String| request.starts_with(method) && request.contains(path);
        lab.wait_until(path, || method.is_empty() || proxy.seen()[earlier..].iter().any(is_step));
        running.signal("KILL");
        running.wait();
        lab.release(Hold::Readiness);

        // Nobody touches it while its run may be alive.
        canary(&lab, "cleanup -A").finish().exits(0);
        assert!(our_queue(&lab).is_some_and(|queue| queue["metadata"]["deletionTimestamp"].is_null()), "{path}");
        expire_lease(&lab);
        if method.is_empty() {
            let foretold = canary(&lab, "cleanup -A --dry-run").finish().exits(0).stdout;
            assert!(foretold.contains(&format!("would remove {NAMESPACE}/canary-")), "{foretold}");
        }
        canary(&lab, sweep).finish().exits(0);
        assert_nothing_left(&lab);
    }
}
