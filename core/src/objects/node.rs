//! Nodes and their well-known labels.

use k8s_openapi::api::core::v1::Taint;
use serde::{Deserialize, Serialize};

use super::{Conditions, Meta, Resources};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const NODE_POOL: &str = "karpenter.sh/nodepool";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub metadata: Meta,
    pub spec: NodeSpec,
    pub status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSpec {
    #[serde(rename = "providerID", skip_serializing)]
    pub provider_id: Option<String>,
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeStatus {
    #[serde(skip_serializing)]
    pub capacity: Resources,
    pub allocatable: Resources,
    pub conditions: Conditions,
    #[serde(skip_serializing)]
    pub volumes_attached: Vec<AttachedVolume>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AttachedVolume {
    name: String,
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.status.conditions.holds("Ready")
    }

    /// How many are attached. Each is named `kubernetes.io/csi/DRIVER^ID`.
    pub fn volumes_of(&self, driver: &str) -> usize {
        let prefix = format!("kubernetes.io/csi/{driver}^");
        self.status.volumes_attached.iter().filter(|volume| volume.name.starts_with(&prefix)).count()
    }

    /// Ready, and neither cordoned nor on its way out.
    pub fn takes_pods(&self) -> bool {
        self.is_ready() && !self.spec.unschedulable && !self.metadata.is_deleting()
    }
}
