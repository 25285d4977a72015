//! What the service does and when: jobs that each have a schedule, and the probes that they queue.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use canary_core::record::StartResult;
use futures::future::join_all;
use jiff::Timestamp;
use strum::IntoEnumIterator;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_cron_scheduler::{JobScheduler, JobSchedulerError};

use super::http::AppState;
use super::slots::{self, Slot};
use super::turns::Turns;
use crate::config::Probe;
use crate::probe::run::Context;
use crate::probe::{Prober, cleanup};
use crate::resize::{Goal, Resizer};
use crate::store::Sink;

/// Added to each job's own deadlines before it counts as stalled.
const GRACE: Duration = Duration::from_mins(5);

/// Each runs apart from the others, so one that hangs holds up none of them.
#[derive(Clone, Copy, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Job {
    /// Claims the slots that are due, and queues their probes. The scheduler's own syntax differs from Kubernetes' in days, Sunday and time
    /// zones, so their schedules are read here, once a minute.
    Schedule,
    /// Records the slots that were claimed, and retries the outbox.
    Outbox,
    /// Sweeps if need be, and says that the canary is alive.
    Heartbeat,
    /// Keeps each warm pool to its plan.
    Pool,
}

impl Job {
    /// In the scheduler's six fields, seconds first.
    fn schedule(self) -> &'static str {
        match self {
            Self::Schedule | Self::Outbox | Self::Pool => "0 * * * * *",
            Self::Heartbeat => "0 */5 * * * *",
        }
    }

    fn runs_at_launch(self) -> bool {
        !matches!(self, Self::Schedule)
    }

    fn stalled_after(self) -> Duration {
        match self {
            Self::Schedule => GRACE,
            Self::Outbox | Self::Heartbeat | Self::Pool => GRACE * 3,
        }
    }
}

pub struct Jobs<'a> {
    prober: Prober<'a>,
    sink: &'a Sink,
    state: &'a AppState,
    /// The probes that have a schedule.
    probes: &'a [&'a Probe],
    /// The probes for which we have claimed a slot, and that have not begun.
    turns: RefCell<Turns>,
    is_due: Notify,
    /// The slots before this are claimed, by us or by another process.
    claimed_until: Cell<Timestamp>,
    unrecorded: RefCell<Vec<Slot>>,
    /// Also wakes the outbox's job between its ticks.
    outbox_ticks: watch::Sender<Timestamp>,
    /// Probes may be left over. Otherwise an idle service asks the API server nothing.
    needs_sweep: Cell<bool>,
    /// For each plan, the size that the last run set, if it got that far.
    pool_sizes: Vec<Cell<Option<usize>>>,
}

