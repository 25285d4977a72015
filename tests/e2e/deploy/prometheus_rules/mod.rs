//! `promtool test rules` on the chart's alerts: which fires for each trouble, how soon, and that it pages once.

mod service;

use std::fs;

use lab::Lab;
use serde_json::{Value, json};
use service::Slot::{self, *};
use service::{SCRAPE_MINUTES, SLOT_MINUTES};

use super::{items, rendered, repository, text};

const HOUR: usize = 60 / SLOT_MINUTES;
const DAY: usize = 24 * HOUR;

/// Each case's name in `docs/prometheus.md`, whose table has what to expect, and its slots.
fn cases() -> Vec<(&'static str, Vec<Slot>)> {
    let one_in = |every: usize, slot, slots: usize| (0..slots).map(move |n| if n % every == 0 { slot } else { Good });
    vec![
        ("All slow, for 12 hours", vec![Slow; 12 * HOUR]),
        ("5% bad, for two days", one_in(20, Slow, 2 * DAY).collect()),
        ("A full pool, for two hours", vec![PoolFull; 2 * HOUR]),
        ("A capacity outage of 12 hours", vec![NoCapacity; 12 * HOUR]),
        ("Every other slot skipped, for a day", one_in(2, Skipped, DAY).collect()),
        ("A dead canary, for 12 hours", vec![Dead; 12 * HOUR]),
        ("A dead heartbeat, for 12 hours", vec![Stalled; 12 * HOUR]),
        ("One blip", vec![NoCapacity]),
        ("A nightly pause, twice", [[Paused; 12 * HOUR], [Good; 12 * HOUR], [Paused; 12 * HOUR]].concat()),
        ("Half slow, with a restart", one_in(2, Slow, DAY / 4).chain([Dead]).chain(one_in(2, Slow, DAY / 4)).collect()),
        ("Every slot skipped, for 12 hours", vec![Skipped; 12 * HOUR]),
        ("No probe ends, for 12 hours", vec![Hangs; 12 * HOUR]),
        ("A crash in every probe, for 12 hours", vec![Crashes; 12 * HOUR]),
        ("No warm node but spare room, for two hours", vec![NoWarmNode; 2 * HOUR]),
        ("A probe evicts a user", vec![EvictsUser]),
        ("A leftover, for two hours", vec![Leftover; 2 * HOUR]),
        ("Samples dropped, for two hours", vec![DropsSamples; 2 * HOUR]),
    ]
}

#[test]
fn each_trouble_pages_as_the_manual_says() {
    pages_as_the_manual_says(cases());
}

#[test]
fn each_trouble_of_a_team_or_a_plan_pages_as_the_manual_says() {
    pages_as_the_manual_says(vec![
        ("Half of a team's starts slow, for six hours", [SlowUser, Good].repeat(3 * HOUR)),
        ("A pool that does not reach its planned size, for two hours", vec![PoolStuck; 2 * HOUR]),
        ("A rush that keeps a planned pool short, for two hours", vec![Rush; 2 * HOUR]),
    ]);
}

fn pages_as_the_manual_says(cases: Vec<(&str, Vec<Slot>)>) {
    let rules = rules(json!({}));
    let manual = fs::read_to_string(repository("docs/prometheus.md")).unwrap();
    let test = |(name, trouble): (&str, Vec<Slot>)| {
        let row = manual.lines().find(|line| line.starts_with(&format!("| {name} |"))).expect(name);
        let [_, _, alert, after, pages, _] = row.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{row} does not have four cells")
        };
        let page = (pages != "0").then(|| {
            let minutes = humantime::parse_duration(&after.replace(' ', "")).unwrap().as_secs() / 60;
            Page { alert: alert.trim_matches('`'), minutes, times: pages.parse().unwrap() }
        });
        // The slow alerts look back a day: they are slowest after a good one, and could page again in the one after.
        let before = if ["`BudgetBurn`", "`LowCoverage`"].contains(&alert) { DAY } else { 2 * HOUR };
        let slots = [vec![Good; before], trouble, vec![Good; DAY + 2 * HOUR]].concat();
        unit_test(name, &rules, &slots, before, page.as_slice())
    };
    promtool_passes(&rules, cases.into_iter().map(test).collect());

    for rule in items(&rules["groups"][0]["rules"]) {
        let alert = text(&rule["alert"]).strip_prefix("SpacesCanary").unwrap();
        assert!(manual.contains(&format!(" | `{alert}` | ")), "no case fires {alert}");
        assert!(text(&rule["annotations"]["description"]).contains('`'), "{alert} names no command");
    }
}

