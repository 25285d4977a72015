//! Replays pools over one stretch of demand, and counts what each did.

use std::ops::AddAssign;

use jiff::tz::TimeZone;

use super::calendar::{Calendar, HOURS_A_WEEK, Hour};
use super::history::SpaceRequest;
use super::model::{Model, Pool};
use super::sessions::SortedSessions;
use super::simulator::{self, Placed, Replay, ReplayOutcome};
use super::time::{self, MINUTE, Ms, Stretch};
use crate::slo::Interval;

/// Starts this close together share their luck.
const ONE_OCCASION: Ms = 5 * MINUTE;
/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub starts: usize,
    pub warm: usize,
    /// Those that took longer than the target.
    pub slow: usize,
    pub waited: Ms,
    pub node_time: Ms,
    /// The time that these counts are of.
    pub length: Ms,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.starts += other.starts;
        self.warm += other.warm;
        self.slow += other.slow;
        self.waited += other.waited;
        self.node_time += other.node_time;
        self.length += other.length;
    }
}

impl Counts {
    pub fn share(&self) -> Option<f64> {
        (self.starts > 0).then(|| (self.starts - self.slow) as f64 / self.starts as f64)
    }

    pub fn meets(&self, objective: f64) -> bool {
        self.share().is_some_and(|share| share >= objective)
    }
}

/// What one pool did.
#[derive(Clone, Debug)]
pub struct Tally {
    pub total: Counts,
    pub by_hour_of_week: Vec<Counts>,
    by_day: Vec<Counts>,
    occasions: usize,
}

impl Tally {
    /// Slow starts come in clumps, so days are the samples: their scatter says how many independent starts these are
    /// worth (Kish's effective sample size). Without a slow start there is no scatter, and occasions stand in.
    pub fn share_interval(&self) -> Option<Interval> {
        let share = self.total.share()?;
        let excess = self.by_day.iter().map(|day| day.slow as f64 - (1.0 - share) * day.starts as f64);
        let variance = variance_of_sum(excess)? / (self.total.starts as f64).powi(2);
        let worth = if variance > 0.0 { share * (1.0 - share) / variance } else { f64::INFINITY };
        Some(Interval::wilson(share, worth.min(self.occasions as f64)))
    }

    pub fn node_hours_interval(&self) -> Option<Interval> {
        let total = time::hours(self.total.node_time);
        let usual = |day: &Counts| total * day.length as f64 / self.total.length as f64;
        let excess = self.by_day.iter().map(|day| time::hours(day.node_time) - usual(day));
        let spread = Z * variance_of_sum(excess)?.sqrt();
        Some(Interval { low: (total - spread).max(0.0), high: total + spread })
    }
}

/// Of samples whose mean is zero. `None` for too few days to tell.
fn variance_of_sum(samples: impl ExactSizeIterator<Item = f64>) -> Option<f64> {
    const FEWEST_DAYS: usize = 5;
    let count = Some(samples.len()).filter(|&count| count >= FEWEST_DAYS)? as f64;
    Some(samples.map(|sample| sample * sample).sum::<f64>() * count / (count - 1.0))
}

pub struct Trial<'a> {
    pub model: &'a Model,
    pub within: Ms,
    pub calendar: Calendar,
    /// Starts beyond those of the load that a quota holds back. No pool makes them fast.
    pub held_back: usize,
    load: SortedSessions,
    /// The starts that count, each with its hour in the calendar.
    counted: Vec<(usize, usize)>,
    occasions: usize,
}

impl<'a> Trial<'a> {
    /// The replay begins `run_up` before the time that is `counted`, and goes through its gaps.
    pub fn new(requests: &[SpaceRequest], counted: &[Stretch], run_up: Ms, terms: (&'a Model, Ms, &TimeZone)) -> Self {
        let (model, within, zone) = terms;
        let during = counted.first().zip(counted.last()).map_or(0..0, |(first, last)| first.start - run_up..last.end);
        let (load, calendar) = (SortedSessions::new(requests, during), Calendar::new(counted, zone));
        let starts = load.requests.iter().enumerate().filter(|(_, request)| !request.already_running);
        let counted: Vec<_> =
            starts.filter_map(|(index, request)| Some((index, calendar.hour_of(request.start)?))).collect();
        let occasion = |&(index, _): &(usize, usize)| load.requests[index].start.div_euclid(ONE_OCCASION);
        let occasions = counted.chunk_by(|a, b| occasion(a) == occasion(b)).count();
        Self { model, within, calendar, held_back: 0, load, counted, occasions }
    }

    pub fn during(&self) -> &Stretch {
        &self.load.during
    }

    pub fn starts(&self) -> impl ExactSizeIterator<Item = &SpaceRequest> {
        self.counted.iter().map(|&(index, _)| &self.load.requests[index])
    }

    /// What became of each start that counts.
    pub fn outcomes(&self, pool: &Pool) -> Vec<(&SpaceRequest, ReplayOutcome)> {
        let replay = simulator::replay(&self.load, self.model, pool);
        self.counted.iter().map(|&(index, _)| (&self.load.requests[index], replay.outcomes[index])).collect()
    }

    pub fn run(&self, pool: &Pool) -> Tally {
        let mut tally = Tally {
            total: Counts { starts: self.held_back, slow: self.held_back, ..Counts::default() },
            by_hour_of_week: vec![Counts::default(); HOURS_A_WEEK],
            by_day: vec![Counts::default(); self.calendar.days()],
            occasions: self.occasions,
        };
        let by_hour = self.by_hour(&simulator::replay(&self.load, self.model, pool));
        for (hour, counts) in self.calendar.0.iter().zip(by_hour) {
            tally.total += counts;
            tally.by_hour_of_week[hour.of_week] += counts;
            tally.by_day[hour.day] += counts;
        }
        tally
    }

    fn by_hour(&self, replay: &Replay) -> Vec<Counts> {
        let empty = |hour: &Hour| Counts { length: hour.during.end - hour.during.start, ..Counts::default() };
        let mut by_hour: Vec<Counts> = self.calendar.0.iter().map(empty).collect();
        for &(index, hour) in &self.counted {
            let outcome = replay.outcomes[index];
            by_hour[hour] += Counts {
                starts: 1,
                warm: usize::from(outcome.placed == Placed::Warm),
                slow: usize::from(!outcome.is_within(self.within)),
                waited: outcome.wait,
                ..Counts::default()
            };
        }
        for life in &replay.nodes {
            let hours = self.calendar.0.iter().zip(&mut by_hour).skip(self.calendar.first_after(life.start));
            for (hour, counts) in hours.take_while(|(hour, _)| hour.during.start < life.end) {
                counts.node_time += life.end.min(hour.during.end) - life.start.max(hour.during.start);
            }
        }
        by_hour
    }
}
