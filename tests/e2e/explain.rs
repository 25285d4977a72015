//! Causes staged in the lab, one or more for each layer, and `explain`.

use std::io::Write;

use lab::*;
use serde_json::json;

use crate::support::*;

#[test]
fn what_cannot_clear_fails_at_once_and_is_kept_for_whoever_is_paged() {
    let lab = Lab::shared();
    let keeping = "--state-namespace default --keep-traces traces --deadline 1h";
    let rejected = probe(&lab, &format!("--cpu 64 {keeping}")).finish().exits(1).result();
    let no_queue = probe(&lab, &format!("--queue absent {keeping}")).finish().exits(1).result();
    assert_eq!([causes(&rejected), causes(&no_queue)], [["rejected"], ["local-queue-missing"]]);
    assert_nothing_left(&lab);
    probe(&lab, keeping).finish().exits(0);

    let failures = [rejected, no_queue];
    assert_eq!(json_lines(&canary(&lab, "explain --last --json").finish().exits(0).stdout), failures);
    let traces: Vec<_> =
        std::fs::read_dir(lab.scratch().join("traces")).unwrap().map(|entry| entry.unwrap().path()).collect();
    // The second was never created.
    assert_eq!(traces.len(), 1);
    assert!(
        traces
            .iter()
            .all(|trace| failures.contains(&offline("explain --json --from").arg(trace).finish().exits(0).result()))
    );
}

#[test]
fn the_evidence_holds_the_last_fifty() {
    let lab = Lab::shared();
    let old: serde_json::Map<_, _> = (0..50).map(|n| (format!("2020{n:02}"), json!("{}"))).collect();
    lab.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "spaces-canary-evidence", "namespace": "default"}, "data": old}));
    probe(&lab, "--cpu 64 --state-namespace default").finish().exits(1);
    let kept = lab.get("ConfigMap", "default", "spaces-canary-evidence").unwrap()["data"].take();
    assert_eq!((kept.as_object().unwrap().len(), kept.get("202000")), (50, None));
}

#[test]
fn a_need_for_a_node_is_followed_across_claims_that_fail() {
    let lab = Lab::shared();
    lab.faults(|faults| faults.fail_launches(LaunchFailure::Capacity, 2));
    let result = probe(&lab, "--path cold").finish().exits(0).result();
    assert_has(&result, json!({"verdict": "healthy", "attempts": 3}));
    assert_eq!(causes(&result), ["capacity-unavailable"]);
    let tried: Vec<_> =
        result["launches"].as_array().unwrap().iter().map(|launch| launch["node_claim"].as_str().unwrap()).collect();
    assert_eq!(tried, lab.truth(result["space"]["name"].as_str().unwrap()).node_claims);
}

#[test]
fn a_users_space_is_explained_while_stuck_followed_and_explained_again_when_up() {
    let lab = Lab::shared();
    let explain = |args: &str| canary(&lab, &format!("explain notebook -n {NAMESPACE} --json {args}"));
    explain("").finish().exits(2).says("there is no Workspace notebook");
    lab.faults(|faults| faults.image_missing = true);
    lab.create_space(Space::new("notebook").spec(json!({"env": [{"name": "TOKEN", "value": "hunter2"}]})));
    let stuck = lab.wait_for("the pull to fail", || {
        Some(explain("").finish().exits(0).result())
            .filter(|result| !causes(result).is_empty() && causes(result) != ["image-not-cached"])
    });
    assert_has(&stuck, json!({"verdict": "pending", "timing": "api", "stuck_in": "image", "probe": null}));
    assert_eq!(causes(&stuck), ["image-pull-failed"]);

    let following = explain("--follow").start();
    lab.wait_until("it to follow", || following.stderr().contains("notebook: image"));
    lab.faults(|faults| faults.image_missing = false);
    assert_has(&following.wait().exits(0).result(), json!({"verdict": "degraded", "path": "coexist"}));

    let over = explain("").finish().exits(0).result();
    assert_has(&over, json!({"timing": "api", "uncertainty_ms": 1000.0, "path": "coexist"}));
    assert!(
        (over["latency_ms"].as_f64().unwrap() / 1e3 - lab.truth("notebook").latency.unwrap().as_secs_f64()).abs() < 2.0
    );
    assert!(!lab.requests_by(CANARY_USER).iter().any(Request::is_write));
}

