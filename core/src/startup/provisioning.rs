//! One pod's need for a node, followed across NodeClaims that fail and vanish.
//!
//! A NodeClaim names no pod, and Karpenter nominates only the first. A retry is ours if it is in our
//! pool, could take our pod, and came while our pod waited with no other claim under way.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Start;
use super::evidence::{ClaimHistory, Moment, PodHistory};
use super::path::Warmth;
use crate::objects::{Event, INSTANCE_TYPE, NODE_POOL, Quantity, Resources};
use crate::pool::placement::Placement;
use crate::text;

/// Karpenter deletes a claim, with no event, five minutes after it failed to launch.
const NEAR_LAUNCH_TIMEOUT: Duration = Duration::from_secs(270);

const QUOTA_CODES: [&str; 5] = [
    "vcpulimitexceeded",
    "maxspotinstancecountexceeded",
    "spotquotaexceeded",
    "fleetquotaexceeded",
    "resourcelimitexceeded",
];

/// One NodeClaim that was tried for a start.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Launch {
    pub node_claim: String,
    pub node_pool: String,
    pub instance_types: Vec<String>,
    pub outcome: LaunchOutcome,
    /// The cloud's or Karpenter's own words.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LaunchOutcome {
    Registered,
    Pending,
    NoCapacity,
    QuotaExceeded,
    NeverLaunched,
    NeverRegistered,
    /// Deleted, and nothing says why.
    Vanished,
}

#[derive(Debug, Default)]
pub(super) struct Provisioning {
    pub launches: Vec<Launch>,
    /// While the pod waited for a new node.
    pub waiting: Option<(Moment, Option<Moment>)>,
    /// Karpenter's words, if a NodePool's limit held it back.
    pub limit: Option<String>,
    /// Karpenter's words, if it will launch nothing for this pod.
    pub refusal: Option<String>,
}

/// A NodeClaim, known from the object, from events, or from both.
struct CandidateClaim<'a> {
    name: &'a str,
    history: Option<&'a ClaimHistory>,
    error: Option<&'a Event>,
    life: Range<Duration>,
}

impl CandidateClaim<'_> {
    fn pool(&self) -> &str {
        let from_name = self.name.rsplit_once('-').map_or(self.name, |(pool, _)| pool);
        self.history.and_then(|history| history.latest.pool()).unwrap_or(from_name)
    }

    fn node(&self) -> Option<&str> {
        self.history?.latest.status.node_name.as_deref()
    }

    fn has_failed(&self) -> bool {
        self.life.end != Duration::MAX && self.history.is_none_or(|history| !history.registered)
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.life.start < other.life.end && other.life.start < self.life.end
    }

    fn launch(&self) -> Launch {
        let stuck = self.history.filter(|history| !history.launched).and_then(|history| history.launch_error.as_ref());
        let detail = self
            .error
            .map(|event| event.message.clone())
            .or_else(|| stuck.map(|error| format!("{}: {}", error.reason, error.message)));
        let says = |codes: &[&str]| {
            detail.as_ref().is_some_and(|detail| codes.iter().any(|code| detail.to_lowercase().contains(code)))
        };
        let outcome = match self.history {
            Some(history) if history.registered => LaunchOutcome::Registered,
            _ if says(&QUOTA_CODES) => LaunchOutcome::QuotaExceeded,
            _ if self.error.is_some() || says(&["capacity"]) => LaunchOutcome::NoCapacity,
            _ if stuck.is_some() => LaunchOutcome::NeverLaunched,
            _ if !self.has_failed() => LaunchOutcome::Pending,
            Some(history) if history.launched => LaunchOutcome::NeverRegistered,
            _ if self.life.end.saturating_sub(self.life.start) >= NEAR_LAUNCH_TIMEOUT => LaunchOutcome::NeverLaunched,
            _ => LaunchOutcome::Vanished,
        };
        let types = self.history.map(|history| match history.latest.metadata.label(INSTANCE_TYPE) {
            Some(chosen) => vec![text::clean(chosen)],
            None => history
                .latest
                .spec
                .allowed(INSTANCE_TYPE)
                .unwrap_or_default()
                .iter()
                .take(10)
                .map(|name| text::clean(name))
                .collect(),
        });
        Launch {
            node_claim: text::clean(self.name),
            node_pool: text::clean(self.pool()),
            instance_types: types.unwrap_or_default(),
            outcome,
            detail: detail.as_deref().map(text::quote),
        }
    }
}

/// What a claim asks for. That includes the node's DaemonSets, so it says little until compared with a claim of ours.
#[derive(Clone, Copy)]
struct ClaimSize<'a> {
    asked: &'a Resources,
    /// The other pods that are known to be on it.
    others: usize,
}

