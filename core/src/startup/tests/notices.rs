//! What a user is told.

use super::recording::Recording;
use super::*;

/// Each notice of a start that is looked at every second, with when it was due.
fn notices(trace: &Trace) -> Vec<(u32, String)> {
    let recording = Recording::of(trace);
    let mut start = recording.start(Terms { origin: Origin::User, ..Terms::default() });
    let (mut coming, mut told, mut all) = (recording.during.iter().peekable(), None, Vec::new());
    for second in (0..).take_while(|second| trace.at(f64::from(*second)) <= recording.ended) {
        let now = trace.at(second.into());
        while let Some(seen) = coming.next_if(|seen| seen.at <= now) {
            start.observe(seen);
        }
        if let Some(notice) = Notice::due(&start, &start.analysis_so_far(now), told.as_ref()) {
            all.push((second, notice.message.clone()));
            told = Some(notice);
        }
    }
    all
}

#[test]
fn a_user_is_told_once_as_the_promise_passes_and_not_if_it_is_kept() {
    assert_eq!(notices(&Trace::of("no-volume-slot")), []);
    let told = "This Space is taking longer than the usual 30 s. It is waiting for a machine to run on. Its machine does \
                not offer the GPU or other device that it needs (device-not-offered). Only an admin can mend this, so \
                tell yours.";
    assert_eq!(notices(&Trace::of("no-device-plugin")), [(31, told.to_owned())]);
    assert_eq!(notices(&Trace::of("slow-post-start")).len(), 1);
}

#[test]
fn a_new_cause_is_news() {
    let told = notices(&Trace::of("startup-taint-stays").delayed(5.0, 60));
    let [(31, first), (_, second)] = &told[..] else { panic!("{told:?}") };
    assert!(first.contains("(warm-pool-empty)") && second.contains("(node-tainted)"), "{told:?}");
}

#[test]
fn every_failure_is_told_with_its_cause_and_no_name_from_the_cluster() {
    for (name, expected) in expectations().into_iter().filter(|(_, expected)| expected["verdict"] == "failed") {
        let replayed = Trace::of(&name).replay();
        let message = Notice::due(&replayed.start, &replayed.analysis, None).unwrap().message;
        assert!(message.contains(&format!("({})", expected["causes"][0].as_str().unwrap())), "{name}: {message}");
        assert!(!message.contains(|c: char| c == '/' || c.is_ascii_digit()), "{name}: {message}");
    }
}
