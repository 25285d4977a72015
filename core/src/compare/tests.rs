use fastrand::Rng;

use super::Finding::{Faster, NoClearChange, Slower, TooFew};
use super::*;

const THRESHOLD: f64 = 0.1;

fn came_up(path: Path, ms: f64) -> ComparedStart {
    ComparedStart {
        at: Timestamp::UNIX_EPOCH,
        probe: Some(path.to_string()),
        node: None,
        image: None,
        causes: Vec::new(),
        kind: StartKind::New,
        intended: path,
        path,
        latency_ms: Some(ms),
        ide_checked: true,
        phases: Vec::new(),
        has_failed: false,
        is_late: false,
    }
}

fn failed() -> ComparedStart {
    ComparedStart { path: Path::Unknown, latency_ms: None, has_failed: true, ..came_up(Path::Coexist, 0.0) }
}

/// A coexist probe that ended up elsewhere.
fn moved(path: Path, ms: f64) -> ComparedStart {
    ComparedStart { path, ..came_up(Path::Coexist, ms) }
}

/// Starts a per cent apart.
fn steady(count: u32, ms: f64) -> Vec<ComparedStart> {
    (0..count).map(|n| came_up(Path::Coexist, ms * (1.0 + f64::from(n) / 100.0))).collect()
}

fn compared(before: &[ComparedStart], after: &[ComparedStart]) -> Comparison {
    compare(Sides { before, after }, THRESHOLD)
}

#[test]
fn starts_that_waited_for_their_ide_are_compared_only_with_their_like() {
    let unchecked =
        |ms| Vec::from_iter(steady(20, ms).into_iter().map(|it| ComparedStart { ide_checked: false, ..it }));
    let found = |before: &[ComparedStart], after: &[ComparedStart]| {
        let comparison = compared(before, after);
        (comparison.finding, comparison.only_checked)
    };
    assert_eq!(found(&unchecked(3_000.0), &steady(20, 7_000.0)), (TooFew, Some(CheckedSide::After)));
    assert_eq!(found(&steady(20, 7_000.0), &unchecked(3_000.0)), (TooFew, Some(CheckedSide::Before)));
    assert_eq!(found(&unchecked(3_000.0), &unchecked(7_000.0)), (Slower, None));
    assert_eq!(found(&unchecked(3_000.0), &vec![failed(); 20]), (Slower, None));
    let mixed = |checked| [unchecked(3_000.0), steady(10, 7_000.0), steady(checked, 7_000.0)].concat();
    assert_eq!(found(&mixed(0), &[mixed(10), steady(10, 7_000.0)].concat()), (NoClearChange, None));
}

/// How a cluster's starts vary.
#[derive(Clone, Copy)]
struct Noise {
    /// Of a start's time, which is log-normal.
    deviation: f64,
    /// The share that take up to three times as long.
    stragglers: f64,
    /// The share that fail, the share that preempt and the share that go cold.
    mishaps: f64,
}

impl Noise {
    const fn of(deviation: f64) -> Self {
        Self { deviation, stragglers: 0.0, mishaps: 0.0 }
    }

    fn start(self, path: Path, factor: f64, rng: &mut Rng) -> ComparedStart {
        let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (std::f64::consts::TAU * rng.f64()).cos();
        let straggle = if rng.f64() < self.stragglers { 1.0 + 2.0 * rng.f64() } else { 1.0 };
        let ms = 8_000.0 * factor * straggle * (self.deviation * normal).exp();
        match rng.f64() / self.mishaps {
            ..1.0 => failed(),
            1.0..2.0 => moved(Path::Preempt, 3.0 * ms),
            2.0..3.0 => moved(Path::Cold, 30.0 * ms),
            _ => came_up(path, ms),
        }
    }

    /// The percentage of seeded pairs that are flagged, when the first path's time changes by `factor`.
    fn flagged(self, paths: &[Path], starts: usize, factor: f64) -> f64 {
        const PAIRS: usize = 1_000;
        let mut rng = Rng::with_seed(7);
        let mut side = |factor| -> Vec<ComparedStart> {
            let each = paths.iter().flat_map(|path| std::iter::repeat_n(*path, starts));
            each.map(|path| self.start(path, if path == paths[0] { factor } else { 1.0 }, &mut rng)).collect()
        };
        let flagged = (0..PAIRS).filter(|_| compared(&side(1.0), &side(factor)).finding == Slower).count();
        100.0 * flagged as f64 / PAIRS as f64
    }
}

