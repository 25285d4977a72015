//! What a source knows, in the one shape that the arithmetic reads.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::GoodCount;
use super::period::{Period, Second};
use crate::record::histogram::Percentiles;
use crate::record::{StartResult, Trigger};
use crate::schedule::StoredSchedule;
use crate::startup::{Code, Path, Phase, Verdict};

/// Keys hold a cluster's name, which is empty for results that name none.
#[derive(Debug, Default)]
pub struct ReportFacts {
    pub source: ReportSource,
    /// By cluster and probe.
    pub probes: BTreeMap<(String, String), ProbeFacts>,
    pub users: BTreeMap<(String, StartKind), UserFacts>,
    /// By cluster.
    pub promises: BTreeMap<String, ByPromise>,
    /// By cluster and namespace.
    pub teams: BTreeMap<(String, String), TeamFacts>,
    /// By cluster and pool. A plan that names no pool and has no reading is under the empty name.
    pub pools: BTreeMap<(String, String), PoolFacts>,
    /// By cluster.
    pub records: BTreeMap<String, RecordFacts>,
    pub cost: super::cost::CostFacts,
    /// The newest probes first, if they were asked for.
    pub latest: Vec<StartSummary>,
    pub lines: Option<LineCounts>,
    /// What the source could not give.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ReportSource {
    #[default]
    Journal,
    CloudWatch,
}

/// What journals and their demand logs say of their own gaps.
#[derive(Debug, Default)]
pub struct RecordFacts {
    /// When users' starts were being recorded. They may overlap.
    pub watched: Vec<Period>,
    /// When results could not be kept, and how many.
    pub lost: Vec<(Period, u64)>,
}

/// What became of a journal's lines. Blank ones are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct LineCounts {
    pub results: u64,
    pub duplicates: u64,
    /// Began as a result but could not be read.
    pub damaged: u64,
    /// Results with a later release's words.
    pub too_new: u64,
    /// Logs and the like.
    pub other: u64,
}

#[derive(Debug, Default)]
pub struct ProbeFacts {
    pub trigger: Trigger,
    pub intended: Option<Path>,
    pub good_within_ms: Option<f64>,
    /// What its newest result was of.
    pub space: Option<ProbeTarget>,
    /// Its results of the period are from several namespaces, so it speaks for none of them.
    pub is_mixed: bool,
    /// Any of its results is of a resume. Not all need be: a first start that fails is the result.
    pub has_resumed: bool,
    /// Oldest first, over all of [`ReportTerms::reach`](super::ReportTerms::reach).
    pub outcomes: Vec<SlotOutcome>,
    /// Those that its results name, each with when the first and the last of those results began.
    pub schedules: BTreeMap<StoredSchedule, (Second, Second)>,
    /// This and all that follows is of the period alone.
    pub points: Vec<LatencyPoint>,
    /// The slots that the canary itself said were due, which stand in for a schedule that is not known.
    pub due: Vec<Second>,
    pub latency: BTreeMap<Path, Percentiles>,
    pub previous_latency: BTreeMap<Path, Percentiles>,
    pub failed: u64,
    /// Starts that went cold or found the pool empty or full, whatever they intended.
    pub found_no_warm_node: u64,
    pub phases: BTreeMap<Phase, PhaseTotal>,
    pub causes: BTreeMap<String, CauseTotal>,
    pub slowest: Vec<StartSummary>,
    pub manual_left_out: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ProbeTarget {
    pub namespace: String,
    pub template: Option<String>,
}

/// Results of one moment and one outcome. Kept small: there may be millions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotOutcome {
    /// When the SLO counts them.
    pub at: Second,
    /// How many seconds before `at` they began, if that is known.
    pub took: u16,
    /// How many seconds after `at` they may lie, when the source gives only a period.
    pub spread: u16,
    pub times: u16,
    pub counts_as: CountsAs,
}

/// What a result means for an objective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CountsAs {
    Bad,
    Good,
    /// Skipped because the cluster was busy, so it may well have been bad.
    Busy,
    /// Inconclusive, or skipped for a reason that says nothing about starts.
    Unmeasured,
    /// Skipped because the pool was paused on purpose, so nothing was owed.
    Paused,
}

impl CountsAs {
    pub fn of(result: &StartResult) -> Self {
        match result.counts_as_good() {
            Some(true) => Self::Good,
            Some(false) => Self::Bad,
            None if result.verdict != Verdict::Skipped => Self::Unmeasured,
            None if result.has_cause(Code::PoolPaused) => Self::Paused,
            None if result.causes.iter().any(|cause| cause.code.means_busy()) => Self::Busy,
            None => Self::Unmeasured,
        }
    }

