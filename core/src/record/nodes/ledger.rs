//! Adds up, as time passes, what holds the nodes, and cuts it into the lines of the node log.

use std::collections::{BTreeMap, BTreeSet};

use internment::Intern;
use jiff::Timestamp;

use super::census::{self, Machine, NodeSetup};
use super::in_sight::{InSight, RunningSpace};
use super::log::{Holder, LongRun, NodeEntry, NodeGroup, NodeHour, NodeKind, PoolShape};
use crate::pool::warm::PlaceholderRule;
use crate::startup::Observation;

/// Unix time, or a length of time, in milliseconds.
type Millis = i64;

const MINUTE: Millis = 60_000;
const HOUR: Millis = 60 * MINUTE;
/// A Space that has run for less cannot have been left on overnight.
const LONG: Millis = 12 * HOUR;
/// Nothing was watched in a longer silence: the process was stopped, or its machine asleep.
const LONGEST_SILENCE: Millis = 30_000;
/// The least time between two counts, for each machine. It keeps a large cluster's from taking a core.
const REST_A_MACHINE: Millis = 2;

#[derive(Default)]
pub struct NodeLedger {
    cluster: Option<String>,
    in_sight: InSight,
    setup: NodeSetup,
    /// The line that is being added to. `None` while something is out of sight.
    line: Option<OpenLine>,
    closed: Vec<NodeEntry>,
    /// What each second adds.
    rates: Groups,
    shapes: Vec<PoolShape>,
    /// By the UID of a Space's pod: its line so far, and what each second adds to its time alone.
    runs: BTreeMap<String, (LongRun, f64)>,
    machines: BTreeMap<String, MachineHistory>,
    /// Those in which a Space, a probe or a placeholder has run.
    our_node_pools: BTreeSet<Intern<String>>,
    counted_at: Millis,
    sampled_at: Millis,
    /// Since the last count. Time stands still for the line until the next, which then holds from that change on.
    has_changed: bool,
    last_heard: Millis,
}

type Groups = BTreeMap<NodeKind, NodeGroup>;

struct OpenLine {
    from: Millis,
    to: Millis,
    groups: Groups,
    pools: Vec<PoolShape>,
}

#[derive(Default)]
struct MachineHistory {
    /// When it appeared, if we saw that and it has held nothing yet.
    waiting_since: Option<Millis>,
    is_counted: bool,
    is_for_a_probe: bool,
    pool: Option<Intern<String>>,
}

impl NodeLedger {
    /// `earlier` are an earlier watcher's last lines, which tell of pools and NodePools that have no node now.
    pub fn new(cluster: Option<String>, rule: PlaceholderRule, earlier: &[NodeEntry]) -> Self {
        let mut ledger = Self { cluster, in_sight: InSight::new(rule), ..Self::default() };
        for entry in earlier {
            if let NodeEntry::Hour(hour) = entry {
                ledger.our_node_pools.extend(hour.groups.iter().filter_map(|group| group.kind.node_pool));
                ledger.shapes.clone_from(&hour.pools);
            }
        }
        ledger
    }

    pub fn set_up(&mut self, setup: NodeSetup) {
        (self.setup, self.has_changed) = (setup, true);
    }

    pub fn is_counting(&self) -> bool {
        self.line.is_some()
    }

    /// By pool: the name of a node whose DaemonSets are to be read.
    pub fn sample_nodes(&self) -> Vec<(Intern<String>, String)> {
        let machines = census::machines(&self.in_sight, &self.setup.pools);
        census::smallest_nodes(&machines)
            .into_iter()
            .map(|(pool, (_, node))| (pool, node.metadata.name.clone()))
            .collect()
    }

    /// Those with a Space that has run for long, or will have within the hour.
    pub fn namespaces_of_long_runs(&self) -> BTreeSet<Intern<String>> {
        let is_nearly_long = |run: &&LongRun| self.last_heard - run.started_at.as_millisecond() >= LONG - HOUR;
        self.runs.values().map(|(run, _)| run).filter(is_nearly_long).map(|run| run.namespace).collect()
    }

    /// Whether what holds the nodes may have changed.
    pub fn observe(&mut self, seen: &Observation) -> bool {
        self.pass_time(seen.at);
        let has_changed = self.in_sight.observe(seen);
        if has_changed && !self.has_changed {
            self.add_until(self.last_heard);
            self.has_changed = true;
        }
        self.pass_time(seen.at);
        has_changed
    }

    /// Every observation before `now` must have been taken.
    pub fn pass_time(&mut self, now: Timestamp) {
        let now = now.as_millisecond().max(self.last_heard);
        if self.line.is_some() && (!self.in_sight.sees_all() || now - self.last_heard > LONGEST_SILENCE) {
            self.stop();
        }
        self.last_heard = now;
        if !self.in_sight.sees_all() {
            return;
        }
        let is_due = now - self.counted_at >= REST_A_MACHINE * self.machines.len() as Millis;
        if self.line.is_none() || (self.has_changed && is_due) {
            self.count();
        } else if now - self.sampled_at >= MINUTE {
            self.catch_up();
            self.count();
            self.sample();
        }
    }

