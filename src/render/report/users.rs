//! The tables of real users' starts, and of the plans that were made for them.

use canary_core::slo::Report;
use canary_core::slo::recent_teams::OTHER_TEAMS;
use canary_core::slo::report::{Beside, Breakdown, Percentile, PlanRow, PromiseRow, StartRow, Team};
use canary_core::startup::USUAL_PROMISE;
use canary_core::text;

use super::format;
use super::format::{LATENCY_FIGURES, latency_cells, untimed_cells};
use super::status::{ShownStatus, teams_worst_first};
use crate::render::table::{Column, NOTHING, TextTable};

pub const TEAMS: &str = "Real users by team";
/// JSON and CSV have them all.
const MOST_TEMPLATE_ROWS: usize = 40;

pub fn teams(report: &Report) -> TextTable {
    let figures = ["Within promise", "95% interval", "New", "Resumed", "Its probe"];
    let mut table = TextTable::by_cluster(TEAMS, &["Team", "Status", "Objective"], &figures);
    for team in teams_worst_first(report) {
        let within =
            |row: &Option<StartRow>| row.as_ref().map_or(NOTHING.into(), |row| format::share_of(row.counts.within));
        let cells = [
            ShownStatus::of_team(team).map_or(NOTHING.into(), |standing| standing.to_string()),
            objective(team),
            format::share_of(team.starts.counts.within),
            format::interval(team.interval),
            within(&team.starts.new),
            within(&team.starts.resumed),
            probe(&team.starts.beside),
        ];
        table.row(&team.cluster, &team.namespace, cells);
    }
    table.footnotes = team_notes(report);
    table
}

