//! A pool that is kept to a plan. It is Friday, 07:00 UTC, and its NodePool has room for ten nodes.

use serde_json::json;

use super::{finds, passes, says};
use crate::doctor::Severity::{Error, Warning};
use crate::pool::autoscaler::Autoscaler;
use crate::pool::plan::Plan;
use crate::survey::Survey;
use crate::testing::from_json;

fn plan(survey: &mut Survey, otherwise: usize, window: &str, placeholders: usize) {
    let text =
        format!("time_zone = 'UTC'\nplaceholders = {otherwise}\n[[window]]\n{window}\nplaceholders = {placeholders}");
    survey.config.pool.plans = vec![Plan::parse(&text).unwrap()];
}

const WEEKDAYS: &str = "days = 'mon-fri'\nfrom = '08:30'\nto = '19:00'";

/// As `pool apply` leaves it.
fn shrink_to_one(survey: &mut Survey) {
    survey.formula(json!({"coresPerReplica": 48, "min": 1, "max": 1}));
    survey.deployment().spec.replicas = Some(1);
    survey.placeholders.as_mut().unwrap().pop();
}

#[test]
fn the_peak_must_fit_the_limit_with_a_node_to_spare() {
    says(&passes("pool-limit", |s| plan(s, 2, WEEKDAYS, 9)), "wants 9 placeholders from Fri 2026-12-25 at 08:30 UTC");
    says(&finds("pool-limit", Warning, |s| plan(s, 2, WEEKDAYS, 10)), r#""cpu":"528""#);
    let workshop = |date| format!("date = '{date}'\nfrom = '09:00'\nto = '12:00'");
    let too_large = finds("pool-limit", Error, |s| plan(s, 2, &workshop("2027-03-04"), 12));
    says(&too_large, "from Thu 2027-03-04 at 09:00 UTC, and the limit of NodePool spaces allows it 10 nodes");
    says(&too_large, r#""cpu":"624""#);
    passes("pool-limit", |s| plan(s, 2, &workshop("2026-11-04"), 12));
    passes("pool-limit", |s| {
        plan(s, 2, WEEKDAYS, 12);
        s.pool().spec.limits = Default::default();
    });
}

#[test]
fn a_budget_must_let_the_emptied_nodes_go() {
    let frozen = |schedule: &'static str, duration: &'static str| {
        move |s: &mut Survey| {
            plan(s, 2, WEEKDAYS, 4);
            s.pool().spec.disruption.budgets[1] =
                from_json(json!({"nodes": "0", "schedule": schedule, "duration": duration}));
        }
    };
    let all_night = finds("disruption-budgets", Warning, frozen("0 18 * * *", "12h"));
    says(&all_night, "on Fri 2026-12-25 at 19:00 UTC, but a budget of 0 nodes in NodePool spaces then keeps");
    says(&all_night, "billed for 10.9 h");
    says(&all_night, "/spec/disruption/budgets/1/reasons");
    // They have gone before this one begins, and this other ends soon after.
    passes("disruption-budgets", frozen("0 20 * * *", "10h"));
    passes("disruption-budgets", frozen("0 8 * * *", "11h30m"));
    let never = finds("disruption-budgets", Warning, |s| {
        plan(s, 2, WEEKDAYS, 4);
        s.pool().spec.disruption.consolidate_after = Some("Never".into());
    });
    says(&never, "consolidateAfter of NodePool spaces then keeps the emptied nodes billed for good");
}

#[test]
fn a_size_that_the_plan_set_is_no_fault() {
    finds("warm-nodes", Warning, shrink_to_one);
    let at_night = |s: &mut Survey| {
        plan(s, 1, WEEKDAYS, 4);
        shrink_to_one(s);
        s.add_stopped("ada", "us-west-2a", json!({}));
        s.add_stopped("bob", "us-west-2b", json!({}));
    };
    says(&passes("warm-nodes", at_night), "Its plan wants 1 now");
    says(&passes("warm-zones", at_night), "its plan keeps fewer");
    passes("autoscaler", |s| {
        plan(s, 2, WEEKDAYS, 4);
        s.formula(json!({"coresPerReplica": 4, "max": 2}));
    });
}

#[test]
fn an_empty_pool_is_fine_only_in_the_hours_that_its_plan_wants_it_so() {
    let emptied = |otherwise| {
        move |s: &mut Survey| {
            plan(s, otherwise, WEEKDAYS, 4);
            (s.deployment().spec.replicas, s.placeholders) = (Some(0), Ok(Vec::new()));
        }
    };
    says(&passes("warm-nodes", emptied(0)), "paused on purpose");
    says(&finds("warm-nodes", Error, emptied(2)), "pool apply");
}

#[test]
fn a_pool_gets_time_to_reach_a_size_that_the_plan_has_just_raised() {
    let raised_at = |from: &'static str| {
        move |s: &mut Survey| {
            plan(s, 2, &format!("days = 'fri'\nfrom = '{from}'\nto = '19:00'"), 4);
            s.deployment().spec.replicas = Some(4);
        }
    };
    says(&passes("warm-nodes", raised_at("06:55")), "still filling");
    finds("warm-nodes", Warning, raised_at("06:00"));
}

#[test]
fn no_fix_resizes_a_pool_behind_its_plan() {
    let found = finds("warm-zones", Warning, |s| {
        plan(s, 2, WEEKDAYS, 2);
        for (name, zone) in [("ada", "us-west-2a"), ("bob", "us-west-2b"), ("eve", "us-west-2c")] {
            s.add_stopped(name, zone, json!({}));
        }
    });
    says(&found, "That takes 3 placeholders in its plan");
    assert!(!found.contains("patch configmap") && !found.contains("kubectl scale"), "{found}");
}

#[test]
fn a_plan_must_name_a_pool_that_is_there() {
    let found = finds("warm-nodes", Error, |s| {
        plan(s, 2, WEEKDAYS, 4);
        s.config.pool.plans[0].pool = Some("warm/gone".parse().unwrap());
    });
    says(&found, "warm/gone");
}

#[test]
fn a_plan_needs_an_autoscaler_that_sizes_nothing_else() {
    let found = finds("autoscaler", Error, |s| {
        plan(s, 2, WEEKDAYS, 4);
        let mut deployment = s.scaler().autoscaler.deployment.clone();
        deployment.spec.template.spec.containers[0].command[2] = "--target=deployment/cpu,deployment/dns".into();
        s.scaler().autoscaler = Autoscaler::read(&deployment).unwrap();
    });
    says(&found, "deployment/dns");
}

#[test]
fn a_plan_must_be_for_placeholders_of_the_pools_size() {
    let promised_for = |placeholder: &'static str| {
        move |s: &mut Survey| {
            let promise = format!("[promise]\nshare = 0.95\nwithin = '60s'\nnode_hours_per_week = 200\n{placeholder}");
            s.config.pool.plans =
                vec![Plan::parse(&format!("time_zone = 'UTC'\nplaceholders = 2\n{promise}")).unwrap()];
        }
    };
    passes("warm-nodes", promised_for(""));
    passes("warm-nodes", promised_for("placeholder_cpu = 2.1"));
    says(&finds("warm-nodes", Warning, promised_for("placeholder_cpu = 24")), "of 24 CPUs, and these have 2 CPUs");
    finds("warm-nodes", Warning, promised_for("placeholder_cpu = 2\nplaceholder_gpu = 1"));
}
