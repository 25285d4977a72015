//! Rebuilds a start that we did not watch, from API timestamps and the events that remain.

use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Change, Feed, Note, Observation, Origin, Snapshot, Start, Terms, Timing};
use crate::objects::{
    Condition, Conditions, Deployment, Event, Meta, Node, NodeClaim, Object, PersistentVolume, PersistentVolumeClaim,
    Pod, WORKSPACE_NAME, Workload, Workspace,
};

/// The operator makes a Space's objects within moments of each other, so a wider gap marks a later start.
const SAME_START: SignedDuration = SignedDuration::from_secs(60);
const SAME_RECONCILE: SignedDuration = SignedDuration::from_secs(2);

/// A Deployment that is without its first pod for this long stops being `Progressing`:
/// <https://kubernetes.io/docs/concepts/workloads/controllers/deployment/#progress-deadline-seconds>.
const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_secs(600);

/// A Workspace is created at generation 1, and stopping and resuming each add one, since they change its spec:
/// <https://kubernetes.io/docs/tasks/extend-kubernetes/custom-resources/custom-resource-definitions/#status-subresource>.
const GENERATION_AFTER_RESUME: i64 = 3;

/// What is left of a start in the cluster.
#[derive(Default)]
pub struct Collected {
    pub workspace: Workspace,
    pub deployment: Option<Deployment>,
    pub volume_claim: Option<PersistentVolumeClaim>,
    pub volume: Option<PersistentVolume>,
    pub pods: Vec<Pod>,
    pub workloads: Vec<Workload>,
    pub nodes: Vec<Node>,
    pub claims: Vec<NodeClaim>,
    pub placeholders: Vec<Pod>,
    pub events: Vec<Event>,
    pub unreadable: Vec<Feed>,
}

impl Collected {
    /// Whether its Deployment is that of a resume, whatever became of its pods.
    pub fn was_resumed(&self) -> bool {
        request_time(self, &[], Timestamp::MAX).1
    }
}

