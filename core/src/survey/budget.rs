//! When a NodePool's disruption budgets let Karpenter remove no node at all.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::config::Schedule;
use crate::objects::{Budget, NodePool};

/// Schedules repeat weekly, near enough. The extra day lets a window that opens late run its course.
pub const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
const HORIZON: SignedDuration = SignedDuration::from_hours(8 * 24);

/// Why Karpenter would remove a node.
#[derive(Clone, Copy, strum::AsRefStr)]
pub enum Reason {
    Empty,
    Drifted,
}

/// A budget of no nodes.
pub struct Freeze<'a> {
    /// Its place in the pool's list.
    pub index: usize,
    pub budget: &'a Budget,
    pub when: FreezeHours,
}

pub enum FreezeHours {
    Always,
    /// Karpenter reads every schedule in UTC.
    From(Schedule, Duration),
    /// Karpenter then allows no disruption.
    Unreadable,
}

pub fn freezes(pool: &NodePool, reason: Reason) -> Vec<Freeze<'_>> {
    let applies =
        |budget: &Budget| budget.reasons.is_empty() || budget.reasons.iter().any(|listed| listed == reason.as_ref());
    let budgets = pool.spec.disruption.budgets.iter().enumerate();
    let zeroes =
        budgets.filter(|(_, budget)| budget.nodes.trim_end_matches('%').parse() == Ok(0_u32) && applies(budget));
    zeroes.map(|(index, budget)| Freeze { index, budget, when: when(budget) }).collect()
}

fn when(budget: &Budget) -> FreezeHours {
    let Some(schedule) = &budget.schedule else { return FreezeHours::Always };
    let duration = budget.duration.as_deref().and_then(|duration| humantime::parse_duration(duration).ok());
    match (Schedule::parse(schedule, TimeZone::UTC), duration) {
        (Ok(schedule), Some(duration)) => FreezeHours::From(schedule, duration),
        _ => FreezeHours::Unreadable,
    }
}

/// When the pool's budgets keep empty nodes between these two times, merged and in order.
pub fn empty_nodes_held(pool: &NodePool, from: Timestamp, to: Timestamp) -> Vec<(Timestamp, Timestamp)> {
    Windows::until(&freezes(pool, Reason::Empty), from, to).spans
}

/// The stretches of the coming week in which no node may go, merged and in order.
pub struct Windows {
    now: Timestamp,
    spans: Vec<(Timestamp, Timestamp)>,
}

impl Windows {
    pub fn of(freezes: &[Freeze], now: Timestamp) -> Self {
        Self::until(freezes, now, now + HORIZON)
    }

    fn until(freezes: &[Freeze], now: Timestamp, end: Timestamp) -> Self {
        let mut all = Vec::new();
        for freeze in freezes {
            match &freeze.when {
                FreezeHours::Always | FreezeHours::Unreadable => all.push((now, end)),
                FreezeHours::From(schedule, duration) => {
                    let length =
                        SignedDuration::try_from(*duration).map_or(HORIZON * 4, |length| length.min(HORIZON * 4));
                    all.extend(schedule.slots(now - length, end).map(|opens| (opens, opens + length)));
                }
            }
        }
        all.sort_unstable();
        let mut spans: Vec<(Timestamp, Timestamp)> = Vec::new();
        for (opens, closes) in all {
            match spans.last_mut() {
                Some((_, end)) if opens <= *end => *end = closes.max(*end),
                _ => spans.push((opens, closes)),
            }
        }
        Self { now, spans }
    }

    /// When the window that holds `at` closes.
    pub fn closes_after(&self, at: Timestamp) -> Option<Timestamp> {
        let next = self.spans.get(self.spans.partition_point(|(_, closes)| *closes <= at))?;
        (next.0 <= at).then_some(next.1)
    }

    pub fn next_opening(&self) -> Option<Timestamp> {
        self.spans.iter().map(|(opens, _)| *opens).find(|opens| *opens > self.now)
    }

    pub fn never_close(&self) -> bool {
        self.closes_after(self.now).is_some_and(|closes| closes >= self.now + WEEK)
    }
}
