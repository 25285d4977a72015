//! Where the node-hours and the money went. As JSON it is the report's `cost`.

mod long_running;
mod tally;
#[cfg(test)]
mod tests;

use internment::Intern;
pub use long_running::LongRunning;
use serde::Serialize;
pub use tally::{CostFacts, PoolHistory};

use super::period::Period;
use crate::record::nodes::ByHolder;

#[derive(Debug, Serialize)]
pub struct CostReport {
    #[serde(flatten)]
    pub spent: Spent,
    /// Over all clusters. The rest of the period so far is in no figure.
    pub watched_hours: f64,
    pub unwatched_hours: f64,
    /// The gaps since a cluster was first watched.
    pub unwatched: Vec<Unwatched>,
    pub previous: Option<SpentBefore>,
    pub pools: Vec<PoolCost>,
    /// The costliest first, as are the Spaces.
    pub teams: Vec<TeamCost>,
    pub long_running: Vec<LongRunning>,
    /// What the amounts leave out.
    pub unpriced: Vec<Unpriced>,
}

/// The amounts are `None` without prices.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spent {
    pub node_hours: ByHolder,
    pub total_node_hours: f64,
    pub amount: Option<ByHolder>,
    pub total_amount: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct SpentBefore {
    #[serde(flatten)]
    pub spent: Spent,
    pub watched_hours: f64,
}

#[derive(Debug, Serialize)]
pub struct Unwatched {
    pub cluster: Option<String>,
    #[serde(flatten)]
    pub period: Period,
}

#[derive(Debug, Serialize)]
pub struct PoolCost {
    pub cluster: Option<String>,
    /// `None` for the nodes of no warm pool.
    pub pool: Option<Intern<String>>,
    #[serde(flatten)]
    pub spent: Spent,
    pub previous: Option<Spent>,
    /// `None` without demand to replay.
    pub bought: Option<Bought>,
}

/// What the simulator makes of the recorded demand with the pool as it was, against no pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Bought {
    /// The time in which both the nodes and the demand were watched.
    pub replayed_hours: f64,
    pub starts: usize,
    pub cold_starts_spared: i64,
    pub waiting_saved_hours: f64,
    /// The `warm` node-hours of that time, and their amount, for each hour of waiting saved.
    pub node_hours_per_hour_saved: Option<f64>,
    pub amount_per_hour_saved: Option<f64>,
    /// Whether a new node's times were measured here. Otherwise they are those of AWS's guide.
    pub times_measured: bool,
}

#[derive(Debug, Serialize)]
pub struct TeamCost {
    pub cluster: Option<String>,
    pub namespace: Intern<String>,
    pub node_hours: f64,
    pub amount: Option<f64>,
    pub previous_node_hours: Option<f64>,
    pub previous_amount: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Unpriced {
    pub instance_type: Option<Intern<String>>,
    pub capacity_type: Option<Intern<String>>,
    pub node_hours: f64,
}

/// Fine enough for a run of a few seconds.
fn rounded(figure: f64) -> f64 {
    (figure * 1e6).round() / 1e6 + 0.0
}
