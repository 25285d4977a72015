//! Why a start was slow, failed or was held back.

use serde::{Deserialize, Serialize};

use crate::objects::Labels;
use crate::text;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, strum::Display, strum::EnumIter,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    Rejected,
    QueueLabelMissing,
    NamespaceQuota,
    OperatorStalled,
    PodReplaced,
    LocalQueueMissing,
    PriorityClassMissing,
    QueueFull,
    QueueStopped,
    NoTopologyFit,
    QueueRefused,
    StrangerInQueue,
    FlavorMissesPool,
    EvictedUser,
    CapacityUnavailable,
    CloudQuotaExceeded,
    PoolLimit,
    NodeLaunchTimeout,
    NodeRegistrationTimeout,
    SpotInterrupted,
    Unschedulable,
    WarmPoolEmpty,
    NoWarmNodeInZone,
    NodeRefusedPod,
    NodeNotReady,
    VolumeNotBound,
    VolumeNotAttached,
    VolumeOwnership,
    SandboxFailed,
    ImageNotCached,
    ImagePullFailed,
    InitSlow,
    CrashLoop,
    NotReady,
    CannotOpen,
    WarningEvent,
    PoolFull,
    WouldEvict,
    RecentEviction,
    LastWarmNode,
    ColdPoolBusy,
    DailyCap,
    PoolWouldGrow,
    PoolPaused,
    VolumeWouldLeak,
    ProbeRunning,
    TooManyLeftovers,
}

impl Code {
    /// Whether it makes a start `degraded` however fast that was.
    pub fn degrades(self) -> bool {
        matches!(
            self,
            Self::PodReplaced
                | Self::PriorityClassMissing
                | Self::EvictedUser
                | Self::CloudQuotaExceeded
                | Self::PoolLimit
                | Self::SpotInterrupted
                | Self::NodeRefusedPod
                | Self::ImageNotCached
                | Self::ImagePullFailed
                | Self::CrashLoop
                | Self::CannotOpen
        )
    }

    /// Whether a probe held back by it was held because the cluster was busy, which is when starts are slow.
    pub fn means_busy(self) -> bool {
        matches!(
            self,
            Self::WouldEvict | Self::RecentEviction | Self::LastWarmNode | Self::ColdPoolBusy | Self::PoolWouldGrow
        )
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Cause {
    pub code: Code,
    /// The evidence.
    #[serde(default)]
    pub message: String,
    #[serde(default)]
    pub fix: String,
}

impl Cause {
    pub fn new(code: Code, message: impl AsRef<str>, fix: impl AsRef<str>) -> Self {
        Self { code, message: text::clean(message.as_ref()), fix: text::clean(fix.as_ref()) }
    }
}

/// The causes that a start can show, and that a gate can also find before any start.
impl Cause {
    pub fn missing_queue(message: String, namespace: &str) -> Self {
        let fix = format!("Name a queue that exists and has a ClusterQueue: `kubectl get localqueues -n {namespace}`.");
        Self::new(Code::LocalQueueMissing, message, fix)
    }

    pub fn stopped_queue(message: String, queue: &str) -> Self {
        let fix = format!(
            "Set `spec.stopPolicy: None` on {queue} and its ClusterQueue. If neither is stopped, `kubectl describe \
             clusterqueues` says what is missing, such as a flavor."
        );
        Self::new(Code::QueueStopped, message, fix)
    }

    pub fn full_queue(message: String, namespace: &str) -> Self {
        let fix = format!(
            "Raise the team's quota or stop idle Spaces; `kubectl get workloads -n {namespace}` shows who holds it."
        );
        Self::new(Code::QueueFull, message, fix)
    }

    /// `labels` are those that the flavors add to the pod's node selector.
    pub fn flavor_misses_pool(flavors: &[String], labels: &Labels) -> Self {
        let flavor = if flavors.is_empty() { "flavor".into() } else { format!("flavor {}", text::listed(flavors)) };
        let labels = text::listed(labels.iter().map(|(key, value)| format!("{key}={value}")));
        Self::new(
            Code::FlavorMissesPool,
            format!("Kueue's {flavor} sends the Space to nodes with {labels}, and no warm node is one of them."),
            "Kueue takes the first flavor that has quota. List the warm pool's flavor first in the ClusterQueue and \
             keep quota in it, or give the template a node selector that only that flavor matches.",
        )
    }
}
