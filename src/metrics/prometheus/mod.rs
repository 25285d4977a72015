//! The metrics that `serve` shows at `/metrics`. Every label has a bounded set of values.

mod pools;
mod promises;
mod teams;

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, PoisonError};

use canary_core::record::StartResult;
use canary_core::record::pool::PoolReading;
use canary_core::slo::facts::StartKind;
use canary_core::slo::recent_teams::RecentTeams;
use canary_core::startup::{Code, Path, Phase, Verdict};
use jiff::Timestamp;
use pools::Pools;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry, Unit};
use promises::PromiseSeries;
use strum::IntoEnumIterator;
use teams::Teams;

/// Seconds. The default `good_within` and `deadline` of every path are among them.
const BUCKETS: [f64; 17] =
    [0.1, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 45.0, 60.0, 120.0, 180.0, 300.0, 450.0, 600.0, 1_200.0];

/// The chart's alerts count on this.
const RECENT_RESULTS: usize = 5;

type Label = (&'static str, String);
type LabelSet = Vec<Label>;
type Histograms = Family<LabelSet, Histogram, fn() -> Histogram>;
type Counters = Family<LabelSet, Counter>;
type Gauges = Family<LabelSet, Gauge<f64, AtomicU64>>;

/// The series that probes and real users' starts each have their own of.
struct Starts {
    latency: Histograms,
    phases: Histograms,
    verdicts: Counters,
    causes: Counters,
}

impl Starts {
    fn register(registry: &mut Registry) -> Self {
        let starts = Self {
            latency: histograms(),
            phases: histograms(),
            verdicts: Counters::default(),
            causes: Counters::default(),
        };
        registry.register_with_unit(
            "latency",
            "Time from the request to Available, by path taken",
            Unit::Seconds,
            starts.latency.clone(),
        );
        registry.register_with_unit("phase", "Time spent in each phase", Unit::Seconds, starts.phases.clone());
        registry.register("verdicts", "Starts by verdict", starts.verdicts.clone());
        registry.register("causes", "Causes found", starts.causes.clone());
        starts
    }

    /// `never` is the verdict that such a start cannot end with.
    fn start_at_zero(&self, whose: &Label, never: Verdict) {
        for path in Path::iter() {
            drop(self.latency.get_or_create(&with(whose, "path", path)));
        }
        for phase in Phase::iter() {
            drop(self.phases.get_or_create(&with(whose, "phase", phase)));
        }
        for verdict in Verdict::iter().filter(|verdict| ![Verdict::Pending, never].contains(verdict)) {
            drop(self.verdicts.get_or_create(&with(whose, "verdict", verdict)));
        }
        for code in Code::iter() {
            drop(self.causes.get_or_create(&with(whose, "cause", code)));
        }
    }

    fn record(&self, whose: &Label, result: &StartResult) {
        if let Some(ms) = result.firm_latency_ms() {
            self.latency.get_or_create(&with(whose, "path", result.path)).observe(ms / 1_000.0);
        }
        for phase in result.phases.iter().filter(|_| result.verdict != Verdict::Inconclusive) {
            self.phases.get_or_create(&with(whose, "phase", phase.name)).observe(phase.ms / 1_000.0);
        }
        self.verdicts.get_or_create(&with(whose, "verdict", result.verdict)).inc();
        for cause in &result.causes {
            self.causes.get_or_create(&with(whose, "cause", cause.code)).inc();
        }
    }
}

/// What a probe's last few results were. PromQL counts time and not results, so without this an alert would need to
/// know each probe's schedule.
#[derive(Default)]
struct Recent {
    results: Mutex<BTreeMap<Label, VecDeque<RecentResult>>>,
    outcomes: Gauges,
    empty_pools: Gauges,
    paused: Gauges,
}

struct RecentResult {
    good: Option<bool>,
    found_no_warm_node: bool,
}

impl Recent {
    fn register(registry: &mut Registry) -> Self {
        let recent = Self::default();
        registry.register("recent_results", "The last five results, by outcome", recent.outcomes.clone());
        registry.register("recent_empty_pools", "How many of those found no warm node", recent.empty_pools.clone());
        registry.register("pool_paused", "1 if the last run found the warm pool paused", recent.paused.clone());
        recent
    }

    fn record(&self, probe: &Label, result: &StartResult) {
        let is_paused = result.has_cause(Code::PoolPaused);
        let mut all = self.results.lock().unwrap_or_else(PoisonError::into_inner);
        let results = all.entry(probe.clone()).or_default();
        results.push_front(RecentResult { good: result.good, found_no_warm_node: result.warm_nodes == Some(0) });
        // What came before a pause says nothing of the pool that comes back.
        results.truncate(if is_paused { 0 } else { RECENT_RESULTS });
        self.show(probe, results, is_paused);
    }

    fn show(&self, probe: &Label, results: &VecDeque<RecentResult>, is_paused: bool) {
        for (outcome, good) in [("good", Some(true)), ("bad", Some(false)), ("uncounted", None)] {
            let count = results.iter().filter(|result| result.good == good).count();
            self.outcomes.get_or_create(&with(probe, "outcome", outcome)).set(count as f64);
        }
        let empty = results.iter().filter(|result| result.found_no_warm_node).count();
        self.empty_pools.get_or_create(&only(probe)).set(empty as f64);
        self.paused.get_or_create(&only(probe)).set(f64::from(is_paused));
    }
}

pub struct Prometheus {
    registry: Registry,
    probes: Starts,
    opened: Histograms,
    users: Starts,
    teams: Teams,
    promises: PromiseSeries,
    pools: Pools,
    recent: Recent,
    due: Counters,
    counted: Counters,
    last_run: Gauges,
    warm_nodes: Gauges,
    heartbeat: Gauge,
    launched: Gauge,
    leftovers: Gauge,
    dropped: Counter,
    errors: Counter,
}

impl Prometheus {
    /// `objectives` has each scheduled probe's, by its name.
    pub fn new(objectives: &[(&str, f64)], min_coverage: f64, watches_users: bool) -> Self {
        let mut registry = Registry::with_prefix("spaces_canary");
        let goals: Gauges = add(&mut registry, "probe_objective_ratio", "The share of probes that must be good");
        let coverage: Gauges = add(&mut registry, "probe_min_coverage_ratio", "The share of slots that must count");
        let (opened, help) = (histograms(), "Time from the request to the IDE's first page, by path taken");
        registry.register_with_unit("probe_open_latency", help, Unit::Seconds, opened.clone());
        let metrics = Self {
            opened,
            probes: Starts::register(registry.sub_registry_with_prefix("probe")),
            users: Starts::register(registry.sub_registry_with_prefix("user")),
            teams: Teams::register(registry.sub_registry_with_prefix("team")),
            promises: PromiseSeries::register(registry.sub_registry_with_prefix("promise")),
            pools: Pools::register(registry.sub_registry_with_prefix("pool")),
            recent: Recent::register(registry.sub_registry_with_prefix("probe")),
            due: add(&mut registry, "probe_due", "Slots of the schedule, whether or not a probe ran"),
            counted: add(&mut registry, "probe_counted", "Probes that count in the SLO, by whether they were good"),
            last_run: add(&mut registry, "probe_last_run_timestamp_seconds", "When each probe last ended"),
            warm_nodes: add(&mut registry, "warm_nodes", "Warm nodes that each probe could use at its last run"),
            heartbeat: add(&mut registry, "heartbeat_timestamp_seconds", "When the heartbeat job last ran"),
            launched: add(&mut registry, "launch_timestamp_seconds", "When this process started"),
            leftovers: add(&mut registry, "leftover_probes", "Probes that should be gone and are not"),
            dropped: add(&mut registry, "outbox_dropped", "Outbox entries given up on"),
            errors: add(&mut registry, "errors", "Times that it could not probe, watch, save, publish or clean up"),
            registry,
        };
        // A counter that appears at 1 shows no increase, so the first failure would go unseen.
        for (name, objective) in objectives {
            let probe = probe_label(name);
            goals.get_or_create(&only(&probe)).set(*objective);
            coverage.get_or_create(&only(&probe)).set(min_coverage);
            metrics.probes.start_at_zero(&probe, Verdict::Abandoned);
            metrics.recent.show(&probe, &VecDeque::new(), false);
            drop(metrics.due.get_or_create(&only(&probe)));
            for good in [true, false] {
                drop(metrics.counted.get_or_create(&with(&probe, "good", good)));
            }
        }
        if watches_users {
            for resumed in [false, true] {
                metrics.users.start_at_zero(&start_label(resumed), Verdict::Skipped);
            }
        }
        metrics
    }

    /// Without this, every user's start is of the other teams.
    pub fn with_teams(mut self, teams: RecentTeams) -> Self {
        self.promises.set_up(&teams.promises);
        self.teams.set_up(teams);
        self
    }

    pub fn record_launch(&self, now: Timestamp) {
        self.launched.set(now.as_second());
    }

    pub fn record_due(&self, probe: &str) {
        self.due.get_or_create(&only(&probe_label(probe))).inc();
    }

    pub fn record_probe(&self, result: &StartResult) {
        let probe = probe_label(result.probe.as_deref().unwrap_or_default());
        self.probes.record(&probe, result);
        self.recent.record(&probe, result);
        if let Some(ms) = result.open_ms {
            self.opened.get_or_create(&with(&probe, "path", result.path)).observe(ms / 1_000.0);
        }
        if let Some(good) = result.good {
            self.counted.get_or_create(&with(&probe, "good", good)).inc();
        }
        if let Some(warm) = result.warm_nodes {
            self.warm_nodes.get_or_create(&only(&probe)).set(warm as f64);
        }
        self.last_run.get_or_create(&only(&probe)).set(result.ended_at().as_second() as f64);
    }

    /// `leftovers` is `None` if they could not be counted, and the last count then stands.
    pub fn record_heartbeat(&self, now: Timestamp, leftovers: Option<usize>) {
        self.heartbeat.set(now.as_second());
        if let Some(count) = leftovers {
            self.leftovers.set(count as i64);
        }
    }

    pub fn record_dropped(&self, entries: usize) {
        self.dropped.inc_by(entries as u64);
    }

    pub fn record_user(&self, result: &StartResult) {
        self.users.record(&start_label(result.resumed), result);
        self.teams.record(result);
        self.promises.record(result);
    }

    pub fn record_pool(&self, reading: &PoolReading) {
        self.pools.record(reading);
    }

    pub fn record_bad_plan(&self, file: &str) {
        self.pools.record_bad_plan(file);
    }

    pub fn record_errors(&self, count: usize) {
        self.errors.inc_by(count as u64);
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn histograms() -> Histograms {
    Histograms::new_with_constructor(|| Histogram::new(BUCKETS))
}

fn only(whose: &Label) -> LabelSet {
    vec![whose.clone()]
}

fn with(whose: &Label, name: &'static str, value: impl ToString) -> LabelSet {
    vec![whose.clone(), (name, value.to_string())]
}

fn start_label(resumed: bool) -> Label {
    ("start", StartKind::of(resumed).to_string())
}

fn probe_label(name: &str) -> Label {
    label("probe", name)
}

/// The client library writes label values as they are, so they are escaped here.
fn label(name: &'static str, value: &str) -> Label {
    (name, value.replace('\\', "\\\\").replace('"', "\\\""))
}
