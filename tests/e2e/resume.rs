//! The resume probe: it creates a Space, stops it, times its resume and deletes it.

use lab::*;
use serde_json::{Value, json};

use crate::cleanup::let_time_pass;
use crate::support::*;
use crate::warm_pools::fill_nodes_with_placeholders;

fn name_of(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().into()
}

/// A resume probe that has stopped its Space, and waits for a pod that the test keeps from going.
struct BetweenStarts {
    running: Running,
    pod: String,
}

impl BetweenStarts {
    fn reach(lab: &Lab, args: &str) -> Self {
        lab.hold(Hold::Readiness);
        let running = probe(lab, &format!("--resume {args}")).start();
        lab.wait_held(Hold::Readiness);
        let space = name_of(&probes_in(lab)[0]);
        let pod = name_of(&lab.pod_of(NAMESPACE, &space));
        lab.patch("Pod", NAMESPACE, &pod, json!({"metadata": {"finalizers": ["example.test/stay"]}}));
        lab.release(Hold::Readiness);
        lab.wait_until("it to stop", || is_true(&lab.get("Workspace", NAMESPACE, &space).unwrap(), "Stopped"));
        Self { running, pod }
    }

    fn go_on(self, lab: &Lab) -> Running {
        lab.patch("Pod", NAMESPACE, &self.pod, json!({"metadata": {"finalizers": null}}));
        self.running
    }
}

#[test]
fn on_each_path_the_resume_alone_is_timed_and_its_trace_replays() {
    let lab = Lab::shared();
    for path in ["coexist", "preempt", "cold"] {
        let result = probe(&lab, &format!("--resume --path {path} --trace trace.jsonl")).finish().exits(0).result();
        let probe_name = format!("{path}-resume");
        assert_has(&result, json!({"resumed": true, "path": path, "verdict": "healthy", "probe": probe_name}));

        let starts: Vec<Truth> =
            lab.starts().into_iter().filter(|start| result["space"]["name"] == start.name).collect();
        let [first, resume] = &starts[..] else { panic!("{starts:#?}") };
        assert_eq!((first.node_was_ready, first.evicted.len(), first.node_claims.len()), (true, 0, 0));
        assert_eq!((resume.resumed, resume.path), (true, path));
        let began: jiff::Timestamp = result["started_at"].as_str().unwrap().parse().unwrap();
        assert!(
            first.available_at.unwrap() < began && began <= resume.requested_at.unwrap(),
            "{result:#}\n{starts:#?}"
        );
        let latency = result["latency_ms"].as_f64().unwrap();
        assert!(latency >= resume.least_latency.unwrap().as_secs_f64() * 1e3, "{result:#}\n{resume:#?}");

        let replayed = canary(&lab, "explain --from trace.jsonl --json").finish().exits(0).result();
        assert_has(&replayed, json!({"resumed": true, "path": path, "latency_ms": latency}));
        assert_nothing_left(&lab);
    }
}

#[test]
fn it_is_one_result_under_its_own_name_and_never_the_guides_metric() {
    let lab = Lab::shared();
    probe(&lab, "--resume --scheduled --publish --cluster lab --journal journal.jsonl").finish().exits(0);
    assert_eq!(journal(&lab, "journal.jsonl").len(), 1);
    let datums = lab.cloudwatch().datums();
    assert_eq!(datums.iter().filter(|datum| datum.name == "ProbeVerdict").count(), 1, "{datums:#?}");
    assert!(datums.iter().all(|datum| !datum.dimensions.is_empty()), "{datums:#?}");
    let probes = datums.iter().filter_map(|datum| datum.dimensions.get("Probe"));
    assert_eq!(std::collections::BTreeSet::from_iter(probes.map(String::as_str)), ["coexist-resume"].into());
}

