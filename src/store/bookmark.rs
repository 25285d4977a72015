//! Where a journal's one watcher has got to, so that the next can go on from there even after a SIGKILL.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use canary_core::record::StartResult;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::line_file::try_lock;
use super::{StoreError, beside, whole_file};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Bookmark {
    format: u32,
    /// Every start that was seen to begin before this is in the journal or in `unsaved`.
    pub seen_until: Timestamp,
    /// One that is still under way stands here as it would if the watcher were stopped now.
    pub unsaved: Vec<StartResult>,
}

pub fn path_beside(journal: &Path) -> PathBuf {
    beside::hidden(journal, "bookmark")
}

impl Bookmark {
    pub fn new(seen_until: Timestamp, unsaved: Vec<StartResult>) -> Self {
        Self { format: FORMAT, seen_until, unsaved }
    }

    /// `None` before the journal's first watcher.
    pub fn read(path: &Path) -> Option<Self> {
        let bookmark = serde_json::from_slice::<Self>(&fs::read(path).ok()?);
        bookmark.inspect_err(|error| tracing::warn!("cannot read {}: {error}", path.display())).ok()
    }

    pub fn write(&self, path: PathBuf) -> Result<(), StoreError> {
        whole_file::write_with(&path, |out| Ok(serde_json::to_writer(out, self)?))
            .map_err(|source| StoreError::Bookmark { path, source })
    }
}

pub fn lock_path(journal: &Path) -> PathBuf {
    beside::hidden(journal, "watcher")
}

/// Makes this process the journal's one watcher, until the file is dropped or the process dies.
///
/// `None` if no lock can be had there, as on a file system without them.
pub fn lock(journal: &Path) -> Result<Option<File>, StoreError> {
    match try_lock(&lock_path(journal)) {
        Ok(lock) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Err(StoreError::SecondWatcher(journal.into())),
        Err(TryLockError::Error(error)) => {
            tracing::warn!("cannot keep other watchers off {}: {error}", journal.display());
            Ok(None)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_keeps, fixture};

    #[test]
    fn format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bookmark");
        let stored = fs::read_to_string(fixture("formats/bookmark-1.json")).unwrap();
        let bookmark = Bookmark::read(&fixture("formats/bookmark-1.json")).unwrap();
        assert!(bookmark.unsaved[0].is_unfinished());

        bookmark.write(path.clone()).unwrap();
        let [written, stored] = [fs::read_to_string(path).unwrap(), stored]
            .map(|text| serde_json::from_str::<serde_json::Value>(&text).unwrap());
        assert_eq!(written["seen_until"], stored["seen_until"]);
        assert_keeps(&written["unsaved"][0].to_string(), &stored["unsaved"][0].to_string());
    }
}
