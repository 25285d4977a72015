//! A pool beside its plan: for a person, and for the alarm and the report.

use canary_core::objects::{CSINode, Deployment, EBS_DRIVER, NODE_POOL, Node, Pod};
use canary_core::pool::plan::{Plan, PoolName, SizeChange};
use canary_core::pool::resize::{Record, RivalResize};
use canary_core::pool::room::{Loads, count_volume_slots};
use canary_core::pool::{pools, warm};
use canary_core::record::pool::PoolReading;
use canary_core::sizing::promised;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{ResizeError, Resizer, record};
use crate::cluster::{ApiError, Optional, Query, read};

const CHANGES_SHOWN: usize = 4;
pub const DAYS_SHOWN: u8 = 14;

#[derive(Serialize)]
pub struct Status {
    pub pool: PoolName,
    pub at: Timestamp,
    pub planned: usize,
    /// The window that decides now.
    pub window: Option<String>,
    pub next: Vec<PlannedChange>,
    /// All those of the coming two weeks.
    pub coming: Vec<PlannedChange>,
    /// The dated windows and the terms that are not over, however far off.
    pub dated: Vec<Dated>,
    /// Those that are, or whose year was mistyped.
    pub past: Vec<Dated>,
    pub replicas: usize,
    /// On nodes that a Space can use.
    pub ready: usize,
    pub unusable: Vec<UnusableNode>,
    /// What something else has done to its size of late.
    pub rival_resizes: Vec<RivalResize>,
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
pub struct PlannedChange {
    pub at: Timestamp,
    pub placeholders: usize,
    /// The name or the times of the window that decides. `None` outside every window.
    pub window: Option<String>,
}

impl From<&SizeChange> for PlannedChange {
    fn from(change: &SizeChange) -> Self {
        Self { at: change.at, placeholders: change.placeholders, window: change.window.map(|window| window.label()) }
    }
}

#[derive(Serialize)]
pub struct Dated {
    pub name: Option<String>,
    pub window: String,
    pub placeholders: usize,
}

#[derive(Serialize)]
pub struct UnusableNode {
    pub node: String,
    /// It follows the node's name.
    pub reason: String,
}

struct PoolNodes {
    ready: usize,
    unusable: Vec<UnusableNode>,
    /// When each node that Karpenter launched for it joined the cluster. `None` if we may not list nodes.
    joined: Option<Vec<Option<Timestamp>>>,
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
        for window in plan.windows.iter().filter(|window| !window.is_every_week()) {
            let list = if window.when.term().last.is_none_or(|last| last >= today) { &mut dated } else { &mut past };
            let name = window.name.map(|name| name.to_string());
            list.push(Dated { name, window: window.to_string(), placeholders: window.placeholders });
        }
        let is_coming =
            |change: &&SizeChange| change.at.duration_since(at) <= SignedDuration::from_hours(24) * DAYS_SHOWN.into();
        let (nodes, record) = (self.nodes(&deployment).await?, record::read(self.api, &pool).await?);
        Ok(Status {
            dated,
            past,
            at,
            planned: plan.wanted_at(at),
            window: plan.size_at(at).window.map(|window| window.label()),
            next: next.iter().take(CHANGES_SHOWN).map(Into::into).collect(),
            coming: next.iter().take_while(is_coming).map(Into::into).collect(),
            replicas: deployment.wanted(),
            ready: nodes.ready,
            unusable: nodes.unusable,
            rival_resizes: record.iter().flat_map(|it| it.rival_resizes_with((&deployment).into(), at)).collect(),
            nodes: nodes.joined.as_ref().map(Vec::len),
            autoscaler_config_map: settings.map(|settings| settings.name),
            record,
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
        let record = match &pool {
            Some(pool) => record::read(self.api, pool).await.ok().flatten(),
            None => None,
        };
        let unusable = nodes.as_ref().map_or(&[][..], |nodes| &nodes.unusable);
        for UnusableNode { node, reason } in unusable {
            tracing::warn!("no Space can use the warm node {node}, which {reason}");
        }
        let (at, joined) = (self.api.server_now(), nodes.as_ref().and_then(|nodes| nodes.joined.as_ref()));
        PoolReading {
            at,
            cluster: self.config.cluster.clone(),
            pool: pool.map_or_else(|| "default".into(), String::from),
            planned: plan.wanted_at(at),
            ready: nodes.as_ref().map(|nodes| nodes.ready),
            unusable: unusable.len(),
            rival_resize_at: record.and_then(|record| Some(record.rival_resizes.last()?.at)),
            nodes: joined.map(Vec::len),
            newest_node_at: joined.into_iter().flatten().flatten().copied().max(),
        }
    }

    /// What we may not read counts against no node.
    async fn nodes(self, pool: &Deployment) -> Result<PoolNodes, ApiError> {
        let beside = Query::namespace(&pool.metadata.namespace);
        let mut pods: Vec<Pod> = self.api.list(&beside).await.optional()?.unwrap_or_default();
        pods.retain(|pod| pools::owns(pool, pod) && warm::held_node(pod).is_some());
        let (mut joined, mut held) = (Vec::new(), Vec::new());
        let note = |node: Node| {
            held.extend(pods.iter().any(|pod| pod.node() == Some(&node.metadata.name)).then(|| node.clone()));
            let at = node.metadata.creation_timestamp;
            joined.extend((node.metadata.label(NODE_POOL).is_some() && pools::is_paid_for(pool, node)).then_some(at));
        };
        let listed = self.api.for_each(&Query::all(), note).await.optional()?;
        let blocked = warm::held_in_vain(&pods, &held, Some(&self.volume_slots(&held).await?));
        let is_in_vain = |pod: &&Pod| blocked.iter().any(|(node, _)| pod.node() == Some(&node.metadata.name));
        let in_vain = pods.iter().filter(|pod| pod.is_ready()).filter(is_in_vain).count();
        let named = blocked
            .iter()
            .map(|(node, why)| UnusableNode { node: node.metadata.name.clone(), reason: why.to_string() });
        Ok(PoolNodes {
            ready: pool.status.ready_replicas.saturating_sub(in_vain),
            unusable: named.collect(),
            joined: listed.map(|()| joined),
        })
    }

    /// A pool names no template, so its Spaces' volumes are taken to be on EBS.
    async fn volume_slots(self, nodes: &[Node]) -> Result<Loads, ApiError> {
        if nodes.is_empty() {
            return Ok(Loads::new());
        }
        let limits: Vec<CSINode> = self.api.list(&Query::all().in_large_pages()).await.optional()?.unwrap_or_default();
        if limits.is_empty() {
            return Ok(Loads::new());
        }
        let mut loads = read::spaces_loads(self.api, &self.config.warm_pool.rule).await.optional()?.unwrap_or_default();
        count_volume_slots(&mut loads, nodes, &limits, EBS_DRIVER);
        Ok(loads)
    }
}