#[test]
fn separate_runs_take_each_zone_in_turn_and_a_zone_with_only_volumes_counts_as_bad() {
    let lab = Lab::shared();
    let turn = |code| probe(&lab, "--resume --zone each --scheduled").finish().exits(code).result();
    let zones = [turn(0), turn(0)].map(|result| result["node"]["zone"].as_str().unwrap().to_owned());
    assert_eq!(zones[..], lab.warm_zones());
    let resumes = lab.requests_by(CANARY_USER).into_iter().rfind(|request| request.verb == "patch").unwrap();
    assert_eq!(resumes.response["spec"]["nodeSelector"], json!({"workload": "spaces"}));

    let stranded = lab.strand_space(Space::new("notebook"));
    for zone in zones {
        let starts = lab.starts().len();
        if zone == stranded {
            let result = turn(4);
            assert_has(&result, json!({"good": false, "resumed": true}));
            assert_eq!((causes(&result), lab.starts().len()), (vec!["pool-full", "no-warm-node-in-zone"], starts));
        } else {
            assert_eq!(turn(0)["node"]["zone"], zone);
        }
    }
}

#[test]
fn a_misspelt_zone_is_bad_input_and_one_that_lost_its_nodes_is_a_bad_probe() {
    let lab = Lab::shared();
    let stranded = lab.strand_space(Space::new("notebook"));
    let aimed_at = |zone: &str| probe(&lab, &format!("--resume --zone {zone} --journal journal.jsonl")).finish();
    aimed_at("us-west-2z").exits(2).says("only us-west-2a and us-west-2b");
    assert_has(&aimed_at(&stranded).exits(4).result(), json!({"good": false}));
    assert_eq!(journal(&lab, "journal.jsonl").len(), 1);
}

#[test]
fn a_user_who_takes_the_quota_between_its_starts_is_not_evicted() {
    let lab = Lab::shared();
    lab.set_cpu_quota(OTHER_NAMESPACE, "0");
    lab.set_cpu_quota(NAMESPACE, "4200m");
    let between = BetweenStarts::reach(&lab, "");
    lab.start_space(Space::new("user").priority_class("background-priority"));
    lab.set_cpu_quota(NAMESPACE, "2100m");
    let result = between.go_on(&lab).wait().exits(1).result();
    assert_eq!((causes(&result), lab.starts().len()), (vec!["queue-full"], 2));
    assert!(is_true(&lab.get("Workspace", NAMESPACE, "user").unwrap(), "Available"));
    assert_nothing_left(&lab);
}

#[test]
fn where_placeholders_fill_their_nodes_it_lets_the_evicted_one_back_before_it_resumes() {
    let lab = Lab::shared();
    fill_nodes_with_placeholders(&lab);
    // A real node takes longer to launch than a probe to stop.
    lab.hold(Hold::Provision);
    let result = probe(&lab, "--resume").finish().exits(0).result();
    assert_has(&result, json!({"resumed": true, "intended_path": "preempt", "path": "preempt", "verdict": "healthy"}));
    assert_eq!(Vec::from_iter(lab.starts().iter().map(|start| start.path)), ["preempt"; 2]);
}

#[test]
fn a_steered_resume_can_be_aimed_and_a_cold_one_goes_where_its_pool_can() {
    let lab = Lab::shared();
    let zones = lab.warm_zones();
    let in_zone =
        |args: &str| probe(&lab, &format!("--resume {args}")).finish().exits(0).result()["node"]["zone"].take();
    assert_eq!(in_zone(&format!("--path preempt --zone {}", zones[1])), zones[1]);

    let only = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zones[0]]});
    let patch = json!([{"op": "add", "path": "/spec/template/spec/requirements/-", "value": only}]);
    lab.patch("NodePool", "", "spaces-canary-cold", patch);
    probe(&lab, &format!("--resume --path cold --zone {}", zones[1])).finish().exits(2).says("no node in the zone");
    assert_eq!(in_zone("--path cold"), zones[0]);
}

