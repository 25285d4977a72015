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
    for (days, expected) in [
        ("days = 'sun'; last_day = '2027-03-27'", None),
        ("days = 'sun'; last_day = '2027-03-28'", Some(4)),
        ("days = 'sun'; first_day = '2027-03-29'; last_day = '2028-03-25'", None),
        ("days = 'sun'; first_day = '2060-01-01'", Some(4)),
        ("first_day = '2027-03-20'; last_day = '2027-04-02'", Some(4)),
    ] {
        let plan = one_window("Europe/Paris", &format!("from = '02:30'; to = '09:00'; {days}"));
        assert_eq!(Plan::parse(&plan).err().map(|mistake| mistake.line), expected, "{days}");
    }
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
        ("date = \"2027-01-14\"", "first_day = 2027-01-14", 10, "both `first_day` and `last_day`"),
        ("date = \"2027-01-14\"", "date = 2027-01-14\nlast_day = 2027-01-15", 10, "`date` is one day"),
        ("date = \"2027-01-14\"", "first_day = 2027-12-23\nlast_day = 2027-01-02", 12, "check its year"),
        ("\"mon-fri\"", "'sun'\nfirst_day = 2027-01-11\nlast_day = 2027-01-16", 4, "none of its `days`"),
        ("\"mon-fri\"", "'sun'\nname = ' '", 6, "1 to 63 characters"),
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
    let day = || (25..=30_i8).prop_map(|day| date(2027, 3, day));
    let weekly = (1..128_u8, prop::option::of(day()), prop::option::of(day())).prop_map(|(bits, first, last)| {
        let week = Weekday::Monday.cycle_forward().take(7).enumerate();
        When::Weekly(week.filter(|(bit, _)| bits >> bit & 1 == 1).map(|(_, day)| day).collect(), Term { first, last })
    });
    let dated = (day(), 0..3).prop_map(|(first, more): (_, i32)| When::Dated(first, first + more.days()));
    let clock = || (0..48_i8).prop_map(|half| time(half / 2, half % 2 * 30, 0, 0));
    let name = prop::option::of("[a#\"é]{1,3}".prop_map(|name| window_name(&name).unwrap()));
    let window = |(name, when, from, to, placeholders)| Window { name, when, from, to, placeholders };
    (name, prop_oneof![weekly, dated], clock(), clock(), 0..9_usize).prop_map(window)
}

