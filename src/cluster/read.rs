//! Reads that take more than one request, shared by the probes, `drill` and `doctor`.

use canary_core::objects::{ClusterQueue, Deployment, Kind, LocalQueue, Pod, ResourceFlavor, WORKSPACE_NAME};
use canary_core::pool::autoscaler::{Autoscaler, Scaler};
use canary_core::pool::other_controllers;
use canary_core::pool::plan::PoolName;
use canary_core::pool::pools::WarmPools;
use canary_core::pool::queues::Queues;
use canary_core::pool::resize::{Record, RecordError, Settings, WRITTEN};
use canary_core::pool::room::Loads;
use canary_core::pool::warm::PlaceholderRule;
use canary_core::seen::Seen;
use futures::future::try_join_all;
use futures::try_join;
use k8s_openapi::api::core::v1::ConfigMap;

use super::{Api, ApiError, Optional, Query, seen};
use crate::config::WarmPool;

/// Where AWS's guide puts the placeholders.
pub const GUIDE_NAMESPACE: &str = "overprovisioning";

pub(super) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// Past this many nodes, one paged list takes fewer requests than a list for each.
const LISTS_BY_NODE: usize = 3;

/// Looks in every namespace, or else in the named one or the guide's.
///
/// Other controllers' pools take a list of pods to find, so that is made only where no Deployment is a pool.
pub async fn warm_pools(api: &Api, settings: &WarmPool) -> Result<WarmPools, ApiError> {
    find_pools(api, settings, false).await
}

/// Also those of other controllers beside a Deployment's.
pub async fn every_warm_pool(api: &Api, settings: &WarmPool) -> Result<WarmPools, ApiError> {
    find_pools(api, settings, true).await
}

async fn find_pools(api: &Api, settings: &WarmPool, is_thorough: bool) -> Result<WarmPools, ApiError> {
    let home = settings.namespace.as_deref().unwrap_or(GUIDE_NAMESPACE);
    // A label means less than a PriorityClass: elsewhere it may mark something else.
    let is_held_to_home = settings.namespace.is_some() && matches!(settings.rule, PlaceholderRule::Labels(_));
    let wanted = |deployment: &Deployment| {
        let may_be_pool = !is_held_to_home || deployment.metadata.namespace == home;
        if settings.rule.is_made_by(deployment) { may_be_pool } else { Autoscaler::read(deployment).is_some() }
    };
    let mut found = deployments(api, Query::all(), wanted).await?;
    let unsearched = found.as_ref().err().cloned();
    if unsearched.is_some() {
        found = deployments(api, Query::namespace(home), wanted).await?;
    }
    if let Ok(found) = &mut found
        && (is_thorough || !found.iter().any(|deployment| settings.rule.is_made_by(deployment)))
    {
        let place = if is_held_to_home || unsearched.is_some() { home } else { "" };
        let pods = match other_placeholders(api, place, &settings.rule).await? {
            None if place.is_empty() => other_placeholders(api, home, &settings.rule).await?,
            pods => pods,
        };
        found.extend(other_controllers::pools_of(&pods.unwrap_or_default()));
    }
    let mut pools = WarmPools { unsearched, ..WarmPools::among(found, &settings.rule) };
    let is_home = match &pools.deployments {
        _ if settings.namespace.is_some() => true,
        Ok(found) if !found.is_empty() => false,
        Ok(_) if pools.unsearched.is_none() => true,
        // Finding no placeholder where we merely guessed would prove nothing.
        _ => {
            let pods: Vec<Pod> = api.list(&Query::namespace(home)).await.optional()?.unwrap_or_default();
            pods.iter().any(|pod| settings.rule.matches(pod))
        }
    };
    pools.home = is_home.then(|| home.to_owned());
    Ok(pools)
}

/// The server skips the pods of Deployments and DaemonSets, which are most.
async fn other_placeholders(api: &Api, namespace: &str, rule: &PlaceholderRule) -> Result<Option<Vec<Pod>>, ApiError> {
    let query = Query::namespace(namespace).labels("!pod-template-hash,!pod-template-generation");
    let (query, mut found) = (query.fields(UNFINISHED).in_large_pages(), Vec::new());
    let listed = api.for_each(&query, |pod| found.extend(Some(pod).filter(|pod| rule.matches(pod)))).await;
    Ok(listed.optional()?.map(|()| found))
}

/// Each Space has a Deployment too, and those are left to the server to skip.
async fn deployments(
    api: &Api,
    query: Query,
    wanted: impl Fn(&Deployment) -> bool,
) -> Result<Seen<Vec<Deployment>>, ApiError> {
    let (query, mut found) = (query.labels(format!("!{WORKSPACE_NAME}")).in_large_pages(), Vec::new());
    let listed = api.for_each(&query, |deployment| found.extend(Some(deployment).filter(&wanted))).await;
    seen(listed.map(|()| found))
}

