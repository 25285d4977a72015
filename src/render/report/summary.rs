//! The page's first screen: whether the promises were kept, what that cost, and what to change.

use canary_core::record::nodes::Holder;
use canary_core::slo::Report;
use canary_core::slo::cost::{CostReport, Spent, TeamCost};
use canary_core::slo::report::ReportSource;
use canary_core::text::{self, count, percent};
use maud::{Markup, html};
use strum::IntoEnumIterator;

use super::html::badge;
use super::status::{self, ShownStatus};
use super::{changes, cost, format, users};

/// More would not fit on one sheet. The worst come first, and the details have them all.
const MOST_PROMISES: usize = 7;
const MOST_POOLS: usize = 2;
const MOST_TEAMS: usize = 3;
/// Less of the period before is nothing to compare with.
const LEAST_HOURS_BEFORE: f64 = 24.0;

pub fn first_screen(report: &Report) -> Markup {
    let changes = changes::all(report);
    html! {
        div.summary {
            section.card { h2 { "Did we keep our promises?" } (promises(report)) }
            section.card {
                h2 { "What did it cost?" }
                @match &report.cost {
                    Some(cost) => (spending(cost)),
                    None if report.source == ReportSource::CloudWatch => p.quiet { "CloudWatch has no costs. Report from an export." },
                    None => p.quiet { "No node was watched in this period. " code { "watch" } " and " code { "serve" } " record them." },
                }
            }
            section.card.changes {
                h2 { "What should we change?" }
                @if changes.is_empty() { p.quiet { "These figures call for no change." } }
                ol { @for change in &changes { li { b { (change.action) } " " (with_code(&change.reason)) } } }
            }
        }
    }
}

fn with_code(sentence: &str) -> Markup {
    html! { @for (nth, part) in sentence.split('`').enumerate() { @if nth % 2 == 1 { code { (part) } } @else { (part) } } }
}

struct PromiseLine {
    status: Option<ShownStatus>,
    name: String,
    goal: String,
    share: Option<f64>,
}

fn promise_lines(report: &Report) -> Vec<PromiseLine> {
    let has_clusters = report.promises.iter().any(|row| row.cluster != report.promises[0].cluster);
    let of_users = report.promises.iter().map(|row| {
        let name = match (&row.name, report.promises.iter().any(|other| other.name.is_some())) {
            (Some(name), _) => format!("Users: {}", text::quote(name)),
            (None, true) => "Other users".into(),
            (None, false) => "All users".into(),
        };
        PromiseLine {
            status: row.status.map(ShownStatus::of_starts),
            name: if has_clusters { format!("{} / {name}", format::cluster(row.cluster.as_deref())) } else { name },
            goal: users::goal(row.objective, row.target_ms),
            share: row.counts.within.attainment(),
        }
    });
    let missed = status::teams_worst_first(report).into_iter().filter(|team| team.met == Some(false));
    let of_teams = missed.filter_map(|team| Some((team, team.promises.iter().find(|row| row.met == Some(false))?)));
    let of_teams = of_teams.map(|(team, row)| PromiseLine {
        status: Some(ShownStatus::Missed),
        name: text::quote(&team.namespace),
        goal: users::goal(row.objective, row.target_ms),
        share: row.counts.within.attainment(),
    });
    let of_plans = report.plans.iter().filter_map(|plan| {
        Some(PromiseLine {
            status: plan.status.map(ShownStatus::of_starts),
            name: format!("Plan of {}", plan.pool.as_deref().map_or("the pool".into(), text::quote)),
            goal: format::share_in(plan.promised_share?, plan.promised_within_ms),
            share: plan.share_within,
        })
    });
    let of_probes = status::worst_first(report).into_iter().map(|slo| PromiseLine {
        status: Some(ShownStatus::of(slo)),
        name: format!("Probe {}", format::subject(&slo.subject)),
        goal: format::objective(slo),
        share: slo.attainment,
    });
    let mut lines = Vec::from_iter(of_users.chain(of_teams).chain(of_plans).chain(of_probes));
    lines.sort_by_key(|line| line.status != Some(ShownStatus::Missed));
    lines
}

