//! Which series to ask for, and the facts that their answers give.

use std::collections::BTreeMap;

use canary_core::record::Trigger;
use canary_core::record::histogram::Percentiles;
use canary_core::slo::facts::{
    CauseTotal, CountsAs, LatencyPoint, PhaseTotal, ProbeFacts, SlotOutcome, StartFacts, StartKind, UserCounts,
    UserFacts,
};
use canary_core::slo::period::Second;
use canary_core::slo::{GoodCount, ReportTerms};
use canary_core::startup::{Code, Path, Phase, Verdict};
use strum::IntoEnumIterator;

use super::fetch::Statistic::{self, Maximum, P50, P90, P99, SampleCount, Sum};
use super::fetch::{MetricQuery, Points};
use super::resolution::step_at;
use crate::metrics::samples::Metric;

const LATENCY_STATS: [Statistic; 5] = [SampleCount, P50, P90, P99, Maximum];

fn busy_codes() -> impl Iterator<Item = Code> {
    Code::iter().filter(|code| code.means_busy())
}

pub fn good_queries(metric: Metric, dimensions: &[(&'static str, String)]) -> [MetricQuery; 2] {
    [Sum, SampleCount].map(|stat| MetricQuery { metric, dimensions: dimensions.to_vec(), stat })
}

/// Points by query. A query with no data reads as empty.
#[derive(Default)]
pub struct Answers(pub BTreeMap<MetricQuery, Points>);

impl Answers {
    pub fn points(&self, query: &MetricQuery) -> impl Iterator<Item = (Second, f64)> + use<'_> {
        self.0.get(query).into_iter().flatten().map(|(at, value)| (*at, *value))
    }

    pub fn at(&self, query: &MetricQuery, at: Second) -> f64 {
        self.0.get(query).and_then(|points| points.get(&at)).copied().unwrap_or_default()
    }

    fn sum(&self, query: &MetricQuery) -> f64 {
        self.points(query).map(|(_, value)| value).sum()
    }

    /// Of a series of ones and zeros, by its [`good_queries`].
    pub fn good_count(&self, queries: &[MetricQuery; 2]) -> GoodCount {
        let [good, total] = queries.each_ref().map(|query| self.sum(query) as u64);
        GoodCount { good: good.min(total), total }
    }
}

/// A probe, or one kind of users' starts, in one cluster or one team.
pub struct SeriesOwner {
    dimensions: Vec<(&'static str, String)>,
    latency: Metric,
    verdict: Metric,
    good: Metric,
}

impl SeriesOwner {
    pub fn probe(cluster: &str, probe: &str) -> Self {
        Self {
            dimensions: vec![("Cluster", cluster.into()), ("Probe", probe.into())],
            latency: Metric::SpaceStartupLatency,
            verdict: Metric::ProbeVerdict,
            good: Metric::ProbeGood,
        }
    }

    pub fn users(cluster: &str, kind: StartKind) -> Self {
        Self {
            dimensions: vec![("Cluster", cluster.into()), ("Start", kind.to_string())],
            latency: Metric::UserStartLatency,
            verdict: Metric::UserStartVerdict,
            good: Metric::UserStartWithinTarget,
        }
    }

    pub fn team(cluster: &str, namespace: &str, kind: StartKind) -> Self {
        Self {
            dimensions: vec![("Cluster", cluster.into()), ("Start", kind.to_string()), ("Namespace", namespace.into())],
            latency: Metric::TeamStartLatency,
            verdict: Metric::TeamStartVerdict,
            good: Metric::TeamStartWithinTarget,
        }
    }

    fn query(&self, metric: Metric, stat: Statistic) -> MetricQuery {
        MetricQuery { metric, dimensions: self.dimensions.clone(), stat }
    }

    fn split(&self, metric: Metric, by: impl ToString, stat: Statistic) -> MetricQuery {
        let mut query = self.query(metric, stat);
        query.dimensions.extend(metric.split_by().map(|name| (name, by.to_string())));
        query
    }

    fn verdicts(&self, verdict: Verdict) -> MetricQuery {
        self.split(self.verdict, verdict, Sum)
    }

    fn causes(&self, code: Code) -> MetricQuery {
        self.split(Metric::ProbeCause, code, Sum)
    }

    /// Wanted at the finest step, over all of the report's reach.
    pub fn outcome_queries(&self) -> Vec<MetricQuery> {
        let good = self.good_queries();
        let verdicts = [Verdict::Skipped, Verdict::Inconclusive, Verdict::Failed].map(|verdict| self.verdicts(verdict));
        let held_by = busy_codes().chain([Code::PoolFull, Code::PoolPaused]).map(|code| self.causes(code));
        good.into_iter().chain(verdicts).chain(held_by).chain([self.query(Metric::ProbeDue, Sum)]).collect()
    }

    pub fn outcomes(&self, answers: &Answers, terms: &ReportTerms) -> Vec<SlotOutcome> {
        let outcome = |at, times: f64, counts_as| SlotOutcome {
            at,
            took: 0,
            spread: step_at(at, terms.now) as u16 - 1,
            times: times.round() as u16,
            counts_as,
        };
        let sums = self.query(self.good, Sum);
        let mut outcomes = Vec::new();
        for (at, total) in answers.points(&self.query(self.good, SampleCount)) {
            let good = answers.at(&sums, at).min(total);
            outcomes.extend([outcome(at, good, CountsAs::Good), outcome(at, total - good, CountsAs::Bad)]);
        }
        for (at, times) in answers.points(&self.verdicts(Verdict::Inconclusive)) {
            outcomes.push(outcome(at, times, CountsAs::Unmeasured));
        }
        for (at, skipped) in answers.points(&self.verdicts(Verdict::Skipped)) {
            let held_by = |code| answers.at(&self.causes(code), at);
            // A full pool is in `ProbeGood` already. One skip may have several causes, so each takes from what is left.
            let left = (skipped - held_by(Code::PoolFull)).max(0.0);
            let paused = held_by(Code::PoolPaused).min(left);
            let busy = busy_codes().map(held_by).sum::<f64>().min(left - paused);
            outcomes.extend([
                outcome(at, paused, CountsAs::Paused),
                outcome(at, busy, CountsAs::Busy),
                outcome(at, left - paused - busy, CountsAs::Unmeasured),
            ]);
        }
        outcomes.retain(|outcome| outcome.times > 0);
        outcomes.sort_unstable();
        outcomes
    }

    pub fn due(&self, answers: &Answers, terms: &ReportTerms) -> Vec<Second> {
        let due = answers.points(&self.query(Metric::ProbeDue, Sum)).filter(|(at, _)| terms.period.contains(*at));
        // No schedule has more than one slot a minute, so more is a datum that was sent twice.
        let slots = |at, times: f64| (times as usize).min(step_at(at, terms.now) as usize / 60);
        due.flat_map(|(at, times)| std::iter::repeat_n(at, slots(at, times))).collect()
    }

    /// Wanted at the finest step, over the period.
    pub fn point_queries(&self) -> Vec<MetricQuery> {
        Path::iter().flat_map(|path| [SampleCount, Maximum].map(|stat| self.split(self.latency, path, stat))).collect()
    }

    /// Wanted as one point for a whole period, since percentiles cannot be merged.
    pub fn latency_queries(&self) -> Vec<MetricQuery> {
        Path::iter().flat_map(|path| LATENCY_STATS.map(|stat| self.split(self.latency, path, stat))).collect()
    }

    pub fn latency(&self, totals: &Answers) -> BTreeMap<Path, Percentiles> {
        let of_path = |path| Some((path, percentiles(totals, |stat| self.split(self.latency, path, stat))?));
        Path::iter().filter_map(of_path).collect()
    }

    pub fn probe_total_queries(&self) -> Vec<MetricQuery> {
        let of_phase = |phase| [SampleCount, Sum].map(|stat| self.split(Metric::SpaceStartupPhase, phase, stat));
        let causes = Code::iter().map(|code| self.causes(code));
        Phase::iter().flat_map(of_phase).chain(causes).chain(self.latency_queries()).collect()
    }

    /// All but the outcomes, the previous period and what the config knows.
    pub fn probe_facts(&self, series: &Answers, totals: &Answers, terms: &ReportTerms) -> ProbeFacts {
        let in_period = |(at, _): &(Second, f64)| terms.counts(terms.period, *at);
        let mut points = Vec::new();
        for path in Path::iter() {
            let longest = self.split(self.latency, path, Maximum);
            let point = |(at, times): (Second, f64)| {
                LatencyPoint::new(at, path, series.at(&longest, at) * 1_000.0, times as u16)
            };
            points.extend(series.points(&self.split(self.latency, path, SampleCount)).filter(in_period).map(point));
        }
        let phase_total = |phase| {
            let sum = |stat| totals.sum(&self.split(Metric::SpaceStartupPhase, phase, stat));
            (phase, PhaseTotal { count: sum(SampleCount) as u64, ms: sum(Sum) * 1_000.0 })
        };
        let cause_total = |code: Code| {
            let count = totals.sum(&self.causes(code)) as u64;
            (code.to_string(), CauseTotal { count, ..CauseTotal::default() })
        };
        let count = |query| series.points(&query).filter(in_period).map(|(_, times)| times).sum::<f64>() as u64;
        let went_cold = points.iter().filter(|point| point.path == Path::Cold).map(|point| u64::from(point.times));
        ProbeFacts {
            trigger: Trigger::Scheduled,
            failed: count(self.verdicts(Verdict::Failed)),
            found_no_warm_node: went_cold.sum::<u64>().saturating_add(count(self.causes(Code::PoolFull))),
            points,
            due: self.due(series, terms),
            latency: self.latency(totals),
            phases: Phase::iter().map(phase_total).filter(|(_, total)| total.count > 0).collect(),
            causes: Code::iter().map(cause_total).filter(|(_, total)| total.count > 0).collect(),
            ..ProbeFacts::default()
        }
    }

    pub fn good_queries(&self) -> [MetricQuery; 2] {
        good_queries(self.good, &self.dimensions)
    }

    fn count_queries(&self) -> impl Iterator<Item = MetricQuery> {
        let verdicts = Verdict::iter().map(|verdict| self.verdicts(verdict));
        verdicts.chain(self.good_queries())
    }

    pub fn counts(&self, totals: &Answers) -> UserCounts {
        let count = |verdict| totals.sum(&self.verdicts(verdict)) as u64;
        UserCounts {
            starts: Verdict::iter().map(count).fold(0, u64::saturating_add),
            failed: count(Verdict::Failed),
            abandoned: count(Verdict::Abandoned),
            within: totals.good_count(&self.good_queries()),
        }
    }

    pub fn user_total_queries(&self) -> Vec<MetricQuery> {
        self.count_queries().chain(self.latency_queries()).collect()
    }

    pub fn user_facts(&self, totals: &Answers) -> UserFacts {
        UserFacts { counts: self.counts(totals), latency: self.latency(totals) }
    }

    pub fn team_total_queries(&self) -> Vec<MetricQuery> {
        self.count_queries().chain(LATENCY_STATS.map(|stat| self.query(self.latency, stat))).collect()
    }

    pub fn team_facts(&self, totals: &Answers) -> StartFacts {
        let latency = percentiles(totals, |stat| self.query(self.latency, stat));
        StartFacts { counts: self.counts(totals), latency, cause: None }
    }
}

fn percentiles(totals: &Answers, query: impl Fn(Statistic) -> MetricQuery) -> Option<Percentiles> {
    let count = totals.sum(&query(SampleCount)).round() as u64;
    let ms = |stat| {
        let seconds = totals.points(&query(stat)).map(|(_, value)| value);
        (seconds.fold(0.0, f64::max) * 10_000.0).round() / 10.0
    };
    // CloudWatch's percentiles are estimates, which can lie above every real sample.
    let max_ms = ms(Maximum);
    let [p50_ms, p90_ms, p99_ms] = [P50, P90, P99].map(|stat| ms(stat).min(max_ms));
    (count > 0).then_some(Percentiles { count, p50_ms, p90_ms, p99_ms, max_ms })
}
