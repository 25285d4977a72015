//! Real users by namespace and template, each beside the probe that stands in for them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::facts::{ProbeTarget, StartFacts, StartKind, TeamFacts, UserCounts, only_target};
use super::promises::PromiseRow;
use super::record_gaps::RecordCoverage;
use super::report::SloStatus;
use super::tally::Interval;
use super::{GoodCount, ReportTerms};
use crate::record::histogram::Percentiles;
use crate::startup::Code;

#[derive(Debug, Serialize)]
pub struct Team {
    pub cluster: Option<String>,
    pub namespace: String,
    /// Under several promises, the mean of theirs over its starts.
    pub objective: Option<f64>,
    /// `None` without an objective. A miss of any one promise is the team's.
    pub status: Option<SloStatus>,
    pub met: Option<bool>,
    /// The share of the time in which its starts were recorded, if the source says.
    pub coverage: Option<f64>,
    pub target_ms: Option<f64>,
    pub interval: Option<Interval>,
    pub budget_left: Option<f64>,
    #[serde(flatten)]
    pub starts: Breakdown,
    pub promises: Vec<PromiseRow>,
    /// The most used first.
    pub templates: Vec<TemplateRow>,
}

#[derive(Debug, Serialize)]
pub struct TemplateRow {
    pub template: Option<String>,
    #[serde(flatten)]
    pub starts: Breakdown,
}

/// Starts all together, and new and resumed apart.
#[derive(Debug, Serialize)]
pub struct Breakdown {
    #[serde(flatten)]
    pub counts: UserCounts,
    #[serde(flatten)]
    pub beside: Beside,
    pub new: Option<StartRow>,
    pub resumed: Option<StartRow>,
}

#[derive(Debug, Serialize)]
pub struct StartRow {
    #[serde(flatten)]
    pub counts: UserCounts,
    #[serde(flatten)]
    pub beside: Beside,
    pub latency: Option<Percentiles>,
    /// The commonest among the starts that missed the target.
    pub cause: Option<Code>,
}

/// The probe that these starts are compared with, if there is one.
#[derive(Debug, Default, Serialize)]
pub struct Beside {
    pub probe: Option<String>,
    pub probe_attainment: Option<f64>,
}

/// An unsteered probe, which makes the Space that a user would.
pub(super) struct StandIn {
    pub cluster: Option<String>,
    pub probe: String,
    pub space: ProbeTarget,
    pub start: StartKind,
    pub attainment: Option<f64>,
}

impl Team {
    pub(super) fn new(
        cluster: Option<String>,
        namespace: String,
        facts: TeamFacts,
        record: &RecordCoverage,
        stand_ins: &[StandIn],
        terms: &ReportTerms,
    ) -> Self {
        let own = || stand_ins.iter().filter(|it| it.cluster == cluster && it.space.namespace == namespace);
        let of_template = |template: &Option<String>| own().filter(|it| it.space.template == *template).collect();
        let row = |(template, starts)| {
            let probes: Vec<_> = of_template(&template);
            TemplateRow { starts: Breakdown::new(&starts, &probes), template }
        };
        let mut templates: Vec<_> = facts.templates.into_iter().map(row).collect();
        templates.sort_by_key(|row| Reverse(row.starts.counts.starts));
        let probes: Vec<_> = match templates.iter().find(|row| row.starts.beside.probe.is_some()) {
            Some(most_used) => of_template(&most_used.template),
            None => own().filter(|_| templates.is_empty()).collect(),
        };
        let starts = Breakdown::new(&facts.starts, &probes);
        let (target_ms, is_covered) = (only_target(&facts.promises), record.is_enough(terms));
        let promises = facts.promises.into_iter().map(|it| PromiseRow::new(cluster.clone(), it, is_covered, terms));
        let promises = Vec::from_iter(promises);
        let (judged, objective) = under_objectives(&promises);
        let status = objective.map(|objective| match promises.iter().any(|row| row.met == Some(false)) {
            true => SloStatus::Missed,
            false => SloStatus::of(judged, objective, is_covered),
        });
        Self {
            cluster,
            namespace,
            objective,
            status,
            met: status.and_then(SloStatus::met),
            coverage: record.share,
            target_ms,
            interval: starts.counts.within.interval(),
            budget_left: objective.and_then(|objective| judged.budget_left(objective)),
            starts,
            promises,
            templates,
        }
    }
}

/// The starts whose promise has an objective, and the share of them that may not be late.
fn under_objectives(promises: &[PromiseRow]) -> (GoodCount, Option<f64>) {
    let judged = Vec::from_iter(promises.iter().filter_map(|row| Some((row.counts, row.objective?))));
    let within = judged.iter().map(|(counts, _)| *counts).sum::<UserCounts>().within;
    let owed: f64 = judged.iter().map(|(counts, objective)| counts.within.total as f64 * objective).sum();
    // Rounded down, so that a team which meets each objective exactly meets their mean.
    let mean = (judged.len() > 1 && within.total > 0).then(|| (owed / within.total as f64 * 1e6 + 1e-6).floor() / 1e6);
    (within, mean.or(judged.first().map(|(_, objective)| *objective)))
}

impl Breakdown {
    fn new(starts: &BTreeMap<StartKind, StartFacts>, probes: &[&StandIn]) -> Self {
        let row = |kind| {
            let StartFacts { counts, latency, cause } = *starts.get(&kind)?;
            Some(StartRow { counts, beside: Beside::nearest(probes, kind), latency, cause })
        };
        Self {
            counts: starts.values().map(|facts| facts.counts).sum(),
            beside: Beside::nearest(probes, StartKind::New),
            new: row(StartKind::New),
            resumed: row(StartKind::Resumed),
        }
    }

    pub fn by_kind(&self) -> impl Iterator<Item = (StartKind, &StartRow)> {
        let rows = StartKind::ALL.into_iter().zip([&self.new, &self.resumed]);
        rows.filter_map(|(kind, row)| Some((kind, row.as_ref()?)))
    }
}

impl Beside {
    /// A probe that has data, and of those one that starts its Space the same way.
    fn nearest(probes: &[&StandIn], kind: StartKind) -> Self {
        let nearest = probes.iter().min_by_key(|it| (it.attainment.is_none(), it.start != kind));
        nearest.map(|it| Self { probe: Some(it.probe.clone()), probe_attainment: it.attainment }).unwrap_or_default()
    }
}
