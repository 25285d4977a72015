//! The advice, on demand whose right answer is known.

use super::*;
use crate::pool::plan::Plan;
use crate::sizing::answer::{Advice, CandidateKind};
use crate::sizing::time::{self, DAY, MINUTE, WEEK};
use crate::sizing::{Advisor, SizingAnswer, limits};
use crate::startup::Path;

/// Short sessions on weekdays from `opens` for nine hours, by that zone's clock.
fn office(seed: u64, from: Ms, weeks: Ms, opens: i8, zone: &TimeZone) -> Vec<SpaceRequest> {
    poisson(seed, (from, weeks * WEEK), 15 * MINUTE, 4.0, |moment| {
        let local = zone.to_datetime(time::timestamp(moment));
        let is_open = local.weekday().to_monday_zero_offset() < 5 && (opens..opens + 9).contains(&local.hour());
        if is_open { 4.0 } else { 0.02 }
    })
}

fn six_office_weeks() -> DemandHistory {
    history(office(1, at(MONDAY), 6, 9, &TimeZone::UTC))
}

fn advise(history: &DemandHistory, question: &SizingQuestion) -> SizingAnswer {
    Advisor { history, model: &model(47), question }.advise(&mut || {})
}

fn advised_plan(answer: &SizingAnswer) -> Plan {
    Plan::parse(answer.chosen().unwrap().plan.as_ref().unwrap()).unwrap()
}

#[test]
fn office_hours_get_a_plan_that_is_judged_on_later_weeks_alone() {
    let history = six_office_weeks();
    let answer =
        advise(&history, &SizingQuestion { current: Some(Pool::fixed(cpus(2), 2)), price: Some(2.0), ..question() });
    assert_eq!((answer.advice, &answer.notes), (Advice::Plan, &Vec::new()));
    let names: Vec<CandidateKind> = answer.candidates.iter().map(|candidate| candidate.name).collect();
    assert_eq!(
        names,
        [CandidateKind::None, CandidateKind::Current, CandidateKind::BestFixed, CandidateKind::Recommended]
    );

    let (fitted, judged) = (answer.fitted.unwrap(), answer.judged.unwrap());
    assert_eq!((fitted.to, judged.counted_hours), (judged.from, 2.0 * 168.0));
    let later = history.starts().filter(|request| request.start >= judged.from.as_millisecond()).count();
    assert!(answer.candidates.iter().all(|candidate| candidate.starts == later));

    let (advised, fixed) = (answer.chosen().unwrap(), answer.candidate(CandidateKind::BestFixed).unwrap());
    assert!(advised.meets_objective && advised.extra_node_hours < fixed.extra_node_hours / 3.0, "{advised:?}");
    let constant = fixed.node_hours_interval.unwrap();
    assert!(constant.high - constant.low < 1.0, "one node at all hours, whatever part of a day: {constant:?}");
    assert!((advised.cost.unwrap() - advised.node_hours * 2.0).abs() < 0.01);
    let windows: Vec<String> = advised_plan(&answer).windows.iter().map(ToString::to_string).collect();
    assert_eq!(windows, ["mon-fri 08:45-18:00"]);
}

#[test]
fn the_plan_is_by_the_local_clock_although_the_clocks_changed() {
    let zone = TimeZone::get("America/New_York").unwrap();
    let history = history(office(2, at("2026-02-16T05:00:00Z"), 6, 9, &zone));
    let answer = advise(&history, &SizingQuestion { time_zone: zone, ..question() });
    assert_eq!(advised_plan(&answer).windows[0].to_string(), "mon-fri 08:45-18:00");
}

#[test]
fn no_advised_window_has_an_edge_that_the_clocks_skip() {
    let zone = TimeZone::get("Europe/Luxembourg").unwrap();
    let nightly = |moment| if (3..9).contains(&zone.to_datetime(time::timestamp(moment)).hour()) { 4.0 } else { 0.0 };
    let history = history(poisson(3, (at(MONDAY), 4 * WEEK), 15 * MINUTE, 4.0, nightly));
    let answer = advise(&history, &SizingQuestion { time_zone: zone.clone(), ..question() });
    assert!(!advised_plan(&answer).windows.is_empty());
}

#[test]
fn later_weeks_do_not_shape_a_plan_and_one_that_fails_in_them_is_not_advised() {
    let earlier = office(1, at(MONDAY), 4, 9, &TimeZone::UTC);
    let followed_by = |seed, opens| {
        let mut history =
            history([earlier.clone(), office(seed, at(MONDAY) + 4 * WEEK, 2, opens, &TimeZone::UTC)].concat());
        history.watched = Vec::from_iter(Some(at(MONDAY)..at(MONDAY) + 6 * WEEK));
        advise(&history, &question())
    };
    assert_eq!(advised_plan(&followed_by(7, 9)), advised_plan(&followed_by(8, 9)));
    assert!(followed_by(7, 9).promise().unwrap().share > 0.95);
    let moved = followed_by(7, 14);
    assert_eq!((moved.advice, moved.promise().unwrap().share), (Advice::Fixed, 0.95));
    assert!(moved.notes[0].contains("missed the objective in the later ones"), "{:?}", moved.notes);
}

