//! Causes between a pod's binding and its main containers: admission, volumes, the sandbox and init containers.

use std::cmp::Reverse;
use std::time::Duration;

use super::{CauseContext, EVENT_LAG, container};
use crate::objects::{Container, Event, is_eviction};
use crate::startup::evidence::PodHistory;
use crate::startup::{Cause, Code, Ending, Phase};
use crate::text::{self, count, quote};

/// The kubelet's reasons for rejecting a pod, beside `OutOf` and a resource, for when only its event is left:
/// <https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/kubelet/kubelet.go> (`admissionRejectionReasons`).
const REJECTIONS: [&str; 16] = [
    "AppArmor",
    "InitContainerRestartPolicyForbidden",
    "InvalidNodeInfo",
    "NodeAffinity",
    "NodeName",
    "NodePorts",
    "PodLevelResourcesNotSupported",
    "PodOSNotSupported",
    "PodOSSelectorNodeLabelDoesNotMatch",
    "SMTAlignmentError",
    "SupplementalGroupsPolicyNotSupported",
    "SysctlForbidden",
    "TaintToleration",
    "TopologyAffinityError",
    "UnexpectedAdmissionError",
    "VolumeAttachmentLimitExceeded",
];

const SANDBOX_FAILURES: [&str; 4] =
    ["FailedCreatePodSandBox", "FailedPodSandBoxStatus", "FailedCreatePodContainer", "NetworkNotReady"];

/// The kubelet reports these of a container only once the volumes are mounted and the sandbox is up.
const CONTAINER_STEPS: [&str; 5] = ["Pulling", "Pulled", "Created", "Started", "Failed"];

/// The time that one step held the pod up.
#[derive(Clone, Copy)]
struct Hold {
    took: Duration,
    is_over: bool,
}

impl Hold {
    fn new(context: &CauseContext, from: Duration, until: Option<Duration>) -> Self {
        Self { took: until.unwrap_or(context.end).min(context.end).saturating_sub(from), is_over: until.is_some() }
    }

    /// A step that fails once and then works is no cause.
    fn matters(self, context: &CauseContext) -> bool {
        let is_stuck_on_it = !self.is_over && context.ending != Ending::Available;
        let is_most_of_phase = self.took * 2 >= context.timeline.total(Phase::Start);
        context.is_long_wait(self.took) || (context.blames(Phase::Start) && (is_stuck_on_it || is_most_of_phase))
    }
}

/// They share one phase, so the one that it is stuck on comes first, and then the longest.
pub fn causes(context: &CauseContext) -> Vec<Cause> {
    let mut found = Vec::new();
    for pod in context.pods.iter().map(|pod| pod.history) {
        let ownership = volume_ownership(context, pod);
        // A mount times out while its files change owner.
        let mount = attach_failed(context, pod).or_else(|| mount_failed(context, pod).filter(|_| ownership.is_none()));
        let steps = [mount, ownership, sandbox_failed(context, pod), init_slow(context, pod), post_start(context, pod)];
        found.extend(steps.into_iter().flatten());
    }
    found.sort_by_key(|(hold, _)| (hold.is_over, Reverse(hold.took)));
    let mut causes = Vec::from_iter(node_evicted_pod(context).into_iter().chain(node_refused_pod(context)));
    for (_, cause) in found {
        if causes.iter().all(|known| known.code != cause.code) {
            causes.push(cause);
        }
    }
    causes
}

