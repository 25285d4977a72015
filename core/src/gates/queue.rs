//! Which queue a probe goes through, so that Kueue evicts nobody for it, and what the team's queue says meanwhile.

use serde_json::{Value, json};

use super::GateAnswer;
use crate::objects::{ClusterQueue, Labels, LocalQueue, NAMESPACE_NAME, Quantity, ResourceGroup};
use crate::pool::placement::selects;
use crate::pool::queues::Queues;
use crate::pool::space_pod::SpacePod;
use crate::pool::team_queue::{FlavorRoom, TeamQueue};
use crate::seen::{Seen, Unread};
use crate::startup::{Cause, Code};
use crate::text::quote;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueueRoute {
    NoQueue,
    /// Nobody can ever be preempted there, so Kueue itself shows whether a Space waits.
    TeamQueue,
    OwnQueue,
}

/// A Space of a team, as Kueue would meet it.
pub struct Queueing<'a> {
    pub namespace: &'a str,
    pub pod: &'a SpacePod,
    /// The LocalQueue that the pod names, if there is such a one.
    pub local_queue: &'a Seen<Option<LocalQueue>>,
    pub queues: &'a Queues,
}

impl<'a> Queueing<'a> {
    pub fn route(&self) -> Seen<QueueRoute> {
        if !self.queues.has_kueue {
            return Ok(QueueRoute::NoQueue);
        }
        // Kueue may put a pod that names no queue in one that we cannot see.
        let local = self.local_queue.as_ref()?;
        if self.pod.queue.is_none() {
            return Ok(QueueRoute::NoQueue);
        }
        let all = self.queues.cluster_queues.as_ref()?;
        // Cohorts can share a parent, so a queue of any cohort may reclaim from the team's.
        let cohorts_preempt = all.iter().any(|queue| queue.cohort().is_some() && queue.can_evict());
        let is_harmless = |team: &ClusterQueue| !(team.can_evict() || (team.cohort().is_some() && cohorts_preempt));
        let team = local.as_ref().and_then(|local| self.queues.cluster_queue(local).ok());
        Ok(if team.is_some_and(is_harmless) { QueueRoute::TeamQueue } else { QueueRoute::OwnQueue })
    }

