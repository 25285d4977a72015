//! The pool for one burst of equal Spaces. `size --burst` and `drill` both take their advice from here.

use jiff::civil::Time;
use jiff::tz::TimeZone;

use super::advise::Advisor;
use super::answer::{Advice, CandidateKind, CandidatePool, SizingAnswer, WorkshopPool};
use super::dimensions::Dimensions;
use super::history::{STILL_RUNNING, SpaceRequest};
use super::model::{Model, Pool, Times};
use super::sessions::SortedSessions;
use super::simulator::{self, Placed, ReplayOutcome};
use super::time::{self, MINUTE, Ms, Stretch, WEEK};
use crate::pool::plan::{Plan, When, Window};
use crate::text;

/// Bounds the replays that a workshop's advice takes.
const MOST_SPARES: usize = 20;

/// Spaces that start evenly over some time, on nodes that others already use.
#[derive(Clone, Debug)]
pub struct Attendees {
    pub spaces: usize,
    pub size: Dimensions,
    pub over: Ms,
    pub others: Vec<Dimensions>,
}

impl Attendees {
    /// The fewest placeholders with which every start is warm, and no slower than `within`.
    pub fn placeholders(&self, model: &Model, placeholder: Dimensions, within: Ms) -> Option<usize> {
        let load = SortedSessions::new(&self.requests(0, 1, STILL_RUNNING), 0..self.over + 2);
        let is_enough = |&count: &usize| {
            let replay = simulator::replay(&load, model, &Pool::fixed(placeholder, count));
            let is_fine = |outcome: &ReplayOutcome| outcome.placed == Placed::Warm && outcome.is_within(within);
            replay.outcomes.iter().skip(self.others.len()).all(is_fine)
        };
        let counts: Vec<usize> = (0..=self.spaces + self.others.len()).collect();
        counts.get(counts.partition_point(|count| !is_enough(count))).copied()
    }

