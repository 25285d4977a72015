//! Parts the watched time into the earlier weeks that shape a plan, and the later ones that judge it.

use super::history::DemandHistory;
use super::time::{self, DAY, Ms, Stretch, WEEK};
use crate::text;

const LEAST_WATCHED: Ms = 14 * DAY;
/// Older demand says little about next month's.
const MOST_FITTED_WEEKS: Ms = 12;
const MOST_JUDGED_WEEKS: Ms = 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub fitted: Vec<Stretch>,
    pub judged: Vec<Stretch>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TooLittle {
    #[error("Advice needs 14 days of watched demand, a week to fit and a week to judge, and has {:.1} days.", time::hours(*.0) / 24.0)]
    Time(Ms),
    #[error(
        "Showing this objective takes {} in the earlier weeks, and as many in the later ones. They have {fitted} and \
         {judged}. Watch for longer, or lower --objective.",
        text::count(*needed, "start")
    )]
    Starts { needed: usize, fitted: usize, judged: usize },
}

impl Split {
    /// The last third is judged, in whole weeks so that each weekday has its say. Up to half, if it has too few starts.
    pub fn of(history: &DemandHistory, counted: &[Stretch], objective: f64) -> Result<Self, TooLittle> {
        let total = time::total(counted);
        if total < LEAST_WATCHED {
            return Err(TooLittle::Time(total));
        }
        let needed = starts_to_show(objective);
        let starts_in = |stretches: &[Stretch]| {
            history.starts().filter(|request| time::holding(stretches, request.start).is_some()).count()
        };
        let mut weeks = ((total / 3 + WEEK / 2) / WEEK).clamp(1, MOST_JUDGED_WEEKS);
        let mut most_fitted = MOST_FITTED_WEEKS;
        loop {
            let parted_at = time::start_of_last(counted, weeks * WEEK);
            let from = time::start_of_last(counted, (weeks + most_fitted) * WEEK);
            let split = Self {
                fitted: time::clipped(counted, &(from..parted_at)),
                judged: time::clipped(counted, &(parted_at..Ms::MAX)),
            };
            let (fitted, judged) = (starts_in(&split.fitted), starts_in(&split.judged));
            if judged < needed && (weeks + 1) * WEEK <= total / 2 {
                weeks += 1;
            } else if fitted < needed && (weeks + most_fitted) * WEEK < total {
                most_fitted *= 2;
            } else if fitted.min(judged) < needed {
                return Err(TooLittle::Starts { needed, fitted, judged });
            } else {
                return Ok(split);
            }
        }
    }
}

/// The rule of three: this many starts without a miss show the objective with 95% confidence.
fn starts_to_show(objective: f64) -> usize {
    (3.0 / (1.0 - objective.min(0.999))).round().max(30.0) as usize
}
