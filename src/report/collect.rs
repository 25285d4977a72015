//! Sorts results by cluster and probe, each of them once.

use std::collections::{BTreeMap, BTreeSet};

use canary_core::record::pool::PoolReading;
use canary_core::record::{IdeDelays, StartResult, Trigger, ms};
use canary_core::slo::facts::{NodeCount, PoolFacts, ProbeFacts, StartSummary};
use canary_core::slo::period::{Second, timestamp};
use canary_core::slo::{ReportFacts, ReportTerms};
use canary_core::startup::{Limits, Origin, Path};
use canary_core::text;

use super::names::JournalNames;
use super::series::{ProbeSeries, keep_top};
use super::users::UserSeries;
use crate::store::journal::SeenIds;

/// Enough names for a note that points out a misspelt --cluster.
const MOST_UNWANTED: usize = 10;

pub struct Collector<'a> {
    terms: &'a ReportTerms,
    seen: SeenIds,
    /// By id. They count only if no later watcher saw them end.
    unfinished: BTreeMap<String, StartResult>,
    pub results: u64,
    pub duplicates: u64,
    /// Over all clusters. A cluster that has only users counts as one.
    pub probes: usize,
    clusters: BTreeMap<String, ClusterSeries>,
    pub keep_latest: usize,
    latest: Vec<StartSummary>,
    /// The earliest and the latest probe that lay outside the period.
    outside: Option<(Second, Second)>,
    drills: usize,
    /// A few of the clusters that --cluster left out.
    unwanted: BTreeSet<String>,
    names: JournalNames,
    /// By cluster and pool: when something else resized it.
    rival_resizes: BTreeMap<(String, String), BTreeSet<jiff::Timestamp>>,
}

#[derive(Default)]
struct ClusterSeries {
    probes: BTreeMap<String, SeriesByTrigger>,
    users: UserSeries,
    ide_delays: IdeDelays,
    /// By pool.
    nodes: BTreeMap<String, Vec<NodeCount>>,
}

impl ClusterSeries {
    fn probe_count(&self) -> usize {
        self.probes.len().max(usize::from(!self.users.is_empty()))
    }
}

#[derive(Default)]
struct SeriesByTrigger {
    scheduled: ProbeSeries,
    manual: ProbeSeries,
    has_resumed: bool,
}

