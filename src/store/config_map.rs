//! The ConfigMaps in which the canary keeps its state.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::cluster::{Api, ApiError};

/// Says what a ConfigMap holds.
pub const STATE_LABEL: &str = "spaces-canary/state";

#[derive(Clone, Copy)]
pub struct StateMap<'a> {
    pub name: &'a str,
    pub role: &'a str,
}

pub const OUTBOX: StateMap = StateMap { name: "spaces-canary-outbox", role: "outbox" };
pub const EVIDENCE: StateMap = StateMap { name: "spaces-canary-evidence", role: "evidence" };

impl StateMap<'_> {
    /// The whole object, with this `content`: its data, its annotations or both.
    pub fn manifest(self, mut content: Value) -> Value {
        content["apiVersion"] = "v1".into();
        content["kind"] = "ConfigMap".into();
        content["metadata"]["name"] = self.name.into();
        content["metadata"]["labels"] = json!({"app.kubernetes.io/name": "spaces-canary", STATE_LABEL: self.role});
        content
    }

    /// Adds keys. The chart creates the ConfigMap; without it, the first write does.
    pub async fn add(self, api: &Api, namespace: &str, data: Value) -> Result<ConfigMap, ApiError> {
        self.merge(api, namespace, json!({"data": data})).await
    }

    pub async fn merge(self, api: &Api, namespace: &str, content: Value) -> Result<ConfigMap, ApiError> {
        match api.merge_patch(namespace, self.name, &content).await {
            Err(error) if error.is_absent() => api.create(namespace, &self.manifest(content)).await,
            other => other,
        }
    }
}