impl<'a> Jobs<'a> {
    pub fn new(context: Context<'a>, sink: &'a Sink, state: &'a AppState, probes: &'a [&'a Probe]) -> Self {
        Self {
            prober: Prober::new(context, sink),
            sink,
            state,
            probes,
            turns: RefCell::default(),
            is_due: Notify::new(),
            claimed_until: Cell::new(Timestamp::now()),
            unrecorded: RefCell::default(),
            outbox_ticks: watch::Sender::new(Timestamp::now()),
            needs_sweep: Cell::new(!probes.is_empty()),
            pool_sizes: vec![Cell::new(None); context.config.pool.plans.len()],
        }
    }

    /// Returns after a stop signal, once the current probe is cleaned up.
    pub async fn run(&self, report: impl Fn(&StartResult)) -> Result<(), JobSchedulerError> {
        let mut scheduler = JobScheduler::new().await?;
        let mut jobs = Vec::new();
        for job in Job::iter() {
            let sender = match job {
                Job::Outbox => self.outbox_ticks.clone(),
                Job::Schedule | Job::Heartbeat | Job::Pool => watch::Sender::new(Timestamp::now()),
            };
            let ticks = sender.subscribe();
            let tick = tokio_cron_scheduler::Job::new(job.schedule(), move |_, _| {
                sender.send_replace(Timestamp::now());
            });
            scheduler.add(tick?).await?;
            jobs.push(self.keep_to_schedule(job, ticks));
        }
        scheduler.start().await?;
        let stopping = async {
            self.prober.context.stop.cancelled().await;
            self.state.health.set_ready(false);
        };
        futures::join!(join_all(jobs), self.probe_in_turn(report), stopping);
        slots::save(self.sink, &self.unrecorded.take()).await;
        scheduler.shutdown().await
    }

    async fn keep_to_schedule(&self, job: Job, mut ticks: watch::Receiver<Timestamp>) {
        let stop = self.prober.context.stop;
        if job.runs_at_launch() {
            ticks.mark_changed();
        }
        loop {
            self.state.health.promise(job.into(), job.stalled_after());
            let Some(Ok(())) = stop.run_until_cancelled(ticks.changed()).await else { return };
            let now = *ticks.borrow_and_update();
            match job {
                Job::Schedule => self.queue_due_probes(now).await,
                Job::Outbox => self.record_slots_and_flush().await,
                Job::Heartbeat => self.beat().await,
                Job::Pool => Box::pin(self.keep_pools(now)).await,
            }
        }
    }

    async fn queue_due_probes(&self, now: Timestamp) {
        let Context { api, config, .. } = self.prober.context;
        let from = self.claimed_until.get();
        self.claimed_until.set(from.max(now));
        let due = slots::due(config, from..now);
        // Another process's too: if it takes them all, Prometheus hears of no result and must say so.
        due.iter().for_each(|slot| self.state.prometheus.record_due(&slot.probe));
        let ours = slots::claim(api, config, due.clone()).await;
        for slot in due.iter().filter(|slot| !ours.contains(slot)) {
            tracing::info!(probe = slot.probe, "another process has this slot");
            // We will not hear what its probe leaves.
            self.needs_sweep.set(true);
        }
        self.turns.borrow_mut().add(&ours);
        if !ours.is_empty() {
            self.unrecorded.borrow_mut().extend(ours);
            self.outbox_ticks.send_replace(now);
        }
        self.is_due.notify_one();
    }

    async fn record_slots_and_flush(&self) {
        slots::save(self.sink, &self.unrecorded.take()).await;
        self.note(self.sink.flush().await);
        self.state.prometheus.record_dropped(self.sink.take_dropped());
    }

    async fn beat(&self) {
        let Context { api, config, stop, .. } = self.prober.context;
        let mut leftovers = Some(0);
        // Cleared first, so that a probe that ends during the sweep can set it again.
        if self.needs_sweep.replace(false) {
            let sweeping = Box::pin(cleanup::sweep_all(api, config));
            let Some(swept) = stop.run_until_cancelled(sweeping).await else { return };
            let swept = self.note(swept);
            if swept.is_none_or(|swept| swept.remaining > 0) {
                self.needs_sweep.set(true);
            }
            leftovers = swept.map(|swept| swept.leftovers);
        }
        self.state.prometheus.record_heartbeat(Timestamp::now(), leftovers);
        self.note(self.sink.send_heartbeat(leftovers, config).await);
        self.state.health.set_ready(!stop.is_cancelled());
    }

    /// In the minute that a plan changes or a run failed, and every five minutes to undo drift and take a reading.
    async fn keep_pools(&self, now: Timestamp) {
        let Context { api, config, stop, .. } = self.prober.context;
        let resizer = Resizer { api, config };
        let is_routine = now.as_second() / 60 % 5 == 0;
        for (plan, size) in config.pool.plans.iter().zip(&self.pool_sizes) {
            if stop.is_cancelled() || (!is_routine && size.get() == Some(plan.wanted_at(now))) {
                continue;
            }
            self.state.health.promise(Job::Pool.into(), Job::Pool.stalled_after());
            let resize = self.note(resizer.reach(Goal::Apply(plan), stop).await);
            if let Some(resize) = resize.as_ref().filter(|resize| !resize.writes.is_empty()) {
                tracing::info!(pool = %resize.pool, placeholders = resize.placeholders, "applied the plan");
            }
            size.set(resize.map(|resize| resize.placeholders));
            let reading = resizer.reading(plan).await;
            self.state.prometheus.record_pool(&reading);
            self.note(self.sink.record_pool(&reading).await);
        }
    }

    async fn probe_in_turn(&self, report: impl Fn(&StartResult)) {
        let stop = self.prober.context.stop;
        while !stop.is_cancelled() {
            let next = self.turns.borrow_mut().take();
            let Some(probe) = next.and_then(|name| self.probes.iter().find(|probe| probe.name == name)) else {
                self.state.health.promise("probe", GRACE);
                let _ = timeout(GRACE / 2, stop.run_until_cancelled(self.is_due.notified())).await;
                continue;
            };
            self.state.health.promise("probe", self.prober.longest(probe) + GRACE);
            let saved = |result: &StartResult| {
                self.state.prometheus.record_probe(result);
                report(result);
            };
            let outcome = Box::pin(self.prober.probe(probe, |_| (), saved)).await;
            self.state.prometheus.record_errors(outcome.failures.len());
            if !outcome.is_clean {
                self.needs_sweep.set(true);
            }
        }
    }

    /// Logs and counts a job's error, which never ends the service.
    fn note<T>(&self, outcome: Result<T, impl std::error::Error>) -> Option<T> {
        if let Err(error) = &outcome {
            tracing::error!("{error}");
            self.state.prometheus.record_errors(1);
        }
        outcome.ok()
    }
}
