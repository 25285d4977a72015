//! How much of the warm pool, and of users' work, AWS can take back at two minutes' notice.

use serde_json::json;

use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::objects::{CAPACITY_TYPE, Deployment, Node, NodePool};
use crate::pool::placement::Placement;
use crate::seen::Seen;
use crate::survey::Survey;
use crate::text::{count, listed};

pub fn exposure(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let (warm, loads) = (survey.warm_nodes()?, survey.loads.as_ref()?);
    let spaces_on = |node: &Node| loads.get(&node.metadata.name).map_or(0, |load| load.spaces);
    let nodes = survey.nodes.as_ref()?;
    let spot_warm = warm.iter().filter(|node| is_spot(node)).count();
    let seen = format!(
        "On Spot: {spot_warm} of {} and {} of {}.",
        count(warm.len(), "warm node"),
        nodes.iter().filter(|node| is_spot(node)).map(spaces_on).sum::<usize>(),
        count(nodes.iter().map(spaces_on).sum(), "running Space"),
    );
    let (floor, on_demand) = (survey.config.warm_pool.on_demand_floor, warm.len() - spot_warm);
    let deployments = survey.deployments.as_ref()?;
    if on_demand < floor && spot_warm > 0 {
        out.warning(format!(
            "{seen} That leaves {on_demand} warm on demand, below the floor of {floor}. Spot is taken back at two minutes' \
             notice, often many nodes at once, and then every start is cold."
        ));
        deployments
            .iter()
            .filter(|deployment| !is_on_demand(survey, deployment))
            .for_each(|deployment| pin(survey, deployment, out));
        return Ok(());
    }
    let pinned: usize =
        deployments.iter().filter(|deployment| is_on_demand(survey, deployment)).map(Deployment::wanted).sum();
    survey.node_pools.as_ref()?;
    for deployment in deployments.iter().filter(|deployment| pinned < floor && deployment.wanted() > 0) {
        let pools = spot_pools(survey, deployment);
        if !pools.is_empty() {
            out.warning(format!(
                "{seen} NodePool {} allows Spot, which Karpenter launches first, so nothing keeps the floor of {floor} on demand \
                 as warm nodes are replaced.",
                listed(pools.iter().map(|pool| &pool.metadata.name))
            ));
            pin(survey, deployment, out);
        }
    }
    out.ok(match on_demand {
        0 if warm.is_empty() => format!("{seen} No node is warm now, so Spot can take none of the pool."),
        _ if on_demand < floor => {
            format!("{seen} The whole pool is on demand, though smaller than the floor of {floor}.")
        }
        1 => format!("{seen} The floor is {floor} warm on demand, and there is 1."),
        _ => format!("{seen} The floor is {floor} warm on demand, and there are {on_demand}."),
    });
    Ok(())
}

fn is_spot(node: &Node) -> bool {
    node.metadata.label(CAPACITY_TYPE) == Some("spot")
}

/// The pools that would give this Deployment's placeholders a node of this capacity type.
fn offering<'a>(survey: &'a Survey, deployment: &Deployment, capacity_type: &str) -> Vec<&'a NodePool> {
    let offers = |pool: &&NodePool| {
        let mut claim = pool.next_claim();
        // HyperPod launches on demand unless a pool asks for Spot.
        let is_allowed = claim
            .spec
            .allowed(CAPACITY_TYPE)
            .map_or(capacity_type != "spot", |types| types.iter().any(|allowed| allowed == capacity_type));
        claim.metadata.labels.insert(CAPACITY_TYPE.into(), capacity_type.into());
        is_allowed && Placement::from(&deployment.spec.template.spec).could_use(&claim)
    };
    survey.node_pools.iter().flatten().filter(offers).collect()
}

fn spot_pools<'a>(survey: &'a Survey, deployment: &Deployment) -> Vec<&'a NodePool> {
    offering(survey, deployment, "spot")
}

fn is_on_demand(survey: &Survey, deployment: &Deployment) -> bool {
    let nodes = survey.nodes_of(deployment).unwrap_or_default();
    spot_pools(survey, deployment).is_empty() && !nodes.into_iter().any(is_spot)
}

fn pin(survey: &Survey, deployment: &Deployment, out: &mut Findings) {
    if offering(survey, deployment, "on-demand").is_empty() {
        out.advise(format!(
            "First let a NodePool of these placeholders launch on demand, in its {CAPACITY_TYPE} requirement."
        ));
    }
    out.advise("Hold the placeholders to on-demand nodes, or only a second Deployment as large as the floor:")
        .run(FixCommand::patch_pods(deployment, json!({"spec": {"nodeSelector": {CAPACITY_TYPE: "on-demand"}}})));
}
