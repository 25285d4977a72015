//! Whether Karpenter keeps warm nodes, and can launch more.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::json;

use super::plan;
use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::objects::{INSTANCE_TYPE, NODE_POOL, NodePool, Quantity};
use crate::seen::{Seen, Unread};
use crate::survey::budget::{Freeze, FreezeHours, Reason, Windows, freezes};
use crate::survey::node_pool::Headroom;
use crate::survey::warm_pool::title;
use crate::survey::{ProbedSpace, Survey};
use crate::text::{count, hours, listed, quote, span};

pub fn consolidation(survey: &Survey, out: &mut Findings) -> Seen<()> {
    for pool in survey.spaces_pools()? {
        let name = &pool.metadata.name;
        match pool.spec.disruption.consolidation_policy.as_deref().unwrap_or("WhenEmptyOrUnderutilized") {
            "WhenEmpty" => {
                let after = pool.consolidate_after().map_or("never".into(), |after| format!("after {}", span(after)));
                out.ok(format!("NodePool {name} consolidates only empty nodes ({after})."));
            }
            policy => {
                out.error(format!(
                    "NodePool {name} consolidates {policy}. A warm node looks underused, so it can be removed or swapped for a \
                     smaller one, and running Spaces moved."
                ))
                .run(FixCommand::patch_pool(pool, json!({"disruption": {"consolidationPolicy": "WhenEmpty"}})));
            }
        }
    }
    for deployment in survey.deployments.as_ref()? {
        if deployment.spec.template.metadata.annotations.do_not_disrupt.as_deref() != Some("true") {
            out.warning(format!(
                "The pods of {} lack karpenter.sh/do-not-disrupt=true, so warm nodes can be drained.",
                title(deployment)
            ))
            .run(FixCommand::patch_pods(
                deployment,
                json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}}),
            ));
        }
    }
    Ok(())
}

pub fn limit(survey: &Survey, out: &mut Findings) -> Seen<()> {
    if let Some(name) = &survey.config.warm_pool.node_pool
        && survey.pool_named(name)?.is_none()
    {
        out.error(format!("There is no NodePool {name}, so it launches no node."))
            .run(FixCommand::kubectl("get nodepools"))
            .advise("Name one of those as `node_pool` under [warm_pool], or in KARPENTER_NODEPOOL_NAME.");
        return Ok(());
    }
    survey.subjects.iter().try_for_each(|subject| has_a_pool(survey, subject, out))?;
    for pool in survey.spaces_pools()? {
        let name = &pool.metadata.name;
        if let Some(unready) = pool.status.conditions.failing("Ready") {
            out.error(format!("NodePool {name} is not ready, so it launches no node: {}.", quote(&unready.message)))
                .run(FixCommand::kubectl("describe nodepool").arg(name));
        }
        match survey.headroom(pool) {
            Headroom::Unlimited => out.ok(format!("No limit binds NodePool {name}.")),
            Headroom::Unsized => out.unknown(&Unread(format!("nothing shows how large a node of NodePool {name} is"))),
            Headroom::Nodes(nodes, resource) => {
                let (used, limit) = (pool.status.resources.get(&resource), pool.spec.limits.get(&resource));
                let seen = format!("NodePool {name} uses {used} of its {resource} limit of {limit}");
                if nodes > 0 {
                    out.ok(format!("{seen}: room for {}.", count(nodes, "more node")));
                    continue;
                }
                let one_node = survey.node_size(pool).unwrap_or_default().get(&resource).max(Quantity::whole(1));
                let raised = Quantity { millis: used.millis + 2 * one_node.millis };
                out.error(format!("{seen}: room for no more nodes. A preempted placeholder is not replaced, and a Space that finds no room waits."))
                    .run(FixCommand::patch_pool(pool, json!({"limits": {resource: raised}})));
            }
        }
    }
    survey.planned_pools().try_for_each(|(deployment, plan)| plan::fits_the_limits(survey, deployment, plan, out))
}

/// Its nodes came from a NodePool that has since changed, so the pool works until the first one is lost.
fn has_a_pool(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let Ok(space) = subject.pod() else { return Ok(()) };
    let usable = survey.nodes.iter().flatten().filter(|node| subject.suits(node));
    let mut origins = usable.filter_map(|node| node.metadata.label(NODE_POOL));
    if let (Some(origin), []) = (origins.next(), survey.pools_for(space)?.as_slice()) {
        out.error(format!(
            "No NodePool launches a node that {} can use, though NodePool {origin} once did. The warm pool cannot refill, and a Space that finds no room stays Pending.",
            subject.title()
        ))
        .run(FixCommand::kubectl("describe nodepool").arg(origin))
        .advise("Compare its taints, labels and requirements with the template's tolerations and selector.");
    }
    Ok(())
}

