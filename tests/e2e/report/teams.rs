//! Real users by team, from the binary's own results and metrics.

use jiff::{SignedDuration, Timestamp};
use lab::{CloudWatch, Datum, Lab, NAMESPACE, Space};
use serde_json::{Value, json};

use super::cloudwatch::{pick, report};
use super::{Desk, json_of};
use crate::serve::get;
use crate::support::{self, Launch, address_of, canary, write_config};

#[test]
fn a_teams_slow_starts_miss_its_objective_in_both_sources_and_no_route_names_its_space() {
    let lab = Lab::shared();
    let watch = format!("[watch]\nnamespaces = ['{NAMESPACE}']\nobjective = 0.9\ngood_within = '1ms'");
    let probe = format!("[[probe]]\nname = 'theirs'\npath = 'coexist'\nnamespace = '{NAMESPACE}'");
    write_config(&lab, &format!("cluster = 'lab'\n[cloudwatch]\n{watch}\n{probe}"));
    support::probe(&lab, "--config canary.toml --scheduled").finish().exits(0);
    let serving = canary(&lab, "serve --config canary.toml --listen 127.0.0.1:0").start();
    let address = address_of(&lab, &serving);
    lab.wait_until("readiness", || get(&address, "/readyz").contains(" 200 "));
    let late = format!(r#"team_starts_total{{space_namespace="{NAMESPACE}",start="new",within_target="false"}}"#);
    assert!(get(&address, "/metrics").contains(&format!("{late} 0")));
    lab.start_space(Space::new("alices-notebook"));
    lab.wait_until("the start to be counted", || get(&address, "/metrics").contains(&format!("{late} 1")));
    lab.wait_until("it to be published", || {
        lab.cloudwatch().datums().iter().any(|datum| datum.dimensions.contains_key("Namespace"))
    });

    for route in ["/", "/metrics"] {
        let text = get(&address, route);
        assert!(text.contains(NAMESPACE) && !text.contains("alice"), "{text}");
    }
    let report = |args: &str| canary(&lab, &format!("report --json --config canary.toml {args}")).finish();
    for source in ["", "--cloudwatch"] {
        for args in ["", &format!("-n {NAMESPACE}")] {
            let teams = report(&format!("{source} {args}")).exits(1).result()["teams"].take();
            let teams = pick(&teams, "namespace objective met count within probe probe_attainment");
            assert_eq!(json!(teams), json!([[NAMESPACE, 0.9, false, 1, 0, "theirs", 1.0]]), "{source} {args}");
        }
        assert_eq!(report(&format!("{source} --probe theirs")).exits(3).result()["teams"], json!([]));
        let elsewhere = report(&format!("{source} -n elsewhere")).exits(3).result();
        assert_eq!([&elsewhere["teams"], &elsewhere["slos"]], [&json!([]); 2]);
    }
}

#[test]
fn cloudwatch_gives_a_plans_node_hours_and_the_starts_since_it_was_applied() {
    let (desk, cloudwatch) = (Desk::new(), CloudWatch::start());
    let end = Timestamp::from_second(Timestamp::now().as_second() / 3_600 * 3_600).unwrap();
    let ago = |minutes: i64| end - SignedDuration::from_mins(minutes);
    for n in 1..=24 {
        let nodes = if n > 12 { 1.0 } else { 4.0 };
        cloudwatch.seed(Datum::new("PoolNodes", &[("Cluster", "a"), ("Pool", "warm/cpu")], ago(5 * n), nodes));
    }
    for (minutes, start, within) in [(200, "new", 0.0), (90, "new", 1.0), (30, "resumed", 0.0)] {
        cloudwatch.seed(Datum::new(
            "UserStartWithinTarget",
            &[("Cluster", "a"), ("Start", start)],
            ago(minutes),
            within,
        ));
    }
    let promise = "[promise]\nshare = 0.95\nwithin = '1m'\nnode_hours_per_week = 400";
    desk.write("plan.toml", format!("time_zone = 'UTC'\nplaceholders = 1\n{promise}"));
    let plans = |good_within: &str| -> Value {
        desk.write("c.toml", format!("[pool]\nplans = ['plan.toml']\n[watch]\ngood_within = '{good_within}'"));
        let report = json_of(&report(&desk, &cloudwatch, &format!("-c c.toml --to {end}")));
        json!(pick(&report["plans"], "pool promised_share share_within hours_read node_hours"))
    };
    assert_eq!(plans("1m"), json!([["warm/cpu", 0.95, 0.5, 2.0, 5.0]]));
    assert_eq!(plans("20s"), json!([["warm/cpu", 0.95, null, 2.0, 5.0]]));
}
