//! Causes in finding the pod a node.

use std::collections::BTreeSet;
use std::time::Duration;

use super::kueue::our_workloads;
use super::missed_pool::MissedPool;
use super::{CauseContext, new_node};
use crate::objects::{FlavorSpec, HOSTNAME, PodSpec, Workspace, ZONE};
use crate::pool::warm;
use crate::startup::evidence::names_volume_conflict;
use crate::startup::phase::PodView;
use crate::startup::{Cause, Code, Ending, Path, Phase};
use crate::text::{listed, quote};

/// A healthy EBS volume takes a few seconds to be made and seen bound.
const USUAL_BINDING: Duration = Duration::from_secs(5);

pub fn causes(context: &CauseContext) -> Vec<Cause> {
    if let Some(hopeless) = volumes_in_two_zones(context).or_else(|| pinned_to_another_zone(context)) {
        return vec![hopeless];
    }
    let (missed, new_node) = (MissedPool::of(context), new_node::cause(context));
    let is_kept_off_new_node = new_node.is_some();
    let mut causes = Vec::from_iter(new_node);
    let of_pool = missed.as_ref().map(MissedPool::causes).unwrap_or_default();
    // The pool is not empty if its nodes are only closed.
    let is_closed = !of_pool.is_empty();
    for cause in of_pool {
        match causes.iter_mut().find(|known| known.code == cause.code) {
            Some(known) => known.message = format!("{} {}", known.message, cause.message),
            None => causes.push(cause),
        }
    }
    let is_explained = !causes.is_empty();
    let has_no_way_out = context.start.terms.is_held_to_ready_nodes
        || context.pods.last().is_some_and(|pod| pod.provisioning.refusal.is_some());
    let stranded = no_warm_node_in_zone(context);
    let unplaced = volume_not_bound(context)
        .filter(|_| stranded.is_none())
        .or_else(|| unschedulable(context).filter(|_| !is_kept_off_new_node && (!is_explained || has_no_way_out)));
    let no_pool =
        flavor_misses_pool(context).or_else(|| warm_pool_empty(context, missed.as_ref()).filter(|_| !is_closed));
    let is_explained = is_explained || stranded.is_some() || no_pool.is_some();
    let otherwise = missed.filter(|_| !is_explained).and_then(|missed| missed.in_the_schedulers_words());
    causes.extend([stranded, unplaced, no_pool, otherwise].into_iter().flatten());
    causes
}

fn volumes_in_two_zones(context: &CauseContext) -> Option<Cause> {
    let pod = context.pods.last().filter(|pod| pod.history.node().is_none() && pod.history.unschedulable.is_some())?;
    let spec = &pod.history.latest.spec;
    let volumes = spec.volume_claims().filter_map(|claim| Some((claim, context.start.volumes.get(claim)?.zones())));
    let tied = Vec::from_iter(volumes.filter(|(_, zones)| !zones.is_empty()));
    let is_shared = |zone: &String| tied.iter().all(|(_, zones)| zones.contains(zone));
    let places = match &tied[..] {
        [(_, zones), _, ..] if !zones.iter().any(is_shared) => {
            listed(tied.iter().map(|(claim, zones)| format!("{claim} is in {}", zones.join(" or "))))
        }
        // Karpenter has read the volumes that we may not, and writes this for zones that exclude each other.
        _ => {
            let has_no_zone = pod.provisioning.refusal.as_ref()?.contains("/zone DoesNotExist");
            let is_unread = has_unseen_volumes(context, pod) && !spec.node_selector.contains_key(ZONE);
            (has_no_zone && is_unread).then(|| format!("no zone holds all of {}", listed(spec.volume_claims())))?
        }
    };
    Some(Cause::new(
        Code::VolumesInTwoZones,
        format!("No node can reach all of the Space's volumes: {places}."),
        "Take one out of the Space's `volumes`, or restore a snapshot of it in the other's zone. Keep shared data on storage that every zone reaches, such as EFS.",
    ))
}

fn has_unseen_volumes(context: &CauseContext, pod: &PodView) -> bool {
    let claims = || pod.history.latest.spec.volume_claims();
    claims().count() > 1 && claims().any(|claim| !context.start.volumes.contains_key(claim))
}