pub fn node_evicted_pod(context: &CauseContext) -> Option<Cause> {
    let pods = context
        .pods
        .iter()
        .map(|pod| pod.history)
        .filter(|pod| pod.gone.is_none_or(|gone| gone.earliest <= context.end));
    let evictions = pods.filter_map(|pod| {
        let events =
            context.start.events_on(pod, &["Evicted"]).into_iter().filter(|(at, _)| at.earliest <= context.end);
        let reported = events.map(|(_, event)| event).rfind(|it| it.is_warning() && is_eviction(&it.message));
        let marked = pod.latest.status.message.as_ref().filter(|_| pod.latest.was_evicted());
        Some((pod.node().unwrap_or("NODE"), marked.or(reported.map(|event| &event.message))?))
    });
    let evictions = Vec::from_iter(evictions);
    let &(node, words) = evictions.last()?;
    let check = match () {
        () if words.contains(" limit") && !words.contains("low on resource") => {
            "The Space passed its own limit of local storage. Raise that limit, or have it write to its volume"
        }
        () if words.contains("memory") => {
            "Have Spaces request as much memory as their limit, and reserve more for the node's own processes"
        }
        () if words.contains("pids") => {
            "Find the pod that starts so many processes, and set the kubelet's `podPidsLimit`"
        }
        () => "Give the nodes a larger disk, pull fewer images onto them, and find what writes to it",
    };
    Some(Cause::new(
        Code::NodeEvictedPod,
        format!("The kubelet evicted {}, last on {node}: {}", count(evictions.len(), "pod"), quote(words)),
        format!("{check}: `kubectl describe node {node}`."),
    ))
}

/// The kubelet reports `Started`, runs the hook, and only then goes on to the next container or writes a status.
fn post_start(context: &CauseContext, pod: &PodHistory) -> Option<(Hold, Cause)> {
    let spec = &pod.latest.spec;
    let in_order = Vec::from_iter(spec.init_containers.iter().chain(&spec.containers));
    let starts = context.start.events_on(pod, &["Started"]);
    let hooked = in_order.iter().enumerate().filter(|(_, container)| container.has_post_start_hook());
    let holds = hooked.filter_map(|(index, container)| {
        let (from, _) = starts.iter().find(|(_, event)| event.involved_object.container() == Some(&container.name))?;
        let until = reached(context, pod, |name| in_order[index + 1..].iter().any(|later| later.name == name));
        Some((Hold::new(context, from.at, until), &container.name))
    });
    let (hold, name) = holds.filter(|(hold, _)| hold.matters(context)).max_by_key(|(hold, _)| hold.took)?;
    container::crash_loop(context).is_none().then(|| (hold, container::post_start_slow(name, hold.took)))
}

fn node_refused_pod(context: &CauseContext) -> Option<Cause> {
    let is_rejection = |event: &Event| event.reason.starts_with("OutOf") || REJECTIONS.contains(&event.reason.as_str());
    let events = context.start.events_where(is_rejection);
    let refusals = context.pods.iter().filter_map(|pod| {
        let pod = &*pod.history.latest;
        let (reason, message) = match &pod.status.reason {
            Some(reason) if pod.was_refused_by_node() => (reason, pod.status.message.as_deref().unwrap_or_default()),
            _ => {
                let (_, event) = events.iter().find(|(_, event)| event.is_about("Pod", &pod.metadata))?;
                (&event.reason, event.message.as_str())
            }
        };
        Some((pod.node(), reason.as_str(), message))
    });
    let refusals: Vec<_> = refusals.collect();
    let &(node, reason, message) = refusals.last()?;
    let check = match reason {
        "UnexpectedAdmissionError" => "Check the node's devices and its device plugin",
        "Evicted" => "Relieve the pressure on the node",
        _ if reason.starts_with("OutOf") => {
            "The scheduler saw room that the kubelet did not: check what else runs on the node"
        }
        _ => "Compare the Space's settings with the node's labels and its kubelet's configuration",
    };
    let name = node.unwrap_or("NODE");
    Some(Cause::new(
        Code::NodeRefusedPod,
        format!(
            "The kubelet rejected {}{} ({reason}): {}",
            count(refusals.len(), "pod"),
            node.map_or(String::new(), |node| format!(", last on {node}")),
            quote(message)
        ),
        format!(
            "{check}: `kubectl describe node {name}`. Until it is mended, `kubectl cordon {name}` keeps Spaces off it."
        ),
    ))
}

/// The hold from the first event of these reasons until one of `ended_by` or a container's, and the latest such event.
fn hold_of<'a>(
    context: &CauseContext<'a>,
    pod: &PodHistory,
    reasons: &[&str],
    ended_by: &[&str],
) -> Option<(Hold, &'a Event)> {
    let mut events = context.start.events_on(pod, reasons);
    events.retain(|(at, _)| at.earliest <= context.end + EVENT_LAG);
    let (from, latest) = (events.first()?.0.at, events.last()?.1);
    let next_steps = context.start.events_on(pod, ended_by).into_iter().map(|(at, _)| at.at).filter(|at| *at >= from);
    let until = next_steps.chain(reached(context, pod, |_| true)).min();
    Some((Hold::new(context, from, until), latest))
}

