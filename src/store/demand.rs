//! The demand log: a file beside the journal, of users' sessions and the times that we watched.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use canary_core::record::demand::{Compactor, Entry, LineError, OPENING, Remains};
use canary_core::text;
use jiff::Timestamp;

use super::journal::next_line;
use super::line_file::{LineFile, is_plain_file};

#[derive(Debug, thiserror::Error)]
pub enum DemandReadError {
    #[error("cannot read the demand log {}: {source}", path.display())]
    Read { path: PathBuf, source: io::Error },
    #[error("{}, line {line}: {source}", path.display())]
    Line { path: PathBuf, line: u64, source: LineError },
}

#[derive(Debug, thiserror::Error)]
pub enum DemandError {
    #[error("cannot write the demand log {}: {source}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("the journal {} is no plain file, so no demand log can lie beside it", .0.display())]
    NoPlace(PathBuf),
    #[error("the thread that writes the demand log stopped: {0}")]
    Thread(#[from] tokio::task::JoinError),
}

/// `journal.demand.jsonl` for `journal.jsonl`.
pub fn path_beside(journal: &Path) -> PathBuf {
    journal.with_extension("demand.jsonl")
}

/// By the start of a file.
pub fn is_log(first_bytes: &[u8]) -> bool {
    first_bytes.starts_with(OPENING.as_bytes())
}

/// A damaged line is passed over with a warning, unless no line can be read.
pub fn read_entries(
    path: &Path,
    input: impl io::Read,
    mut take_entry: impl FnMut(Entry) -> io::Result<()>,
) -> Result<(), DemandReadError> {
    let (mut lines, mut damaged, mut first_damaged, mut first_newer) = (0, 0, None, None);
    let take = |line: &[u8]| {
        lines += 1;
        match Entry::from_line(line) {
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

#[derive(Clone, Debug)]
pub struct DemandLog(LineFile);

impl DemandLog {
    pub fn open(journal: &Path) -> Result<Self, DemandError> {
        if !is_plain_file(journal) {
            return Err(DemandError::NoPlace(journal.into()));
        }
        let path = path_beside(journal);
        LineFile::open(&path, None).map(Self).map_err(|source| DemandError::Write { path, source })
    }

    pub fn append(&self, entries: &[Entry]) -> Result<(), DemandError> {
        let lines: Vec<String> = entries.iter().map(Entry::to_line).collect();
        self.0.append(&lines.join("\n")).map_err(|source| self.error(source))
    }

    /// Rewrites it without what is outdated or too old. A later release's lines stay.
    pub fn compact(&self, now: Timestamp) -> Result<Remains, DemandError> {
        let copy = |old: &mut BufReader<File>, new: &mut dyn Write| {
            let mut compactor = Compactor::new(now);
            each_line(old, |line| {
                let keeps = Entry::from_line(line)
                    .map_or_else(|error| error != LineError::Damaged, |entry| compactor.keeps(entry));
                if keeps { new.write_all(&[line.trim_ascii_end(), b"\n"].concat()) } else { Ok(()) }
            })?;
            let remains = compactor.finish();
            remains.entries().try_for_each(|entry| writeln!(new, "{}", entry.to_line()))?;
            Ok(remains)
        };
        self.0.rewrite(copy).map_err(|source| self.error(source))
    }

    fn error(&self, source: io::Error) -> DemandError {
        DemandError::Write { path: self.0.path().into(), source }
    }
}

fn each_line(input: &mut impl BufRead, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut line = Vec::new();
    loop {
        next_line(input, &mut line)?;
        if line.is_empty() {
            return Ok(());
        }
        take(&line)?;
    }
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

        let log = DemandLog::open(&journal).unwrap();
        log.compact(now).unwrap();
        assert_eq!(read(&path).unwrap(), whole);
        assert!(fs::read_to_string(&path).unwrap().len() < stored.len() / 2);

        log.0.append(r#"{"demand":2}"#).unwrap();
        log.compact(now).unwrap();
        assert!(read(&path).unwrap_err().to_string().ends_with("Upgrade spaces-canary"));
    }

    #[test]
    fn a_journal_is_no_demand_log() {
        let error = read(&fixture("formats/journal-1.jsonl")).unwrap_err().to_string();
        assert!(error.ends_with("line 1: this is no line of a demand log"), "{error}");
    }
}
