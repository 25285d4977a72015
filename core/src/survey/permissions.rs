//! The permissions that `doctor` asks about, and what is lost without each.
//!
//! The list itself is the chart's `rules.yaml`, and a test holds this file to it.

#[cfg(test)]
mod tests;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::config::Config;
use crate::objects::{
    ClusterQueue, Cohort, Deployment, Event, Kind, LimitRange, LocalQueue, Namespace, Node, NodeClaim, NodePool,
    OWN_QUEUE, PersistentVolume, PersistentVolumeClaim, Pod, PriorityClass, ResourceFlavor, StorageClass, Topology,
    Workload, WorkloadPriorityClass, Workspace, WorkspaceAccessStrategy, WorkspaceConnection, WorkspaceTemplate,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Permission {
    pub group: &'static str,
    pub resource: &'static str,
    pub verbs: &'static [&'static str],
    /// `None` for the whole cluster.
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub is_required: bool,
    /// What follows without it.
    pub loss: &'static str,
}

/// Where the canary works, as far as that could be found.
#[derive(Default)]
pub struct Places {
    pub probed: Vec<String>,
    pub templates: Vec<String>,
    pub access_strategies: Vec<String>,
    pub warm_pools: Vec<String>,
    /// The namespace and name of each autoscaler's ConfigMap.
    pub autoscaler_settings: Vec<(String, String)>,
}

const GET: &[&str] = &["get"];
const LIST: &[&str] = &["list"];
const FOLLOW: &[&str] = &["list", "watch"];
const NO_OWN_QUEUE: &str = "a probe is skipped wherever the team's queue can preempt";
const SKIPPED: &str = "a probe cannot tell whom it might evict, and is skipped";

pub fn used(config: &Config, places: &Places) -> Vec<Permission> {
    let mut all = Vec::new();
    for namespace in &places.probed {
        let workspaces = optional::<Workspace>(&["create", "delete", "list", "watch"], "no probe can run");
        let here = [
            Permission { is_required: true, ..workspaces },
            optional::<Workspace>(GET, "`explain` cannot read a Space"),
            optional::<Pod>(FOLLOW, "a start has no phases and no path"),
            optional::<Event>(FOLLOW, "image pulls and most causes go unseen"),
            optional::<PersistentVolumeClaim>(FOLLOW, "volume trouble goes unseen, and a leaked claim unnoticed"),
            optional::<Workload>(FOLLOW, "a wait in Kueue has no cause"),
            optional::<LimitRange>(LIST, "the size of a container that names none is unknown"),
            optional::<LocalQueue>(GET, SKIPPED),
            optional::<LocalQueue>(&["create", "delete", "patch"], NO_OWN_QUEUE).named(OWN_QUEUE),
            optional::<Namespace>(GET, "a probe cannot tell whether Task Governance covers its namespace"),
        ];
        all.extend(here.map(|permission| permission.within(namespace)));
    }
    for namespace in &places.probed {
        let here = || config.probes.iter().filter(|probe| probe.space.namespace_or(namespace) == namespace);
        let resume =
            here().any(|probe| probe.resume).then(|| optional::<Workspace>(&["patch"], "no resume probe can run"));
        let open = here()
            .any(|probe| probe.open)
            .then(|| optional::<WorkspaceConnection>(&["create"], "no probe can open its page"));
        all.extend(resume.into_iter().chain(open).map(|it| Permission { is_required: true, ..it.within(namespace) }));
    }
    for namespace in &places.templates {
        all.push(optional::<WorkspaceTemplate>(GET, "a dry run must find the template's defaults").within(namespace));
        all.push(optional::<WorkspaceTemplate>(LIST, "a misspelt template gets no suggestion").within(namespace));
    }
    for namespace in &places.access_strategies {
        let loss = "a Space's sidecars go unseen, so a probe takes them to be large";
        all.push(optional::<WorkspaceAccessStrategy>(GET, loss).within(namespace));
    }
    for namespace in &places.warm_pools {
        all.push(
            optional::<Pod>(FOLLOW, "coexist cannot be told from spare, nor warm nodes counted").within(namespace),
        );
        all.push(optional::<Deployment>(LIST, "a paused or autoscaled pool goes unnoticed").within(namespace));
    }
    for (namespace, name) in &places.autoscaler_settings {
        all.push(
            optional::<ConfigMap>(GET, "a probe cannot tell whether it would grow the pool")
                .within(namespace)
                .named(name),
        );
    }
    all.extend(cluster_wide());
    // The Lease is created by an update, so RBAC checks even that by name.
    let lease =
        optional::<Lease>(&["create", "get", "update", "delete"], "a probe cannot take its turn, and is skipped");
    all.push(lease.within(&config.safety.lease_namespace).named("spaces-canary"));
    if let Some(namespace) = &config.state.namespace {
        let state = |name, loss| optional::<ConfigMap>(&["get", "patch"], loss).within(namespace).named(name);
        all.push(state("spaces-canary-outbox", "results are lost while CloudWatch cannot be reached"));
        all.push(state("spaces-canary-evidence", "the evidence of a bad start goes with the pod"));
    }
    all
}

fn cluster_wide() -> [Permission; 17] {
    [
        optional::<Node>(FOLLOW, SKIPPED),
        optional::<NodeClaim>(FOLLOW, "launches are not counted and their failures have no cause"),
        optional::<NodePool>(&["get", "list"], "a cold probe cannot be steered"),
        optional::<Event>(FOLLOW, "Karpenter's events, and preemptions outside the warm pool, go unseen"),
        optional::<Pod>(LIST, SKIPPED),
        optional::<Deployment>(LIST, "the warm pool and its autoscaler are found only in a named namespace"),
        optional::<Workload>(LIST, "a probe is skipped where topology-aware scheduling shares its nodes"),
        optional::<ClusterQueue>(LIST, SKIPPED),
        optional::<ClusterQueue>(&["create", "delete", "get", "patch"], NO_OWN_QUEUE).named(OWN_QUEUE),
        optional::<Cohort>(LIST, "a probe cannot tell whether a team that has used its quota could borrow"),
        optional::<ResourceFlavor>(LIST, SKIPPED),
        optional::<WorkloadPriorityClass>(LIST, "a missing priority class goes unnamed"),
        optional::<PriorityClass>(LIST, "a probe is skipped whenever the nodes are full"),
        optional::<Topology>(LIST, "under topology-aware scheduling a forecast may count too many nodes"),
        optional::<PersistentVolume>(GET, "a resume that gets no node cannot name its volume's zone"),
        optional::<PersistentVolume>(LIST, "a resume probe misses a zone that has volumes and no node"),
        optional::<StorageClass>(LIST, "a volume that would be retained goes unnoticed"),
    ]
}

fn optional<K: Kind>(verbs: &'static [&'static str], loss: &'static str) -> Permission {
    let group = K::API_VERSION.split_once('/').map_or("", |(group, _)| group);
    Permission { group, resource: K::PLURAL, verbs, namespace: None, name: None, is_required: false, loss }
}

impl Permission {
    fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// The resource as kubectl takes it.
    pub fn qualified(&self) -> String {
        if self.group.is_empty() { self.resource.into() } else { format!("{}.{}", self.resource, self.group) }
    }
}
