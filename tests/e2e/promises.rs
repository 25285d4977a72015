//! A CPU pool and a GPU pool, each with its own promise and its own plan.

use std::fs;
use std::time::Duration;

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

const CPU_POOL: &str = "overprovisioning/spaces-placeholder-cpu";
const GPU_POOL: &str = "second-pool/second";

/// With the template `jupyter-gpu`, and quota for it.
fn with_gpu_pool() -> Lab {
    let lab = Lab::shared();
    without_volumes(&lab);
    crate::warm_pools::add_pool_of(&lab, "ml.g5.12xlarge");
    let mut spec = lab.get("WorkspaceTemplate", TEMPLATE_NAMESPACE, TEMPLATE).unwrap()["spec"].take();
    spec["defaultNodeSelector"]["workload"] = "second".into();
    spec["defaultResources"]["limits"]["nvidia.com/gpu"] = "1".into();
    let metadata = json!({"name": "jupyter-gpu", "namespace": TEMPLATE_NAMESPACE});
    lab.apply(json!({"apiVersion": "workspace.jupyter.org/v1alpha1", "kind": "WorkspaceTemplate", "metadata": metadata, "spec": spec}));
    crate::size::cluster::set_quota(&lab, json!({"cpu": "240", "memory": "960Gi", "nvidia.com/gpu": "8"}));
    lab
}

fn row(rows: &Value, key: &str, value: Value) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row[key] == value)
        .unwrap_or_else(|| panic!("no {value} in {rows:#}"))
        .clone()
}

#[test]
fn a_slow_gpu_start_changes_nothing_in_the_cpu_pools_figures() {
    let lab = with_gpu_pool();
    for (file, pool, within) in [("cpu.toml", CPU_POOL, "10m"), ("gpu.toml", GPU_POOL, "1s")] {
        let promise = format!("[promise]\nshare = 0.5\nwithin = '{within}'\nnode_hours_per_week = 336");
        fs::write(lab.scratch().join(file), format!("pool = '{pool}'\ntime_zone = 'UTC'\nplaceholders = 2\n{promise}"))
            .unwrap();
    }
    let watch = format!("[watch]\nnamespaces = ['{NAMESPACE}']\ngood_within = '10m'\nobjective = 0.5");
    let gpu = "[[watch.promise]]\nname = 'gpu'\ngpu = true\ngood_within = '1s'";
    write_config(
        &lab,
        &format!("cluster = 'lab'\n[cloudwatch]\n[pool]\nplans = ['cpu.toml', 'gpu.toml']\n{watch}\n{gpu}"),
    );
    let run = |args: &str| canary(&lab, &format!("{args} --config canary.toml")).finish();
    let watcher = start_watching(&lab, &mut canary(&lab, "watch --json --config canary.toml"));
    let cpu_figures = |source: &str| {
        let report = run(&format!("report --json {source}")).result();
        (row(&report["plans"], "pool", CPU_POOL.into()), row(&report["promises"], "name", Value::Null))
    };
    // Fewer are too few to call a promise kept.
    let names = Vec::from_iter((0..10).map(|n| format!("user-{n}")));
    names.iter().for_each(|name| _ = lab.create_space(Space::new(name)));
    for name in &names {
        assert_has(
            &result_for(&lab, &watcher, name),
            json!({"pool": CPU_POOL, "promise": null, "within_target": true}),
        );
    }
    let before = cpu_figures("");
    assert_has(&before.0, json!({"within": 10, "judged": 10, "kept": true}));

    let on_a_gpu = Space::new("cy").spec(json!({"templateRef": {"name": "jupyter-gpu"}}));
    lab.create_space(on_a_gpu.slow_access(Duration::from_secs(2)));
    let slow = json!({"promise": "gpu", "target_ms": 1_000, "within_target": false});
    assert_has(&result_for(&lab, &watcher, "cy"), slow.clone());
    watcher.signal("TERM");
    watcher.wait().exits(0);

    for source in ["", "--cloudwatch"] {
        assert_eq!(cpu_figures(source), before, "{source}");
        let report = run(&format!("report --json {source}")).exits(1).result();
        assert_has(&row(&report["plans"], "pool", GPU_POOL.into()), json!({"within": 0, "judged": 1, "kept": false}));
        assert_has(
            &row(&report["promises"], "name", "gpu".into()),
            json!({"judged": 1, "met": false, "target_ms": 1e3}),
        );
    }
    assert_has(&run(&format!("explain cy -n {NAMESPACE} --json")).exits(0).result(), slow);

    let goal = |answer: &Value| json!([answer["pool"], answer["promise"], answer["within_ms"], answer["sessions"]]);
    let each = Vec::from_iter(json_lines(&run("size --try 1 --json").exits(0).stdout).iter().map(goal));
    assert_eq!(each, [json!([CPU_POOL, null, 600_000, 10]), json!([GPU_POOL, "gpu", 1_000, 1])]);
    let by_template = run(&format!("size --try 1 --json -n {NAMESPACE} --template jupyter-gpu")).exits(0).result();
    assert_eq!(goal(&by_template), each[1]);
    let drill = run(&format!("drill --spaces 1 --yes --json -n {NAMESPACE} --template jupyter-gpu")).exits(0).result();
    assert_eq!(drill["target_ms"], 1e3);
    assert_has(&drill["spaces"][0], json!({"promise": "gpu", "pool": GPU_POOL}));
}

