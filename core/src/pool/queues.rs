//! Kueue's set-up, as far as it could be read.

use crate::objects::{ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, WorkloadPriorityClass};
use crate::seen::{Seen, Unread};

#[derive(Clone, Debug)]
pub struct Queues {
    /// Without Kueue a queue label means nothing.
    pub has_kueue: bool,
    pub cluster_queues: Seen<Vec<ClusterQueue>>,
    pub cohorts: Seen<Vec<Cohort>>,
    pub flavors: Seen<Vec<ResourceFlavor>>,
    pub topologies: Seen<Vec<Topology>>,
    pub priority_classes: Seen<Vec<WorkloadPriorityClass>>,
}

impl Queues {
    pub fn unread(why: Unread) -> Self {
        Self {
            has_kueue: true,
            cluster_queues: Err(why.clone()),
            cohorts: Err(why.clone()),
            flavors: Err(why.clone()),
            topologies: Err(why.clone()),
            priority_classes: Err(why),
        }
    }

    pub fn cluster_queue(&self, local: &LocalQueue) -> Seen<&ClusterQueue> {
        let name = &local.spec.cluster_queue;
        let found = self.cluster_queues.as_ref()?.iter().find(|queue| queue.metadata.name == *name);
        found.ok_or_else(|| Unread(format!("there is no ClusterQueue {name}")))
    }

    pub fn flavor(&self, name: &str) -> Option<&ResourceFlavor> {
        self.flavors.iter().flatten().find(|flavor| flavor.metadata.name == name)
    }
}