/// `before` brings the placeholder rule and the priority classes. `now` is on the API server's clock.
pub fn reconstruct(collected: Collected, mut before: Snapshot, now: Timestamp) -> Start {
    let pod = collected
        .pods
        .iter()
        .filter(|pod| !pod.metadata.is_deleting())
        .max_by_key(|pod| (pod.metadata.creation_timestamp, !pod.is_finished()));
    let tries = tries(&collected.pods, pod);
    let (requested, resumed) = request_time(&collected, &tries, now);
    let available = available_time(&collected.workspace, pod);
    let earlier_pod_since = earlier_pod_ran(&collected, tries.first().copied(), requested);
    let maybe_up_since = earlier_pod_since.filter(|_| available.is_some());
    let end = available.unwrap_or(now).clamp(requested, now.max(requested));
    let mut lines = Vec::new();
    let mut add = |at: Timestamp, object: Object| {
        lines.push(Observation::new(at.clamp(requested, end), Change::Modified(object)))
    };

    let mut stood = |change| before.observe(&Observation::new(requested, change));
    collected.unreadable.iter().for_each(|&feed| stood(Change::Note(Note::watch_down(feed, true))));
    for placeholder in collected.placeholders {
        if placeholder.status.conditions.holds_since("PodScheduled").is_some_and(|since| since <= requested) {
            stood(Change::Added(placeholder.into()));
        }
    }
    for (node, created) in collected.nodes.iter().filter_map(|node| Some((node, node.metadata.creation_timestamp?))) {
        let unready = Node { status: Default::default(), ..node.clone() };
        let unready_since = node.status.conditions.failing("Ready").and_then(|failing| failing.last_transition_time);
        match node.status.conditions.holds_since("Ready") {
            // Within one second the stamps cannot tell, but no real node is Ready a second after it is asked for.
            Some(ready) if created <= requested && ready <= requested => stood(Change::Added(node.clone().into())),
            // Ready has changed since, so its stamp says nothing of this start.
            Some(ready) if created < requested && ready > end => add(end, node.clone().into()),
            None if created < requested && unready_since > Some(requested) => {
                add(unready_since.unwrap_or(end), node.clone().into())
            }
            ready => {
                stood(Change::Added(unready.into()));
                add(ready.or(unready_since).unwrap_or(end), node.clone().into());
            }
        }
    }

    let is_recent = |at: &Timestamp| (requested..=end.saturating_add(SAME_RECONCILE).unwrap_or(end)).contains(at);
    // For an account that may not read Workloads, Kueue's event on the pod tells when it left the queue.
    let admissions = collected.events.iter().filter(|event| {
        collected.unreadable.contains(&Feed::Workloads) && event.message.starts_with("Admitted by clusterQueue")
    });
    let admissions = Vec::from_iter(admissions.map(|event| (event.involved_object.clone(), event.happened())));
    let vanished = vanished_pods(&collected.workspace, &collected.pods, &collected.events, requested..=end);

    for event in collected.events {
        if let Some(at) = event.happened().filter(is_recent) {
            add(at, event.into());
        }
    }
    collected.claims.into_iter().for_each(|claim| add(claim.metadata.creation_timestamp.unwrap_or(end), claim.into()));
    collected.volume_claim.into_iter().for_each(|claim| add(end, claim.into()));
    collected.volume.into_iter().for_each(|volume| add(end, volume.into()));
    collected.deployment.into_iter().for_each(|deployment| add(end, deployment.into()));
    collected.workloads.iter().for_each(|workload| add(end, workload.clone().into()));
    let unready = Workspace { status: Default::default(), ..collected.workspace.clone() };
    add(requested, unready.into());
    // An operator whose clock is behind stamps Available before the request. That is no time at all.
    let clocks_disagree = available.is_some_and(|available| {
        available < requested || available > now.saturating_add(SAME_RECONCILE).unwrap_or(now)
    });
    if clocks_disagree {
        lines.push(Observation::note(requested, Note::Stopped { why: super::Stop::ClockJumped }));
    }
    lines.push(Observation {
        at: end,
        unseen_since: maybe_up_since,
        change: Change::Modified(collected.workspace.clone().into()),
    });
    for (earlier_tries, pod) in tries.into_iter().enumerate() {
        let workload = collected.workloads.iter().find(|workload| workload.pod_uid() == Some(&pod.metadata.uid));
        let reported = || admissions.iter().find(|(about, _)| about.names(&pod.metadata))?.1;
        let admitted =
            workload.and_then(|workload| workload.status.conditions.holds_since("Admitted")).or_else(reported);
        let mut history = pod_history(pod, admitted, requested, end, available.is_some());
        // Time in which an unknown pod may have run is not the operator's.
        if let Some(first) = history.first_mut().filter(|_| vanished.is_empty() && earlier_tries == 0) {
            first.unseen_since = earlier_pod_since;
        }
        lines.extend(history);
    }

    lines.extend(vanished);
    lines.sort_by_key(|line| line.at);
    let terms = Terms { origin: Origin::User, timing: Timing::Api, resumed, ..Terms::default() };
    let mut start = Start::new(requested, collected.workspace, terms, before);
    for line in &lines {
        start.observe(line);
    }
    start
}

/// The latest pod, after those that nodes rejected or evicted just before it. Such a pod stays, so they are all still there.
fn tries<'a>(pods: &'a [Pod], latest: Option<&'a Pod>) -> Vec<&'a Pod> {
    let mut earlier: Vec<&Pod> =
        pods.iter().filter(|pod| latest.is_some_and(|latest| latest.metadata.uid != pod.metadata.uid)).collect();
    earlier.sort_by_key(|pod| pod.metadata.creation_timestamp);
    let is_recent = |pod: &Pod| {
        let times = latest.and_then(|latest| latest.metadata.creation_timestamp).zip(pod.metadata.creation_timestamp);
        times.is_some_and(|(latest, its)| latest.duration_since(its) <= PROGRESS_DEADLINE * 2)
    };
    let was_a_try = |pod: &Pod| pod.was_refused_by_node() || (pod.was_evicted() && !pod.has_run() && is_recent(pod));
    let first_rejected = earlier.iter().rposition(|pod| !was_a_try(pod)).map_or(0, |ran| ran + 1);
    earlier.into_iter().skip(first_rejected).chain(latest).collect()
}

