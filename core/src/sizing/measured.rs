//! How long each step of a start takes here, from recorded results.

use std::collections::{BTreeMap, VecDeque};

use super::time::Ms;
use crate::record::StartResult;
use crate::startup::{Origin, Path, Phase};

/// Fewer say less than AWS's own figures do.
const FEWEST: usize = 5;
/// Only the latest count, since images and instance types change.
const LATEST: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StartStep {
    WarmStart,
    PreemptStart,
    Launch,
    Pull,
}

#[derive(Debug, Default)]
pub struct MeasuredTimes(BTreeMap<StartStep, VecDeque<Ms>>);

impl MeasuredTimes {
    /// Results come oldest first.
    pub fn add(&mut self, result: &StartResult) {
        // A drill's starts slow each other, and one drill would outvote weeks of others.
        let Some(latency) = result.firm_latency_ms().filter(|_| result.origin != Origin::Drill) else { return };
        let phase = |name| result.phases.iter().find(|phase| phase.name == name).map(|phase| phase.ms);
        // The simulator adds any pull itself.
        let on_a_warm_node = latency - phase(Phase::Image).unwrap_or(0.0);
        match result.path {
            Path::Coexist | Path::Spare => self.record(StartStep::WarmStart, Some(on_a_warm_node)),
            Path::Preempt => self.record(StartStep::PreemptStart, Some(on_a_warm_node)),
            Path::Cold => {
                self.record(StartStep::Launch, phase(Phase::Provision));
                self.record(StartStep::Pull, phase(Phase::Image));
            }
            Path::Unknown => {}
        }
    }

    fn record(&mut self, step: StartStep, ms: Option<f64>) {
        const LONGEST_MS: f64 = 86_400_000.0;
        let samples = self.0.entry(step).or_default();
        samples.extend(ms.filter(|ms| (0.0..=LONGEST_MS).contains(ms)).map(|ms| ms.round() as Ms));
        if samples.len() > LATEST {
            samples.pop_front();
        }
    }

    /// The median, and how many starts it is of.
    pub fn median(&self, step: StartStep) -> Option<(Ms, usize)> {
        let mut samples = Vec::from(self.0.get(&step).filter(|samples| samples.len() >= FEWEST)?.clone());
        samples.sort_unstable();
        Some((samples[samples.len() / 2], samples.len()))
    }
}
