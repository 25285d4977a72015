//! `watch`: real users' starts, with a read-only account.

use std::time::Duration;

use lab::*;
use serde_json::json;

use crate::support::*;

#[test]
fn new_resumed_and_abandoned_starts_each_count_once_across_a_restart() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.start_space(Space::new("already-up"));
    let reader = lab.user(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]));
    let watching = start_watching(
        &lab,
        canary(&lab, "watch -A --json --publish --cluster lab").env("KUBECONFIG", &reader.kubeconfig),
    );
    let nth = |n: usize| lab.wait_for("a result", || json_lines(&watching.stdout()).into_iter().nth(n));

    probe(&lab, "").finish().exits(0);
    lab.start_space(Space::new("notebook"));
    assert_has(
        &nth(0),
        json!({"origin": "user", "resumed": false, "path": "coexist", "verdict": "healthy", "probe": null, "good": null}),
    );

    lab.stop_space(NAMESPACE, "notebook");
    lab.resume_space(NAMESPACE, "notebook");
    assert_has(&nth(1), json!({"resumed": true, "path": "coexist", "verdict": "healthy"}));

    lab.hold(Hold::Queue);
    lab.create_space(Space::new("impatient"));
    lab.wait_held(Hold::Queue);
    lab.delete("Workspace", NAMESPACE, "impatient");
    assert_has(&nth(2), json!({"verdict": "abandoned", "latency_ms": null}));
    lab.release(Hold::Queue);

    // This one needs a node that holds nothing but its placeholder.
    lab.delete("Workspace", NAMESPACE, "notebook");
    lab.wait_until("only the first Space's pod", || lab.list("Pod", NAMESPACE).len() == 1);
    lab.start_space(Space::new("large").cpu("46"));
    assert_has(&nth(3), json!({"path": "preempt"}));

    lab.restart_api_server();
    lab.start_space(Space::new("after"));
    assert_has(&nth(4)["space"], json!({"name": "after"}));
    watching.signal("TERM");
    assert_eq!(watching.wait().exits(0).stdout.lines().count(), 5);

    assert_eq!(lab.cloudwatch().values("UserAbandonedWait", &[("Cluster", "lab"), ("Start", "new")]).len(), 1);
    assert_eq!(
        lab.cloudwatch()
            .values("UserStartLatency", &[("Cluster", "lab"), ("Start", "resumed"), ("Path", "coexist")])
            .len(),
        1
    );
    let is_of_users = |name: &str| name.starts_with("User") || name.starts_with("Team");
    assert!(lab.cloudwatch().datums().iter().all(|datum| is_of_users(&datum.name)));
}

fn watches_opened(proxy: &Proxy) -> Vec<String> {
    proxy.seen().into_iter().filter(|request| request.starts_with("WATCH")).collect()
}

#[test]
fn a_slow_access_probe_reopens_no_watch_and_costs_no_start_its_reading() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.start_space(Space::new("resumed"));
    lab.stop_space(NAMESPACE, "resumed");
    let proxy = lab.proxy();
    let watching = start_watching(&lab, canary(&lab, "watch -A --json").env("KUBECONFIG", proxy.kubeconfig()));
    // The node log's watches open beside those of the starts, and may be later.
    let opened = lab.wait_for("the node log's watches", || {
        let opened = watches_opened(&proxy);
        let count = |part: &str| opened.iter().filter(|watch| watch.contains(part)).count();
        (["/nodes?", "/nodeclaims?", "pod-template-generation"].map(count) == [2, 2, 1]).then_some(opened)
    });

    // Long enough to doubt the watch, and then to give up waiting for it.
    lab.create_space(Space::new("slow").slow_access(Duration::from_secs(7)));
    lab.wait_until("the read that checks the watch", || proxy.seen().iter().any(|request| request.contains("%3Dslow")));
    lab.resume_space(NAMESPACE, "resumed");
    lab.create_space(Space::new("created"));

    for (name, resumed) in [("resumed", true), ("created", false), ("slow", false)] {
        let result = result_for(&lab, &watching, name);
        assert_has(&result, json!({"path": "coexist", "resumed": resumed, "timing": "watch", "uncertainty_ms": 0.0}));
        assert!(result["latency_ms"].is_number(), "{result:#}");
    }
    assert_eq!(watches_opened(&proxy), opened);
}

#[test]
fn a_space_that_came_up_just_before_the_watch_is_no_start_when_it_is_listed_again() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let proxy = lab.proxy();
    lab.start_space(Space::new("already-up"));
    let watching = start_watching(&lab, canary(&lab, "watch -A --json").env("KUBECONFIG", proxy.kubeconfig()));

    proxy.expire_watches();
    lab.wait_until("a second watch of Workspaces", || {
        watches_opened(&proxy).iter().filter(|request| request.contains("/workspaces?")).count() > 1
    });
    lab.start_space(Space::new("after"));
    result_for(&lab, &watching, "after");
    watching.signal("TERM");
    assert_has(&watching.wait().exits(0).result()["space"], json!({"name": "after"}));
}
