//! The warm pools of a cluster: which there are, what sizes them, and which serve a Space.

use std::collections::BTreeSet;

use super::autoscaler::Autoscaler;
use super::blockage::Blockage;
use super::placement::Placement;
use super::warm::{PlaceholderRule, held_node};
use crate::objects::{Deployment, Node, Pod, Resources};
use crate::seen::{Seen, Unread};

/// A pool is one Deployment of placeholders, or what stands for another controller of them.
#[derive(Clone, Debug)]
pub struct WarmPools {
    pub deployments: Seen<Vec<Deployment>>,
    /// Those that scale one of the pools.
    pub autoscalers: Vec<Autoscaler>,
    /// Where placeholders may be even though no Deployment shows it.
    pub home: Option<String>,
    /// Why only `home` was searched.
    pub unsearched: Option<Unread>,
}

impl WarmPools {
    /// Picks the pools and their autoscalers out of a cluster's Deployments.
    pub fn among(all: Seen<Vec<Deployment>>, rule: &PlaceholderRule) -> Self {
        let autoscalers: Vec<Autoscaler> = all.iter().flatten().filter_map(Autoscaler::read).collect();
        let deployments = all.map(|all| Vec::from_iter(all.into_iter().filter(|found| rule.is_made_by(found))));
        let scales_a_pool = |autoscaler: &Autoscaler| deployments.iter().flatten().any(|pool| autoscaler.scales(pool));
        let autoscalers = autoscalers.into_iter().filter(scales_a_pool).collect();
        Self { deployments, autoscalers, home: None, unsearched: None }
    }

    /// Where the placeholders are that could share a node with `space`, or with any Space.
    pub fn namespaces(&self, space: Option<Placement>) -> BTreeSet<&str> {
        let all = || self.deployments.iter().flatten();
        let near = all().filter(|pool| space.is_none_or(|space| space.could_meet(&placement(pool))));
        let mut namespaces: BTreeSet<&str> = near.map(|pool| pool.metadata.namespace.as_str()).collect();
        if namespaces.is_empty() {
            // A list that holds none for this Space is what proves `spare`.
            namespaces.extend(self.home.as_deref().or(all().next().map(|pool| pool.metadata.namespace.as_str())));
        }
        namespaces
    }

    /// Why a pool may have an autoscaler that we do not know of.
    pub fn hidden_autoscaler(&self) -> Option<&Unread> {
        let is_scaled = |pool| self.autoscalers.iter().any(|autoscaler| autoscaler.scales(pool));
        match &self.deployments {
            Err(unread) => Some(unread),
            Ok(pools) if !pools.is_empty() && pools.iter().all(is_scaled) => None,
            Ok(_) => self.unsearched.as_ref(),
        }
    }
}

pub fn placement(pool: &Deployment) -> Placement<'_> {
    (&pool.spec.template.spec).into()
}

/// Whether its placeholders refuse to share a node.
pub fn is_one_a_node(pool: &Deployment) -> bool {
    let mut pod = pool.spec.template.clone();
    pod.metadata.namespace.clone_from(&pool.metadata.namespace);
    placement(pool).repels(&pool.metadata.namespace, &pod)
}

/// Labels can be shared between Deployments; the name that a ReplicaSet gives its pods cannot.
pub fn owns(pool: &Deployment, pod: &Pod) -> bool {
    const LONGEST_PREFIX: usize = 58;
    if let Some(kind) = &pool.other_kind {
        let is_its = pod.metadata.controller().is_some_and(|it| it.kind == *kind && it.name == pool.metadata.name);
        return is_its && pod.metadata.namespace == pool.metadata.namespace;
    }
    let hash = pod.metadata.label("pod-template-hash").unwrap_or_default();
    let prefix: String = format!("{}-{hash}-", pool.metadata.name).chars().take(LONGEST_PREFIX).collect();
    pod.metadata.namespace == pool.metadata.namespace && pod.metadata.name.starts_with(&prefix)
}

/// Whether a pod that asks for `requests` could run on this node if it were empty and large enough.
pub fn suits(space: Placement, requests: &Resources, node: &Node) -> bool {
    let is_offered = |name: &String| node.status.allocatable.get(name).millis > 0;
    space.allows(node) && requests.clone().asked().0.keys().all(is_offered)
}

/// What a pod asks for that a plugin must offer, such as a GPU, and of which this node offers too few.
pub fn missing_devices(requests: &Resources, node: &Node) -> Vec<String> {
    let devices = requests.0.iter().filter(|(name, _)| name.contains('/') || name.starts_with("hugepages-"));
    devices.filter(|(name, asked)| node.status.allocatable.get(name) < **asked).map(|(name, _)| name.clone()).collect()
}

