//! The Helm chart on a real API server, and the binary as the chart's pods would run it.

use lab::{CLUSTER_QUEUE, Hold, Lab, NAMESPACE, OTHER_NAMESPACE};
use serde_json::{Value, json};

use super::{ACCOUNT, CLUSTER, HOME, Pod, helm, install, items, refusals, rendered, text};
use crate::support::{Launch, assert_has, assert_nothing_left, canary, expire_lease, write_config};

#[test]
fn the_cron_jobs_complete_all_three_paths_with_the_charts_token() {
    let lab = Lab::shared();
    lab.install_autoscaler(json!({"coresPerReplica": 48, "min": 2, "max": 2}));
    let pool = json!({"create": true, "name": "from-the-chart", "nodeClassRef": {"name": "spaces"}, "labels": {"workload": "spaces"}});
    let probes = json!({"preempt": {"enabled": true}, "cold": {"enabled": true, "time_zone": "Europe/Berlin", "objective": 0.9}});
    install(&lab, json!({"probes": probes, "coldNodePool": pool, "config": {"safety": {"daily_cap": 5}}}));

    for path in ["coexist", "cold", "preempt"] {
        let result = Pod::of_cron_job(&lab, &format!("probe-{path}")).command().finish().exits(0).result();
        assert_eq!((text(&result["path"]), text(&result["verdict"])), (path, "healthy"), "{result}");
        let truth = lab.truth(text(&result["space"]["name"]));
        assert_eq!(truth.path, path);
        let node = lab.get("nodes", "", &truth.node.unwrap()).unwrap();
        assert_eq!(node["metadata"]["labels"]["karpenter.sh/nodepool"] == "from-the-chart", path == "cold");
        assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", CLUSTER), ("Probe", path)]), [1.0]);
    }
    Pod::of_cron_job(&lab, "heartbeat").command().finish().exits(0);

    assert_nothing_left(&lab);
    assert_eq!(refusals(&lab, ACCOUNT), Vec::<String>::new());
    write_config(&lab, text(&lab.get("configmaps", HOME, "spaces-canary").unwrap()["data"]["config.toml"]));
    let account = lab.service_account(HOME, "spaces-canary");
    let diagnosis =
        canary(&lab, "doctor --json --config canary.toml").env("KUBECONFIG", account.kubeconfig).finish().result();
    assert_has(&diagnosis["checks"][0], json!({"id": "access", "status": "ok"}));
    // They keep off Karpenter's nodes, though those are emptier.
    for pod in lab.list("pods", HOME) {
        assert_eq!(pod["spec"]["nodeName"], lab::SYSTEM_NODE);
    }
}

#[test]
fn the_default_schedule_keeps_no_node_alive_under_the_guides_autoscaler() {
    let lab = Lab::shared();
    lab.install_autoscaler(lab::guide_autoscaler());
    let maps = rendered(&lab, json!({}), "ConfigMap");
    write_config(&lab, maps.iter().find_map(|map| map["data"]["config.toml"].as_str()).unwrap());
    let diagnosis = canary(&lab, "doctor --json --config canary.toml").finish().exits(0).result();
    let check = items(&diagnosis["checks"]).iter().find(|check| check["id"] == "probe-cost").unwrap();
    assert_eq!(check["status"], "ok", "{check}");
    assert!(!text(&check["message"]).contains("no schedule"), "{check}");
}

#[test]
fn the_token_reads_no_secret_and_writes_nothing_else() {
    let lab = Lab::shared();
    install(&lab, json!({"mode": "service", "watch": {"enabled": true, "allNamespaces": true}}));
    let account = lab.service_account(HOME, "spaces-canary");
    let kubectl = |line: &str| lab.kubectl().env("KUBECONFIG", &account.kubeconfig).args(line.split(' ')).finish();
    lab.wait_until("the rules to be in force", || {
        kubectl(&format!("-n {HOME} get configmap spaces-canary-outbox")).code == Some(0)
    });

    let placeholder = lab.list_labelled("pods", lab::WARM_NAMESPACE, "app=spaces-placeholder").remove(0);
    let another =
        json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ClusterQueue", "metadata": {"name": "another"}});
    std::fs::write(lab.scratch().join("another.json"), another.to_string()).unwrap();
    for verb in ["create", "update", "patch", "delete", "deletecollection"] {
        for name in ["", CLUSTER_QUEUE] {
            let request = json!({"group": "kueue.x-k8s.io", "resource": "clusterqueues", "verb": verb, "name": name});
            assert!(!lab.allows(ACCOUNT, request), "{verb} {name}");
        }
    }
    for line in [
        format!("-n {HOME} get secret sh.helm.release.v1.canary.v1"),
        format!("-n {NAMESPACE} get secrets"),
        format!("-n {} delete pod {}", lab::WARM_NAMESPACE, text(&placeholder["metadata"]["name"])),
        format!("-n {NAMESPACE} delete pod any"),
        format!("-n {OTHER_NAMESPACE} delete workspace any"),
        format!("-n {} get configmap kube-root-ca.crt", lab::WARM_NAMESPACE),
        format!("-n {HOME} delete configmap spaces-canary"),
        "-n default delete lease another".into(),
        format!("delete clusterqueue {CLUSTER_QUEUE}"),
        "delete clusterqueues --all".into(),
        format!("label clusterqueue {CLUSTER_QUEUE} any=thing"),
        format!("-n {NAMESPACE} delete localqueue {}", lab::LOCAL_QUEUE),
        "apply --server-side --filename another.json".into(),
        "create --filename another.json".into(),
    ] {
        let refusal = kubectl(&line).stderr;
        assert!(refusal.to_lowercase().contains("forbidden"), "{line}: {refusal}");
    }
}