fn promises(report: &Report) -> Markup {
    let lines = promise_lines(report);
    let is_missed = report.has_a_miss() || report.plans.iter().any(|plan| plan.kept == Some(false));
    let is_open = report.lacks_data() || report.has_an_open_question();
    let (tone, answer) = match lines.iter().any(|line| line.status == Some(ShownStatus::Met)) {
        true if is_missed => ("bad", "Not all of them"),
        false if is_missed => ("bad", "No"),
        _ if is_open => ("unsure", "We cannot tell yet"),
        _ => ("good", "Yes"),
    };
    html! {
        p.answer.(tone) { (answer) }
        p { (status::headline(report)) }
        @for line in lines.iter().take(MOST_PROMISES) {
            div.entry {
                span { (line.name) " " span.quiet.goal { (line.goal) } }
                b { (format::percent_or_no_data(line.share, 1)) }
                span { @if let Some(status) = line.status { (badge(status)) } }
            }
        }
        @if lines.len() > MOST_PROMISES { p.quiet.small { "The details have " (lines.len() - MOST_PROMISES) " more." } }
    }
}

fn spending(cost: &CostReport) -> Markup {
    let spent = cost.spent;
    let parts = spent.amount.unwrap_or(spent.node_hours);
    let share = |holder| if parts.total() > 0.0 { parts[holder] / parts.total() } else { 0.0 };
    let of_team =
        |team: &TeamCost| format!("{} ({})", text::quote(&team.namespace), cost::spend(team.node_hours, team.amount));
    let teams = Vec::from_iter(cost.teams.iter().take(MOST_TEAMS).map(of_team));
    html! {
        p.answer {
            (cost::spend(spent.total_node_hours, spent.total_amount))
            @if spent.amount.is_some() { span.quiet { " for " (cost::hours(spent.total_node_hours)) " node-hours" } }
        }
        @if let Some(before) = cost.previous.filter(|before| before.watched_hours >= LEAST_HOURS_BEFORE) {
            p { "The period before cost " (cost::spend(before.spent.total_node_hours, before.spent.total_amount)) (change(cost)) "." }
        }
        div.stack aria-hidden="true" { @for holder in Holder::iter() { i.(holder) style=(format!("width:{:.2}%", share(holder) * 100.0)) {} } }
        @for holder in Holder::iter().filter(|holder| spent.node_hours[*holder] > 0.0) {
            div.entry {
                span { i.key.(holder) {} (cost::holder_name(holder)) }
                b { @if spent.amount.is_some() { (cost::money(parts[holder])) } @else { (cost::hours(parts[holder])) } }
                span.quiet { (format!("{:.0}%", share(holder) * 100.0)) }
            }
        }
        @if !teams.is_empty() { p { "The teams that cost most: " (teams.join(", ")) "." } }
        @for (pool, bought) in cost.pools.iter().filter_map(|pool| Some((pool, pool.bought?))).take(MOST_POOLS) {
            p {
                "By the simulator, " (cost::pool_name(pool)) " spared " (count(bought.cold_starts_spared.try_into().unwrap_or(0), "cold start"))
                @if let Some(each) = bought.node_hours_per_hour_saved {
                    " and " (cost::hours(bought.waiting_saved_hours)) " h of waiting. Each such hour cost " (cost::spend(each, bought.amount_per_hour_saved))
                }
                "."
            }
        }
        p.quiet.small { (cost::watched(cost)) @if spent.amount.is_none() { " For money, add [prices] to the config." } }
    }
}

/// By the hour, since the two periods differ in length and in how much of them was watched.
fn change(cost: &CostReport) -> String {
    let rate = |spent: Spent, hours: f64| spent.total_amount.unwrap_or(spent.total_node_hours) / hours;
    let before = cost.previous.map(|before| rate(before.spent, before.watched_hours)).filter(|rate| *rate > 0.0);
    match before.map(|before| rate(cost.spent, cost.watched_hours) / before - 1.0) {
        Some(change) if change.abs() < 0.01 => ", about the same by the hour".into(),
        Some(change) => format!(
            ". By the hour, this one cost {} {}",
            percent(change.abs(), 0),
            if change > 0.0 { "more" } else { "less" }
        ),
        None => String::new(),
    }
}
