//! Spells a plan as the file that `Plan::parse` reads.

use std::fmt;

use jiff::civil::Time;
use toml_edit::{ArrayOfTables, DocumentMut, Table, Value, value};

use super::{Plan, Promise, Requests, Term, When, Window};
use crate::objects::Quantity;

impl Plan {
    /// A zone without an IANA name is written as an empty one, which `parse` refuses.
    pub fn to_toml(&self) -> String {
        self.document().to_string()
    }

    pub(super) fn document(&self) -> DocumentMut {
        let mut plan = DocumentMut::new();
        plan.extend(self.pool.iter().map(|pool| ("pool", pool.to_string())));
        plan["time_zone"] = value(self.time_zone.iana_name().unwrap_or_default());
        plan["placeholders"] = value(Value::from(self.placeholders as i64).decorated(" ", " # outside every window"));
        plan["window"] = ArrayOfTables::from_iter(self.windows.iter().map(window_table)).into();
        plan.extend(self.promise.iter().map(|promise| ("promise", promise_table(promise))));
        plan
    }
}

pub(super) fn window_table(window: &Window) -> Table {
    let mut table = Table::new();
    table.extend(window.name.map(|name| ("name", name.to_string())));
    match window.when {
        When::Dated(first, last) if first == last => table["date"] = value(first.to_string()),
        when => {
            if let When::Weekly(days, _) = when {
                table["days"] = value(days.to_string());
            }
            let Term { first, last } = when.term();
            table.extend(first.map(|day| ("first_day", day.to_string())));
            table.extend(last.map(|day| ("last_day", day.to_string())));
        }
    }
    if !window.is_whole_day() {
        table.extend(["from", "to"].into_iter().zip(times(window)));
    }
    table["placeholders"] = value(window.placeholders as i64);
    table
}

fn promise_table(promise: &Promise) -> Table {
    let mut table = Table::new();
    table["share"] = value(promise.share);
    table["within"] = value(humantime::format_duration(promise.within).to_string());
    table["node_hours_per_week"] = value(promise.node_hours_per_week);
    let Requests { cpu, memory, gpus, extended } = promise.placeholder.unwrap_or_default();
    let amounts = [("placeholder_cpu", cpu), ("placeholder_memory", memory), ("placeholder_gpu", gpus)];
    let named = amounts.into_iter().filter(|(_, amount)| *amount > Quantity::ZERO);
    table.extend(named.map(|(key, amount)| (key, amount.to_string())));
    table.extend((!extended.is_empty()).then(|| ("placeholder_resources", extended.to_string())));
    table
}

fn times(window: &Window) -> [String; 2] {
    let clock = |time: Time| time.strftime("%H:%M").to_string();
    [clock(window.from), if window.to == Time::midnight() { "24:00".into() } else { clock(window.to) }]
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Weekly(days, _) => days.fmt(f),
            Self::Dated(first, last) if first == last => first.fmt(f),
            Self::Dated(first, last) => write!(f, "{first} to {last}"),
        }
    }
}

/// `tue,thu 09:45-12:00 from 2027-01-11 until 2027-04-30`.
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = times(self);
        write!(f, "{} {from}-{to}", self.when)?;
        let When::Weekly(_, Term { first, last }) = self.when else { return Ok(()) };
        first.map_or(Ok(()), |first| write!(f, " from {first}"))?;
        last.map_or(Ok(()), |last| write!(f, " until {last}"))
    }
}
