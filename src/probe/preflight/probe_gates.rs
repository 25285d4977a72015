//! Asks the gates that bear on one start of a probe.

use std::collections::BTreeSet;

use canary_core::gates::ledger::{self, Ledger};
use canary_core::gates::{self, Answer, Gates, resume};
use canary_core::objects::{NodePool, ZONE};
use canary_core::pool::room::Room;
use canary_core::seen::Seen;
use canary_core::startup::{Cause, Code, Path, Snapshot, Steering};

use super::{Clearance, Preflight, Rooms, admission, eviction};
use crate::cluster::{ApiError, Observer};
use crate::config::Probe;
use crate::probe::ProbeError;
use crate::probe::manifest::Blueprint;

/// Which of a probe's starts is next.
#[derive(Clone, Copy, PartialEq)]
pub enum Leg {
    Only,
    /// It only makes the volume of a resume. The resume's gates are asked too, so that it is not made in vain.
    First,
    Resume,
}

pub struct Question<'a> {
    pub probe: &'a Probe,
    pub leg: Leg,
    /// The zone that it is aimed at, or that its volume is in.
    pub zone: Option<&'a str>,
    pub ledger: Seen<&'a Ledger>,
    pub is_scheduled: bool,
    /// The answer of the sweep's gate.
    pub leftovers: Answer,
}

impl Preflight<'_> {
    /// Asks every gate but the Lease's.
    pub async fn clear_probe(&self, question: &Question<'_>, observer: &Observer) -> Result<Clearance, ProbeError> {
        let (probe, cluster) = (question.probe, &observer.snapshot);
        let mut clearance =
            Clearance { intended: Some((probe.steering.path(), probe.limits)), ..self.undecided(cluster) };
        let gates = &mut clearance.gates;
        if question.is_scheduled {
            let (queues, now) = (self.blueprint.queue_names(), self.api.server_now());
            gates.add(ledger::recent_eviction(
                question.ledger.clone(),
                &queues,
                self.config.safety.eviction_pause,
                now,
            ));
            let needs_pool = probe.steering != Steering::Cold && !self.uses_topology();
            gates.add(self.empty_pool(cluster, clearance.warm_nodes, needs_pool).await?);
        }
        if self.uses_topology() && probe.steering != Steering::Coexist {
            gates.hold(gates::pool::no_topology_fit(probe.steering.path()));
        }
        let mut rooms = Rooms::new(self.api, cluster, &self.unsteered_in(question.zone).pod);
        if gates.are_open() {
            self.steer_and_ask(question, observer, &mut rooms, &mut clearance).await?;
        }
        clearance.gates.add(question.leftovers.clone());
        self.note_full_pool(question, &mut rooms, &mut clearance.gates).await?;
        Ok(clearance)
    }

    async fn steer_and_ask(
        &self,
        question: &Question<'_>,
        observer: &Observer,
        rooms: &mut Rooms<'_>,
        clearance: &mut Clearance,
    ) -> Result<(), ProbeError> {
        let (probe, cluster, gates) = (question.probe, &observer.snapshot, &mut clearance.gates);
        let course = self.steer(question, observer, rooms, gates).await?;
        let unsteered = self.unsteered_in(course.zone.as_deref());
        let is_steered = probe.steering != Steering::Coexist;
        let starts_unsteered = !is_steered || question.leg == Leg::First;
        // Kueue is not told of a volume's zone, so it is also asked about the pod that names none.
        if is_steered || course.zone.is_some() {
            let admission = admission(course.steered.as_ref().unwrap_or(&self.blueprint), &self.queues, 1);
            gates.extend(eviction::would_evict(self.api, &admission, rooms, true).await?);
        }
        if starts_unsteered {
            gates.extend(eviction::would_evict(self.api, &admission(&unsteered, &self.queues, 1), rooms, false).await?);
        }
        gates.add(self.volume_would_leak());
        if !self.uses_topology() {
            if is_steered {
                gates.extend(self.launch_gates(question, cluster, course.cold_pool.as_ref()).await?);
            }
            if starts_unsteered {
                gates.extend(self.launch_gates_unless_it_fits(question, cluster, &unsteered, rooms).await?);
            }
            if !is_steered && self.preempts_by_design(cluster, rooms) {
                clearance.intended = Some((Path::Preempt, probe.limits_if_preempting));
            }
        }
        clearance.steered = course.steered.map(|steered| if question.leg == Leg::First { unsteered } else { steered });
        Ok(())
    }

    /// Not measuring must never improve a number: says so first if a held probe would have found no room.
    ///
    /// That alone holds a warm resume, which would otherwise find the node that its first start had launched.
    async fn note_full_pool(
        &self,
        question: &Question<'_>,
        rooms: &mut Rooms<'_>,
        gates: &mut Gates,
    ) -> Result<(), ApiError> {
        // An empty pool has had its answer, and a probe that has no path here would have measured nothing.
        let is_excused = |cause: &Cause| matches!(cause.code, Code::PoolPaused | Code::PoolFull | Code::NoTopologyFit);
        let matters = question.leg == Leg::First || (question.is_scheduled && !gates.are_open());
        if !matters || question.probe.steering == Steering::Cold || gates.held_by.iter().any(is_excused) {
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
        let (pod, need) = (&self.blueprint.pod, self.blueprint.pod.worst_requests());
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
        question: &Question<'_>,
        cluster: &Snapshot,
        cold_pool: Option<&NodePool>,
    ) -> Result<Vec<Answer>, ApiError> {
        let grows = if self.minds_growth() { self.pool_would_grow(cluster, cold_pool).await? } else { Answer::Clear };
        Ok(vec![self.daily_cap(question), grows])
    }

    async fn launch_gates_unless_it_fits(
        &self,
        question: &Question<'_>,
        cluster: &Snapshot,
        unsteered: &Blueprint,
        rooms: &mut Rooms<'_>,
    ) -> Result<Vec<Answer>, ApiError> {
        if self.daily_cap(question) == Answer::Clear && !self.minds_growth() {
            return Ok(Vec::new());
        }
        if rooms.lack_free_room(&unsteered.pod).await? {
            return self.launch_gates(question, cluster, None).await;
        }
        // It fits, unless the nodes hold pods that we cannot see.
        let gate = if self.minds_growth() { Code::PoolWouldGrow } else { Code::DailyCap };
        Ok(vec![Answer::of(gate, || rooms.loads().map(|_| None))])
    }

    fn daily_cap(&self, question: &Question) -> Answer {
        ledger::daily_cap(question.ledger.clone(), self.config.safety.daily_cap)
    }

    fn minds_growth(&self) -> bool {
        !self.config.safety.allow_pool_growth && self.may_grow()
    }

    fn uses_topology(&self) -> bool {
        admission(&self.blueprint, &self.queues, 1).uses_topology()
    }

    fn unsteered_in(&self, zone: Option<&str>) -> Blueprint {
        self.blueprint.clone().in_zone(zone)
    }
}