/// When the kubelet first got as far as one of these containers, or gave the pod up.
fn reached(context: &CauseContext, pod: &PodHistory, is_wanted: impl Fn(&str) -> bool) -> Option<Duration> {
    let events = context.start.events_on(pod, &CONTAINER_STEPS).into_iter();
    let reported = events.filter(|(_, event)| event.involved_object.container().is_some_and(&is_wanted));
    let seen = pod.inits.iter().filter(|(name, _)| is_wanted(name)).map(|(_, (began, _))| *began);
    let moments = reported.map(|(at, _)| at).min().or(seen.min()).into_iter().chain(pod.first_ran()).chain(pod.gone);
    moments.map(|moment| moment.at).min()
}

fn attach_failed(context: &CauseContext, pod: &PodHistory) -> Option<(Hold, Cause)> {
    let (hold, event) = hold_of(context, pod, &["FailedAttachVolume"], &["SuccessfulAttachVolume"])?;
    // The attach began with the binding, and what is left of a repeated event may show only its last time.
    let until = context.start.events_on(pod, &["SuccessfulAttachVolume"]).pop().map(|(at, _)| at.at);
    let whole = pod.bound.zip(until).map_or(Duration::ZERO, |(bound, until)| until.saturating_sub(bound.at));
    let hold = Hold { took: hold.took.max(whole), ..hold };
    let says = |words| event.message.contains(words);
    let fix = if says("Multi-Attach") || says("VolumeInUse") {
        "The volume is still attached to its last node. Kubernetes waits up to 6 minutes for a node that does not let go: find it with `kubectl get volumeattachments`, and check that it is up and the old pod is gone."
    } else if says("limit exceeded") || says("LimitExceeded") {
        "The node holds as many volumes as its instance type takes. Compare its `CSINode`'s count with that limit, or set the EBS CSI driver's `--volume-attach-limit`."
    } else if says("InvalidVolume.NotFound") {
        "The EBS volume is gone, though its PersistentVolume is still there. Restore it from a snapshot, or give the user a new Space."
    } else {
        "Check `kubectl get volumeattachments`, and that the EBS CSI driver's role may attach volumes to HyperPod nodes."
    };
    let message = format!("A volume did not reach the node: {}", quote(&event.message));
    (!hold.is_over || hold.matters(context)).then(|| (hold, Cause::new(Code::VolumeNotAttached, message, fix)))
}

fn mount_failed(context: &CauseContext, pod: &PodHistory) -> Option<(Hold, Cause)> {
    let (hold, event) = hold_of(context, pod, &["FailedMount", "FailedMapVolume"], &["FailedCreatePodSandBox"])?;
    let says = |words| event.message.contains(words);
    let fix = if says("secretproviderclass") || says("SecretProviderClass") {
        format!(
            "Check the SecretProviderClass that it names in {}, and the role that reads its secrets.",
            context.namespace()
        )
    } else if says("failed to sync") && says(" cache") {
        "The kubelet could not read it from the API server in time. Check that server's load and the node's route to it.".into()
    } else if (says("secret") || says("configmap")) && (says("not found") || says("non-existent")) {
        format!(
            "Create the Secret or ConfigMap that it names in {}, or take that volume out of the template.",
            context.namespace()
        )
    } else {
        "Check `kubectl get volumeattachments`, and read the log of the CSI driver's pod on that node.".into()
    };
    let message = format!("A volume could not be mounted: {}", quote(&event.message));
    hold.matters(context).then(|| (hold, Cause::new(Code::VolumeNotAttached, message, fix)))
}

