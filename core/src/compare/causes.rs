//! The causes that starts now have and did not have before. A rollout can bring one without moving any median.

use std::collections::{BTreeMap, BTreeSet};

use super::intervals::{Sorted, median, z_for};
use super::mishaps::{Mishap, MishapRow};
use super::{ComparedStart, Finding, LEAST_STARTS, Sides, grouped};
use crate::startup::Code;

/// All the causes together get a fifth of the false alarms that the other shares get.
const STRICTER: usize = 5;

/// Only those that got worse, or may have.
pub(super) fn rows(samples: Sides<&[ComparedStart]>, threshold: f64) -> Vec<MishapRow> {
    // Each probe has causes of its own, so another mix of probes would pass for a change.
    let has_one_probe = samples.all(|side| side.iter().all(|sample| sample.probe == side[0].probe));
    let mut groups = grouped(samples, |sample| Some(sample.probe.as_deref().filter(|_| !has_one_probe)));
    groups.retain(|_, group| group.as_ref().all(|side| side.len() >= LEAST_STARTS));

    let codes =
        |side: &[&ComparedStart]| BTreeSet::from_iter(side.iter().flat_map(|sample| sample.causes.iter().copied()));
    let z = z_for(STRICTER * groups.values().map(|group| codes(&group.after).len()).sum::<usize>());
    let mut rows = Vec::new();
    for (&probe, group) in &groups {
        let group = group.as_ref().map(Vec::as_slice);
        let pull = every_node_pulls(probe, group, threshold);
        for code in codes(group.after).into_iter().filter(|&code| pull.is_none() || code != Code::ImageNotCached) {
            let count = group.map(|side| side.iter().filter(|sample| sample.causes.contains(&code)).count());
            let row = MishapRow::new(Mishap::Cause, probe, count, group.map(<[_]>::len), z, threshold);
            // Causes come and go, so only a new and harmful one holds up a rollout until there are more starts.
            let is_suspect = row.finding == Finding::TooFew && count.before == 0 && code.degrades();
            rows.extend(
                (row.finding == Finding::Slower || is_suspect).then_some(MishapRow { cause: Some(code), ..row }),
            );
        }
        rows.extend(pull);
    }
    rows
}

/// A node pulls an image once, so more starts only water a pull down, while users will meet it on every node. So this
/// counts nodes. That they lack a new image is no matter of chance, however few they are.
fn every_node_pulls(probe: Option<&str>, group: Sides<&[&ComparedStart]>, threshold: f64) -> Option<MishapRow> {
    let warm = group.map(|side| Vec::from_iter(side.iter().copied().filter(|sample| sample.path.is_warm())));
    let old_images: BTreeSet<_> = group.before.iter().map(|sample| sample.image).collect();
    let with_new_image: Vec<_> = warm.after.iter().copied().filter(|it| !old_images.contains(&it.image)).collect();
    // One user's own image is no rollout.
    let is_new = with_new_image.len() * 2 >= warm.after.len();
    let firsts = Sides { before: &warm.before, after: if is_new { &with_new_image } else { &warm.after } }
        .map(|side| first_on_each_node(side));
    let nodes = firsts.as_ref().map(Vec::len);
    let pulled = firsts.map(|side| Vec::from_iter(side.into_iter().filter(|sample| has_pulled(sample))));
    let count = pulled.as_ref().map(Vec::len);
    let is_the_rule = match is_new {
        true => count.after * 2 >= nodes.after && count.before * 2 < nodes.before,
        // Under its old name only the pulls show that it is new, so it takes more of them.
        false => count.after == nodes.after && nodes.after > 1 && count.before == 0,
    };
    let times = Sides { before: &warm.before, after: &pulled.after };
    let times = Sorted::new(times.map(|side| side.iter().filter_map(|sample| sample.latency_ms)));
    let is_slower = median(times.values().after)? >= median(times.values().before)? * (1.0 + threshold);
    (is_the_rule && is_slower).then(|| MishapRow {
        finding: Finding::Slower,
        cause: Some(Code::ImageNotCached),
        ..MishapRow::new(Mishap::Pull, probe, count, nodes, z_for(1), threshold)
    })
}

/// With each image.
fn first_on_each_node<'a>(samples: &[&'a ComparedStart]) -> Vec<&'a ComparedStart> {
    let mut firsts = BTreeMap::new();
    for &sample in samples {
        let first = firsts.entry((sample.node, sample.image)).or_insert(sample);
        *first = std::cmp::min_by_key(*first, sample, |sample| (sample.at, !has_pulled(sample)));
    }
    firsts.into_values().collect()
}

fn has_pulled(sample: &ComparedStart) -> bool {
    sample.causes.contains(&Code::ImageNotCached)
}
