use serde_json::{Value, json};

use self::KueueDecision::{Admit, Evict, Wait};
use super::{Applicant, Decision, Snapshot, priority};
use crate::kubernetes::object::{Object, extend};
use crate::names::{PRIORITY_LABEL, QUEUE_LABEL};

/// Whole Kubernetes objects, each with its `kind`.
///
/// Usage comes from the admitted Workloads, not from a queue's status. A Node counts only while it is Ready.
#[derive(Debug, Clone, Default)]
struct KueueWorld {
    objects: Vec<Value>,
}

#[derive(Debug, Clone, PartialEq)]
enum KueueDecision {
    /// Also for a pod that names no queue, which Kueue leaves alone.
    Admit,
    /// With Kueue's message.
    Wait(String),
    /// The names of the Workloads that must go first.
    Evict(Vec<String>),
}

/// What the lab's Kueue would do if this pod were created in that world.
fn kueue_decides(world: &KueueWorld, pod: &Value) -> KueueDecision {
    let Some(local_queue) = pod.label(QUEUE_LABEL) else {
        return KueueDecision::Admit;
    };
    let snapshot = Snapshot::new(world.objects.iter());
    let priority = match priority::class_of(&snapshot, pod) {
        Ok(class) => priority::value(class),
        Err(why) => return KueueDecision::Wait(why),
    };
    let created = pod["metadata"]["creationTimestamp"].as_str();
    let applicant = Applicant { namespace: pod.namespace(), local_queue, priority, created, pod };
    match super::decide(&snapshot, &applicant) {
        Decision::Admit(_) => KueueDecision::Admit,
        Decision::Inadmissible(why) => KueueDecision::Wait(why),
        Decision::Wait { why, victims, .. } if victims.is_empty() => KueueDecision::Wait(why),
        Decision::Wait { victims, .. } => {
            KueueDecision::Evict(victims.iter().map(|victim| victim.workload.name().to_owned()).collect())
        }
    }
}

fn object(kind: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"kind": kind, "metadata": {"name": name, "uid": name}});
    extend(&mut object, &fields);
    object
}

/// In one cohort with the others, and with a CPU quota for each flavor.
fn queue(name: &str, quotas: &[(&str, u32)]) -> Value {
    let offer =
        |(flavor, cpu): &(&str, u32)| json!({"name": flavor, "resources": [{"name": "cpu", "nominalQuota": cpu}]});
    let group = json!({"coveredResources": ["cpu"], "flavors": Vec::from_iter(quotas.iter().map(offer))});
    let preemption = json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"});
    object(
        "ClusterQueue",
        name,
        json!({"spec": {"cohortName": "all", "resourceGroups": [group], "preemption": preemption}}),
    )
}

fn with(mut object: Value, pointer: &str, fields: Value) -> Value {
    extend(object.pointer_mut(pointer).unwrap(), &fields);
    object
}

fn flavor(name: &str, spec: Value) -> Value {
    object("ResourceFlavor", name, json!({"spec": spec}))
}

/// Its pod has its name.
fn holder(name: &str, queue: &str, flavor: &str, cpu: u32, priority: i64) -> Value {
    let given = json!({"flavors": {"cpu": flavor}, "resourceUsage": {"cpu": cpu}});
    let status = json!({"admission": {"clusterQueue": queue, "podSetAssignments": [given]}});
    let workload = object("Workload", name, json!({"spec": {"priority": priority}, "status": status}));
    with(workload, "/metadata", json!({"labels": {"kueue.x-k8s.io/job-uid": name}}))
}

fn bound(name: &str, node: &str, cpu: u32) -> Value {
    object("Pod", name, json!({"spec": {"nodeName": node, "containers": [{"resources": {"requests": {"cpu": cpu}}}]}}))
}

fn node(name: &str, cpu: u32) -> Value {
    let status = json!({"allocatable": {"cpu": cpu, "pods": 10}, "conditions": [{"type": "Ready", "status": "True"}]});
    with(object("Node", name, json!({"status": status})), "/metadata", json!({"labels": {"type": name}}))
}

