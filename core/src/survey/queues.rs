//! What Kueue has for the Space of a probe.

use super::{ProbedSpace, Survey};
use crate::gates::queue::Queueing;
use crate::objects::{LocalQueue, Node};
use crate::pool::room::Loads;
use crate::pool::team_queue::TeamQueue;
use crate::pool::topology::TopologyRoom;
use crate::seen::Seen;

impl Survey {
    pub fn queueing<'a>(&'a self, subject: &'a ProbedSpace) -> Seen<Queueing<'a>> {
        let (namespace, local_queue) = (&subject.namespace, &subject.local_queue);
        Ok(Queueing { namespace, pod: subject.pod()?, local_queue, queues: &self.kueue })
    }

    pub fn uses_topology(&self, subject: &ProbedSpace) -> bool {
        self.queueing(subject).is_ok_and(|queueing| queueing.uses_topology())
    }

    pub fn topology_room<'a>(&'a self, nodes: Vec<&'a Node>, loads: &'a Loads) -> TopologyRoom<'a> {
        TopologyRoom { nodes, loads, unbound: &self.unbound_pods, topologies: self.kueue.topologies.as_deref().ok() }
    }

    pub fn admissible(&self, subject: &ProbedSpace, local: &LocalQueue) -> Seen<usize> {
        let team = TeamQueue::new(&self.kueue, local, subject.pod()?)?;
        Ok(if self.queueing(subject)?.selects_namespace(&subject.namespace_labels)? { team.room() } else { 0 })
    }
}
