//! Up, down, to zero and back, and `release`.

use jiff::{Timestamp, ToSpan};
use lab::*;
use serde_json::{Value, json};

use super::{RECORD, SETTINGS, always, data, pool, replicas, two_by_the_autoscalers_rule, writes};
use crate::support::*;

/// One that opened an hour ago and closes in an hour, in Tokyo. `days` is `None` for a dated one.
fn open_window(days: Option<&str>, placeholders: usize) -> String {
    let [from, to] = [-1, 1].map(|hours| (Timestamp::now() + hours.hours()).in_tz("Asia/Tokyo").unwrap());
    let when = days.map_or(format!("date = '{}'", from.date()), |days| format!("days = '{days}'"));
    let [from, to] = [from, to].map(|edge| edge.strftime("%H:%M").to_string());
    format!("[[window]]\n{when}\nfrom = '{from}'\nto = '{to}'\nplaceholders = {placeholders}\n")
}

fn follows_plans_and_is_released(lab: &Lab, has_autoscaler: bool) {
    lab.patch("NodePool", "", NODE_POOL, json!({"spec": {"disruption": {"consolidateAfter": "1s"}}}));
    let space = lab.start_space(Space::new("notebook"));
    let pod = lab.pod_of(NAMESPACE, "notebook");
    let users_node = pod["spec"]["nodeName"].as_str().unwrap().to_owned();
    let settings = data(lab, SETTINGS);

    let weekly = format!("time_zone = 'Asia/Tokyo'\nplaceholders = 0\n{}", open_window(Some("daily"), 3));
    let dated = format!("{weekly}{}", open_window(None, 4));
    for (plan, size) in [(weekly.clone(), 3), (dated, 4), (always(1), 1), (always(0), 0), (weekly, 3)] {
        pool(lab, "apply --yes", &plan).finish().exits(0);
        assert_eq!(replicas(lab), size);
        if has_autoscaler {
            // That it undoes a change by hand shows what it wants.
            lab.patch("Deployment", WARM_NAMESPACE, PLACEHOLDERS, json!({"spec": {"replicas": size + 1}}));
            lab.wait_until("the autoscaler to agree with the plan", || replicas(lab) == size);
        }
        lab.wait_until(&format!("{size} warm nodes, and no empty one"), || {
            let warm = lab.warm_nodes();
            let deployment = lab.get("Deployment", WARM_NAMESPACE, PLACEHOLDERS).unwrap();
            let is_counted = deployment["status"]["readyReplicas"].as_u64().unwrap_or(0) == size as u64;
            is_counted
                && warm.len() == size
                && lab.nodes().iter().all(|node| warm.contains(node) || *node == users_node)
        });
        let shown = pool(lab, "show --json", &plan).finish().exits(0).result();
        assert_has(&shown, json!({"planned": size, "replicas": size, "ready": size, "nodes": lab.nodes().len()}));
        assert_eq!(shown["record"]["replicas"], 2);
    }

    canary(lab, "pool release").finish().exits(0);
    assert_eq!((replicas(lab), data(lab, SETTINGS), data(lab, RECORD)), (2, settings, None));
    assert!(canary(lab, "pool release").finish().exits(0).stdout.contains("nothing to put back"));
    let allowed = ["patch configmaps", "patch deployments/scale", "delete configmaps"];
    assert!(writes(lab).iter().all(|write| allowed.contains(&write.as_str())), "{:?}", writes(lab));
    assert_eq!(lab.pod_of(NAMESPACE, "notebook")["metadata"]["uid"], pod["metadata"]["uid"]);
    assert_eq!(lab.wait_available(NAMESPACE, "notebook")["spec"], space["spec"]);
    assert_eq!(lab.get("Lease", "default", "spaces-canary"), None);
}

#[test]
fn without_an_autoscaler() {
    follows_plans_and_is_released(&Lab::shared(), false);
}

#[test]
fn with_the_autoscaler() {
    let lab = Lab::shared();
    lab.install_autoscaler(two_by_the_autoscalers_rule());
    follows_plans_and_is_released(&lab, true);
}

#[test]
fn the_service_resizes_when_a_window_opens() {
    let lab = Lab::shared();
    // Far enough off for the service to be up before it.
    let opens = (Timestamp::now() + 75.seconds()).strftime("date = '%F'\nfrom = '%H:%M'").to_string();
    let closes = (Timestamp::now() + 1.hour()).strftime("to = '%H:%M'").to_string();
    let plan = format!("{}[[window]]\n{opens}\n{closes}\nplaceholders = 3", always(1));
    std::fs::write(lab.scratch().join("plan.toml"), plan).unwrap();
    write_config(&lab, "[pool]\nplans = ['plan.toml']\n[[probe]]\npath = 'coexist'");
    let serving = canary(&lab, "serve --config canary.toml --listen 127.0.0.1:0").start();
    lab.wait_until("the size at launch", || replicas(&lab) == 1);
    lab.wait_within(std::time::Duration::from_secs(120), "the window's size", || (replicas(&lab) == 3).then_some(()));
    serving.signal("TERM");
    serving.wait().exits(0);
}

#[test]
fn nothing_is_written_by_a_dry_run_or_unasked_and_a_pool_at_its_size_takes_no_turn() {
    let lab = Lab::shared();
    lab.install_autoscaler(two_by_the_autoscalers_rule());
    let printed = pool(&lab, "apply --dry-run", &always(0)).finish().exits(0).stdout;
    assert!(printed.contains(r#""linear":null"#) && printed.contains(r#"{"spec":{"replicas":0}}"#), "{printed}");
    pool(&lab, "apply", &always(0)).finish().exits(2).says("--yes");
    assert!(pool(&lab, "show", &always(0)).finish().exits(0).stdout.contains("no plan has been applied"));
    assert_eq!(writes(&lab), Vec::<String>::new());

    pool(&lab, "apply --yes", &always(0)).finish().exits(0);
    assert_eq!(writes(&lab), ["patch configmaps", "patch configmaps", "patch deployments/scale"]);
    lab.mark_audit();
    assert_has(&pool(&lab, "apply --json", &always(0)).finish().exits(0).result(), json!({"writes": []}));
    assert!(lab.requests_by(CANARY_USER).iter().all(|request| request.resource != "leases"));
    canary(&lab, "pool release --dry-run").finish().exits(0);
    assert_eq!(writes(&lab), Vec::<String>::new());
}

#[test]
fn edits_to_the_autoscalers_settings_under_a_plan_are_given_back_with_the_pool() {
    let lab = Lab::shared();
    lab.install_autoscaler(json!({"coresPerReplica": 48, "min": 2, "max": 2}));
    let linear = || serde_json::from_str::<Value>(data(&lab, SETTINGS).unwrap()["linear"].as_str().unwrap()).unwrap();
    let edit = |field: &str, value: usize| {
        let mut edited = linear();
        edited[field] = value.into();
        lab.patch("ConfigMap", WARM_NAMESPACE, SETTINGS, json!({"data": {"linear": edited.to_string()}}));
    };
    pool(&lab, "apply --yes", &always(1)).finish().exits(0);
    edit("coresPerReplica", 96);
    for size in [0, 1] {
        pool(&lab, "apply --yes", &always(size)).finish().exits(0);
    }
    edit("max", 6);
    canary(&lab, "pool release").finish().exits(0);
    assert_eq!(linear(), json!({"coresPerReplica": 96, "min": 2, "max": 6}));
    assert!(
        !lab.get("ConfigMap", WARM_NAMESPACE, SETTINGS).unwrap()["metadata"]["annotations"]
            .to_string()
            .contains("written")
    );
}
