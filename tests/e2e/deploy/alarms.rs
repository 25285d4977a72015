//! The CloudFormation template reads only series that the binary publishes.

use std::collections::BTreeMap;

use lab::alarms::{self, Stack};
use lab::{Datum, Lab, Space};
use serde_json::{Value, json};

use super::{ACCOUNT, CLUSTER, HOME, Pod, helm, install, items, refusals, repository, text};
use crate::support::Launch;

/// A series that the template reads. A search leaves some dimensions' values open.
#[derive(Debug)]
struct Series {
    namespace: String,
    name: String,
    dimensions: BTreeMap<String, Option<String>>,
}

impl Series {
    fn of_alarm(series: &alarms::Series) -> Self {
        let alarms::Series { namespace, name, dimensions } = series.clone();
        Self { namespace, name, dimensions: dimensions.into_iter().map(|(name, value)| (name, Some(value))).collect() }
    }

    /// `[namespace, name, dimension, value, ..., options]`, or `[{"expression": "SEARCH(...)"}]`.
    fn of_widget(row: &Value) -> Self {
        if let Some(search) = row[0]["expression"].as_str() {
            return Self::of_search(search);
        }
        let words: Vec<&str> = items(row).iter().filter_map(Value::as_str).collect();
        let dimensions = words[2..].chunks(2).map(|pair| (pair[0].into(), Some(pair[1].into()))).collect();
        Self { namespace: words[0].into(), name: words[1].into(), dimensions }
    }

    /// `SEARCH('{namespace,dimension,...} key="value" ...', statistic, period)`.
    fn of_search(search: &str) -> Self {
        let (schema, terms) =
            search.strip_prefix("SEARCH('{").unwrap().split('\'').next().unwrap().split_once("} ").unwrap();
        let (namespace, names) = schema.split_once(',').unwrap();
        let mut terms: BTreeMap<_, _> = terms.split(' ').map(|term| term.split_once('=').unwrap()).collect();
        let mut take = |key| terms.remove(key).map(|value| value.trim_matches('"').to_owned());
        let (name, dimensions) =
            (take("MetricName").unwrap(), names.split(',').map(|name| (name.into(), take(name))).collect());
        assert!(terms.is_empty(), "{search} filters on a dimension that its schema lacks");
        Self { namespace: namespace.into(), name, dimensions }
    }

    fn holds(&self, datum: &Datum) -> bool {
        (&self.namespace, &self.name) == (&datum.namespace, &datum.name)
            && self.dimensions.keys().eq(datum.dimensions.keys())
            && self
                .dimensions
                .iter()
                .all(|(name, value)| value.as_ref().is_none_or(|value| *value == datum.dimensions[name]))
    }
}

fn template_text() -> String {
    std::fs::read_to_string(repository("deploy/cloudformation.yaml")).unwrap()
}

fn template() -> Value {
    serde_saphyr::from_str(&template_text()).unwrap()
}

/// Without those that take an eviction, a rare probe or a team's bad day, which the table of alarms covers.
fn series_of_the_alarms() -> Vec<Series> {
    let stack = Stack::new(&template_text(), &[("AWS::StackName", "canary"), ("Cluster", CLUSTER)]);
    let is_left_out = |value: &String| ["rare", "evicted-user", "recent-eviction"].contains(&value.as_str());
    let all = stack.alarms.iter().flat_map(|alarm| alarm.series());
    let all = all.filter(|series| series.name != "TeamOverBudget");
    all.filter(|series| !series.dimensions.values().any(is_left_out)).map(Series::of_alarm).collect()
}

fn series_of_the_dashboard() -> Vec<Series> {
    let template = template();
    let body = text(&template["Resources"]["Dashboard"]["Properties"]["DashboardBody"]["Fn::Sub"]);
    let body = template["Parameters"].as_object().unwrap().iter().fold(
        body.replace("${Cluster}", CLUSTER),
        |body, (name, parameter)| {
            body.replace(&format!("${{{name}}}"), parameter["Default"].to_string().trim_matches('"'))
        },
    );
    let body: Value = serde_json::from_str(&body).unwrap();
    let rows = items(&body["widgets"]).iter().flat_map(|widget| items(&widget["properties"]["metrics"]));
    rows.map(Series::of_widget).collect()
}

