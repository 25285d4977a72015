//! What users' own Spaces meet when they resume: their zone, their image and their volume's files.

use serde_json::json;

use super::{finds, passes, says};
use crate::doctor::Severity::Warning;
use crate::doctor::spread;
use crate::objects::ZONE;
use crate::survey::{Survey, Template};
use crate::testing::from_json;

fn stranded_in_c(survey: &mut Survey) {
    survey.add_stopped("ada", "us-west-2c", json!({}));
}

/// As the cluster is after the fix for [`stranded_in_c`], but for its pods.
fn spread_over_a_and_c(survey: &mut Survey) {
    stranded_in_c(survey);
    let zones = ["us-west-2a", "us-west-2c"].into();
    let patch = spread::patch(survey.deployment(), &zones);
    *survey.pod_spec() = spread::moved(survey.pod_spec(), &zones);
    survey.pod_spec().topology_spread_constraints =
        from_json(patch["spec"]["template"]["spec"]["topologySpreadConstraints"].clone());
}

#[test]
fn a_stopped_space_needs_a_warm_node_in_its_volumes_zone() {
    let found = finds("warm-zones", Warning, stranded_in_c);
    says(&found, "us-west-2c, which holds the volume of 1 Space (team/ada)");
    says(&found, r#""values":["us-west-2a","us-west-2c"]"#);
    says(&found, r#""minDomains":2"#);
    passes("warm-zones", |s| s.add_stopped("ada", "us-west-2b", json!({})));
    passes("warm-zones", |s| s.add_stopped("ada", "us-west-2c", json!({"nodeSelector": {"workload": "other"}})));
}

#[test]
fn a_running_space_needs_one_too_for_its_next_resume() {
    let running = || json!({"desiredStatus": "Running"});
    let found = finds("warm-zones", Warning, |s| s.add_stopped("ada", "us-west-2c", running()));
    says(&found, "us-west-2c, which holds the volume of 1 Space (team/ada)");
    says(&found, r#""values":["us-west-2a","us-west-2c"]"#);
    passes("warm-zones", |s| s.add_stopped("ada", "us-west-2b", running()));
}

#[test]
fn the_fix_strands_no_other_space_and_grows_the_pool_by_whatever_sizes_it() {
    let three_zones = |s: &mut Survey| {
        stranded_in_c(s);
        s.add_stopped("bob", "us-west-2a", json!({}));
        s.add_stopped("eve", "us-west-2b", json!({"desiredStatus": "Running"}));
    };
    let scaled = finds("warm-zones", Warning, |s| {
        three_zones(s);
        s.fix_the_size();
    });
    says(&scaled, r#""values":["us-west-2a","us-west-2b","us-west-2c"]"#);
    says(&scaled, "patch configmap sizes");
    assert!(scaled.replace('\\', "").contains(r#""max":3,"min":3"#), "{scaled}");
    let by_hand = finds("warm-zones", Warning, |s| {
        three_zones(s);
        s.scalers = Ok(Vec::new());
    });
    says(&by_hand, "--replicas 3");
}

#[test]
fn a_pool_that_is_already_spread_gets_another_fix() {
    let shrunk = finds("warm-zones", Warning, spread_over_a_and_c);
    assert!(shrunk.contains("rollout restart") && !shrunk.contains("kubectl patch"), "{shrunk}");
    let waiting = finds("warm-zones", Warning, |s| {
        spread_over_a_and_c(s);
        let mut pending = s.placeholders.as_ref().unwrap()[0].clone();
        (pending.spec.node_name, pending.status) = Default::default();
        s.placeholders.as_mut().unwrap().push(pending);
    });
    assert!(waiting.contains("describe pod") && !waiting.contains("restart"), "{waiting}");
}

#[test]
fn whatever_bars_the_zone_is_opened() {
    let found = finds("warm-zones", Warning, |s| {
        stranded_in_c(s);
        s.pod_spec().node_selector.insert(ZONE.into(), "us-west-2a".into());
        let only_a = json!({"key": ZONE, "operator": "In", "values": ["us-west-2a"]});
        s.pool().spec.template.spec.requirements.push(from_json(only_a));
    });
    says(&found, r#""nodeSelector":{"topology.kubernetes.io/zone":null}"#);
    says(&found, r#""path":"/spec/template/spec/requirements/2/values/-","value":"us-west-2c""#);
}

#[test]
fn the_images_of_existing_spaces_count_and_the_most_used_come_first() {
    let found = finds("image-prewarm", Warning, |s| {
        for (name, image) in [("ada", "jupyter:old"), ("bob", "docker.io/jupyter:old"), ("eve", "custom")] {
            s.add_stopped(name, "us-west-2a", json!({"image": image}));
        }
        s.add_stopped("typo", "us-west-2a", json!({"image": "jupytr", "desiredStatus": "Running"}));
    });
    says(&found, "jupyter:old (2 Spaces), custom (1 Space) and jupytr (1 Space)");
    assert!(found.contains(r#""image":"custom""#) && !found.contains(r#""image":"jupytr""#), "{found}");
    passes("image-prewarm", |s| {
        s.add_stopped("ada", "us-west-2a", json!({"image": "jupyter:cpu"}));
        s.add_stopped("bob", "us-west-2a", json!({"image": "cuda", "nodeSelector": {"workload": "gpus"}}));
    });
}

#[test]
fn an_fs_group_needs_on_root_mismatch_on_the_template_and_on_each_space() {
    let always = json!({"fsGroup": 1000});
    let of_template = |s: &mut Survey| s.space().pod_security_context = from_json(always.clone());
    says(&finds("volume-ownership", Warning, of_template), "patch workspacetemplate jupyter-cpu");
    let of_aws = finds("volume-ownership", Warning, |s| {
        of_template(s);
        let Ok(Template::Found { is_managed, .. }) = &mut s.subjects[0].template else { unreachable!() };
        *is_managed = true;
    });
    says(&of_aws, "Save a copy");
    let existing = finds("volume-ownership", Warning, |s| {
        s.add_stopped("ada", "us-west-2a", json!({"podSecurityContext": always}));
        s.add_stopped("bob", "us-west-2a", json!({"podSecurityContext": always, "desiredStatus": "Running"}));
    });
    says(&existing, "2 existing Spaces");
    assert!(existing.contains("patch workspace ada") && !existing.contains("patch workspace bob"), "{existing}");
    passes("volume-ownership", |s| {
        s.space().pod_security_context = from_json(json!({"fsGroup": 1000, "fsGroupChangePolicy": "OnRootMismatch"}));
    });
    passes("volume-ownership", |s| {
        of_template(s);
        s.space().storage = None;
    });
}