#[test]
fn even_demand_keeps_a_fixed_pool_and_constant_demand_needs_none() {
    let even = |lasts| history(poisson(4, (at(MONDAY), 6 * WEEK), lasts, 2.0, |_| 2.0));
    assert_eq!(advise(&even(MINUTE * 50), &question()).advice, Advice::Fixed);
    assert_eq!(advise(&even(HOUR * 4), &question()).advice, Advice::None);
}

#[test]
fn a_window_of_one_day_is_only_for_a_day_that_stands_out() {
    let days = |history: &DemandHistory, objective| {
        let plan = advised_plan(&advise(history, &SizingQuestion { objective, ..question() }));
        plan.windows.iter().map(|window| window.when.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(days(&six_office_weeks(), 0.6), ["mon-fri"]);
    let class = |moment: Ms| {
        if (DAY + 10 * HOUR..DAY + 13 * HOUR).contains(&((moment - at(MONDAY)) % WEEK)) { 20.0 } else { 0.01 }
    };
    assert_eq!(days(&history(poisson(8, (at(MONDAY), 8 * WEEK), MINUTE, 20.0, class)), 0.93), ["tue"]);
}

/// On each of these days from Monday, `count(week)` Spaces start in the five minutes after 14:00.
fn classes(weeks: Ms, days: &[Ms], count: impl Fn(Ms) -> Ms) -> DemandHistory {
    let mut requests = Vec::new();
    for (week, day) in (0..weeks).flat_map(|week| days.iter().map(move |day| (week, day))) {
        let begins = at(MONDAY) + week * WEEK + day * DAY + 14 * HOUR;
        requests.extend((0..count(week)).map(|nth| session(begins + nth * 5 * MINUTE / count(week), HOUR, cpus(4))));
    }
    history(requests)
}

#[test]
fn a_class_on_two_or_three_days_gets_a_window_on_just_those_and_at_just_its_hour() {
    for (days, window) in [(&[1, 3][..], "tue,thu 13:45-15:00"), (&[0, 2, 4], "mon,wed,fri 13:45-15:00")] {
        let plan = advised_plan(&advise(&classes(9, days, |_| 30), &question()));
        assert_eq!(Vec::from_iter(plan.windows.iter().map(ToString::to_string)), [window]);
    }
}

#[test]
fn three_classes_at_three_hours_get_three_windows() {
    let mut requests = classes(9, &[0, 2, 4], |_| 30).requests;
    for request in &mut requests {
        let later = (request.start - at(MONDAY)) % WEEK / DAY * 2 * HOUR;
        (request.start, request.end) = (request.start + later, request.end + later);
    }
    let plan = advised_plan(&advise(&history(requests), &question()));
    let windows = Vec::from_iter(plan.windows.iter().map(ToString::to_string));
    assert_eq!(windows, ["mon 13:45-15:00", "wed 17:45-19:00", "fri 21:45-23:00"]);
}

#[test]
fn a_team_that_outgrew_its_plan_gets_larger_windows_and_no_nodes_at_night() {
    let answer = advise(&classes(9, &[0, 1, 2, 3, 4], |week| if week < 5 { 8 } else { 10 * week - 42 }), &question());
    let (advised, fixed) = (answer.chosen().unwrap(), answer.candidate(CandidateKind::BestFixed).unwrap());
    assert!(answer.advice == Advice::Plan && answer.is_second_choice && advised.meets_objective, "{advised:?}");
    assert!(advised.extra_node_hours < fixed.extra_node_hours / 5.0, "{advised:?}");
}

#[test]
fn the_last_hours_users_are_not_failed_to_save_next_to_nothing() {
    for seed in 0..4 {
        let evening = |moment: Ms| if (18 * HOUR..22 * HOUR).contains(&(moment % DAY)) { 3.0 } else { 0.0 };
        let answer = advise(&history(poisson(seed, (at(MONDAY), 9 * WEEK), HOUR, 3.0, evening)), &question());
        assert_eq!(advised_plan(&answer).windows[0].to_string(), "mon-sun 17:45-22:00", "seed {seed}");
    }
}

#[test]
fn a_week_without_a_start_is_said_to_be_left_out() {
    let mut requests = office(1, at(MONDAY), 8, 9, &TimeZone::UTC);
    requests.retain(|request| (request.start - at(MONDAY)) / WEEK != 2);
    let notes = advise(&history(requests), &question()).notes;
    assert!(notes.iter().any(|note| note.starts_with("Nothing starts from")), "{notes:?}");
}

#[test]
fn a_session_that_never_ends_is_pointed_out() {
    let mut history = six_office_weeks();
    history.requests[0].end = crate::sizing::history::STILL_RUNNING;
    let answer = advise(&history, &question());
    assert!(answer.advice == Advice::None && answer.notes[0].contains("1 session ran through"), "{:?}", answer.notes);
}

#[test]
fn a_larger_placeholder_is_advised_where_small_ones_sit_on_full_nodes() {
    let mut requests = poisson(5, (at(MONDAY), 4 * WEEK), 6 * HOUR, 1.0, |_| 1.0);
    requests.iter_mut().for_each(|request| request.size = cpus(40));
    let answer = advise(&history(requests), &SizingQuestion { may_resize: true, ..question() });
    assert!(answer.chosen().unwrap().pool.placeholder.millicpus >= 20_000, "{:?}", answer.chosen());
}

#[test]
fn ten_days_or_too_few_starts_for_the_objective_are_too_little() {
    let ten_days = history(poisson(6, (at(MONDAY), 10 * DAY), HOUR, 4.0, |_| 4.0));
    let few = history(poisson(6, (at(MONDAY), 6 * WEEK), HOUR, 0.4, |_| 0.4));
    for (history, objective) in [(ten_days, 0.95), (few, 0.99)] {
        let answer = advise(&history, &SizingQuestion { objective, ..question() });
        assert!(answer.advice == Advice::TooLittleData && answer.chosen().is_none(), "{answer:?}");
    }
}

#[test]
fn bursts_beyond_any_pool_are_named() {
    let burst = |day| (0..30).map(move |nth| session(at(MONDAY) + day * DAY + nth * SECOND, HOUR, cpus(40)));
    let answer =
        advise(&history((0..28).flat_map(burst).collect()), &SizingQuestion { max_placeholders: 10, ..question() });
    assert_eq!(answer.advice, Advice::Unreachable);
    assert_eq!(
        (answer.bursts[0].starts, answer.bursts[0].slow_starts, answer.bursts[0].over_ms),
        (30, 20, 29 * SECOND)
    );
}

#[test]
fn a_cluster_that_runs_more_nodes_than_the_cap_is_told_to_raise_it() {
    let mut requests = poisson(7, (at(MONDAY), 3 * WEEK), 8 * HOUR, 1.0, |_| 1.0);
    requests.iter_mut().for_each(|request| request.size = cpus(40));
    let (history, capped) = (history(requests), SizingQuestion { max_placeholders: 3, objective: 0.8, ..question() });
    assert_eq!(advise(&history, &capped).advice, Advice::Unreachable);
    let answer = advise(&history, &SizingQuestion { may_pass_the_cap: true, ..capped });
    assert!(answer.notes.iter().any(|note| note.contains("raise [pool] max_placeholders")), "{answer:?}");
}

#[test]
fn time_that_was_not_watched_or_is_excluded_is_not_quiet_time() {
    let mut by_day = history(office(1, at(MONDAY), 12, 9, &TimeZone::UTC));
    by_day.watched = (0..84).map(|day| at(MONDAY) + day * DAY).map(|day| day + 6 * HOUR..day + 20 * HOUR).collect();
    let answer = advise(&by_day, &question());
    assert_eq!((answer.advice, answer.starts_by_hour_of_week[3]), (Advice::Fixed, None));

    let holidays = Vec::from_iter(Some(at(MONDAY) + WEEK..at(MONDAY) + 6 * WEEK));
    assert_eq!(
        advise(&six_office_weeks(), &SizingQuestion { excluded: holidays, ..question() }).advice,
        Advice::TooLittleData
    );
}

#[test]
fn todays_pool_is_held_against_the_paths_that_were_seen() {
    let agrees = |cold_every: usize| {
        let mut history = six_office_weeks();
        for (nth, request) in history.requests.iter_mut().enumerate() {
            request.path = Some(if nth % cold_every == 1 { Path::Cold } else { Path::Coexist });
        }
        advise(&history, &SizingQuestion { current: Some(Pool::fixed(cpus(2), 2)), ..question() })
            .self_check
            .unwrap()
            .agrees
    };
    assert_eq!((agrees(1_000), agrees(10)), (true, false));
}

#[test]
fn starts_under_an_earlier_pool_are_not_held_against_todays() {
    let mut history = six_office_weeks();
    let resized = at(MONDAY) + 5 * WEEK;
    for request in &mut history.requests {
        request.path = Some(if request.start < resized { Path::Cold } else { Path::Coexist });
    }
    let agrees = |current_since| {
        let question = SizingQuestion { current: Some(Pool::fixed(cpus(2), 2)), current_since, ..question() };
        advise(&history, &question).self_check.unwrap().agrees
    };
    assert_eq!((agrees(None), agrees(Some(time::timestamp(resized)))), (false, true));
}

#[test]
fn demand_past_a_limit_is_refused() {
    let refusal = |requests| limits::check(&history(requests)).err().map(|error| error.to_string()).unwrap_or_default();
    let every = |step: Ms, lasts: Ms| (0..10_001).map(|nth| session(nth * step, lasts, cpus(1))).collect();
    assert!(refusal(every(1, 1)).contains("five minutes"));
    assert!(refusal(every(MINUTE, 100 * DAY)).contains("at once"));
    assert!(refusal(every(DAY, 1)).contains("ten years"));
    assert_eq!(refusal(every(MINUTE, DAY)), "");
}
