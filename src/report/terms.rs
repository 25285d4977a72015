//! The terms of a report, as the config sets them.

use canary_core::record::ms;
use canary_core::slo::facts::ProbeTarget;
use canary_core::slo::{ProbeTerms, ReportTerms};
use canary_core::startup::{Limits, Path};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::config::{Config, Probe};
use crate::metrics::teams;

/// For the default period.
pub fn terms_of(config: &Config, now: Timestamp) -> ReportTerms {
    let probes = if config.has_probe_tables { config.probes.as_slice() } else { &[] };
    // Where the config has only the default, the journal's own unsteered probe knows better.
    let promises = &config.users.promises;
    let target = promises.usual.good_within;
    let is_set =
        probes.iter().any(|probe| probe.is_primary) || target != Limits::default_for(Path::Coexist).good_within;
    ReportTerms {
        users_target_ms: (is_set || promises.usual.objective.is_some()).then(|| ms(target)),
        users_objective: promises.usual.objective,
        named_promises: promises.named.clone(),
        expected_teams: teams::expected(config),
        plans: config.pool.plans.clone(),
        prices: config.prices.clone(),
        zone: config.report.time_zone.clone().unwrap_or(TimeZone::UTC),
        probes: probes.iter().map(probe_terms).collect(),
        expected_clusters: config.cluster.iter().cloned().collect(),
        ..ReportTerms::new(now, config.report.min_coverage)
    }
}

fn probe_terms(probe: &Probe) -> ProbeTerms {
    ProbeTerms {
        name: probe.name.clone(),
        path: probe.steering.path(),
        resume: probe.resume,
        schedule: probe.schedule.clone(),
        limits: probe.limits,
        objective: probe.objective,
        space: probe
            .space
            .namespace
            .clone()
            .map(|namespace| ProbeTarget { namespace, template: probe.space.template.clone() }),
    }
}
