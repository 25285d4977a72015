//! The change in the time of the starts that came up, path by path, and the phases that it lies in.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::intervals::{Sorted, rounded, z_for};
use super::{ComparedStart, Finding, Group, LEAST_STARTS, Sides, Tail, grouped};
use crate::slo::Interval;
use crate::slo::facts::StartKind;
use crate::startup::{Path, Phase};

/// An interval that reaches this far past the threshold would let a bad slowdown pass as no change.
const WIDEST_PASS: f64 = 0.5;

#[derive(Debug, Serialize)]
pub struct PathChange {
    pub path: Path,
    pub start: StartKind,
    /// Only where a side has several probes on this path.
    pub probe: Option<String>,
    /// Only where some starts waited for their IDE and others did not.
    pub ide_checked: Option<bool>,
    pub finding: Finding,
    pub starts: Sides<usize>,
    pub median_ms: Sides<Option<f64>>,
    /// 0.25 is a quarter slower.
    pub change: Option<f64>,
    pub interval: Option<Interval>,
    /// Only where the slowest starts got slower, or may have, and the typical one did not.
    pub tail: Option<Tail>,
    pub phases: Vec<PhaseChange>,
}

/// It explains its path's change, and raises no flag.
#[derive(Debug, Serialize)]
pub struct PhaseChange {
    pub phase: Phase,
    pub median_ms: Sides<Option<f64>>,
    pub change_ms: Option<f64>,
    pub interval_ms: Option<Interval>,
}

type Key<'a> = (Path, StartKind, Option<&'a str>, Option<bool>);

pub(super) fn rows(samples: Sides<&[ComparedStart]>, threshold: f64) -> Vec<PathChange> {
    // Probes of different templates take different times, which would drown a change or pass for one.
    let by_probe = grouped(samples, |it| it.latency_ms.map(|_| (it.path, it.kind, it.probe.as_deref())));
    let mut probes = BTreeMap::<_, Sides<usize>>::new();
    for (&(path, kind, _), group) in &by_probe {
        let probes = probes.entry((path, kind)).or_default();
        probes.before += usize::from(!group.before.is_empty());
        probes.after += usize::from(!group.after.is_empty());
    }
    let timed = || samples.before.iter().chain(samples.after).filter(|it| it.latency_ms.is_some());
    let is_mixed = timed().any(|it| it.ide_checked) && timed().any(|it| !it.ide_checked);
    let groups = grouped(samples, |sample| {
        let has_one = sample.latency_ms.and(probes.get(&(sample.path, sample.kind)))?.all(|probes| probes <= 1);
        Some((
            sample.path,
            sample.kind,
            sample.probe.as_deref().filter(|_| !has_one),
            is_mixed.then_some(sample.ide_checked),
        ))
    });
    let judged = groups.values().filter(|group| has_enough(group)).count();
    groups.iter().map(|(key, group)| row(*key, group, judged, threshold)).collect()
}

fn has_enough(group: &Group) -> bool {
    group.as_ref().all(|side| side.len() >= LEAST_STARTS)
}

/// It is one of `judged` rows.
fn row((path, start, probe, ide_checked): Key, group: &Group, judged: usize, threshold: f64) -> PathChange {
    let latencies = || group.as_ref().map(|side| side.iter().filter_map(|sample| sample.latency_ms));
    // A shift of the logarithms is a ratio.
    let logarithms = Sorted::new(latencies().map(|side| side.map(|ms| ms.max(1.0).ln())));
    let as_change = |shift: f64| rounded(shift.exp_m1(), 4);
    let change = logarithms.shift().map(as_change);
    let interval = logarithms.interval(z_for(judged)).filter(|_| has_enough(group)).map(|it| it.map(as_change));
    let finding = match change.zip(interval) {
        Some((change, interval)) if interval.low > 0.0 && change >= threshold => Finding::Slower,
        Some((change, interval)) if interval.high < 0.0 && -change >= threshold => Finding::Faster,
        Some((_, interval)) if interval.high <= threshold + WIDEST_PASS => Finding::NoClearChange,
        _ => Finding::TooFew,
    };
    let times = Sorted::new(latencies());
    let tail = (finding != Finding::Slower && has_enough(group)).then(|| Tail::of(&times, threshold, judged)).flatten();
    let phases = group.before.iter().chain(&group.after).flat_map(|sample| &sample.phases).map(|(phase, _)| *phase);
    let is_on_both_sides = group.as_ref().all(|side| !side.is_empty());
    let phases: BTreeSet<Phase> = phases.filter(|_| is_on_both_sides).collect();
    PathChange {
        path,
        start,
        probe: probe.map(Into::into),
        ide_checked,
        finding: tail.as_ref().map_or(finding, |tail| tail.finding),
        starts: group.as_ref().map(Vec::len),
        median_ms: times.medians().map(|ms| ms.map(tenths)),
        change,
        interval,
        tail,
        phases: phases.into_iter().map(|phase| phase_row(phase, group)).collect(),
    }
}

/// A start that did not go through the phase spent no time in it.
fn phase_row(phase: Phase, group: &Group) -> PhaseChange {
    let time_in = |sample: &&ComparedStart| sample.phases.iter().filter(|it| it.0 == phase).map(|it| it.1).sum();
    let times = Sorted::new(group.as_ref().map(|side| side.iter().map(time_in)));
    PhaseChange {
        phase,
        median_ms: times.medians().map(|ms| ms.map(tenths)),
        change_ms: times.shift().map(tenths),
        interval_ms: times.interval(z_for(1)).filter(|_| has_enough(group)).map(|interval| interval.map(tenths)),
    }
}

fn tenths(ms: f64) -> f64 {
    rounded(ms, 1)
}
