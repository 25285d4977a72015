//! Causes in the Space's own containers: they do not stay up, or do not answer.

use super::{CauseContext, DISK_FULL};
use crate::objects::{Event, IDE_PORT};
use crate::startup::evidence::Crash;
use crate::startup::{Cause, Code, Phase};
use crate::text::{self, quote};

pub fn causes(context: &CauseContext) -> Vec<Cause> {
    Vec::from_iter(crash_loop(context).or_else(|| no_access(context)).or_else(|| not_ready(context)))
}

pub fn crash_loop(context: &CauseContext) -> Option<Cause> {
    let read_log = |container| format!("Read its last log: `{} --previous`.", context.logs_command(container));
    let crash = context.pods.iter().find_map(|pod| context.during(&pod.history.crash));
    let trouble = if matches!(crash, Some(Crash::CannotStart { .. })) { "does not start" } else { "does not stay up" };
    let (evidence, fix) = match crash {
        Some(Crash::CannotStart { container, why }) => {
            let fix = if why.reason == "CreateContainerConfigError" {
                format!(
                    "It never ran, so it has no log. Create the Secret, ConfigMap or key that it lacks in {}, or correct the template's `env` or security context.",
                    context.namespace()
                )
            } else if why.message.contains(DISK_FULL) {
                "It never ran, since the node's disk is full. Give the nodes a larger volume.".into()
            } else {
                "It never ran, so it has no log. Check the template's command, mounts and security context against the image.".into()
            };
            (format!("container {container} cannot start ({}): {}", why.reason, why.message), fix)
        }
        Some(Crash::Restarted { container, exit: Some(exit) }) => {
            let blow = blow_to(context, container, &exit.reason);
            let fix = match (exit.reason.as_str(), blow) {
                ("OOMKilled", _) => format!(
                    "It ran out of memory: raise the memory limit of container {container}, or have it load less as it starts."
                ),
                ("StartError", _) => {
                    "Its command never ran, so it has no log. Check the template's command against the image.".into()
                }
                (_, Some(killing)) if killing.reason == "Killing" => {
                    "The kubelet ended it. Give that probe more time in the template, or mend what it tests.".into()
                }
                (_, Some(hook)) if hook.reason == "FailedPostStartHook" => {
                    "The kubelet ended it. Mend the `postStart` hook of the template or of the Space.".into()
                }
                _ => read_log(Some(container)),
            };
            let (code, reason) = (exit.exit_code, &exit.reason);
            let why = blow.map_or(String::new(), |event| format!(". {}", event.message));
            (format!("container {container} exited with code {code} ({reason}) and is being restarted{why}"), fix)
        }
        Some(Crash::Restarted { container, exit: None }) => {
            (format!("container {container} stopped and is being restarted"), read_log(Some(container)))
        }
        None => {
            let back_off = context.pod_event(&["BackOff"], |event| event.message.contains("restarting"))?;
            (back_off.message.clone(), read_log(back_off.involved_object.container()))
        }
    };
    Some(Cause::new(Code::CrashLoop, format!("The Space {trouble}: {}", quote(&evidence)), fix))
}

/// The event that says what ended a container from outside, which its own log does not.
fn blow_to<'a>(context: &'a CauseContext, container: &str, exit: &str) -> Option<&'a Event> {
    context.pod_event(&["Killing", "FailedPostStartHook", "Failed"], |event| {
        let says_why = match event.reason.as_str() {
            "Killing" => event.message.contains(" probe"),
            "Failed" => exit == "StartError" && !event.message.to_lowercase().contains("pull"),
            _ => true,
        };
        says_why && event.involved_object.container().is_none_or(|its| its == container)
    })
}

fn no_access(context: &CauseContext) -> Option<Cause> {
    let workspace = context.start.workspace()?;
    let degraded = workspace.latest.status.conditions.holding("Degraded");
    let gave_up = degraded.filter(|degraded| degraded.reason == "AccessProbeThresholdExceeded");
    let access = gave_up.or(workspace.access_wait.as_ref().filter(|_| context.lost_time_in(Phase::Available)))?;
    let waited = text::span(context.timeline.total(Phase::Available));
    Some(Cause::new(
        Code::NotReady,
        format!(
            "The pod was Ready, but its access probe failed for {waited} ({}): {}",
            access.reason,
            quote(&access.message)
        ),
        "Check the access strategy's `accessStartupProbe` and the route that it tests.",
    ))
}

fn not_ready(context: &CauseContext) -> Option<Cause> {
    let ran_for = context.timeline.totals.get(&Phase::Readiness).filter(|_| context.lost_time_in(Phase::Readiness))?;
    let detail =
        context.pod_event(&["Unhealthy"], |_| true).map_or(".".into(), |event| format!(": {}", quote(&event.message)));
    Some(Cause::new(
        Code::NotReady,
        format!("The container ran for {} without being Ready{detail}", text::span(*ran_for)),
        format!(
            "Read `{}`. The IDE must listen on port {IDE_PORT}, and pass the template's readiness probe if there is one.",
            context.logs_command(None)
        ),
    ))
}
