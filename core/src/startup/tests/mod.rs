//! The core, tested on recordings of the real controllers and on edited copies of them.

mod blocked;
mod causes;
mod claims;
mod evictions;
mod kubelet;
mod late_pods;
mod namespace;
mod nodes;
mod notices;
mod opening;
mod properties;
mod queue;
mod real_node;
mod recording;
mod resumes;
mod tracker;
mod troubles;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::objects::WORKSPACE_NAME;
use crate::pool::warm::PlaceholderRule;
use crate::testing::{fixture, from_json};
use crate::trace;

/// The fixtures that hold recordings, each with an `expected.json`.
const FOLDERS: [&str; 3] = ["traces", "troubles", "blocked"];

/// A recording's lines, to be edited.
#[derive(Clone, Debug)]
struct Trace(Vec<Value>);

fn time(line: &Value) -> Timestamp {
    line["at"].as_str().unwrap().parse().unwrap()
}

fn is(line: &Value, kind: &str) -> bool {
    line["object"]["kind"] == kind && !is_marker(line)
}

fn is_event(line: &Value) -> bool {
    is(line, "Event")
}

fn codes_of(analysis: &Analysis) -> Vec<Code> {
    analysis.causes.iter().map(|cause| cause.code).collect()
}

fn is_marker(line: &Value) -> bool {
    line["type"] == "SUBMITTED" || line["type"] == "ENDED"
}

fn is_our_pod(line: &Value) -> bool {
    is(line, "Pod") && line["object"]["metadata"]["name"].as_str().unwrap().starts_with("workspace-probe-")
}

fn is_available(line: &Value) -> bool {
    let conditions = line["object"]["status"]["conditions"].as_array();
    is(line, "Workspace") && conditions.into_iter().flatten().any(|c| c["type"] == "Available" && c["status"] == "True")
}

