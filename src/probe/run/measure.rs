//! Starts a run's Spaces, follows them, and saves their results.

use std::sync::Arc;
use std::time::Duration;

use canary_core::record::{ResultLabel, StartResult};
use canary_core::startup::{Cause, Code, Ending, Origin, Step, Terms, Tracker};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Action, AtTheGates, Context, MeasuredStart, Run};
use crate::follow::Followed;
use crate::follow::batch::{Batch, BatchEvent, StartRequest};
use crate::metrics::samples::OutboxEntry;
use crate::probe::manifest::SpaceDraft;
use crate::probe::preflight::WhichStart;
use crate::probe::template;
use crate::store::{self, Sink};

/// What the following hands to the saving, which waits on disks and networks.
enum ToSave {
    Overdue(Box<StartResult>),
    Ended(Box<Followed>),
}

impl Run<'_> {
    /// Starts the Spaces, follows them, and saves each result as it ends. Also gives why any were never requested.
    ///
    /// A probe's result is announced but not kept: it may still have to wait for its refill.
    pub async fn follow(
        &mut self,
        AtTheGates { preflight, clearance, watch }: &mut AtTheGates<'_>,
        steered: &SpaceDraft,
        sink: &Sink,
        mut progress: impl FnMut(usize, &Tracker),
    ) -> (Vec<MeasuredStart>, Option<Cause>) {
        let promise = (self.action != Action::Probe).then(|| preflight.promise());
        let terms = Terms {
            workloads_elsewhere: clearance.workloads_elsewhere.clone(),
            is_held_to_ready_nodes: clearance.is_held_to_ready_nodes,
            origin: if self.action == Action::Probe { Origin::Probe } else { Origin::Drill },
            intended: clearance.intended,
            cold_deadline: self.probe.cold_deadline,
            warm_nodes: clearance.warm_nodes,
            target: promise.map(|promise| promise.good_within),
            promise_name: promise.and_then(|promise| promise.name.clone()),
            resumed: self.which_start() == WhichStart::Resume,
            opens: self.browser.is_some(),
            ..Terms::default()
        };
        let Context { api, stop, .. } = self.context;
        let requests = self.requests(steered);
        let browser = self.browser.clone();
        let batch = Batch { api, namespace: self.namespace(), requests: &requests, terms, browser, stop };
        let label = ResultLabel {
            unchecked: clearance.gates.unchecked.clone(),
            team_queue: preflight.draft.pod.queue.clone(),
            pool: preflight.pool(watch.cluster()),
            admission_checks_left_out: clearance.own_queue.iter().flat_map(|own| own.checks_left_out.clone()).collect(),
            ..self.label()
        };
        let (to_save, saving) = mpsc::unbounded_channel();
        let overdue_label = label.clone();
        let tell = move |event: BatchEvent| {
            let work = match event {
                BatchEvent::Progress(_, tracker, Step::Overdue) => {
                    ToSave::Overdue(Box::new(StartResult::new(&overdue_label, &tracker.start, &tracker.analysis)))
                }
                BatchEvent::Progress(index, tracker, _) => return progress(index, tracker),
                BatchEvent::Ended(followed) => ToSave::Ended(followed),
            };
            // The saving outlives this closure.
            let _ = to_save.send(work);
        };
        self.may_have_created = true;
        let gate = async |unsent| preflight.would_evict_now(unsent).await;
        let (outcome, measured) =
            futures::join!(batch.run(watch, gate, tell), self.save(saving, &label, &preflight.draft, sink));

        let is_rejected = |one: &MeasuredStart| one.result.ending == Some(Ending::Rejected);
        let named = |(index, until): (usize, Instant)| Some((self.names.get(index)?.clone(), until));
        self.unconfirmed = outcome.unconfirmed.into_iter().filter_map(named).collect();
        self.may_have_created =
            self.stopped.is_some() || !measured.iter().all(is_rejected) || !self.unconfirmed.is_empty();
        self.failures.extend(outcome.error.map(|error| template::explain(error, self.namespace()).into()));
        (measured, outcome.held_by)
    }

    async fn save(
        &mut self,
        mut saving: mpsc::UnboundedReceiver<ToSave>,
        label: &ResultLabel,
        of_team: &SpaceDraft,
        sink: &Sink,
    ) -> Vec<MeasuredStart> {
        let mut measured = Vec::new();
        let mut already_counted = false;
        while let Some(work) = saving.recv().await {
            let followed: Arc<Followed> = match work {
                ToSave::Ended(followed) => followed.into(),
                ToSave::Overdue(so_far) => {
                    self.count_as_overdue(&so_far, sink).await;
                    already_counted = true;
                    continue;
                }
            };
            let label = ResultLabel { id: store::new_id(), ..label.clone() };
            let result = followed.result(&label);
            self.disturbed |= followed.tracker.analysis.disturbed;
            if let Some(lease) = self.lease.as_ref().filter(|_| result.has_cause(Code::EvictedUser)) {
                lease.note_eviction(&of_team.queue_names()).await;
            }
            let one = MeasuredStart { followed, label, result };
            if self.action != Action::Probe {
                sink.announce(&one.result, |cluster| OutboxEntry::of_drill(cluster, &one.result)).await;
                let errors = sink.keep(&one.result, Some((one.followed.clone(), one.label.clone()))).await;
                self.failures.extend(errors.into_iter().map(Into::into));
            } else if !self.leads_to_resume(&one) {
                let entry =
                    |cluster: &str| OutboxEntry::of_probe(cluster, &one.result, self.probe.is_primary, already_counted);
                sink.announce(&one.result, entry).await;
            }
            measured.push(one);
        }
        measured
    }

    async fn count_as_overdue(&self, so_far: &StartResult, sink: &Sink) {
        let probe = self.probe;
        tracing::warn!(probe = probe.name, "past its deadline for want of a node: counted as bad, and still followed");
        sink.count_as_bad(so_far).await;
        if let Some(lease) = &self.lease {
            lease.note_disturbance().await;
        }
    }

    fn requests(&self, steered: &SpaceDraft) -> Vec<StartRequest> {
        if let Some(stopped) = &self.stopped {
            return vec![stopped.resume(steered)];
        }
        let over = match self.action {
            Action::Probe => Duration::ZERO,
            Action::Drill { over, .. } => over,
        };
        let gaps = u32::try_from(self.names.len() - 1).unwrap_or(u32::MAX).max(1);
        (0..)
            .zip(self.manifests(steered))
            .map(|(n, body)| StartRequest { body, resumes: None, after: over * n / gaps })
            .collect()
    }
}
