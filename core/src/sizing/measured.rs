//! How long each step of a start takes here, from recorded results.

use std::collections::{BTreeMap, VecDeque};

use super::model::Times;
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
pub struct MeasuredTimes {
    all: Samples,
    /// Of the starts that waited for their IDE, as a user does.
    checked: Samples,
}

#[derive(Debug, Default)]
struct Samples(BTreeMap<StartStep, VecDeque<Ms>>);

impl MeasuredTimes {
    /// Results come oldest first.
    pub fn add(&mut self, result: &StartResult) {
        self.all.add(result);
        if result.ide_checked {
            self.checked.add(result);
        }
    }

    pub fn or_the_guides(&self) -> Times {
        let time = |step, assumed| self.median(step).map_or(assumed, |(median, _)| median);
        let Times { warm_start, preempt_start, launch, pull, terminate } = Times::GUIDE;
        Times {
            warm_start: time(StartStep::WarmStart, warm_start),
            preempt_start: time(StartStep::PreemptStart, preempt_start),
            launch: time(StartStep::Launch, launch),
            pull: time(StartStep::Pull, pull),
            terminate,
        }
    }

    /// The median, and how many starts it is of.
    pub fn median(&self, step: StartStep) -> Option<(Ms, usize)> {
        self.checked.median(step).or_else(|| self.all.median(step))
    }
}

impl Samples {
    fn add(&mut self, result: &StartResult) {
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

    fn median(&self, step: StartStep) -> Option<(Ms, usize)> {
        let mut samples = Vec::from(self.0.get(&step).filter(|samples| samples.len() >= FEWEST)?.clone());
        samples.sort_unstable();
        Some((samples[samples.len() / 2], samples.len()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    #[test]
    fn starts_that_waited_for_their_ide_are_preferred_once_there_are_enough() {
        let mut times = MeasuredTimes::default();
        let mut add = |count, latency_ms: u32, ide_checked: bool| {
            let result = from_json(json!({
                "schema": 1, "id": "a", "started_at": "2026-12-01T00:00:00Z", "verdict": "healthy", "path": "coexist",
                "latency_ms": latency_ms, "ide_checked": ide_checked,
            }));
            (0..count).for_each(|_| times.add(&result));
            times.median(StartStep::WarmStart)
        };
        assert_eq!(add(50, 3_000, false), Some((3_000, 50)));
        assert_eq!(add(4, 7_000, true), Some((3_000, 54)));
        assert_eq!(add(1, 7_000, true), Some((7_000, 5)));
        assert_eq!(add(500, 3_000, false), Some((7_000, 5)));
    }
}
