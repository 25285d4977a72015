//! Reads what the gate `pool-would-grow` needs, for work that launches a node.

use canary_core::gates::{self, GateAnswer};
use canary_core::objects::{NODE_POOL, Node, NodePool};
use canary_core::pool::next_node::NextNode;
use canary_core::pool::pools;
use canary_core::pool::space_pod::SpacePod;
use canary_core::seen::{Seen, Unread};
use canary_core::startup::{Code, Snapshot};

use super::Preflight;
use crate::cluster::{ApiError, Query, read, seen};

impl Preflight<'_> {
    /// Whether an autoscaler that we know of, or one out of sight, could keep a new node that nobody has allowed.
    pub(super) fn minds_growth(&self) -> bool {
        !self.config.safety.allow_pool_growth
            && (self.pools.hidden_autoscaler().is_some()
                || self.pools.autoscalers.iter().any(|found| found.is_running()))
    }

    /// The nodes come from `node_pool`, or else from any that serves the pod or its placeholders.
    pub(super) async fn pool_would_grow(
        &self,
        pod: &SpacePod,
        launches: usize,
        cluster: &Snapshot,
        node_pool: Option<&NodePool>,
    ) -> Result<GateAnswer, ApiError> {
        let mut answer = GateAnswer::Clear;
        if launches == 0 || !self.minds_growth() {
            return Ok(answer);
        }
        for autoscaler in self.pools.autoscalers.iter().filter(|found| found.is_running()) {
            let scaler = read::scaler(self.api, autoscaler).await?;
            if scaler.formula().is_ok_and(|formula| formula.fixed_size().is_some()) {
                continue;
            }
            let next = match node_pool {
                Some(pool) => Ok(vec![NextNode::of(pool, cluster.nodes())]),
                None => self.next_nodes(pod, cluster).await?,
            };
            let counted = seen(self.api.list(&Query::all().labels(autoscaler.node_selector())).await)?;
            match gates::pool::pool_would_grow(&scaler, launches, &next, &counted) {
                GateAnswer::Clear => {}
                held @ GateAnswer::Held(_) => return Ok(held),
                unchecked => answer = unchecked,
            }
        }
        Ok(self
            .pools
            .hidden_autoscaler()
            .map_or(answer, |unread| GateAnswer::Unchecked(Code::PoolWouldGrow, unread.clone())))
    }

    async fn next_nodes(&self, pod: &SpacePod, cluster: &Snapshot) -> Result<Seen<Vec<NextNode>>, ApiError> {
        let placeholders = self.serving(cluster).unwrap_or_default().into_iter().map(pools::placement);
        let placements: Vec<_> = placeholders.chain([pod.placement()]).collect();
        let node_pools: Seen<Vec<NodePool>> = read::all(self.api).await?;
        let is_used = |pool: &&NodePool| placements.iter().any(|pod| pod.could_use(&pool.next_claim()));
        let used = node_pools.iter().flatten().filter(is_used);
        let mut next: Vec<NextNode> = used.map(|pool| NextNode::of(pool, cluster.nodes())).collect();
        if next.is_empty() {
            // Only a node that was launched on demand says what the next will be like.
            let is_launched = |node: &&Node| {
                node.metadata.label(NODE_POOL).is_some()
                    || cluster.placeholders_on(&node.metadata.name).next().is_some()
            };
            next.extend(cluster.usable_nodes(pod.placement()).filter(is_launched).map(NextNode::like));
        }
        Ok(match node_pools {
            Err(unread) if next.is_empty() => Err(Unread(format!("{unread}, and no node shows what the next is like"))),
            _ => Ok(next),
        })
    }
}
