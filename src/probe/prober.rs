//! Takes one probe through the steps of a run. `run` and `serve` both come through here.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use canary_core::gates::Gates;
use canary_core::pool::space_pod::SpacePod;
use canary_core::record::{self, ResultLabel, StartResult, Trigger};
use canary_core::startup::{Analysis, Cause, Ending, Path, Start, Steering, Tracker, Verdict};
use canary_core::text;
use jiff::Timestamp;

use super::own_queue::ACTIVE_WITHIN;
use super::preflight::{WhichStart, warn_of_unchecked};
use super::run::{Action, AtTheGates, Context, MeasuredStart, Prepared, Run, despite_panic};
use super::{ProbeError, cleanup};
use crate::config::Probe;
use crate::follow::PoolWatch;
use crate::metrics::samples::OutboxEntry;
use crate::store::Sink;

pub struct Prober<'a> {
    pub context: Context<'a>,
    sink: &'a Sink,
    warned: RefCell<BTreeSet<String>>,
}

pub struct ProbeOutcome {
    /// `None` if a manual probe could not even begin.
    pub result: Option<StartResult>,
    /// The canary's own troubles, already logged.
    pub failures: Vec<ProbeError>,
    /// No probe, of this run or another, is known or feared to be left.
    pub is_clean: bool,
}

/// What a probe is doing now.
pub enum Activity<'a> {
    Starting(&'a str, &'a Analysis),
    /// A resume probe, between its starts.
    Stopping(&'a str),
    Refilling,
}

/// How far a probe got.
enum Attempted {
    /// No Space was measured. A manual probe that could not begin has no result either.
    NotMeasured(Option<StartResult>),
    Measured(MeasuredStart),
    /// It evicted a placeholder, so its result waits for the refill.
    Evicted(MeasuredStart, Box<PoolWatch>),
}

impl<'a> Prober<'a> {
    pub fn new(context: Context<'a>, sink: &'a Sink) -> Self {
        Self { context, sink, warned: RefCell::default() }
    }

    /// The longest that one probe can take: its turn, three sweeps, its queue, its starts, its cleanup and the refill.
    pub fn longest(&self, probe: &Probe) -> Duration {
        let safety = &self.context.config.safety;
        let waits = self.context.lease_wait() + ACTIVE_WITHIN + safety.cleanup_timeout * 4 + safety.refill_timeout;
        waits + self.context.lifetime(probe)
    }

    /// `progress` hears of each change, and `report` of the result as soon as it is saved.
    pub async fn probe(
        &self,
        probe: &Probe,
        mut progress: impl FnMut(Activity),
        report: impl FnOnce(&StartResult),
    ) -> ProbeOutcome {
        let mut run = Run::new(self.context, probe, Action::Probe);
        // Each wrapper of a future holds it twice, so the big steps are boxed, or a debug build runs out of stack.
        let attempt = Box::pin(self.attempt(&mut run, probe, &mut progress));
        let attempted = despite_panic(attempt).await.unwrap_or_else(|error| {
            // A slot that came to nothing must still show in the report.
            let result = StartResult {
                error: Some(text::clean(&error.to_string())),
                ..inconclusive(&run, probe, Ending::NotStarted)
            };
            run.failures.push(error);
            Attempted::NotMeasured(Some(result).filter(|_| self.context.trigger == Trigger::Scheduled))
        });

        let mut cleaned_up = None;
        let (result, start) = match attempted {
            Attempted::NotMeasured(result) => {
                if let Some(result) = &result {
                    self.sink
                        .announce(result, |cluster| OutboxEntry::of_probe(cluster, result, probe.is_primary, false))
                        .await;
                }
                (result, None)
            }
            Attempted::Measured(MeasuredStart { followed, label, result }) => (Some(result), Some((followed, label))),
            Attempted::Evicted(MeasuredStart { followed, label, .. }, mut watch) => {
                progress(Activity::Refilling);
                cleaned_up =
                    Some(futures::join!(self.clean_up_and_refill(&mut run, probe, &mut watch), self.sink.flush()));
                let label = ResultLabel { refill_ms: watch.impact.refilled_after.map(record::ms), ..label };
                (Some(followed.result(&label)), Some((followed, label)))
            }
        };
        drop(progress);
        if let Some(result) = &result {
            run.failures.extend(self.sink.keep(result, start).await.into_iter().map(Into::into));
            report(result);
        }
        let (is_gone, mut published) = match cleaned_up {
            Some(done) => done,
            None => futures::join!(Box::pin(run.clean_up(drop)), self.sink.flush()),
        };
        let mut is_clean = is_gone && run.swept.is_some_and(|swept| swept.remaining + swept.leftovers == 0);
        if result.is_some() && self.context.config.cloudwatch.is_some() {
            let leftovers = self.count_leftovers(&run, is_gone).await;
            is_clean &= leftovers == Some(0);
            published = published.and(self.sink.send_health_metrics(leftovers, self.context.trigger).await);
        }
        run.failures.extend(published.err().map(Into::into));
        for failure in &run.failures {
            tracing::error!(probe = probe.name, "{failure}");
        }
        ProbeOutcome { result, failures: run.failures, is_clean }
    }

