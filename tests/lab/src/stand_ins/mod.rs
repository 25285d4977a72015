//! Small controllers that play the parts of a HyperPod cluster that cannot run here.

pub mod autoscaler;
mod context;
mod control_loop;
pub mod events;
pub mod karpenter;
pub mod kubelet;
pub mod kueue;
mod operator;
mod volumes;
pub mod webhooks;

use std::sync::Arc;

use crate::cluster::Options;
use crate::runtime::Task;
pub use context::Context;
use control_loop::spawn;

pub fn watched_kinds(options: &Options) -> impl Iterator<Item = &'static str> {
    let groups: [(bool, &[&str]); 4] = [
        (
            true,
            &[
                "Pod",
                "Node",
                "Namespace",
                "DaemonSet",
                "Deployment",
                "Service",
                "ConfigMap",
                "PersistentVolumeClaim",
                "PersistentVolume",
                "PriorityClass",
                "StorageClass",
            ],
        ),
        (options.workspaces, &["Workspace"]),
        (
            options.kueue.is_some(),
            &["Workload", "ClusterQueue", "LocalQueue", "ResourceFlavor", "WorkloadPriorityClass"],
        ),
        (options.karpenter, &["NodePool", "NodeClaim"]),
    ];
    groups.into_iter().filter(|(present, _)| *present).flat_map(|(_, kinds)| kinds.iter().copied())
}

pub fn start(cx: &Arc<Context>, options: &Options) -> Vec<Task> {
    let mut tasks = vec![
        spawn(cx, kubelet::Kubelet::default()),
        spawn(cx, volumes::Provisioner),
        spawn(cx, autoscaler::Autoscaler),
    ];
    tasks.extend(options.workspaces.then(|| spawn(cx, operator::Operator)));
    tasks.extend(options.kueue.map(|version| spawn(cx, kueue::Kueue(version))));
    tasks.extend(options.karpenter.then(|| spawn(cx, karpenter::Karpenter::default())));
    tasks
}
