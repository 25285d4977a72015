//! The analysis of a start: everything that the evidence so far supports.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::causes::CauseContext;
use super::evidence::Moment;
use super::lag::API_PRECISION;
use super::phase::PodView;
use super::provisioning::LaunchOutcome;
use super::verdict::{VerdictInput, judge};
use super::{Cause, Ending, Feed, Launch, Limits, Opening, Origin, Path, Phase, Start, Stop, Timing, Verdict};
use crate::objects::{CAPACITY_TYPE, HOSTNAME, INSTANCE_TYPE, ZONE};
use crate::text;

#[derive(Clone, Debug)]
pub struct Analysis {
    pub ending: Ending,
    pub verdict: Verdict,
    pub good: Option<bool>,
    pub path: Path,
    pub limits: Limits,
    pub elapsed: Duration,
    pub latency: Option<Duration>,
    /// Of a Space that is Available and is to be opened.
    pub opening: Option<Opening>,
    pub uncertainty: Duration,
    pub phases: Vec<(Phase, Duration)>,
    /// The phase at the end, and for how long it had lasted.
    pub phase: (Phase, Duration),
    pub causes: Vec<Cause>,
    pub launches: Vec<Launch>,
    pub node: Option<NodeFacts>,
    pub warm_nodes: Option<usize>,
    /// It is on, or waits for, a node that was not ready at the request.
    pub needed_node: bool,
    /// It evicted a pod or had a node launched, as far as we know.
    pub disturbed: bool,
    /// Evidence that is normally there by now has not arrived.
    pub awaits_evidence: bool,
    /// For how long we have been refused sight of the Workspace.
    pub denied_for: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct NodeFacts {
    pub name: String,
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub capacity_type: Option<String>,
}

impl Start {
    /// The analysis of a start that is still being observed.
    pub fn analysis_so_far(&self, now: Timestamp) -> Analysis {
        self.analysis(self.offset(now), Ending::StillStarting)
    }

    /// The analysis once the observer has stopped, at `now`.
    pub fn final_analysis(&self, now: Timestamp) -> Analysis {
        self.analysis(self.offset(now), Ending::TimedOut)
    }

