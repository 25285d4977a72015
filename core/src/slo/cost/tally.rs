//! Adds up the node log's lines for a report's two periods, each moment once.

use std::collections::BTreeMap;

use internment::Intern;

use super::long_running::LongRuns;
use super::{Bought, CostReport, PoolCost, Spent, SpentBefore, TeamCost, Unpriced, Unwatched, rounded};
use crate::config::Prices;
use crate::record::nodes::{ByHolder, NodeEntry, NodeHour, NodeKind, PoolShape};
use crate::slo::ReportTerms;
use crate::slo::facts::named;
use crate::slo::period::{Period, Second};
use crate::stretches::{self, Stretch};

const HOUR_MS: f64 = 3_600_000.0;
/// A watcher notes that it still looks more often than this.
const NOTED_WITHIN_MS: i64 = 60_000;

type Name = Option<Intern<String>>;

/// Its times are in milliseconds.
#[derive(Debug, Default)]
pub struct CostFacts {
    /// By name, which is empty for lines that name none.
    clusters: BTreeMap<String, ClusterCost>,
    /// Hours of the period, by instance and capacity type.
    by_type: BTreeMap<(Name, Name), f64>,
    long_runs: LongRuns,
}

#[derive(Debug, Default)]
struct ClusterCost {
    /// At any time.
    watched: Vec<Stretch>,
    /// For the period, and for the one before.
    sums: [PeriodSums; 2],
    pools: BTreeMap<Intern<String>, PoolHistory>,
}

#[derive(Debug, Default)]
struct PeriodSums {
    pools: BTreeMap<Name, HoursAndAmount>,
    teams: BTreeMap<Intern<String>, (f64, f64)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct HoursAndAmount {
    hours: ByHolder,
    amount: ByHolder,
}

/// A warm pool as it was in the period, for the simulator.
#[derive(Debug)]
pub struct PoolHistory {
    /// The latest.
    pub shape: PoolShape,
    /// From each moment, so many placeholders.
    pub sizes: BTreeMap<i64, usize>,
    /// Each line's time, with its `warm` node-hours and their amount.
    pub warm: Vec<(Stretch, f64, f64)>,
    pub bought: Option<Bought>,
}

impl CostFacts {
    pub fn add(&mut self, entry: NodeEntry, terms: &ReportTerms) {
        let during = entry.during();
        match entry {
            _ if !terms.wants(entry.cluster()) => {}
            NodeEntry::Hour(hour) => self.add_hour(hour, during, terms),
            NodeEntry::LongRun(run) => self.long_runs.add(run, during, terms),
        }
    }

    /// A line that a period's edge cuts counts in proportion.
    fn add_hour(&mut self, hour: NodeHour, during: Stretch, terms: &ReportTerms) {
        let cluster = self.clusters.entry(hour.cluster.unwrap_or_default()).or_default();
        let new = stretches::cover(&mut cluster.watched, during.clone());
        let length = (during.end - during.start) as f64;
        let mut warm = BTreeMap::<Name, (f64, f64)>::new();
        for (nth, period) in [terms.period, terms.previous].into_iter().enumerate() {
            let counted = stretches::total(&stretches::clipped(&new, &in_ms(period)));
            let (sums, hours_a_second) = (&mut cluster.sums[nth], counted as f64 / length / 3_600.0);
            for group in hour.groups.iter().filter(|_| counted > 0) {
                let price = price_of(group.kind, &terms.prices).unwrap_or_default();
                let mut seconds = if terms.selection.is_everything() { group.seconds } else { ByHolder::default() };
                for (team, its) in group.teams.iter().filter(|(team, _)| terms.selection.has_users_of(Some(team))) {
                    let (hours, amount) = sums.teams.entry(*team).or_default();
                    (*hours, *amount) = (*hours + its * hours_a_second, *amount + its * hours_a_second * price);
                    seconds.spaces += if terms.selection.is_everything() { 0.0 } else { *its };
                }
                let pool = sums.pools.entry(group.kind.pool).or_default();
                pool.hours.add(&seconds, hours_a_second);
                pool.amount.add(&seconds, hours_a_second * price);
                if nth == 0 {
                    let of_type = self.by_type.entry((group.kind.instance_type, group.kind.capacity_type)).or_default();
                    *of_type += seconds.total() * hours_a_second;
                    let (hours, amount) = warm.entry(group.kind.pool).or_default();
                    (*hours, *amount) =
                        (*hours + seconds.warm * hours_a_second, *amount + seconds.warm * hours_a_second * price);
                }
            }
        }
        let counted = stretches::clipped(&new, &in_ms(terms.period));
        let Some((first, last)) = counted.first().zip(counted.last()).filter(|_| terms.selection.is_everything())
        else {
            return;
        };
        for shape in hour.pools {
            let sizes =
                shape.sizes.iter().map(|&(second, size)| (during.start + i64::from(second) * 1_000, size.into()));
            let new = || PoolHistory { shape: shape.clone(), sizes: BTreeMap::new(), warm: Vec::new(), bought: None };
            let history = cluster.pools.entry(shape.pool).or_insert_with(new);
            history.sizes.extend(sizes);
            let (hours, amount) = warm.get(&Some(shape.pool)).copied().unwrap_or_default();
            history.warm.push((first.start..last.end, hours, amount));
            history.shape = shape;
        }
    }

