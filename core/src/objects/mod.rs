//! The few fields that we read of each Kubernetes kind, as plain data.
//!
//! Everything else is dropped while parsing. That keeps memory low in a large cluster, and it is
//! why a trace cannot hold an environment value, a Secret or `managedFields`.

mod autoscaling;
mod cron_job;
mod deployment;
mod event;
mod extended;
mod karpenter;
mod kueue;
pub mod labels;
mod meta;
mod node;
mod pod;
mod policy;
mod quantity;
mod storage;
mod workspace;

use std::sync::Arc;

pub use autoscaling::*;
pub use cron_job::*;
pub use deployment::*;
pub use event::*;
pub use extended::{Extended, is_accelerator};
pub use k8s_openapi::api::authentication::v1::SelfSubjectReview;
pub use karpenter::*;
pub use kueue::*;
pub use meta::*;
pub use node::*;
pub use pod::*;
pub use policy::*;
pub use quantity::*;
use serde::de::DeserializeOwned;
use serde_json::Value;
pub use storage::*;
pub use workspace::*;

/// A kind of object and where the API serves it.
pub trait Kind: DeserializeOwned + Send + Sync + 'static {
    const KIND: &'static str;
    /// For Kueue this is the newest version; the client swaps in the one that the cluster serves.
    const API_VERSION: &'static str;
    const PLURAL: &'static str;
}

macro_rules! kinds {
    ($($kind:ident $api_version:literal $plural:literal,)*) => {$(
        impl Kind for $kind {
            const KIND: &'static str = stringify!($kind);
            const API_VERSION: &'static str = $api_version;
            const PLURAL: &'static str = $plural;
        }
    )*};
}

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;

kinds! {
    CSINode "storage.k8s.io/v1" "csinodes",
    ClusterQueue "kueue.x-k8s.io/v1beta2" "clusterqueues",
    Cohort "kueue.x-k8s.io/v1beta2" "cohorts",
    ConfigMap "v1" "configmaps",
    CronJob "batch/v1" "cronjobs",
    Deployment "apps/v1" "deployments",
    Event "v1" "events",
    HorizontalPodAutoscaler "autoscaling/v2" "horizontalpodautoscalers",
    Lease "coordination.k8s.io/v1" "leases",
    LimitRange "v1" "limitranges",
    LocalQueue "kueue.x-k8s.io/v1beta2" "localqueues",
    Namespace "v1" "namespaces",
    Node "v1" "nodes",
    NodeClaim "karpenter.sh/v1" "nodeclaims",
    NodePool "karpenter.sh/v1" "nodepools",
    PersistentVolume "v1" "persistentvolumes",
    PersistentVolumeClaim "v1" "persistentvolumeclaims",
    Pod "v1" "pods",
    PriorityClass "scheduling.k8s.io/v1" "priorityclasses",
    ResourceFlavor "kueue.x-k8s.io/v1beta2" "resourceflavors",
    ScaledObject "keda.sh/v1alpha1" "scaledobjects",
    SelfSubjectAccessReview "authorization.k8s.io/v1" "selfsubjectaccessreviews",
    SelfSubjectReview "authentication.k8s.io/v1" "selfsubjectreviews",
    StorageClass "storage.k8s.io/v1" "storageclasses",
    SubjectAccessReview "authorization.k8s.io/v1" "subjectaccessreviews",
    Topology "kueue.x-k8s.io/v1beta2" "topologies",
    Workload "kueue.x-k8s.io/v1beta2" "workloads",
    WorkloadPriorityClass "kueue.x-k8s.io/v1beta2" "workloadpriorityclasses",
    Workspace "workspace.jupyter.org/v1alpha1" "workspaces",
    WorkspaceAccessStrategy "workspace.jupyter.org/v1alpha1" "workspaceaccessstrategies",
    WorkspaceConnection "connection.workspace.jupyter.org/v1alpha1" "workspaceconnections",
    WorkspaceTemplate "workspace.jupyter.org/v1alpha1" "workspacetemplates",
}

macro_rules! evidence {
    ($($kind:ident)*) => {
        /// An object of a kind that can be evidence about a start. Cheap to clone.
        #[derive(Clone, Debug)]
        pub enum Object {
            $($kind(Arc<$kind>),)*
        }

        $(impl From<$kind> for Object {
            fn from(object: $kind) -> Self {
                Self::$kind(Arc::new(object))
            }
        })*

        impl Object {
            pub fn meta(&self) -> &Meta {
                match self {
                    $(Self::$kind(object) => &object.metadata,)*
                }
            }

            /// `None` for a kind that says nothing about a start.
            pub fn parse(kind: &str, json: &str) -> serde_json::Result<Option<Self>> {
                Ok(match kind {
                    $(stringify!($kind) => Some(serde_json::from_str::<$kind>(json)?.into()),)*
                    _ => None,
                })
            }

            pub fn to_json(&self) -> Value {
                match self {
                    $(Self::$kind(object) => with_type(&**object),)*
                }
            }
        }
    };
}

evidence! {
    Deployment Event Node NodeClaim PersistentVolume PersistentVolumeClaim Pod Workload WorkloadPriorityClass Workspace
}

/// The object as the API would spell it: with its type, and without absent fields.
pub fn with_type<K: Kind + serde::Serialize>(object: &K) -> Value {
    let mut json = serde_json::json!(object);
    drop_absent(&mut json);
    json["apiVersion"] = K::API_VERSION.into();
    json["kind"] = K::KIND.into();
    json
}

fn drop_absent(json: &mut Value) {
    match json {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty()));
            fields.values_mut().for_each(drop_absent);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_absent),
        _ => {}
    }
}
