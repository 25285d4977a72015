use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::settings::pinned;
use super::*;
use crate::objects::Deployment;
use crate::pool::autoscaler::{Autoscaler, ClusterSize, Formula};
use crate::testing::{fixture, from_json};

#[derive(Clone, Debug, PartialEq)]
struct Cluster {
    controls: Controls,
    record: Option<Record>,
}

impl Cluster {
    fn writes_for(&self, size: Option<usize>) -> Vec<PoolWrite> {
        match (size, &self.record) {
            (Some(size), record) => {
                let plan = Plan::fixed(TimeZone::UTC, size);
                apply(&self.controls, record.as_ref(), &plan, &Applier::Other, Timestamp::UNIX_EPOCH)
            }
            (None, Some(record)) => release(record, self.controls.settings.as_slice()),
            (None, None) => Vec::new(),
        }
    }

    /// Applies a size or releases, and is killed after so many writes.
    fn run(&mut self, size: Option<usize>, writes: usize) {
        for write in self.writes_for(size).into_iter().take(writes) {
            match write {
                PoolWrite::Record(record) => self.record = Some(Record::parse(&record.to_text()).unwrap()),
                PoolWrite::DeleteRecord => self.record = None,
                PoolWrite::Scale(patch) => self.controls.replicas = from_json(patch["spec"]["replicas"].clone()),
                PoolWrite::Settings { patch, .. } => {
                    let Settings { data, written, .. } = self.settings();
                    let annotation = patch["metadata"]["annotations"][WRITTEN].as_str();
                    *written = annotation.map(|text| serde_json::from_str(text).unwrap());
                    for (key, value) in from_json::<BTreeMap<String, Option<String>>>(patch["data"].clone()) {
                        data.remove(&key);
                        data.extend(value.map(|value| (key, value)));
                    }
                }
            }
        }
    }

    fn settings(&mut self) -> &mut Settings {
        self.controls.settings.as_mut().unwrap()
    }

    fn scaled_by(linear: Value) -> Self {
        let settings = Some(settings(json!({"linear": linear.to_string()})));
        Self { controls: Controls { replicas: 2, generation: 0, settings }, record: None }
    }

    /// The ConfigMap's data after a release, with the JSON of each key.
    fn released(mut self) -> Value {
        self.run(None, usize::MAX);
        self.settings().data.iter().map(|(key, text)| (key, serde_json::from_str::<Value>(text).unwrap())).collect()
    }

    fn edit(&mut self, field: &str, value: Value) {
        let text = self.settings().data.get_mut("linear").unwrap();
        let mut linear: Value = serde_json::from_str(text).unwrap();
        linear[field] = value;
        *text = linear.to_string();
    }

    fn autoscaler_wants(&self, nodes: usize) -> Option<usize> {
        Some(match Formula::read(&self.controls.settings.as_ref()?.data).unwrap() {
            Formula::Linear(linear) => linear.replicas(ClusterSize { nodes, millicores: 48_000 * nodes as i128 }),
            Formula::Fixed(size) => size,
            Formula::Unusable(why) => panic!("the ConfigMap {why}"),
        })
    }
}

fn settings(data: Value) -> Settings {
    Settings { name: "sizes".into(), version: "1".into(), data: from_json(data), written: None }
}

