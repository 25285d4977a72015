//! Nodes that are Ready but of no use: other faults of each recorded kind.

use super::*;

const HEALTH: &str = "health-check-holds-warm-nodes";

fn is_tainted_node(line: &Value) -> bool {
    is(line, "Node") && line["object"]["spec"]["taints"][0]["value"] == "Unschedulable"
}

fn with_warm_nodes(spec: Value) -> Trace {
    Trace::of(HEALTH).edit(is_tainted_node, |line| line["object"]["spec"] = spec.clone())
}

#[track_caller]
fn assert_names(trace: &Trace, code: Code, words: &str) {
    assert_eq!(trace.outcome().1.first(), Some(&code), "{}", trace.words());
    assert!(trace.words().contains(words), "no `{words}` in {}", trace.words());
}

#[test]
fn any_taint_or_a_cordon_on_the_warm_nodes_is_named() {
    let tainted = |key: &str| with_warm_nodes(json!({"taints": [{"key": key, "effect": "NoSchedule"}]}));
    assert_names(&tainted("example.com/patching"), Code::NodeTainted, "example.com/patching:NoSchedule");
    assert_names(&tainted("node.kubernetes.io/disk-pressure"), Code::NodeTainted, "The kubelet lifts");
    assert_names(&with_warm_nodes(json!({"unschedulable": true})), Code::NodeTainted, "kubectl uncordon");
}

#[test]
fn a_taint_counts_if_it_came_before_the_pod_asked_for_a_node() {
    let recorded = Trace::of(HEALTH);
    let nodes = Vec::from_iter(recorded.0.iter().filter(|line| is_tainted_node(line)).map(|line| &line["object"]));
    let tainted_at =
        |at| nodes.iter().fold(with_warm_nodes(json!({})), |trace, &node| trace.add(at, "MODIFIED", node.clone()));
    assert_eq!(tainted_at(0.5).outcome().1, [Code::NodeTainted]);
    assert_eq!(tainted_at(10.0).outcome().1, [Code::WarmPoolMissed]);
}

#[test]
fn a_taint_that_evicted_the_placeholders_is_named_too() {
    let is_placeholder = |line: &Value| is(line, "Pod") && !is_our_pod(line);
    let trace =
        with_warm_nodes(json!({"taints": [{"key": "broken", "effect": "NoExecute"}]})).edit(is_placeholder, |line| {
            (line["object"]["spec"]["nodeName"], line["object"]["status"]) = (Value::Null, json!({}));
        });
    assert_eq!(trace.outcome().1, [Code::NodeTainted]);
}

#[test]
fn a_cold_start_beside_a_warm_pool_quotes_the_scheduler_if_nothing_else_fits() {
    let odd = Trace::of("no-volume-slot").replace("exceed max volume count", "didn't have free ports");
    assert_eq!(odd.outcome().1, [Code::WarmPoolMissed]);
    assert_names(&odd, Code::WarmPoolMissed, "2 node(s) didn't have free ports");
    assert_eq!(odd.probing(Path::Cold).outcome().1, []);
}

#[test]
fn a_policy_is_not_blamed_where_evicting_would_not_have_helped() {
    let too_large = Trace::of("may-not-preempt").replace("\"cpu\":\"46\"", "\"cpu\":\"60\"");
    assert_eq!(too_large.outcome().1, [Code::WarmPoolMissed]);
}

#[test]
fn any_device_is_named_and_the_claim_tells_where_nodes_are_out_of_sight() {
    let neuron = Trace::of("no-device-plugin").replace("nvidia.com/gpu", "aws.amazon.com/neuron");
    assert_names(&neuron, Code::DeviceNotOffered, "did not offer aws.amazon.com/neuron");
    let by_claim = |name| Trace::of(name).without(|line| is(line, "Node"));
    assert_names(&by_claim("no-device-plugin"), Code::DeviceNotOffered, "ResourceNotRegistered");
    assert_names(&by_claim("startup-taint-stays"), Code::NodeTainted, "agent-not-ready");
}

#[test]
fn a_startup_taint_that_is_lifted_is_a_cause_only_if_it_stayed_long() {
    let lifted_after = |seconds| {
        let trace = Trace::of("no-volume-slot").replace("node.kubernetes.io/not-ready", "example.com/agent");
        trace.probing(Path::Cold).delayed(12.85, seconds).outcome().1
    };
    assert_eq!([lifted_after(1), lifted_after(700)], [vec![], vec![Code::NodeTainted]]);
}

#[test]
fn any_pressure_gets_its_own_fix_and_the_event_alone_will_do() {
    let short_of = |resource| Trace::of("node-disk-full").replace("resource: ephemeral-storage", resource);
    assert_names(&short_of("resource: memory"), Code::NodeEvictedPod, "as much memory");
    assert_names(&short_of("resource: pids"), Code::NodeEvictedPod, "podPidsLimit");
    let unmarked =
        Trace::of("node-disk-full").edit(is_our_pod, |line| line["object"]["status"]["reason"] = Value::Null);
    assert!(unmarked.outcome().1.contains(&Code::NodeEvictedPod));
}

