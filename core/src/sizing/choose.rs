//! Replays the search's best pools on the later weeks, and chooses what to advise.

use super::answer::{Advice, CandidateKind, CandidatePool, SizingAnswer, SizingQuestion};
use super::model::Pool;
use super::search::{FittedPool, SAFER, counts_up_to};
use super::trial::{Tally, Trial};
use super::{bursts, time};
use crate::text;

/// How many other fixed pools are shown beside the best.
const ALTERNATIVES: usize = 8;

pub struct PoolChooser<'a> {
    pub question: &'a SizingQuestion,
    pub earlier: &'a Trial<'a>,
    pub later: &'a Trial<'a>,
    /// Best first, by the earlier weeks.
    pub fits: &'a [FittedPool],
    /// No pool, in the later weeks.
    pub none: &'a Tally,
}

impl PoolChooser<'_> {
    pub fn choose(&self, answer: &mut SizingAnswer) {
        let holds = |candidate: &CandidatePool| candidate.meets_objective;
        let best_fixed = self.fixed_ladder().iter().map(|pool| self.judge(CandidateKind::BestFixed, pool)).find(holds);
        let favourites: Vec<CandidatePool> =
            self.favourites().map(|fit| self.judge(CandidateKind::Recommended, &fit.pool)).collect();
        let last_resort = |fixed: &CandidatePool| {
            let raised = favourites.first().and_then(|first| raised_to(&first.pool, &fixed.pool));
            let raised = raised.map(|pool| self.judge(CandidateKind::Recommended, &pool));
            raised
                .filter(|raised| holds(raised) && raised.node_hours < fixed.node_hours)
                .unwrap_or_else(|| fixed.clone())
        };
        let holding = favourites.iter().find(|favourite| holds(favourite)).cloned();
        let recommended = holding.or_else(|| best_fixed.as_ref().map(last_resort));
        let fixed = best_fixed.unwrap_or_else(|| self.judge(CandidateKind::BestFixed, &self.strongest()));
        answer.alternatives = self.alternatives(&fixed.pool);

        match &recommended {
            Some(chosen) => {
                answer.advice = Advice::of(&chosen.pool);
                answer.is_second_choice = favourites.first().is_some_and(|first| first.pool != chosen.pool);
                answer.notes.extend(self.doubts(chosen, favourites.first()));
                answer.notes.extend(self.why_not_todays(chosen, answer.candidate(CandidateKind::Current)));
                answer.notes.extend(self.question.past_the_cap(&chosen.pool));
            }
            None => self.explain_failure(&fixed.pool, answer),
        }
        answer.candidates.push(fixed);
        answer
            .candidates
            .extend(recommended.map(|chosen| CandidatePool { name: CandidateKind::Recommended, ..chosen }));
    }

    fn judge(&self, name: CandidateKind, pool: &Pool) -> CandidatePool {
        CandidatePool::new(name, pool, &self.later.run(pool), self.none, self.question)
    }

    /// Those that met the objective in the earlier weeks.
    fn met(&self) -> impl Iterator<Item = &FittedPool> {
        self.fits.iter().filter(|fit| fit.tally.total.meets(self.question.objective))
    }

    /// The best pool of the earlier weeks and, should it fail, the next that had clearly fewer slow starts. Trying
    /// more would be fitting on the later weeks.
    fn favourites(&self) -> impl Iterator<Item = &FittedPool> {
        let first = self.met().next();
        let fewer = first.map_or(0.0, |first| first.tally.total.slow as f64 * SAFER);
        first.into_iter().chain(self.met().skip(1).find(|fit| fit.tally.total.slow as f64 <= fewer))
    }

    /// The fixed pools that met the objective in the earlier weeks, best first, and then larger ones up to the cap.
    fn fixed_ladder(&self) -> Vec<Pool> {
        let mut ladder: Vec<Pool> = self.met().map(|fit| fit.pool.clone()).filter(is_fixed).collect();
        let mut sizes: Vec<_> = ladder.iter().map(|pool| pool.placeholder).collect();
        sizes.sort_unstable();
        sizes.dedup();
        for count in counts_up_to(self.question.max_placeholders) {
            for &size in &sizes {
                if ladder.iter().all(|pool| pool.placeholder != size || pool.peak() < count) {
                    ladder.push(Pool::fixed(size, count));
                }
            }
        }
        ladder
    }

    /// The fixed pool that had the fewest slow starts in the earlier weeks.
    fn strongest(&self) -> Pool {
        let fixed = self.fits.iter().filter(|fit| is_fixed(&fit.pool));
        let strongest = fixed.min_by_key(|fit| (fit.tally.total.slow, fit.tally.total.node_time));
        strongest.map_or_else(Pool::none, |fit| fit.pool.clone())
    }

    fn alternatives(&self, fixed: &Pool) -> Vec<CandidatePool> {
        let others: Vec<usize> = counts_up_to(fixed.peak() + 2).filter(|&count| count != fixed.peak()).collect();
        let shown = others.iter().step_by(others.len().div_ceil(ALTERNATIVES).max(1));
        shown.map(|&count| self.judge(CandidateKind::Fixed, &Pool::fixed(fixed.placeholder, count))).collect()
    }

    /// What the reader must know before trusting the chosen pool's figures.
    fn doubts(&self, chosen: &CandidatePool, favourite: Option<&CandidatePool>) -> Vec<String> {
        let mut notes = Vec::new();
        if let Some(favourite) = favourite.filter(|favourite| favourite.pool != chosen.pool) {
            notes.push(format!(
                "The pool that suited the earlier weeks missed the objective in the later ones, with {} fast: demand \
                 may be changing. A more careful one is advised. It was picked with the later weeks in sight, so its \
                 figures flatter it. Run `size` again in a few weeks.",
                text::percent(favourite.share.unwrap_or_default(), 1)
            ));
        } else if !chosen.pool.is_none() && self.none.total.meets(self.question.objective) {
            let note =
                "Going without a pool met the objective in the later weeks too, but had no margin in the earlier ones.";
            notes.push(note.into());
        }
        if self.fits.iter().any(|fit| fit.pool == chosen.pool && !fit.is_safe) {
            notes.push(
                "This pool met the objective in the earlier weeks without a margin: a busy week will miss it.".into(),
            );
        }
        notes
    }

    /// Today's pool may look the better buy in the later weeks, which have no say.
    fn why_not_todays(&self, chosen: &CandidatePool, today: Option<&CandidatePool>) -> Option<String> {
        let today = today.filter(|today| today.meets_objective && today.node_hours < chosen.node_hours)?;
        let share = self.earlier.run(&today.pool).total.share()?;
        Some(format!(
            "Today's pool met the objective for less in the later weeks. The advice goes by the earlier ones, in which \
             it had {} fast.",
            text::percent(share, 1)
        ))
    }

    /// The reason is the first note.
    fn explain_failure(&self, strongest: &Pool, answer: &mut SizingAnswer) {
        let model = self.later.model;
        if model.times.warm_start > self.question.within {
            let warm = text::span(time::duration(model.times.warm_start));
            return answer.notes.insert(0, format!("Even a warm start takes {warm}, which is more than --within."));
        }
        let (trial, weeks) =
            if self.met().next().is_none() { (self.earlier, "earlier") } else { (self.later, "later") };
        let counts = trial.run(strongest).total;
        let most = self.fits.iter().map(|fit| fit.pool.peak()).fold(self.question.max_placeholders, usize::max);
        let limit = model.max_nodes.map(|most| format!(" The NodePool's limit allows {}.", text::count(most, "node")));
        let reason = format!(
            "With up to {}, the best pool still had {} of {} slow in the {weeks} weeks. --max-placeholders tries more.{}",
            text::count(most, "placeholder"),
            counts.slow,
            text::count(counts.starts, "start"),
            limit.unwrap_or_default()
        );
        answer.notes.insert(0, reason);
        answer.bursts = bursts::worst(trial, strongest);
    }
}

/// A plan's hours at a fixed pool's size: demand that outgrew the plan may well have kept to its hours.
fn raised_to(planned: &Pool, fixed: &Pool) -> Option<Pool> {
    let mut plan = planned.plan()?.clone();
    plan.windows.iter_mut().for_each(|window| window.placeholders = window.placeholders.max(fixed.peak()));
    plan.windows.dedup_by(|next, window| {
        let is_one = (window.when, window.to, window.placeholders) == (next.when, next.from, next.placeholders)
            && window.from < window.to
            && next.from < next.to;
        if is_one {
            window.to = next.to;
        }
        is_one
    });
    Some(Pool::planned(fixed.placeholder, plan))
}

fn is_fixed(pool: &Pool) -> bool {
    pool.plan().is_none() && !pool.is_none()
}
