//! The EBS driver: a volume in the zone of the node that the scheduler chose.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Context;
use super::control_loop::{StandIn, Timers};
use crate::kubernetes::object::{Object, random_hex};
use crate::names::{REAL_NODE, ZONE_LABEL};

const DRIVER: &str = "ebs.csi.aws.com";

pub struct Provisioner;

impl StandIn for Provisioner {
    const WATCHES: &'static [&'static str] = &["PersistentVolumeClaim", "PersistentVolume", "StorageClass"];

    async fn pass(&mut self, cx: &Arc<Context>, timers: &mut Timers) {
        for claim in cx.store.all("PersistentVolumeClaim") {
            let outcome = provision(cx, timers, &claim).await;
            timers.attempt(cx, outcome);
        }
        for volume in cx.store.all("PersistentVolume") {
            if volume["status"]["phase"] == "Released"
                && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
                && !volume.is_deleting()
            {
                timers.attempt(cx, cx.delete(&volume).await);
            }
        }
    }
}

async fn provision(cx: &Context, timers: &mut Timers, claim: &Value) -> Result<()> {
    let name = format!("pvc-{}", claim.uid());
    let node = claim.annotation("volume.kubernetes.io/selected-node").and_then(|node| cx.store.get("Node", "", node));
    let class = cx.store.get("StorageClass", "", claim.text("/spec/storageClassName"));
    let (Some(node), Some(class)) = (node, class) else {
        return Ok(());
    };
    let is_served = !claim.text("/spec/volumeName").is_empty() || cx.store.get("PersistentVolume", "", &name).is_some();
    if is_served || claim.is_deleting() || !timers.due(name.clone(), cx.switches.delays().volume) {
        return Ok(());
    }
    if cx.switches.faults().volume_not_provisioned {
        if timers.first_time(name) {
            let message = format!(
                "failed to provision volume with StorageClass {:?}: rpc error: code = Internal desc = could not create volume in EC2: VolumeLimitExceeded",
                class.name()
            );
            cx.events(DRIVER, claim).emit("ProvisioningFailed", &message).await;
        }
        return Ok(());
    }
    let mut volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}},
        "spec": {
            "capacity": claim["spec"]["resources"]["requests"], "accessModes": claim["spec"]["accessModes"],
            "storageClassName": class.name(), "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "claimRef": {"apiVersion": "v1", "kind": claim.kind(), "namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()},
        },
    });
    if node.name() == REAL_NODE {
        // Only root's until the kubelet applies the pod's `fsGroup`, as a new disk is.
        let folder = std::env::temp_dir().join(&name);
        std::fs::create_dir_all(&folder)?;
        volume["spec"]["local"] = json!({"path": folder});
    } else {
        volume["spec"]["csi"] = json!({"driver": DRIVER, "volumeHandle": format!("vol-0{}", random_hex(16))});
    }
    if let Some(zone) = node.label(ZONE_LABEL) {
        let in_zone = json!({"matchExpressions": [{"key": ZONE_LABEL, "operator": "In", "values": [zone]}]});
        volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [in_zone]}});
    }
    cx.create(&volume).await.map(drop)
}
