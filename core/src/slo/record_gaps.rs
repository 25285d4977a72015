//! The times of which a journal lacks results: nothing was recording users' starts, or the disk took nothing.

use serde::Serialize;

use super::ReportTerms;
use super::facts::{RecordFacts, named};
use super::period::{Period, Second};

/// A quiet watcher notes each minute that it still looks.
const NOTED_WITHIN: Second = 90;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RecordGap {
    pub cluster: Option<String>,
    #[serde(flatten)]
    pub period: Period,
    /// `None` if nobody can say how many.
    pub lost_results: Option<u64>,
}

/// One cluster's, over the period since it was first watched.
#[derive(Debug, Default)]
pub(super) struct RecordCoverage {
    pub gaps: Vec<RecordGap>,
    /// Of the time. `None` if the source does not say when it watched.
    pub share: Option<f64>,
}

impl RecordCoverage {
    pub fn new(cluster: &str, facts: &RecordFacts, terms: &ReportTerms) -> Self {
        let gap = |period, lost_results| RecordGap { cluster: named(cluster), period, lost_results };
        let first = facts.watched.iter().map(|span| span.from).min();
        let last = facts.watched.iter().map(|span| span.to).max().unwrap_or_default();
        let to = if terms.now - last <= NOTED_WITHIN { terms.end().min(last) } else { terms.end() };
        let owed = first.map(|first| Period { from: first.max(terms.period.from), to });
        let owed = without(Vec::from_iter(owed), &terms.excluded);

        let unwatched = without(owed.clone(), &facts.watched);
        let mut gaps: Vec<_> = unwatched.into_iter().map(|period| gap(period, None)).collect();
        for &(period, results) in &facts.lost {
            let period = Period { from: period.from.max(terms.period.from), to: period.to.min(terms.period.to) };
            if !without(vec![period], &terms.excluded).is_empty() {
                gaps.push(gap(period, Some(results)));
            }
        }
        gaps.sort_by_key(|gap| gap.period.from);
        let recorded = without(owed.clone(), &Vec::from_iter(gaps.iter().map(|gap| gap.period)));
        let seconds = |periods: &[Period]| periods.iter().map(|period| period.length() as f64).sum::<f64>();
        Self { gaps, share: (!owed.is_empty()).then(|| seconds(&recorded) / seconds(&owed)) }
    }

    /// Whether so little is missing that an objective may be called met.
    pub fn is_enough(&self, terms: &ReportTerms) -> bool {
        self.share.map_or(self.gaps.is_empty(), |share| share >= terms.min_coverage)
    }

    pub fn lost_results(&self) -> u64 {
        self.gaps.iter().filter_map(|gap| gap.lost_results).fold(0, u64::saturating_add)
    }
}

/// What is left of `periods` outside the `holes`.
fn without(periods: Vec<Period>, holes: &[Period]) -> Vec<Period> {
    let [periods, holes] = [periods.as_slice(), holes].map(|all| Vec::from_iter(all.iter().map(|it| it.from..it.to)));
    crate::stretches::without(&periods, &holes)
        .into_iter()
        .map(|left| Period { from: left.start, to: left.end })
        .collect()
}