#[test]
fn a_failed_probe_shows_in_the_termination_message_is_not_retried_and_outlives_an_upgrade() {
    let lab = Lab::shared();
    install(&lab, json!({"probes": {"coexist": {"deadline": "2s"}}}));
    lab.hold(Hold::Readiness);
    lab.cloudwatch().set_outage(Some(lab::Outage::Deny));

    let pod = Pod::of_cron_job(&lab, "probe-coexist");
    pod.command().finish().exits(3);
    assert!(pod.termination_message().contains("failed"), "{}", pod.termination_message());
    pod.end("Failed");
    let job = text(&pod.object["metadata"]["labels"]["job-name"]);
    lab.wait_until("the Job to fail", || lab::is_true(&lab.get("jobs", HOME, job).unwrap(), "Failed"));
    assert_eq!(lab.list("pods", HOME).len(), 1);

    let state = || {
        ["outbox", "evidence"]
            .map(|name| lab.get("configmaps", HOME, &format!("spaces-canary-{name}")).unwrap()["data"].clone())
    };
    let before = state();
    assert!(before.iter().all(|data| data.as_object().is_some_and(|entries| !entries.is_empty())), "{before:?}");
    helm(&lab, "upgrade", HOME, &json!({"mode": "service"})).exits(0);
    assert_eq!(state(), before);
    assert_eq!(lab.list("cronjobs", HOME), Vec::<Value>::new());
    assert_eq!(refusals(&lab, ACCOUNT), Vec::<String>::new());
}

#[test]
fn uninstalling_in_mid_probe_leaves_nothing() {
    let lab = Lab::shared();
    install(&lab, json!({}));
    lab.hold(Hold::Readiness);
    let probe = Pod::of_cron_job(&lab, "probe-coexist").command().start();
    lab.wait_held(Hold::Readiness);
    // The worst case: the probe's pod dies with no chance to tidy up, long before its probe expires.
    probe.signal("KILL");
    expire_lease(&lab);

    let uninstall = ["uninstall", "canary", "--namespace", HOME, "--timeout", "2m"];
    let helm = lab.helm().args(uninstall).start();
    let hook = Pod::labelled(&lab, "app.kubernetes.io/component=uninstall");
    assert_eq!(lab.list("cronjobs", HOME), Vec::<Value>::new(), "the schedule stops first");
    assert_eq!(lab.list("workspaces", NAMESPACE).len(), 1);
    hook.command().finish().exits(0);
    assert_nothing_left(&lab);
    assert_eq!(refusals(&lab, &format!("{ACCOUNT}-uninstall")), Vec::<String>::new());

    hook.end("Succeeded");
    helm.wait().exits(0);
    for kind in ["serviceaccounts", "configmaps", "roles", "rolebindings", "clusterroles", "clusterrolebindings"] {
        assert_eq!(lab.list_labelled(kind, "", "app.kubernetes.io/name=spaces-canary"), Vec::<Value>::new(), "{kind}");
    }
}

