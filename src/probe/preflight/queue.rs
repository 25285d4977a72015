//! Reads the team's queue, and finds the queue that our Spaces go through.

use canary_core::gates::queue::{QueueRoute, Queueing};
use canary_core::gates::{GateAnswer, Gates};
use canary_core::objects::Namespace;
use canary_core::startup::Code;

use super::{Clearance, Preflight};
use crate::cluster::{ApiError, seen};
use crate::probe::own_queue::{Obstacle, OwnQueue};

impl Preflight<'_> {
    pub fn queueing(&self) -> Queueing<'_> {
        self.draft.queueing(&self.queues)
    }

    pub fn uses_topology(&self) -> bool {
        self.queueing().uses_topology()
    }

    pub(super) fn goes_through_team_queue(&self) -> bool {
        self.queueing().route() == Ok(QueueRoute::TeamQueue)
    }

    /// For Spaces that will not meet the team's queue themselves: leaving it must not flatter a number.
    pub(super) async fn ask_team_queue(&self, gates: &mut Gates) -> Result<(), ApiError> {
        let queueing = self.queueing();
        if queueing.route() == Ok(QueueRoute::NoQueue) {
            return Ok(());
        }
        let mut namespace = Ok(Namespace::default());
        if queueing.needs_namespace_labels() {
            namespace = seen(self.api.get("", queueing.namespace).await)?;
        }
        gates.add_of_team(queueing.user_would_wait(&namespace.map(|namespace| namespace.metadata.labels)));
        Ok(())
    }

    /// Sends the steered Spaces through a queue of their own, unless nobody can be preempted in the team's.
    pub(super) async fn choose_queue(&self, spaces: usize, clearance: &mut Clearance) -> Result<(), ApiError> {
        let (Some(steered), None) = (&clearance.steered, &clearance.gates.user_would_wait) else { return Ok(()) };
        let queueing = steered.queueing(&self.queues);
        let queue = match queueing.route() {
            Ok(QueueRoute::NoQueue | QueueRoute::TeamQueue) => return Ok(()),
            route => route.and_then(|_| OwnQueue::like(&queueing, spaces)),
        };
        match queue {
            Err(unread) => clearance.gates.add(GateAnswer::Unchecked(Code::WouldEvict, unread)),
            Ok(queue) => {
                let obstacle = queue.try_out(self.api, steered).await?;
                clearance.steered = Some(steered.clone().through_own_queue());
                clearance.own_queue = Some(queue);
                clearance.stop_at(obstacle);
            }
        }
        Ok(())
    }
}

impl Clearance {
    pub fn stop_at(&mut self, obstacle: Option<Obstacle>) {
        match obstacle {
            Some(Obstacle::NotAllowed(cause)) => self.gates.hold(cause),
            Some(Obstacle::KueueDown(cause)) => self.gates.user_would_wait = Some(cause),
            None => {}
        }
    }
}
