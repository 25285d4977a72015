//! The chart's `pool.plan`: both modes, what the token may write, and giving the pool back.

use std::process::Command;

use lab::{Lab, PLACEHOLDERS, WARM_NAMESPACE};
use serde_json::{Value, json};

use super::{ACCOUNT, CLUSTER, HOME, Pod, helm, helm_command, install, refusals, rendered, text};
use crate::pool::{RECORD, SETTINGS, always, data, replicas, two_by_the_autoscalers_rule};
use crate::support::{Launch, canary};

/// Each write in the pool's namespace that the chart's account may make, of those that could change the pool.
fn allowed_writes(lab: &Lab) -> Vec<String> {
    let objects = [
        ("apps", "deployments", "", PLACEHOLDERS),
        ("apps", "deployments", "scale", PLACEHOLDERS),
        ("apps", "deployments", "scale", "spaces-overprovisioning-cpa"),
        ("apps", "replicasets", "", ""),
        ("", "pods", "", ""),
        ("", "configmaps", "", ""),
        ("", "configmaps", "", SETTINGS),
        ("", "configmaps", "", RECORD),
    ];
    let mut allowed = Vec::new();
    for (group, resource, subresource, name) in objects {
        for verb in ["create", "update", "patch", "delete"] {
            let asked = json!({"namespace": WARM_NAMESPACE, "verb": verb, "group": group, "resource": resource, "subresource": subresource, "name": name});
            if lab.allows(ACCOUNT, asked) {
                allowed.push(format!("{verb} {name} {subresource}").trim().to_owned());
            }
        }
    }
    allowed
}

#[test]
fn the_token_writes_nothing_to_the_pool_without_a_plan_and_only_its_size_with_one() {
    let lab = Lab::shared();
    lab.install_autoscaler(two_by_the_autoscalers_rule());
    install(&lab, json!({}));
    let token = lab.service_account(HOME, "spaces-canary").kubeconfig;
    std::fs::write(lab.scratch().join("plan.toml"), always(0)).unwrap();
    canary(&lab, "pool apply --yes --plan plan.toml").env("KUBECONFIG", &token).finish().exits(3).says("forbidden");
    assert_eq!((replicas(&lab), allowed_writes(&lab)), (2, Vec::new()));

    helm(&lab, "upgrade", HOME, &json!({"pool": {"plan": always(0)}})).exits(0);
    let expected = [
        format!("patch {PLACEHOLDERS} scale"),
        format!("patch {SETTINGS}"),
        format!("create {RECORD}"),
        format!("patch {RECORD}"),
    ];
    lab.wait_until("the rules to be in force", || !allowed_writes(&lab).is_empty());
    assert_eq!(allowed_writes(&lab), expected);

    // Sent raw, since kubectl would otherwise read it first, and be refused for that.
    let mut deployment = lab.get("Deployment", WARM_NAMESPACE, PLACEHOLDERS).unwrap();
    deployment["spec"]["template"]["spec"]["containers"][0]["image"] = "example.test/other".into();
    std::fs::write(lab.scratch().join("changed.json"), deployment.to_string()).unwrap();
    let path = format!("/apis/apps/v1/namespaces/{WARM_NAMESPACE}/deployments/{PLACEHOLDERS}");
    let mut change_image = lab.kubectl();
    change_image.env("KUBECONFIG", &token).args(["replace", "--raw", &path, "--filename", "changed.json"]);
    change_image.finish().exits(1).says("cannot update resource \"deployments\"");
}

