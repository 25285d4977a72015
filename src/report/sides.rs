//! Gathers the two sides of a comparison from two journals.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use canary_core::compare::{ComparedStart, Sides};
use canary_core::record::StartResult;
use canary_core::startup::Origin;
use canary_core::text;
use jiff::Timestamp;

use crate::store::journal::{JournalReadError, JournalReader};

#[derive(Debug, thiserror::Error)]
pub enum SidesError {
    #[error(transparent)]
    Journal(#[from] JournalReadError),
    #[error("no line of {} is a result: name a journal, as `run --journal` writes one", .0.display())]
    NoResult(PathBuf),
    #[error("{0} is a result too new for this version, and may be the one that matters. Upgrade spaces-canary")]
    TooNew(String),
    #[error("no probe is named {name}: the journals have {known}")]
    NoSuchProbe { name: String, known: String },
}

/// One journal's results, by id.
struct Side {
    starts: BTreeMap<String, JournalStart>,
    /// Those that were not asked for too.
    probes: BTreeSet<String>,
    notes: Vec<String>,
}

#[derive(PartialEq)]
struct JournalStart {
    at: Timestamp,
    is_a_users: bool,
    sample: Option<ComparedStart>,
}

/// The starts to compare, and sentences that say what was left out. With no `probes`, those of any.
pub fn read(
    journals: Sides<&Path>,
    probes: &[String],
    is_wanted: impl Fn(&StartResult) -> bool,
) -> Result<(Sides<Vec<ComparedStart>>, Vec<String>), SidesError> {
    let read = |path| Side::read(path, probes, &is_wanted);
    let (before, mut after) = (read(journals.before)?, read(journals.after)?);
    let mut notes = Vec::new();
    let known = &before.probes | &after.probes;
    if let Some(name) = probes.iter().find(|name| !known.is_empty() && !known.contains(*name)) {
        return Err(SidesError::NoSuchProbe { name: name.clone(), known: text::clean(&text::listed(&known)) });
    }
    if probes.is_empty() && !before.probes.is_empty() && !after.probes.is_empty() && before.probes != after.probes {
        let [before, after] = [&before.probes, &after.probes].map(text::listed);
        notes.push(format!("The probes differ: BEFORE has {before}, and AFTER has {after}."));
    }
    // A journal is appended to, so AFTER may well be BEFORE and more. The old starts would water down the change.
    if !before.starts.is_empty() && before.starts.iter().all(|(id, start)| after.starts.get(id) == Some(start)) {
        if before.starts.len() == after.starts.len() {
            notes.push("Both journals hold the very same results.".into());
        } else {
            after.starts.retain(|id, _| !before.starts.contains_key(id));
            notes.push("AFTER also holds every result of BEFORE, so only its others are compared.".into());
        }
    }
    let of_users = before.starts.values().chain(after.starts.values()).all(|start| start.is_a_users);
    let sides = Sides { before: ("BEFORE", before), after: ("AFTER", after) }.map(|(name, side)| {
        let (samples, left_out) = side.samples(of_users);
        notes.extend(left_out.iter().map(|note| format!("{name}: {note}")));
        samples
    });
    Ok((sides, notes))
}

impl Side {
    fn read(path: &Path, asked: &[String], is_wanted: impl Fn(&StartResult) -> bool) -> Result<Self, SidesError> {
        let (mut reader, mut starts) = (JournalReader::default(), BTreeMap::new());
        let (mut probes, mut has_result) = (BTreeSet::new(), false);
        reader.read_file(path, |result| {
            has_result = true;
            probes.extend(result.probe.clone());
            let is_asked = asked.is_empty() || result.probe.as_ref().is_some_and(|probe| asked.contains(probe));
            if is_asked && is_wanted(&result) && !result.is_unfinished() {
                let is_a_users = result.counts_as_origin() == Origin::User;
                let start = JournalStart { at: result.started_at, is_a_users, sample: ComparedStart::of(&result) };
                starts.insert(result.id, start);
            }
            Ok::<_, JournalReadError>(())
        })?;
        if let Some(first) = reader.skipped.first_too_new {
            return Err(SidesError::TooNew(first));
        }
        let notes = reader.notes(0);
        if !has_result && !notes.is_empty() {
            return Err(SidesError::NoResult(path.into()));
        }
        Ok(Self { starts, probes, notes })
    }

    /// Users start Spaces of every size, so theirs are never mixed with our own.
    fn samples(mut self, of_users: bool) -> (Vec<ComparedStart>, Vec<String>) {
        let (starts, others): (Vec<_>, Vec<_>) = self.starts.into_values().partition(|it| it.is_a_users == of_users);
        let all = starts.len();
        let samples: Vec<_> = starts.into_iter().filter_map(|start| start.sample).collect();
        for (count, which) in [(others.len(), "of real users"), (all - samples.len(), "that measured nothing")] {
            self.notes.extend((count > 0).then(|| format!("Left out {} {which}.", text::count(count, "result"))));
        }
        (samples, self.notes)
    }
}
