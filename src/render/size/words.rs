//! The sentences of `size`, the same in every format that people read.

use canary_core::pool::plan::Plan;
use canary_core::sizing::answer::{Advice, CandidateKind, CandidatePool, Weeks, WorkshopPool};
use canary_core::sizing::model::Count;
use canary_core::sizing::time::{self, Ms};
use canary_core::sizing::{Pool, SizingAnswer};
use canary_core::text::{self, count, percent};
use jiff::Timestamp;

use crate::size::Sizing;

pub fn span(length: Ms) -> String {
    text::span(time::duration(length))
}

/// To the hour, but finer for a short replay.
pub fn hours(hours: f64) -> String {
    // Adding zero turns a negative zero into a plain one.
    let rounded = |scale: f64| ((hours * scale).round() / scale + 0.0).to_string();
    rounded(if hours.abs() >= 10.0 { 1.0 } else { 100.0 })
}

pub fn local(answer: &SizingAnswer, at: Timestamp) -> String {
    answer.time_zone.to_datetime(at).strftime("%Y-%m-%d %H:%M").to_string()
}

pub fn period(answer: &SizingAnswer, weeks: &Weeks) -> String {
    format!("{} to {}", local(answer, weeks.from), local(answer, weeks.to))
}

pub fn pool(pool: &Pool) -> String {
    match &pool.count {
        Count::Fixed(0) => "0".into(),
        Count::Fixed(fixed) => format!("{fixed}, fixed"),
        Count::Planned(plan) if plan.windows.iter().all(|window| window.placeholders == plan.placeholders) => {
            format!("{}, fixed", plan.placeholders)
        }
        Count::Planned(plan) => {
            let least = plan.windows.iter().map(|window| window.placeholders).fold(plan.placeholders, usize::min);
            format!("{least} to {}, by a plan", plan.peak())
        }
        Count::Recorded(_) => "as recorded".into(),
        Count::Proportional { first, .. } => format!("{first} now, autoscaled"),
    }
}

fn goal(answer: &SizingAnswer) -> String {
    format!("{} of starts within {}", percent(answer.objective, 2), span(answer.within_ms))
}

pub fn headline(sizing: &Sizing) -> String {
    let answer = &sizing.answer;
    if let Some(workshop) = &answer.workshop {
        return workshop_headline(workshop);
    }
    if let Some(limit) = &answer.stop_after {
        return format!(
            "Stopping each Space after {} would save {} of {} node-hours{}, for {}.",
            text::hours(time::duration(limit.limit_ms)),
            hours(limit.node_hours_saved),
            hours(limit.node_hours_before),
            limit.cost_saved.map_or(String::new(), |cost| format!(" (price {cost:.2})")),
            count(limit.more_starts, "more start")
        );
    }
    if let Some(tried) = answer.candidate(CandidateKind::Tried) {
        let verdict = match tried.share {
            None => {
                return "The demand has no start to replay. Give --demand, or wait for `watch` to record some.".into();
            }
            Some(_) if tried.meets_objective => "meets",
            Some(_) => "misses",
        };
        return format!("The pool that was tried {verdict} the objective of {}.", goal(answer));
    }
    let advised = answer.chosen().map_or(0, |chosen| chosen.pool.peak());
    match answer.advice {
        Advice::Plan => format!("Keep the pool to a weekly plan, for {}.", goal(answer)),
        Advice::Fixed => format!("Keep it fixed at {}, for {}.", count(advised, "placeholder"), goal(answer)),
        Advice::None => format!("Keep no pool: the objective of {} is met without one.", goal(answer)),
        Advice::TooLittleData => format!("There is too little data to advise a pool for {}.", goal(answer)),
        Advice::Unreachable => format!("No pool can give {}.", goal(answer)),
    }
}

fn workshop_headline(workshop: &WorkshopPool) -> String {
    let spaces = format!("{} of {}", count(workshop.spaces, "Space"), workshop.space);
    let pace = if workshop.over_ms > 0 { format!("over {}", span(workshop.over_ms)) } else { "at once".into() };
    let needed = count(workshop.placeholders, "placeholder");
    let raised = count(workshop.window.placeholders, "placeholder");
    match workshop.todays_is_enough {
        _ if workshop.admitted < workshop.spaces => {
            format!("No pool can start {spaces} {pace}: the quota is too small. With enough, they would need {needed}.")
        }
        false => format!("For {spaces} {pace}, raise the pool to {raised}, {} ahead.", span(workshop.lead_ms)),
        true => format!("Today's pool is enough for {spaces} {pace}, which need {needed}."),
    }
}

