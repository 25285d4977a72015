//! Staged as a recording of the real controllers was, a Space comes to the same conditions and events in the lab.

use std::collections::{BTreeMap, BTreeSet};

use lab::*;
use serde_json::{Value, json};

use crate::support::{fixture, json_lines, patch_template};

/// Whether the scheduler reports a failed try on its way depends on a race.
const LEFT_TO_CHANCE: &str = "Pod Warning FailedScheduling";

/// What the operator, Kueue, Karpenter and the kubelet say of one Space.
fn statements<'a>(objects: impl Iterator<Item = &'a Value>, space: &str, with_claims: bool) -> BTreeSet<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut said = BTreeSet::new();
    for object in objects {
        let (kind, about) = (text(&object["kind"]), &object["involvedObject"]);
        let is_told_of = |kind: &str| ["Workspace", "Workload", "Pod"].contains(&kind);
        if kind == "Event" && is_told_of(&text(&about["kind"])) && text(&about["name"]).contains(space) {
            said.insert(format!("{} {} {}", text(&about["kind"]), text(&object["type"]), text(&object["reason"])));
        }
        let is_its =
            ["Workspace", "Workload"].contains(&kind.as_str()) && text(&object["metadata"]["name"]).contains(space);
        if is_its || (with_claims && kind == "NodeClaim") {
            let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
            said.extend(
                conditions
                    .map(|it| format!("{kind} {}={} {}", text(&it["type"]), text(&it["status"]), text(&it["reason"]))),
            );
        }
    }
    said.remove(LEFT_TO_CHANCE);
    said
}

fn recorded(name: &str) -> BTreeSet<String> {
    let lines = json_lines(&std::fs::read_to_string(fixture(&format!("traces/{name}.jsonl"))).unwrap());
    let mut start =
        lines.iter().skip_while(|line| line["type"] != "SUBMITTED").take_while(|line| line["type"] != "ENDED");
    let space = start.next().unwrap()["object"]["metadata"]["name"].as_str().unwrap();
    let objects = start.map(|line| &line["object"]);
    let latest: BTreeMap<_, _> = objects.map(|object| (object["metadata"]["uid"].as_str(), object)).collect();
    statements(latest.into_values(), space, name == "cold")
}

/// The Space is named after the recording.
#[track_caller]
fn assert_as_recorded(lab: &Lab, name: &str, space: impl FnOnce(Space) -> Space) {
    lab.create_space(space(Space::new(name)));
    let (expected, mut shown) = (recorded(name), BTreeSet::new());
    assert!(expected.iter().any(|statement| statement.starts_with("Workspace")), "{expected:?}");
    lab.wait_until(&format!("{name} to show {expected:#?}"), || {
        let objects = ["Workspace", "Workload", "NodeClaim", "Event"].map(|kind| lab.list(kind, "")).concat();
        let now = statements(objects.iter(), name, name == "cold");
        if now != shown {
            eprintln!("{name} differs in {:?}", Vec::from_iter(now.symmetric_difference(&expected)));
        }
        shown = now;
        shown == expected
    });
}

#[test]
fn on_each_path() {
    let lab = Lab::shared();
    assert_as_recorded(&lab, "coexist", |space| space);
    assert_as_recorded(&lab, "preempt", |space| space.cpu("46"));
    drop(lab);
    let lab = Lab::shared();
    lab.remove_all_nodes();
    assert_as_recorded(&lab, "cold", |space| space);
}

/// How each of the kubelet's events begins, and the state that it left the Space's pod in.
fn kubelets_statements<'a>(objects: impl Iterator<Item = &'a Value>, space: &str) -> BTreeSet<String> {
    let mut said = BTreeSet::new();
    for object in objects {
        let is_its = |about: &Value| about["name"].as_str().unwrap_or_default().contains(space);
        if is_its(&object["involvedObject"]) && object["involvedObject"]["fieldPath"] == "spec.containers{workspace}" {
            let words = object["message"].as_str().unwrap().split('"').next().unwrap().split(' ').take(4);
            said.insert(format!("{} {} {:?}", object["type"], object["reason"], Vec::from_iter(words)));
        }
        if object["kind"] == "Pod" && is_its(&object["metadata"]) {
            let (status, container) = (&object["status"], &object["status"]["containerStatuses"][0]);
            let holding = ["PodReadyToStartContainers", "Initialized", "Ready"].map(|kind| is_true(object, kind));
            let (waiting, last) = (&container["state"]["waiting"], &container["lastState"]["terminated"]);
            said.insert(format!("{} {holding:?} {} {}", status["phase"], waiting["reason"], last["reason"]));
        }
    }
    said
}

#[test]
fn on_a_node_as_the_real_kubelet_told_it() {
    let lab = Lab::shared();
    patch_template(&lab, json!({"defaultAccessStrategy": null, "primaryStorage": null}));
    let token = json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub-token", "key": "token"}}});
    for (name, mut spec) in [
        ("cached", json!({})),
        ("pull", json!({"image": "example.test/another:1"})),
        ("missing-image", json!({"image": MISSING_IMAGE})),
        ("missing-secret", json!({"env": [token]})),
        ("dead-ide", json!({})),
        ("crash", json!({})),
    ] {
        let lines = json_lines(&std::fs::read_to_string(fixture(&format!("real-node/{name}.jsonl"))).unwrap());
        let request = lines.iter().find(|line| line["type"] == "SUBMITTED").unwrap();
        let objects = lines.iter().map(|line| &line["object"]);
        let latest: BTreeMap<_, _> = objects.map(|object| (object["metadata"]["uid"].as_str(), object)).collect();
        let expected =
            kubelets_statements(latest.into_values(), request["object"]["metadata"]["name"].as_str().unwrap());
        assert!(expected.len() > 2, "{expected:?}");

        lab.faults(|faults| (faults.never_ready, faults.crash_loop) = (name == "dead-ide", name == "crash"));
        spec["readinessProbe"] = json!({"tcpSocket": {"port": 8888}});
        lab.create_space(Space::new(name).spec(spec));
        lab.wait_until(&format!("{name} to show {expected:#?}"), || {
            let objects = ["Pod", "Event"].map(|kind| lab.list(kind, NAMESPACE)).concat();
            kubelets_statements(objects.iter(), name) == expected
        });
    }
}

#[test]
fn in_each_wait_for_kueue() {
    let lab = Lab::shared();
    assert_as_recorded(&lab, "missing-queue-label", Space::without_queue);
    assert_as_recorded(&lab, "missing-local-queue", |space| space.label(QUEUE_LABEL, "misspelt"));
    assert_as_recorded(&lab, "missing-priority-class", |space| space.priority_class("misspelt"));
    lab.start_space(Space::new("user").priority_class("training-priority"));
    lab.set_cpu_quota(NAMESPACE, "3");
    assert_as_recorded(&lab, "queue-full", |space| space);
    lab.patch("ClusterQueue", "", CLUSTER_QUEUE, json!({"spec": {"stopPolicy": "Hold"}}));
    lab.wait_until("Kueue to see it", || {
        lab.get("LocalQueue", NAMESPACE, LOCAL_QUEUE).is_some_and(|it| !is_true(&it, "Active"))
    });
    assert_as_recorded(&lab, "queue-stopped", |space| space);
}
