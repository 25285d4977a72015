use std::collections::BTreeMap;

use canary_core::slo::Report;
use canary_core::slo::report::PlanRow;
use serde_json::{Value, json};

use super::ReportFormat;
use crate::report::team_tests::month_of_slow_resumes;
use crate::report::tests::{good, held, report, result, terms};

const HOSTILE: &str = "=cmd()|<script>alert(1)</script>\n\x1b[2J\"[a](b)";

fn hostile() -> Report {
    let cause = json!({"code": "queue-full", "message": HOSTILE, "fix": HOSTILE});
    let space = json!({"namespace": HOSTILE, "name": HOSTILE});
    let user = json!({"cluster": HOSTILE, "origin": "user", "probe": null, "space": space, "template": HOSTILE});
    report([result(0, json!({"cluster": HOSTILE, "probe": HOSTILE, "causes": [cause]})), result(1, user)], &terms())
}

#[test]
fn json_keeps_hostile_text_exactly() {
    let json: Value = serde_json::from_str(&ReportFormat::Json.render(&hostile())).unwrap();
    assert_eq!([&json["slos"][0]["cluster"], &json["causes"][0]["message"]], [HOSTILE; 2]);
}

#[test]
fn a_terminal_gets_no_control_codes_and_no_forged_lines() {
    let text = ReportFormat::Table.render(&hostile());
    assert!(text.contains("=cmd()|<script>alert(1)</script>  [2J") && !text.contains('\x1b'), "{text}");
}

#[test]
fn html_gets_no_markup() {
    let page = ReportFormat::Html.render(&hostile());
    assert!(page.contains("&lt;script&gt;alert(1)") && !page.contains("<script"));
}

#[test]
fn markdown_keeps_its_columns_and_gets_no_markup() {
    let text = ReportFormat::Markdown.render(&hostile());
    assert!(text.contains(r"=cmd()\|&lt;script&gt;") && !text.contains('<') && !text.contains("[a]"), "{text}");
    for table in text.split("\n\n").filter(|block| block.starts_with('|')) {
        let widths: Vec<_> = table.lines().map(|row| row.replace(r"\|", "").matches('|').count()).collect();
        assert!(widths.iter().all(|width| *width == widths[0]), "{table}");
    }
}

#[test]
fn csv_is_one_rectangle_without_formulas() {
    let text = ReportFormat::Csv.render(&hostile());
    let rows: Vec<_> = csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!(rows.len() + 1, text.lines().count());
    assert!(rows[0][1].starts_with("'=cmd()|"));
    assert!(rows.iter().flatten().all(|cell| !cell.starts_with('=')), "{text}");
}

#[test]
fn no_data_is_said_in_every_format() {
    let skipped = result(0, json!({"verdict": "skipped", "good": null, "latency_ms": null}));
    let report = report([skipped], &terms());
    for format in [ReportFormat::Table, ReportFormat::Markdown, ReportFormat::Csv, ReportFormat::Html] {
        let text = format.render(&report);
        let text = text.rsplit("</style>").next().unwrap();
        assert!(text.contains("no data") && !text.contains("NaN") && !text.contains("100%"), "{text}");
    }
}

#[test]
fn a_percentile_on_too_few_starts_is_marked_and_failures_stand_beside_it() {
    let timed = (1..=10).map(|n| result(n, json!({"latency_ms": n * 100})));
    let failed = result(0, json!({"verdict": "failed", "latency_ms": null}));
    let text = ReportFormat::Markdown.render(&report(timed.chain([failed]), &terms()));
    let rows = "| prod | coexist | coexist | 10 | 100% | 500 ms | 900 ms | 1 s\\* | 1 s | - |\n| prod | coexist | (failed) | 1 |";
    assert!(text.contains(rows), "{text}");
}

/// What people read, without the page's styles, and of its first screen only the headline.
fn for_people(report: &Report) -> [String; 3] {
    [ReportFormat::Table, ReportFormat::Markdown, ReportFormat::Html]
        .map(|format| format.render(report).rsplit("</style>").next().unwrap().to_owned())
        .map(|text| match text.split_once("<div class=\"details\">") {
            Some((_, details)) => super::status::headline(report) + details,
            None => text,
        })
}

