//! Guesses good weekly windows without replaying them.
//!
//! The replays of the fixed pools say what each size costs and misses in each hour of the week, so a plan's figures
//! are roughly a sum over its hours. Fitting every hour by itself would fit the noise. A draft therefore has one or
//! two windows, which several days share, unless the demand is a timetable of classes.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;

use super::week::{self, Week};
use crate::sizing::calendar::HOURS_A_WEEK;
use crate::sizing::time::{self, Ms};
use crate::sizing::trial::Tally;

const WORKING_DAYS: &[usize] = &[0, 1, 2, 3, 4];
const EVERY_DAY: &[usize] = &[0, 1, 2, 3, 4, 5, 6];
/// The days that a window may have on any demand, from Monday as 0.
const DAYS: [&[usize]; 11] =
    [WORKING_DAYS, EVERY_DAY, &[5, 6], &[6, 0, 1, 2, 3], &[0], &[1], &[2], &[3], &[4], &[5], &[6]];
/// Days other than the first two must have this many times the starts of any other day in those hours. Else the
/// window would serve Monday's users and fail Tuesday's, only because the objective has slack.
const STANDS_OUT: f64 = 1.5;
/// Any other days share a window if in some hour each has this many starts, and this many times those of the rest.
const CLASS_STARTS: usize = 20;
const CLASS_FACTOR: usize = 4;
/// A timetable has classes at no more than this many hours of the day.
const CLASS_HOURS: usize = 6;
const LONGEST_WINDOW: usize = 22;
/// How finely the range of slow starts is cut. Each part keeps its cheapest draft.
const PARTS: usize = 20;

/// Node-hours and slow starts.
#[derive(Clone, Copy, Default)]
struct Expected {
    hours: f64,
    slow: f64,
}

/// What a fixed pool did in each hour of the week.
struct Level {
    count: usize,
    by_hour: Vec<Expected>,
}

#[derive(Clone)]
struct WeekDraft {
    /// A place in `levels` for each hour of the week.
    levels: [usize; HOURS_A_WEEK],
    expected: Expected,
}

impl WeekDraft {
    fn raised(&self, level: usize, days: &[usize], from: usize, to: usize) -> [usize; HOURS_A_WEEK] {
        let mut levels = self.levels;
        for hour in days.iter().flat_map(|&day| (from..to).map(move |hour| of_week(day, hour))) {
            levels[hour] = levels[hour].max(level);
        }
        levels
    }
}

pub struct WeekDrafter {
    /// The smallest first.
    levels: Vec<Level>,
    /// The days that a window may have.
    days: Vec<Vec<usize>>,
    /// The starts before each hour, over a week and a day more.
    starts_before: Vec<usize>,
    can_rise_at: Vec<bool>,
    can_fall_at: Vec<bool>,
}

impl WeekDrafter {
    pub fn new<'a>(
        none: &'a Tally,
        fixed: impl Iterator<Item = (usize, &'a Tally)>,
        lead: Ms,
        zone: &TimeZone,
    ) -> Self {
        let starts_at = |hour: usize| (0..7).map(move |day| none.by_hour_of_week[of_week(day, hour % 24)].starts);
        let can_change = |early| (0..24).map(|hour| week::can_change_at(hour, early, zone)).collect();
        let (can_rise_at, can_fall_at): (Vec<bool>, Vec<bool>) = (can_change(lead), can_change(0));
        // Nothing is expected at an hour of the day that nobody ever came at, unless a window has to begin there.
        let open = |hour: usize| f64::from(starts_at(hour).any(|starts| starts > 0) || !can_rise_at[(hour + 1) % 24]);
        let level = |(count, tally): (usize, &Tally)| {
            let slow = |hour: usize| tally.by_hour_of_week[hour % HOURS_A_WEEK].slow as f64;
            let expected = |hour: usize| {
                // Blurred, since people do not come at the same minute each week.
                let from = |other: usize| (slow(other) * open(hour) - slow(hour) * open(other)) / 6.0;
                let slow = slow(hour) + from(hour + HOURS_A_WEEK - 1) + from(hour + 1);
                Expected { hours: time::hours(tally.by_hour_of_week[hour].node_time), slow }
            };
            Level { count, by_hour: (0..HOURS_A_WEEK).map(expected).collect() }
        };
        let mut starts_before = vec![0];
        for (hour, counts) in none.by_hour_of_week.iter().cycle().take(HOURS_A_WEEK + 24).enumerate() {
            starts_before.push(starts_before[hour] + counts.starts);
        }
        let levels = [(0, none)].into_iter().chain(fixed).map(level).collect();
        let mut days = DAYS.map(<[usize]>::to_vec).to_vec();
        for class in (0..24).filter_map(|hour| class_days(starts_at(hour))) {
            if !days.contains(&class) {
                days.push(class);
            }
        }
        Self { levels, days, starts_before, can_rise_at, can_fall_at }
    }

    /// Those of one window and those of two that are expected to have at most `allowed` slow starts.
    /// Each list runs from the thriftiest to the most careful.
    pub fn drafts(&self, allowed: f64) -> [Vec<Week>; 2] {
        let flat: Vec<WeekDraft> = (0..self.levels.len()).map(|level| self.flat(level)).collect();
        let one = self.cheapest_raised(&flat, allowed);
        // A first window that is not enough by itself may be with a second.
        let without_a_pool = flat.first().map_or(0.0, |none| none.expected.slow);
        let firsts = [self.cheapest_raised(&flat, without_a_pool.min(allowed * 4.0)), one.clone()].concat();
        let two = self.cheapest_raised(&firsts, allowed);
        let week = |draft: WeekDraft| Week(draft.levels.map(|level| self.levels[level].count));
        [one, two].map(|drafts| drafts.into_iter().map(week).collect())
    }

