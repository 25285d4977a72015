//! What `size` reads and writes, with no cluster.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::*;

#[test]
fn the_written_plan_replays_as_it_was_advised_and_keeps_its_workshops() {
    let folder = with_demand();
    let plan = || fs::read_to_string(folder.path().join("plan.toml")).unwrap();
    let advise = || size_in(&folder, &format!("--demand demand.csv {MODEL} --current 4 --write-plan plan.toml --json"));
    let answer = advise().exits(0).result();
    assert_has(&answer, json!({"schema": 1, "advice": "plan"}));
    let hours = |name| candidate(&answer, name)["extra_node_hours"].as_f64().unwrap();
    assert!(hours("recommended") < hours("best-fixed") / 2.0 && hours("none") == 0.0 && hours("current") > 0.0);
    assert!(plan().contains("mon-fri") && plan().contains("[promise]"), "{}", plan());
    let tried = size_in(&folder, &format!("--demand demand.csv {MODEL} --try plan.toml --json")).exits(0).result();
    assert_eq!(candidate(&tried, "tried")["meets_objective"], true);

    let burst = format!("--burst 30 --over 2m --cpu 8 --at 2040-01-14T10:00 {MODEL} --write-plan plan.toml --json");
    assert_has(&size_in(&folder, &burst).exits(0).result()["workshop"], json!({"placeholders": 6, "lead_ms": 900_000}));
    size_in(&folder, &burst.replace("--burst 30", "--burst 50")).exits(0).says("no longer has 6 on 2040-01-14");
    assert!(plan().matches("2040-01-14").count() == 1 && plan().contains("placeholders = 10"), "{}", plan());
    let elsewhere = format!("--demand demand.csv {MODEL} --time-zone Asia/Tokyo --write-plan plan.toml");
    size_in(&folder, &elsewhere).exits(2).says("windows that it keeps are in UTC");
    advise().exits(0);
    assert!(["mon-fri", "2040-01-14", "09:45"].iter().all(|kept| plan().contains(kept)), "{}", plan());
}

#[test]
fn a_tried_plan_of_another_time_zone_moves_no_workshop() {
    let folder = with_demand();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let paris = "time_zone = 'Europe/Paris'\nplaceholders = 1\n[[window]]\ndate = '2040-01-14'\nplaceholders = 7\n";
    write("a.toml", "time_zone = 'Asia/Tokyo'\nplaceholders = 2");
    write("b.toml", paris);
    write("canary.toml", "[pool]\nplans = ['b.toml']");
    let size = |args: &str| size_in(&folder, &format!("--demand demand.csv {MODEL} --try a.toml {args}"));
    for to in ["b.toml", "b.toml --time-zone Europe/Paris", "- -c canary.toml --time-zone Europe/Paris"] {
        size(&format!("--write-plan {to}")).exits(2).says("in Europe/Paris, and a plan in Asia/Tokyo would move them");
        assert_eq!(read("b.toml"), paris);
    }
    write("a.toml", "time_zone = 'Europe/Paris'\nplaceholders = 2");
    size("--write-plan b.toml --time-zone Asia/Tokyo").exits(0);
    assert!(["Europe/Paris", "2040-01-14", "placeholders = 2"].iter().all(|kept| read("b.toml").contains(kept)));

    write("b.toml", "time_zone = 'UTC'\nplaceholders = 2");
    size("--write-plan b.toml").exits(0).says("no longer has the time zone UTC");
}

