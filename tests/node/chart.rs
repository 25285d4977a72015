//! The chart, with the image that `deploy/image/build.sh` makes.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use lab::{Lab, NAMESPACE, PLACEHOLDERS, PRIORITY_CLASS, Space, TEMPLATE, WARM_NAMESPACE, is_true};
use serde_json::{Value, json};

use crate::isolation::on_a_real_node;
use crate::support::*;

const HOME: &str = "spaces-canary";

/// Into a namespace that enforces Pod Security `restricted`.
fn install(lab: &Lab, values: Value) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    lab.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOME, "labels": labels}}));
    let mut required = lab.push_canary(Path::new(BINARY), env!("CARGO_PKG_VERSION"));
    let space = json!({"template": TEMPLATE, "priority_class": PRIORITY_CLASS});
    required["config"] = json!({"cluster": "lab", "namespace": NAMESPACE, "space": space});
    let mut helm = lab.helm();
    helm.args(["install", "canary", concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/helm/spaces-canary"), "-n", HOME]);
    for (file, values) in [("required.json", required), ("values.json", values)] {
        fs::write(lab.scratch().join(file), values.to_string()).unwrap();
        helm.args(["--values", file]);
    }
    helm.finish().exits(0);
}

fn kubectl(lab: &Lab, args: &str) -> Command {
    let mut kubectl = lab.kubectl();
    kubectl.args(["-n", HOME]).args(args.split_whitespace());
    kubectl
}

fn exec(lab: &Lab, args: &str) -> Finished {
    kubectl(lab, &format!("exec deployment/spaces-canary -- spaces-canary {args}")).finish()
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn log(lab: &Lab, pod: &Value) -> String {
    kubectl(lab, &format!("logs {}", name(pod))).finish().stdout
}

/// Starts a Job of the CronJob now, as its controller would in a slot, and returns its pod.
fn start_job(lab: &Lab, cron_job: &str) -> Value {
    let job = format!("{cron_job}-{}", fastrand::u32(..));
    kubectl(lab, &format!("create job {job} --from=cronjob/spaces-canary-{cron_job}")).finish().exits(0);
    lab.wait_for("the Job's pod", || lab.list_labelled("Pod", HOME, &format!("job-name={job}")).pop())
}

/// Waits for its container's end, and returns its termination message.
#[track_caller]
fn assert_exits(lab: &Lab, pod: &Value, code: i32) -> String {
    let end = lab.wait_for(&format!("{} to end", name(pod)), || {
        lab.get("Pod", HOME, name(pod))?.pointer("/status/containerStatuses/0/state/terminated").cloned()
    });
    assert_eq!(end["exitCode"], code, "{end:#}\n{}", log(lab, pod));
    end["message"].as_str().unwrap_or_default().into()
}

/// The kubelet sends it a SIGTERM. A finalizer keeps the pod, so that its exit code can be read.
#[track_caller]
fn assert_stops_with(lab: &Lab, pod: &Value, code: i32) {
    let patch = |key: &str| {
        let patch = json!({"metadata": {key: ["lab/keep"]}});
        kubectl(lab, &format!("patch pod {} --patch {patch}", name(pod))).finish().exits(0);
    };
    patch("finalizers");
    lab.delete("Pod", HOME, name(pod));
    assert_exits(lab, pod, code);
    patch("$deleteFromPrimitiveList/finalizers");
}

/// The Deployment's pod, once it sees users' Spaces.
fn watcher(lab: &Lab) -> Value {
    lab.wait_for("the Deployment's pod to watch", || {
        let pods = lab.list_labelled("Pod", HOME, "app.kubernetes.io/component=service");
        let is_up = |pod: &Value| is_true(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null();
        pods.into_iter().find(|pod| is_up(pod) && log(lab, pod).contains("watching Spaces"))
    })
}

fn time_a_user(lab: &Lab, watcher: &Value) {
    lab.start_space(Space::new("notebook"));
    let line = lab.wait_for("the user's result", || {
        let is_result = |line: &&str| line.contains("\"latency_ms\"") && line.contains("\"notebook\"");
        log(lab, watcher).lines().find(is_result).map(str::to_owned)
    });
    assert_has(&json_lines(&line)[0], json!({"path": "coexist", "verdict": "healthy"}));
}

/// While the service goes on writing.
fn assert_exports_what_it_reports(lab: &Lab) {
    let report = |run: &dyn Fn(&str) -> Finished, to: jiff::Timestamp| {
        let mut report = run(&format!("report --json --since 1h --to {to:.0}")).result();
        report["generated_at"].take();
        report
    };
    // A save between the two makes them differ, so they get several tries.
    let inside = lab.wait_for("the same report outside as inside", || {
        let to = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(10);
        let export = kubectl(lab, "exec deployment/spaces-canary -- spaces-canary export").output().unwrap();
        assert!(export.status.success(), "{}", String::from_utf8_lossy(&export.stderr));
        let inside = report(&|args| exec(lab, args), to);
        let file = lab.scratch().join("canary.tar.gz");
        fs::write(&file, export.stdout).unwrap();
        let outside = report(&|args| offline(args).arg("--journal").arg(&file).finish(), to);
        // This grows with the clock.
        let [inside, outside] = [inside, outside].map(|mut report| {
            report["cost"]["unwatched_hours"].take();
            report
        });
        eprintln!("inside:  {inside}\noutside: {outside}");
        (inside["cost"]["total_node_hours"].as_f64() > Some(0.0) && inside == outside).then_some(inside)
    });
    assert!(inside["cost"]["total_amount"].as_f64() > Some(0.0) && inside["teams"][0]["count"] == 1, "{inside:#}");
}

fn uninstall(lab: &Lab) {
    lab.helm().args(["uninstall", "canary", "-n", HOME, "--timeout", "2m"]).finish().exits(0);
    assert_nothing_left(lab);
}

#[test]
fn the_cron_jobs_probe_and_resize_and_the_uninstall_hooks_put_all_back() {
    on_a_real_node(|lab| {
        let config = json!({"keep_traces": "/var/lib/spaces-canary/traces"});
        let pool = json!({"plan": {"time_zone": "America/New_York", "placeholders": 2}});
        let probes = json!({"coexist": {"time_zone": "Europe/Berlin"}});
        install(lab, json!({"probes": probes, "config": config, "pool": pool, "watch": {"enabled": true}}));
        let replicas = || lab.get("Deployment", WARM_NAMESPACE, PLACEHOLDERS).unwrap()["spec"]["replicas"].take();
        time_a_user(lab, &watcher(lab));

        let job = start_job(lab, "probe-coexist");
        assert!(assert_exits(lab, &job, 0).contains("healthy"));
        let printed = log(lab, &job);
        assert!(printed.contains(r#""path":"coexist""#) && !printed.contains("\"WARN\""), "{printed}");
        assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", "lab"), ("Probe", "coexist")]), [1.0]);
        assert_exits(lab, &start_job(lab, "heartbeat"), 0);

        lab.run_in_spaces("sleep 600");
        let job = start_job(lab, "probe-coexist");
        lab.wait_until("its probe", || !probes_in(lab).is_empty());
        assert_stops_with(lab, &job, 3);
        assert_nothing_left(lab);

        assert_exits(lab, &start_job(lab, "pool"), 0);
        assert_eq!(replicas(), 2);
        let killed = probe(lab, "").start();
        lab.wait_until("a probe to leave behind", || !probes_in(lab).is_empty());
        drop(killed);
        expire_lease(lab);
        uninstall(lab);
        assert_eq!(replicas(), 1);
        let requests = lab.requests().into_iter().filter(|request| request.user.contains(":spaces-canary:"));
        let refused = Vec::from_iter(requests.filter(|request| request.code == 403).map(|request| request.uri));
        assert_eq!(refused, Vec::<String>::new());
    });
}

#[test]
fn the_service_runs_confined_answers_an_exec_and_keeps_its_journal_over_a_sigterm() {
    on_a_real_node(|lab| {
        kubectl(lab, "label node real-node node.kubernetes.io/instance-type=ml.m5.12xlarge").finish().exits(0);
        let config = json!({"report": {"time_zone": "Asia/Tokyo"}, "prices": {"ml.m5.12xlarge": {"on-demand": 2.5}}});
        let probes = json!({"coexist": {"schedule": "0 0 29 2 *"}});
        let (watch, expose) = (json!({"enabled": true}), ["page", "metrics"]);
        install(lab, json!({"mode": "service", "watch": watch, "config": config, "probes": probes, "expose": expose}));
        let pod = watcher(lab);
        time_a_user(lab, &pod);

        let (ip, port) = (&pod["status"]["podIP"], &pod["spec"]["containers"][0]["ports"][0]["containerPort"]);
        for route in ["/healthz", "/readyz", "/metrics", "/"] {
            let mut stream = TcpStream::connect(format!("{}:{port}", ip.as_str().unwrap())).unwrap();
            let mut reply = String::new();
            write!(stream, "GET {route} HTTP/1.0\r\n\r\n").and_then(|()| stream.read_to_string(&mut reply)).unwrap();
            assert!(reply.starts_with("HTTP/1.0 200"), "{route}: {reply}");
        }
        assert!(exec(lab, &format!("explain notebook -n {NAMESPACE}")).exits(0).stdout.contains("notebook"));
        assert_has(&exec(lab, "doctor --json").exits(0).result()["checks"][0], json!({"id": "access", "status": "ok"}));
        assert_exports_what_it_reports(lab);
        for place in ["/tmp/journal.jsonl", "/home/nonroot/journal.jsonl"] {
            exec(lab, &format!("run --journal {place}")).exits(2).says("Read-only file system");
        }

        let id = pod["status"]["containerStatuses"][0]["containerID"].as_str().unwrap().replace("containerd://", "");
        let cgroup = |file: &str| fs::read_to_string(format!("/sys/fs/cgroup/memory/k8s.io/{id}/{file}")).unwrap();
        assert_eq!(cgroup("memory.limit_in_bytes").trim(), (512 << 20).to_string());
        assert!(cgroup("memory.oom_control").contains("oom_kill 0"));
        let process = fs::read_to_string(format!("/proc/{}/status", cgroup("cgroup.procs").trim())).unwrap();
        for line in ["Uid:\t65532\t", "Gid:\t65532\t", "CapEff:\t0000000000000000", "Seccomp:\t2", "\t1\nNSpgid"] {
            assert!(process.contains(line), "no `{line}` in:\n{process}");
        }

        // The first process of a container gets no signal that it has not asked for.
        assert_stops_with(lab, &pod, 0);
        assert_ne!(name(&watcher(lab)), name(&pod));
        let claim = lab.get("PersistentVolumeClaim", HOME, "spaces-canary").unwrap();
        let volume = lab.get("PersistentVolume", "", claim["spec"]["volumeName"].as_str().unwrap()).unwrap();
        let journal = Path::new(volume["spec"]["local"]["path"].as_str().unwrap()).join("spaces-canary/journal.jsonl");
        let results = json_lines(&fs::read_to_string(journal).unwrap());
        assert_eq!(results.iter().filter(|result| result["space"]["name"] == "notebook").count(), 1);
        uninstall(lab);
    });
}
