//! One start: gathers the evidence that concerns it and ignores the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::evidence::{ClaimHistory, Moment, NodeHistory, NodeOutages, NodeStates, PodHistory, WorkspaceHistory};
use super::{Change, Feed, Note, Observation, OpenTry, Origin, Promises, SLOW_START, Snapshot, SpaceKind, Stop, Terms};
use crate::objects::{
    Deployment, Event, Meta, Node, OWN_QUEUE, Object, PersistentVolume, PersistentVolumeClaim, Pod, QUEUE_LABEL,
    Resources, WORKSPACE_NAME, Workload, Workspace,
};
use crate::pool::belonging::Belonging;
use crate::text;

/// Bounds each collection, so that a storm in the cluster cannot exhaust memory.
const MAX_KEPT: usize = 2_000;

/// Reasons of events on other objects that can bear on a start.
const SHARED_REASONS: [&str; 4] = ["Preempted", "Nominated", "InsufficientCapacityError", "SpotInterrupted"];

#[derive(Clone, Debug)]
pub struct Start {
    pub(super) requested_at: Timestamp,
    pub(super) request: Workspace,
    pub(super) terms: Terms,
    pub(super) before: Snapshot,
    /// UIDs that predate the request, such as an older Workspace of the same name.
    strangers: BTreeSet<String>,
    pub(super) accepted: Option<(Duration, String)>,
    pub(super) rejected: Option<(Duration, String)>,
    pub(super) stopped: Option<(Duration, Stop)>,
    pub(super) open_tries: Vec<(Duration, OpenTry)>,
    pub(super) blind: BTreeMap<Feed, WatchOutage>,
    workspaces: BTreeMap<String, WorkspaceHistory>,
    pods: BTreeMap<String, PodHistory>,
    pub(super) workloads: BTreeMap<String, Vec<Arc<Workload>>>,
    pub(super) volume_claim: Option<Arc<PersistentVolumeClaim>>,
    /// When that claim was first seen Bound.
    pub(super) volume_bound: Option<Moment>,
    /// Volumes of its namespace, by the names of their claims.
    pub(super) volumes: BTreeMap<String, Arc<PersistentVolume>>,
    /// The Deployment's words on a pod that could not be created. They outlast the events.
    pub(super) replica_failure: Option<String>,
    pub(super) claims: BTreeMap<String, ClaimHistory>,
    pub(super) nodes: BTreeMap<String, NodeHistory>,
    pub(super) node_outages: BTreeMap<String, NodeOutages>,
    pub(super) node_states: BTreeMap<String, NodeStates>,
    /// Other pods that the scheduler marked for preemption.
    pub(super) victims: BTreeMap<String, Arc<Pod>>,
    events: BTreeMap<String, (Moment, Arc<Event>)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct WatchOutage {
    pub since: Duration,
    pub denied_at: Option<Duration>,
}

impl Start {
    /// `request` has a UID only if the Workspace already existed, as on a resume.
    pub fn new(requested_at: Timestamp, request: Workspace, terms: Terms, before: Snapshot) -> Self {
        let from_the_start = WatchOutage { since: Duration::ZERO, denied_at: None };
        let blind = before.blind_in(&request.metadata.namespace).map(|feed| (feed, from_the_start)).collect();
        let accepted =
            Some(request.metadata.uid.clone()).filter(|uid| !uid.is_empty()).map(|uid| (Duration::ZERO, uid));
        Self {
            requested_at,
            request,
            terms,
            before,
            strangers: BTreeSet::new(),
            accepted,
            rejected: None,
            stopped: None,
            open_tries: Vec::new(),
            blind,
            workspaces: BTreeMap::new(),
            pods: BTreeMap::new(),
            workloads: BTreeMap::new(),
            volume_claim: None,
            volume_bound: None,
            volumes: BTreeMap::new(),
            replica_failure: None,
            claims: BTreeMap::new(),
            nodes: BTreeMap::new(),
            node_outages: BTreeMap::new(),
            node_states: BTreeMap::new(),
            victims: BTreeMap::new(),
            events: BTreeMap::new(),
        }
    }

    /// For a start that is already `elapsed` old: follow it for one more cold deadline.
    pub fn followed_from(mut self, elapsed: Duration) -> Self {
        self.terms.cold_deadline = self.terms.cold_deadline.saturating_add(elapsed);
        self
    }

