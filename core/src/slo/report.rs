//! The report that every format shows. As JSON it is a contract, which `docs/report.md` describes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::GoodCount;
pub use super::coverage::Gap;
pub use super::facts::{LineCounts, ReportSource, StartKind, StartSummary, UserCounts};
use super::period::Period;
pub use super::plans::PlanRow;
pub use super::promises::PromiseRow;
pub use super::record_gaps::RecordGap;
use super::tally::Interval;
pub use super::teams::{Beside, Breakdown, StartRow, Team};
pub use super::terms::BURN_WINDOWS;
use super::trend::Trend;
use crate::record::Trigger;
use crate::record::histogram::Percentiles;
use crate::startup::{Path, Phase};

#[derive(Debug, Serialize)]
pub struct Report {
    pub schema: u32,
    pub generated_at: Timestamp,
    pub source: ReportSource,
    #[serde(flatten)]
    pub period: Period,
    pub previous: Period,
    pub excluded: Vec<Period>,
    #[serde(skip)]
    pub zone: TimeZone,
    pub min_coverage: f64,
    pub slos: Vec<Slo>,
    pub paths: Vec<PathRow>,
    pub phases: Vec<PhaseRow>,
    pub causes: Vec<CauseRow>,
    pub slowest: Vec<StartSummary>,
    pub users: Vec<Users>,
    pub promises: Vec<PromiseRow>,
    pub teams: Vec<Team>,
    pub plans: Vec<PlanRow>,
    /// `None` if no node was watched in the period.
    pub cost: Option<super::cost::CostReport>,
    pub record_gaps: Vec<RecordGap>,
    #[serde(skip)]
    pub latest: Vec<StartSummary>,
    pub lines: Option<LineCounts>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProbeId {
    pub cluster: Option<String>,
    pub probe: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum SloStatus {
    Met,
    Missed,
    #[strum(serialize = "low coverage")]
    LowCoverage,
    #[strum(serialize = "no data")]
    NoData,
    #[strum(serialize = "too few")]
    TooFew,
}

impl SloStatus {
    /// A miss needs no more evidence than itself. `is_covered` says that what was not measured cannot hide one.
    pub(super) fn of(count: GoodCount, objective: f64, is_covered: bool) -> Self {
        match count.attainment() {
            None => Self::NoData,
            Some(attainment) if attainment < objective => Self::Missed,
            Some(_) if !is_covered => Self::LowCoverage,
            Some(_) if count.is_too_few_for(objective) => Self::TooFew,
            Some(_) => Self::Met,
        }
    }

    pub(super) fn met(self) -> Option<bool> {
        match self {
            Self::Met => Some(true),
            Self::Missed => Some(false),
            Self::LowCoverage | Self::NoData | Self::TooFew => None,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Slo {
    #[serde(flatten)]
    pub subject: ProbeId,
    pub status: SloStatus,
    pub met: Option<bool>,
    pub objective: f64,
    pub good_within_ms: Option<f64>,
    #[serde(flatten)]
    pub tally: GoodCount,
    pub attainment: Option<f64>,
    pub interval: Option<Interval>,
    pub failed: u64,
    /// Skipped or inconclusive.
    pub not_counted: u64,
    /// Of those, the ones skipped because the cluster was busy.
    pub busy: u64,
    /// And the ones skipped because the pool was paused on purpose.
    pub paused: u64,
    pub attainment_if_busy_were_bad: Option<f64>,
    /// The bad probes that the objective allows.
    pub budget: f64,
    pub budget_left: Option<f64>,
    pub burn: BTreeMap<&'static str, Burn>,
    pub coverage: Option<f64>,
    pub covered: u64,
    pub expected: u64,
    /// What coverage was measured against, if more than the results themselves.
    pub schedule: Option<SlotSource>,
    pub gaps: Vec<Gap>,
    /// `None` for a probe that does not aim at the warm pool.
    pub warm_pool_missed: Option<u64>,
    pub previous: Previous,
    pub trigger: Trigger,
    pub first_at: Option<Timestamp>,
    pub last_at: Option<Timestamp>,
    #[serde(skip)]
    pub is_unsteered: bool,
    #[serde(skip)]
    pub trend: Trend,
}

/// What says when a probe was due.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SlotSource {
    /// The slots that the canary itself published.
    Published,
    #[serde(untagged)]
    Schedule(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Percentile {
    P50 = 50,
    P90 = 90,
    P99 = 99,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Burn {
    pub rate: Option<f64>,
    #[serde(flatten)]
    pub tally: GoodCount,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Previous {
    pub attainment: Option<f64>,
    #[serde(flatten)]
    pub tally: GoodCount,
}

#[derive(Clone, Debug, Serialize)]
pub struct Latency {
    pub path: Path,
    #[serde(flatten)]
    pub percentiles: Percentiles,
    /// This path's part of the starts that have a latency.
    pub share: f64,
    /// The percentiles that the count is too small to support.
    pub too_few_for: Vec<Percentile>,
}

#[derive(Debug, Serialize)]
pub struct PathRow {
    #[serde(flatten)]
    pub subject: ProbeId,
    #[serde(flatten)]
    pub latency: Latency,
    pub previous: Option<Percentiles>,
}

#[derive(Debug, Serialize)]
pub struct PhaseRow {
    #[serde(flatten)]
    pub subject: ProbeId,
    pub phase: Phase,
    /// The starts that went through it, which `mean_ms` is over.
    pub count: u64,
    pub mean_ms: f64,
    /// Its part of all the time that this probe's starts took.
    pub share: f64,
}

#[derive(Debug, Serialize)]
pub struct CauseRow {
    #[serde(flatten)]
    pub subject: ProbeId,
    pub code: String,
    pub count: u64,
    pub last_at: Option<Timestamp>,
    pub message: Option<String>,
    pub fix: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Users {
    pub cluster: Option<String>,
    pub start: StartKind,
    #[serde(flatten)]
    pub counts: UserCounts,
    pub target_ms: Option<f64>,
    /// The unsteered probe's, for comparison.
    pub probe_attainment: Option<f64>,
    pub paths: Vec<Latency>,
}

impl Serialize for UserCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut counts = serializer.serialize_struct("UserCounts", 6)?;
        counts.serialize_field("count", &self.starts)?;
        counts.serialize_field("failed", &self.failed)?;
        counts.serialize_field("abandoned", &self.abandoned)?;
        counts.serialize_field("within", &self.within.good)?;
        counts.serialize_field("judged", &self.within.total)?;
        counts.serialize_field("share_within", &self.within.attainment())?;
        counts.end()
    }
}

impl Slo {
    /// Whether only the slots that were skipped on a busy cluster keep it from being met.
    pub fn hangs_on_busy_slots(&self) -> bool {
        let holds = |share: Option<f64>| share.is_some_and(|share| share >= self.objective);
        holds(self.attainment) && !holds(self.attainment_if_busy_were_bad)
    }

    /// Whether more probes of the same cluster could well fall on the other side of the objective.
    pub fn is_unsettled(&self) -> bool {
        self.interval.is_some_and(|interval| interval.low < self.objective && self.objective < interval.high)
    }
}

impl Report {
    /// Whether a probe or a team missed its objective.
    pub fn has_a_miss(&self) -> bool {
        let mut met = self.slos.iter().map(|slo| slo.met).chain(self.teams.iter().map(|team| team.met));
        met.any(|met| met == Some(false))
    }

    pub(super) fn call_nothing_met(&mut self) {
        for slo in self.slos.iter_mut().filter(|slo| slo.status == SloStatus::Met) {
            (slo.status, slo.met) = (SloStatus::LowCoverage, None);
        }
        for team in self.teams.iter_mut().filter(|team| team.status == Some(SloStatus::Met)) {
            (team.status, team.met) = (Some(SloStatus::LowCoverage), None);
        }
        let promises = self.promises.iter_mut().chain(self.teams.iter_mut().flat_map(|team| &mut team.promises));
        for promise in promises.filter(|promise| promise.met == Some(true)) {
            (promise.status, promise.met) = (Some(SloStatus::LowCoverage), None);
        }
        for plan in self.plans.iter_mut().filter(|plan| plan.kept == Some(true)) {
            (plan.status, plan.kept) = (Some(SloStatus::LowCoverage), None);
        }
    }

    /// Whether some objective holds so far, on too little to call it met.
    pub fn has_an_open_question(&self) -> bool {
        let statuses = self.slos.iter().map(|slo| slo.status);
        let mut statuses = statuses.chain(self.teams.iter().filter_map(|team| team.status));
        statuses.any(|status| matches!(status, SloStatus::TooFew | SloStatus::LowCoverage))
    }

    /// Whether the canary measured too little of some probe, missed or not, or of everything.
    pub fn lacks_data(&self) -> bool {
        let is_thin = |slo: &Slo| {
            let is_covered = slo.coverage.is_some_and(|share| share >= self.min_coverage);
            slo.tally.total == 0 || !is_covered || slo.hangs_on_busy_slots()
        };
        let is_unjudged = |team: &Team| team.status.is_none_or(|status| status == SloStatus::NoData);
        let judges_nothing = self.slos.is_empty() && self.teams.iter().all(is_unjudged);
        judges_nothing || self.slos.iter().any(is_thin)
    }
}