    /// Ends every line.
    pub fn stop(&mut self) {
        self.catch_up();
        self.closed.extend(self.open_entries());
        (self.line, self.runs) = (None, BTreeMap::new());
    }

    /// The lines that have ended since the last call, and those that are still open, as far as they go.
    pub fn take_entries(&mut self) -> (Vec<NodeEntry>, Vec<NodeEntry>) {
        self.catch_up();
        (std::mem::take(&mut self.closed), self.open_entries())
    }

    fn catch_up(&mut self) {
        if self.has_changed && self.line.is_some() {
            self.count();
        }
        self.add_until(self.last_heard);
    }

    fn open_entries(&self) -> Vec<NodeEntry> {
        let hour = self.line.iter().filter(|line| line.from < line.to).map(|line| line.entry(&self.cluster));
        hour.chain(self.runs.values().filter_map(|(run, _)| entry_if_long(run))).collect()
    }

    fn add_until(&mut self, until: Millis) {
        while let Some(line) = self.line.as_mut().filter(|line| line.to < until) {
            let hour_ends = (line.from.div_euclid(HOUR) + 1) * HOUR;
            let to = until.min(hour_ends);
            let seconds = (to - std::mem::replace(&mut line.to, to)) as f64 / 1e3;
            for rate in self.rates.values() {
                let group = group_of(&mut line.groups, rate.kind);
                group.seconds.add(&rate.seconds, seconds);
                rate.teams.iter().for_each(|(team, share)| *group.teams.entry(*team).or_default() += share * seconds);
            }
            for (run, share) in self.runs.values_mut() {
                (run.to, run.alone_seconds) = (timestamp(to), run.alone_seconds + *share * seconds);
            }
            if to == hour_ends {
                self.closed.push(line.entry(&self.cluster));
                *line = OpenLine { from: to, to, groups: Groups::new(), pools: self.shapes.clone() };
            }
            if to % (24 * HOUR) == 0 {
                for (run, _) in self.runs.values_mut() {
                    let Some(entry) = entry_if_long(run) else { continue };
                    self.closed.push(entry);
                    (run.from, run.alone_seconds) = (run.to, 0.0);
                }
            }
        }
    }

    /// Notes each pool's size. A placeholder that is replaced at once would be noise, so this is once a minute.
    fn sample(&mut self) {
        self.sampled_at = self.last_heard;
        let Some(line) = &mut self.line else { return };
        for shape in &self.shapes {
            let place = line.pools.iter().position(|earlier| earlier.pool == shape.pool);
            // A pool has no shape until it has had a node.
            let so_far = || Vec::from_iter((line.from < line.to).then_some((0, 0)));
            let mut sizes = place.map_or_else(so_far, |place| line.pools.remove(place).sizes);
            sizes.extend(shape.sizes.iter().map(|(_, size)| (((line.to - line.from) / 1_000) as u16, *size)));
            sizes.dedup_by_key(|(_, size)| *size);
            line.pools.push(PoolShape { sizes, ..shape.clone() });
        }
    }

    /// Works out what each second adds, from the end of the line on.
    fn count(&mut self) {
        let (now, is_first) = (self.last_heard, self.line.is_none());
        (self.counted_at, self.has_changed) = (now, false);
        let line = self.line.get_or_insert(OpenLine { from: now, to: now, groups: Groups::new(), pools: Vec::new() });
        let at = timestamp(line.to);
        let mut machines = census::machines(&self.in_sight, &self.setup.pools);
        let has_karpenter = machines.iter().any(|machine| machine.kind.node_pool.is_some());
        self.our_node_pools.extend(machines.iter().filter(|it| it.is_in_our_use).filter_map(|it| it.kind.node_pool));
        let (mut histories, mut runs) = (std::mem::take(&mut self.machines), std::mem::take(&mut self.runs));
        self.rates.clear();
        for machine in &mut machines {
            let new = MachineHistory { waiting_since: (!is_first).then_some(line.to), ..MachineHistory::default() };
            let history =
                self.machines.entry(machine.id().into()).or_insert(histories.remove(machine.id()).unwrap_or(new));
            let is_cold = machine.kind.node_pool.is_some_and(|name| self.setup.cold_pools.contains(&*name));
            let is_ours = is_cold || can_take_spaces(machine, &self.our_node_pools, has_karpenter);
            let Some(holder) = history.take(machine, is_ours, is_cold, line) else { continue };
            let rate = group_of(&mut self.rates, machine.kind);
            rate.seconds[holder] += 1.0;
            let are_alone = is_kept_by_long_runs(machine, &self.setup, now);
            for &(uid, space, share) in &machine.spaces {
                *rate.teams.entry(space.namespace).or_default() += share;
                let earlier = runs.remove(uid).map(|(run, _)| run);
                let idle_shutdown = self.setup.idle_shutdowns.get(&(space.namespace, space.name.clone())).copied();
                let run = LongRun {
                    from: earlier.as_ref().map_or(at, |run| run.from),
                    to: at,
                    cluster: self.cluster.clone(),
                    namespace: space.namespace,
                    name: space.name.clone(),
                    template: space.template,
                    started_at: space.started_at.unwrap_or(at),
                    idle_shutdown: idle_shutdown.or(earlier.as_ref().and_then(|run| run.idle_shutdown)),
                    kind: machine.kind,
                    alone_seconds: earlier.map_or(0.0, |run| run.alone_seconds),
                };
                self.runs.insert(uid.into(), (run, if are_alone { share } else { 0.0 }));
            }
        }
        self.closed.extend(runs.values().filter_map(|(run, _)| entry_if_long(run)));
        self.shapes = census::shapes(&self.in_sight, &machines, &self.setup, &self.shapes);
        if is_first || line.pools.len() < self.shapes.len() {
            self.sample();
        }
    }
}

