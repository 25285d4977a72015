//! Removes the probe's own queue: after a run's Spaces, or after a run that died. Only the Lease's holder does.

use std::time::Duration;

use canary_core::objects::{ClusterQueue, LocalQueue, NAMESPACE_NAME, OWN_QUEUE, labels};
use canary_core::startup::{Cause, Code};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::{CleanupError, ProbeRemains, Removal, find};
use crate::cluster::{Api, ApiError, Optional};
use crate::config::Config;
use crate::probe::lease::{self, Attempt};

/// Our ClusterQueue, as it was found.
pub struct FoundQueue(ClusterQueue);

/// What a sweep of the queue came to.
pub enum QueueSweep {
    /// It is gone, or was never there.
    Gone,
    /// A run that may be alive has it.
    InUse(Cause),
    Stuck(CleanupError),
}

/// `None` also if we may not see it, or it is somebody else's.
pub async fn find_queue(api: &Api) -> Result<Option<FoundQueue>, ApiError> {
    let found = api.get::<ClusterQueue>("", OWN_QUEUE).await.optional()?;
    Ok(found.filter(|queue| labels::expiry(&queue.metadata).is_some()).map(FoundQueue))
}

/// The namespace of a queue that no run is looking after. Removes nothing.
pub async fn leftover_queue(api: &Api, config: &Config) -> Result<Option<String>, ApiError> {
    let Some(before) = find_queue(api).await?.filter(|queue| queue.other_lease(api, config).is_none()) else {
        return Ok(None);
    };
    let is_unheld = lease::holder(api, &config.safety.lease_namespace).await? == Ok(None);
    let again = find_queue(api).await?.filter(|again| is_unheld && again.0.metadata.uid == before.0.metadata.uid);
    Ok(again.map(|queue| queue.namespace().to_owned()))
}

/// Removes the queue of this run, if it made one.
pub async fn remove_queue(api: &Api, run: &str, limit: Duration) -> Result<(), CleanupError> {
    until_gone(api, limit, |queue| queue.run() == run).await
}

/// For the Lease's holder, before it has made a queue. Any that is there is then a dead run's, and so are its Spaces.
pub async fn sweep_queue(api: &Api, config: &Config) -> Result<QueueSweep, ApiError> {
    let Some(queue) = find_queue(api).await? else { return Ok(QueueSweep::Gone) };
    if let Some(cause) = queue.other_lease(api, config) {
        return Ok(QueueSweep::InUse(cause));
    }
    let (namespace, limit) = (queue.namespace(), config.safety.cleanup_timeout);
    tracing::info!(namespace, "sweeping the queue {OWN_QUEUE} of an earlier run, and its probes");
    // Kueue keeps a ClusterQueue for as long as a Workload has quota in it.
    let found = find(api, namespace).await.optional()?.unwrap_or_default();
    let names = Vec::from_iter(found.iter().filter(|probe| queue.was_made_for(probe)).map(|probe| probe.name.as_str()));
    let spaces = async {
        if !names.is_empty()
            && let Err(error) = Removal::of(namespace, &names).run(api, limit, drop).await
        {
            tracing::warn!("{error}");
        }
    };
    let ((), removed) = futures::join!(spaces, remove_queue(api, queue.run(), limit));
    Ok(removed.map_or_else(QueueSweep::Stuck, |()| QueueSweep::Gone))
}

/// For a command that runs no probe. It takes the Lease only if there is a queue, and waits for it up to `patience`.
pub async fn sweep_queue_in_turn(api: &Api, config: &Config, patience: Duration) -> Result<QueueSweep, ApiError> {
    if find_queue(api).await?.is_none() {
        return Ok(QueueSweep::Gone);
    }
    let holder = lease::identity(&format!("sweep-{:06x}", fastrand::u32(..1 << 24)));
    let request = lease::LeaseRequest { api, namespace: &config.safety.lease_namespace, holder, will_disturb: false };
    match request.take(patience, || false).await? {
        Attempt::Busy(cause) => Ok(QueueSweep::InUse(cause)),
        Attempt::Forbidden(error) => Ok(QueueSweep::Stuck(error.into())),
        Attempt::Taken(lease) => {
            let swept = sweep_queue(api, config).await;
            lease.release(false).await;
            swept
        }
    }
}

