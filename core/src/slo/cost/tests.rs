use serde_json::{Value, json};

use super::*;
use crate::config::Prices;
use crate::record::nodes::NodeEntry;
use crate::slo::{ReportTerms, Selection};

fn terms(prices: &str) -> ReportTerms {
    let zone = jiff::tz::TimeZone::get("Asia/Kolkata").unwrap();
    let (period, previous) = Period::month("2027-02", &zone).unwrap();
    let prices = Prices::read(&prices.parse().unwrap()).unwrap();
    ReportTerms { period, previous, zone, prices, ..ReportTerms::new("2027-03-05T00:00:00Z".parse().unwrap(), 0.9) }
}

/// Four nodes for that hour of UTC: two of Spaces and a warm one on demand, and an empty one on Spot.
fn hour(from: &str) -> Value {
    let from: jiff::Timestamp = format!("{from}:00:00Z").parse().unwrap();
    let kind = |capacity| json!({"pool": "warm/cpu", "instance_type": "m5", "capacity_type": capacity});
    json!({"hour": {"from": from, "to": from + jiff::SignedDuration::from_hours(1), "pools": [], "groups": [
        {"kind": kind("on-demand"), "seconds": {"spaces": 7_200, "warm": 3_600}, "teams": {"a": 5_400, "b": 1_800}},
        {"kind": kind("spot"), "seconds": {"empty": 3_600}, "teams": {}},
    ]}})
}

fn report(lines: &[Value], terms: &ReportTerms) -> (Value, String) {
    let (mut facts, mut notes) = (CostFacts::default(), Vec::new());
    for mut line in lines.iter().cloned() {
        line["nodes"] = 1.into();
        facts.add(NodeEntry::from_line(line.to_string().as_bytes()).unwrap(), terms);
    }
    (json!(facts.report(terms, &mut notes)), notes.join(" "))
}

#[test]
fn each_hour_counts_once_at_its_own_price_and_one_across_the_months_edge_is_shared() {
    let lines = ["2027-01-31T18", "2027-01-31T19", "2027-01-31T19", "2027-01-31T23"].map(hour);
    let (cost, notes) = report(&lines, &terms("m5 = { on-demand = 2, spot = 0.5 }"));
    assert_eq!(cost["node_hours"], json!({"spaces": 5.0, "other": 0.0, "warm": 2.5, "probes": 0.0, "empty": 2.5}));
    assert_eq!(
        [&cost["total_amount"], &cost["amount"]["empty"], &cost["previous"]["total_amount"]],
        [16.25, 1.25, 3.25]
    );
    assert_eq!([&cost["watched_hours"], &cost["unwatched_hours"]], [2.5, 669.5]);
    assert_eq!(
        cost["unwatched"][0],
        json!({"cluster": null, "from": "2027-01-31T20:00:00Z", "to": "2027-01-31T23:00:00Z"})
    );
    let team = &cost["teams"][0];
    assert_eq!(json!([team["namespace"], team["amount"], team["previous_node_hours"]]), json!(["a", 7.5, 0.75]));
    assert_eq!((&cost["pools"][0]["node_hours"], notes.as_str()), (&cost["node_hours"], ""));
}

#[test]
fn a_missing_price_is_never_taken_for_zero() {
    let lines = [hour("2027-02-02T10")];
    let priced = |prices| report(&lines, &terms(prices));
    assert_eq!([&priced("").0["amount"], &priced("other = 1").0["total_amount"]], [&Value::Null; 2]);
    let unpriced = json!([{"instance_type": "m5", "capacity_type": "spot", "node_hours": 1.0}]);
    assert_eq!(priced("m5 = { on-demand = 2 }").0["unpriced"], unpriced);
    assert!(priced("m5 = 2").1.contains("Spot"));
    assert_eq!(report(&[hour("2027-01-02T10")], &terms("")).0, Value::Null);
}

#[test]
fn a_teams_report_has_only_its_own_share() {
    let selection = Selection { namespace: Some("b".into()), probes: Vec::new() };
    let (cost, _) = report(&[hour("2027-02-02T10")], &ReportTerms { selection, ..terms("m5 = 2") });
    assert_eq!([&cost["total_node_hours"], &cost["total_amount"]], [0.5, 1.0]);
    assert_eq!(cost["teams"].as_array().unwrap().len(), 1);
}

#[test]
fn a_space_is_listed_if_it_ran_through_a_night_and_is_known_to_have_no_idle_shutdown() {
    let run = |name: &str, from: &str, to: &str, idle_shutdown: Option<bool>| {
        let [from, to] = [from, to].map(|at| format!("2027-02-{at}:00+05:30"));
        json!({"long_run": {
            "from": from, "to": to, "started_at": from, "namespace": "a", "name": name, "idle_shutdown": idle_shutdown,
            "kind": {"instance_type": "m5"}, "alone_seconds": 36_000,
        }})
    };
    let weekend = run("weekend", "05T09:00", "08T09:00", Some(false));
    let lines = [
        hour("2027-02-02T10"),
        weekend.clone(),
        weekend,
        run("long-day", "02T08:00", "02T23:00", Some(false)),
        run("stops-itself", "02T08:00", "04T08:00", Some(true)),
        run("unread", "02T08:00", "04T08:00", None),
    ];
    let (cost, notes) = report(&lines, &terms("m5 = 2"));
    let [listed] = cost["long_running"].as_array().unwrap().as_slice() else { panic!("{cost:#}") };
    let figures = ["name", "hours", "nights", "weekend_days", "node_hours", "amount"].map(|key| &listed[key]);
    assert_eq!(json!(figures), json!(["weekend", 72.0, 3, 2, 10.0, 20.0]));
    assert!(notes.contains("Left out 1 Space"), "{notes}");
}
