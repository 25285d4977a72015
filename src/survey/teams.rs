//! Reads what shows the cluster's teams.

use canary_core::objects::{LocalQueue, Namespace, labels};
use canary_core::seen::Seen;
use canary_core::survey::teams::Catalogue;
use tokio::try_join;

use super::spaces;
use crate::cluster::{Api, ApiError, Query, read, seen};

pub async fn catalogue(api: &Api) -> Result<Seen<Catalogue>, ApiError> {
    let of_users = async { seen(spaces::listed(api, Query::all()).await) };
    let (namespaces, mut queues, templates, spaces) =
        try_join!(read::all::<Namespace>(api), read::all::<LocalQueue>(api), read::all(api), of_users)?;
    queues.iter_mut().for_each(|queues| queues.retain(|queue| labels::expiry(&queue.metadata).is_none()));
    let whole = || Ok(Catalogue { namespaces: namespaces?, queues: queues?, templates: templates?, spaces: spaces? });
    Ok(whole())
}
