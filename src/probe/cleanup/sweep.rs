//! Removes expired probes, and counts the leftovers: every probe that exists but that of the Lease's holder.

use std::time::Duration;

use canary_core::objects::labels;
use canary_core::seen::Seen;
use jiff::Timestamp;

use super::{ProbeRemains, QueueSweep, Removal, find, sweep_queue_in_turn};
use crate::cluster::{Api, ApiError};
use crate::config::Config;
use crate::probe::lease;

/// What a sweep left.
#[derive(Clone, Copy, Debug, Default)]
pub struct Swept {
    /// Every probe that is still there, which may be another run's.
    pub remaining: usize,
    /// Those of them that no run is looking after.
    pub leftovers: usize,
}

impl Swept {
    /// A queue that stays is a leftover, unless it only waits for a probe that is counted already.
    pub fn count_queue(&mut self) {
        self.leftovers = self.leftovers.max(1);
    }
}

/// Removes the expired probes. One that an earlier run already deleted is not waited for again.
pub async fn sweep(api: &Api, config: &Config, namespace: &str) -> Result<Swept, ApiError> {
    let found = find(api, namespace).await?;
    let now = api.server_now();
    let expired: Vec<&str> =
        found.iter().filter(|probe| probe.needs_sweep(now)).map(|probe| probe.name.as_str()).collect();
    if !expired.is_empty() {
        tracing::info!(namespace, "sweeping expired probes: {}", expired.join(", "));
        if let Err(error) = Removal::of(namespace, &expired).run(api, config.safety.cleanup_timeout, drop).await {
            tracing::warn!("{error}");
        }
    }
    let (remaining, leftovers) = look_again(api, config, namespace, &found).await?;
    Ok(Swept { remaining, leftovers: leftovers.len() })
}

/// Sweeps the queue of a dead run, and each namespace that the configured probes run in.
pub async fn sweep_all(api: &Api, config: &Config) -> Result<Swept, ApiError> {
    let mut all = Swept::default();
    let queue = sweep_queue_in_turn(api, config, Duration::ZERO).await;
    // Side by side, so that a namespace that fails or hangs keeps no other from its sweep.
    let namespaces = config.probed_namespaces(api.default_namespace());
    for swept in futures::future::join_all(namespaces.iter().map(|namespace| sweep(api, config, namespace))).await {
        let swept = swept?;
        all.remaining += swept.remaining;
        all.leftovers += swept.leftovers;
    }
    if let QueueSweep::Stuck(error) = queue? {
        tracing::warn!("{error}");
        all.count_queue();
    }
    Ok(all)
}

/// How many probes a sweep would leave.
pub async fn count_unswept(api: &Api, namespace: &str) -> Result<usize, ApiError> {
    let found = find(api, namespace).await?;
    Ok(found.iter().filter(|probe| !probe.needs_sweep(api.server_now())).count())
}

/// Removes nothing.
pub async fn leftovers(api: &Api, config: &Config, namespace: &str) -> Result<Vec<ProbeRemains>, ApiError> {
    let found = find(api, namespace).await?;
    let (_, leftovers) = look_again(api, config, namespace, &found).await?;
    Ok(leftovers)
}

/// The leftovers in these namespaces.
pub async fn count(api: &Api, config: &Config, namespaces: impl Iterator<Item = &str>) -> Result<usize, ApiError> {
    let mut total = 0;
    for namespace in namespaces {
        total += leftovers(api, config, namespace).await?.len();
    }
    Ok(total)
}

/// How many probes there are, and the leftovers among them.
///
/// Only what exists both before and after the Lease is read counts, so a run that begins or ends meanwhile does not.
async fn look_again(
    api: &Api,
    config: &Config,
    namespace: &str,
    before: &[ProbeRemains],
) -> Result<(usize, Vec<ProbeRemains>), ApiError> {
    if before.is_empty() {
        return Ok((0, Vec::new()));
    }
    let holder = lease::holder(api, &config.safety.lease_namespace).await?;
    let mut found = find(api, namespace).await?;
    let remaining = found.len();
    found.retain(|probe| before.iter().any(|earlier| earlier.name == probe.name));
    found.retain(|probe| is_leftover(probe, &holder, api.server_now()));
    Ok((remaining, found))
}

fn is_leftover(probe: &ProbeRemains, holder: &Seen<Option<String>>, now: Timestamp) -> bool {
    match holder {
        Ok(Some(holder)) => !labels::is_work_of(holder, &probe.name),
        Ok(None) => true,
        // With the Lease unread, any live probe may be its holder's.
        Err(_) => probe.is_over(now),
    }
}