    /// Those that have not been replayed, each with its cluster.
    pub fn pools_to_replay(&mut self) -> impl Iterator<Item = (&str, &mut PoolHistory)> {
        let each = self
            .clusters
            .iter_mut()
            .flat_map(|(name, it)| it.pools.values_mut().map(move |pool| (name.as_str(), pool)));
        each.filter(|(_, pool)| pool.bought.is_none())
    }

    /// `None` if no node was watched in the period, or only probes are asked about. Caveats go into `notes`.
    pub fn report(self, terms: &ReportTerms, notes: &mut Vec<String>) -> Option<CostReport> {
        let so_far = Period { to: terms.end(), ..terms.period };
        let watched_in =
            |cluster: &ClusterCost, period| stretches::total(&stretches::clipped(&cluster.watched, &in_ms(period)));
        let clusters = Vec::from_iter(
            self.clusters.iter().filter(|(_, it)| watched_in(it, terms.period) + watched_in(it, terms.previous) > 0),
        );
        let [watched, watched_before] = [terms.period, terms.previous]
            .map(|period| clusters.iter().map(|(_, it)| watched_in(it, period)).sum::<i64>() as f64 / HOUR_MS);
        if watched == 0.0 || !terms.selection.has_users_of(terms.selection.namespace.as_deref()) {
            return None;
        }
        let has_price = |(instance_type, capacity_type): (Name, Name)| {
            price_of(NodeKind { instance_type, capacity_type, ..NodeKind::default() }, &terms.prices).is_some()
        };
        // With no price for any node, zero would be a wrong number.
        let is_priced = self.by_type.keys().copied().any(has_price);
        let priced = |amount: f64| is_priced.then(|| rounded(amount));
        let (mut pools, mut teams, mut unwatched, mut whole) =
            (Vec::new(), Vec::new(), Vec::new(), [HoursAndAmount::default(); 2]);
        for (name, cluster) in &clusters {
            let ([now, before], was_watched) = (&cluster.sums, watched_in(cluster, terms.previous) > 0);
            for (whole, sums) in whole.iter_mut().zip(&cluster.sums) {
                sums.pools.values().for_each(|pool| whole.add(pool));
            }
            for pool in std::collections::BTreeSet::from_iter(now.pools.keys().chain(before.pools.keys())) {
                let spent = |sums: &PeriodSums| sums.pools.get(pool).copied().unwrap_or_default().spent(is_priced);
                let bought = pool.and_then(|pool| cluster.pools.get(&pool)?.bought);
                pools.push(PoolCost {
                    cluster: named(name),
                    pool: *pool,
                    spent: spent(now),
                    previous: was_watched.then(|| spent(before)),
                    bought: bought.map(|it| Bought {
                        amount_per_hour_saved: it.amount_per_hour_saved.filter(|it| *it > 0.0),
                        ..it
                    }),
                });
            }
            for team in std::collections::BTreeSet::from_iter(now.teams.keys().chain(before.teams.keys())) {
                let [now, before] = [now, before].map(|sums| sums.teams.get(team).copied().unwrap_or_default());
                teams.push(TeamCost {
                    cluster: named(name),
                    namespace: *team,
                    node_hours: rounded(now.0),
                    amount: priced(now.1),
                    previous_node_hours: was_watched.then(|| rounded(before.0)),
                    previous_amount: priced(before.1).filter(|_| was_watched),
                });
            }
            unwatched.extend(
                gaps(&cluster.watched, so_far, terms.now).map(|period| Unwatched { cluster: named(name), period }),
            );
        }
        pools.retain(|pool| pool.spent.total_node_hours + pool.previous.map_or(0.0, |it| it.total_node_hours) > 0.0);
        pools.sort_by(|a, b| b.spent.total_node_hours.total_cmp(&a.spent.total_node_hours));
        teams.sort_by(|a, b| b.amount.unwrap_or(b.node_hours).total_cmp(&a.amount.unwrap_or(a.node_hours)));
        let used = self.by_type.iter().filter(|(_, hours)| **hours > 0.0 && !terms.prices.is_empty());
        let is_overpriced = |(instance_type, capacity_type): (Name, Name)| {
            capacity_type.is_some_and(|it| *it == "spot")
                && instance_type.is_some_and(|name| terms.prices.exactly(&name, Some("spot")).is_none())
        };
        if used.clone().any(|(kind, _)| has_price(*kind) && is_overpriced(*kind)) {
            notes.push(
                "Some Spot nodes have the one price of their instance type. Give it a `spot` price under [prices]."
                    .into(),
            );
        }
        let unpriced = used.filter(|(kind, _)| !has_price(**kind));
        Some(CostReport {
            spent: whole[0].spent(is_priced),
            watched_hours: rounded(watched),
            unwatched_hours: rounded((so_far.length() as f64 / 3_600.0 * clusters.len() as f64 - watched).max(0.0)),
            unwatched,
            previous: (watched_before > 0.0)
                .then(|| SpentBefore { spent: whole[1].spent(is_priced), watched_hours: rounded(watched_before) }),
            pools,
            teams,
            unpriced: unpriced
                .map(|(&(instance_type, capacity_type), hours)| Unpriced {
                    instance_type,
                    capacity_type,
                    node_hours: rounded(*hours),
                })
                .collect(),
            long_running: self.long_runs.listed(terms, notes),
        })
    }
}

impl HoursAndAmount {
    fn add(&mut self, other: &Self) {
        self.hours.add(&other.hours, 1.0);
        self.amount.add(&other.amount, 1.0);
    }

