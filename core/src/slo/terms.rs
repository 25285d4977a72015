//! What a report is about, and what it judges against.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::facts::ProbeTarget;
use super::period::{DAY, DEFAULT_LENGTH, HOUR, Period, Second};
use crate::pool::plan::{Plan, Promise};
use crate::schedule::Schedule;
use crate::startup::{Limits, Path, UserPromise};

pub const BURN_WINDOWS: [(&str, Second); 4] = [("1h", HOUR), ("6h", 6 * HOUR), ("1d", DAY), ("3d", 3 * DAY)];
const DEFAULT_OBJECTIVE: f64 = 0.99;

#[derive(Clone, Debug)]
pub struct ReportTerms {
    /// The end of the present second, so that a result of a moment ago lies before it.
    pub now: Second,
    pub period: Period,
    pub previous: Period,
    pub excluded: Vec<Period>,
    pub zone: TimeZone,
    /// Overrides every probe's own.
    pub objective: Option<f64>,
    pub min_coverage: f64,
    /// The config's `[[probe]]` tables. Each applies to the probe of its name in every cluster.
    pub probes: Vec<ProbeTerms>,
    /// Clusters that are reported even if they are silent.
    pub expected_clusters: Vec<String>,
    /// Whether other clusters are left out.
    pub only_expected: bool,
    pub selection: Selection,
    /// What users are promised, if the config says. A start that was stored with its own target keeps that.
    pub users_target_ms: Option<f64>,
    /// The share of each team's starts that must be within the promise.
    pub users_objective: Option<f64>,
    /// Those for some kinds of Space, in place of the two above.
    pub named_promises: Vec<UserPromise>,
    /// The namespaces that the config names.
    pub expected_teams: Vec<String>,
    pub plans: Vec<Plan>,
    pub prices: crate::config::Prices,
}

/// What `-n` and `--probe` ask for. By default, everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    pub namespace: Option<String>,
    pub probes: Vec<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        *self == Self::default()
    }

    pub fn has_probe(&self, name: &str) -> bool {
        self.probes.is_empty() || self.probes.iter().any(|probe| probe == name)
    }

    pub fn has_namespace(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == namespace
    }

    /// Whoever names only probes is not asking about users.
    pub fn has_users_of(&self, namespace: Option<&str>) -> bool {
        self.has_namespace(namespace) && (self.namespace.is_some() || self.probes.is_empty())
    }
}

/// What a report needs to know of one configured probe.
#[derive(Clone, Debug)]
pub struct ProbeTerms {
    pub name: String,
    pub path: Path,
    pub resume: bool,
    pub schedule: Option<Schedule>,
    pub limits: Limits,
    pub objective: f64,
    /// `None` if the namespace is left to the kubeconfig.
    pub space: Option<ProbeTarget>,
}

impl ReportTerms {
    /// The default period, judged by the defaults.
    pub fn new(now: Timestamp, min_coverage: f64) -> Self {
        let now = now.as_second() + 1;
        let period = Period::ending(now, DEFAULT_LENGTH);
        Self {
            now,
            period,
            previous: period.before(),
            excluded: Vec::new(),
            zone: TimeZone::UTC,
            objective: None,
            min_coverage,
            probes: Vec::new(),
            expected_clusters: Vec::new(),
            only_expected: false,
            selection: Selection::default(),
            users_target_ms: None,
            users_objective: None,
            named_promises: Vec::new(),
            expected_teams: Vec::new(),
            plans: Vec::new(),
            prices: Default::default(),
        }
    }

    pub fn probe(&self, name: &str) -> Option<&ProbeTerms> {
        self.probes.iter().find(|probe| probe.name == name)
    }

    pub fn named_promise(&self, name: Option<&str>) -> Option<&UserPromise> {
        self.named_promises.iter().find(|promise| promise.name.as_deref() == name)
    }

    pub fn judges_users(&self) -> bool {
        self.users_objective.is_some() || self.named_promises.iter().any(|promise| promise.objective.is_some())
    }

    pub fn objective_of(&self, name: &str) -> f64 {
        self.objective.or(self.probe(name).map(|probe| probe.objective)).unwrap_or(DEFAULT_OBJECTIVE)
    }

    /// The pools to report, given those that have readings: a plan that was never applied is shown too.
    pub fn pools(&self, read: impl IntoIterator<Item = String>) -> BTreeSet<String> {
        let mut pools: BTreeSet<String> = read.into_iter().collect();
        pools.extend(self.plans.iter().filter_map(|plan| Some(plan.pool.as_ref()?.to_string())));
        if pools.is_empty() && !self.plans.is_empty() {
            pools.insert(String::new());
        }
        pools
    }

    pub fn promise_for(&self, pool: &str) -> Option<Promise> {
        self.plans.iter().find(|plan| plan.pool.as_ref().is_none_or(|name| name.to_string() == pool))?.promise
    }

    pub fn wants(&self, cluster: &str) -> bool {
        !self.only_expected || self.expected_clusters.iter().any(|expected| expected == cluster)
    }

    /// Whether a result of this moment counts towards `period`.
    pub fn counts(&self, period: Period, at: Second) -> bool {
        period.contains(at) && !self.excluded.iter().any(|excluded| excluded.contains(at))
    }

    /// Where burn rates look back from: the period's end, or now if that is still to come.
    pub fn end(&self) -> Second {
        self.period.to.min(self.now)
    }

    /// All that a source must read: both periods, the longest burn window, and the results of the last slots.
    pub fn reach(&self) -> Period {
        Period { from: self.previous.from.min(self.end() - 3 * DAY), to: self.period.to + DAY }
    }
}
