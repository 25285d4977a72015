//! The steps of every run, a probe's or a drill's: sweep, Lease, gates, follow, save and clean up.

mod measure;
mod prepare;
mod resume;

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use canary_core::gates::Gates;
use canary_core::objects::{Workspace, labels};
use canary_core::record::{ResultLabel, StartResult, Trigger};
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::ProbeError;
use super::cleanup::{self, Removal, Swept};
use super::lease::LeaseGuard;
use super::manifest::{self, SpaceDraft};
use super::own_queue::ACTIVE_WITHIN;
use super::preflight::{Clearance, Preflight};
use crate::cluster::Api;
use crate::config::{Config, Probe};
use crate::follow::{Followed, PoolWatch};
use crate::store;

/// Covers the requests around a run, and clocks that differ.
const MARGIN: Duration = Duration::from_secs(30);

/// The queue gets what is left of the cleanup's time, and at least this.
const QUEUE_CLEANUP: Duration = Duration::from_secs(5);

/// What all the runs of one command share.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub api: &'a Api,
    pub config: &'a Config,
    pub trigger: Trigger,
    pub stop: &'a CancellationToken,
}

impl Context<'_> {
    /// A person is told at once that it is not their turn. A CronJob can wait for a warm probe or two.
    pub fn lease_wait(&self) -> Duration {
        let usual = if self.trigger == Trigger::Scheduled { Duration::from_mins(5) } else { Duration::ZERO };
        self.config.safety.lease_wait.unwrap_or(usual)
    }

    /// The longest that a probe's Space may be needed. A resume has two starts, a stop, a pause and a new queue.
    pub fn lifetime(&self, probe: &Probe) -> Duration {
        let start = probe.cold_deadline + MARGIN;
        if probe.resume { (start + self.config.safety.cleanup_timeout) * 2 + ACTIVE_WITHIN } else { start }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Probe,
    /// The Spaces are requested evenly `over` one time, and may `stay` up for another once all have ended.
    Drill {
        spaces: usize,
        over: Duration,
        stay: Duration,
    },
}

/// What one run has taken and made so far, and so must give back.
pub struct Run<'a> {
    context: Context<'a>,
    /// Gives the Space, and how long it is followed.
    probe: &'a Probe,
    action: Action,
    id: String,
    names: Vec<String>,
    lease: Option<LeaseGuard>,
    /// For a probe that opens its page.
    browser: Option<crate::open::Browser>,
    pub swept: Option<Swept>,
    /// A resume probe's Space, once its first start is over and it has stopped.
    stopped: Option<Stopped>,
    may_have_created: bool,
    may_have_queue: bool,
    /// The names whose create got no answer, each with the time until which it may still be stored.
    unconfirmed: BTreeMap<String, Instant>,
    /// It evicted a placeholder or had a node launched, and counts against the daily cap.
    pub disturbed: bool,
    /// The canary's own troubles that did not end the run.
    pub failures: Vec<ProbeError>,
}

struct Stopped {
    workspace: Workspace,
    /// That of its volume.
    zone: Option<String>,
}

pub enum Prepared<'a> {
    Interrupted,
    /// Another run has the Lease, or we may not ask.
    NotOurTurn(Gates),
    AtTheGates(Box<AtTheGates<'a>>),
}

/// The watches are open and the gates have answered.
pub struct AtTheGates<'a> {
    pub preflight: Preflight<'a>,
    pub clearance: Clearance,
    pub watch: PoolWatch,
}

/// A start of ours whose clock has stopped.
pub struct MeasuredStart {
    pub followed: Arc<Followed>,
    pub label: ResultLabel,
    pub result: StartResult,
}

impl<'a> Run<'a> {
    pub fn new(context: Context<'a>, probe: &'a Probe, action: Action) -> Self {
        let id = manifest::run_id();
        let names = match action {
            Action::Probe => vec![manifest::workspace_name(&probe.name, &id)],
            Action::Drill { spaces, .. } => {
                (1..=spaces).map(|n| manifest::workspace_name(&format!("drill-{n}"), &id)).collect()
            }
        };
        Self {
            context,
            probe,
            action,
            id,
            names,
            lease: None,
            browser: None,
            swept: None,
            stopped: None,
            may_have_created: false,
            may_have_queue: false,
            unconfirmed: BTreeMap::new(),
            disturbed: false,
            failures: Vec::new(),
        }
    }

    pub fn namespace(&self) -> &'a str {
        self.probe.space.namespace_or(self.context.api.default_namespace())
    }

    /// A change to a Space's annotations would replace its pod, so this covers the longest that it may be needed.
    fn expires_at(&self) -> Timestamp {
        let longest = match self.action {
            Action::Probe => self.context.lifetime(self.probe),
            Action::Drill { over, stay, .. } => over + self.probe.cold_deadline + stay,
        };
        self.context.api.server_now().checked_add(longest).unwrap_or(Timestamp::MAX)
    }

    pub fn manifests(&self, steered: &SpaceDraft) -> Vec<Value> {
        let expires_at = self.expires_at();
        self.names.iter().map(|name| steered.manifest(name, &self.id, expires_at)).collect()
    }

    /// For one more result of this run.
    pub fn label(&self) -> ResultLabel {
        let probe = Some(self.probe.name.as_str()).filter(|_| self.action == Action::Probe);
        let Context { config, trigger, .. } = self.context;
        let schedule = self.probe.schedule.as_ref().filter(|_| trigger == Trigger::Scheduled);
        let label = ResultLabel::new(store::new_id(), config.cluster.as_deref(), probe, trigger);
        ResultLabel { schedule: schedule.and_then(|schedule| schedule.stored()), ..label }
    }

    /// Removes what was created, and only then lets the next run have its turn. Returns whether all is gone.
    ///
    /// `progress` hears how many Spaces are left.
    pub async fn clean_up(&mut self, progress: impl FnMut(usize)) -> bool {
        let Context { api, config, .. } = self.context;
        let (began, mut is_gone) = (Instant::now(), true);
        if std::mem::take(&mut self.may_have_created) {
            let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
            let removal = Removal {
                namespace: self.namespace(),
                selector: labels::run_selector(&self.id),
                names: &names,
                unconfirmed: std::mem::take(&mut self.unconfirmed),
            };
            let removed = removal.run(api, config.safety.cleanup_timeout, progress).await;
            is_gone = removed.is_ok();
            self.failures.extend(removed.err().map(Into::into));
        }
        if std::mem::take(&mut self.may_have_queue) {
            let limit = config.safety.cleanup_timeout.saturating_sub(began.elapsed()).max(QUEUE_CLEANUP);
            let removed = Box::pin(cleanup::remove_queue(api, &self.id, limit)).await;
            // A Space that stays keeps its queue, and has been named already.
            if let (true, Err(error)) = (is_gone, removed) {
                is_gone = false;
                self.failures.push(error.into());
            }
        }
        if let Some(lease) = self.lease.take() {
            lease.release(self.disturbed).await;
        }
        is_gone
    }
}

/// Turns a bug in `work` into an error, so that the caller lives to clean up.
pub async fn despite_panic<T>(work: impl Future<Output = Result<T, ProbeError>>) -> Result<T, ProbeError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or(Err(ProbeError::Bug))
}
