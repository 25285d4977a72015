//! The teams of a cluster, and the kinds of Space that each can start.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::config::{Config, ConfigError, Probe, Space};
use crate::objects::{LocalQueue, Namespace, PRIORITY_LABEL, QUEUE_LABEL, Workspace, WorkspaceTemplate};

const DEFAULT_TEMPLATE: &str = "workspace.jupyter.org/default-template";
/// The chart names a CronJob after each probe.
const LONGEST_NAME: usize = 32;

/// What shows a cluster's teams.
#[derive(Default)]
pub struct Catalogue {
    pub namespaces: Vec<Namespace>,
    pub queues: Vec<LocalQueue>,
    pub templates: Vec<WorkspaceTemplate>,
    pub spaces: Vec<Workspace>,
}

/// A template as one team uses it.
pub struct Choice {
    pub space: Space,
    /// How many of the team's Spaces have it.
    pub users: usize,
}

/// Which teams the probes watch.
pub struct TeamCoverage {
    pub watched: Vec<String>,
    pub unwatched: Vec<String>,
}

impl Catalogue {
    /// A team is a namespace under Task Governance, or with a queue or a Space.
    pub fn teams(&self) -> BTreeSet<&str> {
        let governed = self.namespaces.iter().filter(|found| found.is_governed() && !found.metadata.is_deleting());
        let governed = governed.map(|namespace| &namespace.metadata.name);
        let queued = self.queues.iter().map(|queue| &queue.metadata.namespace);
        let used = self.spaces.iter().map(|space| &space.metadata.namespace);
        governed.chain(queued).chain(used).map(String::as_str).collect()
    }

    /// The team's own templates and the shared ones, the likeliest first. Never empty.
    ///
    /// What `given` sets holds for all of them, and its template is then the only one.
    pub fn choices(&self, team: &str, given: &Space) -> Vec<Choice> {
        let teams = self.teams();
        let is_offered = |template: &&WorkspaceTemplate| {
            let (home, name) = (template.metadata.namespace.as_str(), &template.metadata.name);
            (home == team || !teams.contains(home)) && given.template.as_ref().is_none_or(|given| given == name)
        };
        let mut offered: Vec<_> =
            self.templates.iter().filter(is_offered).map(|found| (found, self.users(team, found))).collect();
        offered.sort_by_key(|(template, users)| {
            let (meta, size) = (&template.metadata, template.spec.default_resources.effective());
            let has_accelerator = size.0.keys().any(|name| name.contains('/'));
            (
                Reverse(users.len()),
                meta.namespace != team,
                meta.label(DEFAULT_TEMPLATE) != Some("true"),
                has_accelerator,
            )
        });
        let in_team = Space { namespace: Some(team.into()), ..given.clone() };
        if offered.is_empty() {
            return vec![Choice { space: in_team, users: 0 }];
        }
        let choice = |(template, users): (&WorkspaceTemplate, Vec<&Workspace>)| {
            let space = Space {
                template: Some(template.metadata.name.clone()),
                template_namespace: Some(template.metadata.namespace.clone()),
                queue: self.queue(team, template, &users),
                priority_class: given.priority_class.clone().or_else(|| commonest(&users, PRIORITY_LABEL)),
                ..in_team.clone()
            };
            Choice { space, users: users.len() }
        };
        offered.into_iter().map(choice).collect()
    }

    /// Those that the team uses, or else the likeliest.
    pub fn main_choices(&self, team: &str, given: &Space) -> Vec<Choice> {
        let choices = self.choices(team, given).into_iter().enumerate();
        choices.filter(|(place, choice)| *place == 0 || choice.users > 0).map(|(_, choice)| choice).collect()
    }

    fn users(&self, team: &str, template: &WorkspaceTemplate) -> Vec<&Workspace> {
        let uses = |space: &&Workspace| {
            let named = space.spec.template_ref.as_ref().filter(|named| named.name == template.metadata.name);
            named.is_some_and(|named| named.namespace.as_ref().is_none_or(|home| *home == template.metadata.namespace))
        };
        self.spaces.iter().filter(|space| space.metadata.namespace == team).filter(uses).collect()
    }

