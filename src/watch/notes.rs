//! Writes the demand log and the bookmark, apart from the watching.
//!
//! Both say how far all is recorded, so neither moves on while the journal lacks a result.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use canary_core::record::StartResult;
use canary_core::record::demand::{DemandEntry, OpenSessions};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use crate::store::bookmark::{self, Bookmark};
use crate::store::demand::DemandLog;
use crate::store::line_file::is_plain_file;
use crate::store::{Sink, StoreError};

const COMPACT_EVERY: Duration = Duration::from_secs(24 * 3_600);
const RETRY: Duration = Duration::from_secs(1);

/// The starts that are not in the journal yet, by id.
pub type Unsaved = RefCell<BTreeMap<String, StartResult>>;

pub struct News {
    pub entries: Vec<DemandEntry>,
    pub seen_until: Timestamp,
}

#[derive(Default)]
pub struct Notes {
    /// With the bookmark's path. Starts are still timed where no log can be kept.
    log: Option<(DemandLog, PathBuf)>,
    pub is_behind: Arc<AtomicBool>,
    _lock: Option<File>,
}

impl Notes {
    /// With what the last watcher left. It fails if that one still runs.
    pub async fn open(journal: &Path, now: Timestamp) -> Result<(Self, OpenSessions, Option<Bookmark>), StoreError> {
        let journal = journal.to_owned();
        let open = move || {
            if !is_plain_file(&journal) {
                tracing::warn!(
                    "the journal {} is no plain file, so no demand log can lie beside it",
                    journal.display()
                );
                return Ok(Default::default());
            }
            let notes = Self { _lock: bookmark::lock(&journal)?, ..Self::default() };
            let path = bookmark::path_beside(&journal);
            let bookmark = Bookmark::read(&path);
            Ok(match DemandLog::open(&journal, now) {
                Ok((log, remains)) => (Self { log: Some((log, path)), ..notes }, remains, bookmark),
                Err(error) => {
                    tracing::warn!("{error}. Demand is not recorded, so `size` will lack this time");
                    (notes, OpenSessions::default(), None)
                }
            })
        };
        spawn_blocking(open).await?
    }

    /// Until the sender is gone. Returns whether all was written. What cannot be is tried again each second.
    pub async fn write(
        &self,
        mut news: mpsc::UnboundedReceiver<News>,
        unsaved: &Unsaved,
        sink: &Sink,
        failed: impl Fn(),
    ) -> bool {
        let (mut batch, mut entries, mut seen_until) = (Vec::new(), Vec::new(), None);
        let mut compacted = Instant::now();
        loop {
            let is_last = timeout(RETRY, news.recv_many(&mut batch, 1_000)).await == Ok(0);
            let Some((log, bookmark_path)) = &self.log else {
                batch.clear();
                if is_last { return true } else { continue }
            };
            for news in batch.drain(..) {
                entries.extend(news.entries);
                seen_until = Some(news.seen_until);
            }
            if let Some(until) = seen_until.filter(|_| !sink.is_behind().load(Ordering::Relaxed)) {
                let bookmark = Bookmark::new(until, unsaved.borrow().values().cloned().collect());
                let (log, path, lines) = (log.clone(), bookmark_path.clone(), entries.clone());
                let write = move || {
                    bookmark.write(path)?;
                    if lines.is_empty() { Ok(()) } else { log.append(&lines) }
                };
                match off_thread(write).await {
                    Ok(()) => (entries, seen_until) = (Vec::new(), None),
                    Err(_) if self.is_behind.load(Ordering::Relaxed) && !is_last => {}
                    Err(error) => {
                        tracing::error!("{error}");
                        failed();
                    }
                }
            }
            self.is_behind.store(seen_until.is_some(), Ordering::Relaxed);
            if is_last {
                return seen_until.is_none();
            }
            if compacted.elapsed() >= COMPACT_EVERY {
                compacted = Instant::now();
                let log = log.clone();
                if let Err(error) = off_thread(move || log.compact(Timestamp::now())).await {
                    tracing::warn!("{error}. Its outdated lines stay until tomorrow");
                }
            }
        }
    }
}

async fn off_thread(work: impl FnOnce() -> Result<(), StoreError> + Send + 'static) -> Result<(), StoreError> {
    spawn_blocking(work).await?
}
