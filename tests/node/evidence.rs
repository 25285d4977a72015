//! What a real kubelet says of a start gives the right phases and cause.
//!
//! `RECORD=tests/fixtures/real-node cargo test --test node evidence` keeps these starts for the core's own tests.

use std::fs;
use std::path::Path;

use lab::{Lab, SHELL_IMAGE};
use serde_json::{Value, json};

use crate::isolation::on_a_real_node;
use crate::support::*;

/// Long enough for the kubelet to try again, and to say that it backs off.
const DOOMED: &str = "--deadline 15s";

/// Nothing can be written from inside the namespaces, so the trace is printed.
#[track_caller]
fn record(lab: &Lab, name: &str, args: &str, expected: (&str, &[&str]), says: &str) -> Value {
    let trace = format!("{name}.jsonl");
    let result = probe(lab, &format!("--trace {trace} {args}")).finish().result();
    let lines = fs::read_to_string(lab.scratch().join(trace)).unwrap();
    println!("\ntrace {}", json!([name, lines]));
    assert_eq!((result["verdict"].as_str().unwrap(), &causes(&result)[..]), expected, "{name}: {result:#}");
    assert!(result["causes"].to_string().contains(says), "{name} must say `{says}`: {result:#}");
    assert_has(&result, json!({"path": "coexist"}));
    assert_eq!(ms_in(&result, "unknown"), 0.0, "{result:#}");
    result
}

fn ms_in(result: &Value, phase: &str) -> f64 {
    let phases = result["phases"].as_array().unwrap();
    phases.iter().find(|it| it["name"] == phase).map_or(0.0, |it| it["ms"].as_f64().unwrap())
}

fn recording(test: impl FnOnce(&Lab)) {
    let (Some(printed), Some(folder)) = (on_a_real_node(test), std::env::var_os("RECORD")) else { return };
    for line in printed.lines().filter_map(|line| line.strip_prefix("trace ")) {
        let [name, lines]: [String; 2] = serde_json::from_str(line).unwrap();
        fs::write(Path::new(&folder).join(format!("{name}.jsonl")), lines).unwrap();
    }
}

#[test]
fn jupyterlab_is_pulled_once_timed_until_it_listens_and_opened() {
    recording(|lab| {
        lab.use_jupyterlab();
        let pulled = record(lab, "pull", "--good-within 2m", ("degraded", &["image-not-cached"]), "jupyterlab:1");
        let cached = record(lab, "cached", "--good-within 2m", ("healthy", &[]), "");
        assert!(ms_in(&pulled, "image") > 0.0 && ms_in(&cached, "image") == 0.0, "{pulled:#}\n{cached:#}");
        assert!(ms_in(&cached, "readiness") > 0.0, "{cached:#}");
        assert_has(&cached, json!({"ide_checked": true}));

        let web = lab.web_ui();
        web.forward(lab::real_node::ide_of);
        let opened = probe(lab, "--good-within 2m --open --open-ca").arg(lab.ca_file()).finish().exits(0).result();
        assert_has(&opened, json!({"verdict": "healthy"}));
        assert!(opened["open_ms"].as_f64().unwrap() > opened["latency_ms"].as_f64().unwrap(), "{opened:#}");
    });
}

#[test]
fn each_trouble_in_a_container_is_named() {
    recording(|lab| {
        without_volumes(lab);
        let init = json!({"name": "clone-repos", "image": SHELL_IMAGE, "command": ["sleep", "12"]});
        patch_template(lab, json!({"defaultInitContainers": [init]}));
        let slow = record(lab, "slow-init", "--good-within 10s", ("degraded", &["init-slow"]), "clone-repos");
        assert!(ms_in(&slow, "start") >= 12_000.0, "{slow:#}");
        patch_template(lab, json!({"defaultInitContainers": null}));

        lab.run_in_spaces("sleep 600");
        record(lab, "dead-ide", DOOMED, ("failed", &["not-ready"]), "connection refused");
        lab.run_in_spaces("exit 3");
        record(lab, "crash", DOOMED, ("failed", &["crash-loop"]), "code 3");

        let token = json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub-token", "key": "token"}}});
        patch_template(lab, json!({"baseEnv": [token]}));
        record(lab, "missing-secret", DOOMED, ("failed", &["crash-loop"]), "hub-token");
        patch_template(lab, json!({"baseEnv": null, "defaultImage": "example.test/shell:missing"}));
        record(lab, "missing-image", DOOMED, ("failed", &["image-pull-failed"]), "not found");

        lab.run_in_spaces("exec dd if=/dev/zero of=/dev/null bs=256M count=1");
        let small = json!({"memory": "32Mi"});
        patch_template(lab, json!({"defaultResources": {"requests": small, "limits": small}}));
        record(lab, "oom-kill", DOOMED, ("failed", &["crash-loop"]), "OOMKilled");
    });
}
