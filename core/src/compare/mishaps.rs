//! The ways to get slower that no path's latency shows: not coming up, a few very late starts, and a slower path.

use serde::Serialize;

use super::intervals::{of_shares, rounded, z_for};
use super::{ComparedStart, Finding, Group, LARGEST_PASS, LEAST_STARTS, Sides, grouped};
use crate::slo::Interval;
use crate::startup::{Code, Path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mishap {
    /// Or found the pool full.
    Failed,
    /// Past its target, on the path that it intended or a faster one.
    Late,
    /// Than the one that it intended.
    SlowerPath,
    /// Apart from `SlowerPath`, which misses a move from preempt to cold.
    NewNode,
    /// It had the row's `cause`.
    Cause,
    /// The first start on a warm node had to pull the image. Its row counts nodes.
    Pull,
}

#[derive(Debug, Serialize)]
pub struct MishapRow {
    pub mishap: Mishap,
    pub cause: Option<Code>,
    /// Only for one probe of several, which all the starts together would drown.
    pub probe: Option<String>,
    pub finding: Finding,
    pub count: Sides<usize>,
    /// The starts that it could have befallen.
    pub starts: Sides<usize>,
    /// The difference of the two shares.
    pub change: f64,
    pub interval: Interval,
}

/// `None` if it could not have, or nobody can say.
fn befell(mishap: Mishap, sample: &ComparedStart) -> Option<bool> {
    let could_move = sample.intended != Path::Cold && sample.path != Path::Unknown;
    match mishap {
        Mishap::Failed => Some(sample.has_failed),
        Mishap::Late => Some(sample.is_late && !sample.path.is_slower_than(sample.intended)),
        Mishap::SlowerPath => could_move.then(|| sample.path.is_slower_than(sample.intended)),
        Mishap::NewNode => could_move.then_some(sample.path == Path::Cold),
        Mishap::Cause | Mishap::Pull => None,
    }
}

/// Of those that befell any start: for all the starts together, and for each probe that may have got worse.
pub(super) fn rows(samples: Sides<&[ComparedStart]>, threshold: f64) -> Vec<MishapRow> {
    let mut seen = counted(None, &samples.map(|side| side.iter().collect()));
    let probes = grouped(samples, |sample| sample.probe.as_deref());
    if probes.len() > 1 {
        seen.extend(probes.iter().flat_map(|(probe, group)| counted(Some(probe), group)));
    }
    let z = z_for(seen.len());
    let rows = seen.into_iter().map(|it| MishapRow::new(it.mishap, it.probe, it.count, it.starts, z, threshold));
    rows.filter(|row| row.probe.is_none() || matches!(row.finding, Finding::Slower | Finding::TooFew)).collect()
}

struct Counted<'a> {
    mishap: Mishap,
    probe: Option<&'a str>,
    count: Sides<usize>,
    starts: Sides<usize>,
}

/// Of one probe, or of all.
fn counted<'a>(probe: Option<&'a str>, group: &Group) -> Vec<Counted<'a>> {
    let count_of = |mishap: Mishap| {
        let outcomes = || group.as_ref().map(|side| side.iter().filter_map(|sample| befell(mishap, sample)));
        let count = outcomes().map(|side| side.filter(|befell| *befell).count());
        Counted { mishap, probe, count, starts: outcomes().map(Iterator::count) }
    };
    let mut seen = Vec::from([Mishap::Failed, Mishap::Late, Mishap::SlowerPath, Mishap::NewNode].map(count_of));
    seen.retain(|seen| seen.count != Sides::default() && seen.starts.all(|starts| starts > 0));
    // Where no start preempted, the last two say the same.
    seen.dedup_by(|new_node, earlier| earlier.mishap == Mishap::SlowerPath && new_node.count == earlier.count);
    seen
}

impl MishapRow {
    pub(super) fn new(
        mishap: Mishap,
        probe: Option<&str>,
        count: Sides<usize>,
        starts: Sides<usize>,
        z: f64,
        threshold: f64,
    ) -> Self {
        let (before, after) = (count.before as f64 / starts.before as f64, count.after as f64 / starts.after as f64);
        let interval = of_shares(Sides { before: (before, starts.before), after: (after, starts.after) }, z);
        let change = rounded(after - before, 4);
        let finding = match starts.all(|starts| starts >= LEAST_STARTS) {
            true if interval.low > 0.0 && change >= threshold * before => Finding::Slower,
            true if interval.high < 0.0 && -change >= threshold * before => Finding::Faster,
            true if interval.low > 0.0 => Finding::NoClearChange,
            _ if change > LARGEST_PASS => Finding::TooFew,
            _ => Finding::NoClearChange,
        };
        Self { mishap, cause: None, probe: probe.map(Into::into), finding, count, starts, change, interval }
    }
}
