//! Asks the server what pod a Space would get: its template, a dry run, its access strategy and a real pod.

use canary_core::objects::{
    Container, LimitRange, LocalQueue, Namespace, Pod, QUEUE_LABEL, TEMPLATE_NAME, TEMPLATE_NAMESPACE,
    WorkspaceAccessStrategy,
};
use canary_core::pool::space_pod::SpacePod;
use canary_core::seen::Seen;
use futures::try_join;

use super::manifest::SpaceDraft;
use super::template::{self, TemplateError};
use crate::cluster::{Api, ApiError, Optional, Query, read, seen};
use crate::config::Space;

/// Kueue puts a pod that names no queue in the LocalQueue of this name, if its namespace has one.
const DEFAULT_QUEUE: &str = "default";

/// Task Governance names each namespace's queue after it.
pub fn usual_queue(namespace: &str) -> String {
    format!("{namespace}-localqueue")
}

pub async fn describe(api: &Api, space: &Space) -> Result<SpaceDraft, TemplateError> {
    let namespace = space.namespace_or(api.default_namespace());
    let likely = space.queue.clone().unwrap_or_else(|| usual_queue(namespace));
    let (template, likely_queue) =
        futures::join!(template::read(api, space, namespace), read::local_queue(api, namespace, &likely));
    let (template, likely_queue) = (template?, likely_queue?);
    let is_queued = space.queue.is_some() || matches!(likely_queue, Ok(Some(_))) || is_governed(api, namespace).await?;
    let usual_queue = is_queued.then_some(likely.as_str());

    let mut draft;
    if let Some(defaults) = template {
        draft = SpaceDraft::new(namespace, space, defaults, usual_queue);
        template::fill_in(api, &mut draft).await?;
    } else {
        let defaults = template::defaults_by_trial(api, space, namespace, usual_queue).await?;
        draft = SpaceDraft::new(namespace, space, defaults, usual_queue);
    }

    template::check_claims(api, space, namespace).await?;
    template::add_readiness_probe(api, &mut draft).await;

    let named = draft.pod.labels.get(QUEUE_LABEL).cloned();
    let queue = async {
        match named.as_deref() {
            Some(name) if name == likely => Ok(likely_queue),
            name => read::local_queue(api, namespace, name.unwrap_or(DEFAULT_QUEUE)).await,
        }
    };
    let (local_queue, ()): (Seen<Option<LocalQueue>>, _) =
        try_join!(queue, add_other_containers(api, namespace, &mut draft.pod))?;
    draft.pod.queue = named.or_else(|| Some(local_queue.as_ref().ok()?.as_ref()?.metadata.name.clone()));
    draft.local_queue = local_queue;
    Ok(draft)
}

/// A queue label in any other namespace would hold the pod for good.
async fn is_governed(api: &Api, namespace: &str) -> Result<bool, ApiError> {
    let found = api.get::<Namespace>("", namespace).await.optional()?;
    Ok(found.map_or(namespace.starts_with("hyperpod-ns-"), |found| found.is_governed()))
}

/// What a dry run of the Workspace does not show.
async fn add_other_containers(api: &Api, namespace: &str, pod: &mut SpacePod) -> Result<(), ApiError> {
    let (strategy, real) = try_join!(access_strategy(api, namespace, pod), real_pod(api, namespace, pod))?;
    match strategy {
        Ok(strategy) => pod.add_strategy(strategy),
        Err(unread) => pod.unseen = Some(unread),
    }
    if let Some(real) = real {
        pod.learn_from(&real);
    }
    let names_its_size = |container: &Container| {
        let asked = container.resources.effective();
        asked.0.contains_key("cpu") && asked.0.contains_key("memory")
    };
    if !pod.spec().all_containers().all(names_its_size) {
        match seen(api.list(&Query::namespace(namespace)).await)? {
            Ok(ranges) => pod.default_requests = LimitRange::default_requests(&ranges),
            Err(unread) => pod.unseen = pod.unseen.take().or(Some(unread)),
        }
    }
    Ok(())
}

async fn access_strategy(
    api: &Api,
    namespace: &str,
    pod: &SpacePod,
) -> Result<Seen<WorkspaceAccessStrategy>, ApiError> {
    let Some(named) = &pod.space.access_strategy else { return Ok(Ok(WorkspaceAccessStrategy::default())) };
    let home = named.namespace.as_deref().filter(|home| !home.is_empty());
    seen(api.get(home.unwrap_or(namespace), &named.name).await)
}

/// The newest of a few pods that the same template has in this namespace.
async fn real_pod(api: &Api, namespace: &str, pod: &SpacePod) -> Result<Option<Pod>, ApiError> {
    let Some(template) = &pod.space.template_ref else { return Ok(None) };
    let mut selector = format!("{TEMPLATE_NAME}={}", template.name);
    if let Some(home) = pod.labels.get(TEMPLATE_NAMESPACE) {
        selector += &format!(",{TEMPLATE_NAMESPACE}={home}");
    }
    let pods: Option<Vec<Pod>> = api.list(&Query::namespace(namespace).labels(selector).sample()).await.optional()?;
    Ok(pods.into_iter().flatten().max_by_key(|pod| pod.metadata.creation_timestamp))
}
