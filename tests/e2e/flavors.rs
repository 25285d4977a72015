//! Kueue's flavor decides where a Space lands, and no scheduled probe launches a node past the gates.

use lab::*;
use serde_json::{Value, json};

use crate::evictions::lab_without_volumes;
use crate::support::*;

const TYPE: &str = "node.kubernetes.io/instance-type";

/// The team's queue lists it first, the NodePool can launch it, and no warm node is one.
fn put_gpu_flavor_first(lab: &Lab) {
    let spec = json!({"nodeLabels": {TYPE: "ml.g5.12xlarge"}});
    lab.apply(json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": "gpu"}, "spec": spec}));
    let quota = json!([{"name": "cpu", "nominalQuota": "48"}, {"name": "memory", "nominalQuota": "192Gi"}]);
    let add = |path: &str, value: Value| json!([{"op": "add", "path": path, "value": value}]);
    let flavor = json!({"name": "gpu", "resources": quota});
    lab.patch("ClusterQueue", "", CLUSTER_QUEUE, add("/spec/resourceGroups/0/flavors/0", flavor));
    lab.patch("NodePool", "", NODE_POOL, add("/spec/template/spec/requirements/1/values/-", "ml.g5.12xlarge".into()));
}

#[test]
fn a_first_flavor_away_from_the_pool_is_named_by_doctor_the_gates_and_the_start() {
    let lab = lab_without_volumes();
    put_gpu_flavor_first(&lab);
    let space = format!("-n {NAMESPACE} --template {TEMPLATE}");
    let diagnosis = canary(&lab, &format!("doctor --json {space}")).finish().exits(1).result();
    let errors = diagnosis["checks"].as_array().unwrap().iter().filter(|check| check["status"] == "error");
    assert_eq!(Vec::from_iter(errors.map(|check| &check["id"])), ["flavor"]);
    assert_has(&diagnosis["forecasts"][0], json!({"coexist": 0, "preempt": 0, "next": "cold"}));
    let outlook =
        canary(&lab, &format!("drill --spaces 3 --dry-run --json {space}")).finish().says("flavor-misses-pool");
    assert_has(&outlook.result(), json!({"fit_now": 0, "without_room": 3}));

    write_config(&lab, "[safety]\ndaily_cap = 0");
    let held = probe(&lab, "--scheduled --config canary.toml").finish().exits(4).result();
    assert_eq!((causes(&held), &held["good"]), (vec!["pool-full", "daily-cap", "flavor-misses-pool"], &json!(false)));
    assert_eq!(lab.starts().len(), 0);

    let result = probe(&lab, "").finish().result();
    assert_has(&result, json!({"verdict": "degraded", "path": "cold"}));
    assert_eq!(
        (causes(&result)[0], &result["node"]["instance_type"]),
        ("flavor-misses-pool", &json!("ml.g5.12xlarge"))
    );
    assert_nothing_left(&lab);
}

#[test]
fn a_scheduled_probe_whose_room_is_taken_under_it_launches_no_node() {
    let lab = lab_without_volumes();
    lab.install_autoscaler(guide_autoscaler());
    lab.hold(Hold::Queue);
    let running = probe(&lab, "--scheduled --deadline 12s").start();
    lab.wait_held(Hold::Queue);
    for node in lab.nodes() {
        lab.patch("Node", "", &node, json!({"spec": {"unschedulable": true}}));
    }
    lab.release(Hold::Queue);
    let claims = lab.list("NodeClaim", "").len();
    let result = running.wait().exits(1).result();
    assert_has(&result, json!({"verdict": "failed", "good": false, "launches": []}));
    assert_eq!((causes(&result), lab.list("NodeClaim", "").len()), (vec!["node-tainted", "unschedulable"], claims));
}
