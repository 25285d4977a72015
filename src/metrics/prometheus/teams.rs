//! Real users by namespace.

use std::sync::{Mutex, PoisonError};

use canary_core::record::StartResult;
use canary_core::slo::recent_teams::RecentTeams;
use prometheus_client::registry::{Registry, Unit};

use super::{Counters, Gauges, Histograms, Label, LabelSet, add, histograms, label, only, start_label};

pub struct Teams {
    recent: Mutex<RecentTeams>,
    starts: Counters,
    latency: Histograms,
    over_budget: Counters,
    objective: Gauges,
}

impl Teams {
    pub fn register(registry: &mut Registry) -> Self {
        let latency = histograms();
        registry.register_with_unit("latency", "Time from the request to Available", Unit::Seconds, latency.clone());
        Self {
            recent: Mutex::default(),
            starts: add(registry, "starts", "Users' starts that could be judged, by whether they were in time"),
            latency,
            over_budget: add(registry, "over_budget", "Late starts while the team was at over twice its budget"),
            objective: add(registry, "objective_ratio", "The share of a team's starts that must be in time"),
        }
    }

    pub fn set_up(&mut self, teams: RecentTeams) {
        teams.names().for_each(|team| self.start_at_zero(team, teams.promises.usual.objective));
        self.recent = Mutex::new(teams);
    }

    fn start_at_zero(&self, team: &str, objective: Option<f64>) {
        drop(self.over_budget.get_or_create(&only(&team_label(team))));
        if let Some(objective) = objective {
            self.objective.get_or_create(&only(&team_label(team))).set(objective);
        }
        for resumed in [false, true] {
            drop(self.latency.get_or_create(&vec![team_label(team), start_label(resumed)]));
            for is_within in [true, false] {
                drop(self.starts.get_or_create(&judged(team, resumed, is_within)));
            }
        }
    }

    pub fn record(&self, result: &StartResult) {
        let mut recent = self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let start = recent.record(result);
        let team = start.team.as_str();
        self.start_at_zero(team, recent.promises.usual.objective);
        self.over_budget.get_or_create(&only(&team_label(team))).inc_by(start.is_over_budget.into());
        if let Some(is_within) = result.within_target {
            self.starts.get_or_create(&judged(team, result.resumed, is_within)).inc();
        }
        if let Some(ms) = result.firm_latency_ms() {
            self.latency.get_or_create(&vec![team_label(team), start_label(result.resumed)]).observe(ms / 1_000.0);
        }
    }
}

/// Not `namespace`, which Prometheus gives every series of a pod.
fn team_label(team: &str) -> Label {
    label("space_namespace", team)
}

fn judged(team: &str, resumed: bool, is_within: bool) -> LabelSet {
    vec![team_label(team), start_label(resumed), ("within_target", is_within.to_string())]
}
