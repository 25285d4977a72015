//! The report as tables of clean text, which the terminal, Markdown and HTML each lay out.

use std::cmp::Reverse;

use canary_core::slo::Report;
use canary_core::slo::report::{BURN_WINDOWS, ProbeId, Slo, StartSummary};
use canary_core::text;

use super::format::{self, LATENCY_FIGURES, latency_cells, untimed_cells};
use super::status::{ShownStatus, worst_first};
use super::{cost, users};
use crate::render::table::{Column, NOTHING, TextTable};

/// JSON has them all.
pub const MOST_ROWS: usize = 10;
const TOO_FEW: &str = "* Too few starts to tell this percentile from the maximum.";

impl TextTable {
    /// Each row starts with its cluster.
    pub(super) fn by_cluster(title: &str, words: &[&'static str], figures: &[&'static str]) -> Self {
        Self::new(title, &[&["Cluster"], words].concat(), figures)
    }

    pub(super) fn row(&mut self, cluster: &Option<String>, name: &str, cells: impl IntoIterator<Item = String>) {
        self.rows.push([format::cluster(cluster.as_deref()), text::quote(name)].into_iter().chain(cells).collect());
    }

    fn probe_row(&mut self, subject: &ProbeId, cells: impl IntoIterator<Item = String>) {
        self.row(&subject.cluster, &subject.probe, cells);
    }

    pub(super) fn note_rest(&mut self, all: usize) {
        self.note(all > self.rows.len(), format!("The top {} of {all}; --format json has them all.", self.rows.len()));
    }

    pub(super) fn note_too_few(&mut self) {
        self.note(self.rows.iter().any(|row| row[2..].iter().any(|cell| cell.ends_with('*'))), TOO_FEW);
    }
}

/// Every table that has rows.
pub fn all(report: &Report) -> Vec<TextTable> {
    let tables = [
        users::teams,
        users::promises,
        users::by_template,
        users::plans,
        cost::by_holder,
        cost::by_pool,
        cost::bought,
        cost::by_team,
        cost::long_running,
        objectives,
        burn,
        latency,
        users::all,
        users::latency,
        phases,
        causes,
        slowest,
        gaps,
        record_gaps,
        cost::unwatched,
    ];
    shown(report, &tables)
}

pub fn shown(report: &Report, tables: &[fn(&Report) -> TextTable]) -> Vec<TextTable> {
    let has_names = report.slos.iter().any(|slo| slo.subject.cluster.is_some())
        || report.users.iter().any(|users| users.cluster.is_some())
        || report.teams.iter().any(|team| team.cluster.is_some())
        || report.cost.iter().flat_map(|cost| &cost.pools).any(|pool| pool.cluster.is_some());
    let mut tables: Vec<_> = tables.iter().map(|table| table(report)).filter(|table| !table.rows.is_empty()).collect();
    for table in tables.iter_mut().filter(|_| !has_names) {
        table.columns.remove(0);
        for row in &mut table.rows {
            row.remove(0);
        }
    }
    tables
}

fn with_data(report: &Report) -> impl Iterator<Item = &Slo> {
    worst_first(report).into_iter().filter(|slo| slo.tally.total > 0)
}

fn objectives(report: &Report) -> TextTable {
    let figures = ["Attainment", "Good", "95% interval", "Budget left", "Coverage"];
    let mut table = TextTable::by_cluster("Objectives", &["Probe", "Status", "Objective"], &figures);
    let any_busy = report.slos.iter().any(|slo| slo.busy > 0);
    table.columns.extend(any_busy.then_some(Column { heading: "If busy slots were bad", is_figure: true }));
    for slo in worst_first(report) {
        let cells = [
            ShownStatus::of(slo).to_string(),
            format::objective(slo),
            format::percent_or_no_data(slo.attainment, 2),
            format::ratio(slo.tally.good, slo.tally.total),
            format::interval(slo.interval) + if slo.is_unsettled() { "*" } else { "" },
            format::budget_left(slo),
            format::percent_or_no_data(slo.coverage, 1),
        ];
        let at_worst = || match slo.busy {
            0 => NOTHING.into(),
            busy => format!("{} ({busy} busy)", format::if_busy_were_bad(slo)),
        };
        table.probe_row(&slo.subject, cells.into_iter().chain(any_busy.then(at_worst)));
    }
    table.note(report.slos.iter().any(Slo::is_unsettled), format!("* {}", format::UNSETTLED));
    table.note(any_busy, format::BUSY);
    let is_thin = report.slos.iter().any(|slo| slo.coverage.is_some_and(|share| share < report.min_coverage));
    let least = format::percent(report.min_coverage, 2);
    table.note(is_thin, format!("Below {least} coverage an objective is never called met."));
    table
}

fn burn(report: &Report) -> TextTable {
    let figures = ["1 h", "6 h", "1 d", "3 d", "Attainment change", "Warm pool missed"];
    let mut table = TextTable::by_cluster("Burn rate and change", &["Probe"], &figures);
    for slo in with_data(report) {
        let rates = BURN_WINDOWS.iter().filter_map(|(name, _)| slo.burn.get(name)).map(|burn| match burn.tally.total {
            0 => format::burn_rate(burn),
            total => format!("{} ({})", format::burn_rate(burn), format::ratio(burn.tally.bad(), total)),
        });
        table.probe_row(&slo.subject, rates.chain([format::attainment_change(slo), format::warm_pool_missed(slo)]));
    }
    table.note(
        true,
        "A rate of 1x spends the budget exactly; beside it, bad/counted. Change is from the period before.",
    );
    table
}