impl MachineHistory {
    /// What holds it now, or `None` if it is not counted. What this shows of its start is put right in the `line`.
    fn take(&mut self, machine: &mut Machine, is_ours: bool, is_cold: bool, line: &mut OpenLine) -> Option<Holder> {
        // A node on its way out no longer looks like its pool's.
        let is_leaving = machine.node.is_none_or(|node| !node.takes_pods());
        self.pool = self.pool.filter(|_| is_leaving).or(machine.kind.pool).or(self.pool);
        machine.kind.pool = self.pool;
        let waited = self.waiting_since.map_or(0.0, |since| (line.to - since.max(line.from)) as f64 / 1e3);
        let was_waiting = self.waiting_since.take_if(|_| machine.holder != Holder::Empty).is_some();
        if !(self.is_counted || is_ours && machine.is_launched()) {
            return None;
        }
        let seconds = &mut group_of(&mut line.groups, machine.kind).seconds;
        if !std::mem::replace(&mut self.is_counted, true) {
            self.is_for_a_probe = is_cold;
            seconds[if is_cold { Holder::Probes } else { Holder::Empty }] += waited;
        }
        if was_waiting && machine.holder == Holder::Probes && !std::mem::replace(&mut self.is_for_a_probe, true) {
            let moved = waited.min(seconds.empty);
            (seconds.empty, seconds.probes) = (seconds.empty - moved, seconds.probes + moved);
        }
        self.is_for_a_probe &= machine.holder >= Holder::Probes;
        Some(if self.is_for_a_probe { Holder::Probes } else { machine.holder })
    }
}

impl OpenLine {
    fn entry(&self, cluster: &Option<String>) -> NodeEntry {
        let rounded = |group: &NodeGroup| NodeGroup {
            kind: group.kind,
            seconds: group.seconds.map(to_the_millisecond),
            teams: group.teams.iter().map(|(team, seconds)| (*team, to_the_millisecond(*seconds))).collect(),
        };
        NodeEntry::Hour(NodeHour {
            from: timestamp(self.from),
            to: timestamp(self.to),
            cluster: cluster.clone(),
            groups: self.groups.values().map(rounded).collect(),
            pools: self.pools.clone(),
        })
    }
}

fn can_take_spaces(machine: &Machine, our_node_pools: &BTreeSet<Intern<String>>, has_karpenter: bool) -> bool {
    machine.is_in_our_use
        || match machine.kind.node_pool {
            Some(name) => machine.kind.pool.is_some() || our_node_pools.contains(&name),
            // Beside Karpenter's, such a node is the system's until a Space uses it.
            None => machine.kind.pool.is_some() && !has_karpenter,
        }
}

/// Whether the node would go if its one Space, or all those that were left on, stopped.
fn is_kept_by_long_runs(machine: &Machine, setup: &NodeSetup, now: Millis) -> bool {
    let is_left_on = |space: &RunningSpace| {
        space.started_at.is_some_and(|at| now - at.as_millisecond() >= LONG)
            && setup.idle_shutdowns.get(&(space.namespace, space.name.clone())) != Some(&true)
    };
    !machine.is_needed_anyway
        && (machine.spaces.len() == 1 || machine.spaces.iter().all(|(_, space, _)| is_left_on(space)))
}

fn group_of(groups: &mut Groups, kind: NodeKind) -> &mut NodeGroup {
    groups.entry(kind).or_insert_with(|| NodeGroup { kind, ..NodeGroup::default() })
}

fn entry_if_long(run: &LongRun) -> Option<NodeEntry> {
    let is_long = run.to.as_millisecond() - run.started_at.as_millisecond() >= LONG && run.from < run.to;
    is_long.then(|| NodeEntry::LongRun(LongRun { alone_seconds: to_the_millisecond(run.alone_seconds), ..run.clone() }))
}

fn to_the_millisecond(seconds: f64) -> f64 {
    (seconds * 1e3).round() / 1e3
}

fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or_default()
}
