//! Waits for our turn, and takes the Lease.

use std::time::Duration;

use canary_core::gates::ledger::Ledger;
use canary_core::startup::Cause;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::held::HeldLease;
use super::{LeaseGuard, NAME, is_race, read, record};
use crate::cluster::{Api, ApiError};

const RETRY: Duration = Duration::from_millis(500);
const MAX_RACES: u32 = 5;
const MAX_LOST_REPLIES: u32 = 2;

pub enum Attempt {
    Taken(Box<LeaseGuard>),
    Busy(Cause),
    /// This account may not use the Lease.
    Forbidden(ApiError),
}

pub struct LeaseRequest<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    pub holder: String,
    /// Counted at once, so that a SIGKILL cannot dodge the cap. The release corrects it.
    pub will_disturb: bool,
}

impl LeaseRequest<'_> {
    /// Waits up to `patience` for whoever holds it, or until `is_stopping`.
    pub async fn take(&self, patience: Duration, is_stopping: impl Fn() -> bool) -> Result<Attempt, ApiError> {
        let began = Instant::now();
        let mut had_to_wait = false;
        let mut races = 0;
        let mut lost_replies = 0;
        let mut earlier = Ledger::default();
        let taken = loop {
            let lease = match read(self.api, self.namespace).await {
                Ok(lease) => lease,
                Err(error) => break Err(error),
            };
            // A write of ours was stored, though we did not hear so.
            if record::names(&lease, &self.holder) {
                break Ok(lease);
            }
            let now = self.api.server_now();
            let waited = began.elapsed().min(patience);
            if let Some(cause) = record::probe_running(&lease, self.namespace, now, waited) {
                if waited == patience || is_stopping() {
                    return Ok(Attempt::Busy(cause));
                }
                if !had_to_wait {
                    tracing::info!("waiting for our turn. {}", cause.message);
                }
                had_to_wait = true;
                sleep(RETRY + began.elapsed().min(RETRY * 90) / 10).await;
                continue;
            }
            earlier = record::ledger(&lease, now);
            match self.write(lease, &earlier).await {
                Err(error) if is_race(&error) && (races < MAX_RACES || began.elapsed() < patience) => races += 1,
                Err(error) if error.is_transient() && lost_replies < MAX_LOST_REPLIES => lost_replies += 1,
                other => break other,
            }
            sleep(RETRY / 10).await;
        };
        match taken {
            Ok(lease) => {
                Ok(Attempt::Taken(Box::new(LeaseGuard::renewing(HeldLease::new(self, lease, earlier), had_to_wait))))
            }
            Err(error) if error.is_forbidden() => Ok(Attempt::Forbidden(error)),
            Err(error) => Err(error),
        }
    }

    async fn write(&self, mut lease: Lease, earlier: &Ledger) -> Result<Lease, ApiError> {
        let now = self.api.server_now();
        record::acquire(&mut lease, &self.holder, now);
        record::set_ledger(&mut lease, &earlier.clone().with_disturbance(self.will_disturb.then_some(now)));
        // A Lease is created by an update, which RBAC can hold to its name.
        self.api.replace(self.namespace, NAME, &json!(lease)).await
    }
}
