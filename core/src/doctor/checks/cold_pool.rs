//! Whether the NodePool for cold probes is theirs alone, bounded, and empty between them.

use serde_json::json;

use super::node_pool::never_empties;
use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::objects::{NODE_POOL, Node, NodePool, Quantity};
use crate::pool::placement::Placement;
use crate::seen::Seen;
use crate::startup::Steering;
use crate::survey::node_pool::Headroom;
use crate::survey::warm_pool::title;
use crate::survey::{ProbedSpace, Survey};

pub fn cold_pool(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let has_cold_probe = survey.subjects.iter().any(|subject| subject.probe.steering == Steering::Cold);
    // With no cold probe, a pool that is there is still worth a look: it can cost money by itself.
    for subject in survey.subjects.iter().filter(|subject| !has_cold_probe || subject.probe.steering == Steering::Cold)
    {
        let name = &subject.probe.cold_node_pool;
        match survey.pool_named(name)? {
            Some(pool) => {
                is_dedicated(survey, pool, out);
                is_bounded(survey, pool, out);
                empties(survey, pool, out);
                if has_cold_probe {
                    can_launch(survey, subject, pool, out)?;
                }
                out.ok(format!("NodePool {name} is tainted, limited and able to scale to zero."));
            }
            None if has_cold_probe => {
                out.error(format!("There is no NodePool {name}, so probe {} cannot run.", subject.probe.name))
                    .advise("Create a tainted copy of the Spaces' NodePool with that name, or name another with --cold-node-pool.");
            }
            None => out.ok("No cold probe is configured, so no NodePool is needed for one."),
        }
    }
    Ok(())
}

fn is_dedicated(survey: &Survey, pool: &NodePool, out: &mut Findings) {
    let (name, claim) = (&pool.metadata.name, pool.next_claim());
    let is_its_node = |node: &&Node| node.metadata.label(NODE_POOL) == Some(name);
    let is_the_warm_pool = survey.held_nodes().is_ok_and(|held| held.iter().any(is_its_node));
    if is_the_warm_pool && claim.spec.taints.is_empty() {
        out.error(format!("NodePool {name} holds the warm nodes, so it is never empty for a cold probe."))
            .advise("Create a tainted copy of it, and name that with --cold-node-pool.");
        return;
    }
    if claim.spec.taints.iter().all(|taint| taint.effect == "PreferNoSchedule") {
        let taints = json!([{"key": "spaces-canary/cold", "effect": "NoSchedule"}]);
        out.error(format!(
            "NodePool {name} has no taint. Other pods land on its nodes and keep them, so a cold probe finds it busy."
        ))
        .run(FixCommand::patch_pool(pool, json!({"template": {"spec": {"taints": taints}}})));
        return;
    }
    let deployments = survey.deployments.iter().flatten();
    for deployment in deployments.filter(|deployment| Placement::from(&deployment.spec.template.spec).could_use(&claim))
    {
        out.error(format!(
            "The placeholders of {} tolerate the taint of NodePool {name}, and can keep its node for good.",
            title(deployment)
        ))
        .advise("Narrow the placeholders' tolerations, or give the pool a taint of its own.");
    }
}

fn is_bounded(survey: &Survey, pool: &NodePool, out: &mut Findings) {
    if pool.spec.limits.is_empty() {
        out.warning(format!("NodePool {} has no limit, so nothing caps what it can launch.", pool.metadata.name));
        limit_to_two_nodes(survey, pool, out);
    }
}

fn limit_to_two_nodes(survey: &Survey, pool: &NodePool, out: &mut Findings) {
    match survey.node_size(pool) {
        Some(size) => out.run(FixCommand::patch_pool(
            pool,
            json!({"limits": {"cpu": Quantity { millis: size.get("cpu").millis * 2 }}}),
        )),
        None => out.advise("Set spec.limits.cpu to the vCPUs of two nodes."),
    };
}

fn empties(survey: &Survey, pool: &NodePool, out: &mut Findings) {
    let stays = format!(
        "NodePool {} cannot scale to zero, so its node is billed for good and cold probes are skipped",
        pool.metadata.name
    );
    if pool.spec.replicas.is_some() {
        out.error(format!("{stays}: it is static.")).advise("Create it again without spec.replicas.");
    }
    if pool.consolidate_after().is_none() {
        out.error(format!("{stays}: consolidateAfter is Never."))
            .run(FixCommand::patch_pool(pool, json!({"disruption": {"consolidateAfter": "1m"}})));
    }
    if let Some(index) = never_empties(pool, survey.now) {
        out.error(format!("{stays}: a budget of 0 nodes always holds."))
            .run(FixCommand::spare_empty_nodes(pool, index));
    }
}

fn can_launch(survey: &Survey, subject: &ProbedSpace, pool: &NodePool, out: &mut Findings) -> Seen<()> {
    let name = &pool.metadata.name;
    if pool.status.resources.get("cpu") == Quantity::ZERO && matches!(survey.headroom(pool), Headroom::Nodes(0, _)) {
        out.error(format!("The limits of NodePool {name} are below one node, so every cold probe fails."));
        limit_to_two_nodes(survey, pool, out);
    }
    // The probe is given the pool's name and tolerations; the rest of its placement is the template's.
    let (mut claim, mut pod) = (pool.next_claim(), subject.pod()?.clone());
    claim.spec.taints.clear();
    pod.steer(|space| drop(space.node_selector.insert(NODE_POOL.into(), name.clone())));
    if !pod.placement().could_use(&claim) {
        out.error(format!(
            "The nodes of NodePool {name} do not match what {} and its flavor select, so every cold probe fails.",
            subject.title()
        ))
        .advise("Give the pool's template the labels and requirements of the Spaces' NodePool.");
    }
    Ok(())
}
