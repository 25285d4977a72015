//! The report as one page that runs no script and loads nothing.

use canary_core::slo::Report;
use canary_core::slo::report::{BURN_WINDOWS, Slo, SloStatus, StartRow, Team};
use canary_core::text;
use maud::{Markup, html};

use super::status::{self, ShownStatus};
use super::{charts, cost, format, summary, tables, users};
use crate::render::page;

pub fn page(report: &Report) -> String {
    let notes = format::notes(report);
    let above = [tables::latest, tables::latency, users::all, users::latency];
    let below = [tables::causes, tables::slowest, tables::gaps, tables::record_gaps, cost::unwatched];
    let spending = [cost::by_holder, cost::by_pool, cost::bought, cost::by_team, cost::long_running];
    let body = html! {
        header {
            h1 { (format::TITLE) }
            p.quiet { (format::subtitle(report)) }
        }
        main {
            (summary::first_screen(report))
            input #print-all type="checkbox";
            label.quiet.small for="print-all" { " Print the details below too" }
            div.details {
            @if !report.teams.is_empty() { (teams(report)) }
            @for table in tables::shown(report, &[users::promises, users::by_template, users::plans]) { (table.html()) }
            @for table in tables::shown(report, &spending) { (table.html()) }
            @match report.slos.as_slice() {
                [] => {},
                [only] => (one_probe(report, only)),
                _ => (many_probes(report)),
            }
            @for table in tables::shown(report, &above) { (table.html()) }
            @for table in tables::shown(report, &below) { (table.html()) }
            @if !notes.is_empty() {
                section.card { h2 { "Notes" } ul { @for note in &notes { li { (note) } } } }
            }
            }
        }
        footer.quiet {
            "Made by spaces-canary " (env!("CARGO_PKG_VERSION")) " at " (format::time(report, report.generated_at))
            " " (format::zone(report))
        }
    };
    page::page(format::TITLE, concat!(include_str!("teams.css"), include_str!("summary.css")), body)
}

pub fn badge(standing: ShownStatus) -> Markup {
    let tone = match standing {
        ShownStatus::Met => "good",
        ShownStatus::Missed => "missed",
        ShownStatus::LowCoverage | ShownStatus::NoData | ShownStatus::TooFew | ShownStatus::TooFewStarts => "unsure",
    };
    html! { span.badge.(tone) { (standing) } }
}

fn teams(report: &Report) -> Markup {
    let has_clusters = report.teams.iter().any(|team| team.cluster != report.teams[0].cluster);
    html! {
        section.card {
            h2 { (users::TEAMS) }
            @for team in status::teams_worst_first(report) {
                @let (all, beside) = (team.starts.counts.within, &team.starts.beside);
                div.team {
                    div {
                        b {
                            @if has_clusters { (format::cluster(team.cluster.as_deref())) " / " }
                            (text::quote(&team.namespace))
                        }
                        @if let Some(standing) = ShownStatus::of_team(team) { " " (badge(standing)) }
                        p.quiet.small { "objective " (users::objective(team)) }
                    }
                    (bar(team, "All starts", all.attainment(), format::share_of(all)))
                    (bar_of_starts(team, "New", team.starts.new.as_ref()))
                    (bar_of_starts(team, "Resumed", team.starts.resumed.as_ref()))
                    @if let Some(probe) = &beside.probe {
                        (bar(team, &format!("Probe {}", text::quote(probe)), beside.probe_attainment,
                            format::percent_or_no_data(beside.probe_attainment, 2)))
                    } @else {
                        (bar(team, "Probe", None, "none".into()))
                    }
                }
            }
            @for note in users::team_notes(report) { p.quiet.small { (note) } }
        }
    }
}

fn bar_of_starts(team: &Team, name: &str, starts: Option<&StartRow>) -> Markup {
    match starts {
        Some(starts) => bar(team, name, starts.counts.within.attainment(), format::share_of(starts.counts.within)),
        None => bar(team, name, None, "none".into()),
    }
}

fn bar(team: &Team, name: &str, share: Option<f64>, figure: String) -> Markup {
    let is_below = share.zip(team.objective).is_some_and(|(share, objective)| share < objective);
    html! {
        div.share.bad[is_below] {
            span.quiet { (name) }
            b { (figure) }
            div { @if let Some(share) = share { i style=(format!("width:{:.1}%", share * 100.0)) {} } }
        }
    }
}

