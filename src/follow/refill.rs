//! Sees to it that the warm pool is whole again after our Spaces evicted placeholders.

use std::collections::BTreeMap;
use std::time::Duration;

use canary_core::objects::{OWN_QUEUE, Object, WorkspaceSpec};
use canary_core::startup::{PoolImpact, Snapshot};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::{Follower, Update};
use crate::cluster::Observer;

/// Karpenter batches pods for up to 10 s, and may first count on the node that the placeholder just left.
const LAUNCH_DECIDED_WITHIN: Duration = Duration::from_secs(30);

/// With nothing under way for this long, nothing is coming.
const STALLED_AFTER: Duration = Duration::from_secs(60);

/// Follows our starts, and what they do to the warm pool.
pub struct PoolWatch {
    pub follower: Follower,
    pub impact: PoolImpact,
    /// The Workloads in the probe's own queue, by UID. Somebody else's may be admitted before a start of ours begins.
    pub in_own_queue: BTreeMap<String, Object>,
    stop: CancellationToken,
}

impl PoolWatch {
    pub fn new(observer: Observer, space: &WorkspaceSpec, stop: &CancellationToken) -> Self {
        let impact = PoolImpact::new(space, &observer.snapshot, observer.now());
        Self { follower: Follower::new(observer), impact, in_own_queue: BTreeMap::new(), stop: stop.clone() }
    }

    pub fn cluster(&self) -> &Snapshot {
        &self.follower.observer.snapshot
    }

    /// One turn of the follower. Safe to cancel.
    pub async fn next(&mut self) -> Update {
        let update = self.follower.next().await;
        if let Some(seen) = &update.seen {
            self.impact.observe(seen, &self.follower.observer.snapshot);
            match seen.change.object() {
                Some(object) if seen.change.is_deletion() => drop(self.in_own_queue.remove(&object.meta().uid)),
                Some(object @ Object::Workload(workload)) if workload.spec.queue_name == OWN_QUEUE => {
                    self.in_own_queue.insert(workload.metadata.uid.clone(), object.clone());
                }
                _ => {}
            }
        }
        update
    }

    /// Waits until the placeholder that a steered probe evicted has somewhere else to go.
    ///
    /// The probe's anti-affinity turned it away, and when the probe goes the scheduler does not try it again for five
    /// minutes, while Karpenter counts on the vacated node and launches none. A new node wakes the scheduler.
    /// See `isSchedulableAfterPodChange` in Kubernetes' pkg/scheduler/framework/plugins/interpodaffinity/plugin.go.
    pub async fn wait_for_replacement(&mut self) {
        let has_a_place = |impact: &PoolImpact, cluster: &Snapshot| {
            impact.is_refilled() || impact.is_refilling(cluster) || impact.is_doubled_up(cluster)
        };
        self.wait(LAUNCH_DECIDED_WITHIN, has_a_place).await;
    }

    pub async fn wait_until_whole(&mut self, limit: Duration) {
        let mut moved = Instant::now();
        let is_over = |impact: &PoolImpact, cluster: &Snapshot| {
            if !impact.is_stalled(cluster) {
                moved = Instant::now();
            }
            impact.is_refilled() || impact.is_doubled_up(cluster) || moved.elapsed() > STALLED_AFTER
        };
        self.wait(limit, is_over).await;
    }

    /// Until `is_over`, the limit, or a signal to stop.
    pub async fn wait(&mut self, limit: Duration, mut is_over: impl FnMut(&PoolImpact, &Snapshot) -> bool) {
        let stop = self.stop.clone();
        let waiting = async {
            while !is_over(&self.impact, self.cluster()) {
                self.next().await;
            }
        };
        let _ = timeout(limit, stop.run_until_cancelled(waiting)).await;
    }
}
