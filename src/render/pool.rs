//! What `pool` shows and does, for people and for scripts.

use canary_core::pool::plan::{Plan, PoolName};
use canary_core::pool::resize::{PoolWrite, Record, describe_rival};
use canary_core::text::{clean, count, listed};
use jiff::{Timestamp, ToSpan};
use serde_json::{Value, json};

use crate::resize::{DAYS_SHOWN, Resize, Status};

const SCHEMA: u32 = 1;

pub fn status(status: &Status, plan: &Plan) -> String {
    let time = |at: Timestamp| at.to_zoned(plan.time_zone.clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string();
    let by = |window: &Option<String>| window.as_ref().map_or("outside every window".into(), |it| format!("by {it}"));
    let now = format!("{}, on {}, {}", count(status.planned, "placeholder"), time(status.at), by(&status.window));
    let mut rows = vec![("Wanted now", now)];
    let next = if status.coming.len() > status.next.len() { &status.coming } else { &status.next };
    let next = next.iter().map(|it| format!("{} from {}, {}", it.placeholders, time(it.at), by(&it.window)));
    rows.extend(next.enumerate().map(|(index, change)| (if index == 0 { "Next" } else { "" }, change)));
    rows.extend(status.next.is_empty().then(|| ("Next", "no change within a year".into())));
    rows.extend(status.dated.iter().map(|dated| {
        let name = dated.name.as_ref().map_or(String::new(), |name| format!(" ({name})"));
        ("Calendar", format!("{} on {}{name}", dated.placeholders, dated.window))
    }));
    rows.extend(
        (!status.past.is_empty()).then(|| ("In the past", listed(status.past.iter().map(|past| &past.window)))),
    );
    let there = format!("{}, {} ready", count(status.replicas, "placeholder"), status.ready);
    rows.push(("There", there));
    rows.extend(status.unusable.iter().map(|it| ("Not counted", format!("{} {}", it.node, it.reason))));
    rows.extend(status.nodes.map(|nodes| ("Nodes", format!("{nodes}, with those that users hold"))));
    rows.push(match (&status.refusal, &status.autoscaler_config_map) {
        (Some(refusal), _) => ("Refused", refusal.clone()),
        (None, Some(name)) => ("Sized by", format!("an autoscaler, from ConfigMap {name}")),
        (None, None) => ("Sized by", "its replicas alone".into()),
    });
    let found = status.record.as_ref().map(|record| {
        format!(
            "{}, on {}. `pool release` puts that back",
            count(record.replicas, "placeholder"),
            time(record.found_at)
        )
    });
    rows.push(("First found", found.unwrap_or_else(|| "no plan has been applied".into())));
    let warnings = status.warning.clone().into_iter().chain(describe_rival(&status.rival_resizes));
    rows.extend(warnings.chain(plan.lowered_courses()).map(|warning| ("Warning", warning)));
    let rows: String = rows.iter().map(|(label, value)| format!("\n  {label:<12} {}", clean(value))).collect();
    format!("{}{rows}\n\n{}", status.pool, calendar(plan, status.at))
}

/// A line a day, with the most that the plan wants in each hour.
fn calendar(plan: &Plan, now: Timestamp) -> String {
    let zone = &plan.time_zone;
    let width = plan.peak().to_string().len().max(2) + 1;
    let most = |hour: jiff::civil::DateTime| {
        let [from, to] = [hour, hour.saturating_add(1.hour())].map(|at| zone.to_timestamp(at).unwrap_or(now));
        let within = plan.changes(from, to).into_iter().filter(|change| change.at < to);
        match within.map(|change| change.placeholders).fold(plan.wanted_at(from), usize::max) {
            0 => format!("{:>width$}", "."),
            most => format!("{most:>width$}"),
        }
    };
    let hours = String::from_iter((0..24).map(|hour| format!("{:>width$}", format!("{hour:02}"))));
    let mut lines = vec![
        format!("  Placeholders by the hour, in {}", zone.iana_name().unwrap_or("UTC")),
        format!("{:11}{hours}", ""),
    ];
    for day in zone.to_datetime(now).date().series(1.day()).take(DAYS_SHOWN.into()) {
        lines.push(format!(
            "  {}{}",
            day.strftime("%a %m-%d"),
            String::from_iter((0..24).map(|hour| most(day.at(hour, 0, 0, 0))))
        ));
    }
    lines.join("\n")
}

pub fn status_json(status: &Status) -> String {
    let mut object = json!(status);
    object["schema"] = SCHEMA.into();
    object.to_string()
}

/// The writes that are still to be made, one a line.
pub fn patches(resize: &Resize) -> String {
    let line = |write| {
        let (verb, object, body) = describe(&resize.pool, write);
        let body = if body.is_null() { String::new() } else { format!(" {body}") };
        format!("\n  {}", clean(&format!("{verb} {object}{body}")))
    };
    let lines: String = resize.writes.iter().map(line).collect();
    format!("{} would have {}:{lines}", resize.pool, count(resize.placeholders, "placeholder"))
}

pub fn applied(resize: &Resize) -> String {
    let size = count(resize.placeholders, "placeholder");
    match resize.writes.as_slice() {
        [] | [PoolWrite::Record(_)] => format!("{} is already set to {size}, as planned", resize.pool),
        _ => format!("{} is now set to {size}", resize.pool),
    }
}

pub fn released(resize: &Resize) -> String {
    match resize.writes.as_slice() {
        [] => format!("{} is under no plan to release, so there is nothing to put back", resize.pool),
        [PoolWrite::Settings { .. }, ..] => {
            format!("{} has its own settings back, and its autoscaler sizes it by the nodes there are now", resize.pool)
        }
        _ => format!("{} has its own settings back, with {}", resize.pool, count(resize.placeholders, "placeholder")),
    }
}

pub fn resize_json(resize: &Resize, dry_run: bool) -> String {
    let write = |write| {
        let (verb, object, body) = describe(&resize.pool, write);
        json!({"verb": verb, "object": object, "body": body})
    };
    let writes: Vec<Value> = resize.writes.iter().map(write).collect();
    let Resize { pool, placeholders, .. } = resize;
    json!({"schema": SCHEMA, "pool": pool, "placeholders": placeholders, "dry_run": dry_run, "writes": writes})
        .to_string()
}

fn describe(pool: &PoolName, write: &PoolWrite) -> (&'static str, String, Value) {
    let record = || format!("configmap/{}", Record::config_map(pool));
    match write {
        PoolWrite::Record(found) => ("record", record(), json!(found)),
        PoolWrite::Settings { name, patch } => ("patch", format!("configmap/{name}"), patch.clone()),
        PoolWrite::Scale(patch) => ("patch", format!("deployment/{}/scale", pool.name), patch.clone()),
        PoolWrite::DeleteRecord => ("delete", record(), Value::Null),
    }
}
