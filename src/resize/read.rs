//! Reads a pool, and works out what would be written. Nothing here changes anything.

use canary_core::objects::{Deployment, ScaledObject};
use canary_core::pool::plan::{Plan, PoolName};
use canary_core::pool::pools::WarmPools;
use canary_core::pool::resize::{self, Applier, Controls, ResizeRefusal, SetSize};

use super::{Resize, ResizeError, Resizer, record};
use crate::cluster::{Query, read};

impl Resizer<'_> {
    pub(super) async fn prepare_apply(self, plan: &Plan) -> Result<Resize, ResizeError> {
        let (deployment, pools) = self.find(plan).await?;
        let controls = self.controls(&deployment, &pools).await?;
        let pool = PoolName::of(&deployment);
        // Read last: if there is no record even now, no other run had changed what was read above.
        let record = record::read(self.api, &pool).await?;
        let now = self.api.server_now();
        let writes = resize::apply(&controls, record.as_ref(), plan, &self.config.pool.applier, now);
        let rivals = record.map(|record| record.rival_resizes_with((&deployment).into(), now)).unwrap_or_default();
        let rival = resize::describe_rival(&rivals).filter(|_| rivals.last().is_some_and(|last| last.at == now));
        Ok(Resize { pool, placeholders: plan.wanted_at(now), writes, rival })
    }

    /// It has no writes if the pool has no record, or that of another than `only_of`.
    pub(super) async fn prepare_release(
        self,
        pool: &PoolName,
        only_of: Option<&Applier>,
    ) -> Result<Resize, ResizeError> {
        let record = record::read(self.api, pool).await?;
        let Some(record) = record.filter(|record| only_of.is_none_or(|applier| record.may_be_of(applier))) else {
            return Ok(Resize { pool: pool.clone(), placeholders: 0, writes: Vec::new(), rival: None });
        };
        let mut present = Vec::new();
        for name in record.config_maps.keys() {
            present.extend(read::config_map(self.api, &pool.namespace, name).await?);
        }
        Ok(Resize {
            pool: pool.clone(),
            placeholders: record.replicas,
            writes: resize::release(&record, &present),
            rival: None,
        })
    }

    pub async fn every_pool(self) -> Result<Vec<PoolName>, ResizeError> {
        let pools = read::warm_pools(self.api, &self.config.warm_pool).await?;
        Ok(pools.deployments.map_err(ResizeError::Unread)?.iter().map(PoolName::of).collect())
    }

    /// The plan's pool, and all that was found with it.
    pub(super) async fn find(self, plan: &Plan) -> Result<(Deployment, WarmPools), ResizeError> {
        let mut pools = read::warm_pools(self.api, &self.config.warm_pool).await?;
        let is_missing =
            |found| matches!(resize::choose(plan.pool.as_ref(), found), Err(ResizeRefusal::NotAPool { .. }));
        if pools.deployments.as_deref().is_ok_and(is_missing) {
            pools = read::every_warm_pool(self.api, &self.config.warm_pool).await?;
        }
        let deployments = pools.deployments.as_ref().map_err(|unread| ResizeError::Unread(unread.clone()))?;
        Ok((resize::choose(plan.pool.as_ref(), deployments)?.clone(), pools))
    }

    /// Refuses a pool whose size is not ours to set.
    pub(super) async fn controls(self, pool: &Deployment, pools: &WarmPools) -> Result<Controls, ResizeError> {
        let namespace = &resize::check_kind(pool)?.metadata.namespace;
        let beside = Query::namespace(namespace);
        let keda = if self.api.serves::<ScaledObject>().await? { self.api.list(&beside).await? } else { Vec::new() };
        resize::check_rivals(pool, &keda, &self.api.list(&beside).await?)?;
        let settings = match (resize::autoscaler_of(pool, &pools.autoscalers)?, &pools.unsearched) {
            (Some(autoscaler), _) => read::config_map(self.api, namespace, &autoscaler.config_map).await?,
            (None, Some(unread)) => {
                tracing::warn!("an autoscaler outside namespace {namespace} would go unseen: this account {unread}");
                None
            }
            (None, None) => None,
        };
        let SetSize { replicas, generation } = pool.into();
        Ok(Controls { replicas, generation, settings })
    }
}