    /// Holds it to what such a Space is promised, unless its terms already say.
    pub fn promised(mut self, promises: &Promises) -> Self {
        if self.terms.target.is_none() && self.terms.origin != Origin::Probe {
            let space = self.stored();
            let promise =
                promises.of(SpaceKind::new(&self.request.metadata.namespace, space.template(), &self.requests()));
            (self.terms.target, self.terms.promise_name) = (Some(promise.good_within), promise.name.clone());
        }
        self
    }

    /// With the template's defaults, once the server has shown them.
    fn stored(&self) -> &Workspace {
        self.workspace().map_or(&self.request, |history| &history.latest)
    }

    fn requests(&self) -> Resources {
        self.pod().map_or_else(|| self.stored().spec.resources.effective(), |pod| pod.spec.requests())
    }

    /// `cluster` is as it stands at the start's end.
    pub fn pool(&self, pools: &[Deployment], cluster: &Snapshot) -> Belonging {
        let (space, pod) = (&self.stored().spec, self.pod());
        let unpinned = pod.map(|pod| pod.spec.unpinned(space));
        let placement = unpinned.as_ref().map_or(space.into(), Into::into);
        match cluster.is_blind(Feed::Nodes) && pools.len() > 1 {
            true => Belonging::Unknown,
            false => cluster.pool_map(pools).of_space(placement, &self.requests(), pod.and_then(Pod::node)),
        }
    }

    /// Tells it of an object that was there before the request.
    pub fn recall(&mut self, object: &Object) {
        match object {
            Object::Workspace(_) | Object::Pod(_) | Object::Event(_)
                if object.meta().uid != self.request.metadata.uid =>
            {
                self.strangers.insert(object.meta().uid.clone());
            }
            Object::PersistentVolume(volume) => _ = self.take_volume(volume),
            _ => {}
        }
    }

    /// Returns whether it was evidence. A trace needs only the observations that were.
    pub fn observe(&mut self, seen: &Observation) -> bool {
        let at = self.offset(seen.at);
        let now = Moment { at, earliest: seen.unseen_since.map_or(at, |since| self.offset(since).min(at)) };
        match &seen.change {
            Change::Note(Note::WatchDown { feed, namespace, .. } | Note::WatchUp { feed, namespace, .. })
                if !feed.bears_on(namespace.as_deref(), &self.request.metadata.namespace) =>
            {
                false
            }
            Change::Note(note) => {
                self.take_note(note, now);
                true
            }
            change => change.object().is_some_and(|object| self.take_object(object, change.is_deletion(), now)),
        }
    }

    fn take_note(&mut self, note: &Note, now: Moment) {
        match note {
            Note::WatchDown { feed, denied, .. } => {
                let outage = self.blind.entry(*feed).or_insert(WatchOutage { since: now.earliest, denied_at: None });
                outage.denied_at = denied.then(|| outage.denied_at.unwrap_or(now.at));
            }
            Note::WatchUp { feed, listed_from, .. } => {
                self.blind.remove(feed);
                if let Some(from) = listed_from {
                    self.mark_unlisted_gone(*feed, self.offset(*from), now);
                }
            }
            Note::Accepted { uid } => self.accepted = Some((now.at, uid.clone())),
            Note::Rejected { message } => self.rejected = Some((now.at, message.clone())),
            Note::Stopped { why } => self.stopped = self.stopped.or(Some((now.at, *why))),
            Note::OpenTried(tried) => {
                self.open_tries.truncate(MAX_KEPT);
                self.open_tries.push((now.at, tried.clone()));
            }
            Note::Inventory { .. } => {}
        }
    }

    /// A list shows no deletions: what it left out went during the gap.
    fn mark_unlisted_gone(&mut self, feed: Feed, from: Duration, now: Moment) {
        let mark_gone = |last_seen: Duration, gone: &mut Option<Moment>| {
            if last_seen < from {
                now.mark(gone);
            }
        };
        let was_stored = self.accepted.as_ref().is_some_and(|(at, _)| *at < from);
        match feed {
            Feed::Workspaces if was_stored && self.workspace().is_none() => {
                self.stopped = self.stopped.or(Some((now.at, Stop::LostSight)))
            }
            Feed::Workspaces => {
                self.workspaces.values_mut().for_each(|history| mark_gone(history.last_seen, &mut history.withdrawn))
            }
            Feed::Pods => self.pods.values_mut().for_each(|history| mark_gone(history.last_seen, &mut history.gone)),
            Feed::NodeClaims => {
                self.claims.values_mut().for_each(|history| mark_gone(history.last_seen, &mut history.deleted))
            }
            _ => {}
        }
    }

