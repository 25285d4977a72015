//! Observations in, through the log's lines, to demand.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::objects::{Object, Pod, WORKSPACE_NAME, Workspace};
use crate::startup::{Change, Feed, Note, Observation, Snapshot, Start, Terms};
use crate::testing::{fixture, from_json, seeded};

const DAY: i64 = 86_400;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// It is stopped at even generations. `written` is the second of its last change.
fn space(name: &str, generation: i64, written: i64) -> Workspace {
    let created = if generation == 1 { written } else { 0 };
    from_json(json!({
        "metadata": {
            "name": name, "namespace": "team", "uid": format!("uid-{}", name.len()), "generation": generation,
            "creationTimestamp": at(created), "writtenAt": at(written),
        },
        "spec": {
            "desiredStatus": if generation % 2 == 0 { "Stopped" } else { "Running" },
            "resources": {"requests": {"cpu": "2"}},
        },
    }))
}

fn pod_of(name: &str, cpu: &str) -> Pod {
    let metadata = json!({"namespace": "team", "labels": {WORKSPACE_NAME: name}});
    from_json(json!({"metadata": metadata, "spec": {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}}))
}

/// A watcher and its log.
struct Watcher {
    sessions: Sessions,
    lines: Vec<String>,
}

impl Watcher {
    fn new(second: i64, there: &[Workspace]) -> Self {
        Self { sessions: Sessions::new(1, OpenSessions::default()), lines: Vec::new() }.list(second, None, there)
    }

    fn restart(mut self, second: i64, there: &[Workspace]) -> Self {
        self.sessions = Sessions::new(1, self.compact(second));
        self.list(second, None, there)
    }

    fn compact(&mut self, second: i64) -> OpenSessions {
        let mut compactor = Compactor::new(at(second));
        self.lines.retain(|line| compactor.keeps(DemandEntry::from_line(line.as_bytes()).unwrap()));
        let remains = compactor.finish();
        self.lines.extend(remains.entries().map(|entry| entry.to_line()));
        remains
    }

    fn tell(mut self, second: i64, since: Option<i64>, change: Change) -> Self {
        self.sessions.observe(&Observation { at: at(second), unseen_since: since.map(at), change });
        self.save(second)
    }

    fn save(mut self, second: i64) -> Self {
        self.lines.extend(self.sessions.take_entries(at(second)).iter().map(DemandEntry::to_line));
        self
    }

    fn see(self, second: i64, object: impl Into<Object>) -> Self {
        self.tell(second, None, Change::Modified(object.into()))
    }

    fn list(mut self, second: i64, since: Option<i64>, there: &[Workspace]) -> Self {
        for workspace in there {
            self = self.tell(second, since, Change::Added(workspace.clone().into()));
        }
        self.reopen(second, since, Some(at(second)))
    }

    fn reopen(self, second: i64, since: Option<i64>, listed_from: Option<Timestamp>) -> Self {
        self.tell(second, since, Change::Note(Note::WatchUp { feed: Feed::Workspaces, listed_from, namespace: None }))
    }

    fn lose(self, second: i64, since: i64) -> Self {
        self.tell(second, Some(since), Change::Note(Note::watch_down(Feed::Workspaces, false)))
    }

    fn demand(&self) -> Demand {
        assemble(self.lines.iter().map(String::as_str))
    }

    /// Each session's start, its end and whether it counts as a start; and the times watched.
    fn times(&self) -> Value {
        let Demand { sessions, watched } = self.demand();
        let times =
            |it: &Session| (it.started_at.as_second(), it.ended_at.map(Timestamp::as_second), !it.already_running);
        let spans = watched.iter().map(|span| [span.from.as_second(), span.to.as_second()]);
        json!([Vec::from_iter(sessions.iter().map(times)), Vec::from_iter(spans)])
    }
}

fn assemble<'a>(lines: impl Iterator<Item = &'a str>) -> Demand {
    let mut assembler = Assembler::default();
    lines.for_each(|line| assembler.take(DemandEntry::from_line(line.as_bytes()).unwrap()));
    assembler.finish()
}

#[test]
fn a_session_runs_from_its_request_to_its_stop_or_deletion() {
    let watcher = Watcher::new(100, &[space("old", 1, 5), space("stopped", 2, 5)])
        .see(110, space("a", 1, 110))
        .see(120, space("a", 2, 120))
        .see(130, space("a", 3, 130))
        .tell(140, None, Change::Deleted(space("a", 3, 130).into()))
        .save(150);
    assert_eq!(watcher.times(), json!([[[100, null, false], [110, 120, true], [130, 140, true]], [[100, 150]]]));
    assert!(watcher.lines.iter().all(|line| line.starts_with(OPENING) && !line.contains("old")));
}

