//! Kueue's pod integration: a gate on each queued pod, and a Workload that decides when it lifts.

mod admission;
mod decision;
mod queues;
mod workload;

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Context;
use super::control_loop::{StandIn, Timers};
use crate::cluster::KueueVersion;
use crate::kubernetes::api::STRATEGIC_PATCH;
use crate::kubernetes::object::{Conditions, Object, condition, extend, is_true, now, owned_by, random_hex};
use crate::names::{HOSTNAME_LABEL, QUEUE_LABEL};
use decision::{priority, snapshot::Snapshot, topology::PLACED_ANNOTATION};
use workload::{POD_UID_LABEL, flavors_given, node_given, pod_uid};

const GATES: [&str; 2] = ["kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology"];
const MANAGED_LABEL: &str = "kueue.x-k8s.io/managed";
const FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";
const REPORTER: &str = "pod-kueue-controller";

/// The webhook, for a pod or a Deployment that names a queue.
pub fn gate(mut object: Value) -> Value {
    if object.kind() == "Deployment" {
        let queue = object["metadata"]["labels"][QUEUE_LABEL].clone();
        let template = &mut object["spec"]["template"]["metadata"];
        extend(&mut template["labels"], &json!({MANAGED_LABEL: "true", QUEUE_LABEL: queue}));
        template["annotations"]["kueue.x-k8s.io/pod-suspending-parent"] = "deployment".into();
    } else {
        object["metadata"]["labels"][MANAGED_LABEL] = "true".into();
        object["spec"]["schedulingGates"] = GATES.iter().map(|name| json!({"name": name})).collect();
    }
    object
}

pub fn is_gated(pod: &Value) -> bool {
    pod.items("/spec/schedulingGates").iter().any(|gate| gate["name"] == GATES[0])
}

/// All that Kueue reads, as it stands.
fn objects(cx: &Context) -> Vec<Arc<Value>> {
    Kueue::WATCHES.iter().flat_map(|kind| cx.store.all(kind)).collect()
}

fn pod_of(cx: &Context, workload: &Value) -> Option<Arc<Value>> {
    let owner = workload["metadata"]["ownerReferences"][0].text("/name");
    cx.store.get("Pod", workload.namespace(), owner).filter(|pod| pod.uid() == pod_uid(workload))
}

pub struct Kueue(pub KueueVersion);

impl StandIn for Kueue {
    const WATCHES: &'static [&'static str] = &[
        "Pod",
        "Node",
        "Namespace",
        "PriorityClass",
        "Workload",
        "ClusterQueue",
        "LocalQueue",
        "ResourceFlavor",
        "WorkloadPriorityClass",
    ];

    async fn pass(&mut self, cx: &Arc<Context>, timers: &mut Timers) {
        if cx.switches.faults().kueue_paused {
            return;
        }
        let workloads = cx.store.all("Workload");
        for pod in cx.store.all("Pod") {
            if is_gated(&pod) && !pod.is_deleting() && !workloads.iter().any(|workload| pod_uid(workload) == pod.uid())
            {
                timers.attempt(cx, self.create_workload(cx, &pod).await);
            }
        }
        admission::cycle(cx, timers, self.0).await;
        timers.attempt(cx, queues::report(cx, self.0).await);
        for workload in cx.store.all("Workload").into_iter().filter(|workload| !pod_uid(workload).is_empty()) {
            timers.attempt(cx, follow(cx, &workload).await);
        }
    }
}

impl Kueue {
    async fn create_workload(&self, cx: &Context, pod: &Value) -> Result<()> {
        let objects = objects(cx);
        // With no such class there is no Workload and no event.
        let Ok(class) = priority::class_of(&Snapshot::new(objects.iter().map(Arc::as_ref)), pod) else {
            return Ok(());
        };
        let mut spec = json!({
            "queueName": pod.label(QUEUE_LABEL), "priority": priority::value(class), "active": true,
            "podSets": [{"name": "main", "count": 1, "template": {"spec": pod["spec"]}}],
        });
        if let Some(class) = class {
            extend(&mut spec, &self.reference_to(class));
        }
        let workload = json!({
            "apiVersion": format!("kueue.x-k8s.io/{}", self.0.name()), "kind": "Workload", "spec": spec,
            "metadata": {
                "name": format!("pod-{}-{}", pod.name(), random_hex(5)), "namespace": pod.namespace(), "finalizers": [FINALIZER],
                "labels": {POD_UID_LABEL: pod.uid()}, "ownerReferences": owned_by(pod, true),
            },
        });
        cx.create(&workload).await?;
        cx.events(REPORTER, pod).emit("CreatedWorkload", &format!("Created Workload: {}", workload.key())).await;
        Ok(())
    }

