//! The gate `would-evict`, for what a queue of the probe's own cannot rule out: it still takes room on a node.

use std::collections::BTreeSet;

use super::GateAnswer;
use crate::objects::{FlavorSpec, Node, PriorityClass, ResourceFlavor, Workload};
use crate::pool::placement::Placement;
use crate::pool::pools::suits;
use crate::pool::queues::Queues;
use crate::pool::room::{Loads, Room};
use crate::pool::space_pod::SpacePod;
use crate::seen::{Seen, Unread};
use crate::startup::{Cause, Code};

/// Whether so many `spaces` fit on these nodes once placeholders, and nobody else, are evicted.
pub fn fits(pod: &SpacePod, spaces: usize, nodes: &[&Node], loads: &Loads) -> bool {
    let need = pod.worst_requests();
    let usable = nodes.iter().filter(|node| pod.placement().allows(node));
    let rooms = usable.filter_map(|node| Some(Room::on(node, loads.get(&node.metadata.name)?, &need)));
    rooms.sum::<Room>().total() >= spaces
}

/// With no other room, the scheduler evicts any pod of a lower priority before a node is launched.
pub fn by_scheduler(
    pod: &SpacePod,
    spaces: usize,
    nodes: &[&Node],
    loads: Seen<&Loads>,
    pod_classes: &Seen<Vec<PriorityClass>>,
) -> GateAnswer {
    GateAnswer::of(Code::WouldEvict, || {
        let loads = loads?;
        if fits(pod, spaces, nodes, loads) {
            return Ok(None);
        }
        let (need, priority) = (pod.requests(), pod.scheduler_priority(pod_classes.as_ref()?));
        let mut usable = nodes.iter().filter(|node| pod.placement().allows(node));
        let victim = usable.find_map(|node| loads.get(&node.metadata.name)?.victim(node, &need, priority));
        Ok(victim.map(|victim| {
            Cause::new(
                Code::WouldEvict,
                format!(
                    "The nodes are full, so the scheduler could evict pod {victim}, whose priority is below a Space's {priority}."
                ),
                "Keep more warm nodes, or give that pod a PriorityClass no lower than the cluster's default.",
            )
        }))
    })
}

/// Nodes that a Space of ours may use, and whose room Kueue hands out to a queue that preempts.
///
/// Under topology-aware scheduling all queues share that room. A Workload that would fit but for our Space can then
/// have a user evicted, whichever queue we are in.
pub struct SharedNodes<'a> {
    /// One of the queues that preempt.
    queue: &'a str,
    flavors: Vec<&'a ResourceFlavor>,
    nodes: Vec<&'a Node>,
}

impl<'a> SharedNodes<'a> {
    /// `None` if there are no such nodes.
    pub fn find(pod: &SpacePod, nodes: Result<&[&'a Node], &Unread>, queues: &'a Queues) -> Seen<Option<Self>> {
        let mut flavors = Vec::from_iter(queues.flavors.as_ref()?);
        flavors.retain(|flavor| flavor.spec.topology_name.is_some());
        if flavors.is_empty() {
            return Ok(None);
        }
        let need = pod.requests();
        let nodes = Vec::from_iter(nodes?.iter().copied().filter(|node| suits(pod.placement(), &need, node)));
        flavors.retain(|flavor| nodes.iter().any(|node| flavor.spec.covers(node)));
        let is_shared = |name: &str| flavors.iter().any(|flavor| flavor.metadata.name == name);
        let mut preempting = queues.cluster_queues.as_ref()?.iter().filter(|queue| queue.can_evict());
        let queue = preempting.find(|queue| queue.flavor_names().any(is_shared));
        Ok(queue.map(|queue| Self { queue: &queue.metadata.name, flavors, nodes }))
    }

    pub fn hold_drill(&self) -> Cause {
        Cause::new(
            Code::WouldEvict,
            format!(
                "Topology-aware scheduling shares these nodes with ClusterQueue {}, which preempts. A job that would fit \
                 but for the drill's Spaces could have a user evicted.",
                self.queue
            ),
            "Drill while no queue on these nodes has a preemption policy. `spaces-canary drill --dry-run` gives the \
             forecast in any case.",
        )
    }

    /// For a probe, if this Workload waits for these nodes.
    pub fn hold_probe_for(&self, workload: &Workload) -> Option<Cause> {
        let could_use = |node: &&Node, flavor: &FlavorSpec| {
            let mut pods = workload.spec.pod_sets.iter().map(|set| &set.template.spec);
            pods.any(|pod| suits(Placement::from(pod).in_flavor(flavor), &pod.requests(), node))
        };
        let waits_here =
            || self.flavors.iter().any(|flavor| self.nodes.iter().any(|node| could_use(node, &flavor.spec)));
        (workload.is_waiting() && waits_here()).then(|| {
            Cause::new(
                Code::WouldEvict,
                format!(
                    "Workload {}/{} waits for the nodes that the probe would use. Topology-aware scheduling shares them \
                     with ClusterQueue {}, which preempts, so the room that a probe takes could have a user evicted.",
                    workload.metadata.namespace, workload.metadata.name, self.queue
                ),
                "Probes run again once no Workload waits for these nodes: `kubectl get workloads -A`.",
            )
        })
    }

    /// Whether it holds quota in other flavors only, so that its eviction cannot be for room on these nodes.
    pub fn is_elsewhere(&self, workload: &Workload) -> bool {
        let given: BTreeSet<&String> = workload.flavors().collect();
        !given.is_empty() && !self.flavors.iter().any(|flavor| given.contains(&flavor.metadata.name))
    }
}
