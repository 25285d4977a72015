//! "My Space took ages this morning": a start is explained from the journal, long after it.

use std::time::Duration;

use lab::*;
use serde_json::json;

use crate::support::*;

/// No start on a new node keeps this promise. A probe with no schedule keeps `serve` from running its default one.
const CONFIG: &str = "
journal = 'users.jsonl'
state_namespace = 'default'
[watch]
all_namespaces = true
good_within = '1s'
[[probe]]
name = 'by-hand'
path = 'coexist'
";

#[test]
fn a_stranded_resume_is_explained_after_its_events_its_pod_and_its_workspace_are_gone() {
    let lab = Lab::shared();
    write_config(&lab, CONFIG);
    let serve = || start_watching(&lab, &mut canary(&lab, "serve --json --listen 127.0.0.1:0 --config canary.toml"));
    let explain = |args: &str| canary(&lab, &format!("explain notebook -n {NAMESPACE} {args}")).finish();

    let first = serve();
    let zone = lab.strand_space(Space::new("notebook"));
    // Stamps cannot tell a node that was Ready within the second of the request from a warm one.
    lab.delays(|delays| delays.register = Duration::from_secs(2));
    lab.resume_space_later(NAMESPACE, "notebook");
    let recorded = lab.wait_for("the resume", || journal(&lab, "users.jsonl").into_iter().nth(1));
    assert_has(&recorded, json!({"resumed": true, "path": "cold", "verdict": "healthy", "within_target": false}));
    assert_eq!(causes(&recorded), ["no-warm-node-in-zone"]);
    assert!(recorded["causes"][0]["message"].as_str().unwrap().contains(&format!("is in {zone}")), "{recorded:#}");

    first.signal("KILL");
    first.wait();
    assert!(lab.kubectl().args(["delete", "events", "--all", "-n", NAMESPACE]).output().unwrap().status.success());
    let _second = serve();
    assert_eq!(causes(&explain("--json").exits(0).result()), ["no-warm-node-in-zone"], "without the journal");
    assert_eq!(explain("--json --config canary.toml").exits(0).result(), recorded);
    assert_eq!(json_lines(&canary(&lab, "explain --last --json").finish().exits(0).stdout).last(), Some(&recorded));

    lab.stop_space(NAMESPACE, "notebook");
    explain("").exits(2).says("is stopped").says("There is no journal at");
    let shown = explain("--journal users.jsonl").exits(0).stdout;
    assert!(shown.lines().next().unwrap().contains("users are promised 1 s"), "{shown}");
    assert!(shown.contains("\n>  1  ") && shown.contains("\n   2  "), "{shown}");

    lab.delete("Workspace", NAMESPACE, "notebook");
    lab.wait_until("the Workspace to go", || lab.get("Workspace", NAMESPACE, "notebook").is_none());
    assert_eq!(explain("--json --journal users.jsonl").exits(0).result(), recorded);
    assert_has(&explain("--json --journal users.jsonl --start 2").exits(0).result(), json!({"resumed": false}));
    explain("--journal users.jsonl --start 3").exits(2).says("records 2 of notebook");
    assert_eq!(
        json_lines(&explain("--json --journal users.jsonl --all").exits(0).stdout),
        journal(&lab, "users.jsonl")
    );
}

#[test]
fn a_start_that_the_journal_missed_is_not_taken_for_the_one_before() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let watching = start_watching(&lab, &mut canary(&lab, "watch -A --json"));
    lab.start_space(Space::new("notebook"));
    result_for(&lab, &watching, "notebook");
    drop(watching);
    lab.stop_space(NAMESPACE, "notebook");
    lab.resume_space_later(NAMESPACE, "notebook");
    lab.wait_available(NAMESPACE, "notebook");
    let latest = canary(&lab, &format!("explain notebook -n {NAMESPACE} --json")).finish().exits(0).result();
    assert_has(&latest, json!({"timing": "api", "resumed": true}));
    lab.stop_space(NAMESPACE, "notebook");
    canary(&lab, &format!("explain notebook -n {NAMESPACE}")).finish().exits(0).says("one that nothing recorded");
}

#[test]
fn a_space_that_is_down_again_is_not_explained_by_its_healthy_record() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let watching = start_watching(&lab, &mut canary(&lab, "watch -A --json"));
    lab.start_space(Space::new("notebook"));
    assert_eq!(result_for(&lab, &watching, "notebook")["ending"], "available");
    lab.hold(Hold::Readiness);
    lab.delete("Pod", NAMESPACE, lab.list("Pod", NAMESPACE)[0]["metadata"]["name"].as_str().unwrap());
    lab.wait_held(Hold::Readiness);
    lab.wait_for("it to be unavailable", || {
        (condition(&lab.get("Workspace", NAMESPACE, "notebook")?, "Available")?["status"] == "False").then_some(())
    });
    let latest = canary(&lab, &format!("explain notebook -n {NAMESPACE} --json")).finish().exits(0).result();
    assert_has(&latest, json!({"ending": "still-starting", "latency_ms": null}));
}

#[test]
fn a_recorded_start_needs_no_cluster_and_a_namesake_in_another_namespace_is_not_listed() {
    let start = |id: &str, namespace: &str| {
        let space = json!({"namespace": namespace, "name": "notebook"});
        json!({"schema": 1, "id": id, "started_at": "2026-12-01T08:00:00Z", "origin": "user", "space": space, "verdict": "healthy", "latency_ms": 200_000.0})
    };
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{}\n{}\n", start("ours", "a"), start("theirs", "b"))).unwrap();
    let explain = |args: &str| offline(&format!("explain notebook --json {args} --journal")).arg(file.path()).finish();
    for args in ["-n a", "-n a --all"] {
        assert_has(
            &explain(args).exits(0).result(),
            json!({"id": "ours", "within_target": false, "target_ms": 30_000}),
        );
    }
    explain("-n c --all").exits(2).says("records no start of notebook in this namespace. Try -n with");
}

#[test]
fn a_bounded_journal_keeps_its_latest_results_readable() {
    let lab = Lab::shared();
    without_volumes(&lab);
    write_config(&lab, "journal = 'users.jsonl'\njournal_max_size = '1Mi'");
    let old =
        |id| json!({"schema": 1, "id": format!("old-{id}"), "started_at": "2020-01-01T00:00:00Z", "verdict": "failed"});
    let path = lab.scratch().join("users.jsonl");
    std::fs::write(&path, (0..20_000).map(|id| format!("{}\n", old(id))).collect::<String>()).unwrap();
    let result = probe(&lab, "--config canary.toml").finish().exits(0).result();

    assert!((700_000..=1 << 20).contains(&path.metadata().unwrap().len()));
    assert!(journal(&lab, "users.jsonl").ends_with(&[old(19_999), result]));
    let read = offline("explain --last 1 --json --journal").arg(&path).finish().exits(0);
    assert!(read.result()["id"] == "old-19999" && !read.stderr.contains("damaged"), "{}", read.stderr);
}
