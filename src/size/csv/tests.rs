use canary_core::sizing::size::GIB;
use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

const HEADER: &str = "started_at,ended_at,cpu,memory_gib,gpu\n";

fn read(text: &str, order: Option<DateOrder>) -> Result<Table, TableError> {
    parse(text, &TimeZone::get("Europe/Luxembourg").unwrap(), order, &mut Zones::default())
}

fn only(text: &str) -> Request {
    let table = read(text, None).unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!(table.sessions.len(), 1, "{text}");
    table.sessions[0].0
}

fn at(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().as_millisecond()
}

#[test]
fn one_session_reads_the_same_however_it_was_saved() {
    let size = Size { millicpus: 500, bytes: 8 * GIB, ..Size::GUIDE };
    let expected =
        Request { start: at("2026-11-23T07:44:00Z"), end: at("2026-11-23T13:05:00Z"), size, ..Request::default() };
    for text in [
        "started_at,ended_at,cpu,memory_gib,gpu\n2026-11-23T07:44:00Z,2026-11-23T13:05:00Z,0.5,8,0",
        "sep=;\nStarted At;Ended At;CPU;Memory (GiB);GPU\n23.11.2026 08:44;23.11.2026 14:05;0,5;8,0;\n;;;;\n",
        "Start of term, by team\n\ngpu\tuser\tmemory\tend\tstart\tcpus\n\tann\t8Gi\t11/23/26 2:05 PM\t11/23/26 8:44 AM\t500m\n",
        "started_at,ended_at,cpu,memory_gib,gpu\n\"Nov 23, 2026 08:44:00\",23-Nov-2026 14:05,\"0,5\",8192 MiB\n",
        "started_at,ended_at,cpu,memory_gib\n2026/11/23 07:44:00 UTC,2026-11-23 15:05:00.000 +0200,.5,8 GiB\nstarted_at,ended_at,cpu,memory_gib",
        "start,end,cpu,memory\n11/23/2026\u{a0}8:44:00\u{202f}AM,11/23/2026 2:05\u{202f}PM,0.5,8",
        "start|end|cpu|memory\n1795419840|46349.586805556|0.5|8\n",
    ] {
        assert_eq!(only(text), expected, "{text}");
    }
}

#[test]
fn an_empty_end_runs_on_and_an_end_in_the_repeated_hour_follows_its_start() {
    assert_eq!(only(&format!("{HEADER}2026-11-23T07:44:00Z,,1,,")).end, STILL_RUNNING);
    let night = only(&format!("{HEADER}2026-10-25 02:50,2026-10-25 02:10,1,,"));
    assert_eq!(night.end - night.start, 20 * 60_000);
}

#[test]
fn another_row_or_the_flag_settles_which_part_is_the_day() {
    let first_start =
        |rows: &str, order| read(&format!("{HEADER}03/04/2026 02:00,,1,,\n{rows}"), order).unwrap().sessions[0].0.start;
    assert_eq!(first_start("13/04/2026 02:00,,1,,", None), at("2026-04-03T00:00:00Z"));
    assert_eq!(first_start("04/13/2026 02:00,,1,,", None), at("2026-03-04T01:00:00Z"));
    assert_eq!(first_start("", Some(DateOrder::Mdy)), at("2026-03-04T01:00:00Z"));
}

#[test]
fn a_bad_row_is_named_with_its_reason() {
    for (rows, row, words) in [
        ("\n\n03/04/2026 08:00,,1,,\n", 5, "--dates dmy"),
        ("13/04/2026 08:00,,1,,\n04/13/2026 08:00,,1,,", 4, "other way round"),
        ("2026-11-03T08:00:00Z,2026-11-03T07:00:00Z,1,,\n2026-11-03T08:00:00Z,,1,,", 3, "before its start"),
        ("2026-02-30 08:00,,1,,", 3, "not a date"),
        ("2026-11-03 08:00 CST,,1,,", 3, "not a date"),
        ("2026-11-03 08:00,,-1,,", 3, "not a number of CPUs"),
        ("2026-11-03 08:00,,8Gi,,", 3, "not a number of CPUs"),
        ("2026-11-03 08:00,,1,lots,", 3, "not an amount of memory"),
        ("2026-11-03 08:00,,0,5,8,0", 3, "6 cells for 5 columns"),
        ("2026-11-03 08:00,2026-11", 3, "only 2 of 5"),
        (",,1,,", 3, "no start"),
        ("2026-11-03,2026-11-03,1,,\n46349,46350,1,,", 3, "a date and no time"),
    ] {
        let error = read(&format!("A title\n{HEADER}{rows}"), None).unwrap_err();
        assert!(error.row == row && error.problem.contains(words), "{rows}: {error}");
    }
    for (text, words) in [("", "no header"), ("start,cpu", "no ended_at"), ("start,end,cpu,cores", "two columns")] {
        assert!(read(text, None).unwrap_err().problem.contains(words), "{text}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_cell_makes_it_panic(cells in proptest::collection::vec("[0-9a-zTZé:/.,+ \"-]{0,24}|\\PC{0,8}", 5)) {
        let _ = read(&format!("start;end;cpu;memory;gpu\n{}", cells.join(";")), None);
    }

    #[test]
    fn each_spelling_gives_back_the_minute(minute in 20_000_000..40_000_000_i64, spelling in 0..4_usize) {
        let format = ["%F %R%:z", "%d.%m.%Y %T %z", "%b %-d %Y %-I:%M %p %z", "%a %d %B %y %R GMT%z"][spelling];
        let moment = Timestamp::from_second(minute * 60).unwrap().in_tz("Asia/Kolkata").unwrap();
        prop_assert_eq!(only(&format!("{HEADER}{},,1,,", moment.strftime(format))).start, minute * 60_000);
    }
}