/// Kueue adds its flavor's labels to the pod's selector as it lets the pod go.
fn flavor_misses_pool(context: &CauseContext) -> Option<Cause> {
    let (start, pod) = (context.start, context.pods.last()?.history);
    if matches!(context.path, Path::Coexist | Path::Preempt) || matches!(start.terms.intended, Some((Path::Cold, _))) {
        return None;
    }
    let workloads = our_workloads(context).into_iter().flatten();
    let flavors: BTreeSet<String> = workloads.flat_map(|workload| workload.flavors().cloned()).collect();
    let asked = match &pod.gated_selector {
        Some(selector) => selector,
        None => &start.workspace().filter(|_| !flavors.is_empty())?.latest.spec.node_selector,
    };
    let mut added = pod.latest.spec.node_selector.clone();
    added.retain(|key, _| key != HOSTNAME && !asked.contains_key(key));
    let without = PodSpec { node_selector: asked.clone(), ..pod.latest.spec.clone() };
    let warm = warm::warm_nodes((&without).into(), start.before.nodes(), start.before.placeholders());
    let flavor = FlavorSpec { node_labels: added, ..FlavorSpec::default() };
    (!warm.is_empty() && !warm.iter().any(|warm| flavor.covers(warm.node)))
        .then(|| Cause::flavor_misses_pool(&Vec::from_iter(flavors), &flavor.node_labels))
}

/// Topology-aware scheduling picks a node with no regard to volumes, and writes it into the pod's selector.
fn pinned_to_another_zone(context: &CauseContext) -> Option<Cause> {
    let start = context.start;
    let pod = context.pods.last().filter(|pod| pod.history.volume_conflict && pod.history.node().is_none())?;
    let host =
        pod.history.latest.assigned_node().filter(|_| !start.request.spec.node_selector.contains_key(HOSTNAME))?;
    let zone = start.volume_zone().unwrap_or_else(|| "another zone".into());
    Some(Cause::new(
        Code::Unschedulable,
        format!(
            "Kueue's topology-aware scheduling gave the pod the node {}, but its volume is in {zone}.",
            quote(host)
        ),
        format!(
            "Kueue does not look at volumes. Stop the Space, and give it a `nodeSelector` of `{ZONE}` for its volume's zone; or give Spaces a flavor with no `topologyName`."
        ),
    ))
}

fn no_warm_node_in_zone(context: &CauseContext) -> Option<Cause> {
    let start = context.start;
    let pod = context.pods.last().filter(|_| !context.path.is_warm())?;
    let refusals = start.events_on(pod.history, &["FailedScheduling"]);
    let has_conflict =
        pod.history.volume_conflict || refusals.iter().any(|(_, event)| names_volume_conflict(&event.message));
    let zone = start.volume_zone().or_else(|| zone_of_launch(context, pod).filter(|_| has_conflict));
    let mut warm = warm_zones(context, pod);
    let was_warm = zone.as_deref().is_some_and(|zone| warm.remove(zone));

    let is_stranded = match context.path {
        // The scheduler's words expire with the events. The nodes still show what it must have found.
        Path::Cold if refusals.is_empty() && pod.history.refusal.is_none() => {
            start.terms.resumed && zone.is_some() && !was_warm && !warm.is_empty()
        }
        Path::Cold => has_conflict,
        // Volumes that we have not seen may exclude each other, and then no zone would do.
        _ if has_unseen_volumes(context, pod) && pod.provisioning.launches.is_empty() => false,
        _ => has_conflict && pod.history.node().is_none() && pod.history.nominated.is_none(),
    };
    let elsewhere = if warm.is_empty() || zone.is_none() { "another zone".into() } else { listed(warm) };
    let zone = zone.unwrap_or_else(|| "a zone".into());
    let fix = if was_warm {
        format!("The warm nodes in {zone} were full: keep one more placeholder there.")
    } else {
        "A volume cannot leave its zone, so keep a placeholder in every zone that holds volumes: `spaces-canary doctor` gives the patch, under `warm-zones`.".into()
    };
    is_stranded.then(|| {
        Cause::new(
            Code::NoWarmNodeInZone,
            format!("The Space's volume is in {zone}, where no ready node had room. It could not use the warm nodes in {elsewhere}."),
            fix,
        )
    })
}

/// Karpenter holds the node that it launches for a pod to the zone of the pod's volume.
fn zone_of_launch(context: &CauseContext, pod: &PodView) -> Option<String> {
    let mut claims = pod.provisioning.launches.iter().filter_map(|launch| context.start.claims.get(&launch.node_claim));
    let asked = claims.find_map(|claim| match claim.latest.spec.allowed(ZONE)? {
        [zone] => Some(zone.clone()),
        _ => None,
    });
    asked.or_else(|| context.start.node_facts(pod.history.node()?).zone)
}

/// The zones in which, at the request, a placeholder held a node that would take this pod.
fn warm_zones<'a>(context: &CauseContext<'a>, pod: &PodView) -> BTreeSet<&'a str> {
    let before = &context.start.before;
    let nodes = warm::warm_nodes((&pod.history.latest.spec).into(), before.nodes(), before.placeholders());
    nodes.iter().filter_map(|warm| warm.node.metadata.label(ZONE)).collect()
}

