//! A probe's Workspace, and the steering that asks for a path.
//!
//! The operator fills only absent fields from the template, so any field that we set starts from the template's value.

use canary_core::gates::ledger;
use canary_core::gates::queue::Queueing;
use canary_core::objects::{
    HOSTNAME, Kind, Labels, LocalQueue, NODE_POOL, Node, NodePool, OWN_QUEUE, PRIORITY_LABEL, QUEUE_LABEL,
    SharedVolume, Workspace, WorkspaceSpec, ZONE, ide_listens, labels,
};
use canary_core::pool::placement::{Placement, is_in};
use canary_core::pool::queues::Queues;
use canary_core::pool::space_pod::SpacePod;
use canary_core::pool::warm::WarmNode;
use canary_core::seen::Seen;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, PodAffinityTerm, Taint, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use crate::config::Space;

/// The Service that the operator derives from it holds a Workspace's name to 45 characters.
const MAX_STEM: usize = 28;

/// The operator cannot mount a claim read-only, so it goes where the IDE neither looks nor, unless it is root, can enter.
const SHARED_MOUNTS: &str = "/root/spaces-canary";

/// The template's Space with the settings merged in: what to send, and the pod that will come of it.
#[derive(Clone, Debug)]
pub struct SpaceDraft {
    pub namespace: String,
    pub pod: SpacePod,
    /// The LocalQueue that the pod names, if there is such a one.
    pub local_queue: Seen<Option<LocalQueue>>,
    /// The labels to send. The template adds its own.
    labels: Labels,
    /// The spec's fields that differ from the template's, and so must be sent.
    changed: Vec<&'static str>,
    /// The template has no readiness probe, so ours is sent. `pod` still describes a user's Space.
    pub brings_readiness_probe: bool,
}

impl SpaceDraft {
    /// `usual_queue` is used if neither the settings nor the template name a queue.
    pub fn new(namespace: &str, space: &Space, defaults: Workspace, usual_queue: Option<&str>) -> Self {
        let Workspace { metadata: template, mut spec, .. } = defaults;
        let mut labels = space.labels.clone();
        let named = space.queue.as_deref().or(space.labels.get(QUEUE_LABEL).map(String::as_str));
        if let Some(queue) = named.or(template.label(QUEUE_LABEL)).or(usual_queue) {
            labels.insert(QUEUE_LABEL.into(), queue.into());
        }
        if let Some(class) = &space.priority_class {
            labels.insert(PRIORITY_LABEL.into(), class.clone());
        }
        let mut changed = Vec::new();
        if space.image.is_some() {
            spec.image.clone_from(&space.image);
            changed.push("image");
        }
        for (name, amount) in [("cpu", space.cpu), ("memory", space.memory)] {
            let Some(amount) = amount else { continue };
            spec.resources.requests.0.insert(name.into(), amount);
            spec.resources.limits.0.entry(name.into()).and_modify(|limit| *limit = amount.max(*limit));
            changed.push("resources");
        }
        if let Some(gpu) = &space.gpu {
            gpu.apply_to(&mut spec.resources);
            changed.push("resources");
        }
        if !space.node_selector.is_empty() {
            spec.node_selector.extend(space.node_selector.clone());
            changed.push("nodeSelector");
        }
        for claim in &space.volumes {
            if spec.volumes.iter().all(|volume| volume.persistent_volume_claim_name != *claim) {
                spec.volumes.push(SharedVolume {
                    name: format!("canary-shared-{}", spec.volumes.len()),
                    persistent_volume_claim_name: claim.clone(),
                    mount_path: format!("{SHARED_MOUNTS}/{claim}"),
                });
            }
            changed.push("volumes");
        }
        // A template without storage gives no volume, and naming a class must not add one.
        if let Some((storage, class)) = spec.storage.as_mut().zip(space.storage_class.as_ref()) {
            storage.storage_class_name = Some(class.clone());
            changed.push("storage");
        }
        let pod = SpacePod::new(spec, template.labels.into_iter().chain(labels.clone()).collect());
        Self { namespace: namespace.into(), pod, local_queue: Ok(None), labels, changed, brings_readiness_probe: false }
    }

    /// Takes what a dry run of this very manifest stored as the truth.
    pub fn adopt(&mut self, stored: Workspace) {
        let template_ref = self.pod.space.template_ref.take().or(stored.spec.template_ref.clone());
        self.pod = SpacePod::new(WorkspaceSpec { template_ref, ..stored.spec }, stored.metadata.labels);
    }

