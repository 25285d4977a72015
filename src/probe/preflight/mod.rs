//! Reads what the gates need, asks them, and steers a probe that they let through.

mod drill_gates;
mod empty_pool;
mod eviction;
mod growth;
mod probe_gates;
mod queue;
mod rooms;
mod steering;
mod zones;

use std::collections::BTreeSet;

use canary_core::gates::{self, GateAnswer, Gates};
use canary_core::objects::{Deployment, StorageClass};
use canary_core::pool::belonging::Belonging;
use canary_core::pool::pools::{self, WarmPools};
use canary_core::pool::queues::Queues;
use canary_core::seen::{Seen, Unread};
use canary_core::startup::{Limits, Path, Snapshot, SpaceKind, UserPromise};
use canary_core::text;
use futures::try_join;
pub use probe_gates::{NextStart, WhichStart};
pub use rooms::Rooms;

use super::manifest::SpaceDraft;
use super::own_queue::OwnQueue;
use crate::cluster::{Api, ApiError, Observer, Source, read, sources};
use crate::config::Config;

/// What the gates made of a probe or a drill.
pub struct Clearance {
    /// `None` if there is nothing to steer it to.
    pub steered: Option<SpaceDraft>,
    pub gates: Gates,
    /// A probe's path and limits.
    pub intended: Option<(Path, Limits)>,
    pub warm_nodes: Option<usize>,
    /// The queue to make before the Spaces, if they go through their own.
    pub own_queue: Option<OwnQueue>,
    /// These two are for the start's `Terms`.
    pub workloads_elsewhere: Option<BTreeSet<String>>,
    pub is_held_to_ready_nodes: bool,
}

/// The Space, and what was read of the cluster for its gates.
pub struct Preflight<'a> {
    pub api: &'a Api,
    config: &'a Config,
    /// Unsteered, and in the team's queue.
    pub draft: SpaceDraft,
    pools: WarmPools,
    pub queues: Queues,
    storage_classes: Seen<Vec<StorageClass>>,
}

impl<'a> Preflight<'a> {
    /// Opens the watches, with `own` for the Spaces of this run, and reads the cluster's policies meanwhile.
    pub async fn open(
        api: &'a Api,
        config: &'a Config,
        mut draft: SpaceDraft,
        spaces: usize,
        pools: WarmPools,
        own: Vec<Source>,
    ) -> Result<(Self, Observer), ApiError> {
        let space = &draft.pod.space;
        let all = [own, sources::surroundings(&pools, Some(space))].concat();
        let snapshot = Snapshot::new(config.warm_pool.rule.clone());
        let storage_classes = async { if space.storage.is_some() { read::all(api).await } else { Ok(Ok(Vec::new())) } };
        let (mut observer, queues, storage_classes) =
            try_join!(Observer::open(api, all, snapshot, jiff::Timestamp::now()), read::queues(api), storage_classes)?;
        if let Ok(classes) = &queues.priority_classes {
            observer.snapshot.set_priority_classes(classes);
        }
        observer.warn_of_errors();
        draft.take_flavors(&queues, spaces);
        Ok((Self { api, config, draft, pools, queues, storage_classes }, observer))
    }

    /// The server takes any name, and Kueue then holds the Space without a word.
    pub fn warn_of_missing_priority_class(&self) {
        let pod = &self.draft.pod;
        let (Some(_), Some(name), Ok(classes)) = (&pod.queue, pod.priority_class(), &self.queues.priority_classes)
        else {
            return;
        };
        let known: Vec<&str> = classes.iter().map(|class| class.metadata.name.as_str()).collect();
        if !known.contains(&name) {
            let known = if known.is_empty() { "none".into() } else { text::listed(known) };
            tracing::warn!(
                "there is no WorkloadPriorityClass {name}, so Kueue may hold the Space until its deadline. \
                 For --priority-class, the cluster has {known}"
            );
        }
    }

    fn undecided(&self, cluster: &Snapshot) -> Clearance {
        let need = self.draft.pod.requests();
        let warm = cluster.warm_nodes(self.draft.placement());
        Clearance {
            steered: None,
            gates: Gates::new(self.config.safety.strict_gates),
            intended: None,
            warm_nodes: warm
                .map(|warm| warm.iter().filter(|it| pools::missing_devices(&need, it.node).is_empty()).count()),
            own_queue: None,
            workloads_elsewhere: None,
            is_held_to_ready_nodes: false,
        }
    }

    fn volume_would_leak(&self) -> GateAnswer {
        gates::leftovers::volume_would_leak(self.draft.pod.space.storage.as_ref(), &self.storage_classes)
    }

    /// What a user of this Space is promised.
    pub fn promise(&self) -> &'a UserPromise {
        self.config.users.promises.of(SpaceKind::of_pod(&self.draft.namespace, &self.draft.pod))
    }

    pub fn pool(&self, cluster: &Snapshot) -> Belonging {
        let (pools, pod) = (self.pools.deployments.as_deref().unwrap_or_default(), &self.draft.pod);
        cluster.pool_map(pools).of_space(pod.placement(), &pod.requests(), None)
    }

    /// The pools that keep nodes warm for this Space.
    fn serving(&self, cluster: &Snapshot) -> Seen<Vec<&Deployment>> {
        let pod = &self.draft.pod;
        let serves = |pool: &&Deployment| {
            pools::serves(pool, pod.placement(), &pod.requests(), cluster.nodes(), cluster.placeholders())
        };
        Ok(self.pools.deployments.as_ref()?.iter().filter(serves).collect())
    }
}

/// One that holds for it has said so itself.
pub fn warn_of_unchecked(gates: &Gates) {
    for (gate, why) in gates.unchecked.iter().filter(|(gate, _)| gates.held_by.iter().all(|held| held.code != **gate)) {
        tracing::warn!("the safety gate {gate} is not checked: {}", Unread(why.clone()).as_sentence());
    }
}