#[test]
fn the_requests_are_the_pods_whichever_is_seen_first() {
    let watcher = Watcher::new(100, &[])
        .see(101, pod_of("a", "2100m"))
        .see(102, space("a", 1, 102))
        .see(103, space("bb", 1, 103))
        .see(104, pod_of("bb", "2100m"))
        .see(105, space("ccc", 1, 105));
    let sessions = watcher.demand().sessions;
    let sizes: Vec<_> = sessions.iter().map(|session| session.requests.get("cpu").to_string()).collect();
    assert_eq!(sizes, ["2100m", "2100m", "2"]);
    assert!(Arc::ptr_eq(&sessions[0].requests, &sessions[1].requests));
}

#[test]
fn a_start_describes_its_own_session_even_once_that_has_ended() {
    let mut watcher =
        Watcher::new(100, &[]).see(110, space("a", 3, 110)).see(111, space("a", 4, 111)).see(112, space("a", 5, 112));
    watcher.sessions.describe(
        &Start::new(at(110), space("a", 3, 110), Terms::default(), Snapshot::default()),
        Path::Cold,
        Default::default(),
    );
    let paths: Vec<_> = watcher.save(113).demand().sessions.iter().map(|session| session.path).collect();
    assert_eq!(paths, [Some(Path::Cold), None]);
}

#[test]
fn a_gap_that_the_server_replays_was_watched_and_has_the_servers_times() {
    let down = Watcher::new(100, &[]).save(130).lose(135, 120).save(190);
    assert_eq!(down.times(), json!([[], [[100, 120]]]));
    let replayed = [space("a", 1, 140), space("a", 2, 160)]
        .into_iter()
        .fold(down.reopen(200, Some(120), None), |watcher, space| {
            watcher.tell(200, Some(120), Change::Modified(space.into()))
        });
    assert_eq!(replayed.times(), json!([[[140, 160, true]], [[100, 200]]]));
}

#[test]
fn a_gap_that_ends_in_a_list_was_not_watched_though_nothing_told_of_it_at_the_time() {
    let before = [space("a", 1, 1), space("bb", 1, 1), space("ccc", 1, 1), space("deleted", 1, 1)];
    let after = [space("a", 1, 1), space("bb", 2, 150), space("ccc", 3, 170), space("newer", 1, 180)];
    let watcher = Watcher::new(100, &before).save(190).list(200, Some(120), &after).save(210);
    let mut sessions = watcher.times()[0].as_array().unwrap().clone();
    sessions.sort_by_key(Value::to_string);
    let expected = json!([
        [100, 120, false],
        [100, 120, false],
        [100, 150, false],
        [100, null, false],
        [170, null, false],
        [180, null, false]
    ]);
    assert_eq!((json!(sessions), &watcher.times()[1]), (expected, &json!([[100, 120], [200, 210]])));
}

#[test]
fn a_restart_goes_on_with_the_sessions_that_still_run() {
    let watcher = Watcher::new(100, &[])
        .see(101, space("a", 1, 101))
        .see(102, space("bb", 1, 102))
        .see(103, space("deleted", 1, 103))
        .save(120)
        .restart(200, &[space("a", 1, 101), space("bb", 2, 150), space("new", 1, 160)])
        .see(210, space("a", 2, 210));
    let sessions = json!([[101, 210, true], [102, 150, true], [103, 120, true], [200, null, false]]);
    assert_eq!(watcher.times(), json!([sessions, [[100, 120], [200, 210]]]));
}

#[test]
fn a_watcher_of_other_namespaces_in_between_costs_a_session_neither_its_start_nor_its_length() {
    let watcher = Watcher::new(100, &[])
        .see(101, space("a", 1, 101))
        .save(110)
        .restart(200, &[])
        .restart(300, &[space("a", 1, 101)])
        .see(310, space("a", 2, 310));
    assert_eq!(watcher.times()[0], json!([[101, 310, true]]));
}