#[test]
fn nothing_is_called_met_until_the_budget_could_hold_one_bad_probe() {
    let says_met = |text: &String| text.split(|c: char| !c.is_alphabetic()).any(|word| word == "met");
    for probes in [1, 99] {
        for text in for_people(&report((0..probes).map(good), &terms())) {
            assert!(text.contains("too early to tell") && !says_met(&text), "{text}");
        }
    }
    assert!(for_people(&report((0..100).map(good), &terms())).iter().all(says_met));
}

#[test]
fn misses_come_first_and_the_deepest_on_top() {
    let of = |probe: &'static str, bad: i64| {
        (0..120)
            .map(move |slot| result(slot, json!({"id": format!("{probe}{slot}"), "probe": probe, "good": slot >= bad})))
    };
    let report = report(of("alpha", 0).chain(of("beta", 5)).chain(of("gamma", 50)), &terms());
    for text in for_people(&report) {
        let places = ["gamma", "beta", "alpha"].map(|probe| text.find(probe).unwrap());
        assert!(places.is_sorted() && text.matches("MISSED").count() == 2, "{text}");
    }
}

#[test]
fn both_attainments_are_shown_when_slots_were_skipped_on_a_busy_cluster() {
    let report = report((0..96).map(good).chain((96..100).map(|slot| held(slot, &["would-evict"]))), &terms());
    for text in for_people(&report) {
        assert!(["100%", "If busy slots were bad", "96%", "low coverage"].iter().all(|it| text.contains(it)), "{text}");
    }
}

#[test]
fn a_team_whose_resumes_are_slow_leads_every_format_although_its_probe_is_met() {
    let report = month_of_slow_resumes();
    for text in for_people(&report) {
        assert!(text.contains("Real users, in 2 teams: 1 missed, 1 met. Probes: 2 objectives: 2 met."), "{text}");
        let places = ["team-a", "MISSED", "50% (60/120)", "probe-a", "team-b", "Objectives"].map(|it| text.find(it));
        assert!(places[0].is_some() && places.is_sorted() && text.contains("no-warm-node-in-zone"), "{text}");
    }
    let text = ReportFormat::Csv.render(&report);
    let rows: Vec<BTreeMap<String, String>> =
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect();
    let of_a = rows.iter().filter(|row| row["namespace"] == "team-a");
    let cells = of_a.map(|row| ["kind", "template", "start", "met", "attainment"].map(|it| row[it].as_str()).join(" "));
    let expected = [
        "team   false 0.6",
        "team-start  new  1",
        "team-start  resumed  0.5",
        "team-template cpu new  1",
        "team-template cpu resumed  0.5",
    ];
    assert_eq!(cells.collect::<Vec<_>>(), expected);
}

#[test]
fn a_plans_promise_and_what_came_of_it_are_in_every_format() {
    let plan = PlanRow {
        cluster: None,
        pool: Some("warm/cpu".into()),
        promised_share: Some(0.95),
        promised_within_ms: Some(60_000.0),
        promised_node_hours_per_week: Some(200.0),
        status: Some(canary_core::slo::report::SloStatus::Missed),
        kept: Some(false),
        within: 3,
        judged: 4,
        share_within: Some(0.75),
        interval: None,
        hours_read: 336.0,
        node_hours: Some(504.0),
        node_hours_per_week: Some(252.0),
    };
    let report = Report { plans: vec![plan], ..report([good(0)], &terms()) };
    for text in for_people(&report) {
        let places = ["warm/cpu", "MISSED", "95% in 60 s", "75% (3/4)", "200.0", "252.0", "504.0 in 336.0 h"]
            .map(|it| text.find(it));
        assert!(places[0].is_some() && places.is_sorted(), "{text}");
    }
    assert!(ReportFormat::Csv.render(&report).contains(",60000,,warm/cpu,336,504,252,200,"));
}
