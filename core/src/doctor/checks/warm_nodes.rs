//! How many nodes are warm.

use std::collections::BTreeSet;

use crate::doctor::finding::{Findings, Severity};
use crate::doctor::fix::FixCommand;
use crate::gates::pause::{Empty, ServingPool};
use crate::objects::{Deployment, Pod};
use crate::pool::blockage;
use crate::pool::plan::PoolName;
use crate::pool::resize;
use crate::pool::warm::PlaceholderRule;
use crate::seen::Seen;
use crate::sizing::promised;
use crate::survey::Survey;
use crate::survey::warm_pool::title;
use crate::text::{count, listed, quote};

pub fn count_them(survey: &Survey, out: &mut Findings) -> Seen<()> {
    for bad in &survey.config.pool.bad_plans {
        out.error(format!("A plan cannot be applied: {}.", bad.problem)).advise("Correct it.");
    }
    let deployments = survey.deployments.as_ref()?;
    if deployments.is_empty() {
        let pool = &survey.config.warm_pool;
        let place = pool.namespace.as_ref().map_or(String::new(), |namespace| format!(" in {namespace}"));
        let mark = match &pool.rule {
            PlaceholderRule::PriorityClass(name) => format!("the PriorityClass {name}"),
            PlaceholderRule::Labels(labels) => {
                format!("the labels {}", listed(labels.iter().map(|(key, value)| format!("{key}={value}"))))
            }
        };
        out.error(format!("No Deployment or other controller{place} makes pods with {mark}. With no warm pool, a Space that finds no room waits minutes for a node."))
            .advise("Deploy the placeholders, or describe yours under [warm_pool] in the config.");
    }
    for plan in survey.config.pool.plans.iter().filter(|_| !deployments.is_empty()) {
        if let Err(refusal) = resize::choose(plan.pool.as_ref(), deployments).and_then(resize::check_kind) {
            out.error(format!("A plan cannot be applied: {refusal}.")).advise("Correct `pool` at the top of the plan.");
        }
    }
    for (deployment, plan) in survey.planned_pools() {
        if let Some(misfit) = promised::misfit(plan, deployment) {
            out.warning(format!("{}: {misfit}", title(deployment)))
                .advise("Change their requests, or run `size --write-plan` again with access to this cluster.");
        }
    }
    deployments.iter().for_each(|deployment| rival(survey, deployment, out));
    deployments.iter().try_for_each(|deployment| count_one(survey, deployment, out))
}

/// Once may have been by hand.
fn rival(survey: &Survey, deployment: &Deployment, out: &mut Findings) {
    let Some(record) = survey.applied_plans.get(&PoolName::of(deployment)) else { return };
    let resizes = record.rival_resizes_with(deployment.into(), survey.now);
    let Some(words) = resize::describe_rival(&resizes) else { return };
    let message = format!("{} is under a plan. {words}", title(deployment));
    if resizes.len() == 1 {
        return out.ok(message);
    }
    out.warning(message)
        .advise(
            "Look for a CronJob or a GitOps tool that sets its replicas. Remove that, and put its hours into the plan.",
        )
        .run(FixCommand::kubectl("get cronjobs -A"));
}

