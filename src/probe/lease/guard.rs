//! Keeps the Lease for as long as a run lasts.

use std::sync::Arc;
use std::time::Duration;

use canary_core::gates::ledger::Ledger;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::held::{HeldLease, LeaseWrite, WriteError};

/// A third of the Lease's duration, which leaves time for a write that hangs and for the next.
const RENEW_EVERY: Duration = Duration::from_secs(20);
const RENEW_AGAIN: Duration = Duration::from_secs(5);

/// A pod's grace period has this much beyond the cleanup.
const RELEASE_WITHIN: Duration = Duration::from_secs(30);

/// Our turn to probe. Dropping it ends the renewals.
pub struct LeaseGuard {
    held: Arc<Mutex<HeldLease>>,
    /// What earlier probes did.
    pub earlier: Ledger,
    renewals: JoinSet<()>,
    pub had_to_wait: bool,
}

impl LeaseGuard {
    pub(super) fn renewing(held: HeldLease, had_to_wait: bool) -> Self {
        let earlier = held.earlier.clone();
        let held = Arc::new(Mutex::new(held));
        let mut renewals = JoinSet::new();
        renewals.spawn(keep_renewing(held.clone()));
        Self { held, earlier, renewals, had_to_wait }
    }

    /// For work that has turned out to need a new node. The next renewal writes it, so that a kill cannot dodge the cap.
    pub async fn note_disturbance(&self) {
        self.held.lock().await.set_disturbed(true);
    }

    /// The zone whose turn it was. The next write stores it.
    pub async fn note_zone(&self, probe: &str, zone: &str) {
        self.held.lock().await.set_zone(probe, zone);
    }

    /// Written at once, so that a kill during the cleanup cannot lose it.
    pub async fn note_eviction(&self, queues: &[String]) {
        let mut held = self.held.lock().await;
        held.set_disturbed(true);
        held.set_evicted(queues);
        if let Err(why) = held.write(LeaseWrite::Renew).await {
            tracing::warn!("{why}. Scheduled probes in this queue may not pause");
        }
    }

    pub async fn release(mut self, disturbed: bool) {
        self.renewals.shutdown().await;
        let mut held = self.held.lock().await;
        if held.is_lost {
            return;
        }
        held.set_disturbed(disturbed);
        match timeout(RELEASE_WITHIN, held.write(LeaseWrite::Release)).await {
            Ok(Ok(())) => {}
            Ok(Err(WriteError::Lost)) => warn_of_loss(),
            Ok(Err(error)) => tracing::warn!("{error}. The Lease runs out within a minute"),
            Err(_) => tracing::warn!("no answer to giving back the Lease. It runs out within a minute"),
        }
    }
}

async fn keep_renewing(held: Arc<Mutex<HeldLease>>) {
    let mut pause = RENEW_EVERY;
    loop {
        sleep(pause).await;
        let renewed = held.lock().await.write(LeaseWrite::Renew).await;
        pause = match renewed {
            Ok(()) => RENEW_EVERY,
            Err(WriteError::Lost) => return warn_of_loss(),
            Err(error) => {
                if pause == RENEW_EVERY {
                    tracing::warn!("{error}. If the Lease runs out, another probe may start before this one ends");
                }
                RENEW_AGAIN
            }
        };
    }
}

fn warn_of_loss() {
    tracing::warn!("{}. Another probe may run beside this one", WriteError::Lost);
}
