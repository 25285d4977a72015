use jiff::civil::{Time, Weekday, date, time};
use jiff::{SignedDuration, ToSpan};
use proptest::prelude::*;

use super::*;

const OFFICE: &str = r#"time_zone = "Europe/Luxembourg"
placeholders = 0

[[window]]
days = "mon-fri"
from = "08:30"
to = "19:00"
placeholders = 2

[[window]]
date = "2027-01-14"
from = "09:30"
to = "13:00"
placeholders = 7
"#;

fn one_window(zone: &str, keys: &str) -> String {
    format!("time_zone = '{zone}'\nplaceholders = 0\n[[window]]\n{}\nplaceholders = 3\n", keys.replace("; ", "\n"))
}

/// In UTC.
fn changes(plan: &str, after: &str, until: &str) -> Vec<String> {
    let at = |day| format!("{day}T00:00:00Z").parse().unwrap();
    let changes = Plan::parse(plan).unwrap().changes(at(after), at(until));
    changes.iter().map(|change| format!("{} {}", change.at.strftime("%d %H:%M"), change.placeholders)).collect()
}

#[test]
fn a_dated_window_beats_the_weekly_ones_while_it_is_open() {
    let expected = ["14 07:30 2", "14 08:30 7", "14 12:00 2", "14 18:00 0", "15 07:30 2", "15 18:00 0"];
    assert_eq!(changes(OFFICE, "2027-01-14", "2027-01-18"), expected);
    let holiday = format!("{OFFICE}[[window]]\ndate = 2027-01-15\nplaceholders = 0");
    assert_eq!(changes(&holiday, "2027-01-14", "2027-01-18"), expected[..4]);
}

#[test]
fn a_window_that_passes_midnight_belongs_to_the_day_it_begins() {
    let plan = one_window("UTC", "days = 'sun'; from = '22:00'; to = '06:00'");
    assert_eq!(changes(&plan, "2027-01-09", "2027-01-13"), ["10 22:00 3", "11 06:00 0"]);
}

#[test]
fn windows_follow_the_wall_clock_and_a_repeated_time_counts_once() {
    assert_eq!(changes(OFFICE, "2027-03-26", "2027-03-30"), ["26 07:30 2", "26 18:00 0", "29 06:30 2", "29 17:00 0"]);
    let plan = one_window("America/New_York", "days = 'sun'; from = '00:30'; to = '01:30'");
    assert_eq!(changes(&plan, "2027-11-07", "2027-11-08"), ["07 04:30 3", "07 05:30 0"]);
}

#[test]
fn a_time_that_daylight_saving_skips_is_refused_only_on_the_days_that_lose_it() {
    let line = |zone, keys| Plan::parse(&one_window(zone, keys)).err().map(|mistake| mistake.line);
    assert_eq!(line("Europe/Paris", "date = '2027-03-28'; from = '02:30'; to = '09:00'"), Some(5));
    assert_eq!(line("Europe/Paris", "date = '2027-03-21'; from = '02:30'; to = '09:00'"), None);
    assert_eq!(line("Europe/Paris", "days = 'sat'; from = '20:00'; to = '02:00'"), Some(6));
    assert_eq!(line("Europe/Paris", "days = 'sun-fri'; from = '20:00'; to = '02:00'"), None);
    assert_eq!(line("America/Nuuk", "days = 'sat'; from = '23:30'; to = '06:00'"), Some(5));
    assert_eq!(line("America/Santiago", "days = 'sun'; from = '00:00'; to = '06:00'"), Some(5));
    assert_eq!(line("America/Santiago", "days = 'sat-sun'"), None);
}

#[test]
fn a_mistake_gets_its_line_and_its_reason() {
    for (good, bad, line, reason) in [
        ("Europe/Luxembourg", "Europe/Luxemburg", 1, "not a time zone"),
        ("placeholders = 0", "", 1, "a size for other hours"),
        ("mon-fri", "weekdays", 5, "not a set of days"),
        ("08:30", "8:30 pm", 6, "24-hour clock"),
        ("08:30", "8:3", 6, "24-hour clock"),
        ("Europe/Luxembourg", "Etc/Unknown", 1, "not a time zone"),
        ("2027-01-14", "01/02/2027", 11, "not a date"),
        ("08:30", "24:00", 6, "24-hour clock"),
        ("19:00", "08:30", 7, "ends when it begins"),
        ("to = \"19:00\"", "", 4, "both `from` and `to`"),
        ("placeholders = 2", "placeholders = -2", 8, "whole number"),
        ("placeholders = 2", "placeholder = 2", 8, "Did you mean `placeholders`?"),
        ("placeholders = 7", "placeholders = 70", 14, "over the cap of 20"),
        ("2027-01-14", "01-02-27", 11, "not a date"),
        ("2027-01-14", "2027-02-30", 11, "not a date"),
        ("date = \"2027-01-14\"", "days = 'fri-sat'", 10, "overlaps the one on line 4 (mon-fri 08:30-19:00)"),
    ] {
        let mistake = Plan::parse_capped(&OFFICE.replace(good, bad), 20).unwrap_err();
        assert!(mistake.line == line && mistake.problem.contains(reason), "{bad}: {mistake}");
    }
}

#[test]
fn other_spellings_mean_the_same() {
    for (usual, other) in [
        ("\"mon-fri\"", "'Monday – Friday'"),
        ("\"mon-fri\"", "['mon', 'Tues', 'wed-fri']"),
        ("\"08:30\"", "'8:30'"),
        ("\"08:30\"", "08:30:00"),
        ("\"2027-01-14\"", "2027-01-14"),
        ("2027-01-14", "2027/01/14"),
    ] {
        assert_eq!(Plan::parse(&OFFICE.replace(usual, other)), Ok(Plan::parse(OFFICE).unwrap()), "{other}");
    }
}

