//! Deployments: the placeholders', the autoscaler's and each Space's.

use serde::{Deserialize, Serialize};

use super::{Conditions, Meta, Pod};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deployment {
    pub metadata: Meta,
    pub spec: DeploymentSpec,
    pub status: DeploymentStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentSpec {
    pub replicas: Option<usize>,
    pub template: Pod,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentStatus {
    pub replicas: usize,
    #[serde(skip_serializing)]
    pub ready_replicas: usize,
    pub conditions: Conditions,
}

impl Deployment {
    /// When its pods first served. The controller leaves this stamp alone when they fail later.
    pub fn rolled_out_at(&self) -> Option<jiff::Timestamp> {
        self.status
            .conditions
            .holding("Progressing")
            .filter(|it| it.reason == "NewReplicaSetAvailable")?
            .last_update_time
    }

    pub fn wanted(&self) -> usize {
        self.spec.replicas.unwrap_or(1)
    }
}
