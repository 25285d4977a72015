//! Asks the gates that bear on one start of a probe.

use std::collections::BTreeSet;

use canary_core::gates::ledger::{self, Ledger};
use canary_core::gates::{self, GateAnswer, Gates, resume};
use canary_core::objects::{NodePool, ZONE};
use canary_core::pool::room::Room;
use canary_core::startup::{Cause, Code, Path, Snapshot, Steering};

use super::{Clearance, Preflight, Rooms};
use crate::cluster::{ApiError, Observer};
use crate::config::Probe;
use crate::probe::ProbeError;
use crate::probe::manifest::SpaceDraft;

/// A pin names no more nodes than this, which keeps the Workspace small.
const MOST_PINNED: usize = 200;

/// Which of a probe's starts is next.
#[derive(Clone, Copy, PartialEq)]
pub enum WhichStart {
    Only,
    /// It only makes the volume of a resume. The resume's gates are asked too, so that it is not made in vain.
    First,
    Resume,
}

pub struct NextStart<'a> {
    pub probe: &'a Probe,
    pub which_start: WhichStart,
    /// The zone that it is aimed at, or that its volume is in.
    pub zone: Option<&'a str>,
    pub ledger: &'a Ledger,
    pub is_scheduled: bool,
    /// The answer of the sweep's gate.
    pub leftovers: GateAnswer,
}

