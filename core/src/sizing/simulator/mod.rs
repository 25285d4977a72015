//! Plays sessions against a pool, as the scheduler and Karpenter would. The same input gives the same output.

mod karpenter;
mod node;
mod placeholders;
mod ready;
mod scheduler;
mod waiting;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use karpenter::Packing;
use node::SimulatedNode;
use ready::ReadyNodes;
use waiting::{Need, WaitingPods};

use super::history::ZoneNumbers;
use super::model::{Model, Pool};
use super::sessions::SortedSessions;
use super::time::{Ms, Stretch};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Placed {
    /// On a node that was Ready at the request.
    Warm,
    Cold,
    /// The NodePool's limit left it no node until its end.
    #[default]
    Never,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ReplayOutcome {
    pub placed: Placed,
    /// Until it was Available, or else until its end.
    pub wait: Ms,
}

impl ReplayOutcome {
    pub fn is_within(self, target: Ms) -> bool {
        self.placed != Placed::Never && self.wait <= target
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Replay {
    /// One for each request of the load.
    pub outcomes: Vec<ReplayOutcome>,
    /// Each node from its launch until it is gone.
    pub nodes: Vec<Stretch>,
}

/// Begins with the pool warm.
pub fn replay(load: &SortedSessions, model: &Model, pool: &Pool) -> Replay {
    let mut cluster = Cluster::new(load, model, pool);
    cluster.play();
    Replay { outcomes: cluster.outcomes, nodes: cluster.nodes.into_iter().map(|node| node.life).collect() }
}

/// Events of the same moment happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    Resize(usize),
    NodeReady,
    End(usize),
    Start(usize),
    Consolidate(usize),
}

/// Sessions and nodes are named by their places in `load.requests` and `nodes`.
struct Cluster<'a> {
    load: &'a SortedSessions,
    model: &'a Model,
    pool: &'a Pool,
    now: Ms,
    /// Every node that there has been.
    nodes: Vec<SimulatedNode>,
    ready: ReadyNodes,
    /// The first is the next to be Ready.
    launching: VecDeque<usize>,
    timers: BinaryHeap<Reverse<(Ms, Happening)>>,
    /// Sessions that the scheduler has yet to look at, the oldest first.
    arrived: Vec<usize>,
    waiting: WaitingPods,
    /// Since the waiting sessions were last tried.
    has_more_room: bool,
    /// `None` if the pending pods must be packed afresh.
    packing: Option<Packing>,
    node_of: Vec<Option<usize>>,
    /// The node of each placeholder that has one, the oldest first.
    placeholders: Vec<usize>,
    placeholders_by_zone: [usize; ZoneNumbers::MOST as usize],
    wanted: usize,
    outcomes: Vec<ReplayOutcome>,
}

impl<'a> Cluster<'a> {
    fn new(load: &'a SortedSessions, model: &'a Model, pool: &'a Pool) -> Self {
        let resizes = pool.changes(&load.during).into_iter().map(|(at, count)| Reverse((at, Happening::Resize(count))));
        Self {
            load,
            model,
            pool,
            now: load.during.start,
            nodes: Vec::new(),
            ready: ReadyNodes::new(),
            launching: VecDeque::new(),
            timers: resizes.collect(),
            arrived: Vec::new(),
            waiting: WaitingPods::default(),
            has_more_room: false,
            packing: None,
            node_of: vec![None; load.requests.len()],
            placeholders: Vec::new(),
            placeholders_by_zone: Default::default(),
            wanted: pool.count_at(load.during.start),
            outcomes: vec![ReplayOutcome::default(); load.requests.len()],
        }
    }

    fn play(&mut self) {
        let load = self.load;
        let (running, later): (Vec<usize>, Vec<usize>) = (0..load.requests.len())
            .partition(|&session| load.requests[session].already_running && load.requests[session].start == self.now);
        self.begin_warm(&running);
        let mut starts =
            later.into_iter().map(|session| (load.requests[session].start, Happening::Start(session))).peekable();
        let mut ends =
            load.by_end.iter().map(|&session| (load.requests[session].end, Happening::End(session))).peekable();
        loop {
            let timer = self.timers.peek().map(|Reverse(timer)| timer);
            let Some(&(at, event)) = [starts.peek(), ends.peek(), timer].into_iter().flatten().min() else { return };
            // A start that still waits at the end is followed to its node, unless none is coming.
            if at >= load.during.end && (self.waiting.is_empty() || self.launching.is_empty()) {
                return self.give_up_waiting();
            }
            match event {
                Happening::Start(_) => starts.next(),
                Happening::End(_) => ends.next(),
                _ => self.timers.pop().map(|Reverse(timer)| timer),
            };
            self.now = at;
            self.handle(event);
            // Starts of one moment are one batch for Karpenter.
            if !matches!(event, Happening::Start(_)) || starts.peek().is_none_or(|&(next, _)| next > at) {
                self.settle();
            }
        }
    }

    fn begin_warm(&mut self, running: &[usize]) {
        let own_nodes = if self.model.one_placeholder_a_node { self.wanted } else { 0 };
        while self.ready.count() < own_nodes && self.may_launch() {
            self.add_ready_node(None);
        }
        running.iter().for_each(|&session| self.adopt(session));
        self.place_placeholders();
        while self.placeholders.len() < self.wanted
            && self.may_launch()
            && self.pool.placeholder.fits_in(self.model.node)
        {
            self.add_ready_node(None);
            self.place_placeholders();
        }
    }

    fn handle(&mut self, event: Happening) {
        match event {
            Happening::Resize(count) => self.wanted = count,
            Happening::NodeReady => self.node_is_ready(),
            Happening::End(session) => self.end(session),
            Happening::Start(session) if self.load.requests[session].already_running => self.adopt(session),
            Happening::Start(session) => self.arrived.push(session),
            Happening::Consolidate(node) => self.consolidate(node),
        }
    }

    /// Spaces have the higher priority, so they choose first.
    fn settle(&mut self) {
        self.scale_down();
        if std::mem::take(&mut self.has_more_room) {
            self.schedule_waiting();
        }
        let mut arrived = std::mem::take(&mut self.arrived);
        arrived.retain(|&session| !self.schedule(session));
        arrived.iter().for_each(|&session| self.waiting.add(self.need_of(session), session));
        self.place_placeholders();
        self.provision(&arrived);
        arrived.clear();
        self.arrived = arrived;
    }

    fn need_of(&self, session: usize) -> Need {
        Need::of(&self.load.requests[session])
    }

    fn give_up_waiting(&mut self) {
        for &session in self.waiting.lines().flat_map(|(_, line)| line) {
            self.outcomes[session].wait = self.now.max(self.load.during.end) - self.load.requests[session].start;
        }
    }
}