#[test]
fn a_printed_plan_keeps_the_workshops_of_the_configs_whatever_it_is_compared_with() {
    let folder = with_demand();
    let today = "time_zone = 'UTC'\nplaceholders = 3\n[[window]]\ndate = '2040-01-14'\nplaceholders = 7 # the exam\n\
        # the night shift\n[[window]]\ndays = 'sat'\nplaceholders = 1\n";
    fs::write(folder.path().join("today.toml"), today).unwrap();
    fs::write(folder.path().join("canary.toml"), "[pool]\nplans = ['today.toml']").unwrap();
    for asked in ["", "--current 2", "--current 2 --burst 30 --over 2m --cpu 8 --at 2040-02-14T10:00"] {
        let sized = size_in(&folder, &format!("-c canary.toml --demand demand.csv {MODEL} {asked} --write-plan -"));
        let plan = sized.exits(0).says("current").stdout;
        assert!(plan.contains("2040-01-14") && plan.contains("placeholders = 3") == asked.contains("burst"), "{plan}");
    }
    let saved = size_in(&folder, &format!("--demand demand.csv {MODEL} --write-plan today.toml"));
    saved.exits(0);
    size_in(&folder, &format!("--demand demand.csv {MODEL} --try 2 --write-plan today.toml")).exits(0);
    let plan = fs::read_to_string(folder.path().join("today.toml")).unwrap();
    assert!(plan.contains("placeholders = 7 # the exam") && plan.matches("Written by").count() == 1, "{plan}");
    assert!(plan.contains("# the night shift\n[[window]]\ndays = 'sat'") && !plan.contains("mon-fri"), "{plan}");
}

#[test]
fn a_course_is_one_window_that_later_advice_keeps_and_an_exam_may_overlap() {
    let folder = with_demand();
    let size = |args: &str| size_in(&folder, &format!("{MODEL} --write-plan plan.toml {args}"));
    let windows = || {
        fs::read_to_string(folder.path().join("plan.toml")).unwrap().parse::<toml::Table>().unwrap()["window"].clone()
    };
    let course = "--burst 30 --over 2m --cpu 8 --for 2h --days tue,thu --last-day 2040-04-30 --at";
    size(&format!("{course} 2040-01-09T10:00 --name ml-101")).exits(0);
    let expected = json!({
        "name": "ml-101", "days": "tue,thu", "first_day": "2040-01-10", "last_day": "2040-04-30",
        "from": "09:45", "to": "12:00", "placeholders": 6,
    });
    assert_eq!(json!(windows()), json!([expected]));
    let exam = size("--burst 5 --cpu 8 --at 2040-02-14T11:00").exits(0).stdout;
    assert!(exam.contains("It overlaps ml-101") && json!(windows())[1]["placeholders"] == 6, "{exam}");
    size(&format!("{course} 2040-01-09T00:05")).exits(0);
    assert_has(&json!(windows())[2], json!({"days": "mon,wed", "first_day": "2040-01-09", "from": "23:50"}));
    size(&format!("{course} 2040-05-01T10:00")).exits(2).says("--last-day is before");

    size("--demand demand.csv").exits(0);
    let advised = json!(windows());
    size("--demand demand.csv").exits(0);
    assert!(advised.as_array().unwrap().contains(&expected) && advised == json!(windows()), "{advised:#}");
}

#[test]
fn a_workshop_takes_the_time_zone_and_the_placeholders_of_its_own_pools_plan() {
    let folder = tempfile::tempdir().unwrap();
    let promise = "[promise]\nshare = 0.95\nwithin = '60s'\nnode_hours_per_week = 1\nplaceholder_cpu = 14";
    for (pool, zone) in [("a", "Asia/Tokyo"), ("b", "Europe/Paris")] {
        let plan = format!("pool = 'warm/{pool}'\ntime_zone = '{zone}'\nplaceholders = 0\n{promise}");
        fs::write(folder.path().join(format!("{pool}.toml")), plan).unwrap();
    }
    fs::write(folder.path().join("canary.toml"), "[pool]\nplans = ['a.toml', 'b.toml']").unwrap();
    let model = MODEL.replace("--placeholder-cpu 2", "");
    let burst = format!("-c canary.toml --burst 5 --over 2m --cpu 8 --at 2040-01-14T10:00 {model} --write-plan -");
    size_in(&folder, &burst).exits(2).says("with --pool");
    let plan = size_in(&folder, &format!("{burst} --pool warm/b")).exits(0).stdout;
    assert!(["Europe/Paris", "09:45", "placeholders of 14 CPUs"].iter().all(|words| plan.contains(words)), "{plan}");
}