fn count_one(survey: &Survey, deployment: &Deployment, out: &mut Findings) -> Seen<()> {
    let (name, wanted) = (title(deployment), deployment.wanted());
    let planned = survey.plan_of(deployment).map(|plan| format!(" Its plan wants {} now.", plan.wanted_at(survey.now)));
    let planned = planned.unwrap_or_default();
    if wanted == 0 {
        judge_empty(survey, deployment, &planned, out);
        return Ok(());
    }
    let pods = survey.pods_of(deployment)?;
    let blocked = survey.held_in_vain(pods.iter().copied())?;
    let closed: BTreeSet<&str> = blocked.iter().map(|(node, _)| node.metadata.name.as_str()).collect();
    let (in_vain, others): (Vec<&Pod>, Vec<&Pod>) =
        pods.iter().partition(|pod| pod.node().is_some_and(|node| closed.contains(node)));
    let present: BTreeSet<&str> = survey.nodes.as_ref()?.iter().map(|node| node.metadata.name.as_str()).collect();
    let (running, waiting): (Vec<&Pod>, Vec<&Pod>) =
        others.iter().partition(|pod| pod.is_ready() && pod.node().is_some_and(|node| present.contains(node)));
    let unusable = match in_vain.len() {
        0 => String::new(),
        n => format!(", {n} on nodes that no Space can use ({})", blockage::described(&blocked)),
    };
    let seen = format!(
        "{name} wants {}: {} running, {} pending{unusable}.{planned}",
        count(wanted, "placeholder"),
        running.len(),
        waiting.len()
    );
    if let Some((node, why)) = blocked.first().filter(|_| running.len() < wanted) {
        let status = if running.is_empty() { Severity::Error } else { Severity::Warning };
        out.add(status, &format!("{seen} A Space that needs one of those waits for a new node."))
            .advise(why.fix(&node.metadata.name));
        return Ok(());
    }
    if running.len() < wanted && size_just_raised_from(survey, deployment).is_some_and(|before| running.len() >= before)
    {
        out.ok(format!("{seen} It is still filling."));
        return Ok(());
    }
    if running.len() < wanted {
        let (status, effect) = match running.len() {
            0 => (
                Severity::Error,
                "It keeps no node warm, so a Space that needs its kind of node may wait minutes for one.",
            ),
            _ => (Severity::Warning, "Fewer Spaces start fast until it refills."),
        };
        out.add(status, &format!("{seen} {effect} {}", why_short(deployment, waiting.first().copied())));
        out.run(match waiting.first() {
            Some(pod) => FixCommand::kubectl("describe pod").on(&pod.metadata),
            None => FixCommand::on_pool("describe", deployment),
        });
    } else if wanted == 1 && !survey.is_planned(deployment) {
        out.warning(format!("{seen} Once it is preempted, no node is warm until a new one is ready."));
        match survey.scaler_of(deployment) {
            Some(scaler) => out.advise(format!("Raise `min` to 2 in ConfigMap {}.", scaler.autoscaler.config_map)),
            None => out.run(FixCommand::scale(deployment, 2)),
        };
    }
    out.ok(seen);
    Ok(())
}

fn judge_empty(survey: &Survey, deployment: &Deployment, planned: &str, out: &mut Findings) {
    let (name, record) = (title(deployment), survey.applied_plans.get(&PoolName::of(deployment)).cloned());
    let pool = ServingPool { deployment, plan: survey.plan_of(deployment), record };
    if pool.why_empty(None, survey.now) != Some(Empty::Unplanned) {
        return out.ok(format!(
            "{name} is paused on purpose, by a plan.{planned} Starts may be cold, and scheduled probes are skipped."
        ));
    }
    out.error(format!("{name} is scaled to 0 and no plan wants that, so it keeps no node warm.{planned}"));
    match (pool.plan, &pool.record, survey.scaler_of(deployment)) {
        (Some(_), ..) => out.advise("Find why its plan is not applied, or run `spaces-canary pool apply`."),
        (_, Some(_), _) => out.run(FixCommand::canary("pool release").option("--pool", &name)),
        (.., Some(scaler)) => {
            out.advise(format!("Check its autoscaler, and ConfigMap {}.", scaler.autoscaler.config_map))
        }
        _ => out.run(FixCommand::scale(deployment, 2)),
    };
}

/// What the plan wanted before, if it raised the size too lately for new nodes to be warm.
fn size_just_raised_from(survey: &Survey, deployment: &Deployment) -> Option<usize> {
    let plan = survey.plan_of(deployment)?;
    let before = plan.wanted_at(survey.now.checked_sub(survey.config.safety.refill_timeout).ok()?);
    (before < plan.wanted_at(survey.now)).then_some(before)
}

fn why_short(deployment: &Deployment, waiting: Option<&Pod>) -> String {
    let Some(pod) = waiting else {
        let failure = deployment.status.conditions.holding("ReplicaFailure");
        return failure.map_or("Some are not created yet.".into(), |failure| {
            format!("One cannot be created: {}", quote(&failure.message))
        });
    };
    let stuck = pod
        .container_statuses()
        .filter_map(|status| status.state.waiting.as_ref())
        .find(|waiting| !waiting.message.is_empty());
    match (pod.unschedulable(), pod.node(), stuck) {
        (Some(refusal), ..) => format!("One has no node: {}", quote(&refusal.message)),
        (_, Some(node), _) if pod.is_ready() => format!("One is on {node}, which is gone."),
        (_, Some(node), Some(stuck)) => format!("One on {node} is in {}: {}", stuck.reason, quote(&stuck.message)),
        (_, Some(node), None) => format!("One on {node} is still pulling its images or starting."),
        (_, None, _) => "One is not scheduled yet.".into(),
    }
}