/// When the latest start began, and whether it was a resume or a restart.
///
/// Stopping deletes the Deployment and keeps the volume claim.
fn request_time(collected: &Collected, tries: &[&Pod], now: Timestamp) -> (Timestamp, bool) {
    let created = collected.workspace.metadata.creation_timestamp.unwrap_or(now);
    let deployed = collected.deployment.as_ref().and_then(|deployment| deployment.metadata.creation_timestamp);
    let claimed = collected.volume_claim.as_ref().and_then(|claim| claim.metadata.creation_timestamp);
    let generation = collected.workspace.metadata.generation.unwrap_or_default();
    let may_have_resumed = generation >= GENERATION_AFTER_RESUME;
    let redeployed = deployed.filter(|deployed| {
        may_have_resumed || claimed.is_some_and(|claimed| deployed.duration_since(claimed) > SAME_RECONCILE)
    });
    let redeployed = redeployed.filter(|deployed| deployed.duration_since(created) > SAME_RECONCILE);
    // A late pod may be the first, held back by a quota or a webhook. Then the wait for it is part of the start.
    let replaced = tries.first().and_then(|pod| {
        let since = deployed.unwrap_or(created);
        let came = pod.metadata.creation_timestamp.filter(|came| came.duration_since(since) > SAME_START)?;
        let is_new_start = (may_have_resumed && deployed.is_none()) || had_earlier_pod(collected, tries, since, came);
        is_new_start.then_some(came)
    });
    replaced.or(redeployed).map_or((created, false), |began| (began, true))
}

/// Whether anything shows that the Space had another pod between `since` and when the first of these `came`.
fn had_earlier_pod(collected: &Collected, tries: &[&Pod], since: Timestamp, came: Timestamp) -> bool {
    let is_other = |name: &str| tries.iter().all(|pod| pod.metadata.name != name);
    let deployment = Workspace::deployment_name(&collected.workspace.metadata.name);
    let names_another_pod = |event: &Event| match event
        .message
        .strip_prefix("Created pod: ")
        .or(event.message.strip_prefix("Deleted pod: "))
    {
        Some(name) => event.is_about_replica_set_of(&deployment) && is_other(name),
        None => event.is_about_pod_of(&deployment) && is_other(&event.involved_object.name),
    };
    let is_of_this_run = |at: Option<Timestamp>| at.is_some_and(|at| at >= since);
    let progressing_since =
        collected.deployment.as_ref().and_then(|deployment| deployment.status.conditions.holds_since("Progressing"));
    progressing_since.is_some_and(|progressing| came.duration_since(progressing) > PROGRESS_DEADLINE + SAME_START)
        || collected
            .pods
            .iter()
            .any(|other| is_other(&other.metadata.name) && is_of_this_run(other.metadata.creation_timestamp))
        || collected.events.iter().any(|event| names_another_pod(event) && is_of_this_run(event.happened()))
}

/// Whether the ReplicaSet was refused its pod as soon as it asked.
fn first_pod_was_refused(collected: &Collected, deployed: Timestamp) -> bool {
    let deployment = Workspace::deployment_name(&collected.workspace.metadata.name);
    let is_refusal = |event: &&Event| event.reason == "FailedCreate" && event.is_about_replica_set_of(&deployment);
    let mut refused_at = collected.events.iter().filter(is_refusal).filter_map(Event::happened);
    refused_at.any(|at| at >= deployed && at.duration_since(deployed) <= SAME_START)
}

/// The operator restamps `Available` whenever another condition changes; the pod's `Ready` then tells more.
fn available_time(workspace: &Workspace, pod: Option<&Pod>) -> Option<Timestamp> {
    let stamped = workspace.status.conditions.holds_since("Available")?;
    let ready = pod.and_then(|pod| pod.status.conditions.holds_since("Ready"));
    Some(ready.filter(|ready| stamped.duration_since(*ready) > SAME_START * 5).unwrap_or(stamped))
}

/// Since when a pod before this one may have made the Space Available, which its replacement would then have restamped.
fn earlier_pod_ran(collected: &Collected, pod: Option<&Pod>, requested: Timestamp) -> Option<Timestamp> {
    let ours = &pod?.metadata;
    let created = ours.creation_timestamp?;
    let deployment = Workspace::deployment_name(&collected.workspace.metadata.name);
    let is_earlier = |at: &Timestamp| (requested..=created).contains(at);
    let about_others = collected.events.iter().filter(|event| {
        // Of any ReplicaSet, since an edit of the Workspace makes a new one.
        let is_ours = event.is_about_pod_of(&deployment) || event.is_about_replica_set_of(&deployment);
        is_ours && event.involved_object.name != ours.name && event.happened().as_ref().is_some_and(is_earlier)
    });
    if about_others.clone().next().is_none() {
        // The events may have expired. A Deployment makes its first pod at once, so a later one may be the second.
        let (deployed, usual_delay) = match &collected.deployment {
            Some(deployment) => (deployment.metadata.creation_timestamp?.max(requested), SAME_RECONCILE),
            None => (requested, SAME_START),
        };
        let is_late = created.duration_since(deployed) > usual_delay;
        return (is_late && !first_pod_was_refused(collected, deployed)).then_some(deployed);
    }
    // Kueue also reports `Started`, on the pod as a whole.
    let ran = about_others.filter(|event| event.reason == "Started" && !event.involved_object.field_path.is_empty());
    ran.filter_map(Event::happened).min()
}

