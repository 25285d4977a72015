//! Whether Kueue will admit a Space, and which queue a probe goes through.

use serde_json::json;

use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::gates::eviction::SharedNodes;
use crate::gates::queue::QueueRoute;
use crate::gates::{GateAnswer, ledger};
use crate::objects::{ClusterQueue, LocalQueue, Meta, OWN_QUEUE};
use crate::seen::Seen;
use crate::startup::Steering;
use crate::survey::{ProbedSpace, Survey};
use crate::text::{count, listed, quote};

const NO_KUEUE: &str = "The cluster has no Kueue, so nothing is queued or evicted.";

pub fn local_queue(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    if survey.served.kueue == Ok(false) {
        out.ok(NO_KUEUE);
        return Ok(());
    }
    let namespace = &subject.namespace;
    let Some(name) = subject.queue()? else {
        out.ok(format!("Task Governance does not cover {namespace}, so its Spaces go through no queue."));
        return Ok(());
    };
    let Some(local) = subject.local_queue.as_ref()? else {
        out.error(format!("There is no LocalQueue {name} in {namespace}, so a Space waits for ever to be admitted."))
            .run(FixCommand::kubectl("get localqueues").within(namespace))
            .advise("Name one of those with --queue, or give the team a compute allocation in Task Governance.");
        return Ok(());
    };
    if let Some(inactive) = local.status.conditions.failing("Active") {
        out.error(format!("LocalQueue {name} is not active, so no Space is admitted: {}.", quote(&inactive.message)));
        activate(local, survey.kueue.cluster_queue(local).ok(), out);
        return Ok(());
    }
    let cluster_queue = &local.spec.cluster_queue;
    if !survey.queueing(subject)?.selects_namespace(&subject.namespace_labels)? {
        out.error(format!(
            "The namespaceSelector of ClusterQueue {cluster_queue} leaves out {namespace}, so no Space is admitted."
        ))
        .run(FixCommand::kubectl("describe clusterqueue").arg(cluster_queue))
        .advise("Label the namespace to match it, or name the team's own queue with --queue.");
        return Ok(());
    }
    match survey.admissible(subject, local)? {
        0 => {
            out.warning(format!(
                "ClusterQueue {cluster_queue} has no quota for {} ({}), and can borrow none. Users wait in the queue, or evict other work.",
                subject.title(),
                subject.need()?
            ))
            .run(FixCommand::kubectl("describe clusterqueue").arg(cluster_queue))
            .advise("Raise the team's compute allocation, or stop idle Spaces.");
        }
        usize::MAX => out.ok(format!("LocalQueue {name} is active, and no quota limits {}.", subject.title())),
        room => out.ok(format!(
            "LocalQueue {name} is active, with quota for {} of {} ({}).",
            count(room, "more Space"),
            subject.template_name().unwrap_or("the default template"),
            subject.need()?
        )),
    }
    Ok(())
}

fn activate(local: &LocalQueue, cluster: Option<&ClusterQueue>, out: &mut Findings) {
    let is_stopped = |policy: &Option<String>| policy.as_deref().is_some_and(|policy| policy != "None");
    let release =
        |patch, queue: &Meta| FixCommand::kubectl(patch).on(queue).merging(json!({"spec": {"stopPolicy": "None"}}));
    match cluster {
        _ if is_stopped(&local.spec.stop_policy) => out.run(release("patch localqueue", &local.metadata)),
        Some(cluster) if is_stopped(&cluster.spec.stop_policy) => {
            out.run(release("patch clusterqueue", &cluster.metadata))
        }
        _ => out.run(FixCommand::kubectl("describe clusterqueue").arg(&local.spec.cluster_queue)),
    };
}

