//! The chart takes every key of the config file, and hands it to the program.

use std::fs;

use lab::Lab;
use serde_json::{Value, json};

use super::{items, rendered, repository, text};

/// `config.example.toml` with the keys that it shows in comments.
fn every_key() -> Value {
    let example = fs::read_to_string(repository("config.example.toml")).unwrap();
    let is_setting = |line: &&str| line.starts_with('[') && line.ends_with(']') || line.split(' ').nth(1) == Some("=");
    let lines = example.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    toml::from_str(&Vec::from_iter(lines).join("\n")).unwrap()
}

/// Three tables are values of their own, and the rest are under `config`.
fn as_values(mut config: Value) -> Value {
    let take = |table: &mut Value, key: &str| table.as_object_mut().unwrap().remove(key).unwrap();
    let (cloudwatch, mut watch) = (take(&mut config, "cloudwatch"), take(&mut config, "watch"));
    watch["allNamespaces"] = take(&mut watch, "all_namespaces");
    watch["enabled"] = true.into();
    let mut probe = take(&mut config, "probe")[0].take();
    let name = take(&mut probe, "name");
    json!({"mode": "service", "config": config, "probes": {text(&name): probe}, "cloudwatch": cloudwatch, "watch": watch})
}

#[test]
fn every_key_of_the_example_passes_the_schema_and_reaches_the_config_file() {
    let mut example = every_key();
    // The kubelet cannot reach a pod's loopback.
    example["serve"]["listen"] = "[::]:9000".into();
    example["state_namespace"] = "elsewhere".into();
    let (lab, values) = (Lab::shared(), as_values(example.clone()));

    let maps = rendered(&lab, values.clone(), "ConfigMap");
    let mut config: Value = toml::from_str(text(&maps[0]["data"]["config.toml"])).unwrap();
    // The chart leaves this out when it is false.
    config["watch"]["all_namespaces"] = false.into();
    assert_eq!(config, example);

    let outbox = maps.iter().find(|map| map["metadata"]["name"] == "spaces-canary-outbox").unwrap();
    assert_eq!(outbox["metadata"]["namespace"], "elsewhere");
    let roles = rendered(&lab, values.clone(), "Role");
    let state = roles.iter().find(|role| text(&role["metadata"]["name"]).ends_with(":state")).unwrap();
    assert_eq!(state["metadata"]["namespace"], "elsewhere");
    let container = &rendered(&lab, values, "Deployment")[0]["spec"]["template"]["spec"]["containers"][0];
    assert!(items(&container["args"]).contains(&json!("[::]:9000")), "{container}");
    assert_eq!(container["ports"][0]["containerPort"], 9000);
}

#[test]
fn the_right_to_ask_for_a_link_is_granted_only_where_a_probe_opens() {
    let lab = Lab::shared();
    let granted_in = |values: Value| {
        let roles = ["Role", "ClusterRole"].into_iter().flat_map(|kind| rendered(&lab, values.clone(), kind));
        let opening = roles.filter(|role| role["rules"].to_string().contains("workspaceconnections"));
        Vec::from_iter(opening.map(|role| role["metadata"]["namespace"].clone()))
    };
    assert_eq!(granted_in(json!({})), Vec::<Value>::new());
    let probe = json!({"path": "coexist", "schedule": "@hourly", "namespace": "opened", "open": true});
    assert_eq!(granted_in(json!({"probes": {"page": probe}})), ["opened"]);
}

#[test]
fn every_pod_gets_the_extra_volumes() {
    let volume = json!({"name": "certificates", "configMap": {"name": "our-ca"}});
    let mount = json!({"name": "certificates", "mountPath": "/etc/our-ca", "readOnly": true});
    let (lab, values) = (Lab::shared(), json!({"extraVolumes": [volume], "extraVolumeMounts": [mount]}));
    let cron_job = rendered(&lab, values.clone(), "CronJob").remove(0);
    for job in [&cron_job["spec"]["jobTemplate"], &rendered(&lab, values, "Job")[0]] {
        let pod = &job["spec"]["template"]["spec"];
        assert!(items(&pod["volumes"]).contains(&volume), "{pod}");
        assert!(items(&pod["containers"][0]["volumeMounts"]).contains(&mount), "{pod}");
    }
}
