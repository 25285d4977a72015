//! A probe is the Space that its template and namespace would give a user.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

/// Of the last probe, as the server stored it.
fn labels_of_probe(lab: &Lab) -> Value {
    let is_create =
        |request: &Request| request.is_write() && request.verb == "create" && request.resource == "workspaces";
    let create = lab.requests_by(CANARY_USER).into_iter().rfind(is_create).unwrap();
    create.response["metadata"]["labels"].clone()
}

#[test]
fn outside_task_governance_a_probe_has_no_queue() {
    let lab = Lab::shared();
    let result = canary(&lab, &format!("run --json -n default --template {TEMPLATE}")).finish().exits(0).result();
    assert_has(&result, json!({"verdict": "healthy", "path": "coexist"}));
    assert_has(&labels_of_probe(&lab), json!({QUEUE_LABEL: null, "app.kubernetes.io/managed-by": "spaces-canary"}));
}

#[test]
fn the_templates_queue_is_kept() {
    let lab = Lab::shared();
    lab.apply(json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue",
        "metadata": {"name": "notebooks", "namespace": NAMESPACE}, "spec": {"clusterQueue": CLUSTER_QUEUE},
    }));
    patch_template(&lab, json!({"baseLabels": [{"key": QUEUE_LABEL, "value": "notebooks"}]}));
    assert_has(
        &probe(&lab, "").finish().exits(0).result(),
        json!({"team_queue": "notebooks", "queue": "spaces-canary"}),
    );
}

#[test]
fn labels_that_the_template_requires_can_be_given() {
    let lab = Lab::shared();
    let required = json!([{"key": "team", "required": true}, {"key": "example.com/cost-centre", "required": true}]);
    patch_template(&lab, json!({"labelRequirements": required}));
    let refused = probe(&lab, "--label team=vision").finish().exits(1);
    assert!(refused.stdout.contains("example.com/cost-centre"), "{}", refused.stdout);

    probe(&lab, "--label team=vision --label example.com/cost-centre=42").finish().exits(0);
    assert_has(&labels_of_probe(&lab), json!({"team": "vision", "example.com/cost-centre": "42"}));
}

#[test]
fn a_result_gives_the_main_image_and_the_whole_pods_requests() {
    let lab = Lab::shared();
    let result = probe(&lab, "").finish().exits(0).result();
    assert_has(&result, json!({"image": IMAGE, "requests": {"cpu": "2100m", "memory": "9Gi"}}));
}

#[test]
fn another_image_can_be_tried() {
    let lab = Lab::shared();
    let result = probe(&lab, "--image example.test/jupyter:next").finish().exits(0).result();
    assert_has(&result, json!({"image": "example.test/jupyter:next"}));
}
