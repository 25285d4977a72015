//! A holder's writes. Each names the version that it replaces, so none can land on another holder's Lease.

use std::time::Duration;

use canary_core::gates::ledger::Ledger;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;
use tokio::time::sleep;

use super::{LeaseRequest, NAME, is_race, read, record};
use crate::cluster::{Api, ApiError};

const TRIES: u32 = 3;
const RETRY: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("lost the Lease: it ran out and was taken, or someone deleted it")]
    Lost,
    #[error(transparent)]
    Api(#[from] ApiError),
}

#[derive(Clone, Copy, PartialEq)]
pub enum LeaseWrite {
    Renew,
    Release,
}

pub struct HeldLease {
    api: Api,
    namespace: String,
    holder: String,
    /// As the server last showed it.
    stored: Lease,
    /// As we found it, without this run's disturbance and eviction.
    pub earlier: Ledger,
    disturbed_at: Option<Timestamp>,
    /// The names of the queue in which this run evicted a user, and when.
    eviction: Option<(Vec<String>, Timestamp)>,
    pub is_lost: bool,
}

impl HeldLease {
    pub fn new(request: &LeaseRequest, stored: Lease, earlier: Ledger) -> Self {
        Self {
            api: request.api.clone(),
            namespace: request.namespace.into(),
            holder: request.holder.clone(),
            stored,
            earlier,
            disturbed_at: request.will_disturb.then(|| request.api.server_now()),
            eviction: None,
            is_lost: false,
        }
    }

    pub fn set_disturbed(&mut self, disturbed: bool) {
        self.disturbed_at = disturbed.then(|| self.api.server_now());
    }

    pub fn set_zone(&mut self, probe: &str, zone: &str) {
        self.earlier.set_zone(probe, zone, self.api.server_now());
    }

    pub fn set_evicted(&mut self, queues: &[String]) {
        self.eviction = Some((queues.to_vec(), self.api.server_now()));
    }

    /// After a failure it reads the Lease again: the write may have been stored, and its version with it.
    pub async fn write(&mut self, write: LeaseWrite) -> Result<(), WriteError> {
        let mut may_have_released = false;
        let mut tries = 0;
        while !self.is_lost {
            let Err(error) = self.send(write).await else { return Ok(()) };
            tries += 1;
            let may_pass = error.is_transient() || error.is_absent() || is_race(&error);
            if !may_pass || tries == TRIES {
                return Err(error.into());
            }
            may_have_released |= write == LeaseWrite::Release && error.is_transient();
            sleep(RETRY).await;
            let current = read(&self.api, &self.namespace).await?;
            if record::names(&current, &self.holder) {
                self.stored = current;
            } else if may_have_released {
                return Ok(());
            } else {
                self.is_lost = true;
            }
        }
        Err(WriteError::Lost)
    }

    async fn send(&mut self, write: LeaseWrite) -> Result<(), ApiError> {
        let ledger = self.ledger();
        let mut lease = self.stored.clone();
        record::set_ledger(&mut lease, &ledger);
        match write {
            LeaseWrite::Renew => record::renew(&mut lease, self.api.server_now()),
            LeaseWrite::Release => lease.spec = None,
        }
        // The Lease stays only while its ledger counts something.
        if write == LeaseWrite::Release && ledger.is_empty() {
            let unchanged = json!({"resourceVersion": lease.metadata.resource_version});
            match self.api.delete::<Lease>(&self.namespace, NAME, unchanged).await {
                Err(error) if error.is_forbidden() => {}
                other => return other,
            }
        }
        self.stored = self.api.replace(&self.namespace, NAME, &json!(lease)).await?;
        Ok(())
    }

    /// The same however often it is written. Evictions come from the server, where a person may have ended a pause.
    fn ledger(&self) -> Ledger {
        let stored = record::ledger(&self.stored, self.api.server_now());
        let mut ledger = self.earlier.clone().with_evictions_of(stored).with_disturbance(self.disturbed_at);
        if let Some((queues, at)) = &self.eviction {
            ledger.add_eviction(queues, *at);
        }
        ledger
    }
}
