//! Why one Space is or was slow. It changes nothing.

pub mod history;
pub mod page;
mod rebuild;
pub mod recent;

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use canary_core::record::{ResultLabel, StartResult, Trigger};
use canary_core::startup::{Analysis, Ending};
use canary_core::trace::{self, ReplayedTrace, TraceError};
use history::RecordedStarts;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Api, ApiError, ConnectError};
use crate::config::Config;
use crate::follow::{Followed, Follower};
use crate::store;
use crate::store::journal::JournalReadError;

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("there is no Workspace {name} in namespace {namespace}. See `kubectl get workspaces -A`")]
    NoWorkspace { namespace: String, name: String },
    #[error("Workspace {name} is {state}, so the pod of its last start is gone")]
    NotRunning { name: String, state: &'static str, generation: i64 },
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Ca(#[from] crate::open::CaError),
    #[error(transparent)]
    Journal(#[from] JournalReadError),
    #[error("{gone}. {absence}")]
    NothingLeft { gone: Box<Self>, absence: String },
    #[error("{0}")]
    NotRecorded(String),
    #[error("there is no start {number}: the journal records {recorded} of {name}")]
    NoSuchStart { number: usize, recorded: usize, name: String },
    #[error("cannot read the trace {}: {source}", path.display())]
    OpenTrace { path: PathBuf, source: std::io::Error },
    #[error("{}, {source}", path.display())]
    BadTrace { path: PathBuf, source: TraceError },
}

/// `-` is stdin.
pub fn replay(config: &Config, path: &Path) -> Result<StartResult, ExplainError> {
    let input: Box<dyn BufRead> = if path == "-" {
        Box::new(std::io::stdin().lock())
    } else {
        let file = File::open(path).map_err(|source| ExplainError::OpenTrace { path: path.into(), source })?;
        Box::new(BufReader::new(file))
    };
    let ReplayedTrace { start, analysis, label: recorded, cut_off_at } =
        trace::replay(input, config.warm_pool.rule.clone(), &config.users.promises)
            .map_err(|source| ExplainError::BadTrace { path: path.into(), source })?;
    if let Some(line) = cut_off_at {
        tracing::warn!("{}, line {line}: the trace stops without ENDED, so it may be cut off", path.display());
    }
    Ok(StartResult::new(&recorded.unwrap_or_else(|| label(config)), &start, &analysis))
}

/// A Space's latest start: as it was recorded, if it was, and else from what is left of it in the cluster.
///
/// With `follow_until`, one that is still starting is followed to its end.
pub async fn latest(
    config: &Config,
    name: &str,
    follow_until: Option<CancellationToken>,
    progress: impl FnMut(&Analysis),
) -> Result<(StartResult, RecordedStarts), ExplainError> {
    let api = Api::connect(&config.connection).await;
    let namespace = configured_namespace(config).or(api.as_ref().ok().map(Api::default_namespace)).map(str::to_owned);
    let history = RecordedStarts::read(config, namespace.as_deref(), name).unwrap_or_else(|error| {
        tracing::warn!("{error}");
        RecordedStarts::unread(config, name)
    });
    let found = match api {
        Ok(api) => live(&api, config, &namespace.unwrap_or_default(), name, follow_until, progress).await,
        Err(error) => Err(error.into()),
    };
    let result = match (found, history.starts.first()) {
        (Ok(live), Some(recorded))
            if history::is_down(&live) && live.id == recorded.id && recorded.latency_ms.is_some() =>
        {
            tracing::warn!("it came up, as the journal records, and is down again");
            // A pod that was replaced at once is timed from the first one's request, which did not miss the promise.
            let is_same_start = live.started_at <= recorded.ended_at();
            StartResult { within_target: live.within_target.filter(|_| !is_same_start), ..live }
        }
        (Ok(live), _) => {
            StartResult { setback: live.setback.clone(), ..history.record_of(&live).cloned().unwrap_or(live) }
        }
        (Err(error), Some(recorded)) => {
            tracing::info!("{error}. This is the last start that the journal records");
            if let ExplainError::NotRunning { generation, .. } = error
                && history::may_have_run_since(recorded, generation)
            {
                tracing::warn!("it was edited or resumed since, so its last start may be one that nothing recorded");
            }
            recorded.clone()
        }
        (Err(gone @ (ExplainError::NoWorkspace { .. } | ExplainError::NotRunning { .. })), None) => {
            return Err(ExplainError::NothingLeft { gone: gone.into(), absence: history.absence() });
        }
        (Err(error), None) => return Err(error),
    };
    Ok((result, history))
}

/// A Space's recorded starts, of which there is at least one. The cluster is not asked.
pub async fn recorded(config: &Config, name: &str) -> Result<RecordedStarts, ExplainError> {
    let namespace = match configured_namespace(config) {
        Some(namespace) => Some(namespace.to_owned()),
        None => Api::connect(&config.connection).await.ok().map(|api| api.default_namespace().to_owned()),
    };
    let history = RecordedStarts::read(config, namespace.as_deref(), name)?;
    if history.starts.is_empty() { Err(ExplainError::NotRecorded(history.absence())) } else { Ok(history) }
}

fn configured_namespace(config: &Config) -> Option<&str> {
    config.probes.first()?.space.namespace.as_deref()
}

async fn live(
    api: &Api,
    config: &Config,
    namespace: &str,
    name: &str,
    follow_until: Option<CancellationToken>,
    mut progress: impl FnMut(&Analysis),
) -> Result<StartResult, ExplainError> {
    let (start, setback, observer) = rebuild::rebuild(api, &config.warm_pool, namespace, name).await?;
    let start = start.promised(&config.users.promises);
    let label = ResultLabel { id: start.id(), ..label(config) };
    let so_far = start.analysis_so_far(observer.now());
    let mut latest = StartResult { setback, ..StartResult::new(&label, &start, &so_far) };
    let Some(stop) = follow_until.filter(|_| so_far.ending == Ending::StillStarting) else { return Ok(latest) };

    let mut follower = Follower::new(observer);
    follower.add(0, Followed::new(start.followed_from(so_far.elapsed)));
    while let Some(mut update) = stop.run_until_cancelled(follower.next()).await {
        if let Some((_, ended)) = update.ended.pop() {
            return Ok(ended.result(&label));
        }
        if let Some(followed) = follower.get(0) {
            progress(&followed.tracker.analysis);
            latest = followed.result(&label);
        }
    }
    Ok(latest)
}

fn label(config: &Config) -> ResultLabel {
    ResultLabel::new(store::new_id(), config.cluster.as_deref(), None, Trigger::Manual)
}
