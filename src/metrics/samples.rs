//! Which metrics a result becomes. `docs/metrics.md` describes each; names and dimensions are a contract.

use canary_core::pool::plan::Plan;
use canary_core::record::pool::PoolReading;
use canary_core::record::{StartResult, Trigger, ms};
use canary_core::slo::facts::StartKind;
use canary_core::slo::recent_teams::TeamStart;
use canary_core::startup::{Code, Ending, Verdict};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pace::{Pace, Paces};
use crate::config::{PoolSettings, Probe};

pub const NAMESPACE: &str = "HyperPod/Spaces";

/// The causes that an alarm reads. Each series costs money, so no other is given by pace.
const CAUSES_BY_PACE: [Code; 3] = [Code::PoolPaused, Code::EvictedUser, Code::RecentEviction];

type Dimensions<'a> = Vec<(&'static str, &'a str)>;

/// An earlier release drops a stored entry that names a metric unknown to it, so a new one stays out of the outbox.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::Display)]
pub enum Metric {
    /// The series of AWS's script, which has no dimensions.
    #[strum(serialize = "SpaceStartupLatency")]
    GuideLatency,
    SpaceStartupLatency,
    SpaceStartupPhase,
    SpaceOpenLatency,
    ProbeGood,
    ProbeVerdict,
    ProbeCause,
    ProbeDue,
    NodeLaunchAttempts,
    WarmNodes,
    LeftoverProbes,
    CanaryHeartbeat,
    HeartbeatRun,
    ProbeScheduled,
    OutboxDropped,
    UserStartLatency,
    UserStartVerdict,
    UserStartCause,
    UserStartWithinTarget,
    UserAbandonedWait,
    TeamStartLatency,
    TeamStartVerdict,
    TeamStartWithinTarget,
    TeamOverBudget,
    PromiseStartWithinTarget,
    TeamPromiseStartWithinTarget,
    PoolStartWithinPlan,
    DrillStartLatency,
    DrillVerdict,
    PoolWanted,
    PoolPlanned,
    PoolReady,
    PoolNodes,
    PoolStuck,
}

impl Metric {
    pub fn is_in_seconds(self) -> bool {
        matches!(
            self,
            Self::GuideLatency
                | Self::SpaceStartupLatency
                | Self::SpaceStartupPhase
                | Self::SpaceOpenLatency
                | Self::UserStartLatency
                | Self::TeamStartLatency
                | Self::UserAbandonedWait
                | Self::DrillStartLatency
        )
    }

    /// The dimension that a sample's `by` is the value of.
    pub fn split_by(self) -> Option<&'static str> {
        match self {
            Self::SpaceStartupLatency | Self::SpaceOpenLatency | Self::UserStartLatency | Self::DrillStartLatency => {
                Some("Path")
            }
            Self::SpaceStartupPhase => Some("Phase"),
            Self::ProbeVerdict | Self::UserStartVerdict | Self::TeamStartVerdict | Self::DrillVerdict => {
                Some("Verdict")
            }
            Self::ProbeCause | Self::UserStartCause => Some("Cause"),
            Self::ProbeScheduled => Some("Probe"),
            Self::PoolPlanned | Self::PoolReady | Self::PoolNodes | Self::PoolStartWithinPlan => Some("Pool"),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Sample {
    pub metric: Metric,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub value: f64,
}

/// Samples of one moment that are sent, or kept for later, together. The outbox stores these.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct OutboxEntry {
    pub format: u32,
    pub at: Timestamp,
    pub cluster: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
    /// `new` or `resumed`, for a real user's start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub team: Option<TeamStart>,
    pub samples: Vec<Sample>,
    /// These have keys of their own, which an earlier release passes over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opened: Option<Sample>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within_plan: Option<Sample>,
    /// That of a user's start, unless it is the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promise: Option<String>,
}

impl OutboxEntry {
    pub const FORMAT: u32 = 1;

