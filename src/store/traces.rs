//! Writes traces to disk, and keeps a bounded folder of them.

use std::io::Write;
use std::path::Path;
use std::{fs, io};

use canary_core::record::ResultLabel;

use super::{StoreError, whole_file};
use crate::follow::Followed;

const MAX_KEPT: usize = 100;
const MAX_KEPT_BYTES: u64 = 256 << 20;
const KEPT_SUFFIX: &str = ".trace.jsonl";

pub fn write(out: &mut dyn Write, followed: &Followed, label: &ResultLabel) -> io::Result<()> {
    let start = &followed.tracker.start;
    followed.recorder.write(out, start, label, followed.ended.unwrap_or(start.requested_at()))
}

/// Puts the trace in `folder`, then removes our oldest traces beyond the bounds.
pub fn keep(folder: &Path, followed: &Followed, label: &ResultLabel) -> Result<(), StoreError> {
    let failed = |source| StoreError::KeepTrace { folder: folder.into(), source };
    let requested = followed.tracker.start.requested_at().strftime("%Y%m%dT%H%M%SZ");
    let path = folder.join(format!("{requested}-{}{KEPT_SUFFIX}", label.id));
    fs::create_dir_all(folder).map_err(failed)?;
    whole_file::write_with(&path, |out| write(out, followed, label)).map_err(failed)?;
    tracing::info!("kept the trace in {}", path.display());
    prune(folder).map_err(failed)
}

fn prune(folder: &Path) -> io::Result<()> {
    let is_ours =
        |name: &str| name.ends_with(KEPT_SUFFIX) && name.get(8..9) == Some("T") && name.get(15..17) == Some("Z-");
    let mut kept: Vec<fs::DirEntry> =
        fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_ours)).collect();
    kept.sort_by_key(|entry| std::cmp::Reverse(entry.file_name()));
    let mut bytes = 0;
    for (newer, entry) in kept.iter().enumerate() {
        bytes += entry.metadata()?.len();
        if newer >= MAX_KEPT || (newer > 0 && bytes > MAX_KEPT_BYTES) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_oldest_traces_are_pruned() {
        let folder = tempfile::tempdir().unwrap();
        let ours = |n: usize| folder.path().join(format!("20261225T{n:06}Z-id.trace.jsonl"));
        let theirs = folder.path().join("0-ticket.trace.jsonl");
        (0..MAX_KEPT + 2).map(ours).chain([theirs.clone()]).for_each(|path| fs::write(path, "{}").unwrap());
        prune(folder.path()).unwrap();
        assert_eq!([ours(0), ours(1), ours(2), theirs].map(|path| path.exists()), [false, false, true, true]);
    }
}
