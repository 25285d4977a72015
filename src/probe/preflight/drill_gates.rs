//! Asks the gates that bear on a drill. It is meant to use up the pool, so only those for users and bills hold it.

use canary_core::gates::eviction::SharedNodes;
use canary_core::gates::pool::most_launches;
use canary_core::gates::queue::QueueRoute;
use canary_core::gates::{GateAnswer, Gates};
use canary_core::objects::Node;
use canary_core::pool::forecast::Capacity;
use canary_core::pool::room::Loads;
use canary_core::pool::space_pod::SpacePod;
use canary_core::pool::topology::TopologyRoom;
use canary_core::startup::{Cause, Code, Snapshot};

use super::{Clearance, Preflight, Rooms};
use crate::cluster::{ApiError, read, sources};

impl Preflight<'_> {
    pub async fn clear_drill(
        &self,
        spaces: usize,
        cluster: &Snapshot,
        leftovers: GateAnswer,
    ) -> Result<Clearance, ApiError> {
        let mut clearance = Clearance { steered: Some(self.draft.clone()), ..self.undecided(cluster) };
        let gates = &mut clearance.gates;
        if !self.goes_through_team_queue() {
            self.ask_team_queue(gates).await?;
        }
        let mut rooms = Rooms::new(self.api, cluster, &self.draft.pod);
        let shared = SharedNodes::find(&self.draft.pod, rooms.all_nodes().as_deref(), &self.queues);
        gates.add(GateAnswer::of(Code::WouldEvict, || Ok(shared?.map(|shared| shared.hold_drill()))));
        for (pod, spaces) in self.by_flavor(spaces) {
            gates.add(self.scheduler_would_evict(&pod, spaces, &mut rooms).await?);
            if self.minds_growth() && !self.uses_topology() {
                let free = self.capacity(&pod, cluster, &mut rooms).await?.free();
                let launches = most_launches(&pod, spaces.saturating_sub(free), cluster);
                gates.add(self.pool_would_grow(&pod, launches, cluster, None).await?);
            }
        }
        gates.extend(vec![self.volume_would_leak(), leftovers]);
        self.choose_queue(spaces, &mut clearance).await?;
        Ok(clearance)
    }

    /// The gate `would-evict` on the cluster as it is now, for a drill's Spaces that are still to come.
    pub async fn would_evict_now(&self, unsent: usize) -> Result<Option<Cause>, ApiError> {
        let usable = sources::nodes_for(Some(&self.draft.pod.space));
        let (queues, nodes) = futures::try_join!(read::queues(self.api), self.api.list::<Node>(&usable))?;
        if self.goes_through_team_queue() && self.draft.queueing(&queues).route() != Ok(QueueRoute::TeamQueue) {
            return Ok(Some(Cause::new(
                Code::WouldEvict,
                "The drill began in the team's queue, where Kueue may now preempt.",
                "Run it again. It will then have a queue of its own.",
            )));
        }
        let cluster = Snapshot::of_nodes(self.config.warm_pool.rule.clone(), nodes);
        let mut rooms = Rooms::new(self.api, &cluster, &self.draft.pod);
        let mut gates = Gates::default();
        for (pod, spaces) in self.by_flavor(unsent) {
            gates.add(self.scheduler_would_evict(&pod, spaces, &mut rooms).await?);
        }
        Ok(gates.held_by.pop())
    }

    /// How many such Spaces the ready nodes take.
    pub async fn capacity(
        &self,
        pod: &SpacePod,
        cluster: &Snapshot,
        rooms: &mut Rooms<'_>,
    ) -> Result<Capacity, ApiError> {
        rooms.read_all().await?;
        let loads: Loads = rooms.nodes.iter().map(|node| (node.metadata.name.clone(), rooms.load(node))).collect();
        let topologies = self.queues.topologies.as_deref().ok();
        let room = TopologyRoom { nodes: rooms.nodes.clone(), loads: &loads, unbound: &[], topologies };
        let placeholders = Vec::from_iter(cluster.placeholders());
        Ok(Capacity::of(pod, &room, &placeholders, 0, self.queueing().team().ok().as_ref()))
    }

    fn by_flavor(&self, spaces: usize) -> Vec<(SpacePod, usize)> {
        self.queueing().team().map_or_else(|_| vec![(self.draft.pod.clone(), spaces)], |team| team.by_flavor(spaces))
    }
}
