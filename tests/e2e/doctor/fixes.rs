//! A printed fix, run as it stands, makes its finding go.

use lab::{
    CLUSTER_QUEUE, COLD_NODE_POOL, LOCAL_QUEUE, Lab, NAMESPACE, NODE_POOL, PLACEHOLDERS, TEMPLATE, TEMPLATE_NAMESPACE,
    WARM_NAMESPACE,
};
use serde_json::json;

use super::doctor;

/// Fixes each of `ids`, which must be all that is wrong.
#[track_caller]
fn cure(lab: &Lab, args: &[&str], ids: &[&str]) {
    let sick = doctor(lab, args);
    let mut found = [sick.ids("error"), sick.ids("warning")].concat();
    found.sort_unstable();
    // Replacing placeholders leaves the pool short for a moment.
    found.retain(|id| *id != "warm-nodes");
    assert_eq!(found, ids, "{:#}", sick.0);
    ids.iter().for_each(|id| sick.apply_fix(lab, id));
    lab.wait_until(&format!("the fixes of {ids:?} to take effect"), || doctor(lab, args).0["status"] == "ok");
}

#[test]
fn fixes_to_pools_queues_and_the_template_work() {
    let lab = Lab::shared();
    let governed = json!({"sagemaker.amazonaws.com/activate-quota": "Enabled", "sagemaker.amazonaws.com/sagemaker-managed-queue": "true"});
    lab.patch("Namespace", "", WARM_NAMESPACE, json!({"metadata": {"labels": governed}}));
    lab.patch("PriorityClass", "", "overprovisioning-placeholder", json!({"globalDefault": true}));
    lab.patch(
        "WorkspaceTemplate",
        TEMPLATE_NAMESPACE,
        TEMPLATE,
        json!({"spec": {"defaultReadinessProbe": null, "defaultIdleShutdown": null}}),
    );
    lab.patch("NodePool", "", NODE_POOL, json!({"spec": {"limits": {"cpu": "96000m"}, "disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized"}}}));
    lab.patch(
        "NodePool",
        "",
        COLD_NODE_POOL,
        json!({"spec": {"limits": null, "template": {"spec": {"taints": null}}}}),
    );
    lab.patch("ClusterQueue", "", CLUSTER_QUEUE, json!({"spec": {"stopPolicy": "Hold"}}));
    lab.wait_until("the queue to stop", || {
        !lab::is_true(&lab.get("LocalQueue", NAMESPACE, LOCAL_QUEUE).unwrap(), "Active")
    });
    let broken = [
        "cold-pool",
        "consolidation",
        "disruption-budgets",
        "idle-shutdown",
        "local-queue",
        "node-expiry",
        "placeholder-namespace",
        "placeholder-priority",
        "pool-limit",
        "readiness-probe",
    ];
    cure(&lab, &[], &broken);
}

#[test]
fn fixes_to_the_placeholders_work() {
    let lab = Lab::shared();
    lab.delays(|delays| *delays = lab::Delays::none());
    lab.patch(
        "WorkspaceTemplate",
        TEMPLATE_NAMESPACE,
        TEMPLATE,
        json!({"spec": {"defaultImage": "example.com/jupyter:2"}}),
    );
    lab.patch(
        "NodePool",
        "",
        NODE_POOL,
        json!([{"op": "add", "path": "/spec/template/spec/requirements/0/values/-", "value": "spot"}]),
    );
    // Paused, so that the pods stay as they are while their template is broken and mended.
    let template = json!({"spec": {"affinity": null, "terminationGracePeriodSeconds": 30}});
    lab.patch("Deployment", WARM_NAMESPACE, PLACEHOLDERS, json!({"spec": {"paused": true, "template": template}}));
    let broken = [
        "disruption-budgets",
        "image-prewarm",
        "node-expiry",
        "placeholder-placement",
        "placeholder-priority",
        "placeholder-size",
        "spot-exposure",
    ];
    cure(&lab, &["--cpu", "47"], &broken);
}
