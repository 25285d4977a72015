//! Reads the survey that `doctor`, `size` and `init` work from. It stores nothing: its only writes are reviews and dry runs.

mod access;
mod probed_space;
mod spaces;
mod teams;

use canary_core::objects::{Kind, LocalQueue, Node, NodePool, PersistentVolume, StorageClass, Workspace, labels};
use canary_core::pool::queues::Queues;
use canary_core::pool::room::{Loads, count_volume_slots};
use canary_core::seen::{Seen, Unread};
use canary_core::survey::permissions::Places;
use canary_core::survey::{ProbedSpace, Served, Survey, Template};
use futures::{StreamExt, stream};
pub use teams::catalogue;
use tokio::join;

use crate::cluster::{Api, ApiError, Optional, Query, read, warm_pool};
use crate::config::Config;
use crate::probe::cleanup::{self, ProbeRemains};
use crate::probe::lease;
use crate::probe::manifest::SpaceDraft;

/// Each request in flight can be a connection of its own.
const AT_ONCE: usize = 8;

/// Fails only if the cluster cannot be reached or does not let us in. Anything else is recorded as unread.
pub async fn read(
    api: &Api,
    config: &Config,
    cloudwatch: impl Future<Output = Option<Result<String, String>>>,
) -> Result<Survey, ApiError> {
    let workspaces =
        api.serves::<Workspace>().await.optional()?.ok_or_else(|| Unread("may not use API discovery".into()));
    let probed =
        distinct(config.probes.iter().map(|probe| probe.space.namespace_or(api.default_namespace()).to_owned()));
    // Which permissions matter depends on where the template and the pool turn out to be.
    let located = async {
        let subjects = a_few_at_once(config.probes.iter().map(|probe| probed_space::read(api, probe)));
        let (subjects, pool) = join!(subjects, warm_pool::read(api, &config.warm_pool));
        let (subjects, drafts): (Vec<_>, Vec<_>) = subjects.into_iter().unzip();
        let access = access::grants(api, config, &places(&probed, &subjects, &pool)).await;
        (subjects, drafts, pool, access)
    };
    let serves = async { join!(api.serves::<LocalQueue>(), api.serves::<NodePool>()) };
    let lists = async { join!(all(api), all(api), all(api), all(api)) };
    let spaces = async {
        let ledger = async { lease::peek(api, &config.safety.lease_namespace).await?.1 };
        let of_users = async {
            let spaces = spaces::of_users(api, &probed).await;
            let zones = spaces::volume_zones(api, &spaces).await;
            (spaces, zones)
        };
        join!(
            leftovers(api, config, &probed),
            leftover_volumes(api),
            cleanup::leftover_queue(api, config),
            ledger,
            of_users
        )
    };
    let (located, serves, lists, spaces, loads, kueue, user, cloudwatch) = join!(
        located,
        serves,
        lists,
        spaces,
        read::every_load(api, &config.warm_pool.rule),
        async { read::queues(api).await.unwrap_or_else(|error| Queues::unread(error.into())) },
        access::user(api),
        cloudwatch
    );
    let has_topology = kueue.flavors.iter().flatten().any(|flavor| flavor.spec.topology_name.is_some());
    let unbound_pods = if has_topology { read::unbound_pods(api).await?.unwrap_or_default() } else { Vec::new() };
    let (mut subjects, mut drafts, pool, access) = located;
    for (subject, draft) in subjects.iter_mut().zip(&mut drafts) {
        if let (Ok(Template::Found { pod, .. }), Some(draft)) = (&mut subject.template, draft) {
            draft.take_flavors(&kueue, 1);
            **pod = draft.pod.clone();
        }
    }
    let (nodes, node_pools, priority_classes, storage_classes) = lists;
    let (leftovers, leftover_volumes, leftover_queue, ledger, (spaces, volume_zones)) = spaces;
    let mut survey = Survey {
        now: api.server_now(),
        config: config.clone(),
        subjects,
        coverage: None,
        user,
        access,
        served: Served { workspaces, kueue: serves.0.map_err(Unread::from), karpenter: serves.1.map_err(Unread::from) },
        cloudwatch,
        leftovers,
        leftover_volumes,
        leftover_queue: leftover_queue.unwrap_or_default(),
        ledger,
        spaces,
        volume_zones,
        storage_classes,
        kueue,
        loads: loads.map(|loads| with_idle(loads, &nodes)).map_err(Unread::from),
        unbound_pods,
        nodes,
        node_pools,
        priority_classes,
        deployments: pool.deployments,
        placeholders: pool.placeholders,
        namespaces: pool.namespaces,
        scalers: pool.scalers,
        scaler_access: pool.scaler_access,
        applied_plans: pool.applied_plans,
        install: crate::cluster::install::read(api, None).await,
    };
    add_volume_slots(api, &mut survey).await;
    try_manifests(api, &mut survey, drafts).await;
    if survey.subjects.iter().any(|subject| subject.probe.open) {
        let obstacle = probed_space::open_obstacle(api, config).await;
        for subject in survey.subjects.iter_mut().filter(|subject| subject.probe.open) {
            subject.open_obstacle = obstacle.clone();
        }
    }
    Ok(survey)
}

