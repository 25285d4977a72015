//! Installs the chart in the lab, and plays the kubelet for its pods. `tests/node/` runs them in real containers.

mod alarms;
mod chart;
mod config_keys;
mod exposure;
mod health;
mod image;
mod persistence;
mod pool;
mod prometheus;
mod prometheus_rules;
mod workflows;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lab::Lab;
use serde_json::{Value, json};

use crate::support::{BINARY, Finished, Launch};

pub const HOME: &str = "spaces-canary";
pub const ACCOUNT: &str = "system:serviceaccount:spaces-canary:spaces-canary";
pub const CLUSTER: &str = "lab";

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// `helm VERB` with the values that every install needs, and `values` over them.
pub fn helm(lab: &Lab, verb: &str, namespace: &str, values: &Value) -> Finished {
    helm_command(lab, verb, namespace, values).finish()
}

pub fn helm_command(lab: &Lab, verb: &str, namespace: &str, values: &Value) -> Command {
    let space = json!({"template": lab::TEMPLATE, "priority_class": lab::PRIORITY_CLASS});
    let required = json!({"image": {"repository": "registry.invalid/canary"}, "config": {"cluster": CLUSTER, "namespace": lab::NAMESPACE, "space": space}});
    let mut helm = lab.helm();
    helm.args([verb, "canary", "--namespace", namespace]).arg(repository("deploy/helm/spaces-canary"));
    for (file, values) in [("required.json", &required), ("values.json", values)] {
        fs::write(lab.scratch().join(file), values.to_string()).unwrap();
        helm.args(["--values", file]);
    }
    helm
}

/// The chart's objects of one kind.
pub fn rendered(lab: &Lab, values: Value, kind: &str) -> Vec<Value> {
    let yaml = helm(lab, "template", HOME, &values).exits(0).stdout;
    let objects = yaml.split("\n---\n").map(|document| serde_saphyr::from_str::<Value>(document).unwrap());
    objects.filter(|object| object["kind"] == kind).collect()
}

/// Installs into a namespace that enforces Pod Security `restricted`, and warns of pod templates that would not pass.
pub fn install(lab: &Lab, values: Value) {
    let labels =
        json!({"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"});
    lab.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME, "labels": labels}}));
    let warnings = helm(lab, "install", HOME, &values).exits(0).stderr;
    assert!(!warnings.contains("PodSecurity") && !warnings.contains("unknown field"), "{warnings}");
}

/// The requests of `user` that RBAC turned down.
pub fn refusals(lab: &Lab, user: &str) -> Vec<String> {
    let requests = lab.requests_by(user);
    assert!(!requests.is_empty(), "{user} made no request");
    requests
        .iter()
        .filter(|request| request.code == 403)
        .map(|request| format!("{} {}", request.verb, request.uri))
        .collect()
}

/// A pod that the API server admitted, with a folder for its file system.
pub struct Pod<'a> {
    lab: &'a Lab,
    pub object: Value,
    root: PathBuf,
}

impl<'a> Pod<'a> {
    pub fn labelled(lab: &'a Lab, selector: &str) -> Self {
        let object =
            lab.wait_for(&format!("a pod with {selector}"), || lab.list_labelled("pods", HOME, selector).pop());
        Self { root: lab.scratch().join(text(&object["metadata"]["name"])), lab, object }
    }

    /// Starts a Job of the CronJob now, as its controller would in a slot.
    pub fn of_cron_job(lab: &'a Lab, name: &str) -> Self {
        let job = format!("{name}-{}", fastrand::u32(..));
        let from = format!("--from=cronjob/spaces-canary-{name}");
        lab.kubectl().args(["--namespace", HOME, "create", "job", &job, &from]).finish().exits(0);
        Self::labelled(lab, &format!("job-name={job}"))
    }

    pub fn container(&self) -> &Value {
        &self.object["spec"]["containers"][0]
    }

    /// The binary with the pod's arguments, variables, files and token. Only paths and the listening address are moved.
    pub fn command(&self) -> Command {
        let mut command = self.command_with("");
        command.args(items(&self.container()["args"]).iter().map(|arg| self.outside(text(arg))));
        command
    }

    /// The same with other arguments, as `kubectl exec` would run it.
    pub fn command_with(&self, args: &str) -> Command {
        self.mount();
        let account = self.lab.service_account(HOME, text(&self.object["spec"]["serviceAccountName"]));
        let mut command = self.lab.command(BINARY);
        command.env("KUBECONFIG", account.kubeconfig).env_remove("HOME").env_remove("XDG_STATE_HOME");
        command.args(args.split_whitespace());
        command.envs(
            items(&self.container()["env"])
                .iter()
                .map(|variable| (text(&variable["name"]), self.outside(text(&variable["value"])))),
        );
        command
    }

    pub fn termination_message(&self) -> String {
        fs::read_to_string(self.outside(text(&self.container()["terminationMessagePath"]))).unwrap()
    }

    /// Reports the pod's end, for the Job controller to act on.
    pub fn end(&self, phase: &str) {
        let (name, status) = (text(&self.object["metadata"]["name"]), json!({"status": {"phase": phase}}).to_string());
        self.lab.wait_until("the kubelet to finish writing its status", || {
            self.lab.get("pods", HOME, name).is_some_and(|pod| lab::is_true(&pod, "Ready"))
        });
        let patch =
            ["--namespace", HOME, "patch", "pod", name, "--subresource=status", "--type=merge", "--patch", &status];
        self.lab.kubectl().args(patch).finish().exits(0);
    }

    fn outside(&self, word: &str) -> String {
        match word.strip_prefix('/') {
            Some(path) => {
                let mut mounts = items(&self.container()["volumeMounts"]).iter().map(|mount| &mount["mountPath"]);
                let exists = word == self.container()["terminationMessagePath"]
                    || mounts.any(|mount| word.starts_with(text(mount)));
                assert!(exists, "{word} is on no volume of the pod");
                self.root.join(path).display().to_string()
            }
            None if word.starts_with("0.0.0.0:") => "127.0.0.1:0".into(),
            None => word.into(),
        }
    }

    fn mount(&self) {
        let message = PathBuf::from(self.outside(text(&self.container()["terminationMessagePath"])));
        fs::create_dir_all(message.parent().unwrap()).unwrap();
        fs::write(message, "").unwrap();
        for mount in items(&self.container()["volumeMounts"]) {
            let folder = PathBuf::from(self.outside(text(&mount["mountPath"])));
            let volume =
                items(&self.object["spec"]["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            if let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str().filter(|_| !folder.exists()) {
                let disk = self.lab.scratch().join("claims").join(claim);
                fs::create_dir_all(&disk).unwrap();
                fs::create_dir_all(folder.parent().unwrap()).unwrap();
                std::os::unix::fs::symlink(disk, &folder).unwrap();
            }
            fs::create_dir_all(&folder).unwrap();
            if let Some(name) = volume["configMap"]["name"].as_str() {
                for (file, content) in self.lab.get("configmaps", HOME, name).unwrap()["data"].as_object().unwrap() {
                    fs::write(folder.join(file), text(content)).unwrap();
                }
            }
        }
    }
}