    pub fn new(cluster: &str, probe: Option<&str>, at: Timestamp) -> Self {
        Self {
            format: Self::FORMAT,
            at,
            cluster: cluster.into(),
            probe: probe.map(Into::into),
            pace: None,
            start: None,
            team: None,
            samples: Vec::new(),
            opened: None,
            within_plan: None,
            promise: None,
        }
    }

    pub fn with(mut self, metric: Metric, value: impl Into<Option<f64>>) -> Self {
        self.samples.extend(value.into().map(|value| Sample { metric, by: None, value }));
        self
    }

    fn with_each<T: ToString>(mut self, metric: Metric, values: impl IntoIterator<Item = (T, f64)>) -> Self {
        self.samples.extend(values.into_iter().map(|(by, value)| Sample { metric, by: Some(by.to_string()), value }));
        self
    }

    pub fn paced(self, paces: &Paces) -> Self {
        Self { pace: self.probe.as_deref().map(|probe| paces.of(probe)), ..self }
    }

    /// Each sample with the dimensions that it is sent under. Those that the alarms read go by pace as well.
    pub fn series(&self) -> impl Iterator<Item = (Metric, f64, Dimensions<'_>)> {
        let own = self
            .samples
            .iter()
            .chain(&self.opened)
            .chain(&self.within_plan)
            .map(|sample| (sample, self.dimensions(sample)));
        let by_pace = self.samples.iter().filter_map(|sample| Some((sample, self.dimensions_by_pace(sample)?)));
        let series = own.chain(by_pace).map(|(sample, dimensions)| (sample.metric, sample.value, dimensions));
        series.chain(self.team.iter().flat_map(|team| self.series_of_team(team))).chain(self.series_of_promise())
    }

    /// The usual promise has none: its starts are those that no other has.
    fn series_of_promise(&self) -> impl Iterator<Item = (Metric, f64, Dimensions<'_>)> {
        let judged = self.samples.iter().find(|sample| sample.metric == Metric::UserStartWithinTarget);
        judged.zip(self.promise.as_deref()).into_iter().flat_map(|(judged, promise)| {
            let all = vec![("Cluster", self.cluster.as_str()), ("Promise", promise)];
            let of_team =
                self.team.as_ref().map(|team| [all.clone(), vec![("Namespace", team.team.as_str())]].concat());
            let of_team = of_team.map(|dimensions| (Metric::TeamPromiseStartWithinTarget, judged.value, dimensions));
            [(Metric::PromiseStartWithinTarget, judged.value, all)].into_iter().chain(of_team)
        })
    }

