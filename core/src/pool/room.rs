//! How many more Spaces a node can take.

use std::collections::BTreeMap;

use super::warm::PlaceholderRule;
use crate::objects::{CSINode, Node, Pod, Resources, Workspace};

/// What the pods on one node have reserved.
#[derive(Clone, Debug, Default)]
pub struct Load {
    pub placeholders: Resources,
    pub others: Resources,
    /// The part of `others` that DaemonSets take, which no Space can ever have.
    pub daemons: Resources,
    /// How many of the others are Spaces.
    pub spaces: usize,
    /// How many of those have a volume of their own.
    volumes: usize,
    /// How many more volumes the node takes. `None` if it has no limit, or that was not read.
    pub volume_slots: Option<usize>,
    /// The others by their priority with the scheduler: their sum, and the name of one.
    by_priority: BTreeMap<i64, (Resources, String)>,
}

/// By node name.
pub type Loads = BTreeMap<String, Load>;

/// Once every pod has been added. `driver` is that of the Spaces' volumes.
pub fn count_volume_slots(loads: &mut Loads, nodes: &[Node], limits: &[CSINode], driver: &str) {
    let limits: BTreeMap<&String, &CSINode> = limits.iter().map(|limit| (&limit.metadata.name, limit)).collect();
    for (node, limit) in nodes.iter().filter_map(|node| Some((node, limits.get(&node.metadata.name)?))) {
        let load = loads.entry(node.metadata.name.clone()).or_default();
        load.volume_slots = limit.free_slots(driver, node, load.volumes);
    }
}

impl Load {
    pub fn add(&mut self, pod: &Pod, rule: &PlaceholderRule) {
        if pod.is_finished() {
            return;
        }
        let requests = pod.spec.requests();
        let add_to = |sum: &mut Resources| *sum = std::mem::take(sum).plus(&requests);
        if rule.matches(pod) {
            return add_to(&mut self.placeholders);
        }
        add_to(&mut self.others);
        if pod.is_of_daemon_set() {
            add_to(&mut self.daemons);
        }
        self.spaces += usize::from(pod.workspace().is_some());
        let own_claim = pod.workspace().map(Workspace::volume_claim_name);
        self.volumes += usize::from(pod.spec.volume_claims().any(|claim| own_claim.as_deref() == Some(claim)));
        let name = || format!("{}/{}", pod.metadata.namespace, pod.metadata.name);
        let priority = pod.spec.priority.unwrap_or(0);
        add_to(&mut self.by_priority.entry(priority).or_insert_with(|| (Resources::default(), name())).0);
    }

    /// A pod, other than a placeholder, whose eviction would give a pod of `priority` the room that it needs.
    pub fn victim(&self, node: &Node, need: &Resources, priority: i64) -> Option<&str> {
        let lower = || self.by_priority.range(..priority).map(|(_, pods)| pods);
        let left = node.status.allocatable.clone().minus(&self.others);
        let freed = lower().fold(left, |room, (requests, _)| room.plus(requests));
        lower().next().filter(|_| freed.holds(need) > 0).map(|(_, name)| name.as_str())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Room {
    /// Spaces that fit with nothing evicted.
    pub free: usize,
    /// Further Spaces that fit once the placeholders are evicted.
    pub by_eviction: usize,
}

impl Room {
    /// `need` is one Space's requests, with its pod slot.
    pub fn on(node: &Node, load: &Load, need: &Resources) -> Self {
        let without_placeholders = node.status.allocatable.clone().minus(&load.others);
        let free = without_placeholders.clone().minus(&load.placeholders).holds(need);
        Self { free, by_eviction: without_placeholders.holds(need).saturating_sub(free) }
    }

    /// For Spaces that each need one of the node's slots for volumes.
    pub fn with_volumes(self, load: &Load) -> Self {
        let slots = load.volume_slots.unwrap_or(usize::MAX);
        let free = self.free.min(slots);
        Self { free, by_eviction: self.by_eviction.min(slots - free) }
    }

    pub fn total(self) -> usize {
        self.free.saturating_add(self.by_eviction)
    }
}

impl std::iter::Sum for Room {
    fn sum<I: Iterator<Item = Self>>(rooms: I) -> Self {
        rooms.fold(Self::default(), |sum, room| Self {
            free: sum.free.saturating_add(room.free),
            by_eviction: sum.by_eviction.saturating_add(room.by_eviction),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    #[test]
    fn the_scarcest_resource_decides_and_finished_pods_take_none() {
        let node: Node =
            from_json(json!({"status": {"allocatable": {"cpu": "47810m", "memory": "184Gi", "pods": 234}}}));
        let mut load = Load::default();
        for (class, cpu, phase) in
            [("overprovisioning-placeholder", 20, "Running"), ("", 6, "Running"), ("", 40, "Succeeded")]
        {
            let spec = json!({"priorityClassName": class, "containers": [{"resources": {"requests": {"cpu": cpu}}}]});
            load.add(&from_json(json!({"spec": spec, "status": {"phase": phase}})), &PlaceholderRule::default());
        }
        let room = |need| Room::on(&node, &load, &from_json(need));
        assert_eq!(room(json!({"cpu": 10, "memory": "8Gi"})), Room { free: 2, by_eviction: 2 });
        assert_eq!(room(json!({"cpu": 1, "memory": "90Gi"})), Room { free: 2, by_eviction: 0 });
        assert_eq!(room(json!({"cpu": 1, "nvidia.com/gpu": 1})).total(), 0);
    }
}
