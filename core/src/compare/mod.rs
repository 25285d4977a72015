//! Did starts get slower? Two sets of starts in, a [`Comparison`] out.
//!
//! Chance alone may raise a flag in one comparison in twenty. Half of that goes to the paths' latencies and half to
//! the mishaps, and each half is shared among the rows that are looked at. The tails and the causes are held to
//! stricter tests, so that they add little to that.

mod causes;
mod intervals;
mod mishaps;
mod paths;
mod tail;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use internment::Intern;
use jiff::Timestamp;
pub use mishaps::{Mishap, MishapRow};
pub use paths::{PathChange, PhaseChange};
use serde::Serialize;
pub use tail::Tail;

use crate::record::StartResult;
use crate::slo::facts::StartKind;
use crate::startup::{Code, Path, Phase, Verdict};

/// On each side. With fewer, hardly any outcome is rare enough to rule out chance.
pub const LEAST_STARTS: usize = 5;

/// A rise of a share by more than this, which chance could still explain, calls for more starts and not for a pass.
const LARGEST_PASS: f64 = 0.1;

/// A start that says how starts go.
#[derive(Clone, Debug, PartialEq)]
pub struct ComparedStart {
    at: Timestamp,
    probe: Option<String>,
    node: Option<Intern<String>>,
    image: Option<Intern<String>>,
    kind: StartKind,
    /// A user or a drill hopes for a warm node.
    intended: Path,
    path: Path,
    latency_ms: Option<f64>,
    ide_checked: bool,
    phases: Vec<(Phase, f64)>,
    causes: Vec<Code>,
    has_failed: bool,
    /// It came up, but past its target.
    is_late: bool,
}

impl ComparedStart {
    /// `None` for one that was not measured.
    pub fn of(result: &StartResult) -> Option<Self> {
        let came_up = matches!(result.verdict, Verdict::Healthy | Verdict::Degraded);
        let has_failed = !came_up && result.counts_as_good() == Some(false);
        (came_up || has_failed).then(|| Self {
            at: result.started_at,
            probe: result.probe.clone(),
            node: result.node.as_ref().map(|node| Intern::from_ref(&node.name)),
            image: result.image.as_ref().map(Intern::from_ref),
            kind: StartKind::of(result.resumed),
            intended: result.intended_path.unwrap_or(Path::Coexist),
            path: result.path,
            latency_ms: result.firm_latency_ms(),
            ide_checked: result.ide_checked,
            phases: result.phases.iter().map(|phase| (phase.name, phase.ms)).collect(),
            causes: result.causes.iter().map(|cause| cause.code).collect(),
            has_failed,
            is_late: came_up && (result.counts_as_good() == Some(false) || result.within_target == Some(false)),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Slower,
    Faster,
    NoClearChange,
    TooFew,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Sides<T> {
    pub before: T,
    pub after: T,
}

impl<T> Sides<T> {
    pub fn map<U>(self, mut of: impl FnMut(T) -> U) -> Sides<U> {
        Sides { before: of(self.before), after: of(self.after) }
    }

    pub fn as_ref(&self) -> Sides<&T> {
        Sides { before: &self.before, after: &self.after }
    }

    pub fn all(self, is_so: impl Fn(T) -> bool) -> bool {
        is_so(self.before) && is_so(self.after)
    }
}

type Group<'a> = Sides<Vec<&'a ComparedStart>>;

/// Without the samples that have no key.
fn grouped<'a, K: Ord>(
    samples: Sides<&'a [ComparedStart]>,
    key: impl Fn(&'a ComparedStart) -> Option<K>,
) -> BTreeMap<K, Group<'a>> {
    let keyed = samples.map(|side| side.iter().filter_map(|sample| Some((key(sample)?, sample))));
    let mut groups = BTreeMap::<K, Group>::new();
    keyed.before.for_each(|(key, sample)| groups.entry(key).or_default().before.push(sample));
    keyed.after.for_each(|(key, sample)| groups.entry(key).or_default().after.push(sample));
    groups
}

/// As JSON it is a contract, which `docs/compare.md` describes.
#[derive(Debug, Serialize)]
pub struct Comparison {
    pub schema: u32,
    pub finding: Finding,
    pub threshold: f64,
    pub starts: Sides<usize>,
    /// The side that waited for the IDE to answer, if the other did not. They then timed different things.
    pub only_checked: Option<CheckedSide>,
    pub paths: Vec<PathChange>,
    pub mishaps: Vec<MishapRow>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "UPPERCASE")]
pub enum CheckedSide {
    Before,
    After,
}

fn only_checked(samples: Sides<&[ComparedStart]>) -> Option<CheckedSide> {
    let Sides { before, after } = samples.map(|side| {
        let timed = || side.iter().filter(|start| start.latency_ms.is_some());
        timed().filter(|start| start.ide_checked).count() as f64 / timed().count() as f64
    });
    // A side on which nothing came up has no share, and is judged by its failures.
    match (before, after) {
        (0.5.., 0.0) => Some(CheckedSide::Before),
        (0.0, 0.5..) => Some(CheckedSide::After),
        _ => None,
    }
}

/// A change counts if chance cannot explain it and it is at least `threshold`, a share of what was before.
pub fn compare(samples: Sides<&[ComparedStart]>, threshold: f64) -> Comparison {
    let (paths, mut mishaps) = (paths::rows(samples, threshold), mishaps::rows(samples, threshold));
    mishaps.extend(causes::rows(samples, threshold));
    let starts = samples.map(<[ComparedStart]>::len);
    let any =
        |finding| paths.iter().any(|row| row.finding == finding) || mishaps.iter().any(|row| row.finding == finding);
    let tails = paths.iter().filter_map(|row| Some(row.tail.as_ref()?.finding));
    let is_in_doubt = tails.chain(mishaps.iter().map(|row| row.finding)).any(|finding| finding == Finding::TooFew);
    let only_checked = only_checked(samples);
    let finding = if only_checked.is_some() {
        Finding::TooFew
    } else if any(Finding::Slower) {
        Finding::Slower
    } else if is_in_doubt || !rests_on_most(samples, &paths) {
        Finding::TooFew
    } else if any(Finding::Faster) {
        Finding::Faster
    } else {
        Finding::NoClearChange
    };
    Comparison { schema: 1, finding, threshold, starts, only_checked, paths, mishaps, notes: Vec::new() }
}

/// A stray start on a rare path does not hold up a rollout, nor does a new probe. But a pass must rest on three
/// quarters of each side's starts.
fn rests_on_most(samples: Sides<&[ComparedStart]>, paths: &[PathChange]) -> bool {
    let probes: BTreeSet<_> = samples.before.iter().map(|sample| &sample.probe).collect();
    let timed =
        |side: &[ComparedStart]| side.iter().filter(|it| it.latency_ms.is_some() && probes.contains(&it.probe)).count();
    let judged = || paths.iter().filter(|row| row.finding != Finding::TooFew).map(|row| row.starts);
    let (before, after) = (judged().map(|it| it.before).sum::<usize>(), judged().map(|it| it.after).sum::<usize>());
    before > 0 && 4 * before >= 3 * timed(samples.before) && 4 * after >= 3 * timed(samples.after)
}
