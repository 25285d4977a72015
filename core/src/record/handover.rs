//! What earlier watchers have counted and what they left open, so that each user's start counts once.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::StartResult;
use crate::objects::Workspace;
use crate::startup::{Collected, Ending, Note, Observation, Origin, Snapshot, Start, Stop, Terms, Timing, reconstruct};

/// A long weekend, and well within the two weeks in which CloudWatch takes a sample.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Debug, Default)]
pub struct Handover {
    finished: BTreeSet<String>,
    /// By id.
    open: BTreeMap<String, StartResult>,
    /// Nobody has looked for starts since then. `None` for a journal's first watcher.
    unwatched_since: Option<Timestamp>,
}

impl Handover {
    pub fn new(unwatched_since: Option<Timestamp>, now: Timestamp) -> Self {
        let earliest = now.checked_sub(LOOK_BACK).unwrap_or(Timestamp::MIN);
        Self { unwatched_since: unwatched_since.map(|since| since.max(earliest)), ..Self::default() }
    }

    /// In the order of their writing. Returns whether it is a user's start that had no final result yet.
    pub fn take(&mut self, result: StartResult) -> bool {
        if result.origin != Origin::User || self.finished.contains(&result.id) {
            return false;
        }
        if result.is_unfinished() {
            self.open.insert(result.id.clone(), result);
        } else {
            self.open.remove(&result.id);
            self.finished.insert(result.id);
        }
        true
    }

    /// Whether a Space that was there before we looked may have a start that nobody has counted.
    pub fn may_be_uncounted(&self, workspace: &Workspace) -> bool {
        let came_up = workspace.status.conditions.holds_since("Available");
        !workspace.is_available()
            || came_up.is_some_and(|at| self.was_unwatched(at))
            || self.open.keys().any(|id| id.starts_with(&workspace.metadata.uid))
    }

    /// The id to count it by, unless it is counted already. From here it is the caller's to finish.
    pub fn adopt(&mut self, start: &Start) -> Option<String> {
        let id = self.known_id(start).unwrap_or_else(|| start.id());
        self.open.remove(&id);
        (!self.finished.contains(&id)).then_some(id)
    }

    /// The Space's latest start, if that is still to be counted.
    pub fn rebuild(&self, collected: Collected, before: Snapshot, now: Timestamp) -> Option<Start> {
        // A stop deletes the Deployment, so its age is the start's.
        let deployed = collected.deployment.as_ref().and_then(|found| found.metadata.creation_timestamp);
        let began = deployed.or(collected.workspace.metadata.creation_timestamp)?;
        let (workspace, resumed) = (collected.workspace.clone(), collected.was_resumed());
        let start = reconstruct(collected, before.clone(), now);
        if deployed.is_some_and(|deployed| start.requested_at() > deployed) {
            // That is the start of a pod which replaced the first, and says nothing of how long the user waited.
            let terms = Terms { origin: Origin::User, timing: Timing::Api, resumed, ..Terms::default() };
            let mut untimed = Start::new(began, workspace, terms, before);
            untimed.observe(&Observation::note(began, Note::Stopped { why: Stop::LostSight }));
            return (self.was_unwatched(began) && self.known_id(&untimed).is_none()).then_some(untimed);
        }
        let is_recent = now.duration_since(began).unsigned_abs() < Terms::default().cold_deadline;
        // An earlier watcher has counted, at once, a start that cannot succeed.
        let is_under_way = is_recent && start.analysis_so_far(now).ending != Ending::StoppedEarly;
        let is_owed = match self.known_id(&start) {
            Some(id) => self.open.contains_key(&id),
            None => self.was_unwatched(began) || is_under_way,
        };
        is_owed.then_some(start)
    }

    /// Once every Space has been looked at: the last word on the open starts that `is_ours`, of which nothing is left.
    /// Each keeps the wait that was seen.
    pub fn give_up(&mut self, now: Timestamp, is_ours: impl Fn(&StartResult) -> bool) -> Vec<StartResult> {
        let open = std::mem::take(&mut self.open).into_values();
        let lost = open.filter(|result| is_ours(result) && now.duration_since(result.ended_at()) < LOOK_BACK);
        lost.map(|result| StartResult { ending: Some(Ending::LostSight), ..result }).collect()
    }