impl<'a> ClaimSize<'a> {
    fn of(claim: &CandidateClaim<'a>, others: usize) -> Option<Self> {
        Some(Self { asked: &claim.history?.latest.spec.resources.requests, others })
    }

    /// Its DaemonSets, and any pod that no event has placed on it.
    fn unnamed_pods(self) -> usize {
        self.asked.holds(&Resources::default().with_pod_slot()).saturating_sub(self.others)
    }

    /// Whether a pod with these requests can be among its pods. `ours` is a claim that was made for that pod.
    fn may_include(self, requests: &Resources, ours: Option<Self>) -> bool {
        let Some(ours) = ours else { return self.others == 0 && self.covers(requests) };
        if self.others > 0 {
            return self.unnamed_pods() >= ours.unnamed_pods() && self.covers(requests);
        }
        // With fewer pods than ours had, ours was shared, and its size is no measure.
        let is_comparable = ours.others == 0 && self.unnamed_pods() >= ours.unnamed_pods();
        self.covers(if is_comparable { ours.asked } else { requests })
    }

    fn covers(self, wanted: &Resources) -> bool {
        ["cpu", "memory"].into_iter().all(|name| {
            let asked = self.asked.get(name);
            asked == Quantity::whole(0) || asked >= wanted.get(name)
        })
    }
}

impl Start {
    pub(super) fn provisioning_of(&self, pod: &PodHistory, end: Duration) -> Provisioning {
        let mut provisioning = Provisioning::default();
        for (_, event) in
            self.events_on(pod, &["FailedScheduling"]).into_iter().filter(|(_, event)| event.is_from_karpenter())
        {
            match limit_in(&event.message, pod.latest.spec.node_selector.get(NODE_POOL)) {
                Some(limit) => provisioning.limit = Some(limit.to_owned()),
                None => provisioning.refusal = Some(event.message.clone()),
            }
        }
        let Some(began) = pod.unschedulable.or(pod.ungated) else { return provisioning };
        let warmth = pod.node().map(|node| self.warmth(node));
        let named = self.nominations(|event| event.is_about("Pod", &pod.latest.metadata));
        let may_infer = !named.is_empty()
            || warmth == Some(Warmth::NotReady)
            || (warmth.is_none()
                && pod.unschedulable.is_some()
                && pod.nominated.is_none()
                && provisioning.refusal.is_none()
                && provisioning.limit.is_none());
        let waited = began.earliest
            ..[pod.bound, pod.gone].into_iter().flatten().map(|moment| moment.at).fold(end, Duration::min);
        let tried = if may_infer { self.claims_tried(pod, &named, waited) } else { Vec::new() };

        if may_infer && (!tried.is_empty() || warmth == Some(Warmth::NotReady)) || provisioning.limit.is_some() {
            let node = pod.node().or_else(|| tried.last().filter(|claim| claim.life.end == Duration::MAX)?.node());
            let ready = node.and_then(|node| self.nodes.get(node)?.ready);
            let preempting = pod.nominated.filter(|_| warmth != Some(Warmth::NotReady));
            provisioning.waiting = Some((began, [ready, preempting, pod.bound].into_iter().flatten().min()));
        }
        provisioning.launches = tried.iter().map(CandidateClaim::launch).collect();
        keep_first_code(&mut provisioning.launches);
        provisioning
    }

    /// The claims, still without a ready node, that these `Nominated` events name.
    fn nominations(&self, wanted: impl Fn(&Event) -> bool) -> Vec<(Moment, &str)> {
        let events = self.events(&["Nominated"]).into_iter().filter(|(_, event)| wanted(event));
        let claims = events.filter_map(|(at, event)| {
            let named = |prefix| event.nominees(prefix).next();
            let is_new = named("node/").is_none_or(|node| self.warmth(node) == Warmth::NotReady);
            Some((at, named("nodeclaim/").filter(|_| is_new)?))
        });
        claims.collect()
    }

