//! What holds each machine at one moment.

use std::collections::{BTreeMap, BTreeSet};

use internment::Intern;

use super::in_sight::{InSight, Occupant, RunningSpace};
use super::log::{Holder, NodeKind, PoolShape};
use crate::objects::{CAPACITY_TYPE, Deployment, INSTANCE_TYPE, NODE_POOL, Node, NodeClaim, NodePool, Resources};
use crate::pool::belonging::PoolMap;
use crate::pool::plan::PoolName;
use crate::pool::pools;

/// What changes so seldom that it is read now and then, and not watched.
#[derive(Default)]
pub struct NodeSetup {
    pub pools: Vec<Deployment>,
    pub node_pools: Vec<NodePool>,
    /// Those that only probes use.
    pub cold_pools: BTreeSet<String>,
    /// By pool: what DaemonSets take of one of its nodes.
    pub daemons: BTreeMap<Intern<String>, Resources>,
    /// By namespace and name: whether a Space has an idle shutdown.
    pub idle_shutdowns: BTreeMap<(Intern<String>, String), bool>,
}

/// A NodeClaim, its Node, or both.
pub(super) struct Machine<'a> {
    claim: Option<&'a NodeClaim>,
    pub node: Option<&'a Node>,
    pub kind: NodeKind,
    /// Never `Probes` for a node that is empty.
    pub holder: Holder,
    /// Each with its pod's UID, and its share of what they all ask for.
    pub spaces: Vec<(&'a str, &'a RunningSpace, f64)>,
    /// It holds a Space, a probe or a placeholder.
    pub is_in_our_use: bool,
    /// Something other than a Space would keep it up.
    pub is_needed_anyway: bool,
}

impl Machine<'_> {
    /// The same for its whole life, as far as we see it.
    pub fn id(&self) -> &str {
        self.claim.map(|claim| &claim.metadata).or(self.node.map(|node| &node.metadata)).map_or("", |meta| &meta.uid)
    }

    /// Before that there is no instance to pay for.
    pub fn is_launched(&self) -> bool {
        self.node.is_some() || self.claim.is_some_and(|claim| claim.status.conditions.holds("Launched"))
    }
}

pub(super) fn machines<'a>(cluster: &'a InSight, pools: &'a [Deployment]) -> Vec<Machine<'a>> {
    let mut nodes: BTreeMap<&str, &Node> = cluster.nodes().map(|node| (node.metadata.name.as_str(), node)).collect();
    // A node joins before its claim names it.
    let by_instance: BTreeMap<&str, &str> =
        nodes.iter().filter_map(|(name, node)| Some((node.spec.provider_id.as_deref()?, *name))).collect();
    let mut pairs = Vec::new();
    for claim in cluster.claims() {
        let of_instance = claim.status.provider_id.as_deref().and_then(|id| by_instance.get(id).copied());
        pairs
            .push((Some(claim), claim.status.node_name.as_deref().or(of_instance).and_then(|name| nodes.remove(name))));
    }
    pairs.extend(nodes.into_values().map(|node| (None, Some(node))));

    let (map, occupants) = (PoolMap::new(pools, cluster.nodes(), cluster.placeholders()), cluster.occupants());
    let warm: BTreeSet<&str> = cluster.placeholders().filter_map(|pod| pod.node()).collect();
    let machine = |(claim, node): (Option<&'a NodeClaim>, Option<&'a Node>)| {
        let label = |key| node.and_then(|it| it.metadata.label(key)).or(claim.and_then(|it| it.metadata.label(key)));
        let [node_pool, instance_type, capacity_type] =
            [NODE_POOL, INSTANCE_TYPE, CAPACITY_TYPE].map(|key| label(key).map(Intern::from_ref));
        let pool = match node.filter(|node| node.takes_pods() || claim.is_none()) {
            Some(node) => map.of_node(node),
            None => claim.and_then(|claim| pool_of_claim(claim, pools)),
        };
        let name = node.map_or("", |node| node.metadata.name.as_str());
        let pods = occupants.get(name).map_or(&[][..], Vec::as_slice);
        let spaces = shares(pods, node);
        let has = |wanted: Occupant| pods.iter().any(|(_, occupant)| **occupant == wanted);
        let (has_other, is_warm, has_probe) = (has(Occupant::Other), warm.contains(name), has(Occupant::Probe));
        let holders = [
            (!spaces.is_empty(), Holder::Spaces),
            (has_other, Holder::Other),
            (is_warm, Holder::Warm),
            (has_probe, Holder::Probes),
        ];
        Machine {
            claim,
            node,
            kind: NodeKind { pool: pool.map(name_of), node_pool, instance_type, capacity_type },
            holder: holders.into_iter().find(|(holds, _)| *holds).map_or(Holder::Empty, |(_, holder)| holder),
            is_in_our_use: !spaces.is_empty() || is_warm || has_probe,
            is_needed_anyway: has_other || is_warm,
            spaces,
        }
    };
    pairs.into_iter().map(machine).collect()
}

