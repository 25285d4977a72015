//! Whether each Space, running now or not, will find a warm node in the zone of its volume when it resumes.

use std::collections::BTreeMap;

use serde_json::json;

use super::autoscaler::adjust;
use super::plan::coming_peak;
use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::doctor::spread::{self, Zones};
use crate::objects::{Deployment, Node, Workspace, ZONE};
use crate::pool::autoscaler::Formula;
use crate::pool::placement::Placement;
use crate::pool::pools::suits;
use crate::seen::{Seen, Unread};
use crate::survey::warm_pool::title;
use crate::survey::{Survey, space_name};
use crate::text::{count, listed};

/// A Space whose volume ties it to some zones.
struct Tied<'a> {
    space: &'a Workspace,
    zones: &'a [String],
}

impl Tied<'_> {
    fn suits(&self, node: &Node) -> bool {
        suits((&self.space.spec).into(), &self.space.spec.resources.effective(), node)
    }

    /// The zone of one of these nodes that it could resume on.
    fn zone_among<'a>(&self, nodes: &[&'a Node]) -> Option<&'a str> {
        let mut zones = nodes.iter().filter(|node| self.suits(node)).filter_map(|node| node.metadata.label(ZONE));
        zones.find(|zone| self.zones.iter().any(|own| own == zone))
    }
}

pub fn zones(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let (deployments, warm) = (survey.warm_pool()?, survey.warm_nodes()?);
    if warm.is_empty() {
        return Err(Unread("no node is warm".into()));
    }
    let (spaces, volume_zones) = (survey.spaces.as_ref()?, survey.volume_zones.as_ref()?);
    let tie = |space| Some(Tied { space, zones: volume_zones.get(&space_name(space))? });
    let mut tied: Vec<Tied> = spaces.iter().filter_map(tie).collect();
    let warm_zones = listed(Zones::from_iter(warm.iter().map(|node| zone_of(node))));
    let mut elsewhere = "and no Space has its volume elsewhere".to_owned();
    for deployment in deployments {
        let held = survey.nodes_of(deployment)?;
        let is_held = |node: &&Node| held.iter().any(|held| held.metadata.name == node.metadata.name);
        let (own, others): (Vec<&Node>, Vec<&Node>) = warm.iter().copied().partition(is_held);
        // Each Space is the concern of the first pool that suits it, unless another keeps its zone warm.
        let mut served: Vec<Tied> = tied.extract_if(.., |tied| own.iter().any(|node| tied.suits(node))).collect();
        served.retain(|tied| tied.zone_among(&others).is_none());

        let mut stranded: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for tied in served.iter().filter(|tied| tied.zone_among(&own).is_none()) {
            stranded.entry(tied.zones.join(" or ")).or_default().push(space_name(tied.space));
        }
        if stranded.is_empty() {
            continue;
        }
        let zones = zones_to_keep(deployment, &served, &own);
        if is_small_for_now(survey, deployment, zones.len()) {
            elsewhere = format!(
                "and {} leaves some volumes' zones cold while its plan keeps fewer placeholders",
                title(deployment)
            );
            continue;
        }
        for (zone, spaces) in &stranded {
            out.warning(format!(
                "No node is warm in {zone}, which holds the volume of {} ({}). A Space resumes only in its volume's \
                 zone, so it may wait minutes for a node. The warm nodes are in {warm_zones}.",
                count(spaces.len(), "Space"),
                listed(spaces)
            ));
        }
        open_node_pools(survey, deployment, &zones, out);
        spread_over(survey, deployment, &zones, out)?;
    }
    out.ok(format!("The warm nodes are in {warm_zones}, {elsewhere}."));
    Ok(())
}

fn is_small_for_now(survey: &Survey, deployment: &Deployment, zones: usize) -> bool {
    let grows = |plan| coming_peak(plan, survey.now).placeholders >= zones;
    deployment.wanted() < zones && survey.plan_of(deployment).is_some_and(grows)
}

