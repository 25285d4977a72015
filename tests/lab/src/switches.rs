//! What a test can change about the stand-ins while they run.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// How long each step takes.
#[derive(Clone, Copy, Debug)]
pub struct Delays {
    /// Until the operator acts on a new Workspace.
    pub operator: Duration,
    /// Until Kueue considers a new Workload.
    pub queue: Duration,
    /// Karpenter's wait for more pods before it plans.
    pub batch: Duration,
    pub launch: Duration,
    pub register: Duration,
    pub node_ready: Duration,
    /// From a failed NodeClaim to the next.
    pub launch_retry: Duration,
    /// Stands for Karpenter's 5 minutes.
    pub launch_timeout: Duration,
    /// Stands for Karpenter's 15 minutes.
    pub registration_timeout: Duration,
    pub volume: Duration,
    pub attach: Duration,
    pub pull: Duration,
    pub start: Duration,
    pub readiness: Duration,
    /// Between a kubelet's tries.
    pub back_off: Duration,
    pub termination: Duration,
    /// Until the autoscaler corrects the number of placeholders.
    pub autoscaler: Duration,
}

impl Delays {
    pub fn none() -> Self {
        Self::scaled(0)
    }

    pub fn test() -> Self {
        Self::scaled(1)
    }

    /// Slow enough to watch.
    pub fn demo() -> Self {
        Self::scaled(8)
    }

    fn scaled(factor: u64) -> Self {
        let ms = |ms: u64| Duration::from_millis(ms * factor);
        Self {
            operator: ms(0),
            queue: ms(20),
            batch: ms(100),
            launch: ms(100),
            register: ms(300),
            node_ready: ms(100),
            launch_retry: ms(200),
            launch_timeout: ms(1000),
            registration_timeout: ms(1500),
            volume: ms(50),
            attach: ms(40),
            pull: ms(300),
            start: ms(20),
            readiness: ms(100),
            back_off: ms(150),
            termination: ms(30),
            autoscaler: ms(200),
        }
    }
}

impl Default for Delays {
    fn default() -> Self {
        Self::test()
    }
}

/// What is broken. Those about pods, images and attaching apply to Spaces, not to placeholders.
/// Those about images apply to the main container.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// The operator's webhooks answer, and it does nothing else.
    pub operator_stalled: bool,
    /// Its webhooks fail too, so that creates and deletes are refused.
    pub operator_down: bool,
    /// How many more creates get the passing 409.
    pub create_conflicts: u32,
    /// A deleted Workspace keeps its finalizer, and all that it owns.
    pub deletes_hang: bool,
    /// A deleted pod stays Terminating, after its Workspace has gone.
    pub pods_linger: bool,
    /// Pods are still gated, and get no Workload.
    pub kueue_paused: bool,
    pub launch_failure: Option<LaunchFailure>,
    /// How many more launches fail so. `None` is all of them.
    pub launch_failures_left: Option<u32>,
    /// A pod never shares a node that is on its way for earlier pods.
    pub overprovision: bool,
    pub image_missing: bool,
    pub image_not_cached: bool,
    pub crash_loop: bool,
    /// The IDE's process runs, and never listens.
    pub never_ready: bool,
    pub volume_not_provisioned: bool,
    pub volume_not_attached: bool,
}

impl Faults {
    pub fn fail_launches(&mut self, failure: LaunchFailure, times: u32) {
        self.launch_failure = Some(failure);
        self.launch_failures_left = Some(times);
    }

    pub(crate) fn take_launch_failure(&mut self) -> Option<LaunchFailure> {
        if let Some(left) = &mut self.launch_failures_left {
            *left = left.checked_sub(1)?;
        }
        self.launch_failure
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchFailure {
    Capacity,
    VcpuQuota,
    NeverLaunches,
    NeverRegisters,
}

/// A phase that starts can be kept in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Hold {
    Operator,
    Queue,
    /// Every NodeClaim stays launched, with no node.
    Provision,
    /// The main container's image is pulled, even where it is cached.
    Image,
    Readiness,
}

#[derive(Default)]
pub struct Settings {
    pub delays: Delays,
    pub faults: Faults,
    pub held: HashSet<Hold>,
    /// The holds at which a start is waiting.
    pub reached: HashSet<Hold>,
    /// While the lab sets a scene, nothing takes time and the stand-ins report no events.
    pub setting_scene: bool,
}

#[derive(Default)]
pub struct Switches(watch::Sender<Settings>);

impl Switches {
    pub fn read<T>(&self, read: impl FnOnce(&Settings) -> T) -> T {
        read(&self.0.borrow())
    }

    pub fn change(&self, change: impl FnOnce(&mut Settings)) {
        self.0.send_modify(change);
    }

    pub fn faults(&self) -> Faults {
        self.read(|settings| settings.faults)
    }

    pub fn delays(&self) -> Delays {
        self.read(|settings| if settings.setting_scene { Delays::none() } else { settings.delays })
    }

    pub fn subscribe(&self) -> watch::Receiver<Settings> {
        self.0.subscribe()
    }

    /// Whether a start that has come to this phase must wait.
    pub fn stops_at(&self, phase: Hold) -> bool {
        self.0.send_if_modified(|settings| settings.held.contains(&phase) && settings.reached.insert(phase));
        self.read(|settings| settings.held.contains(&phase))
    }

    pub async fn pass(&self, phase: Hold) {
        if self.stops_at(phase) {
            self.until(|settings| !settings.held.contains(&phase)).await;
        }
    }

    pub async fn until(&self, done: impl FnMut(&Settings) -> bool) {
        let _ = self.subscribe().wait_for(done).await;
    }

    /// A change to the delay applies to a sleep that has already begun.
    pub async fn sleep(&self, delay: impl Fn(Delays) -> Duration) {
        let (began, mut settings) = (Instant::now(), self.subscribe());
        while began.elapsed() < delay(self.delays()) {
            let _ = timeout_at(began + delay(self.delays()), settings.changed()).await;
        }
    }
}