/// Whether the node is of the kind that the pool holds. It costs from its launch until it is gone, so the taints that
/// it has while it starts or stops do not matter.
pub fn is_paid_for(pool: &Deployment, mut node: Node) -> bool {
    const PASSING: [&str; 4] =
        ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/", "ebs.csi.aws.com/"];
    node.spec.taints.retain(|taint| !PASSING.iter().any(|prefix| taint.key.starts_with(prefix)));
    placement(pool).allows(&node)
}

/// Whether the pool keeps nodes warm for `space`: by the nodes that it holds, or else by the two placements.
pub fn serves<'a>(
    pool: &Deployment,
    space: Placement,
    requests: &Resources,
    nodes: impl IntoIterator<Item = &'a Node>,
    placeholders: impl IntoIterator<Item = &'a Pod>,
) -> bool {
    let held: BTreeSet<&str> = placeholders.into_iter().filter(|pod| owns(pool, pod)).filter_map(held_node).collect();
    let mut held: Vec<&Node> = nodes.into_iter().filter(|node| held.contains(node.metadata.name.as_str())).collect();
    // A node that is closed to every Space says nothing of which ones the pool is for.
    held.retain(|node| Blockage::under(&pool.spec.template.spec, node).is_none());
    if held.is_empty() {
        return space.could_meet(&placement(pool));
    }
    held.iter().any(|node| suits(space, requests, node))
}

/// Whether a placeholder is meant to fill its node, so that a Space that asks for `need` preempts by design.
///
/// `room` is what DaemonSets leave of the node. A placeholder that leaves no room but takes under three quarters of
/// it is a mistake, and not this.
pub fn fills_its_node(placeholder: &Resources, room: &Resources, need: &Resources) -> bool {
    let takes_most = |name: &String| placeholder.get(name).millis * 4 >= room.get(name).millis * 3;
    room.holds(need) > 0
        && room.clone().minus(placeholder).holds(need) == 0
        && need.clone().asked().0.keys().any(takes_most)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::pool::placement::is_in;
    use crate::pool::space_pod::SpacePod;
    use crate::testing::from_json;

    fn pool(kind: &str, replicas: usize) -> Deployment {
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [is_in("kind", kind)]}]});
        let spec = json!({
            "priorityClassName": "overprovisioning-placeholder",
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        });
        from_json(json!({
            "metadata": {"name": kind, "namespace": format!("{kind}-pool")},
            "spec": {"replicas": replicas, "template": {"spec": spec}},
        }))
    }

    fn space(selector: Value) -> SpacePod {
        SpacePod::new(from_json(json!({"nodeSelector": selector})), Default::default())
    }

    #[test]
    fn a_pool_with_no_nodes_serves_the_spaces_that_could_share_one() {
        let cpu = space(json!({"kind": "cpu"}));
        assert_eq!(
            ["cpu", "gpu"].map(|kind| serves(&pool(kind, 0), cpu.placement(), &cpu.requests(), [], [])),
            [true, false]
        );
    }

    #[test]
    fn placeholders_are_looked_for_wherever_they_could_share_a_node() {
        let pools = WarmPools::among(Ok(vec![pool("cpu", 2), pool("gpu", 2)]), &PlaceholderRule::default());
        let looked_in = |selector| Vec::from_iter(pools.namespaces(Some(space(selector).placement()))).join(" ");
        assert_eq!(looked_in(json!({"kind": "gpu"})), "gpu-pool");
        assert_eq!(looked_in(json!({})), "cpu-pool gpu-pool");
    }

    #[test]
    fn a_node_is_paid_for_while_it_comes_and_goes_but_not_if_it_is_kept_for_others() {
        let with_taint = |key| {
            let spec = json!({"taints": [{"key": key, "effect": "NoSchedule"}]});
            is_paid_for(&pool("cpu", 0), from_json(json!({"metadata": {"labels": {"kind": "cpu"}}, "spec": spec})))
        };
        let taints = ["node.kubernetes.io/not-ready", "karpenter.sh/disrupted", "spaces-canary/cold"];
        assert_eq!(taints.map(with_taint), [true, true, false]);
    }

    #[test]
    fn only_a_placeholder_of_most_of_a_node_is_preempted_by_design() {
        let cpus = |n: u32| from_json::<Resources>(json!({"cpu": n}));
        let by_design = |placeholder, space| fills_its_node(&cpus(placeholder), &cpus(47), &cpus(space));
        assert!(by_design(46, 2));
        assert!(!by_design(44, 2), "there is room beside it");
        assert!(!by_design(2, 46), "the Space is the large one");
        assert!(!by_design(46, 48), "evicting it would not help");
    }
}
