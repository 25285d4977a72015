//! The pool log, beside the journal: one JSON line for each reading of a pool that is kept to a plan.

use std::io::{self, Read};
use std::path::Path;

use canary_core::record::pool::PoolReading;
use serde::{Deserialize, Serialize};

use super::beside::Log;
use super::line_file::{LineFile, is_plain_file};
use super::{StoreError, lines};

const FORMAT: u32 = 1;

/// About a year of one pool.
const MAX_SIZE: u64 = 16 << 20;

#[derive(Deserialize, Serialize)]
struct PoolLogLine {
    format: u32,
    #[serde(flatten)]
    reading: PoolReading,
}

/// A journal that is no file, such as `/dev/null`, has nothing beside it.
pub fn append(journal: &Path, reading: PoolReading) -> Result<(), StoreError> {
    if !is_plain_file(journal) {
        return Ok(());
    }
    let line = serde_json::json!(PoolLogLine { format: FORMAT, reading });
    let path = Log::Pool.own_path(journal);
    let log = Log::Pool.take_over(journal).and_then(|()| LineFile::open(&path, Some(MAX_SIZE)));
    log.and_then(|log| log.append(&line.to_string())).map_err(|source| StoreError::PoolLog { path, source })
}

/// A torn line, or a later release's, leaves a gap that the report's hours show.
pub fn read(input: impl Read, mut take: impl FnMut(PoolReading)) -> io::Result<()> {
    lines::each(input, |line| {
        if let Ok(PoolLogLine { format: FORMAT, reading }) = serde_json::from_slice(line) {
            take(reading);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::testing::{assert_keeps, fixture};

    #[test]
    fn format_1_opens_whole_and_survives_a_torn_line() {
        let stored = fixture("formats/pool-log-1.jsonl");
        let folder = tempfile::tempdir().unwrap();
        let journal = folder.path().join("journal.jsonl");
        let path_beside = |journal| Log::Pool.own_path(journal);
        let read = |path: &Path, take: &mut dyn FnMut(PoolReading)| read(fs::File::open(path).unwrap(), take);
        fs::write(&journal, "").unwrap();
        fs::write(path_beside(&journal), "{\"format\":1,\"at").unwrap();
        read(&stored, &mut |reading| append(&journal, reading).unwrap()).unwrap();

        let [written, stored] = [path_beside(&journal), stored].map(|path| fs::read_to_string(path).unwrap());
        written.lines().skip(1).zip(stored.lines()).for_each(|(line, stored)| assert_keeps(line, stored));
        let mut stuck = Vec::new();
        read(&path_beside(&journal), &mut |reading| stuck.push(reading.is_stuck())).unwrap();
        assert_eq!(stuck, [false, true, true, false]);
    }
}
