//! What a warm pool bought: the recorded demand, replayed with the pool as it was and with none.

use jiff::tz::TimeZone;

use super::answer::rounded;
use super::history::{DemandHistory, SpaceRequest};
use super::measured::{MeasuredTimes, StartStep};
use super::model::{Count, Model, Pool};
use super::time::{self, Ms, SECOND, Stretch};
use super::trial::Trial;
use super::{Dimensions, limits};
use crate::slo::cost::{Bought, PoolHistory};

/// `None` if the demand was not watched while the nodes were, or is past the simulator's limits.
///
/// With `is_the_only_pool`, it also serves the sessions that name no pool and fit its nodes.
pub fn replay(
    pool: &PoolHistory,
    demand: &DemandHistory,
    measured: &MeasuredTimes,
    is_the_only_pool: bool,
) -> Option<Bought> {
    let (shape, node) = (&pool.shape, Dimensions::of_node(&pool.shape.room));
    let watched = time::merged(pool.warm.iter().map(|(during, ..)| during.clone()));
    let counted = time::without(&watched, &time::without(&watched, &demand.watched));
    let is_its = |request: &SpaceRequest| {
        request.pool().map_or(is_the_only_pool, |its| its == shape.pool) && request.size.fits_in(node)
    };
    let requests = demand.requests.iter().map(|request| SpaceRequest { size: request.size.for_node(node), ..*request });
    let its_demand = DemandHistory { requests: requests.filter(is_its).collect(), ..DemandHistory::default() };
    if counted.is_empty() || limits::check(&its_demand).is_err() {
        return None;
    }
    let model = Model {
        times: measured.or_the_guides(),
        consolidate_after: shape.consolidate_after_s.map(|seconds| Ms::from(seconds) * SECOND),
        zones: demand.zones.count().max(1),
        one_placeholder_a_node: shape.one_a_node,
        ..Model::new(node)
    };
    let mut sizes = Vec::from_iter(pool.sizes.iter().map(|(at, size)| (*at, *size)));
    sizes.dedup_by_key(|(_, size)| *size);
    let as_it_was =
        Pool { placeholder: Dimensions::of_pod(&shape.placeholder).for_node(node), count: Count::Recorded(sizes) };
    let trial = Trial::new(&its_demand.requests, &counted, 0, (&model, Ms::MAX, &TimeZone::UTC));
    let (with, none) = (trial.run(&as_it_was).total, trial.run(&Pool::none()).total);

    let saved = time::hours(none.waited - with.waited);
    let share =
        |during: &Stretch| time::total(&time::clipped(&counted, during)) as f64 / (during.end - during.start) as f64;
    let (hours, amount) = pool.warm.iter().fold((0.0, 0.0), |(all_hours, all_amount), (during, hours, amount)| {
        let share = share(during);
        (all_hours + hours * share, all_amount + amount * share)
    });
    Some(Bought {
        replayed_hours: rounded(time::hours(time::total(&counted))),
        starts: with.starts,
        cold_starts_spared: with.warm as i64 - none.warm as i64,
        waiting_saved_hours: rounded(saved),
        node_hours_per_hour_saved: (saved > 0.0).then(|| rounded(hours / saved)),
        amount_per_hour_saved: (saved > 0.0).then(|| rounded(amount / saved)),
        times_measured: measured.median(StartStep::Launch).is_some(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::sizing::time::{DAY, HOUR};
    use crate::testing::from_json;

    #[test]
    fn only_the_starts_that_had_a_placeholder_and_were_watched_are_spared() {
        let shape = json!({"pool": "warm/cpu", "room": {"cpu": 8}, "placeholder": {"cpu": 1}, "one_a_node": true, "consolidate_after_s": 300, "sizes": []});
        let warm = Vec::from_iter((0..4).map(|day| (day * DAY..(day + 1) * DAY, 23.0, 46.0)));
        let pool = PoolHistory { shape: from_json(shape), sizes: [(0, 1), (2 * DAY, 0)].into(), warm, bought: None };
        let session = |day| SpaceRequest {
            start: day * DAY + HOUR,
            end: day * DAY + 2 * HOUR,
            size: Dimensions::GUIDE,
            ..SpaceRequest::default()
        };
        let watched = Vec::from_iter(Some(0..3 * DAY));
        let demand = DemandHistory { requests: (0..4).map(session).collect(), watched, ..DemandHistory::default() };
        let bought = |is_the_only_pool| replay(&pool, &demand, &MeasuredTimes::default(), is_the_only_pool).unwrap();
        // Each spares a launch and a pull: six minutes.
        let expected = Bought {
            replayed_hours: 72.0,
            starts: 3,
            cold_starts_spared: 2,
            waiting_saved_hours: 0.2,
            node_hours_per_hour_saved: Some(345.0),
            amount_per_hour_saved: Some(690.0),
            times_measured: false,
        };
        assert_eq!((bought(true), bought(false).starts), (expected, 0));
    }
}
