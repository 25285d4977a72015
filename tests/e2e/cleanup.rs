//! Nothing is left behind, and nothing else is touched.

use lab::*;
use serde_json::json;

use crate::support::*;

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

pub fn leftover(name: &str, expires_at: &str) -> Space {
    Space::new(name)
        .label("app.kubernetes.io/managed-by", "spaces-canary")
        .annotation("spaces-canary/expires-at", expires_at)
}

fn workspaces(lab: &Lab) -> Vec<String> {
    lab.list("Workspace", NAMESPACE)
        .iter()
        .map(|workspace| workspace["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

/// Lets a killed run's Lease and probe run out, without the wait.
pub fn let_time_pass(lab: &Lab) {
    expire_lease(lab);
    for name in probes_in(lab).iter().map(|probe| probe["metadata"]["name"].as_str().unwrap()) {
        lab.patch(
            "Workspace",
            NAMESPACE,
            name,
            json!({"metadata": {"annotations": {"spaces-canary/expires-at": LONG_AGO}}}),
        );
    }
}

#[test]
fn a_signal_ends_the_probe_and_removes_it_but_not_a_users_space() {
    let lab = Lab::shared();
    lab.start_space(Space::new("user"));
    for (signal, phase) in [("INT", Hold::Queue), ("TERM", Hold::Readiness)] {
        lab.hold(phase);
        let running = probe(&lab, "").start();
        lab.wait_held(phase);
        running.signal(signal);
        assert_has(
            &running.wait().exits(3).result(),
            json!({"verdict": "inconclusive", "good": null, "ending": "interrupted"}),
        );
        assert_nothing_left(&lab);
        lab.release(phase);
    }
    assert!(is_true(&lab.get("Workspace", NAMESPACE, "user").unwrap(), "Available"));
    let deletes = lab
        .requests_by(CANARY_USER)
        .into_iter()
        .filter(|request| request.verb == "delete" && request.resource == "workspaces");
    assert_eq!(
        deletes.map(|request| request.body["preconditions"]["uid"].is_string()).collect::<Vec<_>>(),
        [true, true]
    );
}

#[test]
fn closing_the_terminal_removes_the_probe_and_keeps_its_result() {
    let lab = Lab::shared();
    lab.hold(Hold::Readiness);
    let run = format!("'{BINARY}' run -n {NAMESPACE} --template {TEMPLATE} --journal journal.jsonl");
    // The tests themselves may be under nohup.
    let line = format!("exec env --default-signal=HUP {run}");
    let mut script = lab.command("script");
    let terminal = script.env("TERM", "xterm").args(["--quiet", "--command", &line, "/dev/null"]).start();
    lab.wait_held(Hold::Readiness);
    drop(terminal);
    lab.wait_until("the Lease to be given back", || lab.get("Lease", "default", "spaces-canary").is_none());
    assert_nothing_left(&lab);
    let journal = std::fs::read_to_string(lab.scratch().join("journal.jsonl")).unwrap();
    assert_has(&json_lines(&journal)[0], json!({"ending": "interrupted"}));
}

#[test]
fn a_lost_reply_to_the_create_neither_leaks_nor_doubles_the_probe() {
    let lab = Lab::shared();
    let proxy = lab.proxy();
    proxy.lose_next_create_reply();
    assert_has(
        &probe(&lab, "").env("KUBECONFIG", proxy.kubeconfig()).finish().exits(0).result(),
        json!({"verdict": "healthy"}),
    );
    assert_eq!(lab.starts().len(), 1);
    assert_nothing_left(&lab);
}

#[test]
fn only_what_carries_both_marks_and_has_expired_is_removed() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.create_space(leftover("expired", LONG_AGO));
    lab.create_space(leftover("fresh", "2100-01-01T00:00:00Z"));
    lab.create_space(Space::new("label-only").label("app.kubernetes.io/managed-by", "spaces-canary"));
    lab.create_space(Space::new("stamp-only").annotation("spaces-canary/expires-at", LONG_AGO));
    assert_eq!(
        canary(&lab, "cleanup -A --dry-run").finish().exits(0).stdout,
        format!("would remove {NAMESPACE}/expired\n")
    );
    assert_eq!(workspaces(&lab).len(), 4);
    canary(&lab, &format!("cleanup -n {NAMESPACE}")).finish().exits(0).says("left 1 probe not yet expired");
    assert_eq!(workspaces(&lab), ["fresh", "label-only", "stamp-only"]);
    canary(&lab, "cleanup -A --all").finish().exits(0);
    assert_eq!(workspaces(&lab), ["label-only", "stamp-only"]);
}

#[test]
fn after_a_sigkill_at_any_stage_the_next_run_leaves_nothing_and_loses_no_saved_result() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let args = "--scheduled --publish --cluster lab --journal journal.jsonl";
    for phase in [Hold::Operator, Hold::Queue, Hold::Image, Hold::Readiness] {
        lab.hold(phase);
        let running = probe(&lab, args).start();
        lab.wait_until("its own probe", || running.stderr().contains(": submit"));
        lab.wait_held(phase);
        drop(running);
        lab.release(phase);
        let_time_pass(&lab);
    }
    // Last, between saving the result and both publishing it and cleaning up.
    lab.cloudwatch().set_outage(Some(Outage::Down));
    let proxy = lab.proxy();
    let running = probe(&lab, args).env("KUBECONFIG", proxy.kubeconfig()).start();
    lab.wait_until("the sweep to end", || running.stderr().contains(": submit"));
    proxy.hang("DELETE", "/workspaces/");
    lab.wait_until("the result", || !running.stdout().is_empty());
    drop(running);
    let_time_pass(&lab);

    lab.cloudwatch().set_outage(None);
    probe(&lab, args).finish().exits(0);
    assert_nothing_left(&lab);
    assert_eq!(std::fs::read_to_string(lab.scratch().join("journal.jsonl")).unwrap().lines().count(), 2);
    assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", "lab"), ("Probe", "coexist")]), [1.0, 1.0]);
}

#[test]
fn a_delete_that_hangs_is_reported_apart_from_the_verdict() {
    let lab = Lab::shared();
    write_config(&lab, "cluster = 'lab'\n[cloudwatch]\n[safety]\ncleanup_timeout = '3s'");
    lab.faults(|faults| faults.deletes_hang = true);
    let run = probe(&lab, "--config canary.toml")
        .finish()
        .exits(3)
        .says("held by workspace.jupyter.org/workspace-protection");
    assert_has(&run.result(), json!({"verdict": "healthy"}));
    assert_eq!(lab.cloudwatch().values("SpaceStartupLatency", &[]).len(), 1);
    assert_eq!(lab.cloudwatch().values("LeftoverProbes", &[("Cluster", "lab")]), [1.0]);
}
