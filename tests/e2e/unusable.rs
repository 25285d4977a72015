//! Warm nodes that no Space can use, pools that we cannot keep, and what a waiting user is told.

use std::fs;

use lab::*;
use serde_json::{Value, json};

use crate::pool::{always, replicas};
use crate::support::*;

pub const HEALTH: &str = "sagemaker.amazonaws.com/node-health-status";

pub fn taint_warm_nodes(lab: &Lab) {
    for node in lab.warm_nodes() {
        let taint = json!({"key": HEALTH, "value": "Unschedulable", "effect": "NoSchedule"});
        lab.patch("Node", "", &node, json!({"spec": {"taints": [taint]}}));
    }
}

fn pool(lab: &Lab, args: &str) -> Finished {
    fs::write(lab.scratch().join("plan.toml"), always(2)).unwrap();
    canary(lab, &format!("pool {args} --plan plan.toml")).finish()
}

fn warm_nodes_check(lab: &Lab) -> Value {
    let diagnosis = canary(lab, &format!("doctor --json -n {NAMESPACE} --template {TEMPLATE}")).finish().result();
    diagnosis["checks"].as_array().unwrap().iter().find(|check| check["id"] == "warm-nodes").unwrap().clone()
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.to_string().contains(words), "no `{words}` in {text:#}");
}

#[test]
fn tainted_nodes_are_named_by_pool_show_doctor_and_the_start_that_went_cold() {
    let lab = Lab::start(Options::default());
    taint_warm_nodes(&lab);
    let status = pool(&lab, "show --json").exits(0).result();
    assert_has(&status, json!({"replicas": 2, "ready": 0}));
    assert_says(&status["unusable"][1]["reason"], HEALTH);
    assert_says(&warm_nodes_check(&lab)["message"], HEALTH);
    pool(&lab, "apply --yes --publish --cluster lab").exits(0);
    assert_eq!(lab.cloudwatch().values("PoolStuck", &[("Cluster", "lab")]), [1.0]);

    write_config(&lab, "[safety]\ndaily_cap = 0");
    let skipped = probe(&lab, "--scheduled --config canary.toml").finish().result();
    assert_has(&skipped, json!({"verdict": "skipped", "good": false, "warm_nodes": 0}));
    assert_eq!(causes(&skipped), ["pool-full", "daily-cap", "node-tainted"]);

    let watching = start_watching(&lab, &mut canary(&lab, "watch -A --json"));
    lab.start_space(Space::new("notebook"));
    assert_eq!(causes(&result_for(&lab, &watching, "notebook")), ["node-tainted"]);
}

#[test]
fn a_node_with_no_slot_for_a_volume_is_not_warm() {
    let lab = Lab::start(Options::default());
    lab.start_space(Space::new("notebook"));
    let node = lab.pod_of(NAMESPACE, "notebook")["spec"]["nodeName"].clone();
    let drivers = json!([{"name": "ebs.csi.aws.com", "nodeID": node, "allocatable": {"count": 1}}]);
    lab.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": drivers}}));
    let unusable = json!([{"node": node, "reason": "has no slot for another volume"}]);
    assert_has(&pool(&lab, "show --json").exits(0).result(), json!({"ready": 1, "unusable": unusable}));
    assert_says(&warm_nodes_check(&lab)["message"], "has no slot for another volume");
}

