//! The canary's own checks.

use serde_json::json;

use super::world::cluster_queue;
use super::{finds, passes, says};
use crate::doctor::Severity::{Error, Warning};
use crate::objects::INSTANCE_TYPE;
use crate::startup::{Cause, Code};
use crate::survey::permissions::{Places, used};
use crate::survey::{Grant, Survey, Template};
use crate::testing::from_json;

fn deny(survey: &mut Survey, resource: &str, verb: &'static str) {
    let all = used(&survey.config, &Places { probed: vec!["team".into()], ..Places::default() });
    let permission = all.into_iter().find(|permission| permission.resource == resource).unwrap();
    survey.access = Ok(vec![Grant { permission, denied_verbs: vec![verb] }]);
}

#[test]
fn access_tells_required_from_optional_and_what_is_lost() {
    let required = finds("access", Error, |s| deny(s, "workspaces", "delete"));
    says(&required, "May not delete workspaces in team (required): no probe can run.");
    says(&required, "--user ada");
    says(
        &finds("access", Warning, |s| deny(s, "nodes", "watch")),
        "watch nodes cluster-wide (optional): a probe cannot",
    );
}

#[test]
fn only_the_workspace_crd_is_essential() {
    finds("crds", Error, |s| s.served.workspaces = Ok(false));
    finds("crds", Warning, |s| (s.served.kueue, s.subjects[0].local_queue) = (Ok(false), Ok(None)));
}

#[test]
fn a_missing_template_is_one_finding() {
    finds("template", Error, |s| s.subjects[0].template = Ok(Template::Missing("there is no such template".into())));
}

#[test]
fn the_local_queue_must_exist_be_active_and_have_room() {
    says(
        &finds("local-queue", Error, |s| s.subjects[0].local_queue = Ok(None)),
        "no LocalQueue team-localqueue in team",
    );
    let stopped = finds("local-queue", Error, |s| {
        let local = s.subjects[0].local_queue.as_mut().unwrap().as_mut().unwrap();
        local.status = from_json(json!({"conditions": [{"type": "Active", "status": "False"}]}));
        s.kueue.cluster_queues.as_mut().unwrap()[0].spec.stop_policy = Some("Hold".into());
    });
    says(&stopped, "kubectl patch clusterqueue team");
    finds("local-queue", Warning, |s| s.kueue.cluster_queues = Ok(vec![cluster_queue("team", 8, 7)]));
    says(
        &passes("local-queue", |s| s.kueue.cluster_queues = Ok(vec![cluster_queue("team", 8, 6)])),
        "1 more Space of jupyter-cpu (cpu 2",
    );
}

#[test]
fn a_priority_class_is_not_a_workload_priority_class() {
    let found = finds("priority-class", Error, |s| {
        s.space_pod().labels.insert(crate::objects::PRIORITY_LABEL.into(), "overprovisioning-placeholder".into());
    });
    says(&found, "is a PriorityClass, not a WorkloadPriorityClass");
    says(&found, "There is interactive.");
}

#[test]
fn a_full_queue_that_can_borrow_has_room() {
    let queues = vec![cluster_queue("team", 8, 8), cluster_queue("other", 8, 0)];
    says(&passes("local-queue", |s| s.kueue.cluster_queues = Ok(queues)), "4 more Spaces");
}

#[test]
fn a_probe_needs_its_own_queue_only_where_kueue_preempts() {
    says(&passes("probe-queue", |_| ()), "a queue of its own");
    let never = |s: &mut Survey| s.kueue.cluster_queues.as_mut().unwrap()[0].spec.preemption = Default::default();
    says(&passes("probe-queue", never), "goes through team-localqueue");
    let refused = Cause::new(Code::WouldEvict, "The label is refused.", "Allow it.");
    says(&finds("probe-queue", Error, |s| s.subjects[0].queue_obstacle = Ok(Some(refused))), "refused.\n# Allow it.");
    says(&finds("leftovers", Warning, |s| s.leftover_queue = Some("team".into())), "spaces-canary cleanup -n team");
}

#[test]
fn a_first_flavor_that_misses_the_warm_pool_is_an_error_even_while_it_is_full() {
    for reserved in [0, 8] {
        let found = finds("flavor", Error, |s| {
            let gpu = json!({"metadata": {"name": "gpu"}, "spec": {"nodeLabels": {INSTANCE_TYPE: "ml.g5.xlarge"}}});
            s.kueue.flavors.as_mut().unwrap().push(from_json(gpu));
            let (team, mut first) = (&mut s.kueue.cluster_queues.as_mut().unwrap()[0], cluster_queue("", 8, reserved));
            first.status.flavors_reservation[0].name = "gpu".into();
            team.spec.resource_groups[0].flavors.insert(0, first.status.flavors_reservation[0].clone());
            team.status.flavors_reservation.extend(first.status.flavors_reservation);
            let choices = s.queueing(&s.subjects[0]).unwrap().team().unwrap().flavor_choices(1);
            s.space_pod().set_flavor_choices(choices);
        });
        says(&found, "flavor gpu sends the Space to nodes with node.kubernetes.io/instance-type=ml.g5.xlarge");
    }
}

