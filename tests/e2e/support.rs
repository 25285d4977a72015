//! Runs the built binary as a user would, and reads what it printed.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use lab::{Lab, NAMESPACE, PRIORITY_CLASS, TEMPLATE, TEMPLATE_NAMESPACE};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_spaces-canary");
pub const PROBE_SELECTOR: &str = "app.kubernetes.io/managed-by=spaces-canary";

/// Only a hung process gets near this.
const PATIENCE: Duration = Duration::from_secs(150);

/// The binary in the lab's environment. `args` are split on spaces.
pub fn canary(lab: &Lab, args: &str) -> Command {
    let mut command = lab.command(BINARY);
    command.args(args.split_whitespace());
    command
}

/// `run --json` for the lab's usual Space.
pub fn probe(lab: &Lab, args: &str) -> Command {
    canary(lab, &format!("run --json -n {NAMESPACE} --template {TEMPLATE} --priority-class {PRIORITY_CLASS} {args}"))
}

/// The binary with no cluster, no home and no AWS.
pub fn offline(args: &str) -> Command {
    let mut command = Command::new(BINARY);
    command
        .env_clear()
        .env("HOME", "/nonexistent")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .args(args.split_whitespace());
    command
}

/// Writes a config into the lab's scratch folder, where commands find it as `--config canary.toml`.
pub fn write_config(lab: &Lab, toml: &str) {
    fs::write(lab.scratch().join("canary.toml"), toml).unwrap();
}

pub fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Merges these fields into the spec of the lab's template.
pub fn patch_template(lab: &Lab, spec: Value) {
    lab.patch("WorkspaceTemplate", TEMPLATE_NAMESPACE, TEMPLATE, json!({"spec": spec}));
}

/// Saves the second that the scheduler takes to see a volume bound.
pub fn without_volumes(lab: &Lab) {
    patch_template(lab, json!({"primaryStorage": null}));
}

/// Probes then go through the team's own queue.
pub fn without_preemption(lab: &Lab) {
    for team in [NAMESPACE, lab::OTHER_NAMESPACE] {
        lab.patch("ClusterQueue", "", &format!("{team}-clusterqueue"), json!({"spec": {"preemption": null}}));
    }
}

pub fn probes_in(lab: &Lab) -> Vec<Value> {
    lab.list_labelled("Workspace", "", PROBE_SELECTOR)
}

/// No probe's Workspace, pod, volume claim or queue is there, right now.
#[track_caller]
pub fn assert_nothing_left(lab: &Lab) {
    let all = ["Workspace", "Pod", "PersistentVolumeClaim"].into_iter().flat_map(|kind| lab.list(kind, NAMESPACE));
    let names = all.map(|object| object["metadata"]["name"].as_str().unwrap().to_owned());
    assert_eq!(names.filter(|name| name.contains("canary-")).collect::<Vec<_>>(), Vec::<String>::new());
    let queues = ["ClusterQueue", "LocalQueue"].map(|kind| lab.list_labelled(kind, "", PROBE_SELECTOR));
    assert_eq!(queues.concat(), Vec::<Value>::new());
}

/// As the minute after its holder was killed would.
pub fn expire_lease(lab: &Lab) {
    lab.patch("Lease", "default", "spaces-canary", json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}));
}

/// That gate alone skips the probe, and nothing is created.
#[track_caller]
pub fn assert_held(lab: &Lab, args: &str, gate: &str) {
    let starts = lab.starts().len();
    let result = probe(lab, args).finish().exits(4).result();
    assert_has(&result, json!({"verdict": "skipped", "good": null}));
    assert_eq!((causes(&result), lab.starts().len()), (vec![gate], starts));
}

/// The codes of a result's causes, in order.
pub fn causes(result: &Value) -> Vec<&str> {
    result["causes"].as_array().unwrap().iter().map(|cause| cause["code"].as_str().unwrap()).collect()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

/// The whole lines of a journal in the lab's scratch folder. None if it is not there yet.
pub fn journal(lab: &Lab, file: &str) -> Vec<Value> {
    let text = fs::read_to_string(lab.scratch().join(file)).unwrap_or_default();
    json_lines(&text[..text.rfind('\n').unwrap_or(0)])
}

/// Starts `watch` or `serve`, and waits until it watches users' Spaces.
pub fn start_watching(lab: &Lab, command: &mut Command) -> Running {
    let running = command.start();
    lab.wait_until("the watches", || running.stderr().contains("watching Spaces"));
    running
}

/// Waits for the first result that it prints for that Space.
#[track_caller]
pub fn result_for(lab: &Lab, running: &Running, name: &str) -> Value {
    lab.wait_for(&format!("a result for {name}"), || {
        json_lines(&running.stdout()).into_iter().find(|result| result["space"]["name"] == name)
    })
}

pub trait Launch {
    /// Starts it. It is killed if the test ends first.
    fn start(&mut self) -> Running;

    /// Runs it to its end.
    fn finish(&mut self) -> Finished {
        self.start().wait()
    }
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        let folder = tempfile::tempdir().unwrap();
        let file = |name| File::create(folder.path().join(name)).unwrap();
        let child = self.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap();
        Running { child, folder }
    }
}

pub struct Running {
    child: Child,
    folder: TempDir,
}

impl Running {
    /// The whole lines printed so far.
    pub fn stdout(&self) -> String {
        let text = fs::read_to_string(self.folder.path().join("stdout")).unwrap();
        text[..text.rfind('\n').map_or(0, |end| end + 1)].to_owned()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(self.folder.path().join("stderr")).unwrap()
    }

    /// `name` is as for `kill`: `INT`, `TERM`, `KILL`.
    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.child.id())]).status().unwrap().success()
        );
    }

    pub fn wait(self) -> Finished {
        self.wait_up_to(PATIENCE)
    }

    pub fn wait_up_to(mut self, patience: Duration) -> Finished {
        let began = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait().unwrap() {
                return Finished { code: status.code(), stdout: self.stdout(), stderr: self.stderr() };
            }
            assert!(began.elapsed() < patience, "still running:\n{}\n{}", self.stdout(), self.stderr());
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("stdout:\n{}\nstderr:\n{}", self.stdout(), self.stderr());
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Checks stderr.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no `{words}` in:\n{}", self.stderr);
        self
    }

    /// The one JSON line on stdout.
    #[track_caller]
    pub fn result(&self) -> Value {
        let mut lines = json_lines(&self.stdout);
        assert_eq!(lines.len(), 1, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        lines.remove(0)
    }
}

/// Checks the keys that `expected` has, and shows the whole result if one differs.
#[track_caller]
pub fn assert_has(result: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&result[key], value, "`{key}` of {result:#}");
    }
}
