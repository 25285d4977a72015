//! What a user is told of a start that keeps them waiting.
//!
//! All the words are ours and none the cluster's, so nothing of another namespace can be in them.

use std::time::Duration;

use super::{Analysis, Code, Ending, Phase, Start, Verdict};
use crate::text;

/// Of the Event on the Workspace.
pub const SLOW_START: &str = "SlowStart";

/// A step that is over sooner than this is not worth a new message.
const SETTLED: Duration = Duration::from_secs(10);

const ADMIN: &str = "Only an admin can mend this, so tell yours.";
const WAIT: &str = "It should start by itself. If this happens often, tell your admin.";
const SMALLER: &str = "You can wait or ask for less, or an admin can add room.";

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    cause: Option<Code>,
    pub has_failed: bool,
    pub message: String,
}

impl Notice {
    /// `None` while the start keeps its promise, once it is up, and while what was `told` still holds.
    pub fn due(start: &Start, analysis: &Analysis, told: Option<&Self>) -> Option<Self> {
        let promise = start.terms().promise()?;
        let is_waiting = analysis.ending == Ending::StillStarting;
        let has_failed = analysis.verdict == Verdict::Failed
            && matches!(analysis.ending, Ending::TimedOut | Ending::Rejected | Ending::StoppedEarly);
        let is_late = is_waiting && analysis.elapsed.saturating_sub(analysis.uncertainty) > promise;
        if !is_late && !has_failed {
            return None;
        }
        let (phase, lasted) = analysis.phase;
        let found = analysis.causes.iter().find_map(|cause| Some((cause.code, in_words(cause.code)?)));
        let cause = found.map(|(code, _)| code);
        let opening = match has_failed {
            true => "This Space has not started.".into(),
            false => format!("This Space is taking longer than the usual {}.", text::span(promise)),
        };
        let why = match found {
            Some((code, (what, who))) => format!("{what} ({code}). {who}"),
            None if has_failed => ADMIN.into(),
            None => "No fault has been found. If it goes on, tell your admin.".into(),
        };
        let message = format!("{opening} It is waiting for {}. {why}", awaited(phase));
        let is_news = told.is_none_or(|told| {
            told.message != message && (has_failed || lasted >= SETTLED || (cause.is_some() && cause != told.cause))
        });
        is_news.then_some(Self { cause, has_failed, message })
    }
}

fn awaited(phase: Phase) -> &'static str {
    match phase {
        Phase::Submit | Phase::Operator => "the cluster to set it up",
        Phase::Queue => "its turn in your team's queue",
        Phase::Provision | Phase::Schedule => "a machine to run on",
        Phase::Image => "its image to download",
        Phase::Start | Phase::Readiness => "its software to start",
        Phase::Available => "its web address to answer",
        Phase::Unknown => "a step that cannot be seen from here",
    }
}

/// What is wrong, and who can act. `None` for what is no concern of this user's, or holds back only probes.
fn in_words(code: Code) -> Option<(&'static str, &'static str)> {
    Some(match code {
        Code::Rejected => ("The cluster refused its settings", "You can correct them, or ask your admin."),
        Code::QueueLabelMissing | Code::LocalQueueMissing => {
            ("It names no queue that exists", "You can create it again with your team's queue, or ask your admin.")
        }
        Code::PriorityClassMissing => {
            ("It names a priority that does not exist", "You can create it again with another, or ask your admin.")
        }
        Code::NamespaceQuota | Code::QueueFull => (
            "Your team's quota has no room for it",
            "You can stop a Space that you do not need or ask for less, or an admin can raise the quota.",
        ),
        Code::OperatorStalled => ("The service that starts Spaces has not acted on it", ADMIN),
        Code::QueueStopped => ("Your team's queue is stopped", ADMIN),
        Code::QueueRefused => ("The queue is holding it back", ADMIN),
        Code::PodsReadyTimeout => ("It took so long that the queue made it begin again", ADMIN),
        Code::PodReplaced | Code::SpotInterrupted => ("It was interrupted, and had to begin again", WAIT),
        Code::NoTopologyFit | Code::PoolLimit => ("The machines are full, and no more can be added", SMALLER),
        Code::Unschedulable => ("No machine fits what it asks for", "You can ask for less, or ask your admin."),
        Code::CapacityUnavailable => {
            ("AWS has no machine of this kind free", "You can wait or choose another size, or ask your admin.")
        }
        Code::CloudQuotaExceeded => ("The AWS account may have no more machines of this kind", ADMIN),
        Code::NodeLaunchTimeout | Code::NodeRegistrationTimeout => ("A new machine failed to come up", ADMIN),
        Code::WarmPoolEmpty
        | Code::WarmPoolMissed
        | Code::NoWarmNodeInZone
        | Code::FlavorMissesPool
        | Code::MayNotPreempt
        | Code::NoVolumeSlot => ("No running machine could take it, and a new one takes some minutes", WAIT),
        Code::NodeTainted => ("The machines that it could use are closed to new work", ADMIN),
        Code::DeviceNotOffered => ("Its machine does not offer the GPU or other device that it needs", ADMIN),
        Code::NodeRefusedPod | Code::NodeNotReady => ("Its machine has a fault", ADMIN),
        Code::NodeEvictedPod => ("It ran short of disk or memory on its machine, and was stopped", ADMIN),
        Code::SandboxFailed => ("Its machine could not give it a network", ADMIN),
        Code::VolumesInTwoZones => (
            "Its disks are in different zones, and no machine can reach both",
            "You can take one out of the Space, or an admin can copy it to the other zone.",
        ),
        Code::VolumeNotBound => ("Its disk has not been created", ADMIN),
        Code::VolumeNotAttached => {
            ("Its disk has not reached its machine", "If that lasts ten minutes, tell your admin.")
        }
        Code::VolumeOwnership => (
            "Every file on its disk is being checked",
            "You can keep fewer files there, or an admin can turn the check off.",
        ),
        Code::ImageNotCached => ("Its image was not on the machine yet", WAIT),
        Code::PullQueued => ("Its image had to wait for other downloads", WAIT),
        Code::ImagePullFailed => {
            ("Its image cannot be downloaded", "You can check the image's name. If that is right, tell your admin.")
        }
        Code::InitSlow | Code::PostStartSlow => {
            ("A start-up script is slow", "You can shorten the script if it is yours. Otherwise tell your admin.")
        }
        Code::CrashLoop => (
            "Its software stops as it starts, or cannot be started",
            "You can check its memory, image and start-up script, or ask your admin.",
        ),
        Code::NotReady => ("Its software runs, but does not answer yet", "If that goes on, tell your admin."),
        Code::WarningEvent => ("The cluster has reported a problem with it", ADMIN),
        _ => return None,
    })
}
