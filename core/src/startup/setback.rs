//! A Space that came up, and whose pod went down later. That is no part of its start.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Collected;
use crate::objects::{Condition, Conditions, ContainerState, ContainerStatus, Pod, Running, Terminated, Workspace};
use crate::text;

/// A pod that turned Ready this long after it first served was down in between, whatever its node's clock says.
const CLOCKS_DIFFER: SignedDuration = SignedDuration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Setback {
    /// When it last went down, if anything says so.
    pub at: Option<Timestamp>,
    pub is_down: bool,
    pub message: String,
    pub fix: String,
}

impl Collected {
    /// Puts the objects back to when the Space first came up, if its pod has been down since, and says what befell it.
    ///
    /// Each change restamps `Ready` and `Available`, so the start would otherwise seem to last until now.
    pub fn take_setback(&mut self) -> Option<Setback> {
        let live = self.pods.iter().enumerate().filter(|(_, pod)| !pod.metadata.is_deleting() && !pod.is_finished());
        let (index, pod) = live.max_by_key(|(_, pod)| pod.metadata.creation_timestamp)?;
        let created = pod.metadata.creation_timestamp?;
        let is_news = |event: &&crate::objects::Event| {
            event.reason == "WorkspaceRunning" && event.is_about("Workspace", &self.workspace.metadata)
        };
        let reported =
            self.events.iter().filter(is_news).filter_map(|event| event.happened()).filter(|at| *at >= created).min();
        let served = self.deployment.as_ref().and_then(|deployment| deployment.rolled_out_at()).or(reported)?;

        let ready = pod.status.conditions.get("Ready")?;
        let exits = pod.container_statuses().filter_map(|status| Some((status, last_failure(pod, status)?)));
        let has_ended_since =
            |exit: &Terminated| exit.finished_at > Some(served) || !ready.is_true() && exit.finished_at == Some(served);
        let crash = exits.filter(|(_, exit)| has_ended_since(exit)).max_by_key(|(_, exit)| exit.finished_at);
        let is_ready_anew = |by| ready.last_transition_time.is_some_and(|at| at.duration_since(served) > by);
        // Stamps are whole seconds, and a replacement can come within the second in which the first pod served.
        let is_the_pod_that_served = created < served || (created == served && crash.is_some());
        let went_down =
            !ready.is_true() || is_ready_anew(if crash.is_some() { SignedDuration::ZERO } else { CLOCKS_DIFFER });
        if !(is_the_pod_that_served && went_down) {
            return None;
        }
        let setback = describe(&self.workspace, pod, ready, crash);

        let is_of_the_start = |at: &Timestamp| *at >= served && at.duration_since(served) <= CLOCKS_DIFFER * 5;
        let available =
            reported.filter(is_of_the_start).filter(|at| setback.at.is_none_or(|down| *at <= down)).unwrap_or(served);
        self.workspace.status.conditions = Conditions(vec![holding_since("Available", available)]);
        self.events.retain(|event| event.happened() < Some(served) || !event.is_warning());
        rewind(&mut self.pods[index], served);
        Some(setback)
    }
}

/// An init container that did its work has not failed.
fn last_failure<'a>(pod: &Pod, status: &'a ContainerStatus) -> Option<&'a Terminated> {
    let is_main = pod.status.container_statuses.iter().any(|main| main.name == status.name);
    let exit = status.state.terminated.as_ref().or(status.last_state.terminated.as_ref());
    exit.filter(|exit| is_main || exit.exit_code != 0)
}

fn describe(
    space: &Workspace,
    pod: &Pod,
    ready: &Condition,
    crash: Option<(&ContainerStatus, &Terminated)>,
) -> Setback {
    let (namespace, deployment) = (&space.metadata.namespace, Workspace::deployment_name(&space.metadata.name));
    let logs = format!("kubectl logs -n {namespace} deploy/{deployment}");
    let is_down = !ready.is_true();
    // A container that ran again long before the pod went down is not why it did.
    let is_why = |status: &ContainerStatus| {
        let running_since = status.state.running.as_ref().and_then(|running| running.started_at);
        let since = running_since.zip(ready.last_transition_time);
        !is_down || since.is_none_or(|(ran, down)| down.duration_since(ran) < CLOCKS_DIFFER)
    };
    let (at, message, fix) = match crash.filter(|(status, _)| is_why(status)) {
        Some((ContainerStatus { name, restart_count, .. }, Terminated { exit_code, reason, finished_at, .. })) => {
            let restarts = text::count(*restart_count as usize, "restart");
            let fix = match reason.as_str() {
                "OOMKilled" => "It ran out of memory: give the Space more, or load less in it.".into(),
                _ => format!("Read its last log: `{logs} -c {name} --previous`."),
            };
            (
                *finished_at,
                format!("Container {name} exited with code {exit_code} ({reason}), and has had {restarts}."),
                fix,
            )
        }
        None => (
            ready.last_transition_time.filter(|_| is_down),
            format!("Its pod stopped being Ready. {}", text::quote(&ready.message)),
            format!("Read `{logs}`, and check its node: `kubectl describe node {}`.", pod.node().unwrap_or("NODE")),
        ),
    };
    Setback { at, is_down, message: text::clean(message.trim_end()), fix: text::clean(&fix) }
}

