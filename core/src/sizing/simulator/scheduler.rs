//! Where a Space goes: the emptiest node with room, or else in place of placeholders.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::node::{SimulatedNode, zone_set};
use super::ready::{Offer, SummedAmounts};
use super::waiting::Need;
use super::{Cluster, Placed, ReplayOutcome};
use crate::sizing::dimensions::Dimensions;
use crate::sizing::time::Ms;

/// The operator and Kueue take about this long to hand a Space's pod to the scheduler. Every pod is late by as much,
/// so it matters only where a node's time is held against a request's.
pub(super) const TO_THE_SCHEDULER: Ms = 300;

impl Cluster<'_> {
    /// The oldest first. Once one is refused, so is the rest of its line.
    pub(super) fn schedule_waiting(&mut self) {
        let offer = self.ready.offer();
        let may_fit = |need: Need| {
            [&offer.free, &offer.after_evicting].iter().any(|room| SummedAmounts::of(need.size).fit_in(room))
        };
        let lines = self.waiting.lines().filter(|&(need, _)| may_fit(need));
        let mut firsts: BinaryHeap<_> = lines.filter_map(|(_, line)| line.first().copied().map(Reverse)).collect();
        while let Some(Reverse(session)) = firsts.pop() {
            if self.schedule(session) {
                let need = self.need_of(session);
                self.waiting.remove(need, session);
                firsts.extend(self.waiting.oldest(need).map(Reverse));
            }
        }
    }

    /// False if it must wait.
    pub(super) fn schedule(&mut self, session: usize) -> bool {
        let request = self.load.requests[session];
        let times = self.model.times;
        let (node, takes) = match self.emptiest(Need::of(&request)) {
            Some(node) => (node, times.warm_start),
            None => match self.preempt(request.size, request.zone) {
                Some(node) => (node, times.preempt_start),
                None => return false,
            },
        };
        let pulled_at = self.bind(node, request.size);
        let is_over = request.end <= self.now;
        let was_ready = !is_over && self.nodes[node].ready_at + TO_THE_SCHEDULER <= request.start;
        self.outcomes[session] = ReplayOutcome {
            placed: if was_ready { Placed::Warm } else { Placed::Cold },
            wait: (self.now + takes).max(pulled_at + times.warm_start) - request.start,
        };
        // One whose end came while it waited is counted with the wait that it would have had, and leaves.
        if is_over {
            self.unbind(node, request.size);
        } else {
            self.node_of[session] = Some(node);
        }
        true
    }

    /// A session that began unseen is running somewhere, whatever the simulated pool would have done with it.
    pub(super) fn adopt(&mut self, session: usize) {
        let request = self.load.requests[session];
        if request.size.fits_in(self.model.node) {
            let found = self.emptiest(Need::of(&request));
            let node = found.unwrap_or_else(|| self.add_ready_node(request.zone));
            self.bind(node, request.size);
            self.node_of[session] = Some(node);
        }
    }

    pub(super) fn end(&mut self, session: usize) {
        let request = self.load.requests[session];
        if let Some(node) = self.node_of[session].take() {
            self.unbind(node, request.size);
        } else if self.launching.is_empty() && self.waiting.remove(Need::of(&request), session) {
            self.outcomes[session].wait = request.end - request.start;
        }
    }

    fn emptiest(&self, need: Need) -> Option<usize> {
        let (amounts, zones) = (SummedAmounts::of(need.size), zone_set(need.zone));
        let may_suit = |offer: &Offer| amounts.fit_in(&offer.free) && offer.zones & zones != 0;
        self.ready.emptiest(may_suit, |node| need.size.fits_in(self.nodes[node].free))
    }

    /// The scheduler picks the node with the fewest victims, and then the one whose victim is the youngest.
    fn preempt(&mut self, pod: Dimensions, zone: Option<u8>) -> Option<usize> {
        if !SummedAmounts::of(pod).fit_in(&self.ready.offer().after_evicting) {
            return None;
        }
        let victims = |node: &SimulatedNode| {
            let freed = std::iter::successors(Some(node.free), |&room| Some(room + self.pool.placeholder));
            freed.take(node.placeholders + 1).position(|room| pod.fits_in(room))
        };
        let held = self.placeholders.iter().rev().copied().filter(|&node| self.nodes[node].is_in(zone));
        let candidates = held.filter_map(|node| Some((node, victims(&self.nodes[node])?)));
        let fewest = || candidates.clone().min_by_key(|&(_, victims)| victims);
        let has_one_a_node = self.model.one_placeholder_a_node;
        let (node, victims) = if has_one_a_node { candidates.clone().next() } else { fewest() }?;
        (0..victims).for_each(|_| self.remove_placeholder(node));
        Some(node)
    }

    /// Returns when the node has the image.
    pub(super) fn bind(&mut self, node: usize, pod: Dimensions) -> Ms {
        self.nodes[node].add(pod, self.model.node);
        self.update_offer(node);
        *self.nodes[node].pulled_at.get_or_insert(self.now + self.model.times.pull)
    }

    pub(super) fn unbind(&mut self, node: usize, pod: Dimensions) {
        self.nodes[node].remove(pod, self.model.node);
        self.offer_more_room(node);
    }

    /// A pod has left the node, or it is new.
    pub(super) fn offer_more_room(&mut self, node: usize) {
        self.has_more_room = true;
        self.update_offer(node);
        self.consolidate_if_empty(node);
    }

    fn update_offer(&mut self, node: usize) {
        let (node, placeholder) = (&self.nodes[node], self.pool.placeholder);
        let repels = self.model.one_placeholder_a_node && node.placeholders > 0;
        self.ready.set(node.slot, Offer::of(node, placeholder, !repels && placeholder.fits_in(node.free)));
    }
}
