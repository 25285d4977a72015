//! Whether what the chart installed is running.

use jiff::{SignedDuration, Timestamp};

use crate::objects::{CronJob, Deployment, Meta, Node, NodePool, PersistentVolumeClaim, Pod};
use crate::pool::placement::Placement;
use crate::text::quote;

const COMPONENT: &str = "app.kubernetes.io/component";

/// Longer than a node's launch and a pull.
const STARTS_WITHIN: SignedDuration = SignedDuration::from_mins(10);
/// Three runs of the CronJobs that run every five minutes.
const SUCCEEDS_WITHIN: SignedDuration = SignedDuration::from_mins(15);

const PLACE_IT: &str =
    "Give the chart an `affinity` and `tolerations` that a node suits: `spaces-canary init --helm` drafts them.";
const READ_IT: &str = "Read the events and the log of its pod.";

/// The objects that carry the chart's label.
#[derive(Clone, Debug, Default)]
pub struct Install {
    pub deployments: Vec<Deployment>,
    pub cron_jobs: Vec<CronJob>,
    pub pods: Vec<Pod>,
    pub claims: Vec<PersistentVolumeClaim>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum InstallState {
    Running,
    /// Too young to tell.
    Starting,
    /// `why` is a sentence.
    Down {
        why: String,
        fix: &'static str,
    },
}

/// The cluster's nodes, and the NodePools that could launch more.
pub type NodesAndPools<'a> = (&'a [Node], &'a [NodePool]);

impl Install {
    /// Of each Deployment and CronJob, with its kind.
    pub fn states(&self, capacity: Option<NodesAndPools>, now: Timestamp) -> Vec<(&'static str, &Meta, InstallState)> {
        let deployments = self.deployments.iter().map(|it| ("Deployment", &it.metadata, self.of_deployment(it, now)));
        let cron_jobs = self.cron_jobs.iter().map(|it| ("CronJob", &it.metadata, self.of_cron_job(it, capacity, now)));
        deployments.chain(cron_jobs).collect()
    }

    fn of_deployment(&self, deployment: &Deployment, now: Timestamp) -> InstallState {
        if deployment.wanted() == 0 {
            return down("It is scaled to 0.", "Scale it to 1.");
        }
        if deployment.status.ready_replicas > 0 {
            return InstallState::Running;
        }
        if let Some(failure) = deployment.status.conditions.holding("ReplicaFailure") {
            return down(format!("Its pod cannot be created: {}", quote(&failure.message)), "Mend what that names.");
        }
        let pod = self.newest_pod(&deployment.metadata, &deployment.spec.template);
        let since = pod.map_or(&deployment.metadata, |pod| &pod.metadata).creation_timestamp;
        let is_late = since.is_none_or(|since| now.duration_since(since) > STARTS_WITHIN);
        let is_unbound = |claim: &&PersistentVolumeClaim| {
            claim.metadata.namespace == deployment.metadata.namespace && claim.status.phase == "Pending"
        };
        let no_volume = |why: &str| {
            let fix = "Set `persistence.storageClass` to a class that makes volumes. A claim that names another must be deleted first.";
            down(format!("Its volume claim is Pending, {why}."), fix)
        };
        match (self.claims.iter().find(is_unbound), pod.and_then(stuck)) {
            (Some(claim), _) if claim.spec.storage_class_name.is_none() => {
                no_volume("since it names no StorageClass and the cluster has no default one")
            }
            (_, Some(stuck)) => stuck,
            (Some(_), None) if is_late => no_volume("and its StorageClass has made no volume in ten minutes"),
            _ if is_late => down("It has no pod that is ready.", READ_IT),
            _ => InstallState::Starting,
        }
    }

    fn of_cron_job(&self, cron_job: &CronJob, capacity: Option<NodesAndPools>, now: Timestamp) -> InstallState {
        if cron_job.spec.suspend {
            return down("It is suspended.", "Set its `spec.suspend` to false.");
        }
        let placement = Placement::from(&cron_job.pod().spec);
        let has_no_place = |(nodes, pools): NodesAndPools| {
            !nodes.iter().any(|node| placement.allows(node))
                && !pools.iter().any(|pool| placement.could_use(&pool.next_claim()))
        };
        if capacity.is_some_and(has_no_place) {
            return down("No node or NodePool suits its pods.", PLACE_IT);
        }
        if let Some(stuck) = self.newest_pod(&cron_job.metadata, cron_job.pod()).and_then(stuck) {
            return stuck;
        }
        // A probe has any schedule, and its Job fails when the Space does. The heartbeat speaks for it.
        let is_probe = cron_job.pod().metadata.label(COMPONENT) == Some("probe");
        let is_recent = |at: Option<Timestamp>| at.is_some_and(|at| now.duration_since(at) <= SUCCEEDS_WITHIN);
        if is_probe || is_recent(cron_job.status.last_successful_time) {
            InstallState::Running
        } else if is_recent(cron_job.metadata.creation_timestamp) {
            InstallState::Starting
        } else {
            down("None of its Jobs has succeeded in the last 15 minutes.", READ_IT)
        }
    }

