//! Why the warm pool did not serve a start.

use std::collections::BTreeSet;

use super::{CauseContext, EVENT_LAG};
use crate::objects::{Extended, Node, Pod};
use crate::pool::blockage::{self, Blockage, NO_SLOT_FIX};
use crate::pool::placement::Placement;
use crate::pool::pools::missing_devices;
use crate::pool::warm::{self, WarmNode};
use crate::startup::evidence::PodHistory;
use crate::startup::{Cause, Code, Feed, Path, Phase, Timing};
use crate::text::{count, quote};

/// What the pod found when it first asked for a node.
pub struct MissedPool<'a> {
    context: &'a CauseContext<'a>,
    pod: &'a PodHistory,
    /// The scheduler's words, oldest first.
    refusals: Vec<&'a str>,
    warm: Vec<WarmNode<'a>>,
}

impl<'a> MissedPool<'a> {
    /// `None` for a start that took the path that it meant to, or a faster one.
    pub fn of(context: &'a CauseContext<'a>) -> Option<Self> {
        let (start, pod) = (context.start, context.pods.last()?.history);
        let meant = start.terms.intended.map_or(Path::Coexist, |(path, _)| path);
        let events = start.events_on(pod, &["FailedScheduling"]).into_iter().map(|(_, event)| event);
        let reported = events.filter(|event| !event.is_from_karpenter()).map(|event| event.message.as_str());
        // In a rebuilt start the pod holds only the last refusal.
        let first = pod.first_refusal.as_deref().filter(|_| start.terms.timing == Timing::Watch);
        let refusals = Vec::from_iter(first.into_iter().chain(reported).chain(pod.refusal.as_deref()));
        let has_waited = context.lost_time_in(Phase::Provision) || context.lost_time_in(Phase::Schedule);
        let is_missed = match context.path {
            Path::Cold | Path::Spare => true,
            Path::Unknown => !refusals.is_empty() && pod.nominated.is_none() && !context.found_room,
            Path::Preempt => meant != Path::Preempt,
            Path::Coexist => has_waited && !refusals.is_empty(),
        };
        (is_missed && meant != Path::Cold).then(|| {
            let warm = warm::warm_nodes((&pod.latest.spec).into(), start.before.nodes(), start.before.placeholders());
            Self { context, pod, refusals, warm }
        })
    }

    pub fn causes(&self) -> Vec<Cause> {
        [self.tainted(), self.no_volume_slot(), self.may_not_preempt()].into_iter().flatten().collect()
    }

