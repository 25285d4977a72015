//! What exists of each probe: its Workspace, or a pod or volume claim that outlived it.

use std::collections::BTreeMap;

use canary_core::gates::leftovers::ProbeRemains;
use canary_core::objects::{PersistentVolumeClaim, Pod, WORKSPACE_NAME, Workspace, labels};

use crate::cluster::{Api, ApiError, Optional, Query};

/// Sorted by namespace and name. An empty namespace stands for all. Pods and claims are left out if we may not list them.
pub async fn find(api: &Api, namespace: &str) -> Result<Vec<ProbeRemains>, ApiError> {
    let marked = Query::namespace(namespace).labels(labels::selector());
    let of_any_space = Query::namespace(namespace).labels(WORKSPACE_NAME).in_large_pages();
    let (workspaces, pods, claims) = futures::join!(
        api.list::<Workspace>(&marked),
        api.list::<Pod>(&marked),
        api.list::<PersistentVolumeClaim>(&of_any_space)
    );
    let workspaces = workspaces?.into_iter().map(|workspace| workspace.metadata);
    let pods = pods.optional()?.into_iter().flatten().map(|pod| pod.metadata);
    let claims = claims.optional()?.into_iter().flatten().map(|claim| claim.metadata);

    let mut found = BTreeMap::new();
    // A pod gets its Workspace's marks. A claim does not, and has only the name to go by.
    let pods = pods.filter(|pod| labels::expiry(pod).is_some());
    let claims = claims.filter(|claim| claim.label(WORKSPACE_NAME).is_some_and(labels::is_probe_name));
    for part in pods.chain(claims) {
        if let Some(name) = part.label(WORKSPACE_NAME) {
            found.insert((part.namespace.clone(), name.to_owned()), None);
        }
    }
    for workspace in workspaces.filter(|workspace| labels::expiry(workspace).is_some()) {
        found.insert((workspace.namespace.clone(), workspace.name.clone()), Some(workspace));
    }
    if found.values().any(Option::is_none) {
        // A user may have named a Space as we name probes.
        let leave_out_users = |Workspace { metadata, .. }| {
            if labels::expiry(&metadata).is_none() {
                found.remove(&(metadata.namespace, metadata.name));
            }
        };
        api.for_each(&Query::namespace(namespace), leave_out_users).await?;
    }
    Ok(found.into_iter().map(|((namespace, name), workspace)| ProbeRemains { namespace, name, workspace }).collect())
}