pub fn team_notes(report: &Report) -> Vec<String> {
    let any = |is_so: fn(&Team) -> bool| report.teams.iter().any(is_so);
    let notes = [
        (true, "A start is within the promise or not, whatever path it took.".to_owned()),
        (any(|team| team.objective.is_none()), "To judge teams, set `objective` under [watch] in --config.".into()),
        (
            any(|team| team.starts.beside.probe.is_none()),
            "A team's probe is an unsteered one of its own namespace and template. Some teams have none.".into(),
        ),
        (any(|team| team.namespace == OTHER_TEAMS), format!("{OTHER_TEAMS} is every team beyond [watch] max_teams.")),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect()
}

pub fn objective(team: &Team) -> String {
    match team.promises.as_slice() {
        [_, _, ..] => format!("{} promises", team.promises.len()),
        _ => goal(team.objective, team.target_ms),
    }
}

pub fn promise_name(promise: &PromiseRow) -> String {
    text::quote(promise.name.as_deref().unwrap_or(USUAL_PROMISE))
}

/// With only the usual promise, the teams' table says it all.
pub fn promises(report: &Report) -> TextTable {
    let words = ["Promise", "Team", "Status", "Objective"];
    let mut table = TextTable::by_cluster("Real users by promise", &words, &["Within it", "95% interval"]);
    table.columns.push(Column { heading: "Main cause when late", is_figure: false });
    let of_teams = teams_worst_first(report).into_iter().filter(|team| team.promises.len() > 1);
    let of_teams = of_teams.flat_map(|team| team.promises.iter().map(|promise| (team.namespace.as_str(), promise)));
    let rows = report.promises.iter().map(|promise| ("(all)", promise)).chain(of_teams);
    for (team, promise) in rows.filter(|_| report.promises.iter().any(|promise| promise.name.is_some())) {
        let cells = [
            text::quote(team),
            promise.status.map_or(NOTHING.into(), |status| ShownStatus::of_starts(status).to_string()),
            goal(promise.objective, promise.target_ms),
            format::share_of(promise.counts.within),
            format::interval(promise.interval),
            promise.cause.map_or(NOTHING.into(), |code| code.to_string()),
        ];
        table.row(&promise.cluster, &promise_name(promise), cells);
    }
    let all = table.rows.len();
    table.rows.truncate(MOST_TEMPLATE_ROWS);
    table.note_rest(all);
    table
}

/// Whether it kept its promise, in a word.
pub fn plan_verdict(plan: &PlanRow) -> String {
    match plan.status.map(ShownStatus::of_starts) {
        Some(ShownStatus::Met) => "kept".into(),
        status => status.map_or(NOTHING.into(), |status| status.to_string()),
    }
}

pub fn goal(objective: Option<f64>, target_ms: Option<f64>) -> String {
    match (objective, target_ms) {
        (Some(objective), target_ms) => format::share_in(objective, target_ms),
        (None, Some(target_ms)) => format!("none; promised {}", text::span_ms(target_ms)),
        (None, None) => "none".into(),
    }
}

fn probe(beside: &Beside) -> String {
    let named = |name| format!("{} {}", text::quote(name), format::percent_or_no_data(beside.probe_attainment, 2));
    beside.probe.as_deref().map_or(NOTHING.into(), named)
}

/// A source that does not know templates gives the team's own rows.
fn templates(team: &Team) -> impl Iterator<Item = (Option<&str>, &Breakdown)> {
    let whole = team.templates.is_empty().then_some((None, &team.starts));
    team.templates.iter().map(|row| (row.template.as_deref(), &row.starts)).chain(whole)
}

pub fn by_template(report: &Report) -> TextTable {
    let figures = ["Within promise", "p50", "p90", "Its probe"];
    let mut table = TextTable::by_cluster("Real users by template", &["Team", "Template", "Start"], &figures);
    table.columns.push(Column { heading: "Main cause when late", is_figure: false });
    for team in teams_worst_first(report) {
        for (template, starts) in templates(team) {
            for (kind, row) in starts.by_kind() {
                let cells = [
                    template.map_or(NOTHING.into(), text::quote),
                    kind.to_string(),
                    format::share_of(row.counts.within),
                    row.latency.map_or(NOTHING.into(), |it| format::percentile(it.p50_ms, it.count, Percentile::P50)),
                    row.latency.map_or(NOTHING.into(), |it| format::percentile(it.p90_ms, it.count, Percentile::P90)),
                    probe(&row.beside),
                    row.cause.map_or(NOTHING.into(), |code| code.to_string()),
                ];
                table.row(&team.cluster, &team.namespace, cells);
            }
        }
    }
    let all = table.rows.len();
    table.rows.truncate(MOST_TEMPLATE_ROWS);
    table.note_too_few();
    table.note_rest(all);
    table
}

pub fn plans(report: &Report) -> TextTable {
    let figures =
        ["Promised", "Users got", "95% interval", "Promised node-hours a week", "Spent a week", "Spent in all"];
    let mut table = TextTable::by_cluster("The warm pool's plan", &["Pool", "Promise"], &figures);
    let hours = |hours: Option<f64>| hours.map_or(NOTHING.into(), |hours| format!("{hours:.1}"));
    for plan in &report.plans {
        let cells = [
            plan_verdict(plan),
            plan.promised_share.map_or(NOTHING.into(), |share| format::share_in(share, plan.promised_within_ms)),
            plan.promised_share.map_or(NOTHING.into(), |_| format::share_of(plan.starts())),
            format::interval(plan.interval),
            hours(plan.promised_node_hours_per_week),
            hours(plan.node_hours_per_week),
            plan.node_hours.map_or(format::NO_DATA.into(), |spent| format!("{spent:.1} in {:.1} h", plan.hours_read)),
        ];
        table.row(&plan.cluster, plan.pool.as_deref().unwrap_or(NOTHING), cells);
    }
    table.note(true, "Node-hours are of all the pool's nodes, users' too. A weekly figure needs a week of readings.");
    let lacks_a_promise = report.plans.iter().any(|plan| plan.promised_share.is_none());
    table.note(lacks_a_promise, "A promise is the [promise] of a plan that --config names.");
    table
}

pub fn all(report: &Report) -> TextTable {
    let figures = ["Starts", "Failed", "Abandoned", "Promise", "Within it"];
    let mut table = TextTable::by_cluster("All real users", &["Start"], &figures);
    for users in &report.users {
        let cells = [
            users.counts.starts.to_string(),
            users.counts.failed.to_string(),
            users.counts.abandoned.to_string(),
            users.target_ms.map_or(NOTHING.into(), text::span_ms),
            format::share_of(users.counts.within),
        ];
        table.row(&users.cluster, &users.start.to_string(), cells);
    }
    table
}

pub fn latency(report: &Report) -> TextTable {
    let mut table = TextTable::by_cluster("Real users' latency", &["Start", "Path"], &LATENCY_FIGURES);
    for users in &report.users {
        let start = users.start.to_string();
        users.paths.iter().for_each(|latency| table.row(&users.cluster, &start, latency_cells(latency)));
        for (what, count) in [("failed", users.counts.failed), ("abandoned", users.counts.abandoned)] {
            if count > 0 {
                table.row(&users.cluster, &start, untimed_cells(what, count, 7));
            }
        }
    }
    table.note_too_few();
    table
}
