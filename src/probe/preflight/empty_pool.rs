//! Reads what tells a pool that a plan keeps empty from one that somebody scaled to zero.

use canary_core::gates::GateAnswer;
use canary_core::gates::pause::{self, ServingPool};
use canary_core::pool::plan::PoolName;
use canary_core::pool::resize::{self, Record};
use canary_core::startup::{Code, Snapshot};

use super::Preflight;
use crate::cluster::{ApiError, Optional, read};

impl Preflight<'_> {
    /// `needs_pool` unless the probe's start is as fast with no placeholder.
    pub(super) async fn empty_pool(
        &self,
        cluster: &Snapshot,
        warm_nodes: Option<usize>,
        needs_pool: bool,
    ) -> Result<GateAnswer, ApiError> {
        let serving = match self.serving(cluster) {
            Ok(serving) => serving,
            Err(unread) => return Ok(GateAnswer::Unchecked(Code::PoolPaused, unread)),
        };
        let mut pools = Vec::new();
        for deployment in serving {
            let all = self.pools.deployments.as_deref().unwrap_or_default();
            let plan = resize::plan_of(deployment, all, &self.config.pool.plans);
            let may_have_another_plan = plan.is_none() && deployment.wanted() == 0;
            let record = if may_have_another_plan { self.record_of(&PoolName::of(deployment)).await? } else { None };
            pools.push(ServingPool { deployment, plan, record });
        }
        let held = pause::empty_pool(&pools, warm_nodes, needs_pool, self.api.server_now());
        Ok(held.map_or(GateAnswer::Clear, GateAnswer::Held))
    }

    /// One that cannot be read excuses nothing.
    async fn record_of(&self, pool: &PoolName) -> Result<Option<Record>, ApiError> {
        Ok(read::pool_record(self.api, pool).await.optional()?.flatten().and_then(Result::ok))
    }
}