impl Trace {
    fn of(name: &str) -> Self {
        let mut files = FOLDERS.iter().map(|folder| fixture(&format!("{folder}/{name}.jsonl")));
        let text = std::fs::read_to_string(files.find(|file| file.exists()).unwrap()).unwrap();
        Self(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    fn request(&self) -> usize {
        self.0.iter().position(|line| line["type"] == "SUBMITTED").unwrap()
    }

    fn at(&self, seconds: f64) -> Timestamp {
        time(&self.0[self.request()]) + SignedDuration::from_secs_f64(seconds)
    }

    fn last(&self, test: impl Fn(&Value) -> bool) -> Value {
        self.0.iter().rfind(|line| test(line)).unwrap()["object"].clone()
    }

    fn without(mut self, test: impl Fn(&Value) -> bool) -> Self {
        self.0.retain(|line| !test(line));
        self
    }

    fn edit(mut self, test: impl Fn(&Value) -> bool, change: impl Fn(&mut Value)) -> Self {
        self.0.iter_mut().filter(|line| test(line)).for_each(change);
        self
    }

    fn replace(self, from: &str, to: &str) -> Self {
        Self(serde_json::from_str(&json!(self.0).to_string().replace(from, to)).unwrap())
    }

    fn add(mut self, seconds: f64, kind: &str, mut object: Value) -> Self {
        object["metadata"]["resourceVersion"] = json!("");
        let at = self.at(seconds);
        let index = self.0.iter().position(|line| time(line) > at).unwrap_or(self.0.len());
        self.0.insert(index, json!({"at": at, "type": kind, "object": object}));
        self
    }

    fn note(self, seconds: f64, note: Note) -> Self {
        self.add(seconds, "ADDED", json!({"kind": "CanaryNote", "spec": note}))
    }

    fn event(self, seconds: f64, about: &Value, reason: &str, message: &str) -> Self {
        let meta = &about["metadata"];
        let involved = json!({"kind": about["kind"], "name": meta["name"], "namespace": meta["namespace"].as_str().unwrap_or_default(), "uid": meta["uid"]});
        self.add(
            seconds,
            "ADDED",
            json!({"kind": "Event", "type": "Warning", "involvedObject": involved, "reason": reason, "message": message}),
        )
    }

    /// Nothing more happens after `seconds`, and the observer stops at `end`.
    fn stuck_at(self, seconds: f64, end: f64) -> Self {
        let (cut, end) = (self.at(seconds), self.at(end));
        self.without(|line| !is_marker(line) && time(line) > cut)
            .edit(|line| line["type"] == "ENDED", |line| line["at"] = json!(end))
    }

    /// Everything after `seconds` happens `by` seconds later.
    fn delayed(self, seconds: f64, by: i64) -> Self {
        let from = self.at(seconds);
        self.edit(|line| time(line) > from, |line| line["at"] = json!(time(line) + SignedDuration::from_secs(by)))
    }

    fn probing(self, path: Path) -> Self {
        let terms =
            Terms { origin: Origin::Probe, intended: Some((path, Limits::default_for(path))), ..Terms::default() };
        self.edit(|line| line["type"] == "SUBMITTED", |line| line["canary"] = json!({"format": 1, "terms": terms}))
    }

    fn replay(&self) -> trace::ReplayedTrace {
        let text: String = self.0.iter().map(|line| format!("{line}\n")).collect();
        trace::replay(text.as_bytes(), PlaceholderRule::default(), &Default::default()).unwrap()
    }

    /// The messages and fixes of its causes.
    fn words(&self) -> String {
        self.analysis().causes.iter().map(|cause| format!("{} {}\n", cause.message, cause.fix)).collect()
    }

    /// What `explain` makes of the objects that are left at the end.
    fn rebuilt(&self) -> Analysis {
        self.rebuilt_without(Vec::new())
    }

    /// The same for an account with only its namespace's rights.
    fn rebuilt_by_its_user(&self) -> Analysis {
        let is_outside = |line: &Value| {
            let object = &line["object"];
            let about = if is_event(line) { &object["involvedObject"] } else { &object["metadata"] };
            about["namespace"] != "hyperpod-ns-team-a"
        };
        let unreadable = vec![Feed::Nodes, Feed::NodeClaims, Feed::Placeholders, Feed::Workloads];
        self.clone().without(is_outside).rebuilt_without(unreadable)
    }

    fn rebuilt_without(&self, unreadable: Vec<Feed>) -> Analysis {
        fn last_of<T: serde::de::DeserializeOwned>(trace: &Trace, test: impl Fn(&Value) -> bool) -> Vec<T> {
            let objects = trace.0.iter().filter(|line| test(line)).map(|line| &line["object"]);
            let by_uid: BTreeMap<_, _> = objects.map(|object| (object["metadata"]["uid"].as_str(), object)).collect();
            by_uid.into_values().map(|object| from_json(object.clone())).collect()
        }
        let is_part = |line: &Value| line["object"]["metadata"]["labels"][WORKSPACE_NAME].is_string();
        let collected = Collected {
            workspace: from_json(self.last(|line| is(line, "Workspace"))),
            deployment: last_of(self, |line| is(line, "Deployment") && is_part(line)).pop(),
            volume_claim: last_of(self, |line| is(line, "PersistentVolumeClaim")).pop(),
            volume: last_of(self, |line| is(line, "PersistentVolume")).pop(),
            pods: last_of(self, |line| is(line, "Pod") && is_part(line)),
            placeholders: last_of(self, |line| is(line, "Pod") && !is_part(line)),
            nodes: last_of(self, |line| is(line, "Node")),
            events: last_of(self, is_event),
            claims: last_of(self, |line| is(line, "NodeClaim")),
            unreadable,
            ..Collected::default()
        };
        let now = time(self.0.last().unwrap());
        reconstruct(collected, Snapshot::default(), now).analysis_so_far(now)
    }

    fn analysis(&self) -> Analysis {
        let analysis = self.replay().analysis;
        assert_eq!(
            analysis.phases.iter().map(|(_, total)| *total).sum::<Duration>(),
            analysis.elapsed,
            "phases must add up"
        );
        analysis
    }

    fn outcome(&self) -> (Verdict, Vec<Code>) {
        let analysis = self.analysis();
        (analysis.verdict, codes_of(&analysis))
    }
}

fn seconds_in(analysis: &Analysis, phase: Phase) -> f64 {
    let total = analysis.phases.iter().find(|(name, _)| *name == phase).map_or(0.0, |(_, total)| total.as_secs_f64());
    (total * 10.0).round() / 10.0
}

fn expectations() -> serde_json::Map<String, Value> {
    let read = |folder| -> serde_json::Map<String, Value> {
        serde_json::from_str(&std::fs::read_to_string(fixture(&format!("{folder}/expected.json"))).unwrap()).unwrap()
    };
    FOLDERS.into_iter().flat_map(read).collect()
}

#[test]
fn each_recording_has_an_expectation() {
    let files = FOLDERS.iter().flat_map(|folder| std::fs::read_dir(fixture(folder)).unwrap());
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let recorded: BTreeSet<String> = names.filter_map(|name| Some(name.strip_suffix(".jsonl")?.to_owned())).collect();
    assert_eq!(recorded, expectations().keys().cloned().collect());
}

#[test]
fn each_recording_gives_what_is_expected() {
    for (name, expected) in expectations() {
        let trace = Trace::of(&name);
        let analysis = trace.analysis();
        let codes: Vec<Value> = analysis.causes.iter().map(|cause| json!(cause.code)).collect();
        let required: Vec<&Value> =
            codes.iter().filter(|code| !expected["may_list"].as_array().unwrap().contains(code)).collect();
        let actual = json!({
            "path": analysis.path,
            "verdict": analysis.verdict,
            "causes": required,
            "attempts": analysis.launches.len(),
            "capacity_type": analysis.node.as_ref().map(|node| &node.capacity_type),
            "longest_phase": analysis.phases.iter().max_by_key(|(_, total)| *total).unwrap().0,
            "warm_nodes": analysis.warm_nodes,
            "resumed": trace.replay().start.terms().resumed,
            "latency_ms": analysis.latency.map(crate::record::ms),
        });
        let words = trace.words();
        let is_said = |text: &Value| words.contains(text.as_str().unwrap());
        for (key, value) in expected.as_object().unwrap() {
            match key.as_str() {
                "may_list" => {}
                "says" => assert!(value.as_array().unwrap().iter().all(is_said), "{name} must say {value}: {words}"),
                "never_says" => assert!(!value.as_array().unwrap().iter().any(is_said), "{name} says {value}: {words}"),
                _ => assert_eq!(&actual[key], value, "{key} of {name}: {analysis:#?}"),
            }
        }
        assert!(required.is_empty() || codes[0] == *required[0], "the decisive cause of {name} comes first");
        assert_eq!(seconds_in(&analysis, Phase::Unknown), 0.0, "{name}");
    }
}

#[test]
fn provision_runs_from_the_schedulers_refusal_until_the_node_is_ready() {
    let analysis = Trace::of("cold-after-capacity-errors").analysis();
    let spent = [Phase::Provision, Phase::Schedule, Phase::Image, Phase::Start, Phase::Readiness]
        .map(|phase| seconds_in(&analysis, phase));
    assert_eq!(spent, [30.3, 2.1, 6.0, 1.9, 1.7]);
}

#[test]
fn a_probe_is_judged_by_the_path_that_it_asked_for() {
    let judged = |trace: Trace, path| {
        let analysis = trace.probing(path).analysis();
        (analysis.verdict, analysis.good)
    };
    assert_eq!(judged(Trace::of("spare"), Path::Coexist), (Verdict::Healthy, Some(true)));
    assert_eq!(judged(Trace::of("preempt"), Path::Coexist), (Verdict::Degraded, Some(true)));
    assert_eq!(judged(Trace::of("cold-after-capacity-errors"), Path::Coexist), (Verdict::Degraded, Some(false)));
    assert_eq!(judged(Trace::of("cold").delayed(5.0, 300), Path::Coexist), (Verdict::Failed, Some(false)));
    assert_eq!(judged(Trace::of("cold").delayed(5.0, 300), Path::Cold), (Verdict::Healthy, Some(true)));
}
