//! A real Prometheus scrapes the chart's service, with the chart's alerts and the queries of its dashboard.

use std::fs;
use std::time::Duration;

use lab::{Hold, Lab, Prometheus, Space};
use serde_json::{Value, json};

use super::{HOME, Pod, install, items, rendered, text};
use crate::serve::get;
use crate::support::{Launch, address_of, canary, write_config};

#[test]
fn a_slow_lab_fires_the_shipped_alert_and_fills_the_dashboard() {
    let lab = Lab::shared();
    let mut values = json!({
        "mode": "service",
        "probes": {"coexist": {"schedule": "* * * * *", "good_within": "1s"}},
        "watch": {"enabled": true, "promise": [{"name": "team-a", "namespace": lab::NAMESPACE, "good_within": "1s", "objective": 0.9}]},
        "pool": {"plan": {"time_zone": "UTC", "placeholders": 2}},
        "grafanaDashboard": {"enabled": true},
    });
    install(&lab, values.clone());
    // The lab lacks the operator that would hand these over. One bad probe saves waiting two minutes for three.
    values["prometheusRule"] = json!({"enabled": true, "badProbes": 1});
    let rule_file = lab.scratch().join("rules.json");
    fs::write(&rule_file, rendered(&lab, values, "PrometheusRule")[0]["spec"].to_string()).unwrap();
    let torn = json!({"data": {"0000000000000-torn": "{\"for"}});
    lab.patch("ConfigMap", HOME, "spaces-canary-outbox", torn);

    // Nothing may end before the first scrape, or its counter would show no increase.
    lab.hold(Hold::Readiness);
    lab.delays(|delays| delays.readiness = Duration::from_millis(1_500));
    let serving = Pod::labelled(&lab, "app.kubernetes.io/component=service").command().start();
    let address = address_of(&lab, &serving);
    let prometheus = Prometheus::start(&address, &rule_file).unwrap();
    let query = |promql: &str| prometheus.query(promql).unwrap();
    let wait_for = |promql: &str| {
        lab.wait_within(Duration::from_secs(120), promql, || Some(query(promql)).filter(|series| !series.is_empty()))
    };
    wait_for("spaces_canary_heartbeat_timestamp_seconds > time() - 300 and spaces_canary_outbox_dropped_total == 1");
    assert_eq!(query(r#"ALERTS{alertname="SpacesCanarySlowStarts"}"#), Vec::<Value>::new());
    lab.release(Hold::Readiness);
    lab.start_space(Space::new("notebook"));

    let alert = wait_for(r#"ALERTS{alertname="SpacesCanarySlowStarts", alertstate="firing"}"#).remove(0);
    assert_eq!([&alert["metric"]["probe"], &alert["metric"]["severity"]], ["coexist", "critical"]);
    wait_for("spaces_canary_probe_due_total > 0");
    wait_for("spaces_canary_user_verdicts_total > 0");
    wait_for("spaces_canary_pool_stuck == 0");
    for promql in dashboard_queries(&lab) {
        let series = query(&promql.replace("$probe", ".+").replace("$__range", "1h"));
        let has_a_number = series.iter().any(|one| text(&one["value"][1]).parse::<f64>().unwrap().is_finite());
        assert!(has_a_number, "{promql} gave {series:?}");
    }
}

#[test]
fn tainting_the_warm_nodes_fires_the_alert_on_a_short_pool() {
    let lab = Lab::start(lab::Options::default());
    let mut values = json!({
        "mode": "service",
        "probes": {"coexist": {"schedule": "0 0 29 2 *"}},
        "pool": {"plan": {"time_zone": "UTC", "placeholders": 2}},
    });
    install(&lab, values.clone());
    values["prometheusRule"] = json!({"enabled": true});
    let rules = rendered(&lab, values, "PrometheusRule")[0]["spec"].to_string();
    let rule_file = lab.scratch().join("rules.json");
    // The rules' own tests hold the alert to its 16 minutes.
    fs::write(&rule_file, rules.replace(r#""for":"16m""#, r#""for":"1s""#)).unwrap();

    crate::unusable::taint_warm_nodes(&lab);
    let serving = Pod::labelled(&lab, "app.kubernetes.io/component=service").command().start();
    let address = lab.wait_for("its address", || {
        Some(serving.stderr().split_once("listening on http://")?.1.split_once('"')?.0.to_owned())
    });
    let prometheus = Prometheus::start(&address, &rule_file).unwrap();
    let firing = r#"ALERTS{alertname="SpacesCanaryPoolBelowPlan", alertstate="firing"}"#;
    lab.wait_within(Duration::from_secs(120), firing, || prometheus.query(firing).unwrap().pop());
    assert_eq!(prometheus.query("spaces_canary_pool_ready_placeholders == 0").unwrap().len(), 1);
    assert!(serving.stderr().contains(crate::unusable::HEALTH), "{}", serving.stderr());
}

#[test]
fn the_chart_grants_the_right_to_write_events_only_when_they_are_on() {
    let lab = Lab::shared();
    let writers = |watch: Value| {
        let roles = rendered(&lab, json!({"watch": watch}), "Role");
        roles.iter().filter(|role| text(&role["metadata"]["name"]).ends_with(":events")).count()
    };
    let granted = [json!({"enabled": true}), json!({"events": true}), json!({"enabled": true, "events": true})];
    assert_eq!(granted.map(writers), [0, 0, 1]);
}

#[test]
fn a_users_start_that_cannot_be_saved_counts_as_an_error() {
    let lab = Lab::shared();
    write_config(&lab, "journal = 'journal.jsonl'\n[watch]\nall_namespaces = true\n");
    let serving = canary(&lab, "serve --config canary.toml --listen 127.0.0.1:0").start();
    let address = address_of(&lab, &serving);
    lab.wait_until("readiness", || get(&address, "/readyz").contains(" 200 "));
    let errors = || -> usize {
        let metrics = get(&address, "/metrics");
        metrics.lines().find_map(|line| line.strip_prefix("spaces_canary_errors_total ")).unwrap().parse().unwrap()
    };
    assert_eq!(errors(), 0);

    // Only the watcher writes to the journal here, so no job's error can pass for its own.
    fs::remove_file(lab.scratch().join("journal.jsonl")).unwrap();
    fs::create_dir(lab.scratch().join("journal.jsonl")).unwrap();
    lab.start_space(Space::new("notebook"));
    lab.wait_until("the error to be counted", || errors() == 1);
}

fn dashboard_queries(lab: &Lab) -> Vec<String> {
    let maps = lab.list_labelled("configmaps", HOME, "grafana_dashboard");
    let dashboard: Value = serde_json::from_str(text(&maps[0]["data"]["spaces-canary.json"])).unwrap();
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<String> = targets.map(|target| text(&target["expr"]).to_owned()).collect();
    assert!(queries.len() > 10, "{dashboard}");
    queries
}