#[test]
fn a_recording_is_explained_with_no_cluster_and_no_escape_code_reaches_the_terminal() {
    let hostile = std::fs::read_to_string(fixture("traces/image-missing.jsonl"))
        .unwrap()
        .replace("rpc error", "\\u001b[2Jrpc error");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, hostile).unwrap();
    let shown = offline("explain --from").arg(file.path()).env("CLICOLOR_FORCE", "1").finish().exits(0).stdout;
    assert!(
        shown.contains("\x1b[1mimage-pull-failed") && shown.contains(" [2Jrpc error") && !shown.contains("\x1b[2J"),
        "{shown}"
    );
}

#[test]
fn a_node_that_is_lost_under_a_probe_is_named_live_and_from_what_is_left() {
    let lab = Lab::start(Options::default());
    lab.hold(Hold::Readiness);
    let running = probe(&lab, "").start();
    lab.wait_held(Hold::Readiness);
    let name = probes_in(&lab)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let node = lab.pod_of(NAMESPACE, &name)["spec"]["nodeName"].as_str().unwrap().to_owned();
    let set_ready = |status: &str| {
        let ready = json!({"type": "Ready", "status": status, "lastTransitionTime": jiff::Timestamp::now()});
        let patch = json!({"status": {"conditions": [ready]}}).to_string();
        lab.kubectl().args(["patch", "node", &node, "--subresource=status", "-p", &patch]).finish().exits(0);
    };

    set_ready("Unknown");
    lab.wait_until("the node to be named", || {
        let stuck = canary(&lab, &format!("explain {name} -n {NAMESPACE} --json")).finish().exits(0).result();
        causes(&stuck).first() == Some(&"node-not-ready")
    });
    lab.wait_until("the probe to name it", || running.stderr().contains("node-not-ready"));

    set_ready("True");
    lab.release(Hold::Readiness);
    assert_eq!(running.wait().exits(0).result()["path"], "coexist");
}

#[test]
fn a_pod_that_only_events_remember_is_not_put_down_to_the_operator() {
    let lab = Lab::shared();
    lab.hold(Hold::Readiness);
    lab.create_space(Space::new("notebook"));
    lab.wait_held(Hold::Readiness);
    let first = lab.list("Pod", NAMESPACE)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    lab.delete("Pod", NAMESPACE, &first);
    lab.wait_until("the first pod to go", || lab.get("Pod", NAMESPACE, &first).is_none());
    lab.release(Hold::Readiness);
    lab.wait_available(NAMESPACE, "notebook");
    let result = canary(&lab, &format!("explain notebook -n {NAMESPACE} --json")).finish().exits(0).result();
    assert_eq!(causes(&result), ["pod-replaced"]);
    assert!(result["phases"].as_array().unwrap().iter().any(|phase| phase["name"] == "unknown"), "{result:#}");
}

#[test]
fn a_journal_on_the_command_line_beats_the_clusters_evidence_and_one_from_the_settings_does_not() {
    let lab = Lab::shared();
    let metadata = json!({"name": "spaces-canary-evidence", "namespace": NAMESPACE});
    lab.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    std::fs::copy(fixture("formats/journal-1.jsonl"), lab.scratch().join("mine.jsonl")).unwrap();
    write_config(&lab, &format!("state_namespace = '{NAMESPACE}'\njournal = 'mine.jsonl'"));
    let last = |args: &str| {
        let mut command = canary(&lab, &format!("explain --last --json --config canary.toml {args}"));
        command.env("SPACES_CANARY_JOURNAL", "mine.jsonl").finish()
    };

    let typed = last("--journal mine.jsonl").exits(0).says("this is from mine.jsonl");
    assert_eq!(json_lines(&typed.stdout).len(), 3);
    let absent = last("--journal absent.jsonl").exits(2).says("cannot read the journal absent.jsonl");
    assert!(!absent.stderr.contains("ConfigMap"), "{}", absent.stderr);
    let untyped = last("").exits(0).says(&format!("from the ConfigMap {NAMESPACE}/spaces-canary-evidence"));
    assert_eq!(untyped.stdout, "");
}

