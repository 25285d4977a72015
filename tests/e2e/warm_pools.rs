//! Warm pools in the shapes that AWS's guide allows.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

/// Another object with the same spec, in which each `from` reads `to`.
fn copy_of(original: Value, metadata: Value, from: &str, to: &str) -> Value {
    let spec = original["spec"].to_string().replace(from, to);
    json!({
        "apiVersion": original["apiVersion"], "kind": original["kind"], "metadata": metadata,
        "spec": serde_json::from_str::<Value>(&spec).unwrap(),
    })
}

#[test]
fn a_preempt_probe_says_how_long_the_pool_took_to_be_whole() {
    let lab = Lab::shared();
    let result = probe(&lab, "--path preempt").finish().exits(0).result();
    assert_eq!(lab.warm_nodes().len(), 2);
    assert!(result["refill_ms"].as_f64().is_some_and(|ms| ms > 0.0), "{result:#}");
    assert_has(&probe(&lab, "").finish().exits(0).result(), json!({"refill_ms": null}));
}

/// `second-pool/second`, on nodes of its own.
pub fn add_second_pool(lab: &Lab) {
    add_pool_of(lab, "ml.m5.12xlarge");
}

pub fn add_pool_of(lab: &Lab, instance_type: &str) {
    lab.apply_yaml("{apiVersion: v1, kind: Namespace, metadata: {name: second-pool}}");
    let mut node_pool = lab.get("NodePool", "", NODE_POOL).unwrap();
    node_pool["spec"]["template"]["spec"]["requirements"][1]["values"] = json!([instance_type]);
    lab.apply(copy_of(node_pool, json!({"name": "second"}), r#""workload":"spaces""#, r#""workload":"second""#));
    let placeholders = lab.get("Deployment", WARM_NAMESPACE, PLACEHOLDERS).unwrap();
    let metadata = json!({"name": "second", "namespace": "second-pool", "labels": placeholders["metadata"]["labels"]});
    lab.apply(copy_of(placeholders, metadata, r#"["spaces"]"#, r#"["second"]"#));
    lab.wait_until("both pools to be warm", || lab.warm_nodes().len() == 4);
}

#[test]
fn a_second_pool_in_another_namespace_is_seen() {
    let lab = Lab::shared();
    add_second_pool(&lab);
    for workload in ["second", "spaces"] {
        patch_template(&lab, json!({"defaultNodeSelector": {"workload": workload}}));
        let result = probe(&lab, "").finish().exits(0).result();
        assert_has(&result, json!({"verdict": "healthy", "path": "coexist"}));
        assert_eq!(lab.starts().last().unwrap().path, "coexist");
    }
}

pub fn fill_nodes_with_placeholders(lab: &Lab) {
    lab.drop_placeholders();
    let whole_node = json!({"requests": {"cpu": "47", "memory": "170Gi"}});
    let resize = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/resources", "value": whole_node}]);
    lab.patch("Deployment", WARM_NAMESPACE, PLACEHOLDERS, resize);
    lab.set_warm_nodes(2);
}

#[test]
fn where_a_placeholder_fills_its_node_preempting_is_intended() {
    let lab = Lab::shared();
    fill_nodes_with_placeholders(&lab);
    let result = probe(&lab, "").finish().exits(0).result();
    assert_has(&result, json!({"intended_path": "preempt", "path": "preempt", "verdict": "healthy"}));
    assert_eq!(lab.starts()[0].path, "preempt");
}

#[test]
fn a_replacement_on_a_node_that_was_warm_already_is_not_waited_for() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.set_warm_nodes(2);
    // The running placeholders must lose their anti-affinity too, and stay apart: only a preference does both.
    let affinity = "/spec/template/spec/affinity/podAntiAffinity";
    let pool = lab.get("Deployment", WARM_NAMESPACE, PLACEHOLDERS).unwrap();
    let term = &pool.pointer(affinity).unwrap()["requiredDuringSchedulingIgnoredDuringExecution"][0];
    let preferred =
        json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}]});
    lab.drop_placeholders();
    lab.patch(
        "Deployment",
        WARM_NAMESPACE,
        PLACEHOLDERS,
        json!([{"op": "replace", "path": affinity, "value": preferred}]),
    );
    lab.set_warm_nodes(2);

    let result = probe(&lab, "--path preempt").finish().exits(0).says("warm already").result();
    assert_eq!((&result["path"], &result["refill_ms"]), (&json!("preempt"), &json!(null)));
}

#[test]
fn growth_is_foreseen_when_the_autoscaler_has_two_targets() {
    let lab = Lab::shared();
    lab.install_autoscaler(guide_autoscaler());
    let targets = "--target=Deployment/spaces-placeholder-gpu,DEPLOYMENT/Spaces-Placeholder-CPU";
    let flag = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/command/3", "value": targets}]);
    lab.patch("Deployment", WARM_NAMESPACE, "spaces-overprovisioning-cpa", flag);
    assert_held(&lab, "--path preempt", "pool-would-grow");
}

#[test]
fn growth_is_foreseen_when_a_system_node_sorts_first() {
    let lab = Lab::shared();
    lab.install_autoscaler(guide_autoscaler());
    // Like AWS's own template, so that the system node is one that a Space may use.
    patch_template(&lab, json!({"defaultNodeSelector": null}));
    assert_eq!(lab.list("Node", "")[0]["metadata"]["name"], SYSTEM_NODE);
    assert_held(&lab, "--path preempt", "pool-would-grow");
}
