//! The change to a pool's Deployment that keeps a placeholder in each of some zones.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};
use serde_json::{Value, json};

use crate::objects::{Deployment, PodSpec, ZONE};

/// Tells one revision's pods from another's.
const REVISION: &str = "pod-template-hash";

pub type Zones<'a> = BTreeSet<&'a str>;

/// A strategic merge. A plain spread constraint is not enough, and each part here closes one way around it:
///
/// - Without `minDomains` the scheduler knows only the zones that have a node now.
/// - Without `matchLabelKeys` the pods that a rollout is about to remove count, and the new ones all avoid their zone.
/// - Without the affinity Karpenter spreads over all its zones, and may pick any that are empty.
/// - With a surge, each new pod needs a new node, which a NodePool at its limit never gives.
pub fn patch(deployment: &Deployment, zones: &Zones) -> Value {
    let pod = &deployment.spec.template;
    let spread = json!({
        "topologyKey": ZONE,
        "maxSkew": 1,
        "minDomains": zones.len(),
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": pod.metadata.labels},
        "matchLabelKeys": [REVISION],
    });
    let required = held_to(&pod.spec, zones);
    let mut spec = json!({
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
        "topologySpreadConstraints": [spread],
    });
    if pod.spec.node_selector.contains_key(ZONE) {
        spec["nodeSelector"] = json!({ZONE: null});
    }
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    json!({"spec": {"strategy": strategy, "template": {"spec": spec}}})
}

/// Whether [`patch`] would replace no pod.
pub fn is_in_place(pod: &PodSpec, zones: &Zones) -> bool {
    let is_spread = pod.topology_spread_constraints.iter().any(|spread| {
        spread.topology_key == ZONE
            && spread.max_skew == 1
            && spread.min_domains == i32::try_from(zones.len()).ok()
            && spread.when_unsatisfiable == "DoNotSchedule"
            && spread.match_label_keys.iter().flatten().any(|key| key == REVISION)
    });
    is_spread && required(pod) == Some(&held_to(pod, zones)) && !pod.node_selector.contains_key(ZONE)
}

/// The pod as [`patch`] would place it.
pub fn moved(pod: &PodSpec, zones: &Zones) -> PodSpec {
    let mut moved = pod.clone();
    moved.node_selector.remove(ZONE);
    let node_affinity = moved.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    node_affinity.required_during_scheduling_ignored_during_execution = Some(held_to(pod, zones));
    moved
}

fn required(pod: &PodSpec) -> Option<&NodeSelector> {
    pod.affinity.as_ref()?.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
}

/// The pod's required node affinity, with these zones in place of any that it names.
fn held_to(pod: &PodSpec, zones: &Zones) -> NodeSelector {
    let values = Some(zones.iter().map(ToString::to_string).collect());
    let in_zones = NodeSelectorRequirement { key: ZONE.into(), operator: "In".into(), values };
    let any_node = NodeSelector { node_selector_terms: vec![NodeSelectorTerm::default()] };
    let mut selector = required(pod).cloned().unwrap_or(any_node);
    for term in &mut selector.node_selector_terms {
        let rules = term.match_expressions.get_or_insert_default();
        rules.retain(|rule| rule.key != ZONE);
        rules.push(in_zones.clone());
    }
    selector
}