    /// In every probed namespace, since they share one series. `None` if that cannot be told.
    async fn count_leftovers(&self, run: &Run<'_>, is_gone: bool) -> Option<usize> {
        let Context { api, config, .. } = self.context;
        let here = run.swept?.leftovers + usize::from(!is_gone);
        let others = config.probed_namespaces(api.default_namespace()).into_iter();
        let elsewhere = cleanup::count(api, config, others.filter(|namespace| *namespace != run.namespace()));
        match self.context.stop.run_until_cancelled(elsewhere).await {
            Some(Ok(elsewhere)) => return Some(here + elsewhere),
            Some(Err(error)) => tracing::warn!("{error}. Leftovers there are not counted"),
            None => {}
        }
        // A count of a part may raise the alarm, but must not clear it.
        (here > 0).then_some(here)
    }

    async fn attempt(
        &self,
        run: &mut Run<'_>,
        probe: &Probe,
        mut progress: impl FnMut(Activity),
    ) -> Result<Attempted, ProbeError> {
        let not_measured = |result| Ok(Attempted::NotMeasured(Some(result)));
        let mut asked = match Box::pin(run.prepare()).await? {
            Prepared::Interrupted => return not_measured(inconclusive(run, probe, Ending::Interrupted)),
            Prepared::NotOurTurn(gates) => return not_measured(not_created(run.label(), probe, gates)),
            Prepared::AtTheGates(asked) => asked,
        };
        warn_of_unchecked(&asked.clearance.gates);
        asked.preflight.warn_of_missing_priority_class();
        let measured = loop {
            let Some(steered) = Box::pin(run.open_way(&mut asked.clearance)).await? else {
                return not_measured(held_back(run, probe, *asked));
            };
            let show = |_, tracker: &Tracker| progress(Activity::Starting(tracker.start.name(), &tracker.analysis));
            let Some(measured) = run.follow(&mut asked, &steered, self.sink, show).await.0.pop() else {
                let interrupted = inconclusive(run, probe, Ending::Interrupted);
                return run.failures.pop().map_or_else(|| not_measured(interrupted), Err);
            };
            let start = &measured.followed.tracker.start;
            self.warn_of_differences(probe, &steered.pod, start);
            self.warn_of_early_available(probe, &measured.result);
            if !run.leads_to_resume(&measured) {
                break measured;
            }
            progress(Activity::Stopping(start.name()));
            match self.context.stop.run_until_cancelled(Box::pin(run.stop_for_resume(*asked, &measured))).await {
                Some(again) => *asked = again?,
                None => return not_measured(inconclusive(run, probe, Ending::Interrupted)),
            }
        };
        if run.which_start() == WhichStart::First {
            tracing::warn!(
                "probe {} did not get as far as its resume, so its result is of its first start",
                probe.name
            );
        }

        let analysis = &measured.followed.tracker.analysis;
        let may_have_evicted = analysis.disturbed && analysis.path != Path::Cold;
        if analysis.path == Path::Preempt || (may_have_evicted && !asked.watch.impact.displaced.is_empty()) {
            return Ok(Attempted::Evicted(measured, Box::new(asked.watch)));
        }
        Ok(Attempted::Measured(measured))
    }

