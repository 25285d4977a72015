//! What `pool` shows and does, for people and for scripts.

use canary_core::pool::plan::PoolName;
use canary_core::pool::resize::{PoolWrite, Record, describe_rival};
use canary_core::text::{clean, count, listed};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::resize::{Resize, Status};

const SCHEMA: u32 = 1;

pub fn status(status: &Status, zone: &TimeZone) -> String {
    let time = |at: Timestamp| at.to_zoned(zone.clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string();
    let mut rows = vec![("Wanted now", format!("{}, on {}", count(status.planned, "placeholder"), time(status.at)))];
    let next = status.next.iter().map(|change| format!("{} from {}", change.placeholders, time(change.at)));
    rows.extend(next.enumerate().map(|(index, change)| (if index == 0 { "Next" } else { "" }, change)));
    rows.extend(status.next.is_empty().then(|| ("Next", "no change within a year".into())));
    rows.extend(status.dated.iter().map(|dated| ("Dated", format!("{} on {}", dated.placeholders, dated.window))));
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
    rows.extend(warnings.map(|warning| ("Warning", warning)));
    let rows: String = rows.iter().map(|(label, value)| format!("\n  {label:<12} {}", clean(value))).collect();
    format!("{}{rows}", status.pool)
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
