//! Pods, and the placement fields that they share with Workspaces.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Affinity, Toleration, TopologySpreadConstraint};
use serde::{Deserialize, Serialize};

use super::{
    Condition, Conditions, HOSTNAME, Labels, MAIN_CONTAINER, Meta, Requirements, Resources, WORKSPACE_NAME,
    WorkspaceSpec,
};

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Option<String>,
    pub node_selector: Labels,
    pub affinity: Option<Box<Affinity>>,
    pub tolerations: Vec<Toleration>,
    #[serde(skip_serializing)]
    pub topology_spread_constraints: Vec<TopologySpreadConstraint>,
    pub priority_class_name: Option<String>,
    pub priority: Option<i64>,
    pub preemption_policy: Option<String>,
    pub volumes: Vec<PodVolume>,
    #[serde(skip_serializing)]
    pub service_account_name: Option<String>,
    pub scheduling_gates: Vec<Named>,
    pub init_containers: Vec<Container>,
    pub containers: Vec<Container>,
    /// Of the pod as a whole.
    pub resources: Option<Requirements>,
    pub overhead: Option<Resources>,
    pub termination_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub image_pull_policy: Option<String>,
    pub restart_policy: Option<String>,
    pub resources: Requirements,
    pub lifecycle: Option<Lifecycle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_probe: Option<ReadinessProbe>,
    // Read for the autoscaler's flags, and never written: a command line can hold a token.
    #[serde(skip_serializing)]
    pub command: Vec<String>,
    #[serde(skip_serializing)]
    pub args: Vec<String>,
}

/// Only that there is one is kept: its command or its headers can hold a token.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct ReadinessProbe {}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    post_start: Option<LifecycleHook>,
}

/// Only that there is one: its command can hold a token.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct LifecycleHook {}