/// Pods of this start that only the ReplicaSet's events still name. What they did until the next one came is unknown.
fn vanished_pods(
    workspace: &Workspace,
    pods: &[Pod],
    events: &[Event],
    during: RangeInclusive<Timestamp>,
) -> Vec<Observation> {
    let space = &workspace.metadata;
    let deployment = Workspace::deployment_name(&space.name);
    let is_ours = |event: &&Event| event.reason == "SuccessfulCreate" && event.is_about_replica_set_of(&deployment);
    let created = events.iter().filter(is_ours).filter_map(|event| {
        Some((event.happened().filter(|at| during.contains(at))?, event.message.strip_prefix("Created pod: ")?))
    });
    let mut lines = Vec::new();
    for (at, name) in created.filter(|(_, name)| pods.iter().all(|pod| pod.metadata.name != *name)) {
        let successors = pods.iter().filter_map(|pod| pod.metadata.creation_timestamp).filter(|next| *next >= at);
        let gone = successors.chain([*during.end()]).min().unwrap_or(at);
        let about = events.iter().map(|event| &event.involved_object).find(|about| about.name == name);
        let metadata = Meta {
            name: name.into(),
            namespace: space.namespace.clone(),
            uid: about.map_or(name, |about| &about.uid).into(),
            labels: [(WORKSPACE_NAME.into(), space.name.clone())].into(),
            creation_timestamp: Some(at),
            ..Meta::default()
        };
        let pod = Object::from(Pod { metadata, ..Pod::default() });
        lines.push(Observation { at: gone, unseen_since: Some(at), change: Change::Added(pod.clone()) });
        lines.push(Observation::new(gone, Change::Deleted(pod)));
    }
    lines
}

/// The pod as it must have looked at each of its stamps.
fn pod_history(
    pod: &Pod,
    admitted: Option<Timestamp>,
    requested: Timestamp,
    end: Timestamp,
    is_over: bool,
) -> Vec<Observation> {
    let created = pod.metadata.creation_timestamp.unwrap_or(requested).clamp(requested, end);
    let line = |at: Timestamp, since, pod: &Pod| Observation {
        at,
        unseen_since: since,
        change: Change::Modified(Object::Pod(Arc::new(pod.clone()))),
    };
    let mut lines = Vec::new();
    let mut stage = Pod { status: Default::default(), ..pod.clone() };
    stage.spec.node_name = None;
    let mut last = created;
    if let Some(admitted) = admitted {
        stage.spec.scheduling_gates = vec![crate::objects::Named { name: "kueue.x-k8s.io/admission".into() }];
        lines.push(line(created, None, &stage));
        stage.spec.scheduling_gates.clear();
        last = admitted.clamp(created, end);
    }
    let Some(bound) = pod.status.conditions.holds_since("PodScheduled") else {
        lines.push(line(last, None, pod));
        return lines;
    };
    lines.push(line(last, None, &stage));
    stage.spec.node_name.clone_from(&pod.spec.node_name);
    last = bound.clamp(last, end);
    lines.push(line(last, None, &stage));

    // These stamps are on the node's clock. One outside the start shows that it is off, and gives only bounds.
    let ran =
        pod.status.container_statuses.iter().map(|status| status.state.running.as_ref()?.started_at).max().flatten();
    let ready = pod.status.conditions.holds_since("Ready");
    let is_plausible =
        |at: Timestamp| at.duration_since(last) >= -SAME_RECONCILE && at.duration_since(end) <= SAME_RECONCILE;
    if !ran.into_iter().chain(ready).all(is_plausible) {
        lines.push(line(end, Some(last), if is_over { &stage } else { pod }));
        stage.status.conditions =
            Conditions(vec![Condition { kind: "Ready".into(), status: "True".into(), ..Condition::default() }]);
        lines.extend(is_over.then(|| line(end, Some(last), &stage)));
        return lines;
    }
    if let Some(ran) = ran {
        stage.status.container_statuses.clone_from(&pod.status.container_statuses);
        last = ran.clamp(last, end);
        lines.push(line(last, None, &stage));
    }
    let changed = ready.or(pod.status.conditions.holds_since("DisruptionTarget"));
    lines.push(line(changed.map_or(last, |changed| changed.clamp(last, end)), None, pod));
    lines
}