    /// Where all but the `allowed` slow starts are in a few crowded hours: just those hours, at the sizes that will do.
    pub fn timetables(&self, none: &Tally, allowed: f64) -> Vec<Week> {
        let slow = |hour: usize| none.by_hour_of_week[hour].slow;
        let (classes, others): (Vec<usize>, Vec<usize>) =
            (0..HOURS_A_WEEK).partition(|&hour| slow(hour) >= CLASS_STARTS);
        let times: BTreeSet<usize> = classes.iter().map(|hour| hour % 24).collect();
        let is_timetable = times.len() <= CLASS_HOURS
            && times.iter().all(|&hour| self.can_rise_at[hour] && self.can_fall_at[(hour + 1) % 24])
            && others.into_iter().map(slow).sum::<usize>() as f64 <= allowed;
        let enough = (1..self.levels.len()).filter(|&level| is_timetable && self.flat(level).expected.slow <= allowed);
        let week = |level: usize| {
            Week(std::array::from_fn(|hour| if classes.contains(&hour) { self.levels[level].count } else { 0 }))
        };
        enough.take(2).map(week).collect()
    }

    fn flat(&self, level: usize) -> WeekDraft {
        let sum = |part: fn(&Expected) -> f64| self.levels[level].by_hour.iter().map(part).sum();
        let expected = Expected { hours: sum(|hour| hour.hours), slow: sum(|hour| hour.slow) };
        WeekDraft { levels: [level; HOURS_A_WEEK], expected }
    }

    /// Adds every possible window to each of the `bases`, and keeps those that nothing beats in both cost and speed.
    fn cheapest_raised(&self, bases: &[WeekDraft], allowed: f64) -> Vec<WeekDraft> {
        let mut cheapest: Vec<Option<WeekDraft>> = vec![None; PARTS + 1];
        for base in bases {
            for (level, days) in
                (1..self.levels.len()).flat_map(|level| self.days.iter().map(move |days| (level, days)))
            {
                self.each_window(base, level, days, |from, to, change| {
                    if !is_plain(days) && !self.stands_out(days, from, to) {
                        return;
                    }
                    let expected =
                        Expected { hours: base.expected.hours + change.hours, slow: base.expected.slow + change.slow };
                    let part = (expected.slow / allowed * PARTS as f64).ceil() as usize;
                    let Some(kept) = cheapest.get_mut(part) else { return };
                    if change.slow < 0.0 && kept.as_ref().is_none_or(|kept| expected.hours < kept.expected.hours) {
                        *kept = Some(WeekDraft { levels: base.raised(level, days, from, to), expected });
                    }
                });
            }
        }
        let mut unbeaten: Vec<WeekDraft> = Vec::new();
        for draft in cheapest.into_iter().flatten() {
            if unbeaten.last().is_none_or(|faster| draft.expected.hours < faster.expected.hours) {
                unbeaten.push(draft);
            }
        }
        unbeaten.reverse();
        unbeaten
    }

    fn stands_out(&self, days: &[usize], from: usize, to: usize) -> bool {
        let starts = |day: usize| (self.starts_before[day * 24 + to] - self.starts_before[day * 24 + from]) as f64;
        let ours = days.iter().copied().map(starts).sum::<f64>() / days.len() as f64;
        (0..7).filter(|day| !days.contains(day)).all(|other| ours >= starts(other) * STANDS_OUT)
    }

    /// Hands over each run of hours that begins on these days, with what raising it to `level` would change.
    fn each_window(
        &self,
        base: &WeekDraft,
        level: usize,
        days: &[usize],
        mut take: impl FnMut(usize, usize, Expected),
    ) {
        let change_at = |hour: usize| {
            let mut change = Expected::default();
            for hour in days.iter().map(|&day| of_week(day, hour)) {
                let before = self.levels[base.levels[hour]].by_hour[hour];
                let after = self.levels[base.levels[hour].max(level)].by_hour[hour];
                // A larger pool that cost less in some hour was only lucky.
                change.hours += (after.hours - before.hours).max(0.0);
                change.slow += after.slow - before.slow;
            }
            change
        };
        let changes: [Expected; 48] = std::array::from_fn(change_at);
        for from in (0..24).filter(|&from| self.can_rise_at[from] && changes[from].slow < 0.0) {
            let mut sum = Expected::default();
            for to in from + 1..=from + LONGEST_WINDOW {
                sum.hours += changes[to - 1].hours;
                sum.slow += changes[to - 1].slow;
                if self.can_fall_at[to % 24] {
                    take(from, to, sum);
                }
            }
        }
    }
}

/// The days that are far busier than the others, as Tuesday and Thursday are at the hour of a class.
fn class_days(starts_by_day: impl Iterator<Item = usize>) -> Option<Vec<usize>> {
    let mut ranked: Vec<(usize, usize)> = starts_by_day.zip(0..).collect();
    ranked.sort_unstable();
    let quiet = ranked.windows(2).position(|pair| pair[1].0 >= CLASS_STARTS.max(pair[0].0 * CLASS_FACTOR))? + 1;
    let mut days: Vec<usize> = ranked[quiet..].iter().map(|&(_, day)| day).collect();
    days.sort_unstable();
    Some(days)
}

fn is_plain(days: &[usize]) -> bool {
    days == WORKING_DAYS || days == EVERY_DAY
}

fn of_week(day: usize, hour: usize) -> usize {
    (day * 24 + hour) % HOURS_A_WEEK
}
