//! Reads a Space's volumes, which say the zones that the Space is tied to.

use canary_core::objects::{Meta, PersistentVolume, PersistentVolumeClaim};

use crate::cluster::{Api, Query, sources};

/// `None` if it has none or we cannot read it. The causes then take the zone from its node.
pub async fn of_space(api: &Api, space: &Meta) -> Option<PersistentVolume> {
    let query = sources::parts_of(&space.namespace, [space.name.as_str()]);
    let claims = api.list(&query).await.inspect_err(|error| tracing::debug!(%error, "going on without the volume"));
    of_claim(api, claims.ok()?.first()?).await
}

/// Those that can be read. By a list, since an account that watches need not have `get`.
pub async fn of_claims(api: &Api, namespace: &str, claims: &[String]) -> Vec<PersistentVolume> {
    let volumes = claims.iter().map(|name| async move {
        let by_name = Query::namespace(namespace).named(name);
        of_claim(api, api.list(&by_name).await.ok()?.first()?).await
    });
    futures::future::join_all(volumes).await.into_iter().flatten().collect()
}

pub async fn of_claim(api: &Api, claim: &PersistentVolumeClaim) -> Option<PersistentVolume> {
    let volume = api.get("", claim.spec.volume_name.as_deref()?).await;
    volume.inspect_err(|error| tracing::debug!(%error, "going on without the volume")).ok()
}
