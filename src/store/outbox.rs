//! Keeps entries until CloudWatch has them: a folder of files, or the keys of a ConfigMap.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Map, Value, json};

use super::config_map::OUTBOX;
use super::whole_file;
use crate::cluster::{Api, ApiError};
use crate::metrics::samples::OutboxEntry;

/// Until when one process is sending the ConfigMap's entries, so that no other sends them too.
const SENDING_UNTIL: &str = "spaces-canary/sending-until";

#[derive(Debug, thiserror::Error)]
pub enum OutboxError {
    #[error("cannot use the outbox {}: {source}", path.display())]
    Folder { path: PathBuf, source: io::Error },
    #[error("cannot use the outbox: {0}")]
    ConfigMap(#[from] ApiError),
}

pub enum Outbox {
    Folder(PathBuf),
    ConfigMap { api: Api, namespace: String },
}

/// The stored entries by key, oldest first, and the right to send them.
pub struct Claim {
    pub entries: BTreeMap<String, String>,
    _lock: Option<File>,
}

/// Sorts by time, and is valid as a file name and as a ConfigMap key.
pub fn key_for(entry: &OutboxEntry) -> String {
    format!("{}-{:016x}.json", entry.at.strftime("%Y%m%dT%H%M%SZ"), fastrand::u64(..))
}

impl Outbox {
    /// A ConfigMap holds 1 MiB, and an entry is under 1 kB: five days of one probe every ten minutes.
    pub fn capacity(&self) -> usize {
        match self {
            Self::Folder(_) => 5_000,
            Self::ConfigMap { .. } => 800,
        }
    }

    pub async fn put(&self, key: &str, entry: &OutboxEntry) -> Result<(), OutboxError> {
        let text = json!(entry).to_string();
        match self {
            Self::Folder(folder) => {
                let name = key.to_owned();
                in_folder(folder, move |folder| whole_file::write(&folder.join(name), &text)).await
            }
            Self::ConfigMap { api, namespace } => {
                OUTBOX.add(api, namespace, json!({key: text})).await?;
                Ok(())
            }
        }
    }

    /// `None` while another process is sending. A ConfigMap's claim lapses after `duration`.
    pub async fn claim(&self, duration: Duration) -> Result<Option<Claim>, OutboxError> {
        match self {
            Self::Folder(folder) => in_folder(folder, claim_folder).await,
            Self::ConfigMap { api, namespace } => Ok(claim_config_map(api, namespace, duration).await?),
        }
    }

    /// Removes the entries that are `done`, and gives up the claim.
    pub async fn settle(&self, claim: Claim, done: &[String]) -> Result<(), OutboxError> {
        let stored: Vec<String> = done.iter().filter(|key| claim.entries.contains_key(*key)).cloned().collect();
        match self {
            Self::Folder(folder) => in_folder(folder, move |folder| remove_files(folder, &stored, claim)).await,
            Self::ConfigMap { .. } if claim.entries.is_empty() => Ok(()),
            Self::ConfigMap { api, namespace } => {
                let removed: Map<String, Value> = stored.into_iter().map(|key| (key, Value::Null)).collect();
                let patch = json!({"metadata": {"annotations": {SENDING_UNTIL: null}}, "data": removed});
                api.merge_patch::<ConfigMap>(namespace, OUTBOX.name, &patch).await?;
                Ok(())
            }
        }
    }
}

/// Works on another thread: this one stamps observations, and a slow disk would add to a start's latency.
async fn in_folder<T: Send + 'static>(
    folder: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T, OutboxError> {
    let path = folder.to_owned();
    let task = tokio::task::spawn_blocking(move || {
        fs::create_dir_all(&path)?;
        work(&path)
    });
    let outcome = task.await.unwrap_or_else(|stopped| Err(stopped.into()));
    outcome.map_err(|source| OutboxError::Folder { path: folder.into(), source })
}

fn claim_folder(folder: &Path) -> io::Result<Option<Claim>> {
    let lock = File::create(folder.join(".lock"))?;
    match lock.try_lock() {
        Err(fs::TryLockError::WouldBlock) => return Ok(None),
        other => other?,
    }
    let names = fs::read_dir(folder)?.flatten().filter_map(|file| file.file_name().into_string().ok());
    let mut entries = BTreeMap::new();
    for name in names.filter(|name| name.ends_with(".json")) {
        let bytes = fs::read(folder.join(&name))?;
        entries.insert(name, String::from_utf8_lossy(&bytes).into_owned());
    }
    Ok(Some(Claim { entries, _lock: Some(lock) }))
}

/// Takes the claim so that its lock lasts until the files are gone, even if the caller stops waiting.
fn remove_files(folder: &Path, names: &[String], _claim: Claim) -> io::Result<()> {
    names.iter().try_for_each(|name| fs::remove_file(folder.join(name)))
}

async fn claim_config_map(api: &Api, namespace: &str, duration: Duration) -> Result<Option<Claim>, ApiError> {
    let map: ConfigMap = match api.get(namespace, OUTBOX.name).await {
        Err(error) if error.is_absent() => ConfigMap::default(),
        other => other?,
    };
    let claim = Claim { entries: map.data.unwrap_or_default(), _lock: None };
    if claim.entries.is_empty() {
        return Ok(Some(claim));
    }
    let now = api.server_now();
    let annotations = map.metadata.annotations.unwrap_or_default();
    let taken_until = annotations.get(SENDING_UNTIL).and_then(|until| until.parse::<Timestamp>().ok());
    if taken_until.is_some_and(|until| until > now) {
        return Ok(None);
    }
    let ours = json!({SENDING_UNTIL: now.checked_add(duration).ok()});
    let patch = json!({"metadata": {"resourceVersion": map.metadata.resource_version, "annotations": ours}});
    match api.merge_patch::<ConfigMap>(namespace, OUTBOX.name, &patch).await {
        Ok(_) => Ok(Some(claim)),
        Err(error) if error.is_conflict() => Ok(None),
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;

    /// While the one other thread is busy, `work` must neither end nor touch `file`.
    async fn on_another_thread<T>(file: &Path, work: impl Future<Output = Result<T, OutboxError>>) -> T {
        let (release, held) = std::sync::mpsc::channel();
        tokio::task::spawn_blocking(move || held.recv());
        let existed = file.exists();
        let mut work = pin!(work);
        assert!(futures::poll!(&mut work).is_pending());
        assert_eq!(file.exists(), existed);
        release.send(()).unwrap();
        let outcome = work.await.unwrap();
        assert_ne!(file.exists(), existed);
        outcome
    }

    #[test]
    fn a_folder_is_written_claimed_and_settled_off_the_thread_that_keeps_time() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("outbox");
        let outbox = Outbox::Folder(folder.clone());
        let entry = OutboxEntry::new("lab", None, Timestamp::UNIX_EPOCH);
        let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).build().unwrap();
        runtime.block_on(async {
            on_another_thread(&folder, outbox.put("a.json", &entry)).await;
            let claim = on_another_thread(&folder.join(".lock"), outbox.claim(Duration::ZERO)).await.unwrap();
            assert_eq!(serde_json::from_str::<OutboxEntry>(&claim.entries["a.json"]).unwrap(), entry);
            assert!(outbox.claim(Duration::ZERO).await.unwrap().is_none(), "one sender at a time");
            on_another_thread(&folder.join("a.json"), outbox.settle(claim, &["a.json".into()])).await;
            assert_eq!(outbox.claim(Duration::ZERO).await.unwrap().unwrap().entries, BTreeMap::new());
        });
    }
}
