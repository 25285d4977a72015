//! The net under the other causes: a Warning in the phase that took the time, when nothing else explains that phase.

use std::time::Duration;

use super::kueue::is_on_our_workload;
use super::{CauseContext, explains_others, is_background, new_node, phase_of};
use crate::objects::{Event, Workspace};
use crate::startup::evidence::Moment;
use crate::startup::{Cause, Code, Ending, Path, Phase};
use crate::text::{self, quote};

/// An event and the change of phase that it reports come on different watches, in either order.
const SKEW: Duration = Duration::from_secs(1);

/// The cause, and the phase that it is for.
pub fn unexplained(context: &CauseContext, causes: &[Cause]) -> Option<(Cause, Phase)> {
    let stuck_in = Some(context.timeline.last.0).filter(|phase| context.blames(*phase));
    let longest = context.timeline.longest().filter(|_| context.is_late || context.ending == Ending::TimedOut);
    let slow = stuck_in.into_iter().chain(longest);
    // An empty pool explains the wait for a new node, but not one that is long even for that.
    let is_overdue = context.is_late_for_its_path || context.ending == Ending::TimedOut;
    let explained_by = |phase| causes.iter().map(|cause| cause.code).filter(move |code| explains(*code, phase));
    let is_news = |event: &&Event, phase| explained_by(phase).next().is_none() || event.reason != "FailedScheduling";
    let (event, phase) = slow
        .take_while(|phase| explained_by(*phase).all(|code| is_background(code) && is_overdue))
        .find_map(|phase| Some((warning_in(context, phase).filter(|event| is_news(event, phase))?, phase)))?;
    let about = &event.involved_object;
    let cause = Cause::new(
        Code::WarningEvent,
        format!(
            "Phase {phase} took {}, with a Warning on {} {} ({}): {}",
            text::span(context.timeline.total(phase)),
            about.kind,
            about.name,
            quote(&event.reason),
            quote(&event.message)
        ),
        fix_for(context, event),
    );
    Some((cause, phase))
}

fn fix_for(context: &CauseContext, event: &Event) -> String {
    let about = &event.involved_object;
    let pod = context.pods.last().map(|pod| pod.history);
    match event.reason.as_str() {
        "FailedScheduling" if event.message.contains("running ") && event.message.contains(" plugin") => {
            "A step of the scheduler failed, which is no lack of room. Check the plugin or webhook that the message names.".into()
        }
        "FailedScheduling" if context.path == Path::Preempt && context.timeline.total(Phase::Provision).is_zero() => {
            "It may have waited for the evicted placeholder to end. Give the placeholders `terminationGracePeriodSeconds: 0`.".into()
        }
        "FailedScheduling" if matches!(context.start.terms.intended, Some((Path::Cold, _))) => {
            "It waited for the node that it asked for. See where the launch spent its time: `kubectl describe nodeclaims`.".into()
        }
        "FailedScheduling" => {
            "No ready node could take the pod, for the reasons given. If they were full, keep more warm nodes at that hour: `spaces-canary size` says how many.".into()
        }
        "FailedCreate" => {
            "The API server refused the pod. Change the template, or the policy, webhook or account that the message names.".into()
        }
        "NodeNotReady" => {
            format!("Start from its node: `kubectl describe node {}`.", pod.and_then(|pod| pod.node()).unwrap_or("NODE"))
        }
        _ if event.is_warning_on_a_node() => {
            format!("Start from that object: `kubectl describe {} {}`.", about.kind.to_lowercase(), about.name)
        }
        _ => format!("Start from that object: `kubectl describe {} {} -n {}`.", about.kind.to_lowercase(), about.name, context.namespace()),
    }
}

/// A cause can show in the phases next to its own.
pub fn explains(code: Code, phase: Phase) -> bool {
    let awaits_node = |phase| matches!(phase, Phase::Provision | Phase::Schedule);
    let also = match code {
        Code::EvictedUser | Code::Unschedulable => phase == Phase::Queue || awaits_node(phase),
        Code::WarmPoolEmpty | Code::WarmPoolMissed => awaits_node(phase),
        Code::CrashLoop | Code::PostStartSlow => phase == Phase::Readiness,
        Code::NotReady | Code::OperatorStalled => phase == Phase::Available,
        _ => explains_others(code),
    };
    // Unknown time may have been any phase's.
    also || phase_of(code)
        .is_some_and(|own| own == phase || phase == Phase::Unknown || (awaits_node(own) && awaits_node(phase)))
}

/// The latest of the Space's own, or else of its node's, or else one that the scheduler repeats for every waiting pod.
fn warning_in<'a>(context: &CauseContext<'a>, phase: Phase) -> Option<&'a Event> {
    let falls_in = |at: Moment| {
        let mut stretches = context.timeline.stretches.iter().filter(|(of, _)| *of == phase);
        stretches.any(|(_, during)| at.at + SKEW >= during.start && at.earliest <= during.end + SKEW)
    };
    let warnings = context.start.events_where(|event| event.is_warning() && can_delay(event, phase));
    let ours = warnings.into_iter().filter(|(at, event)| falls_in(*at) && is_on_our_object(context, event));
    let best = ours.max_by_key(|(at, event)| (event.reason != "FailedScheduling", !event.is_warning_on_a_node(), *at));
    best.map(|(_, event)| event)
}

/// These come in many a healthy start, and say nothing of the phases that follow them.
fn can_delay(event: &Event, phase: Phase) -> bool {
    match event.reason.as_str() {
        "FailedScheduling" => matches!(phase, Phase::Provision | Phase::Schedule),
        "Unhealthy" => phase >= Phase::Start,
        _ if event.is_warning_on_a_node() => (Phase::Provision..=Phase::Readiness).contains(&phase),
        _ => event.involved_object.kind != "Workload" || phase == Phase::Queue,
    }
}

fn is_on_our_object(context: &CauseContext, event: &Event) -> bool {
    let (about, name) = (&event.involved_object, context.start.name());
    if event.is_warning_on_a_node() {
        return context.pods.iter().any(|pod| {
            pod.history.node() == Some(&about.name)
                || new_node::nodes_for(context, pod).contains(about.name.as_str())
                || new_node::claims_for(context, pod).contains(about.name.as_str())
        });
    }
    let deployment = Workspace::deployment_name(name);
    about.namespace == context.namespace()
        && match about.kind.as_str() {
            "Pod" => context.pods.iter().any(|pod| about.names(&pod.history.latest.metadata)),
            "Workload" => is_on_our_workload(context, event),
            "ReplicaSet" => event.is_about_replica_set_of(&deployment),
            "Deployment" => about.name == deployment,
            "PersistentVolumeClaim" => about.name == Workspace::volume_claim_name(name),
            "Workspace" => about.name == name,
            _ => false,
        }
}
