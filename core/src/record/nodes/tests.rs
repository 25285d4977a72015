use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::objects::{Node, NodeClaim, Object, Pod, WORKSPACE_NAME, labels};
use crate::pool::warm::{DEFAULT_PRIORITY_CLASS, PlaceholderRule};
use crate::startup::{Change, Feed, Note, Observation};
use crate::testing::from_json;

/// A Friday.
const BEGIN: &str = "2027-01-08T09:00:00Z";

struct Story {
    ledger: NodeLedger,
    now: Timestamp,
}

impl Story {
    fn new() -> Self {
        let mut story =
            Self { ledger: NodeLedger::new(None, PlaceholderRule::default(), &[]), now: BEGIN.parse().unwrap() };
        story.set_up(&[]);
        [Feed::Nodes, Feed::NodeClaims, Feed::Placeholders].into_iter().for_each(|feed| story.come_up(feed, None));
        story
    }

    fn set_up(&mut self, idle_shutdowns: &[(&str, bool)]) {
        let spec = json!({"template": {"spec": {"nodeSelector": {"karpenter.sh/nodepool": "spaces"}}}});
        self.ledger.set_up(NodeSetup {
            pools: vec![from_json(json!({"metadata": {"name": "cpu", "namespace": "warm"}, "spec": spec}))],
            cold_pools: BTreeSet::from(["cold".into()]),
            idle_shutdowns: idle_shutdowns
                .iter()
                .map(|&(name, has)| ((from_json(json!("a")), name.into()), has))
                .collect(),
            ..NodeSetup::default()
        });
    }

    fn come_up(&mut self, feed: Feed, listed_from: Option<Timestamp>) {
        self.tell(Change::Note(Note::WatchUp { feed, listed_from, namespace: None }));
    }

    fn tell(&mut self, change: Change) -> &mut Self {
        self.ledger.observe(&Observation::new(self.now, change));
        self
    }

    fn add(&mut self, object: impl Into<Object>) -> &mut Self {
        self.tell(Change::Added(object.into()))
    }

    fn delete(&mut self, object: impl Into<Object>) -> &mut Self {
        self.tell(Change::Deleted(object.into()))
    }

    fn wait(&mut self, seconds: i64) -> &mut Self {
        let until = self.now + SignedDuration::from_secs(seconds);
        while self.now < until {
            self.now = until.min(self.now + SignedDuration::from_secs(20));
            self.ledger.pass_time(self.now);
        }
        self
    }

    /// As a reader finds them.
    fn end(&mut self) -> (Vec<NodeHour>, Vec<LongRun>) {
        self.ledger.stop();
        let (mut hours, mut runs) = (Vec::new(), Vec::new());
        for entry in self.ledger.take_entries().0 {
            match NodeEntry::from_line(entry.to_line().as_bytes()).unwrap() {
                NodeEntry::Hour(hour) => hours.push(hour),
                NodeEntry::LongRun(run) => runs.push(run),
            }
        }
        (hours, runs)
    }
}

fn seconds(hours: &[NodeHour]) -> ByHolder {
    let mut sum = ByHolder::default();
    hours.iter().flat_map(|hour| &hour.groups).for_each(|group| sum.add(&group.seconds, 1.0));
    sum
}

fn node(name: &str, node_pool: &str) -> Node {
    from_json(json!({
        "metadata": {"name": name, "uid": name, "labels": {"karpenter.sh/nodepool": node_pool}}, "spec": {"providerID": name},
        "status": {"allocatable": {"cpu": 8, "memory": "32Gi"}, "conditions": [{"type": "Ready", "status": "True"}]},
    }))
}

fn claim(name: &str, node_pool: &str, is_launched: bool) -> NodeClaim {
    let launched = json!({"providerID": name, "conditions": [{"type": "Launched", "status": "True"}]});
    let metadata = json!({"uid": format!("claim-{name}"), "labels": {"karpenter.sh/nodepool": node_pool}});
    from_json(json!({"metadata": metadata, "status": if is_launched { launched } else { json!({}) }}))
}