    fn analysis(&self, now: Duration, otherwise: Ending) -> Analysis {
        let (mut ending, end) = self.ending(now, otherwise);
        let views: Vec<PodView> = self.pods(end.at).into_iter().map(|history| self.view(history, end.at)).collect();
        let timeline = self.timeline(&views, end.at);
        // If the last pod that we saw was gone by then, the one that came up is one that we missed.
        let last = views
            .last()
            .filter(|pod| ending != Ending::Available || pod.history.gone.is_none_or(|gone| gone.at >= end.earliest));
        let path = last.map_or(Path::Unknown, |pod| self.path_of(pod.history));
        let needed_node =
            path == Path::Cold || (!path.is_warm() && views.iter().any(|pod| pod.provisioning.waiting.is_some()));
        let warm_paths =
            last.filter(|_| path == Path::Unknown && !needed_node).and_then(|pod| self.slowest_warm_path(pod));
        let limits = self.limits(path, warm_paths, needed_node, ending);
        let warm_nodes = self.warm_nodes(&views);

        let is_late = end.at > limits.0.good_within.min(self.terms.promise().unwrap_or(Duration::MAX));
        let context = CauseContext {
            start: self,
            pods: &views,
            timeline: &timeline,
            end: end.at,
            ending,
            path,
            found_room: path.is_warm() || warm_paths.is_some(),
            is_late,
            is_late_for_its_path: end.at > limits.0.good_within,
            warm_nodes,
        };
        let mut causes = context.causes();
        let (opening, cannot_open) = (self.terms.opens && ending == Ending::Available)
            .then(|| self.opening(end.at, limits.1.deadline, now, otherwise == Ending::TimedOut))
            .unzip();
        let after_harm = causes.iter().take_while(|cause| cause.code == super::Code::EvictedUser).count();
        causes.splice(after_harm..after_harm, cannot_open.flatten());
        if matches!(ending, Ending::TimedOut | Ending::StillStarting) && context.is_hopeless() {
            ending = Ending::StoppedEarly;
        }

        let tried = views.iter().flat_map(|pod| pod.provisioning.launches.iter().cloned());
        let mut launches: Vec<Launch> = Vec::new();
        for launch in tried {
            if !launches.iter().any(|known| known.node_claim == launch.node_claim) {
                launches.push(launch);
            }
        }
        let timeouts = launches
            .iter()
            .filter(|launch| matches!(launch.outcome, LaunchOutcome::NeverLaunched | LaunchOutcome::NeverRegistered))
            .count();
        let evicted =
            views.iter().any(|pod| pod.history.nominated.is_some() || !self.preemptions_for(pod.history).is_empty());
        let disturbed = evicted
            || path == Path::Cold
            || launches
                .iter()
                .any(|launch| !matches!(launch.outcome, LaunchOutcome::NoCapacity | LaunchOutcome::QuotaExceeded));
        let blemished = timeouts > 1
            || causes.iter().any(|cause| cause.code.degrades())
            || self.terms.intended.is_some_and(|(intended, _)| path.is_slower_than(intended));

        let slack = if self.terms.timing == Timing::Api { API_PRECISION } else { Duration::ZERO };
        let bounds = (end.earliest.saturating_sub(slack), end.at + slack);
        let (judged_as, bounds) = match opening {
            None => (ending, bounds),
            Some(Opening::Opened(at)) => (ending, (at, at)),
            Some(Opening::Failed) => (Ending::TimedOut, bounds),
            Some(Opening::Waiting) => (Ending::StillStarting, bounds),
            Some(Opening::NotTried(_)) => (ending, (bounds.0, Duration::MAX)),
        };
        let (verdict, good) =
            judge(&VerdictInput { ending: judged_as, origin: self.terms.origin, bounds, limits, blemished });
        let sees = |feed| !self.is_blind(feed, now);
        let denied_at = self.blind.get(&Feed::Workspaces).and_then(|outage| outage.denied_at);
        Analysis {
            ending,
            verdict,
            good: good.filter(|_| self.terms.origin == Origin::Probe),
            path,
            limits: limits.0,
            elapsed: end.at,
            latency: Some(end.at).filter(|_| ending == Ending::Available),
            opening,
            uncertainty: end.at - end.earliest + slack,
            phase: (timeline.last.0, end.at - timeline.last.1),
            phases: timeline.totals.iter().map(|(phase, total)| (*phase, *total)).collect(),
            causes,
            launches: if path.is_warm() { Vec::new() } else { launches },
            node: last.and_then(|pod| pod.history.node()).map(|name| self.node_facts(name)),
            warm_nodes,
            needed_node,
            disturbed,
            awaits_evidence: sees(Feed::Pods)
                && last.is_none_or(|pod| {
                    pod.history.first_ran().is_none()
                        || (sees(Feed::Events) && !pod.heard_of_image)
                        || (sees(Feed::Nodes) && path == Path::Unknown)
                }),
            denied_for: denied_at.map_or(Duration::ZERO, |at| now.saturating_sub(at)),
        }
    }

    /// The first thing that stopped the clock.
    fn ending(&self, now: Duration, otherwise: Ending) -> (Ending, Moment) {
        let workspace = self.workspace();
        // While blind we know only that it was not up when we last heard.
        let last_sure = |at: Duration| Moment {
            at,
            earliest: self.blind.get(&Feed::Workspaces).map_or(at, |outage| outage.since.min(at)),
        };
        let stopped = self.stopped.map(|(at, why)| {
            let ending = match why {
                Stop::Interrupted => Ending::Interrupted,
                Stop::ClockJumped => Ending::ClockJumped,
                Stop::LostSight => Ending::LostSight,
            };
            (ending, last_sure(at))
        });
        let endings = [
            stopped,
            self.available().map(|at| (Ending::Available, at)),
            workspace.and_then(|history| history.withdrawn).map(|at| (Ending::Withdrawn, at)),
            self.rejected.as_ref().map(|(at, _)| (Ending::Rejected, Moment::exactly(*at))),
        ];
        endings.into_iter().flatten().min_by_key(|(_, moment)| moment.at).unwrap_or(match otherwise {
            Ending::TimedOut if self.is_blind(Feed::Workspaces, now) => (Ending::LostSight, last_sure(now)),
            ending => (ending, last_sure(now)),
        })
    }

