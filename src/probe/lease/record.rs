//! What the Lease's fields say. Every release reads the holder's own duration, so short and long holders take turns.

use std::time::Duration;

use canary_core::gates::ledger::Ledger;
use canary_core::objects::labels;
use canary_core::startup::{Cause, Code};
use canary_core::text::span;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::NAME;

const DURATION_SECONDS: i32 = 60;

/// Who holds it, and until when.
pub fn holder(lease: &Lease, now: Timestamp) -> Option<(&str, Timestamp)> {
    let spec = lease.spec.as_ref()?;
    let renewed = spec.renew_time.as_ref().or(spec.acquire_time.as_ref())?.0;
    let until = renewed.checked_add(SignedDuration::from_secs(spec.lease_duration_seconds?.into())).ok()?;
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty() && until > now).map(|holder| (holder, until))
}

/// True even if it has run out, as long as nobody else has taken it.
pub fn names(lease: &Lease, holder: &str) -> bool {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()) == Some(holder)
}

pub fn probe_running(lease: &Lease, namespace: &str, now: Timestamp, waited: Duration) -> Option<Cause> {
    let (holder, until) = holder(lease, now)?;
    let retry = match waited.is_zero() {
        true => "Try again when it is done, or give --wait 5m".into(),
        false => format!("This run waited {} for its turn. Try again, or give a longer --wait", span(waited)),
    };
    Some(Cause::new(
        Code::ProbeRunning,
        format!("{holder} holds the Lease, until {} unless it is renewed.", until.strftime("%H:%M:%S UTC")),
        format!("{retry}. If that process is dead, wait, or run `kubectl delete lease {NAME} -n {namespace}`."),
    ))
}

pub fn acquire(lease: &mut Lease, holder: &str, now: Timestamp) {
    lease.metadata.name = Some(NAME.into());
    lease.metadata.labels.get_or_insert_default().insert(labels::MANAGED_BY.into(), labels::CANARY.into());
    lease.spec = Some(LeaseSpec {
        holder_identity: Some(holder.into()),
        acquire_time: Some(MicroTime(now)),
        ..Default::default()
    });
    renew(lease, now);
}

pub fn renew(lease: &mut Lease, now: Timestamp) {
    let spec = lease.spec.get_or_insert_default();
    spec.renew_time = Some(MicroTime(now));
    spec.lease_duration_seconds = Some(DURATION_SECONDS);
}

pub fn ledger(lease: &Lease, now: Timestamp) -> Ledger {
    lease.metadata.annotations.as_ref().map(|annotations| Ledger::read(annotations, now)).unwrap_or_default()
}

pub fn set_ledger(lease: &mut Lease, ledger: &Ledger) {
    ledger.write(lease.metadata.annotations.get_or_insert_default());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixture;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_lease_runs_out_a_minute_after_its_last_renewal() {
        let mut lease = Lease::default();
        acquire(&mut lease, "dead", at(900));
        renew(&mut lease, at(1_000));
        assert_eq!(holder(&lease, at(1_059)), Some(("dead", at(1_060))));
        assert_eq!(holder(&lease, at(1_060)), None);
    }

    #[test]
    fn a_lease_that_is_never_renewed_opens_whole_and_keeps_its_own_duration() {
        let text = std::fs::read_to_string(fixture("formats/lease-1.json")).unwrap();
        let stored: Lease = serde_json::from_str(&text).unwrap();
        let now = "2026-12-25T09:05:00Z".parse().unwrap();
        let until = "2026-12-25T09:22:00Z".parse().unwrap();
        assert_eq!(holder(&stored, now), Some(("canary-cold-k3x9ab (process 7 on laptop)", until)));
        let mut written = stored.clone();
        set_ledger(&mut written, &ledger(&stored, now));
        assert_eq!(written, stored);
    }
}
