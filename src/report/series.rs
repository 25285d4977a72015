//! What is kept of one probe's results.

use canary_core::record::StartResult;
use canary_core::record::histogram::LatenciesByPath;
use canary_core::slo::ReportTerms;
use canary_core::slo::SLOWEST;
use canary_core::slo::facts::{CountsAs, LatencyPoint, ProbeFacts, ProbeTarget, SlotOutcome, StartSummary, named};
use canary_core::startup::{Code, Path, Verdict};
use jiff::Timestamp;

/// Each costs a pass over the period's minutes.
const MOST_SCHEDULES: usize = 20;

/// One probe's results of one trigger.
#[derive(Default)]
pub struct ProbeSeries {
    facts: ProbeFacts,
    latencies: LatenciesByPath,
    previous_latencies: LatenciesByPath,
    newest: Option<Timestamp>,
    newest_with_a_space: Option<Timestamp>,
    /// Of any result in the period.
    namespace: Option<String>,
    pub in_period: u64,
}

impl ProbeSeries {
    pub fn add(&mut self, result: &StartResult, terms: &ReportTerms) {
        let at = result.counted_at().as_second();
        let counts_as = CountsAs::of(result);
        let took = (at - result.started_at.as_second()).try_into().unwrap_or(u16::MAX);
        self.facts.outcomes.push(SlotOutcome { at, took, spread: 0, times: 1, counts_as });
        self.facts.trigger = result.trigger;
        if at < terms.period.to && self.newest < Some(result.started_at) {
            self.newest = Some(result.started_at);
            self.facts.intended = result.intended_path;
            self.facts.good_within_ms = result.good_within_ms.map(|ms| ms as f64);
        }
        self.add_space(result, terms);
        self.add_schedule(result);
        if terms.counts(terms.previous, at) {
            self.previous_latencies.record(result);
        }
        if !terms.counts(terms.period, at) {
            return;
        }
        self.in_period += 1;
        self.latencies.record(result);
        self.facts.points.extend(result.firm_latency_ms().map(|ms| LatencyPoint::new(at, result.path, ms, 1)));
        self.facts.failed += u64::from(result.verdict == Verdict::Failed);
        self.add_causes(result);
        if result.has_cause(Code::PoolFull) {
            self.facts.found_no_warm_node += 1;
        } else if counts_as.good().is_some() {
            self.add_measured(result);
        }
    }

    fn add_schedule(&mut self, result: &StartResult) {
        let (Some(schedule), began) = (&result.schedule, result.started_at.as_second()) else { return };
        if let Some((first, last)) = self.facts.schedules.get_mut(schedule) {
            (*first, *last) = (began.min(*first), began.max(*last));
        } else if self.facts.schedules.len() < MOST_SCHEDULES {
            self.facts.schedules.insert(schedule.clone(), (began, began));
        }
    }

    fn add_space(&mut self, result: &StartResult, terms: &ReportTerms) {
        let Some(space) = &result.space else { return };
        let at = result.counted_at().as_second();
        if at < terms.period.to && self.newest_with_a_space < Some(result.started_at) {
            self.newest_with_a_space = Some(result.started_at);
            self.facts.space =
                Some(ProbeTarget { namespace: space.namespace.clone(), template: result.template.clone() });
        }
        if terms.counts(terms.period, at) {
            self.facts.is_mixed |= *self.namespace.get_or_insert_with(|| space.namespace.clone()) != space.namespace;
        }
    }

    fn add_causes(&mut self, result: &StartResult) {
        for cause in &result.causes {
            let total = self.facts.causes.entry(cause.code.to_string()).or_default();
            total.count += 1;
            if total.last_at < Some(result.started_at) {
                total.last_at = Some(result.started_at);
                total.message.clone_from(&cause.message);
                total.fix.clone_from(&cause.fix);
            }
        }
    }

    /// What only a start that counts as good or bad adds.
    fn add_measured(&mut self, result: &StartResult) {
        self.facts.found_no_warm_node += u64::from(result.path == Path::Cold || result.has_cause(Code::WarmPoolEmpty));
        for phase in &result.phases {
            let total = self.facts.phases.entry(phase.name).or_default();
            total.count += 1;
            total.ms += phase.ms;
        }
        let rank = (result.waited_ms(), result.started_at);
        keep_top(&mut self.facts.slowest, SLOWEST, result, |kept| (kept.elapsed_ms, kept.started_at) >= rank);
    }

    pub fn is_empty(&self) -> bool {
        self.facts.outcomes.is_empty()
    }

    pub fn finish(mut self) -> ProbeFacts {
        self.facts.outcomes.sort_unstable();
        let latency = self.latencies.percentiles();
        ProbeFacts { latency, previous_latency: self.previous_latencies.percentiles(), ..self.facts }
    }
}

/// Adds `result` to a ranked list, if fewer than `limit` of it stay ahead.
pub fn keep_top(
    list: &mut Vec<StartSummary>,
    limit: usize,
    result: &StartResult,
    stays_ahead: impl Fn(&StartSummary) -> bool,
) {
    let place = list.partition_point(stays_ahead);
    if place >= limit {
        return;
    }
    let summary = StartSummary {
        cluster: result.cluster.as_deref().and_then(named),
        probe: result.probe.clone().unwrap_or_default(),
        id: result.id.clone(),
        started_at: result.started_at,
        path: result.path,
        verdict: result.verdict,
        latency_ms: result.latency_ms,
        elapsed_ms: result.waited_ms(),
        longest_phase: result.phases.iter().max_by(|a, b| a.ms.total_cmp(&b.ms)).map(|phase| phase.name),
        cause: result.causes.first().map(|cause| cause.code.to_string()),
    };
    list.insert(place, summary);
    list.truncate(limit);
}