    fn take_object(&mut self, object: &Object, deleted: bool, now: Moment) -> bool {
        let meta = object.meta();
        let is_stranger = self.strangers.contains(&meta.uid);
        let here = meta.namespace == self.request.metadata.namespace && !is_stranger;
        let is_ours = here && meta.label(WORKSPACE_NAME) == Some(self.name());
        match object {
            Object::Workspace(workspace) if here && meta.name == self.name() => keep(
                &mut self.workspaces,
                &meta.uid,
                || WorkspaceHistory::new(workspace, now),
                |history| history.observe(workspace, deleted, now),
            ),
            Object::Pod(pod) if is_ours => keep(
                &mut self.pods,
                &meta.uid,
                || PodHistory::new(pod, now),
                |history| history.observe(pod, deleted, now),
            ),
            Object::Pod(pod) if pod.was_preempted() => keep(&mut self.victims, &meta.uid, || pod.clone(), |_| ()),
            Object::PersistentVolumeClaim(claim) if is_ours => {
                if claim.status.phase == "Bound" {
                    now.mark(&mut self.volume_bound);
                }
                self.volume_claim = Some(claim.clone());
                true
            }
            Object::PersistentVolume(volume) => self.take_volume(volume),
            Object::Deployment(deployment) if here && meta.name == Workspace::deployment_name(self.name()) => {
                let failure = deployment.status.conditions.holding("ReplicaFailure");
                self.replica_failure = failure.map(|failure| failure.message.clone()).or(self.replica_failure.take());
                true
            }
            Object::Workload(workload) if self.may_concern(workload) => {
                keep(&mut self.workloads, &meta.uid, Vec::new, |versions| {
                    if versions.last().is_none_or(|last| !meta.is_older_than(&last.metadata)) {
                        versions.truncate(50);
                        versions.push(workload.clone());
                    }
                })
            }
            Object::NodeClaim(claim) => {
                let is_settled = claim.status.node_name.as_ref().is_some_and(|node| self.was_ready(node));
                !is_settled
                    && keep(
                        &mut self.claims,
                        &meta.name,
                        || ClaimHistory::new(claim, now),
                        |history| history.observe(claim, deleted, now),
                    )
            }
            Object::Node(node) => self.take_node(node, deleted, now),
            Object::Event(event) if !deleted && !is_stranger && self.may_be_about(event) => {
                let key = format!("{}/{}/{}/{}", meta.uid, meta.name, event.reason, event.message);
                keep(&mut self.events, &key, || (now, event.clone()), |(first, _)| *first = now.min(*first))
            }
            _ => false,
        }
    }

    /// Of a node that was Ready at the request, only an outage or a change in what it takes is evidence.
    fn take_node(&mut self, node: &Arc<Node>, deleted: bool, now: Moment) -> bool {
        let name = &node.metadata.name;
        let is_stale = self.before.node(name).is_some_and(|known| node.metadata.is_older_than(&known.metadata));
        if !node.is_ready() && !is_stale {
            keep(&mut self.node_outages, name, || NodeOutages::new(node), |_| ());
        }
        let is_about_an_outage = self.node_outages.get_mut(name).is_some_and(|known| known.observe(node, deleted, now));
        let is_new = !deleted
            && !self.was_ready(name)
            && keep(&mut self.nodes, name, || NodeHistory::new(node), |history| history.observe(node, now));
        let state =
            if deleted { Arc::new(Node { status: Default::default(), ..(**node).clone() }) } else { node.clone() };
        let known = self.node_states.get(name).and_then(|states| states.at(Duration::MAX)).or(self.before.node(name));
        let has_changed = NodeStates::is_news(known, &state)
            && keep(&mut self.node_states, name, NodeStates::default, |states| states.push(now.at, state));
        is_new || is_about_an_outage || has_changed
    }

    /// Each state of a node since the request, with the time in which it held.
    pub(super) fn node_spans(&self, name: &str) -> Vec<(Range<Duration>, &Node)> {
        NodeStates::spans(self.node_states.get(name), self.before.node(name))
    }

    fn take_volume(&mut self, volume: &Arc<PersistentVolume>) -> bool {
        let claim = volume.claim().filter(|(_, claim)| volume.serves(&self.request.metadata.namespace, claim));
        claim.is_some_and(|(_, claim)| keep(&mut self.volumes, &claim, || volume.clone(), |it| *it = volume.clone()))
    }