fn pod(name: &str, namespace: &str, node: &str, labels: Value, requests: Value) -> Pod {
    from_json(json!({
        "metadata": {"name": name, "uid": name, "namespace": namespace, "labels": labels, "creationTimestamp": BEGIN},
        "spec": {"nodeName": node, "containers": [{"resources": {"requests": requests}}]},
    }))
}

fn space(name: &str, team: &str, node: &str, requests: Value) -> Pod {
    pod(name, team, node, json!({WORKSPACE_NAME: name}), requests)
}

fn probe(node: &str) -> Pod {
    pod("probe", "a", node, json!({WORKSPACE_NAME: "probe", labels::MANAGED_BY: labels::CANARY}), json!({}))
}

fn placeholder(node: &str) -> Pod {
    let mut pod = pod(&format!("cpu--{node}"), "warm", node, json!({}), json!({}));
    pod.spec.priority_class_name = Some(DEFAULT_PRIORITY_CLASS.into());
    pod
}

#[test]
fn a_nodes_life_is_counted_once_from_its_claim_and_by_what_held_it() {
    let (ann, bob) =
        (space("ann", "a", "n", json!({"cpu": 1, "memory": "24Gi"})), space("bob", "b", "n", json!({"cpu": 2})));
    let job = pod("job", "a", "n", json!({}), json!({}));
    let mut story = Story::new();
    story.add(claim("n", "spaces", false)).add(claim("failed", "spaces", false)).add(node("system", "system")).wait(5);
    story.add(claim("n", "spaces", true)).wait(10).add(node("n", "spaces")).wait(5);
    story.add(pod("daemon", "kube-system", "n", json!({"pod-template-generation": "1"}), json!({})));
    story.add(placeholder("n")).wait(100).add(probe("n")).wait(10).delete(probe("n"));
    story.add(job.clone()).wait(30).add(ann.clone()).add(bob.clone()).wait(4_000);
    story.delete(ann).delete(bob).delete(job).delete(placeholder("n")).wait(300);
    story.delete(node("n", "spaces")).wait(7).delete(claim("n", "spaces", true)).wait(60);

    let (hours, runs) = story.end();
    assert_eq!(seconds(&hours), ByHolder { spaces: 4_000.0, other: 30.0, warm: 110.0, probes: 0.0, empty: 327.0 });
    let groups = || hours.iter().flat_map(|hour| &hour.groups);
    assert!(groups().all(|group| json!(group.kind.pool) == "warm/cpu") && runs.is_empty());
    let team = |name: &str| groups().filter_map(|group| json!(group.teams)[name].as_f64()).sum::<f64>();
    assert_eq!([team("a"), team("b")], [3_000.0, 1_000.0]);
    assert_eq!(hours[0].to.to_string(), "2027-01-08T10:00:00Z");
    let sizes = Vec::from_iter(hours.iter().flat_map(|hour| &hour.pools[0].sizes).map(|(_, size)| *size));
    assert_eq!(sizes, [0, 1, 1, 0]);
}

#[test]
fn a_node_that_was_launched_for_a_probe_is_its_until_something_else_uses_it() {
    for node_pool in ["cold", "spaces", "unknown"] {
        let mut story = Story::new();
        story.wait(1).add(claim("n", node_pool, true)).wait(60).add(node("n", node_pool)).add(probe("n")).wait(20);
        story.delete(probe("n")).wait(10).add(placeholder("n")).wait(5).delete(placeholder("n")).wait(3);
        assert_eq!(
            seconds(&story.end().0),
            ByHolder { probes: 90.0, warm: 5.0, empty: 3.0, ..ByHolder::default() },
            "{node_pool}"
        );
    }
}

#[test]
fn time_out_of_sight_is_in_no_line_and_a_list_shows_what_went_meanwhile() {
    let mut story = Story::new();
    story.add(node("n", "spaces")).add(placeholder("n")).wait(10);
    story.tell(Change::Note(Note::watch_down(Feed::Placeholders, false))).wait(500);
    story.come_up(Feed::Placeholders, Some(story.now));
    story.wait(20).now += SignedDuration::from_hours(8);
    let (hours, _) = story.wait(20).wait(3).end();
    assert_eq!((hours.len(), seconds(&hours)), (3, ByHolder { warm: 10.0, empty: 23.0, ..ByHolder::default() }));
}

