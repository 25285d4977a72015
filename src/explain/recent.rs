//! The last results that were not healthy, from the cluster's evidence or else from the journal.

use std::path::{Path, PathBuf};

use canary_core::install::InstallState;
use canary_core::record::StartResult;
use canary_core::text;

use crate::cluster::{Api, ApiError, ConnectError, install};
use crate::config::Config;
use crate::store::evidence::{self, CONFIG_MAP, Kept};
use crate::store::journal::{JournalReadError, JournalReader, SeenIds};

const ALL_CLEAR: &str = "there is no result that was not healthy";
const UNKNOWN: &str = "so it is not known whether Spaces start well. `spaces-canary doctor` checks the install";

#[derive(Debug, thiserror::Error)]
pub enum RecentError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Journal(#[from] JournalReadError),
    #[error("no line of {} is a result", .0.display())]
    NoResult(PathBuf),
    #[error("{0}, {UNKNOWN}")]
    CanaryDown(String),
    /// With what is wrong with the journal.
    #[error("found no ConfigMap {CONFIG_MAP} that this account may read, and {0}. Give --state-namespace or --journal")]
    NoSource(Box<Self>),
}

/// Oldest first.
pub async fn in_cluster_or_journal(config: &Config) -> Result<Vec<StartResult>, RecentError> {
    let kept = match Api::connect(&config.connection).await {
        Err(ConnectError::NoKubeconfig(_)) if config.state.namespace.is_none() => None,
        api => {
            let api = api?;
            evidence::read(&api, config.state.namespace.as_deref()).await?.map(|kept| (api, kept))
        }
    };
    let Some((api, Kept { namespace, results, last_probe })) = kept else {
        let why = format!(
            "found no ConfigMap {CONFIG_MAP} that this account may read (--state-namespace says where it is), so "
        );
        return unhealthy_in(&config.state.journal, &why).map_err(|error| RecentError::NoSource(error.into()));
    };
    tracing::info!("this is from the ConfigMap {namespace}/{CONFIG_MAP}. --journal FILE reads a journal instead");
    match (why_down(&api, &namespace).await, last_probe) {
        (Some(why), _) if results.is_empty() => return Err(RecentError::CanaryDown(why)),
        (Some(why), _) => tracing::warn!("{why}, so later trouble may be missing here"),
        (None, _) if !results.is_empty() => {}
        (None, None) => tracing::warn!("no probe has been recorded, {UNKNOWN}"),
        (None, Some(at)) => {
            let ago = text::span(api.server_now().duration_since(at).unsigned_abs());
            tracing::info!("{ALL_CLEAR}. The last probe began {ago} ago");
        }
    }
    Ok(results)
}

/// Whoever is paged may be allowed to read only the evidence, and then gets `None`.
async fn why_down(api: &Api, namespace: &str) -> Option<String> {
    let install = install::read(api, Some(namespace)).await.ok()?;
    install.states(None, api.server_now()).into_iter().find_map(|(kind, meta, state)| match state {
        InstallState::Down { why, .. } => Some(format!("the canary's {kind} {} does not run ({why})", meta.name)),
        InstallState::Running | InstallState::Starting => None,
    })
}

/// Oldest first. The cluster is not asked.
pub fn in_journal(journal: &Path) -> Result<Vec<StartResult>, RecentError> {
    unhealthy_in(journal, "")
}

/// A journal that is not there, or that could be read only in part, is no all-clear. `why` leads the line that names it.
fn unhealthy_in(journal: &Path, why: &str) -> Result<Vec<StartResult>, RecentError> {
    let mut reader = JournalReader::default();
    let mut results_read = 0;
    let mut unhealthy: Vec<StartResult> = Vec::new();
    let (mut finished, mut unfinished) = (SeenIds::default(), SeenIds::default());
    reader.read_file::<RecentError>(journal, |result| {
        results_read += 1;
        let seen = if result.is_unfinished() { &mut unfinished } else { &mut finished };
        if seen.insert(&result.id) && evidence::is_worth_keeping(&result) {
            unhealthy.push(result);
        }
        Ok(())
    })?;
    unhealthy.retain(|result| !(result.is_unfinished() && finished.contains(&result.id)));
    let notes = reader.notes(0);
    for note in &notes {
        tracing::warn!("{note}");
    }
    if results_read == 0 {
        return Err(RecentError::NoResult(journal.into()));
    }
    tracing::info!("{why}this is from {}", journal.display());
    if unhealthy.is_empty() && reader.may_have_lost_results() {
        tracing::warn!("{} could be read, but what was lost may hold a failure", text::count(results_read, "result"));
    } else if unhealthy.is_empty() {
        tracing::info!("{ALL_CLEAR}");
    }
    Ok(unhealthy)
}
