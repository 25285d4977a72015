//! Each kubeconfig is given to the lab's kubectl and to the canary, and the audit log says who arrived.

use std::fs;
use std::process::Command;

use lab::*;
use serde_json::json;

use crate::support::*;

const PLAIN: &str = "\
current-context: a
contexts:
- {name: a, context: {cluster: a, user: a}}
clusters:
- {name: a, cluster: {server: 'https://$HOST', certificate-authority: $CA}}
users:
- {name: a, user: {token: $TOKEN}}
";

/// Prints a credential for its argument, unless a variable is set that the kubeconfig should have emptied.
const PLUGIN: &str = r#"#!/bin/sh
[ -z "$EMPTIED" ] || exit 1
echo '{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": "'$1'"}}'
"#;
const EXEC: &str = "apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin, args: [$TOKEN]";

#[derive(Clone, Copy)]
enum Expect {
    /// Both arrive as the owner of `$TOKEN`. `$OTHER` is somebody else's.
    Both,
    /// Both refuse, and we say this.
    Neither(&'static str),
    /// No tool writes such a file. kubectl takes it, and we say this.
    OnlyKubectl(&'static str),
}
use Expect::*;

fn with(old: &str, new: &str) -> String {
    assert!(PLAIN.contains(old), "{old}");
    PLAIN.replace(old, new)
}

fn user(fields: &str) -> String {
    with("token: $TOKEN", fields)
}

fn exec(more: &str) -> String {
    format!("exec: {{{EXEC}, env: [{{name: EMPTIED, value: {more}}}]}}")
}

/// Each row's files are listed in KUBECONFIG in their order.
fn rows() -> Vec<(&'static str, Vec<String>, Expect)> {
    let plain = || PLAIN.to_owned();
    let other_user = "users: [{name: a, user: {token: $OTHER}}]";
    vec![
        ("an empty current-context, then one", vec!["current-context: ''".into(), plain()], Both),
        ("an empty file, then one", vec![String::new(), plain()], Both),
        ("the first file's user wins", vec![plain(), other_user.into()], Both),
        ("the first file's user wins whole", vec![user(&exec("''")), other_user.into()], Both),
        ("only the first document counts", vec![format!("{PLAIN}---\n{other_user}")], Both),
        ("a byte order mark", vec![format!("\u{feff}{PLAIN}")], Both),
        ("a token file ends in a newline", vec![user("tokenFile: token")], Both),
        ("a token file beats a token", vec![user("tokenFile: token, token: $OTHER")], Both),
        ("an empty token beside exec", vec![user(&format!("token: '', {}", exec("''")))], Both),
        ("a token beats exec", vec![user(&format!("token: $TOKEN, {}", exec("breaks-it")))], Both),
        ("null lists", vec!["{clusters: null, contexts: null, users: null, preferences: {}}".into(), plain()], Both),
        (
            "an unused context is empty",
            vec![with("contexts:", "contexts:\n- {name: b, context: {cluster: '', user: ''}}")],
            Both,
        ),
        (
            "an unused user has null fields",
            vec![format!(
                "{PLAIN}- {{name: b, user: {{auth-provider: {{name: gcp, config: null}}, exec: {{command: b, args: null, env: null, apiVersion: v, interactiveMode: Never}}}}}}"
            )],
            Both,
        ),
        ("a duplicate key", vec![user("token: $OTHER, token: $TOKEN")], OnlyKubectl("duplicate")),
        (
            "wrapped base64",
            vec![with("certificate-authority: $CA", "certificate-authority-data: \"$WRAPPED\"")],
            OnlyKubectl("base64"),
        ),
        ("no scheme is plain HTTP", vec![with("https://", "")], Neither("HTTP")),
        ("no such user", vec![with("user: a}", "user: b}")], Neither("names the user `b`, and there is no such user")),
        ("a token with a line break", vec![user("token: \"$TOKEN\\nx\"")], Neither("has a line break")),
        ("a token that is no text", vec![format!("{PLAIN}- {{name: b, user: {{token: [1]}}}}")], Neither("line 8")),
    ]
}

/// The user whose requests the server saw from a command that succeeded, or else its stderr.
fn arrives_as(lab: &Lab, command: &mut Command, agent: &str, files: &str) -> Result<String, String> {
    lab.mark_audit();
    let run = command.env("KUBECONFIG", files).env("EMPTIED", "inherited").finish();
    if run.code != Some(0) {
        return Err(run.stderr);
    }
    let request = || lab.requests().into_iter().find(|request| request.user_agent.starts_with(agent));
    Ok(lab.wait_for("the audit log to show the request", request).user)
}

#[test]
fn we_and_kubectl_arrive_as_the_same_user_or_both_refuse() {
    use std::os::unix::fs::PermissionsExt;

    let lab = Lab::shared();
    let other = lab.user(json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]));
    // Not the working folder, so that relative paths must be taken from the kubeconfig's.
    let folder = lab.scratch().join("kube");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("token"), lab.token() + "\n").unwrap();
    fs::write(folder.join("plugin"), PLUGIN).unwrap();
    fs::set_permissions(folder.join("plugin"), fs::Permissions::from_mode(0o755)).unwrap();
    let labs_own: serde_json::Value = serde_json::from_slice(&fs::read(lab.kubeconfig()).unwrap()).unwrap();
    let (head, tail) = labs_own["clusters"][0]["cluster"]["certificate-authority-data"].as_str().unwrap().split_at(64);
    let fill = |text: &str| {
        text.replace("$HOST", &lab.server().replace("https://", ""))
            .replace("$CA", lab.ca_file().to_str().unwrap())
            .replace("$WRAPPED", &format!("{head}\\n{tail}\\n"))
            .replace("$TOKEN", &lab.token())
            .replace("$OTHER", &other.token)
    };

    let mut wrong = Vec::new();
    for (row, texts, expect) in rows() {
        let write = |(index, text): (usize, &String)| {
            fs::write(folder.join(index.to_string()), fill(text)).unwrap();
            format!("kube/{index}")
        };
        let files = Vec::from_iter(texts.iter().enumerate().map(write)).join(":");
        // Given a server, kubectl never falls back to localhost:8080.
        let server = if texts.concat().contains("https://") { lab.server() } else { fill("$HOST") };
        let list = ["--server", &server, "get", "--raw", "/api/v1/namespaces"];
        let theirs = arrives_as(&lab, lab.kubectl().args(list), "kubectl", &files);
        let ours = arrives_as(&lab, &mut canary(&lab, "cleanup --dry-run"), "spaces-canary", &files);
        let is_right = match (expect, &theirs, &ours) {
            (Both, Ok(theirs), Ok(ours)) => theirs == CANARY_USER && ours == CANARY_USER,
            (Neither(words), Err(_), Err(ours)) => ours.starts_with("error: ") && ours.contains(words),
            (OnlyKubectl(words), Ok(_), Err(ours)) => ours.contains(words) && !ours.contains(&lab.token()),
            _ => false,
        };
        wrong.extend((!is_right).then(|| format!("{row}: kubectl {theirs:?}, we {ours:?}")));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_misspelt_key_is_blamed_on_the_kubeconfig_and_not_on_the_cluster() {
    let lab = Lab::shared();
    let plain = PLAIN.replace("https://$HOST", &lab.server()).replace("$CA", lab.ca_file().to_str().unwrap());
    let typos = [
        ("token:", "tokn:", "got no credentials"),
        ("certificate-authority:", "certificate-autority:", "Check the kubeconfig's certificate-authority"),
    ];
    for (key, typo, words) in typos {
        fs::write(lab.scratch().join("typo"), plain.replace(key, typo).replace("$TOKEN", &lab.token())).unwrap();
        canary(&lab, "cleanup --kubeconfig typo").finish().exits(3).says(words);
    }
}

/// kubectl would try localhost:8080 for some of these, so it is left out.
#[test]
fn a_kubeconfig_that_leads_nowhere_is_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    let long = format!("https://127.0.0.1:1/{}", "a".repeat(65_500));
    let servers = ["", "/api", "https://", "https://:1", "ftp://127.0.0.1:1", "https://127.0.0.1:99999", "a b", &long];
    let bad_servers = servers.map(|server| (with("https://$HOST", server), "`server` is not a URL"));
    let others = [
        (
            with("current-context: a\ncontexts:", "contexts:\n- {name: b, context: {cluster: a}}"),
            "Give --context one of: b, a",
        ),
        (with("cluster: a,", "cluster: b,"), "names the cluster `b`"),
        ("- a".into(), "cannot use the kubeconfig"),
    ];
    for (text, words) in bad_servers.into_iter().chain(others) {
        let file = folder.path().join("config");
        fs::write(&file, text).unwrap();
        offline("cleanup").env("KUBECONFIG", file).finish().exits(2).says(words);
    }
}
