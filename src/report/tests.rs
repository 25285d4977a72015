//! From journal lines to a report, and helpers for the tests of its formats.

use std::io::Write;

use canary_core::schedule::Schedule;
use canary_core::slo::facts::LineCounts;
use canary_core::slo::period::{DAY, HOUR, Period, Second, timestamp};
use canary_core::slo::report::{Slo, SloStatus};
use canary_core::slo::{ProbeTerms, Report, ReportTerms, assemble};
use canary_core::startup::{Limits, Path};
use jiff::tz::TimeZone;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{GatherError, JournalFacts};

/// Tuesday 2026-12-01, 00:00 UTC.
pub const START: Second = 1_796_083_200;

/// One day, seen from a week later.
pub fn terms() -> ReportTerms {
    let period = Period { from: START, to: START + DAY };
    ReportTerms { now: START + 8 * DAY, period, previous: period.before(), ..ReportTerms::new(timestamp(START), 0.9) }
}

pub fn every_ten_minutes() -> ReportTerms {
    let probe = ProbeTerms {
        name: "coexist".into(),
        path: Path::Coexist,
        resume: false,
        schedule: Schedule::parse("*/10 * * * *", TimeZone::UTC).ok(),
        limits: Limits::default_for(Path::Coexist),
        objective: 0.95,
        space: None,
    };
    ReportTerms { probes: vec![probe], ..terms() }
}

/// A good result of the `slot`th ten minutes, with `changes` laid over it.
pub fn result(slot: i64, changes: Value) -> Value {
    let mut result = json!({
        "schema": 1, "id": format!("id-{slot}"), "started_at": timestamp(START + slot * 600 + 2), "cluster": "prod",
        "probe": "coexist", "intended_path": "coexist", "path": "coexist", "verdict": "healthy", "good": true,
        "latency_ms": 1_500.0, "trigger": "scheduled",
    });
    result.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    result
}

pub fn good(slot: i64) -> Value {
    result(slot, json!({}))
}

fn untimed(slot: i64, verdict: &str) -> Value {
    let good = (verdict == "failed").then_some(false);
    result(slot, json!({"verdict": verdict, "good": good, "latency_ms": null, "path": "unknown"}))
}

pub fn lines(results: impl IntoIterator<Item = Value>) -> String {
    results.into_iter().map(|result| format!("{result}\n")).collect()
}

fn read(bytes: &[u8], terms: &ReportTerms) -> Result<Report, GatherError> {
    let mut journal = JournalFacts::new(terms);
    journal.read_bytes(bytes)?;
    Ok(assemble(journal.finish(), terms))
}

pub fn report(results: impl IntoIterator<Item = Value>, terms: &ReportTerms) -> Report {
    read(lines(results).as_bytes(), terms).unwrap()
}

fn slo(results: impl IntoIterator<Item = Value>, terms: &ReportTerms) -> Slo {
    let mut slos = report(results, terms).slos;
    assert_eq!(slos.len(), 1);
    slos.remove(0)
}

#[test]
fn a_day_worked_out_by_hand() {
    let day = (0..144).filter(|slot| !(30..36).contains(slot)).map(|slot| match slot {
        36 => untimed(slot, "skipped"),
        50 => untimed(slot, "inconclusive"),
        10 | 120 => untimed(slot, "failed"),
        143 => result(slot, json!({"verdict": "degraded", "good": false, "path": "cold", "latency_ms": 200_000})),
        _ => good(slot),
    });
    let slo = slo(day.chain([good(-1), untimed(-2, "failed"), untimed(144, "failed")]), &every_ten_minutes());
    assert_eq!((slo.tally.good, slo.tally.total, slo.failed, slo.not_counted), (133, 136, 2, 2));
    assert_eq!((slo.status, slo.budget, slo.covered, slo.expected), (SloStatus::Met, 6.8, 136, 144));
    assert!((slo.budget_left.unwrap() - 3.8 / 6.8).abs() < 1e-8);
    let burn = ["1h", "6h", "1d", "3d"].map(|window| (slo.burn[window].tally.bad(), slo.burn[window].tally.total));
    assert_eq!(burn, [(1, 6), (2, 36), (3, 136), (4, 138)]);
    assert_eq!((slo.previous.attainment, slo.warm_pool_missed), (Some(0.5), Some(1)));
    let gaps = slo.gaps.iter().map(|gap| (gap.period.from - START, gap.period.length(), gap.missing, gap.not_counted));
    assert_eq!(gaps.collect::<Vec<_>>(), [(5 * HOUR, 4_200, 6, 1), (30_000, 600, 0, 1)]);
}