fn clusters() -> impl Strategy<Value = Cluster> {
    let linear = (0..4, 0..4, any::<bool>()).prop_map(|(min, max, prevent)| {
        json!({"linear": json!({"coresPerReplica": 48, "min": min, "max": max, "preventSinglePointFailure": prevent}).to_string()})
    });
    let others = prop::sample::select(vec![
        json!({}),
        json!({"linear": "[1]"}),
        json!({"ladder": r#"{"coresToReplicas": [[1, 1], [96, 3]]}"#}),
        json!({"ladder": "{}", "linear": r#"{"nodesPerReplica": 1, "min": 2, "max": 2}"#}),
    ]);
    let settings = prop_oneof![linear, others].prop_map(settings);
    (0..4_usize, prop::option::of(settings)).prop_map(|(replicas, settings)| Cluster {
        controls: Controls { replicas, generation: 0, settings },
        record: None,
    })
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn after_any_stops_a_run_sets_the_size_and_release_restores_the_start(
        start in clusters(),
        stopped in prop::collection::vec((prop::option::of(0..4_usize), 0..4_usize), 0..6),
        size in 0..4_usize,
    ) {
        let mut cluster = start.clone();
        for (size, writes) in stopped {
            cluster.run(size, writes);
        }
        cluster.run(Some(size), usize::MAX);
        prop_assert_eq!(cluster.controls.replicas, size);
        prop_assert!((0..9).filter_map(|nodes| cluster.autoscaler_wants(nodes)).all(|wanted| wanted == size));
        prop_assert_eq!(cluster.writes_for(Some(size)), []);
        cluster.run(None, usize::MAX);
        prop_assert_eq!(cluster, start);
    }

    #[test]
    fn an_edit_under_a_plan_outlives_any_later_runs_and_the_plans_sizes_do_not(
        (field, value) in prop::sample::select(vec![("coresPerReplica", 96), ("max", 12), ("nodesPerReplica", 4)]),
        size in 1..4_usize,
        later in prop::collection::vec((0..4_usize, 0..4_usize), 0..6),
    ) {
        let mut expected = json!({"coresPerReplica": 48, "min": 2, "max": 10, "preventSinglePointFailure": true});
        let mut cluster = Cluster::scaled_by(expected.clone());
        cluster.run(Some(size), usize::MAX);
        cluster.edit(field, value.into());
        for (size, writes) in later {
            cluster.run(Some(size), writes);
        }
        expected[field] = value.into();
        prop_assert_eq!(cluster.released(), json!({"linear": expected}));
    }
}

#[test]
fn a_formula_that_is_put_beside_the_empty_ladder_or_in_its_place_is_given_back_alone() {
    let theirs = json!({"nodesPerReplica": 2, "min": 3});
    for keeps_ladder in [true, false] {
        let mut cluster = Cluster::scaled_by(json!({"coresPerReplica": 48}));
        cluster.run(Some(0), usize::MAX);
        cluster.settings().data.retain(|_, _| keeps_ladder);
        cluster.settings().data.insert("linear".into(), theirs.to_string());
        assert_eq!(cluster.released(), json!({"linear": theirs}));
    }
}

#[test]
fn an_edit_that_makes_no_formula_with_the_first_settings_is_kept_whole() {
    let mut cluster = Cluster::scaled_by(json!({"coresPerReplica": 48, "min": 2, "max": 2}));
    cluster.run(Some(5), usize::MAX);
    cluster.edit("min", 4.into());
    let linear = &cluster.released()["linear"];
    assert_eq!([&linear["min"], &linear["max"]], [4, 5]);
}

#[test]
fn a_size_that_was_pinned_without_the_annotation_is_no_edit() {
    let first = json!({"coresPerReplica": 48, "min": 2, "max": 10});
    for size in [0, 3] {
        let mut cluster = Cluster::scaled_by(first.clone());
        cluster.run(Some(size), usize::MAX);
        cluster.settings().written = None;
        assert_eq!(cluster.released(), json!({"linear": first}));
    }
}

#[test]
fn an_autoscaler_that_comes_later_is_recorded_before_it_is_changed() {
    let mut cluster = Cluster { controls: Controls { replicas: 2, generation: 0, settings: None }, record: None };
    cluster.run(Some(5), usize::MAX);
    let settings = Some(settings(json!({"linear": r#"{"nodesPerReplica": 4}"#})));
    cluster.controls.settings = settings.clone();
    cluster.run(Some(0), usize::MAX);
    cluster.run(None, usize::MAX);
    assert_eq!(cluster.controls, Controls { replicas: 2, generation: 0, settings });
}

#[test]
fn keys_in_another_case_and_nulls_are_read_as_the_autoscaler_reads_them() {
    let theirs = json!({"CoresPerReplica": 48, "nodesPerReplica": null, "Min": 2, "preventsinglepointfailure": true});
    let pinned = pinned(&Data::from([("linear".into(), theirs.to_string())]), 1);
    let expected = json!({"coresPerReplica": 48, "min": 1, "max": 1, "preventSinglePointFailure": false});
    assert_eq!(serde_json::from_str::<Value>(&pinned["linear"]).unwrap(), expected);
}

#[test]
fn the_first_record_opens_whole_and_a_newer_one_is_not_guessed_at() {
    for (file, may_be_anothers) in [("pool-record-1.json", true), ("pool-record-1-applier.json", false)] {
        let stored = std::fs::read_to_string(fixture(&format!("formats/{file}"))).unwrap();
        let record = Record::parse(&stored).unwrap();
        assert_eq!((record.replicas, record.may_be_of(&Applier::Other)), (2, may_be_anothers));
        crate::testing::assert_keeps(&record.to_text(), &stored);
    }
    assert_eq!(Record::parse(r#"{"schema": 2}"#), Err(RecordError::Newer(2)));
    assert!(matches!(Record::parse(r#"{"schema": 1}"#), Err(RecordError::Damaged(_))));
}

#[test]
fn a_size_that_we_did_not_set_is_recorded_once_and_a_run_that_was_killed_is_no_rival() {
    let mut cluster = Cluster { controls: Controls { replicas: 2, generation: 1, settings: None }, record: None };
    let rivals = |cluster: &Cluster| {
        Vec::from_iter(cluster.record.iter().flat_map(|it| &it.rival_resizes).map(|it| it.replicas))
    };
    cluster.run(Some(5), 1);
    cluster.run(Some(5), usize::MAX);
    cluster.controls.generation += 1;
    cluster.run(Some(3), usize::MAX);
    assert_eq!(rivals(&cluster), [0; 0]);

    (cluster.controls.replicas, cluster.controls.generation) = (0, 4);
    cluster.run(Some(3), 1);
    cluster.run(Some(3), usize::MAX);
    assert_eq!(rivals(&cluster), [0]);
    let later = Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_hours(9 * 24);
    assert_eq!(cluster.record.unwrap().rival_resizes_with(SetSize { replicas: 3, generation: 5 }, later), []);
}

fn deployment(name: &str) -> Deployment {
    from_json(json!({"metadata": {"name": name, "namespace": "warm"}}))
}

fn autoscaler(targets: &str, config_map: &str, replicas: usize) -> Autoscaler {
    let container = json!({"args": ["--target", targets, "--configmap", config_map, "--namespace=warm"]});
    let spec = json!({"replicas": replicas, "template": {"spec": {"containers": [container]}}});
    Autoscaler::read(&from_json(json!({"spec": spec}))).unwrap()
}

#[test]
fn a_plan_is_for_the_pool_that_it_names_or_the_only_one() {
    let pools = [deployment("cpu"), deployment("gpu")];
    let chosen =
        |named: &str, pools| choose(named.parse().ok().as_ref(), pools).map(|pool| pool.metadata.name.as_str());
    assert_eq!([chosen("warm/gpu", &pools), chosen("", &pools[..1])], [Ok("gpu"), Ok("cpu")]);
    assert!(matches!(chosen("", &pools), Err(ResizeRefusal::SeveralPools(_))));
    assert!(matches!(chosen("kube-system/coredns", &pools), Err(ResizeRefusal::NotAPool { .. })));
}

#[test]
fn settings_that_size_anything_else_are_left_alone() {
    let of_cpu = |all: &[Autoscaler]| autoscaler_of(&deployment("cpu"), all).map(|found| found.is_some());
    let own = || autoscaler("deployment/cpu", "a", 1);
    assert_eq!(of_cpu(&[own(), autoscaler("deployment/gpu", "b", 1)]), Ok(true));
    assert_eq!(of_cpu(&[autoscaler("deployment/cpu,deployment/gpu", "a", 0)]), Ok(false));
    assert!(matches!(of_cpu(&[autoscaler("Deployment/cpu, ReplicaSet/x", "a", 1)]), Err(ResizeRefusal::Shared { .. })));
    assert!(matches!(of_cpu(&[own(), autoscaler("deployment/gpu", "a", 1)]), Err(ResizeRefusal::Shared { .. })));
    assert!(matches!(
        of_cpu(&[own(), autoscaler("deployment/cpu", "b", 1)]),
        Err(ResizeRefusal::SeveralAutoscalers { .. })
    ));
}
