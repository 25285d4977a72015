//! The arithmetic of good and bad. With nothing counted every share is `None`, never 100% or NaN.

use serde::Serialize;

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct GoodCount {
    pub good: u64,
    pub total: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// The 95% Wilson score interval, which stays honest on few samples and at 100%. `samples` is above zero.
    pub fn wilson(share: f64, samples: f64) -> Self {
        let (p, n) = (share, samples);
        let centre = p + Z * Z / (2.0 * n);
        let spread = Z * (p * (1.0 - p) / n + Z * Z / (4.0 * n * n)).sqrt();
        let bound = |edge: f64| clean_up(edge / (1.0 + Z * Z / n));
        Self { low: bound(centre - spread).clamp(0.0, p), high: bound(centre + spread).clamp(p, 1.0) }
    }

    pub fn map(self, of: impl Fn(f64) -> f64) -> Self {
        Self { low: of(self.low), high: of(self.high) }
    }
}

impl GoodCount {
    pub fn add(&mut self, good: bool, times: u64) {
        self.good += if good { times } else { 0 };
        self.total += times;
    }

    pub fn bad(self) -> u64 {
        self.total - self.good
    }

    pub fn attainment(self) -> Option<f64> {
        share(self.good, self.total)
    }

    pub fn interval(self) -> Option<Interval> {
        Some(Interval::wilson(self.attainment()?, self.total as f64))
    }

    /// How many bad probes the objective allows among those counted.
    pub fn budget(self, objective: f64) -> f64 {
        clean_up(self.total as f64 * (1.0 - objective))
    }

    /// Whether these are so few that the budget could not hold one bad one. An objective of 1 has none to go by.
    pub fn is_too_few_for(self, objective: f64) -> bool {
        let (always_too_few, enough_without_a_budget) = (10, 100);
        let is_small =
            if objective < 1.0 { self.budget(objective) < 1.0 } else { self.total < enough_without_a_budget };
        self.total < always_too_few || is_small
    }

    /// 1 spends the budget exactly. An objective of 1 has no budget, so a bad probe gives it no rate.
    pub fn burn_rate(self, objective: f64) -> Option<f64> {
        let bad = share(self.bad(), self.total)?;
        Some(if self.bad() == 0 { 0.0 } else { clean_up(bad / (1.0 - objective)) }).filter(|rate| rate.is_finite())
    }

    /// The share of the budget that is left; negative once it is overspent.
    pub fn budget_left(self, objective: f64) -> Option<f64> {
        self.burn_rate(objective).map(|spent| clean_up(1.0 - spent))
    }
}

pub fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// Drops the noise that `1.0 - 0.99` leaves, and the sign of a zero.
fn clean_up(value: f64) -> f64 {
    (value * 1e9).round() / 1e9 + 0.0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// The roots of (p̂ - p)² = z²p(1 - p)/n, found by bisection in Python rather than by the closed form.
    #[test]
    fn intervals_match_values_worked_out_independently() {
        let cases = [
            (1, 1, 0.2065493, 1.0000000),
            (0, 20, 0.0000000, 0.1611252),
            (81, 263, 0.2552885, 0.3662096),
            (99, 100, 0.9455138, 0.9982326),
            (144, 144, 0.9740164, 1.0000000),
            (4290, 4320, 0.9901038, 0.9951312),
        ];
        for (good, total, low, high) in cases {
            let interval = GoodCount { good, total }.interval().unwrap();
            assert!((interval.low - low).abs() < 1e-6 && (interval.high - high).abs() < 1e-6, "{good}/{total}");
        }
    }

    #[test]
    fn the_budget_is_spent_exactly_at_the_objective() {
        let left = |good| GoodCount { good, total: 1_000 }.budget_left(0.99);
        assert_eq!([1_000, 996, 990, 975].map(left), [1.0, 0.6, 0.0, -1.5].map(Some));
        assert_eq!(GoodCount { good: 5, total: 6 }.burn_rate(0.99), Some(16.666_666_667));
    }

    #[test]
    fn nothing_counted_and_no_budget_give_no_number() {
        let none = GoodCount::default();
        assert_eq!((none.attainment(), none.interval(), none.budget_left(0.99)), (None, None, None));
        assert_eq!([2, 1].map(|good| GoodCount { good, total: 2 }.budget_left(1.0)), [Some(1.0), None]);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn an_interval_holds_its_share_mirrors_and_narrows(good in 0..5_000_u64, bad in 1..5_000_u64) {
            let tally = GoodCount { good, total: good + bad };
            let Interval { low, high } = tally.interval().unwrap();
            prop_assert!(0.0 <= low && (low..=high).contains(&tally.attainment().unwrap()) && high < 1.0);
            let mirrored = GoodCount { good: bad, ..tally }.interval().unwrap();
            prop_assert!((mirrored.high - (1.0 - low)).abs() < 1e-8);
            let more = GoodCount { good: good * 4, total: tally.total * 4 }.interval().unwrap();
            prop_assert!(more.high - more.low < high - low);
        }

        #[test]
        fn budget_is_left_exactly_while_the_objective_holds(total in 1..3_000_u64, bad in 0..60_u64, permille in 950..1_000_u64) {
            let tally = GoodCount { good: total.saturating_sub(bad), total };
            let (objective, holds) = (permille as f64 / 1_000.0, tally.good * 1_000 >= total * permille);
            prop_assert_eq!(tally.budget_left(objective).unwrap() >= 0.0, holds);
            prop_assert_eq!(tally.attainment().unwrap() >= objective, holds);
        }
    }
}
