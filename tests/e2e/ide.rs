//! A probe ends when its IDE answers, whatever its template checks.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

/// As AWS's templates are. The sidecar keeps its own readiness probe, which says nothing of the IDE.
fn lab_without_readiness_probe() -> Lab {
    let lab = Lab::shared();
    patch_template(&lab, json!({"defaultReadinessProbe": null, "primaryStorage": null}));
    lab
}

/// Of the last probe, as the server stored it.
fn readiness_probe(lab: &Lab) -> Value {
    let is_create =
        |request: &Request| request.is_write() && request.verb == "create" && request.resource == "workspaces";
    lab.requests_by(CANARY_USER).into_iter().rfind(is_create).unwrap().response["spec"]["readinessProbe"].clone()
}

#[test]
fn a_probe_brings_a_readiness_probe_only_where_its_template_has_none() {
    let lab = Lab::shared();
    without_volumes(&lab);
    assert_has(&probe(&lab, "").finish().exits(0).result(), json!({"ide_checked": true}));
    assert_eq!(readiness_probe(&lab)["httpGet"]["path"], "/api");

    patch_template(&lab, json!({"defaultReadinessProbe": null}));
    for args in ["--trace trace.jsonl", "--resume"] {
        let run = probe(&lab, args).finish().exits(0);
        assert_has(&run.result(), json!({"verdict": "healthy", "ide_checked": true}));
        assert_has(&readiness_probe(&lab), json!({"tcpSocket": {"port": 8888}, "periodSeconds": 1}));
        assert!(!run.stderr.contains("readiness probe"), "{}", run.stderr);
    }
    let replayed = canary(&lab, "explain --json --from trace.jsonl").finish().exits(0).result();
    assert_has(&replayed, json!({"ide_checked": true}));

    canary(&lab, &format!("drill --yes --spaces 1 -n {NAMESPACE} --template {TEMPLATE} --journal drill.jsonl"))
        .finish()
        .exits(0);
    assert_has(&journal(&lab, "drill.jsonl")[0], json!({"origin": "drill", "ide_checked": true}));
}

#[test]
fn a_dead_ide_fails_a_probe_whose_template_would_call_it_available() {
    let lab = lab_without_readiness_probe();
    lab.faults(|faults| faults.never_ready = true);

    let result = probe(&lab, "--deadline 15s").finish().exits(1).result();
    assert_has(&result, json!({"verdict": "failed", "stuck_in": "readiness", "ide_checked": true}));
    assert_eq!(causes(&result), ["not-ready"]);
    assert!(result["causes"][0]["message"].as_str().unwrap().contains("connection refused"), "{result:#}");

    lab.create_space(Space::new("notebook"));
    lab.wait_available(NAMESPACE, "notebook");
}

#[test]
fn an_operator_that_knows_no_readiness_probe_gives_an_unchecked_result() {
    let lab = Lab::start(Options::default());
    patch_template(&lab, json!({"defaultReadinessProbe": null, "primaryStorage": null}));
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/readinessProbe";
    let removal = json!([{"op": "remove", "path": field}]);
    lab.patch("CustomResourceDefinition", "", "workspaces.workspace.jupyter.org", removal);
    lab.wait_until("the older schema", || !probe(&lab, "--dry-run").finish().stdout.contains("readinessProbe"));
    let run = probe(&lab, "").finish().exits(0).says("refused or dropped the readiness probe");
    assert_has(&run.result(), json!({"verdict": "healthy", "ide_checked": false}));
}

#[test]
fn a_users_start_says_that_it_ends_before_the_ide_answers_and_by_how_much() {
    let lab = lab_without_readiness_probe();
    let watching = start_watching(&lab, &mut canary(&lab, "watch -A --json"));
    lab.start_space(Space::new("notebook"));
    assert_has(&result_for(&lab, &watching, "notebook"), json!({"ide_checked": false}));
    probe(&lab, "").finish().exits(0);
    for command in [format!("explain notebook -n {NAMESPACE}"), "report --since 1h".into()] {
        let shown = canary(&lab, &command).finish().stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(shown.contains("ends before the IDE answers") && shown.contains("longer (the median of 1)"), "{shown}");
    }
}

#[test]
fn a_space_that_came_up_and_crashed_later_gives_its_start_and_then_the_crash() {
    let lab = Lab::shared();
    let watching = start_watching(&lab, &mut canary(&lab, "watch -A --json --journal watched.jsonl"));
    lab.start_space(Space::new("notebook"));
    let recorded = result_for(&lab, &watching, "notebook");

    let pod = lab.pod_of(NAMESPACE, "notebook");
    let (now, mut containers) = (jiff::Timestamp::now(), pod["status"]["containerStatuses"].clone());
    let started_at = containers[0]["state"]["running"]["startedAt"].clone();
    containers[0]["lastState"] =
        json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "startedAt": started_at, "finishedAt": now}});
    containers[0]["state"] = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    (containers[0]["ready"], containers[0]["restartCount"]) = (false.into(), 1.into());
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": now});
    let patch = json!({"status": {"conditions": [unready], "containerStatuses": containers}}).to_string();
    let name = pod["metadata"]["name"].as_str().unwrap();
    lab.kubectl().args(["patch", "pod", name, "-n", NAMESPACE, "--subresource=status", "-p", &patch]).finish().exits(0);
    lab.wait_until("it to be down", || !is_true(&lab.get("Workspace", NAMESPACE, "notebook").unwrap(), "Available"));

    let explain = |args: &str| canary(&lab, &format!("explain notebook -n {NAMESPACE} {args}")).finish().exits(0);
    let (rebuilt, from_journal) = (explain("--json").result(), explain("--json --journal watched.jsonl").result());
    assert_eq!(from_journal["latency_ms"], recorded["latency_ms"]);
    for result in [rebuilt, from_journal] {
        assert_has(&result, json!({"verdict": "healthy", "ending": "available"}));
        assert_has(&result["setback"], json!({"is_down": true}));
    }
    let shown = explain("").stdout;
    let (start, crash) = (shown.find("Available in").unwrap(), shown.find("code 137 (OOMKilled)").unwrap());
    assert!(start < crash && !shown.contains("still starting"), "{shown}");
}
