//! The model that `size` reads from a cluster, and its advice in a drill.

use lab::*;
use serde_json::json;

use super::*;

fn source<'a>(answer: &'a Value, part: &str) -> (&'a str, &'a str) {
    let part = answer["model"].as_array().unwrap().iter().find(|found| found["name"] == part).unwrap();
    (part["value"].as_str().unwrap(), part["source"].as_str().unwrap())
}

pub fn set_quota(lab: &Lab, amounts: Value) {
    let amounts = amounts.as_object().unwrap();
    let resources = Vec::from_iter(amounts.iter().map(|(name, amount)| json!({"name": name, "nominalQuota": amount})));
    let flavors = json!([{"name": "ml-m5-12xlarge", "resources": resources}]);
    let group = json!({"coveredResources": Vec::from_iter(amounts.keys()), "flavors": flavors});
    lab.patch("ClusterQueue", "", CLUSTER_QUEUE, json!({"spec": {"resourceGroups": [group]}}));
}

#[test]
fn the_model_is_the_clusters_and_its_plan_applies_as_it_is() {
    let lab = Lab::shared();
    lab::demand::write(&mut fs::File::create(lab.scratch().join("demand.csv")).unwrap(), 20, 6).unwrap();
    let journal = &mut fs::File::create(lab.scratch().join("journal.jsonl")).unwrap();
    lab::journal::write(journal, "2026-11-01T00:00:00Z".parse().unwrap(), 100).unwrap();
    write_config(&lab, "[prices]\n'ml.m5.12xlarge' = 2.0");

    let args =
        "size -c canary.toml --journal journal.jsonl --demand demand.csv --within 60s --json --write-plan plan.toml";
    let answer = canary(&lab, args).finish().exits(0).result();
    assert_has(&answer, json!({"advice": "plan", "pool": "overprovisioning/spaces-placeholder-cpu"}));
    assert_eq!(source(&answer, "node"), ("47.71 CPUs and 183.98Gi", "cluster"));
    assert_eq!(source(&answer, "max-nodes"), ("10", "cluster"));
    assert_eq!((source(&answer, "warm-start").1, source(&answer, "pull").1), ("measured", "assumed"));
    let current = candidate(&answer, "current");
    assert_eq!(current["placeholders"], 2);
    assert!((current["cost"].as_f64().unwrap() - 2.0 * current["node_hours"].as_f64().unwrap()).abs() < 0.01);
    canary(&lab, "pool apply --plan plan.toml --dry-run").finish().exits(0);
    fs::write(lab.scratch().join("gpu.toml"), "pool = 'gpu/pool'\ntime_zone = 'UTC'\nplaceholders = 1").unwrap();
    canary(&lab, "size --demand demand.csv --write-plan gpu.toml").finish().exits(2).says("the plan of gpu/pool");
    canary(&lab, "size --demand demand.csv --pool a/b").finish().exits(2).says("spaces-placeholder-cpu");
}

#[test]
fn a_drill_that_a_spare_node_helped_asks_for_the_pool_that_size_does() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.patch("Deployment", "overprovisioning", "spaces-placeholder-cpu", json!({"spec": {"replicas": 1}}));
    lab.wait_until("one node to be spare", || lab.warm_nodes().len() == 1);
    // A node takes one of these, so the third is cold. A second placeholder would only land on the spare node.
    let space = format!("-n {NAMESPACE} --template {TEMPLATE} --priority-class {PRIORITY_CLASS} --cpu 30 --json");
    let sized = canary(&lab, &format!("size --burst 3 {space}")).finish().exits(0).result();
    assert_eq!(sized["workshop"]["placeholders"], 3);
    let drilled = canary(&lab, &format!("drill --spaces 3 --yes {space}")).finish().exits(0).result();
    assert_has(&drilled, json!({"warm_nodes": 1, "absorbed": false, "more_warm_nodes": 2}));
}

