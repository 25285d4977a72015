//! The pool for one burst of equal Spaces. `size --burst` and `drill` both take their advice from here.

use internment::Intern;
use jiff::ToSpan;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::advise::Advisor;
use super::answer::{Advice, CandidateKind, CandidatePool, SizingAnswer, WorkshopPool};
use super::dimensions::Dimensions;
use super::history::{STILL_RUNNING, SpaceRequest};
use super::model::{Model, Pool, Times};
use super::sessions::SortedSessions;
use super::simulator::{self, Placed, ReplayOutcome};
use super::time::{self, MINUTE, Ms, Stretch, WEEK};
use crate::pool::plan::{Days, Plan, Term, When, Window};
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

#[derive(Clone, Copy, Debug, Default)]
pub struct Workshop {
    pub name: Option<Intern<String>>,
    /// For a course: its days, of which that of `at` is one, and its last.
    pub repeats: Option<(Days, Option<Date>)>,
    pub spaces: usize,
    pub size: Dimensions,
    pub at: Ms,
    pub over: Ms,
    /// From `at` until its Spaces stop.
    pub lasts: Ms,
    /// How many such Spaces the team's quota admits, if that is known.
    pub quota: Option<usize>,
}

/// When a course begins on each of its `days` up to its `last`, in the `span` of days that begins `at` that time.
pub fn course_sessions(
    at: Ms,
    span: usize,
    (days, last): (Days, Option<Date>),
    zone: &TimeZone,
) -> impl Iterator<Item = Ms> {
    let daily = zone.to_datetime(time::timestamp(at)).series(1.day()).take(span);
    let held = daily.filter(move |at| days.contains(at.weekday()) && last.is_none_or(|last| at.date() <= last));
    held.filter_map(|at| Some(zone.to_timestamp(at).ok()?.as_millisecond()))
}

impl Workshop {
    /// When it begins, in its first week.
    fn beginnings(&self, zone: &TimeZone) -> Vec<Ms> {
        self.repeats.map_or(vec![self.at], |repeats| course_sessions(self.at, 7, repeats, zone).collect())
    }

    /// A course as from its first session that no closure of the `plan` covers, with the closure that it had to pass.
    fn after_closures(self, plan: Option<&Plan>, zone: &TimeZone) -> (Self, Option<Window>) {
        let Some((repeats, plan)) = self.repeats.zip(plan) else { return (self, None) };
        let closure_at = |at| plan.closure_at(time::timestamp(at));
        let open = course_sessions(self.at, 366, repeats, zone).find(|at| closure_at(*at).is_none());
        (Self { at: open.unwrap_or(self.at), ..self }, closure_at(self.at))
    }

    /// Rounded outwards to the minute.
    fn window(&self, during: &Stretch, placeholders: usize, zone: &TimeZone) -> Window {
        let [from, at, to] =
            [during.start, self.at, during.end + MINUTE - 1].map(|at| zone.to_datetime(time::timestamp(at)));
        let minute = |time: Time| time.with().second(0).subsec_nanosecond(0).build().unwrap_or(time);
        // The pool may have to rise before midnight.
        let early = i64::from(from.date() < at.date());
        let when = self.repeats.map_or(When::Dated(from.date(), from.date()), |(days, last)| {
            let term = Term { first: Some(from.date()), last: last.map(|last| last.saturating_sub(early.days())) };
            When::Weekly(days.iter().map(|day| day.wrapping_sub(early)).collect(), term)
        });
        Window { name: self.name, when, from: minute(from.time()), to: minute(to.time()), placeholders }
    }
}

impl Advisor<'_> {
    /// The advice is today's pool with one window more. There is none if the quota would hold a Space back.
    pub fn workshop(&self, workshop: Workshop) -> SizingAnswer {
        let (model, question) = (self.model, self.question);
        let todays_plan = question.current.as_ref().and_then(Pool::plan);
        let (workshop, closure) = workshop.after_closures(todays_plan, &question.time_zone);
        let Workshop { spaces, size, at, over, lasts, quota, .. } = workshop;
        let beginnings = workshop.beginnings(&question.time_zone);
        let admitted = quota.map_or(spaces, |quota| quota.min(spaces));
        let crowd = Attendees { spaces, size, over, others: self.busiest_at(&beginnings) };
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
            let counts = trial
                .run(&Pool::planned(question.placeholder, self.plan_with(&today, &workshop, from..to, count).0))
                .total;
            counts.warm == counts.starts && (fast.is_none() || counts.slow == 0)
        };
        let placeholders = (least..=least + spaces.min(MOST_SPARES)).find(serves_all).unwrap_or(least);
        let mut moments = beginnings.iter().flat_map(|at| [at - lead, *at, at + over]);
        let todays_is_enough = moments.all(|moment| today.count_at(moment) >= placeholders);
        let (plan, window) = self.plan_with(&today, &workshop, from..to, placeholders);
        let overlapped = plan.events_during(&window);
        answer.notes.extend((!overlapped.is_empty()).then(|| {
            format!(
                "It overlaps {}. Windows are not added up, so if both groups start Spaces then, size them as one burst.",
                text::listed(overlapped.iter().map(Window::label))
            )
        }));
        answer.notes.extend(closure.map(|closure| {
            format!("The pool is empty during {}, so the sessions that fall in it are left out.", closure.label())
        }));
        answer.notes.extend(plan.lowered_courses());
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

    /// The Spaces that ran at these times of the week, in the busiest of the last four weeks that were watched then.
    fn busiest_at(&self, times: &[Ms]) -> Vec<Dimensions> {
        let watched = times.iter().flat_map(|&at| {
            let first = self.history.watched.first().map_or(at, |watched| watched.start);
            let moments = (0..).map(move |weeks| at - weeks * WEEK).take_while(move |&moment| moment >= first);
            moments.filter(|&moment| time::holding(&self.history.watched, moment).is_some()).take(4)
        });
        let running = watched.map(|moment| {
            let running = self.history.requests.iter().filter(|request| (request.start..request.end).contains(&moment));
            running.map(|request| request.size).collect::<Vec<_>>()
        });
        let nodes = |sizes: &[Dimensions]| sizes.iter().map(|size| size.share_of(self.model.node)).sum::<f64>();
        running.max_by(|a, b| nodes(a).total_cmp(&nodes(b))).unwrap_or_default()
    }

    /// Today's pool with a window more, which is never smaller than what it takes the place of.
    fn plan_with(&self, today: &Pool, workshop: &Workshop, during: Stretch, placeholders: usize) -> (Plan, Window) {
        let fixed = || Plan::fixed(self.question.time_zone.clone(), today.count_at(during.start));
        let mut plan = today.plan().cloned().unwrap_or_else(fixed);
        let mut window = workshop.window(&during, placeholders, &plan.time_zone);
        // The same workshop, sized again.
        if let Some(place) = plan.windows.iter().position(|other| other.stands_for(&window)) {
            window.name = window.name.or(plan.windows.remove(place).name);
        }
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
