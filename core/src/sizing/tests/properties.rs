//! What holds for any demand in any cluster. A node also asserts, at each binding, that it is not overcommitted.

use proptest::prelude::*;

use super::*;
use crate::objects::Extended;
use crate::pool::plan::Plan;
use crate::sizing::dimensions::GIB;
use crate::sizing::simulator::Placed;
use crate::sizing::time::{DAY, MINUTE, WEEK};
use crate::testing::seeded;

fn slices(count: i64) -> Extended {
    format!("nvidia.com/mig-1g.5gb={count}").parse().unwrap_or_default()
}

fn node() -> Dimensions {
    Dimensions { millicpus: 8_000, bytes: 32 * GIB, milligpus: 2_000, extended: slices(3), pods: 6 }
}

fn sizes() -> impl Strategy<Value = Dimensions> {
    (0..=8_000_i64, 0..=32_i64, 0..=2_i64, 0..=2_i64).prop_map(|(millicpus, gib, gpus, mig)| Dimensions {
        millicpus,
        bytes: gib * GIB,
        milligpus: gpus * 1_000,
        extended: slices(mig),
        pods: 1,
    })
}

fn demand() -> impl Strategy<Value = Vec<SpaceRequest>> {
    let request = (prop_oneof![0..10 * MINUTE, 0..2 * DAY], 0..3 * HOUR, sizes(), proptest::option::of(0..3_u8));
    let request = request
        .prop_map(|(start, lasts, size, zone)| SpaceRequest { zone, ..session(at(MONDAY) + start, lasts, size) });
    proptest::collection::vec(request, 1..60)
}

fn cluster() -> impl Strategy<Value = (Model, Pool)> {
    let plan =
        "time_zone = 'UTC'\nplaceholders = 1\n[[window]]\ndays = 'mon'\nfrom = '00:05'\nto = '13:00'\nplaceholders = 4";
    (any::<[bool; 3]>(), 0..10 * MINUTE, sizes(), 0..5_usize).prop_map(move |(switches, after, placeholder, count)| {
        let [one_placeholder_a_node, spreads_over_zones, is_planned] = switches;
        let model = Model {
            zones: 3,
            one_placeholder_a_node,
            spreads_over_zones,
            consolidate_after: Some(after),
            ..Model::new(node())
        };
        let planned = || Pool::planned(placeholder, Plan::parse(plan).unwrap());
        (model, if is_planned { planned() } else { Pool::fixed(placeholder, count) })
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_start_is_placed_and_none_faster_than_a_warm_one(requests in demand(), (model, pool) in cluster()) {
        for outcome in play(&requests, &model, &pool).outcomes {
            prop_assert!(outcome.placed != Placed::Never && outcome.wait >= model.times.warm_start, "{outcome:?}");
        }
    }

    #[test]
    fn the_spaces_that_are_up_always_fit_on_the_nodes_that_are_billed(requests in demand(), (model, pool) in cluster()) {
        let requests = history(requests).requests;
        let replay = play(&requests, &model, &pool);
        let up = || requests.iter().zip(&replay.outcomes).map(|(request, outcome)| (request.start + outcome.wait..request.end, request.size));
        for moment in up().map(|(during, _)| during.start) {
            let used = up().filter(|(during, _)| during.contains(&moment)).fold(Dimensions::default(), |sum, (_, size)| sum + size);
            let nodes = replay.nodes.iter().filter(|life| life.contains(&moment));
            prop_assert!(used.fits_in(nodes.fold(Dimensions::default(), |sum, _| sum + node())));
        }
    }

    #[test]
    fn a_limit_is_never_passed(requests in demand(), (model, pool) in cluster(), most in 1..4_usize) {
        let times = crate::sizing::model::Times { terminate: 0, ..model.times };
        let nodes = play(&requests, &Model { max_nodes: Some(most), times, ..model }, &pool).nodes;
        for launch in nodes.iter().map(|life| life.start) {
            prop_assert!(nodes.iter().filter(|life| life.contains(&launch)).count() <= most);
        }
    }

    #[test]
    fn shifting_all_demand_by_a_week_changes_nothing(requests in demand(), (model, pool) in cluster()) {
        let shift = |request: &SpaceRequest| SpaceRequest { start: request.start + WEEK, end: request.end + WEEK, ..*request };
        let later = play(&requests.iter().map(shift).collect::<Vec<_>>(), &model, &pool);
        let mut earlier = play(&requests, &model, &pool);
        earlier.nodes.iter_mut().for_each(|life| *life = life.start + WEEK..life.end.saturating_add(WEEK));
        prop_assert_eq!(earlier, later);
    }
}
