//! Saves each result everywhere that it belongs. One place failing never keeps it from the others.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use canary_core::record::pool::PoolReading;
use canary_core::record::{ResultLabel, StartResult, Trigger};
use canary_core::slo::recent_teams::RecentTeams;
use canary_core::startup::Origin;
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::journal::Journal;
use super::outbox::Outbox;
use super::output::Output;
use super::publisher::Publisher;
use super::{StoreError, evidence, pool_log, traces};
use crate::cluster::Api;
use crate::config::Config;
use crate::follow::Followed;
use crate::metrics::pace::Paces;
use crate::metrics::samples::OutboxEntry;
use crate::metrics::{cloudwatch, teams};

pub struct Sink {
    journal: Journal,
    publisher: Option<Publisher>,
    paces: Paces,
    teams: Mutex<RecentTeams>,
    evidence: Option<(Api, String)>,
    keep_traces: Option<PathBuf>,
    /// Where every start's trace goes, whatever its verdict.
    trace: Option<Output>,
}

impl Sink {
    /// Checks the journal, the region and the credentials, so that nothing is created for a result that would be lost.
    pub async fn open(config: &Config, api: &Api) -> Result<Self, StoreError> {
        let state = &config.state;
        let mut publisher = None;
        if let Some(settings) = &config.cloudwatch {
            let cluster = config.cluster.as_ref().ok_or(StoreError::NoClusterName)?;
            let outbox = match &state.namespace {
                Some(namespace) => Outbox::ConfigMap { api: api.clone(), namespace: namespace.clone() },
                // One folder a cluster, since another cluster's samples may belong to another account.
                None => Outbox::Folder(state.outbox.join(folder_name(cluster))),
            };
            let client = cloudwatch::connect(settings).await?;
            publisher = Some(Publisher::new(client, cluster.clone(), outbox, settings.timeout));
        }
        if let Some(folder) = &state.keep_traces {
            std::fs::create_dir_all(folder)
                .map_err(|source| StoreError::TraceFolder { folder: folder.clone(), source })?;
        }
        Ok(Self {
            journal: Journal::open(&state.journal, state.journal_max_size).map_err(StoreError::OpenJournal)?,
            publisher,
            paces: Paces::new(&config.probes, Timestamp::now()),
            teams: Mutex::new(teams::recent(config)),
            evidence: state.namespace.clone().map(|namespace| (api.clone(), namespace)),
            keep_traces: state.keep_traces.clone(),
            trace: None,
        })
    }

    pub fn tracing_to(self, trace: Option<Output>) -> Self {
        Self { trace, ..self }
    }

    /// What an alarm and whoever it pages need: the samples in the outbox, and the evidence.
    ///
    /// It comes before [`Self::keep`], so that whatever is in the journal is sure to be published.
    pub async fn announce(&self, result: &StartResult, entry: impl FnOnce(&str) -> OutboxEntry) {
        let of_team = || self.teams.lock().unwrap_or_else(PoisonError::into_inner).record(result);
        let team = (result.origin == Origin::User).then(of_team);
        self.save_entry(|cluster| OutboxEntry { team, ..entry(cluster) }).await;
        if let Some((api, namespace)) = &self.evidence
            && (result.origin == Origin::Probe || evidence::belongs_in_cluster(result))
            && let Err(error) = evidence::keep(api, namespace, result).await
        {
            tracing::warn!("{error}. `explain --last` will lack this result");
        }
    }

    /// Appends the result to the journal, and writes the trace of the start behind it.
    pub async fn keep(&self, result: &StartResult, start: Option<(Arc<Followed>, ResultLabel)>) -> Vec<StoreError> {
        let journal = self.journal.clone();
        let folder = self.keep_traces.clone().filter(|_| evidence::is_worth_keeping(result));
        let file = self.trace.clone();
        let result = result.clone();
        let write = move || {
            let mut errors = Vec::from_iter(journal.append(&result).map_err(StoreError::Append).err());
            if let Some((followed, label)) = &start {
                let traced = file.map(|file| file.write_with(|out| traces::write(out, followed, label)));
                errors.extend(traced.and_then(Result::err).map(Into::into));
                errors.extend(folder.and_then(|folder| traces::keep(&folder, followed, label).err()));
            }
            errors
        };
        // Off the thread that follows other starts.
        spawn_blocking(write).await.unwrap_or_else(|error| vec![error.into()])
    }

    /// True while results wait in memory because the journal cannot be written.
    pub fn is_behind(&self) -> &Arc<AtomicBool> {
        self.journal.is_behind()
    }

    /// For the end of a command: an error says how many results the journal will lack.
    pub async fn catch_up(&self) -> Result<(), StoreError> {
        let journal = self.journal.clone();
        spawn_blocking(move || journal.catch_up()).await?.map_err(StoreError::Append)
    }

    pub async fn save_entry(&self, entry: impl FnOnce(&str) -> OutboxEntry) {
        if let Some(publisher) = &self.publisher {
            publisher.save(entry(&publisher.cluster).paced(&self.paces)).await;
        }
    }

    /// Tells CloudWatch at the deadline of a probe that is still followed.
    pub async fn count_as_bad(&self, so_far: &StartResult) {
        if so_far.trigger != Trigger::Scheduled {
            return;
        }
        self.save_entry(|cluster| OutboxEntry::of_overdue(cluster, so_far)).await;
        if let Err(error) = self.flush().await {
            tracing::warn!("{error}");
        }
    }

    pub async fn flush(&self) -> Result<(), StoreError> {
        match &self.publisher {
            Some(publisher) => publisher.flush().await,
            None => Ok(()),
        }
    }

    /// How many entries the outbox has given up on since the last call.
    pub fn take_dropped(&self) -> usize {
        self.publisher.as_ref().map_or(0, Publisher::take_dropped)
    }

    /// Sends how the canary is now. It is never kept for later: a late heartbeat would hide an outage.
    pub async fn send_health_metrics(&self, leftovers: Option<usize>, trigger: Trigger) -> Result<(), StoreError> {
        let Some(publisher) = &self.publisher else { return Ok(()) };
        publisher.send_now(&OutboxEntry::of_health(&publisher.cluster, leftovers, trigger, Timestamp::now())).await
    }

    /// The same, from the heartbeat itself.
    pub async fn send_heartbeat(&self, leftovers: Option<usize>, config: &Config) -> Result<(), StoreError> {
        let Some(publisher) = &self.publisher else { return Ok(()) };
        let entry = OutboxEntry::of_heartbeat(&publisher.cluster, leftovers, &config.probes, Timestamp::now());
        publisher.send_now(&entry.with_plans(&config.pool)).await
    }

    /// Appends it to the pool log and sends it. It is not kept for later: the next one is minutes away.
    pub async fn record_pool(&self, reading: &PoolReading) -> Result<(), StoreError> {
        let (journal, line) = (self.journal.path().to_owned(), reading.clone());
        let kept = spawn_blocking(move || pool_log::append(&journal, line)).await;
        if let Some(publisher) = &self.publisher {
            publisher.send_now(&OutboxEntry::of_pool(&publisher.cluster, reading)).await?;
        }
        kept?
    }
}

fn folder_name(cluster: &str) -> String {
    super::file_stem(cluster).replace('.', "%2E")
}