    /// With no sight of nodes, the pod's own story can still show that it waited for none.
    fn slowest_warm_path(&self, pod: &PodView) -> Option<Path> {
        /// No node is launched and Ready within this time.
        const TOO_SOON_FOR_A_NODE: Duration = Duration::from_secs(10);
        let history = pod.history;
        let waited =
            history.bound.filter(|_| self.before.is_blind(Feed::Nodes))?.at.saturating_sub(history.ungated?.earliest);
        let was_refused = history.unschedulable.is_some() || !self.events_on(history, &["FailedScheduling"]).is_empty();
        // Events expire oldest first, and the pod's creation comes before any refusal.
        let has_every_event = !self.events(&["SuccessfulCreate"]).is_empty();
        if has_every_event && !was_refused {
            return Some(Path::Coexist);
        }
        (waited < TOO_SOON_FOR_A_NODE).then_some(Path::Preempt)
    }

    /// The strictest and the most lenient limits that could apply.
    fn limits(&self, path: Path, at_worst: Option<Path>, needed_node: bool, ending: Ending) -> (Limits, Limits) {
        // A start that may yet keep the promise has not failed.
        let promise = self.terms.promise().unwrap_or_default().min(self.terms.cold_deadline);
        let of = |path| {
            let usual = Limits::default_for(path);
            Limits { deadline: usual.deadline.max(promise), ..usual }
        };
        let cold = of(Path::Cold);
        match self.terms.intended {
            Some((_, limits)) => (limits, limits),
            None if needed_node => (cold, cold),
            None if path == Path::Unknown && (ending == Ending::Available || self.blind.contains_key(&Feed::Pods)) => {
                (of(path), at_worst.map_or(cold, of))
            }
            None => (of(path), of(path)),
        }
    }

    fn warm_nodes(&self, pods: &[PodView]) -> Option<usize> {
        if self.terms.origin == Origin::Probe {
            return self.terms.warm_nodes;
        }
        let pod = pods.first().map(|pod| &pod.history.latest.spec);
        let workspace = self.workspace().map(|history| &history.latest.spec);
        let unpinned;
        let placement = match (pod, workspace) {
            (Some(pod), Some(workspace)) => {
                unpinned = pod.unpinned(workspace);
                (&unpinned).into()
            }
            (Some(pod), None) if !pod.node_selector.contains_key(HOSTNAME) => pod.into(),
            (None, Some(workspace)) => workspace.into(),
            (_, None) => return None,
        };
        self.before.warm_nodes(placement).map(|warm| warm.len())
    }

    pub(super) fn node_facts(&self, name: &str) -> NodeFacts {
        let node =
            self.nodes.get(name).map(|history| &*history.latest).or(self.before.node(name)).map(|node| &node.metadata);
        let claim = self
            .claims
            .values()
            .map(|history| &history.latest)
            .find(|claim| claim.status.node_name.as_deref() == Some(name));
        let label = |key| {
            node.into_iter().chain(claim.map(|claim| &claim.metadata)).find_map(|meta| meta.label(key)).map(text::clean)
        };
        NodeFacts {
            name: text::clean(name),
            instance_type: label(INSTANCE_TYPE),
            zone: label(ZONE),
            capacity_type: label(CAPACITY_TYPE),
        }
    }
}