    /// `None` if it does not enter the attainment.
    pub fn good(self) -> Option<bool> {
        match self {
            Self::Good => Some(true),
            Self::Bad => Some(false),
            Self::Busy | Self::Unmeasured | Self::Paused => None,
        }
    }
}

/// A latency at a moment, or the longest of several.
#[derive(Clone, Copy, Debug)]
pub struct LatencyPoint {
    pub at: Second,
    tenths_of_ms: u32,
    pub times: u16,
    pub path: Path,
}

impl LatencyPoint {
    pub fn new(at: Second, path: Path, ms: f64, times: u16) -> Self {
        Self { at, tenths_of_ms: (ms * 10.0).round() as u32, times, path }
    }

    pub fn ms(self) -> f64 {
        f64::from(self.tenths_of_ms) / 10.0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct PhaseTotal {
    pub count: u64,
    pub ms: f64,
}

#[derive(Clone, Debug, Default)]
pub struct CauseTotal {
    pub count: u64,
    /// The latest occurrence, which only a journal has.
    pub last_at: Option<Timestamp>,
    pub message: String,
    pub fix: String,
}

/// One probe, as a list shows it.
#[derive(Clone, Debug, Serialize)]
pub struct StartSummary {
    pub cluster: Option<String>,
    pub probe: String,
    pub id: String,
    pub started_at: Timestamp,
    pub path: Path,
    pub verdict: Verdict,
    pub latency_ms: Option<f64>,
    pub elapsed_ms: f64,
    pub longest_phase: Option<Phase>,
    pub cause: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StartKind {
    New,
    Resumed,
}

impl StartKind {
    pub const ALL: [Self; 2] = [Self::New, Self::Resumed];

    pub fn of(resumed: bool) -> Self {
        if resumed { Self::Resumed } else { Self::New }
    }
}

/// Some of the real users' starts in the period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UserCounts {
    pub starts: u64,
    pub failed: u64,
    pub abandoned: u64,
    /// Of the starts that can be judged, those within the promise.
    pub within: GoodCount,
}

impl std::iter::Sum for UserCounts {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            starts: sum.starts.saturating_add(part.starts),
            failed: sum.failed.saturating_add(part.failed),
            abandoned: sum.abandoned.saturating_add(part.abandoned),
            within: GoodCount {
                good: sum.within.good.saturating_add(part.within.good),
                total: sum.within.total.saturating_add(part.within.total),
            },
        })
    }
}

/// One kind of start, in a whole cluster.
#[derive(Debug, Default)]
pub struct UserFacts {
    pub counts: UserCounts,
    pub latency: BTreeMap<Path, Percentiles>,
}

/// By name, which the usual promise lacks.
pub type ByPromise = BTreeMap<Option<String>, PromiseFacts>;

/// The starts under one promise.
#[derive(Clone, Copy, Debug, Default)]
pub struct PromiseFacts {
    pub counts: UserCounts,
    /// That of the newest.
    pub target_ms: Option<f64>,
    /// The commonest among those that missed it.
    pub cause: Option<Code>,
}

/// `None` if the starts were under several promises.
pub fn only_target(promises: &ByPromise) -> Option<f64> {
    promises.values().next().filter(|_| promises.len() == 1)?.target_ms
}

#[derive(Debug, Default)]
pub struct TeamFacts {
    pub promises: ByPromise,
    pub starts: BTreeMap<StartKind, StartFacts>,
    /// Empty if the source does not know templates.
    pub templates: BTreeMap<Option<String>, BTreeMap<StartKind, StartFacts>>,
}

/// One kind of start, of a team or of one of its templates.
#[derive(Clone, Copy, Debug, Default)]
pub struct StartFacts {
    pub counts: UserCounts,
    pub latency: Option<Percentiles>,
    /// The commonest among the starts that missed the target.
    pub cause: Option<Code>,
}

/// A warm pool that is kept to a plan.
#[derive(Debug, Default)]
pub struct PoolFacts {
    /// Oldest first.
    pub nodes: Vec<NodeCount>,
    /// Its own users' starts since the period's first reading, against the time that the plan promised.
    pub within: GoodCount,
}

#[derive(Clone, Copy, Debug)]
pub struct NodeCount {
    pub at: Second,
    /// How many seconds it is the mean of, when the source gives only a period.
    pub spread: Second,
    pub nodes: f64,
}

pub fn named(cluster: &str) -> Option<String> {
    (!cluster.is_empty()).then(|| cluster.to_owned())
}
