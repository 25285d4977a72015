//! Arithmetic on stretches of time, in any one unit.

use std::ops::Range;

pub type Stretch = Range<i64>;

/// In order and apart, with the empty ones dropped.
pub fn merged(stretches: impl IntoIterator<Item = Stretch>) -> Vec<Stretch> {
    let mut sorted: Vec<Stretch> = stretches.into_iter().filter(|stretch| !stretch.is_empty()).collect();
    sorted.sort_by_key(|stretch| stretch.start);
    let mut apart: Vec<Stretch> = Vec::new();
    for stretch in sorted {
        match apart.last_mut() {
            Some(last) if stretch.start <= last.end => last.end = last.end.max(stretch.end),
            _ => apart.push(stretch),
        }
    }
    apart
}

pub fn clipped(stretches: &[Stretch], bounds: &Stretch) -> Vec<Stretch> {
    merged(stretches.iter().map(|stretch| stretch.start.max(bounds.start)..stretch.end.min(bounds.end)))
}

pub fn without(stretches: &[Stretch], holes: &[Stretch]) -> Vec<Stretch> {
    let holes = merged(holes.iter().cloned());
    stretches.iter().flat_map(|stretch| outside(stretch.clone(), &holes)).collect()
}

/// The `holes` are in order and apart.
fn outside(Stretch { mut start, end }: Stretch, holes: &[Stretch]) -> Vec<Stretch> {
    let mut left = Vec::new();
    for hole in holes[holes.partition_point(|hole| hole.end <= start)..].iter().take_while(|hole| hole.start < end) {
        left.push(start..hole.start);
        start = hole.end;
    }
    left.push(start..end);
    left.retain(|stretch| !stretch.is_empty());
    left
}

/// Adds it to `covered`, which stays in order and apart. Returns its parts that were not there yet.
pub fn cover(covered: &mut Vec<Stretch>, stretch: Stretch) -> Vec<Stretch> {
    let new = outside(stretch.clone(), covered);
    if !new.is_empty() {
        let first = covered.partition_point(|other| other.end < stretch.start);
        let touched = first..covered.partition_point(|other| other.start <= stretch.end);
        let joined = merged(covered[touched.clone()].iter().cloned().chain([stretch]));
        covered.splice(touched, joined);
    }
    new
}

pub fn total(stretches: &[Stretch]) -> i64 {
    stretches.iter().map(|stretch| stretch.end - stretch.start).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn each_moment_is_new_once_and_what_is_left_is_the_rest(pairs in prop::collection::vec((0..50_i64, 0..50_i64), 0..12)) {
            let stretches = Vec::from_iter(pairs.into_iter().map(|(start, end)| start..end));
            let mut covered = Vec::new();
            let new: i64 = stretches.iter().map(|stretch| total(&cover(&mut covered, stretch.clone()))).sum();
            let held = (0..50).filter(|at| stretches.iter().any(|stretch| stretch.contains(at))).count() as i64;
            prop_assert_eq!((new, total(&without(std::slice::from_ref(&(0..50)), &stretches))), (held, 50 - held));
            prop_assert_eq!(covered, merged(stretches));
        }
    }
}
