//! Kueue's kinds, read alike in `v1beta1` and `v1beta2`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Taint, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};

use super::{ConditionStatus, Conditions, Labels, Meta, Named, Node, Pod, Quantity};

pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
/// The name of the probe's own LocalQueue, and of its ClusterQueue.
pub const OWN_QUEUE: &str = "spaces-canary";
/// The label that every namespace has its name in.
pub const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workload {
    pub metadata: Meta,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub queue_name: String,
    pub active: Option<bool>,
    #[serde(skip_serializing)]
    pub pod_sets: Vec<PodSet>,
    pub priority: i64,
    pub priority_class_name: Option<String>,
    pub priority_class_ref: Option<Named>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodSet {
    pub template: Pod,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub conditions: Conditions,
    pub admission: Option<WorkloadAdmission>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadAdmission {
    pub cluster_queue: String,
    pub pod_set_assignments: Vec<Assignment>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Assignment {
    /// By resource.
    pub flavors: BTreeMap<String, String>,
}

impl Workload {
    /// The flavors that it was given.
    pub fn flavors(&self) -> impl Iterator<Item = &String> {
        let assignments = self.status.admission.iter().flat_map(|admission| &admission.pod_set_assignments);
        assignments.flat_map(|assignment| assignment.flavors.values())
    }

    pub fn pod_uid(&self) -> Option<&str> {
        self.metadata.label("kueue.x-k8s.io/job-uid")
    }

    pub fn priority_class(&self) -> Option<&str> {
        let by_ref = self.spec.priority_class_ref.as_ref().map(|class| class.name.as_str());
        by_ref.or(self.spec.priority_class_name.as_deref())
    }

    /// Whether Kueue may yet admit it, with no change to it or to its queue's set-up.
    pub fn is_waiting(&self) -> bool {
        let conditions = &self.status.conditions;
        let is_set_aside = conditions
            .failing("QuotaReserved")
            .is_some_and(|refused| ["Inadmissible", "Misconfigured", "Suspended"].contains(&refused.reason.as_str()));
        self.status.admission.is_none()
            && self.spec.active != Some(false)
            && !conditions.holds("Finished")
            && !is_set_aside
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadPriorityClass {
    pub metadata: Meta,
    pub value: i64,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueue {
    pub metadata: Meta,
    pub spec: LocalQueueSpec,
    pub status: ConditionStatus,
}

impl LocalQueue {
    pub fn is_active(&self) -> bool {
        is_active(&self.status.conditions, self.spec.stop_policy.as_deref())
    }
}

fn is_active(conditions: &Conditions, stop_policy: Option<&str>) -> bool {
    conditions.failing("Active").is_none() && stop_policy.is_none_or(|policy| policy == "None")
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LocalQueueSpec {
    pub stop_policy: Option<String>,
    pub cluster_queue: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueue {
    pub metadata: Meta,
    pub spec: ClusterQueueSpec,
    pub status: ClusterQueueStatus,
}

impl ClusterQueue {
    /// Kueue leaves a queue that is stopped or broken out of its cohort.
    pub fn is_active(&self) -> bool {
        is_active(&self.status.conditions, self.spec.stop_policy.as_deref())
    }

    pub fn cohort(&self) -> Option<&str> {
        self.spec.cohort_name.as_deref().filter(|name| !name.is_empty())
    }

    pub fn flavor_names(&self) -> impl Iterator<Item = &str> {
        self.spec.resource_groups.iter().flat_map(|group| &group.flavors).map(|flavor| flavor.name.as_str())
    }

    pub fn admission_checks(&self) -> Vec<String> {
        let by_flavor = self.spec.admission_checks_strategy.admission_checks.iter().map(|check| &check.name);
        self.spec.admission_checks.iter().chain(by_flavor).cloned().collect()
    }

    /// Kueue allows `borrowWithinCohort` only beside `reclaimWithinCohort`, so these two tell.
    pub fn can_evict(&self) -> bool {
        let Preemption { within_cluster_queue, reclaim_within_cohort } = self.spec.preemption;
        within_cluster_queue != PreemptionPolicy::Never || reclaim_within_cohort != PreemptionPolicy::Never
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueSpec {
    #[serde(alias = "cohort")]
    pub cohort_name: Option<String>,
    /// Without one, the queue admits from no namespace.
    pub namespace_selector: Option<LabelSelector>,
    pub stop_policy: Option<String>,
    pub preemption: Preemption,
    pub flavor_fungibility: Fungibility,
    pub resource_groups: Vec<ResourceGroup>,
    admission_checks: Vec<String>,
    admission_checks_strategy: AdmissionChecksStrategy,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AdmissionChecksStrategy {
    admission_checks: Vec<Named>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cohort {
    pub metadata: Meta,
    pub spec: CohortSpec,
}

impl Cohort {
    pub fn parent(&self) -> Option<&str> {
        self.spec.parent_name.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CohortSpec {
    pub parent_name: Option<String>,
    pub resource_groups: Vec<ResourceGroup>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Preemption {
    pub within_cluster_queue: PreemptionPolicy,
    pub reclaim_within_cohort: PreemptionPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum PreemptionPolicy {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    /// Also any policy that a later Kueue adds, since it might evict anyone.
    #[serde(other)]
    Any,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fungibility {
    pub when_can_borrow: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceGroup {
    pub covered_resources: Vec<String>,
    pub flavors: Vec<FlavorAmounts>,
}

/// One flavor's quota in the spec, or its reservation in the status.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlavorAmounts {
    pub name: String,
    pub resources: Vec<ResourceAmounts>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceAmounts {
    pub name: String,
    pub nominal_quota: Quantity,
    pub borrowing_limit: Option<Quantity>,
    pub lending_limit: Option<Quantity>,
    pub total: Quantity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterQueueStatus {
    pub conditions: Conditions,
    pub flavors_reservation: Vec<FlavorAmounts>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResourceFlavor {
    pub metadata: Meta,
    pub spec: FlavorSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FlavorSpec {
    pub node_labels: Labels,
    pub node_taints: Vec<Taint>,
    pub tolerations: Vec<Toleration>,
    pub topology_name: Option<String>,
}

impl FlavorSpec {
    pub fn covers(&self, node: &Node) -> bool {
        self.node_labels.iter().all(|(key, value)| node.metadata.label(key) == Some(value))
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Topology {
    pub metadata: Meta,
    pub spec: TopologySpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TopologySpec {
    pub levels: Vec<TopologyLevel>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyLevel {
    pub node_label: String,
}