/// For the queue `ours`, at priority 60.
fn pod(cpu: u32) -> Value {
    with(bound("new", "", cpu), "/metadata", json!({"labels": {QUEUE_LABEL: "local", PRIORITY_LABEL: "interactive"}}))
}

/// The flavors `a` and `b` are plain, unless `objects` has its own.
fn decide(objects: &[Value], pod: &Value) -> KueueDecision {
    let usual = [
        flavor("a", json!({})),
        flavor("b", json!({})),
        object("LocalQueue", "local", json!({"spec": {"clusterQueue": "ours"}})),
        object("WorkloadPriorityClass", "interactive", json!({"value": 60})),
    ];
    kueue_decides(&KueueWorld { objects: [objects, &usual].concat() }, pod)
}

fn evicts(name: &str) -> KueueDecision {
    Evict(vec![name.into()])
}

fn waits(reasons: &str) -> KueueDecision {
    Wait(format!("couldn't assign flavors to pod set main: {reasons}"))
}

#[test]
fn priority_comes_from_the_label_then_the_pods_class_then_the_default() {
    let mut world = vec![queue("ours", &[("a", 2)]), holder("user", "ours", "a", 2, 10)];
    let unlabelled = with(pod(2), "/metadata/labels", json!({PRIORITY_LABEL: null}));
    assert_eq!(decide(&world, &pod(2)), evicts("user"));
    assert!(matches!(decide(&world, &unlabelled), Wait(_)));

    world.push(object("PriorityClass", "usual", json!({"value": 50, "globalDefault": true})));
    world.push(object("PriorityClass", "low", json!({"value": 5})));
    assert_eq!(decide(&world, &unlabelled), evicts("user"));
    assert!(matches!(decide(&world, &with(unlabelled, "/spec", json!({"priorityClassName": "low"}))), Wait(_)));
}

#[test]
fn no_more_are_evicted_than_it_takes() {
    let world = [queue("ours", &[("a", 5)]), holder("small", "ours", "a", 1, 1), holder("large", "ours", "a", 4, 2)];
    assert_eq!(decide(&world, &pod(1)), evicts("small"));
    assert_eq!(decide(&world, &pod(4)), evicts("large"));
}

#[test]
fn one_message_covers_every_flavor() {
    let world = [queue("ours", &[("a", 4), ("b", 1)]), holder("user", "ours", "a", 3, 90)];
    let reasons = "insufficient quota for cpu in flavor b, previously considered podsets requests (0) \
        + current podset request (2) > maximum capacity (1), insufficient unused quota for cpu in flavor a, 1 more needed";
    assert_eq!(decide(&world, &pod(2)), waits(reasons));
}

#[test]
fn a_free_flavor_saves_a_user_only_if_the_pod_can_have_it_and_the_search_gets_there() {
    let (ours, user) = (queue("ours", &[("a", 2), ("b", 2)]), holder("user", "ours", "a", 2, 10));
    let beside = |object: Value, pod: &Value| decide(&[object, ours.clone(), user.clone()], pod);
    let labelled = flavor("b", json!({"nodeLabels": {"type": "b"}}));
    let selecting = |selector| with(pod(2), "/spec", json!({"nodeSelector": selector}));
    assert_eq!(beside(labelled.clone(), &selecting(json!({"other": "key"}))), Admit);
    assert_eq!(beside(labelled, &selecting(json!({"type": "a"}))), evicts("user"));
    let tainted = flavor("b", json!({"nodeTaints": [{"key": "gpu", "effect": "NoSchedule"}]}));
    assert_eq!(beside(tainted, &pod(2)), evicts("user"));
    let hasty = with(ours, "/spec", json!({"flavorFungibility": {"whenCanPreempt": "MayStopSearch"}}));
    assert_eq!(decide(&[hasty, user], &pod(2)), evicts("user"));
}

