//! `doctor` on a pool that is kept to a plan.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use lab::{Lab, NODE_POOL};
use serde_json::json;

use super::doctor;
use crate::support::{Launch, canary};

#[test]
fn the_fixes_make_room_for_a_plans_peak_and_let_its_emptied_nodes_go() {
    let lab = Lab::shared();
    let day = (Timestamp::now() + SignedDuration::from_hours(48)).strftime("%F");
    let workshop = format!("[[window]]\ndate = '{day}'\nfrom = '09:00'\nto = '19:00'\nplaceholders = 12");
    fs::write(lab.scratch().join("plan.toml"), format!("time_zone = 'UTC'\nplaceholders = 2\n{workshop}")).unwrap();
    let nightly = json!([{"nodes": "0", "schedule": "0 18 * * *", "duration": "12h"}]);
    lab.patch("NodePool", "", NODE_POOL, json!({"spec": {"disruption": {"budgets": nightly}}}));
    doctor(&lab, &[]).apply_fix(&lab, "node-expiry");
    assert_eq!(doctor(&lab, &[]).0["status"], "ok");

    let found = doctor(&lab, &["--plan", "plan.toml"]);
    found.expect("pool-limit", "error", "wants 12 placeholders");
    found.expect("disruption-budgets", "warning", "keeps the emptied nodes billed for 10.9 h");
    found.apply_fix(&lab, "pool-limit");
    found.apply_fix(&lab, "disruption-budgets");
    let mended = doctor(&lab, &["--plan", "plan.toml"]);
    assert_eq!(mended.0["status"], "ok", "{:#}", mended.0);
}

#[test]
fn no_check_complains_of_a_size_that_was_applied_even_without_the_plan() {
    let lab = Lab::shared();
    lab.install_autoscaler(lab::guide_autoscaler());
    doctor(&lab, &[]).apply_fix(&lab, "autoscaler");
    doctor(&lab, &[]).apply_fix(&lab, "disruption-budgets");
    doctor(&lab, &[]).apply_fix(&lab, "node-expiry");
    for size in [1, 0] {
        fs::write(lab.scratch().join("plan.toml"), format!("time_zone = 'UTC'\nplaceholders = {size}")).unwrap();
        canary(&lab, "pool apply --yes --plan plan.toml").finish().exits(0);
        lab.wait_for_warm_pool();
        for args in [&["--plan", "plan.toml", "--path", "coexist,preempt"][..], &[]] {
            let found = doctor(&lab, args);
            assert_eq!([found.ids("error"), found.ids("warning")].concat(), [""; 0], "{:#}", found.0);
            found.expect("autoscaler", "ok", "A plan sizes");
        }
    }
}
