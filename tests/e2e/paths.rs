//! Each path, asked for and not, against the lab's own truth.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

fn name_of(result: &Value) -> &str {
    result["space"]["name"].as_str().unwrap()
}

#[track_caller]
fn assert_true_to_the_lab(lab: &Lab, result: &Value, path: &str) {
    let truth = lab.truth(name_of(result));
    assert_eq!((result["path"].as_str(), truth.path), (Some(path), path), "{result:#}");
    assert_eq!(result["node"]["name"].as_str(), truth.node.as_deref());
    let phases: f64 = result["phases"].as_array().unwrap().iter().map(|phase| phase["ms"].as_f64().unwrap()).sum();
    assert!((phases - result["elapsed_ms"].as_f64().unwrap()).abs() < 0.01, "{result:#}");
    assert_has_latency(lab, result);
    assert_nothing_left(lab);
}

/// Our clock starts before the server hears of the create, and stops after it has written Available.
#[track_caller]
fn assert_has_latency(lab: &Lab, result: &Value) {
    let least = lab.truth(name_of(result)).least_latency.unwrap();
    assert!(result["latency_ms"].as_f64().unwrap() + 0.1 >= least.as_secs_f64() * 1e3, "{least:?}: {result:#}");
}

/// How far a result is from the audit log: in its latency or in when it began, whichever is further.
fn error_ms(lab: &Lab, result: &Value) -> f64 {
    let truth = lab.truth(name_of(result));
    let started_at: jiff::Timestamp = result["started_at"].as_str().unwrap().parse().unwrap();
    let in_start = started_at.duration_since(truth.requested_at.unwrap()).as_secs_f64() * 1e3;
    let in_latency = result["latency_ms"].as_f64().unwrap() - truth.latency.unwrap().as_secs_f64() * 1e3;
    in_start.abs().max(in_latency.abs())
}

#[test]
fn a_latency_is_within_half_a_second_of_the_audit_logs() {
    let lab = Lab::shared();
    without_volumes(&lab);
    // A busy machine delays some probes. A fault in the driver delays them all.
    let mut errors = Vec::new();
    while errors.last().is_none_or(|error| *error >= 500.0) {
        assert!(errors.len() < 5, "every probe was off, by {errors:?} ms");
        errors.push(error_ms(&lab, &probe(&lab, "").finish().exits(0).result()));
    }
}

#[test]
fn each_path_is_taken_proved_journalled_and_replayed_alike() {
    let lab = Lab::shared();
    let mut printed = String::new();
    for (path, attempts) in [("coexist", 0), ("cold", 1), ("preempt", 0)] {
        let run = probe(&lab, &format!("--path {path} --trace t.jsonl")).finish().exits(0);
        let result = run.result();
        assert_true_to_the_lab(&lab, &result, path);
        assert_has(
            &result,
            json!({"intended_path": path, "verdict": "healthy", "good": true, "attempts": attempts, "causes": [], "trigger": "manual"}),
        );
        assert_has(&result["node"], json!({"capacity_type": "on-demand"}));
        assert_eq!(
            offline("explain --json --from").arg(lab.scratch().join("t.jsonl")).finish().exits(0).result(),
            result
        );
        printed += &run.stdout;
    }
    let state = lab.env().into_iter().find(|(name, _)| name == "XDG_STATE_HOME").unwrap().1;
    assert_eq!(std::fs::read_to_string(format!("{state}/spaces-canary/journal.jsonl")).unwrap(), printed);
    let is_create =
        |request: &Request| request.verb == "create" && request.resource == "workspaces" && !request.dry_run;
    let create = lab.requests_by(CANARY_USER).into_iter().find(is_create).unwrap();
    assert_has(
        &create.body["metadata"]["labels"],
        json!({"kueue.x-k8s.io/queue-name": "spaces-canary", "kueue.x-k8s.io/priority-class": PRIORITY_CLASS}),
    );
}

#[test]
fn an_unsteered_probe_reports_the_path_that_it_really_took() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.hold(Hold::Provision);
    let result = probe(&lab, "--cpu 46 --fail-on degraded").finish().exits(1).result();
    assert_true_to_the_lab(&lab, &result, "preempt");
    assert_has(&result, json!({"intended_path": "coexist", "verdict": "degraded", "good": true}));

    lab.drop_placeholders();
    let result = probe(&lab, "").finish().exits(0).result();
    assert_true_to_the_lab(&lab, &result, "spare");
    assert_eq!(causes(&result), ["warm-pool-empty"]);
}

#[test]
fn a_probe_that_waits_for_a_node_is_bad_at_its_deadline_and_still_gets_a_latency() {
    let lab = Lab::shared();
    lab.hold(Hold::Provision);
    // No warm node has room for this, with or without its placeholder.
    for name in ["a", "b"] {
        lab.start_space(Space::new(name).cpu("30"));
    }
    let running = probe(&lab, "--cpu 30 --deadline 5s --scheduled --publish --cluster lab").start();
    let good = || lab.cloudwatch().values("ProbeGood", &[("Cluster", "lab"), ("Probe", "coexist")]);
    lab.wait_until("ProbeGood, while the probe is still followed", || good() == [0.0]);
    lab.release(Hold::Provision);
    let result = running.wait().exits(1).result();
    assert_true_to_the_lab(&lab, &result, "cold");
    assert_has(&result, json!({"verdict": "failed", "good": false}));
    assert_eq!(good(), [0.0], "it counts once");
}