#[test]
fn a_probe_takes_a_gpu_and_a_shared_volume_that_it_leaves_and_init_drafts_a_promise() {
    let lab = with_gpu_pool();
    for (name, mode) in [("fsx", "ReadWriteMany"), ("home", "ReadWriteOnce")] {
        let spec = format!("accessModes: [{mode}], storageClassName: ''");
        lab.apply_yaml(&format!(
            "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {name}}}, spec: {{{spec}, capacity: {{storage: 1Gi}}, \
             csi: {{driver: fsx.csi.aws.com, volumeHandle: {name}}}, claimRef: {{namespace: {NAMESPACE}, name: {name}}}}}}}\n---\n\
             {{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: {name}, namespace: {NAMESPACE}}}, \
             spec: {{{spec}, volumeName: {name}, resources: {{requests: {{storage: 1Gi}}}}}}}}"
        ));
    }
    let claim = || lab.get("PersistentVolumeClaim", NAMESPACE, "fsx").unwrap();
    lab.wait_until("the claim to be bound", || claim()["status"]["phase"] == "Bound");
    probe(&lab, "--volume typo").finish().exits(2).says("no PersistentVolumeClaim typo");
    probe(&lab, "--volume home").finish().exits(2).says("ReadWriteMany");

    lab.hold(Hold::Readiness);
    let running = probe(&lab, "--gpu 2 --node-selector workload=second --volume fsx").start();
    lab.wait_held(Hold::Readiness);
    let pod = lab.pod_of(NAMESPACE, probes_in(&lab)[0]["metadata"]["name"].as_str().unwrap());
    assert_eq!(pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"], "fsx");
    lab.release(Hold::Readiness);
    let result = running.wait().exits(0).result();
    assert_has(&result, json!({"path": "coexist", "pool": GPU_POOL}));
    assert_eq!([&result["requests"]["nvidia.com/gpu"], &result["node"]["instance_type"]], ["2", "ml.g5.12xlarge"]);
    assert_nothing_left(&lab);
    assert!(claim()["metadata"]["deletionTimestamp"].is_null());

    let drafted: toml::Table = canary(&lab, "init --cluster lab").finish().exits(0).stdout.parse().unwrap();
    let promise = json!([{"name": "gpu", "gpu": true, "good_within": "3m"}]);
    assert_eq!(json!(drafted["watch"]["promise"]), promise);
    let values = canary(&lab, "init --cluster lab --helm").finish().exits(0).stdout;
    assert_eq!(serde_saphyr::from_str::<Value>(&values).unwrap()["watch"]["promise"], promise);
}
