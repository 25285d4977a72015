//! One window of a plan, and the changes of daylight-saving time that make it unusable.

use internment::Intern;
use jiff::ToSpan;
use jiff::civil::{Date, DateTime, Time, Weekday, date};
use jiff::tz::{AmbiguousOffset, TimeZone};

use super::Days;

/// A window with no first day is checked from here, so that a file is good or bad whenever it is read.
const FIRST_CHECKED: Date = date(2027, 1, 1);
/// The zone database carries each zone's present rule forward, and the calendar repeats after this many years.
const YEARS_CHECKED: i32 = 28;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub name: Option<Intern<String>>,
    pub when: When,
    pub from: Time,
    /// On the next day, unless it is later than `from`. So midnight to midnight is the whole day.
    pub to: Time,
    pub placeholders: usize,
}

/// The days on which a window begins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    Weekly(Days, Term),
    /// Each day from the first to the last. It beats the weekly windows while it is open.
    Dated(Date, Date),
}

/// Both days are included. By default it has no beginning and no end.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Term {
    pub first: Option<Date>,
    pub last: Option<Date>,
}

impl When {
    pub fn term(self) -> Term {
        match self {
            Self::Weekly(_, term) => term,
            Self::Dated(first, last) => Term { first: Some(first), last: Some(last) },
        }
    }

    pub fn includes(self, day: Date) -> bool {
        let Term { first, last } = self.term();
        first.is_none_or(|first| first <= day)
            && last.is_none_or(|last| day <= last)
            && match self {
                Self::Weekly(days, _) => days.contains(day.weekday()),
                Self::Dated(..) => true,
            }
    }
}

impl Window {
    pub fn is_whole_day(&self) -> bool {
        self.from == Time::midnight() && self.to == Time::midnight()
    }

    pub fn is_dated(&self) -> bool {
        matches!(self.when, When::Dated(..))
    }

    /// Whether it is weekly, and for no term.
    pub fn is_every_week(&self) -> bool {
        self.when.term() == Term::default()
    }

    /// Whether this is the `other` one, perhaps with another size. Two courses may have the same times.
    pub fn stands_for(&self, other: &Self) -> bool {
        (self.when, self.from, self.to) == (other.when, other.from, other.to)
            && self.name.zip(other.name).is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// Its name, or else its times.
    pub fn label(&self) -> String {
        self.name.map_or_else(|| self.to_string(), |name| name.to_string())
    }

    /// Its beginning and end by the wall clock, if it begins on `day`.
    pub(super) fn edges(&self, day: Date) -> Option<[DateTime; 2]> {
        let last_day = if self.to > self.from { day } else { day.tomorrow().ok()? };
        Some([day.to_datetime(self.from), last_day.to_datetime(self.to)])
    }

    /// A day on which the clocks jump over its `from`. A whole day begins whenever the day does.
    pub(super) fn skipped_start(&self, zone: &TimeZone) -> Option<Date> {
        skipped(zone, self.when, self.from, false).filter(|_| !self.is_whole_day())
    }

    /// The same for its `to`. Every day has an end.
    pub(super) fn skipped_end(&self, zone: &TimeZone) -> Option<Date> {
        skipped(zone, self.when, self.to, self.to <= self.from).filter(|_| self.to != Time::midnight())
    }
}

/// A day on which the clocks jump over this weekly time. A plan may not begin or end a window then.
pub fn skipped_on(zone: &TimeZone, weekday: Weekday, time: Time) -> Option<Date> {
    skipped(zone, When::Weekly(Days::from_iter([weekday]), Term::default()), time, false)
}

fn skipped(zone: &TimeZone, when: When, time: Time, is_next_day: bool) -> Option<Date> {
    let Term { first, last } = when.term();
    let first = first.unwrap_or(FIRST_CHECKED);
    let last = last.unwrap_or(Date::MAX).min(first.saturating_add(YEARS_CHECKED.years()));
    let changes = zone.following(zone.to_timestamp(first.yesterday().ok()?.into()).ok()?);
    let days = changes.map(|change| change.offset().to_datetime(change.timestamp()).date());
    // A jump that lands on midnight skips the end of the day before.
    let days = days.take_while(|day| *day <= last.saturating_add(2.days()));
    let days = days.flat_map(|day| [day.yesterday().unwrap_or(day), day]);
    days.filter(|day| when.includes(day.saturating_sub(i32::from(is_next_day).days())))
        .find(|day| matches!(zone.to_ambiguous_timestamp(day.to_datetime(time)).offset(), AmbiguousOffset::Gap { .. }))
}
