//! Answers a question about demand: with a replay of one pool, or with a search that later weeks judge.

use super::answer::{Advice, CandidateKind, CandidatePool, SizingAnswer, SizingQuestion, Weeks, rounded};
use super::calendar::{Calendar, HOURS_A_WEEK};
use super::check::SelfCheck;
use super::choose::PoolChooser;
use super::history::{DemandHistory, SpaceRequest};
use super::model::{Model, Pool};
use super::search::{Search, placeholder_sizes};
use super::split::Split;
use super::time::{self, DAY, Ms, Stretch};
use super::trial::{Tally, Trial};
use crate::pool::plan::{Plan, Promise};
use crate::text;

/// The judged replay begins this much earlier, so that it inherits nodes and sessions as a real week would.
const RUN_UP: Ms = 2 * DAY;

pub struct Advisor<'a> {
    pub history: &'a DemandHistory,
    pub model: &'a Model,
    pub question: &'a SizingQuestion,
}

impl<'a> Advisor<'a> {
    /// Replays one pool over all the demand, however little. `advice` is then that pool's kind.
    pub fn try_pool(&self, pool: &Pool) -> SizingAnswer {
        self.try_pool_over(pool, &self.everything())
    }

    pub(super) fn try_pool_over(&self, pool: &Pool, counted: &[Stretch]) -> SizingAnswer {
        self.replay(Advice::of(pool), Some(pool), counted)
    }

    /// The time that a replay of all the demand counts.
    pub(super) fn everything(&self) -> Vec<Stretch> {
        time::without(&self.history.replayed(), &self.question.excluded)
    }

    /// `progress` hears of each replay of the search.
    pub fn advise(&self, progress: &mut dyn FnMut()) -> SizingAnswer {
        let counted = time::without(&self.history.watched, &self.question.excluded);
        let split = match Split::of(self.history, &counted, self.question.objective) {
            Ok(split) => split,
            Err(too_little) => {
                let mut answer = self.replay(Advice::TooLittleData, None, &self.everything());
                answer.notes.insert(0, too_little.to_string());
                return answer;
            }
        };
        let earlier = self.trial(&self.history.requests, &split.fitted, 0);
        let later = self.trial(&self.history.requests, &split.judged, RUN_UP.min(time::total(&split.fitted)));
        let sizes = if self.question.may_resize {
            let spaces = earlier.starts().map(|request| request.size).collect();
            placeholder_sizes::worth_trying(self.question.placeholder, self.model.node, spaces)
        } else {
            vec![self.question.placeholder]
        };
        let search = Search {
            trial: &earlier,
            objective: self.question.objective,
            time_zone: &self.question.time_zone,
            placeholders: &sizes,
            max_placeholders: self.question.max_placeholders,
            may_pass_the_cap: self.question.may_pass_the_cap,
        };
        let fits = search.run(progress);

        let none = later.run(&Pool::none());
        let mut answer = self.answer(Advice::Unreachable, &later, &none, &split.judged);
        answer.fitted = Weeks::of(&split.fitted);
        answer.starts_by_hour_of_week = self.demand_by_hour(&[split.fitted.clone(), split.judged.clone()].concat());
        answer.notes.extend(self.endless_sessions(later.during()));
        answer.notes.extend(self.gaps());
        if !search.sees_the_whole_week() {
            answer.notes.push("Some hours of the week were never watched, so only fixed pools were considered.".into());
        }
        PoolChooser { question: self.question, earlier: &earlier, later: &later, fits: &fits, none: &none }
            .choose(&mut answer);
        answer
    }

    /// The answer's promise, for a `plan` that also has weekly windows of a person's.
    pub fn promise_for(&self, plan: &Plan, answer: &SizingAnswer) -> Option<Promise> {
        let (promise, weeks) = (answer.promise()?, answer.judged?);
        let counted = time::clipped(&self.everything(), &(weeks.from.as_millisecond()..weeks.to.as_millisecond()));
        let pool = Pool::planned(answer.chosen()?.placeholder.unwrap_or(self.question.placeholder), plan.clone());
        let counts = self.trial(&self.history.requests, &counted, RUN_UP).run(&pool).total;
        Some(Promise {
            share: promise.share.min((counts.share()? * 1_000.0).floor() / 1_000.0),
            node_hours_per_week: Weeks::of(&counted)?.per_week(time::hours(counts.node_time)).round(),
            ..promise
        })
    }