    fn claims_tried<'a>(
        &'a self,
        pod: &PodHistory,
        named: &[(Moment, &'a str)],
        waited: Range<Duration>,
    ) -> Vec<CandidateClaim<'a>> {
        let is_named = |claim: &CandidateClaim| named.iter().any(|(_, name)| *name == claim.name);
        let is_landing = |claim: &CandidateClaim| pod.node().is_some() && claim.node() == pod.node();
        let candidates = self.candidates(named);
        let has_landed = candidates.iter().any(is_landing);
        // A nominated claim that came up, but not for us in the end, went to another pod.
        let (mut tried, mut rest): (Vec<_>, Vec<_>) = candidates
            .into_iter()
            .partition(|claim| is_landing(claim) || (is_named(claim) && (claim.has_failed() || !has_landed)));

        let pools: BTreeSet<String> = tried.iter().map(|claim| claim.pool().to_owned()).collect();
        let requests = pod.latest.spec.requests();
        // A claim can overtake the pod's own update on the way to us.
        let came_in_the_wait = |claim: &CandidateClaim| {
            claim.life.start + Duration::from_millis(500) >= waited.start && claim.life.start < waited.end
        };
        let ours = tried
            .iter()
            .filter(|claim| is_named(claim) && came_in_the_wait(claim))
            .find_map(|claim| ClaimSize::of(claim, self.others_nominated(pod, claim)));
        rest.retain(|claim| {
            let others = self.others_nominated(pod, claim);
            let has_room = ClaimSize::of(claim, others).map_or(others == 0, |load| load.may_include(&requests, ours));
            let fits = claim.history.map_or(!pools.is_empty(), |history| {
                Placement::from(&pod.latest.spec).could_use(&history.latest)
                    && !self.predates_request(&history.latest.metadata)
            });
            fits && has_room
                && came_in_the_wait(claim)
                && (pools.is_empty() || pools.contains(claim.pool()))
                && (claim.has_failed() || pod.node().is_none())
        });
        let first_named = tried.iter().filter(|claim| is_named(claim)).map(|claim| claim.life.start).min();
        for claim in rest {
            if first_named.is_none_or(|first| claim.life.start >= first)
                && !tried.iter().any(|ours| ours.overlaps(&claim))
            {
                tried.push(claim);
            }
        }
        tried.sort_by_key(|claim| claim.life.start);
        tried
    }

    /// How many other pods Karpenter said would run on this claim.
    fn others_nominated(&self, pod: &PodHistory, claim: &CandidateClaim) -> usize {
        let events = self.events(&["Nominated"]).into_iter().map(|(_, event)| event);
        let others: BTreeSet<_> = events
            .filter(|event| !event.is_about("Pod", &pod.latest.metadata))
            .filter(|event| event.nominees("nodeclaim/").any(|name| name == claim.name))
            .map(|event| (&event.involved_object.namespace, &event.involved_object.name))
            .collect();
        others.len()
    }

    /// Every claim that we know of, oldest first.
    fn candidates<'a>(&'a self, named: &[(Moment, &'a str)]) -> Vec<CandidateClaim<'a>> {
        let errors = self.events(&["InsufficientCapacityError"]);
        let mentions =
            errors.iter().filter_map(|(at, event)| Some((*at, claim_of(event)?))).chain(named.iter().copied());
        let mentions: Vec<_> = mentions.collect();
        let names: BTreeSet<&str> =
            self.claims.keys().map(String::as_str).chain(mentions.iter().map(|(_, name)| *name)).collect();
        let candidates = names.into_iter().map(|name| {
            let history = self.claims.get(name);
            let error = errors.iter().find(|(_, event)| claim_of(event) == Some(name));
            let mentioned = mentions.iter().filter(|(_, mention)| *mention == name).map(|(at, _)| *at);
            let born = mentioned.chain(history.map(|history| history.seen)).min().unwrap_or_default();
            let died = error.map(|(at, _)| *at).into_iter().chain(history.and_then(|history| history.deleted)).min();
            CandidateClaim {
                name,
                history,
                error: error.map(|(_, event)| *event),
                life: born.at..died.map_or(Duration::MAX, |died| died.at),
            }
        });
        let mut candidates: Vec<_> = candidates.collect();
        candidates.sort_by_key(|claim| claim.life.start);
        candidates
    }
}

/// An event can lack its object's name, which the message then still holds.
fn claim_of(event: &Event) -> Option<&str> {
    let name = Some(event.involved_object.name.as_str()).filter(|name| !name.is_empty());
    name.or_else(|| event.message.strip_prefix("NodeClaim ")?.split(' ').next())
}

/// Karpenter reports on every NodePool in one message. Another pool's limit is not ours.
fn limit_in<'a>(message: &'a str, pinned_pool: Option<&String>) -> Option<&'a str> {
    message.split("; ").find(|part| {
        let mut words = part.split([' ', '=', '"', '(', ')', ',']);
        let names_a_pool = part.contains("NodePool=") || part.contains("nodepool \"") || part.contains("nodepool: \"");
        let is_ours = pinned_pool.is_none_or(|pool| !names_a_pool || words.any(|word| word == pool));
        is_ours && (part.contains("exceed limits") || part.contains("limits have been exhausted"))
    })
}

/// After a quota error Karpenter may say only that every instance type is unavailable.
fn keep_first_code(launches: &mut [Launch]) {
    let mut last_code = None;
    for launch in launches
        .iter_mut()
        .filter(|launch| matches!(launch.outcome, LaunchOutcome::NoCapacity | LaunchOutcome::QuotaExceeded))
    {
        if launch.detail.as_ref().is_some_and(|detail| detail.contains("instance types were unavailable")) {
            launch.outcome = last_code.unwrap_or(launch.outcome);
        }
        last_code = Some(launch.outcome);
    }
}
