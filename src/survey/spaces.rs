//! Reads users' Spaces, and the zones that their volumes tie them to.

use std::collections::BTreeMap;

use canary_core::objects::{PersistentVolume, Workspace, labels};
use canary_core::seen::Seen;
use canary_core::survey::space_name;

use crate::cluster::{Api, ApiError, Query};

/// Those of the whole cluster, or else of the probed namespaces.
pub async fn of_users(api: &Api, probed: &[String]) -> Seen<Vec<Workspace>> {
    match listed(api, Query::all()).await {
        Err(error) if error.is_forbidden() => {}
        other => return Ok(other?),
    }
    let mut spaces = Vec::new();
    for namespace in probed {
        spaces.extend(listed(api, Query::namespace(namespace)).await?);
    }
    Ok(spaces)
}

pub async fn listed(api: &Api, query: Query) -> Result<Vec<Workspace>, ApiError> {
    let mut spaces: Vec<Workspace> = api.list(&query).await?;
    spaces.retain(|space| labels::expiry(&space.metadata).is_none() && !space.metadata.is_deleting());
    Ok(spaces)
}

pub async fn volume_zones(api: &Api, spaces: &Seen<Vec<Workspace>>) -> Seen<BTreeMap<String, Vec<String>>> {
    let with_volumes = || spaces.iter().flatten().filter(|space| space.spec.storage.is_some());
    let mut zones = BTreeMap::new();
    if with_volumes().next().is_none() {
        return Ok(zones);
    }
    let claim_of =
        |space: &Workspace| (space.metadata.namespace.clone(), Workspace::volume_claim_name(&space.metadata.name));
    let by_claim: BTreeMap<_, _> = with_volumes().map(|space| (claim_of(space), space)).collect();
    let tie = |volume: PersistentVolume| {
        // A released volume still names its claim, and a new Space may have taken that name.
        let claim = volume.claim().filter(|_| !volume.has_outlived_claim(api.server_now()));
        if let Some(space) = claim.and_then(|claim| by_claim.get(&claim)) {
            zones.insert(space_name(space), volume.zones());
        }
    };
    api.for_each(&Query::all(), tie).await?;
    zones.retain(|_, zones| !zones.is_empty());
    Ok(zones)
}