    /// A table does not say whether a week without a start was quiet or lost.
    fn gaps(&self) -> Option<String> {
        let date = |at| self.question.time_zone.to_datetime(time::timestamp(at)).date();
        let watched = if self.history.knows_when_watched { &[][..] } else { &self.history.watched };
        let gaps: Vec<_> =
            watched.windows(2).map(|pair| format!("{} to {}", date(pair[0].end), date(pair[1].start))).collect();
        (!gaps.is_empty()).then(|| format!("Nothing starts from {}, so that time is left out.", text::listed(gaps)))
    }

    /// Each keeps a node up, so one end that is missing by mistake can change the advice.
    fn endless_sessions(&self, judged: &Stretch) -> Option<String> {
        let mut endless =
            self.history.requests.iter().filter(|request| request.start <= judged.start && request.end >= judged.end);
        let began = time::timestamp(endless.next()?.start);
        Some(format!(
            "{} ran through all the judged weeks, the first since {began:.0}. Such a Space keeps a node warm for others, \
             and the advice counts on that: check that no end is missing or mistyped.",
            text::count(endless.count() + 1, "session")
        ))
    }

    fn replay(&self, advice: Advice, tried: Option<&Pool>, counted: &[Stretch]) -> SizingAnswer {
        let trial = self.trial(&self.history.requests, counted, 0);
        let none = trial.run(&Pool::none());
        let mut answer = self.answer(advice, &trial, &none, counted);
        answer.starts_by_hour_of_week =
            self.demand_by_hour(&time::without(&self.history.watched, &self.question.excluded));
        answer.candidates.extend(
            tried.map(|pool| CandidatePool::new(CandidateKind::Tried, pool, &trial.run(pool), &none, self.question)),
        );
        answer
    }

    /// With no pool and today's, over the time that is `counted`.
    pub(super) fn answer(&self, advice: Advice, trial: &Trial, none: &Tally, counted: &[Stretch]) -> SizingAnswer {
        let question = self.question;
        let current = question.current.as_ref();
        let mut candidates = vec![CandidatePool::new(CandidateKind::None, &Pool::none(), none, none, question)];
        candidates.extend(
            current.map(|pool| CandidatePool::new(CandidateKind::Current, pool, &trial.run(pool), none, question)),
        );
        SizingAnswer {
            schema: 1,
            sessions: self.history.requests.len(),
            advice,
            objective: question.objective,
            within_ms: question.within,
            time_zone: question.time_zone.clone(),
            fitted: None,
            is_second_choice: false,
            judged: Weeks::of(counted),
            candidates,
            alternatives: Vec::new(),
            bursts: Vec::new(),
            workshop: None,
            stop_after: None,
            self_check: current.and_then(|pool| SelfCheck::of(trial, pool, question.current_since)),
            starts_by_hour_of_week: Vec::new(),
            notes: Vec::new(),
        }
    }

    fn demand_by_hour(&self, counted: &[Stretch]) -> Vec<Option<f64>> {
        let calendar = Calendar::new(counted, &self.question.time_zone);
        let mut starts = [0_u32; HOURS_A_WEEK];
        for hour in self.history.starts().filter_map(|request| calendar.hour_of(request.start)) {
            starts[calendar.0[hour].of_week] += 1;
        }
        // A part of an hour is not scaled up: one start in its first second is not 3,600 an hour.
        let rate =
            |(starts, seen): (u32, Ms)| (seen > 0).then(|| rounded(f64::from(starts) / time::hours(seen).max(1.0)));
        starts.into_iter().zip(calendar.time_by_hour_of_week()).map(rate).collect()
    }

    pub(super) fn trial(&self, requests: &[SpaceRequest], counted: &[Stretch], run_up: Ms) -> Trial<'a> {
        Trial::new(requests, counted, run_up, (self.model, self.question.within, &self.question.time_zone))
    }
}
