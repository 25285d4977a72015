//! The times in which a node said that it was not Ready.

use std::sync::Arc;

use super::Moment;
use crate::objects::{Condition, Node};

/// A node that flaps for longer than this tells us nothing new.
const MAX_OUTAGES: usize = 50;

#[derive(Clone, Debug)]
pub struct NodeOutage {
    pub since: Moment,
    pub until: Option<Moment>,
    /// Its latest words.
    pub condition: Condition,
}

#[derive(Clone, Debug)]
pub struct NodeOutages {
    latest: Arc<Node>,
    pub outages: Vec<NodeOutage>,
}

impl NodeOutages {
    pub fn new(node: &Arc<Node>) -> Self {
        Self { latest: node.clone(), outages: Vec::new() }
    }

    /// Returns whether it was news. A node that is being removed is meant to go down.
    pub fn observe(&mut self, node: &Arc<Node>, deleted: bool, now: Moment) -> bool {
        if node.metadata.is_older_than(&self.latest.metadata) {
            return false;
        }
        let failing = node.status.conditions.failing("Ready").filter(|_| !deleted && !node.metadata.is_deleting());
        let has_room = self.outages.len() < MAX_OUTAGES;
        match (self.outages.last_mut().filter(|last| last.until.is_none()), failing) {
            (Some(open), Some(condition)) => open.condition = condition.clone(),
            (Some(open), None) => open.until = Some(now),
            (None, Some(condition)) if has_room => {
                self.outages.push(NodeOutage { since: now, until: None, condition: condition.clone() });
            }
            (None, _) => return false,
        }
        self.latest = node.clone();
        true
    }
}