#[test]
fn spaces_that_run_for_long_get_the_time_in_which_nothing_else_needed_their_node() {
    let mut story = Story::new();
    for (name, on) in [
        ("alone", "1"),
        ("beside-a-placeholder", "2"),
        ("one-of-two", "3"),
        ("stops-itself", "4"),
        ("with-that", "4"),
        ("the-other", "3"),
    ] {
        story.add(node(on, "spaces")).add(space(name, "a", on, json!({"cpu": 1})));
    }
    story.add(placeholder("2")).set_up(&[("alone", false), ("stops-itself", true)]);
    story.wait(10 * 3_600);
    assert!(story.ledger.namespaces_of_long_runs().is_empty() && story.ledger.take_entries().1.len() <= 1);
    let (_, runs) = story.wait(38 * 3_600).end();
    let of = |name: &'static str| runs.iter().filter(move |run| run.name == name);
    let hours = |name| (of(name).map(|run| run.alone_seconds).sum::<f64>() / 3_600.0).round();
    assert_eq!(["alone", "beside-a-placeholder", "one-of-two", "with-that"].map(hours), [48.0, 0.0, 18.0, 0.0]);
    assert_eq!(Vec::from_iter(of("alone").map(|run| run.idle_shutdown)), [Some(false); 3]);
    assert!(of("stops-itself").all(|run| run.idle_shutdown == Some(true)));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn the_parts_add_up_to_the_nodes_lives(steps in prop::collection::vec((0..3_u8, 0..5_u8, any::<bool>(), 0..900_i64), 0..25)) {
        let (mut story, mut up, mut lives) = (Story::new(), BTreeSet::new(), 0);
        for (on, what, comes, wait) in steps {
            let on = on.to_string();
            let object: Object = match what {
                0 => node(&on, "spaces").into(),
                1 => placeholder(&on).into(),
                2 => probe(&on).into(),
                team => space(&format!("{team}-{on}"), &team.to_string(), &on, json!({"cpu": team})).into(),
            };
            if what == 0 {
                _ = if comes { up.insert(on) } else { up.remove(&on) };
            }
            story.tell(if comes { Change::Added(object) } else { Change::Deleted(object) }).wait(wait);
            lives += wait * up.len() as i64;
        }
        let (hours, _) = story.end();
        let teams: f64 = hours.iter().flat_map(|hour| &hour.groups).flat_map(|group| group.teams.values()).sum();
        prop_assert!((seconds(&hours).total() - lives as f64).abs() < 0.1 && (teams - seconds(&hours).spaces).abs() < 0.1);
    }

    #[test]
    fn no_line_is_read_with_a_time_below_zero(seconds in -5.0..5.0_f64, format in 1..3_u8) {
        let hour = json!({"from": BEGIN, "to": BEGIN, "pools": [], "groups": [{"kind": {}, "seconds": {"warm": seconds}, "teams": {}}]});
        let read = NodeEntry::from_line(json!({"nodes": format, "hour": hour}).to_string().as_bytes());
        let refusal = if format > 1 { Some(NodeLineError::Newer) } else { (seconds < 0.0).then_some(NodeLineError::Damaged) };
        prop_assert_eq!(read.err(), refusal);
    }
}

#[test]
fn a_pools_shape_is_that_of_the_nodes_that_it_grows_by() {
    let mut system = node("system", "");
    system.metadata.labels = Default::default();
    system.status.allocatable = from_json(json!({"cpu": 2}));
    let mut story = Story::new();
    let any_node = from_json(json!({"metadata": {"name": "cpu", "namespace": "warm"}}));
    story.ledger.set_up(NodeSetup { pools: vec![any_node], ..NodeSetup::default() });
    story.add(node("n", "spaces")).add(system).add(placeholder("n")).wait(120);
    assert_eq!(story.end().0[0].pools[0].room, node("n", "spaces").status.allocatable);
}