pub async fn scaler(api: &Api, autoscaler: &Autoscaler) -> Result<Scaler, ApiError> {
    let map = api.get::<ConfigMap>(&autoscaler.namespace, &autoscaler.config_map).await;
    let settings = seen(map.map(|map| Some(map.data.unwrap_or_default())))?;
    Ok(Scaler { autoscaler: autoscaler.clone(), settings })
}

/// `None` if there is no such ConfigMap.
pub async fn config_map(api: &Api, namespace: &str, name: &str) -> Result<Option<Settings>, ApiError> {
    match api.get::<ConfigMap>(namespace, name).await {
        Err(error) if error.is_absent() => Ok(None),
        other => other.map(|map| {
            let version = map.metadata.resource_version.unwrap_or_default();
            let written = map.metadata.annotations.and_then(|all| serde_json::from_str(all.get(WRITTEN)?).ok());
            Some(Settings { name: name.into(), version, data: map.data.unwrap_or_default(), written })
        }),
    }
}

/// `None` unless a plan has been applied to this pool, and not released.
pub async fn pool_record(api: &Api, pool: &PoolName) -> Result<Option<Result<Record, RecordError>>, ApiError> {
    let stored = config_map(api, &pool.namespace, &Record::config_map(pool)).await?;
    Ok(stored.map(|stored| Record::parse(stored.data.get(Record::KEY).map_or("", String::as_str))))
}

/// Every object of a kind.
pub async fn all<K: Kind>(api: &Api) -> Result<Seen<Vec<K>>, ApiError> {
    seen(api.list(&Query::all()).await)
}

pub async fn local_queue(api: &Api, namespace: &str, name: &str) -> Result<Seen<Option<LocalQueue>>, ApiError> {
    seen(api.get(namespace, name).await.map(Some))
}

pub async fn queues(api: &Api) -> Result<Queues, ApiError> {
    let (has_kueue, cluster_queues, flavors, priority_classes) =
        try_join!(api.serves::<LocalQueue>(), all::<ClusterQueue>(api), all::<ResourceFlavor>(api), all(api))?;
    let has_cohort = cluster_queues.iter().flatten().any(|queue| queue.cohort().is_some());
    let cohorts = if has_cohort { all(api).await? } else { Ok(Vec::new()) };
    let has_topology = flavors.iter().flatten().any(|flavor| flavor.spec.topology_name.is_some());
    let topologies = if has_topology { topologies(api).await? } else { Ok(Vec::new()) };
    Ok(Queues { has_kueue, cluster_queues, cohorts, flavors, topologies, priority_classes })
}

/// An older Kueue serves them only in an alpha version, which is not the same as having none.
async fn topologies(api: &Api) -> Result<Seen<Vec<canary_core::objects::Topology>>, ApiError> {
    match api.list(&Query::all()).await {
        Err(error) if error.is_not_served() => Ok(Err(error.into())),
        other => seen(other),
    }
}

pub async fn unbound_pods(api: &Api) -> Result<Seen<Vec<Pod>>, ApiError> {
    seen(api.list(&Query::all().fields("spec.nodeName=,status.phase=Pending").cached()).await)
}

/// What the pods on each of these nodes have reserved.
pub async fn loads(api: &Api, nodes: &[&str], rule: &PlaceholderRule) -> Result<Loads, ApiError> {
    let mut found = if nodes.len() > LISTS_BY_NODE {
        every_load(api, rule).await?
    } else {
        let on_node = |node| Query::all().fields(format!("spec.nodeName={node}")).cached();
        let lists = try_join_all(nodes.iter().map(|node| sum_by_node(api, on_node(node), rule))).await?;
        lists.into_iter().flatten().collect()
    };
    Ok(nodes.iter().map(|&node| (node.to_owned(), found.remove(node).unwrap_or_default())).collect())
}

/// Of every node that has a pod.
pub async fn every_load(api: &Api, rule: &PlaceholderRule) -> Result<Loads, ApiError> {
    sum_by_node(api, Query::all().fields(UNFINISHED).in_large_pages(), rule).await
}

/// Of Spaces alone.
pub async fn spaces_loads(api: &Api, rule: &PlaceholderRule) -> Result<Loads, ApiError> {
    sum_by_node(api, Query::all().labels(WORKSPACE_NAME).fields(UNFINISHED).in_large_pages(), rule).await
}

/// Sums each page of pods and drops it, so memory follows the nodes and not the pods.
async fn sum_by_node(api: &Api, query: Query, rule: &PlaceholderRule) -> Result<Loads, ApiError> {
    let mut loads = Loads::new();
    let add = |pod: Pod| {
        if let Some(node) = pod.node() {
            loads.entry(node.into()).or_default().add(&pod, rule);
        }
    };
    api.for_each(&query, add).await?;
    Ok(loads)
}
