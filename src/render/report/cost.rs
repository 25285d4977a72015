//! The tables of where the node-hours and the money went.

use std::collections::BTreeMap;

use canary_core::record::nodes::Holder;
use canary_core::slo::Report;
use canary_core::slo::cost::{CostReport, LongRunning, PoolCost, Spent};
use canary_core::text;
use strum::IntoEnumIterator;

use super::format;
use crate::render::table::{Column, NOTHING, TextTable};

/// JSON and CSV have them all.
const MOST_TEAMS: usize = 40;
const MOST_NAMES: usize = 8;

pub fn hours(hours: f64) -> String {
    let decimals = [100.0, 1.0, 0.1].into_iter().position(|least| hours.abs() >= least).unwrap_or(3);
    if hours == 0.0 { "0".into() } else { grouped(&format!("{hours:.decimals$}")) }
}

pub fn money(amount: f64) -> String {
    grouped(&format!("{amount:.2}"))
}

/// With a comma between thousands.
fn grouped(number: &str) -> String {
    let mut number = number.to_owned();
    let (first, whole) = (usize::from(number.starts_with('-')), number.find('.').unwrap_or(number.len()));
    (first + 1..whole).rev().skip(2).step_by(3).for_each(|at| number.insert(at, ','));
    number
}

/// The amount if there is one, and else the node-hours.
pub fn spend(node_hours: f64, amount: Option<f64>) -> String {
    amount.map_or_else(|| format!("{} node-hours", hours(node_hours)), money)
}

pub fn holder_name(holder: Holder) -> &'static str {
    match holder {
        Holder::Spaces => "Users' Spaces",
        Holder::Other => "Other pods",
        Holder::Warm => "Placeholders only",
        Holder::Probes => "Probes",
        Holder::Empty => "Nothing",
    }
}

pub fn pool_name(pool: &PoolCost) -> String {
    pool.pool.map_or("(no pool)".into(), |name| text::quote(&name))
}

/// Of the two periods. A month that was watched in part must not pass for a cheap one.
pub fn watched(cost: &CostReport) -> String {
    let before = cost
        .previous
        .map_or(String::new(), |it| format!(", and for {} h of the period before", hours(it.watched_hours)));
    let all = hours(cost.watched_hours + cost.unwatched_hours);
    format!(
        "Nodes were watched for {} of {all} h{before}. No other time is counted or priced.",
        hours(cost.watched_hours)
    )
}

/// With the columns of [`figures`].
fn table(title: &str, first: &'static str, report: &Report) -> TextTable {
    let mut table = TextTable::by_cluster(title, &[first], &[]);
    let Some(cost) = &report.cost else { return table };
    let (is_priced, has_before) = (cost.spent.amount.is_some(), cost.previous.is_some());
    let headings = [
        ("Node-hours", true),
        ("Amount", is_priced),
        ("Node-hours before", has_before),
        ("Amount before", has_before && is_priced),
    ];
    table.columns.extend(
        headings.into_iter().filter(|(_, is_shown)| *is_shown).map(|(heading, _)| Column { heading, is_figure: true }),
    );
    table
}

/// Node-hours and their amount, in the period and in the one before.
fn figures(cost: &CostReport, now: (f64, Option<f64>), before: Option<(f64, Option<f64>)>) -> Vec<String> {
    let periods = [Some(now)].into_iter().chain(cost.previous.map(|_| before));
    let cells = |spent: Option<(f64, Option<f64>)>| {
        let amount = cost.spent.amount.map(|_| spent.and_then(|(_, amount)| amount).map_or(NOTHING.into(), money));
        [spent.map_or(NOTHING.into(), |(node_hours, _)| hours(node_hours))].into_iter().chain(amount)
    };
    periods.flat_map(cells).collect()
}

fn total(spent: Spent) -> (f64, Option<f64>) {
    (spent.total_node_hours, spent.total_amount)
}

pub fn by_holder(report: &Report) -> TextTable {
    let mut table = table("Cost by what held the nodes", "Held by", report);
    let Some(cost) = &report.cost else { return table };
    let is_one_cluster = cost.pools.iter().all(|pool| pool.cluster == cost.pools[0].cluster);
    let cluster =
        if is_one_cluster { cost.pools.first().and_then(|pool| pool.cluster.clone()) } else { Some("(all)".into()) };
    let before = cost.previous.map(|before| before.spent);
    for holder in Holder::iter() {
        let part = |spent: Spent| (spent.node_hours[holder], spent.amount.map(|amount| amount[holder]));
        table.row(&cluster, holder_name(holder), figures(cost, part(cost.spent), before.map(part)));
    }
    table.row(&cluster, "All", figures(cost, total(cost.spent), before.map(total)));
    table.note(true, watched(cost));
    table.note(true, "A node that holds nothing is starting, or waits to be removed.");
    table.footnotes.extend(unpriced(cost));
    table
}

pub fn unpriced(cost: &CostReport) -> Option<String> {
    let name = |name: Option<internment::Intern<String>>| name.map(|name| text::quote(&name));
    let kinds = cost.unpriced.iter().map(|it| {
        let capacity = name(it.capacity_type).map_or(String::new(), |capacity| format!(" {capacity}"));
        format!(
            "{} node-hours of {}{capacity}",
            hours(it.node_hours),
            name(it.instance_type).unwrap_or("unlabelled nodes".into())
        )
    });
    (!cost.unpriced.is_empty()).then(|| format!("No amount has {}: add those to [prices].", text::listed(kinds)))
}

