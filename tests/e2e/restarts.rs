//! Users' starts that are under way when `watch` or `serve` stops are picked up again, and count once.

use std::time::Duration;

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

/// A probe with no schedule keeps `serve` from running its default one.
const CONFIG: &str = "
cluster = 'lab'
journal = 'users.jsonl'
[cloudwatch]
[watch]
all_namespaces = true
[[probe]]
name = 'by-hand'
path = 'coexist'
";

/// It goes on starting until the test opens its access.
fn begin_slow_start(lab: &Lab, name: &str) {
    lab.create_space(Space::new(name).slow_access(Duration::from_secs(300)));
    lab.wait_for("its access probe to fail", || {
        (condition(&lab.get("Workspace", NAMESPACE, name)?, "Available")?["reason"] == "AccessNotReady").then_some(())
    });
}

/// The result of one more start shows that it has heard of all before. Returns what it printed.
fn stop_after_a_start(lab: &Lab, running: Running, name: &str) -> Vec<Value> {
    lab.create_space(Space::new(name));
    result_for(lab, &running, name);
    running.signal("TERM");
    json_lines(&running.wait().exits(0).stdout)
}

/// The Spaces whose results have that ending, sorted.
fn ended<'a>(results: &'a [Value], ending: &str) -> Vec<&'a str> {
    let results = results.iter().filter(|result| result["ending"] == ending);
    let mut names: Vec<_> = results.map(|result| result["space"]["name"].as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

fn verdicts_published(lab: &Lab) -> f64 {
    let verdicts = lab.cloudwatch().datums().into_iter().filter(|datum| datum.name == "UserStartVerdict");
    verdicts.flat_map(|datum| datum.values).map(|(value, count)| value * count).sum()
}

#[track_caller]
fn assert_timed_by_stamps(lab: &Lab, result: &Value) {
    assert_has(result, json!({"ending": "available", "timing": "api", "uncertainty_ms": 1000.0}));
    let truth = lab.truth(result["space"]["name"].as_str().unwrap()).latency.unwrap().as_secs_f64() * 1e3;
    // The rest is for the time between a stamp and the request that carries it.
    assert!((result["latency_ms"].as_f64().unwrap() - truth).abs() < 1500.0, "{truth} against {result:#}");
}

fn each_start_counts_once(command: &str) {
    let lab = Lab::shared();
    without_volumes(&lab);
    write_config(&lab, CONFIG);
    let launch = || start_watching(&lab, &mut canary(&lab, &format!("{command} --json --config canary.toml")));

    let killed = launch();
    begin_slow_start(&lab, "from-before-the-kill");
    killed.signal("KILL");
    killed.wait();

    let stopped = launch();
    begin_slow_start(&lab, "still-starting");
    begin_slow_start(&lab, "up-unwatched");
    let printed = stop_after_a_start(&lab, stopped, "first");
    let slow = ["from-before-the-kill", "still-starting", "up-unwatched"];
    assert_eq!(ended(&printed, "interrupted"), slow);
    assert_eq!(journal(&lab, "users.jsonl"), printed);
    assert_eq!(verdicts_published(&lab), 1.0);

    lab.open_access(NAMESPACE, "up-unwatched");
    lab.wait_available(NAMESPACE, "up-unwatched");
    let restarted = launch();
    result_for(&lab, &restarted, "up-unwatched");
    for name in slow {
        lab.open_access(NAMESPACE, name);
        assert_timed_by_stamps(&lab, &result_for(&lab, &restarted, name));
    }
    restarted.signal("TERM");
    assert_eq!(restarted.wait().exits(0).stdout.lines().count(), 3);

    assert_eq!(stop_after_a_start(&lab, launch(), "last").len(), 1);
    assert_eq!(verdicts_published(&lab), 5.0);
    let report = canary(&lab, "report --journal users.jsonl --format json").finish();
    let report: Value = serde_json::from_str(&report.stdout).unwrap();
    assert_has(&report["users"][0], json!({"start": "new", "count": 5, "failed": 0}));
}

#[test]
fn a_killed_watcher_loses_no_start() {
    let lab = Lab::shared();
    without_volumes(&lab);
    write_config(&lab, &CONFIG.replace("[watch]", "[watch]\ngood_within = '1ms'"));
    let launch = || start_watching(&lab, &mut canary(&lab, "watch --json --config canary.toml"));
    lab.start_space(Space::new("veteran"));

    let killed = launch();
    lab.start_space(Space::new("resumed-unwatched"));
    result_for(&lab, &killed, "resumed-unwatched");
    lab.stop_space(NAMESPACE, "resumed-unwatched");
    ["up-unwatched", "deleted"].into_iter().for_each(|name| begin_slow_start(&lab, name));
    lab.wait_until("both waits to be noted", || {
        let bookmark = std::fs::read_to_string(lab.scratch().join(".users.jsonl.bookmark")).unwrap_or_default();
        bookmark.matches(r#""within_target":false"#).count() == 2 && !bookmark.contains("resumed-unwatched")
    });
    killed.signal("KILL");
    killed.wait();

    lab.open_access(NAMESPACE, "up-unwatched");
    lab.delete("Workspace", NAMESPACE, "deleted");
    lab.resume_space_later(NAMESPACE, "resumed-unwatched");
    lab.start_space(Space::new("wholly-unwatched"));
    ["up-unwatched", "resumed-unwatched"].into_iter().for_each(|name| _ = lab.wait_available(NAMESPACE, name));

    let restarted = launch();
    for name in ["up-unwatched", "resumed-unwatched", "wholly-unwatched"] {
        assert_timed_by_stamps(&lab, &result_for(&lab, &restarted, name));
    }
    let deleted = result_for(&lab, &restarted, "deleted");
    assert_has(&deleted, json!({"verdict": "inconclusive", "ending": "lost-sight", "within_target": false}));
    restarted.signal("TERM");
    assert_eq!(restarted.wait().exits(0).stdout.lines().count(), 4);

    assert_eq!(stop_after_a_start(&lab, launch(), "last").len(), 1);
    assert_eq!((journal(&lab, "users.jsonl").len(), verdicts_published(&lab)), (6, 6.0));
}

#[test]
fn watch_records_the_starts_that_it_leaves_and_picks_them_up_again() {
    each_start_counts_once("watch");
}

#[test]
fn serve_records_the_starts_that_it_leaves_and_picks_them_up_again() {
    each_start_counts_once("serve --listen 127.0.0.1:0");
}