impl Preflight<'_> {
    /// Asks every gate but the Lease's.
    pub async fn clear_probe(&self, question: &NextStart<'_>, observer: &Observer) -> Result<Clearance, ProbeError> {
        let (probe, cluster) = (question.probe, &observer.snapshot);
        let mut clearance =
            Clearance { intended: Some((probe.steering.path(), probe.limits)), ..self.undecided(cluster) };
        let gates = &mut clearance.gates;
        if question.is_scheduled {
            let (queues, now) = (self.draft.queue_names(), self.api.server_now());
            gates.add(ledger::recent_eviction(question.ledger, &queues, self.config.safety.eviction_pause, now));
            let needs_pool = probe.steering != Steering::Cold && !self.uses_topology();
            gates.add(self.empty_pool(cluster, clearance.warm_nodes, needs_pool).await?);
        }
        if self.uses_topology() && probe.steering != Steering::Coexist {
            gates.hold(gates::pool::no_topology_fit(probe.steering.path()));
        }
        // An empty pool has had its answer, and a probe that has no path here would have measured nothing.
        let is_excused = gates
            .held_by
            .iter()
            .any(|cause| matches!(cause.code, Code::PoolPaused | Code::PoolFull | Code::NoTopologyFit));
        if is_excused {
            gates.add(question.leftovers.clone());
            return Ok(clearance);
        }
        if !self.goes_through_team_queue() {
            self.ask_team_queue(gates).await?;
        }
        let mut rooms = Rooms::new(self.api, cluster, &self.unsteered_in(question.zone).pod);
        // Also when a user would wait, so that a dry run has its manifest.
        if gates.held_by.is_empty() {
            self.steer_and_ask(question, observer, &mut rooms, &mut clearance).await?;
            self.choose_queue(1, &mut clearance).await?;
        }
        let gates = &mut clearance.gates;
        gates.add(question.leftovers.clone());
        self.note_full_pool(question, &mut rooms, gates).await?;
        if !gates.are_open() {
            if self.goes_through_team_queue() {
                self.ask_team_queue(gates).await?;
            }
            let missed = gates::pool::flavor_misses_pool(&self.draft.pod, cluster);
            gates.held_by.extend(missed.filter(|_| probe.steering != Steering::Cold));
        }
        Ok(clearance)
    }

    async fn steer_and_ask(
        &self,
        question: &NextStart<'_>,
        observer: &Observer,
        rooms: &mut Rooms<'_>,
        clearance: &mut Clearance,
    ) -> Result<(), ProbeError> {
        let (probe, cluster, gates) = (question.probe, &observer.snapshot, &mut clearance.gates);
        let course = self.steer(question, observer, rooms, gates).await?;
        let mut unsteered = self.unsteered_in(course.zone.as_deref());
        let is_steered = probe.steering != Steering::Coexist;
        let starts_unsteered = !is_steered || question.which_start == WhichStart::First;
        if starts_unsteered {
            gates.add(self.scheduler_would_evict(&unsteered.pod, 1, rooms).await?);
        }
        gates.add(self.volume_would_leak());
        if !self.uses_topology() {
            if is_steered {
                gates.extend(self.launch_gates(question, cluster, course.cold_pool.as_ref()).await?);
            }
            if starts_unsteered && (self.daily_cap(question) != GateAnswer::Clear || self.minds_growth()) {
                if rooms.lack_free_room(&unsteered.pod).await? {
                    gates.extend(self.launch_gates(question, cluster, None).await?);
                } else if question.is_scheduled {
                    // It seems to fit. The pin keeps a wrong guess, or a user who is quicker, from launching a node.
                    let answers = self.launch_gates(question, cluster, None).await?;
                    clearance.is_held_to_ready_nodes = answers.iter().any(|answer| *answer != GateAnswer::Clear);
                }
            }
            if !is_steered && self.preempts_by_design(cluster, rooms) {
                clearance.intended = Some((Path::Preempt, probe.limits_if_preempting));
            }
        }
        let Some(mut steered) = course.steered else { return Ok(()) };
        if clearance.is_held_to_ready_nodes {
            let nodes = rooms.with_free_room_first(&unsteered.pod);
            let nodes = &nodes[..nodes.len().min(MOST_PINNED)];
            (steered, unsteered) = (steered.pinned_to(nodes), unsteered.pinned_to(nodes));
        }
        let steered = if question.which_start == WhichStart::First { unsteered } else { steered };
        self.mind_shared_nodes(&steered.pod, rooms, clearance).await?;
        clearance.steered = Some(steered);
        Ok(())
    }

    /// Not measuring must never improve a number: says so first if a held probe would have found no room.
    ///
    /// That alone holds a warm resume, which would otherwise find the node that its first start had launched.
    async fn note_full_pool(
        &self,
        question: &NextStart<'_>,
        rooms: &mut Rooms<'_>,
        gates: &mut Gates,
    ) -> Result<(), ApiError> {
        let matters = question.which_start == WhichStart::First || (question.is_scheduled && !gates.are_open());
        if !matters || question.probe.steering == Steering::Cold || gates.user_would_wait.is_some() {
            return Ok(());
        }
        let pod = &self.unsteered_in(question.zone).pod;
        rooms.read_likeliest().await?;
        if !rooms.lack_free_room(pod).await? {
            return Ok(());
        }
        if let Some(mut full) = gates::pool::pool_full(rooms.total(pod), question.zone, self.uses_topology()) {
            if question.probe.resume && !self.uses_topology() {
                full.fix.push_str(" A cold resume probe times the wait.");
            }
            let stranded = question.zone.and_then(|zone| self.stranded_in(zone, rooms));
            gates.held_by.splice(0..0, [full].into_iter().chain(stranded));
        }
        Ok(())
    }

    fn stranded_in(&self, zone: &str, rooms: &Rooms) -> Option<Cause> {
        let (pod, need) = (&self.draft.pod, self.draft.pod.worst_requests());
        let usable = |room: Room| if self.uses_topology() { room.free } else { room.total() };
        let with_room =
            rooms.nodes.iter().filter(|node| pod.placement().allows(node) && usable(rooms.on(node, &need)) > 0);
        let others: BTreeSet<&str> =
            with_room.filter_map(|node| node.metadata.label(ZONE)).filter(|other| *other != zone).collect();
        resume::no_warm_node_in_zone(zone, &others)
    }

    /// `daily-cap` and `pool-would-grow`, for a start that has a node launched.
    async fn launch_gates(
        &self,
        question: &NextStart<'_>,
        cluster: &Snapshot,
        cold_pool: Option<&NodePool>,
    ) -> Result<Vec<GateAnswer>, ApiError> {
        Ok(vec![self.daily_cap(question), self.pool_would_grow(&self.draft.pod, 1, cluster, cold_pool).await?])
    }

    fn daily_cap(&self, question: &NextStart) -> GateAnswer {
        ledger::daily_cap(question.ledger, self.config.safety.daily_cap)
    }

    fn unsteered_in(&self, zone: Option<&str>) -> SpaceDraft {
        self.draft.clone().in_zone(zone)
    }
}