#[test]
fn no_time_is_watched_while_one_of_several_namespaces_is_not() {
    let note = |up: bool, namespace: &str, listed_from| {
        let (feed, namespace) = (Feed::Workspaces, Some(namespace.into()));
        Change::Note(if up {
            Note::WatchUp { feed, listed_from, namespace }
        } else {
            Note::WatchDown { feed, denied: true, namespace }
        })
    };
    let watcher = Watcher { sessions: Sessions::new(2, OpenSessions::default()), lines: Vec::new() }
        .tell(100, None, note(true, "team", Some(at(100))))
        .tell(105, None, note(true, "other", Some(at(105))))
        .see(110, space("a", 1, 110))
        .tell(130, Some(120), note(false, "other", None))
        .save(150)
        .tell(160, Some(120), note(true, "other", Some(at(160))))
        .save(170);
    assert_eq!(watcher.times(), json!([[[110, null, true]], [[105, 120], [160, 170]]]));
}

#[test]
fn sessions_wait_for_the_disk_within_a_bound_and_what_is_dropped_was_not_watched() {
    let after_holding = |sessions: i64| {
        let mut watcher = Watcher::new(100, &[]).see(101, space("bb", 1, 101)).save(110);
        let mut workspace = space("a", 1, 120);
        for generation in 1..=2 * sessions {
            workspace.metadata.generation = Some(generation);
            let object = workspace.clone().into();
            let change = if generation % 2 == 1 { Change::Added(object) } else { Change::Deleted(object) };
            watcher.sessions.observe(&Observation::new(at(120), change));
        }
        watcher.sessions.observe(&Observation::new(at(125), Change::Modified(space("bb", 2, 125).into())));
        watcher.sessions.hold(at(130));
        let times = watcher.save(140).save(150).times();
        (times[0].as_array().unwrap().len(), times[0][0].clone(), times[1].clone())
    };
    assert_eq!(after_holding(3), (4, json!([101, 125, true]), json!([[100, 150]])));
    assert_eq!(
        after_holding(sessions::MOST_HELD as i64),
        (1, json!([101, 125, true]), json!([[100, 110], [140, 150]]))
    );
}

#[test]
fn the_log_keeps_over_a_year_and_no_more() {
    let mut watcher = Watcher::new(0, &[]);
    for day in 0..500 {
        let (morning, evening) = (day * DAY + 100, day * DAY + 200);
        watcher = watcher.see(morning, space("a", 2 * day + 1, morning)).see(evening, space("a", 2 * day + 2, evening));
    }
    watcher.compact(500 * DAY);
    let Demand { sessions, watched } = watcher.demand();
    assert_eq!((sessions.len(), watched.len()), (400, 1));
    assert!((100 * DAY..101 * DAY).contains(&watched[0].from.as_second()) && watcher.lines.len() <= 801);
}

#[test]
fn format_1_is_read_and_a_later_one_is_told_from_damage() {
    let stored = std::fs::read_to_string(fixture("formats/demand-1.jsonl")).unwrap();
    for line in stored.lines() {
        assert_eq!(DemandEntry::from_line(line.as_bytes()).unwrap().to_line(), line);
    }
    let Demand { sessions, watched } = assemble(stored.lines());
    assert!(watched.len() > 1 && sessions.iter().any(|session| session.zone.is_some() && session.path.is_some()));
    assert_eq!(DemandEntry::from_line(br#"{"demand":2,"session":7}"#), Err(LineError::Newer(2)));
    assert_eq!(DemandEntry::from_line(&stored.as_bytes()[..40]), Err(LineError::Damaged));
}

proptest! {
    #![proptest_config(seeded())]

    /// Each step stops or resumes one of three Spaces, and then may restart the watcher.
    #[test]
    fn restarts_neither_split_nor_lose_a_session(steps in prop::collection::vec((0..3_usize, any::<bool>()), 0..30)) {
        let mut spaces = ["a", "bb", "ccc"].map(|name| space(name, 2, 0));
        let (mut steady, mut restarted) = (Watcher::new(1, &spaces), Watcher::new(1, &spaces));
        for (second, (index, restarts)) in (10..).step_by(10).zip(steps) {
            let meta = &spaces[index].metadata;
            spaces[index] = space(&meta.name, meta.generation.unwrap() + 1, second);
            steady = steady.see(second, spaces[index].clone()).save(second + 1);
            restarted = restarted.see(second, spaces[index].clone()).save(second + 1);
            if restarts {
                restarted = restarted.restart(second + 5, &spaces);
            }
        }
        prop_assert_eq!(restarted.demand().sessions, steady.demand().sessions);
    }
}
