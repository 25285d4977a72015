//! Whether the NodePools let a plan have its way: room for its peak, and no hold on the nodes that it empties.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::doctor::finding::{Findings, Severity};
use crate::doctor::fix::FixCommand;
use crate::objects::{Deployment, NodePool, Quantity};
use crate::pool::plan::{Plan, SizeChange};
use crate::pool::pools;
use crate::seen::{Seen, Unread};
use crate::survey::Survey;
use crate::survey::budget::{Reason, WEEK, Windows, freezes};
use crate::survey::node_pool::{Headroom, LONG_STAY};
use crate::survey::warm_pool::title;
use crate::text::{count, hours, listed};

pub fn fits_the_limits(survey: &Survey, deployment: &Deployment, plan: &Plan, out: &mut Findings) -> Seen<()> {
    let peak = coming_peak(plan, survey.now);
    // A placeholder can hold any node that is there, but only one can hold each.
    let placement = pools::placement(deployment);
    let present = survey.nodes.as_ref()?.iter().filter(|node| placement.allows(node)).count();
    let (mut most, mut limited) = (present, Vec::new());
    for pool in survey.pools_of(deployment)? {
        match survey.headroom(pool) {
            Headroom::Unlimited => return Ok(()),
            Headroom::Unsized => {
                return Err(Unread(format!("the plan's peak may not fit NodePool {}", pool.metadata.name)));
            }
            Headroom::Nodes(nodes, resource) => {
                most = most.saturating_add(nodes);
                limited.push((pool, nodes, resource));
            }
        }
    }
    let Some((pool, headroom, resource)) = limited.first() else { return Ok(()) };
    let seen = format!(
        "The plan for {} wants {} {}, and the limit of NodePool {} allows it {}",
        title(deployment),
        count(peak.placeholders, "placeholder"),
        if peak.at == survey.now { "now".into() } else { format!("from {}", local(plan, peak.at)) },
        listed(limited.iter().map(|(pool, ..)| &pool.metadata.name)),
        count(most, "node")
    );
    if peak.placeholders < most.max(1) {
        out.ok(format!("{seen}."));
        return Ok(());
    }
    let (status, effect) = match peak.placeholders == most {
        true => {
            (Severity::Warning, "A preempted placeholder is then not replaced, and a Space that finds no room waits")
        }
        false => (Severity::Error, "The pool will not reach that size"),
    };
    let each = survey.node_size(pool).unwrap_or_default().get(resource).max(Quantity::whole(1));
    // Never less than the fix for a NodePool that is full now, which runs before this one.
    let more = (headroom + peak.placeholders + 1 - most).max(2);
    let raised = Quantity { millis: pool.status.resources.get(resource).millis + each.millis * more as i128 };
    out.add(status, &format!("{seen}. {effect}."))
        .advise("This leaves room for the plan's peak and one node more. Add what users' Spaces take by then:")
        .run(FixCommand::patch_pool(pool, json!({"limits": {resource: raised}})));
    Ok(())
}

/// The first of the largest sizes from now on. A dated window that is over counts for nothing.
pub fn coming_peak(plan: &Plan, now: Timestamp) -> SizeChange {
    let larger = |peak: SizeChange, next: SizeChange| if next.placeholders > peak.placeholders { next } else { peak };
    plan.next_changes(now).into_iter().fold(plan.size_at(now), larger)
}

pub fn frees_its_nodes(survey: &Survey, deployment: &Deployment, plan: &Plan, out: &mut Findings) -> Seen<()> {
    let lulls = lulls(plan, survey.now);
    for pool in survey.pools_of(deployment)? {
        let lowers = |at| format!("The plan lowers {} on {}", title(deployment), local(plan, at));
        let Some(after) = pool.consolidate_after().filter(|after| *after < LONG_STAY) else {
            if let Some((from, _)) = lulls.first() {
                keeps_empty_nodes(pool, &lowers(*from), out);
            }
            continue;
        };
        let freezes = freezes(pool, Reason::Empty);
        let windows = Windows::of(&freezes, survey.now);
        let held = lulls.iter().filter_map(|(from, until)| {
            let removable = from.checked_add(after).ok()?;
            let stay = Duration::try_from(windows.closes_after(removable)?.min(*until).duration_since(removable));
            Some((stay.ok()?, *from))
        });
        if let Some((stay, from)) = held.rev().max_by_key(|(stay, _)| *stay).filter(|(stay, _)| *stay >= LONG_STAY) {
            out.warning(format!(
                "{}, but a budget of 0 nodes in NodePool {} then keeps the emptied nodes billed for {}.",
                lowers(from),
                pool.metadata.name,
                hours(stay)
            ));
            for freeze in &freezes {
                out.run(FixCommand::spare_empty_nodes(pool, freeze.index));
            }
        }
    }
    Ok(())
}

fn keeps_empty_nodes(pool: &NodePool, lowers: &str, out: &mut Findings) {
    let stay = pool.consolidate_after().map_or("for good".into(), |after| format!("for {}", hours(after)));
    out.warning(format!(
        "{lowers}, but the consolidateAfter of NodePool {} then keeps the emptied nodes billed {stay}.",
        pool.metadata.name
    ))
    .run(FixCommand::patch_pool(pool, json!({"disruption": {"consolidateAfter": "5m"}})));
}

/// Each time in the coming week that the pool shrinks, and when it next needs one of those nodes.
fn lulls(plan: &Plan, now: Timestamp) -> Vec<(Timestamp, Timestamp)> {
    let horizon = now + WEEK * 2;
    let (changes, mut size) = (plan.changes(now, horizon), plan.wanted_at(now));
    let mut lulls = Vec::new();
    for change in changes.iter().take_while(|change| change.at <= now + WEEK) {
        if change.placeholders < size {
            let rise = changes.iter().find(|later| later.at > change.at && later.placeholders > change.placeholders);
            lulls.push((change.at, rise.map_or(horizon, |rise| rise.at)));
        }
        size = change.placeholders;
    }
    lulls
}

fn local(plan: &Plan, at: Timestamp) -> String {
    at.to_zoned(plan.time_zone.clone()).strftime("%a %F at %H:%M %Z").to_string()
}