fn volume_ownership(context: &CauseContext, pod: &PodHistory) -> Option<(Hold, Cause)> {
    let (_, event) = hold_of(context, pod, &["VolumePermissionChangeInProgress"], &[])?;
    // The kubelet says nothing until it has been at it for half a minute.
    let attached = context.start.events_on(pod, &["SuccessfulAttachVolume"]).pop().map(|(at, _)| at).or(pod.bound)?;
    let hold = Hold::new(context, attached.at, reached(context, pod, |_| true));
    let cause = Cause::new(
        Code::VolumeOwnership,
        format!(
            "The kubelet spent {} changing the owner of each file on the volume: {}",
            text::span(hold.took),
            quote(&event.message)
        ),
        "Set `fsGroupChangePolicy: OnRootMismatch` beside `fsGroup`, in the template's `defaultPodSecurityContext` and in this Space's `podSecurityContext`.",
    );
    hold.matters(context).then_some((hold, cause))
}

fn sandbox_failed(context: &CauseContext, pod: &PodHistory) -> Option<(Hold, Cause)> {
    let (hold, event) = hold_of(context, pod, &SANDBOX_FAILURES, &[])?;
    let words = event.message.to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| words.contains(sign));
    let node = pod.node().unwrap_or("the node");
    let fix = if says(&["ip address", "no available ip", "insufficientfreeaddresses"]) {
        format!(
            "The CNI had no address for the pod. Check the free addresses of the subnet of {node}, and the VPC CNI's `WARM_IP_TARGET` and prefix delegation."
        )
    } else if says(&["network", "cni"]) {
        format!(
            "Check that the CNI's pod on {node} is Ready, and read its log: `kubectl get pods -n kube-system -o wide`."
        )
    } else {
        format!("Check the container runtime on {node}, its free disk and its access to the sandbox image.")
    };
    // The runtime's own words come last, behind several layers of wrapping.
    let message = format!("The pod had no sandbox for {}: {}", text::span(hold.took), text::quote_end(&event.message));
    hold.matters(context).then(|| (hold, Cause::new(Code::SandboxFailed, message, fix)))
}

fn init_slow(context: &CauseContext, pod: &PodHistory) -> Option<(Hold, Cause)> {
    let inits = &pod.latest.spec.init_containers;
    let holds =
        (0..inits.len()).filter_map(|index| Some((init_hold(context, pod, &inits[..=index])?, &inits[index].name)));
    let (hold, name) =
        holds.filter(|(hold, _)| hold.matters(context)).max_by_key(|(hold, _)| (!hold.is_over, hold.took))?;
    let so_far = if hold.is_over { "" } else { " so far" };
    let cause = Cause::new(
        Code::InitSlow,
        format!(
            "Init container {name} took {}{so_far}, and the Space's own container waits for it.",
            text::span(hold.took)
        ),
        format!(
            "See what it does: `{}`. Build that work into the image, or do it once the Space is up.",
            context.logs_command(Some(name))
        ),
    );
    container::crash_loop(context).is_none().then_some((hold, cause))
}

/// Of the last of `inits`. They run one at a time, so each holds the pod until the kubelet reaches a later container.
fn init_hold(context: &CauseContext, pod: &PodHistory, inits: &[Container]) -> Option<Hold> {
    let init = inits.last().filter(|init| !init.has_post_start_hook())?;
    let starts = context.start.events_on(pod, &["Started"]);
    let reported = starts.iter().find(|(_, event)| event.involved_object.container() == Some(&init.name));
    // A sidecar never ends, so only events can tell how long the next container waited for it.
    let is_sidecar = init.restart_policy.as_deref() == Some("Always");
    let seen = pod.inits.get(&init.name).filter(|_| !is_sidecar);
    let from = reported.map(|(at, _)| at).or(seen.map(|(began, _)| began))?;
    let next = reached(context, pod, |name| inits.iter().all(|earlier| earlier.name != name));
    let until = next.into_iter().chain(seen.and_then(|(_, ended)| Some(ended.as_ref()?.at))).min();
    let hold = Hold::new(context, from.at, until);

    // Its own stamps outlast the events.
    let status = pod.latest.status.init_container_statuses.iter().find(|status| status.name == init.name);
    let exit = status.filter(|_| !is_sidecar).and_then(|status| status.state.terminated.as_ref());
    let stamped = exit.and_then(|exit| exit.finished_at?.duration_since(exit.started_at?).try_into().ok());
    Some(Hold { took: hold.took.max(stamped.unwrap_or_default()).min(context.end), ..hold })
}
