//! Questions about the warm pool that several checks ask.

use std::collections::BTreeSet;

use super::{ProbedSpace, Survey};
use crate::objects::{Deployment, Node, Pod, PriorityClass};
use crate::pool::autoscaler::Scaler;
use crate::pool::blockage::Blockage;
use crate::pool::placement::Placement;
use crate::pool::plan::{Plan, PoolName};
use crate::pool::pools::{self, owns};
use crate::pool::resize;
use crate::pool::space_pod::SpacePod;
use crate::pool::warm::{held_in_vain, held_node};
use crate::seen::{Seen, Unread};

/// `namespace/name`.
pub fn title(deployment: &Deployment) -> String {
    PoolName::of(deployment).to_string()
}

impl Survey {
    /// The placeholders' Deployments, for a check that means nothing without one.
    pub fn warm_pool(&self) -> Seen<&[Deployment]> {
        match self.deployments.as_deref()? {
            [] => Err(Unread("no warm pool was found".into())),
            deployments => Ok(deployments),
        }
    }

    /// Its pods that are not on their way out.
    pub fn pods_of(&self, deployment: &Deployment) -> Seen<Vec<&Pod>> {
        let staying =
            self.placeholders.as_ref()?.iter().filter(|pod| !pod.metadata.is_deleting() && !pod.is_finished());
        Ok(staying.filter(|pod| owns(deployment, pod)).collect())
    }

    pub fn nodes_of(&self, deployment: &Deployment) -> Seen<Vec<&Node>> {
        self.nodes_under(self.pods_of(deployment)?)
    }

    /// The nodes that any placeholder holds, ready or not.
    pub fn held_nodes(&self) -> Seen<Vec<&Node>> {
        self.nodes_under(self.placeholders.as_ref()?)
    }

    /// The warm nodes, whatever Space they are for.
    pub fn warm_nodes(&self) -> Seen<Vec<&Node>> {
        let held = self.nodes_under(self.placeholders.as_ref()?.iter().filter(|pod| pod.is_ready()))?;
        let blocked = self.held_in_vain(self.placeholders.as_ref()?)?;
        let blocked: BTreeSet<&String> = blocked.iter().map(|(node, _)| &node.metadata.name).collect();
        Ok(held.into_iter().filter(|node| !blocked.contains(&node.metadata.name)).collect())
    }

    /// The nodes under these placeholders that no Space can use, and why.
    pub fn held_in_vain<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> Seen<Vec<(&Node, Blockage)>> {
        Ok(held_in_vain(pods, self.nodes.as_ref()?, self.loads.as_ref().ok()))
    }

    fn nodes_under<'a>(&self, pods: impl IntoIterator<Item = &'a Pod>) -> Seen<Vec<&Node>> {
        let held: BTreeSet<&str> = pods.into_iter().filter_map(held_node).collect();
        Ok(self.nodes.as_ref()?.iter().filter(|node| held.contains(node.metadata.name.as_str())).collect())
    }

    /// The Deployments that keep nodes warm for this kind of Space.
    pub fn serving(&self, subject: &ProbedSpace) -> Seen<Vec<&Deployment>> {
        self.pools_warming(subject.pod()?)
    }

    pub fn pools_warming(&self, pod: &SpacePod) -> Seen<Vec<&Deployment>> {
        let (nodes, placeholders) = (self.nodes.as_ref()?, self.placeholders.as_ref()?);
        let serves = |pool: &&Deployment| {
            let holds_a_node = self.nodes_of(pool).is_ok_and(|held| !held.is_empty());
            pools::serves(pool, pod.placement(), &pod.requests(), nodes, placeholders)
                && (holds_a_node || self.share_a_node_pool(pod.placement(), pool))
        };
        Ok(self.warm_pool()?.iter().filter(serves).collect())
    }

    /// With no node to look at, the NodePools that the placeholders would get decide.
    fn share_a_node_pool(&self, space: Placement, pool: &Deployment) -> bool {
        let claims = self.node_pools.iter().flatten().map(|node_pool| node_pool.next_claim());
        let theirs: Vec<_> = claims.filter(|claim| pools::placement(pool).could_use(claim)).collect();
        theirs.is_empty() || theirs.iter().any(|claim| space.could_use(claim))
    }

    /// A Workspace cannot name a PriorityClass, so its pod has the default's.
    pub fn space_priority(&self) -> i64 {
        PriorityClass::default_value(self.priority_classes.as_deref().unwrap_or_default())
    }

    pub fn plan_of(&self, deployment: &Deployment) -> Option<&Plan> {
        resize::plan_of(deployment, self.deployments.as_deref().ok()?, &self.config.pool.plans)
    }

    /// Whether its size is a plan's to set, so that no check may question it and no fix change it.
    pub fn is_planned(&self, deployment: &Deployment) -> bool {
        self.plan_of(deployment).is_some() || self.applied_plans.contains_key(&PoolName::of(deployment))
    }

    /// The pools that the settings have a plan for.
    pub fn planned_pools(&self) -> impl Iterator<Item = (&Deployment, &Plan)> {
        self.deployments.iter().flatten().filter_map(|pool| Some((pool, self.plan_of(pool)?)))
    }

    /// The autoscaler that would undo a change to this Deployment's replicas.
    pub fn scaler_of(&self, deployment: &Deployment) -> Option<&Scaler> {
        self.scalers
            .iter()
            .flatten()
            .find(|scaler| scaler.autoscaler.is_running() && scaler.autoscaler.scales(deployment))
    }
}