#[test]
fn thin_coverage_can_miss_an_objective_but_never_meet_it() {
    let thin = report((100..144).map(good), &every_ten_minutes());
    assert_eq!((thin.slos[0].status, thin.slos[0].met, thin.lacks_data()), (SloStatus::LowCoverage, None, true));
    assert!(thin.notes.iter().any(|note| note.contains("--from 2026-12-01T16:40Z")), "{:?}", thin.notes);
    assert_eq!(slo([good(0), untimed(1, "failed")], &every_ten_minutes()).met, Some(false));
}

#[test]
fn without_a_schedule_only_uncounted_results_lower_coverage() {
    assert_eq!(slo((0..100).map(good), &terms()).met, Some(true));
    let skipping = slo([good(7), result(8, json!({"verdict": "skipped"}))], &terms());
    assert_eq!((skipping.tally.total, skipping.coverage, skipping.met), (1, Some(0.5), None));
}

#[test]
fn the_schedule_in_its_results_shows_a_canary_that_stopped_without_any_config() {
    let on = |cron: &'static str| move |slot| result(slot, json!({"schedule": {"cron": cron, "time_zone": "UTC"}}));
    let stopped = slo((12..112).map(on("*/10 * * * *")), &terms());
    assert_eq!((stopped.status, stopped.covered, stopped.expected), (SloStatus::LowCoverage, 100, 132));
    let hourly_until_noon = (0..72).step_by(6).map(on("@hourly"));
    let changed = slo(hourly_until_noon.chain((72..144).map(on("*/10 * * * *"))), &terms());
    assert_eq!((changed.covered, changed.expected), (84, 84));
}

pub fn held(slot: i64, codes: &[&str]) -> Value {
    let causes: Vec<_> = codes.iter().map(|code| json!({"code": code, "message": "", "fix": ""})).collect();
    let good = codes.contains(&"pool-full").then_some(false);
    result(slot, json!({"verdict": "skipped", "good": good, "latency_ms": null, "path": "unknown", "causes": causes}))
}

/// A day in which the first `slots` were held back.
fn day_held(slots: i64, codes: &[&str]) -> Report {
    report((0..144).map(|slot| if slot < slots { held(slot, codes) } else { good(slot) }), &every_ten_minutes())
}

#[test]
fn a_pool_that_is_full_two_hours_a_day_misses_the_objective() {
    let day = day_held(12, &["pool-full", "pool-would-grow"]);
    let slo = &day.slos[0];
    assert_eq!((slo.status, slo.tally.good, slo.tally.total, slo.busy), (SloStatus::Missed, 132, 144, 0));
    assert_eq!((slo.coverage, slo.warm_pool_missed, slo.failed), (Some(1.0), Some(12), 0));
    assert!(day.slowest.iter().all(|start| start.latency_ms.is_some()));
}

#[test]
fn slots_skipped_on_a_busy_cluster_cannot_help() {
    // At 95% a day allows 7.2 bad slots.
    let [few, many] = [7, 8].map(|slots| day_held(slots, &["would-evict"]));
    assert_eq!((few.slos[0].status, few.lacks_data()), (SloStatus::Met, false));
    let slo = &many.slos[0];
    assert_eq!((slo.status, slo.met, many.lacks_data()), (SloStatus::LowCoverage, None, true));
    assert_eq!((slo.attainment, slo.attainment_if_busy_were_bad, slo.busy), (Some(1.0), Some(136.0 / 144.0), 8));
    assert_eq!(day_held(8, &["probe-running"]).slos[0].status, SloStatus::Met);
}

#[test]
fn a_nightly_pause_leaves_the_coverage_alone() {
    let day = day_held(72, &["pool-paused", "recent-eviction"]);
    let slo = &day.slos[0];
    assert_eq!((slo.status, slo.covered, slo.expected, slo.paused, slo.busy), (SloStatus::Met, 72, 72, 72, 0));
    assert_eq!(slo.gaps, []);
    assert_eq!(self::slo([held(0, &["pool-paused"]), good(1)], &terms()).coverage, Some(1.0));
}

