//! A canary that does not run never looks healthy, and one job's fault silences no other.

use std::fs;

use lab::{Lab, NAMESPACE, Outage, SYSTEM_NODE, TEMPLATE};
use serde_json::{Value, json};

use super::{CLUSTER, HOME, Pod, helm, install, items, repository, text};
use crate::pool::{always, replicas};
use crate::serve::get;
use crate::support::{Launch, address_of, assert_has, canary, write_config};

const SERVICE: &str = "app.kubernetes.io/component=service";
const ALL_CLEAR: &str = "there is no result that was not healthy";

fn install_check(lab: &Lab) -> Value {
    let diagnosis = canary(lab, &format!("doctor --json -n {NAMESPACE} --template {TEMPLATE}")).finish().result();
    items(&diagnosis["checks"]).iter().find(|check| check["id"] == "install").unwrap().clone()
}

fn sent(lab: &Lab, metric: &str) -> Vec<f64> {
    lab.cloudwatch().values(metric, &[("Cluster", CLUSTER)])
}

/// Installs the values of `init --helm`, and returns the node on which the pod gets ready.
fn node_under_drafted_values(lab: &Lab) -> String {
    let values = canary(lab, "init --helm --image-repository registry.invalid/canary").finish().exits(0).stdout;
    fs::write(lab.scratch().join("canary.yaml"), values).unwrap();
    let upgrade = ["upgrade", "--install", "canary", "-n", HOME, "--create-namespace", "--values", "canary.yaml"];
    lab.helm().args(upgrade).arg(repository("deploy/helm/spaces-canary")).finish().exits(0);
    lab.wait_until("doctor to see it run", || install_check(lab)["status"] == "ok");
    text(&Pod::labelled(lab, SERVICE).object["spec"]["nodeName"]).into()
}

#[test]
fn where_every_node_is_karpenters_doctor_and_explain_see_the_pending_pod_and_init_mends_it() {
    let lab = Lab::start(lab::Options::default());
    lab.delete("Node", "", SYSTEM_NODE);
    install(&lab, json!({}));
    assert!(text(&install_check(&lab)["message"]).contains("No node or NodePool suits"));

    helm(&lab, "upgrade", HOME, &json!({"mode": "service"})).exits(0);
    lab.wait_until("doctor to say why", || text(&install_check(&lab)["message"]).contains("Its pod has no node"));
    assert_has(&install_check(&lab), json!({"status": "error"}));
    let explained = canary(&lab, "explain --last").finish().exits(3).says("Its pod has no node");
    assert!(!explained.stderr.contains(ALL_CLEAR));

    assert!(lab.nodes().contains(&node_under_drafted_values(&lab)));
}

#[test]
fn init_tolerates_the_taint_of_the_system_nodes() {
    let lab = Lab::start(lab::Options::default());
    let taints = json!([{"key": "CriticalAddonsOnly", "value": "true", "effect": "NoSchedule"}]);
    lab.patch("Node", "", SYSTEM_NODE, json!({"spec": {"taints": taints}}));
    assert_eq!(node_under_drafted_values(&lab), SYSTEM_NODE);
}

#[test]
fn init_takes_a_system_node_pool_before_that_of_the_spaces() {
    let lab = Lab::start(lab::Options::default());
    let spec = json!({"taints": [{"key": "dedicated", "value": "system", "effect": "NoSchedule"}]});
    let labels = json!({"karpenter.sh/nodepool": "system"});
    lab.patch("Node", "", SYSTEM_NODE, json!({"metadata": {"labels": labels}, "spec": spec}));
    assert_eq!(node_under_drafted_values(&lab), SYSTEM_NODE);
}

#[test]
fn explain_gives_the_all_clear_only_once_a_probe_has_run() {
    let lab = Lab::shared();
    install(&lab, json!({}));
    let unproven = canary(&lab, "explain --last").finish().says("no probe has been recorded");
    assert!(!unproven.stderr.contains(ALL_CLEAR));
    Pod::of_cron_job(&lab, "probe-coexist").command().finish().exits(0);
    canary(&lab, "explain --last").finish().exits(0).says(ALL_CLEAR).says("The last probe began");
}

#[test]
fn a_bad_plan_stops_neither_the_probes_nor_the_other_plans_and_raises_the_alarm() {
    let lab = Lab::shared();
    let good = format!("pool = '{}/{}'\n{}", lab::WARM_NAMESPACE, lab::PLACEHOLDERS, always(3));
    let bad = format!("pool = 'default/gpu'\n{}", always(1).replace("UTC", "Mars/Olympus"));
    let mut values = json!({"pool": {"plan": good, "plans": {"gpu": bad}}});
    install(&lab, values.clone());

    let probe = Pod::of_cron_job(&lab, "probe-coexist");
    assert_has(&probe.command().finish().exits(0).says("Mars/Olympus").result(), json!({"good": true}));
    Pod::of_cron_job(&lab, "heartbeat").command().finish().exits(0);
    assert_eq!((sent(&lab, "HeartbeatRun"), sent(&lab, "PoolStuck")), (vec![1.0], vec![1.0]));
    Pod::of_cron_job(&lab, "pool").command().finish().exits(2).says("plan-gpu.toml, line 2");
    assert_eq!(replicas(&lab), 3);
    assert!(probe.command_with("doctor").finish().exits(1).stdout.contains("Mars/Olympus"));
    probe.command_with("size").finish().exits(2).says("Mars/Olympus");

    values["mode"] = "service".into();
    helm(&lab, "upgrade", HOME, &values).exits(0);
    let serving = Pod::labelled(&lab, SERVICE).command().start();
    let address = address_of(&lab, &serving);
    assert!(get(&address, "/metrics").contains(r#"spaces_canary_pool_stuck{pool="plan-gpu.toml"} 1"#));
}

#[test]
fn a_failed_flush_holds_back_no_heartbeat() {
    let lab = Lab::shared();
    install(&lab, json!({}));
    lab.cloudwatch().fail_next(1, Outage::Deny);
    Pod::of_cron_job(&lab, "probe-coexist").command().finish().exits(3);
    assert_eq!(sent(&lab, "CanaryHeartbeat"), [1.0]);

    // The heartbeat command sends both at once, so both are refused, and each must have been tried.
    lab.cloudwatch().set_outage(Some(Outage::Deny));
    let before = lab.cloudwatch().calls().len();
    Pod::of_cron_job(&lab, "heartbeat").command().finish().exits(3);
    assert_eq!(lab.cloudwatch().calls().len() - before, 2);
}

#[test]
fn a_watch_that_is_refused_stops_no_plan() {
    let lab = Lab::shared();
    fs::write(lab.scratch().join("plan.toml"), always(1)).unwrap();
    write_config(&lab, "[watch]\nnamespaces = ['default']\n[pool]\nplans = ['plan.toml']\n[[probe]]\npath = 'coexist'");
    let proxy = lab.proxy();
    proxy.answer_next(100, "GET", "/namespaces/default/workspaces", 403);
    let mut serve = canary(&lab, "serve --config canary.toml --listen 127.0.0.1:0");
    let serving = serve.env("KUBECONFIG", proxy.kubeconfig()).start();
    lab.wait_until("the plan's size", || replicas(&lab) == 1);
    serving.signal("TERM");
    serving.wait().exits(0).says("Users' starts are not timed");
}
