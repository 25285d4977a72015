//! A pool beside its plan: for a person, and for the alarm and the report.

use canary_core::objects::{Deployment, NODE_POOL, Node};
use canary_core::pool::plan::{Plan, PoolName, SizeChange, When};
use canary_core::pool::pools;
use canary_core::pool::resize::Record;
use canary_core::record::pool::PoolReading;
use canary_core::sizing::promised;
use jiff::Timestamp;
use serde::Serialize;

use super::{ResizeError, Resizer, record};
use crate::cluster::{ApiError, Optional, Query};

const CHANGES_SHOWN: usize = 4;

#[derive(Serialize)]
pub struct Status {
    pub pool: PoolName,
    pub at: Timestamp,
    pub planned: usize,
    pub next: Vec<SizeChange>,
    /// The dated windows that are not over, however far off.
    pub dated: Vec<Dated>,
    /// Those that are, or whose year was mistyped.
    pub past: Vec<Dated>,
    pub replicas: usize,
    pub ready: usize,
    /// `None` if we may not list them.
    pub nodes: Option<usize>,
    pub autoscaler_config_map: Option<String>,
    /// What `release` would put back.
    pub record: Option<Record>,
    /// Why `apply` would leave it alone.
    pub refusal: Option<String>,
    /// Why the plan will not do what it promises.
    pub warning: Option<String>,
}

#[derive(Serialize)]
pub struct Dated {
    pub window: String,
    pub placeholders: usize,
}

impl Resizer<'_> {
    pub async fn status(self, plan: &Plan) -> Result<Status, ResizeError> {
        let (deployment, pools) = self.find(plan).await?;
        let (settings, refusal) = match self.controls(&deployment, &pools).await {
            Ok(controls) => (controls.settings, None),
            Err(ResizeError::Refused(refusal)) => (None, Some(refusal.to_string())),
            Err(error) => return Err(error),
        };
        let (pool, at) = (PoolName::of(&deployment), self.api.server_now());
        let next = plan.next_changes(at);
        let today = plan.time_zone.to_datetime(at).date();
        let (mut dated, mut past) = (Vec::new(), Vec::new());
        for window in &plan.windows {
            let When::Date(day) = window.when else { continue };
            let list = if day >= today { &mut dated } else { &mut past };
            list.push(Dated { window: window.to_string(), placeholders: window.placeholders });
        }
        Ok(Status {
            dated,
            past,
            at,
            planned: plan.wanted_at(at),
            next: next.into_iter().take(CHANGES_SHOWN).collect(),
            replicas: deployment.wanted(),
            ready: deployment.status.ready_replicas,
            nodes: self.nodes(&deployment).await.optional()?.as_ref().map(Vec::len),
            autoscaler_config_map: settings.map(|settings| settings.name),
            record: record::read(self.api, &pool).await?,
            refusal,
            warning: promised::misfit(plan, &deployment),
            pool,
        })
    }

    /// There is one even for a pool that cannot be read, since that is when the alarm is needed.
    pub async fn reading(self, plan: &Plan) -> PoolReading {
        let deployment = self.find(plan).await.ok().map(|(deployment, _)| deployment);
        let nodes = match &deployment {
            Some(deployment) => self.nodes(deployment).await.ok(),
            None => None,
        };
        let pool = deployment.as_ref().map(PoolName::of).or_else(|| plan.pool.clone());
        let at = self.api.server_now();
        PoolReading {
            at,
            cluster: self.config.cluster.clone(),
            pool: pool.map_or_else(|| "default".into(), String::from),
            planned: plan.wanted_at(at),
            ready: deployment.map(|deployment| deployment.status.ready_replicas),
            nodes: nodes.as_ref().map(Vec::len),
            newest_node_at: nodes.into_iter().flatten().flatten().max(),
        }
    }

    /// When each of the pool's nodes joined the cluster.
    async fn nodes(self, pool: &Deployment) -> Result<Vec<Option<Timestamp>>, ApiError> {
        let mut joined = Vec::new();
        let note = |node: Node| {
            let at = node.metadata.creation_timestamp;
            joined.extend(pools::is_paid_for(pool, node).then_some(at));
        };
        self.api.for_each(&Query::all().labels(NODE_POOL), note).await?;
        Ok(joined)
    }
}
