//! What keeps a Space off a node that its labels would let it use.

use k8s_openapi::api::core::v1::Taint;

use super::placement::Placement;
use crate::objects::{Node, PodSpec};
use crate::text::{self, listed};

const HEALTH: &str = "sagemaker.amazonaws.com/node-health-status";
const CORDON: &str = "node.kubernetes.io/unschedulable";

/// Taints that mark trouble, and never reserve a node for some kind of work.
const TROUBLES: [&str; 4] = [HEALTH, "node.kubernetes.io/", "karpenter.sh/", "ebs.csi.aws.com/"];

#[derive(Clone, Debug, PartialEq)]
pub enum Blockage {
    NotReady,
    Leaving,
    Cordoned,
    Tainted(Vec<Taint>),
    NoVolumeSlot,
}

impl Blockage {
    pub fn of(space: Placement, node: &Node) -> Option<Self> {
        Self::by(node, |taint| !space.tolerates(std::slice::from_ref(taint)))
    }

    /// For any Space that this placeholder holds the node for. It runs on under a taint that came after it, and may
    /// tolerate more than a Space does.
    pub fn under(placeholder: &PodSpec, node: &Node) -> Option<Self> {
        let is_trouble = |taint: &Taint| TROUBLES.iter().any(|prefix| taint.key.starts_with(prefix));
        Self::by(node, |taint| {
            is_trouble(taint) || !Placement::from(placeholder).tolerates(std::slice::from_ref(taint))
        })
    }

    fn by(node: &Node, repels: impl Fn(&Taint) -> bool) -> Option<Self> {
        let binding = node.spec.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule" && repels(taint));
        let (cordons, taints): (Vec<Taint>, Vec<Taint>) = binding.cloned().partition(|taint| taint.key == CORDON);
        match () {
            () if !node.is_ready() => Some(Self::NotReady),
            () if node.metadata.is_deleting() => Some(Self::Leaving),
            () if !taints.is_empty() => Some(Self::Tainted(taints)),
            () if node.spec.unschedulable || !cordons.is_empty() => Some(Self::Cordoned),
            () => None,
        }
    }

    /// What to do about it on `node`.
    pub fn fix(&self, node: &str) -> String {
        let has = |sign: &str| matches!(self, Self::Tainted(taints) if taints.iter().any(|it| it.key.contains(sign)));
        let advice = match self {
            Self::NotReady => "Check its kubelet and its instance",
            Self::Cordoned => return format!("If its maintenance is over, run `kubectl uncordon {node}`."),
            Self::NoVolumeSlot => NO_SLOT_FIX,
            Self::Leaving => DRAINING_FIX,
            Self::Tainted(_) if has("karpenter.sh/disrupted") => DRAINING_FIX,
            Self::Tainted(_) if has(HEALTH) => {
                "HyperPod's health checks set this taint while they test a node, and when it fails. Wait for them, or replace the node"
            }
            Self::Tainted(_) if has("-pressure") => {
                "The kubelet lifts this taint once the node has enough of that again"
            }
            Self::Tainted(_) if has("not-ready") => {
                "An agent on the node lifts this taint once it runs. Check that its DaemonSet has a Ready pod there"
            }
            Self::Tainted(_) => {
                "Find what sets the taint and what should lift it. If it is meant to stay, give the template a toleration for it"
            }
        };
        format!("{advice}: `kubectl describe node {node}`.")
    }
}

const DRAINING_FIX: &str = "Karpenter is draining the node, and waits for pods with `do-not-disrupt`. Delete the placeholder there, so that it moves";
pub const NO_SLOT_FIX: &str =
    "An instance takes only so many volumes. Keep more, smaller nodes warm, or choose an instance type that takes more";

/// Follows a node's name.
impl std::fmt::Display for Blockage {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let spelt = |taint: &Taint| {
            let value = taint.value.iter().filter(|value| !value.is_empty()).map(|value| format!("={value}"));
            text::clean(&format!("{}{}:{}", taint.key, String::from_iter(value), taint.effect))
        };
        match self {
            Self::NotReady => f.write_str("is not Ready"),
            Self::Leaving => f.write_str("is being removed"),
            Self::Cordoned => f.write_str("is cordoned"),
            Self::Tainted(taints) => write!(f, "has the taint {}", listed(taints.iter().map(spelt))),
            Self::NoVolumeSlot => f.write_str("has no slot for another volume"),
        }
    }
}

/// `a is cordoned and b has the taint x:NoSchedule`.
pub fn described(blocked: &[(&Node, Blockage)]) -> String {
    listed(blocked.iter().map(|(node, why)| format!("{} {why}", text::clean(&node.metadata.name))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    #[test]
    fn a_placeholder_that_tolerates_everything_hides_no_trouble_and_a_reserved_node_is_no_trouble() {
        let lenient: PodSpec = from_json(json!({"tolerations": [{"operator": "Exists"}]}));
        let is_blocked = |placeholder: &PodSpec, key: &str, effect: &str| {
            let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            let node = json!({"spec": {"taints": [{"key": key, "effect": effect}]}, "status": status});
            Blockage::under(placeholder, &from_json(node)).is_some()
        };
        assert!(is_blocked(&lenient, HEALTH, "NoSchedule") && is_blocked(&PodSpec::default(), "any", "NoSchedule"));
        assert!(!is_blocked(&lenient, "nvidia.com/gpu", "NoSchedule"));
        assert!(!is_blocked(&PodSpec::default(), HEALTH, "PreferNoSchedule"));
    }
}
