//! What HyperPod adds to a Space: sidecars, labels, its own templates, and topology-aware scheduling.

use serde_json::json;

use super::world::healthy;
use super::{finds, passes, says};
use crate::doctor::Severity::Warning;
use crate::doctor::forecast::Next;
use crate::doctor::{Diagnosis, Forecast};
use crate::objects::ZONE;
use crate::survey::{Survey, Template};
use crate::testing::from_json;

fn add_sidecar(s: &mut Survey) {
    let sidecar = json!({"name": "ssm", "image": "ssm-agent:1", "resources": {"requests": {"cpu": "1"}}});
    let changes = json!({"podModifications": {"additionalContainers": [sidecar]}});
    s.space_pod().add_strategy(from_json(json!({"spec": {"deploymentModifications": changes}})));
}

fn add_topology(s: &mut Survey) {
    s.kueue.flavors = Ok(from_json(json!([{"metadata": {"name": "any"}, "spec": {"topologyName": "zones"}}])));
    s.kueue.topologies =
        Ok(from_json(json!([{"metadata": {"name": "zones"}, "spec": {"levels": [{"nodeLabel": ZONE}]}}])));
}

fn forecast(change: impl FnOnce(&mut Survey)) -> (Option<usize>, Option<usize>, Next) {
    let mut survey = healthy();
    change(&mut survey);
    let Forecast { coexist, preempt, next, .. } = Diagnosis::of(&survey).forecasts.remove(0);
    (coexist, preempt, next)
}

#[test]
fn a_sidecar_needs_its_image_and_its_room() {
    says(&finds("image-prewarm", Warning, add_sidecar), "does not pull ssm-agent:1");
    assert_eq!(forecast(add_sidecar), (Some(30), Some(0), Next::Cold));
}

#[test]
fn a_template_of_aws_is_copied_and_never_patched() {
    let found = finds("readiness-probe", Warning, |s| {
        s.space().readiness_probe = None;
        if let Ok(Template::Found { is_managed, .. }) = &mut s.subjects[0].template {
            *is_managed = true;
        }
    });
    says(&found, "Save a copy under a new name");
    assert!(!found.contains("patch"), "{found}");
}

#[test]
fn a_namespace_without_governance_needs_no_queue() {
    let no_queue = |s: &mut Survey| {
        s.space_pod().queue = None;
        s.subjects[0].local_queue = Ok(None);
    };
    says(&passes("local-queue", no_queue), "go through no queue");
    assert_eq!(forecast(no_queue), forecast(|_| ()));
}

#[test]
fn under_a_topology_placeholders_only_take_room() {
    says(&finds("topology", Warning, add_topology), "placeholders only take room");
    assert_eq!(forecast(|_| ()), (Some(44), Some(2), Next::Cold));
    assert_eq!(forecast(add_topology), (Some(44), Some(0), Next::NoTopologyFit));
    let outside = |s: &mut Survey| {
        add_topology(s);
        s.nodes.as_mut().unwrap()[0].metadata.labels.remove(ZONE);
    };
    assert_eq!(forecast(outside).0, Some(22));
}