fn one_probe(report: &Report, slo: &Slo) -> Markup {
    html! {
        section.card.probe {
            div.title {
                h2 { (format::subject(&slo.subject)) }
                (badge(ShownStatus::of(slo)))
                span.quiet { "objective " (format::objective(slo)) }
            }
            (details(report, slo))
        }
    }
}

/// One line each, which opens to the details.
fn many_probes(report: &Report) -> Markup {
    html! {
        section.card.probes {
            h2 { "Objectives" }
            div.row.quiet aria-hidden="true" {
                span { "Probe" }
                span { "Status" }
                span.figure { "Attainment" }
                @for heading in ["Objective", "Good", "Budget left", "Coverage"] { span.figure.wide { (heading) } }
            }
            @for slo in status::worst_first(report) {
                @let is_missed = slo.status == SloStatus::Missed;
                details.probe {
                    summary.row {
                        span {
                            b { (format::subject(&slo.subject)) }
                            @if slo.hangs_on_busy_slots() {
                                span.quiet { " " (format::if_busy_were_bad(slo)) " if busy slots were bad" }
                            }
                        }
                        span { (badge(ShownStatus::of(slo))) }
                        span.figure.bad[is_missed] { (format::percent_or_no_data(slo.attainment, 2)) }
                        span.figure.wide { (format::objective(slo)) }
                        span.figure.wide { (format::ratio(slo.tally.good, slo.tally.total)) }
                        span.figure.wide.bad[is_missed] { (format::budget_left(slo)) }
                        span.figure.wide { (format::percent_or_no_data(slo.coverage, 1)) }
                    }
                    p.quiet.narrow { "objective " (format::objective(slo)) }
                    (details(report, slo))
                }
            }
        }
    }
}

fn details(report: &Report, slo: &Slo) -> Markup {
    let figure = |name: &str, value: String, detail: String, is_bad: bool| {
        html! { div { dt { (name) } dd.value.bad[is_bad] { (value) } dd.quiet { (detail) } } }
    };
    let tally = slo.tally;
    let is_missed = slo.status == SloStatus::Missed;
    let basis = if slo.schedule.is_some() { "slots" } else { "tried" };
    let paused = if slo.paused > 0 { format!(", {} paused", slo.paused) } else { String::new() };
    let coverage = figure(
        "Coverage",
        format::percent_or_no_data(slo.coverage, 1),
        format!("{} of {} {basis}{paused}", slo.covered, slo.expected),
        slo.coverage.is_some_and(|share| share < report.min_coverage),
    );
    let before = slo.previous.attainment.map(|before| format!("from {}", format::percent(before, 2)));
    html! {
        @if tally.total == 0 {
            p { "No probe was counted in this period: " (slo.not_counted) " skipped or inconclusive"
                @if slo.schedule.is_some() { ", of " (slo.expected + slo.paused) " scheduled" } "." }
        } @else {
            dl.figures {
                (figure("Attainment", format::percent_or_no_data(slo.attainment, 2),
                    format!("{} of {} good", tally.good, tally.total), is_missed))
                @if slo.busy > 0 {
                    (figure("If busy slots were bad", format::if_busy_were_bad(slo),
                        format!("{} skipped", slo.busy), slo.hangs_on_busy_slots()))
                }
                (figure("Budget left", format::budget_left(slo),
                    format!("{} bad, {:.1} allowed", tally.bad(), slo.budget), is_missed))
                (coverage)
                (figure("Change", format::attainment_change(slo), before.unwrap_or("in the period before".into()), false))
                @if slo.warm_pool_missed.is_some() {
                    (figure("Warm pool missed", format::warm_pool_missed(slo), format!("of {}", tally.total), false))
                }
            }
            p.burn {
                span { span.quiet { "95% interval " } (format::interval(slo.interval)) }
                @for (name, burn) in BURN_WINDOWS.iter().filter_map(|(name, _)| slo.burn.get_key_value(name)) {
                    span {
                        span.quiet { (name) " burn " }
                        b.bad[burn.rate.is_some_and(|rate| rate > 1.0)] { (format::burn_rate(burn)) }
                        @if burn.tally.total > 0 { span.quiet { " (" (burn.tally.bad()) " bad of " (burn.tally.total) ")" } }
                    }
                }
            }
            @if slo.hangs_on_busy_slots() { p.small.unsure { (format::BUSY) } }
            @if slo.is_unsettled() { p.small.unsure { (format::UNSETTLED) } }
            div.charts {
                (charts::latency(report, slo))
                (charts::burn_down(report, slo))
                (charts::heat_map(report, slo))
                (charts::phases(report, slo))
            }
        }
    }
}
