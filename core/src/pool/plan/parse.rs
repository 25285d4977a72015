//! Reads a plan, and names the line of the first thing wrong with it.

use internment::Intern;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::{Spanned, Value};

use super::{Plan, Promise, Requests, Term, When, Window};
use crate::objects::Quantity;
use crate::text;
use crate::typed::{self, SyntaxError};

/// A window for each hour of the week, several times over.
const MAX_WINDOWS: usize = 1_000;
const LONGEST_NAME: usize = 63;

type Field = Spanned<Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PlanToml {
    time_zone: Option<Field>,
    placeholders: Option<Field>,
    pool: Option<Field>,
    #[serde(default)]
    window: Vec<Spanned<WindowTable>>,
    promise: Option<PromiseTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[window]] table")]
struct WindowTable {
    name: Option<Field>,
    days: Option<Field>,
    date: Option<Field>,
    first_day: Option<Field>,
    last_day: Option<Field>,
    from: Option<Field>,
    to: Option<Field>,
    placeholders: Field,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [promise] table")]
struct PromiseTable {
    share: Field,
    within: Field,
    node_hours_per_week: Field,
    placeholder_cpu: Option<Field>,
    placeholder_memory: Option<Field>,
    placeholder_gpu: Option<Field>,
    placeholder_resources: Option<Field>,
}

impl Plan {
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        Self::parse_capped(text, usize::MAX)
    }

    /// Also refuses any size above `cap`.
    pub fn parse_capped(text: &str, cap: usize) -> Result<Self, SyntaxError> {
        Reader { text, cap }.plan(&typed::from_toml(text)?)
    }
}

struct Reader<'a> {
    text: &'a str,
    cap: usize,
}

