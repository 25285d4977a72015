//! What the next node of a NodePool will be like, and whether an autoscaler would keep it.

use super::autoscaler::{Autoscaler, Linear};
use crate::objects::{INSTANCE_TYPE, Labels, NODE_POOL, Node, NodePool, Quantity, Resources};

/// More CPUs than any instance has, for a node whose size nothing shows.
const ANY_SIZE: Quantity = Quantity { millis: 1_024_000 };

#[derive(Clone, Debug)]
pub struct NextNode {
    /// With the first of any choice.
    pub labels: Labels,
    /// The capacities that it may have, fewest CPUs first. Empty if nothing shows any.
    pub sizes: Vec<Resources>,
}

impl NextNode {
    /// Judged by the pool's present nodes and by nodes of its types, or else by the names of those types.
    pub fn of<'a>(pool: &NodePool, nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        let (claim, types) = (pool.next_claim(), pool.spec.template.spec.allowed(INSTANCE_TYPE).unwrap_or_default());
        let is_sibling = |node: &Node| node.metadata.label(NODE_POOL) == Some(&pool.metadata.name);
        let is_of_its_types = |node: &Node| types.iter().any(|name| node.metadata.label(INSTANCE_TYPE) == Some(name));
        let alike: Vec<&Node> = nodes.into_iter().filter(|node| is_sibling(node) || is_of_its_types(node)).collect();

        let listed = claim.spec.requirements.iter().filter(|rule| rule.operator == "In");
        let mut labels: Labels =
            listed.filter_map(|rule| Some((rule.key.clone(), rule.values.as_ref()?.first()?.clone()))).collect();
        if let Some(sibling) = alike.iter().find(|node| is_sibling(node)) {
            labels.extend(sibling.metadata.labels.clone());
        }
        labels.extend(claim.metadata.labels);

        let mut sizes: Vec<Resources> = alike.into_iter().map(capacity).filter(|size| !size.is_empty()).collect();
        if sizes.is_empty() {
            let cpus = types.iter().filter_map(|name| vcpus(name));
            sizes.extend(cpus.map(|cpus| Resources([("cpu".into(), Quantity::whole(cpus.into()))].into())));
        }
        sizes.sort_by_key(|size| size.get("cpu"));
        Self { labels, sizes }
    }

    /// Another like this one, for when the NodePools are out of sight.
    pub fn like(node: &Node) -> Self {
        Self { labels: node.metadata.labels.clone(), sizes: vec![capacity(node)] }
    }

    /// The replicas before and after so many `launches` join `nodes`, if at their largest they earn more placeholders.
    pub fn growth(
        &self,
        launches: usize,
        autoscaler: &Autoscaler,
        linear: &Linear,
        nodes: &[Node],
    ) -> Option<(usize, usize)> {
        let largest = self.sizes.last().map_or(ANY_SIZE, |size| size.get("cpu"));
        let now = linear.size(nodes.iter().filter(|node| autoscaler.counts(&node.metadata.labels)));
        let mut sizes = std::iter::successors(Some(now), |size| Some(size.with_node_of(largest.millis))).take(launches);
        sizes.find_map(|size| linear.growth(size, largest.millis)).filter(|_| autoscaler.counts(&self.labels))
    }
}

fn capacity(node: &Node) -> Resources {
    node.status.capacity.clone().at_least(&node.status.allocatable)
}

/// EC2's sizes: `large` is 2 vCPUs, and each `xlarge` is 4.
pub fn vcpus(instance_type: &str) -> Option<u32> {
    match instance_type.rsplit('.').next()? {
        "large" => Some(2),
        "xlarge" => Some(4),
        size => size.strip_suffix("xlarge")?.parse::<u32>().ok()?.checked_mul(4),
    }
}