    fn warn_of_early_available(&self, probe: &Probe, result: &StartResult) {
        if result.latency_ms.is_some() && !result.ide_checked {
            self.warn_once(format!(
                "the server refused or dropped the readiness probe of probe {}, so its latency ends before the IDE \
                 answers, and a dead IDE would pass. Upgrade the Spaces add-on, or allow `spec.readinessProbe`",
                probe.name
            ));
        }
    }

    fn warn_of_differences(&self, probe: &Probe, expected: &SpacePod, start: &Start) {
        let differences = start.pod().map(|real| expected.differences(real)).unwrap_or_default();
        if !differences.is_empty() {
            self.warn_once(format!(
                "the pod of probe {} is not the one that the safety gates reckoned with: {}. A webhook or a policy \
                 may change it",
                probe.name,
                differences.join("; ")
            ));
        }
    }

    /// Returns whether the probe is gone.
    async fn clean_up_and_refill(&self, run: &mut Run<'_>, probe: &Probe, watch: &mut PoolWatch) -> bool {
        if probe.steering == Steering::Preempt {
            watch.wait_for_replacement().await;
        }
        let (is_gone, ()) = futures::join!(
            Box::pin(run.clean_up(drop)),
            watch.wait_until_whole(self.context.config.safety.refill_timeout)
        );
        if watch.impact.is_doubled_up(watch.cluster()) {
            tracing::warn!(
                "probe {} evicted a placeholder, and its replacement runs on a node that was warm already, so users \
                 have a warm node fewer. Give each pool's placeholders an anti-affinity against those of every pool",
                probe.name
            );
        } else if !watch.impact.is_refilled() {
            tracing::warn!(
                "probe {} evicted a placeholder, and the warm pool is not whole again yet. Users have a warm node \
                 fewer until it is; `spaces-canary doctor` says what it waits for",
                probe.name
            );
        }
        is_gone
    }

    /// A service would otherwise say it at every slot.
    fn warn_once(&self, warning: String) {
        if self.warned.borrow_mut().insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }
}

fn skipped(label: &ResultLabel, probe: &Probe, causes: Vec<Cause>) -> StartResult {
    let result = StartResult::skipped(label, Timestamp::now(), probe.steering.path(), probe.limits, causes);
    StartResult { template: probe.space.template.clone(), resumed: probe.resume, ..result }
}

fn not_created(label: ResultLabel, probe: &Probe, gates: Gates) -> StartResult {
    let (label, has_failed) =
        (ResultLabel { unchecked: gates.unchecked.clone(), ..label }, gates.user_would_wait.is_some());
    let result = skipped(&label, probe, gates.into_causes());
    if has_failed { result.failed_in_queue() } else { result }
}

fn held_back(run: &Run, probe: &Probe, AtTheGates { preflight, clearance, .. }: AtTheGates) -> StartResult {
    let pod = &preflight.draft.pod;
    let label = ResultLabel { team_queue: pod.queue.clone(), ..run.label() };
    StartResult {
        warm_nodes: clearance.warm_nodes,
        image: pod.space.image.as_deref().map(text::clean),
        requests: Some(pod.requests().asked()),
        ..not_created(label, probe, clearance.gates)
    }
}

fn inconclusive(run: &Run, probe: &Probe, ending: Ending) -> StartResult {
    StartResult { verdict: Verdict::Inconclusive, ending: Some(ending), ..skipped(&run.label(), probe, Vec::new()) }
}
