//! Real users by team, what `-n` and `--probe` select, and a plan beside what came of it.

use std::time::Duration;

use canary_core::pool::plan::{Plan, Promise};
use canary_core::slo::period::{DAY, HOUR, Period, timestamp};
use canary_core::slo::{Report, ReportTerms, Selection, assemble};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::JournalFacts;
use super::tests::{START, every_ten_minutes, held, lines, report, result, terms};
use crate::store::{Log, demand};

fn laid_over(mut below: Value, changes: Value) -> Value {
    below.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    below
}

/// A new Space of the template `cpu`, up in 1.5 s, as an earlier release stored it.
pub fn user(slot: i64, namespace: &str, changes: Value) -> Value {
    let user = json!({
        "id": format!("{namespace}-{slot}"), "origin": "user", "probe": null, "intended_path": null, "template": "cpu",
        "space": {"namespace": namespace, "name": "notebook"},
    });
    result(slot, laid_over(user, changes))
}

fn probe(slot: i64, name: &str, namespace: &str, changes: Value) -> Value {
    let probe = json!({
        "id": format!("{name}-{namespace}-{slot}"), "probe": name, "template": "cpu",
        "space": {"namespace": namespace, "name": "canary"},
    });
    result(slot, laid_over(probe, changes))
}

/// Each day, each team has an hourly probe, one new Space and four resumes. Half of team-a's need a new node.
pub fn month_of_slow_resumes() -> Report {
    let period = Period { from: START, to: START + 30 * DAY };
    let terms =
        ReportTerms { now: period.to, period, previous: period.before(), users_objective: Some(0.9), ..terms() };
    let mut results = Vec::new();
    for (name, team) in [("probe-a", "team-a"), ("probe-b", "team-b")] {
        results.extend((0..30 * 24).map(|hour| probe(hour * 6, name, team, json!({}))));
        for (day, n) in (0..30).flat_map(|day| (0..5).map(move |n| (day, n))) {
            // It is good for its path, and far from what its owner was promised.
            let causes = json!([{"code": "no-warm-node-in-zone", "message": "", "fix": ""}]);
            let stranded = json!({"resumed": true, "path": "cold", "latency_ms": 240_000, "causes": causes});
            let start = if team == "team-a" && n > 2 { stranded } else { json!({"resumed": n > 0}) };
            results.push(user(day * 144 + 50 + n, team, start));
        }
    }
    report(results, &terms)
}

fn at(json: &Value, pointers: &str) -> Value {
    pointers.split(' ').map(|pointer| json.pointer(&format!("/{pointer}")).expect(pointer).clone()).collect()
}

fn teams(results: impl IntoIterator<Item = Value>, terms: &ReportTerms) -> Value {
    json!(report(results, terms).teams)
}

#[test]
fn a_month_in_which_a_teams_probes_are_met_while_half_of_its_resumes_are_slow() {
    let month = month_of_slow_resumes();
    assert!(month.slos.iter().all(|slo| slo.met == Some(true)) && month.has_a_miss() && !month.lacks_data());
    let teams = json!(month.teams);
    let keys =
        "namespace objective met count share_within new/share_within resumed/share_within probe probe_attainment";
    assert_eq!(at(&teams[0], keys), json!(["team-a", 0.9, false, 150, 0.6, 1.0, 0.5, "probe-a", 1.0]));
    assert_eq!(at(&teams[1], keys), json!(["team-b", 0.9, true, 150, 1.0, 1.0, 1.0, "probe-b", 1.0]));
    let resumes = at(&teams[0]["templates"][0], "template resumed/cause resumed/latency/max_ms");
    assert_eq!(resumes, json!(["cpu", "no-warm-node-in-zone", 240_000.0]));
}

#[test]
fn a_stored_judgement_stands_and_an_older_result_gets_one() {
    let starts = [
        user(0, "a", json!({"latency_ms": 50_000, "within_target": true, "target_ms": 60_000})),
        user(1, "a", json!({"latency_ms": 50_000, "uncertainty_ms": 9_000, "target_ms": 45_000})),
        user(2, "a", json!({"latency_ms": 50_000})),
        user(3, "a", json!({"latency_ms": 9_000})),
    ];
    let teams = teams(starts, &ReportTerms { users_target_ms: Some(10_000.0), ..terms() });
    assert_eq!(at(&teams[0], "count judged within target_ms met"), json!([4, 3, 2, 45_000.0, null]));
}

