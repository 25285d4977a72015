//! Where a setting that was left out would end in an error and the cluster offers one choice, takes it and says so.
//!
//! It is for a person who reads along. Whatever goes wrong here is left for the command itself to meet and explain.

use std::collections::BTreeSet;

use canary_core::objects::{Kind, LocalQueue, Meta, Namespace, NodePool, QUEUE_LABEL, labels};
use canary_core::startup::Steering;
use canary_core::text::listed;

use super::describe::{describe, usual_queue};
use super::template::TemplateError;
use crate::cluster::{Api, Query};
use crate::config::{COLD_NODE_POOL, Config, Space};

pub async fn settle(api: &Api, config: &mut Config) {
    let mut chooser = Chooser { api, said: BTreeSet::new() };
    for probe in &mut config.probes {
        Box::pin(chooser.template_and_namespace(&mut probe.space)).await;
        Box::pin(chooser.queue(&mut probe.space)).await;
        if probe.steering == Steering::Cold && probe.cold_node_pool == COLD_NODE_POOL {
            chooser.cold_pool(&mut probe.cold_node_pool).await;
        }
    }
}

struct Chooser<'a> {
    api: &'a Api,
    /// Several probes often lack the same thing.
    said: BTreeSet<String>,
}

impl Chooser<'_> {
    async fn template_and_namespace(&mut self, space: &mut Space) {
        let names_no_namespace = space.namespace.is_none() && self.api.default_namespace() == "default";
        if space.template.is_some() && !names_no_namespace {
            return;
        }
        let mut error = describe(self.api, space).await.err();
        if names_no_namespace && matches!(error, Some(TemplateError::NoDefault(_) | TemplateError::Missing { .. })) {
            let governed = self.list(&Query::all()).await.into_iter().filter(Namespace::is_governed);
            match Vec::from_iter(governed.map(|namespace| namespace.metadata.name)).as_slice() {
                [] => {}
                [only] => {
                    self.say(format!("using namespace {only}, the only one under Task Governance"));
                    space.namespace = Some(only.clone());
                    error = describe(self.api, space).await.err();
                }
                teams => {
                    self.say(format!("using namespace default. For a team's queue, give -n one of {}", listed(teams)))
                }
            }
        }
        if let Some(TemplateError::NoDefault(known)) = error
            && let [only] = known.as_slice()
        {
            self.say(format!("using template {only}, the only one"));
            space.template = Some(only.clone());
        }
    }

    /// For a Space that would wait for good in a queue that does not exist.
    async fn queue(&mut self, space: &mut Space) {
        if space.queue.is_some() || space.labels.contains_key(QUEUE_LABEL) {
            return;
        }
        let namespace = space.namespace_or(self.api.default_namespace()).to_owned();
        let usual = usual_queue(&namespace);
        let queues: Vec<LocalQueue> = self.list(&Query::namespace(&namespace)).await;
        let is_not_ours = |queue: &Meta| labels::expiry(queue).is_none();
        let queues =
            Vec::from_iter(queues.into_iter().map(|queue| queue.metadata).filter(is_not_ours).map(|queue| queue.name));
        if queues.is_empty()
            || queues.contains(&usual)
            || !describe(self.api, space).await.is_ok_and(|draft| draft.pod.queue.as_ref() == Some(&usual))
        {
            return;
        }
        if let [only] = queues.as_slice() {
            self.say(format!("using LocalQueue {only}, the only one in {namespace}"));
            space.queue = Some(only.clone());
        } else {
            self.say(format!("there is no LocalQueue {usual}. Give --queue one of {}", listed(queues)));
        }
    }

    /// Only a pool with our own taint is taken: any other may be one that users need, or that launches GPUs.
    async fn cold_pool(&mut self, name: &mut String) {
        let pools: Vec<NodePool> = self.list(&Query::all()).await;
        if pools.iter().any(|pool| pool.metadata.name == *name) {
            return;
        }
        let tainted_with = |prefix: &str| {
            let is_tainted =
                |pool: &&NodePool| pool.spec.template.spec.taints.iter().any(|taint| taint.key.starts_with(prefix));
            Vec::from_iter(pools.iter().filter(is_tainted).map(|pool| pool.metadata.name.clone()))
        };
        match (tainted_with("spaces-canary/").as_slice(), tainted_with("")) {
            ([only], _) => {
                self.say(format!("using NodePool {only}, the only one that is tainted for cold probes"));
                name.clone_from(only);
            }
            (_, tainted) if tainted.is_empty() => {}
            (_, tainted) => self.say(format!("NodePools with a taint, for --cold-node-pool: {}", listed(tainted))),
        }
    }

    /// Empty if they cannot be listed.
    async fn list<K: Kind>(&self, query: &Query) -> Vec<K> {
        self.api.list(query).await.unwrap_or_default()
    }

    fn say(&mut self, line: String) {
        if self.said.insert(line.clone()) {
            tracing::info!("{line}");
        }
    }
}
