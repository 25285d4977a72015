//! Probes that keep nodes alive: by never letting one sit empty, or by launching one that then stays.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::autoscaler::adjust;
use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::objects::NodePool;
use crate::pool::autoscaler::{Formula, SAFE_SETTINGS};
use crate::seen::{Seen, Unread};
use crate::startup::Steering;
use crate::survey::budget::{Reason, WEEK, Windows, freezes};
use crate::survey::node_pool::LONG_STAY;
use crate::survey::round::Round;
use crate::survey::{ProbedSpace, Survey};
use crate::text::{hours, listed, span};

pub fn probe_cost(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let launches = match subject.probe.steering {
        _ if survey.uses_topology(subject) => false,
        Steering::Coexist if subject.probe.schedule.is_none() => false,
        Steering::Coexist => {
            survey.always_preempts(subject).inspect_err(|unread| out.unknown(unread)).unwrap_or_default()
        }
        _ => true,
    };
    if !launches && subject.probe.schedule.is_none() {
        out.ok(format!("Probe {} has no schedule, so it keeps no node alive.", subject.probe.name));
        return Ok(());
    }
    for pool in pools_of(survey, subject)? {
        keeps_resetting(survey, subject, pool, out);
        if launches {
            launches_a_keeper(survey, subject, pool, out);
            grows_the_pool(survey, subject, pool, out)?;
        }
    }
    out.ok(format!("Probe {} keeps no node alive.", subject.probe.name));
    Ok(())
}

fn pools_of<'a>(survey: &'a Survey, subject: &ProbedSpace) -> Seen<Vec<&'a NodePool>> {
    let name = &subject.probe.cold_node_pool;
    match subject.probe.steering {
        Steering::Cold => {
            Ok(vec![survey.pool_named(name)?.ok_or_else(|| Unread(format!("there is no NodePool {name}")))?])
        }
        _ => survey.pools_for(subject.pod()?),
    }
}

fn slots(survey: &Survey, subject: &ProbedSpace) -> Vec<Timestamp> {
    subject.probe.schedule.iter().flat_map(|schedule| schedule.slots(survey.now, survey.now + WEEK)).collect()
}

/// When each probe begins, in order. Those of one slot wait for each other.
fn in_turn(mut slots: Vec<Timestamp>, life: Duration) -> Vec<Timestamp> {
    slots.sort_unstable();
    let turns = slots.chunk_by(|a, b| a == b).flat_map(|slot| slot.iter().zip(0..));
    let mut times: Vec<Timestamp> = turns.filter_map(|(slot, turn)| slot.checked_add(life * turn).ok()).collect();
    times.sort_unstable();
    times
}

/// Each pod that comes or goes restarts a node's `consolidateAfter`, and the scheduler favours the emptiest node.
fn keeps_resetting(survey: &Survey, subject: &ProbedSpace, pool: &NodePool, out: &mut Findings) {
    let Some(after) = pool.consolidate_after().filter(|_| subject.probe.schedule.is_some()) else { return };
    // A preempt probe is pinned to a node with a placeholder, so it never lands on an empty one.
    let shares_pool = |other: &&ProbedSpace| {
        other.probe.steering == subject.probe.steering
            && other.probe.steering != Steering::Preempt
            && other.probe.schedule.is_some()
            && pools_of(survey, other)
                .is_ok_and(|pools| pools.iter().any(|theirs| theirs.metadata.name == pool.metadata.name))
    };
    let together: Vec<&ProbedSpace> = survey.subjects.iter().filter(shares_pool).collect();
    let life = together.iter().map(|other| other.life()).max().unwrap_or_default();
    let times = in_turn(together.iter().flat_map(|other| slots(survey, other)).collect(), life);
    let reach = after.saturating_add(life);
    let gap = |from: &Timestamp, to: &Timestamp| to.duration_since(*from).unsigned_abs();
    let runs = times.chunk_by(|from, to| gap(from, to) <= reach);
    let longest = runs.filter_map(|run| Some(gap(run.first()?, run.last()?))).max().unwrap_or_default();
    if longest < LONG_STAY {
        return;
    }
    let how_long = if longest > (WEEK * 6 / 7).unsigned_abs() {
        "for good".into()
    } else {
        format!("for up to {}", hours(longest))
    };
    out.warning(format!(
        "NodePool {} removes a node after {} empty, and the schedule of {} comes back sooner. It can keep an empty node billed {how_long}.",
        pool.metadata.name,
        span(after),
        listed(together.iter().map(|other| format!("probe {}", other.probe.name))),
    ));
    if together.len() == 1 {
        out.advise(format!("Leave more than {} between probes, or shorten consolidateAfter.", span(reach)));
    } else {
        let round = Round::of(together.len(), life, after);
        let schedules =
            together.iter().enumerate().map(|(nth, other)| format!("{} \"{}\"", other.probe.name, round.schedule(nth)));
        out.advise(format!(
            "Run them back to back, so that they share one gap of more than {}. These schedules run each every {}: {}. \
             Or shorten consolidateAfter.",
            span(reach),
            span(round.period()),
            Vec::from_iter(schedules).join(", ")
        ));
    }
    let shortest =
        times.array_windows().map(|[from, to]| gap(from, to)).filter(|gap| !gap.is_zero()).min().unwrap_or_default();
    if let minutes @ 1.. = shortest.saturating_sub(life).as_secs() / 2 / 60 {
        out.run(FixCommand::patch_pool(pool, json!({"disruption": {"consolidateAfter": format!("{minutes}m")}})));
    }
}

