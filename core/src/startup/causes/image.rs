//! Causes in pulling images.

use std::time::Duration;

use super::{BRIEF, CauseContext, DISK_FULL, kubelet};
use crate::objects::{Container, Pod};
use crate::startup::phase::{PodView, Pull};
use crate::startup::{Cause, Code, Ending, Feed, Path, Phase};
use crate::text::{self, quote};

/// Under `imagePullPolicy: Always`, a pull this short only asked the registry for the digest.
const DIGEST_CHECK: Duration = Duration::from_secs(3);

pub fn causes(context: &CauseContext) -> Vec<Cause> {
    if let Some(failed) = image_pull_failed(context) {
        return vec![failed];
    }
    // A node that is short of disk removes images first, so a pull there says nothing of the pool.
    let not_cached = image_not_cached(context).filter(|_| kubelet::node_evicted_pod(context).is_none());
    pull_queued(context).into_iter().chain(not_cached).collect()
}

/// Whether it stood in line for most of its time.
fn was_queued(context: &CauseContext, pull: &Pull) -> bool {
    pull.queued_for() >= BRIEF && pull.queued_for() * 2 > took(context, pull)
}

fn took(context: &CauseContext, pull: &Pull) -> Duration {
    pull.during.end.min(context.end).saturating_sub(pull.during.start)
}

fn pull_queued(context: &CauseContext) -> Option<Cause> {
    let pod = context.pods.last()?;
    let pull = pod.pulls.iter().filter(|pull| was_queued(context, pull)).max_by_key(|pull| pull.queued_for())?;
    let image = container_of(pod, pull).map_or("the image", |container| &container.image);
    (context.found_room || context.is_long_wait(pull.queued_for())).then(|| {
        Cause::new(
            Code::PullQueued,
            format!("The pull of {image} waited {} behind other pulls on its node.", text::span(pull.queued_for())),
            "A kubelet pulls one image at a time by default. Set `serializeImagePulls: false` and `maxParallelImagePulls` in its configuration. With `imagePullPolicy: IfNotPresent`, an image that the node holds needs no turn.",
        )
    })
}

fn image_pull_failed(context: &CauseContext) -> Option<Cause> {
    let says_pull = |message: &str| message.contains("pull") && message.contains("image");
    let event =
        |reason| context.pod_event(&[reason], |event| says_pull(&event.message)).map(|event| event.message.as_str());
    let evidence = event("Failed")
        .or_else(|| context.pods.iter().find_map(|pod| context.during(&pod.history.pull_failure).map(String::as_str)))
        .or_else(|| event("BackOff"))?;
    let says = |signs: &[&str]| signs.iter().any(|sign| evidence.contains(sign));
    let fix = if says(&[DISK_FULL]) {
        "The node's disk is full. Give the nodes a larger volume, or pull fewer images onto them."
    } else if says(&["toomanyrequests", "Too Many Requests", "pull QPS exceeded"]) {
        "Pulls are being throttled. Copy the image to ECR, or raise the limit that the message names."
    } else {
        "Check the image's name and tag in the template, and the node's access to the registry."
    };
    Some(Cause::new(Code::ImagePullFailed, format!("The image could not be pulled: {}", quote(evidence)), fix))
}

fn image_not_cached(context: &CauseContext) -> Option<Cause> {
    // Every new node pulls, so there it is a cause only of a start that was slow even for the cold path.
    let is_new_node = context.path == Path::Cold && context.is_late_for_its_path && context.blames(Phase::Image);
    let pod = context.pods.last().filter(|_| context.found_room || is_new_node)?;
    let took = |pull: &Pull| took(context, pull).saturating_sub(pull.queued_for());
    let is_real = |pull: &&Pull| {
        let asks_anyway = container_of(pod, pull).is_some_and(|c| c.image_pull_policy.as_deref() == Some("Always"));
        took(pull) > DIGEST_CHECK || !(asks_anyway || was_queued(context, pull))
    };
    let pull = pod.pulls.iter().filter(is_real).max_by_key(|pull| took(pull))?;
    let image = container_of(pod, pull).map_or("the image", |container| &container.image);
    let so_far = if pull.pulled.is_none() && context.ending != Ending::Available { " so far" } else { "" };
    let (node, fix) = match is_new_node {
        true => (
            "The new node",
            "Make the image smaller, pull it from a registry in the same region, and check the node's network and disk throughput.",
        ),
        false => ("The node was ready but", how_to_cache(context, pod, pull, image)),
    };
    let message = format!("{node} had to pull {image}, which took {}{so_far}.", text::span(took(pull)));
    Some(Cause::new(Code::ImageNotCached, message, fix))
}

fn how_to_cache(context: &CauseContext, pod: &PodView, pull: &Pull, image: &str) -> &'static str {
    let before = &context.start.before;
    let pulls_it = |placeholder: &&Pod| placeholder.spec.all_containers().any(|container| container.image == image);
    let on_its_node = || before.placeholders().filter(|placeholder| placeholder.node() == pod.history.node());
    match on_its_node().find(pulls_it) {
        _ if before.is_blind(Feed::Placeholders) || before.is_blind(Feed::Nodes) => {
            "Use an image that the warm pool pulls, or have an admin add this one to it."
        }
        Some(placeholder) if placeholder.is_ready() && (pull.pulled.is_none() || was_queued(context, pull)) => {
            "The node's placeholder has pulled this image before. The pull may be waiting behind another, as `serializeImagePulls` makes it. Otherwise check the node's free disk, and pin the image by digest."
        }
        Some(placeholder) if placeholder.is_ready() => {
            "The node's placeholder has pulled this image before, so its tag has moved or the kubelet has removed it. Pin the image by digest, and check the node's free disk."
        }
        Some(_) => {
            "The node was new, and its placeholder was still pulling this image. The scheduler prefers an empty node, so grow the pool ahead of the rush, or make the image smaller."
        }
        None if on_its_node().next().is_none() && before.placeholders().any(|placeholder| pulls_it(&placeholder)) => {
            "The placeholders pull this image, but none was on this node. Pull it on every node with a DaemonSet, or let idle nodes go sooner."
        }
        None => "Add this exact image to the placeholder Deployment's init containers.",
    }
}

fn container_of<'a>(pod: &PodView<'a>, pull: &Pull) -> Option<&'a Container> {
    let spec = &pod.history.latest.spec;
    spec.containers
        .iter()
        .chain(&spec.init_containers)
        .find(|container| pull.field_path.ends_with(&format!("{{{}}}", container.name)))
}
