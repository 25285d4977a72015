//! All the way: `watch` records demand, `size` predicts a pool, `pool` sets it, and the demand is played again.

use std::ops::Range;
use std::time::{Duration, Instant};

use lab::*;
use serde_json::json;

use super::*;

/// Two of these Spaces fill a node.
const WAVES: [Range<usize>; 3] = [0..6, 6..8, 8..12];
/// From one step to the next: about twice what a launch or a consolidation takes.
const STEP: Duration = Duration::from_secs(15);
const TIMES: &str = "--launch 7s --pull 0s --terminate 0s --warm-start 1s --preempt-start 2s";

/// Counts node-hours while it waits.
struct Meter<'a> {
    lab: &'a Lab,
    read_at: Instant,
    node_hours: f64,
}

impl Meter<'_> {
    /// Demand is a matter of time, so a step has a least length. It also waits for what the next step counts on, so
    /// that a slow machine changes no start's path.
    fn step(&mut self, what: &str, is_done: impl Fn() -> bool) {
        let (lab, began) = (self.lab, Instant::now());
        lab.wait_until(what, || {
            let nodes = lab.list("NodeClaim", "").len();
            let since = std::mem::replace(&mut self.read_at, Instant::now());
            self.node_hours += nodes as f64 * (self.read_at - since).as_secs_f64() / 3_600.0;
            began.elapsed() >= STEP && is_done()
        });
    }
}

/// Returns the starts on a node that was Ready, and the node-hours.
fn play(lab: &Lab, round: &str) -> (u64, f64) {
    let name = |nth: usize| format!("{round}-{nth}");
    let spaces = || lab.list("Workspace", NAMESPACE);
    let pool = lab.warm_nodes().len();
    let mut meter = Meter { lab, read_at: Instant::now(), node_hours: 0.0 };
    let start = |meter: &mut Meter, wave: &Range<usize>| {
        wave.clone().for_each(|nth| _ = lab.create_space(Space::new(&name(nth)).cpu("22")));
        meter.step("the wave to be up", || spaces().iter().all(|space| is_true(space, "Available")));
    };
    let stop = |all: Range<usize>| all.for_each(|nth| lab.delete("Workspace", NAMESPACE, &name(nth)));

    let [first, second, third] = WAVES;
    start(&mut meter, &first);
    start(&mut meter, &second);
    stop(first.start..second.end);
    meter.step("the empty nodes to go", || lab.list("NodeClaim", "").len() == pool);
    start(&mut meter, &third);
    stop(third.clone());
    ((0..third.end).filter(|&nth| lab.truth(&name(nth)).node_was_ready).count() as u64, meter.node_hours)
}

#[test]
fn a_pool_that_was_predicted_from_watched_demand_does_what_was_predicted() {
    let lab = Lab::quiet();
    without_volumes(&lab);
    lab.set_cpu_quota(NAMESPACE, "400");
    lab.set_warm_nodes(1);
    lab.patch("NodePool", "", "spaces", json!({"spec": {"disruption": {"consolidateAfter": "7s"}}}));
    lab.delays(|delays| delays.register = Duration::from_millis(6_500));
    let size = |args: &str| canary(&lab, &format!("size --journal j.jsonl {TIMES} {args}")).finish().exits(0);

    let watching = start_watching(&lab, &mut canary(&lab, "watch -A --json --journal j.jsonl"));
    let (warm_with_one, node_hours) = play(&lab, "first");
    lab.wait_until("the Spaces to go", || lab.list("Workspace", NAMESPACE).is_empty());
    watching.signal("TERM");
    watching.wait().exits(0);
    let replayed = size("--try 1 --json").result();
    assert_predicts(&replayed, 12, warm_with_one, node_hours);
    assert_has(&replayed["self_check"], json!({"starts": 12, "agrees": true}));
    assert!(size("--try 1 --current 4").stdout.starts_with("WARNING: the model does not match"));

    let predicted = size("--try 2 --json --write-plan plan.toml").result();
    canary(&lab, "pool apply --plan plan.toml --yes").finish().exits(0);
    lab.wait_until("two warm nodes and no other", || {
        (lab.warm_nodes().len(), lab.list("NodeClaim", "").len()) == (2, 2)
    });
    let (warm_with_two, node_hours) = play(&lab, "second");
    assert_predicts(&predicted, 12, warm_with_two, node_hours);
    assert!(warm_with_two >= warm_with_one + 3, "{warm_with_one} and then {warm_with_two}");
}
