//! `export`, and the commands that read one.

use std::fs::{self, File};
use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

const REPORT: &str = "report --json --month 2026-02";
const SIZE: &str = "size --try 2 --json --node-cpu 47 --node-memory 184Gi --consolidate-after 5m";

#[test]
fn size_takes_the_pool_from_an_export_and_agrees_with_the_report_on_what_it_bought() {
    let folder = tempfile::tempdir().unwrap();
    lab::year::write(folder.path(), 30, 59).unwrap();
    let run = |args: &str| offline(args).current_dir(folder.path()).finish();
    run("export -c config.toml --journal journal.jsonl -o canary.tar.gz").exits(0);
    let size = |args: &str| run(&format!("size --journal canary.tar.gz --json {args}")).exits(0).result();
    let report = run("report --journal canary.tar.gz --json --from 2026-01-01 --to 2026-03-01").result();
    let (bought, tried) = (&report["cost"]["pools"][0]["bought"], size("--try 2"));
    assert_eq!(tried["pool"], report["cost"]["pools"][0]["pool"]);
    let today = tried["candidates"].as_array().unwrap().iter().find(|it| it["name"] == "current").unwrap();
    for key in ["starts", "cold_starts_spared", "waiting_saved_hours"] {
        assert!(bought[key].as_f64() > Some(0.0) && today[key] == bought[key], "{key}: {today} against {bought}");
    }
    let stopped = |args: &str| size(&format!("--stop-after 12h {args}"))["stop_after"]["stopped_sessions"].as_u64();
    let [january, february] =
        ["2026-02-01..2026-04-01", "2026-01-01..2026-02-01"].map(|it| stopped(&format!("--exclude {it}")));
    assert!(january.min(february) > Some(0) && Some(january.unwrap() + february.unwrap()) == stopped(""));
    run("size --journal canary.tar.gz --pool a/b").exits(2).says("overprovisioning/spaces-placeholder-cpu");
}

#[test]
fn an_export_gives_what_the_files_do_and_one_that_is_cut_short_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    lab::year::write(folder.path(), 10, 59).unwrap();
    let plan = "time_zone = 'UTC'\nplaceholders = 2\n[promise]\nshare = 0.5\nwithin = '1m'\nnode_hours_per_week = 9";
    fs::write(path("ours.toml"), plan).unwrap();
    let append =
        |name, text: &str| File::options().append(true).open(path(name)).unwrap().write_all(text.as_bytes()).unwrap();
    append("config.toml", "[pool]\nplans = ['ours.toml']\n");
    let run = |args: &str| offline(args).current_dir(folder.path()).finish();
    let answer = |args: &str| {
        let mut answer: Value = run(args).result();
        // `size` says where it has the pool from.
        if args.starts_with("size") {
            return json!([answer["sessions"], answer["candidates"].as_array().unwrap().last()]);
        }
        answer["generated_at"].take();
        answer
    };
    let files = "-c config.toml --journal journal.jsonl";
    let explain = "explain notebook-3 -n hyperpod-ns-team-1 --start 1 --json";
    let expected = [REPORT, SIZE, explain].map(|command| answer(&format!("{command} {files}")));
    assert!(expected[0]["cost"]["total_amount"].is_f64() && expected[0]["plans"][0]["kept"] == true, "{}", expected[0]);

    // As while the service writes a line.
    append("journal.jsonl", "{\"schema\":1,\"id\":\"to");
    run(&format!("export {files} -o canary.tar.gz")).exits(0);
    assert_eq!([REPORT, SIZE, explain].map(|command| answer(&format!("{command} --journal canary.tar.gz"))), expected);
    assert_eq!(answer(&format!("{SIZE} --demand canary.tar.gz")), expected[1]);
    let piped = offline(&format!("{REPORT} -c config.toml --journal -"))
        .current_dir(folder.path())
        .stdin(File::open(path("canary.tar.gz")).unwrap())
        .output();
    assert_eq!(serde_json::from_slice::<Value>(&piped.unwrap().stdout).unwrap()["cost"], expected[0]["cost"]);
    assert!(run("compare canary.tar.gz journal.jsonl").exits(0).stdout.contains("the very same results"));

    let whole = fs::read(path("canary.tar.gz")).unwrap();
    for length in [whole.len() / 20, whole.len() / 2, whole.len() - 4] {
        fs::write(path("cut.tar.gz"), &whole[..length]).unwrap();
        for command in [REPORT, SIZE] {
            run(&format!("{command} --journal cut.tar.gz")).exits(2).says("cut short");
        }
    }
    run(&format!("export {files} -o canary.tar.gz")).exits(0);
    run(&format!("export {files} -o journal.nodes.jsonl")).exits(2).says("a node log");
    run(&format!("{REPORT} {files} -o canary.tar.gz")).exits(2).says("an export");
    run("export --journal absent").exits(2).says("no journal at absent");
}

#[test]
fn every_format_has_the_cost_and_never_calls_a_space_idle() {
    let folder = tempfile::tempdir().unwrap();
    lab::year::write(folder.path(), 10, 45).unwrap();
    let report = |format: &str| {
        let args = format!("report -c config.toml --journal journal.jsonl --month 2026-02 --format {format}");
        offline(&args).current_dir(folder.path()).finish().stdout
    };
    let cost = serde_json::from_str::<Value>(&report("json")).unwrap()["cost"].take();
    let spared = &cost["pools"][0]["bought"]["cold_starts_spared"];
    assert!(
        spared.as_i64() > Some(0) && cost["watched_hours"] == 336.0 && cost["previous"]["watched_hours"] == 744.0,
        "{cost:#}"
    );
    for format in ["table", "markdown", "html"] {
        let text = report(format);
        for words in
            ["Placeholders only", "Cost by team", "notebook-0", "simulator", "336 of 672 h", "an idle shutdown."]
        {
            assert!(text.contains(words), "no `{words}` in {text}");
        }
        assert!(!text.replace("idle shutdown", "").contains("idle"), "{text}");
    }
    let table = report("csv");
    let rows = csv::Reader::from_reader(table.as_bytes()).into_deserialize().map(Result::unwrap);
    let rows: Vec<std::collections::BTreeMap<String, String>> = rows.collect();
    for kind in ["cost", "cost-pool"] {
        let amount: f64 =
            rows.iter().filter(|row| row["kind"] == kind).map(|row| row["amount"].parse::<f64>().unwrap()).sum();
        assert!((amount - cost["total_amount"].as_f64().unwrap()).abs() < 0.001, "{kind}");
    }
    assert!(["bought", "cost-team", "long-running"].iter().all(|kind| rows.iter().any(|row| row["kind"] == *kind)));
}
