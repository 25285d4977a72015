//! The samples of each kind of result.

use serde_json::{Value, json};

use super::*;
use crate::testing::from_json;

/// A scheduled probe that was healthy in 5.5 s, with these keys changed.
fn result(changes: Value) -> StartResult {
    let mut result = json!({
        "schema": 1, "id": "a", "started_at": "2027-01-01T00:00:00Z", "probe": "coexist", "trigger": "scheduled",
        "path": "spare", "verdict": "healthy", "ending": "available", "good": true, "warm_nodes": 0,
        "latency_ms": 5500.0, "elapsed_ms": 5500.0, "phases": [{"name": "submit", "ms": 12.3}],
        "causes": [{"code": "warm-pool-empty", "message": "", "fix": ""}],
    });
    result.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    from_json(result)
}

fn of_probe(changes: Value) -> OutboxEntry {
    OutboxEntry::of_probe("lab", &result(changes), true, false)
}

fn value(entry: &OutboxEntry, metric: Metric) -> Option<f64> {
    entry.samples.iter().find(|sample| sample.metric == metric).map(|sample| sample.value)
}

fn lines(entry: &OutboxEntry) -> Vec<String> {
    let line = |(metric, value, dimensions): (Metric, f64, Dimensions)| {
        let pairs: Vec<_> = dimensions.iter().map(|(name, value)| format!("{name}={value}")).collect();
        format!("{metric}[{}] {value}", pairs.join(" "))
    };
    entry.series().map(line).collect()
}

#[test]
fn a_probe_gives_the_documented_series_in_seconds_at_its_end() {
    let entry = of_probe(json!({}));
    assert_eq!(entry.at.to_string(), "2027-01-01T00:00:05.5Z");
    let expected = [
        "SpaceStartupLatency[] 5.5",
        "SpaceStartupLatency[Cluster=lab Probe=coexist Path=spare] 5.5",
        "SpaceStartupPhase[Cluster=lab Probe=coexist Phase=submit] 0.0123",
        "ProbeGood[Cluster=lab Probe=coexist] 1",
        "ProbeVerdict[Cluster=lab Probe=coexist Verdict=healthy] 1",
        "ProbeCause[Cluster=lab Probe=coexist Cause=warm-pool-empty] 1",
        "NodeLaunchAttempts[Cluster=lab Probe=coexist] 0",
        "WarmNodes[Cluster=lab Probe=coexist] 0",
    ];
    assert_eq!(lines(&entry), expected);
}

#[test]
fn only_what_the_alarms_read_is_also_sent_by_pace() {
    let by_pace = |changes| {
        let entry = OutboxEntry { pace: Some(Pace::Rare), ..of_probe(changes) };
        lines(&entry).into_iter().filter(|line| line.contains("Pace")).collect::<Vec<_>>()
    };
    assert_eq!(by_pace(json!({})), ["ProbeGood[Cluster=lab Pace=rare] 1", "WarmNodes[Cluster=lab Pace=rare] 0"]);
    assert_eq!(by_pace(json!({"good": false})), ["ProbeGood[Cluster=lab Pace=rare] 0"]);
    let paused = json!({"good": null, "causes": [{"code": "pool-paused", "message": "", "fix": ""}]});
    assert_eq!(by_pace(paused), ["ProbeCause[Cluster=lab Pace=rare Cause=pool-paused] 1"]);
}

#[test]
fn only_a_scheduled_probe_moves_the_slo_and_only_once() {
    assert_eq!(value(&of_probe(json!({"good": false})), Metric::ProbeGood), Some(0.0));
    assert_eq!(value(&of_probe(json!({"trigger": "manual"})), Metric::ProbeGood), None);
    assert_eq!(value(&OutboxEntry::of_probe("lab", &result(json!({})), true, true), Metric::ProbeGood), None);
}

#[test]
fn the_guides_series_has_the_primary_probes_timeout_but_no_quick_refusal() {
    let failed = |ending: &str| of_probe(json!({"verdict": "failed", "ending": ending, "latency_ms": null}));
    assert_eq!(value(&failed("timed-out"), Metric::GuideLatency), Some(5.5));
    assert_eq!(value(&failed("timed-out"), Metric::SpaceStartupLatency), None);
    assert_eq!(value(&failed("rejected"), Metric::GuideLatency), None);
    assert_eq!(value(&failed("stopped-early"), Metric::GuideLatency), None);
    assert_eq!(value(&OutboxEntry::of_probe("lab", &result(json!({})), false, false), Metric::GuideLatency), None);
}

#[test]
fn a_probe_that_a_gap_left_inconclusive_gives_no_time() {
    let loose =
        json!({"verdict": "inconclusive", "good": null, "uncertainty_ms": 4000.0, "causes": [], "warm_nodes": null});
    assert_eq!(lines(&of_probe(loose)), ["ProbeVerdict[Cluster=lab Probe=coexist Verdict=inconclusive] 1"]);
}

#[test]
fn users_and_drills_stay_out_of_the_probes_series() {
    let gave_up = result(json!({"verdict": "abandoned", "latency_ms": null, "resumed": true, "causes": []}));
    let expected = [
        "UserStartVerdict[Cluster=lab Start=resumed Verdict=abandoned] 1",
        "UserStartWithinTarget[Cluster=lab Start=resumed] 0",
        "UserAbandonedWait[Cluster=lab Start=resumed] 5.5",
    ];
    assert_eq!(lines(&OutboxEntry::of_user("lab", &gave_up, 5000.0)), expected);
    assert_eq!(
        lines(&OutboxEntry::of_drill("lab", &result(json!({})))),
        ["DrillStartLatency[Cluster=lab Path=spare] 5.5", "DrillVerdict[Cluster=lab Verdict=healthy] 1"]
    );
}

#[test]
fn a_users_start_is_also_sent_by_team_and_the_outbox_gets_no_new_metric() {
    let team = Some(TeamStart { team: "team-a".into(), is_over_budget: true });
    let entry = OutboxEntry { team, ..OutboxEntry::of_user("lab", &result(json!({})), 5000.0) };
    let expected = [
        "TeamStartLatency[Cluster=lab Start=new Namespace=team-a] 5.5",
        "TeamStartVerdict[Cluster=lab Start=new Verdict=healthy Namespace=team-a] 1",
        "TeamStartWithinTarget[Cluster=lab Start=new Namespace=team-a] 0",
        "TeamOverBudget[Cluster=lab] 1",
    ];
    assert_eq!(lines(&entry)[entry.samples.len()..], expected);
    assert!(!json!(entry).to_string().contains("Team"));
}

#[test]
fn a_users_start_is_judged_only_if_its_bounds_are_on_one_side_of_the_target() {
    let within = |changes, target_ms| {
        value(&OutboxEntry::of_user("lab", &result(changes), target_ms), Metric::UserStartWithinTarget)
    };
    assert_eq!(within(json!({}), 5500.0), Some(1.0));
    assert_eq!(within(json!({}), 5499.0), Some(0.0));
    assert_eq!(within(json!({"uncertainty_ms": 1000.0}), 5000.0), None);
    assert_eq!(within(json!({"verdict": "failed", "latency_ms": null}), 30_000.0), Some(0.0));
    assert_eq!(within(json!({"verdict": "abandoned", "latency_ms": null}), 30_000.0), None);
}
