//! Finds the pools worth judging, from the earlier weeks alone.

mod draft;
pub mod placeholder_sizes;
mod week;

use draft::WeekDrafter;
use jiff::tz::TimeZone;
use week::Week;

use super::dimensions::Dimensions;
use super::model::Pool;
use super::time::{self, HOUR, WEEK};
use super::trial::{Tally, Trial};

/// What each window must save to be worth having: of the pool's cost, and in node-hours a week.
const WINDOW_SHARE: f64 = 0.1;
const WINDOW_NODE_HOURS: f64 = 1.0;
/// What a placeholder of another size than the first must save in a week.
const RESIZE_NODE_HOURS: f64 = 10.0;
/// The margin: a pool is safe if it spends at most this much of the slow starts that the objective allows.
const SAFE_SPEND: f64 = 0.8;

/// More margin is bought where it is cheap: all the slow starts that are allowed weigh this share of a pool's cost.
const MARGIN_SHARE: f64 = 0.25;

/// A pool is clearly safer than another with at most this share of its slow starts.
pub const SAFER: f64 = 2.0 / 3.0;

pub struct Search<'a> {
    pub trial: &'a Trial<'a>,
    pub objective: f64,
    pub time_zone: &'a TimeZone,
    /// The first is preferred.
    pub placeholders: &'a [Dimensions],
    pub max_placeholders: usize,
    pub may_pass_the_cap: bool,
}

/// A pool, and how it did in the weeks that shaped it.
#[derive(Clone, Debug)]
pub struct FittedPool {
    pub pool: Pool,
    pub tally: Tally,
    /// Whether it met the objective with a margin.
    pub is_safe: bool,
    /// Its node-hours above those of no pool, with a charge for what makes it harder to run, and for its slow starts.
    score: f64,
}

impl Search<'_> {
    /// The safe pools, best first, and then the others. `progress` hears of each replay.
    pub fn run(&self, progress: &mut dyn FnMut()) -> Vec<FittedPool> {
        let none = self.trial.run(&Pool::none());
        let mut fit = |pool: Pool| {
            progress();
            let tally = self.trial.run(&pool);
            self.fit(pool, tally, &none)
        };
        let mut fits = vec![self.fit(Pool::none(), none.clone(), &none)];
        for &placeholder in self.placeholders {
            let fixed = fixed_pools(placeholder, self.most_of(placeholder, &none), busiest(&none), &mut fit);
            if !fits[0].is_safe && fixed.iter().any(|fixed| fixed.is_safe) && self.sees_the_whole_week() {
                fits.extend(self.plans(placeholder, &none, &fixed, &mut fit));
            }
            fits.extend(fixed);
        }
        fits.sort_by(|a, b| b.is_safe.cmp(&a.is_safe).then(a.score.total_cmp(&b.score)));
        fits
    }

    /// An hour that was never watched may be the busiest, so no plan may lower the pool in it.
    pub fn sees_the_whole_week(&self) -> bool {
        self.trial.calendar.time_by_hour_of_week().iter().all(|&seen| seen >= HOUR / 2)
    }

    fn allowed(&self, tally: &Tally) -> f64 {
        (1.0 - self.objective) * tally.total.starts as f64
    }

    fn fit(&self, pool: Pool, tally: Tally, none: &Tally) -> FittedPool {
        let is_safe = tally.total.slow as f64 <= self.allowed(&tally) * SAFE_SPEND;
        let weeks = tally.total.length as f64 / WEEK as f64;
        let windows = pool.plan().map_or(0, |plan| plan.windows.len()) as f64;
        let is_resized = !pool.is_none() && self.placeholders.first() != Some(&pool.placeholder);
        let extra = time::hours(tally.total.node_time - none.total.node_time).max(0.0);
        let resizes = f64::from(is_resized);
        let spent = (tally.total.slow as f64 / self.allowed(&tally).max(1.0)).min(1.0);
        let share = windows * WINDOW_SHARE + spent * MARGIN_SHARE;
        let score = extra * (1.0 + share) + (windows * WINDOW_NODE_HOURS + resizes * RESIZE_NODE_HOURS) * weeks;
        FittedPool { pool, tally, is_safe, score }
    }

    /// A small placeholder is only a floor under the nodes, so a large cluster needs more than it runs at its busiest.
    fn most_of(&self, placeholder: Dimensions, none: &Tally) -> usize {
        let is_a_floor =
            placeholder.share_of(self.trial.model.node) < 0.25 && self.placeholders.first() == Some(&placeholder);
        self.max_placeholders.max(if is_a_floor && self.may_pass_the_cap { busiest(none) } else { 0 })
    }

    /// Replays ever more careful drafts, until more care is not worth its cost.
    fn plans(
        &self,
        placeholder: Dimensions,
        none: &Tally,
        fixed: &[FittedPool],
        fit: &mut dyn FnMut(Pool) -> FittedPool,
    ) -> Vec<FittedPool> {
        let levels = fixed.iter().map(|fixed| (fixed.pool.peak(), &fixed.tally));
        let lead = self.trial.model.times.lead();
        let drafter = WeekDrafter::new(none, levels, lead, self.time_zone);
        let (mut fits, mut tried) = (Vec::<FittedPool>::new(), Vec::<Week>::new());
        let [one_window, two_windows] = drafter.drafts(self.allowed(none));
        for drafts in [one_window, two_windows, drafter.timetables(none, self.allowed(none))] {
            for week in drafts.into_iter().filter(|week| week.follows_demand(none)) {
                if tried.contains(&week) {
                    continue;
                }
                let planned = fit(Pool::planned(placeholder, week.to_plan(lead, self.time_zone)));
                // Past the best safe plan, one with clearly fewer slow starts is kept to fall back on.
                let best = fits.iter().filter(|fit| fit.is_safe).min_by(|a, b| a.score.total_cmp(&b.score));
                let is_enough = best.is_some_and(|best| {
                    planned.score >= best.score
                        && planned.tally.total.slow as f64 <= best.tally.total.slow as f64 * SAFER
                });
                fits.push(planned);
                tried.push(week);
                if is_enough {
                    break;
                }
            }
        }
        fits
    }
}

/// The nodes of the busiest hour of the week, and half as many again.
fn busiest(tally: &Tally) -> usize {
    let nodes = tally.by_hour_of_week.iter().map(|hour| hour.node_time * 3 / 2 / hour.length.max(1)).max();
    nodes.and_then(|nodes| usize::try_from(nodes).ok()).unwrap_or(0)
}

/// From one placeholder up, until more could not be of use even at the peak of a plan or in a busier week.
fn fixed_pools(
    placeholder: Dimensions,
    mut most: usize,
    nodes: usize,
    fit: &mut dyn FnMut(Pool) -> FittedPool,
) -> Vec<FittedPool> {
    let mut fits: Vec<FittedPool> = Vec::new();
    for count in counts_up_to(most) {
        // Pools that are tiny beside the cluster's `nodes` do much the same, so there each is twice the last.
        if count < most.min(nodes / 16) && fits.last().is_some_and(|last| count < 2 * last.pool.peak()) {
            continue;
        }
        let fixed = fit(Pool::fixed(placeholder, count));
        if fixed.is_safe {
            most = most.min(count + count / 2 + 1);
        }
        fits.push(fixed);
        if count >= most {
            break;
        }
    }
    fits
}

/// Every count up to 16, then steps of an eighth, and `most` itself.
pub fn counts_up_to(most: usize) -> impl Iterator<Item = usize> {
    let next = move |&count: &usize| (count < most).then(|| most.min(count + (count / 8).max(1)));
    std::iter::successors((most > 0).then_some(1), next)
}