#[test]
fn a_silent_probe_has_no_data() {
    let slo = slo([], &every_ten_minutes());
    assert_eq!((slo.status, slo.attainment, slo.met, slo.coverage), (SloStatus::NoData, None, None, Some(0.0)));
    assert!(report([], &terms()).lacks_data());
}

#[test]
fn many_results_of_one_slot_cover_only_that_slot() {
    let burst = (0..20).map(|n| result(5, json!({"id": n.to_string(), "started_at": timestamp(START + 3_000 + n)})));
    assert_eq!(slo(burst, &every_ten_minutes()).covered, 1);
}

#[test]
fn a_probe_that_may_still_be_running_is_not_missing() {
    let at = |now| slo((0..6).map(good), &ReportTerms { now, ..every_ten_minutes() }).expected;
    assert_eq!([at(START + HOUR + 100), at(START + HOUR + 300)], [6, 7]);
}

#[test]
fn excluded_work_costs_neither_budget_nor_coverage() {
    let terms = ReportTerms { excluded: vec![Period { from: START, to: START + 12 * HOUR }], ..every_ten_minutes() };
    let slo = slo((72..144).map(good).chain([untimed(3, "failed")]), &terms);
    assert_eq!((slo.attainment, slo.coverage, slo.failed), (Some(1.0), Some(1.0), 0));
}

#[test]
fn manual_results_count_only_where_none_is_scheduled() {
    let manual = |slot| result(slot, json!({"trigger": "manual", "verdict": "failed", "good": false}));
    assert_eq!(slo([good(0), manual(1)], &terms()).attainment, Some(1.0));
    assert_eq!(slo([good(-1), manual(1)], &terms()).attainment, Some(0.0));
}

#[test]
fn a_result_counts_at_its_end_or_else_its_deadline() {
    let late = |deadline_ms| result(-1, json!({"elapsed_ms": 700_000, "deadline_ms": deadline_ms}));
    assert_eq!([120_000, 1_200_000].map(|deadline| slo([late(deadline)], &terms()).tally.total), [0, 1]);
}

#[test]
fn users_stand_beside_the_probes_and_drills_nowhere() {
    let other = |slot, origin, changes: Value| {
        let mut start = result(slot, changes);
        (start["origin"], start["probe"]) = (json!(origin), Value::Null);
        start
    };
    let left = |ms| json!({"verdict": "abandoned", "good": null, "latency_ms": null, "elapsed_ms": ms});
    let starts = [
        other(1, "user", json!({})),
        other(2, "user", json!({"path": "cold", "latency_ms": 25_000})),
        other(3, "user", left(90_000)),
        other(4, "user", left(2_000)),
        other(5, "user", json!({"resumed": true})),
        result(6, json!({"origin": "drill", "verdict": "failed"})),
        result(7, json!({"good_within_ms": 20_000})),
    ];
    let report = report(starts, &terms());
    assert_eq!((report.slos.len(), report.slos[0].tally.total, report.paths.len()), (1, 1, 1));
    let users = report.users.iter().map(|users| users.counts);
    let users = users.map(|it| (it.starts, it.abandoned, it.within.good, it.within.total));
    assert_eq!(users.collect::<Vec<_>>(), [(4, 2, 1, 3), (1, 0, 1, 1)]);
    assert_eq!((report.users[0].target_ms, report.users[0].probe_attainment), (Some(20_000.0), Some(1.0)));
}

#[test]
fn a_messy_journal_is_read_and_what_was_skipped_is_counted() {
    let messy = std::fs::read(crate::testing::fixture("report/messy.log")).unwrap();
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(&messy).unwrap();
    let zipped = zipped.finish().unwrap();
    for bytes in [&messy[..], &zipped, &zipped[..zipped.len() - 4]] {
        let report = read(bytes, &terms()).unwrap();
        assert_eq!(report.lines, Some(LineCounts { results: 5, duplicates: 1, damaged: 3, too_new: 0, other: 3 }));
        assert_eq!(report.slos[0].tally.total, 5);
        assert!(report.notes[0].contains("3 damaged lines (the first is line 9 of "), "{:?}", report.notes);
    }
}

#[test]
fn a_newer_schema_is_refused_whatever_its_shape() {
    for newer in [result(1, json!({"schema": 2})), json!({"schema": 2, "id": {}})] {
        let refusal = read(lines([good(0), newer]).as_bytes(), &terms()).unwrap_err().to_string();
        assert!(refusal.contains("line 2") && refusal.contains("schema 2"), "{refusal}");
    }
}

