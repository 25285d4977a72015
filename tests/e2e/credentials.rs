//! Exec plugins and AWS credential providers that fail, and a CloudWatch endpoint that is something else.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;

use lab::*;
use serde_json::json;

use crate::support::*;

const FAR: &str = "2100-01-01T00:00:00Z";
const PAST: &str = "2000-01-01T00:00:00Z";

#[test]
fn a_plugin_that_fails_or_is_refused_is_not_run_for_every_request_and_is_used_once_it_works() {
    let lab = Lab::shared();
    // Its token has expired and it fails; its token is refused and it fails; it gives only refused tokens.
    let cases = [("expired", PAST, "exit 1"), ("refused", FAR, "exit 1"), ("useless", FAR, ":")];
    let watchers = cases.map(|(name, expiry, when_broken)| {
        let status = json!({"token": "token", "expirationTimestamp": expiry});
        let version = "client.authentication.k8s.io/v1beta1";
        let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": status}).to_string();
        let script = format!("if [ -e broken ]; then date +%s >>{name}; {when_broken}; fi; echo \"$0\"");
        let exec = json!({"apiVersion": version, "command": "sh", "args": ["-c", script, credential]});
        let proxy = lab.proxy();
        proxy.accept_only(&["token"]);
        let watching = canary(&lab, &format!("watch -A --journal {name}.jsonl"))
            .env("KUBECONFIG", proxy.kubeconfig_with(json!({"exec": exec})))
            .start();
        lab.wait_until("the watches", || watching.stderr().contains("watching Spaces"));
        (proxy, watching)
    });

    fs::write(lab.scratch().join("broken"), "").unwrap();
    for (proxy, _) in &watchers {
        proxy.accept_only(&[]);
        proxy.drop_watches();
    }
    for (name, ..) in cases {
        let seconds = lab.wait_for("four runs of the plugin", || {
            let runs = fs::read_to_string(lab.scratch().join(name)).ok()?;
            Some(Vec::from_iter(runs.lines().map(|line| line.parse::<u64>().unwrap()))).filter(|runs| runs.len() >= 4)
        });
        // A least spacing, which a slow machine can only widen.
        assert!(seconds[3] - seconds[0] >= 2, "{name}: {seconds:?}");
    }

    fs::remove_file(lab.scratch().join("broken")).unwrap();
    watchers.iter().for_each(|(proxy, _)| proxy.accept_only(&["token"]));
    lab.wait_until("the watches again", || watchers.iter().all(|(proxy, _)| !proxy.open_watches().is_empty()));
}

fn with_profile(lab: &Lab, mut command: Command, settings: &str) -> Finished {
    let file = lab.scratch().join("aws-config");
    fs::write(&file, format!("[default]\n{settings}\n")).unwrap();
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").env("AWS_CONFIG_FILE", file).finish()
}

#[test]
fn a_provider_that_fails_costs_no_probe_and_a_later_run_sends_the_samples() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let failing = |command| with_profile(&lab, command, "credential_process = false");
    let heartbeat = || canary(&lab, "heartbeat --publish --cluster lab");
    let run = failing(probe(&lab, "--publish --cluster lab --scheduled"));
    let result = run.exits(3).says("credential provider failed").says("stay in the outbox").result();
    assert_has(&result, json!({"verdict": "healthy"}));
    failing(heartbeat()).exits(3).says("stay in the outbox");
    let doctor = failing(canary(&lab, &format!("doctor --json -n {NAMESPACE} --publish --cluster lab"))).exits(1);
    assert!(doctor.stdout.contains("credential provider failed"), "{}", doctor.stdout);
    assert!(lab.cloudwatch().calls().is_empty());

    heartbeat().finish().exits(0);
    assert_eq!(lab.cloudwatch().values("ProbeGood", &[("Cluster", "lab"), ("Probe", "coexist")]), [1.0]);

    let login = with_profile(&lab, heartbeat(), "login_session = arn:aws:iam::111122223333:user/alice");
    let said = login.exits(3).says("aws configure export-credentials").stderr;
    assert!(!said.contains("feature"), "{said}");
}

/// Answers every request with a web page, as a proxy does. Gives its URL.
fn web_server(status: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut request = BufReader::new(&client);
            let head = request.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let length =
                head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse::<usize>().ok());
            let mut body = vec![0; length.sum()];
            request.read_exact(&mut body).unwrap();
            let headers = "content-type: text/html\r\ncontent-length: 7\r\nconnection: close";
            client.write_all(format!("HTTP/1.1 {status} Page\r\n{headers}\r\n\r\n<html/>").as_bytes()).unwrap();
        }
    });
    url
}

#[test]
fn a_web_page_in_place_of_cloudwatch_is_named_with_its_status_even_if_that_is_200() {
    let lab = Lab::shared();
    for (command, status) in [("heartbeat --publish", 403), ("heartbeat --publish", 200), ("report --cloudwatch", 404)]
    {
        let url = web_server(status);
        let run = canary(&lab, &format!("{command} --cluster lab")).env("AWS_ENDPOINT_URL", &url).finish();
        run.exits(3).says(&format!("{url} answered HTTP {status}"));
    }
}
