//! Each story breaks one thing in a healthy cluster, and expects that finding and no other.

mod canary;
mod forecast;
mod node_pools;
mod plans;
mod real_pod;
mod teams;
mod unusable;
mod users_spaces;
mod warm_pool;
mod world;

use serde_json::json;
use world::healthy;

use super::{Diagnosis, Severity};
use crate::seen::Unread;
use crate::survey::Survey;

/// Returns the message and the fix.
#[track_caller]
fn finds(id: &str, status: Severity, breakage: impl FnOnce(&mut Survey)) -> String {
    let mut survey = healthy();
    breakage(&mut survey);
    let checks = Diagnosis::of(&survey).checks;
    let found: Vec<_> = checks.iter().filter(|check| check.status >= Severity::Warning).collect();
    assert_eq!(found.iter().map(|check| (check.id, check.status)).collect::<Vec<_>>(), [(id, status)], "{found:#?}");
    let fix = json!(found[0])["fix"].as_str().expect("every finding has a fix").to_owned();
    format!("{}\n{fix}", found[0].message)
}

/// Returns what the check says.
#[track_caller]
fn passes(id: &str, change: impl FnOnce(&mut Survey)) -> String {
    let mut survey = healthy();
    change(&mut survey);
    let checks = Diagnosis::of(&survey).checks;
    assert!(checks.iter().all(|check| check.status < Severity::Warning), "{checks:#?}");
    let check = checks.into_iter().find(|check| check.id == id).unwrap();
    assert_eq!(check.status, Severity::Ok, "{}", check.message);
    check.message
}

#[track_caller]
fn says(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected `{expected}` in:\n{text}");
}

#[test]
fn a_healthy_cluster_passes_every_check() {
    let diagnosis = Diagnosis::of(&healthy());
    assert_eq!(diagnosis.status, Severity::Ok, "{:#?}", diagnosis.checks);
    assert_eq!(diagnosis.checks.len(), 34);
    assert!(diagnosis.checks.iter().all(|check| !check.message.is_empty() && json!(check)["fix"].is_null()));
}

#[test]
fn what_may_not_be_read_is_unknown_and_never_ok() {
    fn no<T>() -> Result<T, Unread> {
        Err(Unread("forbidden".into()))
    }
    let unknown = |hide: fn(&mut Survey)| {
        let mut survey = healthy();
        hide(&mut survey);
        let checks = Diagnosis::of(&survey).checks;
        assert!(checks.iter().all(|check| check.status <= Severity::Unknown), "{checks:#?}");
        checks
            .iter()
            .filter(|check| check.status == Severity::Unknown)
            .map(|check| check.id)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(unknown(|s| s.access = no()), "access");
    assert_eq!(unknown(|s| s.leftovers = no()), "leftovers");
    assert_eq!(unknown(|s| s.storage_classes = no()), "volume-reclaim");
    assert_eq!(unknown(|s| s.namespaces = no()), "placeholder-namespace");
    assert_eq!(unknown(|s| s.priority_classes = no()), "placeholder-priority");
    assert_eq!(unknown(|s| s.spaces = no()), "volume-ownership warm-zones image-prewarm");
    assert_eq!(unknown(|s| s.volume_zones = no()), "warm-zones");
    assert_eq!(unknown(|s| s.scalers = no()), "autoscaler");
    assert_eq!(unknown(|s| *s.scaler_access() = no()), "autoscaler");
    assert_eq!(unknown(|s| s.kueue.cluster_queues = no()), "local-queue probe-queue topology flavor");
    assert_eq!(unknown(|s| s.loads = no()), "placeholder-size spot-exposure probe-cost");
    assert_eq!(
        unknown(|s| s.node_pools = no()),
        "consolidation pool-limit instance-fallback disruption-budgets node-expiry cold-pool spot-exposure probe-cost"
    );
    assert_eq!(
        unknown(|s| s.nodes = no()),
        "placeholder-size placeholder-placement flavor warm-nodes warm-zones image-prewarm autoscaler spot-exposure probe-cost"
    );
}

#[test]
fn a_clusters_words_cannot_drive_the_terminal_or_add_a_command() {
    let found =
        finds("image-prewarm", Severity::Warning, |s| s.space().image = Some("x\x1b[2J\n'; rm -rf $HOME #".into()));
    assert!(!found.contains('\x1b'));
    let [_, fix] = found.lines().collect::<Vec<_>>()[..] else { panic!("{found}") };
    assert_eq!(shlex::split(fix).unwrap().len(), 8, "{fix}");
}
