//! The journal on a volume, and users' starts in both modes.

use lab::{Lab, NAMESPACE, OTHER_NAMESPACE, Space};
use serde_json::{Value, json};

use super::{ACCOUNT, HOME, Pod, helm, install, refusals, rendered, text};
use crate::serve::get;
use crate::support::{Launch, address_of, assert_has, result_for, start_watching, without_volumes};

const DEPLOYED: &str = "app.kubernetes.io/component=service";

#[test]
fn a_start_watched_beside_cron_jobs_is_explained_and_on_the_page_in_a_later_pod() {
    let lab = Lab::shared();
    let watch = json!({"enabled": true, "namespaces": [NAMESPACE]});
    // Probes are elsewhere, so only the rules for watching reach the user's Space.
    let mut values = json!({"config": {"namespace": OTHER_NAMESPACE}, "watch": watch});
    install(&lab, values.clone());
    assert_eq!(lab.list("cronjobs", HOME).len(), 2);

    let first = Pod::labelled(&lab, DEPLOYED);
    let watching = start_watching(&lab, &mut first.command());
    lab.start_space(Space::new("notebook"));
    let result = result_for(&lab, &watching, "notebook");
    first.command_with(&format!("explain notebook -n {NAMESPACE}")).finish().exits(0);
    watching.signal("TERM");
    watching.wait().exits(0);
    lab.delete("Workspace", NAMESPACE, "notebook");
    lab.wait_until("the Space to go", || lab.get("Workspace", NAMESPACE, "notebook").is_none());

    values["mode"] = "service".into();
    helm(&lab, "upgrade", HOME, &values).exits(0);
    let name = text(&first.object["metadata"]["name"]);
    lab.wait_until("the first pod to go", || lab.get("pods", HOME, name).is_none());
    let second = Pod::labelled(&lab, DEPLOYED);
    let explained = second.command_with(&format!("explain notebook -n {NAMESPACE} --json")).finish().exits(0);
    assert!(explained.stdout.contains(text(&result["id"])), "{}", explained.stdout);
    assert!(second.command_with("report --json").finish().stdout.contains(NAMESPACE));
    let serving = start_watching(&lab, &mut second.command());
    assert!(get(&address_of(&lab, &serving), "/").contains(NAMESPACE));
    assert_eq!(refusals(&lab, ACCOUNT), Vec::<String>::new());
}

#[test]
fn only_the_deployment_gets_the_claim_and_the_journal_is_bound_to_a_quarter_of_it() {
    let lab = Lab::shared();
    let persistence = json!({"enabled": true, "size": "2Gi", "existingClaim": "ours"});
    let values = json!({"watch": {"enabled": true}, "persistence": persistence});
    let has_claim = |kind| rendered(&lab, values.clone(), kind)[0].to_string().contains(r#""claimName":"ours""#);
    assert_eq!(["Deployment", "CronJob", "Job"].map(has_claim), [true, false, false]);
    assert_eq!(rendered(&lab, values.clone(), "PersistentVolumeClaim"), Vec::<Value>::new());
    let config = rendered(&lab, values, "ConfigMap").remove(0);
    assert!(text(&config["data"]["config.toml"]).contains("journal_max_size = \"512Mi\""), "{config}");
}

fn claim(lab: &Lab) -> Value {
    lab.get("PersistentVolumeClaim", HOME, "spaces-canary").unwrap()
}

#[test]
fn by_default_the_claim_outlives_the_deployment_and_the_release_and_is_taken_up_again() {
    let lab = Lab::shared();
    let service = json!({"mode": "service"});
    install(&lab, json!({"mode": "service", "persistence": {"keep": false}}));
    let first = claim(&lab);
    assert_eq!(first["spec"]["storageClassName"], lab::STORAGE_CLASS, "that of the Spaces");
    let is_kept = || {
        let now = claim(&lab);
        assert_eq!(
            [&now["metadata"]["uid"], &now["metadata"]["deletionTimestamp"]],
            [&first["metadata"]["uid"], &Value::Null]
        );
    };
    for values in [&service, &json!({}), &service] {
        helm(&lab, "upgrade", HOME, values).exits(0);
        is_kept();
    }
    let other_class = json!({"mode": "service", "persistence": {"storageClass": lab::RETAIN_STORAGE_CLASS}});
    helm(&lab, "upgrade", HOME, &other_class).exits(1).says("cannot change");

    lab.helm().args(["uninstall", "canary", "--namespace", HOME, "--no-hooks"]).finish().exits(0);
    is_kept();
    helm(&lab, "install", HOME, &service).exits(0);
    is_kept();
    assert!(
        lab.get("Deployment", HOME, "spaces-canary").unwrap().to_string().contains(r#""claimName":"spaces-canary""#)
    );
}

#[test]
fn with_no_sight_of_the_cluster_each_deployment_gets_a_claim_that_no_tool_prunes() {
    let lab = Lab::shared();
    let claims = |values| rendered(&lab, values, "PersistentVolumeClaim");
    for values in [json!({"mode": "service"}), json!({"watch": {"enabled": true}})] {
        let kept =
            json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false,Prune=false"});
        assert_has(&claims(values)[0]["metadata"]["annotations"], kept);
    }
    for values in [json!({}), json!({"mode": "service", "persistence": {"enabled": false}})] {
        assert_eq!(claims(values), Vec::<Value>::new());
    }
}

#[test]
fn a_claim_that_would_stay_pending_is_refused_with_the_fix() {
    let lab = Lab::shared();
    install(&lab, json!({}));
    let upgrade = |persistence| helm(&lab, "upgrade", HOME, &json!({"mode": "service", "persistence": persistence}));
    let default_class = |name, provisioner| {
        let metadata = json!({"name": name, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}});
        lab.apply(json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": metadata, "provisioner": provisioner}));
    };
    without_volumes(&lab);
    upgrade(json!({})).exits(1).says("no default StorageClass").says("one of spaces-ebs, spaces-ebs-retain");
    upgrade(json!({"storageClass": "gp9"})).exits(1).says("gp9 is missing");
    upgrade(json!({"existingClaim": "ours"})).exits(1).says("there is no claim ours");
    default_class("gp2", "kubernetes.io/aws-ebs");
    upgrade(json!({})).exits(1).says("no default StorageClass that can make a volume");
    assert_eq!(lab.list("deployments", HOME), Vec::<Value>::new());

    default_class("gp3", "ebs.csi.aws.com");
    upgrade(json!({})).exits(0);
    assert_eq!(claim(&lab)["spec"]["storageClassName"], "gp3");
}
