//! The kubelet of every node but the real one: it makes the node Ready, runs its pods and finishes their deletion.

mod pod;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::Context;
use super::control_loop::{StandIn, Timers, Workers};
use super::karpenter::UNREGISTERED_TAINT;
use crate::kubernetes::object::{Object, api_time, condition, now, true_or_false};
use crate::names::REAL_NODE;

pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";

#[derive(Default)]
pub struct Kubelet {
    workers: Workers,
    images: pod::Images,
    nodes_seen: HashSet<String>,
}

impl StandIn for Kubelet {
    const WATCHES: &'static [&'static str] = &["Node", "Pod"];

    async fn pass(&mut self, cx: &Arc<Context>, _: &mut Timers) {
        let is_ours = |node: &str| !["", REAL_NODE].contains(&node);
        let nodes = cx.store.all("Node").into_iter();
        for node in nodes.filter(|node| is_ours(node.name()) && !node.has_taint(UNREGISTERED_TAINT)) {
            self.nodes_seen.insert(node.name().into());
            self.workers.keep(cx, node.uid().into(), |cx| boot(cx, node));
        }
        for pod in cx.store.all("Pod").into_iter().filter(|pod| is_ours(pod.node_name())) {
            let has_node = cx.store.get("Node", "", pod.node_name()).is_some();
            if pod.is_deleting() || (!has_node && self.nodes_seen.contains(pod.node_name())) {
                self.workers.keep(cx, format!("stop {}", pod.uid()), |cx| pod::terminate(cx, pod));
            } else if has_node {
                self.workers.keep(cx, pod.uid().into(), |cx| pod::run(cx, pod, self.images.clone()));
            }
        }
        self.workers.end_pass();
    }
}

/// The nodes and pods of a scene have been up for a while, as far as their status can say so.
fn transition_time(cx: &Context) -> String {
    api_time(Timestamp::now() - SignedDuration::from_mins(if cx.setting_scene() { 10 } else { 0 }))
}

async fn boot(cx: Arc<Context>, node: Arc<Value>) -> Result<()> {
    let report = async |ready: bool, reason: &str| {
        let condition = json!({
            "type": "Ready", "status": true_or_false(ready), "reason": reason,
            "lastHeartbeatTime": now(), "lastTransitionTime": transition_time(&cx),
        });
        cx.set_status(&node, json!({"conditions": [condition]})).await
    };
    match condition(&node, "Ready") {
        Some(given) if given["status"] != "True" => return Ok(()),
        Some(_) => {}
        None => {
            report(false, "KubeletNotReady").await?;
            cx.switches.sleep(|delays| delays.node_ready).await;
            report(true, "KubeletReady").await?;
        }
    }
    cx.set_taint(&node, NOT_READY_TAINT, false).await.map(drop)
}