#[test]
fn the_promise_of_an_edited_plan_is_renewed_by_its_replay() {
    let folder = with_demand();
    let renewed = |placeholders: u8, share: f64| {
        let promise = format!("[promise]\nshare = {share}\nwithin = '60s'\nnode_hours_per_week = 1");
        let edited = format!("time_zone = 'UTC'\nplaceholders = {placeholders}\n{promise}");
        fs::write(folder.path().join("plan.toml"), edited).unwrap();
        let tried = size_in(&folder, &format!("--demand demand.csv {MODEL} --try plan.toml --write-plan -"));
        let promise = &tried.exits(0).stdout.parse::<toml::Table>().unwrap()["promise"];
        ["share", "node_hours_per_week"].map(|key| promise[key].as_float().unwrap())
    };
    assert!(renewed(0, 0.99)[0] < 0.95);
    assert!(matches!(renewed(5, 0.96), [0.96, hours] if hours >= 5.0 * 168.0));
}

#[test]
fn a_plan_for_placeholders_of_another_size_is_replayed_with_those() {
    let folder = with_demand();
    let asked = format!("--demand demand.csv {}", MODEL.replace("--placeholder-cpu 2", "--json"));
    size_in(&folder, &format!("{asked} --placeholder-cpu 23.5 --placeholder-memory 92Gi --write-plan plan.toml"))
        .exits(0);
    let tried = size_in(&folder, &format!("{asked} --try plan.toml")).exits(0).result();
    assert_has(&candidate(&tried, "tried")["placeholder"], json!({"cpu": 23.5, "memory_gib": 92.0}));
}

#[test]
fn a_limit_on_a_spaces_time_saves_its_nights_and_brings_a_start_each_morning() {
    let folder = tempfile::tempdir().unwrap();
    // From a Monday to that Friday.
    fs::write(folder.path().join("demand.csv"), "start,end,cpu\n2026-01-05 09:00,2026-01-09 17:00,4\n").unwrap();
    let size =
        |args: &str| size_in(&folder, &format!("--demand demand.csv {MODEL} --node-price 2 --stop-after {args}"));
    let limit = size("12h --json").exits(0).result()["stop_after"].take();
    // Each of four nights, less the six minutes in which an empty node goes.
    assert_has(&limit, json!({"stopped_sessions": 1, "more_starts": 4, "node_hours_saved": 47.6, "cost_saved": 95.2}));
    assert!(size("12h").exits(0).stdout.contains("would save 48 of 104 node-hours"));
    size("5m").exits(2).says("under an hour");
    size("12h --write-plan plan.toml").exits(2);
}

/// Four Spaces that start together, and each ask for one of `resource`.
fn log_of(resource: &str) -> String {
    let (from, to) = ("2026-01-05T08:00:00Z", "2026-01-05T09:00:00Z");
    let session = |space: u8| {
        let requests = json!({"cpu": "1", "ephemeral-storage": "1Gi", resource: "1"});
        let session = json!({
            "space": space.to_string(), "generations": [1, 1], "started_at": from, "ended_at": to,
            "requests": requests, "namespace": "team",
        });
        format!("{{\"demand\":1,\"session\":{session}}}\n")
    };
    (0..4).map(session).collect::<String>()
        + &format!("{{\"demand\":1,\"watched\":{}}}\n", json!({"from": from, "to": to}))
}

#[test]
fn any_resource_takes_room_and_a_plan_remembers_its_placeholders() {
    let folder = tempfile::tempdir().unwrap();
    for resource in ["nvidia.com/mig-1g.5gb", "aws.amazon.com/neuroncore", "example.com/dongle"] {
        fs::write(folder.path().join("log"), log_of(resource)).unwrap();
        let size = |args: &str| size_in(&folder, &format!("--demand log {MODEL} --json {args}")).exits(0).result();
        let tried = size(&format!("--try 1 --node-resources {resource}=3"));
        assert_has(candidate(&tried, "tried"), json!({"starts": 4, "warm_starts": 3}));
        let lacking = size("--try 1");
        assert!(lacking["sessions"] == 0 && lacking["notes"].to_string().contains(resource), "{lacking:#}");
        let burst = size(&format!("--burst 9 --resources {resource}=1 --node-resources {resource}=3"));
        assert_has(&burst["workshop"], json!({"placeholders": 3}));
        assert_eq!(burst["workshop"]["space"]["resources"], json!({resource: "1"}));
    }
    let promise = "[promise]\nshare = 0.9\nwithin = '60s'\nnode_hours_per_week = 1\nplaceholder_resources = 'a.io/b=2'";
    fs::write(folder.path().join("plan.toml"), format!("time_zone = 'UTC'\nplaceholders = 1\n{promise}")).unwrap();
    fs::write(folder.path().join("log"), log_of("a.io/b")).unwrap();
    let model = MODEL.replace("--placeholder-cpu 2", "--node-resources a.io/b=3");
    let saved = size_in(&folder, &format!("--demand log {model} --try plan.toml --write-plan -")).exits(0).stdout;
    assert!(saved.contains("placeholder_resources = \"a.io/b=2\""), "{saved}");
}

