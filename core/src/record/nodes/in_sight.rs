//! The nodes, claims and pods that a watcher of nodes has in sight.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use internment::Intern;
use jiff::Timestamp;

use crate::objects::{Node, NodeClaim, Object, Pod, Resources, TEMPLATE_NAME, labels};
use crate::pool::warm::PlaceholderRule;
use crate::startup::{Change, Feed, Note, Observation};

/// The feed of placeholders has every pod here but the DaemonSets'.
const FEEDS: [Feed; 3] = [Feed::Nodes, Feed::NodeClaims, Feed::Placeholders];

/// By UID, each with when it was last seen.
type ByUid<T> = BTreeMap<String, (Timestamp, T)>;

#[derive(Default)]
pub(super) struct InSight {
    rule: PlaceholderRule,
    up: BTreeSet<Feed>,
    nodes: ByUid<Arc<Node>>,
    claims: ByUid<Arc<NodeClaim>>,
    /// Those that have no node yet too.
    placeholders: ByUid<Arc<Pod>>,
    occupants: ByUid<(Box<str>, Occupant)>,
}

/// All that is kept of any other pod on a node, since a cluster has many.
#[derive(PartialEq)]
pub(super) enum Occupant {
    Space(Box<RunningSpace>),
    Probe,
    Other,
}

#[derive(PartialEq)]
pub(super) struct RunningSpace {
    pub namespace: Intern<String>,
    pub name: String,
    pub template: Option<Intern<String>>,
    pub started_at: Option<Timestamp>,
    pub requests: Resources,
}

impl InSight {
    pub fn new(rule: PlaceholderRule) -> Self {
        Self { rule, ..Self::default() }
    }

    pub fn sees_all(&self) -> bool {
        FEEDS.iter().all(|feed| self.up.contains(feed))
    }

    /// Whether it may have changed what holds a node.
    pub fn observe(&mut self, seen: &Observation) -> bool {
        let is_there = !seen.change.is_deletion();
        match (&seen.change, seen.change.object()) {
            (Change::Note(Note::WatchDown { feed, .. }), _) => self.up.remove(feed),
            (Change::Note(Note::WatchUp { feed, listed_from, .. }), _) => {
                let is_listed = |at: &Timestamp| listed_from.is_none_or(|from| *at >= from);
                match feed {
                    Feed::Nodes => self.nodes.retain(|_, (at, _)| is_listed(at)),
                    Feed::NodeClaims => self.claims.retain(|_, (at, _)| is_listed(at)),
                    _ => {
                        self.placeholders.retain(|_, (at, _)| is_listed(at));
                        self.occupants.retain(|_, (at, _)| is_listed(at));
                    }
                }
                self.up.insert(*feed) || listed_from.is_some()
            }
            (_, Some(Object::Node(node))) => {
                let old = put(&mut self.nodes, &node.metadata.uid, seen.at, is_there.then(|| node.clone()));
                // Most changes are heartbeats.
                !is_there || !old.is_some_and(|old| is_alike(&old, node))
            }
            (_, Some(Object::NodeClaim(claim))) => {
                put(&mut self.claims, &claim.metadata.uid, seen.at, is_there.then(|| claim.clone()));
                true
            }
            (_, Some(Object::Pod(pod))) if self.rule.matches(pod) => {
                let staying = (is_there && !pod.is_finished()).then(|| pod.clone());
                put(&mut self.placeholders, &pod.metadata.uid, seen.at, staying);
                true
            }
            (_, Some(Object::Pod(pod))) => {
                let old = put(&mut self.occupants, &pod.metadata.uid, seen.at, occupant(pod).filter(|_| is_there));
                old.as_ref() != self.occupants.get(&pod.metadata.uid).map(|(_, new)| new)
            }
            _ => false,
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(|(_, node)| &**node)
    }

    pub fn claims(&self) -> impl Iterator<Item = &NodeClaim> {
        self.claims.values().map(|(_, claim)| &**claim)
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Pod> {
        self.placeholders.values().map(|(_, pod)| &**pod)
    }

    /// By node, each with its pod's UID.
    pub fn occupants(&self) -> BTreeMap<&str, Vec<(&str, &Occupant)>> {
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for (uid, (_, (node, occupant))) in &self.occupants {
            by_node.entry(&**node).or_default().push((uid.as_str(), occupant));
        }
        by_node
    }
}

/// Returns what was there.
fn put<T>(known: &mut ByUid<T>, uid: &str, at: Timestamp, new: Option<T>) -> Option<T> {
    let old = match new {
        Some(new) => known.insert(uid.into(), (at, new)),
        None => known.remove(uid),
    };
    old.map(|(_, old)| old)
}

fn is_alike(old: &Node, new: &Node) -> bool {
    (&old.metadata.labels, &old.spec.taints, &old.spec.provider_id, &old.status.allocatable, old.takes_pods())
        == (&new.metadata.labels, &new.spec.taints, &new.spec.provider_id, &new.status.allocatable, new.takes_pods())
}

fn occupant(pod: &Pod) -> Option<(Box<str>, Occupant)> {
    let meta = &pod.metadata;
    // A static pod, whose owner is its node, is there for the node's sake as a DaemonSet's is.
    let is_the_nodes = meta.controller().is_some_and(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"));
    let node = pod.node().filter(|_| !(pod.is_finished() || pod.is_of_daemon_set() || is_the_nodes))?;
    let occupant = match pod.workspace() {
        None => Occupant::Other,
        Some(_) if meta.label(labels::MANAGED_BY) == Some(labels::CANARY) => Occupant::Probe,
        Some(name) => Occupant::Space(Box::new(RunningSpace {
            namespace: Intern::from_ref(&meta.namespace),
            name: name.into(),
            template: meta.label(TEMPLATE_NAME).map(Intern::from_ref),
            started_at: meta.creation_timestamp,
            requests: pod.spec.requests(),
        })),
    };
    Some((node.into(), occupant))
}