impl Container {
    pub fn has_post_start_hook(&self) -> bool {
        self.lifecycle.as_ref().is_some_and(|lifecycle| lifecycle.post_start.is_some())
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodVolume {
    persistent_volume_claim: Option<ClaimedVolume>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimedVolume {
    claim_name: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    /// Why the kubelet failed the pod as a whole.
    pub reason: Option<String>,
    pub message: Option<String>,
    pub nominated_node_name: Option<String>,
    pub conditions: Conditions,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerState {
    pub waiting: Option<Waiting>,
    pub running: Option<Running>,
    pub terminated: Option<Terminated>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Waiting {
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Running {
    pub started_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    pub exit_code: i32,
    pub reason: String,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Pod {
    pub fn node(&self) -> Option<&str> {
        self.spec.node_name.as_deref().filter(|name| !name.is_empty())
    }

    /// Its node, or the one that Kueue's topology-aware scheduling has set aside for it.
    pub fn assigned_node(&self) -> Option<&str> {
        let chosen = self.spec.node_selector.get(HOSTNAME).filter(|_| !self.is_gated_by_kueue());
        self.node().or(chosen.map(String::as_str))
    }

    /// Only the DaemonSet controller sets this label.
    pub fn is_of_daemon_set(&self) -> bool {
        self.metadata.label("pod-template-generation").is_some()
    }

    pub fn workspace(&self) -> Option<&str> {
        self.metadata.label(WORKSPACE_NAME)
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.holds("Ready")
    }

    /// A finished pod takes no room on its node.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_gated_by_kueue(&self) -> bool {
        self.spec.scheduling_gates.iter().any(|gate| gate.name.starts_with("kueue.x-k8s.io/"))
    }

    /// The scheduler's refusal, while it stands.
    pub fn unschedulable(&self) -> Option<&Condition> {
        self.status.conditions.failing("PodScheduled").filter(|condition| condition.reason == "Unschedulable")
    }

    pub fn was_preempted(&self) -> bool {
        let target = self.status.conditions.holding("DisruptionTarget");
        target.is_some_and(|condition| condition.reason == "PreemptionByScheduler")
    }

    /// The kubelet failed it before it ran any container. Admission handlers each have a reason of their own.
    pub fn was_refused_by_node(&self) -> bool {
        // A pod that is evicted from a node, or from one that shuts down, is marked as a target first.
        let was_removed = self.status.conditions.holds("DisruptionTarget") || self.has_run() || self.was_evicted();
        self.status.phase == "Failed" && self.status.reason.is_some() && self.node().is_some() && !was_removed
    }

    /// By its kubelet, which had admitted it.
    pub fn was_evicted(&self) -> bool {
        self.status.reason.as_deref() == Some("Evicted")
            && (self.status.conditions.holds("DisruptionTarget")
                || self.status.message.as_deref().is_some_and(is_eviction))
    }

    pub fn has_run(&self) -> bool {
        self.container_statuses().any(|status| {
            let mut exits = status.state.terminated.iter().chain(&status.last_state.terminated);
            status.state.running.is_some() || exits.any(|exit| exit.reason != "ContainerStatusUnknown")
        })
    }

    pub fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }
}

/// The kubelet also gives the reason `Evicted` to a pod that it turns away while it is under pressure.
pub fn is_eviction(message: &str) -> bool {
    message.contains("low on resource") || message.contains("exceed")
}

impl PodSpec {
    pub fn volume_claims(&self) -> impl Iterator<Item = &str> {
        self.volumes.iter().filter_map(|volume| Some(volume.persistent_volume_claim.as_ref()?.claim_name.as_str()))
    }

    /// Without the node that Kueue chose for this pod of `space`. What Kueue adds for the flavor stays.
    pub fn unpinned(&self, space: &WorkspaceSpec) -> Self {
        let mut pod = self.clone();
        pod.node_selector.retain(|key, _| key != HOSTNAME || space.node_selector.contains_key(key));
        pod
    }

    pub fn service_account(&self) -> &str {
        self.service_account_name.as_deref().unwrap_or("default")
    }

    /// What the scheduler reserves: sidecars add to the containers, other init containers run alone.
    pub fn requests(&self) -> Resources {
        let mut sidecars = Resources::default();
        let mut init_peak = Resources::default();
        for container in &self.init_containers {
            let with_sidecars = container.resources.effective().plus(&sidecars);
            init_peak = init_peak.at_least(&with_sidecars);
            if container.restart_policy.as_deref() == Some("Always") {
                sidecars = with_sidecars;
            }
        }
        let running =
            self.containers.iter().fold(sidecars, |sum, container| sum.plus(&container.resources.effective()));
        let mut total = running.at_least(&init_peak);
        if let Some(whole) = &self.resources {
            // A pod's own request replaces the sum. Its limit stands in only where no container asks.
            for (name, limit) in &whole.limits.0 {
                total.0.entry(name.clone()).or_insert(*limit);
            }
            total.0.extend(whole.requests.0.clone());
        }
        total.plus(&self.overhead.clone().unwrap_or_default()).with_pod_slot()
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    /// The IDE's container, in a Space's pod.
    pub fn main_container(&self) -> Option<&Container> {
        self.containers.iter().find(|container| container.name == MAIN_CONTAINER).or(self.containers.first())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    #[test]
    fn requests_count_sidecars_limits_and_the_largest_init_container() {
        let spec: PodSpec = from_json(json!({
            "initContainers": [
                {"restartPolicy": "Always", "resources": {"requests": {"cpu": "1", "memory": "1Gi"}}},
                {"resources": {"requests": {"cpu": "4"}}}
            ],
            "containers": [{"resources": {"requests": {"cpu": 2}, "limits": {"cpu": "8", "memory": "2Gi", "nvidia.com/gpu": 1}}}]
        }));
        assert_eq!(spec.requests(), from_json(json!({"cpu": "5", "memory": "3Gi", "nvidia.com/gpu": 1, "pods": 1})));
    }

    #[test]
    fn a_pods_own_requests_replace_its_containers() {
        let spec: PodSpec = from_json(json!({
            "resources": {"requests": {"cpu": "6"}, "limits": {"cpu": "8", "memory": "4Gi"}},
            "containers": [{"resources": {"requests": {"cpu": 2, "nvidia.com/gpu": 1}}}]
        }));
        assert_eq!(spec.requests(), from_json(json!({"cpu": "6", "memory": "4Gi", "nvidia.com/gpu": 1, "pods": 1})));
    }
}