#[test]
fn a_log_or_a_table_through_a_pipe_is_read_whole() {
    let folder = with_demand();
    let log = fixture("formats/demand-1.jsonl");
    assert!(log.metadata().unwrap().len() > 4_096);
    for file in [log, folder.path().join("demand.csv")] {
        let args = format!("size {MODEL} --try 1 --json --demand");
        let from_the_file = offline(&args).arg(&file).finish().exits(0).result();
        for pipe in ["-", "/dev/stdin"] {
            let mut size = offline(&args).arg(pipe).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            size.stdin.take().unwrap().write_all(&fs::read(&file).unwrap()).unwrap();
            let piped: Value = serde_json::from_slice(&size.wait_with_output().unwrap().stdout).unwrap();
            assert_eq!(piped, from_the_file, "{pipe}");
        }
    }
}

#[test]
fn each_format_says_the_same_and_text_stays_text() {
    let folder = with_demand();
    let demand = fs::read_to_string(folder.path().join("demand.csv")).unwrap();
    fs::write(folder.path().join("demand.csv"), demand.replacen("gpu", "gpu,<b>\u{1b}[31m", 1)).unwrap();
    for format in ["table", "markdown", "html"] {
        let shown = size_in(&folder, &format!("--demand demand.csv {MODEL} --node-price 2.5 --format {format}"))
            .exits(0)
            .stdout;
        for words in ["Keep the pool to a weekly plan", "best-fixed", "assumed", "Cost", "were not used"] {
            assert!(shown.contains(words), "no `{words}` in {shown}");
        }
        assert!(!shown.contains('\u{1b}') && (format == "table" || !shown.contains("<b>")), "{shown}");
        assert_eq!(shown.matches("<figure>").count(), if format == "html" { 2 } else { 0 });
    }
}

#[test]
fn without_a_plan_to_write_or_with_a_bad_row_nothing_is_replaced() {
    let folder = with_demand();
    let demand = fs::read_to_string(folder.path().join("demand.csv")).unwrap();
    let size = |args: &str| size_in(&folder, &format!("--demand demand.csv {MODEL} {args}"));
    size("--write-plan demand.csv").exits(2).says("not a plan");
    size("--output plan.toml").exits(2).says("save a plan with --write-plan");
    size("--output demand.csv").exits(2).says("would overwrite");
    assert_eq!(fs::read_to_string(folder.path().join("demand.csv")).unwrap(), demand);

    let little = size("--exclude 2026-01-12..2026-03-01,2026-01-06 --json --write-plan plan.toml").exits(3).result();
    assert_eq!(little["advice"], "too-little-data");
    assert_eq!(size("--warm-start 2m --json --write-plan plan.toml").exits(1).result()["advice"], "unreachable");
    assert!(!folder.path().join("plan.toml").exists());

    fs::write(folder.path().join("demand.csv"), "start,end,cpu\n2026-01-05 08:00,,4\n2026-01-05 09:00,,64\n").unwrap();
    size("").exits(2).says("row 3").says("64 CPUs");
    fs::File::create(folder.path().join("demand.csv")).unwrap().set_len(1 << 30).unwrap();
    size("").exits(2).says("limit of 512 MiB");
    size_in(&folder, MODEL).exits(3).says("no demand log");
}
