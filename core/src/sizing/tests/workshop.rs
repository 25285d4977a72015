//! The pool for a burst.

use super::*;
use crate::pool::plan::Plan;
use crate::sizing::Advisor;
use crate::sizing::answer::{Advice, CandidateKind};
use crate::sizing::time::{MINUTE, WEEK};
use crate::sizing::workshop::{Attendees, Workshop};

fn crowd(spaces: usize, over: Ms) -> Attendees {
    Attendees { spaces, size: cpus(8), over, others: Vec::new() }
}

#[test]
fn a_burst_needs_room_for_all_unless_it_is_slower_than_the_refill() {
    let needed = |crowd: Attendees, placeholder, within| crowd.placeholders(&model(48), cpus(placeholder), within);
    assert_eq!(needed(crowd(30, 2 * MINUTE), 2, MINUTE), Some(5));
    assert_eq!(needed(crowd(30, 2 * MINUTE), 2, 30 * SECOND), Some(6), "evicting a placeholder takes too long");
    assert_eq!(needed(Attendees { others: vec![cpus(40); 2], ..crowd(30, 0) }, 2, MINUTE), Some(7));
    assert_eq!(needed(crowd(30, 5 * HOUR), 47, MINUTE), Some(1));
    assert_eq!(needed(crowd(30, 0), 47, 30 * SECOND), None);
}

#[test]
fn the_window_opens_before_the_workshop_and_allows_for_that_hours_usual_users() {
    let workshop = Workshop {
        name: None,
        repeats: None,
        spaces: 30,
        size: cpus(8),
        at: at("2027-01-14T10:00:00Z"),
        over: 2 * MINUTE,
        lasts: 3 * HOUR,
        quota: None,
    };
    let advise = |history: &DemandHistory, today| {
        let question = SizingQuestion { current: Some(Pool::fixed(cpus(2), today)), ..question() };
        Advisor { history, model: &model(48), question: &question }.workshop(workshop)
    };
    let alone = advise(&DemandHistory::default(), 1);
    let window = alone.workshop.as_ref().unwrap().window;
    assert_eq!((window.to_string().as_str(), window.placeholders), ("2027-01-14 09:45-13:00", 5));
    assert_eq!(alone.chosen().unwrap().share, Some(1.0));
    assert_eq!(advise(&DemandHistory::default(), 5).advice, Advice::Fixed);

    let usual =
        history([-HOUR, -HOUR, HOUR].map(|since| session(workshop.at - 3 * WEEK + since, 2 * HOUR, cpus(44))).to_vec());
    assert_eq!(advise(&usual, 1).workshop.unwrap().placeholders, 7);
}

#[test]
fn no_pool_is_advised_for_more_spaces_than_the_quota_admits() {
    let advise = |quota| {
        let question = SizingQuestion { current: Some(Pool::fixed(cpus(2), 20)), ..question() };
        let workshop =
            Workshop { spaces: 350, size: cpus(2), at: at(MONDAY), over: 0, lasts: HOUR, quota, ..Workshop::default() };
        let answer =
            Advisor { history: &DemandHistory::default(), model: &model(48), question: &question }.workshop(workshop);
        let (pool, today) = (answer.workshop.as_ref().unwrap(), answer.candidate(CandidateKind::Current).unwrap());
        (answer.advice, answer.chosen().is_some(), pool.admitted, pool.placeholders, today.share.unwrap())
    };
    assert_eq!(advise(Some(350)), (Advice::Fixed, true, 350, 15, 1.0));
    assert_eq!(advise(Some(120)), (Advice::Unreachable, false, 120, 15, 120.0 / 350.0));
    assert_eq!(advise(Some(0)), (Advice::Unreachable, false, 0, 15, 0.0));
}

