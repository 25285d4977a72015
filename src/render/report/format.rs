//! Spells the report's figures and sentences, the same in every format that people read.

use canary_core::record::histogram::supports;
use canary_core::slo::period::{Period, timestamp};
use canary_core::slo::report::{Burn, Latency, Percentile, ProbeId, ReportSource, Slo};
use canary_core::slo::{GoodCount, Interval, Report};
use canary_core::text;
pub use canary_core::text::percent;
use jiff::Timestamp;

use crate::render::table::NOTHING;

pub const TITLE: &str = "Space startup report";
pub const NO_DATA: &str = "no data";
pub const UNSETTLED: &str = "The objective lies within the interval: this many probes cannot rule out chance.";
pub const BUSY: &str =
    "Some slots were skipped on a busy cluster. An objective must also hold with those counted as bad.";

pub fn percent_or_no_data(share: Option<f64>, decimals: i32) -> String {
    share.map_or(NO_DATA.into(), |share| percent(share, decimals))
}

pub fn ratio(part: u64, whole: u64) -> String {
    format!("{part}/{whole}")
}

/// As in `83.2% (412/495)`.
pub fn share_of(count: GoodCount) -> String {
    count
        .attainment()
        .map_or(NO_DATA.into(), |share| format!("{} ({})", percent(share, 2), ratio(count.good, count.total)))
}

/// Marked if `count` starts are too few for it.
pub fn percentile(ms: f64, count: u64, percentile: Percentile) -> String {
    text::span_ms(ms) + if supports(count, percentile as u64) { "" } else { "*" }
}

pub fn cluster(name: Option<&str>) -> String {
    name.map_or("(unnamed)".into(), text::quote)
}

pub fn subject(subject: &ProbeId) -> String {
    let probe = text::quote(&subject.probe);
    subject.cluster.as_ref().map_or(probe.clone(), |cluster| format!("{} / {probe}", text::quote(cluster)))
}

pub fn time(report: &Report, at: Timestamp) -> String {
    report.zone.to_datetime(at).strftime("%Y-%m-%d %H:%M").to_string()
}

pub fn period(report: &Report, period: Period) -> String {
    format!("{} to {}", time(report, timestamp(period.from)), time(report, timestamp(period.to)))
}

pub fn zone(report: &Report) -> &str {
    report.zone.iana_name().unwrap_or("UTC")
}

pub fn subtitle(report: &Report) -> String {
    let source = if report.source == ReportSource::Journal { "the journal" } else { "CloudWatch" };
    format!("{} {}, from {source}", period(report, report.period), zone(report))
}

pub fn objective(slo: &Slo) -> String {
    share_in(slo.objective, slo.good_within_ms)
}

/// As in `99% in 30 s`.
pub fn share_in(share: f64, ms: Option<f64>) -> String {
    percent(share, 4) + &ms.map(|ms| format!(" in {}", text::span_ms(ms))).unwrap_or_default()
}

/// The attainment if every slot that was skipped on a busy cluster had been bad.
pub fn if_busy_were_bad(slo: &Slo) -> String {
    percent_or_no_data(slo.attainment_if_busy_were_bad, 2)
}

pub fn interval(interval: Option<Interval>) -> String {
    interval.map_or(NOTHING.into(), |interval| format!("{} to {}", percent(interval.low, 2), percent(interval.high, 2)))
}

pub fn budget_left(slo: &Slo) -> String {
    match slo.budget_left {
        Some(left) => percent(left, 0),
        None if slo.tally.total > 0 => "none".into(),
        None => NO_DATA.into(),
    }
}

pub fn burn_rate(burn: &Burn) -> String {
    match burn.rate {
        Some(rate) => format!("{}x", (rate * 10.0).round() / 10.0),
        None if burn.tally.total > 0 => "no budget".into(),
        None => NO_DATA.into(),
    }
}

/// In percentage points.
pub fn attainment_change(slo: &Slo) -> String {
    let change = slo.attainment.zip(slo.previous.attainment);
    change.map_or(NO_DATA.into(), |(now, before)| format!("{:+.2} pt", (now - before) * 100.0))
}

pub fn warm_pool_missed(slo: &Slo) -> String {
    slo.warm_pool_missed.filter(|_| slo.tally.total > 0).map_or(NOTHING.into(), |missed| missed.to_string())
}

/// The exclusions, then the caveats.
pub fn notes(report: &Report) -> Vec<String> {
    let excluded = report.excluded.iter().map(|excluded| format!("Excluded: {}.", period(report, *excluded)));
    excluded.chain(report.notes.iter().map(|note| text::clean(note))).collect()
}

pub const LATENCY_FIGURES: [&str; 6] = ["Starts", "Share", "p50", "p90", "p99", "Max"];

pub fn latency_cells(latency: &Latency) -> [String; 7] {
    let figures = latency.percentiles;
    let marked = |which, ms| percentile(ms, figures.count, which);
    [
        latency.path.to_string(),
        figures.count.to_string(),
        percent(latency.share, 1),
        marked(Percentile::P50, figures.p50_ms),
        marked(Percentile::P90, figures.p90_ms),
        marked(Percentile::P99, figures.p99_ms),
        text::span_ms(figures.max_ms),
    ]
}

/// A row for starts that the percentiles beside it would otherwise hide.
pub fn untimed_cells(what: &str, count: u64, columns: usize) -> impl Iterator<Item = String> {
    [format!("({what})"), count.to_string()].into_iter().chain(std::iter::repeat(NOTHING.into())).take(columns)
}