impl Reader<'_> {
    fn plan(&self, file: &PlanToml) -> Result<Plan, SyntaxError> {
        let missing =
            |what: &str| SyntaxError { line: 1, problem: format!("the plan needs {what}, above its windows") };
        let zone = file.time_zone.as_ref().ok_or_else(|| missing("a zone, as in time_zone = \"Europe/Paris\""))?;
        let size =
            file.placeholders.as_ref().ok_or_else(|| missing("a size for other hours, as in placeholders = 0"))?;
        let time_zone = self.read(zone, typed::time_zone)?;
        Ok(Plan {
            placeholders: self.size(size)?,
            pool: file.pool.as_ref().map(|pool| self.read(pool, str::parse)).transpose()?,
            windows: self.windows(&file.window, &time_zone)?,
            promise: file.promise.as_ref().map(|promise| self.promise(promise)).transpose()?,
            time_zone,
        })
    }

    fn windows(&self, tables: &[Spanned<WindowTable>], zone: &TimeZone) -> Result<Vec<Window>, SyntaxError> {
        if let Some(extra) = tables.get(MAX_WINDOWS) {
            return Err(self.mistake(extra, format!("a plan has at most {MAX_WINDOWS} windows")));
        }
        tables.iter().map(|table| self.window(table, zone)).collect()
    }

    fn when(&self, table: &Spanned<WindowTable>) -> Result<When, SyntaxError> {
        let fields = table.get_ref();
        let day = |field: &Option<Field>| field.as_ref().map(|field| self.read(field, date)).transpose();
        let term = Term { first: day(&fields.first_day)?, last: day(&fields.last_day)? };
        let when = match (&fields.days, day(&fields.date)?, term.first, term.last) {
            (Some(days), None, ..) => When::Weekly(self.read(days, str::parse)?, term),
            (None, Some(day), None, None) => When::Dated(day, day),
            (None, None, Some(first), Some(last)) => When::Dated(first, last),
            (_, Some(_), ..) => {
                return Err(
                    self.mistake(table, "`date` is one day, and goes without `days`, `first_day` and `last_day`")
                );
            }
            _ => {
                return Err(self.mistake(table, "a window needs `days`, or `date`, or both `first_day` and `last_day`"));
            }
        };
        match (term.first.zip(term.last), &fields.last_day) {
            (Some((first, last)), Some(field)) if last < first => {
                Err(self.mistake(field, format!("the last day is before the first, {first}: check its year")))
            }
            (Some((first, _)), _) if !first.series(jiff::Span::new().days(1)).take(7).any(|day| when.includes(day)) => {
                Err(self.mistake(table, "none of its `days` lies between its first and its last day"))
            }
            _ => Ok(when),
        }
    }

    fn window(&self, table: &Spanned<WindowTable>, zone: &TimeZone) -> Result<Window, SyntaxError> {
        let (fields, when) = (table.get_ref(), self.when(table)?);
        let name = fields.name.as_ref().map(|name| self.read(name, window_name)).transpose()?;
        let placeholders = self.size(&fields.placeholders)?;
        let (from, to) = match (&fields.from, &fields.to) {
            (Some(from), Some(to)) => (from, to),
            (None, None) => {
                return Ok(Window { name, when, from: Time::midnight(), to: Time::midnight(), placeholders });
            }
            _ => return Err(self.mistake(table, "a window needs both `from` and `to`, or neither for the whole day")),
        };
        let window = Window { name, when, from: self.read(from, time)?, to: self.read(to, end_time)?, placeholders };
        if window.from == window.to && !window.is_whole_day() {
            return Err(
                self.mistake(to, "the window ends when it begins. For the whole day, leave out `from` and `to`")
            );
        }
        for (field, skipped) in [(from, window.skipped_start(zone)), (to, window.skipped_end(zone))] {
            if let Some(day) = skipped {
                let (time, zone) = (typed::as_text(field.get_ref()), zone.iana_name().unwrap_or_default());
                let problem = format!(
                    "{time} does not exist on {day} in {zone}, where the change to daylight-saving time skips it: \
                     choose a time before or after the change"
                );
                return Err(self.mistake(field, problem));
            }
        }
        Ok(window)
    }

    fn promise(&self, table: &PromiseTable) -> Result<Promise, SyntaxError> {
        let hours = |text: &str| {
            let hours = text.trim().parse().ok().filter(|hours: &f64| hours.is_finite() && *hours >= 0.0);
            hours.ok_or_else(|| format!("`{text}` is not a number of node-hours"))
        };
        let amount =
            |field: &Option<Field>| field.as_ref().map_or(Ok(Quantity::ZERO), |field| self.read(field, quantity));
        let extended = table.placeholder_resources.as_ref().map(|field| self.read(field, str::parse));
        let requests = Requests {
            extended: extended.transpose()?.unwrap_or_default(),
            cpu: amount(&table.placeholder_cpu)?,
            memory: amount(&table.placeholder_memory)?,
            gpus: amount(&table.placeholder_gpu)?,
        };
        Ok(Promise {
            placeholder: Some(requests).filter(|requests| *requests != Requests::default()),
            share: self.read(&table.share, typed::fraction)?,
            within: self.read(&table.within, typed::duration)?,
            node_hours_per_week: self.read(&table.node_hours_per_week, hours)?,
        })
    }

    fn size(&self, field: &Field) -> Result<usize, SyntaxError> {
        self.read(field, |text| match text.trim().parse() {
            Ok(size) if size <= self.cap => Ok(size),
            Ok(size) => Err(format!(
                "{size} placeholders are over the cap of {}. If you mean it, raise `max_placeholders` under [pool] in \
                 the config, or give `pool` --max-placeholders",
                self.cap
            )),
            Err(_) => Err(format!("`{text}` is not a number of placeholders: write a whole number, 0 or more")),
        })
    }

    fn read<T>(&self, field: &Field, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, SyntaxError> {
        let text = match field.get_ref() {
            Value::Array(items) => items.iter().map(typed::as_text).collect::<Vec<_>>().join(","),
            value => typed::as_text(value),
        };
        parse(&text).map_err(|problem| self.mistake(field, problem))
    }

    fn mistake<T>(&self, at: &Spanned<T>, problem: impl AsRef<str>) -> SyntaxError {
        SyntaxError { line: self.line(at), problem: text::quote(problem.as_ref()) }
    }

    fn line<T>(&self, of: &Spanned<T>) -> usize {
        typed::line_at(self.text, of.span().start)
    }
}

fn quantity(text: &str) -> Result<Quantity, String> {
    let amount = text.parse::<Quantity>().map_err(|error| error.to_string())?;
    if amount < Quantity::ZERO { Err(format!("`{text}` is negative: write 0 or more")) } else { Ok(amount) }
}

pub fn window_name(text: &str) -> Result<Intern<String>, String> {
    let name = text::clean(text).trim().to_owned();
    let is_valid = (1..=LONGEST_NAME).contains(&name.chars().count());
    is_valid.then(|| Intern::new(name)).ok_or_else(|| format!("a window's name has 1 to {LONGEST_NAME} characters"))
}

/// Only the year first, since 01/02/2027 is two different days.
pub fn date(text: &str) -> Result<Date, String> {
    let day = Date::strptime("%Y-%m-%d", text.trim().replace('/', "-")).ok().filter(|day| day.year() >= 1970);
    day.ok_or_else(|| format!("`{text}` is not a date: write year, month and day, as in \"2027-01-14\""))
}

fn time(text: &str) -> Result<Time, String> {
    let parsed = ["%H:%M", "%H:%M:00"].iter().find_map(|format| Time::strptime(format, text.trim()).ok());
    // `8:3` is more likely half past than three minutes past.
    let parsed = parsed.filter(|_| text.trim().split(':').nth(1).is_some_and(|minutes| minutes.len() == 2));
    parsed.ok_or_else(|| format!("`{text}` is not a time of day: use the 24-hour clock, as in \"08:30\" or \"19:00\""))
}

fn end_time(text: &str) -> Result<Time, String> {
    if text.trim() == "24:00" { Ok(Time::midnight()) } else { time(text) }
}
