//! `report` on journals: its flags, files and exit codes.

mod browser;
mod cloudwatch;
mod compare;
mod teams;

use std::fs::{self, File};
use std::process::{Command, Output};

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::offline;

/// A home of its own, which is also the working folder.
pub struct Desk(pub TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn command(&self, args: &str) -> Command {
        let mut command = offline(&format!("report {args}"));
        command.env("HOME", self.0.path()).current_dir(self.0.path());
        command
    }

    pub fn report(&self, args: &str) -> Output {
        self.command(args).output().unwrap()
    }
}

pub fn json_of(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

/// Only the keys that every reader needs.
fn line(cluster: &str, at: &str, good: bool) -> String {
    let result = json!({
        "schema": 1, "id": format!("{cluster}-{at}"), "started_at": at, "cluster": cluster, "probe": "coexist",
        "intended_path": "coexist", "path": "coexist", "verdict": if good { "healthy" } else { "failed" },
        "good": good, "latency_ms": good.then_some(1_200.0),
    });
    format!("{result}\n")
}

#[test]
fn the_exit_code_tells_met_from_missed_from_unknown() {
    let desk = Desk::new();
    let ten_good = String::from_iter((0..10).map(|minute| line("a", &format!("2026-11-03T10:0{minute}:01Z"), true)));
    desk.write("j", ten_good + &line("a", "2026-11-03T11:00:01Z", false));
    desk.write("c.toml", "[[probe]]\npath = 'coexist'\nschedule = '@hourly'\nobjective = 0.5");
    for (args, code, met) in [
        ("--month 2026-11", 1, json!(false)),
        ("--month 2026-11 --objective 50%", 0, json!(true)),
        ("--month 2026-11 --exclude 2026-11-03T11:00..2026-11-03T12:00", 3, json!(null)),
        ("--month 2026-11 --exclude 2026-11-03T11:00..2026-11-03T12:00 --objective 0.9", 0, json!(true)),
        ("--month 2026-11 -c c.toml", 3, json!(null)),
        ("--month 2026-11 -c c.toml --objective 0.95", 3, json!(false)),
        ("--month 2026-11 -c c.toml --min-coverage 0", 0, json!(true)),
        ("--from 2026-11-03T10:00 --to 2026-11-03T12:00 -c c.toml", 0, json!(true)),
        ("--since 1h --to 2026-11-03T12:00 --time-zone Europe/Paris --objective 0.9", 0, json!(true)),
        ("--month 2026-10", 3, json!(null)),
    ] {
        let output = desk.report(&format!("--journal j --format json {args}"));
        assert_eq!((output.status.code(), &json_of(&output)["slos"][0]["met"]), (Some(code), &met), "{args}");
    }
}

#[test]
fn files_and_stdin_make_one_report_of_many_clusters() {
    let (desk, now) = (Desk::new(), Timestamp::now().to_string());
    desk.write("file", line("a", &now, true));
    desk.write("piped", line("a", &now, true) + "INFO ready\n" + &line("b", &now, false));
    let run = |args: &str| {
        let mut command = desk.command(&format!("--journal file --journal - --json {args}"));
        json_of(&command.stdin(File::open(desk.0.path().join("piped")).unwrap()).output().unwrap())
    };
    let counts = |report: &Value| -> Value {
        report["slos"]
            .as_array()
            .unwrap()
            .iter()
            .map(|slo| json!([slo["cluster"], slo["good"], slo["total"]]))
            .collect()
    };
    assert_eq!(counts(&run("--expect-cluster c")), json!([["a", 1, 1], ["b", 0, 1], ["c", 0, 0]]));
    assert_eq!(counts(&run("--cluster b")), json!([["b", 0, 1]]));
    assert_eq!(run("")["lines"], json!({"results": 2, "duplicates": 1, "damaged": 0, "too_new": 0, "other": 1}));
}

#[test]
fn before_the_first_probe_there_is_no_data() {
    let output = Desk::new().report("");
    let text = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(3));
    assert!(text.contains("no data") && text.contains("There is no journal at"), "{text}");
}

#[test]
fn bad_input_is_refused_with_its_fix_and_nothing_is_lost() {
    let (desk, journal) = (Desk::new(), line("a", "2026-11-03T10:00:01Z", true));
    desk.write("j", &journal);
    desk.write("newer", "{\"schema\":2}\n");
    desk.write("utf16", b"\xff\xfe{\0");
    for (args, hint) in [
        ("--journal absent", "cannot read the journal absent"),
        ("--journal .", "cannot read the journal ."),
        ("--journal newer", "Upgrade"),
        ("--journal utf16", "UTF-8"),
        ("--journal j --output ./j", "would overwrite"),
        ("--journal j --output no/such/folder", "cannot write the report"),
        ("--from 2026-11-02 --to 2026-11-01", "must come before"),
        ("--from yesterday", "is not a time"),
        ("--since 30", "give a unit"),
        ("--month november", "2026-11"),
        ("--objective 99", "0.99"),
    ] {
        let output = desk.report(args);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(hint) && output.stdout.is_empty(), "{args}: {said}");
    }
    assert_eq!(desk.read("j"), journal);
}
