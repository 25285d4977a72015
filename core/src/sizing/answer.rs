//! What `size` says, as `--json` prints it. `docs/size.md` describes each key.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::bursts::Burst;
use super::check::SelfCheck;
use super::dimensions::Dimensions;
use super::model::{Count, Pool};
use super::time::{self, Ms, Stretch};
use super::trial::Tally;
use crate::pool::plan::{Promise, Window};
use crate::slo::Interval;

/// The goal, and what the answer is worked out with.
#[derive(Clone, Debug)]
pub struct SizingQuestion {
    /// This share of starts, within this time.
    pub objective: f64,
    pub within: Ms,
    pub time_zone: TimeZone,
    /// The size that is preferred, and whether others may be advised.
    pub placeholder: Dimensions,
    pub may_resize: bool,
    /// The most that `pool apply` takes, and whether a larger pool may be advised all the same.
    pub max_placeholders: usize,
    pub may_pass_the_cap: bool,
    pub current: Option<Pool>,
    /// When today's pool took the place of another, if that is known.
    pub current_since: Option<Timestamp>,
    pub excluded: Vec<Stretch>,
    /// Of a node, for an hour.
    pub price: Option<f64>,
}

impl SizingQuestion {
    /// A note, if `pool apply` would refuse this pool.
    pub(super) fn past_the_cap(&self, pool: &Pool) -> Option<String> {
        let (cap, peak) = (self.max_placeholders, pool.peak());
        (peak > cap).then(|| format!("`pool apply` refuses more than {cap}: raise [pool] max_placeholders to {peak}."))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Advice {
    Plan,
    Fixed,
    None,
    TooLittleData,
    Unreachable,
}

impl Advice {
    pub(super) fn of(pool: &Pool) -> Self {
        match pool.count {
            Count::Fixed(0) => Self::None,
            Count::Fixed(_) => Self::Fixed,
            Count::Planned(_) | Count::Recorded(_) | Count::Proportional { .. } => Self::Plan,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct WorkshopPool {
    pub spaces: usize,
    /// Those of them that the team's quota admits.
    pub admitted: usize,
    pub space: Dimensions,
    pub over_ms: Ms,
    /// Other users' Spaces that are expected to be running.
    pub other_spaces: usize,
    pub placeholders: usize,
    pub lead_ms: Ms,
    pub todays_is_enough: bool,
    /// There is one even if today's pool is enough, so that a later plan keeps the workshop covered.
    #[serde(skip)]
    pub window: Window,
}

/// What a limit on a Space's time would change.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct StopAfter {
    pub limit_ms: Ms,
    pub stopped_sessions: usize,
    pub more_starts: usize,
    pub more_slow_starts: i64,
    pub node_hours_before: f64,
    pub node_hours_saved: f64,
    pub cost_saved: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SizingAnswer {
    pub schema: u32,
    pub sessions: usize,
    pub advice: Advice,
    pub objective: f64,
    pub within_ms: Ms,
    #[serde(with = "jiff::fmt::serde::tz::required")]
    pub time_zone: TimeZone,
    /// The weeks that shaped the advice.
    pub fitted: Option<Weeks>,
    /// The weeks that the candidates' figures are of.
    pub judged: Option<Weeks>,
    /// The first choice failed in the judged weeks, so they had a say in the advice.
    #[serde(rename = "second_choice")]
    pub is_second_choice: bool,
    pub candidates: Vec<CandidatePool>,
    /// Fixed pools of other sizes, over the same weeks.
    pub alternatives: Vec<CandidatePool>,
    /// Those that no pool absorbs.
    pub bursts: Vec<Burst>,
    pub workshop: Option<WorkshopPool>,
    pub stop_after: Option<StopAfter>,
    pub self_check: Option<SelfCheck>,
    /// From Monday at midnight. Null for an hour that was never watched.
    pub starts_by_hour_of_week: Vec<Option<f64>>,
    pub notes: Vec<String>,
}

impl SizingAnswer {
    pub fn candidate(&self, name: CandidateKind) -> Option<&CandidatePool> {
        self.candidates.iter().find(|candidate| candidate.name == name)
    }

    /// The pool that the answer is about: the one tried, or else the one advised.
    pub fn chosen(&self) -> Option<&CandidatePool> {
        self.candidate(CandidateKind::Tried).or_else(|| self.candidate(CandidateKind::Recommended))
    }

    /// From the judged weeks. They flatter a second choice, which therefore promises just the objective.
    ///
    /// A tried plan may have been edited, so its promise is renewed. The replay holds the weeks that shaped it, so its
    /// share can only fall.
    pub fn promise(&self) -> Option<Promise> {
        let chosen = self.chosen()?;
        let replayed = (chosen.share? * 1_000.0).floor() / 1_000.0;
        let share = match self.fitted {
            Some(_) if self.is_second_choice => self.objective,
            Some(_) => replayed,
            None => replayed.min(self.candidate(CandidateKind::Tried)?.pool.plan()?.promise?.share),
        };
        Some(Promise {
            share,
            within: time::duration(self.within_ms),
            node_hours_per_week: self.judged?.per_week(chosen.node_hours).round(),
            placeholder: chosen.placeholder.map(super::promised::requests),
        })
    }

    pub fn zone_name(&self) -> &str {
        self.time_zone.iana_name().unwrap_or("UTC")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Weeks {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Without what was not watched, or was excluded.
    pub counted_hours: f64,
}

impl Weeks {
    pub fn of(counted: &[Stretch]) -> Option<Self> {
        Some(Self {
            from: time::timestamp(counted.first()?.start),
            to: time::timestamp(counted.last()?.end),
            counted_hours: rounded(time::hours(time::total(counted))),
        })
    }

    pub fn per_week(&self, amount: f64) -> f64 {
        if self.counted_hours > 0.0 { amount / self.counted_hours * 168.0 } else { 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CandidateKind {
    None,
    Current,
    BestFixed,
    Recommended,
    Tried,
    Fixed,
}

#[derive(Clone, Debug, Serialize)]
pub struct CandidatePool {
    pub name: CandidateKind,
    #[serde(skip)]
    pub pool: Pool,
    /// Of a fixed pool.
    pub placeholders: Option<usize>,
    pub placeholder: Option<Dimensions>,
    /// As a plan file.
    pub plan: Option<String>,
    pub starts: usize,
    pub warm_starts: usize,
    pub share: Option<f64>,
    pub share_interval: Option<Interval>,
    pub meets_objective: bool,
    pub node_hours: f64,
    pub node_hours_interval: Option<Interval>,
    pub cost: Option<f64>,
    /// These four are against no pool.
    pub extra_node_hours: f64,
    pub extra_cost: Option<f64>,
    pub cold_starts_spared: i64,
    pub waiting_saved_hours: f64,
}

impl CandidatePool {
    pub fn new(name: CandidateKind, pool: &Pool, tally: &Tally, none: &Tally, question: &SizingQuestion) -> Self {
        let (counts, baseline) = (tally.total, none.total);
        let (hours, extra) = (time::hours(counts.node_time), time::hours(counts.node_time - baseline.node_time));
        let priced = |hours: f64| question.price.map(|price| (hours * price * 100.0).round() / 100.0);
        let round_both = |interval: Interval| Interval { low: rounded(interval.low), high: rounded(interval.high) };
        Self {
            name,
            pool: pool.clone(),
            placeholders: if let Count::Fixed(count) = pool.count { Some(count) } else { None },
            placeholder: Some(pool.placeholder).filter(|_| !pool.is_none()),
            plan: pool.plan().map(|plan| plan.to_toml()),
            starts: counts.starts,
            warm_starts: counts.warm,
            share: counts.share(),
            share_interval: tally.share_interval(),
            meets_objective: counts.meets(question.objective),
            node_hours: rounded(hours),
            node_hours_interval: tally.node_hours_interval().map(round_both),
            cost: priced(hours),
            extra_node_hours: rounded(extra),
            extra_cost: priced(extra),
            cold_starts_spared: counts.warm as i64 - baseline.warm as i64,
            waiting_saved_hours: rounded(time::hours(baseline.waited - counts.waited)),
        }
    }
}

pub(super) fn rounded(hours: f64) -> f64 {
    (hours * 10_000.0).round() / 10_000.0
}
