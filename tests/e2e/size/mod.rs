//! `size`: the advice, its formats, and the simulator against real controllers and the lab.

mod against_the_lab;
pub mod cluster;
mod files;

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::*;

const MODEL: &str = "--node-cpu 47 --node-memory 184Gi --placeholder-cpu 2 --consolidate-after 5m --within 60s";

/// A folder with six weeks of 20 users in `demand.csv`.
fn with_demand() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    lab::demand::write(&mut fs::File::create(folder.path().join("demand.csv")).unwrap(), 20, 6).unwrap();
    folder
}

fn size_in(folder: &TempDir, args: &str) -> Finished {
    offline(&format!("size {args}")).current_dir(folder.path()).finish()
}

#[track_caller]
fn candidate<'a>(answer: &'a Value, name: &str) -> &'a Value {
    let candidates = answer["candidates"].as_array().unwrap();
    candidates.iter().find(|candidate| candidate["name"] == name).unwrap_or_else(|| panic!("no {name} in {answer:#}"))
}

/// The simulator's tolerance: a tenth of the starts, and a tenth of the node-hours.
#[track_caller]
fn assert_predicts(answer: &Value, starts: u64, warm_starts: u64, node_hours: f64) {
    let tried = candidate(answer, "tried");
    assert_eq!(tried["starts"], starts, "{tried:#}");
    assert!(
        tried["warm_starts"].as_u64().unwrap().abs_diff(warm_starts) * 10 <= starts,
        "{warm_starts} warm: {tried:#}"
    );
    assert!((tried["node_hours"].as_f64().unwrap() / node_hours - 1.0).abs() <= 0.1, "{node_hours} h: {tried:#}");
}

#[test]
fn it_predicts_what_the_real_scheduler_and_karpenter_did() {
    for name in ["node-sized-placeholder", "small-placeholders"] {
        let real: Value = serde_json::from_slice(&fs::read(fixture(&format!("replays/{name}.json"))).unwrap()).unwrap();
        let number = |key: &str| real[key].as_u64().unwrap();
        let args = format!(
            "size --json --try {} --node-cpu 47910m --node-memory 188530Mi --placeholder-cpu {} --placeholder-memory 8Gi \
             --launch {}s --pull 6s --consolidate-after 30s --terminate {}s --demand",
            number("placeholders"),
            number("placeholder_cpu"),
            number("claim_to_ready_s") + 3,
            number("empty_to_gone_s") - 30,
        );
        let answer = offline(&args).arg(fixture(&format!("replays/{name}.csv"))).finish().exits(0).result();
        assert_predicts(&answer, number("starts"), number("warm_starts"), real["node_hours"].as_f64().unwrap());
    }
}
