//! Finds the Space that a user would get from the template.

use std::collections::BTreeSet;
use std::time::Duration;

use canary_core::objects::{Namespace, ObjectRef, PersistentVolumeClaim, Workspace, WorkspaceTemplate};
use canary_core::text::{self, quote};

use super::manifest::SpaceDraft;
use crate::cluster::{Api, ApiError, Optional, Query};
use crate::config::Space;

/// Where the Spaces add-on keeps the templates that every namespace may use.
const SHARED_NAMESPACE: &str = "jupyter-k8s-system";

/// The operator's passing 409 clears at the first retry.
const TRIAL_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(500)];

#[derive(Debug, thiserror::Error)]
pub enum TemplateError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("there is no namespace {0}. Give -n one from `kubectl get namespaces`")]
    NoNamespace(String),
    #[error("there is no WorkspaceTemplate {name} in {searched}. {hint}")]
    Missing { name: String, searched: String, hint: String },
    /// With the templates that it could have named.
    #[error("no template is named and the cluster has no default one. {}", choose_from(.0))]
    NoDefault(Vec<String>),
    #[error(
        "there is no PersistentVolumeClaim {claim} in {namespace}. Give --volume one from `kubectl get pvc -n {namespace}`"
    )]
    NoClaim { claim: String, namespace: String },
    #[error(
        "the claim {0} is for one node at a time, so a probe could keep it from its owner. Give --volume one that is \
         ReadWriteMany or ReadOnlyMany"
    )]
    ClaimNotShared(String),
}

/// A claim that we may not read is left to the scheduler.
pub async fn check_claims(api: &Api, space: &Space, namespace: &str) -> Result<(), TemplateError> {
    for claim in &space.volumes {
        let found = api.list::<PersistentVolumeClaim>(&Query::namespace(namespace).named(claim)).await.optional()?;
        match found.as_deref() {
            Some([]) => return Err(TemplateError::NoClaim { claim: claim.clone(), namespace: namespace.into() }),
            Some([found]) if !found.is_shared() => return Err(TemplateError::ClaimNotShared(claim.clone())),
            _ => {}
        }
    }
    Ok(())
}

/// For commands that only look, and would take a misspelt namespace for an empty one.
pub async fn check_namespace(api: &Api, namespace: &str) -> Result<(), TemplateError> {
    match api.get::<Namespace>("", namespace).await {
        Err(error) if error.is_absent() => Err(TemplateError::NoNamespace(namespace.into())),
        _ => Ok(()),
    }
}

/// Why a create failed. A namespace that does not exist is the user's to fix.
pub fn explain(error: ApiError, namespace: &str) -> TemplateError {
    if lacks_namespace(&error) { TemplateError::NoNamespace(namespace.into()) } else { error.into() }
}

fn lacks_namespace(error: &ApiError) -> bool {
    error.is_absent()
        && error.status().and_then(|status| status.details.as_ref()).is_some_and(|details| details.kind == "namespaces")
}

/// Reads the template that is named. `None` if there is no name, or we may not read it.
pub async fn read(api: &Api, space: &Space, namespace: &str) -> Result<Option<Workspace>, TemplateError> {
    let Some(name) = &space.template else { return Ok(None) };
    let places = places(space, namespace);
    let replies = futures::future::join_all(places.iter().map(|place| api.get::<WorkspaceTemplate>(place, name))).await;
    let mut may_exist = false;
    for reply in replies {
        match reply {
            Ok(template) => return Ok(Some(template.defaults())),
            Err(error) if error.code() == Some(404) => {}
            Err(error) if error.is_forbidden() => may_exist = true,
            Err(error) => return Err(error.into()),
        }
    }
    if may_exist { Ok(None) } else { Err(missing(api, name, &places).await) }
}

fn places<'a>(space: &'a Space, namespace: &'a str) -> Vec<&'a str> {
    space.template_namespace.as_deref().map_or(vec![namespace, SHARED_NAMESPACE], |place| vec![place])
}

/// Has the server fill in the Space. The template stands in if it refuses: the create will then say why.
pub async fn fill_in(api: &Api, draft: &mut SpaceDraft) -> Result<(), TemplateError> {
    match trial(api, draft).await {
        Ok(stored) => draft.adopt(stored),
        Err(error) if lacks_namespace(&error) => return Err(TemplateError::NoNamespace(draft.namespace.clone())),
        Err(error) => tracing::debug!(%error, "describing the Space from its template alone"),
    }
    Ok(())
}

