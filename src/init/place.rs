//! Chooses the nodes for the canary's own pods.

use canary_core::objects::{NODE_POOL, Node, Quantity, Resources};
use canary_core::pool::room::Room;
use canary_core::survey::Survey;
use k8s_openapi::api::core::v1::Taint;

/// What marks a node for the cluster's own services.
const SYSTEM_TAINT: &str = "CriticalAddonsOnly";
/// A node with one of these is starting, leaving, sick, for cold probes, or a Fargate pod's own.
const NO_PLACE: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/",
    "ebs.csi.aws.com/",
    "spaces-canary/cold",
    "eks.amazonaws.com/compute-type",
];

/// The default is the chart's: any untainted node that is not Karpenter's.
#[derive(Debug, Default, PartialEq)]
pub struct Place {
    pub node_pool: Option<String>,
    pub taints: Vec<Taint>,
    /// There is nowhere else.
    pub is_among_spaces: bool,
}

impl Place {
    /// `None` if no node or NodePool would take the pod.
    pub fn choose(survey: &Survey) -> Option<Self> {
        let Ok(nodes) = &survey.nodes else { return Some(Self::default()) };
        let open = nodes.iter().filter(|node| node.takes_pods() && has_room(survey, node));
        // A running node comes first, since the pod would keep a new one alive.
        let next_nodes = survey.node_pools.iter().flatten().map(|pool| {
            let claim = pool.next_claim();
            let mut node = Node { metadata: claim.metadata, ..Node::default() };
            node.spec.taints = claim.spec.taints;
            node
        });
        best(survey, open).or_else(|| best(survey, Vec::from_iter(next_nodes).iter()))
    }

    fn on(survey: &Survey, node: &Node) -> Option<Self> {
        let mut taints = node.spec.taints.clone();
        taints.retain(|taint| taint.effect != "PreferNoSchedule");
        let is_no_place = taints.iter().any(|taint| NO_PLACE.iter().any(|key| taint.key.starts_with(key)));
        let node_pool = node.metadata.label(NODE_POOL).map(String::from);
        let takes_spaces = survey.subjects.iter().any(|it| it.pod().is_ok_and(|pod| pod.placement().allows(node)));
        (!is_no_place).then(|| Self { is_among_spaces: takes_spaces && node_pool.is_some(), node_pool, taints })
    }
}

fn best<'a>(survey: &Survey, nodes: impl Iterator<Item = &'a Node>) -> Option<Place> {
    let places = nodes.filter_map(|node| Some((node, Place::on(survey, node)?)));
    let drawbacks = |(node, place): &(&Node, Place)| {
        let is_kept_for_others = place.taints.iter().any(|taint| taint.key != SYSTEM_TAINT);
        let has_accelerator =
            ["nvidia.com/gpu", "aws.amazon.com/neuron"].iter().any(|name| node.status.allocatable.get(name).millis > 0);
        let keeps_a_dear_node = has_accelerator && place.node_pool.is_some();
        let is_arm = node.metadata.label("kubernetes.io/arch") == Some("arm64");
        let is_dedicated = is_kept_for_others && (has_accelerator || place.is_among_spaces);
        (
            is_arm,
            keeps_a_dear_node,
            is_dedicated,
            place.is_among_spaces,
            is_kept_for_others,
            place.node_pool.is_some(),
            place.taints.len(),
        )
    };
    places.min_by_key(drawbacks).map(|(_, place)| place)
}

/// For the chart's requests. A placeholder gives way.
fn has_room(survey: &Survey, node: &Node) -> bool {
    let requests = [("cpu".into(), Quantity { millis: 50 }), ("memory".into(), Quantity::whole(64 << 20))];
    let load = survey.loads.as_ref().ok().and_then(|loads| loads.get(&node.metadata.name));
    load.is_none_or(|load| Room::on(node, load, &Resources(requests.into()).with_pod_slot()).total() > 0)
}
