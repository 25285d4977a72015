//! What makes a pod a placeholder, and a node warm.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::blockage::Blockage;
use super::placement::Placement;
use super::room::Loads;
use crate::objects::{Deployment, Labels, Node, Pod};

pub const DEFAULT_PRIORITY_CLASS: &str = "overprovisioning-placeholder";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PlaceholderRule {
    PriorityClass(String),
    Labels(Labels),
}

impl Default for PlaceholderRule {
    fn default() -> Self {
        Self::PriorityClass(DEFAULT_PRIORITY_CLASS.into())
    }
}

impl PlaceholderRule {
    pub fn matches(&self, pod: &Pod) -> bool {
        match self {
            Self::PriorityClass(name) => pod.spec.priority_class_name.as_ref() == Some(name),
            Self::Labels(labels) => labels.iter().all(|(key, value)| pod.metadata.label(key) == Some(value)),
        }
    }

    pub fn is_made_by(&self, deployment: &Deployment) -> bool {
        self.matches(&deployment.spec.template)
    }
}

/// A node that a Space can use now, with the placeholders that hold it.
pub struct WarmNode<'a> {
    pub node: &'a Node,
    pub placeholders: Vec<&'a Pod>,
}

/// The node that a placeholder holds, unless it is leaving.
pub fn held_node(placeholder: &Pod) -> Option<&str> {
    placeholder.node().filter(|_| !placeholder.metadata.is_deleting() && !placeholder.is_finished())
}

/// The nodes that these placeholders hold in vain, each with what keeps Spaces off it.
pub fn held_in_vain<'a, 'p>(
    placeholders: impl IntoIterator<Item = &'p Pod>,
    nodes: &'a [Node],
    loads: Option<&Loads>,
) -> Vec<(&'a Node, Blockage)> {
    let holders: BTreeMap<&str, &Pod> =
        placeholders.into_iter().filter_map(|pod| Some((held_node(pod)?, pod))).collect();
    let blocked = nodes.iter().filter_map(|node| {
        let name = node.metadata.name.as_str();
        let is_full = loads.and_then(|loads| loads.get(name)?.volume_slots) == Some(0);
        Some((node, Blockage::under(&holders.get(name)?.spec, node).or(is_full.then_some(Blockage::NoVolumeSlot))?))
    });
    blocked.collect()
}

/// The warm nodes among those that `space` can use. One whose placeholder still pulls images is not warm yet.
pub fn warm_nodes<'a>(
    space: Placement<'_>,
    nodes: impl IntoIterator<Item = &'a Node>,
    placeholders: impl IntoIterator<Item = &'a Pod>,
) -> Vec<WarmNode<'a>> {
    let mut by_node: BTreeMap<&str, Vec<&Pod>> = BTreeMap::new();
    for placeholder in placeholders {
        if let Some(node) = held_node(placeholder) {
            by_node.entry(node).or_default().push(placeholder);
        }
    }
    nodes
        .into_iter()
        .filter(|node| node.takes_pods() && space.allows(node))
        .filter_map(|node| Some(WarmNode { node, placeholders: by_node.remove(node.metadata.name.as_str())? }))
        .filter(|warm| warm.placeholders.iter().any(|placeholder| placeholder.is_ready()))
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::PodSpec;
    use crate::testing::from_json;

    #[test]
    fn only_nodes_that_the_space_can_use_are_warm() {
        let ready = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        let node = |name, kind| {
            from_json::<Node>(json!({"metadata": {"name": name, "labels": {"kind": kind}}, "status": ready}))
        };
        let on = |name, status| from_json::<Pod>(json!({"spec": {"nodeName": name}, "status": status}));
        let nodes = [node("warm", "cpu"), node("gpu", "gpu"), node("spare", "cpu"), node("pulling", "cpu")];
        let placeholders = [on("warm", ready.clone()), on("gpu", ready.clone()), on("pulling", json!({}))];
        let space: PodSpec = from_json(json!({"nodeSelector": {"kind": "cpu"}}));
        let warm = warm_nodes((&space).into(), &nodes, &placeholders);
        assert_eq!(warm.iter().map(|warm| &warm.node.metadata.name).collect::<Vec<_>>(), ["warm"]);
    }
}
