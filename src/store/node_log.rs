//! The node log, beside the journal: what held each node, an hour a line.
//!
//! The lines that are still open lie in a small file of their own, which is replaced as they grow.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use canary_core::record::nodes::{NodeEntry, NodeLineError, PoolShape};
use jiff::Timestamp;

use super::beside::{self, Log};
use super::line_file::{self, LineFile};
use super::{lines, whole_file};

/// About a year of 1,000 users.
const MAX_SIZE: u64 = 64 << 20;

pub fn open_lines_path(journal: &Path) -> PathBuf {
    beside::hidden(journal, "nodes")
}

pub struct NodeLog {
    file: LineFile,
    open_lines: PathBuf,
    /// Ended, and not yet taken by the disk.
    unsaved: Vec<String>,
    _lock: Option<File>,
}

impl NodeLog {
    /// With the lines that the last writer left open. `None` while another process writes it.
    pub fn open(journal: &Path) -> Option<(Self, Vec<NodeEntry>)> {
        let lock = line_file::try_lock(&beside::hidden(journal, "nodes-lock"));
        if matches!(lock, Err(fs::TryLockError::WouldBlock)) {
            return None;
        }
        let open_lines = open_lines_path(journal);
        let (mut unsaved, mut earlier) = (Vec::new(), Vec::new());
        for line in fs::read_to_string(&open_lines).unwrap_or_default().lines() {
            let entry = NodeEntry::from_line(line.as_bytes()).ok();
            unsaved.extend(entry.as_ref().is_none_or(|entry| !entry.during().is_empty()).then(|| line.to_owned()));
            earlier.extend(entry);
        }
        let file = LineFile::new(&Log::Nodes.own_path(journal), Some(MAX_SIZE));
        Some((Self { file, open_lines, unsaved, _lock: lock.ok() }, earlier))
    }

    pub fn path(&self) -> &Path {
        self.file.path()
    }

    /// After an error, the `ended` lines wait for the next call.
    pub fn write(&mut self, ended: &[NodeEntry], open: &[NodeEntry]) -> io::Result<()> {
        const MOST_UNSAVED: usize = 10_000;
        self.unsaved.extend(ended.iter().map(NodeEntry::to_line));
        self.unsaved.drain(..self.unsaved.len().saturating_sub(MOST_UNSAVED));
        if !self.unsaved.is_empty() {
            self.file.append(&self.unsaved.join("\n"))?;
            self.unsaved.clear();
        }
        let memory = Vec::from_iter(ended.iter().rev().find_map(NodeEntry::without_its_time));
        let open = if open.is_empty() { &memory } else { open };
        if open.is_empty() {
            return Ok(());
        }
        whole_file::write(&self.open_lines, &String::from_iter(open.iter().map(|entry| entry.to_line() + "\n")))
    }
}

/// Returns how many lines are a later release's. Those and torn ones leave time that was not watched.
pub fn read(input: impl Read, mut take: impl FnMut(NodeEntry)) -> io::Result<usize> {
    let mut too_new = 0;
    lines::each(input, |line| {
        match NodeEntry::from_line(line) {
            Ok(entry) => take(entry),
            Err(error) => too_new += usize::from(error == NodeLineError::Newer),
        }
        Ok(())
    })?;
    Ok(too_new)
}

/// The pools of the last hour that has any, in the log beside a journal or in an export.
pub fn latest_pools(journal: &Path) -> io::Result<Vec<PoolShape>> {
    let mut latest = (Timestamp::MIN, Vec::new());
    let mut keep = |entry| match entry {
        NodeEntry::Hour(hour) if hour.to >= latest.0 && !hour.pools.is_empty() => latest = (hour.to, hour.pools),
        _ => {}
    };
    Log::Nodes.read(journal, |input| read(input, &mut keep))?;
    Ok(latest.1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_keeps, fixture};

    #[test]
    fn format_1_opens_whole_and_a_killed_writers_open_lines_are_kept() {
        let stored = fs::read_to_string(fixture("formats/nodes-1.jsonl")).unwrap();
        let mut entries = Vec::new();
        assert_eq!(
            read(format!("{stored}{{\"nodes\":2}}\n{{\"nodes\":1,\"ho").as_bytes(), |it| entries.push(it)).unwrap(),
            1
        );
        assert_eq!(entries.len(), stored.lines().count());

        let folder = tempfile::tempdir().unwrap();
        let journal = folder.path().join("journal.jsonl");
        let (mut first, _) = NodeLog::open(&journal).unwrap();
        first.write(&entries[..1], &entries[1..]).unwrap();
        assert!(NodeLog::open(&journal).is_none());
        drop(first);
        let (mut next, earlier) = NodeLog::open(&journal).unwrap();
        next.write(&[], &[]).unwrap();
        let written = fs::read_to_string(next.path()).unwrap();
        assert_eq!((earlier.as_slice(), written.lines().count()), (&entries[1..], entries.len()));
        written.lines().zip(stored.lines()).for_each(|(line, stored)| assert_keeps(line, stored));
    }
}
