//! A node that came for the pod, is Ready, and still does not take it.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{BRIEF, CauseContext, PATIENCE};
use crate::objects::{Condition, Node};
use crate::pool::blockage::Blockage;
use crate::pool::pools::missing_devices;
use crate::startup::phase::PodView;
use crate::startup::{Cause, Code, Ending, Phase};
use crate::text::{self, listed, quote};

const DEVICE_FIX: &str = "Check that the device plugin for it runs on that node, tolerates the node's taints and finds the driver: `kubectl get daemonsets -A`.";

/// A taint also keeps a device plugin off the node, so it is the cause where there are both.
pub fn cause(context: &CauseContext) -> Option<Cause> {
    let pod = context.pods.last()?;
    let spec = &pod.history.latest.spec;
    let taint = longest_hold(context, pod, |node| Blockage::of(spec.into(), node));
    let device = longest_hold(context, pod, |node| {
        Some(missing_devices(&spec.requests(), node)).filter(|missing| !missing.is_empty())
    });
    match (taint, device) {
        (Some((node, took, why)), device) if device.as_ref().is_none_or(|(_, other, _)| took * 2 >= *other) => {
            let took = text::span(took);
            let message =
                format!("Node {node} was to take the Space and is Ready, but {why}. That held the pod for {took}.");
            Some(Cause::new(Code::NodeTainted, message, why.fix(node)))
        }
        (_, Some((node, took, missing))) => {
            let (missing, took) = (listed(missing), text::span(took));
            let message =
                format!("Node {node} was to take the Space and is Ready, but did not offer {missing} for {took}.");
            Some(Cause::new(Code::DeviceNotOffered, message, DEVICE_FIX))
        }
        _ => by_its_claim(context, pod),
    }
}

/// The node that held the pod up longest with what `find` finds, if that was long enough to matter.
fn longest_hold<'a, T>(
    context: &CauseContext<'a>,
    pod: &'a PodView,
    find: impl Fn(&Node) -> Option<T>,
) -> Option<(&'a str, Duration, T)> {
    let history = pod.history;
    let from = history.unschedulable.or(history.ungated)?.at;
    let until = history.bound.into_iter().chain(history.gone).map(|at| at.at).fold(context.end, Duration::min);
    let holds = nodes_for(context, pod).into_iter().filter_map(|name| {
        let spans = context.start.node_spans(name).into_iter().filter(|(_, node)| node.is_ready());
        let held = spans.filter_map(|(during, node)| {
            let took = during.end.min(until).checked_sub(during.start.max(from))?;
            Some((took, during.end >= context.end, find(node)?))
        });
        let held = Vec::from_iter(held);
        let took: Duration = held.iter().map(|(took, ..)| *took).sum();
        let is_open = history.node().is_none() && held.last().is_some_and(|(_, is_open, _)| *is_open);
        let patience = if context.ending == Ending::TimedOut { BRIEF } else { PATIENCE };
        let (.., found) = held.into_iter().max_by_key(|(took, ..)| *took)?;
        ((is_open && took >= patience) || context.is_long_wait(took)).then_some((name, took, found))
    });
    holds.max_by_key(|(_, took, _)| *took)
}

/// Those that Karpenter launched or chose for the pod, and the new one that it landed on.
pub fn nodes_for<'a>(context: &CauseContext<'a>, pod: &'a PodView) -> BTreeSet<&'a str> {
    let start = context.start;
    let claims = claims_for(context, pod).into_iter().filter_map(|name| start.claims.get(name));
    let launched = claims.filter_map(|claim| claim.latest.status.node_name.as_deref());
    let landed = pod.history.node().filter(|node| !start.was_ready(node));
    launched.chain(nominated(context, pod, "node/")).chain(landed).collect()
}

pub fn claims_for<'a>(context: &CauseContext<'a>, pod: &'a PodView) -> BTreeSet<&'a str> {
    let tried = pod.provisioning.launches.iter().map(|launch| launch.node_claim.as_str());
    tried.chain(nominated(context, pod, "nodeclaim/")).collect()
}

fn nominated<'a>(context: &CauseContext<'a>, pod: &PodView, prefix: &'a str) -> Vec<&'a str> {
    let events = context.start.events_on(pod.history, &["Nominated"]).into_iter();
    events.flat_map(|(_, event)| event.nominees(prefix)).collect()
}

/// For a node that is out of sight, or whose trouble only Karpenter knows.
fn by_its_claim(context: &CauseContext, pod: &PodView) -> Option<Cause> {
    let is_stuck =
        pod.history.node().is_none() && (context.blames(Phase::Provision) || context.blames(Phase::Schedule));
    let claim = &context.start.claims.get(&pod.provisioning.launches.last().filter(|_| is_stuck)?.node_claim)?.latest;
    let Condition { reason, message, .. } = claim.status.conditions.failing("Initialized")?;
    let is_in_sight = claim.status.node_name.as_ref().is_some_and(|node| context.start.nodes.contains_key(node));
    let (code, fix) = match reason.as_str() {
        "StartupTaintsExist" | "KnownEphemeralTaintsExist" if !is_in_sight => {
            (Code::NodeTainted, "Check that the agent which lifts this taint has a Ready pod on the node.")
        }
        "ResourceNotRegistered" if !is_in_sight => (Code::DeviceNotOffered, DEVICE_FIX),
        _ if reason.starts_with("DRA") => (Code::DeviceNotOffered, DEVICE_FIX),
        _ => return None,
    };
    let name = &claim.metadata.name;
    Some(Cause::new(code, format!("The node of NodeClaim {name} is of no use yet ({reason}): {}", quote(message)), fix))
}