    fn newest_pod(&self, owner: &Meta, template: &Pod) -> Option<&Pod> {
        let is_its = |pod: &&Pod| {
            let meta = &pod.metadata;
            meta.namespace == owner.namespace && meta.label(COMPONENT) == template.metadata.label(COMPONENT)
        };
        self.pods.iter().filter(is_its).max_by_key(|pod| pod.metadata.creation_timestamp)
    }
}

fn down(why: impl Into<String>, fix: &'static str) -> InstallState {
    InstallState::Down { why: why.into(), fix }
}

fn stuck(pod: &Pod) -> Option<InstallState> {
    if let Some(refusal) = pod.unschedulable() {
        let is_of_volume = refusal.message.to_lowercase().contains("volume");
        let fix = if is_of_volume {
            "Check the chart's `persistence`, and keep a node in its volume's zone."
        } else {
            PLACE_IT
        };
        return Some(down(format!("Its pod has no node: {}", quote(&refusal.message)), fix));
    }
    let mut waits = pod.container_statuses().filter_map(|status| status.state.waiting.as_ref());
    let wait = waits.find(|wait| !["", "ContainerCreating", "PodInitializing"].contains(&wait.reason.as_str()))?;
    let fix = if wait.reason.contains("Image") { "Check the chart's `image` and `imagePullSecrets`." } else { READ_IT };
    Some(down(format!("Its pod is in {}: {}", quote(&wait.reason), quote(&wait.message)), fix))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::from_json;

    fn minute(minute: i64) -> Timestamp {
        Timestamp::from_second(minute * 60).unwrap()
    }

    fn made() -> Value {
        json!({"creationTimestamp": minute(0)})
    }

    fn state(install: &Install, capacity: Option<NodesAndPools>, now: i64) -> String {
        format!("{:?}", install.states(capacity, minute(now))[0].2)
    }

    fn service(pod_status: Value) -> Install {
        let pods = vec![from_json(json!({"metadata": made(), "status": pod_status}))];
        Install { deployments: vec![from_json(json!({"metadata": made()}))], pods, ..Install::default() }
    }

    #[test]
    fn a_pod_gets_time_to_start_unless_it_says_why_it_cannot() {
        let waiting = |reason| service(json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}}]}));
        assert_eq!(state(&waiting("ContainerCreating"), None, 10), "Starting");
        assert!(state(&waiting("ContainerCreating"), None, 11).contains("no pod that is ready"));
        assert!(state(&waiting("ImagePullBackOff"), None, 1).contains("imagePullSecrets"));
        assert!(state(&waiting("CrashLoopBackOff"), None, 1).contains("CrashLoopBackOff"));
    }

    #[test]
    fn a_claim_that_gets_no_volume_is_named() {
        let claim =
            |class: Option<&str>| json!([{"spec": {"storageClassName": class}, "status": {"phase": "Pending"}}]);
        let with = |class| Install { claims: from_json(claim(class)), ..service(json!({})) };
        assert!(state(&with(None), None, 1).contains("no default one"));
        assert_eq!(state(&with(Some("gp2")), None, 1), "Starting");
        assert!(state(&with(Some("gp2")), None, 11).contains("made no volume"));
    }

    #[test]
    fn a_cron_job_needs_a_node_and_a_recent_success() {
        let spec = json!({"jobTemplate": {"spec": {"template": {"spec": {"nodeSelector": {"kind": "system"}}}}}});
        let heartbeat = |succeeded: Option<i64>| {
            let status = json!({"lastSuccessfulTime": succeeded.map(minute)});
            Install {
                cron_jobs: from_json(json!([{"metadata": made(), "spec": spec, "status": status}])),
                ..Install::default()
            }
        };
        assert!(state(&heartbeat(None), Some((&[Node::default()], &[])), 1).contains("No node"));
        assert_eq!([state(&heartbeat(None), None, 15), state(&heartbeat(Some(50)), None, 60)], ["Starting", "Running"]);
        for succeeded in [None, Some(5)] {
            assert!(state(&heartbeat(succeeded), None, 60).contains("None of its Jobs"));
        }
    }
}
