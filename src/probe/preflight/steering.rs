//! Finds where a probe must go to take its path: a warm node to preempt on, or the cold pool.

use canary_core::gates::{self, GateAnswer, Gates};
use canary_core::objects::{NODE_POOL, Node, NodeClaim, NodePool, ZONE};
use canary_core::pool::pools;
use canary_core::pool::warm::{self, WarmNode};
use canary_core::seen::Unread;
use canary_core::startup::{Code, Feed, Snapshot, Steering};

use super::rooms::Rooms;
use super::{NextStart, Preflight, WhichStart};
use crate::cluster::{ApiError, Observer, Query, seen};
use crate::probe::ProbeError;
use crate::probe::manifest::SpaceDraft;

/// How many warm nodes a preempt probe compares before it looks at them all.
const FIRST_CANDIDATES: usize = 2;

/// Where a probe's timed start is sent.
pub(super) struct Course {
    /// `None` if there is nothing to steer it to.
    pub steered: Option<SpaceDraft>,
    /// Where a resume's volume is, or must be made for that steering to work.
    pub zone: Option<String>,
    pub cold_pool: Option<NodePool>,
}

impl Preflight<'_> {
    pub(super) async fn steer(
        &self,
        question: &NextStart<'_>,
        observer: &Observer,
        rooms: &mut Rooms<'_>,
        gates: &mut Gates,
    ) -> Result<Course, ProbeError> {
        let (mut zone, mut cold_pool) = (question.zone.map(str::to_owned), None);
        let makes_volume = question.which_start == WhichStart::First && self.draft.pod.space.storage.is_some();
        let steered = match question.probe.steering {
            Steering::Coexist => Some(self.draft.clone()),
            Steering::Preempt => {
                let found = self.steer_to_preempt(question.zone, observer, rooms, gates).await?;
                let (steered, target_zone) = found.unzip();
                zone = zone.or(target_zone.flatten().filter(|_| makes_volume));
                steered
            }
            Steering::Cold => {
                let (steered, pool) = self.steer_to_cold(&question.probe.cold_node_pool, gates).await?;
                if makes_volume {
                    zone = self.zone_for_cold(question.zone, &steered, &pool, rooms)?;
                }
                cold_pool = Some(pool);
                Some(steered)
            }
        };
        Ok(Course { steered, zone, cold_pool })
    }

    /// With the zone of the node that it is pinned to. `None` if no warm node, of `zone` if there is one, can be spared.
    async fn steer_to_preempt(
        &self,
        zone: Option<&str>,
        observer: &Observer,
        rooms: &mut Rooms<'_>,
        gates: &mut Gates,
    ) -> Result<Option<(SpaceDraft, Option<String>)>, ProbeError> {
        let cluster = &observer.snapshot;
        // With one of several pools out of sight, the warm nodes that we do see are still warm.
        let mut warm = warm::warm_nodes(self.draft.placement(), rooms.nodes.iter().copied(), cluster.placeholders());
        if warm.is_empty() && cluster.warm_nodes(self.draft.placement()).is_none() {
            gates.add(GateAnswer::Unchecked(Code::LastWarmNode, blind_to_pool(observer)));
            return Ok(None);
        }
        let in_all_zones = warm.len();
        warm.retain(|warm| zone.is_none() || warm.node.metadata.label(ZONE) == zone);
        let target = if in_all_zones > 1 { self.preempt_target(&warm, rooms).await? } else { None };
        if let Some(cause) = gates::pool::last_warm_node(in_all_zones, target.is_some()) {
            gates.hold(cause);
        }
        // On a node whose pods we cannot see, the placeholder's room may not be enough.
        gates.add(GateAnswer::of(Code::WouldEvict, || rooms.loads().map(|_| None)));
        let zone_of = |target: &WarmNode| target.node.metadata.label(ZONE).map(str::to_owned);
        Ok(target.map(|target| (self.draft.clone().preempting(target), zone_of(target))))
    }

    /// A warm node with few Spaces, among those where evicting placeholders alone makes room.
    async fn preempt_target<'w>(
        &self,
        warm: &'w [WarmNode<'w>],
        rooms: &mut Rooms<'_>,
    ) -> Result<Option<&'w WarmNode<'w>>, ApiError> {
        let need = self.draft.pod.worst_requests();
        let (first, rest) = warm.split_at(FIRST_CANDIDATES.min(warm.len()));
        for candidates in [first, rest] {
            rooms.read(&candidates.iter().map(|warm| warm.node).collect::<Vec<_>>()).await?;
            let with_room = candidates.iter().filter(|warm| rooms.on(warm.node, &need).total() > 0);
            if let Some(target) = with_room.min_by_key(|warm| rooms.load(warm.node).spaces) {
                return Ok(Some(target));
            }
        }
        Ok(None)
    }

    async fn steer_to_cold(&self, name: &str, gates: &mut Gates) -> Result<(SpaceDraft, NodePool), ProbeError> {
        let unfit = |problem| ProbeError::ColdPool { name: name.into(), problem };
        let pool: NodePool = match self.api.get("", name).await {
            Err(error) if error.is_absent() => return Err(unfit("does not exist")),
            other => other?,
        };
        let steered = self.draft.clone().cold(&pool);
        if pool.spec.template.spec.taints.iter().all(|taint| taint.effect == "PreferNoSchedule") {
            return Err(unfit("has no taint, so users' pods could land on its node and keep it"));
        }
        if !steered.placement().could_use(&pool.next_claim()) {
            return Err(unfit("makes nodes that the template's node selector or affinity refuses"));
        }
        let in_pool = Query::all().labels(format!("{NODE_POOL}={name}"));
        let (nodes, claims) = futures::join!(self.api.list::<Node>(&in_pool), self.api.list::<NodeClaim>(&in_pool));
        gates.add(gates::pool::cold_pool_busy(name, nodes?.len(), seen(claims.map(|claims| claims.len()))?));
        Ok((steered, pool))
    }

    /// Where the volume must be made for the cold pool to serve it. `None` if any ready node will do.
    fn zone_for_cold(
        &self,
        aimed_at: Option<&str>,
        steered: &SpaceDraft,
        pool: &NodePool,
        rooms: &Rooms,
    ) -> Result<Option<String>, ProbeError> {
        let usable = rooms.nodes.iter().filter(|node| self.draft.placement().allows(node));
        let zones =
            aimed_at.map_or_else(|| usable.filter_map(|node| node.metadata.label(ZONE)).collect(), |zone| vec![zone]);
        let is_served = |zone: &&str| steered.clone().in_zone(Some(zone)).placement().could_use(&pool.next_claim());
        if zones.iter().all(is_served) {
            return Ok(aimed_at.map(Into::into));
        }
        let problem = "launches no node in the zone that the probe's volume would be in";
        let zone = zones.into_iter().find(is_served);
        Ok(Some(zone.ok_or_else(|| ProbeError::ColdPool { name: pool.metadata.name.clone(), problem })?.into()))
    }

    /// Whether every warm node's placeholder fills it, so that an unsteered start is meant to preempt.
    pub(super) fn preempts_by_design(&self, cluster: &Snapshot, rooms: &Rooms) -> bool {
        let warm = cluster.warm_nodes(self.draft.placement()).unwrap_or_default();
        let need = self.draft.pod.requests();
        // DaemonSets take about the same of each node.
        let daemons = rooms.nodes.first().map(|node| rooms.load(node).daemons).unwrap_or_default();
        let is_filled = |warm: &WarmNode| {
            let room = warm.node.status.allocatable.clone().minus(&daemons);
            warm.placeholders.iter().any(|pod| pools::fills_its_node(&pod.spec.requests(), &room, &need))
        };
        !warm.is_empty() && warm.iter().all(is_filled)
    }
}

fn blind_to_pool(observer: &Observer) -> Unread {
    let why = observer.error_of(Feed::Nodes).or(observer.error_of(Feed::Placeholders));
    why.map_or(Unread("the warm pool was not found. Set `namespace` under [warm_pool]".into()), Unread::from)
}