#[test]
fn every_series_of_the_alarms_and_the_dashboard_is_published_by_the_two_modes() {
    let lab = Lab::shared();
    let plan = json!({"time_zone": "UTC", "placeholders": 2});
    install(&lab, json!({"probes": {"coexist": {"schedule": "* * * * *"}}, "pool": {"plan": plan}}));
    let too_old = json!({"format": 1, "at": "2020-01-01T00:00:00Z", "cluster": CLUSTER, "samples": [{"metric": "CanaryHeartbeat", "value": 1.0}]});
    lab.patch("configmaps", HOME, "spaces-canary-outbox", json!({"data": {"too-old": too_old.to_string()}}));
    Pod::of_cron_job(&lab, "probe-coexist").command().finish().exits(0);
    let sent = |metric| lab.cloudwatch().values(metric, &[("Cluster", CLUSTER)]).len();
    assert_eq!([sent("CanaryHeartbeat"), sent("HeartbeatRun")], [1, 0], "a probe must not hide a dead heartbeat");
    Pod::of_cron_job(&lab, "heartbeat").command().finish().exits(0);
    Pod::of_cron_job(&lab, "pool").command().finish().exits(0);
    let pool = json!({"plan": {"time_zone": "UTC", "placeholders": 0}});
    helm(&lab, "upgrade", HOME, &json!({"probes": {"coexist": {"schedule": "* * * * *"}}, "pool": pool})).exits(0);
    // A paused pool must not fail the Job either.
    Pod::of_cron_job(&lab, "probe-coexist").command().finish().exits(0);

    let probes = json!({"coexist": {"schedule": "0 0 29 2 *"}});
    let watch =
        json!({"enabled": true, "promise": [{"name": "team-a", "namespace": lab::NAMESPACE, "good_within": "1m"}]});
    let values = json!({"mode": "service", "watch": watch, "probes": probes, "pool": pool});
    helm(&lab, "upgrade", HOME, &values).exits(0);
    let pod = Pod::labelled(&lab, "app.kubernetes.io/component=service");
    let service = pod.command().start();
    let address = lab.wait_for("the service to listen", || listening_address(&service.stderr()));
    for check in ["readinessProbe", "livenessProbe"] {
        lab.wait_until(check, || answers_ok(&address, text(&pod.container()[check]["httpGet"]["path"])));
    }
    lab.start_space(Space::new("a-real-user"));
    lab.wait_until("the user's start to be published", || {
        lab.cloudwatch().datums().iter().any(|datum| datum.name == "UserStartVerdict")
    });

    let published = lab.cloudwatch().datums();
    for mut series in [series_of_the_alarms(), series_of_the_dashboard()] {
        assert!(!series.is_empty());
        series.retain(|series| !published.iter().any(|datum| series.holds(datum)));
        assert!(series.is_empty(), "never published: {series:#?}");
    }
    let allowed = &template()["Resources"]["Role"]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"][0]["Condition"]
        ["StringEquals"];
    assert!(published.iter().all(|datum| datum.namespace == text(&allowed["cloudwatch:namespace"])));
    assert_eq!(refusals(&lab, ACCOUNT), Vec::<String>::new());
}

fn listening_address(log: &str) -> Option<String> {
    let line = log.lines().find(|line| line.contains("listening"))?;
    let port: String = line.split_once("127.0.0.1:")?.1.chars().take_while(char::is_ascii_digit).collect();
    Some(format!("127.0.0.1:{port}"))
}

fn answers_ok(address: &str, path: &str) -> bool {
    use std::io::{Read, Write};
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply.starts_with("HTTP/1.1 200")
}