#[test]
fn a_plan_comes_out_of_the_pod_with_its_workshop_and_goes_back_into_the_chart() {
    let lab = Lab::shared();
    let workshop = json!({"date": "2040-01-14", "from": "09:30", "to": "13:00", "placeholders": 7});
    let plan = json!({"time_zone": "UTC", "placeholders": 2, "window": [workshop]});
    let mut values = json!({"mode": "service", "watch": {"enabled": true}, "pool": {"plan": plan}});
    install(&lab, values.clone());
    let demand = lab.scratch().join("demand.csv");
    lab::demand::write(&mut std::fs::File::create(&demand).unwrap(), 20, 6).unwrap();

    let pod = Pod::labelled(&lab, "app.kubernetes.io/component=service");
    let sized = pod.command_with("size --within 60s --write-plan - --demand").arg(&demand).finish().exits(0);
    let plan = sized.says("Keep the pool to a weekly plan").says("47.71 CPUs").stdout;
    assert!(["mon-fri", "2040-01-14", "placeholder_cpu = \"2\""].iter().all(|kept| plan.contains(kept)), "{plan}");

    values["pool"]["plan"] = plan.into();
    helm(&lab, "upgrade", HOME, &values).exits(0);
    let shown = pod.command_with("pool show --json").finish().exits(0).result();
    assert_eq!((&shown["warning"], &shown["dated"][0]["placeholders"]), (&Value::Null, &json!(7)));

    let larger = text(&values["pool"]["plan"]).replace("placeholder_cpu = \"2\"", "placeholder_cpu = 24");
    std::fs::write(lab.scratch().join("plan.toml"), larger).unwrap();
    assert!(canary(&lab, "pool show --plan plan.toml").finish().exits(0).stdout.contains("promise does not hold"));
    canary(&lab, "pool apply --plan plan.toml --dry-run").finish().exits(0).says("promise does not hold");
}

#[test]
fn both_modes_apply_the_plan_and_uninstalling_puts_the_pool_back() {
    let lab = Lab::shared();
    lab.install_autoscaler(json!({"coresPerReplica": 48, "min": 2, "max": 2}));
    let settings = data(&lab, SETTINGS);
    let plan = json!({"time_zone": "UTC", "placeholders": 0, "window": [{"days": "daily", "placeholders": 3}]});
    install(&lab, json!({"pool": {"plan": plan}}));
    Pod::of_cron_job(&lab, "pool").command().finish().exits(0);
    assert_eq!(replicas(&lab), 3);
    assert_eq!(planned(&lab), [3.0]);

    helm(&lab, "upgrade", HOME, &json!({"mode": "service", "pool": {"plan": always(0)}})).exits(0);
    let serving = Pod::labelled(&lab, "app.kubernetes.io/component=service").command().start();
    lab.wait_until("the service's reading", || planned(&lab).contains(&0.0));
    assert_eq!(replicas(&lab), 0);
    serving.signal("TERM");
    serving.wait().exits(0);
    assert_eq!(refusals(&lab, ACCOUNT), Vec::<String>::new());

    let uninstalling = lab.helm().args(["uninstall", "canary", "--namespace", HOME, "--timeout", "2m"]).start();
    for component in ["release", "uninstall"] {
        let hook = Pod::labelled(&lab, &format!("app.kubernetes.io/component={component}"));
        hook.command().finish().exits(0);
        hook.end("Succeeded");
    }
    uninstalling.wait().exits(0);
    assert_eq!((replicas(&lab), data(&lab, SETTINGS)), (2, settings));
    assert_eq!(refusals(&lab, &format!("{ACCOUNT}-uninstall")), Vec::<String>::new());
    for kind in ["configmaps", "roles", "rolebindings"] {
        assert_eq!(lab.list_labelled(kind, "", "app.kubernetes.io/name=spaces-canary"), Vec::<Value>::new(), "{kind}");
    }
}

fn planned(lab: &Lab) -> Vec<f64> {
    lab.cloudwatch()
        .values("PoolPlanned", &[("Cluster", CLUSTER), ("Pool", &format!("{WARM_NAMESPACE}/{PLACEHOLDERS}"))])
}