#[test]
fn a_probe_of_the_chart_that_the_service_does_not_show_pages() {
    let rules = rules(json!({"cold": {"enabled": true}}));
    let page = Page { alert: "NotCounting", minutes: 6, times: 1 };
    promtool_passes(&rules, vec![unit_test("A missing probe", &rules, &[Good; HOUR], 0, &[page])]);
}

#[test]
fn no_warning_quietens_a_critical_alert() {
    let rules = rules(json!({}));
    let (critical, warnings): (Vec<_>, Vec<_>) =
        items(&rules["groups"][0]["rules"]).iter().partition(|rule| rule["labels"]["severity"] == "critical");
    assert_eq!(critical.len(), 3);
    for warning in warnings {
        let name = text(&warning["alert"]).strip_prefix("SpacesCanary").unwrap();
        assert!(critical.iter().all(|rule| !text(&rule["expr"]).contains(name)), "{name}");
    }
}

struct Page<'a> {
    alert: &'a str,
    /// From the start of the trouble until it first fires.
    minutes: u64,
    times: u64,
}

fn rules(probes: Value) -> Value {
    let values = json!({"mode": "service", "prometheusRule": {"enabled": true}, "probes": probes});
    rendered(&Lab::shared(), values, "PrometheusRule").remove(0)["spec"].take()
}

/// Expects these pages and no others. If there are good slots before the trouble, all must have cleared by the end.
fn unit_test(name: &str, rules: &Value, slots: &[Slot], slots_before: usize, pages: &[Page]) -> Value {
    let series = service::series("coexist", slots, &rules.to_string());
    let series = series.into_iter().map(|(series, values)| json!({"series": series, "values": values.join(" ")}));
    let end = format!("{}m", slots.len() * SLOT_MINUTES - SCRAPE_MINUTES);
    // Of a check that fails, promtool prints only the query.
    let named = |expr: &str| format!("{expr} # {name}");
    let expect = |expr: String, value: fn(&Page) -> u64| {
        let sample = |page: &Page| json!({"labels": format!("{{alertname='SpacesCanary{}'}}", page.alert), "value": value(page)});
        json!({"expr": named(&expr), "eval_time": end, "exp_samples": Vec::from_iter(pages.iter().map(sample))})
    };
    let firing = "ALERTS{alertstate='firing'}";
    let (step, began) = (format!("{SCRAPE_MINUTES}m"), slots_before * SLOT_MINUTES);
    let mut checks = vec![
        expect(
            format!("sum by (alertname) (count_over_time(({firing} unless {firing} offset {step})[7d:{step}]))"),
            |page| page.times,
        ),
        expect(format!("min by (alertname) (min_over_time(timestamp({firing})[7d:{step}])) / 60 - {began}"), |page| {
            page.minutes
        }),
    ];
    if slots_before > 0 {
        checks.push(json!({"expr": named(firing), "eval_time": end, "exp_samples": []}));
    }
    json!({"interval": step, "input_series": Vec::from_iter(series), "promql_expr_test": checks})
}

fn promtool_passes(rules: &Value, tests: Vec<Value>) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules.json"), rules.to_string()).unwrap();
    let file =
        json!({"rule_files": ["rules.json"], "evaluation_interval": format!("{SCRAPE_MINUTES}m"), "tests": tests});
    fs::write(folder.path().join("tests.json"), file.to_string()).unwrap();
    let mut promtool = lab::promtool().unwrap();
    promtool.args(["test", "rules", "tests.json"]).current_dir(folder.path());
    let output = promtool.output().unwrap();
    let said = [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned()).concat();
    assert!(output.status.success(), "{said}");
}
