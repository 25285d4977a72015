//! One pod's history.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Moment, by};
use crate::objects::{ContainerStatus, Labels, Pod, Terminated, Waiting};

/// A pod that flaps for longer than this tells us nothing new.
const MAX_RUN_CHANGES: usize = 1_000;

/// How far a bound pod's containers have got. This can go backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunState {
    Waiting,
    PullFailing,
    Running,
    Ready,
}

/// How a container failed.
#[derive(Clone, Debug)]
pub enum Crash {
    /// It never ran, so it has no log.
    CannotStart {
        container: String,
        why: Waiting,
    },
    Restarted {
        container: String,
        exit: Option<Terminated>,
    },
}

#[derive(Clone, Debug)]
pub struct PodHistory {
    pub latest: Arc<Pod>,
    pub seen: Moment,
    pub last_seen: Duration,
    pub was_gated: bool,
    /// Its node selector before Kueue added to it.
    pub gated_selector: Option<Labels>,
    pub ungated: Option<Moment>,
    pub unschedulable: Option<Moment>,
    /// The scheduler's latest words on why.
    pub refusal: Option<String>,
    /// Its first, from before any node came for the pod.
    pub first_refusal: Option<String>,
    /// The scheduler passed over a node for no other reason than where the pod's volume is.
    pub volume_conflict: bool,
    /// When the scheduler, having found no room, named a node: a hint of preemption, and no proof.
    pub nominated: Option<Moment>,
    pub bound: Option<Moment>,
    pub gone: Option<Moment>,
    pub runs: Vec<(Moment, RunState)>,
    pub pull_failure: Option<(Moment, String)>,
    pub crash: Option<(Moment, Crash)>,
    /// When each init container was first seen to have begun, and to have ended.
    pub inits: BTreeMap<String, (Moment, Option<Moment>)>,
}

impl PodHistory {
    pub fn new(pod: &Arc<Pod>, now: Moment) -> Self {
        Self {
            latest: pod.clone(),
            seen: now,
            last_seen: now.at,
            was_gated: false,
            gated_selector: None,
            ungated: None,
            unschedulable: None,
            refusal: None,
            first_refusal: None,
            volume_conflict: false,
            nominated: None,
            bound: None,
            gone: None,
            runs: Vec::new(),
            pull_failure: None,
            crash: None,
            inits: BTreeMap::new(),
        }
    }

    pub fn observe(&mut self, pod: &Arc<Pod>, deleted: bool, now: Moment) {
        self.seen = self.seen.min(now);
        self.last_seen = self.last_seen.max(now.at);
        if pod.is_gated_by_kueue() {
            self.was_gated = true;
            self.gated_selector.get_or_insert_with(|| pod.spec.node_selector.clone());
        } else {
            now.mark(&mut self.ungated);
        }
        if let Some(condition) = pod.unschedulable() {
            now.mark(&mut self.unschedulable);
            self.refusal = Some(condition.message.clone());
            self.first_refusal.get_or_insert_with(|| condition.message.clone());
            self.volume_conflict |= names_volume_conflict(&condition.message);
            if pod.status.nominated_node_name.as_ref().is_some_and(|node| !node.is_empty()) {
                now.mark(&mut self.nominated);
            }
        }
        if pod.node().is_some() {
            now.mark(&mut self.bound);
        }
        if deleted || pod.metadata.is_deleting() || pod.is_finished() {
            now.mark(&mut self.gone);
        }
        // A pod never unbinds, so such a copy is stale whatever its version says.
        if pod.metadata.is_older_than(&self.latest.metadata) || (pod.node().is_none() && self.node().is_some()) {
            return;
        }
        self.latest = pod.clone();
        if self.gone.is_none() {
            self.observe_containers(pod, now);
        }
    }

    fn observe_containers(&mut self, pod: &Pod, now: Moment) {
        let pull_failure = pod.container_statuses().find_map(pull_failure);
        let mains = &pod.status.container_statuses;
        let run = match () {
            () if pod.is_ready() => RunState::Ready,
            () if pull_failure.is_some() => RunState::PullFailing,
            () if !mains.is_empty() && mains.iter().all(|status| status.state.running.is_some()) => RunState::Running,
            () => RunState::Waiting,
        };
        let before = self.runs.last().map_or(RunState::Waiting, |(_, run)| *run);
        if run != before && (self.runs.len() < MAX_RUN_CHANGES || run == RunState::Ready && before != RunState::Ready) {
            self.runs.push((now, run));
        }
        for status in &pod.status.init_container_statuses {
            let has_ended = status.state.terminated.is_some();
            if has_ended || status.state.running.is_some() {
                let (_, ended) = self.inits.entry(status.name.clone()).or_insert((now, None));
                *ended = ended.or(has_ended.then_some(now));
            }
        }
        if self.pull_failure.is_none() {
            self.pull_failure = pull_failure.map(|why| (now, why));
        }
        if self.crash.is_none() {
            self.crash = pod.container_statuses().find_map(crash).map(|why| (now, why));
        }
    }

    pub fn uid(&self) -> &str {
        &self.latest.metadata.uid
    }

    pub fn node(&self) -> Option<&str> {
        self.latest.node()
    }

    pub fn is_live_at(&self, t: Duration) -> bool {
        self.seen.at <= t && !by(self.gone, t)
    }

    pub fn run_at(&self, t: Duration) -> RunState {
        self.runs.iter().rfind(|(since, _)| since.at <= t).map_or(RunState::Waiting, |(_, run)| *run)
    }

    pub fn first_ran(&self) -> Option<Moment> {
        self.runs.iter().find(|(_, run)| *run >= RunState::Running).map(|(since, _)| *since)
    }

    /// Every moment at which its phase may have changed.
    pub fn moments(&self) -> impl Iterator<Item = Moment> {
        let ungated = self.ungated.filter(|_| self.was_gated);
        let milestones = [Some(self.seen), ungated, self.unschedulable, self.bound, self.gone];
        milestones.into_iter().flatten().chain(self.runs.iter().map(|(since, _)| *since))
    }
}

fn pull_failure(status: &ContainerStatus) -> Option<String> {
    let waiting = status.state.waiting.as_ref()?;
    let reasons = ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable"];
    reasons.contains(&waiting.reason.as_str()).then(|| format!("{}: {}", waiting.reason, waiting.message))
}

fn crash(status: &ContainerStatus) -> Option<Crash> {
    let (container, waiting) = (status.name.clone(), status.state.waiting.as_ref());
    let reasons = ["CreateContainerConfigError", "CreateContainerError", "RunContainerError"];
    if let Some(why) = waiting.filter(|waiting| reasons.contains(&waiting.reason.as_str())) {
        return Some(Crash::CannotStart { container, why: why.clone() });
    }
    let exit = status.last_state.terminated.as_ref().or(status.state.terminated.as_ref());
    let is_restarted = status.restart_count > 0
        || waiting.is_some_and(|waiting| waiting.reason == "CrashLoopBackOff")
        || exit.is_some_and(|exit| exit.reason == "OOMKilled");
    is_restarted.then(|| Crash::Restarted { container, exit: exit.cloned() })
}

/// The scheduler gives each node's first objection, and asks about volumes after labels, taints and room.
/// So a node that is counted under one of these would otherwise have taken the pod.
pub fn names_volume_conflict(refusal: &str) -> bool {
    ["PersistentVolume's node affinity", "volume node affinity conflict", "no available volume zone"]
        .iter()
        .any(|sign| refusal.contains(sign))
}
