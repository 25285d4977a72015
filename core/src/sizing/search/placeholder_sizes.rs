//! The sizes of placeholder that a search tries.
//!
//! A small one only keeps a node alive, however full. A large one promises room, and is evicted to give it.

use crate::sizing::dimensions::{Dimensions, GIB};

/// Sizes that differ by less of a node than this do much the same.
const ALIKE: f64 = 0.1;

/// `first`, room for nearly any one of the `spaces`, half a node and a whole one.
pub fn worth_trying(first: Dimensions, node: Dimensions, mut spaces: Vec<Dimensions>) -> Vec<Dimensions> {
    spaces.sort_by(|a, b| a.share_of(node).total_cmp(&b.share_of(node)));
    let large = spaces.get(spaces.len() * 95 / 100).map(|large| large.in_whole_units().within(node));
    let mut sizes = vec![first];
    for size in large.into_iter().chain([0.5, 1.0].map(|share| part_of(node, share, first, &spaces))) {
        if sizes.iter().all(|known| (known.share_of(node) - size.share_of(node)).abs() > ALIKE) {
            sizes.push(size);
        }
    }
    sizes
}

/// In whole units, of what the Spaces ask for. It never takes the last of the CPU or memory: a DaemonSet may grow.
fn part_of(node: Dimensions, share: f64, least: Dimensions, spaces: &[Dimensions]) -> Dimensions {
    let part = |of: fn(&Dimensions) -> i64, unit: i64, spared: i64| {
        let amount = ((of(&node) - spared) as f64 * share) as i64 / unit * unit;
        of(&least).max(if spaces.iter().any(|space| of(space) > 0) { amount } else { 0 })
    };
    let asked = node.extended.filter(|name| spaces.iter().any(|space| space.extended.get(name) > 0));
    let devices = asked.filter(|name| name.contains('/'));
    Dimensions {
        extended: devices.combine(least.extended, |all, least| least.max((all as f64 * share) as i64 / 1_000 * 1_000)),
        millicpus: part(|size| size.millicpus, 1_000, 1),
        bytes: part(|size| size.bytes, GIB, 1),
        milligpus: part(|size| size.milligpus, 1_000, 0),
        pods: 1,
    }
}