#[test]
fn each_of_two_pools_gets_a_plan_that_sets_only_its_own_size() {
    let lab = Lab::shared();
    crate::warm_pools::add_second_pool(&lab);
    lab::demand::write(&mut fs::File::create(lab.scratch().join("demand.csv")).unwrap(), 5, 1).unwrap();
    let size = |args: &str| canary(&lab, &format!("size --demand demand.csv --try 1 {args}")).finish();
    let each = Vec::from_iter(json_lines(&size("--json").exits(0).stdout).into_iter().map(|mut it| it["pool"].take()));
    assert_eq!(each, ["overprovisioning/spaces-placeholder-cpu", "second-pool/second"]);
    size("--write-plan second.toml").exits(2).says("overprovisioning/spaces-placeholder-cpu and second-pool/second");
    size("--pool second-pool/second --write-plan second.toml").exits(0);
    canary(&lab, "pool apply --plan second.toml --yes").finish().exits(0);
    let replicas = |namespace, name| lab.get("Deployment", namespace, name).unwrap()["spec"]["replicas"].clone();
    assert_eq!([replicas("second-pool", "second"), replicas(WARM_NAMESPACE, PLACEHOLDERS)], [1, 2]);
}

#[test]
fn the_slices_that_the_watcher_saw_spaces_ask_for_fill_the_nodes() {
    const SLICE: &str = "nvidia.com/mig-1g.5gb";
    let lab = Lab::shared();
    without_volumes(&lab);
    patch_template(&lab, json!({"defaultResources": {"limits": {SLICE: "1"}}}));
    let slices = json!({"status": {"allocatable": {SLICE: "2"}, "capacity": {SLICE: "2"}}}).to_string();
    for node in lab.nodes() {
        lab.kubectl().args(["patch", "node", &node, "--subresource=status", "-p", &slices]).finish().exits(0);
    }
    set_quota(&lab, json!({"cpu": "240", "memory": "960Gi", SLICE: "9"}));
    let watch = format!("watch -n {NAMESPACE} --json --journal journal.jsonl");
    let watcher = start_watching(&lab, &mut canary(&lab, &watch));
    for name in ["a", "b", "c"] {
        lab.create_space(Space::new(name));
        result_for(&lab, &watcher, name);
    }
    watcher.signal("TERM");
    watcher.wait().exits(0);

    let answer = canary(&lab, "size --journal journal.jsonl --try 1 --json").finish().exits(0).result();
    assert!(source(&answer, "node").0.ends_with(&format!("2 {SLICE}")), "{answer:#}");
    assert_has(candidate(&answer, "tried"), json!({"starts": 3, "warm_starts": 2}));
}

#[test]
fn a_burst_past_the_teams_quota_gets_no_plan_until_the_quota_will_admit_it() {
    let lab = Lab::shared();
    let size = |args: &str| canary(&lab, &format!("size -n {NAMESPACE} --within 60s --burst {args}")).finish();
    // The quota has 960Gi, and a Space takes 9Gi with its sidecar.
    for model in ["", "--node-cpu 47 --node-memory 184Gi --consolidate-after 5m"] {
        let answer = size(&format!("150 {model} --json --write-plan plan.toml")).exits(1).result();
        assert_eq!((&answer["advice"], &answer["workshop"]["admitted"]), (&json!("unreachable"), &json!(106)));
    }
    assert!(!lab.scratch().join("plan.toml").exists());
    let shown = size("350").exits(0).stdout;
    assert!(shown.contains("admits 106 of the 350 Spaces") && !shown.contains("100"), "{shown}");
    assert_eq!(size("106 --json").exits(0).result()["advice"], "plan");
    size("150 --quota 150 --write-plan plan.toml").exits(0);
    set_quota(&lab, json!({"cpu": "240", "memory": "960Gi", "nvidia.com/gpu": "6"}));
    assert_eq!(size("8 --gpu 2 --node-gpu 8 --json").exits(0).result()["workshop"]["admitted"], 3);
}

#[test]
fn a_pool_at_zero_is_sized_by_its_instance_type() {
    let lab = Lab::shared();
    lab.remove_all_nodes();
    let answer = canary(&lab, &format!("size --burst 30 -n {NAMESPACE} --json")).finish().exits(0).result();
    assert_eq!(source(&answer, "node"), ("47.5 CPUs and 172Gi", "assumed"));
    assert_eq!(answer["workshop"]["placeholders"], 2);
}