#[test]
fn a_target_that_changed_is_noted() {
    let is_noted = |stored: [u32; 2], users_target_ms| {
        let starts =
            (0..).zip(stored).map(|(slot, ms)| user(slot, "a", json!({"within_target": true, "target_ms": ms})));
        let notes = report(starts, &ReportTerms { users_target_ms, ..terms() }).notes;
        notes.iter().any(|note| note.contains("the target of its time"))
    };
    assert!(is_noted([30_000, 60_000], None) && is_noted([30_000; 2], Some(60_000.0)));
    assert!(!is_noted([30_000; 2], None) && !is_noted([30_000; 2], Some(30_000.0)));
}

#[test]
fn teams_decide_the_outcome_without_probes_only_if_they_have_an_objective() {
    let lacks_data = |users_objective| {
        let terms = ReportTerms { users_objective, expected_clusters: vec!["prod".into()], ..terms() };
        report([user(0, "a", json!({}))], &terms).lacks_data()
    };
    assert_eq!([None, Some(0.9)].map(lacks_data), [true, false]);
}

#[test]
fn a_team_is_not_met_on_too_few_starts_or_while_too_much_went_unrecorded() {
    let judged = |starts: i64, hours: &[(i64, i64)], excluded: &[Period]| {
        let terms = ReportTerms { users_objective: Some(0.9), excluded: excluded.into(), ..terms() };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.jsonl");
        std::fs::write(&path, lines((0..starts).map(|slot| user(slot + 30, "a", json!({}))))).unwrap();
        let at = |hour| timestamp(START + hour * HOUR);
        let spans = hours.iter().map(|&(from, to)| json!({"demand": 1, "watched": {"from": at(from), "to": at(to)}}));
        std::fs::write(demand::path_beside(&path), lines(spans)).unwrap();
        let mut journal = JournalFacts::new(&terms);
        journal.read_file(&path).unwrap();
        let report = assemble(journal.finish(), &terms);
        let gaps = Vec::from_iter(report.record_gaps.iter().map(|gap| gap.period.length() / HOUR));
        json!([report.teams[0].status, report.teams[0].met, report.teams[0].coverage, gaps])
    };
    assert_eq!(judged(9, &[], &[]), json!(["too-few", null, null, []]));
    assert_eq!(judged(10, &[(4, 10), (11, 30)], &[]), json!(["met", true, 0.95, [1]]));
    assert_eq!(judged(10, &[(4, 10), (11, 20)], &[]), json!(["low-coverage", null, 0.75, [1, 4]]));
    let evening = Period { from: START + 9 * HOUR, to: START + DAY };
    assert_eq!(judged(10, &[(4, 10), (11, 20)], &[evening]), json!(["met", true, 1.0, []]));
}

#[test]
fn starts_are_compared_with_an_unsteered_probe_of_their_namespace_template_and_kind() {
    let results = [
        probe(0, "a-cold", "a", json!({"intended_path": "cold"})),
        probe(0, "a-gpu", "a", json!({"template": "gpu"})),
        probe(0, "a-morning", "a", json!({"resumed": true})),
        probe(0, "a-new", "a", json!({})),
        probe(0, "b-gpu", "b", json!({"template": "gpu"})),
        probe(0, "roaming", "a", json!({"template": "big"})),
        probe(1, "roaming", "b", json!({})),
        user(1, "a", json!({})),
        user(2, "a", json!({"resumed": true})),
        user(3, "a", json!({"template": "gpu"})),
        user(1, "b", json!({})),
    ];
    let teams = teams(results, &terms());
    let keys = "0/probe 0/resumed/probe 0/templates/1/probe 1/probe";
    assert_eq!(at(&teams, keys), json!(["a-new", "a-morning", "a-gpu", null]));
}

#[test]
fn a_resume_probe_stands_in_for_resumes_though_its_first_start_failed() {
    let stand_in = |earlier: Option<Value>, terms: &ReportTerms| {
        let results = [
            probe(1, "coexist", "a", json!({})),
            probe(1, "morning", "a", json!({"verdict": "failed", "good": false, "latency_ms": null})),
            user(2, "a", json!({"resumed": true})),
        ];
        teams(results.into_iter().chain(earlier), terms)[0]["resumed"]["probe"].take()
    };
    assert_eq!(stand_in(None, &terms()), "coexist");
    assert_eq!(stand_in(Some(probe(0, "morning", "a", json!({"resumed": true}))), &terms()), "morning");
    let mut configured = every_ten_minutes();
    (configured.probes[0].name, configured.probes[0].resume) = ("morning".into(), true);
    assert_eq!(stand_in(None, &configured), "morning");
}

