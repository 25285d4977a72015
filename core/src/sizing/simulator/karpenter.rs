//! Launches nodes for the pods that wait, and removes those that stay empty.

use std::cmp::Reverse;

use super::node::{SimulatedNode, ZoneSet, zone_set};
use super::scheduler::TO_THE_SCHEDULER;
use super::waiting::Need;
use super::{Cluster, Happening};
use crate::sizing::dimensions::Dimensions;
use crate::sizing::time::{self, Ms, SECOND};

/// Karpenter looks every 10 s and then checks its decision for 15 s. Until then a pod can still save the node.
const DECIDING: Ms = 20 * SECOND;

/// Room for every pending pod, on the nodes that are on their way.
pub struct Packing {
    bins: Vec<Bin>,
    placeholders: usize,
}

/// A node that is on its way, with what is planned for it.
struct Bin {
    free: Dimensions,
    zone: u8,
    repels_placeholders: bool,
}

impl Bin {
    fn takes(&self, pod: Dimensions, zones: ZoneSet) -> bool {
        pod.fits_in(self.free) && zones & (1 << self.zone) != 0
    }
}

impl Packing {
    /// Whether what is left over had room for it.
    fn add(&mut self, need: Need) -> bool {
        let bin = self.bins.iter_mut().rfind(|bin| bin.takes(need.size, zone_set(need.zone)));
        bin.map(|bin| bin.free = bin.free - need.size).is_some()
    }
}

impl Cluster<'_> {
    /// Launches nodes until every pending pod has one coming. Those that `arrived` are new since the last call.
    pub(super) fn provision(&mut self, arrived: &[usize]) {
        let placeholders = self.pending_placeholders();
        // Nodes that are launched together are Ready together, and the pods are packed once after the last.
        let is_amid_nodes = self.timers.peek() == Some(&Reverse((self.now, Happening::NodeReady)));
        if (self.waiting.is_empty() && placeholders == 0) || !self.may_launch() || is_amid_nodes {
            self.packing = None;
            return;
        }
        let requests = &self.load.requests;
        let still_holds = self.packing.as_mut().is_some_and(|packing| {
            packing.placeholders == placeholders && arrived.iter().all(|&new| packing.add(Need::of(&requests[new])))
        });
        if !still_holds {
            self.packing = Some(self.pack(placeholders));
        }
    }

    /// Packs the pending pods, largest first, onto the nodes that are on their way, and launches more for the rest.
    fn pack(&mut self, placeholders: usize) -> Packing {
        let mut bins: Vec<Bin> = self.launching.iter().map(|&node| self.empty_bin(self.nodes[node].zone)).collect();
        let lines: Vec<(Need, usize)> = self.waiting.lines().map(|(need, line)| (need, line.len())).collect();
        let (larger, smaller) = lines.split_at(lines.partition_point(|(need, _)| need.size >= self.pool.placeholder));
        larger.iter().for_each(|&(need, count)| self.pack_spaces(&mut bins, need, count));
        self.pack_placeholders(&mut bins, placeholders);
        smaller.iter().for_each(|&(need, count)| self.pack_spaces(&mut bins, need, count));
        Packing { bins, placeholders }
    }

    fn pack_spaces(&mut self, bins: &mut Vec<Bin>, need: Need, count: usize) {
        // A bin that refused one refuses its like.
        let mut index = 0;
        for _ in 0..count {
            index += bins[index..].iter().take_while(|bin| !bin.takes(need.size, zone_set(need.zone))).count();
            let Some(bin) = self.bin_or_launch(bins, index, need) else { return };
            bin.free = bin.free - need.size;
        }
    }

    fn pack_placeholders(&mut self, bins: &mut Vec<Bin>, count: usize) {
        let (size, mut by_zone, mut first) = (self.pool.placeholder, self.placeholders_by_zone, 0);
        for _ in 0..count {
            let refuses = |bin: &Bin, zones| bin.repels_placeholders || !bin.takes(size, zones);
            let zones = self.zones_open_to_placeholders(&by_zone);
            first += bins[first..].iter().take_while(|bin| refuses(bin, ZoneSet::MAX)).count();
            let index = first + bins[first..].iter().take_while(|bin| refuses(bin, zones)).count();
            let zone = self.model.spreads_over_zones.then_some(zones.trailing_zeros() as u8);
            let Some(bin) = self.bin_or_launch(bins, index, Need { size, zone }) else { return };
            bin.free = bin.free - size;
            bin.repels_placeholders = self.model.one_placeholder_a_node;
            by_zone[usize::from(bin.zone)] += 1;
        }
    }

    /// Past the last bin is a new node's, if one may be launched and would be of use.
    fn bin_or_launch<'b>(&mut self, bins: &'b mut Vec<Bin>, index: usize, need: Need) -> Option<&'b mut Bin> {
        if index == bins.len() && self.may_launch() && need.size.fits_in(self.model.node) {
            let zone = self.launch(need.zone);
            bins.push(self.empty_bin(zone));
        }
        bins.get_mut(index)
    }

    fn empty_bin(&self, zone: u8) -> Bin {
        Bin { free: self.model.node, zone, repels_placeholders: false }
    }

    pub(super) fn may_launch(&self) -> bool {
        self.model.max_nodes.is_none_or(|most| self.ready.count() + self.launching.len() < most)
    }

    /// Returns the node's zone.
    fn launch(&mut self, zone: Option<u8>) -> u8 {
        let (zone, ready_at) = (self.zone_or_next(zone), self.now + self.model.times.launch);
        self.launching.push_back(self.nodes.len());
        self.nodes.push(SimulatedNode::new(self.model.node, zone, self.now, ready_at));
        self.timers.push(Reverse((ready_at, Happening::NodeReady)));
        zone
    }

    /// A node that was there before we looked.
    pub(super) fn add_ready_node(&mut self, zone: Option<u8>) -> usize {
        let node = SimulatedNode::new(self.model.node, self.zone_or_next(zone), self.now, self.now - TO_THE_SCHEDULER);
        let index = self.nodes.len();
        self.nodes.push(SimulatedNode { pulled_at: Some(self.now), ..node });
        self.join(index);
        index
    }

    fn join(&mut self, node: usize) {
        self.nodes[node].turn = self.nodes.len() - self.launching.len();
        self.nodes[node].slot = self.ready.add(node);
        self.packing = None;
        self.offer_more_room(node);
    }

    fn zone_or_next(&self, zone: Option<u8>) -> u8 {
        zone.unwrap_or((self.nodes.len() % usize::from(self.model.zones.max(1))) as u8)
    }

    pub(super) fn node_is_ready(&mut self) {
        if let Some(node) = self.launching.pop_front() {
            self.join(node);
        }
    }

    pub(super) fn consolidate_if_empty(&mut self, node: usize) {
        let Some(after) = self.model.consolidate_after.filter(|_| self.nodes[node].pods == 0) else { return };
        let due = self.now + after;
        let allowed = time::holding(&self.model.empty_nodes_held, due).map_or(due, |held| held.end);
        let goes_at = allowed.saturating_add(self.deciding());
        self.nodes[node].goes_at = Some(goes_at);
        self.timers.push(Reverse((goes_at, Happening::Consolidate(node))));
    }

    pub(super) fn consolidate(&mut self, node: usize) {
        if self.nodes[node].goes_at.take_if(|at| *at == self.now).is_some() {
            self.nodes[node].life.end = self.now + self.model.times.terminate - self.deciding();
            self.ready.remove(self.nodes[node].slot);
            self.packing = None;
        }
    }

    fn deciding(&self) -> Ms {
        self.model.times.terminate.min(DECIDING)
    }
}
