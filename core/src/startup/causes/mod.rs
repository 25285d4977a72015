//! Finds the causes that the evidence supports, one layer a file, and puts the decisive one first.

mod container;
mod eviction;
mod image;
mod karpenter;
mod kubelet;
mod kueue;
mod missed_pool;
mod new_node;
mod node;
mod operator;
mod refusal;
mod scheduler;
mod silence;
mod warning;

use std::cmp::Reverse;
use std::time::Duration;

use super::evidence::Moment;
use super::phase::{PodView, Timeline};
use super::{Cause, Code, Ending, Limits, Path, Phase, Start};
use crate::objects::{Event, Workspace};

/// A start under way is not stuck before this: Karpenter alone batches pods for up to 10 s.
const PATIENCE: Duration = Duration::from_secs(15);

/// A wait this short explains no late start.
const BRIEF: Duration = Duration::from_secs(5);

/// An event may trail what it reports by about this much.
const EVENT_LAG: Duration = Duration::from_secs(2);

const DISK_FULL: &str = "no space left on device";

pub(super) struct CauseContext<'a> {
    pub start: &'a Start,
    pub pods: &'a [PodView<'a>],
    pub timeline: &'a Timeline,
    pub end: Duration,
    pub ending: Ending,
    pub path: Path,
    /// It landed on a node that was there already, even if its path is unknown.
    pub found_room: bool,
    /// By its path's limit, or by what users are promised.
    pub is_late: bool,
    pub is_late_for_its_path: bool,
    pub warm_nodes: Option<usize>,
}

impl CauseContext<'_> {
    pub fn causes(&self) -> Vec<Cause> {
        let layers = [
            operator::causes,
            kueue::causes,
            karpenter::causes,
            scheduler::causes,
            node::causes,
            kubelet::causes,
            image::causes,
            container::causes,
        ];
        let mut causes: Vec<Cause> = layers.iter().flat_map(|layer| layer(self)).collect();
        causes.retain(|cause| !self.is_a_distraction(cause.code));
        if causes.iter().any(|cause| matches!(cause.code, Code::NodeEvictedPod | Code::PodsReadyTimeout)) {
            causes.retain(|cause| cause.code != Code::PodReplaced);
        }
        causes.extend(eviction::evicted_user(self));
        let (net, slow_phase) = warning::unexplained(self, &causes).unzip();
        let unreported = silence::causes(self, &causes, slow_phase);
        causes.extend(net.into_iter().chain(unreported));
        let phase = |code| if code == Code::WarningEvent { slow_phase } else { phase_of(code) };
        causes.sort_by_cached_key(|cause| Reverse(self.weight(cause.code, phase(cause.code))));
        causes
    }

    /// Whether waiting longer cannot help.
    pub fn is_hopeless(&self) -> bool {
        operator::is_hopeless(self) || kueue::is_hopeless(self)
    }

    /// A wait that was soon over would read as the reason why a start was late or failed, when that lay elsewhere.
    fn is_a_distraction(&self, code: Code) -> bool {
        let can_pass =
            matches!(code, Code::QueueFull | Code::QueueStopped | Code::LocalQueueMissing | Code::VolumeNotBound);
        // Where the gate was not seen, the queue's time is in another phase.
        let is_timed = |phase| phase != Phase::Queue || self.pods.iter().any(|pod| pod.history.was_gated);
        let is_brief =
            |phase| is_timed(phase) && self.timeline.total(phase) + self.timeline.total(Phase::Unknown) < BRIEF;
        let is_over = |phase| self.timeline.last.0 > phase && self.timeline.last.0 >= Phase::Schedule;
        let went_badly = self.is_late || self.ending == Ending::TimedOut;
        went_badly
            && can_pass
            && phase_of(code).is_some_and(|phase| is_brief(phase) && is_over(phase) && !self.blames(phase))
    }

    /// Harm to a user comes first, then what it is stuck on, then what cost the most time.
    fn weight(&self, code: Code, phase: Option<Phase>) -> (bool, bool, bool, Duration, bool) {
        let phase = phase.unwrap_or(Phase::Unknown);
        let last = self.timeline.last.0;
        let node_delay = (code == Code::NodeNotReady).then(|| node::delay(self)).flatten();
        let is_stuck_on = self.ending != Ending::Available
            && (phase == last
                || node_delay.as_ref().is_some_and(|delay| delay.is_open)
                || ((code == Code::FlavorMissesPool || keeps_off_nodes(code)) && last == Phase::Schedule)
                || (code == Code::CrashLoop && last == Phase::Readiness)
                || (code == Code::NodeEvictedPod && last <= Phase::Schedule)
                || (matches!(code, Code::NodeRefusedPod | Code::NodeEvictedPod) && self.is_churning()));
        let cost = match node_delay {
            // The step that the pod was in stood still with its node, so the node leads if it took half of that step.
            Some(delay) if !delay.is_open => delay.lasted * 2,
            Some(_) => self.end,
            None if explains_others(code) || code == Code::PodsReadyTimeout => self.end,
            None if keeps_off_nodes(code) => {
                self.timeline.total(Phase::Provision) + self.timeline.total(Phase::Schedule)
            }
            // It is listed only if it took most of the pull, so it goes before the pull itself.
            None if code == Code::PullQueued => self.timeline.total(phase) + Duration::from_nanos(1),
            None => self.timeline.total(phase),
        };
        let is_background = is_background(code);
        (
            code == Code::EvictedUser,
            is_stuck_on && !is_background,
            !is_background && (code.degrades() || self.is_late),
            if is_background { Duration::ZERO } else { cost },
            code.degrades(),
        )
    }

    /// Whether the start is stuck in this phase, or was late mostly because of it.
    ///
    /// Signs that every start shows for a moment are a cause only then.
    fn blames(&self, phase: Phase) -> bool {
        let (last, since) = self.timeline.last;
        let is_blamed = match self.ending {
            Ending::Available => self.is_late && self.timeline.longest() == Some(phase),
            Ending::TimedOut => last == phase,
            _ => last == phase && self.end - since >= PATIENCE,
        };
        is_blamed && !(phase <= Phase::Schedule && self.is_churning())
    }

    /// Whether the time went to pod after pod that a node rejected or evicted, each passing through the first phases again.
    fn is_churning(&self) -> bool {
        let has_settled = self.timeline.stretches.last().is_some_and(|(_, last)| last.end - last.start >= PATIENCE);
        let mut pods = self.pods.iter().map(|pod| &pod.history.latest);
        !has_settled && pods.any(|pod| pod.was_refused_by_node() || pod.was_evicted())
    }

    /// Whether this phase is to blame, or a second reason for a late start.
    fn lost_time_in(&self, phase: Phase) -> bool {
        self.blames(phase) || self.is_long_wait(self.timeline.total(phase))
    }

    /// Whether a wait is a reason for a late start, whatever else was slow.
    fn is_long_wait(&self, wait: Duration) -> bool {
        let is_large_share = wait >= PATIENCE && wait * 4 >= self.end;
        self.is_late && (is_large_share || wait >= Limits::default_for(Path::Coexist).good_within)
    }

    /// The latest event of these reasons, on any of our pods during the start, that passes `test`.
    fn pod_event(&self, reasons: &[&str], test: impl Fn(&Event) -> bool) -> Option<&Event> {
        let events = self.pods.iter().flat_map(|pod| self.start.events_on(pod.history, reasons));
        events
            .filter(|(at, event)| at.earliest <= self.end + EVENT_LAG && test(event))
            .map(|(_, event)| event)
            .next_back()
    }

    /// The `kubectl logs` command for the Space, or for one of its containers.
    fn logs_command(&self, container: Option<&str>) -> String {
        let deployment = Workspace::deployment_name(self.start.name());
        let choice = container.map_or(String::new(), |name| format!(" -c {name}"));
        format!("kubectl logs -n {} deploy/{deployment}{choice}", self.namespace())
    }

    /// A sign of trouble, unless it came after the start was over.
    fn during<'s, T>(&self, sign: &'s Option<(Moment, T)>) -> Option<&'s T> {
        sign.as_ref().filter(|(at, _)| at.at <= self.end).map(|(_, what)| what)
    }

    fn namespace(&self) -> &str {
        &self.start.request.metadata.namespace
    }

    /// A label of the Workspace as stored, or else as requested.
    fn label(&self, key: &str) -> Option<&str> {
        self.start.workspace().and_then(|history| history.latest.metadata.label(key)).or(self
            .start
            .request
            .metadata
            .label(key))
    }
}

