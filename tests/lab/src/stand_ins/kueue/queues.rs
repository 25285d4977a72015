//! The status of ClusterQueues and LocalQueues, and the finalizer that keeps a ClusterQueue while it is in use.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::FINALIZER;
use super::decision::{quota::offered_flavors, snapshot::is_held};
use super::workload::{held_in, used};
use crate::cluster::KueueVersion;
use crate::kubernetes::object::{Conditions, Object, is_true};
use crate::kubernetes::quantity;
use crate::stand_ins::Context;

pub async fn report(cx: &Context, version: KueueVersion) -> Result<()> {
    let (locals, workloads) = (cx.store.all("LocalQueue"), cx.store.all("Workload"));
    let queued_in = |local: &Arc<Value>| -> Vec<_> {
        workloads
            .iter()
            .filter(|workload| {
                workload.namespace() == local.namespace() && workload["spec"]["queueName"] == local.name()
            })
            .cloned()
            .collect()
    };
    for queue in cx.store.all("ClusterQueue") {
        let is_kept = !queue.is_deleting() || workloads.iter().any(|workload| held_in(workload) == queue.name());
        if queue.has_finalizer(FINALIZER) != is_kept {
            cx.set_finalizer(&queue, FINALIZER, is_kept).await?;
            continue;
        }
        let workloads: Vec<_> =
            locals.iter().filter(|local| local["spec"]["clusterQueue"] == queue.name()).flat_map(queued_in).collect();
        let active = if is_held(&queue) {
            ("Stopped", "Can't admit new workloads: is stopped.")
        } else if queue.is_deleting() {
            ("Terminating", "Can't admit new workloads; clusterQueue is terminating")
        } else {
            ("Ready", "Can admit new workloads")
        };
        cx.set_status(&queue, status(&queue, &queue, &workloads, active, "flavorsUsage")).await?;
    }
    for local in &locals {
        let queue = cx.store.get("ClusterQueue", "", local.text("/spec/clusterQueue"));
        let active = match &queue {
            _ if is_held(local) => ("Stopped", "LocalQueue is stopped"),
            None => ("ClusterQueueDoesNotExist", "Can't submit new workloads to clusterQueue"),
            Some(queue) if !is_true(queue, "Active") => {
                ("ClusterQueueIsInactive", "Can't submit new workloads to clusterQueue")
            }
            Some(_) => ("Ready", "Can submit new workloads to localQueue"),
        };
        let usage_field = if version == KueueVersion::V1beta1 { "flavorUsage" } else { "flavorsUsage" };
        cx.set_status(local, status(local, &queue.unwrap_or_default(), &queued_in(local), active, usage_field)).await?;
    }
    Ok(())
}

fn status(
    of: &Value,
    cluster_queue: &Value,
    workloads: &[Arc<Value>],
    (reason, message): (&str, &str),
    usage_field: &str,
) -> Value {
    let usage_of = |flavor: &Value, quota: &Value| {
        let total = used(workloads.iter().map(Arc::as_ref), flavor.text("/name"), quota.text("/name"));
        let mut usage = json!({"name": quota["name"], "total": quantity::format(total)});
        if of.kind() == "ClusterQueue" {
            usage["borrowed"] = quantity::format((total - quantity::parse(&quota["nominalQuota"])).max(0)).into();
        }
        usage
    };
    let usage: Value = offered_flavors(cluster_queue)
        .map(|flavor| json!({"name": flavor["name"], "resources": Vec::from_iter(flavor.items("/resources").iter().map(|quota| usage_of(flavor, quota)))}))
        .collect();
    let holding = workloads.iter().filter(|workload| !held_in(workload).is_empty()).count();
    let pending =
        workloads.iter().filter(|workload| held_in(workload).is_empty() && !is_true(workload, "Evicted")).count();
    json!({
        "conditions": Conditions::of(of).set("Active", reason == "Ready", reason, message).list,
        "flavorsReservation": usage, usage_field: usage,
        "admittedWorkloads": holding, "reservingWorkloads": holding, "pendingWorkloads": pending,
    })
}
