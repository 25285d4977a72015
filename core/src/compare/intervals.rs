//! Intervals for a change. None assumes that starts are normally distributed, since a few are always far slower.

use crate::slo::Interval;

use super::Sides;

/// How many standard errors wide each of `rows` intervals must be, for all to hold together 95% of the time.
pub fn z_for(rows: usize) -> f64 {
    // Bonferroni's share of the tail, and its quantile to within 0.0005: Abramowitz and Stegun, 26.2.23.
    let t = (-2.0 * (0.025 / rows.max(1) as f64).ln()).sqrt();
    t - (2.515_517 + t * (0.802_853 + t * 0.010_328)) / (1.0 + t * (1.432_788 + t * (0.189_269 + t * 0.001_308)))
}

/// Each side's values, least first.
pub struct Sorted(Sides<Vec<f64>>);

impl Sorted {
    pub fn new(values: Sides<impl Iterator<Item = f64>>) -> Self {
        Self(values.map(|values| {
            let mut values: Vec<f64> = values.collect();
            values.sort_by(f64::total_cmp);
            values
        }))
    }

    pub fn values(&self) -> Sides<&[f64]> {
        self.0.as_ref().map(Vec::as_slice)
    }

    pub fn medians(&self) -> Sides<Option<f64>> {
        self.values().map(median)
    }

    /// The Hodges-Lehmann estimate: the median of the differences between every after and every before.
    pub fn shift(&self) -> Option<f64> {
        let pairs = self.pairs();
        (pairs > 0).then(|| (self.difference(pairs.div_ceil(2)) + self.difference(pairs / 2 + 1)) / 2.0)
    }

    /// The shifts that a Mann-Whitney test would not reject. `None` if it could reject none.
    pub fn interval(&self, z: f64) -> Option<Interval> {
        let (pairs, values) = (self.pairs(), self.0.before.len() + self.0.after.len());
        let deviation = (pairs as f64 * (values + 1) as f64 / 12.0).sqrt();
        let rank = (pairs as f64 / 2.0 - z * deviation + 0.5) as usize;
        (rank > 0).then(|| Interval { low: self.difference(rank), high: self.difference(pairs + 1 - rank) })
    }

    fn pairs(&self) -> usize {
        self.0.before.len() * self.0.after.len()
    }

    /// The `rank`th least, from 1. It is found by bisection, since two months have millions of pairs.
    fn difference(&self, rank: usize) -> f64 {
        let Sides { before, after } = &self.0;
        // Both sides are in order, so one walk along them counts the pairs.
        let pairs_up_to = |limit: f64| {
            let (mut pairs, mut too_far) = (0, 0);
            for after in after {
                while too_far < before.len() && after - before[too_far] > limit {
                    too_far += 1;
                }
                pairs += before.len() - too_far;
            }
            pairs
        };
        let (mut low, mut high) = (after[0] - before[before.len() - 1], after[after.len() - 1] - before[0]);
        for _ in 0..48 {
            let middle = low.midpoint(high);
            *(if pairs_up_to(middle) >= rank { &mut high } else { &mut low }) = middle;
        }
        rounded(high, 6)
    }
}

pub fn median(sorted: &[f64]) -> Option<f64> {
    Some((sorted.get(sorted.len() / 2)? + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// Fisher's exact test: how often this many of the `marked` starts or more would be after, if the side did not matter.
pub fn chance_of_at_least(marked: Sides<usize>, starts: Sides<usize>) -> f64 {
    let drawn = marked.before + marked.after;
    let (least, most) = (drawn.saturating_sub(starts.before), drawn.min(starts.after));
    // The hypergeometric weights, each from the one before it. As logarithms, since they overflow.
    let mut weights = vec![0.0];
    for after in least..most {
        let more = (starts.after - after) as f64 * (drawn - after) as f64;
        let fewer = (after + 1) as f64 * (starts.before + after + 1 - drawn) as f64;
        weights.push(weights[after - least] + (more / fewer).ln());
    }
    let largest = weights.iter().copied().fold(0.0, f64::max);
    let sum = |weights: &[f64]| weights.iter().map(|weight| (weight - largest).exp()).sum::<f64>();
    sum(&weights[marked.after - least..]) / sum(&weights)
}

/// Newcombe's interval for the difference of two shares, each given with its number of samples.
pub fn of_shares(shares: Sides<(f64, usize)>, z: f64) -> Interval {
    // A Wilson interval depends on z only through z² ÷ samples.
    let scale = (z_for(1) / z).powi(2);
    let Sides { before, after } = shares.map(|(share, samples)| {
        let Interval { low, high } = Interval::wilson(share, samples as f64 * scale);
        (share - low, high - share)
    });
    let change = shares.after.0 - shares.before.0;
    Interval { low: rounded(change - after.0.hypot(before.1), 4), high: rounded(change + after.1.hypot(before.0), 4) }
}

/// Without the sign of a zero.
pub fn rounded(value: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    (value * scale).round() / scale + 0.0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sorted(before: &[u16], after: &[u16]) -> Sorted {
        Sorted::new(Sides { before, after }.map(|values| values.iter().copied().map(f64::from)))
    }

    #[test]
    fn quantiles_and_newcombes_interval_are_the_published_ones() {
        for (rows, z) in [(1, 1.960), (2, 2.241), (5, 2.576), (25, 3.090)] {
            assert!((z_for(rows) - z).abs() < 1e-3, "{rows}");
        }
        // The first example of Newcombe (1998): 56/70 against 48/80.
        let interval = of_shares(Sides { before: (0.6, 80), after: (0.8, 70) }, z_for(1));
        assert_eq!(interval, Interval { low: 0.0524, high: 0.3339 });
    }

    #[test]
    fn the_lady_tasting_tea_has_fishers_chances() {
        let chance = |after| chance_of_at_least(Sides { before: 4 - after, after }, Sides { before: 4, after: 4 });
        assert_eq!([4, 3, 0].map(|right| rounded(chance(right) * 70.0, 6)), [1.0, 17.0, 70.0]);
    }

    #[test]
    fn three_a_side_have_no_interval() {
        assert_eq!(sorted(&[1, 2, 3], &[7, 8, 9]).interval(z_for(1)), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        /// For ten a side, Mann-Whitney's tables give 23 as the critical value.
        #[test]
        fn the_shift_and_its_interval_are_those_of_all_the_pairs(before in any::<[u16; 10]>(), after in any::<[u16; 10]>()) {
            let mut pairs: Vec<_> = after.iter().flat_map(|a| before.map(|b| f64::from(*a) - f64::from(b))).collect();
            pairs.sort_by(f64::total_cmp);
            let sorted = sorted(&before, &after);
            prop_assert_eq!(sorted.shift(), Some((pairs[49] + pairs[50]) / 2.0));
            prop_assert_eq!(sorted.interval(z_for(1)), Some(Interval { low: pairs[23], high: pairs[76] }));
        }
    }
}
