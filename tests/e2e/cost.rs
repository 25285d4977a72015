//! The report's node-hours, against the lives of the NodeClaims in the API server's audit log.

use jiff::Timestamp;
use lab::*;
use serde_json::{Value, json};

use crate::support::*;

fn hours(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64().max(0.0) / 3_600.0
}

#[test]
fn the_node_hours_are_the_claims_lifetimes_over_a_restart_and_the_parts_add_up() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.remove_all_nodes();
    lab.patch("NodePool", "", COLD_NODE_POOL, json!({"spec": {"disruption": {"consolidateAfter": "1s"}}}));
    write_config(&lab, "journal = 'journal.jsonl'\n[prices]\n'ml.m5.12xlarge' = { on-demand = 2, spot = 99 }");
    let cost = || canary(&lab, "report --json -c canary.toml").finish().result()["cost"].take();
    let watch = || {
        let before = cost()["watched_hours"].as_f64();
        let watcher = start_watching(&lab, &mut canary(&lab, "watch -A --json -c canary.toml"));
        lab.wait_until("it to count", || cost()["watched_hours"].as_f64() > before);
        watcher
    };
    let first = watch();
    let began = Timestamp::now();
    lab.set_warm_nodes(2);
    lab.start_space(Space::new("ann").cpu("12"));
    lab.start_space(Space::new("bob").namespace(OTHER_NAMESPACE));
    probe(&lab, "--path cold").finish().exits(0);
    lab.wait_until("the cold node to go", || lab.list("NodeClaim", "").len() == 2);
    first.signal("TERM");
    first.wait().exits(0);
    let second = watch();
    // On a busy machine a watch runs some tenths of a second late, which must be well under 2% of the whole.
    let is_long = || (hours(began, Timestamp::now()) * 3_600.0 >= 50.0).then_some(());
    lab.wait_within(std::time::Duration::from_secs(60), "the nodes to be 50 s old", is_long);
    lab.stop_space(NAMESPACE, "ann");
    lab.stop_space(OTHER_NAMESPACE, "bob");
    lab.remove_all_nodes();
    lab.wait_until("every claim to go", || lab.list("NodeClaim", "").is_empty());
    let watched = cost()["watched_hours"].as_f64();
    lab.wait_until("it to save that", || cost()["watched_hours"].as_f64() > watched);
    second.signal("TERM");
    second.wait().exits(0);

    let log = journal(&lab, "journal.nodes.jsonl");
    let time = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap();
    let spans = Vec::from_iter(log.iter().map(|line| (time(&line["hour"]["from"]), time(&line["hour"]["to"]))));
    let lives = Vec::from_iter(lab.claim_lives().into_iter().filter(|(from, _)| *from >= began));
    let lived: f64 =
        lives.iter().flat_map(|life| spans.iter().map(|(from, to)| hours(life.0.max(*from), life.1.min(*to)))).sum();
    let (cost, number) = (cost(), |value: &Value| value.as_f64().unwrap());
    let total = number(&cost["total_node_hours"]);
    println!(
        "{total} node-hours; the claims lived {lived} while watched, and {} in all",
        lives.iter().map(|it| hours(it.0, it.1)).sum::<f64>()
    );
    assert!(lives.len() == 3 && (total / lived - 1.0).abs() < 0.02, "{lived} h of {lives:?}: {cost:#}");

    let sum = |list: &Value, key: &str| list.as_array().unwrap().iter().map(|row| number(&row[key])).sum::<f64>();
    let parts = cost["node_hours"].as_object().unwrap();
    let pairs = [
        (parts.values().map(number).sum(), total),
        (sum(&cost["pools"], "total_node_hours"), total),
        (sum(&cost["teams"], "node_hours"), number(&parts["spaces"])),
        (number(&cost["total_amount"]), 2.0 * total),
    ];
    assert!(pairs.iter().all(|(sum, whole)| (sum - whole).abs() < 2e-5), "{cost:#}");
    assert!(parts.iter().all(|(holder, hours)| (number(hours) > 0.0) == (holder != "other")), "{cost:#}");
    assert_eq!(
        (cost["teams"].as_array().unwrap().len(), cost["unwatched"].as_array().unwrap().len()),
        (2, 1),
        "{cost:#}"
    );
    assert_eq!(cost["pools"][0]["bought"]["starts"], 2, "{cost:#}");
}
