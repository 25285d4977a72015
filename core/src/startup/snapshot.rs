//! The cluster as it stands: what a start is later compared with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Change, Feed, Note, Observation};
use crate::objects::{Deployment, Node, Object, Pod, WorkloadPriorityClass};
use crate::pool::belonging::PoolMap;
use crate::pool::placement::Placement;
use crate::pool::warm::{self, PlaceholderRule, WarmNode};

/// Objects by key, with when each was last seen.
type LastSeen<T> = BTreeMap<String, (Timestamp, Arc<T>)>;

/// Holds nothing per Space, so it does not grow with them.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    rule: PlaceholderRule,
    nodes: LastSeen<Node>,
    placeholders: LastSeen<Pod>,
    placeholders_listed: bool,
    /// How many placeholders a trace says there were, by its inventory or by each Deployment's status.
    placeholders_told: BTreeMap<String, usize>,
    priority_classes: Option<BTreeMap<String, Arc<WorkloadPriorityClass>>>,
    /// The watches that are down, each with the namespace that it answers for.
    blind: BTreeSet<(Feed, Option<String>)>,
}

impl Snapshot {
    pub fn new(rule: PlaceholderRule) -> Self {
        Self { rule, ..Self::default() }
    }

    /// A cluster of which only the nodes are known.
    pub fn of_nodes(rule: PlaceholderRule, nodes: Vec<Node>) -> Self {
        let by_name = nodes.into_iter().map(|node| (node.metadata.name.clone(), (Timestamp::MIN, Arc::new(node))));
        Self { nodes: by_name.collect(), ..Self::new(rule) }
    }

    pub fn observe(&mut self, seen: &Observation) {
        fn update<T>(known: &mut LastSeen<T>, key: &str, seen: &Observation, object: &Arc<T>) {
            match seen.change {
                Change::Deleted(_) => known.remove(key),
                _ => known.insert(key.to_owned(), (seen.at, object.clone())),
            };
        }
        if let Change::Note(note) = &seen.change {
            self.take_note(note);
        }
        match seen.change.object() {
            Some(Object::Node(node)) => update(&mut self.nodes, &node.metadata.name, seen, node),
            Some(Object::Pod(pod)) if self.rule.matches(pod) => {
                update(&mut self.placeholders, &pod.metadata.uid, seen, pod)
            }
            Some(Object::Deployment(deployment)) if self.rule.is_made_by(deployment) => {
                self.placeholders_told.insert(deployment.metadata.uid.clone(), deployment.status.replicas);
            }
            Some(Object::WorkloadPriorityClass(class)) => {
                let classes = self.priority_classes.get_or_insert_default();
                match seen.change {
                    Change::Deleted(_) => classes.remove(&class.metadata.name),
                    _ => classes.insert(class.metadata.name.clone(), class.clone()),
                };
            }
            _ => {}
        }
    }

    fn take_note(&mut self, note: &Note) {
        let is_in = |pod: &Pod, namespace: &Option<String>| {
            namespace.as_ref().is_none_or(|namespace| pod.metadata.namespace == *namespace)
        };
        match note {
            Note::WatchDown { feed, namespace, .. } => {
                self.blind.insert((*feed, namespace.clone()));
                // What we can no longer see may have changed.
                match feed {
                    Feed::Nodes => self.nodes.clear(),
                    Feed::Placeholders => self.placeholders.retain(|_, (_, pod)| !is_in(pod, namespace)),
                    _ => {}
                }
            }
            Note::WatchUp { feed, listed_from, namespace } => {
                self.blind.remove(&(*feed, namespace.clone()));
                match (feed, *listed_from) {
                    (Feed::Nodes, Some(from)) => self.nodes.retain(|_, (seen, _)| *seen >= from),
                    (Feed::Placeholders, Some(from)) => {
                        self.placeholders.retain(|_, (seen, pod)| *seen >= from || !is_in(pod, namespace));
                        self.placeholders_listed = true;
                    }
                    _ => {}
                }
            }
            Note::Inventory { placeholders, priority_classes } => {
                self.placeholders_told.extend(placeholders.map(|count| (String::new(), count)));
                if *priority_classes {
                    self.priority_classes.get_or_insert_default();
                }
            }
            _ => {}
        }
    }

    /// Takes these as all the WorkloadPriorityClasses there are.
    pub fn set_priority_classes(&mut self, classes: &[WorkloadPriorityClass]) {
        let by_name = classes.iter().map(|class| (class.metadata.name.clone(), Arc::new(class.clone())));
        self.priority_classes = Some(by_name.collect());
    }