fn name_of(pool: &Deployment) -> Intern<String> {
    Intern::new(PoolName::of(pool).to_string())
}

fn pool_of_claim<'a>(claim: &NodeClaim, pools: &'a [Deployment]) -> Option<&'a Deployment> {
    let wants_gpus = claim.spec.resources.requests.has_accelerator();
    let able = pools.iter().filter(|pool| pools::placement(pool).could_use(claim));
    able.min_by_key(|pool| pool.spec.template.spec.requests().has_accelerator() != wants_gpus)
}

/// A Space weighs as much as the largest share that it asks for of any of the node's resources.
fn shares<'a>(pods: &[(&'a str, &'a Occupant)], node: Option<&Node>) -> Vec<(&'a str, &'a RunningSpace, f64)> {
    let weight = |space: &RunningSpace| {
        let room = node.iter().flat_map(|node| &node.status.allocatable.0).filter(|(_, whole)| whole.millis > 0);
        room.map(|(name, whole)| space.requests.get(name).millis as f64 / whole.millis as f64).fold(1e-9, f64::max)
    };
    let weighed = pods.iter().filter_map(|&(uid, occupant)| match occupant {
        Occupant::Space(space) => Some((uid, &**space, weight(space))),
        Occupant::Probe | Occupant::Other => None,
    });
    let mut spaces = Vec::from_iter(weighed);
    let all: f64 = spaces.iter().map(|(.., weight)| weight).sum();
    spaces.iter_mut().for_each(|(.., weight)| *weight /= all);
    spaces
}

/// By pool: its smallest node that is up. Karpenter's come first, since a pool grows by those.
pub(super) fn smallest_nodes<'a>(machines: &[Machine<'a>]) -> BTreeMap<Intern<String>, (NodeKind, &'a Node)> {
    let mut up = Vec::from_iter(machines.iter().filter_map(|it| Some((it.kind.pool?, (it.kind, it.node?)))));
    up.retain(|(_, (_, node))| node.takes_pods());
    // The last of a pool's stays in the map.
    up.sort_by_key(|(_, (kind, node))| {
        (kind.node_pool.is_some(), std::cmp::Reverse(node.status.allocatable.get("cpu")))
    });
    up.into_iter().collect()
}

/// Of each pool that has a node now, or had one in its `earlier` shape. Each has one size, from second 0.
pub(super) fn shapes(
    cluster: &InSight,
    machines: &[Machine],
    setup: &NodeSetup,
    earlier: &[PoolShape],
) -> Vec<PoolShape> {
    let smallest = smallest_nodes(machines);
    let shape = |deployment: &Deployment| {
        let pool = name_of(deployment);
        let (instance_type, room, consolidate_after_s) = match smallest.get(&pool) {
            Some((kind, node)) => {
                let room =
                    node.status.allocatable.clone().minus(&setup.daemons.get(&pool).cloned().unwrap_or_default());
                let node_pool = setup.node_pools.iter().find(|it| Some(&it.metadata.name) == kind.node_pool.as_deref());
                let stay = node_pool.and_then(NodePool::consolidate_after);
                (kind.instance_type, room.asked(), stay.and_then(|stay| stay.as_secs().try_into().ok()))
            }
            None => earlier
                .iter()
                .find(|it| it.pool == pool)
                .map(|it| (it.instance_type, it.room.clone(), it.consolidate_after_s))?,
        };
        let size =
            cluster.placeholders().filter(|pod| pools::owns(deployment, pod) && !pod.metadata.is_deleting()).count();
        Some(PoolShape {
            pool,
            instance_type,
            room,
            placeholder: deployment.spec.template.spec.requests().asked(),
            one_a_node: pools::is_one_a_node(deployment),
            consolidate_after_s,
            sizes: vec![(0, size.try_into().unwrap_or(u16::MAX))],
        })
    };
    setup.pools.iter().filter_map(shape).collect()
}