    pub fn placement(&self) -> Placement<'_> {
        self.pod.placement()
    }

    pub fn queue_names(&self) -> Vec<String> {
        ledger::queue_names(&self.namespace, self.pod.queue.as_deref(), self.local_queue.iter().flatten().next())
    }

    pub fn queueing<'a>(&'a self, queues: &'a Queues) -> Queueing<'a> {
        Queueing { namespace: &self.namespace, pod: &self.pod, local_queue: &self.local_queue, queues }
    }

    /// Gives the pod the flavors that the team's queue would give so many `spaces` now.
    pub fn take_flavors(&mut self, queues: &Queues, spaces: usize) {
        let choices = self.queueing(queues).team().map(|team| team.flavor_choices(spaces));
        self.pod.set_flavor_choices(choices.unwrap_or_default());
    }

    pub fn through_own_queue(mut self) -> Self {
        self.labels.insert(QUEUE_LABEL.into(), OWN_QUEUE.into());
        self.pod.queue = Some(OWN_QUEUE.into());
        self
    }

    /// Holds it to these nodes. Karpenter launches nothing for a pod that names hosts.
    pub fn pinned_to(mut self, nodes: &[&Node]) -> Self {
        let hosts = nodes.iter().map(|node| node.metadata.label(HOSTNAME).unwrap_or(&node.metadata.name).into());
        let pin = NodeSelectorRequirement { values: Some(hosts.collect()), ..is_in(HOSTNAME, "") };
        let affinity = self.pod.space.affinity.get_or_insert_default();
        let required =
            &mut affinity.node_affinity.get_or_insert_default().required_during_scheduling_ignored_during_execution;
        let terms = &mut required.get_or_insert_default().node_selector_terms;
        if terms.is_empty() {
            terms.push(NodeSelectorTerm::default());
        }
        // Terms are alternatives, so the pin goes into each.
        terms.iter_mut().for_each(|term| term.match_expressions.get_or_insert_default().push(pin.clone()));
        self.changed.push("affinity");
        self
    }

    /// Pins it to one warm node and makes it repel that node's placeholders, so the scheduler must evict them.
    pub fn preempting(self, target: &WarmNode) -> Self {
        let mut pinned = self.pinned_to(&[target.node]);
        let affinity = pinned.pod.space.affinity.get_or_insert_default();
        let repelled =
            &mut affinity.pod_anti_affinity.get_or_insert_default().required_during_scheduling_ignored_during_execution;
        repelled.get_or_insert_default().extend(target.placeholders.iter().map(|placeholder| {
            let mut labels: Labels = placeholder.metadata.labels.clone();
            labels.remove("pod-template-hash");
            PodAffinityTerm {
                label_selector: Some(LabelSelector { match_labels: Some(labels), ..Default::default() }),
                namespaces: Some(vec![placeholder.metadata.namespace.clone()]),
                topology_key: HOSTNAME.into(),
                ..Default::default()
            }
        }));
        pinned
    }

    /// Sends it to a dedicated NodePool.
    pub fn cold(mut self, pool: &NodePool) -> Self {
        let tolerating = |taint: &Taint| Toleration {
            key: Some(taint.key.clone()),
            operator: Some("Exists".into()),
            effect: Some(taint.effect.clone()),
            ..Default::default()
        };
        self.pod.steer(|space| {
            space.node_selector.insert(NODE_POOL.into(), pool.metadata.name.clone());
            space.tolerations.extend(pool.spec.template.spec.taints.iter().map(tolerating));
        });
        self.changed.extend(["nodeSelector", "tolerations"]);
        self
    }

    /// Holds it to one zone, as a volume there would.
    pub fn in_zone(mut self, zone: Option<&str>) -> Self {
        if let Some(zone) = zone {
            self.pod.steer(|space| drop(space.node_selector.insert(ZONE.into(), zone.into())));
            self.changed.push("nodeSelector");
        }
        self
    }

    /// The merge patch that resumes `stopped` with this steering. Only its volume then holds it to a zone, as a user's does.
    pub fn resume_patch(&self, stopped: &Workspace) -> Value {
        let merged = json!(self.pod.space);
        let mut spec = json!({"desiredStatus": "Running"});
        for field in
            ["affinity", "nodeSelector", "tolerations"].into_iter().filter(|field| self.changed.contains(field))
        {
            spec[field] = merged[field].clone();
        }
        if stopped.spec.node_selector.contains_key(ZONE) {
            spec["nodeSelector"][ZONE] = merged["nodeSelector"][ZONE].clone();
        }
        if stopped.spec.affinity != self.pod.space.affinity {
            // The first start was pinned, and a merge patch takes away only what it sets to null.
            spec["affinity"] = merged["affinity"].clone();
            let mut part = &mut spec["affinity"];
            for key in ["nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"] {
                if !part.is_null() {
                    part = &mut part[key];
                }
            }
        }
        let mut metadata = json!({"uid": stopped.metadata.uid});
        let queue = self.labels.get(QUEUE_LABEL).map(String::as_str);
        if stopped.metadata.label(QUEUE_LABEL) != queue {
            metadata["labels"] = json!({QUEUE_LABEL: queue});
        }
        json!({"metadata": metadata, "spec": spec})
    }

    pub fn manifest(&self, name: &str, run: &str, expires_at: Timestamp) -> Value {
        let mut metadata = labels::marked(name, run, expires_at);
        metadata["namespace"] = self.namespace.as_str().into();
        for (key, value) in &self.labels {
            if metadata["labels"][key].is_null() {
                metadata["labels"][key] = value.as_str().into();
            }
        }
        // Public ownership lets another account sweep it; OwnerOnly access keeps others out of its IDE.
        let mut spec = json!({"displayName": name, "desiredStatus": "Running", "ownershipType": "Public", "accessType": "OwnerOnly"});
        let merged = json!(self.pod.space);
        for field in self.changed.iter().chain(&["templateRef"]).filter(|field| !merged[**field].is_null()) {
            spec[*field] = merged[*field].clone();
        }
        if self.brings_readiness_probe {
            spec["readinessProbe"] = ide_listens();
        }
        json!({"apiVersion": Workspace::API_VERSION, "kind": Workspace::KIND, "metadata": metadata, "spec": spec})
    }

    /// A manifest for a dry run, which is never stored.
    pub fn trial_manifest(&self) -> Value {
        let run = run_id();
        self.manifest(&workspace_name("dry-run", &run), &run, Timestamp::UNIX_EPOCH)
    }
}

