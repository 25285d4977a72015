//! Reads one probe's template and queue, and puts its manifest through a dry run.

use canary_core::gates::queue::QueueRoute;
use canary_core::objects::{Namespace, WorkspaceConnection, WorkspaceTemplate, is_name_of_aws};
use canary_core::pool::warm::warm_nodes;
use canary_core::seen::{Seen, Unread};
use canary_core::startup::{Cause, Steering};
use canary_core::survey::{ProbedSpace, Survey, Template};
use tokio::join;

use crate::cluster::{Api, ApiError};
use crate::config::{Config, Probe};
use crate::open::Browser;
use crate::probe::describe::describe;
use crate::probe::manifest::SpaceDraft;
use crate::probe::own_queue::{Obstacle, OwnQueue};
use crate::probe::template::{self, TemplateError};

/// Leaves the manifest untried unless finding the template already had it refused.
pub async fn read(api: &Api, probe: &Probe) -> (ProbedSpace, Option<SpaceDraft>) {
    let namespace = probe.space.namespace_or(api.default_namespace());
    let (resolved, home) = join!(describe(api, &probe.space), api.get::<Namespace>("", namespace));
    let namespace_labels = home.map(|home| home.metadata.labels).map_err(Unread::from);
    let untried = || Err(Unread("there is no template to make a manifest from".into()));
    let (template, refusal, draft) = match resolved {
        Ok(draft) => {
            let template = template_of(api, &draft).await;
            let is_managed = match &template {
                Ok(template) => template.is_managed(),
                Err(_) => draft.pod.space.template_ref.as_ref().is_some_and(|named| is_name_of_aws(&named.name)),
            };
            let pod = Box::new(draft.pod.clone());
            let other_images = template.map(|found| found.spec.allowed_images);
            (Ok(Template::Found { pod, other_images, is_managed }), untried(), Some(draft))
        }
        Err(TemplateError::Api(error)) if error.is_from_create() && is_refusal(&error) => {
            (Err(Unread("the dry run that finds the template's defaults was refused".into())), refusal(error), None)
        }
        Err(TemplateError::Api(error)) if error.is_forbidden() => (
            Err(Unread("may neither read the template nor find its defaults by a dry run".into())),
            Err(error.into()),
            None,
        ),
        Err(TemplateError::Api(error)) => (Err(error.into()), untried(), None),
        Err(missing) => (Ok(Template::Missing(missing.to_string())), untried(), None),
    };
    let local_queue = match &draft {
        Some(draft) => draft.local_queue.clone(),
        None => Err(Unread("the template, which may name a queue, is not known".into())),
    };
    (
        ProbedSpace {
            probe: probe.clone(),
            namespace: namespace.into(),
            namespace_labels,
            template,
            local_queue,
            refusal,
            queue_obstacle: Err(Unread("the template is not known".into())),
            open_obstacle: Ok(None),
        },
        draft,
    )
}

async fn template_of(api: &Api, draft: &SpaceDraft) -> Seen<WorkspaceTemplate> {
    let Some(template) = &draft.pod.space.template_ref else { return Ok(WorkspaceTemplate::default()) };
    let namespace = template.namespace.as_deref().unwrap_or(&draft.namespace);
    Ok(api.get(namespace, &template.name).await?)
}

/// Steered as the probe would be, where the cluster has something to steer it to.
pub async fn try_manifest(api: &Api, survey: &Survey, probe: &Probe, draft: SpaceDraft) -> Seen<Option<String>> {
    let warm = warm_nodes(draft.placement(), survey.nodes.iter().flatten(), survey.placeholders.iter().flatten());
    let steered = match (probe.steering, warm.first(), survey.pool_named(&probe.cold_node_pool)) {
        (Steering::Preempt, Some(target), _) => draft.preempting(target),
        (Steering::Cold, _, Ok(Some(pool))) => draft.cold(pool),
        _ => draft,
    };
    template::trial(api, &steered).await.map_or_else(refusal, |_| Ok(None))
}

pub async fn try_own_queue(api: &Api, survey: &Survey, draft: &SpaceDraft) -> Seen<Option<Cause>> {
    let queueing = draft.queueing(&survey.kueue);
    if queueing.route()? != QueueRoute::OwnQueue {
        return Ok(None);
    }
    let obstacle = OwnQueue::like(&queueing, 1)?.try_out(api, draft).await?;
    Ok(obstacle.map(|(Obstacle::NotAllowed(cause) | Obstacle::KueueDown(cause))| cause))
}

pub async fn open_obstacle(api: &Api, config: &Config) -> Seen<Option<String>> {
    if let Err(error) = Browser::new(config.open_ca.as_deref()) {
        return Ok(Some(error.to_string()));
    }
    let is_served = api.serves::<WorkspaceConnection>().await?;
    Ok((!is_served).then(|| "the cluster does not serve WorkspaceConnection, so the web UI is not installed".into()))
}

fn refusal(error: ApiError) -> Seen<Option<String>> {
    match error.status() {
        Some(status) if is_refusal(&error) => Ok(Some(status.message.clone())),
        _ => Err(error.into()),
    }
}

fn is_refusal(error: &ApiError) -> bool {
    error.code().is_some_and(|code| ![401, 409, 429].contains(&code)) && !error.is_create_denied_by_rbac()
}