#[test]
fn a_journal_that_is_not_there_is_no_all_clear() {
    offline("explain --last --journal absent.jsonl").finish().exits(2).says("cannot read the journal absent.jsonl");
    let kept = offline("explain --last --json --journal").arg(fixture("formats/journal-1.jsonl")).finish().exits(0);
    let verdicts: Vec<_> = json_lines(&kept.stdout).iter().map(|result| result["verdict"].clone()).collect();
    assert_eq!(verdicts, ["failed", "skipped", "degraded"]);
}

#[test]
fn the_last_failures_are_found_in_gzip_and_behind_log_prefixes_and_one_that_is_too_new_is_named() {
    let journal = std::fs::read_to_string(fixture("formats/journal-1.jsonl")).unwrap();
    let later = json!({"schema": 1, "id": "later", "started_at": "2027-01-01T00:00:00Z", "verdict": "exploded"});
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut zipped = flate2::write::GzEncoder::new(&file, flate2::Compression::fast());
    for line in journal.lines() {
        writeln!(zipped, "[pod/canary] {line}\n{line}").unwrap();
    }
    writeln!(zipped, "{later}").unwrap();
    zipped.finish().unwrap();
    let kept = offline("explain --last --json --journal").arg(file.path()).finish().exits(0);
    let verdicts: Vec<_> = json_lines(&kept.stdout).iter().map(|result| result["verdict"].clone()).collect();
    assert_eq!(verdicts, ["failed", "skipped", "degraded"]);
    kept.says("1 result too new for this version (the first is line 11");
    offline("compare").args([file.path(); 2]).finish().exits(2).says("too new for this version");
}

#[test]
fn a_start_that_was_interrupted_and_picked_up_again_is_listed_as_it_ended() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (id, verdict, ending) in [
        ("given-up", "inconclusive", "interrupted"),
        ("came-up", "inconclusive", "interrupted"),
        ("lost", "inconclusive", "interrupted"),
        ("given-up", "abandoned", "withdrawn"),
        ("came-up", "healthy", "available"),
    ] {
        let at = "2027-01-01T00:00:00Z";
        let result =
            json!({"schema": 1, "id": id, "started_at": at, "origin": "user", "verdict": verdict, "ending": ending});
        writeln!(&file, "{result}").unwrap();
    }
    let listed = json_lines(&offline("explain --last --json --journal").arg(file.path()).finish().exits(0).stdout);
    let listed: Vec<_> = listed.iter().map(|result| json!([result["id"], result["verdict"]])).collect();
    assert_eq!(listed, [json!(["lost", "inconclusive"]), json!(["given-up", "abandoned"])]);
}

#[test]
fn a_journal_that_cannot_be_read_whole_is_no_all_clear() {
    const ALL_CLEAR: &str = "there is no result that was not healthy";
    let journal = std::fs::read_to_string(fixture("formats/journal-1.jsonl")).unwrap();
    let healthy = journal.lines().next().unwrap();
    let explain = |journal: &str| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, journal).unwrap();
        offline("explain --last --journal").arg(file.path()).finish()
    };
    explain(healthy).exits(0).says(ALL_CLEAR);
    let torn = explain(&format!("{healthy}\n{}", &healthy[..100])).exits(0).says("1 damaged line (the first is line 2");
    assert!(!torn.stderr.contains(ALL_CLEAR), "{}", torn.stderr);
    for no_results in ["not a journal", ""] {
        explain(no_results).exits(2).says("is a result");
    }
}
