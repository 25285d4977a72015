//! Records what holds each node, for the report's cost. It has watches of its own, and its troubles stop nothing else.

use std::path::Path;
use std::time::Duration;

use canary_core::objects::{NodePool, Workspace};
use canary_core::record::nodes::{NodeEntry, NodeLedger, NodeSetup};
use canary_core::startup::Snapshot;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::cluster::{Api, ApiError, Observer, Optional, Query, read, sources};
use crate::config::{COLD_NODE_POOL, Config};
use crate::store::line_file::is_plain_file;
use crate::store::node_log::NodeLog;

/// How often the open lines are saved after a change, and without one. A SIGKILL leaves that much as not watched.
const SAVE_EVERY: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];
const SET_UP_EVERY: Duration = Duration::from_mins(15);
const RETRY: Duration = Duration::from_secs(30);

/// Until `stop`.
pub async fn record(api: &Api, config: &Config, stop: &CancellationToken) {
    if !is_plain_file(&config.state.journal) {
        return;
    }
    let Some((log, earlier)) = stop.run_until_cancelled(take_log(&config.state.journal)).await else { return };
    let ledger = NodeLedger::new(config.cluster.clone(), config.warm_pool.rule.clone(), &earlier);
    let mut watch = NodeWatch { api, config, ledger, log: Some(log), is_failing: false };
    watch.follow(stop).await;
    watch.ledger.stop();
    watch.save().await;
}

/// Two services may share a journal, and one of them records at a time.
async fn take_log(journal: &Path) -> (NodeLog, Vec<NodeEntry>) {
    loop {
        match NodeLog::open(journal) {
            Some(opened) => return opened,
            None => sleep(RETRY).await,
        }
    }
}

struct NodeWatch<'a> {
    api: &'a Api,
    config: &'a Config,
    ledger: NodeLedger,
    /// Away while another thread writes it.
    log: Option<NodeLog>,
    is_failing: bool,
}

impl NodeWatch<'_> {
    async fn follow(&mut self, stop: &CancellationToken) {
        if stop.run_until_cancelled(self.set_up()).await.is_none() {
            return;
        }
        let snapshot = Snapshot::new(self.config.warm_pool.rule.clone());
        let mut observer = Observer::start(self.api, sources::nodes_and_their_pods(), snapshot, self.api.server_now());
        let (mut saved, mut has_changed, mut next_set_up, mut has_warned) =
            (Instant::now(), false, Instant::now(), false);
        while let Some(seen) = stop.run_until_cancelled(observer.next()).await {
            has_changed |= seen.is_some_and(|seen| self.ledger.observe(&seen));
            if observer.has_backlog() {
                continue;
            }
            self.ledger.pass_time(observer.now());
            if let Some((_, refusal)) = observer.errors().find(|(_, error)| error.is_forbidden() && !has_warned) {
                tracing::warn!("{refusal}. The report will have no node-hours for this time");
                has_warned = true;
            }
            if saved.elapsed() >= SAVE_EVERY[usize::from(!has_changed)] {
                (saved, has_changed) = (Instant::now(), false);
                self.save().await;
            }
            // What is to be read shows only once the nodes and their pods are in sight.
            if self.ledger.is_counting() && Instant::now() >= next_set_up {
                let is_read = stop.run_until_cancelled(self.set_up()).await.unwrap_or_default();
                next_set_up = Instant::now() + if is_read { SET_UP_EVERY } else { RETRY };
            }
        }
        if !observer.has_backlog() {
            self.ledger.pass_time(observer.now());
        }
    }

    /// Whether it could be read. The last reading stands if not.
    async fn set_up(&mut self) -> bool {
        let read = self.read_setup().await.inspect_err(|error| tracing::debug!(%error, "the pools were not read"));
        read.map(|setup| self.ledger.set_up(setup)).is_ok()
    }

    async fn read_setup(&self) -> Result<NodeSetup, ApiError> {
        let (api, warm_pool) = (self.api, &self.config.warm_pool);
        let cold_pools = self.config.probes.iter().map(|probe| probe.cold_node_pool.clone());
        let mut setup = NodeSetup {
            pools: read::every_warm_pool(api, warm_pool).await?.deployments.unwrap_or_default(),
            node_pools: read::all::<NodePool>(api).await?.unwrap_or_default(),
            cold_pools: cold_pools.chain([COLD_NODE_POOL.into()]).collect(),
            ..NodeSetup::default()
        };
        for (pool, node) in self.ledger.sample_nodes() {
            let load = read::loads(api, &[&node], &warm_pool.rule).await?.remove(&node);
            setup.daemons.extend(load.map(|load| (pool, load.daemons)));
        }
        for namespace in self.ledger.namespaces_of_long_runs() {
            let note = |space: Workspace| {
                setup.idle_shutdowns.insert((namespace, space.metadata.name), space.spec.has_idle_shutdown());
            };
            api.for_each(&Query::namespace(&namespace), note).await.optional()?;
        }
        Ok(setup)
    }

    async fn save(&mut self) {
        let (ended, open) = self.ledger.take_entries();
        let Some(mut log) = self.log.take() else { return };
        let Ok((written, log)) = spawn_blocking(move || (log.write(&ended, &open), log)).await else { return };
        if let Some(error) = written.as_ref().err().filter(|_| !self.is_failing) {
            tracing::warn!("cannot write the node log {}: {error}. Its lines wait in memory", log.path().display());
        }
        (self.log, self.is_failing) = (Some(log), written.is_err());
    }
}