fn windows() -> impl Strategy<Value = Window> {
    let weekly = (1..128_u8).prop_map(|bits| {
        let week = Weekday::Monday.cycle_forward().take(7).enumerate();
        When::Weekly(week.filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, day)| day).collect())
    });
    let dated = (25..=30_i8).prop_map(|day| When::Date(date(2027, 3, day)));
    let clock = || (0..48_i8).prop_map(|half| time(half / 2, half % 2 * 30, 0, 0));
    let window = |(when, from, to, placeholders)| Window { when, from, to, placeholders };
    (prop_oneof![weekly, dated], clock(), clock(), 0..9_usize).prop_map(window)
}

/// Of the windows, those that the parser takes together.
fn plans() -> impl Strategy<Value = Plan> {
    let zones = prop::sample::select(vec!["UTC", "Europe/Paris", "Asia/Kolkata", "America/Nuuk"]);
    (zones, 0..3_usize, prop::collection::vec(windows(), 0..6)).prop_map(|(zone, size, windows)| {
        let mut plan = Plan::fixed(TimeZone::get(zone).unwrap(), size);
        for window in windows {
            plan.windows.push(window);
            if Plan::parse(&plan.to_toml()).is_err() {
                plan.windows.pop();
            }
        }
        plan
    })
}

/// Each half hour of nine days around Europe's change of clocks.
fn half_hours() -> impl Iterator<Item = Timestamp> {
    "2027-03-24T00:00:00Z".parse::<Timestamp>().unwrap().series(30.minutes()).take(9 * 48)
}

/// By the wall clock alone.
fn is_open(window: &Window, day: Date, now: Time) -> bool {
    if window.from < window.to {
        return window.when.includes(day) && window.from <= now && now < window.to;
    }
    (window.when.includes(day) && window.from <= now) || (window.when.includes(day - 1.day()) && now < window.to)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::testing::seeded() })]

    #[test]
    fn a_written_plan_reads_back(
        mut plan in plans(),
        (share, seconds, hours) in (0.0..=1.0, 1..9_000_u64, 0.0..1e5),
        amounts in prop::option::of((1..1_i128 << 50, 0..1_i128 << 50, 0..2_i128)),
    ) {
        let of = |millis| crate::objects::Quantity { millis };
        let extended = format!("a.io/b={},hugepages-2Mi=1Gi", seconds % 3).parse().unwrap_or_default();
        let placeholder = amounts.map(|(cpu, memory, gpus)| Requests { cpu: of(cpu), memory: of(memory), gpus: of(gpus), extended });
        plan.pool = Some("warm/placeholders".parse().unwrap());
        let within = Duration::from_secs(seconds);
        plan.promise = Some(Promise { share, within, node_hours_per_week: hours, placeholder });
        let commented = plan.to_toml().replace('\n', " # beside\n# above\n");
        prop_assert_eq!(Plan::parse(&plan.to_toml_in_place_of(&commented)), Ok(plan.clone()));
        prop_assert_eq!(Plan::parse(&plan.to_toml()), Ok(plan));
    }

    #[test]
    fn the_size_is_that_of_the_one_open_window_and_the_changes_tell_the_same(plan in plans()) {
        let first = half_hours().next().unwrap();
        let changes = plan.changes(first, first + SignedDuration::from_hours(9 * 24));
        prop_assert!(changes.windows(2).all(|pair| pair[0].placeholders != pair[1].placeholders));
        for at in half_hours() {
            let clock = plan.time_zone.to_datetime(at);
            let open = plan.windows.iter().filter(|window| is_open(window, clock.date(), clock.time()));
            let (dated, weekly): (Vec<&Window>, Vec<_>) = open.partition(|window| matches!(window.when, When::Date(_)));
            prop_assert!(dated.len() <= 1 && weekly.len() <= 1, "an overlap was let through");
            let wanted = dated.first().or(weekly.first()).map_or(plan.placeholders, |window| window.placeholders);
            prop_assert_eq!(plan.wanted_at(at), wanted);
            let last = changes.iter().rfind(|change| change.at <= at);
            prop_assert_eq!(last.map_or(plan.wanted_at(first), |change| change.placeholders), wanted);
        }
    }

    #[test]
    fn a_damaged_plan_is_read_or_refused_at_one_of_its_lines(at in 0..OFFICE.len(), cut in 0..9_usize, typed in ".{0,4}") {
        let text = format!("{}{typed}{}", &OFFICE[..at], &OFFICE[(at + cut).min(OFFICE.len())..]);
        if let Err(mistake) = Plan::parse(&text) {
            prop_assert!((1..=text.lines().count() + 1).contains(&mistake.line));
        }
    }
}

#[test]
fn in_a_larger_plan_a_workshop_grows_and_a_holiday_does_not() {
    let weekly = |size| {
        format!(
            "time_zone = 'UTC'\nplaceholders = 0\n[[window]]\ndays = 'mon-fri'\nfrom = '09:00'\nto = '17:00'\nplaceholders = {size}\n"
        )
    };
    let dated = |day, to, size| {
        format!("[[window]]\ndate = '2027-01-{day}'\nfrom = '07:00'\nto = '{to}'\nplaceholders = {size}\n")
    };
    let dates = [dated(11, "12:00", 3), dated(12, "12:00", 1), dated(13, "09:00", 3), dated(14, "12:00", 9)];
    let mut plan = Plan::parse(&weekly(5)).unwrap();
    plan.keep_dates_of(&Plan::parse(&(weekly(2) + &dates.concat())).unwrap());
    assert_eq!(Vec::from_iter(plan.windows.iter().map(|window| window.placeholders)), [5, 5, 1, 3, 9]);
}