#[test]
fn a_space_that_may_not_be_stopped_is_removed_and_gives_no_number() {
    let lab = Lab::shared();
    let proxy = lab.proxy();
    proxy.answer("PATCH", "workspaces", 403);
    let run = probe(&lab, &format!("--resume --scheduled --kubeconfig {}", proxy.kubeconfig().display())).finish();
    assert_has(&run.exits(3).says("cannot stop the Space").result(), json!({"verdict": "inconclusive", "good": null}));
    assert_nothing_left(&lab);
}

#[test]
fn a_first_start_that_fails_is_the_result() {
    let lab = Lab::shared();
    lab.hold(Hold::Readiness);
    let run = probe(&lab, "--resume --scheduled --deadline 3s").finish().exits(1).says("its first start");
    assert_has(&run.result(), json!({"resumed": false, "good": false, "probe": "coexist-resume"}));
    assert_nothing_left(&lab);
}

#[test]
fn a_resume_that_never_reached_the_server_is_no_failed_start() {
    let lab = Lab::shared();
    let proxy = lab.proxy();
    let between = BetweenStarts::reach(&lab, &format!("--kubeconfig {}", proxy.kubeconfig().display()));
    proxy.answer_next(1, "PATCH", "workspaces", 504);
    assert_has(&between.go_on(&lab).wait().exits(3).result(), json!({"verdict": "inconclusive", "good": null}));
    assert_nothing_left(&lab);
}

#[test]
fn a_signal_between_its_starts_removes_it() {
    let lab = Lab::shared();
    let between = BetweenStarts::reach(&lab, "");
    between.running.signal("TERM");
    assert_has(&between.go_on(&lab).wait().exits(3).result(), json!({"ending": "interrupted"}));
    assert_nothing_left(&lab);
}

#[test]
fn after_a_kill_at_any_stage_the_next_sweep_leaves_no_workspace_or_volume() {
    let lab = Lab::shared();
    let kill = |running: Running| {
        running.signal("KILL");
        assert_eq!((running.wait().code, probes_in(&lab).len()), (None, 1));
    };
    let sweep = || {
        lab.release(Hold::Readiness);
        let_time_pass(&lab);
        lab.faults(|faults| faults.deletes_hang = false);
        canary(&lab, &format!("cleanup -n {NAMESPACE}")).finish().exits(0);
        assert_nothing_left(&lab);
        lab.wait_until("the volume to go", || lab.list("PersistentVolume", "").is_empty());
    };

    // In its first start.
    lab.hold(Hold::Readiness);
    let running = probe(&lab, "--resume").start();
    lab.wait_held(Hold::Readiness);
    kill(running);
    let expiry = probes_in(&lab)[0]["metadata"]["annotations"]["spaces-canary/expires-at"].take();
    let left = expiry.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().duration_since(jiff::Timestamp::now());
    assert!(left.as_mins() >= 40, "it must cover two cold deadlines: {expiry}");
    sweep();

    // Up, and about to be stopped.
    let proxy = lab.proxy();
    proxy.hang("PATCH", "workspaces");
    let running = probe(&lab, &format!("--resume --kubeconfig {}", proxy.kubeconfig().display())).start();
    lab.wait_until("the stop", || {
        proxy.seen().iter().any(|request| request.starts_with("PATCH") && request.contains("/workspaces/"))
    });
    kill(running);
    sweep();

    // Stopped.
    let between = BetweenStarts::reach(&lab, "");
    between.running.signal("KILL");
    kill(between.go_on(&lab));
    sweep();

    // In its resume.
    let between = BetweenStarts::reach(&lab, "");
    lab.hold(Hold::Readiness);
    let running = between.go_on(&lab);
    lab.wait_held(Hold::Readiness);
    kill(running);
    sweep();

    // In its cleanup.
    lab.faults(|faults| faults.deletes_hang = true);
    let running = probe(&lab, "--resume").start();
    lab.wait_until("the delete", || {
        probes_in(&lab).iter().any(|space| space["metadata"]["deletionTimestamp"].is_string())
    });
    kill(running);
    sweep();
}
