//! Removes probes, and waits until their Workspaces, pods and volume claims are gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use canary_core::objects::{Meta, Workspace, labels};
use canary_core::startup::{Feed, Snapshot};
use canary_core::text;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::left::Left;
use crate::cluster::{Api, ApiError, Observer, Query, sources};

const DELETES_AT_ONCE: usize = 10;
const RETRY: Duration = Duration::from_millis(500);

/// Watches are reopened this often, in case one has gone silent.
const RECHECK: Duration = Duration::from_secs(40);

#[derive(Debug, thiserror::Error)]
pub enum CleanupError {
    #[error(
        "cleanup failed: {0}. Later runs sweep the probe once it expires; `spaces-canary cleanup --all` removes it now"
    )]
    Api(#[from] ApiError),
    #[error("cleanup failed: still there after {}: {}. {fix}", text::span(*after), left.join(", "))]
    Stuck { after: Duration, left: Vec<String>, fix: String },
    #[error(
        "cleanup failed: the create of {} got no answer, and the API server may still store it. Run \
         `spaces-canary cleanup --all` in a minute",
        .0.join(", ")
    )]
    Unconfirmed(Vec<String>),
}

/// The probes to remove from one namespace. A name that was never stored is fine.
pub struct Removal<'a> {
    pub namespace: &'a str,
    pub selector: String,
    pub names: &'a [&'a str],
    /// The names whose create got no answer, each with the time until which it may still be stored.
    pub unconfirmed: BTreeMap<String, Instant>,
}

impl<'a> Removal<'a> {
    pub fn of(namespace: &'a str, names: &'a [&'a str]) -> Self {
        Self { namespace, selector: labels::selector(), names, unconfirmed: BTreeMap::new() }
    }

    /// `progress` hears how many of the Spaces are left.
    pub async fn run(&self, api: &Api, limit: Duration, progress: impl FnMut(usize)) -> Result<(), CleanupError> {
        let mut left = Left { names: self.names, objects: BTreeMap::new(), unconfirmed: self.unconfirmed.clone() };
        let mut last_error = None;
        let recheck = RECHECK.min(limit * 3 / 4);
        let outcome = timeout(limit, self.until_gone(api, recheck, &mut left, &mut last_error, progress)).await;
        match (outcome, last_error) {
            (Ok(outcome), _) => Ok(outcome?),
            (Err(_), Some(error)) => Err(error.into()),
            (Err(_), None) => Err(left.into_error(self.namespace, limit)),
        }
    }

    async fn until_gone(
        &self,
        api: &Api,
        recheck: Duration,
        left: &mut Left<'_>,
        last_error: &mut Option<ApiError>,
        mut progress: impl FnMut(usize),
    ) -> Result<(), ApiError> {
        let mut observer = self.observe(api, last_error).await?;
        left.catch_up(&mut observer).await;
        let mut deleted = BTreeSet::new();
        let mut checked = Instant::now();
        while !left.objects.is_empty() || left.may_yet_appear() || is_blind(&observer) {
            progress(left.spaces());
            let to_delete = left.workspaces().filter(|meta| !meta.is_deleting() && !deleted.contains(&meta.uid));
            for (uid, reply) in self.delete(api, to_delete.cloned().collect()).await {
                match reply {
                    Err(error) if error.is_denied() => return Err(error),
                    Err(error) if !error.is_absent() => *last_error = Some(error),
                    _ => {
                        deleted.insert(uid);
                        *last_error = None;
                    }
                }
            }
            if last_error.is_some() {
                sleep(RETRY).await;
            }
            if let Some(seen) = observer.next().await {
                left.observe(&seen);
            }
            left.catch_up(&mut observer).await;
            if checked.elapsed() > recheck {
                for feed in [Feed::Workspaces, Feed::Pods, Feed::VolumeClaims] {
                    observer.reopen(feed);
                }
                checked = Instant::now();
            }
        }
        Ok(())
    }

    async fn observe(&self, api: &Api, last_error: &mut Option<ApiError>) -> Result<Observer, ApiError> {
        let sources = sources::leftovers(
            Query::namespace(self.namespace).labels(&self.selector),
            sources::parts_of(self.namespace, self.names.iter().copied()),
        );
        loop {
            match Observer::open(api, sources.clone(), Snapshot::default(), api.server_now()).await {
                Err(error) if error.is_transient() => *last_error = Some(error),
                other => {
                    *last_error = None;
                    return other;
                }
            }
            sleep(RETRY).await;
        }
    }

    /// Each reply, with the Workspace's UID.
    async fn delete(&self, api: &Api, workspaces: Vec<Meta>) -> Vec<(String, Result<(), ApiError>)> {
        let delete = async |meta: Meta| {
            let reply = api.delete::<Workspace>(self.namespace, &meta.name, json!({"uid": meta.uid})).await;
            (meta.uid, reply)
        };
        stream::iter(workspaces).map(delete).buffer_unordered(DELETES_AT_ONCE).collect().await
    }
}

/// A watch that is down for the moment may hide something.
fn is_blind(observer: &Observer) -> bool {
    observer.errors().any(|(_, error)| error.is_transient())
}