/// What the chosen pool does, and what today's buys.
pub fn summary(sizing: &Sizing) -> Vec<String> {
    let answer = &sizing.answer;
    if let Some(limit) = &answer.stop_after {
        let slow = count(
            limit.more_slow_starts.unsigned_abs() as usize,
            if limit.more_slow_starts < 0 { "fewer start" } else { "more start" },
        );
        let stopped = format!("It would stop {}", count(limit.stopped_sessions, "session"));
        return vec![format!(
            "{stopped}, and {slow} would take over {}. The table is with that limit.",
            span(answer.within_ms)
        )];
    }
    let current = answer.candidate(CandidateKind::Current).filter(|current| current.starts > 0);
    let mut sentences = Vec::new();
    if let Some(chosen) = answer.chosen().filter(|chosen| chosen.starts > 0) {
        let place = match answer.fitted {
            Some(_) if answer.is_second_choice => "In the later weeks, where the first choice failed",
            Some(_) => "On weeks that did not shape it",
            None => "In the replay",
        };
        let share = percent(chosen.share.unwrap_or_default(), 1);
        let against = current.map_or(String::new(), |current| against_today(answer, chosen, current));
        let starts = count(chosen.starts, "start");
        sentences.push(format!(
            "{place}, {share} of {starts} were fast, for {}{against}.",
            spend(chosen.node_hours, chosen.cost)
        ));
    }
    sentences.extend(resize(sizing));
    let others = answer.workshop.as_ref().map(|workshop| workshop.other_spaces).filter(|others| *others > 0);
    sentences
        .extend(others.map(|others| format!("That allows for {} usually running then.", count(others, "other Space"))));
    let bought = |who: &str, candidate: &CandidatePool| {
        format!(
            "Against no pool, {who} cost {} more, spared {} and saved {} of waiting.",
            spend(candidate.extra_node_hours, candidate.extra_cost),
            count(candidate.cold_starts_spared.try_into().unwrap_or(0), "cold start"),
            span((candidate.waiting_saved_hours * 3_600.0).round() as Ms * time::SECOND),
        )
    };
    let has_a_pool = |candidate: &&CandidatePool| !candidate.pool.is_none() && candidate.starts > 0;
    sentences.extend(answer.chosen().filter(has_a_pool).map(|chosen| bought("it", chosen)));
    sentences.extend(current.filter(has_a_pool).map(|current| bought("today's pool", current)));
    // The first note of these answers is their reason.
    if answer.chosen().is_none() {
        sentences.splice(0..0, answer.notes.first().map(|reason| text::clean(reason)));
    }
    sentences
}

fn spend(node_hours: f64, cost: Option<f64>) -> String {
    format!("{} node-hours{}", hours(node_hours), cost.map_or(String::new(), |cost| format!(" (price {cost:.2})")))
}

fn against_today(answer: &SizingAnswer, chosen: &CandidatePool, current: &CandidatePool) -> String {
    let (saved, money) =
        (current.node_hours - chosen.node_hours, current.cost.zip(chosen.cost).map(|(now, then)| now - then));
    let direction = if saved > 0.0 { "fewer" } else { "more" };
    match answer.judged.filter(|_| answer.fitted.is_some()) {
        _ if saved == 0.0 => ", as with today's pool".into(),
        Some(weeks) => {
            let weekly = spend(weeks.per_week(saved.abs()), money.map(|money| weeks.per_week(money.abs())));
            format!(". Each week that is {weekly} {direction} than with today's pool")
        }
        None => format!(": {} {direction} than with today's pool", spend(saved.abs(), money.map(f64::abs))),
    }
}

/// Said first, since no other figure can be trusted then.
pub fn mismatch(answer: &SizingAnswer) -> Option<String> {
    let check = answer.self_check.filter(|check| !check.agrees)?;
    Some(format!(
        "WARNING: the model does not match what happened. Replaying today's pool gives {} of {}, and {} were seen. \
         Either the pool was different then, which --current can say, or the model below is wrong. Do not act on this \
         answer until they agree.",
        count(check.predicted_cold, "cold start"),
        check.starts,
        check.seen_cold
    ))
}

/// A title, and the text of a plan or of a window to add to one.
pub fn next_step(sizing: &Sizing) -> Option<(&'static str, String)> {
    let answer = &sizing.answer;
    let plan = answer.candidate(CandidateKind::Recommended)?.pool.plan()?;
    let Some(workshop) = &answer.workshop else { return Some(("The plan", plan.to_toml())) };
    let alone = Plan { windows: vec![workshop.window], ..Plan::fixed(plan.time_zone.clone(), 0) }.to_toml();
    let window = &alone[alone.find("[[window]]")?..];
    let zone = plan.time_zone.iana_name().unwrap_or("UTC");
    Some(("The window, which --write-plan adds to a plan", format!("# In {zone}\n{window}")))
}

fn resize(sizing: &Sizing) -> Option<String> {
    let advised = sizing.answer.candidate(CandidateKind::Recommended).and_then(|advised| advised.placeholder);
    advised.filter(|size| *size != sizing.usual_placeholder).map(|size| {
        format!(
            "The advice is for placeholders of {size}, not of {}. Change their requests first, since a plan changes \
             only their number. On a cluster, --write-plan keeps the search to today's size.",
            sizing.usual_placeholder
        )
    })
}

pub fn notes(sizing: &Sizing) -> Vec<String> {
    let answer = &sizing.answer;
    let check = answer.self_check.filter(|check| check.agrees).map(|check| {
        let predicted = count(check.predicted_cold, "cold start");
        format!(
            "Checked: replaying today's pool gives {predicted} of {}, and {} were seen.",
            check.starts, check.seen_cold
        )
    });
    let own = answer.notes.iter().skip(usize::from(answer.chosen().is_none())).map(|note| text::clean(note));
    own.chain(check).collect()
}
