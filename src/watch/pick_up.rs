//! Reads what earlier watchers recorded, and what the cluster still holds of starts that began unseen.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::path::Path;

use canary_core::objects::Meta;
use canary_core::record::Handover;
use canary_core::startup::{Snapshot, Start};

use crate::cluster::Observer;
use crate::follow;
use crate::store::journal::{JournalReadError, JournalReader};

/// A start is followed for 20 minutes, and this holds some thousands of results.
const JOURNAL_TAIL_BYTES: u64 = 4 << 20;

/// A journal that cannot be read is taken as empty: it only tells what an earlier watcher left.
pub fn read_tail(journal: &Path, handover: &mut Handover) {
    // A pipe or a device would keep us waiting.
    let Some(length) = journal.metadata().ok().filter(|found| found.is_file()).map(|found| found.len()) else { return };
    let Ok(mut file) = File::open(journal) else { return };
    if file.seek(SeekFrom::Start(length.saturating_sub(JOURNAL_TAIL_BYTES))).is_ok() {
        let read = JournalReader::default().read("the journal", file, |result| {
            handover.take(result);
            Ok::<_, JournalReadError>(())
        });
        if let Err(error) = read {
            tracing::debug!(%error, "going on with what was read");
        }
    }
}

/// The starts of these Spaces that are still to be counted, and the Spaces that could not be read.
pub async fn starts_of(spaces: &[Meta], handover: &Handover, observer: &Observer) -> (Vec<Start>, Vec<Meta>) {
    let mut by_namespace: BTreeMap<&str, Vec<&Meta>> = BTreeMap::new();
    for space in spaces {
        by_namespace.entry(&space.namespace).or_default().push(space);
    }
    let rebuild = |found| handover.rebuild(found, Snapshot::new(observer.snapshot.rule().clone()), observer.now());
    let (mut starts, mut unread) = (Vec::new(), Vec::new());
    for (namespace, spaces) in by_namespace {
        // A selector that names more would make too long a URL.
        for spaces in spaces.chunks(100) {
            let names: Vec<&str> = spaces.iter().map(|space| space.name.as_str()).collect();
            match follow::collect(observer, namespace, &names).await {
                Ok(found) => starts.extend(found.into_iter().filter_map(rebuild)),
                Err(error) => {
                    tracing::warn!("{error}. Starts that began unseen in {namespace} are looked for again shortly");
                    unread.extend(spaces.iter().copied().cloned());
                }
            }
        }
    }
    (starts, unread)
}
