//! Reads what the gate `would-evict` needs: little when there is room, and more only while someone may be at risk.

use std::collections::BTreeSet;

use canary_core::gates::GateAnswer;
use canary_core::gates::eviction::{self, SharedNodes};
use canary_core::objects::Workload;
use canary_core::pool::space_pod::SpacePod;
use canary_core::startup::Code;

use super::rooms::Rooms;
use super::{Clearance, Preflight};
use crate::cluster::{ApiError, Query, read, seen};

impl Preflight<'_> {
    /// For Spaces whose node the scheduler chooses.
    pub(super) async fn scheduler_would_evict(
        &self,
        pod: &SpacePod,
        spaces: usize,
        rooms: &mut Rooms<'_>,
    ) -> Result<GateAnswer, ApiError> {
        // Under topology-aware scheduling a pod reaches the scheduler only once it has room.
        if self.uses_topology() {
            return Ok(GateAnswer::Clear);
        }
        let lacks_room =
            |rooms: &Rooms| rooms.loads().is_ok_and(|loads| !eviction::fits(pod, spaces, &rooms.nodes, loads));
        rooms.read_likeliest().await?;
        if lacks_room(rooms) {
            rooms.read_all().await?;
        }
        let pod_classes = if lacks_room(rooms) { read::all(self.api).await? } else { Ok(Vec::new()) };
        Ok(eviction::by_scheduler(pod, spaces, &rooms.nodes, rooms.loads(), &pod_classes))
    }

    /// Holds a probe while a Workload waits for nodes that it shares, and otherwise has any eviction there count.
    pub(super) async fn mind_shared_nodes(
        &self,
        pod: &SpacePod,
        rooms: &Rooms<'_>,
        clearance: &mut Clearance,
    ) -> Result<(), ApiError> {
        let shared = match SharedNodes::find(pod, rooms.all_nodes().as_deref(), &self.queues) {
            Ok(Some(shared)) => shared,
            none => {
                clearance.gates.add(GateAnswer::of(Code::WouldEvict, || none.map(|_| None)));
                return Ok(());
            }
        };
        let (mut waiting, mut elsewhere) = (None, BTreeSet::new());
        let sort = |workload: Workload| {
            waiting = waiting.take().or_else(|| shared.hold_probe_for(&workload));
            if shared.is_elsewhere(&workload) {
                elsewhere.insert(workload.metadata.uid);
            }
        };
        let listed = seen(self.api.for_each(&Query::all(), sort).await)?;
        clearance.gates.add(GateAnswer::of(Code::WouldEvict, || listed.map(|()| waiting)));
        clearance.workloads_elsewhere = Some(elsewhere);
        Ok(())
    }
}
