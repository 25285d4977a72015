//! The cells that hold a time. A date that could be read in two ways is never guessed at.

use canary_core::sizing::time::{DAY, Ms};
use canary_core::text;
use jiff::civil::{Date, DateTime, Time, date};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::CellError;

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const TIMES: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
    /// Year, month, day
    Ymd,
}

pub struct Dates<'a> {
    zone: &'a TimeZone,
    order: Option<DateOrder>,
    is_order_given: bool,
    /// Whether the table has shown that `23/11/26` is not in 2023, and its last such date until then.
    is_year_last: bool,
    last_date: Option<[u16; 3]>,
    pub has_local_times: bool,
    /// Whether any cell was more than a date.
    pub has_times: bool,
}

impl<'a> Dates<'a> {
    pub fn new(zone: &'a TimeZone, order: Option<DateOrder>) -> Self {
        let is_order_given = order.is_some();
        Self {
            zone,
            order,
            is_order_given,
            is_year_last: false,
            last_date: None,
            has_local_times: false,
            has_times: false,
        }
    }

    /// One date such as 23/11/2026 settles the order for the whole table.
    pub fn learn_order(&mut self, cell: &str) -> Result<(), String> {
        let is_iso = cell.as_bytes().get(..4).is_some_and(|year| year.iter().all(u8::is_ascii_digit));
        let parts = if is_iso || self.is_order_given { None } else { date_parts(cell) };
        let Some([Ok(first), Ok(second), Ok(third)]) = parts.map(|(parts, _)| parts.map(str::parse::<u16>)) else {
            return Ok(());
        };
        // From one row to the next it is the day that changes, and not the year.
        let last = self.last_date.replace([first, second, third]);
        self.is_year_last |=
            second > 12 || third > 31 || last.is_some_and(|[a, b, c]| a != first && [b, c] == [second, third]);
        let shown = match (first, second) {
            (13..=31, 1..=12) => DateOrder::Dmy,
            (1..=12, 13..=31) => DateOrder::Mdy,
            _ => return Ok(()),
        };
        if *self.order.get_or_insert(shown) != shown {
            let cell = text::quote(cell);
            return Err(format!(
                "`{cell}` has its day and month the other way round than the rows above: spell all alike"
            ));
        }
        Ok(())
    }

    /// The earlier and the later moment that it can mean. They differ in the hour that the clocks repeat.
    pub fn read(&mut self, cell: &str) -> Result<[Ms; 2], CellError> {
        if let Ok(at) = cell.parse::<Timestamp>() {
            self.has_times = true;
            return Ok([at.as_millisecond(); 2]);
        }
        let refusal = || format!("`{}` is not a date and time: write it as 2026-11-03T08:44:56Z", text::quote(cell));
        if let Ok(number) = cell.replace(',', ".").parse::<f64>() {
            check_is_one_time(cell, number)?;
            return Ok(self.numbered(number, cell)?.ok_or_else(refusal)?);
        }
        // Spreadsheets put a no-break space before AM.
        let spaced = cell.replace(char::is_whitespace, " ");
        let (parts, rest) = date_parts(&spaced).ok_or_else(refusal)?;
        self.has_times |= !rest.is_empty();
        let date = self.date(parts, cell)?.ok_or_else(refusal)?;
        let (time, offset) = time_of_day(rest).ok_or_else(refusal)?;
        let local = date.to_datetime(time);
        let at = |zone: TimeZone| zone.to_timestamp(local).ok().map(|at| [at.as_millisecond(); 2]);
        let moments = if offset.is_empty() { self.local(local, cell)? } else { fixed_zone(offset).and_then(at) };
        Ok(moments.ok_or_else(refusal)?)
    }

    /// A spreadsheet's days since 1900, or Unix time in seconds or milliseconds.
    fn numbered(&mut self, number: f64, cell: &str) -> Result<Option<[Ms; 2]>, String> {
        self.has_times |= number.fract() > 0.0 || number >= 1e8;
        Ok(match number {
            30_000.0..80_000.0 => {
                let since = SignedDuration::from_secs((number * (DAY / 1_000) as f64).round() as i64);
                self.local(DateTime::from(date(1899, 12, 30)).saturating_add(since), cell)?
            }
            1e8..1e10 => Some([(number * 1_000.0) as Ms; 2]),
            1e12..1e13 => Some([number as Ms; 2]),
            _ => None,
        })
    }

    fn local(&mut self, local: DateTime, cell: &str) -> Result<Option<[Ms; 2]>, String> {
        self.has_local_times = true;
        let moments = self.zone.to_ambiguous_timestamp(local);
        if let AmbiguousOffset::Gap { .. } = moments.offset() {
            let (cell, zone) = (text::quote(cell), self.zone.iana_name().unwrap_or_default());
            return Err(format!("the clocks of {zone} skip `{cell}`: give the table's own --time-zone, or correct it"));
        }
        let both = moments.earlier().ok().zip(moments.later().ok());
        Ok(both.map(|(earlier, later)| [earlier, later].map(Timestamp::as_millisecond)))
    }

