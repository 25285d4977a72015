//! Carries a resize out, in its turn with probes.

use std::time::Duration;

use canary_core::objects::Deployment;
use canary_core::pool::plan::{Plan, PoolName};
use canary_core::pool::resize::{Applier, PoolWrite};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Resize, ResizeError, Resizer, record};
use crate::cluster::ApiError;
use crate::probe::lease::{self, Attempt, LeaseRequest};

/// Outlasts a warm probe and the Lease of a killed run, and ends before the next run is due.
const PATIENCE: Duration = Duration::from_mins(2);

const TRIES: u32 = 3;
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Apply(&'a Plan),
    Release { pool: &'a PoolName, only_of: Option<&'a Applier> },
}

impl Resizer<'_> {
    pub async fn prepare(self, goal: Goal<'_>) -> Result<Resize, ResizeError> {
        match goal {
            Goal::Apply(plan) => Box::pin(self.prepare_apply(plan)).await,
            Goal::Release { pool, only_of } => Box::pin(self.prepare_release(pool, only_of)).await,
        }
    }

    /// Most runs find nothing to write, and so keep no probe waiting. `stop` ends only the wait for our turn.
    pub async fn reach(self, goal: Goal<'_>, stop: &CancellationToken) -> Result<Resize, ResizeError> {
        let resize = self.prepare(goal).await?;
        if resize.writes.is_empty() {
            return Ok(resize);
        }
        if let Some(rival) = &resize.rival {
            tracing::warn!("{}: {rival}", resize.pool);
        }
        let safety = &self.config.safety;
        let holder = lease::identity(&format!("resize-{:06x} of {}", fastrand::u32(..1 << 24), resize.pool));
        let request = LeaseRequest { api: self.api, namespace: &safety.lease_namespace, holder, will_disturb: false };
        let patience = safety.lease_wait.map_or(PATIENCE, |wait| wait.min(PATIENCE));
        let lease = match Box::pin(request.take(patience, || stop.is_cancelled())).await? {
            Attempt::Taken(lease) => lease,
            // No later run would make up for a release.
            Attempt::Busy(cause) if matches!(goal, Goal::Release { .. }) && !stop.is_cancelled() => {
                tracing::warn!("{} The pool is given back all the same", cause.message);
                return self.write_afresh(goal).await;
            }
            Attempt::Busy(cause) => return Err(ResizeError::NotOurTurn(cause)),
            Attempt::Forbidden(error) => {
                tracing::warn!("a probe may be running during this resize: this account may not {}", error.request());
                return self.write_afresh(goal).await;
            }
        };
        let outcome = self.write_afresh(goal).await;
        Box::pin(lease.release(false)).await;
        outcome
    }

    /// Each try reads the pool again: we may have waited, lost a race, or not heard that a write was stored.
    async fn write_afresh(self, goal: Goal<'_>) -> Result<Resize, ResizeError> {
        let mut done = Vec::new();
        let mut tries = 1;
        loop {
            let resize = self.prepare(goal).await?;
            match self.write_all(&resize, &mut done).await {
                Ok(()) => return Ok(Resize { writes: done, ..resize }),
                Err(error) if (error.is_conflict() || error.is_transient()) && tries < TRIES => sleep(RETRY).await,
                Err(error) => return Err(error.into()),
            }
            tries += 1;
        }
    }

    async fn write_all(self, resize: &Resize, done: &mut Vec<PoolWrite>) -> Result<(), ApiError> {
        for write in &resize.writes {
            Box::pin(self.write(&resize.pool, write)).await?;
            done.push(write.clone());
        }
        Ok(())
    }

    async fn write(self, pool: &PoolName, write: &PoolWrite) -> Result<(), ApiError> {
        let Self { api, .. } = self;
        let written = match write {
            PoolWrite::Record(found) => return record::write(api, pool, found).await,
            PoolWrite::Settings { name, patch } => {
                api.merge_patch::<ConfigMap>(&pool.namespace, name, patch).await.map(drop)
            }
            PoolWrite::Scale(patch) => api.patch_scale::<Deployment>(&pool.namespace, &pool.name, patch).await,
            PoolWrite::DeleteRecord => record::delete(api, pool).await,
        };
        // What has been deleted since needs no size, and must not hold up an uninstall.
        written.or_else(|error| if error.is_absent() { Ok(()) } else { Err(error) })
    }
}
