//! One probe at a time in a cluster, and the count behind the daily cap. Both live in one Lease.
//!
//! It is short, and renewed while its holder lives, so that a killed holder blocks others for about a minute.

mod guard;
mod held;
mod record;
mod take;

use std::time::Duration;

use canary_core::gates::GateAnswer;
use canary_core::gates::ledger::Ledger;
use canary_core::seen::Seen;
use canary_core::startup::Code;
pub use guard::LeaseGuard;
use k8s_openapi::api::coordination::v1::Lease;
pub use take::{Attempt, LeaseRequest};

use crate::cluster::{Api, ApiError, seen};

pub const NAME: &str = "spaces-canary";

/// The gate `probe-running` and the ledger, for a dry run. It takes no turn.
pub async fn peek(api: &Api, namespace: &str) -> Result<(GateAnswer, Seen<Ledger>), ApiError> {
    let lease = seen(read(api, namespace).await)?;
    let now = api.server_now();
    let answer = GateAnswer::of(Code::ProbeRunning, || {
        Ok(record::probe_running(lease.as_ref()?, namespace, now, Duration::ZERO))
    });
    Ok((answer, lease.map(|lease| record::ledger(&lease, now))))
}

/// Who holds it now, if anyone does.
pub async fn holder(api: &Api, namespace: &str) -> Result<Seen<Option<String>>, ApiError> {
    let lease = seen(read(api, namespace).await)?;
    Ok(lease.map(|lease| record::holder(&lease, api.server_now()).map(|(holder, _)| holder.to_owned())))
}

/// Names this process for whoever finds the Lease taken. `work` must name one run only.
pub fn identity(work: &str) -> String {
    let host = std::env::var("HOSTNAME").ok().or_else(|| std::fs::read_to_string("/etc/hostname").ok());
    format!("{work} (process {} on {})", std::process::id(), host.as_deref().map_or("an unnamed host", str::trim))
}

/// A Lease that is not there is one that nobody holds.
async fn read(api: &Api, namespace: &str) -> Result<Lease, ApiError> {
    match api.get(namespace, NAME).await {
        Err(error) if error.is_absent() => Ok(Lease::default()),
        other => other,
    }
}

/// Someone wrote or deleted it between our read and our write.
fn is_race(error: &ApiError) -> bool {
    matches!(error.code(), Some(409 | 422))
}
