//! A five-field schedule that means what it means to a Kubernetes CronJob.
//!
//! The service's scheduler has the same parser, but freezes a zone's offset and needs both day fields to match.

use std::str::FromStr;

use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Schedule {
    text: String,
    cron: Box<Cron>,
    zone: TimeZone,
}

/// As a scheduled probe's result holds it, so that a report can miss the results that should have followed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct StoredSchedule {
    pub cron: String,
    pub time_zone: String,
}

impl StoredSchedule {
    pub fn parse(&self) -> Option<Schedule> {
        Schedule::parse(&self.cron, TimeZone::get(&self.time_zone).ok()?).ok()
    }
}

impl Schedule {
    /// `None` in a zone that has no name.
    pub fn stored(&self) -> Option<StoredSchedule> {
        Some(StoredSchedule { cron: self.text.clone(), time_zone: self.zone.iana_name()?.into() })
    }

    pub fn parse(text: &str, zone: TimeZone) -> Result<Self, String> {
        let refuse = |why: &str| {
            format!("`{text}` is not a schedule: {why}. Write five fields, as in \"*/10 * * * *\", or @hourly")
        };
        let lower = text.trim().to_lowercase();
        let spelt = match lower.as_str() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            other if other.contains("tz=") => return Err(refuse("give the zone as `time_zone`")),
            other => other,
        };
        let fields: Vec<&str> = spelt.split_whitespace().collect();
        let fields: [&str; 5] = fields
            .try_into()
            .map_err(|fields: Vec<_>| refuse(&format!("it has {}", crate::text::count(fields.len(), "field"))))?;
        let fields =
            fields.iter().enumerate().map(|(position, field)| as_kubernetes_reads(position, field).map_err(refuse));
        let cron = Cron::from_str(&fields.collect::<Result<Vec<_>, _>>()?.join(" ")).map_err(|error| {
            refuse(
                error.to_string().trim_start_matches("Component error: ").trim_end_matches('.').to_lowercase().as_str(),
            )
        })?;
        Ok(Self { text: text.trim().to_owned(), cron: Box::new(cron), zone })
    }

    /// Whether the minute that holds `at` is a slot. A skipped DST hour has none and a repeated one has each twice.
    pub fn is_due(&self, at: Timestamp) -> bool {
        let minute = at.as_second().div_euclid(60) * 60;
        let wall_clock = chrono::DateTime::from_timestamp(minute + i64::from(self.zone.to_offset(at).seconds()), 0);
        wall_clock.is_some_and(|wall_clock| self.cron.is_time_matching(&wall_clock).unwrap_or(false))
    }

    /// The slots from `from` up to, and without, `until`.
    pub fn slots(&self, from: Timestamp, until: Timestamp) -> impl Iterator<Item = Timestamp> {
        let first = Timestamp::from_second(from.as_second().div_euclid(60) * 60).ok();
        let minutes = std::iter::successors(first, |minute| minute.checked_add(SignedDuration::from_mins(1)).ok());
        minutes.take_while(move |minute| *minute < until).filter(move |minute| *minute >= from && self.is_due(*minute))
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

/// Refuses croner's extensions, and spells out what the two read differently.
fn as_kubernetes_reads(position: usize, field: &str) -> Result<String, &'static str> {
    const NAMES: [&str; 2] = ["jan feb mar apr may jun jul aug sep oct nov dec", "sun mon tue wed thu fri sat"];
    let is_name = |word: &str| position >= 3 && NAMES[position - 3].split(' ').any(|name| name == word);
    let is_plain = |word: &str| {
        matches!(word, "*" | "?") || word.parse::<u8>().is_ok_and(|_| !word.starts_with('+')) || is_name(word)
    };
    if !field.split([',', '-', '/']).all(is_plain) {
        return Err("Kubernetes takes only numbers, month and day names, `*`, `?`, `,`, `-` and `/`");
    }
    let mut parts = Vec::new();
    for part in field.replace('?', "*").split(',') {
        let (range, step) = part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
        if position == 4 && range.split('-').any(|day| day.parse::<u8>() == Ok(7)) {
            return Err("Sunday is 0");
        }
        parts.push(match (range, step) {
            // A star anywhere in a field makes it a wildcard, which decides how the two day fields combine.
            ("*", None | Some("1")) => return Ok("*".into()),
            ("*", Some(step)) if position == 4 => format!("0-6/{step}"),
            (from, Some(step)) if from != "*" && !from.contains('-') => {
                format!("{from}-{}/{step}", [59, 23, 31, 12, 6][position])
            }
            _ => part.to_owned(),
        });
    }
    Ok(parts.join(","))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn slots(text: &str, zone: &str, from: &str, until: &str) -> Vec<String> {
        let schedule = Schedule::parse(text, TimeZone::get(zone).unwrap()).unwrap();
        let at = |day| format!("{day}T00:00:00Z").parse().unwrap();
        schedule.slots(at(from), at(until)).map(|slot| slot.strftime("%d %H:%M").to_string()).collect()
    }

    #[test]
    fn either_day_field_may_match_unless_one_is_a_star() {
        let days = |text| slots(text, "UTC", "2026-12-01", "2026-12-10");
        assert_eq!(days("0 9 2 * SUN"), ["02 09:00", "06 09:00"]);
        assert_eq!(days("0 9 */1 * 0"), ["06 09:00"]);
        assert_eq!(days("0 9 ? dec 5/1"), ["04 09:00", "05 09:00"]);
        assert_eq!(days("@weekly"), ["06 00:00"]);
    }

    #[test]
    fn daylight_saving_skips_and_repeats_slots() {
        assert_eq!(slots("30 2 * * *", "America/New_York", "2026-03-07", "2026-03-10"), ["07 07:30", "09 06:30"]);
        assert_eq!(slots("30 1 * * *", "America/New_York", "2026-11-01", "2026-11-02"), ["01 05:30", "01 06:30"]);
    }

    #[test]
    fn what_kubernetes_refuses_is_refused() {
        for text in [
            "",
            "0 * * * * *",
            "0 0 L * *",
            "0 0 * * 1#2",
            "0 0 * * 7",
            "60 * * * *",
            "*/0 * * * *",
            "TZ=UTC 0 * * * *",
        ] {
            assert!(Schedule::parse(text, TimeZone::UTC).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_step_of_minutes_fires_on_its_multiples(step in 1..60_i64, minute in 0..10_000_000_i64) {
            let schedule = Schedule::parse(&format!("*/{step} * * * *"), TimeZone::UTC).unwrap();
            prop_assert_eq!(schedule.is_due(Timestamp::from_second(minute * 60 + 59).unwrap()), minute % 60 % step == 0);
        }
    }
}
