//! The fair test of `size`: each Monday it is given only what was known by then, and its advice serves the next week.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use jiff::civil::Weekday;
use jiff::{Timestamp, ToSpan, Zoned};
use serde_json::Value;

use crate::table::Table;

const KNOWN: &str = "known.csv";
const WHOLE: &str = "whole.csv";
const PLAN: &str = "plan.toml";

pub struct Refit<'a> {
    pub binary: &'a Path,
    /// Where it writes its files.
    pub folder: &'a Path,
    /// A CSV whose first two columns are the start and the end, as in `2026-01-05T08:00:00Z`.
    pub demand: &'a str,
    /// Those of `size`, with the whole model.
    pub flags: &'a [String],
}

/// What a pool did in the weeks that it served.
#[derive(Clone, Copy, Default)]
struct Served {
    starts: f64,
    fast: f64,
    extra_node_hours: f64,
}

impl Served {
    fn plus(self, other: Self) -> Self {
        Self {
            starts: self.starts + other.starts,
            fast: self.fast + other.fast,
            extra_node_hours: self.extra_node_hours + other.extra_node_hours,
        }
    }

    fn in_words(self) -> String {
        let Self { starts, fast, extra_node_hours } = self;
        format!("{:.1}% of {starts}, {extra_node_hours:.0} extra h", 100.0 * fast / starts)
    }
}

impl Refit<'_> {
    pub fn run(&self, table: &mut Table) -> Result<()> {
        fs::write(self.folder.join(WHOLE), self.demand)?;
        let question = self.size(WHOLE, &["--try", "0"])?;
        let objective = question["objective"].as_f64().context("no objective")?;
        let (mut advised, mut fixed, mut unaided) = Default::default();
        for monday in self.mondays(question["time_zone"].as_str().context("no time zone")?)? {
            fs::write(self.folder.join(KNOWN), self.known_at(monday.timestamp())?)?;
            let answer = self.size(KNOWN, &[])?;
            if answer["advice"] == "too-little-data" {
                continue;
            }
            // Where no pool will do, an operator keeps the one that came nearest.
            let best_fixed = candidate(&answer, "best-fixed")?;
            let week = self.serve(candidate(&answer, "recommended").unwrap_or(best_fixed), &monday)?;
            table.note(&format!("  from {}: {}", monday.date(), answer["advice"]), &week.in_words());
            advised = week.plus(advised);
            fixed = self.serve(best_fixed, &monday)?.plus(fixed);
            unaided = self.serve(candidate(&answer, "none")?, &monday)?.plus(unaided);
        }
        ensure!(advised.starts > 0.0, "the demand is too short for any advice to be replayed");
        let holds = advised.fast >= objective * advised.starts;
        table.check(
            "Refitted each Monday: fast starts",
            &advised.in_words(),
            &format!("{}%", objective * 100.0),
            holds,
        );
        table.note("  with each Monday's best fixed pool", &fixed.in_words());
        table.note("  with no pool", &unaided.in_words());
        Ok(())
    }

    fn rows(&self) -> impl Iterator<Item = Result<(Timestamp, &str, &str)>> {
        self.demand.lines().skip(1).map(|line| {
            let (start, rest) = line.split_once(',').context("a row has no end")?;
            let (end, sizes) = rest.split_once(',').context("a row has no size")?;
            Ok((start.parse()?, end, sizes))
        })
    }

    /// Their midnights, between the first start and the last.
    fn mondays(&self, zone: &str) -> Result<Vec<Zoned>> {
        let starts = self.rows().map(|row| Ok(row?.0)).collect::<Result<Vec<_>>>()?;
        let (first, last) = starts.iter().min().zip(starts.iter().max()).context("no session")?;
        let monday = first.in_tz(zone)?.nth_weekday(1, Weekday::Monday)?.start_of_day()?;
        let mondays = std::iter::successors(Some(monday), |monday| monday.checked_add(1.week()).ok());
        Ok(mondays.take_while(|monday| monday.timestamp() < *last).collect())
    }

    /// A session that still runs at that moment has no end yet.
    fn known_at(&self, now: Timestamp) -> Result<String> {
        let mut known = format!("{}\n", self.demand.lines().next().context("no header")?);
        for row in self.rows() {
            let (start, end, sizes) = row?;
            let has_ended = end.parse().is_ok_and(|end: Timestamp| end <= now);
            if start < now {
                known += &format!("{start},{},{sizes}\n", if has_ended { end } else { "" });
            }
        }
        Ok(known)
    }

    /// Replays a candidate over the week from that Monday.
    fn serve(&self, pool: &Value, monday: &Zoned) -> Result<Served> {
        if let Some(plan) = pool["plan"].as_str() {
            fs::write(self.folder.join(PLAN), plan)?;
        }
        let mut flags = vec![format!("--try={}", pool["placeholders"].as_u64().map_or(PLAN.into(), |n| n.to_string()))];
        let size = &pool["placeholder"];
        if size.is_object() && !self.flags.iter().any(|flag| flag.starts_with("--placeholder-")) {
            flags.push(format!("--placeholder-cpu={}", size["cpu"]));
            flags.push(format!("--placeholder-memory={}Gi", size["memory_gib"]));
            flags.push(format!("--placeholder-gpu={}", size["gpu"]));
        }
        // A replay begins with the first time that counts. One second of the week before is left to count, so that the
        // week inherits its nodes and sessions as a real one would.
        let day = |days: i32| monday.checked_add(days.days()).map(|day| day.timestamp());
        let (run_up, end) = (day(-7)?, day(7)?);
        let left_out = [(day(-3_000)?, run_up), (run_up + 1.second(), day(0)?), (end, day(3_000)?)];
        flags.extend(left_out.map(|(from, to)| format!("--exclude={from}..{to}")));

        let answer = self.size(WHOLE, &Vec::from_iter(flags.iter().map(String::as_str)))?;
        let number = |key: &str| anyhow::Ok(candidate(&answer, "tried")?[key].as_f64().unwrap_or_default());
        let starts = number("starts")?;
        Ok(Served { starts, fast: (starts * number("share")?).round(), extra_node_hours: number("extra_node_hours")? })
    }

    fn size(&self, demand: &str, flags: &[&str]) -> Result<Value> {
        let mut size = Command::new(self.binary);
        size.env_clear().env("HOME", self.folder).current_dir(self.folder);
        let output = size.args(["size", "--json", "--demand", demand]).args(self.flags).args(flags).output()?;
        ensure!(output.status.success(), "size failed: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).context("no answer")
    }
}

fn candidate<'a>(answer: &'a Value, name: &str) -> Result<&'a Value> {
    let mut candidates = answer["candidates"].as_array().into_iter().flatten();
    candidates.find(|candidate| candidate["name"] == name).with_context(|| format!("no candidate {name}"))
}