/// Of the windows, those that the parser takes.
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
        let rewritten = PlanFile::text_of(&plan, &[], None, Some(&PlanFile::parse(commented.clone(), 9).unwrap()));
        prop_assert!(rewritten.ends_with(&commented), "{}", rewritten);
        prop_assert_eq!(Plan::parse(&plan.to_toml()), Ok(plan));
    }

    #[test]
    fn the_size_is_that_of_the_largest_open_window_and_the_changes_tell_the_same(plan in plans()) {
        let first = half_hours().next().unwrap();
        let changes = plan.changes(first, first + SignedDuration::from_hours(9 * 24));
        prop_assert!(changes.windows(2).all(|pair| pair[0].placeholders != pair[1].placeholders));
        for at in half_hours() {
            let clock = plan.time_zone.to_datetime(at);
            let open = plan.windows.iter().filter(|window| is_open(window, clock.date(), clock.time()));
            let (dated, weekly): (Vec<&Window>, Vec<_>) = open.partition(|window| window.is_dated());
            let largest = |windows: Vec<&Window>| windows.iter().map(|window| window.placeholders).max();
            let wanted = largest(dated).or(largest(weekly)).unwrap_or(plan.placeholders);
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
    let earlier = Plan::parse(&(weekly(2) + &dates.concat())).unwrap();
    plan.keep(&earlier.windows[1..], &earlier, &[]);
    assert_eq!(Vec::from_iter(plan.windows.iter().map(|window| window.placeholders)), [5, 5, 1, 3, 9]);
}

fn stored(name: &str) -> PlanFile {
    PlanFile::parse(std::fs::read_to_string(crate::testing::fixture(&format!("formats/{name}"))).unwrap(), 20).unwrap()
}

#[test]
fn a_universitys_year_is_under_thirty_lines_and_keeps_its_hours_over_both_changes_of_the_clocks() {
    let PlanFile { plan, text } = stored("plan-2.toml");
    assert!(text.lines().count() < 30);
    let changes = |after, until| changes(&text, after, until);
    assert_eq!(changes("2027-01-04", "2027-01-11"), ["07 16:00 4", "07 19:00 1"], "before the term");
    assert_eq!(changes("2027-03-11", "2027-03-12"), ["11 14:45 6", "11 17:00 4", "11 19:00 1"]);
    let exam_week = ["16 13:45 6", "16 16:00 1", "18 13:30 9", "18 15:30 6", "18 16:00 4", "18 18:00 1"];
    assert_eq!(changes("2027-03-12", "2027-03-19"), exam_week);
    assert_eq!(changes("2027-04-30", "2027-05-07"), ["06 15:00 4", "06 18:00 1"], "after the term");
    assert_eq!(changes("2027-11-01", "2027-11-12"), ["04 15:00 4", "04 18:00 1", "11 16:00 4", "11 19:00 1"]);
    assert_eq!(changes("2027-12-17", "2028-06-01"), ["23 05:00 0", "03 05:00 1"]);

    let deciders = plan.next_changes("2027-03-18T00:00:00Z".parse().unwrap());
    let deciders = Vec::from_iter(deciders.iter().take(4).map(|change| change.window.map(|window| window.label())));
    let expected = [Some("exam"), Some("machine learning"), Some("thu 11:00-14:00 until 2027-12-17"), None];
    assert_eq!(deciders, expected.map(|label| label.map(String::from)));
    assert_eq!(plan.events_during(&plan.windows[2]), plan.windows[..2]);
}

#[test]
fn the_first_releases_plan_means_what_it_did_and_its_weekly_windows_are_the_searchs() {
    let file = stored("plan-1.toml");
    assert_eq!(changes(&file.text, "2027-01-14", "2027-01-15"), ["14 08:45 1", "14 09:45 6", "14 13:00 0"]);
    assert_eq!(file.advised_and_own(), (file.plan.windows[..2].to_vec(), file.plan.windows[2..].to_vec()));
}

/// As `size` does: `advice` is the windows that its search found.
fn rewritten(earlier: &str, advice: &str) -> String {
    let earlier = PlanFile::parse(earlier.into(), 20).unwrap();
    let mut plan = Plan::parse(&one_window("UTC", advice)).unwrap();
    let advised = plan.windows.clone();
    plan.keep(&earlier.advised_and_own().1, &earlier.plan, &advised);
    PlanFile::text_of(&plan, &advised, None, Some(&earlier))
}

#[test]
fn a_rewrite_replaces_only_the_advised_windows_that_nobody_edited() {
    let typed = "# the night shift\n[[window]] # agreed with the lab\ndays = 'Saturday'   # and no more\nplaceholders = 1\n\
        [[window]]\ndays = ['sun']\nplaceholders = 2\n# the end\n";
    let first = rewritten(&format!("time_zone = 'UTC' # ours\nplaceholders = 0\n{typed}"), "days = 'mon'");
    let second = rewritten(&first, "days = 'tue'");
    assert!(second.ends_with(typed) && second.contains("# ours") && !second.contains("mon"), "{second}");
    assert_eq!(rewritten(&second, "days = 'tue'"), second);

    let edited = rewritten(&second.replace("placeholders = 3", "placeholders = 5"), "days = 'wed'");
    let windows = Plan::parse(&edited).unwrap().windows;
    let windows = Vec::from_iter(windows.iter().map(|window| format!("{} {}", window.when, window.placeholders)));
    assert_eq!(windows, ["wed 3", "tue 5", "sat 1", "sun 2"]);
}

#[test]
fn a_list_of_inline_windows_stays_one_with_its_comments() {
    let typed = "  # courses\n  { days = 'sat', placeholders = 1 }, # first\n  { date = 2027-01-14, placeholders = 7 }, # last\n]\n";
    let first = rewritten(&format!("time_zone = 'UTC'\nplaceholders = 0\nwindow = [\n{typed}"), "days = 'mon'");
    let second = rewritten(&first, "days = 'tue'");
    assert!(second.ends_with(typed) && !second.contains("mon"), "{second}");
    assert_eq!(Plan::parse(&second).unwrap().windows.len(), 3);
}