    /// `None` if there is no such date.
    fn date(&self, [first, second, third]: [&str; 3], cell: &str) -> Result<Option<Date>, CellError> {
        let unsettled = |what, orders| {
            let cell = text::quote(cell);
            Err(CellError::Unsettled(format!(
                "`{cell}` could have {what} first, and no other row shows which. Give {orders}"
            )))
        };
        // No country that writes dots puts the month first.
        let has_dots = || cell.starts_with(&format!("{first}."));
        let is_word = |part: &str| part.starts_with(char::is_alphabetic);
        let (year, month, day) = match self.order {
            _ if first.len() == 4 && !is_word(first) => (first, second, third),
            _ if is_word(first) => (third, first, second),
            Some(DateOrder::Ymd) => (first, second, third),
            _ if is_word(second) => (third, second, first),
            _ if !self.is_order_given && !self.is_year_last && third.len() <= 2 && !has_dots() => {
                return unsettled("its year, its day or its month", "--dates ymd, --dates dmy or --dates mdy");
            }
            Some(DateOrder::Mdy) => (third, first, second),
            Some(DateOrder::Dmy) => (third, second, first),
            None if first == second || has_dots() => (third, second, first),
            None => return unsettled("its day or its month", "--dates dmy or --dates mdy"),
        };
        Ok(spelt_date(year, month, day))
    }
}

/// Refuses digits that may be Unix time or a date without its punctuation, and a time that a spreadsheet cut short.
fn check_is_one_time(cell: &str, number: f64) -> Result<(), String> {
    let is_a = |format| BrokenDownTime::parse(format, cell).is_ok();
    let problem = match number {
        _ if cell.contains(['e', 'E']) => "has lost its last digits",
        // Unix time has such digits only from 2033, and in milliseconds only before 2001.
        2e9..1e10 if is_a("%Y%m%d%H") || is_a("%y%m%d%H%M") => "could be a date and time, or Unix time",
        1e11..1e12 => "could be a date and time, or Unix time",
        _ => return Ok(()),
    };
    Err(format!("`{}` {problem}: write it as 2026-11-03T08:44:56Z", text::quote(cell)))
}

fn spelt_date(year: &str, month: &str, day: &str) -> Option<Date> {
    let by_name =
        || (1..).zip(MONTHS).find(|(_, name)| month.to_lowercase().starts_with(name)).map(|(number, _)| number);
    let year = match (year.len(), year.parse().ok()?) {
        (2, year @ 69..) => year + 1900,
        (2, year) => year + 2000,
        (4, year) => year,
        _ => return None,
    };
    Date::new(year, month.parse().ok().or_else(by_name)?, day.parse().ok()?).ok()
}

/// Its first three runs of digits or of letters, after any weekday, and what follows them.
fn date_parts(cell: &str) -> Option<([&str; 3], &str)> {
    const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
    let mut rest = cell;
    let mut next = || {
        rest = rest.trim_start_matches([' ', ',', '-', '/', '.', '\'']);
        let is_number = rest.starts_with(|c: char| c.is_ascii_digit());
        let length = rest.find(|c: char| !c.is_ascii_alphanumeric() || c.is_ascii_digit() != is_number);
        let part;
        (part, rest) = rest.split_at(length.unwrap_or(rest.len()));
        Some(part).filter(|part| !part.is_empty())
    };
    let first = next()?;
    let first = if WEEKDAYS.iter().any(|day| first.starts_with(day)) { next()? } else { first };
    let parts = [first, next()?, next()?];
    Some((parts, rest))
}

/// With what follows it. A spreadsheet may leave out the time at midnight.
fn time_of_day(text: &str) -> Option<(Time, &str)> {
    let text = text.trim_start_matches([' ', ',', 'T']);
    if text.is_empty() {
        return Some((Time::midnight(), ""));
    }
    TIMES.iter().find_map(|format| {
        let (parsed, length) = BrokenDownTime::parse_prefix(format, text).ok()?;
        Some((parsed.to_time().ok()?, text.get(length..)?.trim()))
    })
}

/// `Z`, `UTC`, `+01:00`, `GMT+0100` or `+0100 CET`. A name alone, such as `CST`, stands for several offsets.
fn fixed_zone(text: &str) -> Option<TimeZone> {
    let offset = ["Z", "UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
    if offset.is_empty() {
        return Some(TimeZone::UTC);
    }
    let offset = offset.split_whitespace().next()?;
    let parse = |format| BrokenDownTime::parse(format, offset).ok()?.offset();
    ["%z", "%:z", "%:::z"].into_iter().find_map(parse).map(TimeZone::fixed)
}
