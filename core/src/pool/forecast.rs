//! How many more Spaces can start now, and by which path. `doctor` and `drill` both say so from here.

use std::collections::BTreeSet;

use super::room::{Load, Room};
use super::space_pod::SpacePod;
use super::team_queue::TeamQueue;
use super::topology::TopologyRoom;
use super::warm::held_node;
use crate::objects::{Node, Pod};

/// In the order in which the scheduler runs out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Capacity {
    /// Spaces that fit beside a placeholder.
    pub coexist: usize,
    /// Spaces that fit on ready nodes that hold no placeholder.
    pub spare: usize,
    /// Further Spaces that fit once placeholders are evicted.
    pub preempt: usize,
}

impl Capacity {
    /// `priority` is the pod's with the scheduler, and `team` its queue if it has one.
    pub fn of(
        pod: &SpacePod,
        room: &TopologyRoom,
        placeholders: &[&Pod],
        priority: i64,
        team: Option<&TeamQueue>,
    ) -> Self {
        let held: BTreeSet<&str> = placeholders.iter().filter_map(|pod| held_node(pod)).collect();
        let is_held = |node: &Node| held.contains(node.metadata.name.as_str());
        if let Some(team) = team.filter(|team| team.uses_topology()) {
            let (coexist, spare) = (room.spaces(team, is_held), room.spaces(team, |node| !is_held(node)));
            return Self { coexist, spare, preempt: 0 };
        }
        let standing = placeholders.iter().filter(|pod| pod.spec.priority.is_some_and(|theirs| theirs >= priority));
        let unyielding: BTreeSet<&str> = standing.filter_map(|pod| held_node(pod)).collect();
        let (need, idle) = (pod.requests(), Load::default());
        let mut capacity = Self::default();
        let usable =
            Vec::from_iter(room.nodes.iter().copied().filter(|node| node.takes_pods() && pod.placement().allows(node)));
        for node in &usable {
            let on_node = Room::on(node, room.loads.get(&node.metadata.name).unwrap_or(&idle), &need);
            if is_held(node) {
                capacity.coexist += on_node.free;
            } else {
                capacity.spare += on_node.free;
            }
            if !unyielding.contains(node.metadata.name.as_str()) {
                capacity.preempt += on_node.by_eviction;
            }
        }
        // Once their flavor's quota is used, Spaces go to other nodes whatever room these have.
        capacity.up_to(team.map_or(usize::MAX, |team| team.room_on(&usable)))
    }

    /// What is left of it if only `most` Spaces come, or are admitted.
    pub fn up_to(self, most: usize) -> Self {
        let coexist = self.coexist.min(most);
        let spare = self.spare.min(most - coexist);
        Self { coexist, spare, preempt: self.preempt.min(most - coexist - spare) }
    }

    /// With nothing evicted.
    pub fn free(self) -> usize {
        self.coexist + self.spare
    }

    pub fn total(self) -> usize {
        self.free() + self.preempt
    }
}
