//! The teams that get metrics of their own, as the config sets them.

use canary_core::slo::recent_teams::RecentTeams;

use crate::config::{Config, Scope};

pub fn recent(config: &Config) -> RecentTeams {
    RecentTeams::new(expected(config), config.users.max_teams, config.users.promises.clone(), config.pool.plans.clone())
}

/// The namespaces that are watched. Where all are, those that are probed.
pub fn expected(config: &Config) -> Vec<String> {
    let mut namespaces: Vec<String> = match &config.watch {
        Some(Scope::Namespaces(watched)) => watched.clone(),
        Some(Scope::AllNamespaces) | None => {
            config.probes.iter().filter_map(|probe| probe.space.namespace.clone()).collect()
        }
    };
    namespaces.sort();
    namespaces.dedup();
    namespaces
}
