//! Setting the scene: users' Spaces, the warm pool, quotas and the autoscaler.

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Lab, must};
use crate::kubernetes::object::{Object, condition, is_true};
use crate::names::{
    ACCESS_DELAY_ANNOTATION, FLAVOR, HOSTNAME_LABEL, SYSTEM_NODE, TOPOLOGY, WARM_NAMESPACE, WORKSPACE_LABEL, ZONE_LABEL,
};
use crate::runtime::block_on;
use crate::space::Space;
use crate::stand_ins::karpenter::{catalogue::TYPE_LABEL, claim};
use crate::truth::is_placeholder;

impl Lab {
    /// Does not wait.
    #[track_caller]
    pub fn create_space(&self, space: Space) -> Value {
        must(block_on(self.cluster().admin.create(&space.manifest())))
    }

    /// Creates a Space and waits until it is Available.
    #[track_caller]
    pub fn start_space(&self, space: Space) -> Value {
        let created = self.create_space(space);
        self.wait_available(created.namespace(), created.name())
    }

    #[track_caller]
    pub fn wait_available(&self, namespace: &str, name: &str) -> Value {
        self.wait_for(&format!("{name} to be Available"), || {
            self.get("Workspace", namespace, name).filter(|space| is_true(space, "Available"))
        })
    }

    /// Waits until it is Stopped and its pod has gone.
    #[track_caller]
    pub fn stop_space(&self, namespace: &str, name: &str) {
        self.patch("Workspace", namespace, name, json!({"spec": {"desiredStatus": "Stopped"}}));
        self.wait_until(&format!("{name} to stop"), || {
            self.get("Workspace", namespace, name).is_some_and(|space| is_true(&space, "Stopped"))
                && self.list_labelled("Pod", namespace, &format!("{WORKSPACE_LABEL}={name}")).is_empty()
        });
    }

    /// Does not wait.
    #[track_caller]
    pub fn resume_space(&self, namespace: &str, name: &str) {
        self.patch("Workspace", namespace, name, json!({"spec": {"desiredStatus": "Running"}}));
    }

    /// For a resume that is rebuilt from stamps. They are whole seconds, so they cannot tell it from a create that was
    /// only two seconds before.
    #[track_caller]
    pub fn resume_space_later(&self, namespace: &str, name: &str) {
        let space = self.get("Workspace", namespace, name).unwrap_or_default();
        let created = space["metadata"]["creationTimestamp"].as_str().unwrap_or_default().parse::<Timestamp>();
        let created = must(created.context("no such Space"));
        self.wait_until("the create to be 3 s old", || Timestamp::now().duration_since(created).as_secs() >= 3);
        self.resume_space(namespace, name);
    }

    /// Ends the wait that [`Space::slow_access`] gave it. Does not wait.
    #[track_caller]
    pub fn open_access(&self, namespace: &str, name: &str) {
        self.patch("Workspace", namespace, name, json!({"metadata": {"annotations": {ACCESS_DELAY_ANNOTATION: null}}}));
    }

    /// Skips the delays but not the faults or holds, so call it before setting those.
    #[track_caller]
    pub fn set_warm_nodes(&self, nodes: usize) {
        self.staged(self.cluster().warm_pool().resize(nodes));
    }

    /// Scales the placeholders to zero and keeps their nodes.
    #[track_caller]
    pub fn drop_placeholders(&self) {
        self.staged(self.cluster().warm_pool().scale(0));
    }

    /// Scales the placeholders to zero too.
    #[track_caller]
    pub fn remove_all_nodes(&self) {
        self.staged(self.cluster().warm_pool().remove_all_nodes());
    }

    /// Until as many placeholders are Ready as are wanted.
    #[track_caller]
    pub fn wait_for_warm_pool(&self) {
        self.staged(self.cluster().warm_pool().wait_until_full());
    }

    #[track_caller]
    fn staged(&self, scene: impl Future<Output = anyhow::Result<()>>) {
        must(block_on(scene).map_err(|error| anyhow::anyhow!("{error:#}\n{}", self.dump())));
    }

    /// All but the system node.
    #[track_caller]
    pub fn nodes(&self) -> Vec<String> {
        self.list("Node", "").iter().map(|node| node.name().to_owned()).filter(|name| name != SYSTEM_NODE).collect()
    }

    /// The nodes with a Ready placeholder.
    #[track_caller]
    pub fn warm_nodes(&self) -> Vec<String> {
        let pods = self.list("Pod", "");
        let is_warm = |node: &String| {
            pods.iter().any(|pod| is_placeholder(pod) && is_true(pod, "Ready") && pod.node_name() == node)
        };
        self.nodes().into_iter().filter(is_warm).collect()
    }

    /// Of the ClusterQueue of that team's namespace. Waits until Kueue has seen it.
    #[track_caller]
    pub fn set_cpu_quota(&self, namespace: &str, cpu: &str) {
        let name = format!("{namespace}-clusterqueue");
        let patch = json!([{"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "value": cpu}]);
        let generation = self.patch("ClusterQueue", "", &name, patch)["metadata"]["generation"].take();
        self.wait_for("Kueue to see the quota", || {
            (condition(&self.get("ClusterQueue", "", &name)?, "Active")?["observedGeneration"] == generation)
                .then_some(())
        });
    }

    /// Turns on topology-aware scheduling for both teams. Call it before any Space starts.
    #[track_caller]
    pub fn enable_topology(&self) {
        let version = must(self.get("ResourceFlavor", "", FLAVOR).context("the flavor has gone"))["apiVersion"].take();
        self.apply(json!({
            "apiVersion": version, "kind": "Topology", "metadata": {"name": TOPOLOGY},
            "spec": {"levels": [{"nodeLabel": ZONE_LABEL}, {"nodeLabel": HOSTNAME_LABEL}]},
        }));
        let spec = json!({"topologyName": TOPOLOGY, "nodeLabels": {TYPE_LABEL: "ml.m5.12xlarge"}});
        self.cluster().cx.store.put(self.patch("ResourceFlavor", "", FLAVOR, json!({"spec": spec})));
    }

    /// The pod of that Space, once it has one that is not on its way out.
    #[track_caller]
    pub fn pod_of(&self, namespace: &str, name: &str) -> Value {
        self.wait_for(&format!("a pod of {name}"), || {
            let pods = self.list_labelled("Pod", namespace, &format!("{WORKSPACE_LABEL}={name}"));
            pods.into_iter().find(|pod| !pod.is_deleting())
        })
    }

    /// The cloud takes that node back. Does not wait.
    #[track_caller]
    pub fn interrupt_spot(&self, node: &str) {
        let node = must(self.get("Node", "", node).context("there is no such node"));
        must(block_on(claim::interrupt(&self.cluster().cx, &node)));
    }

    /// Installs the guide's autoscaler with this `linear` rule, or changes its rule.
    #[track_caller]
    pub fn install_autoscaler(&self, linear: Value) {
        let metadata = json!({"name": "spaces-overprovision-cpa-config", "namespace": WARM_NAMESPACE});
        self.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"linear": linear.to_string()}}));
        let deployment = || self.get("Deployment", WARM_NAMESPACE, "spaces-overprovisioning-cpa");
        if deployment().is_none() {
            for object in must(crate::world::documents(include_str!("../../world/autoscaler.yaml"))) {
                must(block_on(self.cluster().admin.create(&object)));
            }
        }
        self.wait_until("the autoscaler to run", || deployment().is_some_and(|found| is_true(&found, "Available")));
    }
}
