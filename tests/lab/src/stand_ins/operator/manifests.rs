//! The objects that the operator makes for a Workspace.

use serde_json::{Value, json};

use super::access;
use crate::kubernetes::object::{Object, extend, owned_by};
use crate::names::WORKSPACE_LABEL;

pub fn name_of(workspace: &Value, kind: &str) -> String {
    let suffix = match kind {
        "PersistentVolumeClaim" => "-pvc",
        "Service" => "-service",
        _ => "",
    };
    format!("workspace-{}{suffix}", workspace.name())
}

/// In order, each with what the operator calls it and the reason that its failure gives.
pub fn all(workspace: &Value, strategy: &Value) -> Vec<(&'static str, &'static str, Value)> {
    let storage = &workspace["spec"]["storage"];
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": storage["storageClassName"], "resources": {"requests": {"storage": storage["size"]}}});
    let service = json!({"selector": selector(workspace), "ports": [{"name": "http", "port": 8888}]});
    let mut all = Vec::new();
    if storage.is_object() {
        all.push(("PVC", "ComputeError", object(workspace, "v1", "PersistentVolumeClaim", claim)));
    }
    all.push(("deployment", "ComputeError", deployment(workspace, strategy)));
    all.push(("service", "ServiceError", object(workspace, "v1", "Service", service)));
    all
}

fn selector(workspace: &Value) -> Value {
    json!({"app": "jupyter", "workspace.jupyter.org/component": "workspace", WORKSPACE_LABEL: workspace.name()})
}

fn object(workspace: &Value, api_version: &str, kind: &str, spec: Value) -> Value {
    json!({
        "apiVersion": api_version, "kind": kind, "spec": spec,
        "metadata": {"name": name_of(workspace, kind), "namespace": workspace.namespace(), "labels": selector(workspace), "ownerReferences": owned_by(workspace, true)},
    })
}

/// The operator's own default fills in for absent requests, even beside limits.
fn resources(workspace: &Value) -> Value {
    let least = json!({"cpu": "100m", "memory": "128Mi"});
    let mut resources = workspace["spec"]["resources"].clone();
    if resources.is_null() {
        resources["limits"] = least.clone();
    }
    if resources["requests"].is_null() {
        resources["requests"] = least;
    }
    resources
}

fn deployment(workspace: &Value, strategy: &Value) -> Value {
    let spec = &workspace["spec"];
    let mut metadata = json!({"labels": selector(workspace), "annotations": workspace["metadata"]["annotations"]});
    extend(&mut metadata["labels"], &workspace["metadata"]["labels"]);
    let mut pod = json!({"containers": [{
        "name": "workspace", "image": spec["image"], "env": spec["env"], "resources": resources(workspace),
        "readinessProbe": spec["readinessProbe"], "ports": [{"name": "http", "containerPort": 8888}],
    }]});
    for field in ["nodeSelector", "affinity", "tolerations", "serviceAccountName", "initContainers"] {
        pod[field] = spec[field].clone();
    }
    let home = spec["storage"].is_object().then(|| {
        let path = spec["storage"]["mountPath"].as_str().unwrap_or("/home/jovyan");
        json!({"name": "workspace-storage", "persistentVolumeClaimName": name_of(workspace, "PersistentVolumeClaim"), "mountPath": path})
    });
    let volumes = || home.iter().chain(spec.items("/volumes"));
    pod["volumes"] = volumes()
        .map(|it| json!({"name": it["name"], "persistentVolumeClaim": {"claimName": it["persistentVolumeClaimName"]}}))
        .collect();
    pod["containers"][0]["volumeMounts"] =
        volumes().map(|it| json!({"name": it["name"], "mountPath": it["mountPath"]})).collect();
    access::modify(&mut pod, strategy);
    let spec = json!({"replicas": 1, "strategy": {"type": "Recreate"}, "selector": {"matchLabels": selector(workspace)}, "template": {"metadata": metadata, "spec": pod}});
    let mut deployment = object(workspace, "apps/v1", "Deployment", spec);
    extend(&mut deployment["metadata"], &metadata);
    deployment
}
