//! How a probe is told from a user's Space. We delete only what carries both the label and an expiry.

use super::Meta;
use jiff::Timestamp;
use serde_json::{Value, json};

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const CANARY: &str = "spaces-canary";
/// Shared by the Workspaces of one probe or drill.
pub const RUN: &str = "spaces-canary/run";
pub const EXPIRES_AT: &str = "spaces-canary/expires-at";

/// On our queue: where the Lease is whose holder looks after it.
pub const LEASE_NAMESPACE: &str = "spaces-canary/lease-namespace";

/// The metadata of an object that a run makes.
pub fn marked(name: &str, run: &str, expires_at: Timestamp) -> Value {
    json!({
        "name": name,
        "labels": {MANAGED_BY: CANARY, RUN: run},
        "annotations": {EXPIRES_AT: expires_at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()},
    })
}

/// Selects every probe.
pub fn selector() -> String {
    format!("{MANAGED_BY}={CANARY}")
}

pub fn run_selector(run: &str) -> String {
    format!("{},{RUN}={run}", selector())
}

/// When this probe may be swept; `None` if the object is not a probe.
pub fn expiry(meta: &Meta) -> Option<Timestamp> {
    meta.annotations.expires_at.as_ref().filter(|_| meta.label(MANAGED_BY) == Some(CANARY))?.parse().ok()
}

/// Whether a Workspace is named as ours are: `canary-`, the probe, and the run's six characters. It proves nothing, so
/// it is for counting what carries no marks, and never for deleting.
pub fn is_probe_name(name: &str) -> bool {
    let run = name.strip_prefix("canary-").and_then(|rest| rest.rsplit_once('-')).map(|(_, run)| run);
    run.is_some_and(|run| run.len() == 6 && run.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// The same for the volume claim that the operator makes for it.
pub fn is_probe_claim_name(claim: &str) -> bool {
    claim.strip_prefix("workspace-").and_then(|rest| rest.strip_suffix("-pvc")).is_some_and(is_probe_name)
}

/// How a drill names its work on the Lease. A probe gives its Workspace's name.
pub fn drill_work(run: &str) -> String {
    format!("drill {run}")
}

/// Whether the Lease's holder is the run that made this Workspace.
pub fn is_work_of(holder: &str, workspace: &str) -> bool {
    let work = holder.split_once(" (").map_or(holder, |(work, _)| work);
    let drill = workspace.strip_prefix("canary-drill-").and_then(|rest| rest.rsplit_once('-'));
    work == workspace || drill.is_some_and(|(_, run)| work == drill_work(run))
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::from_json;

    #[test]
    fn a_holder_answers_for_its_own_workspaces_only() {
        let names = ["canary-cpu-aaaaaa", "canary-cpu-bbbbbb", "canary-drill-1-aaaaaa", "canary-drill-2-bbbbbb"];
        let owned = |work: &str| names.map(|name| is_work_of(&format!("{work} (process 1 on a)"), name));
        assert_eq!(owned("canary-cpu-aaaaaa"), [true, false, false, false]);
        assert_eq!(owned(&drill_work("aaaaaa")), [false, false, true, false]);
    }

    #[test]
    fn one_mark_alone_does_not_make_a_probe() {
        let is_probe = |manager, expires| {
            expiry(&from_json(json!({"labels": {MANAGED_BY: manager}, "annotations": {EXPIRES_AT: expires}}))).is_some()
        };
        assert!(is_probe(CANARY, json!("2026-12-25T09:00:00Z")));
        assert!(!is_probe(CANARY, json!(null)));
        assert!(!is_probe(CANARY, json!("soon")));
        assert!(!is_probe("helm", json!("2026-12-25T09:00:00Z")));
    }
}
