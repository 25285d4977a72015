//! The page's two charts. As in the report, marks are SVG that stretches and labels are HTML.

use canary_core::sizing::SizingAnswer;
use canary_core::sizing::answer::{CandidateKind, CandidatePool};
use canary_core::text::{listed, percent};
use maud::{Markup, html};

use super::words;

const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// Starts in each hour of the week, with the pool's size over them.
pub fn week(answer: &SizingAnswer) -> Markup {
    let demand = &answer.starts_by_hour_of_week;
    let busiest = demand.iter().flatten().copied().fold(0.0, f64::max).ceil().max(1.0);
    let height = |value: f64, top: f64| (1_000.0 * (1.0 - value / top / 1.05)).round() / 10.0;
    let bars = demand
        .iter()
        .enumerate()
        .filter_map(|(hour, starts)| Some(format!("M{hour} 100V{}h1V100Z", height((*starts)?, busiest))));
    let unwatched = demand.iter().enumerate().filter(|(_, starts)| starts.is_none()).map(|(hour, _)| hour);
    let shown = answer.chosen().or(answer.candidate(CandidateKind::Current));
    let counts = shown.map(|shown| shown.pool.usual_week()).unwrap_or_default();
    let most = counts.iter().copied().max().unwrap_or(0).max(1) as f64;
    let step = demand.len() as f64 / counts.len().max(1) as f64;
    let line = counts
        .chunk_by(PartialEq::eq)
        .map(|run| format!("V{}h{}", height(run[0] as f64, most), run.len() as f64 * step));
    let title = format!("Starts by hour of the week, in {}", answer.zone_name());
    html! {
        figure {
            figcaption { (title) }
            div.plot {
                svg viewBox={ "0 0 " (demand.len()) " 100" } preserveAspectRatio="none" role="img" aria-label=(title) {
                    @for hour in unwatched { rect.band x=(hour) width="1" height="100" {} }
                    @for day in 1..7 { path.grid d={ "M" (day * 24) " 0V100" } {} }
                    path.demand d=(bars.collect::<String>()) {}
                    @if let Some(first) = counts.first() {
                        path.plan d={ "M0 " (height(*first as f64, most)) (line.collect::<String>()) } {}
                    }
                }
                @for share in [0.0, 1.0] {
                    span.y style={ "top:" (height(share, 1.0)) "%" } { (busiest * share) }
                    @if shown.is_some() { span.right style={ "top:" (height(share, 1.0)) "%" } { (most * share) } }
                }
                @for (day, name) in WEEKDAYS.iter().enumerate() {
                    span.x style=(format!("left:{:.1}%", (day as f64 + 0.5) / 7.0 * 100.0)) { (name) }
                }
            }
            p.legend {
                span { i.demand {} "starts an hour" }
                @if let Some(shown) = shown { span { i.plan {} "placeholders, " (shown.name) } }
                @if demand.contains(&None) { span { i.band {} "not watched" } }
            }
        }
    }
}

/// Each pool by what it costs and how many starts are fast.
pub fn cost_against_share(answer: &SizingAnswer) -> Markup {
    let cost = |pool: &CandidatePool| pool.cost.unwrap_or(pool.node_hours);
    let pools = || answer.alternatives.iter().chain(&answer.candidates).filter_map(|pool| Some((pool, pool.share?)));
    let dearest = pools().map(|(pool, _)| cost(pool)).fold(0.01, f64::max);
    let least = (pools().map(|(_, share)| share).fold(answer.objective, f64::min) * 20.0 - 0.5).floor().max(0.0) / 20.0;
    let across = |cost: f64| (cost / dearest * 950.0).round() / 10.0;
    let height = |share: f64| ((1.0 - share) / (1.0 - least) * 1_000.0).round() / 10.0;
    // Pools that are the same share a dot, which is that of the last of them, and so a line of the legend.
    let names_at = |pool: &CandidatePool| {
        let same = answer.candidates.iter().filter(|other| other.pool == pool.pool);
        Some(same.map(|other| other.name).collect::<Vec<_>>()).filter(|names| names.last() == Some(&pool.name))
    };
    let unit = if answer.candidates.iter().any(|pool| pool.cost.is_some()) { "cost" } else { "node-hours" };
    let title = format!("Share of fast starts, against {unit}");
    html! {
        figure {
            figcaption { (title) }
            div.plot {
                svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label=(title) {
                    path.grid d="M0 0H100" {}
                    path.threshold d={ "M0 " (height(answer.objective)) "H100" } {}
                    @for (pool, share) in pools() {
                        @let x = across(cost(pool));
                        @if let Some(interval) = pool.share_interval.filter(|_| pool.name != CandidateKind::Fixed) {
                            path.unknown d={ "M" (x) " " (height(interval.high)) "V" (height(interval.low).min(100.0)) } {}
                        }
                        path.dots.few.(tone(pool.name)) d={ "M" (x) " " (height(share)) "h0" } {}
                    }
                }
                @for share in [least, answer.objective, 1.0] {
                    @if share == answer.objective || (height(share) - height(answer.objective)).abs() > 7.0 {
                        span.y style={ "top:" (height(share)) "%" } { (percent(share, 1)) }
                    }
                }
                @for part in [0.0, 0.5, 1.0] {
                    span.x style={ "left:" (across(dearest * part)) "%" } { (words::hours(dearest * part)) }
                }
            }
            p.legend {
                @for pool in answer.candidates.iter().rev() {
                    @if let Some(names) = names_at(pool) { span { i.dot.(tone(pool.name)) {} (listed(names)) } }
                }
                @if !answer.alternatives.is_empty() { span { i.dot.unknown {} "other fixed pools" } }
                span { i.dash {} "objective" }
            }
        }
    }
}

/// The class that gives a pool's dot its colour.
fn tone(name: CandidateKind) -> &'static str {
    match name {
        CandidateKind::Recommended | CandidateKind::Tried => "chosen",
        CandidateKind::BestFixed => "coexist",
        CandidateKind::Current => "preempt",
        CandidateKind::None => "cold",
        CandidateKind::Fixed => "unknown",
    }
}
