//! One habit of the scheduler or of Karpenter at a time.

use super::*;
use crate::pool::plan::Plan;
use crate::sizing::model::Count;
use crate::sizing::simulator::Placed::{self, Cold, Never, Warm};
use crate::sizing::time::{DAY, MINUTE};

/// Where each went, and after how many seconds it was up.
fn outcomes(requests: &[SpaceRequest], model: &Model, pool: &Pool) -> Vec<(Placed, Ms)> {
    play(requests, model, pool).outcomes.iter().map(|outcome| (outcome.placed, outcome.wait / SECOND)).collect()
}

fn hour_long(starts: &[(Ms, i64)]) -> Vec<SpaceRequest> {
    starts.iter().map(|&(seconds, size)| session(seconds * SECOND, HOUR, cpus(size))).collect()
}

#[test]
fn a_start_goes_beside_a_placeholder_then_in_its_place_and_then_waits_for_the_refill() {
    let starts = hour_long(&[(0, 4), (10, 4), (70, 4)]);
    // The refill's node was asked for at 10 s, is Ready at 250 s, and has the image at 370 s.
    assert_eq!(outcomes(&starts, &model(8), &Pool::fixed(cpus(2), 1)), [(Warm, 15), (Warm, 35), (Cold, 315)]);
}

#[test]
fn the_emptiest_node_wins_even_while_it_pulls() {
    let starts = hour_long(&[(0, 7), (300, 1)]);
    assert_eq!(outcomes(&starts, &model(8), &Pool::fixed(cpus(2), 1)), [(Warm, 35), (Warm, 75)]);
}

#[test]
fn a_small_placeholder_may_sit_on_a_full_node_and_a_whole_one_never_does() {
    let starts = hour_long(&[(0, 6), (1_000, 6)]);
    let second = |placeholder| outcomes(&starts, &model(8), &Pool::fixed(cpus(placeholder), 1))[1].0;
    assert_eq!((second(2), second(8)), (Cold, Warm));
}

#[test]
fn placeholders_without_anti_affinity_share_a_node_and_a_start_evicts_only_those_that_it_must() {
    let sharing = Model { one_placeholder_a_node: false, ..model(8) };
    let replay = play(&hour_long(&[(0, 4)]), &sharing, &Pool::fixed(cpus(2), 4));
    assert_eq!((replay.outcomes[0].wait, replay.nodes.len()), (35 * SECOND, 2));
}

#[test]
fn an_empty_node_goes_unless_a_pod_or_a_budget_keeps_it() {
    let first_node = |model: &Model, comes_after: Ms| {
        let requests =
            [(0, 10 * MINUTE), (comes_after, MINUTE), (DAY, 1)].map(|(at, lasts)| session(at, lasts, cpus(2)));
        play(&requests, model, &Pool::none()).nodes[0].end / MINUTE
    };
    assert_eq!(first_node(&model(8), HOUR), 10 + 5 + 1);
    assert_eq!(first_node(&model(8), 14 * MINUTE), 15 + 5 + 1);
    let held = Model { empty_nodes_held: Vec::from_iter(Some(0..40 * MINUTE)), ..model(8) };
    assert_eq!(first_node(&held, HOUR), 40 + 1);
}

#[test]
fn at_the_limit_a_start_waits_for_room_or_is_never_placed() {
    let limited = Model { max_nodes: Some(1), ..model(8) };
    let requests =
        [session(0, HOUR, cpus(8)), session(10 * MINUTE, MINUTE, cpus(8)), session(50 * MINUTE, HOUR, cpus(8))];
    assert_eq!(outcomes(&requests, &limited, &Pool::fixed(cpus(2), 1)), [(Warm, 35), (Never, 60), (Warm, 615)]);
}

#[test]
fn a_start_that_waited_until_everybody_left_was_not_warm() {
    let limited = Model { max_nodes: Some(1), ..model(8) };
    let mut requests = hour_long(&[(0, 8), (0, 8)]);
    requests.push(session(DAY, HOUR, cpus(8)));
    assert_eq!(outcomes(&requests, &limited, &Pool::fixed(cpus(2), 1))[1].0, Cold);
}

#[test]
fn a_resume_needs_a_node_in_its_zone() {
    let zonal = Model { zones: 2, spreads_over_zones: true, ..model(8) };
    let resume = [SpaceRequest { zone: Some(1), ..session(0, HOUR, cpus(2)) }];
    let placed = |placeholders| outcomes(&resume, &zonal, &Pool::fixed(cpus(2), placeholders))[0].0;
    assert_eq!((placed(1), placed(2)), (Cold, Warm));
}

#[test]
fn a_proportional_autoscaler_keeps_each_node_that_it_gains() {
    let requests = [session(0, HOUR, cpus(8)), session(DAY, 1, cpus(1))];
    let one_a_node = Pool { placeholder: cpus(2), count: Count::Proportional { first: 1, by_nodes: vec![1, 1, 2, 3] } };
    let kept = |pool: &Pool| play(&requests, &model(8), pool).nodes.iter().filter(|life| life.end > DAY).count();
    assert_eq!((kept(&Pool::fixed(cpus(2), 1)), kept(&one_a_node)), (1, 3));
}

#[test]
fn a_plan_follows_the_wall_clock_across_a_change_of_daylight_saving_time() {
    let plan = "time_zone = 'Europe/Luxembourg'\nplaceholders = 0\n[[window]]\ndays = 'daily'\nfrom = '08:30'\nto = '10:00'\nplaceholders = 1";
    let pool = Pool::planned(cpus(2), Plan::parse(plan).unwrap());
    // The clocks go forward in the night before the 29th: 07:00 UTC is 08:00 there, and then 09:00.
    let starts = ["2026-03-28T07:00:00Z", "2026-03-29T07:00:00Z"].map(|start| session(at(start), MINUTE, cpus(2)));
    let placed: Vec<Placed> = outcomes(&starts, &model(8), &pool).into_iter().map(|(placed, _)| placed).collect();
    assert_eq!(placed, [Cold, Warm]);
}
