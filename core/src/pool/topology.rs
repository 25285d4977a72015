//! Room as Kueue's topology-aware scheduling counts it.
//!
//! It admits a pod only onto a node that is there and has room, and a placeholder is room taken.
//! See Kueue's pkg/cache/scheduler/tas_flavor_snapshot.go.

use super::placement::Placement;
use super::room::{Loads, Room};
use super::team_queue::TeamQueue;
use crate::objects::{HOSTNAME, Node, Pod, ResourceFlavor, Topology};

pub struct TopologyRoom<'a> {
    pub nodes: Vec<&'a Node>,
    /// A node with no load here is not counted on.
    pub loads: &'a Loads,
    /// Pods that are not bound yet. Those that Kueue has given a node take room there.
    pub unbound: &'a [Pod],
    /// `None` if they are out of sight. Any node is then taken to be in its flavor's.
    pub topologies: Option<&'a [Topology]>,
}

impl TopologyRoom<'_> {
    /// How many Spaces Kueue could place on the `wanted` nodes with nothing evicted, in any flavor of the queue.
    pub fn spaces(&self, team: &TeamQueue, wanted: impl Fn(&Node) -> bool) -> usize {
        let flavors: Vec<&ResourceFlavor> = team.usable_flavors().collect();
        let is_offered = |node| flavors.iter().any(|flavor| self.offers(flavor, team.pod.placement(), node));
        let usable = self.nodes.iter().filter(|node| wanted(node) && is_offered(node));
        let rooms = usable.filter_map(|node| {
            let mut load = self.loads.get(&node.metadata.name)?.clone();
            let host = node.metadata.label(HOSTNAME).unwrap_or(&node.metadata.name);
            for pod in self.unbound.iter().filter(|pod| pod.assigned_node() == Some(host)) {
                load.others = load.others.plus(&pod.spec.requests());
            }
            let room = Room::on(node, &load, &team.need);
            Some(if team.pod.space.storage.is_some() { room.with_volumes(&load) } else { room })
        });
        rooms.sum::<Room>().free
    }

    /// A node that lacks the label of any level is outside the topology.
    fn offers(&self, flavor: &ResourceFlavor, space: Placement, node: &Node) -> bool {
        let is_the_flavors = |topology: &&Topology| flavor.spec.topology_name.as_ref() == Some(&topology.metadata.name);
        let holds_node = |topology: &Topology| {
            topology.spec.levels.iter().all(|level| node.metadata.label(&level.node_label).is_some())
        };
        node.takes_pods()
            && space.in_flavor(&flavor.spec).allows(node)
            && self.topologies.is_none_or(|all| all.iter().find(is_the_flavors).is_some_and(holds_node))
    }
}
