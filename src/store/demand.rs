//! The demand log: a file beside the journal, of users' sessions and the times that we watched.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use canary_core::record::demand::{Assembler, Compactor, Demand, DemandEntry, LineError, OPENING, OpenSessions};
use canary_core::text;
use jiff::Timestamp;

use super::StoreError;
use super::beside::Log;
use super::line_file::LineFile;
use super::lines::each as each_line;

#[derive(Debug, thiserror::Error)]
pub enum DemandReadError {
    #[error("cannot read the demand log {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{}, line {line}: {source}", path.display())]
    Line { path: PathBuf, line: u64, source: LineError },
}

/// `journal.demand.jsonl` for `journal.jsonl`.
pub fn path_beside(journal: &Path) -> PathBuf {
    Log::Demand.path_to_read(journal)
}

/// By the start of a file.
pub fn is_log(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(OPENING.as_bytes())
}

/// A damaged line is passed over with a warning, unless no line can be read.
pub fn read_entries(
    path: &Path,
    input: impl io::Read,
    mut take_entry: impl FnMut(DemandEntry) -> io::Result<()>,
) -> Result<(), DemandReadError> {
    let (mut lines, mut damaged, mut first_damaged, mut first_newer) = (0, 0, None, None);
    let take = |line: &[u8]| {
        lines += 1;
        match DemandEntry::from_line(line) {
            Ok(entry) => take_entry(entry)?,
            Err(LineError::Damaged) => {
                damaged += 1;
                first_damaged.get_or_insert(lines);
            }
            Err(newer) => _ = first_newer.get_or_insert((lines, newer)),
        }
        Ok(())
    };
    let read = each_line(&mut BufReader::new(input), take);
    read.map_err(|source| DemandReadError::Read { path: path.into(), source })?;
    let nothing_read = first_damaged.filter(|_| damaged == lines).map(|line| (line, LineError::Damaged));
    if let Some((line, source)) = first_newer.or(nothing_read) {
        return Err(DemandReadError::Line { path: path.into(), line, source });
    }
    if let Some(line) = first_damaged {
        let skipped = text::count(damaged as usize, "damaged line");
        tracing::warn!("skipped {skipped} of {}; the first is line {line}", path.display());
    }
    Ok(())
}

/// All the times in which watchers looked, and the sessions that ran on or after `since`, if that is given.
pub fn read_since(input: impl Read, since: Option<Timestamp>) -> io::Result<Demand> {
    let (mut assembler, mut recent) = (Assembler::default(), since.map(Compactor::since));
    each_line(input, |line| {
        let is_wanted = recent.is_some() || memchr::memmem::find(line, b"\"watched\"").is_some();
        if let Some(Ok(entry)) = is_wanted.then(|| DemandEntry::from_line(line))
            && (matches!(entry, DemandEntry::Watched(_)) || recent.as_mut().is_some_and(|it| it.keeps(entry.clone())))
        {
            assembler.take(entry);
        }
        Ok(())
    })?;
    recent.map(Compactor::finish).iter().flat_map(OpenSessions::entries).for_each(|running| assembler.take(running));
    Ok(assembler.finish())
}

#[derive(Clone, Debug)]
pub struct DemandLog {
    journal: PathBuf,
    file: LineFile,
}

impl DemandLog {
    /// The log, and what the last watcher left in it. A full disk is no error yet: it may have room later.
    pub fn open(journal: &Path, now: Timestamp) -> Result<(Self, OpenSessions), StoreError> {
        let log = Self { journal: journal.into(), file: LineFile::new(&Log::Demand.own_path(journal), None) };
        let remains = match log.rewrite(now) {
            Err(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                let old = File::open(path_beside(journal));
                old.map_or_else(|_| Ok(OpenSessions::default()), |old| copy_current(old, &mut io::sink(), now))
            }
            other => other,
        };
        Ok((log.clone(), remains.map_err(|source| log.error(source))?))
    }

    pub fn append(&self, entries: &[DemandEntry]) -> Result<(), StoreError> {
        let lines: Vec<String> = entries.iter().map(DemandEntry::to_line).collect();
        let appended = Log::Demand.take_over(&self.journal).and_then(|()| self.file.append(&lines.join("\n")));
        appended.map_err(|source| self.error(source))
    }

    /// Rewrites it without what is outdated or too old.
    pub fn compact(&self, now: Timestamp) -> Result<(), StoreError> {
        self.rewrite(now).map(drop).map_err(|source| self.error(source))
    }

    fn rewrite(&self, now: Timestamp) -> io::Result<OpenSessions> {
        Log::Demand.take_over(&self.journal)?;
        LineFile::open(self.file.path(), None)?.rewrite(|old, new| copy_current(old, new, now))
    }

    fn error(&self, source: io::Error) -> StoreError {
        StoreError::DemandLog { path: self.file.path().into(), source }
    }
}

/// A later release's lines stay.
fn copy_current(old: impl Read, new: &mut dyn Write, now: Timestamp) -> io::Result<OpenSessions> {
    let mut compactor = Compactor::new(now);
    each_line(old, |line| {
        let keeps = DemandEntry::from_line(line)
            .map_or_else(|error| error != LineError::Damaged, |entry| compactor.keeps(entry));
        if keeps { new.write_all(&[line.trim_ascii_end(), b"\n"].concat()) } else { Ok(()) }
    })?;
    let remains = compactor.finish();
    remains.entries().try_for_each(|entry| writeln!(new, "{}", entry.to_line()))?;
    Ok(remains)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use canary_core::record::demand::{Assembler, Demand};

    use super::*;
    use crate::testing::fixture;

    fn read(path: &Path) -> Result<Demand, DemandReadError> {
        let mut assembler = Assembler::default();
        let take = |entry| {
            assembler.take(entry);
            Ok(())
        };
        read_entries(path, File::open(path).unwrap(), take)?;
        Ok(assembler.finish())
    }

    #[test]
    fn a_torn_line_and_a_compaction_change_nothing_and_a_later_releases_line_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let journal = folder.path().join("journal.jsonl");
        let path = path_beside(&journal);
        let stored = fs::read_to_string(fixture("formats/demand-1.jsonl")).unwrap();
        let whole = read(&fixture("formats/demand-1.jsonl")).unwrap();
        let now = whole.watched.last().unwrap().to;
        fs::write(&journal, "").unwrap();
        fs::write(&path, format!("{stored}{}", &stored[..50])).unwrap();
        assert!(is_log(stored.as_bytes()) && read(&path).unwrap() == whole);

        let (log, _) = DemandLog::open(&journal, now).unwrap();
        assert_eq!(read(&path).unwrap(), whole);
        assert!(fs::read_to_string(&path).unwrap().len() < stored.len() / 2);

        log.file.append(r#"{"demand":2}"#).unwrap();
        log.compact(now).unwrap();
        assert!(read(&path).unwrap_err().to_string().ends_with("Upgrade spaces-canary"));
    }

    #[test]
    fn a_journal_is_no_demand_log() {
        let error = read(&fixture("formats/journal-1.jsonl")).unwrap_err().to_string();
        assert!(error.ends_with("line 1: this is no line of a demand log"), "{error}");
    }
}