#[test]
fn limits_on_borrowing_and_lending_bring_an_eviction_closer() {
    let (ours, theirs) = (queue("ours", &[("a", 2)]), queue("theirs", &[("a", 8)]));
    let limited = |queue: &Value, limit| with(queue.clone(), "/spec/resourceGroups/0/flavors/0/resources/0", limit);
    let between = |ours: &Value, theirs: &Value| {
        decide(&[ours.clone(), theirs.clone(), holder("user", "ours", "a", 2, 10)], &pod(2))
    };
    assert_eq!(between(&ours, &theirs), Admit);
    assert_eq!(between(&limited(&ours, json!({"borrowingLimit": 1})), &theirs), evicts("user"));
    assert_eq!(between(&ours, &limited(&theirs, json!({"lendingLimit": 1}))), evicts("user"));
}

#[test]
fn a_borrower_gives_way_to_the_owner_and_to_another_borrower_only_by_policy() {
    let ours = queue("ours", &[("a", 2)]);
    let others = [queue("lender", &[("a", 2)]), queue("theirs", &[("a", 0)]), holder("user", "theirs", "a", 4, 10)];
    let under = |policies: Value, cpu| {
        decide(&[&others[..], &[with(ours.clone(), "/spec/preemption", policies)]].concat(), &pod(cpu))
    };
    let up_to =
        |threshold| json!({"borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": threshold}});
    assert_eq!(under(json!({}), 2), evicts("user"));
    assert!(matches!(under(json!({"reclaimWithinCohort": "Never"}), 2), Wait(_)));
    assert!(matches!(under(json!({}), 3), Wait(_)));
    assert_eq!(under(up_to(10), 3), evicts("user"));
    assert!(matches!(under(up_to(9), 3), Wait(_)));
}

#[test]
fn a_quota_of_pods_is_charged() {
    let group = json!({
        "coveredResources": ["cpu", "pods"],
        "flavors": [{"name": "a", "resources": [{"name": "cpu", "nominalQuota": 9}, {"name": "pods", "nominalQuota": 1}]}],
    });
    let ours = with(queue("ours", &[]), "/spec", json!({"resourceGroups": [group]}));
    let given = json!({"flavors": {"cpu": "a", "pods": "a"}, "resourceUsage": {"cpu": 1, "pods": 1}});
    let user = with(holder("user", "ours", "a", 1, 10), "/status/admission/podSetAssignments/0", given);
    assert_eq!(decide(&[ours, user], &pod(1)), evicts("user"));
}

fn topology(name: &str) -> Value {
    flavor(name, json!({"topologyName": "hyperpod-default", "nodeLabels": {"type": name}}))
}

#[test]
fn with_a_topology_a_full_node_costs_a_user_and_never_a_placeholder() {
    let mut world = vec![topology("a"), queue("ours", &[("a", 100)])];
    assert_eq!(decide(&world, &pod(1)), waits("no topology domains at level: kubernetes.io/hostname"));

    world.extend([
        node("a", 8),
        bound("placeholder", "a", 2),
        bound("user", "a", 5),
        holder("user", "ours", "a", 5, 10),
    ]);
    assert_eq!(decide(&world, &pod(1)), Admit);
    assert_eq!(decide(&world, &pod(6)), evicts("user"));
    let no_room = r#"topology "hyperpod-default" doesn't allow to fit any of 1 pod(s). Total nodes: 1; excluded: resource "cpu": 1"#;
    assert_eq!(decide(&world, &pod(7)), waits(no_room));
}

#[test]
fn a_flavor_whose_nodes_are_full_passes_the_pod_on_to_the_next() {
    let mut world = vec![topology("a"), topology("b"), queue("ours", &[("a", 100), ("b", 100)])];
    world.extend([node("a", 1), node("b", 4), bound("user", "b", 4), holder("user", "ours", "b", 4, 10)]);
    assert_eq!(decide(&world, &pod(2)), evicts("user"));
}
