//! One pod's life on its node.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::transition_time;
use crate::kubernetes::api::STRATEGIC_PATCH;
use crate::kubernetes::object::{Object, condition, is_true, now, true_or_false};
use crate::names::WORKSPACE_LABEL;
use crate::runtime::lock;
use crate::stand_ins::{Context, events::Reporter};
use crate::switches::{Faults, Hold};

const REFUSED: &str = "Readiness probe failed: dial tcp 10.1.0.7:8888: connect: connection refused";

/// Which node has which image.
pub type Images = Arc<Mutex<HashSet<(String, String)>>>;

struct Run<'a> {
    cx: &'a Context,
    pod: Arc<Value>,
    images: Images,
    is_space: bool,
    /// Init containers first.
    statuses: Vec<Value>,
    inits: usize,
    has_sandbox: bool,
}

pub async fn run(cx: Arc<Context>, pod: Arc<Value>, images: Images) -> Result<()> {
    let inits = pod.items("/spec/initContainers").len();
    let reason = if inits > 0 { "PodInitializing" } else { "ContainerCreating" };
    let containers = pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers"));
    let statuses = containers
        .map(|container| json!({"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0, "ready": false, "state": {"waiting": {"reason": reason}}}))
        .collect();
    let is_space = pod.label(WORKSPACE_LABEL).is_some();
    let mut run = Run { cx: &cx, pod, images, is_space, statuses, inits, has_sandbox: false };
    run.publish().await?;
    run.attach_volumes().await;
    for index in 0..run.statuses.len() {
        run.pull(index).await?;
        run.wait_for_secrets(index).await?;
        run.start(index).await?;
    }
    run.crash_while_told_to().await?;
    run.become_ready().await
}

pub async fn terminate(cx: Arc<Context>, pod: Arc<Value>) -> Result<()> {
    if pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
        cx.switches.sleep(|delays| delays.termination).await;
        cx.switches.until(|settings| !settings.faults.pods_linger || pod.label(WORKSPACE_LABEL).is_none()).await;
        let stopped =
            json!({"type": "Ready", "status": "False", "reason": "PodCompleted", "lastTransitionTime": now()});
        cx.write(&pod, "/status", STRATEGIC_PATCH, json!({"status": {"phase": "Succeeded", "conditions": [stopped]}}))
            .await?;
        cx.api.delete(&pod, true).await?;
    }
    Ok(())
}

impl<'a> Run<'a> {
    fn faults(&self) -> Faults {
        if self.is_space { self.cx.switches.faults() } else { Faults::default() }
    }

    fn events(&self, index: usize) -> Reporter<'a> {
        let list = if index < self.inits { "initContainers" } else { "containers" };
        self.cx.events("kubelet", &self.pod).field(&format!("spec.{list}{{{}}}", self.statuses[index].text("/name")))
    }

    async fn attach_volumes(&self) {
        for volume in self.pod.items("/spec/volumes") {
            let claim = self.cx.store.get(
                "PersistentVolumeClaim",
                self.pod.namespace(),
                volume.text("/persistentVolumeClaim/claimName"),
            );
            let Some(claim) = claim else { continue };
            let (name, events) = (format!("pvc-{}", claim.uid()), self.cx.events("attachdetach-controller", &self.pod));
            self.cx.switches.sleep(|delays| delays.attach).await;
            if self.faults().volume_not_attached {
                let message = format!(
                    "AttachVolume.Attach failed for volume {name:?} : rpc error: code = Internal desc = Could not attach volume: context deadline exceeded"
                );
                events.emit("FailedAttachVolume", &message).await;
                self.cx.switches.until(|settings| !settings.faults.volume_not_attached).await;
            }
            events.emit("SuccessfulAttachVolume", &format!("AttachVolume.Attach succeeded for volume {name:?} ")).await;
        }
    }

    async fn pull(&mut self, index: usize) -> Result<()> {
        let (switches, events) = (&self.cx.switches, self.events(index));
        let image = self.statuses[index].text("/image").to_owned();
        let cached = (self.pod.node_name().to_owned(), image.clone());
        let is_space_image = self.is_space && index == self.inits;
        let faults = if is_space_image { self.faults() } else { Faults::default() };
        let held = is_space_image && switches.read(|settings| settings.held.contains(&Hold::Image));
        if lock(&self.images).contains(&cached) && !(held || faults.image_not_cached || faults.image_missing)
            || image.contains("/pause:")
        {
            events.emit("Pulled", &format!("Container image {image:?} already present on machine")).await;
            return Ok(());
        }
        let pulling = format!("Pulling image {image:?}");
        events.emit("Pulling", &pulling).await;
        let is_missing = |faults: Faults| (is_space_image && faults.image_missing) || image.ends_with(":missing");
        if is_missing(faults) {
            let cause = format!(
                "rpc error: code = NotFound desc = failed to pull and unpack image {image:?}: failed to resolve reference {image:?}: {image}: not found"
            );
            let back_off = format!("Back-off pulling image {image:?}");
            switches.sleep(|delays| delays.start).await;
            events.emit("Failed", &format!("Failed to pull image {image:?}: {cause}")).await;
            events.emit("Failed", "Error: ErrImagePull").await;
            self.has_sandbox = true;
            self.set_state(index, json!({"waiting": {"reason": "ErrImagePull", "message": cause}})).await?;
            switches.sleep(|delays| delays.back_off).await;
            events.emit("BackOff", &back_off).await;
            events.emit("Failed", "Error: ImagePullBackOff").await;
            let message = format!("{back_off}: ErrImagePull: {cause}");
            self.set_state(index, json!({"waiting": {"reason": "ImagePullBackOff", "message": message}})).await?;
            switches.until(|settings| !is_missing(settings.faults)).await;
            events.emit("Pulling", &pulling).await;
        }
        let began = Instant::now();
        if is_space_image {
            switches.pass(Hold::Image).await;
        }
        switches.sleep(|delays| delays.pull).await;
        lock(&self.images).insert(cached);
        let took = format!("{:.3}s", began.elapsed().as_secs_f64());
        events.emit("Pulled", &format!("Successfully pulled image {image:?} in {took} ({took} including waiting). Image size: 3500000000 bytes.")).await;
        Ok(())
    }

    async fn wait_for_secrets(&mut self, index: usize) -> Result<()> {
        let pod = self.pod.clone();
        let containers = pod.items("/spec/initContainers").iter().chain(pod.items("/spec/containers"));
        let variables = containers.skip(index).take(1).flat_map(|container| container.items("/env"));
        let references = variables.filter_map(|variable| variable.pointer("/valueFrom/secretKeyRef"));
        let needed = Vec::from_iter(references.filter(|it| it["optional"] != true).map(|it| it.text("/name")));
        for name in needed {
            while self.cx.api.get("Secret", pod.namespace(), name).await?.is_none() {
                let message = format!("secret {name:?} not found");
                self.events(index).emit("Failed", &format!("Error: {message}")).await;
                self.has_sandbox = true;
                let waiting = json!({"reason": "CreateContainerConfigError", "message": message});
                self.set_state(index, json!({"waiting": waiting})).await?;
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
        Ok(())
    }

    async fn start(&mut self, index: usize) -> Result<()> {
        let (events, name) = (self.events(index), self.statuses[index].text("/name").to_owned());
        events.emit("Created", &format!("Created container: {name}")).await;
        self.cx.switches.sleep(|delays| delays.start).await;
        events.emit("Started", &format!("Started container {name}")).await;
        self.has_sandbox = true;
        if index < self.inits {
            self.statuses[index]["ready"] = true.into();
            if self.pod["spec"]["initContainers"][index]["restartPolicy"] != "Always" {
                let done = json!({"exitCode": 0, "reason": "Completed", "startedAt": now(), "finishedAt": now()});
                return self.set_state(index, json!({"terminated": done})).await;
            }
        }
        // No IDE listens as soon as its process starts, so even a healthy start has this warning.
        if index == self.inits && self.asks_the_port() {
            events.emit("Unhealthy", REFUSED).await;
        }
        self.set_state(index, json!({"running": {"startedAt": transition_time(self.cx)}})).await
    }

    fn asks_the_port(&self) -> bool {
        self.pod["spec"]["containers"][0]["readinessProbe"]["tcpSocket"].is_object()
    }

    async fn crash_while_told_to(&mut self) -> Result<()> {
        if !self.faults().crash_loop {
            return Ok(());
        }
        let (main, pod) = (self.inits, self.pod.clone());
        let which = format!("{}_{}({})", pod.name(), pod.namespace(), pod.uid());
        let name = self.statuses[main].text("/name").to_owned();
        let crashed =
            json!({"terminated": {"exitCode": 1, "reason": "Error", "startedAt": now(), "finishedAt": now()}});
        self.set_state(main, crashed.clone()).await?;
        // The first restart comes at once.
        self.statuses[main]["lastState"] = crashed.clone();
        self.statuses[main]["restartCount"] = 1.into();
        self.set_state(main, crashed).await?;
        self.cx.switches.sleep(|delays| delays.back_off).await;
        self.events(main).emit("BackOff", &format!("Back-off restarting failed container {name} in pod {which}")).await;
        let message = format!("back-off 10s restarting failed container={name} pod={which}");
        self.set_state(main, json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}})).await?;
        self.cx.switches.until(|settings| !settings.faults.crash_loop).await;
        self.statuses[main]["restartCount"] = 2.into();
        self.start(main).await
    }

    async fn become_ready(&mut self) -> Result<()> {
        let switches = &self.cx.switches;
        if self.pod.items("/spec/containers").iter().any(|container| container["readinessProbe"].is_object()) {
            switches.sleep(|delays| delays.readiness).await;
        }
        // With nothing to ask it, a dead IDE is Ready as its process starts.
        if self.faults().never_ready && self.pod["spec"]["containers"][0]["readinessProbe"].is_object() {
            let message = "Readiness probe failed: Get \"http://10.1.0.7:8888/api\": dial tcp 10.1.0.7:8888: connect: connection refused";
            self.events(self.inits).emit("Unhealthy", if self.asks_the_port() { REFUSED } else { message }).await;
            switches.until(|settings| !settings.faults.never_ready).await;
        }
        if self.is_space {
            switches.pass(Hold::Readiness).await;
        }
        self.statuses.iter_mut().for_each(|status| status["ready"] = true.into());
        self.publish().await
    }

    async fn set_state(&mut self, index: usize, state: Value) -> Result<()> {
        self.statuses[index]["started"] = state["running"].is_object().into();
        self.statuses[index]["state"] = state;
        self.publish().await
    }

    async fn publish(&mut self) -> Result<()> {
        let (inits, containers) = self.statuses.split_at(self.inits);
        let all_ready = |statuses: &[Value]| statuses.iter().all(|status| status["ready"] == true);
        let has_run =
            containers.iter().all(|status| status["state"]["waiting"].is_null() || status["lastState"].is_object());
        let states = [
            ("PodReadyToStartContainers", self.has_sandbox, None),
            ("Initialized", all_ready(inits), Some("ContainersNotInitialized")),
            ("Ready", all_ready(containers), Some("ContainersNotReady")),
            ("ContainersReady", all_ready(containers), Some("ContainersNotReady")),
        ];
        let conditions: Vec<_> = states
            .into_iter()
            .filter(|(kind, holds, _)| condition(&self.pod, kind).is_none() || is_true(&self.pod, kind) != *holds)
            .map(|(kind, holds, reason)| json!({"type": kind, "status": true_or_false(holds), "reason": reason.filter(|_| !holds), "lastTransitionTime": transition_time(self.cx)}))
            .collect();
        let status = json!({
            "phase": if has_run { "Running" } else { "Pending" }, "conditions": conditions,
            "startTime": self.pod["status"]["startTime"].as_str().map_or_else(|| transition_time(self.cx), Into::into),
            "initContainerStatuses": inits, "containerStatuses": containers,
        });
        self.pod = self.cx.write(&self.pod, "/status", STRATEGIC_PATCH, json!({"status": status})).await?;
        Ok(())
    }
}
