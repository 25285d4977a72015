//! `--open`: from Available to the IDE's first page, by the link and the sign-in.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;

use lab::*;
use serde_json::{Value, json};

use crate::support::*;

fn lab() -> Lab {
    let lab = Lab::shared();
    without_volumes(&lab);
    fs::copy(lab.ca_file(), lab.scratch().join("ca.pem")).unwrap();
    lab
}

/// A probe that opens its page, and logs and keeps all that it can.
fn open(lab: &Lab, web: &WebUi, args: &str) -> Finished {
    let kept = "--verbose --trace trace.jsonl --termination-log last-words --state-namespace default";
    let run = probe(lab, &format!("--open --open-ca ca.pem {kept} {args}")).finish();
    assert_keeps_secrets(lab, web, &run);
    run
}

fn text_under(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    paths.map(|path| if path.is_dir() { text_under(&path) } else { read(&path) }).collect()
}

#[track_caller]
fn assert_keeps_secrets(lab: &Lab, web: &WebUi, run: &Finished) {
    let in_cluster = json!(lab.list("ConfigMap", "default")).to_string();
    let all = [run.stdout.clone(), run.stderr.clone(), text_under(lab.scratch()), in_cluster].concat();
    assert!(web.secrets().iter().all(|secret| !all.contains(secret)) && !all.contains("token="), "{all}");
}

/// The probe fails for that, and so does its trace.
#[track_caller]
fn assert_cannot_open(lab: &Lab, run: Finished, words: &str) {
    let result = run.exits(1).result();
    assert_has(&result, json!({"verdict": "failed", "good": false, "ending": "available", "open_ms": null}));
    assert_eq!(causes(&result), ["cannot-open"]);
    assert!(result["causes"][0]["message"].as_str().unwrap().contains(words), "{result:#}");
    assert_eq!(canary(lab, "explain --json --from trace.jsonl").finish().exits(0).result(), result);
    assert_nothing_left(lab);
}

#[test]
fn a_probe_goes_on_to_the_first_page_only_if_asked_and_publishes_that_time() {
    let lab = lab();
    let web = lab.web_ui();
    assert_has(&probe(&lab, "").finish().exits(0).result(), json!({"open_ms": null}));
    assert_eq!(web.secrets().len(), 0);

    let result = open(&lab, &web, "--publish --cluster lab").exits(0).result();
    assert_has(&result, json!({"verdict": "healthy", "good": true}));
    assert!(result["open_ms"].as_f64() > result["latency_ms"].as_f64(), "{result:#}");
    assert_eq!(canary(&lab, "explain --json --from trace.jsonl").finish().exits(0).result(), result);
    assert_eq!(lab.cloudwatch().datums().iter().filter(|datum| datum.name == "SpaceOpenLatency").count(), 1);

    let resumed = open(&lab, &web, "--resume").exits(0).result();
    assert!(resumed["resumed"] == true && resumed["open_ms"].is_number(), "{resumed:#}");
}

#[test]
fn a_refused_link_fails_at_once() {
    let lab = lab();
    assert_cannot_open(&lab, probe(&lab, "--open --trace trace.jsonl --deadline 1h").finish(), "does not serve");
    let web = lab.web_ui();
    web.fault(Some(WebFault::LinkRefused));
    assert_cannot_open(&lab, open(&lab, &web, "--deadline 1h"), "web browser access is not enabled");
}

#[test]
fn a_bad_token_fails_at_the_sign_in() {
    let lab = lab();
    let web = lab.web_ui();
    web.fault(Some(WebFault::BadToken));
    assert_cannot_open(&lab, open(&lab, &web, "--deadline 1h"), "Step sign-in: 127.0.0.1 answered HTTP 401");
}

#[test]
fn a_502_is_tried_again_until_it_clears_or_the_deadline_comes() {
    let lab = lab();
    let web = lab.web_ui();
    web.fault(Some(WebFault::BadGateway));
    let running = probe(&lab, "--open --open-ca ca.pem").start();
    lab.wait_until("a second try", || web.pages_asked_for() > 1);
    web.fault(None);
    assert!(running.wait().exits(0).result()["open_ms"].is_number());

    web.fault(Some(WebFault::BadGateway));
    assert_cannot_open(&lab, open(&lab, &web, "--deadline 15s"), "Step IDE: 127.0.0.1 answered HTTP 502");
}

#[test]
fn a_redirect_to_another_host_is_not_followed() {
    let lab = lab();
    let web = lab.web_ui();
    web.fault(Some(WebFault::RedirectElsewhere));
    assert_cannot_open(&lab, open(&lab, &web, "--deadline 1h"), "redirected to https://localhost:");
    assert_eq!(web.requests_elsewhere(), 0);
}

