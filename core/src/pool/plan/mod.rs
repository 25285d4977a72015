//! A plan: how many placeholders a warm pool has, by the wall clock of one time zone.

mod days;
mod file;
mod parse;
#[cfg(test)]
mod tests;
mod window;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

pub use days::Days;
pub use file::PlanFile;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
pub use parse::{date, window_name};
use serde::{Deserialize, Serialize};
pub use window::{Term, When, Window, skipped_on};

use super::belonging::Belonging;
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
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SizeChange {
    pub at: Timestamp,
    pub placeholders: usize,
    /// The one that decides. `None` outside every window.
    pub window: Option<Window>,
}

impl Plan {
    /// The same size at all hours.
    pub fn fixed(time_zone: TimeZone, placeholders: usize) -> Self {
        Self { time_zone, placeholders, windows: Vec::new(), pool: None, promise: None }
    }

    /// Whether a start that belongs there can be of this plan's pool.
    pub fn may_be_for(&self, start: Belonging) -> bool {
        match start {
            Belonging::Pool(name) => self.pool.as_ref().is_none_or(|pool| pool.to_string() == *name),
            Belonging::NoPool => false,
            Belonging::Unknown => true,
        }
    }

    pub fn wanted_at(&self, at: Timestamp) -> usize {
        self.size_at(at).placeholders
    }

    pub fn size_at(&self, at: Timestamp) -> SizeChange {
        let open = self.spells(at, at).filter(|spell| spell.from <= at && at < spell.to);
        self.size_by(open.map(|spell| spell.rank).max(), at)
    }

    fn size_by(&self, ruling: Option<Rank>, at: Timestamp) -> SizeChange {
        let window = ruling.map(|rank| self.windows[rank.place]);
        SizeChange { at, placeholders: window.map_or(self.placeholders, |window| window.placeholders), window }
    }

    /// Each change of size later than `after`, up to and with `until`, in order.
    pub fn changes(&self, after: Timestamp, until: Timestamp) -> Vec<SizeChange> {
        // A window that ends as it begins again is closed first.
        let mut edges: BTreeMap<Timestamp, Vec<(bool, Rank)>> = BTreeMap::new();
        for Spell { rank, from, to } in self.spells(after, until).filter(|spell| spell.from < spell.to) {
            edges.entry(from).or_default().push((true, rank));
            edges.entry(to).or_default().push((false, rank));
        }
        let (mut open, mut size, mut changes) = (BTreeSet::new(), self.placeholders, Vec::new());
        for (at, mut turns) in edges.into_iter().take_while(|(at, _)| *at <= until) {
            turns.sort_unstable();
            for (opens, rank) in turns {
                _ = if opens { open.insert(rank) } else { open.remove(&rank) };
            }
            let change = self.size_by(open.last().copied(), at);
            if std::mem::replace(&mut size, change.placeholders) != change.placeholders && at > after {
                changes.push(change);
            }
        }
        changes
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

    /// The size that this window takes the place of, at most. Below it, the window lowers the pool.
    pub fn usual_during(&self, window: &Window) -> usize {
        if !window.is_dated() {
            return self.placeholders;
        }
        let mut weekly = self.clone();
        weekly.windows.retain(|window| !window.is_dated());
        let most = |Spell { from, to, .. }| {
            let changes = weekly.changes(from, to).into_iter().filter(|change| change.at < to);
            changes.map(|change| change.placeholders).fold(weekly.wanted_at(from), usize::max)
        };
        self.first_year_of(window).into_iter().map(most).max().unwrap_or(self.placeholders)
    }

    /// The other workshops and courses that are open at some time with this one.
    pub fn events_during(&self, window: &Window) -> Vec<Window> {
        Vec::from_iter(self.open_with(window).filter(|other| !other.is_every_week() && other.placeholders > 0))
    }

    /// A sentence for each dated window that takes a course's place with fewer placeholders. A closure means to.
    pub fn lowered_courses(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for course in self.windows.iter().filter(|window| !window.is_dated() && !window.is_every_week()) {
            let is_lower = |other: &Window| other.is_dated() && (1..course.placeholders).contains(&other.placeholders);
            sentences.extend(self.open_with(course).filter(is_lower).map(|dated| {
                format!(
                    "While {} is open, the pool has its {} and not the {} of {}, since a dated window beats a weekly \
                     one. Raise it if both take place.",
                    dated.label(),
                    dated.placeholders,
                    course.placeholders,
                    course.label()
                )
            }));
        }
        sentences
    }

    /// The dated window that empties the pool at this time.
    pub fn closure_at(&self, at: Timestamp) -> Option<Window> {
        self.size_at(at).window.filter(|window| window.is_dated() && window.placeholders == 0)
    }

    fn open_with(&self, window: &Window) -> impl Iterator<Item = Window> {
        let mut places = BTreeSet::new();
        for ours in self.first_year_of(window) {
            let open = self.spells(ours.from, ours.to).filter(|theirs| theirs.from < ours.to && ours.from < theirs.to);
            places.extend(open.map(|theirs| theirs.rank.place));
        }
        places.into_iter().map(|place| self.windows[place]).filter(move |other| other != window)
    }

    fn first_year_of(&self, window: &Window) -> Vec<Spell> {
        let alone = Self { windows: vec![*window], ..Self::fixed(self.time_zone.clone(), 0) };
        let first = window.when.term().first.and_then(|day| self.time_zone.to_timestamp(day.into()).ok());
        first.map_or(Vec::new(), |from| alone.spells(from, from.checked_add(HORIZON).unwrap_or(from)).collect())
    }

    /// Takes over these windows of the `earlier` plan, but for any that this one has with a new size. One that raised
    /// the pool grows with the plan, and a holiday's stays small.
    pub fn keep(&mut self, windows: &[Window], earlier: &Self, advised: &[Window]) {
        let typed = Vec::from_iter(self.windows.iter().copied().filter(|window| !advised.contains(window)));
        for old in windows.iter().filter(|old| !typed.iter().any(|new| new.stands_for(old))) {
            self.windows
                .retain(|new| !(advised.contains(new) && new.stands_for(old) && new.placeholders <= old.placeholders));
            self.windows.push(*old);
        }
        for place in 0..self.windows.len() {
            let old = self.windows[place];
            if windows.contains(&old) && old.placeholders > 0 && old.placeholders >= earlier.usual_during(&old) {
                self.windows[place].placeholders = old.placeholders.max(self.usual_during(&old));
            }
        }
    }

    /// The windows' occurrences that may touch this time. One that began the day before may still be open.
    fn spells(&self, from: Timestamp, to: Timestamp) -> impl Iterator<Item = Spell> {
        let [first, last] = [from, to].map(|at| self.time_zone.to_datetime(at).date());
        let days = std::iter::successors(first.yesterday().ok(), |day| day.tomorrow().ok());
        let on = move |day: Date| {
            let begun = self.windows.iter().enumerate().filter(move |(_, window)| window.when.includes(day));
            begun.filter_map(move |(place, window)| {
                // A time that comes twice means the first, so the pool is not resized back and forth that night.
                let [from, to] = window.edges(day)?.map(|edge| self.time_zone.to_timestamp(edge).ok());
                let rank = Rank { is_dated: window.is_dated(), placeholders: window.placeholders, place };
                Some(Spell { rank, from: from?, to: to? })
            })
        };
        days.take_while(move |day| *day <= last).flat_map(on)
    }
}

/// One occurrence of a window.
struct Spell {
    rank: Rank,
    from: Timestamp,
    to: Timestamp,
}

/// Of the open windows, the greatest decides.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_dated: bool,
    placeholders: usize,
    place: usize,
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