    pub fn team(&self) -> Seen<TeamQueue<'a>> {
        let local = self.local_queue.as_ref()?.as_ref().ok_or_else(|| Unread("the LocalQueue was not found".into()))?;
        TeamQueue::new(self.queues, local, self.pod)
    }

    pub fn uses_topology(&self) -> bool {
        self.team().is_ok_and(|team| team.uses_topology())
    }

    /// Whether the team's ClusterQueue selects namespaces by more than their name.
    pub fn needs_namespace_labels(&self) -> bool {
        self.selects_namespace(&Err(Unread(String::new()))).is_err()
    }

    /// Held if a user's Space would wait in the team's queue, with the cause that it would have.
    pub fn user_would_wait(&self, namespace_labels: &Seen<Labels>) -> GateAnswer {
        if let Some(cause) = self.missing().or_else(|| self.stopped()) {
            return GateAnswer::Held(cause);
        }
        let (selected, quota) = (self.unselected(namespace_labels), self.full());
        if matches!(selected, GateAnswer::Held(_)) || quota == GateAnswer::Clear { selected } else { quota }
    }

    pub fn selects_namespace(&self, labels: &Seen<Labels>) -> Seen<bool> {
        let Some(local) = self.local_queue.as_ref()? else { return Ok(false) };
        let Some(selector) = &self.queues.cluster_queue(local)?.spec.namespace_selector else { return Ok(false) };
        // Every namespace has its name as a label, so a selector on that alone needs no read.
        let by_name = Labels::from([(NAMESPACE_NAME.into(), self.namespace.into())]);
        let rules = selector.match_expressions.iter().flatten().map(|rule| &rule.key);
        let mut keys = selector.match_labels.iter().flat_map(Labels::keys).chain(rules);
        Ok(selects(selector, if keys.all(|key| key == NAMESPACE_NAME) { &by_name } else { labels.as_ref()? }))
    }

    /// The spec of a ClusterQueue with no cohort and no preemption, in which so many `spaces` land as the team's would.
    pub fn own_queue_spec(&self, spaces: usize) -> Seen<Value> {
        let team = self.team()?;
        let wanted = self.pod.ample_requests().times(spaces);
        // A flavor stays in the list with no quota, since whether a topology applies depends on all of them.
        let flavor = |room: FlavorRoom, is_unknown: bool| {
            let quota = |(name, available): (&String, &Quantity)| {
                let amount = match room.spaces {
                    0 if is_unknown => wanted.get(name),
                    0 => Quantity::ZERO,
                    _ => wanted.get(name).min(*available),
                };
                json!({"name": name, "nominalQuota": amount.to_string()})
            };
            json!({"name": room.name, "resources": Vec::from_iter(room.available.0.iter().map(quota))})
        };
        let group = |group: &'a ResourceGroup| {
            let rooms = team.rooms(group, spaces);
            // We go on with no room only if more may be out of sight, or Kueue is to refuse the pod itself.
            let is_unknown = rooms.iter().all(|room| room.spaces == 0);
            let covered = Vec::from_iter(rooms.first().into_iter().flat_map(|room| room.available.0.keys().cloned()));
            let flavors = Vec::from_iter(rooms.into_iter().map(|room| flavor(room, is_unknown)));
            json!({"coveredResources": covered, "flavors": flavors})
        };
        Ok(json!({
            "namespaceSelector": {"matchLabels": {NAMESPACE_NAME: self.namespace}},
            "resourceGroups": Vec::from_iter(team.queue.spec.resource_groups.iter().map(group)),
        }))
    }

    fn missing(&self) -> Option<Cause> {
        let (name, namespace) = (self.pod.queue.as_ref()?, self.namespace);
        let what = match self.local_queue.as_ref().ok()? {
            None => format!("There is no LocalQueue {name} in {namespace}"),
            Some(local) if self.queues.cluster_queues.is_ok() && self.queues.cluster_queue(local).is_err() => {
                format!("There is no ClusterQueue {}, which LocalQueue {name} names", local.spec.cluster_queue)
            }
            Some(_) => return None,
        };
        Some(Cause::missing_queue(format!("{what}, so a user's Space would wait for good."), namespace))
    }

    fn stopped(&self) -> Option<Cause> {
        let local = self.local_queue.as_ref().ok()?.as_ref()?;
        let cluster = self.queues.cluster_queue(local).ok()?;
        let (kind, meta, conditions) = match (cluster.is_active(), local.is_active()) {
            (false, _) => ("ClusterQueue", &cluster.metadata, &cluster.status.conditions),
            (_, false) => ("LocalQueue", &local.metadata, &local.status.conditions),
            _ => return None,
        };
        let why = conditions.failing("Active").map_or("it is stopped".into(), |inactive| quote(&inactive.message));
        let message = format!("{kind} {} is inactive, so a user's Space would wait: {why}", meta.name);
        Some(Cause::stopped_queue(message, &local.metadata.name))
    }

    fn unselected(&self, labels: &Seen<Labels>) -> GateAnswer {
        GateAnswer::of(Code::QueueRefused, || {
            let (queue, namespace) = (&self.team()?.queue.metadata.name, self.namespace);
            Ok((!self.selects_namespace(labels)?).then(|| {
                Cause::new(
                    Code::QueueRefused,
                    format!("The namespaceSelector of ClusterQueue {queue} leaves out {namespace}, so a user's Space would wait."),
                    "Label the namespace to match it, or name the team's own queue with --queue.",
                )
            }))
        })
    }

    fn full(&self) -> GateAnswer {
        GateAnswer::of(Code::QueueFull, || {
            let team = self.team()?;
            Ok(team.is_full()?.then(|| {
                let or_evict = if team.queue.can_evict() { ", or evict other work" } else { "" };
                let message = format!(
                    "ClusterQueue {} has no quota for a Space ({}) and can borrow none, so a user's would wait{or_evict}.",
                    team.queue.metadata.name, team.need
                );
                Cause::full_queue(message, self.namespace)
            }))
        })
    }
}
