//! Why a start was slow, failed or was held back.

use serde::{Deserialize, Serialize};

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
