//! Gathers a report's facts from journals.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;

use canary_core::record::StartResult;
use canary_core::slo::cost::CostFacts;
use canary_core::slo::facts::{LineCounts, RecordFacts};
use canary_core::slo::period::Period;
use canary_core::slo::{ReportFacts, ReportTerms};
use canary_core::startup::Origin;

use strum::IntoEnumIterator;

use super::collect::Collector;
use super::logs::{LogsBeside, TimesByType};
use crate::store::journal::{JournalReadError, JournalReader};
use crate::store::{Log, export};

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
    cost: CostFacts,
    notes: Vec<String>,
}

impl<'a> JournalFacts<'a> {
    pub fn new(terms: &'a ReportTerms) -> Self {
        let (reader, collector) = (JournalReader::default(), Collector::new(terms));
        Self { reader, collector, terms, records: BTreeMap::new(), cost: CostFacts::default(), notes: Vec::new() }
    }

    pub fn keeping_latest(mut self, count: usize) -> Self {
        self.collector.keep_latest = count;
        self
    }

    /// With the logs that lie beside it, or in it if it is an export. `-` is standard input.
    pub fn read_file(&mut self, path: &Path) -> Result<(), GatherError> {
        let (mut logs, mut times) = (LogsBeside::new(self.terms, &mut self.cost), TimesByType::default());
        for log in Log::iter().filter(|_| export::open(path).is_none()) {
            if let Err(problem) = log.read(path, |input| logs.read(log, input)) {
                let log = log.path_to_read(path);
                self.notes.push(format!("Some figures are missing: cannot read {}: {problem}.", log.display()));
            }
        }
        // The demand log names no cluster, so it speaks for those whose users are in its journal.
        let mut clusters = BTreeSet::new();
        let take = |result: StartResult| {
            collect(&mut self.collector, &result)?;
            if result.started_at.as_second() < self.terms.period.to {
                times.add(&result);
            }
            if result.origin == Origin::User && clusters.len() <= MOST_PROBES {
                clusters.insert(result.cluster.unwrap_or_default());
            }
            Ok::<_, GatherError>(())
        };
        self.reader.read_with_logs(path, take, |log, input| logs.read(log, input))?;
        logs.replay(&times);
        logs.readings.into_iter().for_each(|reading| self.collector.add_reading(reading));
        self.notes.append(&mut logs.notes);
        let watched = logs.watched.iter().map(|span| Period { from: span.from.as_second(), to: span.to.as_second() });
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
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("test"), bytes).unwrap();
        self.read_file(&folder.path().join("test"))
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
        ReportFacts { lines: Some(lines), cost: self.cost, ..facts }
    }
}

fn collect(collector: &mut Collector, result: &StartResult) -> Result<(), GatherError> {
    collector.add(result);
    if collector.probes > MOST_PROBES { Err(GatherError::TooManyProbes) } else { Ok(()) }
}
