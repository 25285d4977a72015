//! What was left out is taken from the cluster where there is one choice, and listed where there are several.

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

/// A copy of the lab's object under another name.
fn copy(lab: &Lab, kind: &str, namespace: &str, name: &str, new_name: &str) {
    let old = lab.get(kind, namespace, name).unwrap();
    let metadata = json!({"name": new_name, "namespace": old["metadata"]["namespace"]});
    lab.apply(json!({"apiVersion": old["apiVersion"], "kind": kind, "metadata": metadata, "spec": old["spec"]}));
}

fn manifest(lab: &Lab, args: &str, says: &str) -> Value {
    canary(lab, &format!("run --dry-run --json {args}")).finish().exits(0).says(says).result()
}

#[test]
fn a_bare_run_takes_the_only_template_but_not_on_a_schedule_nor_one_of_two() {
    let lab = Lab::shared();
    let run = canary(&lab, "run --json").finish().exits(0).says("using template jupyter-cpu").says(OTHER_NAMESPACE);
    assert_has(&run.result(), json!({"template": TEMPLATE, "verdict": "healthy"}));
    canary(&lab, "drill --spaces 1 --dry-run").finish().exits(0).says("using template jupyter-cpu");
    canary(&lab, "run --scheduled").finish().exits(2).says("--template one of: jupyter-cpu");

    copy(&lab, "WorkspaceTemplate", TEMPLATE_NAMESPACE, TEMPLATE, "other");
    canary(&lab, "run").finish().exits(2).says("--template one of: jupyter-cpu, other");
}

#[test]
fn the_only_team_its_only_queue_and_the_only_cold_pool_are_taken() {
    let lab = Lab::start(Options::default());
    lab.patch("Namespace", "", OTHER_NAMESPACE, json!({"metadata": {"labels": null}}));
    let usual = format!("{NAMESPACE}-localqueue");
    copy(&lab, "LocalQueue", NAMESPACE, &usual, "notebooks");
    lab.delete("LocalQueue", NAMESPACE, &usual);
    let chosen = manifest(&lab, "", "using LocalQueue notebooks");
    assert_eq!(
        [&chosen["metadata"]["namespace"], &chosen["metadata"]["labels"][QUEUE_LABEL]],
        [NAMESPACE, "spaces-canary"]
    );

    copy(&lab, "NodePool", "", "spaces-canary-cold", "chilly");
    lab.delete("NodePool", "", "spaces-canary-cold");
    let chosen = manifest(&lab, "--path cold", "using NodePool chilly");
    assert_eq!(chosen["spec"]["nodeSelector"]["karpenter.sh/nodepool"], "chilly");

    let taints = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    lab.patch("NodePool", "", "chilly", json!({"spec": {"template": {"spec": {"taints": taints}}}}));
    canary(&lab, "run --path cold").finish().exits(2).says("--cold-node-pool: chilly");
    assert!(lab.starts().is_empty());
}

#[test]
fn init_lists_the_queues_that_it_did_not_take() {
    let lab = Lab::shared();
    let drafted = || canary(&lab, &format!("init -n {NAMESPACE}")).finish().exits(0).stdout;
    assert!(!drafted().contains("Check its queue"));
    copy(&lab, "LocalQueue", NAMESPACE, &format!("{NAMESPACE}-localqueue"), "batch");
    assert!(drafted().contains("# Check its queue: the team also has batch."));
}

#[test]
fn a_kubeconfigs_only_context_is_taken() {
    let lab = Lab::shared();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(lab.kubeconfig()).unwrap()).unwrap();
    kubeconfig["current-context"] = "".into();
    std::fs::write(lab.scratch().join("unset"), kubeconfig.to_string()).unwrap();
    probe(&lab, "--dry-run --kubeconfig unset").finish().exits(0).says("using context lab");
}

#[test]
fn a_priority_class_that_is_not_there_is_named_with_those_that_are_before_the_probe_ends() {
    let lab = Lab::shared();
    let typo = format!("run --json -n {NAMESPACE} --template {TEMPLATE} --priority-class interactiv --deadline 10m");
    let running = canary(&lab, &typo).start();
    lab.wait_until("the warning", || running.stderr().contains("there is no WorkloadPriorityClass interactiv,"));
    lab.wait_until("the probe, which runs all the same", || !probes_in(&lab).is_empty());
    assert_eq!(running.stdout(), "");
    running.signal("TERM");
    running.wait().says(PRIORITY_CLASS);
    assert_nothing_left(&lab);

    canary(&lab, &format!("{typo} --dry-run")).finish().exits(0).says(PRIORITY_CLASS);
    let sound = probe(&lab, "--dry-run").finish().exits(0);
    assert!(!sound.stderr.contains("WorkloadPriorityClass"), "{}", sound.stderr);
}
