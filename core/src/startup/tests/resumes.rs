//! Resumes, and what users are promised.

use super::*;
use crate::record::{ResultLabel, StartResult};

const CONFLICT: &str = "didn't match PersistentVolume's node affinity";

fn stranded() -> Trace {
    Trace::of("resume-in-a-cold-zone")
}

fn is_volume(line: &Value) -> bool {
    is(line, "PersistentVolume")
}

fn result_of(trace: &Trace) -> StartResult {
    let replay = trace.replay();
    StartResult::new(&ResultLabel::default(), &replay.start, &replay.analysis)
}

#[test]
fn the_zone_is_named_from_the_volume_the_claim_or_the_node() {
    let no_claim_yet = stranded().stuck_at(1.0, 10.0);
    let no_node_yet = stranded().stuck_at(5.0, 10.0).without(is_volume);
    let only_the_node = stranded().without(|line| is_volume(line) || is(line, "NodeClaim"));
    let older_scheduler = stranded().replace(CONFLICT, "had volume node affinity conflict");
    for trace in [no_claim_yet, no_node_yet, only_the_node, older_scheduler] {
        let words = trace.words();
        assert!(words.contains("volume is in us-west-2b") && words.contains("warm nodes in us-west-2a"), "{words}");
    }
}

#[test]
fn a_resume_that_no_zone_had_room_for_is_not_put_down_to_its_zone() {
    assert_eq!(stranded().replace(CONFLICT, "Insufficient cpu").outcome().1, [Code::WarmPoolMissed]);
}

#[test]
fn the_nodes_still_show_it_once_the_events_have_expired() {
    assert_eq!(codes_of(&stranded().without(is_event).rebuilt()), [Code::NoWarmNodeInZone]);
}

#[test]
fn a_resume_that_finds_no_capacity_is_not_advised_more_zones() {
    let trace = stranded().stuck_at(2.0, 60.0);
    let claim = trace.last(|line| is(line, "NodeClaim"));
    let words = trace.event(3.0, &claim, "InsufficientCapacityError", "none left").words();
    assert!(words.contains("more instance types there") && !words.contains("and zones"), "{words}");
}

#[test]
fn a_start_is_held_to_the_promise_whatever_its_path_and_a_probe_is_not() {
    let slow = Trace::of("cold").delayed(5.0, 200);
    let judged = |trace: &Trace| (result_of(trace).verdict, result_of(trace).within_target);
    assert_eq!(judged(&Trace::of("cold")), (Verdict::Healthy, Some(true)));
    assert_eq!(judged(&slow), (Verdict::Healthy, Some(false)));
    assert_eq!(judged(&Trace::of("queue-full")), (Verdict::Failed, Some(false)));
    assert_eq!(judged(&slow.probing(Path::Cold)), (Verdict::Healthy, None));
}

#[test]
fn an_ordinary_boot_is_no_reason_for_a_start_that_waited_minutes_for_its_node() {
    let booting = |seconds| Trace::of("cold").delayed(22.0, seconds).delayed(5.0, 200).outcome().1;
    assert_eq!(booting(16), [Code::WarmPoolEmpty]);
    assert_eq!(booting(60), [Code::NotReady, Code::WarmPoolEmpty]);
}

#[test]
fn a_resume_that_kueue_pins_to_a_node_in_another_zone_is_not_put_down_to_the_pool() {
    let pinned = stranded().stuck_at(1.0, 130.0).edit(
        |line| is(line, "Pod") && line["object"]["metadata"]["labels"][WORKSPACE_NAME].is_string(),
        |line| line["object"]["spec"]["nodeSelector"]["kubernetes.io/hostname"] = json!("node-in-2a"),
    );
    assert_eq!(pinned.outcome().1, [Code::Unschedulable]);
    assert!(pinned.words().contains("the node node-in-2a, but its volume is in us-west-2b"), "{}", pinned.words());
}