#[test]
fn a_result_with_a_later_releases_word_is_named_and_leaves_nothing_met() {
    let newer = result(100, json!({"verdict": "failed", "causes": [{"code": "gremlins"}]}));
    let report = report((0..100).map(good).chain([newer]), &terms());
    assert_eq!((report.lines.unwrap().too_new, report.slos[0].met, report.has_an_open_question()), (1, None, true));
    assert!(report.notes[0].contains("too new for this version (the first is line 101"), "{:?}", report.notes);
}

#[test]
fn names_that_never_repeat_are_refused() {
    let many = lines((0..5_001).map(|n| result(0, json!({"id": n.to_string(), "probe": n.to_string()}))));
    assert!(matches!(read(many.as_bytes(), &terms()), Err(GatherError::TooManyProbes)));
}

#[test]
fn no_objective_is_met_until_its_budget_could_hold_one_bad_probe() {
    let status = |objective, probes: i64| {
        let results = (0..probes).map(|n| result(0, json!({"id": n.to_string()})));
        let report = report(results, &ReportTerms { objective: Some(objective), ..terms() });
        (report.slos[0].status, report.slos[0].met, report.has_an_open_question())
    };
    for (objective, enough) in [(0.5, 10), (0.95, 20), (0.99, 100), (0.999, 1_000), (1.0, 100)] {
        assert_eq!(status(objective, enough - 1), (SloStatus::TooFew, None, true), "{objective}");
        assert_eq!(status(objective, enough), (SloStatus::Met, Some(true), false), "{objective}");
    }
}

#[test]
fn results_that_the_journal_says_it_lost_are_a_gap_and_lower_coverage() {
    let loss =
        json!({"lost_results": 25, "cluster": "prod", "from": timestamp(START + 60), "to": timestamp(START + 99)});
    let report = report((0..100).map(good).chain([loss.clone(), loss]), &terms());
    assert_eq!((report.slos[0].status, report.slos[0].coverage), (SloStatus::LowCoverage, Some(0.8)));
    let gaps = report.record_gaps.iter().map(|gap| (gap.period.length(), gap.lost_results));
    assert_eq!(Vec::from_iter(gaps), [(40, Some(25))]);
}

#[test]
fn a_few_good_probes_meet_an_objective_without_settling_it() {
    let terms = ReportTerms { objective: Some(0.9), ..terms() };
    // 35 of 35 is the first run whose interval starts above 90%: n / (n + 1.96²).
    assert_eq!([34, 35].map(|n| slo((0..n).map(good), &terms).is_unsettled()), [true, false]);
}

fn any_results() -> impl Strategy<Value = Vec<Value>> {
    let kinds = prop::collection::btree_map(-150..150_i64, (0..6, 1..900_000), 0..40);
    kinds.prop_map(|kinds| {
        let of_kind = |(slot, (kind, ms))| match kind {
            0 => untimed(slot, "failed"),
            1 => untimed(slot, "skipped"),
            2 => result(slot, json!({"trigger": "manual"})),
            _ => result(slot, json!({"latency_ms": ms, "good": ms < 600_000})),
        };
        kinds.into_iter().map(of_kind).collect()
    })
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 48, ..crate::testing::seeded() })]

    #[test]
    fn order_and_repeats_change_nothing(
        (results, mixed) in any_results().prop_flat_map(|all| (Just(all.clone()), Just([&all[..], &all].concat()).prop_shuffle()))
    ) {
        let figures = |results| json!(Report { lines: None, notes: Vec::new(), ..report(results, &every_ten_minutes()) });
        prop_assert_eq!(figures(results), figures(mixed));
    }

    #[test]
    fn every_slot_is_covered_or_in_one_gap(results in any_results()) {
        let slo = slo(results, &every_ten_minutes());
        let in_gaps: u64 = slo.gaps.iter().map(|gap| gap.missing + gap.not_counted).sum();
        prop_assert_eq!((slo.covered, slo.covered + in_gaps), (slo.tally.total, 144));
    }

    #[test]
    fn a_damaged_line_never_costs_another(damage in any::<Vec<u8>>(), cut in 1..200_usize) {
        let (first, last) = (good(0).to_string(), lines([good(1)]));
        let bytes = [&first.as_bytes()[..cut], &damage, b"\n", last.as_bytes()].concat();
        prop_assert_eq!(read(&bytes, &terms()).unwrap().slos[0].tally.total, 1);
    }
}
