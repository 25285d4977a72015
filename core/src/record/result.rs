//! The record of one start. `docs/results.md` describes each key; none may change its meaning.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Wait;
use crate::objects::Resources;
use crate::pool::belonging::Belonging;
use crate::schedule::StoredSchedule;
use crate::startup::{
    Analysis, Cause, Code, Ending, Launch, Limits, NodeFacts, Opening, Origin, Path, Phase, Setback, SpaceKind, Start,
    Timing, Verdict,
};
use crate::text;

pub const SCHEMA: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trigger {
    #[default]
    Manual,
    Scheduled,
}

/// What a result says that no observation can.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ResultLabel {
    pub id: String,
    pub cluster: Option<String>,
    pub probe: Option<String>,
    pub trigger: Trigger,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<StoredSchedule>,
    /// The gates that could not look, and why.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unchecked: BTreeMap<Code, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refill_ms: Option<f64>,
    /// The LocalQueue that a Space of ours stands in for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub team_queue: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub admission_checks_left_out: Vec<String>,
    #[serde(skip_serializing_if = "Belonging::is_unknown")]
    pub pool: Belonging,
}

impl ResultLabel {
    pub fn new(id: String, cluster: Option<&str>, probe: Option<&str>, trigger: Trigger) -> Self {
        Self { id, cluster: cluster.map(Into::into), probe: probe.map(Into::into), trigger, ..Self::default() }
    }
}

/// Read a stored one with [`StartResult::from_line`], which also checks it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct StartResult {
    pub schema: u32,
    pub id: String,
    pub started_at: Timestamp,
    pub cluster: Option<String>,
    pub probe: Option<String>,
    pub intended_path: Option<Path>,
    #[serde(default = "unknown_path")]
    pub path: Path,
    pub verdict: Verdict,
    pub good: Option<bool>,
    /// Whether a start that is no probe came up within `target_ms`, whatever its path.
    pub within_target: Option<bool>,
    /// What users were promised.
    pub target_ms: Option<u64>,
    /// That promise's name, unless it is the usual one.
    pub promise: Option<String>,
    /// The warm pool that is there for such a Space.
    #[serde(default, skip_serializing_if = "Belonging::is_unknown")]
    pub pool: Belonging,
    pub latency_ms: Option<f64>,
    /// Whether Available waited for the IDE to answer a readiness probe.
    #[serde(default)]
    pub ide_checked: bool,
    /// From the request to the IDE's first page, for a probe that opens it.
    pub open_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub page: Option<PageOutcome>,
    /// What `explain` found to have befallen the Space after this start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    #[serde(default)]
    pub trigger: Trigger,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<StoredSchedule>,
    pub template: Option<String>,
    pub good_within_ms: Option<u64>,
    pub deadline_ms: Option<u64>,
    #[serde(default)]
    pub elapsed_ms: f64,
    #[serde(default)]
    pub timing: Timing,
    #[serde(default)]
    pub uncertainty_ms: f64,
    #[serde(default)]
    pub attempts: usize,
    pub space: Option<SpaceName>,
    pub node: Option<NodeFacts>,
    #[serde(default)]
    pub phases: Vec<PhaseTime>,
    #[serde(default)]
    pub causes: Vec<Cause>,
    #[serde(default)]
    pub launches: Vec<Launch>,
    #[serde(default)]
    pub origin: Origin,
    #[serde(default)]
    pub resumed: bool,
    pub ending: Option<Ending>,
    pub stuck_in: Option<Phase>,
    pub warm_nodes: Option<usize>,
    pub image: Option<String>,
    /// The whole pod's.
    pub requests: Option<Resources>,
    pub refill_ms: Option<f64>,
    /// The LocalQueue that it went through, and the one that a user's Space would.
    pub queue: Option<String>,
    pub team_queue: Option<String>,
    /// The team's queue has them, and the probe's own did not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub admission_checks_left_out: Vec<String>,
    #[serde(default)]
    pub unchecked_gates: Vec<Code>,
    /// What each of those gates lacked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unchecked_because: BTreeMap<Code, String>,
    /// Why the canary could not start the probe.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What came of opening the Space.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