    /// The claims whose volumes would show why the scheduler finds the pod no node, and that we have not seen.
    pub fn unseen_volumes(&self) -> Vec<&str> {
        let stranded = self.pods.values().filter(|pod| pod.volume_conflict && pod.gone.is_none());
        let several = stranded.map(|pod| &pod.latest.spec).filter(|spec| spec.volume_claims().count() > 1);
        several.flat_map(|spec| spec.volume_claims()).filter(|claim| !self.volumes.contains_key(*claim)).collect()
    }

    /// By name, since an event can arrive before the pod that it is about. UIDs decide later.
    fn may_be_about(&self, event: &Event) -> bool {
        let about = &event.involved_object;
        // Troubled nodes say much, and must leave room for the pod's own events.
        let is_of_our_node = || {
            self.events.len() < MAX_KEPT / 2
                && (self.nodes.contains_key(&about.name)
                    || self.claims.contains_key(&about.name)
                    || self.pods.values().any(|pod| pod.node() == Some(&about.name)))
        };
        SHARED_REASONS.contains(&event.reason.as_str())
            || (event.is_warning_on_a_node() && is_of_our_node())
            || (about.namespace == self.request.metadata.namespace
                && event.reason != SLOW_START
                && (self.derives(&about.name) || about.name == self.name() || self.pods.contains_key(&about.uid)))
    }

    fn may_concern(&self, workload: &Workload) -> bool {
        workload.status.conditions.holds("Preempted")
            || workload.pod_uid().is_some_and(|uid| self.pods.contains_key(uid))
            || (workload.metadata.namespace == self.request.metadata.namespace && self.derives(&workload.metadata.name))
            || (self.is_in_own_queue() && workload.spec.queue_name == OWN_QUEUE)
    }

    pub(super) fn is_in_own_queue(&self) -> bool {
        self.terms.origin != Origin::User && self.queue() == Some(OWN_QUEUE)
    }

    /// The LocalQueue that it went through.
    pub fn queue(&self) -> Option<&str> {
        let stored = self.workspace().map(|history| &history.latest.metadata);
        let named = self.pod().map(|pod| &pod.metadata).into_iter().chain(stored).chain([&self.request.metadata]);
        named.filter_map(|meta| meta.label(QUEUE_LABEL)).next()
    }

    /// Whether the operator or Kueue could have made this name from our Workspace's.
    fn derives(&self, name: &str) -> bool {
        let name = name.strip_prefix("pod-").unwrap_or(name);
        name.strip_prefix("workspace-").is_some_and(|rest| rest.starts_with(self.name()))
    }

    /// Whole tenths of a millisecond, so that phases add up exactly when printed.
    pub(super) fn offset(&self, at: Timestamp) -> Duration {
        let micros = u64::try_from(at.duration_since(self.requested_at).as_micros()).unwrap_or(0);
        Duration::from_micros(micros.saturating_add(50) / 100 * 100)
    }

    pub fn name(&self) -> &str {
        &self.request.metadata.name
    }

    pub fn request(&self) -> &Workspace {
        &self.request
    }

    pub fn requested_at(&self) -> Timestamp {
        self.requested_at
    }

    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    pub fn before(&self) -> &Snapshot {
        &self.before
    }

    /// The same for every watcher that sees this user's start, so that a report counts it once.
    pub fn id(&self) -> String {
        let meta = &self.request.metadata;
        // The operator's own updates raise the generation while a new Space starts.
        let generation = if self.terms.resumed { meta.generation.unwrap_or_default() } else { 1 };
        format!("{}-{generation}", meta.uid)
    }

    /// The Workspace's UID, once anything has shown that it was stored.
    pub fn uid(&self) -> Option<&str> {
        let accepted = self.accepted.as_ref().map(|(_, uid)| uid.as_str());
        accepted.or_else(|| Some(&self.workspace()?.latest.metadata.uid))
    }

    /// Whether the watches have delivered all that a read of its Workspace and its pods gave.
    pub(super) fn has_seen(&self, read: &[Object]) -> bool {
        let is_delivered = |object: &Object| {
            let meta = object.meta();
            let known = match object {
                Object::Workspace(_) => self.workspaces.get(&meta.uid).map(|history| &history.latest.metadata),
                _ if self.blind.contains_key(&Feed::Pods) || meta.is_deleting() => return true,
                _ => self.pods.get(&meta.uid).map(|history| &history.latest.metadata),
            };
            known.is_some_and(|known| !known.is_older_than(meta))
        };
        let exists = read.iter().any(|object| matches!(object, Object::Workspace(_)));
        (exists || self.uid().is_none()) && read.iter().all(is_delivered)
    }

