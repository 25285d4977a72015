//! What a probe costs the API server, by its audit log.

use std::time::{Duration, Instant};

use lab::*;
use serde_json::json;

use crate::support::*;

const MOST_REQUESTS: usize = 65;
const RENEW_EVERY_SECONDS: u64 = 20;

#[track_caller]
fn assert_a_slow_start_is_cheap(path: &str) {
    let lab = Lab::shared();
    // Long enough that polling would show, during the start and while the pool refills.
    lab.delays(|delays| {
        delays.readiness = Duration::from_secs(10);
        delays.register = Duration::from_secs(15);
    });
    let began = Instant::now();
    let result = probe(&lab, &format!("--path {path} --scheduled")).finish().exits(0).result();
    assert_has(&result, json!({"path": path}));
    let requests = lab.requests_by(CANARY_USER);
    let lines: Vec<_> = requests.iter().map(|request| format!("{} {}", request.verb, request.uri)).collect();
    let renewals = lab::Request::count_renewals(&requests);
    assert!(renewals as u64 <= began.elapsed().as_secs() / RENEW_EVERY_SECONDS, "{renewals} renewals: {lines:#?}");
    let others = lines.len() - renewals;
    assert!(others <= MOST_REQUESTS, "{others} requests, and {renewals} renewals: {lines:#?}");
}

#[test]
fn a_coexist_probe_makes_few_however_long_the_start() {
    assert_a_slow_start_is_cheap("coexist");
}

#[test]
fn a_preempt_probe_makes_few_however_long_the_start() {
    assert_a_slow_start_is_cheap("preempt");
}