fn unschedulable(context: &CauseContext) -> Option<Cause> {
    let pod = context.pods.last().filter(|pod| pod.history.node().is_none() && pod.history.nominated.is_none())?;
    let is_refused = pod.provisioning.refusal.is_some() && context.timeline.last.0 == Phase::Schedule;
    let scheduler = pod
        .history
        .refusal
        .as_ref()
        .filter(|_| is_refused || context.blames(Phase::Schedule))
        .map(|words| format!("Scheduler: {}", quote(words)));
    let karpenter =
        pod.provisioning.refusal.as_ref().filter(|_| is_refused).map(|words| format!("Karpenter: {}", quote(words)));
    if context.start.terms.is_held_to_ready_nodes {
        return scheduler.map(|words| {
            Cause::new(
                Code::Unschedulable,
                format!("No ready node took the pod, so a user would have waited for a new one. This probe may not launch any. {words}"),
                "Mend what the scheduler names, or keep more warm nodes. `spaces-canary run --path cold --dry-run` says which gate forbids a launch.",
            )
        });
    }
    let evidence: Vec<String> = scheduler.into_iter().chain(karpenter).collect();
    (!evidence.is_empty()).then(|| {
        Cause::new(
            Code::Unschedulable,
            format!("No node can take the pod and none is on its way. {}", evidence.join(" ")),
            "Compare the Space's requests, node selector, affinity and tolerations with the NodePool's. Karpenter launches nothing for a pod that names hosts.",
        )
    })
}

fn warm_pool_empty(context: &CauseContext, pool: Option<&MissedPool>) -> Option<Cause> {
    let missed = matches!(context.path, Path::Spare | Path::Cold)
        || (context.path == Path::Unknown && context.pods.iter().any(|pod| pod.provisioning.waiting.is_some()));
    let meant_to = matches!(context.start.terms.intended, Some((Path::Cold, _)));
    (missed && !meant_to && context.warm_nodes == Some(0)).then(|| {
        let message = "At the request, no node that this Space can use held a running placeholder.";
        if let Some(words) = pool.and_then(MissedPool::of_other_nodes) {
            return Cause::new(
                Code::WarmPoolEmpty,
                format!("{message} Other nodes did. Scheduler: {words}"),
                "Run `spaces-canary doctor` with this Space's template, to see whether any pool keeps its kind of node warm.",
            );
        }
        Cause::new(
            Code::WarmPoolEmpty,
            message,
            "Run `spaces-canary doctor` to see why, or raise the autoscaler's `min` if users drained the pool.",
        )
    })
}

fn volume_not_bound(context: &CauseContext) -> Option<Cause> {
    let claim = Workspace::volume_claim_name(context.start.name());
    let on_claim = |reason: &str| {
        context.start.events_where(|event| event.reason == reason && event.involved_object.name == claim)
    };
    let pod = context.pods.last()?;
    let is_stuck =
        context.blames(Phase::Schedule) && (pod.history.node().is_none() || pod.history.unschedulable.is_none());
    let is_about_volume =
        |words: &str| ["VolumeBinding", "unbound", "persistentvolumeclaim"].iter().any(|sign| words.contains(sign));
    let refusal =
        pod.history.latest.status.conditions.failing("PodScheduled").map(|condition| condition.message.as_str());
    let pending = context
        .start
        .volume_claim
        .as_ref()
        .map(|claim| claim.status.phase == "Pending" && claim.metadata.annotations.selected_node.is_some());
    let failed = on_claim("ProvisioningFailed").pop().map(|(_, event)| event);
    let asked = on_claim("ExternalProvisioning").first().copied();
    let bound = on_claim("ProvisioningSucceeded").into_iter().map(|(at, _)| at).chain(context.start.volume_bound).min();
    let was_quick = asked.zip(bound).is_some_and(|((asked, _), bound)| bound.at < asked.earliest + USUAL_BINDING);
    let evidence = match (failed, asked.map(|(_, event)| event)) {
        (Some(failed), _) => &failed.message,
        _ if !is_stuck => return None,
        _ if refusal.is_some_and(is_about_volume) => refusal?,
        _ if was_quick => return None,
        _ if context.ending == Ending::Available
            && context.timeline.totals.get(&Phase::Schedule) < Some(&USUAL_BINDING) =>
        {
            return None;
        }
        (None, Some(waiting)) if pending != Some(false) || context.ending == Ending::Available => &waiting.message,
        _ if pending == Some(true) => "it is still Pending, though a node was chosen",
        _ => return None,
    };
    Some(Cause::new(
        Code::VolumeNotBound,
        format!("Volume claim {claim} held the pod back: {}", quote(evidence)),
        "Check the storage class, and that the EBS CSI controller runs and may create volumes in the node's zone.",
    ))
}
