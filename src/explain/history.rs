//! One Space's starts, as the journal records them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use canary_core::record::{self, IdeDelays, StartResult};
use canary_core::startup::{Ending, Origin};
use canary_core::text;
use jiff::SignedDuration;

use super::ExplainError;
use crate::config::Config;
use crate::store::journal::{JournalReadError, JournalReader};
use crate::store::line_file::is_plain_file;

pub struct RecordedStarts {
    /// The latest first.
    pub starts: Vec<StartResult>,
    /// Of this cluster's probes.
    pub ide_delays: IdeDelays,
    name: String,
    /// Where the journal has a Space of this name that was not asked for.
    other_namespaces: BTreeSet<String>,
    journal: PathBuf,
}

impl RecordedStarts {
    pub(super) fn unread(config: &Config, name: &str) -> Self {
        Self {
            starts: Vec::new(),
            ide_delays: IdeDelays::default(),
            name: name.into(),
            other_namespaces: BTreeSet::new(),
            journal: config.state.journal.clone(),
        }
    }

    /// Without a namespace, those of any. A journal that is not there records none.
    pub(super) fn read(config: &Config, namespace: Option<&str>, name: &str) -> Result<Self, JournalReadError> {
        let journal = &config.state.journal;
        // Our own output may be the journal, and reading that would never end. `<(…)` gives a pipe in /dev/fd.
        if !(is_plain_file(journal) || journal == "-" || journal.starts_with("/dev/fd") || journal == "/dev/stdin") {
            return Ok(Self::unread(config, name));
        }
        let mut other_namespaces = BTreeSet::new();
        let mut ide_delays = IdeDelays::default();
        let mut is_ours = |result: &StartResult| {
            let is_of_our_cluster = config.cluster.iter().zip(&result.cluster).all(|(ours, its)| ours == its);
            if is_of_our_cluster {
                ide_delays.add(result);
            }
            let Some(space) = result.space.as_ref().filter(|space| space.name == name && is_of_our_cluster) else {
                return false;
            };
            let is_elsewhere = namespace.is_some_and(|it| it != space.namespace);
            other_namespaces.extend(is_elsewhere.then(|| text::clean(&space.namespace)));
            !is_elsewhere
        };
        let mut by_id: BTreeMap<String, StartResult> = BTreeMap::new();
        let mut reader = JournalReader::default();
        reader.read_file::<JournalReadError>(journal, |result| {
            if is_ours(&result) && by_id.get(&result.id).is_none_or(StartResult::is_unfinished) {
                by_id.insert(result.id.clone(), with_promise(result, config));
            }
            Ok(())
        })?;
        if reader.may_have_lost_results() {
            tracing::warn!("{}", reader.notes(0).join(" "));
        }
        let mut starts: Vec<_> = by_id.into_values().collect();
        starts.sort_by_key(|result| Reverse(result.started_at));
        Ok(Self { starts, ide_delays, other_namespaces, ..Self::unread(config, name) })
    }

    /// The latest is number 1.
    pub fn start(&self, number: usize) -> Result<&StartResult, ExplainError> {
        let missing = || ExplainError::NoSuchStart { number, recorded: self.starts.len(), name: self.name.clone() };
        number.checked_sub(1).and_then(|index| self.starts.get(index)).ok_or_else(missing)
    }

    /// The record of a start that was rebuilt from the cluster, if that saw it through: it had the events and a clock.
    ///
    /// A Space that waits for another pod is explained as it is now.
    pub(super) fn record_of(&self, rebuilt: &StartResult) -> Option<&StartResult> {
        let workspace = |result: &StartResult| result.id.rsplit_once('-').map(|(uid, _)| uid.to_owned());
        self.starts.first().filter(|recorded| {
            // An edit changes a rebuilt start's id, and a pod's restart does not. Its stamp is cut to the second.
            let margin = SignedDuration::from_secs((recorded.id != rebuilt.id).into());
            let overlaps = recorded.ended_at().duration_since(rebuilt.started_at) >= margin;
            !is_down(rebuilt) && recorded.latency_ms.is_some() && workspace(recorded) == workspace(rebuilt) && overlaps
        })
    }

    /// Why there are no starts.
    pub fn absence(&self) -> String {
        let (journal, name) = (self.journal.display(), &self.name);
        if !self.other_namespaces.is_empty() {
            let others = text::listed(&self.other_namespaces);
            return format!("The journal {journal} records no start of {name} in this namespace. Try -n with {others}");
        }
        let lack = if self.journal.exists() || self.journal == *"-" {
            format!("The journal {journal} records no finished start of {name}")
        } else {
            format!("There is no journal at {journal}")
        };
        format!("{lack}. `watch` and `serve` record users' starts, and --journal names their file")
    }
}

pub(super) fn is_down(rebuilt: &StartResult) -> bool {
    matches!(rebuilt.ending, Some(Ending::StillStarting | Ending::StoppedEarly))
}

/// A start's id ends in the Workspace's generation. Its stop adds one to that, and a resume and another stop two more.
pub(super) fn may_have_run_since(recorded: &StartResult, generation: i64) -> bool {
    let then = recorded.id.rsplit_once('-').and_then(|(_, then)| then.parse::<i64>().ok());
    then.is_some_and(|then| generation.saturating_sub(then) >= 3)
}

/// An earlier release did not store what users were promised.
fn with_promise(result: StartResult, config: &Config) -> StartResult {
    if result.counts_as_origin() == Origin::Probe || result.target_ms.is_some() {
        return result;
    }
    let promise = config.users.promises.of(result.space_kind());
    let (target_ms, promise) = (record::ms(promise.good_within), promise.name.clone());
    StartResult { target_ms: Some(target_ms as u64), within_target: result.came_within(target_ms), promise, ..result }
}