pub fn probe_queue(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    warn_of_recent_eviction(survey, subject, out);
    let (probe, queue) = (&subject.probe.name, subject.queue()?.unwrap_or_default());
    match (survey.queueing(subject)?.route()?, subject.queue_obstacle.as_ref()?) {
        (QueueRoute::NoQueue, _) => out.ok(format!("Probe {probe} goes through no queue.")),
        (QueueRoute::TeamQueue, _) => {
            out.ok(format!("Probe {probe} goes through {queue}, where nobody can be preempted."))
        }
        (QueueRoute::OwnQueue, None) => {
            out.ok(format!("Probe {probe} makes a queue of its own, {OWN_QUEUE}, so Kueue evicts nobody to admit it."));
        }
        (QueueRoute::OwnQueue, Some(cause)) => {
            out.error(format!("No probe can run. {}", cause.message)).advise(&cause.fix);
        }
    }
    Ok(())
}

pub fn priority_class(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    if survey.served.kueue == Ok(false) {
        out.ok(NO_KUEUE);
        return Ok(());
    }
    let pod = subject.pod()?;
    if pod.queue.is_none() {
        out.ok("A Space that goes through no queue has no priority with Kueue.");
        return Ok(());
    }
    let Some(name) = pod.priority_class() else {
        out.ok("The probe names no WorkloadPriorityClass, so Kueue ranks it by its pod's priority.");
        return Ok(());
    };
    let classes = survey.kueue.priority_classes.as_ref()?;
    if let Some(class) = classes.iter().find(|class| class.metadata.name == *name) {
        out.ok(format!("WorkloadPriorityClass {name} has priority {}.", class.value));
        return Ok(());
    }
    let seen = match survey.priority_classes.iter().flatten().any(|class| class.metadata.name == *name) {
        true => format!("{name} is a PriorityClass, not a WorkloadPriorityClass"),
        false => format!("There is no WorkloadPriorityClass {name}"),
    };
    out.error(format!("{seen}. Kueue leaves a Space that names it waiting, with no event.")).advise(
        match classes.as_slice() {
            [] => "Leave out --priority-class: the cluster has no WorkloadPriorityClass.".into(),
            _ => format!(
                "Name another with --priority-class. There is {}.",
                listed(classes.iter().map(|class| &class.metadata.name))
            ),
        },
    );
    Ok(())
}

/// Says nothing if the Lease cannot be read, which `access` reports.
fn warn_of_recent_eviction(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) {
    let (Ok(ledger), Ok(queue)) = (&survey.ledger, subject.queue()) else { return };
    let queues = ledger::queue_names(&subject.namespace, queue, subject.local_queue.iter().flatten().next());
    let pause = survey.config.safety.eviction_pause;
    if let GateAnswer::Held(cause) = ledger::recent_eviction(ledger, &queues, pause, survey.now) {
        out.warning(cause.message).advise(cause.fix);
    }
}

pub fn topology(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    if survey.served.kueue == Ok(false) {
        out.ok(NO_KUEUE);
        return Ok(());
    }
    subject.pod()?;
    if subject.local_queue.as_ref()?.is_some() {
        survey.kueue.cluster_queues.as_ref()?;
        survey.kueue.flavors.as_ref()?;
    }
    let Some(team) = survey.queueing(subject)?.team().ok().filter(|team| team.uses_topology()) else {
        out.ok("No topology-aware scheduling applies, so a Space can evict a placeholder or have a node launched.");
        return Ok(());
    };
    let queue = &team.queue.metadata.name;
    out.warning(format!(
        "ClusterQueue {queue} uses topology-aware scheduling, where placeholders only take room: none is evicted for a \
         Space, and no node is launched for one. They still keep their nodes up, and a Space that finds no room waits. \
         Kueue may also give a resume a node outside its volume's zone, where it never starts."
    ))
    .advise("Keep placeholders as small as can be, and enough of them that their nodes hold the peak.");
    if subject.probe.steering != Steering::Coexist {
        out.error(format!(
            "Probe {} is always skipped: {queue} has no {} path.",
            subject.probe.name, subject.probe.steering
        ))
        .advise("Remove that probe, or give it a queue whose flavors have no topology.");
    }
    let nodes = Vec::from_iter(survey.nodes.as_ref()?);
    if SharedNodes::find(team.pod, Ok(&nodes), &survey.kueue)?.is_some() {
        out.warning(
            "A queue that preempts shares these nodes, so drills are refused, and probes are skipped while a Workload \
             waits for the nodes.",
        );
    }
    survey.kueue.topologies.as_ref()?;
    Ok(())
}