/// Makes Available wait for the IDE, unless the template does so already or the server refuses the field, as that of
/// an older operator does. A trial that fails in passing is no refusal: a dead IDE must not pass for that.
pub async fn add_readiness_probe(api: &Api, draft: &mut SpaceDraft) {
    draft.brings_readiness_probe = draft.pod.space.readiness_probe.is_none();
    if draft.brings_readiness_probe
        && let Err(error) = trial(api, draft).await
        && matches!(error.code(), Some(400 | 403 | 422))
    {
        tracing::debug!(%error, "going on without a readiness probe of our own");
        draft.brings_readiness_probe = false;
    }
}

/// Finds the template's defaults by a dry run.
///
/// What a trial sets hides the template's value, so it sets a queue and a size only if the server wants them.
pub async fn defaults_by_trial(
    api: &Api,
    space: &Space,
    namespace: &str,
    usual_queue: Option<&str>,
) -> Result<Workspace, TemplateError> {
    let mut named = Workspace::default();
    named.spec.template_ref =
        space.template.clone().map(|name| ObjectRef { name, namespace: space.template_namespace.clone() });
    let space = &Space { gpu: None, node_selector: Default::default(), volumes: Vec::new(), ..space.clone() };
    let unsized_space = Space { cpu: None, memory: None, ..space.clone() };
    let mut trials = vec![(&unsized_space, None), (&unsized_space, usual_queue), (space, usual_queue)];
    trials.dedup();
    let mut reply = Err(TemplateError::NoDefault(Vec::new()));
    for (space, queue) in trials {
        reply = match trial(api, &SpaceDraft::new(namespace, space, named.clone(), queue)).await {
            Ok(stored) if stored.spec.template_ref.is_none() && space.template.is_none() => {
                return Err(TemplateError::NoDefault(names_in(api, &places(space, namespace)).await));
            }
            Ok(stored) => return Ok(stored),
            Err(error) if lacks_namespace(&error) => return Err(TemplateError::NoNamespace(namespace.into())),
            Err(error) => match (error.status().filter(|status| status.message.contains("not found")), &space.template)
            {
                (Some(status), Some(name)) => {
                    let (name, searched) = (name.clone(), "reach of this namespace".into());
                    let hint = format!("The operator says: {}", quote(&status.message));
                    return Err(TemplateError::Missing { name, searched, hint });
                }
                _ if error.is_transient() || error.is_create_denied_by_rbac() => return Err(error.into()),
                _ => Err(error.into()),
            },
        };
    }
    reply
}

/// A dry run, which stores nothing and so can be sent again.
pub async fn trial(api: &Api, draft: &SpaceDraft) -> Result<Workspace, ApiError> {
    try_manifest(api, &draft.namespace, &draft.trial_manifest()).await
}

pub async fn try_manifest(api: &Api, namespace: &str, manifest: &serde_json::Value) -> Result<Workspace, ApiError> {
    for pause in TRIAL_PAUSES {
        match api.create_dry(namespace, manifest).await {
            Err(error) if matches!(error.code(), Some(409 | 429 | 503)) => tokio::time::sleep(pause).await,
            other => return other,
        }
    }
    api.create_dry(namespace, manifest).await
}

/// The templates there, as far as we may list them.
async fn names_in(api: &Api, places: &[&str]) -> Vec<String> {
    let mut known = BTreeSet::new();
    for place in places {
        let templates = api.list::<WorkspaceTemplate>(&Query::namespace(place)).await.optional().ok().flatten();
        known.extend(templates.into_iter().flatten().map(|template| template.metadata.name));
    }
    known.into_iter().collect()
}

fn choose_from(known: &[String]) -> String {
    match known {
        [] => "Check -n, --template and --template-namespace against `kubectl get workspacetemplates -A`".into(),
        known => format!("Give --template one of: {}", known.join(", ")),
    }
}

async fn missing(api: &Api, name: &str, places: &[&str]) -> TemplateError {
    let known = names_in(api, places).await;
    let near = text::nearest(name, known.iter().map(String::as_str));
    let hint = near.map_or_else(|| choose_from(&known), |near| format!("Did you mean {near}?"));
    TemplateError::Missing { name: name.into(), searched: places.join(" or "), hint }
}
