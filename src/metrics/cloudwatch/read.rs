//! Reads back what the canary published, which is all that a CronJob leaves behind.

mod users;

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_cloudwatch::Client;
use canary_core::slo::facts::{ProbeFacts, ReportSource};
use canary_core::slo::period::Period;
use canary_core::slo::{ReportFacts, ReportTerms};
use canary_core::startup::Path;

use super::fetch::{self, FetchError, MetricQuery};
use super::resolution;
use super::series::{Answers, SeriesOwner};

/// A probe that is not given a name has its path's.
const DEFAULT_PROBES: [Path; 3] = [Path::Coexist, Path::Preempt, Path::Cold];

const ONLY_A_JOURNAL: &str = "CloudWatch has no single results, so the slowest starts, the causes' messages and \
    users' templates are left out; a journal has them. Its percentiles are its own estimates. Only scheduled probes count towards an \
    objective, but the other figures include manual probes that were published.";
const EXCLUSIONS_STAY: &str = "CloudWatch cannot leave the excluded times out of percentiles, phases, causes and \
    users' starts. They are left out of everything else.";
const QUIET_CLUSTERS: &str = "CloudWatch does not list a cluster that has been quiet for two weeks. To include one, \
    name it with --expect-cluster, and give --config if its probes have names of their own.";

/// `terms` must have gone through [`fit`](super::fit).
pub async fn read(client: &Client, terms: &ReportTerms) -> Result<ReportFacts, FetchError> {
    let mut facts = ReportFacts { source: ReportSource::CloudWatch, notes: notes(terms), ..ReportFacts::default() };
    let listed = match fetch::list(client).await {
        Err(refusal @ FetchError::Denied { .. }) if !terms.expected_clusters.is_empty() => {
            facts.notes.push(format!("Only the named clusters are shown. {refusal}."));
            BTreeMap::new()
        }
        series => listed_by_cluster(series?, terms),
    };
    let clusters: BTreeSet<&String> = listed.keys().chain(&terms.expected_clusters).collect();
    let reader = ClusterReader { client, terms };
    for cluster in clusters {
        let listed = listed.get(cluster).cloned().unwrap_or_default();
        reader.read_probes(cluster, &listed.probes, &mut facts).await?;
        reader.read_users(cluster, &listed.teams, &mut facts).await?;
        reader.read_promises(cluster, &listed.promises, &mut facts).await?;
        if terms.selection.is_everything() {
            reader.read_pools(cluster, &listed.pools, &mut facts).await?;
        }
    }
    Ok(facts)
}

fn notes(terms: &ReportTerms) -> Vec<String> {
    let notes = [
        (true, ONLY_A_JOURNAL),
        (!terms.excluded.is_empty(), EXCLUSIONS_STAY),
        (!terms.only_expected, QUIET_CLUSTERS),
        (terms.period.from < terms.now - resolution::KEPT_FOR, "CloudWatch keeps nothing older than 455 days."),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.into()).collect()
}

/// The names that a cluster's series have had in the last two weeks.
#[derive(Clone, Default)]
struct Listed {
    probes: BTreeSet<String>,
    teams: BTreeSet<String>,
    promises: BTreeSet<String>,
    pools: BTreeSet<String>,
}

fn listed_by_cluster(series: BTreeSet<BTreeMap<String, String>>, terms: &ReportTerms) -> BTreeMap<String, Listed> {
    let mut clusters = BTreeMap::<String, Listed>::new();
    for mut dimensions in series {
        if let Some(cluster) = dimensions.remove("Cluster").filter(|cluster| terms.wants(cluster)) {
            let listed = clusters.entry(cluster).or_default();
            listed.probes.extend(dimensions.remove("Probe"));
            listed.teams.extend(dimensions.remove("Namespace"));
            listed.promises.extend(dimensions.remove("Promise"));
            listed.pools.extend(dimensions.remove("Pool"));
        }
    }
    clusters
}

struct ClusterReader<'a> {
    client: &'a Client,
    terms: &'a ReportTerms,
}

impl ClusterReader<'_> {
    async fn read_probes(
        &self,
        cluster: &str,
        listed: &BTreeSet<String>,
        facts: &mut ReportFacts,
    ) -> Result<(), FetchError> {
        let terms = self.terms;
        let configured = terms.probes.iter().map(|probe| probe.name.clone()).chain(terms.selection.probes.clone());
        let names: BTreeSet<String> =
            listed.iter().cloned().chain(configured).chain(DEFAULT_PROBES.map(|path| path.to_string())).collect();
        let names = names.into_iter().filter(|name| terms.selection.has_probe(name));
        let candidates: Vec<_> = names.map(|name| (SeriesOwner::probe(cluster, &name), name)).collect();
        let mut series = Answers::default();
        let outcomes = candidates.iter().flat_map(|(owner, _)| owner.outcome_queries());
        self.add_series(&mut series, outcomes.collect(), terms.reach()).await?;

        // Each metric that is read is billed, so details are asked only of the probes that ran.
        let mut probes = Vec::new();
        for (owner, name) in candidates {
            let outcomes = owner.outcomes(&series, terms);
            let has_run = outcomes.first().is_some_and(|first| first.at < terms.period.to);
            if has_run || !owner.due(&series, terms).is_empty() {
                probes.push((owner, name, outcomes));
            } else if listed.contains(&name) {
                facts.notes.push(format!("Probe {name} of {cluster} has no scheduled result up to the period's end."));
            }
        }
        let of_probes =
            |queries: fn(&SeriesOwner) -> Vec<MetricQuery>| probes.iter().flat_map(move |(owner, ..)| queries(owner));
        self.add_series(&mut series, of_probes(SeriesOwner::point_queries).collect(), terms.period).await?;
        let totals = self.totals(of_probes(SeriesOwner::probe_total_queries).collect(), terms.period).await?;
        let previous = self.totals(of_probes(SeriesOwner::latency_queries).collect(), terms.previous).await?;

        for (owner, name, outcomes) in probes {
            let by_name = DEFAULT_PROBES.into_iter().find(|path| path.to_string() == name);
            let probe = ProbeFacts {
                outcomes,
                intended: terms.probe(&name).map(|probe| probe.path).or(by_name),
                previous_latency: owner.latency(&previous),
                ..owner.probe_facts(&series, &totals, terms)
            };
            facts.probes.insert((cluster.into(), name), probe);
        }
        Ok(())
    }

    /// Points at the finest step that each part of the period still has.
    async fn add_series(
        &self,
        answers: &mut Answers,
        queries: Vec<MetricQuery>,
        period: Period,
    ) -> Result<(), FetchError> {
        for (part, step) in resolution::parts(period, self.terms.now) {
            for (query, points) in queries.iter().zip(fetch::points(self.client, &queries, part, step).await?) {
                answers.0.entry(query.clone()).or_default().extend(points);
            }
        }
        Ok(())
    }

    /// One point for the whole period.
    async fn totals(&self, queries: Vec<MetricQuery>, period: Period) -> Result<Answers, FetchError> {
        let step = resolution::round_up(period.length(), resolution::step_at(period.from, self.terms.now));
        let points = fetch::points(self.client, &queries, period, step).await?;
        Ok(Answers(queries.into_iter().zip(points).collect()))
    }
}