#[test]
fn the_window_is_saved_though_todays_pool_is_enough_replaces_its_old_self_and_lowers_nothing() {
    let windows = |spaces, today: &str| {
        let plan = Plan::parse(&format!("time_zone = 'UTC'\nplaceholders = 0\n[[window]]\n{today}")).unwrap();
        let question = SizingQuestion { current: Some(Pool::planned(cpus(2), plan)), ..question() };
        let workshop = Workshop {
            spaces,
            size: cpus(8),
            at: at("2027-01-14T10:00:00Z"),
            over: 0,
            lasts: 3 * HOUR,
            ..Workshop::default()
        };
        let answer =
            Advisor { history: &DemandHistory::default(), model: &model(48), question: &question }.workshop(workshop);
        let plan = answer.chosen().unwrap().pool.plan().unwrap().clone();
        (answer.workshop.unwrap().todays_is_enough, Vec::from_iter(plan.windows.iter().map(|it| it.placeholders)))
    };
    assert_eq!(windows(12, "days = 'daily'\nfrom = '08:00'\nto = '18:00'\nplaceholders = 3"), (true, vec![3, 3]));
    assert_eq!(windows(12, "days = 'daily'\nfrom = '12:00'\nto = '18:00'\nplaceholders = 4"), (false, vec![4, 4]));
    assert_eq!(windows(6, "date = '2027-01-14'\nfrom = '09:45'\nto = '13:00'\nplaceholders = 5"), (true, vec![1]));
}

#[test]
fn every_start_is_fast_however_the_usual_users_were_packed_before_the_pool_rose() {
    let (at, model) = (at("2027-01-14T10:00:00Z"), model(47));
    let mut random = fastrand::Rng::with_seed(7);
    let mut needed_more = 0;
    for _ in 0..300 {
        let others: Vec<_> = (0..random.usize(1..24)).map(|_| cpus(1 << random.u32(1..5))).collect();
        let history = history(others.iter().map(|&size| session(at - WEEK - HOUR, 2 * HOUR, size)).collect());
        let question = SizingQuestion { current: Some(Pool::fixed(cpus(2), random.usize(0..4))), ..question() };
        let (spaces, size, over) = (random.usize(10..40), cpus(random.u32(3..9).into()), 2 * MINUTE);
        let workshop = Workshop { spaces, size, at, over, lasts: 3 * HOUR, ..Workshop::default() };

        let answer = Advisor { history: &history, model: &model, question: &question }.workshop(workshop);
        assert_eq!(answer.chosen().unwrap().share, Some(1.0), "{workshop:?} beside {others:?}");
        let evenly = Attendees { spaces, size, over, others }.placeholders(&model, cpus(2), question.within);
        needed_more += usize::from(Some(answer.workshop.unwrap().placeholders) > evenly);
    }
    assert!(needed_more > 0, "no case was packed badly");
}

#[test]
fn a_course_is_judged_on_its_first_session_after_a_closure_and_hears_of_a_smaller_exam() {
    let closure = "[[window]]\nname = 'winter'\nfirst_day = '2026-12-23'\nlast_day = '2027-01-03'\nplaceholders = 0";
    let exam = "[[window]]\nname = 'exam'\ndate = '2027-01-15'\nfrom = '09:00'\nto = '11:00'\nplaceholders = 1";
    let plan = Plan::parse(&format!("time_zone = 'UTC'\nplaceholders = 0\n{closure}\n{exam}")).unwrap();
    let question = SizingQuestion { current: Some(Pool::planned(cpus(2), plan)), ..question() };
    let course = Workshop {
        repeats: Some(("fri".parse().unwrap(), None)),
        spaces: 12,
        size: cpus(8),
        at: at("2027-01-01T10:00:00Z"),
        lasts: 2 * HOUR,
        ..Workshop::default()
    };
    let answer =
        Advisor { history: &DemandHistory::default(), model: &model(48), question: &question }.workshop(course);
    assert_eq!(answer.chosen().unwrap().share, Some(1.0));
    assert_eq!(answer.workshop.unwrap().window.when.term().first, Some(jiff::civil::date(2027, 1, 8)));
    let notes = answer.notes.join(" ");
    assert!(
        notes.contains("empty during winter") && notes.contains("While exam is open, the pool has its 1"),
        "{notes}"
    );
    assert!(!notes.contains("While winter"), "{notes}");
}
