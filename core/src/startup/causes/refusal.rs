//! Reads why Kueue holds a Workload. Its reasons differ by version and feature gate, so messages are matched too.
//!
//! One message lists every flavor's objection. The flavor that came nearest to taking the pod explains the wait.

use crate::text::quote;

/// Topology-aware scheduling looked for a node and found none.
const NO_NODE: [&str; 5] = [
    "doesn't allow to fit",
    "allows to fit only",
    "no topology domains",
    "no TAS flavor assigned",
    "no TAS cache information",
];

/// A flavor's topology is not one that the pod can use.
const OTHER_TOPOLOGY: [&str; 4] =
    ["TopologyAwareScheduling", "missing in TAS cache", "the requested level", "topology level"];

const OTHER_NODES: [&str; 2] = ["untolerated taint", "doesn't match node affinity"];
const ABSENT: [&str; 4] = ["doesn't exist", "does not exist", "not found", "terminating or missing"];
const IN_USE: &str = "insufficient unused quota";
const OVER_MAXIMUM: &str = "insufficient quota for";

/// An objection that begins later in a message than this could be cut from its quote.
const QUOTED_IN_FULL: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueueRefusal {
    MissingQueue,
    Stopped,
    /// Others are being evicted for it.
    MakingRoom,
    NoTopologyFit,
    Busy,
    TooSmall,
    NoFlavor,
    Other,
}

/// Kueue's words on one wait.
#[derive(Clone, Copy)]
pub struct QueueWait<'a> {
    pub reason: &'a str,
    pub message: &'a str,
}

impl QueueWait<'_> {
    /// The decisive refusal first. There are two when a flavor lacks a node and a flavor lacks free quota.
    pub fn refusals(self) -> &'static [QueueRefusal] {
        let lacks_node = self.reason == "TopologyPlacementFailed" || self.says(&NO_NODE);
        if self.is_missing_queue() {
            &[QueueRefusal::MissingQueue]
        } else if self.reason == "Suspended" || self.says(&["is inactive", "is stopped"]) {
            &[QueueRefusal::Stopped]
        } else if self.reason == "WaitingForPreemptedWorkloads" || self.says(&["Pending the preemption"]) {
            &[QueueRefusal::MakingRoom]
        } else if lacks_node && self.busy_flavor_at().is_some() {
            &[QueueRefusal::NoTopologyFit, QueueRefusal::Busy]
        } else if lacks_node {
            &[QueueRefusal::NoTopologyFit]
        } else if self.busy_flavor_at().is_some() {
            &[QueueRefusal::Busy]
        } else if self.reason == "ExceedsMaxQuota" || self.says(&[OVER_MAXIMUM, "maximum capacity"]) {
            &[QueueRefusal::TooSmall]
        } else if self.reason == "WaitingForQuota" && !self.says(&["another workload"]) {
            // The same reason is given for losing one scheduling cycle to another Workload.
            &[QueueRefusal::Busy]
        } else if self.says(&OTHER_TOPOLOGY) {
            &[QueueRefusal::NoTopologyFit]
        } else if self.reason == "NoMatchingFlavor" || self.says(&OTHER_NODES) {
            &[QueueRefusal::NoFlavor]
        } else {
            &[QueueRefusal::Other]
        }
    }

    /// The message, from the objection that shows `refusal` if many other flavors come before it.
    pub fn quote(self, refusal: QueueRefusal) -> String {
        let at = match refusal {
            QueueRefusal::NoTopologyFit => self.find(&NO_NODE).or(self.find(&OTHER_TOPOLOGY)),
            QueueRefusal::Busy => self.busy_flavor_at(),
            QueueRefusal::TooSmall => self.find(&[OVER_MAXIMUM]),
            _ => None,
        };
        let objection = at.filter(|at| *at > QUOTED_IN_FULL).and_then(|at| self.message[..at].rfind(", "));
        match objection {
            Some(comma) => quote(&format!("…{}", &self.message[comma + 1..])),
            None if self.message.is_empty() => quote(self.reason),
            None => quote(self.message),
        }
    }

    fn is_missing_queue(self) -> bool {
        // Kueue weighs flavors only once it has found the queue.
        if self.says(&["assign flavors"]) {
            return false;
        }
        let is_misconfigured =
            self.reason == "Misconfigured" && self.says(&["LocalQueue"]) && !self.says(&["inactive"]);
        is_misconfigured || (self.says(&ABSENT) && self.says(&["Queue"]))
    }

    /// Where the message names a flavor that is large enough for the pod, and in use.
    fn busy_flavor_at(self) -> Option<usize> {
        let flavor_at = |at: usize| self.message[at..].split_once(" in flavor ")?.1.split([',', ' ']).next();
        let too_small: Vec<&str> =
            self.message.match_indices(OVER_MAXIMUM).filter_map(|(at, _)| flavor_at(at)).collect();
        let mut in_use = self.message.match_indices(IN_USE).map(|(at, _)| at);
        in_use.find(|at| flavor_at(*at).is_none_or(|flavor| !too_small.contains(&flavor)))
    }

    fn find(self, signs: &[&str]) -> Option<usize> {
        signs.iter().find_map(|sign| self.message.find(sign))
    }

    fn says(self, signs: &[&str]) -> bool {
        self.find(signs).is_some()
    }
}