impl<'a> Collector<'a> {
    pub fn new(terms: &'a ReportTerms) -> Self {
        Self {
            terms,
            seen: SeenIds::default(),
            unfinished: BTreeMap::new(),
            results: 0,
            duplicates: 0,
            probes: 0,
            clusters: BTreeMap::new(),
            keep_latest: 0,
            latest: Vec::new(),
            outside: None,
            drills: 0,
            unwanted: BTreeSet::new(),
            names: JournalNames::default(),
            rival_resizes: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, result: &StartResult) {
        if result.is_unfinished() {
            self.unfinished.insert(result.id.clone(), result.clone());
        } else {
            self.count(result);
        }
    }

    pub fn add_reading(&mut self, reading: PoolReading) {
        let (cluster, at) = (reading.cluster.unwrap_or_default(), reading.at.as_second());
        let is_of_use = self.terms.wants(&cluster) && self.terms.period.contains(at);
        if let Some(at) = reading.rival_resize_at.filter(|at| is_of_use && self.terms.period.contains(at.as_second())) {
            self.rival_resizes.entry((cluster.clone(), reading.pool.clone())).or_default().insert(at);
        }
        if let Some(nodes) = reading.nodes.filter(|_| is_of_use) {
            let counts = self.clusters.entry(cluster).or_default().nodes.entry(reading.pool).or_default();
            counts.push(NodeCount { at, spread: 0, nodes: nodes as f64 });
        }
    }

    /// Counts the starts that no watcher finished. For when every journal is read.
    pub fn count_unfinished(&mut self) {
        let duplicates = self.duplicates;
        for result in std::mem::take(&mut self.unfinished).into_values() {
            self.count(&result);
        }
        self.duplicates = duplicates;
    }

    /// Results that the report has no use for are not remembered, and so take no memory.
    fn count(&mut self, result: &StartResult) {
        let cluster = result.cluster.as_deref().unwrap_or_default();
        let at = result.counted_at().as_second();
        let is_wanted = self.terms.wants(cluster);
        let is_of_use = is_wanted && self.terms.reach().contains(at);
        if is_of_use && !self.seen.insert(&result.id) {
            self.duplicates += 1;
            return;
        }
        self.results += 1;
        if !is_wanted && self.unwanted.len() < MOST_UNWANTED {
            self.unwanted.insert(cluster.into());
        }
        let (selection, namespace) = (&self.terms.selection, result.space.as_ref().map(|space| &*space.namespace));
        if is_wanted {
            self.names.add(result, selection);
        }
        let is_selected =
            selection.has_namespace(namespace) && selection.has_probe(result.probe.as_deref().unwrap_or_default());
        if is_wanted && is_selected && result.counts_as_origin() == Origin::Probe && !self.terms.period.contains(at) {
            self.outside = Some(self.outside.map_or((at, at), |(first, last)| (first.min(at), last.max(at))));
        }
        if !is_of_use {
            return;
        }
        match result.counts_as_origin() {
            // A skipped probe has no Space. It stays, since leaving it out would improve its probe's figures.
            Origin::Probe if namespace.is_none() || selection.has_namespace(namespace) => {
                self.add_probe(cluster, result);
            }
            Origin::User if selection.has_users_of(namespace) => self.add_user(cluster, result),
            Origin::Drill => self.drills += usize::from(self.terms.period.contains(at)),
            Origin::Probe | Origin::User | Origin::Unknown => {}
        }
    }

    fn add_probe(&mut self, cluster: &str, result: &StartResult) {
        let cluster = self.clusters.entry(cluster.into()).or_default();
        let probes_before = cluster.probe_count();
        cluster.ide_delays.add(result);
        let probe = cluster.probes.entry(result.probe.clone().unwrap_or_default()).or_default();
        probe.has_resumed |= result.resumed;
        match result.trigger {
            Trigger::Scheduled => probe.scheduled.add(result, self.terms),
            Trigger::Manual => probe.manual.add(result, self.terms),
        }
        self.probes += cluster.probe_count() - probes_before;
        keep_top(&mut self.latest, self.keep_latest, result, |kept| kept.started_at >= result.started_at);
    }

    fn add_user(&mut self, cluster: &str, result: &StartResult) {
        if !self.terms.counts(self.terms.period, result.ended_at().as_second()) {
            return;
        }
        let cluster = self.clusters.entry(cluster.into()).or_default();
        let probes_before = cluster.probe_count();
        cluster.users.add(result, &self.terms.named_promises);
        cluster.ide_delays.add(result);
        self.probes += cluster.probe_count() - probes_before;
    }

    pub fn finish(self) -> ReportFacts {
        let mut facts = ReportFacts { latest: self.latest, ..ReportFacts::default() };
        let mut any_in_period = false;
        let has_several = self.clusters.len() > 1;
        for (cluster, ClusterSeries { probes, users, ide_delays, nodes }) in self.clusters {
            let of_cluster =
                if has_several && !cluster.is_empty() { format!("{}: ", text::quote(&cluster)) } else { String::new() };
            facts.notes.extend(ide_delays.notes().into_iter().map(|note| format!("{of_cluster}{note}")));
            let mut target_ms = self.terms.users_target_ms;
            for (name, SeriesByTrigger { scheduled, manual, has_resumed }) in probes {
                any_in_period |= scheduled.in_period + manual.in_period > 0;
                let probe = match (scheduled.in_period, manual.in_period) {
                    (0, 1..) => manual.finish(),
                    // Nobody owes a manual probe, so one that ran only in another period is not missing.
                    (0, 0) if scheduled.is_empty() => continue,
                    (_, left_out) => ProbeFacts { manual_left_out: left_out, ..scheduled.finish() },
                };
                if probe.outcomes.first().is_some_and(|first| first.at >= self.terms.period.to) {
                    continue;
                }
                target_ms = target_ms.or(probe.good_within_ms.filter(|_| probe.intended == Some(Path::Coexist)));
                facts.probes.insert((cluster.clone(), name), ProbeFacts { has_resumed, ..probe });
            }
            let target_ms = target_ms.unwrap_or(ms(Limits::default_for(Path::Coexist).good_within));
            let changed = users.changed_target(self.terms);
            facts.notes.extend(changed.filter(|note| !facts.notes.contains(note)));
            facts.users.extend(users.by_kind(target_ms).map(|(kind, users)| ((cluster.clone(), kind), users)));
            facts.teams.extend(users.by_team(target_ms).map(|(name, team)| ((cluster.clone(), name), team)));
            if self.terms.selection.is_everything() {
                let pools = pools(nodes, &users, self.terms, &mut facts.notes);
                facts.pools.extend(pools.into_iter().map(|(name, pool)| ((cluster.clone(), name), pool)));
            }
            facts.promises.extend((!users.is_empty()).then(|| (cluster, users.by_promise(target_ms))));
        }
        if let Some((first, last)) = self.outside.filter(|_| !any_in_period) {
            let (first, last) = (timestamp(first), timestamp(last));
            facts.notes.push(format!("The journal has probes outside the period, between {first} and {last}."));
        }
        if !any_in_period && !self.unwanted.is_empty() {
            let names: Vec<_> = self
                .unwanted
                .iter()
                .map(|name| if name.is_empty() { "one with no name".into() } else { text::quote(name) })
                .collect();
            facts.notes.push(format!("The journal has other clusters: {}.", names.join(", ")));
        }
        for ((cluster, pool), times) in self.rival_resizes.iter().filter(|_| self.terms.selection.is_everything()) {
            let place = if cluster.is_empty() { String::new() } else { format!(" in {}", text::quote(cluster)) };
            facts.notes.push(format!(
                "Something else resized {} {}{place}, so the pool was not always what its plan wanted.",
                text::quote(pool),
                text::count(times.len(), "time")
            ));
        }
        facts.notes.extend(self.names.notes(&self.terms.selection));
        if self.drills > 0 {
            facts.notes.push(format!("Left out {} of drills.", text::count(self.drills, "start")));
        }
        facts
    }
}

fn pools(
    mut nodes: BTreeMap<String, Vec<NodeCount>>,
    users: &UserSeries,
    terms: &ReportTerms,
    notes: &mut Vec<String>,
) -> Vec<(String, PoolFacts)> {
    let names = terms.pools(nodes.keys().cloned());
    let starts = users.by_pool(names.len());
    if starts.unplaced() > 0 && names.iter().any(|pool| terms.promise_for(pool).is_some()) {
        let unplaced = text::count(starts.unplaced(), "start");
        notes.push(format!("No plan is judged on {unplaced} whose pool was not recorded."));
    }
    let facts = |pool: String| {
        let mut nodes = nodes.remove(&pool).unwrap_or_default();
        nodes.sort_by_key(|count| count.at);
        let since = nodes.first().map_or(terms.period.from, |first| first.at);
        let within = terms.promise_for(&pool).map(|promise| starts.within(&pool, ms(promise.within), since));
        (pool, PoolFacts { nodes, within: within.unwrap_or_default() })
    };
    names.into_iter().map(facts).collect()
}