    /// They are made as they are sent, and so stay out of the outbox. Their names are their own, or a sum over all
    /// series of one name would count each start twice. Each costs money, so a team has no paths or causes.
    fn series_of_team<'a>(&'a self, team: &'a TeamStart) -> impl Iterator<Item = (Metric, f64, Dimensions<'a>)> {
        let of_team = |sample: &'a Sample| {
            let metric = match sample.metric {
                Metric::UserStartLatency => Metric::TeamStartLatency,
                Metric::UserStartVerdict => Metric::TeamStartVerdict,
                Metric::UserStartWithinTarget => Metric::TeamStartWithinTarget,
                _ => return None,
            };
            let dimensions = self.dimensions(sample).into_iter().filter(|(name, _)| *name != "Path");
            Some((metric, sample.value, dimensions.chain([("Namespace", team.team.as_str())]).collect()))
        };
        let over_budget = (Metric::TeamOverBudget, 1.0, vec![("Cluster", self.cluster.as_str())]);
        self.samples.iter().filter_map(of_team).chain(team.is_over_budget.then_some(over_budget))
    }

    fn dimensions_by_pace<'a>(&'a self, sample: &'a Sample) -> Option<Dimensions<'a>> {
        let pace = ("Pace", self.pace?.into());
        let is_read = match sample.metric {
            Metric::ProbeGood | Metric::ProbeDue => true,
            Metric::ProbeCause => CAUSES_BY_PACE.iter().any(|code| sample.by == Some(code.to_string())),
            // Otherwise a pause would read as an empty pool, and an outage would page twice.
            Metric::WarmNodes => self.samples.iter().any(|it| it.metric == Metric::ProbeGood && it.value == 1.0),
            _ => false,
        };
        is_read.then(|| self.dimensions(sample).into_iter().map(|it| if it.0 == "Probe" { pace } else { it }).collect())
    }

    fn dimensions<'a>(&'a self, sample: &'a Sample) -> Dimensions<'a> {
        let (probe, start) =
            (self.probe.as_deref().map(|probe| ("Probe", probe)), self.start.as_deref().map(|start| ("Start", start)));
        let (cluster, split) =
            (Some(("Cluster", self.cluster.as_str())), sample.metric.split_by().zip(sample.by.as_deref()));
        match sample.metric {
            Metric::GuideLatency => Vec::new(),
            Metric::LeftoverProbes | Metric::CanaryHeartbeat | Metric::OutboxDropped => cluster.into_iter().collect(),
            Metric::PoolStartWithinPlan => cluster.into_iter().chain(split).collect(),
            _ => [cluster, probe, start, split].into_iter().flatten().collect(),
        }
    }

    pub fn of_slot(cluster: &str, probe: &str, at: Timestamp) -> Self {
        Self::new(cluster, Some(probe), at).with(Metric::ProbeDue, 1.0)
    }

    /// How the canary is now.
    pub fn of_health(cluster: &str, leftovers: Option<usize>, trigger: Trigger, now: Timestamp) -> Self {
        Self::new(cluster, None, now)
            .with(Metric::LeftoverProbes, leftovers.map(|count| count as f64))
            .with(Metric::CanaryHeartbeat, (trigger == Trigger::Scheduled).then_some(1.0))
    }

    /// The same from the heartbeat, with what no probe may send in its place.
    pub fn of_heartbeat(cluster: &str, leftovers: Option<usize>, probes: &[Probe], now: Timestamp) -> Self {
        let scheduled = probes.iter().filter(|probe| probe.schedule.is_some());
        Self::of_health(cluster, leftovers, Trigger::Scheduled, now)
            .with(Metric::HeartbeatRun, 1.0)
            .with_each(Metric::ProbeScheduled, scheduled.map(|probe| (&probe.name, 1.0)))
    }

    /// For the heartbeat, so that an alarm can miss the readings of a job that does not run.
    ///
    /// A bad plan has no readings, and leaves its pool stuck at its last size.
    pub fn with_plans(self, pool: &PoolSettings) -> Self {
        let wanted = pool.plans.iter().map(|plan| plan.wanted_at(self.at) as f64).reduce(|sum, wanted| sum + wanted);
        self.with(Metric::PoolWanted, wanted).with(Metric::PoolStuck, (!pool.bad_plans.is_empty()).then_some(1.0))
    }

    pub fn of_pool(cluster: &str, reading: &PoolReading) -> Self {
        let of_pool = |count: Option<usize>| count.map(|count| (&reading.pool, count as f64));
        Self::new(cluster, None, reading.at)
            .with_each(Metric::PoolPlanned, of_pool(Some(reading.planned)))
            .with_each(Metric::PoolReady, of_pool(reading.ready))
            .with_each(Metric::PoolNodes, of_pool(reading.nodes))
            .with(Metric::PoolStuck, f64::from(reading.is_stuck()))
    }

    /// For a scheduled probe that is still followed at its deadline.
    pub fn of_overdue(cluster: &str, so_far: &StartResult) -> Self {
        Self::new(cluster, so_far.probe.as_deref(), so_far.counted_at()).with(Metric::ProbeGood, 0.0)
    }

    /// `already_counted` if `ProbeGood` went out at the deadline, while the probe was still followed.
    pub fn of_probe(cluster: &str, result: &StartResult, is_primary: bool, already_counted: bool) -> Self {
        let was_measured = matches!(result.verdict, Verdict::Healthy | Verdict::Degraded | Verdict::Failed)
            && result.ending != Some(Ending::NotStarted);
        let good = result.good.filter(|_| result.trigger == Trigger::Scheduled && !already_counted);
        // A refusal after 50 ms would read as a fast start, so of the failures only a timeout has a value.
        let timed_out = result.verdict == Verdict::Failed
            && !matches!(result.ending, Some(Ending::Rejected | Ending::StoppedEarly | Ending::Available));
        let guide_latency =
            result.firm_latency_ms().or(timed_out.then_some(result.elapsed_ms)).filter(|_| is_primary && was_measured);
        let phases = result.phases.iter().filter(|_| was_measured).map(|phase| (phase.name, seconds(phase.ms)));
        let by = Some(result.path.to_string());
        let opened = result.open_ms.map(|ms| Sample { metric: Metric::SpaceOpenLatency, by, value: seconds(ms) });
        Self { opened, ..Self::new(cluster, result.probe.as_deref(), result.ended_at()) }
            .with(Metric::GuideLatency, guide_latency.map(seconds))
            .with_each(Metric::SpaceStartupLatency, latency(result))
            .with_each(Metric::SpaceStartupPhase, phases)
            .with(Metric::ProbeGood, good.map(f64::from))
            .with_each(Metric::ProbeVerdict, [(result.verdict, 1.0)])
            .with_each(Metric::ProbeCause, result.causes.iter().map(|cause| (cause.code, 1.0)))
            .with(Metric::NodeLaunchAttempts, was_measured.then_some(result.attempts as f64))
            .with(Metric::WarmNodes, result.warm_nodes.map(|warm| warm as f64))
    }

    /// `target_ms` is what users are promised.
    pub fn of_user(cluster: &str, result: &StartResult, target_ms: f64) -> Self {
        let abandoned = Some(seconds(result.elapsed_ms)).filter(|_| result.verdict == Verdict::Abandoned);
        let start = Some(StartKind::of(result.resumed).to_string());
        Self { start, promise: result.promise.clone(), ..Self::new(cluster, None, result.ended_at()) }
            .with_each(Metric::UserStartLatency, latency(result))
            .with_each(Metric::UserStartVerdict, [(result.verdict, 1.0)])
            .with_each(Metric::UserStartCause, result.causes.iter().map(|cause| (cause.code, 1.0)))
            .with(Metric::UserStartWithinTarget, result.came_within(target_ms).map(f64::from))
            .with(Metric::UserAbandonedWait, abandoned)
    }

    /// Adds whether a user's start was as fast as the plan of its own pool promises.
    pub fn against_plan(self, result: &StartResult, plans: &[Plan]) -> Self {
        let judge = |pool: internment::Intern<String>| {
            let promise = plans.iter().find(|plan| plan.may_be_for(result.pool))?.promise?;
            let value = result.came_within(ms(promise.within))?.into();
            Some(Sample { metric: Metric::PoolStartWithinPlan, by: Some(pool.to_string()), value })
        };
        Self { within_plan: result.pool.pool().and_then(judge), ..self }
    }

    pub fn of_drill(cluster: &str, result: &StartResult) -> Self {
        Self::new(cluster, None, result.ended_at())
            .with_each(Metric::DrillStartLatency, latency(result))
            .with_each(Metric::DrillVerdict, [(result.verdict, 1.0)])
    }
}

fn latency(result: &StartResult) -> Option<(canary_core::startup::Path, f64)> {
    result.firm_latency_ms().map(|ms| (result.path, seconds(ms)))
}

fn seconds(ms: f64) -> f64 {
    (ms * 10.0).round() / 10_000.0
}

#[cfg(test)]
mod tests;
