//! Plans and pools that `apply` leaves alone.

use lab::*;
use serde_json::json;

use super::{RECORD, always, pool, replicas, two_by_the_autoscalers_rule, writes};
use crate::support::*;

const AUTOSCALER: &str = "spaces-overprovisioning-cpa";

#[test]
fn a_bad_plan_gets_its_line_before_the_cluster_is_asked_anything() {
    let lab = Lab::shared();
    let window = |keys: &str| format!("[[window]]\n{}\nplaceholders = 1\n", keys.replace("; ", "\n"));
    let in_paris = |windows: &str| always(0).replace("UTC", "Europe/Paris") + windows;
    for (plan, complaint) in [
        (always(0).replace("UTC", "Mars/Olympus"), "plan.toml, line 1: `Mars/Olympus` is not a time zone"),
        (always(21), "plan.toml, line 2: 21 placeholders are over the cap of 20"),
        (in_paris(&window("days = 'fri'; first_day = '2027-04-30'; last_day = '2027-01-11'")), "plan.toml, line 6"),
        (in_paris(&window("date = '2027-03-28'; from = '02:30'; to = '09:00'")), "line 5: 02:30 does not exist"),
    ] {
        pool(&lab, "apply --yes", &plan).finish().exits(2).says(complaint);
    }
    assert_eq!(lab.requests_by(CANARY_USER).len(), 0);
    pool(&lab, "apply --dry-run --max-placeholders 21", &always(21)).finish().exits(0);
}

#[test]
fn a_pool_that_is_not_ours_alone_to_size_is_refused_with_the_reason() {
    let lab = Lab::shared();
    let apply = |plan: &str| pool(&lab, "apply --yes", plan).finish();
    lab.install_autoscaler(two_by_the_autoscalers_rule());
    apply(&format!("pool = '{WARM_NAMESPACE}/{AUTOSCALER}'\n{}", always(0)))
        .exits(2)
        .says("not a Deployment of placeholders");

    let metadata = |name| json!({"name": name, "namespace": WARM_NAMESPACE});
    let newer = json!({"record.json": r#"{"schema": 2}"#});
    lab.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(RECORD), "data": newer}));
    apply(&always(0)).exits(3).says("from a newer spaces-canary");
    lab.delete("ConfigMap", WARM_NAMESPACE, RECORD);

    let targets = format!("--target=Deployment/{PLACEHOLDERS},deployment/gpu");
    let patch = json!([{"op": "replace", "path": "/spec/template/spec/containers/0/command/3", "value": targets}]);
    lab.patch("Deployment", WARM_NAMESPACE, AUTOSCALER, patch);
    apply(&always(0)).exits(2).says("sizes deployment/gpu as well");

    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": PLACEHOLDERS});
    let spec = json!({"scaleTargetRef": target, "maxReplicas": 3});
    lab.apply(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata("by-cpu"), "spec": spec}));
    apply(&always(0)).exits(2).says("HorizontalPodAutoscaler by-cpu scales");

    lab.apply_yaml(KEDA);
    let spec = json!({"scaleTargetRef": {"name": PLACEHOLDERS}});
    let scaled = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": metadata("by-hour"), "spec": spec});
    lab.wait_until("KEDA's kind to be served", || lab.try_apply(scaled.clone()).is_ok());
    apply(&always(0)).exits(2).says("KEDA's ScaledObject by-hour scales");
    assert!(pool(&lab, "show", &always(0)).finish().exits(0).stdout.contains("by-hour"));

    assert_eq!((replicas(&lab), writes(&lab)), (2, Vec::new()));
}

const KEDA: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";
