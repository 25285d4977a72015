//! Reads real users' starts, and the pools whose plans are held against them.

use std::collections::{BTreeMap, BTreeSet};

use canary_core::record::ms;
use canary_core::slo::facts::{NodeCount, PoolFacts, StartKind, UserCounts};
use canary_core::slo::period::{Period, Second};
use canary_core::slo::{GoodCount, ReportFacts};
use canary_core::text;

use super::ClusterReader;
use crate::metrics::cloudwatch::fetch::{FetchError, MetricQuery, Statistic};
use crate::metrics::cloudwatch::resolution;
use crate::metrics::cloudwatch::series::{Answers, SeriesOwner};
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
            let users = owners.map(|(kind, owner)| (kind, owner.user_facts(&totals, terms.users_target_ms)));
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
            let team = facts.teams.entry((cluster.into(), name.clone())).or_default();
            team.target_ms = terms.users_target_ms;
            team.starts.insert(kind, starts);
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
        for pool in terms.pools(read.keys().cloned()) {
            let nodes = read.remove(&pool).unwrap_or_default();
            let since = nodes.first().map_or(terms.period.from, |first| first.at);
            let within = match terms.promise_for(&pool) {
                Some(promise) if Some(ms(promise.within)) == terms.users_target_ms => {
                    self.within(cluster, since).await?
                }
                Some(promise) => {
                    facts.notes.push(format!(
                        "CloudWatch knows starts only as within the promise or not, and a plan promises {}. \
                         Set [watch] good_within to that, or report from the journal.",
                        text::span(promise.within)
                    ));
                    GoodCount::default()
                }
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

    async fn within(&self, cluster: &str, since: Second) -> Result<GoodCount, FetchError> {
        let owners = StartKind::ALL.map(|kind| SeriesOwner::users(cluster, kind));
        let queries = owners.iter().flat_map(SeriesOwner::good_queries).collect();
        let totals = self.totals(queries, Period { from: since, ..self.terms.period }).await?;
        Ok(owners.iter().map(|owner| owner.counts(&totals)).sum::<UserCounts>().within)
    }
}