pub enum PageOutcome {
    /// So long after the link was first asked for.
    Opened {
        took_ms: f64,
    },
    /// The cause `cannot-open` says why.
    Failed,
    NotTried {
        why: String,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct SpaceName {
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PhaseTime {
    pub name: Phase,
    pub ms: f64,
}

/// Milliseconds, to a tenth.
pub fn ms(duration: Duration) -> f64 {
    (duration.as_micros() as f64 / 100.0).round() / 10.0
}

/// A full pool would have kept a user waiting. No other gate says how a start would have gone.
pub(super) fn good_if_skipped(causes: &[Cause]) -> Option<bool> {
    causes.iter().any(|cause| cause.code == Code::PoolFull).then_some(false)
}

fn is_firm(latency_ms: f64, uncertainty_ms: f64) -> bool {
    uncertainty_ms <= (latency_ms / 10.0).max(1_000.0)
}

fn unknown_path() -> Path {
    Path::Unknown
}

fn whole_ms(duration: Duration) -> Option<u64> {
    duration.as_millis().try_into().ok()
}

fn to_the_millisecond(at: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(at.as_millisecond()).unwrap_or(at)
}

impl StartResult {
    pub fn new(label: &ResultLabel, start: &Start, analysis: &Analysis) -> Self {
        let (request, terms) = (start.request(), start.terms());
        let (open_ms, page) = match analysis.opening.clone() {
            Some(Opening::Opened(at)) => {
                (Some(ms(at)), Some(PageOutcome::Opened { took_ms: ms(at - analysis.elapsed) }))
            }
            Some(Opening::Failed) => (None, Some(PageOutcome::Failed)),
            Some(Opening::NotTried(why)) => (None, Some(PageOutcome::NotTried { why })),
            Some(Opening::Waiting) | None => (None, None),
        };
        let result = Self {
            open_ms,
            page,
            intended_path: terms.intended.map(|(path, _)| path),
            path: analysis.path,
            verdict: analysis.verdict,
            good: analysis.good,
            target_ms: terms.promise().and_then(whole_ms),
            promise: terms.promise_name.clone(),
            latency_ms: analysis.latency.map(ms),
            ide_checked: start.checks_ide(),
            template: request.template().map(text::clean),
            elapsed_ms: ms(analysis.elapsed),
            timing: terms.timing,
            uncertainty_ms: ms(analysis.uncertainty),
            attempts: analysis.launches.len(),
            space: Some(SpaceName {
                namespace: text::clean(&request.metadata.namespace),
                name: text::clean(start.name()),
            }),
            node: analysis.node.clone(),
            phases: analysis.phases.iter().map(|&(name, total)| PhaseTime { name, ms: ms(total) }).collect(),
            launches: analysis.launches.clone(),
            origin: terms.origin,
            resumed: terms.resumed,
            ending: Some(analysis.ending),
            stuck_in: Some(analysis.phase.0).filter(|_| analysis.latency.is_none()),
            warm_nodes: analysis.warm_nodes,
            image: start.pod().and_then(|pod| pod.spec.main_container()).map(|main| text::clean(&main.image)),
            requests: start.pod().map(|pod| pod.spec.requests().asked()),
            team_queue: label.team_queue.as_deref().or(start.queue()).map(text::clean),
            queue: start.queue().map(text::clean),
            ..Self::skipped(label, start.requested_at(), analysis.path, analysis.limits, analysis.causes.clone())
        };
        Self { within_target: terms.promise().and_then(|target| result.came_within(ms(target))), ..result }
    }

    /// A probe that the gates held back.
    pub fn skipped(label: &ResultLabel, at: Timestamp, intended: Path, limits: Limits, causes: Vec<Cause>) -> Self {
        Self {
            schema: SCHEMA,
            id: label.id.clone(),
            started_at: to_the_millisecond(at),
            cluster: label.cluster.clone(),
            probe: label.probe.clone(),
            intended_path: Some(intended),
            path: Path::Unknown,
            verdict: Verdict::Skipped,
            good: good_if_skipped(&causes),
            within_target: None,
            target_ms: None,
            promise: None,
            pool: label.pool,
            latency_ms: None,
            ide_checked: false,
            open_ms: None,
            page: None,
            setback: None,
            trigger: label.trigger,
            schedule: label.schedule.clone(),
            template: None,
            good_within_ms: whole_ms(limits.good_within),
            deadline_ms: whole_ms(limits.deadline),
            elapsed_ms: 0.0,
            timing: Timing::Watch,
            uncertainty_ms: 0.0,
            attempts: 0,
            space: None,
            node: None,
            phases: Vec::new(),
            causes,
            launches: Vec::new(),
            origin: Origin::Probe,
            resumed: false,
            ending: Some(Ending::NotStarted),
            stuck_in: None,
            warm_nodes: None,
            image: None,
            requests: None,
            refill_ms: label.refill_ms,
            queue: None,
            team_queue: label.team_queue.as_deref().map(text::clean),
            admission_checks_left_out: label.admission_checks_left_out.iter().map(|name| text::clean(name)).collect(),
            unchecked_gates: label.unchecked.keys().copied().collect(),
            unchecked_because: label.unchecked.clone(),
            error: None,
        }
    }

    /// For a probe that was not created, since a user's Space would wait in the team's queue.
    pub fn failed_in_queue(self) -> Self {
        Self { verdict: Verdict::Failed, good: Some(false), stuck_in: Some(Phase::Queue), ..self }
    }

    /// A user's start that a watcher left when it stopped. A later result of the same `id` replaces it.
    pub fn is_unfinished(&self) -> bool {
        self.origin == Origin::User && self.ending == Some(Ending::Interrupted)
    }

    /// What a start would give if its watcher were stopped now.
    pub fn interrupted(self) -> Self {
        let verdict = if self.verdict == Verdict::Pending { Verdict::Inconclusive } else { self.verdict };
        match self.ending {
            Some(Ending::StillStarting) => Self { verdict, ending: Some(Ending::Interrupted), ..self },
            _ => self,
        }
    }

    /// Whether it came up within this time, whatever its path; `None` if nobody can say.
    pub fn came_within(&self, target_ms: f64) -> Option<bool> {
        Wait::of(self).is_within(target_ms)
    }

    pub fn space_kind(&self) -> SpaceKind<'_> {
        SpaceKind {
            namespace: self.space.as_ref().map(|space| space.namespace.as_str()),
            template: self.template.as_deref(),
            has_accelerator: self.requests.as_ref().is_some_and(Resources::has_accelerator),
        }
    }

    pub fn has_cause(&self, code: Code) -> bool {
        self.causes.iter().any(|cause| cause.code == code)
    }

    pub fn ended_at(&self) -> Timestamp {
        self.after(self.elapsed_ms)
    }

    /// When the SLO counts it: at its end, or at its deadline if it was followed beyond that.
    pub fn counted_at(&self) -> Timestamp {
        self.after(self.deadline_ms.map_or(self.elapsed_ms, |deadline| self.elapsed_ms.min(deadline as f64)))
    }

    fn after(&self, ms: f64) -> Timestamp {
        self.started_at.checked_add(SignedDuration::from_millis(ms as i64)).unwrap_or(self.started_at)
    }

    /// The latency, unless a gap left it too loose for a histogram: over a second and over a tenth of itself.
    pub fn firm_latency_ms(&self) -> Option<f64> {
        self.latency_ms.filter(|latency| is_firm(*latency, self.uncertainty_ms))
    }

    /// How long its owner waited. The shortest form of a result has only a latency.
    pub fn waited_ms(&self) -> f64 {
        if self.elapsed_ms > 0.0 { self.elapsed_ms } else { self.latency_ms.unwrap_or_default() }
    }
}
