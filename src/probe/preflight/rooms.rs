//! The room on the ready nodes. Their pods are read only as far as a gate needs them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use canary_core::objects::{Node, Resources};
use canary_core::pool::room::{Load, Loads, Room};
use canary_core::pool::space_pod::SpacePod;
use canary_core::pool::warm::held_node;
use canary_core::seen::{Seen, Unread};
use canary_core::startup::{Feed, Snapshot};

use crate::cluster::{Api, ApiError, read, seen};

pub struct Rooms<'a> {
    api: &'a Api,
    cluster: &'a Snapshot,
    /// Likeliest first: those that the Space may use, the warm ones, the newest.
    pub nodes: Vec<&'a Node>,
    loads: Loads,
    /// Why pods or nodes are out of sight.
    unread: Option<Unread>,
}

impl<'a> Rooms<'a> {
    pub fn new(api: &'a Api, cluster: &'a Snapshot, pod: &SpacePod) -> Self {
        let held: BTreeSet<&str> = cluster.placeholders().filter_map(held_node).collect();
        let mut nodes: Vec<&Node> = cluster.nodes().filter(|node| node.takes_pods()).collect();
        nodes.sort_by_cached_key(|node| {
            let meta = &node.metadata;
            Reverse((pod.placement().allows(node), held.contains(meta.name.as_str()), meta.creation_timestamp))
        });
        Self { api, cluster, nodes, loads: Loads::new(), unread: blind_to_nodes(cluster) }
    }

    /// Also those that take no pods for the moment.
    pub fn all_nodes(&self) -> Seen<Vec<&'a Node>> {
        blind_to_nodes(self.cluster).map_or_else(|| Ok(self.cluster.nodes().collect()), Err)
    }

    /// One node nearly always settles a question.
    pub async fn read_likeliest(&mut self) -> Result<(), ApiError> {
        let first = Vec::from_iter(self.nodes.first().copied());
        self.read(&first).await
    }

    pub async fn read_all(&mut self) -> Result<(), ApiError> {
        self.read(&self.nodes.clone()).await
    }

    pub async fn read(&mut self, nodes: &[&Node]) -> Result<(), ApiError> {
        let names = nodes.iter().map(|node| node.metadata.name.as_str());
        let new: Vec<&str> = names.filter(|name| !self.loads.contains_key(*name)).collect();
        if self.unread.is_none() {
            match seen(read::loads(self.api, &new, self.cluster.rule()).await)? {
                Ok(loads) => self.loads.extend(loads),
                Err(unread) => self.unread = Some(unread),
            }
        }
        Ok(())
    }

    /// Whether the pod fits on no node as it is, and so evicts a placeholder or waits for a new node.
    pub async fn lack_free_room(&mut self, pod: &SpacePod) -> Result<bool, ApiError> {
        if self.total(pod).free == 0 {
            self.read_all().await?;
        }
        Ok(!self.cluster.is_blind(Feed::Nodes) && self.total(pod).free == 0)
    }

    /// The nodes that the pod may use, but for those that are known to be full.
    pub fn with_free_room_first(&self, pod: &SpacePod) -> Vec<&'a Node> {
        let need = pod.worst_requests();
        let mut usable = Vec::from_iter(self.nodes.iter().copied().filter(|node| pod.placement().allows(node)));
        usable.retain(|node| self.on(node, &need).free > 0);
        usable.sort_by_key(|node| !self.loads.contains_key(&node.metadata.name));
        usable
    }

    /// Of the nodes that were read.
    pub fn loads(&self) -> Seen<&Loads> {
        self.unread.clone().map_or(Ok(&self.loads), Err)
    }

    /// If its pods were not read, only its placeholders are known to take room.
    pub fn load(&self, node: &Node) -> Load {
        self.loads.get(&node.metadata.name).cloned().unwrap_or_else(|| {
            let mut load = Load::default();
            for placeholder in self.cluster.placeholders_on(&node.metadata.name) {
                load.add(placeholder, self.cluster.rule());
            }
            load
        })
    }

    pub fn on(&self, node: &Node, need: &Resources) -> Room {
        Room::on(node, &self.load(node), need)
    }

    /// On the nodes that were read, or on all if none may be.
    pub fn total(&self, pod: &SpacePod) -> Room {
        let need = pod.worst_requests();
        let is_counted = |node: &Node| self.unread.is_some() || self.loads.contains_key(&node.metadata.name);
        let usable = self.nodes.iter().filter(|node| is_counted(node) && pod.placement().allows(node));
        usable.map(|node| self.on(node, &need)).sum()
    }
}

fn blind_to_nodes(cluster: &Snapshot) -> Option<Unread> {
    cluster.is_blind(Feed::Nodes).then(|| Unread("may not list and watch nodes".into()))
}