    /// The changes that rebuild this snapshot, for a trace.
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let nodes = self.nodes.values().map(|(_, node)| Object::Node(node.clone()));
        let placeholders = self.placeholders.values().map(|(_, pod)| Object::Pod(pod.clone()));
        let classes =
            self.priority_classes.iter().flatten().map(|(_, class)| Object::WorkloadPriorityClass(class.clone()));
        let inventory = Note::Inventory {
            placeholders: self.knows_every_placeholder().then_some(self.placeholders.len()),
            priority_classes: self.priority_classes.is_some(),
        };
        let blind =
            self.blind.iter().cloned().map(|(feed, namespace)| Note::WatchDown { feed, denied: false, namespace });
        let notes = blind.chain([inventory]);
        notes.map(Change::Note).chain(nodes.chain(placeholders).chain(classes).map(Change::Added))
    }

    pub fn rule(&self) -> &PlaceholderRule {
        &self.rule
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.get(name).map(|(_, node)| &**node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(|(_, node)| &**node)
    }

    /// The nodes that would take this Space if they had room.
    pub fn usable_nodes<'a>(&'a self, space: Placement<'a>) -> impl Iterator<Item = &'a Node> {
        self.nodes().filter(move |node| node.takes_pods() && space.allows(node))
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &Pod> {
        self.placeholders.values().map(|(_, pod)| &**pod)
    }

    pub fn placeholders_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.placeholders().filter(move |pod| warm::held_node(pod) == Some(node))
    }

    pub fn pool_map<'a>(&'a self, pools: &'a [Deployment]) -> PoolMap<'a> {
        PoolMap::new(pools, self.nodes(), self.placeholders())
    }

    /// Only then does a placeholder's absence prove anything.
    pub fn knows_every_placeholder(&self) -> bool {
        let told = &self.placeholders_told;
        (self.placeholders_listed && !self.is_blind(Feed::Placeholders))
            || (!told.is_empty()
                && told.values().fold(0_usize, |sum, n| sum.saturating_add(*n)) <= self.placeholders.len())
    }

    /// `None` unless both nodes and placeholders are in sight.
    pub fn warm_nodes(&self, space: Placement<'_>) -> Option<Vec<WarmNode<'_>>> {
        let mut held = self.placeholders().filter_map(warm::held_node);
        let in_sight = self.knows_every_placeholder()
            && !self.is_blind(Feed::Nodes)
            && (!self.nodes.is_empty() || self.placeholders_listed || held.next().is_none());
        in_sight.then(|| warm::warm_nodes(space, self.nodes(), self.placeholders()))
    }

    pub fn lacks_priority_class(&self, name: &str) -> bool {
        self.priority_classes.as_ref().is_some_and(|classes| !classes.contains_key(name))
    }

    /// Whether any watch of this feed is down.
    pub fn is_blind(&self, feed: Feed) -> bool {
        self.blind.iter().any(|(blind, _)| *blind == feed)
    }

    /// The feeds that are down for a start in this namespace.
    pub fn blind_in(&self, namespace: &str) -> impl Iterator<Item = Feed> {
        let relevant = self.blind.iter().filter(move |(feed, watched)| feed.bears_on(watched.as_deref(), namespace));
        relevant.map(|(feed, _)| *feed)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    fn tell(snapshot: &mut Snapshot, second: i64, change: Change) {
        snapshot.observe(&Observation::new(Timestamp::from_second(second).unwrap(), change));
    }

    fn list(snapshot: &mut Snapshot, second: i64, namespace: &str) {
        let spec = json!({"priorityClassName": warm::DEFAULT_PRIORITY_CLASS});
        let pod: Pod = from_json(json!({"metadata": {"namespace": namespace, "uid": namespace}, "spec": spec}));
        tell(snapshot, second, Change::Added(pod.into()));
        let (listed_from, namespace) = (Timestamp::from_second(second).ok(), Some(namespace.into()));
        tell(snapshot, second, Change::Note(Note::WatchUp { feed: Feed::Placeholders, listed_from, namespace }));
    }

    fn lose(snapshot: &mut Snapshot, feed: Feed, namespace: &str) {
        tell(snapshot, 9, Change::Note(Note::WatchDown { feed, denied: true, namespace: Some(namespace.into()) }));
    }

    #[test]
    fn one_namespaces_placeholders_are_listed_and_lost_apart_from_anothers() {
        let mut snapshot = Snapshot::default();
        list(&mut snapshot, 1, "cpu");
        list(&mut snapshot, 2, "gpu");
        assert_eq!((snapshot.placeholders().count(), snapshot.knows_every_placeholder()), (2, true));
        lose(&mut snapshot, Feed::Placeholders, "gpu");
        list(&mut snapshot, 10, "cpu");
        assert_eq!((snapshot.placeholders().count(), snapshot.knows_every_placeholder()), (1, false));
    }

    #[test]
    fn a_watch_lost_in_one_namespace_blinds_no_other_and_is_not_mended_by_it() {
        let mut snapshot = Snapshot::default();
        lose(&mut snapshot, Feed::Pods, "a");
        let other = Note::WatchUp { feed: Feed::Pods, listed_from: None, namespace: Some("b".into()) };
        tell(&mut snapshot, 10, Change::Note(other));
        assert_eq!(
            ["a", "b"].map(|namespace| Vec::from_iter(snapshot.blind_in(namespace))),
            [vec![Feed::Pods], vec![]]
        );
    }
}