#[test]
fn a_selection_that_finds_no_probe_says_what_the_journal_has() {
    let notes = |namespace: Option<&str>, name: Option<&str>| {
        let selection =
            Selection { namespace: namespace.map(Into::into), probes: Vec::from_iter(name.map(Into::into)) };
        let results =
            [probe(-1, "coexist", "a", json!({})), probe(0, "coexist", "a", json!({})), user(1, "b", json!({}))];
        let notes = report(results, &ReportTerms { selection, ..terms() }).notes.join(" ");
        assert!(!notes.contains("Check the source") && !notes.contains("outside the period"), "{notes}");
        notes
    };
    assert!(notes(Some("typo"), None).contains("nothing of typo. Its namespaces are: a, b."));
    assert!(notes(None, Some("typo")).contains("nothing of typo. Its probes are: coexist."));
    let unprobed = notes(Some("b"), None);
    assert!(unprobed.contains("No probe of b has") && !unprobed.contains("nothing of"), "{unprobed}");
}

#[test]
fn a_namespace_keeps_its_probes_skipped_slots_and_a_probe_alone_has_no_users() {
    let selected = |namespace: Option<&str>, probes: &[&str]| {
        let selection =
            Selection { namespace: namespace.map(Into::into), probes: probes.iter().map(|&it| it.into()).collect() };
        let results = [
            probe(0, "coexist", "a", json!({})),
            held(1, &["pool-full"]),
            probe(0, "other", "b", json!({})),
            user(2, "a", json!({})),
            user(2, "b", json!({})),
        ];
        let report = report(results, &ReportTerms { selection, ..terms() });
        let probes = report.slos.iter().map(|slo| format!("{} {}", slo.subject.probe, slo.tally.total));
        probes.chain(report.teams.iter().map(|team| team.namespace.clone())).collect::<Vec<_>>()
    };
    assert_eq!(selected(Some("a"), &[]), ["coexist 2", "a"]);
    assert_eq!(selected(Some("b"), &[]), ["other 1", "b"]);
    assert_eq!(selected(None, &["other"]), ["other 1"]);
    assert_eq!(selected(Some("a"), &["other"]), ["a"]);
}

/// The row of a plan that promised 95% in a minute, over two weeks, with readings in these hours.
fn plan_row(hours_read: impl Iterator<Item = i64>) -> Value {
    let promise =
        Promise { share: 0.95, within: Duration::from_secs(60), node_hours_per_week: 200.0, placeholder: None };
    let period = Period { from: START, to: START + 14 * DAY };
    let plans = vec![Plan { promise: Some(promise), ..Plan::fixed(TimeZone::UTC, 2) }];
    let terms = ReportTerms { now: period.to, period, plans, ..terms() };
    let reading = |at: i64| {
        let nodes = if at % DAY < 12 * HOUR { 3 } else { 0 };
        json!({"format": 1, "at": timestamp(START + at), "cluster": "prod", "pool": "warm/cpu", "planned": 2, "nodes": nodes})
    };
    let starts = [(0, 200_000), (1_100, 45_000), (1_101, 5_000), (1_102, 5_000), (1_103, 200_000)];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal.jsonl");
    std::fs::write(&path, lines(starts.map(|(slot, ms)| user(slot, "a", json!({"latency_ms": ms}))))).unwrap();
    let readings = hours_read.flat_map(|hour| (0..12).map(move |n| hour * HOUR + n * 300)).map(reading);
    std::fs::write(Log::Pool.own_path(&path), lines(readings)).unwrap();
    let mut journal = JournalFacts::new(&terms);
    // The same file twice counts once.
    (0..2).for_each(|_| journal.read_file(&path).unwrap());
    let plans = json!(assemble(journal.finish(), &terms).plans);
    at(&plans[0], "pool promised_share within judged hours_read node_hours node_hours_per_week")
}

#[test]
fn a_plans_promise_stands_beside_the_starts_and_the_node_hours_since_it_was_applied() {
    assert_eq!(plan_row(168..336), json!(["warm/cpu", 0.95, 3, 4, 168.0, 252.0, 252.0]));
    assert_eq!(plan_row(0..0), json!([null, 0.95, 3, 5, 0.0, null, null]));
}

#[test]
fn a_gap_in_the_readings_is_not_filled_and_a_few_hours_give_no_weekly_figure() {
    assert_eq!(plan_row([0, 5].into_iter()), json!(["warm/cpu", 0.95, 3, 5, 2.3, 7.0, null]));
}