    fn was_unwatched(&self, at: Timestamp) -> bool {
        self.unwatched_since.is_some_and(|since| at >= since)
    }

    /// An edit during a resume adds one to the generation in its id. A stop and another resume would add two.
    fn known_id(&self, start: &Start) -> Option<String> {
        let meta = &start.request().metadata;
        let unedited = meta.generation.map(|generation| generation.saturating_sub(1));
        let unedited = unedited.filter(|generation| start.terms().resumed && *generation > 1);
        let mut ids = [start.id()].into_iter().chain(unedited.map(|generation| format!("{}-{generation}", meta.uid)));
        ids.find(|id| self.open.contains_key(id) || self.finished.contains(id))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    const NOW: i64 = 1_000_000;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A Space that was asked for at `began`, and whose pod came and was up at these seconds.
    fn space(generation: i64, began: i64, pod: i64, up: i64) -> Collected {
        let made = |second| json!({"name": "a", "uid": "a", "generation": generation, "creationTimestamp": at(second)});
        let available = json!([{"type": "Available", "status": "True", "lastTransitionTime": at(up)}]);
        let created = if generation == 1 { began } else { 0 };
        let progressing = json!([{"type": "Progressing", "status": "True", "lastTransitionTime": at(began)}]);
        Collected {
            workspace: from_json(json!({"metadata": made(created), "status": {"conditions": available}})),
            deployment: Some(from_json(json!({"metadata": made(began), "status": {"conditions": progressing}}))),
            pods: vec![from_json(json!({"metadata": made(pod)}))],
            ..Collected::default()
        }
    }

    fn result(id: &str, ending: &str) -> StartResult {
        from_json(json!({
            "schema": 1, "id": id, "started_at": at(NOW - 9_000), "verdict": "inconclusive", "origin": "user",
            "ending": ending, "elapsed_ms": 90_000,
        }))
    }

    /// The id and the latency in seconds of what is counted.
    fn counted(handover: &mut Handover, space: Collected) -> Option<(String, Option<u64>)> {
        let is_read = handover.may_be_uncounted(&space.workspace);
        let start = handover.rebuild(space, Snapshot::default(), at(NOW)).filter(|_| is_read)?;
        Some((handover.adopt(&start)?, start.final_analysis(at(NOW)).latency.map(|latency| latency.as_secs())))
    }

    #[test]
    fn a_start_between_two_watchers_counts_however_old_it_is_and_one_before_the_first_does_not() {
        let began = NOW - 9_000;
        let since = |since: Option<i64>| {
            counted(&mut Handover::new(since.map(at), at(NOW)), space(1, began, began, began + 400))
        };
        assert_eq!(since(Some(began - 5)), Some(("a-1".into(), Some(400))));
        assert_eq!([since(None), since(Some(began + 5))], [None, None]);
    }

    #[test]
    fn a_replaced_pod_does_not_lend_its_quick_start_to_the_first() {
        let mut handover = Handover::new(Some(at(NOW - 9_005)), at(NOW));
        assert_eq!(counted(&mut handover, space(1, NOW - 9_000, NOW - 50, NOW - 45)), Some(("a-1".into(), None)));
    }

    #[test]
    fn a_resume_that_was_edited_meanwhile_keeps_its_id_and_counts_once() {
        let after = |ending| {
            let mut handover = Handover::new(Some(at(NOW - 9_005)), at(NOW));
            handover.take(result("a-3", ending));
            let counted = counted(&mut handover, space(4, NOW - 9_000, NOW - 9_000, NOW - 8_800));
            (counted, handover.give_up(at(NOW), |_| true).len())
        };
        assert_eq!([after("interrupted"), after("available")], [(Some(("a-3".into(), Some(200))), 0), (None, 0)]);
    }

    #[test]
    fn a_start_whose_space_is_gone_keeps_the_wait_that_was_seen() {
        let mut handover = Handover::default();
        handover.take(result("gone-1", "interrupted"));
        let lost = handover.give_up(at(NOW), |_| true).remove(0);
        assert_eq!((lost.is_unfinished(), lost.came_within(30_000.0)), (false, Some(false)));
    }
}