/// Chosen by us, so that a Workspace can be found even if the reply to its create is lost.
pub fn run_id() -> String {
    std::iter::repeat_with(|| fastrand::digit(36)).take(6).collect()
}

pub fn workspace_name(probe: &str, run: &str) -> String {
    let stem: String = probe
        .chars()
        .take(MAX_STEM)
        .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
        .collect();
    format!("canary-{stem}-{run}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::from_json;

    fn gpu_template() -> Workspace {
        let terms = json!([{"matchExpressions": [is_in("zone", "a")]}, {"matchExpressions": [is_in("zone", "b")]}]);
        from_json(json!({"spec": {
            "templateRef": {"name": "gpu"},
            "resources": {"requests": {"cpu": "2"}, "limits": {"cpu": "4", "nvidia.com/gpu": "1"}},
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
        }}))
    }

    #[test]
    fn an_unsteered_probe_leaves_everything_to_the_template() {
        let manifest =
            SpaceDraft::new("team", &Space::default(), gpu_template(), Some("team-localqueue")).trial_manifest();
        let fields: Vec<_> = manifest["spec"].as_object().unwrap().keys().collect();
        assert_eq!(fields, ["accessType", "desiredStatus", "displayName", "ownershipType", "templateRef"]);
        assert_eq!(manifest["metadata"]["labels"][QUEUE_LABEL], "team-localqueue");
    }

    #[test]
    fn the_queue_is_the_settings_then_the_templates_then_the_usual_one() {
        let queue = |named: Option<&str>, base: Option<&str>, usual| {
            let mut template = gpu_template();
            template.metadata.labels.extend(base.map(|base| (QUEUE_LABEL.into(), base.into())));
            let space = Space { queue: named.map(Into::into), ..Space::default() };
            SpaceDraft::new("team", &space, template, usual).trial_manifest()["metadata"]["labels"][QUEUE_LABEL].take()
        };
        assert_eq!(queue(Some("named"), Some("base"), Some("usual")), "named");
        assert_eq!(queue(None, Some("base"), Some("usual")), "base");
        assert_eq!(queue(None, None, None), Value::Null);
    }

    #[test]
    fn a_larger_request_raises_its_limit_and_keeps_the_gpu() {
        let space = Space { cpu: "8".parse().ok(), memory: "1Gi".parse().ok(), ..Space::default() };
        let manifest = SpaceDraft::new("team", &space, gpu_template(), Some("team-localqueue")).trial_manifest();
        assert_eq!(
            manifest["spec"]["resources"],
            json!({"requests": {"cpu": "8", "memory": "1Gi"}, "limits": {"cpu": "8", "nvidia.com/gpu": "1"}})
        );
    }

    #[test]
    fn gpus_a_selector_and_a_shared_volume_are_added_to_the_templates_own() {
        let mut template = gpu_template();
        template.spec.node_selector.insert("workload".into(), "spaces".into());
        template.spec.volumes =
            from_json(json!([{"name": "data", "persistentVolumeClaimName": "fsx", "mountPath": "/data"}]));
        let space = Space {
            gpu: "2".parse().ok(),
            node_selector: from_json(json!({"gpu": "a10g"})),
            volumes: vec!["fsx".into(), "efs".into(), "efs".into()],
            ..Space::default()
        };
        let spec = SpaceDraft::new("team", &space, template, None).trial_manifest()["spec"].take();
        assert_eq!(spec["resources"]["limits"], json!({"cpu": "4", "nvidia.com/gpu": "2"}));
        assert_eq!(spec["nodeSelector"], json!({"workload": "spaces", "gpu": "a10g"}));
        let mounts = Vec::from_iter(spec["volumes"].as_array().unwrap().iter().map(|volume| &volume["mountPath"]));
        assert_eq!(mounts, ["/data", "/root/spaces-canary/efs"]);
    }

    #[test]
    fn the_pin_holds_under_each_of_the_templates_terms() {
        let node =
            |name, zone| from_json(json!({"metadata": {"name": name, "labels": {HOSTNAME: name, "zone": zone}}}));
        let placeholder = from_json(json!({"metadata": {"namespace": "pool", "labels": {"app": "placeholder"}}}));
        let target = WarmNode { node: &node("target", "b"), placeholders: vec![&placeholder] };
        let steered =
            SpaceDraft::new("team", &Space::default(), gpu_template(), Some("team-localqueue")).preempting(&target);
        let allowed = [node("target", "b"), node("other", "a"), node("other", "b"), node("target", "c")]
            .map(|node| steered.placement().allows(&node));
        assert_eq!(allowed, [true, false, false, false]);
        assert!(steered.placement().repels("team", &placeholder));
    }

    #[test]
    fn a_resume_drops_the_pin_of_its_first_start_and_takes_its_own_queue() {
        let draft = |template| SpaceDraft::new("team", &Space::default(), template, Some("team-localqueue"));
        let patch = |template: Workspace| {
            let first = draft(template.clone()).pinned_to(&[&from_json(json!({"metadata": {"name": "a"}}))]);
            draft(template).through_own_queue().resume_patch(&from_json(first.trial_manifest()))
        };
        let plain = patch(Workspace::default());
        assert_eq!(plain["spec"], json!({"desiredStatus": "Running", "affinity": null}));
        assert_eq!(plain["metadata"]["labels"], json!({QUEUE_LABEL: OWN_QUEUE}));
        assert_eq!(patch(gpu_template())["spec"]["affinity"], json!(gpu_template().spec.affinity));
        let spread = patch(from_json(json!({"spec": {"affinity": {"podAffinity": {}}}})));
        assert_eq!(spread["spec"]["affinity"], json!({"podAffinity": {}, "nodeAffinity": null}));
    }

    #[test]
    fn the_names_that_we_give_are_known_again() {
        let name = workspace_name("GPU probe", &run_id());
        assert!(labels::is_probe_claim_name(&Workspace::volume_claim_name(&name)));
        assert_eq!(["canary-notebook", "canary-my-notes", "my-cpu-aaaaaa"].map(labels::is_probe_name), [false; 3]);
    }

    #[test]
    fn any_probe_name_gives_a_valid_workspace_name() {
        let name = workspace_name("GPU probe (eu.west) with a very long name indeed", &run_id());
        assert!(name.len() <= 45 && crate::config::values::name(&name).is_ok() && !name.contains('.'), "{name}");
    }
}
