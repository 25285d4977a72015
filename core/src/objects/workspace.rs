//! The Spaces operator's kinds.

use k8s_openapi::api::core::v1::{Affinity, Toleration};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ConditionStatus, Container, Labels, Meta, ReadinessProbe, Requirements};

/// On a Space's pod and volume claim.
pub const WORKSPACE_NAME: &str = "workspace.jupyter.org/workspace-name";
/// On a Workspace, and from there on its pod.
pub const TEMPLATE_NAME: &str = "workspace.jupyter.org/template-name";
pub const TEMPLATE_NAMESPACE: &str = "workspace.jupyter.org/template-namespace";
pub const MAIN_CONTAINER: &str = "workspace";
/// The operator's Service sends users there, whatever the IDE.
pub const IDE_PORT: u16 = 8888;

/// A readiness probe that passes once the IDE listens. It names no path, since that depends on the access strategy.
pub fn ide_listens() -> Value {
    json!({"tcpSocket": {"port": IDE_PORT}, "periodSeconds": 1})
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workspace {
    pub metadata: Meta,
    pub spec: WorkspaceSpec,
    pub status: ConditionStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkspaceSpec {
    pub template_ref: Option<ObjectRef>,
    pub desired_status: Option<String>,
    pub image: Option<String>,
    pub resources: Requirements,
    pub node_selector: Labels,
    pub affinity: Option<Box<Affinity>>,
    pub tolerations: Vec<Toleration>,
    pub storage: Option<Storage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub volumes: Vec<SharedVolume>,
    #[serde(skip_serializing)]
    pub idle_shutdown: Option<IdleShutdown>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readiness_probe: Option<ReadinessProbe>,
    #[serde(skip_serializing)]
    pub init_containers: Vec<Container>,
    #[serde(skip_serializing)]
    pub access_strategy: Option<ObjectRef>,
    #[serde(skip_serializing)]
    pub pod_security_context: Option<SecurityContext>,
}

/// A claim that is there already. The operator has no way to mount one read-only.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SharedVolume {
    pub name: String,
    pub persistent_volume_claim_name: String,
    pub mount_path: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct IdleShutdown {
    enabled: bool,
}

impl WorkspaceSpec {
    pub fn has_idle_shutdown(&self) -> bool {
        self.idle_shutdown.as_ref().is_some_and(|shutdown| shutdown.enabled)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityContext {
    pub fs_group: Option<i64>,
    pub fs_group_change_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    pub storage_class_name: Option<String>,
}

impl Workspace {
    /// What the operator calls the Deployment of the Workspace `name`.
    pub fn deployment_name(name: &str) -> String {
        format!("workspace-{name}")
    }

    pub fn volume_claim_name(name: &str) -> String {
        format!("workspace-{name}-pvc")
    }
    pub fn is_available(&self) -> bool {
        self.status.conditions.holds("Available")
    }

    pub fn is_asked_to_stop(&self) -> bool {
        self.spec.desired_status.as_deref() == Some("Stopped")
    }

    pub fn template(&self) -> Option<&str> {
        self.spec.template_ref.as_ref().map(|template| template.name.as_str())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkspaceTemplate {
    pub metadata: Meta,
    pub spec: TemplateSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateSpec {
    pub default_image: Option<String>,
    pub allowed_images: Vec<String>,
    pub default_resources: Requirements,
    pub default_node_selector: Labels,
    pub default_affinity: Option<Box<Affinity>>,
    pub default_tolerations: Vec<Toleration>,
    pub default_readiness_probe: Option<ReadinessProbe>,
    pub default_init_containers: Vec<Container>,
    pub default_access_strategy: Option<ObjectRef>,
    pub default_pod_security_context: Option<SecurityContext>,
    pub default_volumes: Vec<SharedVolume>,
    pub default_idle_shutdown: Option<IdleShutdown>,
    pub base_labels: Vec<BaseLabel>,
    pub primary_storage: Option<PrimaryStorage>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct BaseLabel {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PrimaryStorage {
    pub default_storage_class_name: Option<String>,
}

/// The Spaces add-on names its templates `sagemaker-jupyter-template`, `sagemaker-code-editor-template` and so on.
pub fn is_name_of_aws(template: &str) -> bool {
    template.starts_with("sagemaker-") && template.ends_with("-template")
}

impl WorkspaceTemplate {
    /// Whether it is one of AWS's own, which cannot be edited.
    pub fn is_managed(&self) -> bool {
        is_name_of_aws(&self.metadata.name)
    }

    /// The Space that a user gets by naming this template and nothing else.
    pub fn defaults(self) -> Workspace {
        let Self { metadata, spec } = self;
        let labels = spec.base_labels.into_iter().map(|label| (label.key, label.value)).collect();
        let spec = WorkspaceSpec {
            template_ref: Some(ObjectRef { name: metadata.name, namespace: Some(metadata.namespace) }),
            desired_status: None,
            image: spec.default_image,
            resources: spec.default_resources,
            node_selector: spec.default_node_selector,
            affinity: spec.default_affinity,
            tolerations: spec.default_tolerations,
            storage: spec
                .primary_storage
                .map(|storage| Storage { storage_class_name: storage.default_storage_class_name }),
            volumes: spec.default_volumes,
            idle_shutdown: spec.default_idle_shutdown,
            readiness_probe: spec.default_readiness_probe,
            init_containers: spec.default_init_containers,
            access_strategy: spec.default_access_strategy,
            pod_security_context: spec.default_pod_security_context,
        };
        Workspace { metadata: Meta { labels, ..Meta::default() }, spec, ..Workspace::default() }
    }
}

/// The reply to a request for a link. It holds a token, so it cannot be printed, and it takes any JSON, since a
/// parser's error would quote what it did not expect.
#[derive(Deserialize)]
pub struct WorkspaceConnection(Value);

impl WorkspaceConnection {
    pub fn link(&self) -> Option<&str> {
        self.0["status"]["workspaceConnectionUrl"].as_str()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct WorkspaceAccessStrategy {
    pub spec: StrategySpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StrategySpec {
    pub deployment_modifications: DeploymentModifications,
    #[serde(rename = "bearerAuthURLTemplate")]
    pub sign_in_url: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentModifications {
    pub pod_modifications: PodModifications,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodModifications {
    pub additional_containers: Vec<Container>,
    pub init_containers: Vec<Container>,
}
