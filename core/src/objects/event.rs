//! Core events.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Meta;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub metadata: Meta,
    pub involved_object: Reference,
    pub related: Option<Reference>,
    #[serde(rename = "type")]
    pub severity: String,
    pub reason: String,
    pub message: String,
    pub reporting_component: String,
    pub source: EventSource,
    pub event_time: Option<Timestamp>,
    pub first_timestamp: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub field_path: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EventSource {
    pub component: String,
}

impl Event {
    pub fn is_warning(&self) -> bool {
        self.severity == "Warning"
    }

    /// The names that follow `prefix`, such as `node/`, in Karpenter's `Nominated` message.
    pub fn nominees<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        self.message.split([' ', ',']).filter_map(move |word| word.strip_prefix(prefix))
    }

    /// Every kubelet gives the last two as it starts.
    pub fn is_warning_on_a_node(&self) -> bool {
        self.is_warning()
            && matches!(self.involved_object.kind.as_str(), "Node" | "NodeClaim")
            && !matches!(self.reason.as_str(), "InvalidDiskCapacity" | "CgroupV1")
    }

    /// Karpenter and the scheduler share the reason `FailedScheduling`.
    pub fn is_from_karpenter(&self) -> bool {
        [&self.reporting_component, &self.source.component].iter().any(|reporter| reporter.contains("karpenter"))
    }

    /// Whether the event is about this very object, and not an earlier one of its name.
    pub fn is_about(&self, kind: &str, object: &Meta) -> bool {
        self.involved_object.kind == kind && self.involved_object.names(object)
    }

    /// A ReplicaSet is named after its Deployment, with a hash.
    pub fn is_about_replica_set_of(&self, deployment: &str) -> bool {
        self.involved_object.name.rsplit_once('-').is_some_and(|(owner, _)| owner == deployment)
    }

    /// A pod is named after its Deployment, with a hash and a suffix.
    pub fn is_about_pod_of(&self, deployment: &str) -> bool {
        self.involved_object.kind == "Pod" && self.involved_object.name.rsplitn(3, '-').nth(2) == Some(deployment)
    }

    /// When it first happened. The API server's own stamp is preferred: a node's clock may be off.
    pub fn happened(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.or(self.event_time).or(self.first_timestamp)
    }
}

impl Reference {
    /// The name in a field path such as `spec.initContainers{name}`.
    pub fn container(&self) -> Option<&str> {
        self.field_path.split_once('{')?.1.strip_suffix('}')
    }

    pub fn names(&self, object: &Meta) -> bool {
        if self.uid.is_empty() {
            self.name == object.name && self.namespace == object.namespace
        } else {
            self.uid == object.uid
        }
    }
}
