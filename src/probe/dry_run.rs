//! Goes through a probe's gates without creating it: as a dry run, or until the pool can take it.

use std::time::Duration;

use canary_core::objects::StorageClass;
use canary_core::startup::{Code, Steering};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::preflight::warn_of_unchecked;
use super::run::{Action, AtTheGates, Context, Run};
use super::{ProbeError, template};
use crate::cluster::Api;
use crate::config::Probe;
use crate::follow;

pub enum DryRun {
    /// There is nothing to steer it to, so it has no manifest.
    Held,
    Accepted(Value),
    /// With the server's words.
    Rejected(String),
}

/// Warns of each gate that would hold the probe, and has the server validate its manifest.
pub async fn dry_run(context: Context<'_>, probe: &Probe) -> Result<DryRun, ProbeError> {
    let run = Run::new(context, probe, Action::Probe);
    let AtTheGates { preflight, clearance, .. } = run.look().await?;
    preflight.warn_of_missing_priority_class();
    warn_of_unchecked(&clearance.gates);
    let outcome = if clearance.gates.user_would_wait.is_some() { "fail" } else { "be skipped" };
    for cause in clearance.gates.into_causes() {
        tracing::warn!("probe {} would {outcome} ({}): {} {}", probe.name, cause.code, cause.message, cause.fix);
    }
    let Some(manifest) = clearance.steered.and_then(|steered| run.manifests(&steered).pop()) else {
        return Ok(DryRun::Held);
    };
    warn_of_missing_class(context.api, &manifest).await;
    match template::try_manifest(context.api, run.namespace(), &manifest).await {
        Ok(_) => Ok(DryRun::Accepted(manifest)),
        Err(error) => match follow::rejection(&error) {
            Some(message) => Ok(DryRun::Rejected(message)),
            None => Err(template::explain(error, run.namespace()).into()),
        },
    }
}

/// Between repeats, gives the pool up to one deadline to recover. `waiting` hears of the gate that still holds.
pub async fn wait_for_pool(context: Context<'_>, probe: &Probe, mut waiting: impl FnMut(Code)) {
    let began = Instant::now();
    let recovery = async {
        while probe.steering != Steering::Coexist && began.elapsed() < probe.limits.deadline {
            let Ok(asked) = Run::new(context, probe, Action::Probe).look().await else { return };
            match asked.clearance.gates.held_by.as_slice() {
                [cause] if matches!(cause.code, Code::LastWarmNode | Code::ColdPoolBusy) => waiting(cause.code),
                _ => return,
            }
            drop(asked);
            sleep((began.elapsed() / 4).clamp(Duration::from_millis(250), Duration::from_secs(15))).await;
        }
    };
    context.stop.run_until_cancelled(recovery).await;
}

/// The server accepts the name unchecked, and the Space then never starts.
async fn warn_of_missing_class(api: &Api, manifest: &Value) {
    let Some(name) = manifest["spec"]["storage"]["storageClassName"].as_str() else { return };
    if api.get::<StorageClass>("", name).await.is_err_and(|error| error.code() == Some(404)) {
        tracing::warn!(
            "there is no StorageClass {name}, so this probe would not start. `spaces-canary doctor` says more"
        );
    }
}