    /// The others are there from `since`, and the crowd from `at` until `end`.
    fn requests(&self, since: Ms, at: Ms, end: Ms) -> Vec<SpaceRequest> {
        let running =
            SpaceRequest { start: since, end: STILL_RUNNING, already_running: true, ..SpaceRequest::default() };
        let others = self.others.iter().map(|&size| SpaceRequest { size, ..running });
        let starts = (0..self.spaces).map(|nth| at + self.over * nth as Ms / self.spaces as Ms);
        others
            .chain(starts.map(|start| SpaceRequest { start, end, size: self.size, ..SpaceRequest::default() }))
            .collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Workshop {
    pub spaces: usize,
    pub size: Dimensions,
    pub at: Ms,
    pub over: Ms,
    /// From `at` until its Spaces stop.
    pub lasts: Ms,
    /// How many such Spaces the team's quota admits, if that is known.
    pub quota: Option<usize>,
}

impl Advisor<'_> {
    /// The advice is today's pool with one dated window more. There is none if the quota would hold a Space back.
    pub fn workshop(&self, workshop: Workshop) -> SizingAnswer {
        let (model, question) = (self.model, self.question);
        let Workshop { spaces, size, at, over, lasts, quota } = workshop;
        let admitted = quota.map_or(spaces, |quota| quota.min(spaces));
        let crowd = Attendees { spaces, size, over, others: self.busiest_at(at) };
        // Many nodes are asked for at once, so there is time for one launch to fail.
        let lead = Times { launch: model.times.launch * 2, ..model.times }.lead();
        let (from, to) = (at - lead, at + lasts.max(over + MINUTE));
        let nodes_gone = to + model.consolidate_after.unwrap_or(0) + model.times.terminate + MINUTE;
        let during = from - 1..nodes_gone;
        let counted = std::slice::from_ref(&during);
        let requests = crowd.requests(during.start, at, to);
        let trial = self.trial(&requests, counted, 0);
        let mut as_admitted = self.trial(&requests[..crowd.others.len() + admitted], counted, 0);
        as_admitted.held_back = spaces - admitted;
        let none = as_admitted.run(&Pool::none());
        let mut answer =
            SizingAnswer { sessions: spaces, ..self.answer(Advice::Unreachable, &as_admitted, &none, counted) };
        answer.notes.extend((admitted < spaces).then(|| {
            format!(
                "The team's unused quota admits {admitted} of the {}. The other {} would wait in the queue, or evict \
                 other work, whatever the pool. Raise the team's compute allocation. If it will admit more on the day, \
                 say how many with --quota.",
                text::count(spaces, "Space"),
                spaces - admitted,
            )
        }));

        let fast = crowd.placeholders(model, question.placeholder, question.within);
        let Some(least) = fast.or_else(|| crowd.placeholders(model, question.placeholder, Ms::MAX)) else {
            answer.notes.push(self.why_no_room());
            return answer;
        };
        if fast.is_none() {
            answer.notes.push(format!(
                "With this pool every start is warm, but no pool of such placeholders brings them all within {}.",
                text::span(time::duration(question.within))
            ));
        }
        let today = question.current.clone().unwrap_or_else(Pool::none);
        // The others were placed before the pool rose, so they may fill its nodes less evenly than `least` assumes.
        let serves_all = |&count: &usize| {
            let counts =
                trial.run(&Pool::planned(question.placeholder, self.plan_with(&today, from..to, count).0)).total;
            counts.warm == counts.starts && (fast.is_none() || counts.slow == 0)
        };
        let placeholders = (least..=least + spaces.min(MOST_SPARES)).find(serves_all).unwrap_or(least);
        let todays_is_enough = [from, at, at + over].into_iter().all(|moment| today.count_at(moment) >= placeholders);
        let (plan, window) = self.plan_with(&today, from..to, placeholders);
        let advised = Pool::planned(question.placeholder, plan);
        if self.history.watched.is_empty() {
            answer
                .notes
                .push("With no demand to go by, nobody else is taken to be on the nodes: give --demand.".into());
        }
        answer.notes.extend(question.past_the_cap(&advised));
        if admitted == spaces {
            answer.advice = Advice::of(if todays_is_enough { &today } else { &advised });
            answer.candidates.push(CandidatePool::new(
                CandidateKind::Recommended,
                &advised,
                &trial.run(&advised),
                &none,
                question,
            ));
        }
        let other_spaces = crowd.others.len();
        answer.workshop = Some(WorkshopPool {
            spaces,
            admitted,
            space: size,
            over_ms: over,
            other_spaces,
            placeholders,
            lead_ms: lead,
            todays_is_enough: todays_is_enough && admitted == spaces,
            window,
        });
        answer
    }

    /// The Spaces that ran at this time of the week, in the busiest of the last four weeks that were watched then.
    fn busiest_at(&self, at: Ms) -> Vec<Dimensions> {
        let first = self.history.watched.first().map_or(at, |watched| watched.start);
        let moments = (0..).map(|weeks| at - weeks * WEEK).take_while(|&moment| moment >= first);
        let watched = moments.filter(|&moment| time::holding(&self.history.watched, moment).is_some());
        let running = watched.take(4).map(|moment| {
            let running = self.history.requests.iter().filter(|request| (request.start..request.end).contains(&moment));
            running.map(|request| request.size).collect::<Vec<_>>()
        });
        let nodes = |sizes: &[Dimensions]| sizes.iter().map(|size| size.share_of(self.model.node)).sum::<f64>();
        running.max_by(|a, b| nodes(a).total_cmp(&nodes(b))).unwrap_or_default()
    }

    /// Today's pool with a dated window more. That beats the weekly ones, so it is never smaller than they are.
    fn plan_with(&self, today: &Pool, during: Stretch, placeholders: usize) -> (Plan, Window) {
        let fixed = || Plan::fixed(self.question.time_zone.clone(), today.count_at(during.start));
        let mut plan = today.plan().cloned().unwrap_or_else(fixed);
        let mut window = dated_window(during.start, during.end, placeholders, &plan.time_zone);
        // The same workshop, sized again.
        plan.windows.retain(|other| !other.has_the_times_of(&window));
        window.placeholders = placeholders.max(plan.usual_during(&window));
        plan.windows.push(window);
        (plan, window)
    }

    fn why_no_room(&self) -> String {
        match self.model.max_nodes {
            Some(most) if self.model.one_placeholder_a_node => {
                format!(
                    "They do not fit on the {} that the NodePool's limit allows: raise it.",
                    text::count(most, "node")
                )
            }
            _ => "The placeholders share nodes, so more of them add no room. Give them an anti-affinity, as `doctor` \
                  shows, or the size of a Space."
                .into(),
        }
    }
}

/// Rounded outwards to the minute.
fn dated_window(from: Ms, to: Ms, placeholders: usize, zone: &TimeZone) -> Window {
    let [from, to] = [from, to + MINUTE - 1].map(|at| zone.to_datetime(time::timestamp(at)));
    let minute = |time: Time| time.with().second(0).subsec_nanosecond(0).build().unwrap_or(time);
    Window { when: When::Date(from.date()), from: minute(from.time()), to: minute(to.time()), placeholders }
}
