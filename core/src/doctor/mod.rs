//! Finds what will make Spaces slow: pure checks over one [`Survey`] of the cluster.

mod checks;
mod cost;
mod finding;
mod fix;
mod forecast;
mod spread;
#[cfg(test)]
mod tests;

pub use cost::Cost;
pub use finding::{Check, Severity};
pub use fix::FixStep;
pub use forecast::Forecast;
use serde::Serialize;

use crate::survey::Survey;

/// What `doctor` says, and what `--json` prints.
#[derive(Debug, Serialize)]
pub struct Diagnosis {
    schema: u32,
    /// The worst of the checks.
    pub status: Severity,
    pub checks: Vec<Check>,
    /// One for each kind of Space that is probed.
    pub forecasts: Vec<Forecast>,
    /// `None` without prices.
    pub cost: Option<Cost>,
}

impl Diagnosis {
    pub fn of(survey: &Survey) -> Self {
        let checks = checks::run(survey);
        let mut forecasts = Vec::new();
        for forecast in survey.subjects.iter().map(|subject| Forecast::of(survey, subject)) {
            if !forecasts.contains(&forecast) {
                forecasts.push(forecast);
            }
        }
        let status = checks.iter().map(|check| check.status).max().unwrap_or(Severity::Unknown);
        Self { schema: 1, status, checks, forecasts, cost: Cost::of(survey) }
    }
}