    fn said(&self, signs: &[&str]) -> Option<&'a str> {
        self.refusals.iter().copied().find(|words| signs.iter().any(|sign| words.contains(sign)))
    }

    fn is_blind(&self) -> bool {
        [Feed::Nodes, Feed::Placeholders].iter().any(|feed| self.context.start.before.is_blind(*feed))
    }

    fn tainted(&self) -> Option<Cause> {
        // A node's taints of today prove nothing of a start that is rebuilt.
        let is_proven = match self.refusals.is_empty() {
            true => self.context.start.terms.timing == Timing::Watch,
            false => self.said(&["taint", "unschedulable"]).is_some(),
        };
        let blocked = if is_proven { self.blocked_nodes() } else { return None };
        let Some((node, why)) = blocked.first() else { return self.tainted_by_the_schedulers_word() };
        let usable =
            self.warm.iter().filter(|warm| blocked.iter().all(|(it, _)| it.metadata.name != warm.node.metadata.name));
        let usable = usable.count();
        let others = if usable == 0 { String::new() } else { format!(" The other {usable} did not take it either.") };
        let message = format!(
            "The Space could not use {}: {}.{others}",
            count(blocked.len(), "warm node"),
            blockage::described(&blocked)
        );
        // With warm nodes left, a start that found room was not slowed by the loss.
        (usable == 0 || !self.context.path.is_warm())
            .then(|| Cause::new(Code::NodeTainted, message, why.fix(&node.metadata.name)))
    }

    /// The pool's nodes that the pod would have used but for a taint or a cordon.
    fn blocked_nodes(&self) -> Vec<(&'a Node, Blockage)> {
        let (start, spec) = (self.context.start, &self.pod.latest.spec);
        let (space, need) = (Placement::from(spec), spec.requests());
        let asked_at = self.pod.unschedulable.or(self.pod.ungated).unwrap_or_default().at + EVENT_LAG;
        let holders = Vec::from_iter(start.before.placeholders().filter(|pod| warm::held_node(pod).is_some()));
        let held: BTreeSet<&str> = holders.iter().filter_map(|pod| pod.node()).collect();
        let homeless = start.before.placeholders().find(|pod| pod.node().is_none());
        let has_accelerator = |resources| Extended::of(resources).accelerators() > 0 || has_gpu(resources);

        let nodes = start.before.nodes().filter(|node| node.is_ready()).filter_map(|node| {
            let name = node.metadata.name.as_str();
            let node = start.node_states.get(name).and_then(|states| states.at(asked_at)).unwrap_or(node);
            let why = Blockage::of(space, node).filter(|why| *why != Blockage::NotReady)?;
            let is_of_pool = match held.contains(name) {
                // A taint that its placeholder expects reserves the node, which is a fault only if no other is warm.
                true => holders.iter().filter(|pod| pod.node() == Some(name)).any(|pod| {
                    let is_for_others = has_accelerator(&node.status.allocatable) && !has_accelerator(&need);
                    Blockage::under(&pod.spec, node).is_some() || (self.warm.is_empty() && !is_for_others)
                }),
                false => homeless.is_some_and(|pod| was_driven_off(pod, node)),
            };
            (is_of_pool && space.selects(node) && missing_devices(&need, node).is_empty()).then_some((node, why))
        });
        nodes.collect()
    }

    /// Nodes that are not meant for Spaces have taints too, so it counts only if the scheduler gives no other reason.
    fn tainted_by_the_schedulers_word(&self) -> Option<Cause> {
        let is_stuck = self.pod.node().is_none() && self.context.blames(Phase::Provision);
        let is_only_taints = |words: &&&str| {
            let reasons =
                words.split_once("available: ").map_or("", |(_, rest)| rest.split(". ").next().unwrap_or(rest));
            reasons.split(", ").all(|reason| reason.contains("untolerated taint") || reason.contains("unschedulable"))
        };
        let mut candidates = self.refusals.first().into_iter().chain(self.refusals.last().filter(|_| is_stuck));
        let words = candidates.find(is_only_taints).filter(|_| self.is_blind())?;
        Some(Cause::new(
            Code::NodeTainted,
            format!("Every node had a taint or a cordon that kept the Space off. Scheduler: {}", quote(words)),
            "An admin can see which, with `spaces-canary doctor` or `kubectl describe nodes`.",
        ))
    }

    /// The scheduler counts volumes only on a node that has passed its tests of labels, taints and room.
    fn no_volume_slot(&self) -> Option<Cause> {
        let words = quote(self.said(&["max volume count"])?);
        Some(Cause::new(
            Code::NoVolumeSlot,
            format!("Ready nodes had room for the Space, but no slot for another volume. Scheduler: {words}"),
            format!("{NO_SLOT_FIX}. `kubectl get csinodes -o yaml` shows each node's limit."),
        ))
    }

    fn may_not_preempt(&self) -> Option<Cause> {
        let spec = &self.pod.latest.spec;
        let is_forbidden = spec.preemption_policy.as_deref() == Some("Never") || self.said(&["Policy=Never"]).is_some();
        let would_yield = |warm: &WarmNode| {
            warm.node.status.allocatable.holds(&spec.requests()) > 0
                && warm.placeholders.iter().any(|pod| pod.spec.priority < spec.priority.or(Some(0)))
        };
        let words = self.said(&["Insufficient", "Too many pods", "anti-affinity"]).filter(|_| is_forbidden)?;
        let class =
            spec.priority_class_name.as_deref().map_or("its PriorityClass".into(), |it| format!("PriorityClass {it}"));
        (self.warm.iter().any(would_yield) || self.is_blind()).then(|| {
            Cause::new(
                Code::MayNotPreempt,
                format!(
                    "No node had free room, and the pod may evict no placeholder: {class} has `preemptionPolicy: Never`. Scheduler: {}",
                    quote(words)
                ),
                format!("Create {class} again with `preemptionPolicy: PreemptLowerPriority`, or stop it being the default."),
            )
        })
    }

    /// For when nothing else says why it waited for a node.
    pub fn in_the_schedulers_words(&self) -> Option<Cause> {
        let needed_node = self.context.path == Path::Cold
            || (!self.context.path.is_warm() && self.context.pods.last()?.provisioning.waiting.is_some());
        let words = self.refusals.first().map(|words| format!("Scheduler: {}", quote(words)));
        let (message, fix) = match (self.warm.len(), words) {
            _ if !needed_node => return None,
            (0, Some(words)) if self.is_blind() => (
                format!("No ready node took the Space, so it needed a new one. {words}"),
                "A new node takes some minutes. If that happens often, an admin can keep more nodes warm.",
            ),
            (0, _) => return None,
            (warm, words) => (
                format!(
                    "The pool had {}, but the Space needed a new one. {}",
                    count(warm, "warm node"),
                    words.as_deref().unwrap_or("The scheduler's reasons were not seen.")
                ),
                "If they were full, keep more warm nodes at that hour: `spaces-canary size` says how many. Otherwise mend what the scheduler names, or keep nodes warm that suit this Space.",
            ),
        };
        Some(Cause::new(Code::WarmPoolMissed, message, fix))
    }

    /// The scheduler's words, if placeholders did hold nodes, though none that this Space selects.
    pub fn of_other_nodes(&self) -> Option<String> {
        let is_running = |pod: &Pod| pod.is_ready() && warm::held_node(pod).is_some();
        let words = self.refusals.first().filter(|_| self.context.start.before.placeholders().any(is_running))?;
        Some(quote(words))
    }
}

fn has_gpu(resources: &crate::objects::Resources) -> bool {
    resources.0.iter().any(|(name, amount)| name.ends_with("/gpu") && amount.millis > 0)
}

/// A `NoExecute` taint evicts the placeholder too, from a node that had been in service.
fn was_driven_off(placeholder: &Pod, node: &Node) -> bool {
    let evicts = |why| matches!(why, Blockage::Tainted(taints) if taints.iter().any(|it| it.effect == "NoExecute"));
    node.metadata.label("karpenter.sh/initialized").is_some()
        && Placement::from(&placeholder.spec).selects(node)
        && Blockage::of((&placeholder.spec).into(), node).is_some_and(evicts)
}