pub fn instance_fallback(survey: &Survey, out: &mut Findings) -> Seen<()> {
    const EFFECT: &str = "When AWS has none, no node is launched and the pool drains.";
    let pools = survey.spaces_pools()?;
    for pool in pools {
        let (name, claim) = (&pool.metadata.name, &pool.spec.template.spec);
        match claim.allowed(INSTANCE_TYPE) {
            Some([only]) => {
                let index = claim
                    .requirements
                    .iter()
                    .position(|rule| rule.key == INSTANCE_TYPE && rule.operator == "In")
                    .unwrap_or_default();
                out.warning(format!("NodePool {name} allows only {only}. {EFFECT}")).advise(format!(
                    "Add a type of the same size to /spec/template/spec/requirements/{index}/values, and on HyperPod an instance group for it."
                ))
                .run(FixCommand::kubectl("edit nodepool").arg(name));
            }
            Some(types) => out.ok(format!("NodePool {name} can launch {}.", listed(types))),
            None => out.ok(format!("NodePool {name} is not held to one instance type.")),
        }
    }
    for deployment in survey.deployments.as_ref()? {
        if let Some(only) = deployment.spec.template.spec.node_selector.get(INSTANCE_TYPE) {
            out.warning(format!("{} selects only {only}. {EFFECT}", title(deployment)))
                .run(FixCommand::patch_pods(deployment, json!({"spec": {"nodeSelector": {INSTANCE_TYPE: null}}})));
        }
    }
    Ok(())
}

pub fn disruption_budgets(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let zone = survey.config.report.time_zone.as_ref();
    let zone_name = zone.map_or("UTC", |zone| zone.iana_name().unwrap_or("the report's time zone"));
    for pool in survey.spaces_pools()? {
        let (name, protecting) = (&pool.metadata.name, freezes(pool, Reason::Drifted));
        if let Some(index) = never_empties(pool, survey.now) {
            out.warning(format!(
                "A budget of NodePool {name} never lets an empty node go, so each node is billed until it expires."
            ))
            .run(FixCommand::spare_empty_nodes(pool, index));
        } else if protecting.is_empty() {
            let mut budgets = json!(pool.spec.disruption.budgets);
            let opens = 8 - zone.map_or(0, |zone| zone.to_offset(survey.now).seconds()).div_euclid(3_600);
            let days = if opens < 0 { "sun-thu" } else { "mon-fri" };
            let schedule = format!("0 {} * * {days}", opens.rem_euclid(24));
            let freeze =
                json!({"nodes": "0", "schedule": schedule, "duration": "10h", "reasons": ["Drifted", "Underutilized"]});
            budgets.as_array_mut().into_iter().for_each(|budgets| budgets.push(freeze.clone()));
            out.warning(format!(
                "NodePool {name} has no budget of 0 nodes, so Karpenter may replace nodes while people work on them."
            ))
            .advise(format!(
                "This protects weekdays from 08:00 to 18:00 in {zone_name}, which `time_zone` under [report] sets. \
                     Karpenter reads the schedule in UTC."
            ))
            .run(FixCommand::patch_pool(pool, json!({"disruption": {"budgets": budgets}})));
        } else {
            let windows = Windows::of(&protecting, survey.now);
            let state = match (windows.closes_after(survey.now), windows.next_opening()) {
                _ if windows.never_close() => String::new(),
                (Some(closes), _) => format!(" That holds now, until {}.", clock(closes, zone)),
                (None, Some(opens)) => format!(" That does not hold now; it next does from {}.", clock(opens, zone)),
                (None, None) => " That does not hold in the coming week.".into(),
            };
            out.ok(format!("NodePool {name} protects its nodes {}.{state}", listed(protecting.iter().map(describe))));
        }
    }
    survey.planned_pools().try_for_each(|(deployment, plan)| plan::frees_its_nodes(survey, deployment, plan, out))
}

/// The first of the budgets that between them keep empty nodes all week.
pub fn never_empties(pool: &NodePool, now: Timestamp) -> Option<usize> {
    let freezes = freezes(pool, Reason::Empty);
    freezes.first().filter(|_| Windows::of(&freezes, now).never_close()).map(|freeze| freeze.index)
}

fn describe(freeze: &Freeze) -> String {
    match &freeze.when {
        FreezeHours::Always => "at all times".into(),
        FreezeHours::From(schedule, duration) => format!("for {} from `{schedule}` in UTC", hours(*duration)),
        FreezeHours::Unreadable => {
            format!("at all times, since `{}` cannot be read", freeze.budget.schedule.as_deref().unwrap_or_default())
        }
    }
}

fn clock(at: Timestamp, zone: Option<&TimeZone>) -> String {
    let utc = at.strftime("%a %H:%M UTC").to_string();
    let local = zone.map(|zone| at.to_zoned(zone.clone())).filter(|local| local.offset().seconds() != 0);
    local.map_or(utc.clone(), |local| format!("{utc} ({})", local.strftime("%a %H:%M %Z")))
}