#[test]
fn each_plan_names_the_pool_that_it_gets_access_to() {
    let lab = Lab::shared();
    let named = |pool| format!("# pool = 'not/this'\r\npool = \"{pool}\" # nor/this\r\n{}", always(1));
    let values = json!({"pool": {"plan": named("a/cpu"), "plans": {"gpu": named("b/gpu")}}});
    let roles = rendered(&lab, values, "Role");
    let of_pools = roles.iter().filter(|role| text(&role["metadata"]["name"]).ends_with(":pool"));
    let granted: Vec<Value> =
        of_pools.map(|role| json!([role["metadata"]["namespace"], role["rules"][0]["resourceNames"]])).collect();
    assert_eq!(granted, [json!(["a", ["cpu"]]), json!(["b", ["gpu"]])]);

    for (other, complaint) in
        [(always(1), "plan-gpu.toml must name its pool"), (named("a/cpu"), "two plans are for a/cpu")]
    {
        let values = json!({"pool": {"plan": named("a/cpu"), "plans": {"gpu": other}}});
        helm(&lab, "template", HOME, &values).exits(1).says(complaint);
    }
}

/// Plays the kubelet for the hook of a running `helm`. Returns what Helm printed.
fn with_give_back(lab: &Lab, helm: &mut Command) -> String {
    let running = helm.start();
    let hook = Pod::labelled(lab, "job-name=spaces-canary-give-back");
    let account = json!({"verb": "get", "resource": "leases", "group": "coordination.k8s.io", "namespace": "default", "name": "spaces-canary"});
    lab.wait_until("its rules", || lab.allows(&format!("{ACCOUNT}-give-back"), account.clone()));
    hook.command().finish().exits(0);
    hook.end("Succeeded");
    let printed = running.wait().exits(0).stdout;
    lab.wait_until("its pod to go", || lab.list_labelled("pods", HOME, "job-name=spaces-canary-give-back").is_empty());
    printed
}

#[test]
fn an_upgrade_or_a_rollback_that_drops_the_plan_gives_the_pool_back() {
    let lab = Lab::shared();
    lab.install_autoscaler(two_by_the_autoscalers_rule());
    let first = (2, data(&lab, SETTINGS), None);
    let state = || (replicas(&lab), data(&lab, SETTINGS), data(&lab, RECORD));
    let empty_it = || {
        helm(&lab, "upgrade", HOME, &json!({"pool": {"plan": always(0)}})).exits(0);
        Pod::of_cron_job(&lab, "pool").command().finish().exits(0);
        assert_eq!(replicas(&lab), 0);
    };
    let rollback = ["rollback", "canary", "1", "--namespace", HOME];
    install(&lab, json!({}));

    empty_it();
    // Only the record now says which pool it was, and which ConfigMap.
    let unrelated = json!({"pool": {"deployment": "other"}, "rbac": {"autoscalerConfigMaps": []}});
    let notes = with_give_back(&lab, &mut helm_command(&lab, "upgrade", HOME, &unrelated));
    assert!(notes.contains("is given back"), "{notes}");
    assert_eq!(state(), first);

    empty_it();
    with_give_back(&lab, lab.helm().args(rollback));
    assert_eq!(state(), first);

    std::fs::write(lab.scratch().join("plan.toml"), always(1)).unwrap();
    canary(&lab, &format!("pool apply --yes --plan plan.toml --state-namespace {HOME}")).finish().exits(0);
    with_give_back(&lab, lab.helm().args(rollback));
    assert_eq!(replicas(&lab), 1, "somebody else's plan is left alone");

    assert_eq!(refusals(&lab, &format!("{ACCOUNT}-give-back")), Vec::<String>::new());
    assert_eq!(lab.get("clusterroles", "", &format!("spaces-canary:{HOME}:give-back")), None);
}

#[test]
fn with_no_sight_of_the_cluster_every_upgrade_without_a_plan_looks_at_the_usual_pool() {
    let lab = Lab::shared();
    let hook = |values| {
        rendered(&lab, values, "Job").into_iter().find(|job| job["metadata"]["name"] == "spaces-canary-give-back")
    };
    let job = hook(json!({})).unwrap();
    assert_eq!(job["metadata"]["annotations"]["helm.sh/hook"], "post-upgrade,post-rollback");
    assert!(
        job.to_string().contains(&format!(r#""--applied-by","{HOME}","--pool","{WARM_NAMESPACE}/{PLACEHOLDERS}""#))
    );
    assert_eq!(hook(json!({"pool": {"plan": always(1)}})), None);
}
