//! The tables of `size`.

use canary_core::sizing::SizingAnswer;
use canary_core::sizing::answer::CandidatePool;
use canary_core::slo::Interval;
use canary_core::text::percent;

use super::words::{self, hours};
use crate::render::table::{NOTHING, TextTable};
use crate::size::Sizing;

/// Those that have rows.
pub fn all(sizing: &Sizing) -> Vec<TextTable> {
    let tables = [candidates(&sizing.answer), bursts(&sizing.answer), model(sizing)];
    tables.into_iter().filter(|table| !table.rows.is_empty()).collect()
}

fn candidates(answer: &SizingAnswer) -> TextTable {
    let Some(judged) = &answer.judged else { return TextTable::new("", &[], &[]) };
    let verb = if answer.fitted.is_some() { "Judged on" } else { "Replayed over" };
    let title = format!("{verb} {} ({})", words::period(answer, judged), answer.zone_name());
    let is_priced = answer.candidates.iter().any(|candidate| candidate.cost.is_some());
    let figures = ["Warm", "Fast", "Node-hours", "Extra", "Cost"];
    let mut table = TextTable::new(title, &["Pool", "Placeholders"], &figures[..if is_priced { 5 } else { 4 }]);
    let sizes: Vec<_> = answer.candidates.iter().filter_map(|candidate| candidate.placeholder).collect();
    let shows_sizes = sizes.windows(2).any(|pair| pair[0] != pair[1]);
    table.rows.extend(answer.candidates.iter().map(|candidate| row(candidate, shows_sizes)));

    let has_intervals = answer.candidates.iter().any(|candidate| candidate.share_interval.is_some());
    table.note(true, "Warm: placed on a node that was Ready. Extra: node-hours above those of no pool.");
    table.note(has_intervals, "In brackets: the 95% interval, from how the days differ.");
    table.footnotes.extend(sizes.first().filter(|_| !shows_sizes).map(|size| format!("A placeholder is {size}.")));
    table.footnotes.extend(answer.fitted.map(|fitted| format!("Fitted on {}.", words::period(answer, &fitted))));
    table
}

fn row(candidate: &CandidatePool, shows_size: bool) -> Vec<String> {
    let with = |interval: Option<Interval>, spell: &dyn Fn(f64) -> String| {
        interval.map_or(String::new(), |interval| format!(" ({} to {})", spell(interval.low), spell(interval.high)))
    };
    let size = candidate.placeholder.filter(|_| shows_size).map_or(String::new(), |size| format!("; each {size}"));
    let fast =
        candidate.share.map(|share| percent(share, 1) + &with(candidate.share_interval, &|share| percent(share, 1)));
    let mut cells = vec![
        candidate.name.to_string(),
        words::pool(&candidate.pool) + &size,
        format!("{}/{}", candidate.warm_starts, candidate.starts),
        fast.unwrap_or(NOTHING.into()),
        hours(candidate.node_hours) + &with(candidate.node_hours_interval, &hours),
        hours(candidate.extra_node_hours),
    ];
    cells.extend(candidate.cost.map(|cost| format!("{cost:.2}")));
    cells
}

fn bursts(answer: &SizingAnswer) -> TextTable {
    let mut table = TextTable::new("The bursts that no pool absorbed", &["From"], &["Starts", "Over", "Slow"]);
    for burst in &answer.bursts {
        let (starts, slow) = (burst.starts.to_string(), burst.slow_starts.to_string());
        table.rows.push(vec![words::local(answer, burst.at), starts, words::span(burst.over_ms), slow]);
    }
    table.note(true, "If you know of such a burst beforehand, --exclude it and give it a window with --burst.");
    table
}

fn model(sizing: &Sizing) -> TextTable {
    let title = sizing.pool.as_ref().map_or("The model".into(), |pool| format!("The model of {pool}"));
    let mut table = TextTable::new(title, &["Part", "Value", "From"], &[]);
    table
        .rows
        .extend(sizing.model.iter().map(|part| vec![part.name.into(), part.value.clone(), part.source.to_string()]));
    table
}