#[test]
fn a_certificate_that_is_not_trusted_gets_no_token() {
    let lab = lab();
    let web = lab.web_ui();
    let run = probe(&lab, "--open --deadline 1h --trace trace.jsonl").finish();
    assert_cannot_open(&lab, run, "Step TLS");
    assert_eq!(web.secrets().len(), 1, "a session was opened");

    let starts = lab.starts().len();
    probe(&lab, "--open --open-ca trace.jsonl").finish().exits(2).says("holds no certificate");
    assert_eq!(lab.starts().len(), starts);
}

#[test]
fn no_token_or_cookie_reaches_a_log_a_result_a_trace_or_an_error() {
    let lab = lab();
    let web = lab.web_ui();
    lab.start_space(Space::new("notebook"));
    for fault in [None, Some(WebFault::BadToken), Some(WebFault::BadGateway), Some(WebFault::RedirectElsewhere)] {
        web.fault(fault);
        let handed_out = web.secrets().len();
        let deadline = if fault == Some(WebFault::BadGateway) { "15s" } else { "1h" };
        let args = format!("--deadline {deadline} --log-format json --keep-traces traces --publish --cluster lab");
        open(&lab, &web, &args).exits(fault.is_some().into());
        let mut explain = canary(&lab, &format!("explain notebook -n {NAMESPACE} --open --open-ca ca.pem --verbose"));
        assert_keeps_secrets(&lab, &web, &explain.env("RUST_LOG", "trace").finish().exits(0));
        assert!(web.secrets().len() >= handed_out + 2);
    }
}

#[test]
fn explain_says_whether_a_running_spaces_page_opens() {
    let lab = lab();
    let web = lab.web_ui();
    let explain = |name: &str, args: &str| {
        canary(&lab, &format!("explain {name} -n {NAMESPACE} --open --open-ca ca.pem {args}")).finish().exits(0)
    };
    let outcome = |name| explain(name, "--json").result()["page"]["outcome"].take();
    lab.start_space(Space::new("notebook"));
    lab.start_space(Space::new("private").spec(json!({"accessType": "OwnerOnly"})));
    assert_eq!([outcome("notebook"), outcome("private")], ["opened", "not-tried"]);
    assert!(explain("private", "").stdout.contains("not tried: this account may not open the Space"));

    web.fault(Some(WebFault::BadToken));
    assert_eq!(outcome("notebook"), "failed");
    let shown = explain("notebook", "").stdout;
    assert!(shown.contains("Available, but its page does not open. Step sign-in"), "{shown}");
    assert!(shown.contains("degraded: Available"), "{shown}");
}

#[test]
fn an_account_without_the_right_measures_nothing_and_doctor_names_the_right() {
    let lab = lab();
    let _web = lab.web_ui();
    let groups = ["", "apps", "workspace.jupyter.org", "kueue.x-k8s.io", "karpenter.sh"];
    let more = ["coordination.k8s.io", "scheduling.k8s.io", "storage.k8s.io"];
    let user =
        lab.user(json!([{"apiGroups": ([&groups[..], &more[..]].concat()), "resources": ["*"], "verbs": ["*"]}]));
    let result = probe(&lab, "--open").env("KUBECONFIG", &user.kubeconfig).finish().exits(3).result();
    assert_has(&result, json!({"verdict": "inconclusive", "good": null, "open_ms": null}));
    assert!(result["page"]["why"].as_str().unwrap().contains("Grant `create` on workspaceconnections"), "{result:#}");

    let mut doctor = canary(&lab, &format!("doctor --json -n {NAMESPACE} --template {TEMPLATE} --open"));
    let diagnosis: Value = serde_json::from_str(&doctor.env("KUBECONFIG", &user.kubeconfig).finish().stdout).unwrap();
    let message = |id| {
        let check = diagnosis["checks"].as_array().unwrap().iter().find(|check| check["id"] == id).unwrap();
        check["message"].as_str().unwrap().to_owned()
    };
    assert!(message("access").contains("May not create workspaceconnections"), "{diagnosis:#}");
    assert!(message("open").contains("bearerAuthURLTemplate"), "{diagnosis:#}");
}

#[test]
fn the_labs_route_forwards_to_a_real_server() {
    let lab = lab();
    let web = lab.web_ui();
    let ide = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = ide.local_addr().unwrap();
    web.forward(move |_| Some(address));
    let serving = std::thread::spawn(move || {
        let (mut stream, _) = ide.accept().unwrap();
        let head: Vec<_> =
            BufReader::new(&stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
        stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok").unwrap();
        head
    });
    open(&lab, &web, "").exits(0);
    assert_eq!(serving.join().unwrap()[0], "GET / HTTP/1.1");
}
