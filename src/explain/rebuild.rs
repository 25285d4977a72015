//! Rebuilds the latest start of one live Space.

use canary_core::objects::{WorkloadPriorityClass, Workspace};
use canary_core::startup::{Change, Feed, Observation, Snapshot, Start, reconstruct};
use canary_core::text;

use super::ExplainError;
use crate::cluster::sources::{self, parts_of};
use crate::cluster::{Api, Begin, Observer, Optional, Query, read};
use crate::config::WarmPool;
use crate::follow;

/// The start as far as it has come, and watches that were opened first, so that following it misses nothing.
pub async fn rebuild(
    api: &Api,
    warm_pool: &WarmPool,
    namespace: &str,
    name: &str,
) -> Result<(Start, Option<canary_core::startup::Setback>, Observer), ExplainError> {
    // By a list, since an account that watches need not have `get`.
    let by_name = Query::namespace(namespace).named(name);
    let (found, pool) = futures::join!(api.list::<Workspace>(&by_name), read::warm_pools(api, warm_pool));
    let missing = || ExplainError::NoWorkspace { namespace: namespace.into(), name: name.into() };
    let workspace = found?.pop().ok_or_else(missing)?;
    if workspace.is_asked_to_stop() || workspace.metadata.is_deleting() {
        let state = if workspace.metadata.is_deleting() { "being deleted" } else { "stopped" };
        let generation = workspace.metadata.generation.unwrap_or_default();
        return Err(ExplainError::NotRunning { name: name.into(), state, generation });
    }
    let own = sources::spaces(namespace, by_name, parts_of(namespace, [name]), Begin::Now);
    let all = [own, sources::surroundings(&pool?, Some(&workspace.spec))].concat();
    let observer = Observer::open(api, all, Snapshot::new(warm_pool.rule.clone()), api.server_now()).await?;
    say_what_is_unseen(&observer);

    let classes = api.list::<WorkloadPriorityClass>(&Query::all()).await.optional()?;
    let mut before = Snapshot::new(warm_pool.rule.clone());
    if let Some(classes) = classes {
        before.set_priority_classes(&classes);
    }
    let mut collected = follow::collect(&observer, namespace, &[name]).await?.pop().ok_or_else(missing)?;
    let setback = collected.take_setback();
    if let Some(claim) = &collected.volume_claim {
        collected.volume = follow::volume::of_claim(api, claim).await;
    }
    let mut start = reconstruct(collected, before, observer.now());
    let claims = Vec::from_iter(start.unseen_volumes().into_iter().map(String::from));
    for volume in follow::volume::of_claims(api, namespace, &claims).await {
        start.observe(&Observation::new(observer.now(), Change::Added(volume.into())));
    }
    Ok((start, setback, observer))
}

/// A user who has only their namespace's rights has done nothing wrong, so all that is refused takes one line.
fn say_what_is_unseen(observer: &Observer) {
    let mut unseen = Vec::new();
    for (feed, error) in observer.errors() {
        let what = match feed {
            _ if !error.is_forbidden() => {
                tracing::warn!("{error}. What only that could prove will be `unknown`");
                continue;
            }
            Feed::Nodes | Feed::NodeClaims | Feed::NodeEvents => "nodes",
            Feed::Placeholders | Feed::Preemptions => "the warm pool",
            Feed::Workloads => "Kueue's Workloads",
            Feed::Events => "events",
            Feed::Workspaces | Feed::Pods | Feed::VolumeClaims => "the Space's pod",
        };
        if !unseen.contains(&what) {
            unseen.push(what);
        }
    }
    if !unseen.is_empty() {
        tracing::info!("this account cannot see {}, so an admin may be able to tell more", text::listed(unseen));
    }
}
