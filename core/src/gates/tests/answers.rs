//! Each gate is clear, held or unchecked, and never clear for want of looking.

use serde_json::{Value, json};

use crate::gates::{GateAnswer, Gates, eviction, leftovers, pool};
use crate::objects::{Node, Storage};
use crate::pool::autoscaler::{Autoscaler, Scaler};
use crate::pool::next_node::NextNode;
use crate::pool::room::{Load, Loads};
use crate::pool::space_pod::SpacePod;
use crate::seen::{Seen, Unread};
use crate::startup::Code;
use crate::testing::from_json;

pub fn no<T>() -> Seen<T> {
    Err(Unread("may not list it".into()))
}

fn state(answer: GateAnswer) -> &'static str {
    match answer {
        GateAnswer::Clear => "clear",
        GateAnswer::Held(_) => "held",
        GateAnswer::Unchecked(..) => "unchecked",
    }
}

pub fn node(labels: Value) -> Node {
    from_json(json!({"metadata": {"name": "a", "labels": labels}, "status": {
        "allocatable": {"cpu": 8, "pods": 9},
        "conditions": [{"type": "Ready", "status": "True"}],
    }}))
}

#[test]
fn an_unchecked_gate_is_named_and_holds_only_when_strict() {
    for is_strict in [false, true] {
        let mut gates = Gates::new(is_strict);
        gates.add(leftovers::volume_would_leak(Some(&Storage::default()), &no()));
        assert_eq!(gates.unchecked[&Code::VolumeWouldLeak], "may not list it");
        assert_eq!(gates.are_open(), !is_strict);
    }
}

#[test]
fn a_gate_that_guards_users_holds_when_it_cannot_look() {
    for gate in [Code::WouldEvict, Code::LastWarmNode, Code::ProbeRunning] {
        let mut gates = Gates::new(false);
        gates.add(GateAnswer::of(gate, no));
        assert_eq!(gates.unchecked[&gate], "may not list it");
        assert_eq!(Vec::from_iter(gates.into_causes().iter().map(|cause| cause.code)), [gate]);
    }
}

#[test]
fn the_scheduler_evicts_a_user_only_on_full_nodes_and_for_a_higher_priority() {
    let answer = |users_cpus: u32, default_priority: Seen<i64>| {
        let (node, mut load) = (node(json!({})), Load::default());
        let user = json!({"spec": {"priority": 0, "containers": [{"resources": {"requests": {"cpu": users_cpus}}}]}});
        load.add(&from_json(user), &Default::default());
        let pod = SpacePod::new(from_json(json!({"resources": {"requests": {"cpu": 2}}})), Default::default());
        let classes = default_priority.map(|value| from_json(json!([{"value": value, "globalDefault": true}])));
        state(eviction::by_scheduler(&pod, 1, &[&node], Ok(&Loads::from([("a".into(), load)])), &classes))
    };
    assert_eq!([answer(7, Ok(100)), answer(6, Ok(100)), answer(7, Ok(0))], ["held", "clear", "clear"]);
    assert_eq!([answer(7, no()), answer(6, no())], ["unchecked", "clear"]);
}

#[test]
fn the_pool_grows_only_by_a_node_that_its_autoscaler_counts() {
    let command = ["cpa", "--configmap=sizes", "--target=deployment/warm", "--nodelabels=workload=spaces"];
    let deployment = json!({"spec": {"template": {"spec": {"containers": [{"command": command}]}}}});
    let autoscaler = Autoscaler::read(&from_json(deployment)).unwrap();
    let (ours, system) = (node(json!({"workload": "spaces"})), node(json!({})));
    let answer = |linear: Seen<Value>, next: Seen<&Node>| {
        let settings = linear.map(|linear| Some([("linear".into(), linear.to_string())].into()));
        let scaler = Scaler { autoscaler: autoscaler.clone(), settings };
        let next = next.map(|node| vec![NextNode::like(node)]);
        state(pool::pool_would_grow(&scaler, 1, &next, &Ok(vec![system.clone(), ours.clone()])))
    };
    let up_to = |max: u32| Ok(json!({"nodesPerReplica": 1, "max": max}));
    assert_eq!([answer(up_to(2), Ok(&ours)), answer(up_to(1), Ok(&ours))], ["held", "clear"]);
    assert_eq!([answer(no(), Ok(&ours)), answer(no(), Ok(&system))], ["held", "clear"]);
    assert_eq!(answer(up_to(2), no()), "unchecked");
}