/// A pod keeps only a container's last two runs. If the first is lost, the stamp that is left lies after the start,
/// and the phases around it are unknown.
fn rewind(pod: &mut Pod, served: Timestamp) {
    pod.status.conditions.0.retain(|condition| condition.kind == "PodScheduled");
    pod.status.conditions.0.push(holding_since("Ready", served));
    for status in &mut pod.status.container_statuses {
        let ended = status.state.terminated.iter().chain(&status.last_state.terminated).map(|exit| exit.started_at);
        let started_at = ended.chain(status.state.running.iter().map(|running| running.started_at)).flatten().min();
        status.state = ContainerState { running: Some(Running { started_at }), ..ContainerState::default() };
    }
    for status in pod.status.container_statuses.iter_mut().chain(&mut pod.status.init_container_statuses) {
        (status.restart_count, status.last_state, status.state.waiting) = Default::default();
    }
}

fn holding_since(kind: &str, at: Timestamp) -> Condition {
    Condition { kind: kind.into(), status: "True".into(), last_transition_time: Some(at), ..Condition::default() }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use super::*;
    use crate::objects::WORKSPACE_NAME;
    use crate::startup::{Snapshot, reconstruct};
    use crate::testing::from_json;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + second).unwrap()
    }

    /// A Space whose pod first served after 10 s, and is `ready` since then or since a later second.
    fn space(ready: bool, since: i64, container: Value) -> Collected {
        let meta = |name| json!({"name": name, "namespace": "team", "uid": name, "creationTimestamp": at(0), "labels": {WORKSPACE_NAME: "nb"}});
        let condition = |kind, holds, since| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": at(since)});
        let rolled_out = json!({"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable", "lastUpdateTime": at(10)});
        let status = json!({"conditions": [condition("PodScheduled", true, 1), condition("Ready", ready, since)], "containerStatuses": [container]});
        Collected {
            workspace: from_json(
                json!({"metadata": meta("nb"), "status": {"conditions": [condition("Available", ready, since)]}}),
            ),
            deployment: from_json(json!({"metadata": meta("workspace-nb"), "status": {"conditions": [rolled_out]}})),
            pods: vec![from_json(
                json!({"metadata": meta("workspace-nb-1"), "spec": {"nodeName": "a"}, "status": status}),
            )],
            ..Collected::default()
        }
    }

    fn killed(ended: i64, state: Value) -> Value {
        let exit = json!({"exitCode": 137, "reason": "OOMKilled", "startedAt": at(4), "finishedAt": at(ended)});
        json!({"name": "workspace", "restartCount": 1, "state": state, "lastState": {"terminated": exit}})
    }

    fn running(since: i64) -> Value {
        json!({"running": {"startedAt": at(since)}})
    }

    #[test]
    fn a_start_ends_when_the_space_first_came_up_whatever_befell_it_later() {
        let steady = || json!({"name": "workspace", "state": running(4)});
        for (mut collected, is_down, words) in [
            (space(false, 3_600, killed(3_600, json!({"waiting": {"reason": "CrashLoopBackOff"}}))), true, "code 137"),
            (space(true, 3_610, killed(3_600, running(3_602))), false, "code 137"),
            (space(false, 3_600, killed(600, running(602))), true, "stopped being Ready"),
            (space(false, 3_600, steady()), true, "stopped being Ready"),
            (space(true, 3_600, steady()), false, "stopped being Ready"),
        ] {
            let setback = collected.take_setback().unwrap();
            assert!(setback.is_down == is_down && setback.message.contains(words), "{setback:?}");
            let start = reconstruct(collected, Snapshot::default(), at(4_000)).analysis_so_far(at(4_000));
            assert_eq!((start.latency, start.causes), (Some(Duration::from_secs(10)), Vec::new()));
        }
    }

    #[test]
    fn a_crash_before_it_came_up_is_part_of_its_start() {
        assert_eq!(space(true, 10, killed(6, running(8))).take_setback(), None);
        let mut never_up = space(false, 0, killed(6, running(8)));
        never_up.deployment.as_mut().unwrap().status.conditions.0[0].reason = "ReplicaSetUpdated".into();
        assert_eq!(never_up.take_setback(), None);
        let mut replaced = space(false, 20, killed(30, running(32)));
        replaced.pods[0].metadata.creation_timestamp = Some(at(20));
        assert_eq!(replaced.take_setback(), None);
    }
}
