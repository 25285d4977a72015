//! The placeholders and their autoscaler.

use serde_json::json;

use super::world::node;
use super::{finds, passes, says};
use crate::doctor::Severity::{Error, Warning};
use crate::pool::autoscaler::Autoscaler;
use crate::survey::{Survey, Template};
use crate::testing::from_json;

#[test]
fn task_governance_denies_placeholders_once_it_has_both_labels() {
    let label = |labels| move |s: &mut Survey| s.namespaces.as_mut().unwrap()[0].metadata.labels = from_json(labels);
    finds("placeholder-namespace", Warning, label(json!({"sagemaker.amazonaws.com/activate-quota": "Enabled"})));
    let both = json!({"sagemaker.amazonaws.com/activate-quota": "Enabled", "sagemaker.amazonaws.com/sagemaker-managed-queue": "true"});
    says(
        &finds("placeholder-namespace", Error, label(both)),
        "kubectl label namespace warm sagemaker.amazonaws.com/activate-quota- ",
    );
}

#[test]
fn a_placeholder_must_give_way_at_once_and_push_nobody() {
    says(&finds("placeholder-priority", Error, |s| s.class().value = 0), "not negative");
    says(&finds("placeholder-priority", Error, |s| s.class().global_default = true), "global default");
    says(&finds("placeholder-priority", Warning, |s| s.class().preemption_policy = None), "may preempt");
    says(
        &finds("placeholder-priority", Error, |s| s.priority_classes = Ok(Vec::new())),
        "kubectl create priorityclass",
    );
    says(&finds("placeholder-priority", Error, |s| s.pod_spec().priority_class_name = None), "has no PriorityClass");
    says(
        &finds("placeholder-priority", Error, |s| s.placeholders.as_mut().unwrap()[0].spec.priority = Some(0)),
        "rollout restart",
    );
    says(&finds("placeholder-priority", Warning, |s| s.pod_spec().termination_grace_period_seconds = None), "30 s");
}

#[test]
fn a_space_should_fit_beside_a_placeholder_and_the_daemons() {
    let sized = |cpu: &'static str| {
        move |s: &mut Survey| {
            s.fix_the_size();
            s.space().resources.requests = from_json(json!({"cpu": cpu}));
        }
    };
    passes("placeholder-size", sized("45810m"));
    says(&finds("placeholder-size", Warning, sized("45811m")), r#""requests":{"cpu":"10m"}"#);
    says(&finds("placeholder-size", Error, sized("48")), "too small");
    finds("placeholder-size", Warning, |s| {
        sized("45")(s);
        s.add_labelled("b", "pod-template-generation", 1);
    });
    // A busy node is not a badly sized one.
    passes("placeholder-size", |s| s.add_space("a", 45));
}

#[test]
fn a_gpu_template_is_judged_by_the_gpu_pool_alone() {
    let gpus = |n: u32| {
        move |s: &mut Survey| {
            s.fix_the_size();
            s.add_gpus(json!({"nvidia.com/gpu": n}));
        }
    };
    says(
        &passes("placeholder-size", gpus(1)),
        "3 Spaces (cpu 2, memory 8Gi and nvidia.com/gpu 1) beside a placeholder of warm/gpu",
    );
    assert_eq!(passes("image-prewarm", gpus(1)), "warm/gpu pulls jupyter:gpu.");
    assert_eq!(passes("warm-nodes", gpus(1)).matches("wants 2 placeholders: 2 running, 0 pending").count(), 2);
    says(&passes("placeholder-size", gpus(4)), "holds a whole node, so a Space of jupyter-cpu preempts by design");
    let crowded = finds("placeholder-size", Warning, |s| {
        gpus(2)(s);
        s.space().resources.limits = from_json(json!({"nvidia.com/gpu": 3}));
    });
    says(&crowded, r#""limits":{"nvidia.com/gpu":"0"}"#);
    finds("placeholder-placement", Error, |s| s.space().resources.limits = from_json(json!({"nvidia.com/gpu": 1})));
}

#[test]
fn placeholders_go_one_a_node_where_spaces_can_run() {
    says(&finds("placeholder-placement", Warning, |s| s.pod_spec().affinity = None), "podAntiAffinity");
    let elsewhere =
        finds("placeholder-placement", Error, |s| s.space().node_selector = from_json(json!({"team": "a"})));
    says(&elsewhere, r#""nodeSelector":{"team":"a","workload":null}"#);
    let reserved = finds("placeholder-placement", Warning, |s| {
        s.nodes.as_mut().unwrap()[1].spec.taints = from_json(json!([{"key": "gpu", "effect": "NoSchedule"}]));
        s.pod_spec().tolerations = from_json(json!([{"key": "gpu", "operator": "Exists"}]));
        s.placeholders.as_mut().unwrap()[1].spec.tolerations = s.pod_spec().tolerations.clone();
    });
    says(&reserved, "holds b,");
    let by_zone =
        json!([{"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": {"app": "other"}}}]);
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": by_zone}});
    finds("placeholder-placement", Warning, |s| s.pod_spec().affinity = from_json(affinity));
}

#[test]
fn warm_nodes_are_wanted_running_pending_or_paused() {
    let pending = |n: usize| {
        move |s: &mut Survey| {
            for pod in &mut s.placeholders.as_mut().unwrap()[..n] {
                let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "untolerated taint"});
                (pod.spec.node_name, pod.status.conditions) = (None, from_json(json!([refusal])));
            }
        }
    };
    says(&finds("warm-nodes", Warning, pending(1)), "wants 2 placeholders: 1 running, 1 pending");
    says(&finds("warm-nodes", Error, pending(2)), "untolerated taint");
    says(&finds("warm-nodes", Warning, |s| s.nodes.as_mut().unwrap()[0].spec.unschedulable = true), "cordoned");
    says(&finds("warm-nodes", Error, |s| s.deployments = Ok(Vec::new())), "PriorityClass overprovisioning-placeholder");
    says(
        &finds("warm-nodes", Warning, |s| (s.deployment().spec.replicas, s.scalers) = (Some(1), Ok(Vec::new()))),
        "--replicas 2",
    );
    let by_hand = finds("warm-nodes", Error, |s| {
        (s.deployment().spec.replicas, s.placeholders) = (Some(0), Ok(Vec::new()));
        s.scaler().autoscaler.deployment.spec.replicas = Some(0);
    });
    says(&by_hand, "no plan wants that");
}

