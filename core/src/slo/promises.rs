//! Users' starts under each promise, against its own objective.

use serde::Serialize;

use super::ReportTerms;
use super::facts::{PromiseFacts, UserCounts};
use super::report::SloStatus;
use super::tally::Interval;
use crate::startup::Code;

/// Of a cluster, or of one team.
#[derive(Debug, Serialize)]
pub struct PromiseRow {
    pub cluster: Option<String>,
    /// `None` for the usual promise.
    pub name: Option<String>,
    pub target_ms: Option<f64>,
    pub objective: Option<f64>,
    /// `None` without an objective.
    pub status: Option<SloStatus>,
    pub met: Option<bool>,
    pub interval: Option<Interval>,
    pub budget_left: Option<f64>,
    #[serde(flatten)]
    pub counts: UserCounts,
    /// The commonest among the starts that missed it.
    pub cause: Option<Code>,
}

impl PromiseRow {
    pub(super) fn new(
        cluster: Option<String>,
        (name, facts): (Option<String>, PromiseFacts),
        is_covered: bool,
        terms: &ReportTerms,
    ) -> Self {
        let configured = terms.named_promise(name.as_deref());
        let (within, objective) = (facts.counts.within, configured.map_or(terms.users_objective, |it| it.objective));
        let status = objective.map(|objective| SloStatus::of(within, objective, is_covered));
        Self {
            cluster,
            name,
            target_ms: facts.target_ms.or(configured.map(|promise| crate::record::ms(promise.good_within))),
            objective,
            status,
            met: status.and_then(SloStatus::met),
            interval: within.interval(),
            budget_left: objective.and_then(|objective| within.budget_left(objective)),
            counts: facts.counts,
            cause: facts.cause,
        }
    }
}