#[test]
fn the_pause_after_an_eviction_is_named() {
    let evict_in =
        |queue: &'static str| move |s: &mut Survey| s.ledger.as_mut().unwrap().add_eviction(&[queue.into()], s.now);
    says(&finds("probe-queue", Warning, evict_in("team")), "scheduled probes pause for another 6 h");
    passes("probe-queue", evict_in("other"));
}

#[test]
fn strict_gates_make_more_of_an_optional_permission() {
    let found = finds("access", Warning, |s| {
        deny(s, "storageclasses", "list");
        s.config.safety.strict_gates = true;
    });
    says(&found, "every probe is skipped whose gates need one of these");
}

#[test]
fn a_refused_dry_run_is_quoted() {
    says(
        &finds("manifest", Error, |s| s.subjects[0].refusal = Ok(Some("cpu exceeds maximum".into()))),
        "cpu exceeds maximum",
    );
}

#[test]
fn a_template_without_a_readiness_probe_is_available_too_soon() {
    says(
        &finds("readiness-probe", Warning, |s| s.space().readiness_probe = None),
        "patch workspacetemplate jupyter-cpu -n shared",
    );
}

#[test]
fn an_access_probe_is_no_proof_that_the_ide_answers() {
    finds("readiness-probe", Warning, |s| {
        s.space().readiness_probe = None;
        s.space_pod().add_strategy(crate::testing::from_json(serde_json::json!({"spec": {"accessStartupProbe": {}}})));
    });
}

#[test]
fn a_probe_that_opens_needs_the_web_ui() {
    let opening = |s: &mut Survey, url: &str| {
        s.subjects[0].probe.open = true;
        s.space_pod()
            .add_strategy(crate::testing::from_json(serde_json::json!({"spec": {"bearerAuthURLTemplate": url}})));
    };
    passes("open", |s| opening(s, "https://spaces.test/bearer-auth"));
    says(&finds("open", Error, |s| opening(s, "")), "bearerAuthURLTemplate");
    let unserved = |s: &mut Survey| {
        opening(s, "https://spaces.test/bearer-auth");
        s.subjects[0].open_obstacle = Ok(Some("no such API".into()));
    };
    says(&finds("open", Error, unserved), "no such API");
}

#[test]
fn a_volume_needs_a_class_that_deletes_it() {
    finds("volume-reclaim", Error, |s| s.storage_classes.as_mut().unwrap()[0].reclaim_policy = Some("Retain".into()));
    says(&finds("volume-reclaim", Error, |s| s.space().storage = Some(Default::default())), "no default StorageClass");
    passes("volume-reclaim", |s| (s.space().storage, s.storage_classes) = (None, Ok(Vec::new())));
}

#[test]
fn leftovers_are_an_error_once_they_stop_probes() {
    let old =
        || crate::gates::leftovers::ProbeRemains { namespace: "team".into(), name: "old".into(), workspace: None };
    let leave = |n| move |s: &mut Survey| s.leftovers = Ok(vec![old(); n]);
    says(&finds("leftovers", Warning, leave(2)), "spaces-canary cleanup -n team");
    finds("leftovers", Error, leave(3));
}

#[test]
fn publishing_needs_credentials_and_a_region() {
    finds("cloudwatch", Error, |s| s.cloudwatch = Some(Err("no region".into())));
    says(&passes("cloudwatch", |s| s.cloudwatch = Some(Ok("us-west-2".into()))), "us-west-2");
}

#[test]
fn a_cluster_queue_must_select_the_namespace() {
    let select = |s: &mut super::Survey, labels| {
        s.kueue.cluster_queues.as_mut().unwrap()[0].spec.namespace_selector =
            crate::testing::from_json(json!({"matchLabels": labels}));
    };
    passes("local-queue", |s| select(s, json!({"team": "a"})));
    says(&finds("local-queue", Error, |s| select(s, json!({"team": "b"}))), "leaves out team");
    passes("local-queue", |s| {
        s.subjects[0].namespace_labels = Err(super::Unread("forbidden".into()));
        select(s, json!({"kubernetes.io/metadata.name": "team"}));
    });
}
