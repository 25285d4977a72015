//! Finds the teams and the warm pool, and has `doctor` look at a probe for each kind of Space.

use canary_core::objects::PriorityClass;
use canary_core::pool::warm::PlaceholderRule;
use canary_core::seen::Unread;
use canary_core::survey::teams::{Catalogue, Choice};

use super::draft::Draft;
use crate::cluster::{Api, ApiError, read};
use crate::config::{Config, Probe, WarmPool};
use crate::survey;

/// With more probes than this, each would be read too seldom for the sake of templates that nobody uses.
const MANY_PROBES: usize = 12;

#[derive(Debug, thiserror::Error)]
pub enum InitError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot find the teams: {0}. Run `init` as someone who may, or start from config.example.toml")]
    Hidden(Unread),
}

/// Drafts probes like `model` for `teams`, or for all if none is named.
pub async fn draft(api: &Api, mut config: Config, model: &Probe, teams: &[String]) -> Result<Draft, InitError> {
    let catalogue = survey::catalogue(api).await?.map_err(InitError::Hidden)?;
    let mut teams: Vec<&str> = teams.iter().map(String::as_str).collect();
    if teams.is_empty() {
        teams.extend(catalogue.teams());
    }
    if teams.is_empty() {
        teams.push(api.default_namespace());
    }
    teams.sort_unstable();
    teams.dedup();

    config.warm_pool.rule = placeholder_rule(api, &config.warm_pool).await?;
    config.probes.clear();
    for choice in choices(&catalogue, &teams, model) {
        let probe = choice.probe(model, &config.probes);
        config.probes.push(probe);
    }
    let survey = Box::pin(survey::read(api, &config, async { None })).await?;
    Ok(Draft::of(&survey, &catalogue.queues))
}

fn choices(catalogue: &Catalogue, teams: &[&str], model: &Probe) -> Vec<Choice> {
    let all: Vec<Choice> = teams.iter().flat_map(|team| catalogue.choices(team, &model.space)).collect();
    if all.len() <= MANY_PROBES {
        return all;
    }
    teams.iter().flat_map(|team| catalogue.main_choices(team, &model.space)).collect()
}

/// The rule of the settings if it finds a pool, or else the first negative PriorityClass that does.
async fn placeholder_rule(api: &Api, settings: &WarmPool) -> Result<PlaceholderRule, ApiError> {
    let mut classes = read::all::<PriorityClass>(api).await?.unwrap_or_default();
    classes.retain(|class| class.value < 0);
    classes.sort_by_key(|class| class.value);
    let negative = classes.into_iter().map(|class| PlaceholderRule::PriorityClass(class.metadata.name));
    for rule in std::iter::once(settings.rule.clone()).chain(negative) {
        let trial = WarmPool { rule, ..settings.clone() };
        if read::warm_pools(api, &trial).await?.deployments.is_ok_and(|found| !found.is_empty()) {
            return Ok(trial.rule);
        }
    }
    Ok(settings.rule.clone())
}
