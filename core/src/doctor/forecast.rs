//! How many more Spaces can start now by each path, and what the one after them meets.

use serde::Serialize;

use crate::objects::{Resources, StorageClass};
use crate::pool::blockage;
use crate::pool::forecast::Capacity;
use crate::seen::Seen;
use crate::survey::node_pool::{Headroom, is_too_small};
use crate::survey::{ProbedSpace, Survey};
use crate::text::{self, count, listed};

#[derive(Debug, PartialEq, Serialize)]
pub struct Forecast {
    pub namespace: String,
    pub template: Option<String>,
    /// Spaces that fit beside a placeholder. Like the other counts, `None` if unknown.
    pub coexist: Option<usize>,
    /// Spaces that fit on ready nodes that hold no placeholder.
    pub spare: Option<usize>,
    /// Further Spaces that fit once placeholders are evicted.
    pub preempt: Option<usize>,
    pub next: Next,
    pub message: String,
}

/// What the first Space that finds no room meets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Next {
    Cold,
    PoolLimit,
    Quota,
    NoNodePool,
    /// Topology-aware scheduling holds it until a node has room.
    NoTopologyFit,
    /// None can start, however much room there is.
    Refused,
    Unknown,
}

impl Forecast {
    pub fn of(survey: &Survey, subject: &ProbedSpace) -> Self {
        let blank = Self {
            namespace: subject.namespace.clone(),
            template: subject.template_name().map(text::clean),
            coexist: None,
            spare: None,
            preempt: None,
            next: Next::Unknown,
            message: String::new(),
        };
        if let Some(why) = why_none_starts(survey, subject) {
            let message =
                text::clean(&format!("No Space can start with these settings in {}: {why}.", subject.namespace));
            return Self { coexist: Some(0), spare: Some(0), preempt: Some(0), next: Next::Refused, message, ..blank };
        }
        let (need, capacity) = match capacity(survey, subject) {
            Ok(found) => found,
            Err(unread) => {
                return Self {
                    message: text::clean(&format!("No forecast for {}: {unread}.", subject.title())),
                    ..blank
                };
            }
        };
        let quota = quota_room(survey, subject);
        let admitted = capacity.up_to(quota.clone().unwrap_or(usize::MAX));
        let Capacity { coexist, spare, preempt } = admitted;
        let (next, then) = match quota {
            Ok(quota) if quota == admitted.total() => {
                let queue = subject.queue().ok().flatten().unwrap_or("its queue");
                (Next::Quota, format!("The next is held by the quota of {queue}."))
            }
            Ok(_) if survey.uses_topology(subject) => (
                Next::NoTopologyFit,
                "The next waits in the queue: topology-aware scheduling evicts no placeholder and launches no node."
                    .into(),
            ),
            Ok(_) => after_the_last(survey, subject).unwrap_or_else(|unread| {
                (Next::Unknown, format!("The next needs a new node, which may not come: {unread}."))
            }),
            Err(unread) => (Next::Unknown, format!("Kueue may admit fewer: {unread}.")),
        };
        let on_spare = if spare > 0 { format!(", {spare} on spare nodes") } else { String::new() };
        let closed = not_counted(survey, subject).unwrap_or_default();
        let message = format!(
            "{} of {} ({}) can start now in {}: {coexist} by coexisting{on_spare} and {preempt} by preempting. {then}{closed}",
            count(admitted.total(), "more Space"),
            subject.template_name().unwrap_or("the default template"),
            need,
            subject.namespace,
        );
        Self {
            coexist: Some(coexist),
            spare: Some(spare),
            preempt: Some(preempt),
            next,
            message: text::clean(&message),
            ..blank
        }
    }
}

/// The warm nodes of its kind that it cannot use.
fn not_counted(survey: &Survey, subject: &ProbedSpace) -> Option<String> {
    let (pod, mut blocked) = (subject.pod().ok()?, survey.held_in_vain(survey.placeholders.as_ref().ok()?).ok()?);
    blocked.retain(|(node, why)| match why {
        blockage::Blockage::NoVolumeSlot => pod.placement().allows(node) && pod.space.storage.is_some(),
        _ => pod.placement().selects(node) && !(node.takes_pods() && pod.placement().allows(node)),
    });
    (!blocked.is_empty()).then(|| format!(" Not counted: {}.", blockage::described(&blocked)))
}

fn why_none_starts(survey: &Survey, subject: &ProbedSpace) -> Option<&'static str> {
    if matches!(subject.refusal, Ok(Some(_))) {
        return Some("the API server refuses it");
    }
    let wanted = subject.space().ok()?.storage.as_ref()?.storage_class_name.as_deref();
    StorageClass::chosen(survey.storage_classes.as_ref().ok()?, wanted)
        .is_none()
        .then_some("its volume has no StorageClass")
}

/// What one Space asks for, and how many fit.
fn capacity(survey: &Survey, subject: &ProbedSpace) -> Seen<(Resources, Capacity)> {
    let pod = subject.pod()?;
    let room = survey.topology_room(survey.nodes.as_ref()?.iter().collect(), survey.loads.as_ref()?);
    let placeholders: Vec<_> = survey.placeholders.as_ref()?.iter().collect();
    let team = survey.queueing(subject)?.team().ok();
    let classes = survey.priority_classes.as_deref().unwrap_or_default();
    Ok((pod.requests(), Capacity::of(pod, &room, &placeholders, classes, team.as_ref())))
}

fn after_the_last(survey: &Survey, subject: &ProbedSpace) -> Seen<(Next, String)> {
    let (mut pools, need) = (survey.pools_for(subject.pod()?)?, subject.need()?);
    pools.retain(|pool| !is_too_small(pool, &need));
    let has_room = |pool| !matches!(survey.headroom(pool), Headroom::Nodes(0, _));
    Ok(match pools.iter().find(|pool| has_room(pool)) {
        Some(pool) => {
            (Next::Cold, format!("The next is cold: it waits for a new node of NodePool {}.", pool.metadata.name))
        }
        None if pools.is_empty() => {
            (Next::NoNodePool, "The next stays Pending: no NodePool launches nodes for it.".into())
        }
        None => {
            let names = listed(pools.iter().map(|pool| &pool.metadata.name));
            (Next::PoolLimit, format!("The next is refused a node by the limit of NodePool {names}."))
        }
    })
}

/// How many more Spaces Kueue would admit without evicting anyone.
fn quota_room(survey: &Survey, subject: &ProbedSpace) -> Seen<usize> {
    if survey.served.kueue == Ok(false) || subject.queue()?.is_none() {
        return Ok(usize::MAX);
    }
    match subject.local_queue.as_ref()? {
        Some(local) if local.status.conditions.failing("Active").is_none() => survey.admissible(subject, local),
        _ => Ok(0),
    }
}
