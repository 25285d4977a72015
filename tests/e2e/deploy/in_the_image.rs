//! The binary as its pod runs it: first process of a read-only root that holds only what the image holds.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lab::{Lab, NAMESPACE, PLACEHOLDERS, Space, WARM_NAMESPACE};
use serde_json::{Value, json};

use super::{ACCOUNT, CLUSTER, HOME, Pod, install, items, refusals, repository, text};
use crate::serve::get;
use crate::support::{BINARY, Launch, address_of, assert_has, assert_nothing_left, result_for};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// One of the Dockerfile's instructions, without its name.
fn instruction(name: &str) -> String {
    let dockerfile = fs::read_to_string(repository("deploy/Dockerfile")).unwrap();
    dockerfile.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

/// The binary's libraries with their loader. Another test holds them to those of the base image.
fn libraries() -> Vec<String> {
    let listing = Command::new("ldd").arg(BINARY).finish().exits(0).stdout;
    listing.split_whitespace().filter(|word| word.starts_with('/')).map(Into::into).collect()
}

impl Pod<'_> {
    /// The container's own process, which listens on loopback.
    fn in_the_image(&self) -> Command {
        let args = items(&self.container()["args"]).iter().map(text);
        self.exec(&Vec::from_iter(args.map(|arg| if arg.starts_with("0.0.0.0:") { "127.0.0.1:0" } else { arg })))
    }

    /// The image's program with other arguments, as `kubectl exec` would run it.
    fn exec(&self, args: &[&str]) -> Command {
        let [program]: [String; 1] = serde_json::from_str(&instruction("ENTRYPOINT")).unwrap();
        let user = &self.object["spec"]["securityContext"];
        assert_eq!(instruction("USER"), format!("{}:{}", user["runAsUser"], user["runAsGroup"]));

        // The shell only opens the file in which bubblewrap names its child.
        let mut command = self.lab.command("/bin/sh");
        command.args(["-c", r#"exec "$@" 3>"$0""#]).arg(self.info_file()).arg(lab::bubblewrap().unwrap());
        command.args("--info-fd 3 --unshare-user --unshare-pid --as-pid-1 --die-with-parent --cap-drop ALL".split(' '));
        command.args(["--uid", &user["runAsUser"].to_string(), "--gid", &user["runAsGroup"].to_string()]);
        command.args("--proc /proc --dev /dev --dir /tmp --dir /home/nonroot --chdir /home/nonroot".split(' '));
        command.args(["--ro-bind", BINARY, &program]);
        for path in libraries().iter().map(String::as_str).chain([CERTIFICATES, "/usr/share/zoneinfo"]) {
            command.args(["--ro-bind", path, path]);
        }
        self.add_volumes(&mut command);
        command.args(["--remount-ro", "/", "--clearenv"]);
        for (name, value) in self.environment() {
            command.args(["--setenv", &name, &value]);
        }
        command.arg(program).args(args);
        command
    }

    fn add_volumes(&self, command: &mut Command) {
        self.mount();
        let account = self.lab.service_account(HOME, text(&self.object["spec"]["serviceAccountName"]));
        let files = PathBuf::from(self.outside(SERVICE_ACCOUNT));
        fs::write(files.join("token"), account.token).unwrap();
        fs::write(files.join("namespace"), HOME).unwrap();
        fs::copy(self.lab.ca_file(), files.join("ca.crt")).unwrap();
        for mount in items(&self.container()["volumeMounts"]) {
            let (path, bind) =
                (text(&mount["mountPath"]), if mount["readOnly"] == true { "--ro-bind" } else { "--bind" });
            command.args([bind, &self.outside(path), path]);
        }
        let message = text(&self.container()["terminationMessagePath"]);
        command.args(["--bind", &self.outside(message), message]);
    }

    /// That of the image, the kubelet and the chart. The lab's CloudWatch and its dummy keys stand in for a role.
    fn environment(&self) -> Vec<(String, String)> {
        let server = self.lab.server();
        let (host, port) = server.trim_start_matches("https://").split_once(':').unwrap();
        let given = [
            ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
            ("SSL_CERT_FILE", CERTIFICATES),
            ("HOME", "/home/nonroot"),
            ("HOSTNAME", text(&self.object["metadata"]["name"])),
            ("KUBERNETES_SERVICE_HOST", host),
            ("KUBERNETES_SERVICE_PORT", port),
        ];
        let of_chart = items(&self.container()["env"]).iter().map(|set| (text(&set["name"]), text(&set["value"])));
        let all = given.into_iter().chain(of_chart).map(|(name, value)| (name.into(), value.into()));
        all.chain(self.lab.cloudwatch().env()).collect()
    }

    fn info_file(&self) -> PathBuf {
        self.root.with_extension("json")
    }

    /// Of the process that was last started in it.
    fn process_id(&self) -> String {
        serde_json::from_slice::<Value>(&fs::read(self.info_file()).unwrap()).unwrap()["child-pid"].to_string()
    }
}

#[test]
fn each_cron_job_and_the_uninstall_hooks_run_in_the_image() {
    let lab = Lab::shared();
    let config = json!({"keep_traces": "/var/lib/spaces-canary/traces"});
    let pool = json!({"plan": {"time_zone": "America/New_York", "placeholders": 1}});
    install(&lab, json!({"probes": {"coexist": {"time_zone": "Europe/Berlin"}}, "config": config, "pool": pool}));
    let replicas = || lab.get("Deployment", WARM_NAMESPACE, PLACEHOLDERS).unwrap()["spec"]["replicas"].take();

    let probe = Pod::of_cron_job(&lab, "probe-coexist");
    let finished = probe.in_the_image().finish().exits(0);
    assert_has(&finished.result(), json!({"path": "coexist", "verdict": "healthy"}));
    assert!(!finished.stderr.contains("\"WARN\""), "{}", finished.stderr);
    assert!(probe.termination_message().contains("healthy"), "{}", probe.termination_message());
    assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", CLUSTER), ("Probe", "coexist")]), [1.0]);
    Pod::of_cron_job(&lab, "heartbeat").in_the_image().finish().exits(0);
    Pod::of_cron_job(&lab, "pool").in_the_image().finish().exits(0);
    assert_eq!(replicas(), 1);
    assert_eq!(refusals(&lab, ACCOUNT), Vec::<String>::new());
    for place in ["/tmp/journal.jsonl", "/home/nonroot/journal.jsonl"] {
        probe.exec(&["run", "--journal", place]).finish().exits(2).says("Read-only file system");
    }

    let helm = lab.helm().args(["uninstall", "canary", "--namespace", HOME, "--timeout", "2m"]).start();
    for component in ["release", "uninstall"] {
        let hook = Pod::labelled(&lab, &format!("app.kubernetes.io/component={component}"));
        hook.in_the_image().finish().exits(0);
        hook.end("Succeeded");
    }
    helm.wait().exits(0);
    assert_eq!(replicas(), 2);
    assert_nothing_left(&lab);
}

#[test]
fn the_service_times_a_user_answers_an_exec_and_stops_on_a_sigterm_in_the_image() {
    let lab = Lab::shared();
    let config = json!({"report": {"time_zone": "Asia/Tokyo"}});
    install(&lab, json!({"mode": "service", "watch": {"enabled": true}, "config": config}));
    let pod = Pod::labelled(&lab, "app.kubernetes.io/component=service");
    let serving = pod.in_the_image().start();
    lab.wait_until("the watches", || serving.stderr().contains("watching Spaces"));
    let address = address_of(&lab, &serving);
    let process = pod.process_id();

    lab.start_space(Space::new("notebook"));
    assert_has(&result_for(&lab, &serving, "notebook"), json!({"verdict": "healthy"}));
    for route in ["/healthz", "/readyz", "/metrics", "/"] {
        assert!(get(&address, route).starts_with("HTTP/1.0 200"), "{route}");
    }
    let explained = pod.exec(&["explain", "notebook", "-n", NAMESPACE]).finish().exits(0).stdout;
    assert!(explained.contains("notebook"), "{explained}");
    let diagnosis = pod.exec(&["doctor", "--json"]).finish().exits(0).result();
    assert_has(&diagnosis["checks"][0], json!({"id": "access", "status": "ok"}));

    // The first process of a container gets no signal that it has not asked for.
    Command::new("sh").args(["-c", &format!("kill -TERM {process}")]).finish().exits(0);
    serving.wait().exits(0);
}
