//! The names of what `world/` sets up.

pub const NAMESPACE: &str = "hyperpod-ns-team-a";
/// In the same cohort, with no quota of its own: each of its Spaces borrows.
pub const OTHER_NAMESPACE: &str = "hyperpod-ns-team-b";
pub const TEMPLATE: &str = "jupyter-cpu";
pub const TEMPLATE_NAMESPACE: &str = "jupyter-k8s-system";
pub const LOCAL_QUEUE: &str = "hyperpod-ns-team-a-localqueue";
pub const CLUSTER_QUEUE: &str = "hyperpod-ns-team-a-clusterqueue";
pub const FLAVOR: &str = "ml-m5-12xlarge";
pub const TOPOLOGY: &str = "hyperpod-default";
pub const PRIORITY_CLASS: &str = "interactive-priority";
pub const WARM_NAMESPACE: &str = "overprovisioning";
pub const PLACEHOLDERS: &str = "spaces-placeholder-cpu";
pub const PLACEHOLDER_CLASS: &str = "overprovisioning-placeholder";
pub const NODE_POOL: &str = "spaces";
pub const COLD_NODE_POOL: &str = "spaces-canary-cold";
/// Karpenter did not launch it, and a default Space does not fit on it.
pub const SYSTEM_NODE: &str = "hyperpod-i-00000000000000000";
/// Its kubelet is real. See [`Lab::with_real_node`](crate::Lab::with_real_node).
pub const REAL_NODE: &str = "real-node";
/// busybox, in the real node's registry. It runs the line in its variable `SCRIPT`.
pub const SHELL_IMAGE: &str = "example.test/shell:1";
pub const STORAGE_CLASS: &str = "spaces-ebs";
pub const RETAIN_STORAGE_CLASS: &str = "spaces-ebs-retain";
pub const IMAGE: &str = "public.ecr.aws/sagemaker/sagemaker-distribution:latest-cpu";
pub const ACCESS_STRATEGY: &str = "hyperpod-access-strategy";
pub const SIDECAR_IMAGE: &str = "example.test/ssm-agent:1";
pub const MISSING_IMAGE: &str = "public.ecr.aws/sagemaker/sagemaker-distribution:missing";
/// Who a child process is, under [`Lab::env`](crate::Lab::env).
pub const CANARY_USER: &str = "canary";
/// Who the lab's helpers, `kubectl` and `helm` are.
pub const ADMIN_USER: &str = "lab-admin";
/// The stand-ins do not see an object with this label, so bulk data costs them nothing.
pub const INERT_LABEL: &str = "lab/inert";

/// For how many seconds a Workspace fails its access probe once its pod is Ready.
pub(crate) const ACCESS_DELAY_ANNOTATION: &str = "lab/access-delay";
pub(crate) const STAND_IN_USER: &str = "lab-stand-in";
pub(crate) const REAL_NODE_LABEL: &str = "lab/real";
/// Where a pod finds the API server.
pub(crate) const API_SERVICE_ADDRESS: &str = "10.96.0.1";
pub(crate) const WORKSPACE_LABEL: &str = "workspace.jupyter.org/workspace-name";
pub const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub const PRIORITY_LABEL: &str = "kueue.x-k8s.io/priority-class";
pub(crate) const POOL_LABEL: &str = "karpenter.sh/nodepool";
pub(crate) const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub(crate) const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
