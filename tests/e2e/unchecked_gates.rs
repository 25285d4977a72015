//! A gate that cannot look says so. It holds the probe if it guards users, or when told to.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

pub fn user_with_kueue_rules(lab: &Lab, resources: Value, verbs: Value) -> Identity {
    user_limited_in(lab, "kueue.x-k8s.io", resources, verbs)
}

/// May do all that a probe does, except in one API group, where it has only these verbs on these resources.
fn user_limited_in(lab: &Lab, group: &str, resources: Value, verbs: Value) -> Identity {
    let groups = [
        "",
        "apps",
        "coordination.k8s.io",
        "karpenter.sh",
        "kueue.x-k8s.io",
        "scheduling.k8s.io",
        "storage.k8s.io",
        "workspace.jupyter.org",
    ];
    let others: Vec<_> = groups.into_iter().filter(|other| *other != group).collect();
    lab.user(json!([
        {"apiGroups": others, "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [group], "resources": resources, "verbs": verbs},
    ]))
}

fn is_unchecked(result: &Value, gate: &str) -> bool {
    result["unchecked_gates"].as_array().is_some_and(|gates| gates.contains(&gate.into()))
}

#[track_caller]
fn assert_unchecked(lab: &Lab, user: &Identity, args: &str, gate: &str, permission: &str) {
    let run = |more: &str| probe(lab, &format!("{args} {more}")).env("KUBECONFIG", &user.kubeconfig).finish();

    let strict = run("--strict-gates").exits(4).result();
    assert_has(&strict, json!({"verdict": "skipped"}));
    assert!(causes(&strict).contains(&gate), "{strict:#}");
    assert!(lab.starts().is_empty());

    let lenient = run("").exits(0);
    let names_both = |line: &str| line.contains(gate) && line.contains(permission);
    assert!(lenient.stderr.lines().any(names_both), "{}", lenient.stderr);
    assert!(is_unchecked(&lenient.result(), gate), "{}", lenient.stdout);
}

#[test]
fn without_deployments_the_pools_growth_is_unchecked() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let user = user_limited_in(&lab, "apps", json!(["daemonsets"]), json!(["*"]));
    assert_unchecked(&lab, &user, "--path preempt", "pool-would-grow", "list deployments");
}

#[test]
fn the_gates_that_guard_users_hold_when_they_cannot_look() {
    let lab = Lab::shared();
    for (group, resources, args, gate) in [
        ("kueue.x-k8s.io", json!(["localqueues", "resourceflavors", "workloads"]), "", "would-evict"),
        ("", json!(["pods", "events", "persistentvolumeclaims"]), "", "would-evict"),
        ("", json!(["pods", "events", "persistentvolumeclaims"]), "--path preempt", "last-warm-node"),
        ("coordination.k8s.io", json!(["leasecandidates"]), "", "probe-running"),
    ] {
        let user = user_limited_in(&lab, group, resources, json!(["*"]));
        let result = probe(&lab, args).env("KUBECONFIG", &user.kubeconfig).finish().exits(4).result();
        assert!(causes(&result) == [gate] && is_unchecked(&result, gate), "{result:#}");
    }
    assert!(lab.starts().is_empty());
}

#[test]
fn strict_gates_hold_nothing_back_when_every_gate_can_look() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let result = probe(&lab, "--strict-gates --scheduled --path preempt").finish().exits(0).result();
    assert_has(&result, json!({"verdict": "healthy", "unchecked_gates": []}));
}