#[test]
fn a_timeout_is_bad_and_gives_the_guides_series_its_elapsed_time() {
    let lab = Lab::shared();
    lab.hold(Hold::Queue);
    let result = probe(&lab, "--deadline 2s --scheduled --publish --cluster lab --termination-log why")
        .finish()
        .exits(1)
        .result();
    assert_has(&result, json!({"verdict": "failed", "good": false, "latency_ms": null, "path": "unknown"}));
    assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", "lab"), ("Probe", "coexist")]), [0.0]);
    assert!(lab.cloudwatch().values("SpaceStartupLatency", &[])[0] >= 2.0);
    assert!(
        std::fs::read_to_string(lab.scratch().join("why"))
            .unwrap()
            .starts_with("probe coexist failed: not Available after")
    );
    assert_nothing_left(&lab);
}

#[test]
fn repeats_end_in_percentiles_and_piped_output_is_plain() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.faults(|faults| faults.create_conflicts = 2);
    let run = canary(&lab, &format!("run -n {NAMESPACE} --template {TEMPLATE} --count 2 --log-format json"))
        .finish()
        .exits(0);
    assert_eq!(run.stdout.matches("healthy: Available in").count(), 2, "the operator's passing 409 is retried");
    assert!(run.stdout.lines().any(|line| line.split_whitespace().take(2).eq(["coexist", "2"])), "{}", run.stdout);
    assert!(!run.stdout.contains('\x1b'));
    assert!(json_lines(&run.stderr).iter().any(|log| log["message"].as_str().unwrap().contains(": submit")));
    assert_eq!(lab.get("Lease", "default", "spaces-canary"), None, "the cluster is left as it was found");
}

#[test]
fn steering_passes_strict_validation_and_keeps_what_the_template_asks_for() {
    let lab = Lab::shared();
    let linux = json!({"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]});
    let toleration = json!({"key": "nvidia.com/gpu", "operator": "Exists"});
    let spec = json!({
        "defaultResources": {"limits": {"nvidia.com/gpu": "1"}},
        "defaultTolerations": [toleration],
        "defaultAffinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [linux]}]}}},
    });
    lab.patch("WorkspaceTemplate", TEMPLATE_NAMESPACE, TEMPLATE, json!({"spec": spec}));
    let gpu = r#"{"status": {"allocatable": {"nvidia.com/gpu": "1"}, "capacity": {"nvidia.com/gpu": "1"}}}"#;
    for node in lab.nodes() {
        lab.kubectl().args(["patch", "node", &node, "--subresource=status", "-p", gpu]).finish().exits(0);
    }
    for path in ["coexist", "preempt", "cold"] {
        let manifest = probe(&lab, &format!("--path {path} --cpu 4 --dry-run")).finish().exits(0).stdout;
        std::fs::write(lab.scratch().join("m.json"), manifest).unwrap();
        let defaulted = lab
            .kubectl()
            .args(["create", "--dry-run=server", "--validate=strict", "-o", "json", "-f"])
            .arg(lab.scratch().join("m.json"))
            .finish()
            .exits(0);
        let spec = &serde_json::from_str::<Value>(&defaulted.stdout).unwrap()["spec"];
        assert_eq!(
            spec["resources"],
            json!({"requests": {"cpu": "4", "memory": "8Gi"}, "limits": {"cpu": "4", "memory": "8Gi", "nvidia.com/gpu": "1"}})
        );
        assert_eq!((&spec["nodeSelector"]["workload"], &spec["tolerations"][0]), (&json!("spaces"), &toleration));
        assert_eq!(
            spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"][0]
                ["matchExpressions"][0],
            linux
        );
    }
    assert!(!lab.requests_by(CANARY_USER).iter().any(Request::is_write));
}

#[test]
fn older_kueue_no_kueue_and_no_karpenter_all_give_a_latency() {
    let old = Lab::start(Options { kueue: Some(KueueVersion::V1beta1), ..Options::default() });
    assert_eq!(causes(&probe(&old, "--queue absent").finish().exits(1).result()), ["local-queue-missing"]);
    assert_true_to_the_lab(&old, &probe(&old, "").finish().exits(0).result(), "coexist");
    // One control plane at a time is enough for a small machine.
    drop(old);
    let bare = Lab::start(Options { kueue: None, karpenter: false, ..Options::default() });
    let result = probe(&bare, "").finish().exits(0).result();
    assert_has(&result, json!({"verdict": "healthy", "path": "coexist"}));
    assert_true_to_the_lab(&bare, &result, "coexist");
}

#[test]
fn an_account_that_may_watch_no_pod_still_gets_its_latency() {
    let lab = Lab::shared();
    let user = lab.user(json!([{"apiGroups": ["workspace.jupyter.org"], "resources": ["workspaces"], "verbs": ["create", "delete", "list", "watch"]}]));
    let run = || probe(&lab, "").env("KUBECONFIG", &user.kubeconfig).finish();
    assert_eq!(causes(&run().exits(4).result()), ["probe-running"]);

    let for_the_gates = json!([
        {"apiGroups": ["coordination.k8s.io", "kueue.x-k8s.io"], "resources": ["leases", "clusterqueues", "localqueues", "resourceflavors"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
    ]);
    lab.grant(&user, "", for_the_gates);
    let result = run().exits(0).result();
    assert_has(&result, json!({"verdict": "healthy", "path": "unknown", "node": null}));
    assert_eq!(result["phases"][1]["name"], "unknown");
    assert_has_latency(&lab, &result);
    assert!(probes_in(&lab).is_empty());
}
