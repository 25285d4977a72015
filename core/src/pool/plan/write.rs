//! Spells a plan as the file that `Plan::parse` reads.

use std::fmt;

use jiff::civil::Time;

use super::{Plan, Promise, Requests, When, Window};
use crate::objects::Quantity;

impl Plan {
    /// A zone without an IANA name is written as an empty one, which `parse` refuses.
    pub fn to_toml(&self) -> String {
        let mut lines = Vec::from_iter(self.pool.iter().map(|pool| format!("pool = \"{pool}\"")));
        lines.push(format!("time_zone = \"{}\"", self.time_zone.iana_name().unwrap_or_default()));
        lines.push(format!("placeholders = {} # outside every window", self.placeholders));
        lines.extend(self.windows.iter().flat_map(window_lines));
        lines.extend(self.promise.iter().flat_map(promise_lines));
        lines.join("\n") + "\n"
    }
}

fn window_lines(window: &Window) -> Vec<String> {
    let key = match window.when {
        When::Weekly(_) => "days",
        When::Date(_) => "date",
    };
    let mut lines = vec!["\n[[window]]".to_owned(), format!("{key} = \"{}\"", window.when)];
    if !window.is_whole_day() {
        let [from, to] = times(window);
        lines.extend([format!("from = \"{from}\""), format!("to = \"{to}\"")]);
    }
    lines.push(format!("placeholders = {}", window.placeholders));
    lines
}

fn promise_lines(promise: &Promise) -> Vec<String> {
    let mut lines = vec![
        "\n[promise]".to_owned(),
        format!("share = {:?}", promise.share),
        format!("within = \"{}\"", humantime::format_duration(promise.within)),
        format!("node_hours_per_week = {:?}", promise.node_hours_per_week),
    ];
    let Requests { cpu, memory, gpus, extended } = promise.placeholder.unwrap_or_default();
    let named =
        [("cpu", cpu), ("memory", memory), ("gpu", gpus)].into_iter().filter(|(_, amount)| *amount > Quantity::ZERO);
    lines.extend(named.map(|(resource, amount)| format!("placeholder_{resource} = \"{amount}\"")));
    lines.extend((!extended.is_empty()).then(|| format!("placeholder_resources = \"{extended}\"")));
    lines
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