#[test]
fn bad_values_are_refused_with_their_name() {
    let lab = Lab::shared();
    for (values, complaint) in [
        (json!({"image": {"repository": ""}}), "set image.repository"),
        (json!({"config": {"cluster": ""}}), "set config.cluster"),
        (json!({"config": {"namespace": ""}}), "set config.namespace"),
        (json!({"mode": "daemon"}), "/mode"),
        (json!({"config": {"space": {"tempalte": "x"}}}), "tempalte"),
        (json!({"probes": {"coexist": {"schedule": "0 */10 * * * *"}}}), "/probes/coexist/schedule"),
        (json!({"probes": {"coexist": {"deadline": 30}}}), "/probes/coexist/deadline"),
        (json!({"probes": {"coexist": {"enabled": false}}}), "no probe is enabled"),
        (json!({"probes": {"coexist": {"schedule": "0 0 * * 7"}}}), "Sunday is 0"),
        (json!({"probes": {"coexist": {"schedule": "0 8-25 * * *"}}}), "25 is not between 0 and 23"),
        (json!({"probes": {"coexist": {"schedule": "*/0 * * * *"}}}), "/probes/coexist/schedule"),
        (json!({"probes": {"coexist": {"time_zone": "America/Seattle"}}}), "probes.coexist.time_zone"),
        (json!({"probes": {"coexist": {"deadline": "25h"}}}), "probes.coexist.deadline"),
        (json!({"probes": {"coexist": {"good_within": "0s"}}}), "probes.coexist.good_within"),
        (json!({"probes": {"coexist": {"good_within": "5m", "deadline": "1m"}}}), "is longer than its deadline"),
        (json!({"config": {"safety": {"cleanup_timeout": "0s"}}}), "config.safety.cleanup_timeout"),
        (json!({"persistence": {"enabled": true}}), "set mode=service or watch.enabled"),
        (json!({"probes": {"coexist": {"zone": "each"}}}), "set probes.coexist.resume"),
        (json!({"prometheusRule": {"enabled": true}}), "prometheusRule.enabled needs a pod that stays up"),
        (json!({"grafanaDashboard": {"enabled": true}}), "grafanaDashboard.enabled needs a pod that stays up"),
        (json!({"config": {"serve": {"listen": "127.0.0.1:9464"}}}), "/config/serve/listen"),
        (json!({"coldNodePool": {"create": true}}), "set coldNodePool.nodeClassRef.name"),
    ] {
        helm(&lab, "template", HOME, &values).exits(1).says(complaint);
    }
    helm(&lab, "install", NAMESPACE, &json!({})).exits(1).says("Task Governance");
}

#[test]
fn a_proxy_is_never_used_for_the_agent_that_gets_the_pods_token() {
    let lab = Lab::shared();
    let no_proxy = |env: Value| {
        let deployment = rendered(&lab, json!({"mode": "service", "extraEnv": env}), "Deployment").remove(0);
        let all = items(&deployment["spec"]["template"]["spec"]["containers"][0]["env"]);
        all.iter().find(|variable| variable["name"] == "NO_PROXY").map(|variable| text(&variable["value"]).to_owned())
    };
    let proxy = json!({"name": "http_proxy", "value": "http://proxy.invalid"});
    assert_eq!(no_proxy(json!([])), None);
    assert!(no_proxy(json!([proxy])).unwrap().starts_with("169.254.170.23"));
    assert!(
        no_proxy(json!([proxy, {"name": "NO_PROXY", "value": ".svc"}])).unwrap().starts_with(".svc,169.254.170.23")
    );
}

#[test]
fn the_alerts_read_only_the_series_that_the_service_monitor_labels_as_this_clusters() {
    let lab = Lab::shared();
    let on = json!({"enabled": true});
    let values = json!({"mode": "service", "serviceMonitor": on, "prometheusRule": on, "grafanaDashboard": on});
    let [monitor, rules] =
        ["ServiceMonitor", "PrometheusRule"].map(|kind| rendered(&lab, values.clone(), kind).remove(0));
    assert_has(
        &monitor["spec"]["endpoints"][0]["relabelings"][0],
        json!({"targetLabel": "canary_cluster", "replacement": CLUSTER}),
    );
    for rule in items(&rules["spec"]["groups"][0]["rules"]) {
        assert!(text(&rule["expr"]).contains(&format!("canary_cluster=\"{CLUSTER}\"")), "{rule}");
    }
}

#[test]
fn time_limits_and_the_service_monitor_follow_the_values() {
    let lab = Lab::shared();
    let values = json!({"config": {"safety": {"cleanup_timeout": "2m30s", "lease_wait": "0s", "refill_timeout": "4m"}}, "probes": {"coexist": {"cold_deadline": "1h"}}});
    let job = &rendered(&lab, values, "CronJob").pop().unwrap()["spec"]["jobTemplate"]["spec"];
    assert_eq!(job["template"]["spec"]["terminationGracePeriodSeconds"], 150 + 30);
    assert_eq!(job["activeDeadlineSeconds"], 300 + 3600 + 240 + 2 * 180);

    let values = json!({"mode": "service", "serviceMonitor": {"enabled": true}});
    let [monitor, service] = ["ServiceMonitor", "Service"].map(|kind| rendered(&lab, values.clone(), kind).remove(0));
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    for (key, value) in monitor["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service["metadata"]["labels"][key], *value);
    }
}
