//! `init` and `doctor -A`, in a cluster of three teams and several templates.

use std::fs;

use lab::{Lab, NAMESPACE, OTHER_NAMESPACE, PRIORITY_CLASS, Space, TEMPLATE, TEMPLATE_NAMESPACE};
use serde_json::{Value, json};

use super::Diagnosis;
use crate::deploy::{ACCOUNT, HOME, Pod, refusals, repository, text};
use crate::support::{Launch, canary, json_lines, write_config};

/// Outside Task Governance, and a team by its Space alone.
const LOOSE_TEAM: &str = "default";

fn copy_template(lab: &Lab, name: &str, change: Value) {
    let mut template = lab.get("WorkspaceTemplate", TEMPLATE_NAMESPACE, TEMPLATE).unwrap();
    template["metadata"] = json!({"name": name, "namespace": TEMPLATE_NAMESPACE});
    lab.apply(template);
    lab.patch("WorkspaceTemplate", TEMPLATE_NAMESPACE, name, json!({"spec": change}));
}

/// Each team may use two templates that the warm pool serves, and one that it does not.
fn three_teams(lab: &Lab) {
    lab.delays(|delays| *delays = lab::Delays::none());
    copy_template(lab, "small", json!({"defaultResources": {"requests": {"cpu": "1"}}}));
    copy_template(lab, "gpu", json!({"defaultNodeSelector": {"workload": "gpus"}}));
    lab.start_space(Space::new("ada").priority_class(PRIORITY_CLASS));
    lab.start_space(Space::new("bob").namespace(LOOSE_TEAM).without_queue());
    let guarded = json!([{"nodes": "0", "schedule": "0 8 * * *", "duration": "10h", "reasons": ["Drifted"]}]);
    let spec = json!({"disruption": {"budgets": guarded}, "template": {"spec": {"expireAfter": "Never"}}});
    lab.patch("NodePool", "", lab::NODE_POOL, json!({"spec": spec}));
}

fn doctor(lab: &Lab, args: &str, exit: i32) -> Diagnosis {
    Diagnosis(canary(lab, &format!("doctor --json {args}")).finish().exits(exit).result())
}

#[test]
fn the_config_of_init_passes_doctor_and_its_probes_run() {
    let lab = Lab::shared();
    three_teams(&lab);
    lab.mark_audit();
    let drafted = canary(&lab, "init").finish().exits(0).says("6 probes for 3 teams").says("left out probe team-a-gpu");
    assert!(lab.requests_by(lab::CANARY_USER).iter().all(|request| !request.is_write()));
    write_config(&lab, &drafted.stdout);

    let config: Value = toml::from_str(&drafted.stdout).unwrap();
    let probes = config["probe"].as_array().unwrap();
    assert!(probes.iter().all(|probe| text(&probe["schedule"]).ends_with("/15 * * * *")), "{}", drafted.stdout);
    let of_ada = probes.iter().find(|probe| probe["name"] == "team-a-jupyter-cpu").unwrap();
    assert_eq!([&of_ada["queue"], &of_ada["priority_class"]], [lab::LOCAL_QUEUE, PRIORITY_CLASS]);

    let found = doctor(&lab, "-A --fail-on warning --config canary.toml", 0);
    found.expect("teams", "ok", "3 teams");
    found.expect("local-queue", "ok", "of jupyter-cpu");
    found.expect("local-queue", "ok", "of small");
    let results = json_lines(&canary(&lab, "run --json --config canary.toml").finish().exits(0).stdout);
    assert_eq!(Vec::from_iter(results.iter().map(|result| &result["verdict"])), ["healthy"; 6]);
}

