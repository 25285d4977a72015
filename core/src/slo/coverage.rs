//! How much of what should have been measured was, and where the gaps are.

use serde::Serialize;

use super::ReportTerms;
use super::facts::{CountsAs, SlotOutcome};
use super::period::{Period, Second};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    pub covered: u64,
    pub expected: u64,
    pub gaps: Vec<Gap>,
}

/// Probes in a row that gave no counted result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Gap {
    #[serde(flatten)]
    pub period: Period,
    /// Left no result at all.
    pub missing: u64,
    /// Skipped or inconclusive.
    pub not_counted: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum SlotState {
    Missing,
    NotCounted,
    Covered,
    Paused,
}

impl SlotState {
    fn of(outcome: &SlotOutcome) -> Self {
        match outcome.counts_as {
            CountsAs::Good | CountsAs::Bad => Self::Covered,
            CountsAs::Busy | CountsAs::Unmeasured => Self::NotCounted,
            CountsAs::Paused => Self::Paused,
        }
    }
}

impl Coverage {
    /// Against a schedule's `slots` in the period. A slot younger than `patience` may yet get its result.
    pub fn of_schedule(slots: &[Second], outcomes: &[SlotOutcome], patience: Second, terms: &ReportTerms) -> Self {
        let mut states = vec![SlotState::Missing; slots.len()];
        for state in [SlotState::Covered, SlotState::NotCounted, SlotState::Paused] {
            for outcome in outcomes.iter().filter(|outcome| SlotState::of(outcome) == state) {
                let began = outcome.at - Second::from(outcome.took);
                if began >= terms.period.to {
                    continue;
                }
                // A result belongs to the last slot before it began. Those that share an outcome may each have their own.
                let within = slots.partition_point(|slot| *slot < began)
                    ..slots.partition_point(|slot| *slot <= began + Second::from(outcome.spread));
                let before = within.start.checked_sub(1).filter(|_| slots.get(within.start) != Some(&began));
                let mut left = outcome.times;
                for index in within.chain(before) {
                    if left > 0 && states[index] == SlotState::Missing {
                        states[index] = state;
                        left -= 1;
                    }
                }
            }
        }
        let is_due = |(slot, state): &(Second, SlotState)| *state != SlotState::Missing || slot + patience <= terms.now;
        Self::of(slots.iter().copied().zip(states).filter(is_due).map(|(slot, state)| (slot, state, 1)), terms)
    }

    /// Without a schedule, only the results themselves show what was tried. Any of the `lost` may have been one.
    pub fn of_results(outcomes: &[SlotOutcome], lost: u64, terms: &ReportTerms) -> Self {
        let slots = outcomes.iter().map(|outcome| (outcome.at, SlotState::of(outcome), outcome.times.into()));
        let coverage = Self::of(slots, terms);
        Self { expected: coverage.expected.saturating_add(lost), ..coverage }
    }

    fn of(slots: impl Iterator<Item = (Second, SlotState, u64)>, terms: &ReportTerms) -> Self {
        let mut coverage = Self::default();
        let mut open: Option<Gap> = None;
        for (at, state, times) in slots.filter(|(at, ..)| terms.period.contains(*at)) {
            let is_expected = terms.counts(terms.period, at) && state != SlotState::Paused;
            coverage.expected += if is_expected { times } else { 0 };
            if is_expected && state != SlotState::Covered {
                let period = Period { from: at, to: terms.end().max(at) };
                let gap = open.get_or_insert(Gap { period, missing: 0, not_counted: 0 });
                *(if state == SlotState::Missing { &mut gap.missing } else { &mut gap.not_counted }) += times;
            } else {
                coverage.covered += if is_expected { times } else { 0 };
                coverage.gaps.extend(open.take().map(|gap| Gap { period: Period { to: at, ..gap.period }, ..gap }));
            }
        }
        coverage.gaps.extend(open);
        coverage
    }
}
