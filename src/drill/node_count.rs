//! Sizes up the nodes that joined during a drill, and the pool that would have needed none.

use std::time::Duration;

use canary_core::objects::{Node, Pod, Resources};
use canary_core::pool::pools;
use canary_core::pool::space_pod::SpacePod;
use canary_core::record::StartResult;
use canary_core::sizing::time::{self, Ms};
use canary_core::sizing::workshop::Attendees;
use canary_core::sizing::{Dimensions, Model};
use canary_core::startup::{PoolImpact, Snapshot};

use super::waste::{Launched, Waste};
use crate::cluster::ApiError;
use crate::probe::preflight::{Preflight, Rooms};

/// The waste, and how many warm nodes would have taken all the Spaces, which were requested `over` that time.
pub async fn count_nodes(
    preflight: &Preflight<'_>,
    impact: &PoolImpact,
    now: &Snapshot,
    results: &[StartResult],
    over: Duration,
) -> Result<(Waste, Option<usize>), ApiError> {
    let (draft, before) = (&preflight.draft, &impact.before);
    let usable: Vec<&Node> = now.nodes().filter(|node| draft.placement().allows(node)).collect();
    let (old, new): (Vec<&Node>, Vec<&Node>) =
        usable.iter().partition(|node| before.node(&node.metadata.name).is_some());
    let need = draft.pod.requests();
    let placeholder = placeholder_for(&draft.pod, before).map(|pod| pod.spec.requests());
    let mut rooms = Rooms::new(preflight.api, now, &draft.pod);
    rooms.read(&usable).await?;

    let ours_on = |node: &Node| {
        let is_there = |result: &&StartResult| result.node.as_ref().is_some_and(|on| on.name == node.metadata.name);
        results.iter().filter(is_there).count()
    };
    // With the DaemonSets' pods.
    let others_on = |node: &Node| -> Resources {
        let load = rooms.load(node);
        load.others.minus(&need.clone().times(ours_on(node).min(load.spaces)))
    };
    let launched = new.iter().map(|node| {
        let room = node.status.allocatable.clone().minus(&others_on(node));
        Launched {
            holds: room.holds(&need),
            holds_beside_placeholder: room.minus(&placeholder.clone().unwrap_or_default()).holds(&need),
            spaces: ours_on(node),
            placeholders: now.placeholders_on(&node.metadata.name).count(),
        }
    });
    let waste = Waste::of(&launched.collect::<Vec<_>>(), impact.displaced.len());

    let warm = old.iter().find(|node| before.placeholders_on(&node.metadata.name).next().is_some());
    let needed = warm.or(new.first()).or(old.first()).and_then(|like| {
        let node = Dimensions::of_node(&like.status.allocatable.clone().minus(&rooms.load(like).daemons));
        let alike =
            old.iter().filter(|other| other.status.allocatable.get("cpu") == like.status.allocatable.get("cpu"));
        let others = alike.map(|other| Dimensions::of_pod(&others_on(other).minus(&rooms.load(other).daemons)));
        let others = others.filter(|size| size.share_of(node) > 0.0).collect();
        let crowd = Attendees { spaces: results.len(), size: Dimensions::of_pod(&need), over: time::ms(over), others };
        let placeholder = placeholder.as_ref().map_or(Dimensions::GUIDE, Dimensions::of_pod).within(node);
        crowd.placeholders(&Model::new(node), placeholder, Ms::MAX)
    });
    Ok((waste, needed))
}

/// One of the pool that keeps nodes warm for this Space. Another pool's may have any size.
fn placeholder_for<'a>(space: &SpacePod, cluster: &'a Snapshot) -> Option<&'a Pod> {
    let suits = |node: &&Node| pools::suits(space.placement(), &space.requests(), node);
    let mut placed = cluster.nodes().filter(suits).flat_map(|node| cluster.placeholders_on(&node.metadata.name));
    let may_come = |pod: &&Pod| pod.node().is_none() && space.placement().could_meet(&(&pod.spec).into());
    placed.next().or_else(|| cluster.placeholders().find(may_come))
}