    fn spent(self, is_priced: bool) -> Spent {
        let (node_hours, amount) = (self.hours.map(rounded), is_priced.then(|| self.amount.map(rounded)));
        Spent {
            node_hours,
            total_node_hours: rounded(node_hours.total()),
            amount,
            total_amount: amount.map(|it| rounded(it.total())),
        }
    }
}

/// Rounded outwards to the second.
fn gaps(watched: &[Stretch], period: Period, now: Second) -> impl Iterator<Item = Period> {
    let (first, last) = (watched.first().map_or(0, |it| it.start), watched.last().map_or(0, |it| it.end));
    let until = if now * 1_000 - last <= NOTED_WITHIN_MS { last } else { i64::MAX };
    let owed = stretches::clipped(std::slice::from_ref(&(first..until)), &in_ms(period));
    stretches::without(&owed, watched)
        .into_iter()
        .map(|gap| Period { from: gap.start / 1_000, to: (gap.end + 999) / 1_000 })
}

pub(super) fn in_ms(period: Period) -> Stretch {
    period.from * 1_000..period.to * 1_000
}

pub(super) fn price_of(kind: NodeKind, prices: &Prices) -> Option<f64> {
    prices.of(&kind.instance_type?, kind.capacity_type.as_deref().map(String::as_str))
}