/// The node that a probe leaves empty stays if consolidation is off, or while a budget protects it.
fn launches_a_keeper(survey: &Survey, subject: &ProbedSpace, pool: &NodePool, out: &mut Findings) {
    let launches = format!("Probe {} launches a node in NodePool {}", subject.probe.name, pool.metadata.name);
    let Some(after) = pool.consolidate_after().filter(|after| *after < LONG_STAY) else {
        let stay = pool.consolidate_after().map_or("for good".into(), |after| format!("for {}", hours(after)));
        out.warning(format!("{launches}, whose consolidateAfter then keeps an empty node billed {stay}."))
            .run(FixCommand::patch_pool(pool, json!({"disruption": {"consolidateAfter": "5m"}})));
        return;
    };
    let freezes = freezes(pool, Reason::Empty);
    let windows = Windows::of(&freezes, survey.now);
    let times = if subject.probe.schedule.is_some() { slots(survey, subject) } else { vec![survey.now] };
    let held = times.into_iter().filter_map(|slot| {
        let removable = slot.checked_add(after + subject.probe.limits.good_within).ok()?;
        Some((windows.closes_after(removable)?.duration_since(removable).unsigned_abs(), slot))
    });
    if let Some((stay, slot)) =
        held.max_by_key(|(stay, slot)| (*stay, std::cmp::Reverse(*slot))).filter(|(stay, _)| *stay >= LONG_STAY)
    {
        let stay = if windows.never_close() { "for good".into() } else { format!("for {}", hours(stay)) };
        out.warning(format!(
            "{launches} on {}, and a budget of 0 nodes then keeps it billed {stay}.",
            slot.strftime("%a at %H:%M UTC")
        ))
        .advise("Probe outside the budget's hours, or let the budget release empty nodes:");
        for freeze in &freezes {
            out.run(FixCommand::spare_empty_nodes(pool, freeze.index));
        }
    }
}

/// The rule of the gate `pool-would-grow`.
fn grows_the_pool(survey: &Survey, subject: &ProbedSpace, pool: &NodePool, out: &mut Findings) -> Seen<()> {
    let next = survey.next_node(pool);
    for scaler in survey.scalers.as_ref()? {
        let is_planned =
            survey.deployments.iter().flatten().any(|pool| scaler.autoscaler.scales(pool) && survey.is_planned(pool));
        if is_planned || !scaler.autoscaler.is_running() || !scaler.autoscaler.counts(&next.labels) {
            continue;
        }
        let Formula::Linear(linear) = scaler.formula()? else { continue };
        if let Some((before, after)) = next.growth(1, &scaler.autoscaler, &linear, survey.nodes.as_ref()?) {
            let then = match survey.config.safety.allow_pool_growth {
                true => "allow_pool_growth lets it, again with each probe, up to `max`",
                false => "The gate pool-would-grow skips it",
            };
            out.warning(format!(
                "Probe {} launches a node that takes the autoscaler from {before} to {after} placeholders, so the node is filled \
                 and billed for good. {then}.",
                subject.probe.name
            ))
            .advise(format!("To make it safe, {SAFE_SETTINGS}."))
            .run(adjust(scaler, json!({"min": before, "max": before})));
        }
    }
    Ok(())
}
