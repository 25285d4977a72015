//! A plan: how many placeholders a warm pool has, by the wall clock of one time zone.

mod days;
mod parse;
#[cfg(test)]
mod tests;
mod window;
mod write;

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

pub use days::Days;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
pub use window::{When, Window, skipped_on};

use crate::objects::{Deployment, Extended, Quantity};
use crate::typed;

/// Far enough for a dated window that is the plan's only one.
const HORIZON: SignedDuration = SignedDuration::from_hours(366 * 24);

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub time_zone: TimeZone,
    /// Outside every window.
    pub placeholders: usize,
    pub windows: Vec<Window>,
    /// `None` for the cluster's only pool.
    pub pool: Option<PoolName>,
    pub promise: Option<Promise>,
}

/// What the plan was predicted to give, and to cost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Promise {
    /// Of users' starts, from 0 to 1.
    pub share: f64,
    pub within: Duration,
    pub node_hours_per_week: f64,
    pub placeholder: Option<Requests>,
}

/// Of the placeholders that a promise is for. Zero is an amount that was not reckoned with.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    pub cpu: Quantity,
    pub memory: Quantity,
    pub gpus: Quantity,
    pub extended: Extended,
}

/// From `at`, the plan wants this many placeholders.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct SizeChange {
    pub at: Timestamp,
    pub placeholders: usize,
}

impl Plan {
    /// The same size at all hours.
    pub fn fixed(time_zone: TimeZone, placeholders: usize) -> Self {
        Self { time_zone, placeholders, windows: Vec::new(), pool: None, promise: None }
    }

    pub fn wanted_at(&self, at: Timestamp) -> usize {
        let open = self.spells(at, at).filter(|spell| spell.from <= at && at < spell.to);
        let ruling = open.max_by_key(|spell| (spell.window.is_dated(), spell.from));
        ruling.map_or(self.placeholders, |spell| spell.window.placeholders)
    }

    /// Each change of size later than `after`, up to and with `until`, in order.
    pub fn changes(&self, after: Timestamp, until: Timestamp) -> Vec<SizeChange> {
        let edges = self.spells(after, until).flat_map(|spell| [spell.from, spell.to]);
        let edges: BTreeSet<Timestamp> = edges.filter(|edge| after < *edge && *edge <= until).collect();
        let mut size = self.wanted_at(after);
        let sizes = edges.into_iter().map(|at| SizeChange { at, placeholders: self.wanted_at(at) });
        sizes.filter(|change| std::mem::replace(&mut size, change.placeholders) != change.placeholders).collect()
    }

    /// Those of the coming year.
    pub fn next_changes(&self, after: Timestamp) -> Vec<SizeChange> {
        self.changes(after, after.checked_add(HORIZON).unwrap_or(after))
    }

    /// If it wants no placeholder `at` this time, when it next wants one. That is the end of time if not within a year.
    pub fn empty_until(&self, at: Timestamp) -> Option<Timestamp> {
        (self.wanted_at(at) == 0).then(|| self.next_changes(at).first().map_or(Timestamp::MAX, |change| change.at))
    }

    /// The most that it ever wants.
    pub fn peak(&self) -> usize {
        self.windows.iter().map(|window| window.placeholders).fold(self.placeholders, usize::max)
    }

    /// The most that it would want while this dated window is open, if it had no dated windows.
    pub fn usual_during(&self, dated: &Window) -> usize {
        let mut weekly = self.clone();
        weekly.windows.retain(|window| !window.is_dated());
        let When::Date(day) = dated.when else { return weekly.peak() };
        let edges = dated.edges(day).map(|edges| edges.map(|edge| self.time_zone.to_timestamp(edge)));
        let Some([Ok(from), Ok(to)]) = edges else { return weekly.peak() };
        let changes = weekly.changes(from, to).into_iter().filter(|change| change.at < to);
        changes.map(|change| change.placeholders).fold(weekly.wanted_at(from), usize::max)
    }

    /// Takes over the `earlier` plan's dated windows. A workshop's grows with the plan, and a holiday's stays small.
    pub fn keep_dates_of(&mut self, earlier: &Self) {
        for old in earlier.windows.iter().filter(|old| old.is_dated()) {
            if self.windows.iter().all(|new| !new.has_the_times_of(old)) {
                let is_workshop = old.placeholders > 0 && old.placeholders >= earlier.usual_during(old);
                let least = if is_workshop { self.usual_during(old) } else { 0 };
                self.windows.push(Window { placeholders: old.placeholders.max(least), ..*old });
            }
        }
    }

    /// The windows' occurrences that may touch this time. One that began the day before may still be open.
    fn spells(&self, from: Timestamp, to: Timestamp) -> impl Iterator<Item = Spell<'_>> {
        let [first, last] = [from, to].map(|at| self.time_zone.to_datetime(at).date());
        let days = std::iter::successors(first.yesterday().ok(), |day| day.tomorrow().ok());
        let on = move |day: Date| {
            self.windows.iter().filter(move |window| window.when.includes(day)).filter_map(move |window| {
                // A time that comes twice means the first, so the pool is not resized back and forth that night.
                let [from, to] = window.edges(day)?.map(|edge| self.time_zone.to_timestamp(edge).ok());
                Some(Spell { window, from: from?, to: to? })
            })
        };
        days.take_while(move |day| *day <= last).flat_map(on)
    }
}

/// One occurrence of a window.
struct Spell<'a> {
    window: &'a Window,
    from: Timestamp,
    to: Timestamp,
}

/// A pool's Deployment, spelt `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct PoolName {
    pub namespace: String,
    pub name: String,
}

impl PoolName {
    pub fn of(deployment: &Deployment) -> Self {
        Self { namespace: deployment.metadata.namespace.clone(), name: deployment.metadata.name.clone() }
    }
}

impl FromStr for PoolName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) =
            text.split_once('/').ok_or_else(|| format!("`{text}` is not a pool: write NAMESPACE/DEPLOYMENT"))?;
        Ok(Self { namespace: typed::name(namespace)?, name: typed::name(name)? })
    }
}

impl fmt::Display for PoolName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl TryFrom<String> for PoolName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PoolName> for String {
    fn from(pool: PoolName) -> Self {
        pool.to_string()
    }
}