pub fn latency(report: &Report) -> TextTable {
    let figures = [&LATENCY_FIGURES[..], &["p50 change"]].concat();
    let mut table = TextTable::by_cluster("Latency by path taken", &["Probe", "Path"], &figures);
    for slo in worst_first(report) {
        for row in report.paths.iter().filter(|row| row.subject == slo.subject) {
            let before = row.previous.map(|previous| previous.p50_ms).filter(|before| *before > 0.0);
            let change = |before: f64| format!("{:+.1}%", (row.latency.percentiles.p50_ms / before - 1.0) * 100.0);
            let change = before.map_or(NOTHING.into(), change);
            table.probe_row(&slo.subject, latency_cells(&row.latency).into_iter().chain([change]));
        }
        if slo.failed > 0 {
            table.probe_row(&slo.subject, untimed_cells("failed", slo.failed, 8));
        }
    }
    table.note_too_few();
    table
}

fn phases(report: &Report) -> TextTable {
    let mut table = TextTable::by_cluster("Time by phase", &["Probe", "Phase"], &["Starts", "Mean", "Share of time"]);
    for row in &report.phases {
        let cells =
            [row.phase.to_string(), row.count.to_string(), text::span_ms(row.mean_ms), format::percent(row.share, 1)];
        table.probe_row(&row.subject, cells);
    }
    table
}

pub fn causes(report: &Report) -> TextTable {
    let mut table = TextTable::by_cluster("Top causes", &["Probe", "Cause"], &["Count"]);
    let has_messages = report.causes.iter().any(|cause| cause.message.is_some());
    table.columns.extend(has_messages.then_some(Column { heading: "Latest evidence and fix", is_figure: false }));
    for cause in report.causes.iter().take(MOST_ROWS) {
        let said = |words: &Option<String>| words.as_deref().map(text::quote);
        let evidence = match (said(&cause.message), said(&cause.fix)) {
            (Some(message), Some(fix)) => format!("{}. Fix: {fix}", message.trim_end_matches('.')),
            (message, fix) => message.or(fix).unwrap_or(NOTHING.into()),
        };
        let cells = [text::quote(&cause.code), cause.count.to_string()];
        table.probe_row(&cause.subject, cells.into_iter().chain(has_messages.then_some(evidence)));
    }
    table.note_rest(report.causes.len());
    table
}

pub fn slowest(report: &Report) -> TextTable {
    starts("Slowest starts", &report.slowest, report)
}

pub fn latest(report: &Report) -> TextTable {
    starts("Latest probes", &report.latest, report)
}

fn starts(title: &'static str, starts: &[StartSummary], report: &Report) -> TextTable {
    let mut table =
        TextTable::by_cluster(title, &["Probe", "Started", "Path", "Verdict", "Mostly in", "Cause"], &["Took"]);
    for start in starts {
        let took = match start.latency_ms {
            Some(ms) => text::span_ms(ms),
            None if start.elapsed_ms > 0.0 => format!("not up in {}", text::span_ms(start.elapsed_ms)),
            None => NOTHING.into(),
        };
        let cells = [
            format::time(report, start.started_at),
            start.path.to_string(),
            start.verdict.to_string(),
            start.longest_phase.map_or(NOTHING.into(), |phase| phase.to_string()),
            start.cause.as_deref().map_or(NOTHING.into(), text::quote),
            took,
        ];
        table.row(&start.cluster, &start.probe, cells);
    }
    table
}

pub fn gaps(report: &Report) -> TextTable {
    let mut table =
        TextTable::by_cluster("Gaps in coverage", &["Probe", "When"], &["No result", "Skipped or inconclusive"]);
    let mut gaps: Vec<_> = report.slos.iter().flat_map(|slo| slo.gaps.iter().map(move |gap| (slo, gap))).collect();
    gaps.sort_by_key(|(_, gap)| Reverse(gap.missing + gap.not_counted));
    for (slo, gap) in gaps.iter().take(MOST_ROWS) {
        let missing = if slo.schedule.is_some() { gap.missing.to_string() } else { NOTHING.into() };
        table.probe_row(&slo.subject, [format::period(report, gap.period), missing, gap.not_counted.to_string()]);
    }
    table.note_rest(gaps.len());
    table
}

pub fn record_gaps(report: &Report) -> TextTable {
    let mut table = TextTable::by_cluster("Gaps in the record", &["When"], &["Length", "Results lost"]);
    let mut gaps: Vec<_> = report.record_gaps.iter().collect();
    gaps.sort_by_key(|gap| Reverse(gap.period.length()));
    for gap in gaps.iter().take(MOST_ROWS) {
        let lost = gap.lost_results.map_or("unknown".into(), |lost| lost.to_string());
        let cells = [text::span_ms(gap.period.length() as f64 * 1e3), lost];
        table.row(&gap.cluster, &format::period(report, gap.period), cells);
    }
    table.note(true, "Nothing was watching then, or the journal could not be written, so starts may be missing.");
    table.note_rest(gaps.len());
    table
}
