//! Gathers a report's facts from journals.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;

use canary_core::record::StartResult;
use canary_core::slo::facts::{LineCounts, RecordFacts};
use canary_core::slo::period::Period;
use canary_core::slo::{ReportFacts, ReportTerms};
use canary_core::startup::Origin;

use super::collect::Collector;
use crate::store::journal::{JournalReadError, JournalReader};
use crate::store::{demand, pool_log};

/// Each takes tens of kilobytes, so names that never repeat would use up the memory.
const MOST_PROBES: usize = 5_000;

#[derive(Debug, thiserror::Error)]
pub enum GatherError {
    #[error("{0}. Name a file of results with --journal, or use --cloudwatch")]
    Unreadable(JournalReadError),
    #[error(transparent)]
    Unsupported(JournalReadError),
    #[error("a report holds at most {MOST_PROBES} probes over all its clusters: pick one with --cluster")]
    TooManyProbes,
}

impl From<JournalReadError> for GatherError {
    fn from(error: JournalReadError) -> Self {
        match error {
            JournalReadError::Unreadable { .. } => Self::Unreadable(error),
            JournalReadError::Utf16 { .. } | JournalReadError::NewerSchema { .. } => Self::Unsupported(error),
        }
    }
}

/// The facts of the journals that have been read so far.
pub struct JournalFacts<'a> {
    reader: JournalReader,
    collector: Collector<'a>,
    terms: &'a ReportTerms,
    /// By cluster.
    records: BTreeMap<String, RecordFacts>,
    notes: Vec<String>,
}

impl<'a> JournalFacts<'a> {
    pub fn new(terms: &'a ReportTerms) -> Self {
        let (reader, collector) = (JournalReader::default(), Collector::new(terms));
        Self { reader, collector, terms, records: BTreeMap::new(), notes: Vec::new() }
    }

    pub fn keeping_latest(mut self, count: usize) -> Self {
        self.collector.keep_latest = count;
        self
    }

    /// With the pool log and the demand log beside it, if it has them. `-` is standard input.
    pub fn read_file(&mut self, path: &Path) -> Result<(), GatherError> {
        let log = pool_log::path_beside(path);
        if let Err(problem) = pool_log::read(&log, |reading| self.collector.add_reading(reading)) {
            self.notes.push(format!("Node-hours are missing: cannot read {}: {problem}.", log.display()));
        }
        // The demand log names no cluster, so it speaks for those whose users are in its journal.
        let mut clusters = BTreeSet::new();
        self.reader.read_file(path, |result| {
            collect(&mut self.collector, &result)?;
            if result.origin == Origin::User && clusters.len() <= MOST_PROBES {
                clusters.insert(result.cluster.unwrap_or_default());
            }
            Ok::<_, GatherError>(())
        })?;
        let watched = demand::watched(path).unwrap_or_else(|problem| {
            let log = demand::path_beside(path);
            self.notes.push(format!("Gaps in users' starts are missing: cannot read {}: {problem}.", log.display()));
            Vec::new()
        });
        let watched = watched.iter().map(|span| Period { from: span.from.as_second(), to: span.to.as_second() });
        for cluster in clusters {
            self.records.entry(cluster).or_default().watched.extend(watched.clone());
        }
        Ok(())
    }

    /// For the configured journal, which does not exist before the first probe.
    pub fn read_if_present(&mut self, path: &Path) -> Result<(), GatherError> {
        match self.read_file(path) {
            Err(GatherError::Unreadable(JournalReadError::Unreadable { name, problem }))
                if problem.kind() == ErrorKind::NotFound =>
            {
                self.notes.push(format!("There is no journal at {name} yet."));
                Ok(())
            }
            other => other,
        }
    }

    #[cfg(test)]
    pub fn read_bytes(&mut self, bytes: &[u8]) -> Result<(), GatherError> {
        self.reader.read("test", bytes, |result| collect(&mut self.collector, &result))
    }

    pub fn finish(mut self) -> ReportFacts {
        self.collector.count_unfinished();
        let lines = LineCounts {
            results: self.collector.results,
            duplicates: self.collector.duplicates,
            damaged: self.reader.skipped.damaged,
            too_new: self.reader.skipped.too_new,
            other: self.reader.skipped.other,
        };
        let mut facts = self.collector.finish();
        self.records.retain(|cluster, _| facts.users.keys().any(|(of, _)| of == cluster));
        for loss in &self.reader.losses {
            let cluster = loss.cluster.clone().unwrap_or_default();
            let period = Period { from: loss.from.as_second(), to: loss.to.as_second() + 1 };
            if self.terms.wants(&cluster) {
                self.records.entry(cluster).or_default().lost.push((period, loss.lost_results));
            }
        }
        facts.records = self.records;
        facts.notes.extend(self.reader.notes(lines.duplicates));
        facts.notes.extend(self.notes);
        ReportFacts { lines: Some(lines), ..facts }
    }
}

fn collect(collector: &mut Collector, result: &StartResult) -> Result<(), GatherError> {
    collector.add(result);
    if collector.probes > MOST_PROBES { Err(GatherError::TooManyProbes) } else { Ok(()) }
}
