//! Observations dropped, repeated and reordered.

use std::sync::LazyLock;

use fastrand::Rng;
use proptest::prelude::*;
use proptest::sample::Index;

use super::recording::Recording;
use super::*;
use crate::objects::Object;

static RECORDINGS: LazyLock<Vec<Recording>> =
    LazyLock::new(|| expectations().keys().map(|name| Recording::of(&Trace::of(name))).collect());

/// These say where a late start's time went. A loss that nobody reports looks just like such a wait.
const WAITS: [Code; 8] = [
    Code::NodeTainted,
    Code::PostStartSlow,
    Code::OperatorStalled,
    Code::Unschedulable,
    Code::VolumeNotBound,
    Code::ImageNotCached,
    Code::NotReady,
    Code::WarningEvent,
];

fn codes(analysis: &Analysis) -> BTreeSet<Code> {
    analysis.causes.iter().map(|cause| cause.code).collect()
}

/// It is true, and says less than what the whole evidence gives.
fn is_vaguer(code: Code, full: &Analysis) -> bool {
    let has = |codes: &[Code]| full.causes.iter().any(|cause| codes.contains(&cause.code));
    match code {
        Code::WarmPoolMissed => full.needed_node,
        // Without Karpenter's reason, it is still true that no node has room and none is coming.
        Code::Unschedulable => has(&[Code::PoolLimit, Code::VolumesInTwoZones]),
        Code::WarmPoolEmpty => full.warm_nodes == Some(0),
        Code::PodReplaced => has(&[Code::NodeEvictedPod]),
        _ => false,
    }
}

fn priority_classes(recording: &Recording) -> usize {
    let objects = recording.before.iter().filter_map(|seen| seen.change.object());
    objects.filter(|object| matches!(object, Object::WorkloadPriorityClass(_))).count()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, ..crate::testing::seeded() })]

    #[test]
    fn less_evidence_never_gives_a_different_path_a_new_cause_or_a_better_latency(
        recording: Index,
        seed: u64,
        share in 0.0..0.8_f64,
    ) {
        let recording = recording.get(&RECORDINGS);
        let mut random = Rng::with_seed(seed);
        let thinned = recording.resampled(|| usize::from(random.f64() > share));
        let full = recording.analysis();
        let less = thinned.analysis();
        prop_assert!([full.path, Path::Unknown].contains(&less.path), "{:?} became {:?}", full.path, less.path);
        let seems_late = less.latency.is_none_or(|latency| Some(latency) > Terms::default().promise());
        let lost_a_class = priority_classes(&thinned) < priority_classes(recording);
        // So does a Workload that Kueue never weighs, but a refusal that is quoted must have been made.
        let seems_unweighed = less.causes.iter().any(|cause| cause.message.contains("no sign that it weighed"));
        for code in codes(&less).difference(&codes(&full)) {
            let is_a_wait = WAITS.contains(code) || (*code == Code::QueueRefused && seems_unweighed);
            let is_the_loss = (seems_late && is_a_wait) || (lost_a_class && *code == Code::PriorityClassMissing);
            prop_assert!(is_the_loss || is_vaguer(*code, &full), "{code} was invented: {:?}", less.causes);
        }
        prop_assert!(less.latency.is_none() || less.latency >= full.latency);
    }

    #[test]
    fn repeats_change_nothing(recording: Index, seed: u64) {
        let recording = recording.get(&RECORDINGS);
        let mut random = Rng::with_seed(seed);
        let repeated = recording.resampled(|| random.usize(1..3));
        prop_assert_eq!(format!("{:?}", repeated.analysis()), format!("{:?}", recording.analysis()));
    }

    #[test]
    fn reordering_never_gives_a_different_path(recording: Index, seed: u64) {
        let recording = recording.get(&RECORDINGS);
        let mut random = Rng::with_seed(seed);
        let mut shuffled = recording.clone();
        for _ in 0..40 {
            let a = random.usize(..shuffled.during.len());
            shuffled.during.swap(a, (a + random.usize(1..8)).min(recording.during.len() - 1));
        }
        // The objects have changed places, and the times of arrival stay.
        for (moved, original) in shuffled.during.iter_mut().zip(&recording.during) {
            moved.at = original.at;
        }
        let full = recording.analysis().path;
        let path = shuffled.analysis().path;
        prop_assert!([full, Path::Unknown].contains(&path), "{full:?} became {path:?}");
    }
}

/// The watches of each kind but the Workspace itself.
const FEEDS: [&[Feed]; 6] = [
    &[Feed::Pods, Feed::Placeholders],
    &[Feed::Events, Feed::Preemptions, Feed::NodeEvents],
    &[Feed::Nodes],
    &[Feed::NodeClaims],
    &[Feed::Workloads],
    &[Feed::VolumeClaims],
];

fn feed_of(seen: &Observation) -> Option<Feed> {
    match seen.change.object()? {
        Object::Pod(_) => Some(Feed::Pods),
        Object::Event(_) => Some(Feed::Events),
        Object::Node(_) => Some(Feed::Nodes),
        Object::NodeClaim(_) => Some(Feed::NodeClaims),
        Object::Workload(_) => Some(Feed::Workloads),
        Object::PersistentVolumeClaim(_) => Some(Feed::VolumeClaims),
        _ => None,
    }
}

/// As an account that may not watch these feeds would have recorded it.
fn denied(mut recording: Recording, feeds: &[Feed]) -> Recording {
    let is_seen = |seen: &Observation| feed_of(seen).is_none_or(|feed| !feeds.contains(&feed));
    recording.before.retain(is_seen);
    recording.during.retain(is_seen);
    let notes = feeds.iter().map(|&feed| Observation::note(recording.request.0, Note::watch_down(feed, true)));
    recording.before.extend(notes);
    recording
}

#[test]
fn no_set_of_denied_watches_invents_a_cause() {
    let mut invented = BTreeSet::new();
    for (name, recording) in expectations().keys().zip(RECORDINGS.iter()) {
        let mut variants = vec![recording.clone()];
        for feeds in FEEDS {
            let without: Vec<_> = variants.iter().map(|variant| denied(variant.clone(), feeds)).collect();
            variants.extend(without);
        }
        let full = recording.analysis();
        let causes = variants.iter().flat_map(|less| less.analysis().causes);
        let new = causes.filter(|cause| !codes(&full).contains(&cause.code) && !is_vaguer(cause.code, &full));
        invented.extend(new.map(|cause| format!("{name}: {}: {}", cause.code, cause.message)));
    }
    assert!(invented.is_empty(), "{invented:#?}");
}