#[test]
fn a_quarter_is_flagged_on_ten_starts_and_chance_seldom_is_as_the_manual_says() {
    let (one, three) = (&[Path::Coexist][..], &[Path::Coexist, Path::Preempt, Path::Cold][..]);
    let cases = [
        ("5%", Noise::of(0.05), one, 10, 99.0),
        ("10%", Noise::of(0.1), one, 10, 95.0),
        (
            "10%, and one in twenty up to three times as slow",
            Noise { stragglers: 0.05, ..Noise::of(0.1) },
            one,
            10,
            80.0,
        ),
        ("10%, on three paths of which one changes", Noise::of(0.1), three, 10, 90.0),
        ("15%", Noise::of(0.15), one, 10, 80.0),
        ("30%", Noise::of(0.3), one, 10, 0.0),
        ("30%, on three paths of which one changes", Noise::of(0.3), three, 10, 0.0),
        ("30%, and a tenth each fail, preempt and go cold", Noise { mishaps: 0.1, ..Noise::of(0.3) }, one, 50, 0.0),
    ];
    let mut table = String::new();
    for (name, noise, paths, starts, least_found) in cases {
        let [found, false_alarms] = [1.25, 1.0].map(|factor| noise.flagged(paths, starts, factor));
        assert!(found >= least_found && false_alarms <= 5.0, "{name}: {found}% and {false_alarms}%");
        table += &format!("| {name} | {starts} | {found:.1}% | {false_alarms:.1}% |\n");
    }
    let manual = include_str!("../../../docs/compare.md");
    assert!(manual.contains(&table), "docs/compare.md should have:\n{table}");
}

#[test]
fn a_slow_tail_is_flagged_and_chance_seldom_is_as_the_manual_says() {
    const PAIRS: usize = 100;
    let noise = Noise { stragglers: 0.05, ..Noise::of(0.1) };
    let mut table = String::new();
    for (one_in, factor, starts, least_found) in [(5, 3.0, 100, 85), (5, 3.0, 500, 100), (30, 10.0, 500, 90)] {
        let mut rng = Rng::with_seed(7);
        let mut side = |factor| -> Vec<ComparedStart> {
            let start = |_| noise.start(Path::Coexist, if rng.usize(..one_in) == 0 { factor } else { 1.0 }, &mut rng);
            (0..starts).map(start).collect()
        };
        let [found, false_alarms] = [factor, 1.0]
            .map(|factor| (0..PAIRS).filter(|_| compared(&side(1.0), &side(factor)).finding == Slower).count());
        table += &format!("| One in {one_in} takes {factor} times as long | {starts} | {found}% | {false_alarms}% |\n");
        assert!(found >= least_found && false_alarms <= 2, "{table}");
    }
    let manual = include_str!("../../../docs/compare.md");
    assert!(manual.contains(&table), "docs/compare.md should have:\n{table}");
}

#[test]
fn a_tail_that_few_starts_only_hint_at_calls_for_more_and_one_below_the_threshold_passes() {
    let with_slow = |slow, of| [steady(of - slow, 1_000.0), steady(slow, 3_000.0)].concat();
    let finding = |slow, of| compared(&steady(of, 1_000.0), &with_slow(slow, of)).finding;
    assert_eq!([finding(1, 10), finding(2, 10), finding(10, 50)], [NoClearChange, TooFew, Slower]);
    assert_eq!(compared(&steady(2_000, 1_000.0), &steady(2_000, 1_090.0)).finding, NoClearChange);
}

