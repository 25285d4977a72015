//! Volume claims and their classes.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::VolumeNodeAffinity;
use k8s_openapi::api::storage::v1::CSINodeSpec;
use serde::{Deserialize, Serialize};

use super::{Meta, Node};

pub const EBS_DRIVER: &str = "ebs.csi.aws.com";

/// A released volume is detached and deleted well within this time.
const RECLAIMED_WITHIN: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PersistentVolumeClaim {
    pub metadata: Meta,
    pub spec: VolumeClaimSpec,
    pub status: VolumeClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeClaimSpec {
    pub volume_name: Option<String>,
    #[serde(skip_serializing)]
    pub storage_class_name: Option<String>,
    #[serde(skip_serializing)]
    pub access_modes: Vec<String>,
}

impl PersistentVolumeClaim {
    /// Whether one more pod can mount it, on any node, and take it from nobody.
    pub fn is_shared(&self) -> bool {
        self.spec.access_modes.iter().any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany")
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeClaimStatus {
    pub phase: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StorageClass {
    pub metadata: Meta,
    pub provisioner: String,
    pub reclaim_policy: Option<String>,
}

impl StorageClass {
    /// The class that a claim naming `wanted`, or none, gets. Of several defaults the newest wins.
    pub fn chosen<'a>(classes: &'a [Self], wanted: Option<&str>) -> Option<&'a Self> {
        match wanted {
            Some(name) => classes.iter().find(|class| class.metadata.name == name),
            None => classes
                .iter()
                .filter(|class| class.metadata.annotations.is_default_class.as_deref() == Some("true"))
                .max_by_key(|class| class.metadata.creation_timestamp),
        }
    }

    pub fn retains(&self) -> bool {
        self.reclaim_policy.as_deref() == Some("Retain")
    }
}

/// It has its node's name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct CSINode {
    pub metadata: Meta,
    spec: CSINodeSpec,
}

impl CSINode {
    /// `None` for no limit. `claimed` volumes of the node's pods may not be attached yet.
    pub fn free_slots(&self, driver: &str, node: &Node, claimed: usize) -> Option<usize> {
        let limit = self.spec.drivers.iter().find(|it| it.name == driver)?.allocatable.as_ref()?.count?;
        Some(usize::try_from(limit).ok()?.saturating_sub(node.volumes_of(driver).max(claimed)))
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PersistentVolume {
    pub metadata: Meta,
    spec: VolumeSpec,
    status: VolumeStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeSpec {
    claim_ref: Option<Meta>,
    node_affinity: VolumeNodeAffinity,
    persistent_volume_reclaim_policy: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct VolumeStatus {
    phase: String,
    last_phase_transition_time: Option<Timestamp>,
}

impl PersistentVolume {
    /// Its claim is gone, and it is not simply on its way out too.
    pub fn has_outlived_claim(&self, now: Timestamp) -> bool {
        let is_kept = self.spec.persistent_volume_reclaim_policy == "Retain";
        let since = self.status.last_phase_transition_time;
        let is_late = since.is_none_or(|since| now.duration_since(since) > RECLAIMED_WITHIN);
        match self.status.phase.as_str() {
            "Released" => is_kept || is_late,
            phase => phase == "Failed",
        }
    }

    /// The namespace and name of its claim.
    pub fn claim(&self) -> Option<(String, String)> {
        self.spec.claim_ref.as_ref().map(|claim| (claim.namespace.clone(), claim.name.clone()))
    }

    /// A retained volume goes on naming a claim that is gone, whose name may have been used again.
    pub fn serves(&self, namespace: &str, claim: &str) -> bool {
        let names_it = self.spec.claim_ref.as_ref().is_some_and(|own| own.namespace == namespace && own.name == claim);
        names_it && !matches!(self.status.phase.as_str(), "Released" | "Failed")
    }

    /// Empty if any zone will do. A CSI driver may use a zone label of its own.
    pub fn zones(&self) -> Vec<String> {
        let terms = self.spec.node_affinity.required.iter().flat_map(|required| &required.node_selector_terms);
        let rules = terms.flat_map(|term| term.match_expressions.iter().flatten());
        let in_zone = rules.filter(|rule| rule.key.ends_with("/zone") && rule.operator == "In");
        in_zone.flat_map(|rule| rule.values.clone().unwrap_or_default()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_released_volume_gets_time_to_be_deleted() {
        let has_outlived = |phase, second| {
            let status = json!({"phase": phase, "lastPhaseTransitionTime": Timestamp::UNIX_EPOCH});
            let volume: PersistentVolume = serde_json::from_value(json!({"status": status})).unwrap();
            volume.has_outlived_claim(Timestamp::from_second(second).unwrap())
        };
        assert!(has_outlived("Released", 301) && has_outlived("Failed", 1));
        assert!(!has_outlived("Released", 299) && !has_outlived("Bound", 301));
    }
}
