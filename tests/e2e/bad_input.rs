//! Each mistake gets one clear message, and kubeconfigs work as laptops have them.

use lab::*;
use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_refused(run: Finished, code: i32, words: &str) {
    let run = run.exits(code).says(words);
    assert_eq!((run.stderr.matches("error:").count(), run.stdout.as_str()), (1, ""), "{}", run.stderr);
}

#[test]
fn bad_flags_and_a_missing_kubeconfig_need_no_cluster() {
    assert_refused(offline("run --deadline 30").finish(), 2, "give a unit");
    assert_refused(offline("run --memory 8GB").finish(), 2, "memory as 8Gi");
    assert_refused(offline("run --config /nonexistent.toml").finish(), 2, "cannot read the config file");
    assert_refused(offline("drill --spaces 101").finish(), 2, "at most 100");
    assert_refused(offline("explain --from /dev/null").finish(), 2, "line 1: the file is empty");
    assert_refused(offline("run").finish(), 3, "no kubeconfig found");
}

#[test]
fn what_the_cluster_lacks_or_refuses_is_named() {
    let lab = Lab::shared();
    let run = |args: &str| canary(&lab, &format!("run {args}"));
    assert_refused(run("-n absent --template jupyter-cpu").finish(), 2, "there is no namespace absent");
    assert_refused(run(&format!("-n {NAMESPACE} --template jupyter-cup")).finish(), 2, "Did you mean jupyter-cpu?");
    assert_refused(run("--context prod").finish(), 2, "no context `prod`");
    assert_refused(probe(&lab, "--path cold --cold-node-pool spaces").finish(), 2, "has no taint");

    let reader = lab.user(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]));
    let all_else =
        json!([{"apiGroups": ["coordination.k8s.io", "kueue.x-k8s.io"], "resources": ["*"], "verbs": ["*"]}]);
    lab.grant(&reader, "", all_else);
    let refused = probe(&lab, "").env("KUBECONFIG", &reader.kubeconfig).finish();
    assert_refused(refused, 3, "Grant `create` on workspaces.workspace.jupyter.org");

    let proxy = lab.proxy();
    let (kubeconfig, url) = (proxy.kubeconfig(), proxy.url());
    std::fs::copy(kubeconfig, lab.scratch().join("gone")).unwrap();
    drop(proxy);
    assert_refused(probe(&lab, "--kubeconfig gone").finish(), 3, &format!("cannot reach {url}"));
    assert!(lab.starts().is_empty());
}

#[test]
fn a_cluster_without_spaces_is_told_so() {
    let lab = Lab::start(Options { workspaces: false, kueue: None, karpenter: false, ..Options::default() });
    assert_refused(probe(&lab, "").finish(), 3, "the cluster has no Workspace CRD");
}

#[test]
fn several_files_an_exec_plugin_a_default_namespace_and_a_proxy_work_together() {
    use std::io::{BufRead, BufReader, Write, copy};
    use std::net::{TcpListener, TcpStream};
    use std::sync::mpsc;

    let lab = Lab::shared();
    let (listener, (tunnelled, tunnels)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let (proxy_url, server) =
        (format!("http://{}", listener.local_addr().unwrap()), lab.server().replace("https://", ""));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<String> =
                BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let _ = tunnelled.send(head);
            let mut upstream = TcpStream::connect(&server).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let (mut from, mut to) = (client.try_clone().unwrap(), upstream.try_clone().unwrap());
            std::thread::spawn(move || copy(&mut from, &mut to));
            std::thread::spawn(move || copy(&mut upstream, &mut client));
        }
    });
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": lab.token()}});
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "/bin/sh", "args": ["-c", "echo ran >>runs; echo \"$0\"", credential.to_string()]});
    let context = json!({"name": "eks", "context": {"cluster": "eks", "user": "eks", "namespace": NAMESPACE}});
    let cluster = json!({"name": "eks", "cluster": {"server": lab.server(), "certificate-authority": lab.ca_file(), "proxy-url": proxy_url}});
    for (file, content) in [
        ("a", json!({"current-context": "eks", "contexts": [context]})),
        ("b", json!({"clusters": [cluster], "users": [{"name": "eks", "user": {"exec": exec}}]})),
    ] {
        std::fs::write(lab.scratch().join(file), content.to_string()).unwrap();
    }
    let result = canary(&lab, "run --json")
        .env("KUBECONFIG", "a:absent:b")
        .env("TEMPLATE_FOR_TEST", TEMPLATE)
        .finish()
        .exits(0)
        .result();
    assert_eq!(result["space"]["namespace"], NAMESPACE);
    assert_eq!(std::fs::read_to_string(lab.scratch().join("runs")).unwrap(), "ran\n");
    assert!(tunnels.try_recv().unwrap()[0].starts_with("CONNECT"));
}

#[test]
fn linked_as_a_plugin_it_works_through_kubectl() {
    let lab = Lab::shared();
    std::os::unix::fs::symlink(BINARY, lab.scratch().join("kubectl-spaces_canary")).unwrap();
    let help =
        lab.kubectl().env("PATH", lab.scratch()).args(["spaces-canary", "run", "--help"]).finish().exits(0).stdout;
    assert!(help.contains("Usage: kubectl spaces-canary run"), "{help}");
    assert_eq!(offline("--version").finish().stdout, format!("spaces-canary {}\n", env!("CARGO_PKG_VERSION")));
    assert!(offline("completions bash").finish().exits(0).stdout.contains("--good-within"));
}

#[test]
fn a_misspelt_name_is_not_taken_for_an_empty_namespace_or_a_good_manifest() {
    let lab = Lab::shared();
    for command in ["cleanup --all", "watch"] {
        canary(&lab, &format!("{command} -n team-typo")).finish().exits(2).says("there is no namespace team-typo");
    }
    let rehearsed = probe(&lab, "--dry-run --queue typo --storage-class typo").finish();
    rehearsed.says("There is no LocalQueue typo").says("there is no StorageClass typo");
}

#[test]
fn a_broken_exec_plugin_is_named_and_its_output_is_not_shown() {
    let folder = tempfile::tempdir().unwrap();
    for (command, script, words) in [
        ("no-such-plugin", "", "cannot run `no-such-plugin`"),
        ("/bin/sh", "echo s3cret; exit 255", "the exec plugin failed (exit status: 255)"),
        ("/bin/sh", "echo s3cret", "is not an ExecCredential"),
    ] {
        let exec =
            json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": command, "args": ["-c", script]});
        let kubeconfig = json!({
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
            "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}],
            "users": [{"name": "a", "user": {"exec": exec}}],
        });
        let path = folder.path().join("kubeconfig");
        std::fs::write(&path, kubeconfig.to_string()).unwrap();
        let refusal = offline("cleanup").env("KUBECONFIG", path).finish().exits(3).says(words).stderr;
        assert!(!refusal.contains("s3cret"), "{refusal}");
    }
}
