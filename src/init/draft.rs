//! Decides which probes a cluster gets, and when each runs.

use std::collections::BTreeSet;
use std::time::Duration;

use canary_core::objects::{LocalQueue, StorageClass};
use canary_core::pool::plan::PoolName;
use canary_core::pool::warm::PlaceholderRule;
use canary_core::survey::round::Round;
use canary_core::survey::{ProbedSpace, Survey};
use canary_core::text::{count, listed, span};

use super::place::Place;
use crate::config::Space;

pub struct Draft {
    pub cluster: String,
    pub probes: Vec<DraftProbe>,
    /// How often each probe runs.
    pub period: Duration,
    /// How long Karpenter keeps an empty node.
    pub quiet: Duration,
    /// A sentence for each warm pool.
    pub pools: Vec<String>,
    /// Some template asks for a GPU or another accelerator.
    pub has_gpu_template: bool,
    pub first_pool: Option<PoolName>,
    pub placeholders: PlaceholderRule,
    pub autoscaler_config_maps: BTreeSet<String>,
    /// For the canary's own volume: the default StorageClass, or else one that Spaces have, or else one of EBS.
    pub storage_class: Option<String>,
    /// For its own pods.
    pub place: Option<Place>,
}

pub struct DraftProbe {
    pub name: String,
    pub space: Space,
    /// Those of its team that it does not go through.
    pub other_queues: Vec<String>,
    pub schedule: String,
    pub period: Duration,
    pub standing: DraftedProbe,
}

pub enum DraftedProbe {
    /// With what it asks for.
    Runs(String),
    /// With the error that `doctor` would give.
    LeftOut(String),
}

impl Draft {
    pub fn of(survey: &Survey, queues: &[LocalQueue]) -> Self {
        let mut subjects: Vec<_> = survey.subjects.iter().map(|subject| (subject, survey.error_of(subject))).collect();
        subjects.sort_by_key(|(_, error)| error.is_some());
        let sound = || subjects.iter().filter(|(_, error)| error.is_none()).map(|(subject, _)| *subject);
        let quiet = sound().filter_map(|subject| survey.longest_empty_stay(subject)).max().unwrap_or_default();
        let life = sound().map(ProbedSpace::life).max().unwrap_or_default();
        let round = Round::of(sound().count(), life, quiet);
        let probes = subjects.iter().enumerate().map(|(nth, (subject, error))| {
            // Such a probe launches a node each time, and counts towards the daily cap.
            let preempts = survey.always_preempts(subject).unwrap_or_default();
            let queue = subject.queue().ok().flatten().map(String::from);
            let round = if preempts { round.seldom() } else { round };
            DraftProbe {
                other_queues: other_queues(queues, &subject.namespace, queue.as_deref()),
                name: subject.probe.name.clone(),
                space: Space { queue, ..subject.probe.space.clone() },
                schedule: round.schedule(nth),
                period: round.period(),
                standing: error
                    .clone()
                    .map_or_else(|| DraftedProbe::Runs(describe(subject, preempts)), DraftedProbe::LeftOut),
            }
        });
        let pools = || survey.deployments.iter().flatten();
        let scalers = survey.scalers.iter().flatten();
        let classes = survey.storage_classes.as_deref().unwrap_or_default();
        let of_spaces =
            sound().filter_map(|subject| subject.space().ok()?.storage.as_ref()?.storage_class_name.as_deref());
        let likely =
            [None].into_iter().chain(of_spaces.map(Some)).filter_map(|name| StorageClass::chosen(classes, name));
        let of_ebs = classes.iter().filter(|class| class.provisioner.starts_with("ebs.csi."));
        let class = likely.chain(of_ebs).find(|class| class.provisioner != "kubernetes.io/no-provisioner");
        Self {
            place: Place::choose(survey),
            storage_class: class.map(|class| class.metadata.name.clone()),
            cluster: survey.config.cluster.clone().unwrap_or_default(),
            probes: probes.collect(),
            period: round.period(),
            quiet,
            pools: pools()
                .map(|pool| {
                    let size = count(pool.wanted(), "placeholder");
                    let scaled = if survey.scaler_of(pool).is_some() { ", set by an autoscaler" } else { "" };
                    format!("Found the warm pool {}, of {size}{scaled}.", PoolName::of(pool))
                })
                .collect(),
            has_gpu_template: survey.subjects.iter().any(|subject| subject.need().is_ok_and(|it| it.has_accelerator())),
            first_pool: pools().next().map(PoolName::of),
            placeholders: survey.config.warm_pool.rule.clone(),
            autoscaler_config_maps: scalers.map(|scaler| scaler.autoscaler.config_map.clone()).collect(),
        }
    }

    pub fn running(&self) -> impl Iterator<Item = &DraftProbe> {
        self.probes.iter().filter(|probe| matches!(probe.standing, DraftedProbe::Runs(_)))
    }

    /// With those that no probe can run for: their users' starts can be watched all the same.
    pub fn teams(&self) -> BTreeSet<&str> {
        self.probes.iter().filter_map(|probe| probe.space.namespace.as_deref()).collect()
    }

    pub fn summary(&self) -> String {
        let probed: BTreeSet<&str> = self.running().filter_map(|probe| probe.space.namespace.as_deref()).collect();
        format!(
            "{} for {} ({}), in a round every {}",
            count(self.running().count(), "probe"),
            count(probed.len(), "team"),
            listed(probed),
            span(self.period)
        )
    }
}

fn other_queues(queues: &[LocalQueue], team: &str, chosen: Option<&str>) -> Vec<String> {
    let own = queues.iter().map(|queue| &queue.metadata).filter(|queue| queue.namespace == team);
    own.map(|queue| queue.name.clone()).filter(|name| Some(name.as_str()) != chosen).collect()
}

fn describe(subject: &ProbedSpace, preempts: bool) -> String {
    let size = subject.need().map(|need| format!(" ({need})")).unwrap_or_default();
    let cost = match preempts {
        true => " It has no room beside a placeholder, so each run launches a node, and it runs seldom.",
        false => "",
    };
    format!("Times {}{size} in {}.{cost}", subject.title(), subject.namespace)
}
