//! What a report takes from the logs beside one journal.

use std::collections::BTreeMap;
use std::io::{self, Read};

use canary_core::record::StartResult;
use canary_core::record::demand::{Demand, Span};
use canary_core::record::pool::PoolReading;
use canary_core::sizing::measured::MeasuredTimes;
use canary_core::sizing::{DemandHistory, bought};
use canary_core::slo::ReportTerms;
use canary_core::slo::cost::CostFacts;
use canary_core::slo::period::timestamp;
use canary_core::text;

use crate::store::{Log, demand, node_log, pool_log};

/// Each keeps a few hundred samples.
const MOST_INSTANCE_TYPES: usize = 200;

pub struct LogsBeside<'a> {
    terms: &'a ReportTerms,
    cost: &'a mut CostFacts,
    pub readings: Vec<PoolReading>,
    /// When users' starts were being recorded.
    pub watched: Vec<Span>,
    /// The period's, if there is a pool to replay it on.
    demand: DemandHistory,
    /// Whose node log this is.
    clusters: Vec<String>,
    pub notes: Vec<String>,
}

/// By instance type.
#[derive(Default)]
pub struct TimesByType(BTreeMap<Option<String>, MeasuredTimes>);

impl TimesByType {
    pub fn add(&mut self, result: &StartResult) {
        let instance_type = result.node.as_ref().and_then(|node| node.instance_type.clone());
        if self.0.len() < MOST_INSTANCE_TYPES || self.0.contains_key(&instance_type) {
            self.0.entry(instance_type).or_default().add(result);
        }
    }
}

impl<'a> LogsBeside<'a> {
    pub fn new(terms: &'a ReportTerms, cost: &'a mut CostFacts) -> Self {
        let (readings, watched, clusters, notes) = Default::default();
        Self { terms, cost, readings, watched, demand: DemandHistory::default(), clusters, notes }
    }

    /// The node log must come before the demand log.
    pub fn read(&mut self, log: Log, input: &mut dyn Read) -> io::Result<()> {
        match log {
            Log::Nodes => self.read_nodes(input),
            Log::Pool => pool_log::read(input, |reading| self.readings.push(reading)),
            Log::Demand => {
                let since = self.cost.pools_to_replay().next().map(|_| timestamp(self.terms.period.from));
                let demand: Demand = demand::read_since(input, since)?;
                self.demand.add_log(&demand);
                self.watched = demand.watched;
                Ok(())
            }
        }
    }

    fn read_nodes(&mut self, input: &mut dyn Read) -> io::Result<()> {
        let too_new = node_log::read(input, |entry| {
            if !self.clusters.iter().any(|known| known == entry.cluster()) {
                self.clusters.push(entry.cluster().into());
            }
            self.cost.add(entry, self.terms);
        })?;
        let lines = text::count(too_new, "line");
        self.notes.extend(
            (too_new > 0).then(|| format!("Skipped {lines} of the node log as too new. Upgrade spaces-canary.")),
        );
        Ok(())
    }

    /// Says what each pool bought, once the journal has given the `times`.
    pub fn replay(&mut self, times: &TimesByType) {
        let (demand, unmeasured) = (std::mem::take(&mut self.demand), MeasuredTimes::default());
        let ours = self.cost.pools_to_replay().filter(|(cluster, _)| self.clusters.iter().any(|ours| ours == cluster));
        let pools = Vec::from_iter(ours.map(|(_, pool)| pool));
        let is_the_only_pool = pools.len() == 1;
        for pool in pools {
            let measured = times.0.get(&pool.shape.instance_type.map(|name| name.to_string())).unwrap_or(&unmeasured);
            pool.bought = bought::replay(pool, &demand, measured, is_the_only_pool);
        }
    }
}