    fn reference_to(&self, class: &Value) -> Value {
        let (kind, name) = (class.kind(), class.name());
        let group = if kind == "PriorityClass" { "scheduling.k8s.io" } else { "kueue.x-k8s.io" };
        match self.0 {
            KueueVersion::V1beta1 => {
                json!({"priorityClassName": name, "priorityClassSource": format!("{group}/{}", kind.to_lowercase())})
            }
            KueueVersion::V1beta2 => json!({"priorityClassRef": {"group": group, "kind": kind, "name": name}}),
        }
    }
}

/// Keeps a Workload and its pod in step.
async fn follow(cx: &Context, workload: &Value) -> Result<()> {
    let Some(pod) = pod_of(cx, workload) else {
        if workload.has_finalizer(FINALIZER) {
            cx.set_finalizer(workload, FINALIZER, false).await?;
        }
        return cx.delete(workload).await;
    };
    if let Some(eviction) = condition(workload, "Evicted").filter(|_| is_true(workload, "QuotaReserved")) {
        return stop(cx, workload, &pod, eviction).await;
    }
    if is_true(workload, "Admitted") && is_gated(&pod) && !pod.is_deleting() {
        release(cx, workload, &pod).await?;
    }
    let conditions = match is_true(&pod, "Ready") || is_true(workload, "PodsReady") {
        true => Conditions::of(workload).set(
            "PodsReady",
            true,
            "Started",
            "All pods reached readiness and the workload is running",
        ),
        false => {
            Conditions::of(workload).set("PodsReady", false, "WaitForStart", "Not all pods are ready or succeeded")
        }
    };
    cx.set_status(workload, conditions.into_status()).await.map(drop)
}

/// Lifts the gates, and ties the pod to the nodes of its flavors, or to the one node that was chosen for it.
async fn release(cx: &Context, workload: &Value, pod: &Value) -> Result<()> {
    let queue = workload.text("/status/admission/clusterQueue");
    let labels = json!({
        "kueue.x-k8s.io/cluster-queue-name": queue, "kueue.x-k8s.io/local-queue-name": workload["spec"]["queueName"],
        "kueue.x-k8s.io/podset": "main",
    });
    let mut annotations = json!({"kueue.x-k8s.io/workload": workload.name()});
    let (mut selector, mut tolerations) = (json!({}), pod.items("/spec/tolerations").to_vec());
    for flavor in flavors_given(workload).filter_map(|name| cx.store.get("ResourceFlavor", "", name)) {
        extend(&mut selector, &flavor["spec"]["nodeLabels"]);
        for toleration in flavor.items("/spec/tolerations") {
            if !tolerations.contains(toleration) {
                tolerations.push(toleration.clone());
            }
        }
    }
    if let Some(node) = node_given(workload) {
        selector[HOSTNAME_LABEL] = node.into();
        annotations[PLACED_ANNOTATION] = "true".into();
    }
    let spec = json!({"schedulingGates": null, "nodeSelector": selector, "tolerations": tolerations});
    cx.patch(pod, json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec})).await?;
    cx.events(REPORTER, pod).emit("Started", &format!("Admitted by clusterQueue {queue}")).await;
    Ok(())
}

/// Deletes an evicted Workload's pod, and gives its quota back.
async fn stop(cx: &Context, workload: &Value, pod: &Value, eviction: &Value) -> Result<()> {
    let (reason, message) = (eviction.text("/reason"), eviction.text("/message"));
    if !pod.is_deleting() {
        let target = json!({"type": "TerminationTarget", "status": "True", "reason": format!("WorkloadEvictedDueTo{reason}"), "message": message, "lastTransitionTime": now()});
        cx.write(pod, "/status", STRATEGIC_PATCH, json!({"status": {"conditions": [target]}})).await?;
        cx.delete(pod).await?;
        cx.events(REPORTER, pod).emit("Stopped", message).await;
    }
    let conditions = Conditions::of(workload)
        .set("QuotaReserved", false, "Pending", message)
        .set("Admitted", false, "NoReservation", "The workload has no reservation")
        .set("Requeued", false, reason, message);
    cx.set_status(workload, json!({"conditions": conditions.list, "admission": null})).await.map(drop)
}
