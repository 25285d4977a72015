//! Kills between writes, lost replies, and turns with probes.

use std::process::Command;

use lab::*;
use serde_json::json;

use super::{RECORD, SETTINGS, always, data, pool, replicas, two_by_the_autoscalers_rule, writes};
use crate::support::*;

/// Kills it when it has made every write before this one.
fn kill_at(lab: &Lab, mut command: Command, method: &str, path: &str) {
    let proxy = lab.proxy();
    proxy.hang(method, path);
    let running = command.env("KUBECONFIG", proxy.kubeconfig()).start();
    lab.wait_until(path, || proxy.seen().iter().any(|request| request.starts_with(method) && request.contains(path)));
    running.signal("KILL");
    assert_eq!(running.wait().code, None);
    // Spares us the minute in which its Lease runs out.
    lab.patch("Lease", "default", "spaces-canary", json!({"spec": {"leaseDurationSeconds": 1}}));
}

#[test]
fn a_kill_before_any_write_is_healed_and_the_first_settings_are_never_lost() {
    let lab = Lab::shared();
    for (has_autoscaler, objects) in [(false, &[RECORD, "/scale"][..]), (true, &[RECORD, SETTINGS, "/scale"])] {
        if has_autoscaler {
            lab.install_autoscaler(json!({"coresPerReplica": 48, "min": 2, "max": 2}));
        }
        let first = (2, data(&lab, SETTINGS), None);
        for &object in objects {
            kill_at(&lab, pool(&lab, "apply --yes", &always(0)), "PATCH", object);
            pool(&lab, "apply --yes", &always(0)).finish().exits(0);
            assert_eq!(replicas(&lab), 0, "{object}");

            kill_at(&lab, canary(&lab, "pool release"), if object == RECORD { "DELETE" } else { "PATCH" }, object);
            canary(&lab, "pool release").finish().exits(0);
            assert_eq!((replicas(&lab), data(&lab, SETTINGS), data(&lab, RECORD)), first, "{object}");
        }
    }
}

#[test]
fn a_lost_reply_or_a_conflict_is_got_over_in_the_same_run() {
    let lab = Lab::shared();
    lab.install_autoscaler(two_by_the_autoscalers_rule());
    let (proxy, settings) = (lab.proxy(), data(&lab, SETTINGS));
    proxy.lose_next_reply("PATCH", RECORD);
    proxy.answer_next(1, "PATCH", SETTINGS, 409);
    pool(&lab, "apply --yes", &always(1)).env("KUBECONFIG", proxy.kubeconfig()).finish().exits(0);
    assert_eq!(replicas(&lab), 1);
    canary(&lab, "pool release").finish().exits(0);
    assert_eq!(data(&lab, SETTINGS), settings);
}

#[test]
fn it_waits_for_a_running_probe() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.hold(Hold::Readiness);
    let probing = probe(&lab, "--good-within 2m").start();
    lab.wait_held(Hold::Readiness);
    lab.mark_audit();

    write_config(&lab, "[safety]\nlease_wait = '0s'");
    pool(&lab, "apply --yes --config canary.toml", &always(0)).finish().exits(4).says("holds the Lease");
    let applying = pool(&lab, "apply --yes", &always(0)).start();
    lab.wait_until("it to wait", || applying.stderr().contains("waiting for our turn"));
    assert_eq!(writes(&lab), Vec::<String>::new());

    lab.release(Hold::Readiness);
    assert_has(&probing.wait().exits(0).result(), json!({"path": "coexist"}));
    applying.wait().exits(0);
    assert_eq!(replicas(&lab), 0);
}

#[test]
fn a_probe_that_keeps_the_lease_does_not_keep_the_pool_from_being_given_back() {
    let lab = Lab::shared();
    pool(&lab, "apply --yes", &always(3)).finish().exits(0);
    lab.hold(Hold::Readiness);
    let probing = probe(&lab, "--good-within 2m").start();
    lab.wait_until("the probe", || !probes_in(&lab).is_empty());
    write_config(&lab, "[safety]\nlease_wait = '0s'");
    canary(&lab, "pool release --config canary.toml").finish().exits(0).says("given back all the same");
    assert_eq!(replicas(&lab), 2);
    lab.release(Hold::Readiness);
    probing.wait().exits(0);
}