/// Starts of 8 s that take `nodes` nodes in turn. The first `pulls` pull the image.
fn on_nodes(starts: usize, nodes: usize, image: &str, pulls: usize) -> Vec<ComparedStart> {
    let start = |nth: usize| ComparedStart {
        at: Timestamp::from_second(nth as i64).unwrap(),
        node: Some(Intern::new((nth % nodes).to_string())),
        image: Some(Intern::new(image.into())),
        causes: Vec::from_iter((nth < pulls).then_some(Code::ImageNotCached)),
        ..came_up(Path::Coexist, if nth < pulls { 28_000.0 } else { 8_000.0 })
    };
    (0..starts).map(start).collect()
}

#[test]
fn an_image_that_every_node_must_pull_is_flagged_however_many_starts_follow_the_pulls() {
    for (starts, nodes, image) in [(10, 1, "new"), (10, 2, "new"), (500, 2, "new"), (500, 2, "old")] {
        let comparison = compared(&on_nodes(starts, nodes, "old", 0), &on_nodes(starts, nodes, image, nodes));
        let row = &comparison.mishaps[0];
        assert_eq!((comparison.finding, row.mishap, row.count.after), (Slower, Mishap::Pull, nodes));
    }
    let before = on_nodes(100, 4, "old", 0);
    for (name, before, after) in [
        ("the placeholders pulled it", &before, on_nodes(100, 4, "new", 0)),
        ("one node was not ready", &before, on_nodes(100, 4, "new", 1)),
        ("one user has their own", &before, [before.clone(), on_nodes(2, 2, "own", 2)].concat()),
        ("the old one was pulled too", &on_nodes(100, 4, "old", 4), on_nodes(100, 4, "new", 4)),
    ] {
        assert_eq!(compared(before, &after).finding, NoClearChange, "{name}");
    }
}

#[test]
fn a_new_cause_is_flagged_though_no_start_is_slower_and_usual_ones_seldom_are() {
    let with = |code, count| {
        let mut side = steady(20, 1_000.0);
        side[..count].iter_mut().for_each(|sample| sample.causes.push(code));
        compared(&steady(20, 1_000.0), &side).finding
    };
    assert_eq!([1, 3, 10].map(|count| with(Code::CrashLoop, count)), [NoClearChange, TooFew, Slower]);
    assert_eq!([3, 10].map(|count| with(Code::WarningEvent, count)), [NoClearChange, Slower]);
    let cold = vec![ComparedStart { causes: vec![Code::CapacityUnavailable], ..came_up(Path::Cold, 300_000.0) }; 20];
    assert_eq!(compared(&steady(20, 1_000.0), &[steady(20, 1_000.0), cold].concat()).finding, NoClearChange);

    let mut rng = Rng::with_seed(7);
    let mut side = || {
        let mut side = on_nodes(30, 2, "old", 0);
        for code in [Code::ImageNotCached, Code::WarningEvent, Code::InitSlow] {
            side.iter_mut().filter(|_| rng.f64() < 0.1).for_each(|sample| sample.causes.push(code));
        }
        side
    };
    let false_alarms = (0..500).filter(|_| compared(&side(), &side()).finding == Slower).count();
    assert!(false_alarms <= 3, "{false_alarms}");
}

#[test]
fn a_change_counts_from_the_threshold_and_only_on_five_starts_a_side() {
    let finding = |starts, ms| compared(&steady(starts, 1_000.0), &steady(starts, ms)).finding;
    assert_eq!(
        [1_250.0, 1_090.0, 1_000.0, 800.0].map(|ms| finding(10, ms)),
        [Slower, NoClearChange, NoClearChange, Faster]
    );
    assert_eq!([0, 4, 5].map(|starts| finding(starts, 2_000.0)), [TooFew, TooFew, Slower]);
}

#[test]
fn failures_are_flagged_or_call_for_more_starts_however_fast_the_rest_were() {
    let finding = |failures: u32| {
        let after = [steady(10 - failures, 1_000.0), vec![failed(); failures as usize]].concat();
        compared(&steady(10, 1_000.0), &after).finding
    };
    assert_eq!([1, 2, 3, 4, 10].map(finding), [NoClearChange, TooFew, TooFew, Slower, Slower]);
}

