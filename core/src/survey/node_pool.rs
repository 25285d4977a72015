//! Which NodePools matter, how large their nodes are, and how many more they may launch.

use std::time::Duration;

use super::{ProbedSpace, Survey};
use crate::objects::{Deployment, INSTANCE_TYPE, NodePool, Quantity, Resources};
use crate::pool::next_node::{NextNode, vcpus};
use crate::pool::placement::Placement;
use crate::pool::space_pod::SpacePod;
use crate::seen::{Seen, Unread};

/// An empty node that stays for less than this is not worth a warning.
pub const LONG_STAY: Duration = Duration::from_secs(3_600);

/// How many more nodes a NodePool's limits allow.
#[derive(Debug, PartialEq)]
pub enum Headroom {
    Unlimited,
    /// With the resource whose limit binds first.
    Nodes(usize, String),
    /// No limit is used up, but nothing shows how large a node would be.
    Unsized,
}

impl Survey {
    /// The pools that launch nodes for the placeholders or for a probed Space, or the one that is named.
    pub fn spaces_pools(&self) -> Seen<Vec<&NodePool>> {
        let pools = self.node_pools.as_ref()?.iter();
        if let Some(name) = &self.config.warm_pool.node_pool {
            let named: Vec<_> = pools.filter(|pool| pool.metadata.name == *name).collect();
            return Some(named)
                .filter(|named| !named.is_empty())
                .ok_or_else(|| Unread(format!("there is no NodePool {name}")));
        }
        let placeholders =
            self.deployments.iter().flatten().map(|deployment| Placement::from(&deployment.spec.template.spec));
        let spaces = self.subjects.iter().filter_map(|subject| subject.pod().ok()).map(SpacePod::placement);
        let users: Vec<Placement> = placeholders.chain(spaces).collect();
        let used = pools
            .filter(|pool| !self.is_cold_pool(pool) && users.iter().any(|user| user.could_use(&pool.next_claim())));
        let used: Vec<_> = used.collect();
        Some(used)
            .filter(|used| !used.is_empty())
            .ok_or_else(|| Unread("no NodePool was found for these Spaces".into()))
    }

    /// The pools that Karpenter would consider for this Space.
    pub fn pools_for(&self, pod: &SpacePod) -> Seen<Vec<&NodePool>> {
        self.pools_serving(pod.placement())
    }

    /// The same for a Deployment's placeholders.
    pub fn pools_of(&self, deployment: &Deployment) -> Seen<Vec<&NodePool>> {
        self.pools_serving((&deployment.spec.template.spec).into())
    }

    fn pools_serving(&self, placement: Placement) -> Seen<Vec<&NodePool>> {
        Ok(self.node_pools.as_ref()?.iter().filter(|pool| placement.could_use(&pool.next_claim())).collect())
    }

    /// Of the nodes that this Space could land on. `None` if none is ever removed, or nothing shows it.
    pub fn longest_empty_stay(&self, subject: &ProbedSpace) -> Option<Duration> {
        self.pools_for(subject.pod().ok()?).ok()?.into_iter().filter_map(NodePool::consolidate_after).max()
    }

    pub fn pool_named(&self, name: &str) -> Seen<Option<&NodePool>> {
        Ok(self.node_pools.as_ref()?.iter().find(|pool| pool.metadata.name == name))
    }

    fn is_cold_pool(&self, pool: &NodePool) -> bool {
        self.subjects.iter().any(|subject| subject.probe.cold_node_pool == pool.metadata.name)
    }

    pub fn next_node(&self, pool: &NodePool) -> NextNode {
        NextNode::of(pool, self.nodes.iter().flatten())
    }

    /// The least that the pool's next node may have, which is what a limit must leave room for.
    pub fn node_size(&self, pool: &NodePool) -> Option<Resources> {
        self.next_node(pool).sizes.into_iter().next()
    }

    pub fn headroom(&self, pool: &NodePool) -> Headroom {
        let mut size = self.node_size(pool).unwrap_or_default();
        size.0.insert("nodes".into(), Quantity::whole(1));
        let by_limit = pool.spec.limits.0.iter().filter_map(|(name, limit)| {
            let left = (limit.millis - pool.status.resources.get(name).millis).max(0);
            let nodes = match size.get(name).millis {
                each if each > 0 => usize::try_from(left / each).unwrap_or(usize::MAX),
                // A limit of no GPUs does not bind nodes that have none.
                _ if left == 0 && ["cpu", "memory"].contains(&name.as_str()) => 0,
                _ => return None,
            };
            Some((nodes, name.clone()))
        });
        match by_limit.min() {
            Some((nodes, resource)) => Headroom::Nodes(nodes, resource),
            None if pool.spec.limits.is_empty() || size.0.contains_key("memory") => Headroom::Unlimited,
            None => Headroom::Unsized,
        }
    }
}

/// Whether the names of its instance types show that none has the CPUs, some of which the kubelet keeps.
pub fn is_too_small(pool: &NodePool, need: &Resources) -> bool {
    let lacks_cpus = |name: &String| vcpus(name).is_some_and(|cpus| Quantity::whole(cpus.into()) <= need.get("cpu"));
    pool.spec.template.spec.allowed(INSTANCE_TYPE).is_some_and(|types| types.iter().all(lacks_cpus))
}
