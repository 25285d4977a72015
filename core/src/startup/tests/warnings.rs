//! The net under the causes.

use super::*;

/// A start that waits 40 s on its node, with its volume attached, for no reason that it gives.
fn late() -> Trace {
    Trace::of("coexist").delayed(3.7, 40)
}

#[test]
fn an_unknown_warning_in_the_slow_phase_is_quoted() {
    for trace in [late(), Trace::of("coexist").stuck_at(3.0, 120.0)] {
        let pod = trace.last(is_our_pod);
        let warned = trace.event(20.0, &pod, "AReasonOfNextYear", "the driver is not registered");
        assert_eq!(warned.outcome().1, [Code::WarningEvent]);
        assert!(warned.words().contains("(AReasonOfNextYear): the driver is not registered"));
    }
}

#[test]
fn a_warning_is_no_cause_in_a_fast_start_in_another_phase_or_on_a_neighbour() {
    let pod = late().last(is_our_pod);
    let mut neighbour = pod.clone();
    neighbour["metadata"]["uid"] = json!("another");
    for trace in [
        Trace::of("coexist").event(3.0, &pod, "Odd", ""),
        late().event(0.3, &pod, "Odd", ""),
        late().event(20.0, &neighbour, "Odd", ""),
        late().event(20.0, &pod, "Odd", "").replace("\"Warning\"", "\"Normal\""),
    ] {
        assert_eq!(trace.outcome().1, []);
    }
}

#[test]
fn a_cause_of_another_phase_does_not_hide_it_and_one_of_its_own_does() {
    let warned = |trace: Trace| {
        let pod = trace.last(is_our_pod);
        trace.event(20.0, &pod, "Odd", "").outcome().1
    };
    assert_eq!(
        warned(Trace::of("coexist-image-not-cached").delayed(2.9, 40)),
        [Code::WarningEvent, Code::ImageNotCached]
    );
    assert_eq!(warned(Trace::of("slow-init")), [Code::InitSlow]);
}

#[test]
fn a_volume_claim_that_bound_at_once_does_not_hide_what_held_the_pod() {
    let held = Trace::of("coexist").delayed(2.0, 45);
    let pod = held.last(is_our_pod);
    assert_eq!(held.outcome().1, []);
    let unbound = held.event(10.0, &pod, "FailedScheduling", "Binding rejected: running Bind plugin: webhook failed");
    assert_eq!(unbound.outcome().1, [Code::WarningEvent]);
    assert!(unbound.words().contains("no lack of room"), "{}", unbound.words());
    assert_eq!(Trace::of("coexist").delayed(1.0, 45).outcome().1, [Code::VolumeNotBound]);
}

#[test]
fn a_wait_that_was_soon_over_is_not_given_as_the_reason_for_a_late_start() {
    let claim = late().last(|line| is(line, "PersistentVolumeClaim"));
    let blip = |trace: Trace| trace.event(0.5, &claim, "ProvisioningFailed", "RequestLimitExceeded").outcome().1;
    assert_eq!(blip(Trace::of("coexist")), [Code::VolumeNotBound]);
    assert_eq!(blip(late()), []);
    assert_eq!(blip(Trace::of("coexist").stuck_at(3.7, 120.0)), []);
}

#[test]
fn an_empty_pool_hides_no_warning_in_a_launch_that_is_overdue() {
    let pod = Trace::of("cold").last(is_our_pod);
    let stuck = Trace::of("cold").stuck_at(5.0, 1_200.0);
    assert_eq!(stuck.outcome().1, [Code::WarmPoolEmpty]);
    assert_eq!(stuck.event(20.0, &pod, "Odd", "").outcome().1, [Code::WarningEvent, Code::WarmPoolEmpty]);
}
