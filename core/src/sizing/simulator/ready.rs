//! The nodes that are Ready, in a tree that finds the emptiest one with room without a look at each.

use super::node::{SimulatedNode, ZoneSet};
use crate::sizing::dimensions::Dimensions;

/// The amounts of a [`Dimensions`] that the tree sums up. A pod that does not fit by these does not fit at all.
#[derive(Clone, Copy, PartialEq)]
pub struct SummedAmounts([i64; 4]);

impl SummedAmounts {
    const NONE: Self = Self([-1; 4]);

    pub fn of(size: Dimensions) -> Self {
        Self([size.millicpus, size.bytes, size.accelerators(), size.pods])
    }

    pub fn fit_in(&self, room: &Self) -> bool {
        let ([a, b, c, d], [w, x, y, z]) = (self.0, room.0);
        a <= w && b <= x && c <= y && d <= z
    }

    fn max(&self, other: &Self) -> Self {
        let ([a, b, c, d], [w, x, y, z]) = (self.0, other.0);
        Self([a.max(w), b.max(x), c.max(y), d.max(z)])
    }
}

/// The best that any node of a branch offers. Each figure may be another node's.
#[derive(Clone, Copy, PartialEq)]
pub struct Offer {
    /// The least fullness. Of equal nodes the one that was Ready first wins.
    rank: (i64, usize),
    pub free: SummedAmounts,
    /// Of the nodes that have placeholders.
    pub after_evicting: SummedAmounts,
    pub zones: ZoneSet,
    /// The zones of the nodes that would take another placeholder.
    pub for_placeholders: ZoneSet,
}

impl Offer {
    const NONE: Self = Self {
        rank: (i64::MAX, 0),
        free: SummedAmounts::NONE,
        after_evicting: SummedAmounts::NONE,
        zones: 0,
        for_placeholders: 0,
    };

    pub fn of(node: &SimulatedNode, placeholder: Dimensions, takes_placeholder: bool) -> Self {
        let (free, freed) = (SummedAmounts::of(node.free), SummedAmounts::of(placeholder));
        let after_evicting =
            || SummedAmounts(std::array::from_fn(|of| free.0[of] + freed.0[of] * node.placeholders as i64));
        Self {
            rank: (node.fullness, node.turn),
            free,
            after_evicting: if node.placeholders > 0 { after_evicting() } else { SummedAmounts::NONE },
            zones: 1 << node.zone,
            for_placeholders: ZoneSet::from(takes_placeholder) << node.zone,
        }
    }

    fn best(&self, other: &Self) -> Self {
        Self {
            rank: self.rank.min(other.rank),
            free: self.free.max(&other.free),
            after_evicting: self.after_evicting.max(&other.after_evicting),
            zones: self.zones | other.zones,
            for_placeholders: self.for_placeholders | other.for_placeholders,
        }
    }
}

pub struct ReadyNodes {
    /// The root is at 1, and the children of `n` at `2n` and `2n + 1`. The second half is the slots' own.
    tree: Vec<Offer>,
    /// The node in each slot.
    slots: Vec<usize>,
    vacant: Vec<usize>,
}

impl ReadyNodes {
    pub fn new() -> Self {
        Self { tree: vec![Offer::NONE; 2], slots: vec![0], vacant: vec![0] }
    }

    pub fn count(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    /// Returns its slot, which offers nothing until it is [set](Self::set).
    pub fn add(&mut self, node: usize) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| self.grow());
        self.slots[slot] = node;
        slot
    }

    /// Returns the first of the new slots.
    fn grow(&mut self) -> usize {
        let width = self.slots.len();
        let old = std::mem::replace(&mut self.tree, vec![Offer::NONE; 4 * width]);
        self.slots.resize(2 * width, 0);
        self.vacant.extend((width + 1..2 * width).rev());
        old[width..].iter().enumerate().for_each(|(slot, offer)| self.set(slot, *offer));
        width
    }

    pub fn remove(&mut self, slot: usize) {
        self.set(slot, Offer::NONE);
        self.vacant.push(slot);
    }

    pub fn set(&mut self, slot: usize, mut offer: Offer) {
        let mut at = self.slots.len() + slot;
        while at > 0 && self.tree[at] != offer {
            self.tree[at] = offer;
            offer = offer.best(&self.tree[at ^ 1]);
            at /= 2;
        }
    }

    /// Of the nodes that `suits` takes. `may_suit` must hold for each branch that has one.
    pub fn emptiest(&self, may_suit: impl Fn(&Offer) -> bool, suits: impl Fn(usize) -> bool) -> Option<usize> {
        let mut best = (Offer::NONE.rank, None);
        self.search(1, &may_suit, &suits, &mut best);
        best.1
    }

    fn search(
        &self,
        at: usize,
        may_suit: &impl Fn(&Offer) -> bool,
        suits: &impl Fn(usize) -> bool,
        best: &mut ((i64, usize), Option<usize>),
    ) {
        let offer = &self.tree[at];
        if offer.rank >= best.0 || !may_suit(offer) {
            return;
        }
        match at.checked_sub(self.slots.len()).map(|slot| self.slots[slot]) {
            Some(node) if suits(node) => *best = (offer.rank, Some(node)),
            Some(_) => {}
            None => {
                let emptier = 2 * at + usize::from(self.tree[2 * at].rank != offer.rank);
                self.search(emptier, may_suit, suits, best);
                self.search(emptier ^ 1, may_suit, suits, best);
            }
        }
    }

    /// The best of all the nodes.
    pub fn offer(&self) -> &Offer {
        &self.tree[1]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_finds_the_node_that_a_look_at_each_would(steps in prop::collection::vec((0..40_usize, 0..5_i64, [0..9_i64, 0..9]), 1..200)) {
            let size = |[millicpus, bytes]: [i64; 2]| Dimensions { millicpus, bytes, ..Dimensions::default() };
            let (mut ready, mut nodes) = (ReadyNodes::new(), std::collections::BTreeMap::<usize, SimulatedNode>::new());
            for (index, fullness, amounts) in steps {
                let slot = nodes.remove(&index).map_or_else(|| ready.add(index), |node| node.slot);
                let node = SimulatedNode { slot, fullness, turn: index, ..SimulatedNode::new(size(amounts), 0, 0, 0) };
                if fullness == 4 {
                    ready.remove(slot);
                } else {
                    ready.set(slot, Offer::of(&node, Dimensions::default(), false));
                    nodes.insert(index, node);
                }
                let pod = size([amounts[1], amounts[0]]);
                let fits = |index: usize| pod.fits_in(nodes[&index].free);
                let found = ready.emptiest(|offer| SummedAmounts::of(pod).fit_in(&offer.free), fits);
                let expected = nodes.keys().copied().filter(|&index| fits(index)).min_by_key(|index| nodes[index].fullness);
                prop_assert_eq!((found, ready.count()), (expected, nodes.len()));
            }
        }
    }
}