#[test]
fn the_values_of_init_install_as_they_are_and_the_charts_token_runs_every_probe() {
    let lab = Lab::shared();
    three_teams(&lab);
    lab.install_autoscaler(json!({"coresPerReplica": 48, "min": 2, "max": 2}));
    let values = canary(&lab, "init --helm").finish().exits(0).says("set image.repository").stdout;
    fs::write(lab.scratch().join("canary.yaml"), &values).unwrap();
    let install = ["install", "canary", "--namespace", HOME, "--create-namespace", "--values", "canary.yaml"];
    lab.helm().args(install).arg(repository("deploy/helm/spaces-canary")).finish().exits(0);

    Pod::labelled(&lab, "app.kubernetes.io/component=service");
    let claim = lab.get("PersistentVolumeClaim", HOME, "spaces-canary").unwrap();
    assert_eq!(claim["spec"]["storageClassName"], lab::STORAGE_CLASS);
    write_config(&lab, text(&lab.get("configmaps", HOME, "spaces-canary").unwrap()["data"]["config.toml"]));
    // The lab's autoscaler is installed without a role.
    assert_eq!(doctor(&lab, "-A --config canary.toml", 0).ids("warning"), ["autoscaler"]);
    let account = lab.service_account(HOME, "spaces-canary");
    let run =
        canary(&lab, "run --scheduled --json --config canary.toml").env("KUBECONFIG", account.kubeconfig).finish();
    assert_eq!(json_lines(&run.exits(0).stdout).len(), 6, "{values}");
    assert_eq!(refusals(&lab, ACCOUNT), Vec::<String>::new());

    let upgrade = ["upgrade", "canary", "--namespace", HOME, "--values", "canary.yaml"];
    let more = ["--set", "mode=cronjob", "--set", "probes.preempt.enabled=true,probes.cold.enabled=true"];
    let chart = repository("deploy/helm/spaces-canary");
    let notes = lab.helm().args(upgrade).args(more).arg(chart).finish().exits(0).stdout;
    assert!(notes.contains("--from=cronjob/spaces-canary-probe-default-jupyter-cpu"), "{notes}");
    write_config(&lab, text(&lab.get("configmaps", HOME, "spaces-canary").unwrap()["data"]["config.toml"]));
    canary(&lab, "run --dry-run --probe preempt --config canary.toml").finish().exits(0);
}

#[test]
fn init_says_why_when_no_probe_can_run_or_it_may_not_look() {
    let lab = Lab::shared();
    let hopeless = canary(&lab, "init --priority-class nope").finish().exits(1).says("no WorkloadPriorityClass nope");
    assert!(hopeless.stdout.contains("# [[probe]]") && !hopeless.stdout.contains("\n[[probe]]"), "{}", hopeless.stdout);
    let user = lab.user(json!([]));
    canary(&lab, "init").env("KUBECONFIG", &user.kubeconfig).finish().exits(3).says("may not list");
}

#[test]
fn doctor_looks_at_a_team_that_no_probe_watches_and_can_fail_on_the_warning() {
    let lab = Lab::shared();
    let one_team = format!("-n {NAMESPACE} --template {TEMPLATE}");
    let found = doctor(&lab, &format!("-A {one_team}"), 0);
    assert_eq!(found.field("teams", "message").lines().count(), 1);
    found.expect("teams", "warning", &format!("No probe watches {OTHER_NAMESPACE}"));
    doctor(&lab, &format!("-A {one_team} --fail-on warning"), 1);

    let queue = format!("{OTHER_NAMESPACE}-localqueue");
    lab.delete("LocalQueue", OTHER_NAMESPACE, &queue);
    doctor(&lab, &one_team, 0);
    let broken = doctor(&lab, "-A", 1);
    broken.expect("local-queue", "error", &queue);
    assert_eq!(
        Vec::from_iter(broken.0["forecasts"].as_array().unwrap().iter().map(|one| &one["namespace"])),
        [NAMESPACE, OTHER_NAMESPACE]
    );
}

#[test]
fn doctor_takes_the_only_template_for_a_named_team_when_it_checks_the_others_too() {
    let lab = Lab::shared();
    let found = doctor(&lab, &format!("-A -n {NAMESPACE}"), 0);
    found.expect("teams", "warning", &format!("No probe watches {OTHER_NAMESPACE}"));
    assert_eq!(found.0["forecasts"][0]["template"], TEMPLATE);
}
