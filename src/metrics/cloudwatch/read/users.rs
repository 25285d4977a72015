//! Reads real users' starts, and the pools whose plans are held against them.

use std::collections::{BTreeMap, BTreeSet};

use canary_core::record::ms;
use canary_core::slo::facts::{ByPromise, NodeCount, PoolFacts, PromiseFacts, StartKind, UserCounts};
use canary_core::slo::period::{Period, Second};
use canary_core::slo::{GoodCount, ReportFacts};
use canary_core::text;

use super::ClusterReader;
use crate::metrics::cloudwatch::fetch::{FetchError, MetricQuery, Statistic};
use crate::metrics::cloudwatch::resolution;
use crate::metrics::cloudwatch::series::{Answers, SeriesOwner, good_queries};
use crate::metrics::samples::Metric;

impl ClusterReader<'_> {
    pub(super) async fn read_users(
        &self,
        cluster: &str,
        listed: &BTreeSet<String>,
        facts: &mut ReportFacts,
    ) -> Result<(), FetchError> {
        let terms = self.terms;
        let mut not_in_a_team = 0;
        if terms.selection.is_everything() {
            let owners = StartKind::ALL.map(|kind| (kind, SeriesOwner::users(cluster, kind)));
            let queries = owners.iter().flat_map(|(_, owner)| owner.user_total_queries());
            let totals = self.totals(queries.collect(), terms.period).await?;
            let users = owners.map(|(kind, owner)| (kind, owner.user_facts(&totals)));
            for (kind, users) in users.into_iter().filter(|(_, users)| users.counts.starts > 0) {
                not_in_a_team = users.counts.starts.saturating_add(not_in_a_team);
                facts.users.insert((cluster.into(), kind), users);
            }
        }

        let names: BTreeSet<_> = listed.iter().chain(&terms.expected_teams).chain(&terms.selection.namespace).collect();
        let names = names.into_iter().filter(|name| terms.selection.has_users_of(Some(name)));
        let owners: Vec<_> = names
            .flat_map(|name| StartKind::ALL.map(|kind| (name, kind, SeriesOwner::team(cluster, name, kind))))
            .collect();
        let queries = owners.iter().flat_map(|(.., owner)| owner.team_total_queries());
        let totals = self.totals(queries.collect(), terms.period).await?;
        let starts = owners.iter().map(|(name, kind, owner)| (*name, *kind, owner.team_facts(&totals)));
        for (name, kind, starts) in starts.filter(|(.., starts)| starts.counts.starts > 0) {
            not_in_a_team = not_in_a_team.saturating_sub(starts.counts.starts);
            facts.teams.entry((cluster.into(), name.clone())).or_default().starts.insert(kind, starts);
        }
        if not_in_a_team > 0 {
            facts.notes.push(format!(
                "No team has {} of {cluster}: an earlier release published them, or their team has been quiet for \
                 two weeks. Name it with -n, or under [watch] in --config.",
                text::count(not_in_a_team as usize, "user's start")
            ));
        }
        Ok(())
    }

    /// Splits the starts that [`Self::read_users`] has read.
    pub(super) async fn read_promises(
        &self,
        cluster: &str,
        listed: &BTreeSet<String>,
        facts: &mut ReportFacts,
    ) -> Result<(), FetchError> {
        let configured = self.terms.named_promises.iter().filter_map(|promise| promise.name.as_ref());
        let names = BTreeSet::from_iter(listed.iter().chain(configured));
        let queries = |promise: &String, team: Option<&String>| {
            let mut dimensions = vec![("Cluster", cluster.to_owned()), ("Promise", promise.clone())];
            dimensions.extend(team.map(|team| ("Namespace", team.clone())));
            let metric = team.map_or(Metric::PromiseStartWithinTarget, |_| Metric::TeamPromiseStartWithinTarget);
            good_queries(metric, &dimensions)
        };
        let teams = facts.teams.keys().filter(|(of, _)| of == cluster).map(|(_, team)| Some(team));
        let asked = teams.chain([None]).flat_map(|team| names.iter().flat_map(move |name| queries(name, team)));
        let totals = self.totals(asked.collect(), self.terms.period).await?;
        let split = |all: UserCounts, team: Option<&String>| {
            let named = names.iter().map(|&name| (name.clone(), totals.good_count(&queries(name, team))));
            by_promise(all, named, self.terms.users_target_ms)
        };
        let all =
            facts.users.iter().filter(|((of, _), _)| of == cluster).map(|(_, users)| users.counts).sum::<UserCounts>();
        facts.promises.extend((all.starts > 0).then(|| (cluster.into(), split(all, None))));
        for ((_, name), team) in facts.teams.iter_mut().filter(|((of, _), _)| of == cluster) {
            team.promises = split(team.starts.values().map(|starts| starts.counts).sum(), Some(name));
        }
        Ok(())
    }

    pub(super) async fn read_pools(
        &self,
        cluster: &str,
        listed: &BTreeSet<String>,
        facts: &mut ReportFacts,
    ) -> Result<(), FetchError> {
        let terms = self.terms;
        let mut read = BTreeMap::new();
        for pool in terms.pools(listed.iter().cloned()).into_iter().filter(|pool| !pool.is_empty()) {
            let nodes = self.node_counts(cluster, &pool).await?;
            read.extend((!nodes.is_empty()).then_some((pool, nodes)));
        }
        let pools = terms.pools(read.keys().cloned());
        let is_all_one =
            pools.len() == 1 && facts.promises.get(cluster).is_none_or(|by| by.keys().all(Option::is_none));
        for pool in pools {
            let nodes = read.remove(&pool).unwrap_or_default();
            let since = nodes.first().map_or(terms.period.from, |first| first.at);
            let within = match terms.promise_for(&pool) {
                Some(promise) => match self.within_plan(cluster, &pool, since).await? {
                    own if own.total > 0 => own,
                    _ if is_all_one && Some(ms(promise.within)) == terms.users_target_ms => {
                        self.within(cluster, since).await?
                    }
                    none => {
                        facts.notes.push(format!(
                            "CloudWatch has no start that was held against the {} that a plan promises. The watcher \
                             needs the plan in its config for that. The journal has them.",
                            text::span(promise.within)
                        ));
                        none
                    }
                },
                None => GoodCount::default(),
            };
            facts.pools.insert((cluster.into(), pool), PoolFacts { nodes, within });
        }
        Ok(())
    }

    async fn node_counts(&self, cluster: &str, pool: &str) -> Result<Vec<NodeCount>, FetchError> {
        let dimensions = vec![("Cluster", cluster.to_owned()), ("Pool", pool.to_owned())];
        let query = |stat| MetricQuery { metric: Metric::PoolNodes, dimensions: dimensions.clone(), stat };
        let (sums, readings) = (query(Statistic::Sum), query(Statistic::SampleCount));
        let mut answers = Answers::default();
        self.add_series(&mut answers, vec![sums.clone(), readings.clone()], self.terms.period).await?;
        let mean = |(at, readings): (Second, f64)| NodeCount {
            at,
            spread: resolution::step_at(at, self.terms.now),
            nodes: answers.at(&sums, at) / readings.max(1.0),
        };
        Ok(answers.points(&readings).map(mean).collect())
    }

    async fn within_plan(&self, cluster: &str, pool: &str, since: Second) -> Result<GoodCount, FetchError> {
        if pool.is_empty() {
            return Ok(GoodCount::default());
        }
        let queries = good_queries(Metric::PoolStartWithinPlan, &[("Cluster", cluster.into()), ("Pool", pool.into())]);
        Ok(self.totals(queries.to_vec(), Period { from: since, ..self.terms.period }).await?.good_count(&queries))
    }

    async fn within(&self, cluster: &str, since: Second) -> Result<GoodCount, FetchError> {
        let owners = StartKind::ALL.map(|kind| SeriesOwner::users(cluster, kind));
        let queries = owners.iter().flat_map(SeriesOwner::good_queries).collect();
        let totals = self.totals(queries, Period { from: since, ..self.terms.period }).await?;
        Ok(owners.iter().map(|owner| owner.counts(&totals)).sum::<UserCounts>().within)
    }
}

/// Of a named promise only the starts that were judged are known. The usual one has the rest.
fn by_promise(
    mut rest: UserCounts,
    named: impl Iterator<Item = (String, GoodCount)>,
    target_ms: Option<f64>,
) -> ByPromise {
    let mut promises = ByPromise::new();
    for (name, within) in named.filter(|(_, within)| within.total > 0) {
        rest.starts = rest.starts.saturating_sub(within.total);
        rest.within.total = rest.within.total.saturating_sub(within.total);
        rest.within.good = rest.within.good.saturating_sub(within.good).min(rest.within.total);
        let counts = UserCounts { starts: within.total, within, ..UserCounts::default() };
        promises.insert(Some(name), PromiseFacts { counts, ..PromiseFacts::default() });
    }
    promises.extend((rest.starts > 0).then_some((None, PromiseFacts { counts: rest, target_ms, cause: None })));
    promises
}