#[test]
fn a_pull_is_queued_only_if_it_waited_for_most_of_its_time() {
    let pulled_in = |own| Trace::of("pull-waits-its-turn").replace("412ms", own).outcome().1;
    assert_eq!(pulled_in("9.5s"), [Code::PullQueued, Code::ImageNotCached]);
    assert_eq!(pulled_in("25s"), [Code::ImageNotCached]);
}

#[test]
fn a_hook_is_named_while_it_runs_and_never_where_there_is_none() {
    assert_names(&Trace::of("slow-post-start").stuck_at(10.0, 120.0), Code::PostStartSlow, "postStart");
    assert_eq!(Trace::of("slow-post-start").replace("postStart", "preStop").outcome().1, []);
    let kept = format!("{:?}", Trace::of("slow-post-start").replay().start.pod());
    assert!(!kept.contains("requirements.txt"), "a hook's command can hold a token");
}

#[test]
fn volumes_in_one_zone_are_no_cause_and_karpenter_tells_of_those_that_cannot_be_read() {
    let trace = Trace::of("volumes-in-two-zones");
    assert!(!trace.clone().replace("us-west-2a", "us-west-2b").outcome().1.contains(&Code::VolumesInTwoZones));
    let unread = trace.without(|line| is(line, "PersistentVolume"));
    assert_eq!(unread.replay().start.unseen_volumes(), ["workspace-notebook-pvc", "shared-data"]);
    assert_names(&unread, Code::VolumesInTwoZones, "shared-data");
}

#[test]
fn kueues_timeout_is_a_cause_in_place_of_the_replaced_pod() {
    let trace = Trace::of("node-disk-full").replace("Evicted", "Stopped");
    let first = trace.0.iter().find(|line| is_our_pod(line)).unwrap()["object"].clone();
    let codes = trace.event(12.0, &first, "Stopped", "Exceeded the PodsReady timeout a/b").outcome().1;
    assert!(codes.contains(&Code::PodsReadyTimeout) && !codes.contains(&Code::PodReplaced), "{codes:?}");
}

#[test]
fn a_warning_on_the_pods_node_or_claim_is_quoted_and_our_own_is_not() {
    let late = Trace::of("coexist").delayed(3.7, 40);
    let name = late.last(is_our_pod)["spec"]["nodeName"].clone();
    let node = |name: &Value| json!({"kind": "Node", "metadata": {"name": name, "uid": name}});
    assert_names(
        &late.clone().event(20.0, &node(&name), "ContainerGCFailed", "no"),
        Code::WarningEvent,
        "describe node",
    );
    assert_eq!(late.clone().event(20.0, &node(&json!("another")), "ContainerGCFailed", "no").outcome().1, []);
    let workspace = late.last(is_available);
    assert_eq!(late.event(31.0, &workspace, SLOW_START, "slow").outcome().1, []);

    let stuck = Trace::of("cold").stuck_at(5.0, 1_200.0);
    let claim = stuck.last(|line| is(line, "NodeClaim"));
    assert_names(&stuck.event(20.0, &claim, "Odd", "odd"), Code::WarningEvent, "describe nodeclaim");
}

#[test]
fn explain_finds_the_same_causes_in_what_is_left() {
    for (name, code) in [
        (HEALTH, Code::NodeTainted),
        ("startup-taint-stays", Code::NodeTainted),
        ("no-device-plugin", Code::DeviceNotOffered),
        ("no-volume-slot", Code::NoVolumeSlot),
        ("may-not-preempt", Code::MayNotPreempt),
        ("volumes-in-two-zones", Code::VolumesInTwoZones),
        ("node-disk-full", Code::NodeEvictedPod),
        ("pull-waits-its-turn", Code::PullQueued),
        ("slow-post-start", Code::PostStartSlow),
    ] {
        let rebuilt = Trace::of(name).rebuilt();
        assert_eq!(codes_of(&rebuilt).first(), Some(&code), "{name}: {rebuilt:#?}");
    }
}

#[test]
fn a_user_with_only_their_namespace_gets_the_cause_and_the_true_verdict() {
    for name in [
        "coexist",
        "preempt",
        "coexist-image-not-cached",
        "slow-init",
        "multi-attach",
        "slow-post-start",
        "pull-waits-its-turn",
        "no-volume-slot",
        "may-not-preempt",
        HEALTH,
    ] {
        let (whole, own) = (Trace::of(name).analysis(), Trace::of(name).rebuilt_by_its_user());
        assert_eq!((own.verdict, codes_of(&own)), (whole.verdict, codes_of(&whole)), "{name}: {own:#?}");
    }
    let late_and_cold = Trace::of("cold-after-capacity-errors").rebuilt_by_its_user();
    assert_eq!((late_and_cold.verdict, codes_of(&late_and_cold)), (Verdict::Healthy, vec![Code::WarmPoolMissed]));
}
