//! Appends results to a file of JSON lines, which several processes may share.
//!
//! What the disk will not take waits in memory, in order, and is written once it will.

use std::collections::VecDeque;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use canary_core::record::{Loss, StartResult};
use canary_core::text;

use crate::store::kind::FileKind;
use crate::store::line_file::LineFile;

/// About 8,000 results, which the chart's pod has the memory for.
const MOST_HELD_BYTES: usize = 8 << 20;
const RETRY: Duration = Duration::from_secs(1);

/// So that a disk with a little room takes some of them.
const LINES_AT_ONCE: usize = 50;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error("cannot write the journal {}: {source}. Free some space there, or name another file with --journal", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("{} is {kind}, so no result can be added to it: name another file with --journal", path.display())]
    OtherKind { path: PathBuf, kind: FileKind },
    #[error("the journal {} lacks {}: {source}", path.display(), text::count(*results, "result"))]
    Lacks { path: PathBuf, results: usize, source: io::Error },
}

#[derive(Clone)]
pub struct Journal(Arc<Writer>);

struct Writer {
    file: LineFile,
    held: Mutex<Backlog>,
    /// Apart from `held`, whose lock lasts as long as a write.
    is_behind: Arc<AtomicBool>,
}

#[derive(Default)]
struct Backlog {
    lines: VecDeque<String>,
    bytes: usize,
    /// What came once there was no more room.
    loss: Option<Loss>,
}

impl Journal {
    /// Fails now, before anything is created in the cluster, if the file cannot be written.
    pub fn open(path: &Path, max_size: Option<u64>) -> Result<Self, JournalError> {
        if let Some(kind) = FileKind::of(path).filter(|kind| *kind != FileKind::Journal) {
            return Err(JournalError::OtherKind { path: path.into(), kind });
        }
        let file =
            LineFile::open(path, max_size).map_err(|source| JournalError::Write { path: path.into(), source })?;
        Ok(Self(Arc::new(Writer { file, held: Mutex::default(), is_behind: Arc::default() })))
    }

    pub fn path(&self) -> &Path {
        self.0.file.path()
    }

    /// True while results wait for the disk.
    pub fn is_behind(&self) -> &Arc<AtomicBool> {
        &self.0.is_behind
    }

    /// After an error the result is held, and tried again each second for as long as the journal is open.
    pub fn append(&self, result: &StartResult) -> Result<(), JournalError> {
        let mut held = self.0.held();
        let was_behind = self.0.is_behind.load(Ordering::Relaxed);
        held.push(result);
        self.0.write(&mut held).map_err(|source| {
            if !was_behind {
                let writer = Arc::downgrade(&self.0);
                std::thread::spawn(move || retry(&writer));
            }
            JournalError::Write { path: self.path().into(), source }
        })
    }

    /// The last try for whatever is held.
    pub fn catch_up(&self) -> Result<(), JournalError> {
        let mut held = self.0.held();
        self.0.write(&mut held).map_err(|source| {
            let results = held.lines.len() + held.loss.as_ref().map_or(0, |loss| loss.lost_results as usize);
            JournalError::Lacks { path: self.path().into(), results, source }
        })
    }
}

fn retry(writer: &Weak<Writer>) {
    loop {
        std::thread::sleep(RETRY);
        let Some(writer) = writer.upgrade() else { return };
        if writer.write(&mut writer.held()).is_ok() {
            return tracing::info!("the journal can be written again, and has the results that were held");
        }
    }
}

impl Backlog {
    fn push(&mut self, result: &StartResult) {
        if self.bytes < MOST_HELD_BYTES {
            let line = result.to_line();
            self.bytes += line.len();
            self.lines.push_back(line);
        } else if let Some(loss) = &mut self.loss {
            loss.add(result);
        } else {
            tracing::error!("no more results can be held. The report will show a gap until the journal can be written");
            self.loss = Some(Loss::of(result));
        }
    }
}

impl Writer {
    fn write(&self, held: &mut Backlog) -> io::Result<()> {
        let mut write = || {
            // First, so that no reader finds the others without it.
            if let Some(loss) = &held.loss {
                self.file.append(&loss.to_line())?;
                held.loss = None;
            }
            while !held.lines.is_empty() {
                let count = held.lines.len().min(LINES_AT_ONCE);
                self.file.append(&held.lines.make_contiguous()[..count].join("\n"))?;
                held.bytes -= held.lines.drain(..count).map(|line| line.len()).sum::<usize>();
            }
            Ok(())
        };
        let outcome = write();
        self.is_behind.store(outcome.is_err(), Ordering::Relaxed);
        outcome
    }

    fn held(&self) -> MutexGuard<'_, Backlog> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Each result that is still held has had its error.
        let _ = self.write(&mut self.held());
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::testing::{assert_keeps, fixture};

    #[test]
    fn version_1_opens_whole_and_survives_a_torn_line() {
        let stored = fs::read_to_string(fixture("formats/journal-1.jsonl")).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.jsonl");
        fs::write(&path, "{\"schema\":1,\"id").unwrap();
        let journal = Journal::open(&path, None).unwrap();
        for line in stored.lines() {
            journal.append(&serde_json::from_str(line).unwrap()).unwrap();
        }
        let written = fs::read_to_string(&path).unwrap();
        let whole = written.strip_prefix("{\"schema\":1,\"id\n").unwrap();
        assert_eq!(whole.lines().count(), stored.lines().count());
        whole.lines().zip(stored.lines()).for_each(|(line, stored)| assert_keeps(line, stored));
    }

    #[test]
    fn results_wait_for_the_disk_within_a_bound_and_the_rest_are_counted() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.jsonl");
        let journal = Journal::open(&path, None).unwrap();
        fs::remove_file(&path).unwrap();
        std::os::unix::fs::symlink("/dev/full", &path).unwrap();
        let stored = fs::read_to_string(fixture("formats/journal-1.jsonl")).unwrap();
        let result = StartResult::from_line(stored.lines().next().unwrap()).unwrap();
        let large = StartResult { error: Some("x".repeat(MOST_HELD_BYTES / 8)), ..result };
        for id in 0..11 {
            journal.append(&StartResult { id: id.to_string(), ..large.clone() }).unwrap_err();
        }
        assert!(journal.is_behind().load(Ordering::Relaxed));
        assert!(journal.catch_up().unwrap_err().to_string().contains("lacks 11 results"));

        fs::remove_file(&path).unwrap();
        journal.catch_up().unwrap();
        assert!(!journal.is_behind().load(Ordering::Relaxed));
        let written = fs::read_to_string(&path).unwrap();
        let (loss, results) = written.split_once('\n').unwrap();
        assert_eq!(Loss::from_line(loss.as_bytes()), Some(Loss { lost_results: 3, ..Loss::of(&large) }));
        let ids = results.lines().map(|line| StartResult::from_line(line).unwrap().id);
        assert_eq!(String::from_iter(ids), "01234567");
    }
}
