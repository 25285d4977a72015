//! Spells a plan as the file that `Plan::parse` reads.

use std::fmt;

use jiff::civil::Time;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value, value};

use super::{Plan, Promise, Requests, When, Window};
use crate::objects::Quantity;

impl Plan {
    /// A zone without an IANA name is written as an empty one, which `parse` refuses.
    pub fn to_toml(&self) -> String {
        self.document().to_string()
    }

    /// With the comments that the text of an `earlier` plan has on the keys and the windows that stay.
    pub fn to_toml_in_place_of(&self, earlier: &str) -> String {
        let mut new = self.document();
        let (Ok(plan), Ok(old)) = (Self::parse(earlier), earlier.parse::<DocumentMut>()) else {
            return new.to_string();
        };
        copy_comments(&old, &mut new);
        let old_tables = || old.get("window").and_then(Item::as_array_of_tables).into_iter().flatten();
        let new_tables = new.get_mut("window").and_then(Item::as_array_of_tables_mut);
        for (window, table) in self.windows.iter().zip(new_tables.into_iter().flat_map(ArrayOfTables::iter_mut)) {
            if let Some((_, old)) = plan.windows.iter().zip(old_tables()).find(|(old, _)| old.has_the_times_of(window))
            {
                copy_comments(old, table);
            }
        }
        new.to_string()
    }

    fn document(&self) -> DocumentMut {
        let mut plan = DocumentMut::new();
        plan.extend(self.pool.iter().map(|pool| ("pool", pool.to_string())));
        plan["time_zone"] = value(self.time_zone.iana_name().unwrap_or_default());
        plan["placeholders"] = value(Value::from(self.placeholders as i64).decorated(" ", " # outside every window"));
        plan["window"] = ArrayOfTables::from_iter(self.windows.iter().map(window_table)).into();
        plan.extend(self.promise.iter().map(|promise| ("promise", promise_table(promise))));
        plan
    }
}

fn window_table(window: &Window) -> Table {
    let mut table = Table::new();
    table[if window.is_dated() { "date" } else { "days" }] = value(window.when.to_string());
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

fn copy_comments(old: &Table, new: &mut Table) {
    *new.decor_mut() = old.decor().clone();
    for (mut key, item) in new.iter_mut() {
        if let (Some((old_key, Item::Value(old))), Item::Value(new)) = (old.get_key_value(&key), item) {
            *key.leaf_decor_mut() = old_key.leaf_decor().clone();
            *new.decor_mut() = old.decor().clone();
        }
    }
}

fn times(window: &Window) -> [String; 2] {
    let clock = |time: Time| time.strftime("%H:%M").to_string();
    [clock(window.from), if window.to == Time::midnight() { "24:00".into() } else { clock(window.to) }]
}

impl fmt::Display for When {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Weekly(days) => days.fmt(f),
            Self::Date(date) => date.fmt(f),
        }
    }
}

/// `mon-fri 08:30-19:00`.
impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = times(self);
        write!(f, "{} {from}-{to}", self.when)
    }
}
