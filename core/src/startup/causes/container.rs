//! Causes in the Space's own containers: they do not stay up, or do not answer.

use std::time::Duration;

use super::{CauseContext, DISK_FULL};
use crate::objects::{Event, IDE_PORT};
use crate::startup::evidence::Crash;
use crate::startup::{Cause, Code, Phase, Timing};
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

pub fn post_start_slow(container: &str, took: Duration) -> Cause {
    Cause::new(
        Code::PostStartSlow,
        format!("Container {container} started, and then waited {} for its `postStart` hook.", text::span(took)),
        "Build the hook's work into the image, or have the hook start it in the background and return.",
    )
}

/// A container's own stamp is from before its hook. So in a rebuilt start the hook's time looks like a wait for
/// readiness, in which no probe failed.
fn hook_of_rebuilt_start<'a>(context: &CauseContext<'a>) -> Option<&'a str> {
    let pod = context.pods.last().filter(|pod| context.start.terms.timing == Timing::Api && pod.heard_of_image)?;
    let hooked = pod.history.latest.spec.containers.iter().find(|container| container.has_post_start_hook())?;
    let failed_probe = context.start.events_on(pod.history, &["Unhealthy"]).first().map(|(at, _)| at.at);
    let spent = context.timeline.total(Phase::Readiness);
    let is_hooks =
        |failed: Duration| pod.history.first_ran().is_some_and(|ran| failed.saturating_sub(ran.at) * 2 > spent);
    failed_probe.is_none_or(is_hooks).then_some(&hooked.name)
}

fn not_ready(context: &CauseContext) -> Option<Cause> {
    let ran_for = context.timeline.totals.get(&Phase::Readiness).filter(|_| context.lost_time_in(Phase::Readiness))?;
    if let Some(container) = hook_of_rebuilt_start(context) {
        return Some(post_start_slow(container, *ran_for));
    }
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