pub fn by_pool(report: &Report) -> TextTable {
    let mut table = table("Cost by warm pool", "Pool", report);
    for (cost, pool) in report.cost.iter().flat_map(|cost| cost.pools.iter().map(move |pool| (cost, pool))) {
        table.row(&pool.cluster, &pool_name(pool), figures(cost, total(pool.spent), pool.previous.map(total)));
    }
    let has_only_spaces =
        report.cost.as_ref().is_some_and(|it| it.spent.node_hours.spaces == it.spent.total_node_hours);
    table.note(!has_only_spaces, "These are all of a pool's nodes, whatever held them.");
    table
}

pub fn by_team(report: &Report) -> TextTable {
    let mut table = table("Cost by team", "Team", report);
    let Some(cost) = &report.cost else { return table };
    for team in cost.teams.iter().take(MOST_TEAMS) {
        let before = team.previous_node_hours.map(|node_hours| (node_hours, team.previous_amount));
        table.row(&team.cluster, &team.namespace, figures(cost, (team.node_hours, team.amount), before));
    }
    table.note(true, "Teams share a node's hours by what their Spaces ask for.");
    table.note_rest(cost.teams.len());
    table
}

pub fn bought(report: &Report) -> TextTable {
    let figures =
        ["Keeping it warm", "Starts", "Cold starts spared", "Hours of waiting saved", "Cost of each such hour"];
    let mut table = TextTable::by_cluster("What the warm pool bought", &["Pool"], &figures);
    let pools = || report.cost.iter().flat_map(|cost| &cost.pools).filter_map(|pool| Some((pool, pool.bought?)));
    for (pool, bought) in pools() {
        let cells = [
            spend(pool.spent.node_hours.warm, pool.spent.amount.map(|amount| amount.warm)),
            bought.starts.to_string(),
            bought.cold_starts_spared.to_string(),
            hours(bought.waiting_saved_hours),
            bought.node_hours_per_hour_saved.map_or(NOTHING.into(), |each| spend(each, bought.amount_per_hour_saved)),
        ];
        table.row(&pool.cluster, &pool_name(pool), cells);
    }
    table.note(
        true,
        "The cost is measured. What it bought is from the simulator, which replays users' sessions with no pool.",
    );
    let is_assumed = pools().any(|(_, bought)| !bought.times_measured);
    table.note(
        is_assumed,
        "Until five cold starts are measured, a new node is taken to need the six minutes of AWS's guide.",
    );
    table
}

pub fn long_running(report: &Report) -> TextTable {
    let figures = ["Spaces", "Nights", "Weekend days", "Node-hours alone"];
    let mut table = TextTable::by_cluster("Spaces left running", &["Team"], &figures);
    let all = report.cost.as_ref().map_or(&[][..], |cost| &cost.long_running);
    let (is_priced, is_named) = (all.iter().any(|it| it.amount.is_some()), all.iter().any(|it| it.name.is_some()));
    table.columns.extend(is_priced.then_some(Column { heading: "Amount", is_figure: true }));
    table.columns.extend(is_named.then_some(Column { heading: "Which, with their node-hours", is_figure: false }));
    let mut teams = BTreeMap::<_, Vec<&LongRunning>>::new();
    all.iter().for_each(|space| teams.entry((&space.cluster, space.namespace)).or_default().push(space));
    let node_hours = |spaces: &[&LongRunning]| spaces.iter().map(|space| space.node_hours).sum::<f64>();
    let mut teams = Vec::from_iter(teams);
    teams.sort_by(|(_, a), (_, b)| node_hours(b).total_cmp(&node_hours(a)));
    for ((cluster, team), spaces) in teams.iter().take(MOST_TEAMS) {
        let counts =
            [spaces.len(), spaces.iter().map(|it| it.nights).sum(), spaces.iter().map(|it| it.weekend_days).sum()];
        let amount = spaces.iter().filter_map(|space| space.amount).reduce(|sum, amount| sum + amount);
        let named = spaces
            .iter()
            .filter_map(|it| Some(format!("{} ({})", text::quote(it.name.as_ref()?), hours(it.node_hours))));
        let more = (spaces.len() > MOST_NAMES).then(|| format!("{} more", spaces.len() - MOST_NAMES));
        let names = Vec::from_iter(named.take(MOST_NAMES).chain(more)).join(", ");
        let cells = counts.map(|count| count.to_string()).into_iter().chain([hours(node_hours(spaces))]);
        table.row(
            cluster,
            team,
            cells.chain(is_priced.then(|| amount.map_or(NOTHING.into(), money))).chain(is_named.then_some(names)),
        );
    }
    table.note(true, "Each ran through a night with no idle shutdown. Nothing shows whether it was in use.");
    table.note(true, "Node-hours alone are those in which nothing else needed the node.");
    table.note_rest(teams.len());
    table
}

pub fn unwatched(report: &Report) -> TextTable {
    let mut table = TextTable::by_cluster("Gaps in the node-hours", &["When"], &["Length"]);
    let mut gaps = Vec::from_iter(report.cost.iter().flat_map(|cost| &cost.unwatched));
    gaps.sort_by_key(|gap| std::cmp::Reverse(gap.period.length()));
    for gap in gaps.iter().take(super::tables::MOST_ROWS) {
        table.row(&gap.cluster, &format::period(report, gap.period), [text::span_ms(gap.period.length() as f64 * 1e3)]);
    }
    table.note_rest(gaps.len());
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_the_digits_that_matter() {
        assert_eq!(
            [0.0, 0.0123, 0.5, 12.34, 123.4, 1_234_567.0].map(hours),
            ["0", "0.012", "0.50", "12.3", "123", "1,234,567"]
        );
        assert_eq!([999.999, -123_456.0].map(money), ["1,000.00", "-123,456.00"]);
    }
}
