//! Who was evicted for a start: by Kueue to admit it or for the room that it took, or by the scheduler to place it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::CauseContext;
use super::kueue::{is_on_our_workload, our_workloads};
use crate::objects::{Reference, Workload};
use crate::startup::{Cause, Code, Feed, Origin};
use crate::text::quote;

/// A pod that we never saw, and that is named like this, may belong to a pool that we do not watch.
const PLACEHOLDER_WORDS: [&str; 2] = ["placeholder", "overprovision"];

pub fn evicted_user(context: &CauseContext) -> Option<Cause> {
    let mut messages = Vec::new();
    let mut fixes = vec!["Tell its owner."];
    if let Some(victims) = listed(kueue_victims(context)) {
        messages.push(format!("Kueue EVICTED {victims} to admit this Space."));
        fixes.push(match context.start.terms.origin {
            Origin::User => "That is what the priorities allow. If both should run, raise the queue's quota.",
            _ => "A probe uses the team's queue only where nothing preempts, so see whether a policy has just changed.",
        });
    } else if let Some(victims) = listed(victims_on_shared_nodes(context)) {
        messages.push(format!(
            "Kueue EVICTED {victims} while this Space took room on nodes that topology-aware scheduling shares \
             between queues. It might have stayed without it."
        ));
        fixes.push("Keep more room on those nodes, or probe at quieter hours.");
    }
    if let Some(victims) = listed(scheduler_victims(context)) {
        messages.push(format!("The scheduler EVICTED pod {victims} to place this Space."));
        fixes.push("Only placeholders should have a lower PriorityClass than Spaces on the nodes that Spaces use.");
    }
    (!messages.is_empty()).then(|| Cause::new(Code::EvictedUser, messages.join(" "), fixes.join(" ")))
}

fn listed(victims: BTreeSet<String>) -> Option<String> {
    (!victims.is_empty()).then(|| quote(&Vec::from_iter(victims).join(", ")))
}

/// A victim elsewhere in the cohort shows only in events: one on it, and one on our own Workload.
fn kueue_victims(context: &CauseContext) -> BTreeSet<String> {
    let workloads = our_workloads(context);
    let workload_uids = workloads.iter().filter_map(|versions| Some(versions.first()?.metadata.uid.as_str()));
    let uids: Vec<&str> =
        context.pods.iter().map(|pod| pod.history.uid()).chain(workload_uids).filter(|uid| !uid.is_empty()).collect();
    let blames_us = |message: &str| uids.iter().any(|uid| message.contains(&format!("UID: {uid}")));

    let marked = context.start.workloads.values().flatten().filter(|workload| {
        workload.status.conditions.holding("Preempted").is_some_and(|preempted| blames_us(&preempted.message))
    });
    let mut victims: BTreeSet<String> =
        marked.map(|workload| format!("{}/{}", workload.metadata.namespace, workload.metadata.name)).collect();
    for (_, event) in context.start.events(&["Preempted", "PreemptedWorkload"]) {
        let about = &event.involved_object;
        let is_on_ours = uids.contains(&about.uid.as_str()) || is_on_our_workload(context, event);
        if event.reason == "PreemptedWorkload" && is_on_ours {
            let victim = event.message.split(' ').find(|word| word.contains('/'));
            victims.insert(victim.unwrap_or("another Workload").to_owned());
        } else if event.reason == "Preempted" && about.kind == "Workload" && blames_us(&event.message) {
            victims.insert(format!("{}/{}", about.namespace, about.name));
        }
    }
    victims
}

fn victims_on_shared_nodes(context: &CauseContext) -> BTreeSet<String> {
    let Some(elsewhere) = &context.start.terms.workloads_elsewhere else { return BTreeSet::new() };
    // A pod that Kueue never let go took no room.
    if context.pods.iter().all(|pod| pod.history.ungated.is_none()) {
        return BTreeSet::new();
    }
    let is_preempted_now = |versions: &&Vec<Arc<Workload>>| {
        // The condition stays on a Workload that was evicted long ago, but its quota does not.
        versions.iter().any(|it| it.status.conditions.holds("Preempted") && it.status.admission.is_some())
    };
    let marked = context.start.workloads.values().filter(is_preempted_now).filter_map(|versions| versions.last());
    let marked = marked.map(|workload| &workload.metadata).map(|meta| (&meta.uid, &meta.namespace, &meta.name));
    let told = context.start.events(&["Preempted"]).into_iter().map(|(_, event)| &event.involved_object);
    let told = told.filter(|about| about.kind == "Workload").map(|about| (&about.uid, &about.namespace, &about.name));
    let here = marked.chain(told).filter(|(uid, ..)| !elsewhere.contains(*uid));
    here.map(|(_, namespace, name)| format!("{namespace}/{name}")).collect()
}

fn scheduler_victims(context: &CauseContext) -> BTreeSet<String> {
    let preemptions = context.pods.iter().flat_map(|pod| context.start.preemptions_for(pod.history));
    preemptions
        .map(|event| &event.involved_object)
        .filter(|victim| is_no_placeholder(context, victim))
        .map(|victim| format!("{}/{}", victim.namespace, victim.name))
        .collect()
}

/// True only on evidence. The scheduler's event gives no more of a victim than its name.
fn is_no_placeholder(context: &CauseContext, victim: &Reference) -> bool {
    let before = &context.start.before;
    let mut seen = context.start.victims.values().map(|pod| &**pod).chain(before.placeholders());
    if let Some(pod) = seen.find(|pod| victim.names(&pod.metadata)) {
        // A rule that finds no placeholder at all may be the wrong rule, and placeholders rank below zero.
        let may_be_unrecognised = before.placeholders().next().is_none() && pod.spec.priority.is_some_and(|p| p < 0);
        return !before.rule().matches(pod) && (pod.workspace().is_some() || !may_be_unrecognised);
    }
    if PLACEHOLDER_WORDS.iter().any(|word| victim.name.contains(word) || victim.namespace.contains(word)) {
        return false;
    }
    let is_a_space = victim.namespace == context.namespace() && victim.name.starts_with("workspace-");
    is_a_space || is_outside_every_pool(context, victim)
}

fn is_outside_every_pool(context: &CauseContext, victim: &Reference) -> bool {
    let before = &context.start.before;
    // With no placeholder found we do not know where they live.
    let is_in_sight = before.knows_every_placeholder()
        && before.placeholders().next().is_some()
        && !context.start.blind.contains_key(&Feed::Placeholders);
    // By namespace, since a placeholder made after the request is not in the snapshot.
    is_in_sight && before.placeholders().all(|placeholder| placeholder.metadata.namespace != victim.namespace)
}