#[test]
fn a_waiting_user_gets_one_event_before_the_space_is_up() {
    let lab = Lab::shared();
    write_config(&lab, "[watch]\ngood_within = '3s'");
    let watcher = lab.user(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]));
    lab.grant(&watcher, NAMESPACE, json!([{"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]}]));
    let watch = || {
        let mut command = canary(&lab, "watch -A --json --events --config canary.toml");
        start_watching(&lab, command.env("KUBECONFIG", &watcher.kubeconfig))
    };
    let writes = || lab.requests_by(&watcher.name).into_iter().filter(Request::is_write).count();
    let told = || Vec::from_iter(lab.list("events", NAMESPACE).into_iter().filter(|it| it["reason"] == "SlowStart"));
    lab.set_cpu_quota(NAMESPACE, "1");
    let first = watch();
    lab.create_space(Space::new("notebook"));

    lab.wait_until("the cause in an Event", || {
        told().iter().any(|it| it["message"].to_string().contains("queue-full"))
    });
    let described = lab.kubectl().args(["describe", "workspace", "notebook", "-n", NAMESPACE]).finish().exits(0).stdout;
    assert!(described.contains("Warning  SlowStart") && described.contains("Your team's quota"), "{described}");

    first.signal("TERM");
    first.wait().exits(0);
    let (before, second) = (writes(), watch());
    lab.wait_until("the next watcher to write it", || writes() > before);
    lab.set_cpu_quota(NAMESPACE, "100");
    assert!(result_for(&lab, &second, "notebook")["latency_ms"].is_number());
    assert_eq!(told().len(), 1);
}

#[test]
fn a_burst_of_a_hundred_gets_an_event_each_at_five_writes_a_second() {
    let lab = Lab::start(Options::default());
    write_config(&lab, "[watch]\ngood_within = '1s'\nevents = true");
    lab.hold(Hold::Operator);
    let _watching = start_watching(&lab, &mut canary(&lab, "watch -A --config canary.toml"));
    let began = std::time::Instant::now();
    (0..100).for_each(|n| drop(lab.create_space(Space::new(&format!("student-{n}")))));
    let told = || lab.list("events", NAMESPACE).into_iter().filter(|event| event["reason"] == "SlowStart").count();
    lab.wait_within(std::time::Duration::from_secs(120), "an Event each", || (told() == 100).then_some(()));
    let writes = lab.requests_by(CANARY_USER).into_iter().filter(Request::is_write).count();
    assert!(writes as f64 <= 1.0 + 5.0 * began.elapsed().as_secs_f64(), "{writes} writes in {:?}", began.elapsed());
}

#[test]
fn a_user_with_only_their_namespace_gets_the_cause_a_verdict_and_one_line_on_the_rest() {
    let lab = Lab::shared();
    let user = lab.user(json!([]));
    let groups = ["", "apps", "workspace.jupyter.org"];
    lab.grant(&user, NAMESPACE, json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]}]));
    lab.delays(|delays| delays.readiness = std::time::Duration::from_secs(32));
    lab.start_space(Space::new("notebook"));

    let mut explain = canary(&lab, &format!("explain notebook -n {NAMESPACE} --json"));
    let explained = explain.env("KUBECONFIG", &user.kubeconfig).finish().exits(0).says("this account cannot see");
    assert_eq!(explained.stderr.lines().count(), 1, "{}", explained.stderr);
    let result = explained.result();
    assert_has(&result, json!({"verdict": "degraded"}));
    assert_eq!(causes(&result)[0], "not-ready");
}

#[test]
fn another_controllers_placeholders_are_read_and_refused_by_name() {
    let lab = Lab::start(Options::default());
    let mut pod = lab.get("Deployment", WARM_NAMESPACE, PLACEHOLDERS).unwrap()["spec"]["template"].take();
    lab.delete("Deployment", WARM_NAMESPACE, PLACEHOLDERS);
    lab.wait_until("its pods to go", || lab.list("Pod", WARM_NAMESPACE).is_empty());
    let spec = json!({"replicas": 2, "selector": {"matchLabels": pod["metadata"]["labels"]}, "template": pod});
    let metadata = json!({"name": "spare", "namespace": WARM_NAMESPACE});
    let set = lab.apply(json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec}));
    // The lab runs no controller for StatefulSets.
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "spare", "uid": set["metadata"]["uid"], "controller": true});
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    (pod["metadata"]["namespace"], pod["metadata"]["ownerReferences"]) = (WARM_NAMESPACE.into(), json!([owner]));
    for name in ["spare-0", "spare-1"] {
        pod["metadata"]["name"] = name.into();
        lab.apply(pod.clone());
    }

    lab.wait_until("both to run", || warm_nodes_check(&lab)["status"] == "ok");
    assert_says(&warm_nodes_check(&lab)["message"], "spare wants 2 placeholders: 2 running");
    pool(&lab, "apply --yes").exits(2).says("spare is a StatefulSet");
    assert_has(&probe(&lab, "").finish().exits(0).result(), json!({"path": "coexist", "warm_nodes": 2}));
}

#[test]
fn pool_doctor_and_the_report_say_that_something_else_keeps_resizing_the_pool() {
    let lab = Lab::shared();
    pool(&lab, "apply --yes").exits(0);
    for _ in 0..2 {
        lab.patch("Deployment", WARM_NAMESPACE, PLACEHOLDERS, json!({"spec": {"replicas": 1}}));
        pool(&lab, "apply --yes").exits(0).says("Something else has resized it");
        assert_eq!(replicas(&lab), 2);
    }
    assert!(pool(&lab, "show").exits(0).stdout.contains("resized it 2 times"));
    assert_says(&warm_nodes_check(&lab)["message"], "resized it 2 times");
    lab.wait_until("the report's note", || {
        let report = canary(&lab, "report --json").finish();
        report.stdout.contains(&format!("Something else resized {WARM_NAMESPACE}/{PLACEHOLDERS} 2 times"))
    });
}
