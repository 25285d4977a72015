//! What the metrics need to know of teams as starts come in: which have series of their own, and who is over budget.
//!
//! An alarm can neither list the teams nor count starts in place of time, so a running canary decides this for it.

use std::collections::{BTreeMap, VecDeque};

use super::GoodCount;
use crate::pool::plan::Plan;
use crate::record::StartResult;
use crate::startup::Promises;

/// Stands for every namespace beyond the bound. No namespace can have this name.
pub const OTHER_TEAMS: &str = "_other";
/// Enough that a team which keeps its objective is seldom at twice its budget by chance.
const RECENT_STARTS: usize = 50;
const LEAST_LATE: usize = 5;

#[derive(Debug, Default)]
pub struct RecentTeams {
    max_teams: usize,
    pub promises: Promises,
    plans: Vec<Plan>,
    named: BTreeMap<String, RecentStarts>,
    others: RecentStarts,
}

/// By promise: whether each start kept it, newest first.
type RecentStarts = BTreeMap<Option<String>, VecDeque<bool>>;

#[derive(Clone, Debug, PartialEq, serde::Deserialize, serde::Serialize)]
pub struct TeamStart {
    /// The namespace, or [`OTHER_TEAMS`].
    pub team: String,
    /// It was late, as were more of the team's recent starts under its promise than twice what the objective allows.
    pub is_over_budget: bool,
}

impl RecentTeams {
    /// The `expected` namespaces take the first places, and others the rest in the order of their first starts.
    pub fn new(expected: Vec<String>, max_teams: usize, promises: Promises, plans: Vec<Plan>) -> Self {
        let named = expected.into_iter().take(max_teams).map(|namespace| (namespace, RecentStarts::new())).collect();
        Self { max_teams, promises, plans, named, others: RecentStarts::new() }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.named.keys().map(String::as_str)
    }

    pub fn record(&mut self, result: &StartResult) -> TeamStart {
        let has_a_place =
            |namespace: &&String| self.named.contains_key(*namespace) || self.named.len() < self.max_teams;
        let (team, recent) = match result.space.as_ref().map(|space| &space.namespace).filter(has_a_place) {
            Some(namespace) => (namespace.clone(), self.named.entry(namespace.clone()).or_default()),
            None => (OTHER_TEAMS.to_owned(), &mut self.others),
        };
        // A start is meant to be slow then, unless a pool with no plan serves it. The report still counts it.
        let plans = Vec::from_iter(self.plans.iter().filter(|plan| plan.may_be_for(result.pool)));
        let is_planned_off = !plans.is_empty()
            && plans.iter().all(|plan| plan.wanted_at(result.started_at) == 0)
            && result.warm_nodes.unwrap_or(0) == 0;
        let Some(is_within) = result.within_target.filter(|_| !is_planned_off) else {
            return TeamStart { team, is_over_budget: false };
        };
        let promise = self.promises.called(result.promise.as_deref());
        let recent = recent.entry(promise.name.clone()).or_default();
        recent.push_front(is_within);
        recent.truncate(RECENT_STARTS);
        let late = recent.iter().filter(|is_within| !**is_within).count();
        TeamStart { team, is_over_budget: !is_within && promise.objective.is_some_and(|share| late >= too_many(share)) }
    }
}

fn too_many(objective: f64) -> usize {
    let budget = GoodCount { good: 0, total: RECENT_STARTS as u64 }.budget(objective);
    ((2.0 * budget) as usize + 1).clamp(LEAST_LATE, RECENT_STARTS)
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    fn start(namespace: &str, is_within: bool) -> StartResult {
        from_json(json!({
            "schema": 1, "id": "a", "started_at": "2027-01-04T08:00:00Z", "verdict": "healthy", "origin": "user",
            "within_target": is_within, "space": {"namespace": namespace, "name": "notebook"},
        }))
    }

    #[test]
    fn the_expected_teams_keep_their_places_and_those_beyond_the_bound_share_one() {
        let mut teams = RecentTeams::new(vec!["late-riser".into()], 2, Promises::default(), Vec::new());
        let names = ["a", "b", "late-riser", "a"].map(|namespace| teams.record(&start(namespace, true)).team);
        assert_eq!(names, ["a", OTHER_TEAMS, "late-riser", "a"]);
    }

    #[test]
    fn each_promise_has_a_budget_of_its_own_and_only_its_own_pools_plan_excuses_a_start() {
        let config = "[watch]\nobjective = 0.99\n[[watch.promise]]\nname = 'gpu'\ngpu = true\nobjective = 0.9";
        let promises = crate::config::Config::of_text(config).unwrap().users.promises;
        let plan = |pool: &str, size| Plan { pool: pool.parse().ok(), ..Plan::fixed(TimeZone::UTC, size) };
        let mut teams = RecentTeams::new(Vec::new(), 20, promises, vec![plan("warm/cpu", 2), plan("warm/night", 0)]);
        let mut late_until_over = |promise: Option<&str>, pool| {
            let late =
                StartResult { promise: promise.map(Into::into), pool: from_json(json!(pool)), ..start("a", false) };
            (1..=50).find(|_| teams.record(&late).is_over_budget)
        };
        assert_eq!(late_until_over(Some("gpu"), "warm/gpu"), Some(11));
        assert_eq!(late_until_over(None, "warm/night"), None);
        assert_eq!(late_until_over(None, "warm/cpu"), Some(5));
    }

    /// How many late starts it takes, while a busier team has none.
    fn late_starts_until_over_budget(objective: Option<f64>, plans: Vec<Plan>) -> Option<usize> {
        let mut teams = RecentTeams::new(Vec::new(), 20, Promises::with_objective(objective), plans);
        (1..=100).find(|_| {
            assert!((0..20).all(|_| !teams.record(&start("busy", true)).is_over_budget));
            teams.record(&start("slow", false)).is_over_budget
        })
    }

    #[test]
    fn a_team_is_over_budget_at_twice_what_its_objective_allows_however_the_others_do() {
        let objectives = [None, Some(1.0), Some(0.99), Some(0.95), Some(0.9), Some(0.3)];
        let late = objectives.map(|objective| late_starts_until_over_budget(objective, Vec::new()));
        assert_eq!(late, [None, Some(5), Some(5), Some(6), Some(11), Some(50)]);
    }

    #[test]
    fn starts_in_a_plans_hours_at_zero_spend_nothing() {
        let late = |size| late_starts_until_over_budget(Some(0.99), vec![Plan::fixed(TimeZone::UTC, size)]);
        assert_eq!([late(0), late(1)], [None, Some(5)]);
    }

    #[test]
    fn a_plans_zero_does_not_excuse_a_start_that_had_warm_nodes() {
        let mut teams =
            RecentTeams::new(Vec::new(), 20, Promises::with_objective(Some(0.99)), vec![Plan::fixed(TimeZone::UTC, 0)]);
        let on_another_pool = StartResult { warm_nodes: Some(2), ..start("gpu", false) };
        assert!((0..5).any(|_| teams.record(&on_another_pool).is_over_budget));
    }

    #[test]
    fn late_starts_are_forgotten_after_fifty_more() {
        let mut teams = RecentTeams::new(Vec::new(), 20, Promises::with_objective(Some(0.99)), Vec::new());
        assert!((0..1_000).all(|n| !teams.record(&start("a", n % 13 != 0)).is_over_budget));
    }
}
