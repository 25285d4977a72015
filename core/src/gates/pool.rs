//! The gates that keep a probe from draining the warm pool, growing it, or asking for a path that is not there.

use super::GateAnswer;
use crate::objects::Node;
use crate::pool::autoscaler::{Formula, SAFE_SETTINGS, Scaler};
use crate::pool::next_node::NextNode;
use crate::pool::room::Room;
use crate::pool::space_pod::SpacePod;
use crate::pool::warm::warm_nodes;
use crate::seen::Seen;
use crate::startup::{Cause, Code, Path, Snapshot};
use crate::text::count;

/// Why a probe that was held back counts as bad: a user who came now would wait.
///
/// `room` is what the ready nodes, of `zone` if it is held to one, have for its Space.
/// Under topology-aware scheduling no placeholder gives way.
pub fn pool_full(room: Room, zone: Option<&str>, uses_topology: bool) -> Option<Cause> {
    let (spaces, unless) =
        if uses_topology { (room.free, "") } else { (room.total(), ", even without its placeholder") };
    let place = zone.map_or(String::new(), |zone| format!(" in {zone}"));
    let fix = match zone {
        Some(zone) => format!("Keep a placeholder in {zone}: warm nodes in other zones do not help a resume there."),
        None => {
            "Keep more warm nodes at this hour, or stop idle Spaces. `spaces-canary doctor` says how many more fit."
                .into()
        }
    };
    (spaces == 0).then(|| {
        Cause::new(
            Code::PoolFull,
            format!(
                "No ready node{place} has room for this Space{unless}, so a user would wait now. It counts as bad."
            ),
            fix,
        )
    })
}

/// For a preempt or cold probe in a queue with topology-aware scheduling.
pub fn no_topology_fit(path: Path) -> Cause {
    Cause::new(
        Code::NoTopologyFit,
        format!(
            "The queue uses topology-aware scheduling, which admits a Space only onto a node that has room already. \
             No placeholder is evicted and no node is launched, so there is no {path} path."
        ),
        "Run coexist probes only in this queue. `spaces-canary doctor` says what the warm pool can do here.",
    )
}

/// Names Kueue's flavor if that is why the Space can use none of the warm nodes.
pub fn flavor_misses_pool(pod: &SpacePod, cluster: &Snapshot) -> Option<Cause> {
    let has_warm_node = |placement| !warm_nodes(placement, cluster.nodes(), cluster.placeholders()).is_empty();
    (has_warm_node(pod.placement().without_flavor()) && !has_warm_node(pod.placement()))
        .then(|| Cause::flavor_misses_pool(&pod.flavor_names, &pod.flavor.node_labels))
}

pub fn last_warm_node(warm: usize, has_target: bool) -> Option<Cause> {
    let message = match warm {
        0 | 1 => {
            format!("The template can use {}, and a preempt probe always leaves one alone.", count(warm, "warm node"))
        }
        _ if !has_target => "No warm node would have room for the probe even without its placeholder.".into(),
        _ => return None,
    };
    Some(Cause::new(
        Code::LastWarmNode,
        message,
        "Keep at least two warm nodes that the template fits on, or wait for the pool to refill.",
    ))
}

pub fn cold_pool_busy(pool: &str, nodes: usize, claims: Seen<usize>) -> GateAnswer {
    GateAnswer::of(Code::ColdPoolBusy, || {
        let claims = if nodes > 0 { claims.unwrap_or(0) } else { claims? };
        let (has_nodes, has_claims) = (count(nodes, "node"), count(claims, "NodeClaim"));
        Ok((nodes + claims > 0).then(|| {
            Cause::new(
                Code::ColdPoolBusy,
                format!("NodePool {pool} still has {has_nodes} and {has_claims}, so the start would not be cold."),
                "Leave more than the pool's `consolidateAfter` between cold probes.",
            )
        }))
    })
}

/// The most nodes that are launched for so many `spaces` that find no free room, and for the placeholders they evict.
pub fn most_launches(pod: &SpacePod, spaces: usize, cluster: &Snapshot) -> usize {
    let usable = Vec::from_iter(cluster.usable_nodes(pod.placement()));
    // One Space's worth is left to the DaemonSets.
    let holds = usable.iter().map(|node| node.status.allocatable.holds(&pod.requests()).saturating_sub(1)).min();
    let placeholders: usize = usable.iter().map(|node| cluster.placeholders_on(&node.metadata.name).count()).sum();
    spaces.min(placeholders + spaces.div_ceil(holds.unwrap_or(1).max(1)))
}

/// For work that has up to `launches` of `next` launched. `nodes` are those that the autoscaler counts.
///
/// An autoscaler that counts the new node, and whose settings we lack, may want anything.
pub fn pool_would_grow(
    scaler: &Scaler,
    launches: usize,
    next: &Seen<Vec<NextNode>>,
    nodes: &Seen<Vec<Node>>,
) -> GateAnswer {
    let autoscaler = &scaler.autoscaler;
    let name = &autoscaler.deployment.metadata.name;
    let unknown = |why: String| {
        format!("This launches a node that autoscaler {name} may keep for good, and its settings are unknown: {why}.")
    };
    GateAnswer::of(Code::PoolWouldGrow, || {
        let next = next.as_ref()?;
        if !next.iter().any(|node| autoscaler.counts(&node.labels)) {
            return Ok(None);
        }
        let message = match (scaler.formula(), nodes) {
            (Ok(Formula::Linear(linear)), Ok(nodes)) => {
                let growth = next.iter().find_map(|node| node.growth(launches, autoscaler, &linear, nodes));
                let Some((before, after)) = growth else { return Ok(None) };
                format!(
                    "This launches a node, and autoscaler {name} would then want {after} placeholders instead of {before}: a node kept, and billed, for good."
                )
            }
            (Ok(Formula::Fixed(_)), _) => return Ok(None),
            (Ok(Formula::Linear(_)), Err(unread)) => unknown(unread.to_string()),
            (Ok(Formula::Unusable(why)), _) => unknown(format!("ConfigMap {} {why}", autoscaler.config_map)),
            (Err(unread), _) => unknown(unread.to_string()),
        };
        let fix = format!("Either {SAFE_SETTINGS}. To accept the cost, give --allow-pool-growth.");
        Ok(Some(Cause::new(Code::PoolWouldGrow, message, fix)))
    })
}