    /// `None` where a probe finds its queue unaided, or needs none.
    fn queue(&self, team: &str, template: &WorkspaceTemplate, users: &[&Workspace]) -> Option<String> {
        let mut own: Vec<_> = self.queues.iter().filter(|queue| queue.metadata.namespace == team).collect();
        own.sort_by_key(|queue| queue.status.conditions.failing("Active").is_some());
        let own: Vec<&String> = own.into_iter().map(|queue| &queue.metadata.name).collect();
        let is_found_unaided = own.contains(&&format!("{team}-localqueue"))
            || template.spec.base_labels.iter().any(|label| label.key == QUEUE_LABEL);
        // Elsewhere Kueue may not look, and a queue label would hold the pod for good.
        let is_governed = self.namespaces.iter().any(|found| found.metadata.name == team && found.is_governed());
        let first = own.first().filter(|_| is_governed && !is_found_unaided).map(ToString::to_string);
        commonest(users, QUEUE_LABEL).filter(|queue| own.contains(&queue)).or(first)
    }

    /// Whether the probes are only a default, which gives way to one for each team.
    pub fn replaces_probes(&self, config: &Config) -> bool {
        let is_made_up = |probe: &Probe| !config.has_probe_tables && probe.space.namespace.is_none();
        !self.teams().is_empty() && config.probes.iter().all(is_made_up)
    }

    /// Adds a probe like `model` for each team that has none, so that the checks look at it too.
    pub fn cover(&self, config: &mut Config, model: &Probe, context_default: &str) -> TeamCoverage {
        if self.replaces_probes(config) {
            config.probes.clear();
        }
        let probed = config.probed_namespaces(context_default);
        let (watched, unwatched): (Vec<String>, Vec<String>) =
            self.teams().into_iter().map(String::from).partition(|team| probed.contains(team.as_str()));
        for choice in unwatched.iter().flat_map(|team| self.main_choices(team, &model.space)) {
            let probe = choice.probe(model, &config.probes);
            config.probes.push(probe);
        }
        TeamCoverage { watched, unwatched }
    }
}

impl Choice {
    /// A probe like `model`, with a name that none of `others` has.
    pub fn probe(&self, model: &Probe, others: &[Probe]) -> Probe {
        let team = self.space.namespace_or("").trim_start_matches("hyperpod-ns-");
        let whole = format!("{team}-{}", self.space.template.as_deref().unwrap_or_default()).replace('.', "-");
        let with = |suffix: String| {
            let kept: String = whole.chars().take(LONGEST_NAME - suffix.len()).collect();
            format!("{}{suffix}", kept.trim_matches('-'))
        };
        let mut names = std::iter::once(String::new()).chain((2..).map(|n| format!("-{n}"))).map(with);
        let name = names.find(|name| others.iter().all(|other| other.name != *name)).unwrap_or_default();
        Probe { name, space: self.space.clone(), is_primary: false, ..model.clone() }
    }
}

/// A coexist probe with the default limits, and with those settings of `config` that can hold for any team.
pub fn model_probe(config: &Config, template: Option<String>) -> Result<Probe, ConfigError> {
    let first = config.probes.first().map(|probe| probe.space.clone());
    let Space { priority_class, storage_class, labels, .. } = first.unwrap_or_default();
    let space = Space { template, priority_class, storage_class, labels, ..Space::default() };
    Ok(Probe { space, ..Config::of_text("")?.probes.remove(0) })
}

fn commonest(spaces: &[&Workspace], label: &str) -> Option<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for value in spaces.iter().filter_map(|space| space.metadata.label(label)) {
        *counts.entry(value).or_default() += 1;
    }
    counts.into_iter().min_by_key(|(_, count)| Reverse(*count)).map(|(value, _)| value.into())
}
