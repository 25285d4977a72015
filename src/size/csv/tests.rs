use std::io::{self, Cursor};

use canary_core::sizing::dimensions::GIB;
use jiff::Timestamp;
use proptest::prelude::*;

use super::*;
use crate::size::input::Input;
use crate::testing::seeded;

const HEADER: &str = "started_at,ended_at,cpu,memory_gib,gpu\n";

fn read(text: &str, order: Option<DateOrder>) -> Result<Table, TableError> {
    read_bytes(text.into(), order)
}

fn read_bytes(bytes: Vec<u8>, order: Option<DateOrder>) -> Result<Table, TableError> {
    let (zone, zones) = (&TimeZone::get("Europe/Luxembourg").unwrap(), &mut ZoneNumbers::default());
    parse(Input::of(Cursor::new(bytes), 0).unwrap().text, CsvSettings { zone, order, zones, most_sessions: 100 })
}

fn only(text: &str) -> SpaceRequest {
    let table = read(text, None).unwrap_or_else(|error| panic!("{text}: {error}"));
    assert_eq!(table.sessions.len(), 1, "{text}");
    table.sessions[0].0
}

fn at(text: &str) -> i64 {
    text.parse::<Timestamp>().unwrap().as_millisecond()
}

#[test]
fn one_session_reads_the_same_however_it_was_saved() {
    let size = Dimensions { millicpus: 500, bytes: 8 * GIB, ..Dimensions::GUIDE };
    let expected = SpaceRequest {
        start: at("2026-11-23T07:44:00Z"),
        end: at("2026-11-23T13:05:00Z"),
        size,
        ..SpaceRequest::default()
    };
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

#[test]
fn a_cell_that_can_be_read_in_two_ways_is_refused_with_its_row() {
    for (row, words) in [
        ("2026-11-03 08:00,,1,\"16,384 MB\",", "Write 16384MB or 16.3840MB"),
        ("2026-11-03 08:00,,0.5,16.384 MiB,", "thousands or decimals"),
        ("2026-11-03 08:00,,\"0,5\",\"16,384 MB\",", "thousands or decimals"),
        ("2026-11-03 08:00,,\"1,500m\",,", "thousands or decimals"),
        ("2026-11-03 08:00,,1,\"1,024\",", "thousands or decimals"),
        ("2026-11-03 08:00,,1 5,,", "not a number of CPUs"),
        ("202611030844,,1,,", "or Unix time"),
        ("261103084456,,1,,", "or Unix time"),
        ("2026110308,,1,,", "or Unix time"),
        ("2611030844,,1,,", "or Unix time"),
        ("1.79542E+09,,1,,", "lost its last digits"),
        ("26-11-03 08:44,,1,,\n26-11-04 08:44,,1,,", "--dates ymd"),
        ("26/11/03 08:44,,1,,", "--dates ymd"),
        ("2026-10-25 02:30,2026-10-25 09:00,1,,", "`2026-10-25 02:30` comes twice"),
        ("2026-10-24 09:00,2026-10-25 02:30,1,,", "`2026-10-25 02:30` comes twice"),
        ("2026-03-29 02:30,,1,,", "--time-zone"),
    ] {
        let error = read(&format!("{HEADER}2026-11-03 07:00,,1,8,\n{row}\n2026-11-03 09:00,,1,8,"), None).unwrap_err();
        assert!(error.row == 3 && error.problem.contains(words), "{row}: {error}");
    }
    assert!(read("start;end;memory\n2026-11-03 08:00;;1.024", None).unwrap_err().problem.contains("thousands"));
}

#[test]
fn another_row_settles_a_decimal_mark_or_where_the_year_is() {
    let first = |text: &str, order| read(text, order).unwrap().sessions[0].0;
    for rows in ["1,125\n2026-11-03 09:00;;0,5", "1.125\n2026-11-03 09:00;;0.5", "1 125m"] {
        assert_eq!(first(&format!("start;end;cpu\n2026-11-03 08:00;;{rows}"), None).size.millicpus, 1_125, "{rows}");
    }
    assert_eq!(only(&format!("{HEADER}2026-11-03 08:00,,1.125,,")).size.millicpus, 1_125);
    let start = |rows, order| first(&format!("{HEADER}26/11/03 01:00,,1,,\n{rows}"), order).start;
    assert_eq!(start("27/11/03 01:00,,1,,", None), at("2003-11-26T00:00:00Z"));
    assert_eq!(start("", Some(DateOrder::Ymd)), at("2026-11-03T00:00:00Z"));
}

#[test]
fn a_column_of_any_resource_is_read_and_one_that_only_hints_at_it_is_refused() {
    let size =
        only("start,end,nvidia.com/gpu,nvidia.com/mig-1g.5gb,kubernetes.io/os,In/Out\n2026-11-03 08:00,,1,2,linux,in")
            .size;
    assert_eq!(size.to_string(), "1 GPU and 2 nvidia.com/mig-1g.5gb");
    for heading in ["memory_mb", "RAM", "num_gpus", "MIG slices", "neuron"] {
        let error = read(&format!("start,end,cpu,{heading}"), None).unwrap_err();
        assert!(error.problem.contains(&format!("`{heading}` may hold")), "{error}");
    }
    assert!(read("start,end,cpu,gpu,gpu_type,cpu_used", None).is_ok());
}

#[test]
fn a_row_has_its_number_in_any_encoding_and_with_any_line_ending() {
    for ending in ["\n", "\r\n", "\r"] {
        let text =
            format!("\u{feff}Caf\u{e9}\n{HEADER}\n2026-11-03 08:00,,1,,\nnever,,1,,\n\u{1a}").replace('\n', ending);
        let latin = text.chars().skip(1).map(|c| c as u8).collect();
        for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), latin, text.into_bytes()] {
            assert_eq!(read_bytes(bytes, None).unwrap_err().row, 5, "{ending:?}");
        }
    }
}

#[test]
fn an_endless_table_is_refused_at_the_row_that_passes_the_limit() {
    let rows = HEADER.to_owned() + &"2026-11-03 08:00,,1,,\n".repeat(101);
    let endless = Input::of(Cursor::new(rows).chain(io::repeat(b'\n')), 0).unwrap().text;
    let terms =
        CsvSettings { zone: &TimeZone::UTC, order: None, zones: &mut ZoneNumbers::default(), most_sessions: 100 };
    assert_eq!(parse(endless, terms), Err(TableError { row: 102, problem: PastLimit::Sessions.to_string() }));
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
