//! Whatever is ours is counted until it is gone.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

/// With the lab's Space, and publishing on.
fn configure(lab: &Lab, cleanup_timeout: &str) {
    let space = format!("namespace = '{NAMESPACE}'\n[space]\ntemplate = '{TEMPLATE}'");
    write_config(
        lab,
        &format!("cluster = 'lab'\n{space}\n[cloudwatch]\n[safety]\ncleanup_timeout = '{cleanup_timeout}'"),
    );
}

fn counts(lab: &Lab) -> Vec<f64> {
    lab.cloudwatch().values("LeftoverProbes", &[("Cluster", "lab")])
}

fn heartbeat(lab: &Lab) {
    canary(lab, "heartbeat --config canary.toml").finish().exits(0);
}

fn doctors_finding(lab: &Lab) -> Value {
    let diagnosis = canary(lab, "doctor --json --config canary.toml").finish().result();
    diagnosis["checks"].as_array().unwrap().iter().find(|check| check["id"] == "leftovers").unwrap().clone()
}

#[test]
fn a_pod_that_outlives_its_workspace_counts_until_it_is_gone() {
    let lab = Lab::shared();
    without_volumes(&lab);
    configure(&lab, "3s");
    lab.faults(|faults| faults.pods_linger = true);
    probe(&lab, "--config canary.toml").finish().exits(3).says("Pod workspace-canary-coexist-");
    lab.wait_until("the Workspace to go", || probes_in(&lab).is_empty());
    heartbeat(&lab);
    let fix = format!("kubectl delete -n {NAMESPACE} pod/workspace-canary-coexist-");
    canary(&lab, "cleanup --all --config canary.toml").finish().exits(3).says(&fix);

    lab.faults(|faults| faults.pods_linger = false);
    lab.wait_until("the pod to go", || lab.list("Pod", NAMESPACE).is_empty());
    heartbeat(&lab);
    assert_eq!(counts(&lab), [1.0, 1.0, 0.0]);
}

#[test]
fn a_probe_whose_delete_failed_counts_once_and_a_running_one_does_not() {
    let lab = Lab::shared();
    // In a queue of its own, the next run would sweep it at once.
    without_preemption(&lab);
    configure(&lab, "1s");
    let proxy = lab.proxy();
    proxy.answer("DELETE", "/workspaces/", 500);
    probe(&lab, "--config canary.toml").env("KUBECONFIG", proxy.kubeconfig()).finish().exits(3);

    configure(&lab, "90s");
    lab.hold(Hold::Readiness);
    let running = probe(&lab, "--config canary.toml").start();
    lab.wait_held(Hold::Readiness);
    heartbeat(&lab);
    lab.release(Hold::Readiness);
    running.wait().exits(0);
    let serving = canary(&lab, "serve --config canary.toml --listen 127.0.0.1:0").start();
    lab.wait_until("the service's heartbeat", || counts(&lab).len() >= 4);
    serving.signal("TERM");
    serving.wait();
    assert_eq!(counts(&lab)[..4], [1.0; 4]);
}

#[test]
fn a_create_that_is_stored_after_its_504_is_still_removed() {
    let lab = Lab::shared();
    without_volumes(&lab);
    configure(&lab, "90s");
    let proxy = lab.proxy();
    proxy.defer_next_create();
    let running = probe(&lab, "--config canary.toml").env("KUBECONFIG", proxy.kubeconfig()).start();
    lab.wait_until("the cleanup to have looked", || {
        let is_cleanups = |watch: &String| watch.contains("/persistentvolumeclaims?");
        !running.stdout().is_empty() && proxy.open_watches().iter().any(is_cleanups)
    });
    proxy.heal();
    assert_has(&running.wait().exits(3).result(), json!({"verdict": "inconclusive"}));
    assert!(proxy.seen().iter().any(|request| request.starts_with("DELETE") && request.contains("/workspaces/")));
    assert_eq!(probes_in(&lab), Vec::<Value>::new());
    assert_eq!(counts(&lab), [0.0]);
}

#[test]
fn a_run_that_cannot_wait_out_a_lost_create_does_not_call_itself_clean() {
    let lab = Lab::shared();
    configure(&lab, "2s");
    let proxy = lab.proxy();
    proxy.defer_next_create();
    let running = probe(&lab, "--config canary.toml").env("KUBECONFIG", proxy.kubeconfig()).start();
    lab.wait_until("the 504", || running.stderr().contains("HTTP 504"));
    running.signal("TERM");
    running.wait().exits(3).says("may still store it");
    assert_eq!(counts(&lab), [1.0]);
}

#[test]
fn a_claim_and_then_a_volume_that_outlive_a_probe_are_found_but_not_a_users() {
    let lab = Lab::shared();
    configure(&lab, "2s");
    lab.start_space(Space::new("canary-users-abcdef"));
    let name = "workspace-canary-cpu-abcdef-pvc";
    let labels = json!({"workspace.jupyter.org/workspace-name": "canary-cpu-abcdef"});
    lab.apply(json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }));
    heartbeat(&lab);
    assert_eq!(counts(&lab), [1.0]);
    canary(&lab, "cleanup --config canary.toml").finish().exits(3).says(&format!("pvc/{name}`"));
    lab.delete("PersistentVolumeClaim", NAMESPACE, name);

    for (volume, claim) in [("ours", name), ("theirs", "workspace-notebook-pvc")] {
        lab.apply(json!({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": volume},
            "spec": {
                "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Retain",
                "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": volume},
                "claimRef": {"namespace": NAMESPACE, "name": claim, "uid": "gone"},
            },
        }));
        lab.wait_until("the volume's release", || {
            lab.get("PersistentVolume", "", volume).unwrap()["status"]["phase"] == "Released"
        });
    }
    lab.wait_until("the claim to go", || lab.get("PersistentVolumeClaim", NAMESPACE, name).is_none());
    let message = "Found 1 volume of probes whose claim is gone (ours). Each disk is still billed.";
    assert_has(&doctors_finding(&lab), json!({"status": "warning", "message": message}));
}