fn zone_of(node: &Node) -> &str {
    node.metadata.label(ZONE).unwrap_or("no labelled zone")
}

/// Those of the volumes, and then those that are warm, while placeholders are left.
fn zones_to_keep<'a>(deployment: &Deployment, served: &[Tied<'a>], warm: &[&'a Node]) -> Zones<'a> {
    let needed = |tied: &Tied<'a>| tied.zone_among(warm).or(tied.zones.first().map(String::as_str));
    let mut zones: Zones = served.iter().filter_map(needed).collect();
    for zone in warm.iter().filter_map(|node| node.metadata.label(ZONE)) {
        if zones.len() < deployment.wanted() {
            zones.insert(zone);
        }
    }
    zones
}

/// A placeholder that is sent to a zone in which no NodePool may launch would wait for good.
fn open_node_pools(survey: &Survey, deployment: &Deployment, zones: &Zones, out: &mut Findings) {
    let pools = || survey.node_pools.iter().flatten();
    for zone in zones {
        let pod = spread::moved(&deployment.spec.template.spec, &[*zone].into());
        if pools().any(|pool| Placement::from(&pod).could_use(&pool.next_claim())) {
            continue;
        }
        let barring = pools().find_map(|pool| {
            let mut claim = pool.next_claim();
            let index = claim.spec.requirements.iter().position(|rule| rule.key == ZONE && rule.operator == "In")?;
            claim.spec.requirements.remove(index);
            Placement::from(&pod).could_use(&claim).then_some((pool, index))
        });
        if let Some((pool, index)) = barring {
            let path = format!("/spec/template/spec/requirements/{index}/values/-");
            out.advise(format!(
                "Let NodePool {} launch in {zone}. On HyperPod it needs an instance group there:",
                pool.metadata.name
            ))
            .run(FixCommand::edit_pool(pool, json!({"op": "add", "path": path, "value": zone})));
        }
    }
}

fn spread_over(survey: &Survey, deployment: &Deployment, zones: &Zones, out: &mut Findings) -> Seen<()> {
    let (name, named) = (title(deployment), listed(zones));
    let is_too_small = deployment.wanted() < zones.len();
    if !spread::is_in_place(&deployment.spec.template.spec, zones) {
        out.advise(format!(
            "Hold {name} to {named}, with a placeholder in each. They are replaced one at a time, and one whose zone \
             has no capacity stays pending:"
        ))
        .run(FixCommand::patch_deployment(deployment, spread::patch(deployment, zones)));
    } else if let Some(waiting) = survey.pods_of(deployment)?.iter().find(|pod| !pod.is_ready()) {
        out.advise(format!("{name} is already spread over {named}. See what its placeholder waits for:"))
            .run(FixCommand::kubectl("describe pod").on(&waiting.metadata));
    } else if !is_too_small {
        out.advise(format!(
            "{name} is spread over {named} only as its pods start, not when it shrinks. Start them anew:"
        ))
        .run(FixCommand::on_pool("rollout restart", deployment));
    }
    if is_too_small {
        enlarge(survey, deployment, zones.len(), out)?;
    }
    Ok(())
}

fn enlarge(survey: &Survey, deployment: &Deployment, size: usize, out: &mut Findings) -> Seen<()> {
    if survey.is_planned(deployment) {
        out.advise(format!("That takes {} in its plan, in the hours when people resume.", count(size, "placeholder")));
        return Ok(());
    }
    out.advise(format!("That takes {}:", count(size, "placeholder")));
    let Some(scaler) = survey.scaler_of(deployment) else {
        out.run(FixCommand::scale(deployment, size));
        return Ok(());
    };
    if let Formula::Linear(linear) = scaler.formula()? {
        let max = if linear.max == 0 { 0 } else { linear.max.max(size) };
        out.run(adjust(scaler, json!({"min": size, "max": max})));
    }
    Ok(())
}