async fn until_gone(api: &Api, limit: Duration, is_meant: impl Fn(&FoundQueue) -> bool) -> Result<(), CleanupError> {
    let (began, mut namespace, mut last_error) = (Instant::now(), String::new(), None);
    let removing = async {
        loop {
            let step = async {
                let Some(queue) = find_queue(api).await?.filter(&is_meant) else { return Ok::<_, ApiError>(true) };
                namespace = queue.namespace().into();
                queue.delete(api).await.map(|()| false)
            };
            match step.await {
                Ok(true) => return Ok(()),
                Err(error) if !error.is_transient() && !error.is_conflict() => return Err(error),
                step => last_error = step.err(),
            }
            sleep((Duration::from_millis(100) + began.elapsed() / 2).min(Duration::from_secs(3))).await;
        }
    };
    match (timeout(limit, removing).await, last_error) {
        (Ok(outcome), _) => Ok(outcome?),
        (Err(_), Some(error)) => Err(error.into()),
        (Err(_), None) => Err(CleanupError::Stuck {
            after: limit,
            left: vec![format!("ClusterQueue {OWN_QUEUE}")],
            fix: format!(
                "It admits nothing more, and Kueue removes it once no Workload runs in it. `kubectl get workloads -n \
                 {namespace}` shows which does, and `spaces-canary cleanup --all -n {namespace}` removes ours"
            ),
        }),
    }
}

impl FoundQueue {
    /// The one that it selects, where its LocalQueue is.
    pub fn namespace(&self) -> &str {
        let labels = self.0.spec.namespace_selector.as_ref().and_then(|selector| selector.match_labels.as_ref());
        labels.and_then(|labels| labels.get(NAMESPACE_NAME)).map_or("default", String::as_str)
    }

    /// Such a probe is swept with the queue, whether it has expired or not.
    pub fn was_made_for(&self, probe: &ProbeRemains) -> bool {
        probe.workspace.as_ref().is_some_and(|meta| meta.label(labels::RUN) == Some(self.run()) && !meta.is_deleting())
    }

    fn run(&self) -> &str {
        self.0.metadata.label(labels::RUN).unwrap_or_default()
    }

    /// Our Lease says nothing of a run that takes its turns by another.
    fn other_lease(&self, api: &Api, config: &Config) -> Option<Cause> {
        let meta = &self.0.metadata;
        let theirs = meta.label(labels::LEASE_NAMESPACE).filter(|theirs| *theirs != config.safety.lease_namespace)?;
        let until = labels::expiry(meta).filter(|until| *until > api.server_now())?;
        Some(Cause::new(
            Code::ProbeRunning,
            format!("A run whose Lease is in namespace {theirs} has the queue {OWN_QUEUE}, until {until} at most."),
            format!("Set `lease_namespace = \"{theirs}\"` under [safety], so that the two take turns."),
        ))
    }

    /// The LocalQueue goes first, so that nothing more gets in.
    async fn delete(&self, api: &Api) -> Result<(), ApiError> {
        if self.0.metadata.is_deleting() {
            return Ok(());
        }
        let local = api.get::<LocalQueue>(self.namespace(), OWN_QUEUE).await.optional()?.map(|local| local.metadata);
        if let Some(local) = local.filter(|local| labels::expiry(local).is_some()) {
            api.delete::<LocalQueue>(&local.namespace, OWN_QUEUE, json!({"uid": local.uid})).await.optional()?;
        }
        api.delete::<ClusterQueue>("", OWN_QUEUE, json!({"uid": self.0.metadata.uid})).await.if_present().map(drop)
    }
}
