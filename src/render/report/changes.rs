//! What the report's figures say should be changed, the most pressing first.

use canary_core::slo::Report;
use canary_core::slo::cost::{CostReport, PoolCost};
use canary_core::slo::report::{SloStatus, Team};
use canary_core::text::{count, percent, quote};

use super::{cost, format, status};

/// More would not fit on one sheet.
const MOST_CHANGES: usize = 5;
/// Of all node-hours. Less is not worth a manager's attention.
const NOTABLE_SHARE: f64 = 0.15;
/// Shorter than this says too little about where the money goes.
const LEAST_HOURS: f64 = 24.0;

pub struct Suggestion {
    /// What to do, in a few words.
    pub action: String,
    pub reason: String,
}

pub fn all(report: &Report) -> Vec<Suggestion> {
    let of_cost = report.cost.iter().flat_map(|cost| of_cost(report, cost));
    let misses = [late_teams(report), missed_plans(report), missed_probes(report)];
    misses.into_iter().flatten().chain(of_cost).chain(thin_record(report)).take(MOST_CHANGES).collect()
}

fn suggest(action: impl Into<String>, reason: String) -> Option<Suggestion> {
    Some(Suggestion { action: action.into(), reason })
}

fn late_teams(report: &Report) -> Option<Suggestion> {
    let late = Vec::from_iter(status::teams_worst_first(report).into_iter().filter(|team| team.met == Some(false)));
    let cause = |team: &Team| team.promises.iter().find(|promise| promise.met == Some(false))?.cause;
    let worst = late.first()?;
    let team = quote(&worst.namespace);
    let (action, whose) = match late.len() {
        1 => (format!("Speed up the starts of {team}."), String::new()),
        teams => (format!("Speed up the starts of {teams} teams."), format!(" for {team}")),
    };
    let why = cause(worst).map_or(String::new(), |code| format!(" The main cause{whose} is {code}."));
    suggest(
        action,
        format!("More were late than the objective allows.{why} `spaces-canary explain --last` gives the fix."),
    )
}

fn missed_plans(report: &Report) -> Option<Suggestion> {
    let plan = report.plans.iter().find(|plan| plan.kept == Some(false))?;
    suggest(
        format!("Size {} again.", plan.pool.as_deref().map_or("the warm pool".into(), quote)),
        format!(
            "Its plan promised {}, and users got {}. Run `spaces-canary size`.",
            format::share_in(plan.promised_share?, plan.promised_within_ms),
            percent(plan.share_within?, 1)
        ),
    )
}

fn missed_probes(report: &Report) -> Option<Suggestion> {
    let worst = status::worst_first(report).into_iter().find(|slo| slo.met == Some(false))?;
    let cause = report.causes.iter().find(|cause| cause.subject == worst.subject);
    let why = cause.map_or(String::new(), |cause| format!(" The main cause is {}.", quote(&cause.code)));
    suggest(
        format!("Find out why the probe {} is slow.", quote(&worst.subject.probe)),
        format!(
            "{} were good, against an objective of {}.{why}",
            percent(worst.attainment?, 1),
            percent(worst.objective, 4)
        ),
    )
}

fn of_cost(report: &Report, cost: &CostReport) -> Vec<Suggestion> {
    let left_on: f64 = cost.long_running.iter().map(|space| space.node_hours).sum();
    let left_on = (left_on >= 1.0).then(|| {
        let amount = cost.long_running.iter().filter_map(|space| space.amount).reduce(|sum, amount| sum + amount);
        Suggestion {
            action: "Give the templates an idle shutdown.".into(),
            reason: format!(
                "{} ran through nights and alone kept nodes up for {} node-hours{}. `spaces-canary doctor` gives the patch.",
                count(cost.long_running.len(), "Space"),
                cost::hours(left_on),
                amount.map_or(String::new(), |amount| format!(", which cost {}", cost::money(amount)))
            ),
        }
    });
    let notable = |hours: f64| {
        let share = hours / cost.spent.total_node_hours;
        (share >= NOTABLE_SHARE && cost.watched_hours >= LEAST_HOURS).then(|| percent(share, 0))
    };
    let has_no_plan = |pool: &&PoolCost| {
        report.plans.iter().all(|plan| plan.pool.as_ref().is_some_and(|name| Some(name) != pool.pool.as_deref()))
    };
    let unplanned = notable(cost.pools.iter().filter(has_no_plan).map(|pool| pool.spent.node_hours.warm).sum())
        .and_then(|share| {
            let reason = format!(
                "{share} of the node-hours held only placeholders. `spaces-canary size` says which hours need them."
            );
            suggest("Keep the warm pool to a plan.", reason)
        });
    let empty = notable(cost.spent.node_hours.empty).and_then(|share| {
        let reason =
            format!("{share} of the node-hours held nothing. `spaces-canary doctor` checks the NodePool's settings.");
        suggest("Let Karpenter remove empty nodes sooner.", reason)
    });
    let unpriced = cost::unpriced(cost).and_then(|reason| suggest("Complete the prices.", reason));
    [left_on, unplanned, empty, unpriced].into_iter().flatten().collect()
}

fn thin_record(report: &Report) -> Option<Suggestion> {
    let statuses = report.slos.iter().map(|slo| slo.status).chain(report.teams.iter().filter_map(|team| team.status));
    statuses.into_iter().find(|status| matches!(status, SloStatus::LowCoverage | SloStatus::NoData))?;
    suggest(
        "Check that the canary runs.",
        "Too little was measured to judge every objective. Run `spaces-canary doctor`.".into(),
    )
}
