//! How many placeholders each hour of the week needs, and the plan that has them ready by then.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use jiff::civil::{Time, Weekday};
use jiff::tz::TimeZone;

use crate::pool::plan::{Plan, Term, When, Window, skipped_on};
use crate::sizing::calendar::HOURS_A_WEEK;
use crate::sizing::time::{Ms, QUARTER};
use crate::sizing::trial::{Counts, Tally};

const QUARTERS_A_DAY: usize = 24 * 4;
const QUARTERS: usize = 7 * QUARTERS_A_DAY;
/// The hours outside the windows must be at most this busy, against those inside.
const QUIETER: f64 = 0.7;

/// From Monday at midnight.
#[derive(Clone, Debug, PartialEq)]
pub struct Week(pub [usize; HOURS_A_WEEK]);

impl Week {
    fn least(&self) -> usize {
        self.0.iter().copied().min().unwrap_or(0)
    }

    /// Under even demand a plan could only save by failing some hours' users on purpose.
    pub fn follows_demand(&self, demand: &Tally) -> bool {
        let least = self.least();
        let rate = |is_raised: bool| {
            let mut sum = Counts::default();
            for (&count, &hour) in self.0.iter().zip(&demand.by_hour_of_week) {
                if (count > least) == is_raised {
                    sum += hour;
                }
            }
            (sum.length > 0).then(|| sum.starts as f64 / sum.length as f64)
        };
        rate(false).zip(rate(true)).is_some_and(|(outside, inside)| outside <= inside * QUIETER)
    }

    /// Each rise comes `lead` early.
    pub fn to_plan(&self, lead: Ms, zone: &TimeZone) -> Plan {
        let needed_soon = |quarter| (quarter..=quarter + quarters(lead)).map(|soon| self.0[soon % QUARTERS / 4]).max();
        let counts: Vec<usize> = (0..QUARTERS).filter_map(needed_soon).collect();
        let least = self.least();

        let mut days_of: BTreeMap<(Time, Time, usize), Vec<Weekday>> = BTreeMap::new();
        for (first, length) in runs(&counts).filter(|&(first, _)| counts[first] > least) {
            for (from, to) in pieces(first, length) {
                days_of.entry((time_of(from), time_of(to), counts[first])).or_default().push(day_of(from));
            }
        }
        let windows = days_of.into_iter().map(|((from, to, placeholders), days)| Window {
            name: None,
            when: When::Weekly(days.into_iter().collect(), Term::default()),
            from,
            to,
            placeholders,
        });
        Plan { windows: windows.collect(), ..Plan::fixed(zone.clone(), least) }
    }
}

/// Whether a plan can change its size this much before this hour, on every day of the year.
pub fn can_change_at(hour: usize, early: Ms, zone: &TimeZone) -> bool {
    let time = time_of(hour * 4 + QUARTERS - quarters(early));
    Weekday::Monday.cycle_forward().take(7).all(|day| skipped_on(zone, day, time).is_none())
}

fn quarters(lead: Ms) -> usize {
    usize::try_from(lead / QUARTER).unwrap_or(0).min(QUARTERS_A_DAY)
}

/// The first quarter and the length of each run of one count. The last may go on into Monday.
fn runs(counts: &[usize]) -> impl Iterator<Item = (usize, usize)> {
    let firsts = (0..QUARTERS).filter(|&quarter| counts[quarter] != counts[(quarter + QUARTERS - 1) % QUARTERS]);
    firsts.map(|first| {
        (first, (0..QUARTERS).take_while(|past| counts[(first + past) % QUARTERS] == counts[first]).count())
    })
}

/// A window is shorter than a day, or is one whole date. So a longer run is cut at each midnight.
fn pieces(first: usize, length: usize) -> Vec<(usize, usize)> {
    let is_cut = |quarter: &usize| length >= QUARTERS_A_DAY && quarter.is_multiple_of(QUARTERS_A_DAY);
    let cuts = (first + 1..first + length).filter(is_cut);
    let edges: Vec<usize> = [first].into_iter().chain(cuts).chain([first + length]).collect();
    edges.iter().copied().zip(edges.iter().copied().skip(1)).collect()
}

fn time_of(quarter: usize) -> Time {
    Time::midnight().wrapping_add(SignedDuration::from_mins((quarter % QUARTERS_A_DAY * 15) as i64))
}

fn day_of(quarter: usize) -> Weekday {
    Weekday::Monday.wrapping_add((quarter / QUARTERS_A_DAY) as i64)
}