/// For the driver of the Spaces' volumes, if they have any.
async fn add_volume_slots(api: &Api, survey: &mut Survey) {
    let classes = survey.storage_classes.as_deref().unwrap_or_default();
    let mut volumes = survey.subjects.iter().filter_map(|subject| subject.space().ok()?.storage.as_ref());
    let class = volumes.find_map(|volume| StorageClass::chosen(classes, volume.storage_class_name.as_deref()));
    if let (Some(class), Ok(nodes), Ok(loads)) = (class, &survey.nodes, &mut survey.loads) {
        count_volume_slots(loads, nodes, &all(api).await.unwrap_or_default(), &class.provisioner);
    }
}

/// Comes last, since steering needs the nodes and the NodePools.
async fn try_manifests(api: &Api, survey: &mut Survey, drafts: Vec<Option<SpaceDraft>>) {
    let seen = &*survey;
    let trials = seen.subjects.iter().zip(drafts).map(|(subject, draft)| async move {
        match draft {
            Some(draft) => join!(
                probed_space::try_manifest(api, seen, &subject.probe, draft.clone()),
                probed_space::try_own_queue(api, seen, &draft)
            ),
            None => (subject.refusal.clone(), subject.queue_obstacle.clone()),
        }
    });
    let outcomes = a_few_at_once(trials).await;
    for (subject, outcome) in survey.subjects.iter_mut().zip(outcomes) {
        (subject.refusal, subject.queue_obstacle) = outcome;
    }
}

async fn a_few_at_once<F: Future>(reads: impl Iterator<Item = F>) -> Vec<F::Output> {
    stream::iter(reads).buffered(AT_ONCE).collect().await
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

fn places(probed: &[String], subjects: &[ProbedSpace], pool: &warm_pool::PoolSetup) -> Places {
    let template_namespace = |subject: &ProbedSpace| {
        let found = subject.space().ok().and_then(|space| space.template_ref.as_ref()?.namespace.clone());
        found.or_else(|| subject.probe.space.template_namespace.clone())
    };
    let strategy_namespace = |subject: &ProbedSpace| {
        let strategy = subject.space().ok()?.access_strategy.as_ref()?;
        Some(strategy.namespace.clone().unwrap_or_else(|| subject.namespace.clone()))
    };
    let autoscalers = pool.scalers.iter().flatten().map(|scaler| &scaler.autoscaler);
    Places {
        probed: probed.to_vec(),
        templates: distinct(subjects.iter().filter_map(template_namespace)),
        access_strategies: distinct(subjects.iter().filter_map(strategy_namespace)),
        warm_pools: pool.homes.clone(),
        autoscaler_settings: autoscalers.map(|found| (found.namespace.clone(), found.config_map.clone())).collect(),
    }
}

async fn all<K: Kind>(api: &Api) -> Seen<Vec<K>> {
    Ok(api.list(&Query::all()).await?)
}

/// A node with no pod has a load too: none.
fn with_idle(mut loads: Loads, nodes: &Seen<Vec<Node>>) -> Loads {
    for node in nodes.iter().flatten() {
        loads.entry(node.metadata.name.clone()).or_default();
    }
    loads
}

async fn leftovers(api: &Api, config: &Config, namespaces: &[String]) -> Seen<Vec<ProbeRemains>> {
    let mut found = Vec::new();
    for namespace in namespaces {
        found.extend(cleanup::leftovers(api, config, namespace).await?);
    }
    Ok(found)
}

async fn leftover_volumes(api: &Api) -> Seen<Vec<String>> {
    let mut found = Vec::new();
    let keep = |volume: PersistentVolume| {
        let is_ours = volume.claim().is_some_and(|(_, claim)| labels::is_probe_claim_name(&claim));
        if is_ours && volume.has_outlived_claim(api.server_now()) {
            found.push(volume.metadata.name);
        }
    };
    api.for_each(&Query::all().in_large_pages(), keep).await?;
    Ok(found)
}
