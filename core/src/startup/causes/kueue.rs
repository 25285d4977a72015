//! Causes in Kueue.

use std::sync::Arc;

use super::refusal::{QueueRefusal, QueueWait};
use super::{CauseContext, PATIENCE};
use crate::objects::{Event, OWN_QUEUE, PRIORITY_LABEL, QUEUE_LABEL, Workload};
use crate::startup::{Cause, Code, Ending, Phase};
use crate::text::{listed, quote};

/// Kueue repeats a wait as an event with the same reason, for an analysis that may not read Workloads.
const WAIT_EVENTS: [&str; 8] = [
    "Pending",
    "Inadmissible",
    "WaitingForQuota",
    "ExceedsMaxQuota",
    "NoMatchingFlavor",
    "TopologyPlacementFailed",
    "Misconfigured",
    "Suspended",
];

pub fn causes(context: &CauseContext) -> Vec<Cause> {
    let is_held_now = context.ending != Ending::Available && context.timeline.last.0 == Phase::Queue;
    let waited_long = context.blames(Phase::Queue)
        || context.timeline.totals.get(&Phase::Queue).is_some_and(|total| *total >= PATIENCE);
    let waits = waits(context);
    let has_known_refusal = waits.iter().any(|wait| wait.refusals() != [QueueRefusal::Other]);

    let mut causes = Vec::from_iter(priority_class_missing(context).into_iter().chain(stranger_in_queue(context)));
    causes.extend(pods_ready_timeout(context));
    for (age, wait) in waits.iter().enumerate() {
        for &refusal in wait.refusals() {
            let counts = match refusal {
                QueueRefusal::NoTopologyFit => waited_long || is_held_now,
                // Kueue says many things in passing. One counts if it is the last word on a long wait.
                QueueRefusal::Other => age == 0 && waited_long && (is_held_now || !has_known_refusal),
                _ => true,
            };
            let cause = held(context, *wait, refusal).filter(|_| counts);
            causes.extend(cause.filter(|cause| causes.iter().all(|known| known.code != cause.code)));
        }
    }
    causes
}

pub fn is_hopeless(context: &CauseContext) -> bool {
    let latest = our_workloads(context).last().and_then(|versions| wait_of(versions.last()?));
    let is_missing = latest.is_some_and(|wait| wait.refusals() == [QueueRefusal::MissingQueue]);
    context.timeline.last.0 == Phase::Queue && is_missing
}

/// Kueue says so on the Workload, and in events on it and on the pod.
fn pods_ready_timeout(context: &CauseContext) -> Option<Cause> {
    let says_so =
        |reason: &str, message: &str| reason.contains("PodsReadyTimeout") || message.contains("PodsReady timeout");
    let mut evictions =
        our_workloads(context).into_iter().flatten().filter_map(|it| it.status.conditions.get("Evicted"));
    let marked = evictions.find(|evicted| says_so(&evicted.reason, &evicted.message)).map(|evicted| &evicted.message);
    let is_ours = |event: &Event| {
        is_on_our_workload(context, event)
            || context.pods.iter().any(|pod| event.is_about("Pod", &pod.history.latest.metadata))
    };
    let reported =
        || context.start.events_where(|event| says_so(&event.reason, &event.message) && is_ours(event)).pop();
    let words = marked.or_else(|| reported().map(|(_, event)| &event.message))?;
    Some(Cause::new(
        Code::PodsReadyTimeout,
        format!("Kueue evicted the pod because it was not Ready in time, so the start began again: {}", quote(words)),
        "Mend what made the pod slow, or raise `waitForPodsReady.timeout` in Kueue's configuration above the time of a cold start.",
    ))
}

/// Anyone in a namespace can use its LocalQueues, ours included.
fn stranger_in_queue(context: &CauseContext) -> Option<Cause> {
    // Our Workspaces' names end in their run's id, and Kueue names a Workload after its pod.
    let (_, run) = context.start.name().rsplit_once('-').filter(|_| context.start.is_in_own_queue())?;
    let is_strangers = |workload: &&Arc<Workload>| {
        workload.spec.queue_name == OWN_QUEUE && !workload.metadata.name.contains(&format!("-{run}-"))
    };
    let strangers = context.start.workloads.values().filter_map(|versions| versions.last()).filter(is_strangers);
    let names = Vec::from_iter(strangers.map(|workload| &workload.metadata.name));
    (!names.is_empty()).then(|| {
        Cause::new(
            Code::StrangerInQueue,
            format!(
                "Somebody else's Workload is in the probe's own queue, and may hold its quota: {}.",
                quote(&listed(names))
            ),
            format!(
                "Have its owner name the team's queue in place of {OWN_QUEUE}. We never evict it, so while it runs the \
                 queue cannot be removed, and later probes are skipped."
            ),
        )
    })
}

