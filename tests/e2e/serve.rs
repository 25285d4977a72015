//! `serve`, through one real tick of its schedule.

use std::io::{Read, Write};

use lab::*;
use serde_json::json;

use crate::support::*;

pub fn get(address: &str, route: &str) -> String {
    ask(std::net::TcpStream::connect(address).unwrap(), route)
}

pub fn ask(mut stream: std::net::TcpStream, route: &str) -> String {
    let mut reply = String::new();
    write!(stream, "GET {route} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[test]
fn probes_take_turns_show_over_http_and_a_sigterm_ends_one_cleanly() {
    let lab = Lab::shared();
    let every_minute = |name, path| format!("[[probe]]\nname = '{name}'\npath = '{path}'\nschedule = '* * * * *'\n");
    let head = format!(
        "cluster = 'lab'\nnamespace = '{NAMESPACE}'\n[space]\ntemplate = '{TEMPLATE}'\n[cloudwatch]\n[watch]\nall_namespaces = true\n"
    );
    write_config(&lab, &[head, every_minute("first", "coexist"), every_minute("second", "cold")].concat());
    lab.hold(Hold::Provision);
    let launched = jiff::Timestamp::now();
    let serving = canary(&lab, "serve --config canary.toml --listen 127.0.0.1:0 --json").start();
    let address = address_of(&lab, &serving);
    lab.wait_until("readiness", || get(&address, "/readyz").contains(" 200 "));
    assert!(!lab.cloudwatch().values("CanaryHeartbeat", &[("Cluster", "lab")]).is_empty());
    lab.start_space(Space::new("notebook"));
    lab.wait_within(std::time::Duration::from_secs(120), "the user's start and the first probe", || {
        (serving.stdout().lines().count() == 2).then_some(())
    });
    lab.wait_held(Hold::Provision);

    let metrics = get(&address, "/metrics");
    for line in [
        r#"spaces_canary_probe_latency_seconds_count{probe="first",path="coexist"} 1"#,
        r#"spaces_canary_probe_verdicts_total{probe="second",verdict="failed"} 0"#,
        r#"spaces_canary_user_verdicts_total{start="new",verdict="healthy"} 1"#,
    ] {
        assert!(metrics.contains(line), "no {line} in {metrics}");
    }
    assert!(!metrics.contains("notebook"));
    assert!(get(&address, "/healthz").contains(" 200 "));
    assert!(get(&address, "/").contains("first"));
    assert!(get(&address, "/?month=2020-02").contains("2020-02-01 00:00 to 2020-03-01 00:00"));
    assert!(get(&address, "/?month=%3Cb%3E").starts_with("HTTP/1.0 400"));

    serving.signal("TERM");
    let results = json_lines(&serving.wait().exits(0).stdout);
    assert_has(&results[2], json!({"probe": "second", "verdict": "inconclusive", "trigger": "scheduled"}));
    assert_has(&results[2]["schedule"], json!({"cron": "* * * * *", "time_zone": "UTC"}));
    assert_eq!(
        lab.cloudwatch()
            .values("ProbeVerdict", &[("Cluster", "lab"), ("Probe", "second"), ("Verdict", "inconclusive")]),
        [1.0]
    );
    let due = lab.cloudwatch().datums().into_iter().filter(|datum| datum.name == "ProbeDue");
    let due: Vec<_> = due.map(|datum| datum.at).collect();
    assert!(due.len() >= 2 && due.iter().all(|slot| *slot >= launched), "only its own slots: {due:?}");
    assert_nothing_left(&lab);
}