/// The phase in which a cause costs time.
fn phase_of(code: Code) -> Option<Phase> {
    Some(match code {
        Code::Rejected => Phase::Submit,
        Code::QueueLabelMissing | Code::NamespaceQuota | Code::OperatorStalled => Phase::Operator,
        Code::LocalQueueMissing
        | Code::PriorityClassMissing
        | Code::QueueFull
        | Code::QueueStopped
        | Code::NoTopologyFit
        | Code::StrangerInQueue
        | Code::QueueRefused => Phase::Queue,
        Code::CapacityUnavailable
        | Code::CloudQuotaExceeded
        | Code::PoolLimit
        | Code::NodeLaunchTimeout
        | Code::NodeRegistrationTimeout
        | Code::FlavorMissesPool
        | Code::NoWarmNodeInZone => Phase::Provision,
        Code::NodeTainted | Code::DeviceNotOffered | Code::NoVolumeSlot | Code::MayNotPreempt => Phase::Provision,
        Code::Unschedulable | Code::VolumeNotBound | Code::VolumesInTwoZones => Phase::Schedule,
        Code::ImageNotCached | Code::ImagePullFailed | Code::PullQueued => Phase::Image,
        Code::PostStartSlow => Phase::Start,
        Code::VolumeNotAttached | Code::VolumeOwnership | Code::SandboxFailed | Code::InitSlow | Code::CrashLoop => {
            Phase::Start
        }
        Code::NotReady => Phase::Readiness,
        _ => return None,
    })
}

/// It sends the start back to its first phase or down a slower path, so the time of every phase is its doing.
fn explains_others(code: Code) -> bool {
    matches!(code, Code::SpotInterrupted | Code::NodeRefusedPod | Code::NodeEvictedPod | Code::FlavorMissesPool)
}

/// The whole wait for a node is its doing, before a new one is Ready and after.
fn keeps_off_nodes(code: Code) -> bool {
    matches!(code, Code::NodeTainted | Code::DeviceNotOffered | Code::NoVolumeSlot | Code::MayNotPreempt)
}

/// It says why a new node was needed, and nothing of how that went.
fn is_background(code: Code) -> bool {
    matches!(code, Code::WarmPoolEmpty | Code::WarmPoolMissed)
}