#[test]
fn a_move_to_a_slower_path_is_flagged_unless_it_was_intended() {
    let [warm, preempting, cold] =
        [Path::Coexist, Path::Preempt, Path::Cold].map(|path| vec![moved(path, 1_000.0); 10]);
    for (before, after) in [(&warm, &preempting), (&warm, &cold), (&preempting, &cold)] {
        assert_eq!(compared(before, after).finding, Slower);
        assert_ne!(compared(after, before).finding, Slower);
    }
    let with_cold_probes = [warm.clone(), vec![came_up(Path::Cold, 300_000.0); 8]].concat();
    assert_eq!(compared(&warm, &with_cold_probes).finding, NoClearChange);
    assert_eq!(compared(&warm, &with_cold_probes[10..]).finding, TooFew);
}

#[test]
fn starts_too_scattered_to_rule_out_a_bad_slowdown_do_not_pass() {
    let scattered = [1.0, 2.0, 4.0, 8.0, 16.0].map(|seconds| came_up(Path::Coexist, seconds * 1_000.0));
    assert_eq!(compared(&scattered, &scattered).finding, TooFew);
}

#[test]
fn one_probe_of_two_and_resumes_are_not_drowned_by_the_rest() {
    let changes: [fn(&mut ComparedStart); 2] = [|it| it.probe = Some("gpu".into()), |it| it.kind = StartKind::Resumed];
    for change in changes {
        let side = |ms| {
            let mut others = steady(10, ms);
            others.iter_mut().for_each(change);
            [steady(20, 1_000.0), others].concat()
        };
        let rows = compared(&side(20_000.0), &side(25_000.0)).paths;
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row.change)), [Some(0.0), Some(0.25)]);
    }
}

#[test]
fn a_probe_that_went_missing_or_many_starts_that_cannot_be_judged_do_not_pass() {
    let gpu =
        |count, ms| steady(count, ms).into_iter().map(|it| ComparedStart { probe: Some("gpu".into()), ..it }).collect();
    let both = |count, ms| [steady(10, 1_000.0), gpu(count, ms)].concat();
    let half_spare = [steady(5, 1_000.0), vec![moved(Path::Spare, 2_500.0); 5]].concat();
    assert_eq!(compared(&both(10, 2_000.0), &steady(10, 1_000.0)).finding, TooFew);
    assert_eq!(compared(&both(10, 2_000.0), &both(4, 7_000.0)).finding, TooFew);
    assert_eq!(compared(&steady(10, 1_000.0), &half_spare).finding, TooFew);
    assert_eq!(compared(&steady(10, 1_000.0), &both(10, 2_000.0)).finding, NoClearChange, "a probe was added");
}

#[test]
fn a_seldom_probe_that_now_always_fails_is_not_drowned_by_the_frequent_one() {
    let finding = |count| {
        let fine = came_up(Path::Preempt, 30_000.0);
        let broken = ComparedStart { probe: fine.probe.clone(), ..failed() };
        let day = |seldom: ComparedStart| [steady(144, 1_000.0), vec![seldom; count]].concat();
        compared(&day(fine), &day(broken)).finding
    };
    assert_eq!([0, 4, 8].map(finding), [NoClearChange, TooFew, Slower]);
}

#[test]
fn a_few_very_late_starts_count_though_the_median_is_as_it_was() {
    let finding = |late: u32| {
        let stragglers = vec![ComparedStart { is_late: true, ..came_up(Path::Coexist, 90_000.0) }; late as usize];
        compared(&steady(20, 1_000.0), &[steady(20 - late, 1_000.0), stragglers].concat()).finding
    };
    assert_eq!([1, 3, 6].map(finding), [NoClearChange, TooFew, Slower]);
}

#[test]
fn a_new_phase_shows_with_all_of_its_time() {
    let with = |phases: &[_]| vec![ComparedStart { phases: phases.to_vec(), ..came_up(Path::Coexist, 900.0) }; 5];
    let rows = compared(&with(&[(Phase::Start, 900.0)]), &with(&[(Phase::Image, 400.0), (Phase::Start, 900.0)])).paths;
    let changes = rows[0].phases.iter().map(|row| (row.phase, row.change_ms));
    assert_eq!(Vec::from_iter(changes), [(Phase::Image, Some(400.0)), (Phase::Start, Some(0.0))]);
}
