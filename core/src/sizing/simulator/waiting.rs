//! The Spaces that have no node. Equal ones wait in one line, so that one refusal answers for them all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::sizing::dimensions::Dimensions;
use crate::sizing::history::SpaceRequest;

/// What a pod needs of a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub size: Dimensions,
    pub zone: Option<u8>,
}

impl Need {
    pub fn of(request: &SpaceRequest) -> Self {
        Self { size: request.size, zone: request.zone }
    }
}

/// No line is empty.
#[derive(Default)]
pub struct WaitingPods(BTreeMap<Reverse<Need>, BTreeSet<usize>>);

impl WaitingPods {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, need: Need, session: usize) {
        self.0.entry(Reverse(need)).or_default().insert(session);
    }

    /// Whether it was there.
    pub fn remove(&mut self, need: Need, session: usize) -> bool {
        let Some(line) = self.0.get_mut(&Reverse(need)) else { return false };
        let was_there = line.remove(&session);
        if line.is_empty() {
            self.0.remove(&Reverse(need));
        }
        was_there
    }

    pub fn oldest(&self, need: Need) -> Option<usize> {
        self.0.get(&Reverse(need))?.first().copied()
    }

    /// The largest need first, and in each line the oldest session.
    pub fn lines(&self) -> impl Iterator<Item = (Need, &BTreeSet<usize>)> {
        self.0.iter().map(|(need, line)| (need.0, line))
    }
}
