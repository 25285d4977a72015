//! What `doctor` reads, what it does without, and that it stores nothing.

use lab::{CANARY_USER, Lab, PLACEHOLDERS, PRIORITY_CLASS, RETAIN_STORAGE_CLASS, Space, WARM_NAMESPACE};
use serde_json::json;

use super::{canary, doctor};
use crate::support::{Launch, assert_has};

#[test]
fn a_healthy_cluster_gives_no_error_and_nothing_is_stored() {
    let lab = Lab::shared();
    lab.mark_audit();
    let healthy = doctor(
        &lab,
        &["--priority-class", PRIORITY_CLASS, "--path", "coexist,preempt,cold", "--publish", "--cluster", "lab"],
    );
    assert_eq!(
        [healthy.ids("error"), healthy.ids("unknown"), healthy.ids("warning")],
        [vec![], vec![], vec!["disruption-budgets", "node-expiry"]],
        "{:#}",
        healthy.0
    );
    assert_eq!(healthy.ids("ok").len(), 32);

    let printed = canary(&lab, "doctor", &[]).finish().exits(0).stdout;
    assert!(printed.contains("$ kubectl patch nodepool spaces") && !printed.contains('\x1b'), "{printed}");
    let forecast = Vec::from_iter(printed.split_once("Forecast").unwrap().1.split_whitespace()).join(" ");
    assert!(forecast.contains("38 by coexisting"), "{printed}");

    doctor(&lab, &["--template", "jupyter-cpuu"]).expect("template", "error", "jupyter-cpuu");
    doctor(&lab, &["--memory", "181Gi"]).expect("manifest", "error", "memory");
    let wrong = doctor(
        &lab,
        &[
            "--queue",
            "nope",
            "--priority-class",
            "overprovisioning-placeholder",
            "--storage-class",
            RETAIN_STORAGE_CLASS,
            "--publish",
        ],
    );
    assert_eq!(wrong.ids("error"), ["local-queue", "priority-class", "volume-reclaim", "cloudwatch"]);

    let requests = lab.requests_by(CANARY_USER);
    assert!(requests.iter().any(|request| request.dry_run && request.resource == "workspaces"));
    let writes: Vec<_> = requests.iter().filter(|request| request.is_write()).map(|request| &request.uri).collect();
    assert!(writes.is_empty(), "{writes:?}");
    assert!(lab.list("Workspace", "").is_empty() && lab.cloudwatch().calls().is_empty());
    assert!(!lab.scratch().read_dir().unwrap().any(|entry| entry.unwrap().path().join("spaces-canary").exists()));
}

#[test]
fn what_a_user_may_not_read_is_unknown() {
    let lab = Lab::shared();
    let user = lab.user(json!([]));
    let as_user = ["--kubeconfig", user.kubeconfig.to_str().unwrap()];
    let powerless = doctor(&lab, &as_user);
    assert_eq!(
        [powerless.ids("error"), powerless.ids("ok")],
        [vec!["access"], vec!["crds", "teams", "open", "cloudwatch", "probe-cost"]],
        "{:#}",
        powerless.0
    );
    powerless.expect("pool-limit", "unknown", "may not list nodepools.karpenter.sh");
    assert_eq!(powerless.0["forecasts"][0]["next"], "unknown");

    // An administrator runs this fix, with a kubeconfig of their own.
    powerless.apply_fix(&lab, "access");
    let least = lab.wait_for("the role to take effect", || {
        Some(doctor(&lab, &as_user)).filter(|found| found.ids("error").is_empty())
    });
    least.expect("access", "warning", "May not list and watch pods in hyperpod-ns-team-a (optional)");
    least.expect("manifest", "ok", "dry run");
    least.expect("template", "unknown", "more than cpu 2 and memory 8Gi: may not get workspaceaccessstrategies");
    let strategies =
        json!({"apiGroups": ["workspace.jupyter.org"], "resources": ["workspaceaccessstrategies"], "verbs": ["get"]});
    let limit_ranges = json!({"apiGroups": [""], "resources": ["limitranges"], "verbs": ["list"]});
    lab.grant(&user, "", json!([strategies, limit_ranges]));
    doctor(&lab, &as_user).expect("template", "ok", "cpu 2100m and memory 9Gi");

    let stranger = lab.scratch().join("stranger");
    std::fs::write(&stranger, std::fs::read_to_string(&user.kubeconfig).unwrap().replace(&user.token, "expired"))
        .unwrap();
    canary(&lab, "doctor", &["--kubeconfig", stranger.to_str().unwrap()])
        .finish()
        .exits(3)
        .says("refused the credentials");
}

#[test]
fn pods_are_counted_across_pages() {
    let lab = Lab::start(lab::Options::default());
    // 1,200 pods, which leave no room on their nodes: one that is missed makes a spare node.
    lab.add_busy_nodes(0..60);
    assert_has(&doctor(&lab, &[]).0["forecasts"][0], json!({"coexist": 38, "spare": 0}));
}

#[test]
fn a_running_spaces_volume_is_found_in_a_zone_that_went_cold() {
    let lab = Lab::shared();
    lab.start_space(Space::new("ada"));
    doctor(&lab, &[]).expect("warm-zones", "ok", "us-west-2a and us-west-2b");

    lab.patch("Node", "", &lab.truth("ada").node.unwrap(), json!({"spec": {"unschedulable": true}}));
    let found = doctor(&lab, &[]);
    found.expect("warm-zones", "warning", "1 Space (hyperpod-ns-team-a/ada)");
    found.expect("warm-nodes", "warning", &format!("{WARM_NAMESPACE}/{PLACEHOLDERS} wants 2 placeholders: 1 running"));
    found.apply_fix(&lab, "warm-zones");
}
