//! The changes of a node that decide whether it takes a pod: readiness, taints, a cordon, and what it offers.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use crate::objects::Node;

/// A node that changes more often than this tells us nothing new.
const MAX_STATES: usize = 50;

/// Each state with the time from which it held, oldest first.
#[derive(Clone, Debug, Default)]
pub struct NodeStates(Vec<(Duration, Arc<Node>)>);

impl NodeStates {
    pub fn is_news(known: Option<&Node>, node: &Node) -> bool {
        known.is_none_or(|known| {
            let is_same = known.takes_pods() == node.takes_pods()
                && known.is_ready() == node.is_ready()
                && known.spec.taints == node.spec.taints
                && known.status.allocatable == node.status.allocatable;
            !is_same && !node.metadata.is_older_than(&known.metadata)
        })
    }

    pub fn push(&mut self, at: Duration, node: Arc<Node>) {
        self.0.truncate(MAX_STATES);
        self.0.push((at, node));
    }

    pub fn at(&self, t: Duration) -> Option<&Node> {
        self.0.iter().rfind(|(since, _)| *since <= t).map(|(_, node)| &**node)
    }

    /// `first` is the node as it was at the request.
    pub fn spans<'a>(states: Option<&'a Self>, first: Option<&'a Node>) -> Vec<(Range<Duration>, &'a Node)> {
        let later = states.into_iter().flat_map(|states| &states.0).map(|(since, node)| (*since, &**node));
        let all = Vec::from_iter(first.map(|node| (Duration::ZERO, node)).into_iter().chain(later));
        let ends = all.iter().skip(1).map(|(since, _)| *since).chain([Duration::MAX]);
        all.iter().zip(ends).map(|(&(since, node), until)| (since..until, node)).collect()
    }
}
