//! Karpenter's kinds.

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, Taint};
use serde::{Deserialize, Serialize};

use super::{Conditions, Meta, NODE_POOL, Requirements, Resources};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClaim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub requirements: Vec<NodeSelectorRequirement>,
    pub taints: Vec<Taint>,
    pub resources: Requirements,
    #[serde(skip_serializing)]
    pub expire_after: Option<String>,
    #[serde(skip_serializing)]
    pub termination_grace_period: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub node_name: Option<String>,
    #[serde(rename = "providerID", skip_serializing)]
    pub provider_id: Option<String>,
    pub conditions: Conditions,
}

impl NodeClaim {
    pub fn pool(&self) -> Option<&str> {
        self.metadata.label(NODE_POOL)
    }
}

impl ClaimSpec {
    /// The values that a label is held to, if a requirement lists them.
    pub fn allowed(&self, key: &str) -> Option<&[String]> {
        let mut listing = self.requirements.iter().filter(|rule| rule.key == key && rule.operator == "In");
        listing.next()?.values.as_deref()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePool {
    pub metadata: Meta,
    pub spec: PoolSpec,
    pub status: PoolStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolSpec {
    /// What each of its NodeClaims starts as.
    pub template: NodeClaim,
    pub limits: Resources,
    pub disruption: Disruption,
    /// Set only on a static pool.
    pub replicas: Option<usize>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disruption {
    pub consolidation_policy: Option<String>,
    pub consolidate_after: Option<String>,
    pub budgets: Vec<Budget>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Budget {
    pub nodes: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// Empty for every reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolStatus {
    pub resources: Resources,
    pub conditions: Conditions,
}

impl NodePool {
    /// How long an empty node stays. `None` for ever.
    pub fn consolidate_after(&self) -> Option<std::time::Duration> {
        humantime::parse_duration(self.spec.disruption.consolidate_after.as_deref().unwrap_or("0s")).ok()
    }

    /// The claim that this pool would make.
    pub fn next_claim(&self) -> NodeClaim {
        let mut claim = self.spec.template.clone();
        claim.metadata.labels.insert(NODE_POOL.into(), self.metadata.name.clone());
        claim
    }
}