/// Each version that we saw of each of our pods' Workloads.
pub fn our_workloads<'a>(context: &CauseContext<'a>) -> Vec<&'a [Arc<Workload>]> {
    let of_pod = |uid: &'a str| {
        context
            .start
            .workloads
            .values()
            .filter(move |versions| versions.iter().any(|workload| workload.pod_uid() == Some(uid)))
    };
    context.pods.iter().flat_map(|pod| of_pod(pod.history.uid())).map(Vec::as_slice).collect()
}

/// By name, so that it holds where Workloads are out of sight.
pub fn is_on_our_workload(context: &CauseContext, event: &Event) -> bool {
    let about = &event.involved_object;
    about.namespace == context.namespace()
        && context.pods.iter().any(|pod| about.name.starts_with(&format!("pod-{}-", pod.history.latest.metadata.name)))
}

/// Newest first: what holds it now matters more than what held it before.
fn waits<'a>(context: &CauseContext<'a>) -> Vec<QueueWait<'a>> {
    let reported = our_workloads(context).into_iter().flatten().rev().filter_map(|workload| wait_of(workload));
    let events = context.start.events(&WAIT_EVENTS).into_iter().rev().map(|(_, event)| event);
    let from_events = events
        .filter(|event| is_on_our_workload(context, event))
        .map(|event| QueueWait { reason: &event.reason, message: &event.message });
    reported.chain(from_events).collect()
}

fn wait_of(workload: &Workload) -> Option<QueueWait<'_>> {
    let conditions = &workload.status.conditions;
    // Kueue leaves its last refusal standing on a Workload that it no longer weighs.
    if let Some(off) = conditions.holding("Evicted").filter(|evicted| evicted.reason.starts_with("Deactivated")) {
        return Some(QueueWait { reason: &off.reason, message: &off.message });
    }
    if let Some(refused) = conditions.failing("QuotaReserved") {
        return Some(QueueWait { reason: &refused.reason, message: &refused.message });
    }
    if !conditions.holds("QuotaReserved") || conditions.holds("Admitted") {
        return None;
    }
    Some(match conditions.failing("Admitted") {
        Some(unadmitted) => QueueWait { reason: &unadmitted.reason, message: &unadmitted.message },
        None => QueueWait { reason: "", message: "it has quota, and waits for its admission checks" },
    })
}

fn held(context: &CauseContext, wait: QueueWait, refusal: QueueRefusal) -> Option<Cause> {
    let namespace = context.namespace();
    let queue = context.label(QUEUE_LABEL).unwrap_or("the queue");
    let message = format!("Kueue held the pod: {}", wait.quote(refusal));
    let (code, fix) = match refusal {
        QueueRefusal::MakingRoom => return None,
        QueueRefusal::MissingQueue => return Some(Cause::missing_queue(message, namespace)),
        QueueRefusal::Stopped => return Some(Cause::stopped_queue(message, queue)),
        QueueRefusal::Busy => return Some(Cause::full_queue(message, namespace)),
        QueueRefusal::NoTopologyFit => (
            Code::NoTopologyFit,
            "With topology-aware scheduling Kueue admits only onto a node that has room now: no placeholder is evicted and no node is launched. Add nodes, shrink the placeholders, or give Spaces a flavor with no `topologyName`.".into(),
        ),
        QueueRefusal::TooSmall => (
            Code::QueueFull,
            "The Space asks for more than the ClusterQueue can ever give: raise its quota, or ask for less.".into(),
        ),
        QueueRefusal::NoFlavor => (
            Code::Unschedulable,
            "Give the ClusterQueue a ResourceFlavor that matches the template's node selector and tolerations.".into(),
        ),
        QueueRefusal::Other => (
            Code::QueueRefused,
            format!("Read the Workload's conditions and admission checks: `kubectl describe workloads -n {namespace}`."),
        ),
    };
    Some(Cause::new(code, message, fix))
}

/// Most versions of Kueue say nothing of it, so the evidence is the class's absence.
fn priority_class_missing(context: &CauseContext) -> Option<Cause> {
    let class = context.label(PRIORITY_LABEL)?;
    let is_reported = context.pod_event(&["WorkloadPriorityClassNotFound"], |_| true).is_some();
    let was_gated = context.pods.iter().any(|pod| pod.history.was_gated);
    let was_found =
        our_workloads(context).into_iter().flatten().any(|workload| workload.priority_class() == Some(class));
    let is_absent =
        was_gated && context.start.before.lacks_priority_class(class) && (!was_found || context.blames(Phase::Queue));
    (is_reported || is_absent).then(|| {
        Cause::new(
            Code::PriorityClassMissing,
            format!("There was no WorkloadPriorityClass named {class}. Kueue then holds the pod, or admits it late at priority 0."),
            "Name one from `kubectl get workloadpriorityclasses`. A PriorityClass of that name does not count.",
        )
    })
}