#[test]
fn each_of_the_templates_images_is_pulled_and_kept() {
    says(&finds("image-prewarm", Warning, |s| s.space().image = Some("jupyter:2".into())), r#""image":"jupyter:2""#);
    let allowed = finds("image-prewarm", Warning, |s| {
        let Ok(Template::Found { other_images, .. }) = &mut s.subjects[0].template else { unreachable!() };
        *other_images = Ok(vec!["jupyter:cpu".into(), "rstudio".into()]);
    });
    says(&allowed, "does not pull rstudio.");
    let short = json!({"type": "DiskPressure", "status": "True"});
    finds("image-prewarm", Warning, |s| s.nodes.as_mut().unwrap()[0].status.conditions.0.push(from_json(short)));
}

#[test]
fn the_formula_is_worked_out_against_the_replicas() {
    says(
        &passes("autoscaler", |_| {}),
        "(96 cores at 48 a replica, min 2 and max 10) gives 2 replicas for warm/cpu, as it has",
    );
    let by_hand = finds("autoscaler", Warning, |s| s.formula(json!({"coresPerReplica": 48, "min": 3, "max": 10})));
    says(&by_hand, "but it has 2. If it was scaled by hand");
    // Nodes outside --nodelabels do not count.
    passes("autoscaler", |s| s.nodes.as_mut().unwrap().push(node("t", "us-west-2a", "training")));
}

#[test]
fn a_maximum_binds_unless_the_size_is_fixed() {
    let three_nodes = |min: u32| {
        move |s: &mut Survey| {
            s.formula(json!({"nodesPerReplica": 1, "min": min, "max": 2}));
            s.nodes.as_mut().unwrap().push(node("c", "us-west-2a", "spaces"));
        }
    };
    says(&finds("autoscaler", Warning, three_nodes(1)), "would give 3 but for `max`");
    passes("autoscaler", three_nodes(2));
    says(&finds("autoscaler", Warning, |s| s.formula(json!({"coresPerReplica": 4, "max": 2}))), "more than one a node");
}

#[test]
fn an_autoscaler_must_run_read_its_settings_and_choose_its_nodes() {
    says(&finds("autoscaler", Error, |s| s.scaler().settings = Ok(None)), "kubectl create configmap sizes -n warm");
    for linear in [json!("oops"), json!({"min": 2}), json!({"coresPerReplica": 48, "min": 3, "max": 2})] {
        says(&finds("autoscaler", Error, |s| s.formula(linear)), "kubectl patch configmap sizes");
    }
    says(&finds("autoscaler", Warning, |s| *s.scaler_access() = Ok(false)), "--serviceaccount warm:default");
    finds("autoscaler", Warning, |s| s.scaler().autoscaler.deployment.spec.replicas = Some(0));
    let unselective = finds("autoscaler", Warning, |s| {
        let mut deployment = s.scaler().autoscaler.deployment.clone();
        deployment.spec.template.spec.containers[0].command.pop();
        s.scaler().autoscaler = Autoscaler::read(&deployment).unwrap();
    });
    says(&unselective, "no --nodelabels");
}