    /// The last pod that it got, if we saw what that was made of.
    pub fn pod(&self) -> Option<&Pod> {
        self.pods(Duration::MAX).pop().map(|history| &*history.latest).filter(|pod| !pod.spec.containers.is_empty())
    }

    /// Whether a readiness probe stands between the IDE's process and Available. The pod has the last word.
    pub fn checks_ide(&self) -> bool {
        match self.pod().and_then(|pod| pod.spec.main_container()) {
            Some(ide) => ide.readiness_probe.is_some(),
            None => self.workspace().is_some_and(|stored| stored.latest.spec.readiness_probe.is_some()),
        }
    }

    /// The zone that a volume made for an earlier start ties it to. If we could not read that volume, it is where
    /// the pod landed.
    pub fn volume_zone(&self) -> Option<String> {
        if let Some(volume) = self.volumes.get(&Workspace::volume_claim_name(self.name())) {
            return <[String; 1]>::try_from(volume.zones()).ok().map(|[zone]| text::clean(&zone));
        }
        let has_volume = self.terms.resumed && self.request.spec.storage.is_some();
        let node = self.pods(Duration::MAX).into_iter().rev().find_map(PodHistory::node).filter(|_| has_volume)?;
        self.node_facts(node).zone
    }

    pub(super) fn was_ready(&self, node: &str) -> bool {
        self.before.node(node).is_some_and(|node| node.is_ready())
    }

    pub(super) fn workspace(&self) -> Option<&WorkspaceHistory> {
        match &self.accepted {
            Some((_, uid)) => self.workspaces.get(uid),
            None => self
                .workspaces
                .values()
                .max_by_key(|history| (history.latest.metadata.creation_timestamp, history.seen)),
        }
    }

    /// The request on the API server's clock, which also stamps the creation of pods, nodes and claims.
    pub(super) fn created(&self) -> Option<Timestamp> {
        self.workspace().filter(|_| !self.terms.resumed)?.latest.metadata.creation_timestamp
    }

    pub(super) fn predates_request(&self, object: &Meta) -> bool {
        object.creation_timestamp.zip(self.created()).is_some_and(|(theirs, ours)| theirs < ours)
    }

    /// Our pods up to `end`, oldest first.
    pub(super) fn pods(&self, end: Duration) -> Vec<&PodHistory> {
        // A pod that was already leaving when we met it belongs to an earlier run of this Space.
        let is_leftover = |history: &PodHistory| {
            self.predates_request(&history.latest.metadata)
                || (self.terms.resumed && history.gone == Some(history.seen))
        };
        let mut pods: Vec<_> = self.pods.values().filter(|history| !is_leftover(history)).collect();
        pods.sort_by_key(|history| (history.latest.metadata.creation_timestamp, history.gone.is_none(), history.seen));
        // A pod first seen after the end counts only if its news was merely late.
        if pods.iter().any(|history| history.is_live_at(end)) {
            pods.retain(|history| history.seen.at <= end);
        }
        pods
    }

    /// Events with any of these reasons, in the order that they arrived.
    pub(super) fn events(&self, reasons: &[&str]) -> Vec<(Moment, &Event)> {
        self.events_where(|event| reasons.contains(&event.reason.as_str()))
    }

    pub(super) fn events_where(&self, test: impl Fn(&Event) -> bool) -> Vec<(Moment, &Event)> {
        let wanted = self.events.values().filter(|(_, event)| test(event));
        let mut events: Vec<_> = wanted.map(|(first, event)| (*first, &**event)).collect();
        events.sort_by_key(|(first, _)| *first);
        events
    }

    pub(super) fn events_on(&self, pod: &PodHistory, reasons: &[&str]) -> Vec<(Moment, &Event)> {
        self.events_where(|event| {
            event.is_about("Pod", &pod.latest.metadata) && reasons.contains(&event.reason.as_str())
        })
    }
}

fn keep<T>(kept: &mut BTreeMap<String, T>, key: &str, new: impl FnOnce() -> T, update: impl FnOnce(&mut T)) -> bool {
    let has_room = kept.len() < MAX_KEPT || kept.contains_key(key);
    if has_room {
        update(kept.entry(key.to_owned()).or_insert_with(new));
    }
    has_room
}
