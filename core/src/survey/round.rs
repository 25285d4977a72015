//! Schedules for several probes that let an empty node go.
//!
//! Each probe may land on an empty node and restart its `consolidateAfter`. Spaced evenly, every probe needs such a
//! gap after it. Back to back, they all share one.

use std::time::Duration;

/// In minutes. Each divides an hour or a day, and is a `ProbePeriod` of the CloudFormation stack.
const PERIODS: [u64; 10] = [10, 15, 20, 30, 60, 120, 180, 360, 720, 1_440];

/// Probes that run one after another, and then rest. Times are in minutes.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    step: u64,
    period: u64,
}

impl Round {
    /// The shortest round of probes that each last for `life`, which leaves more than `quiet` with none.
    ///
    /// It is daily if even that is too short.
    pub fn of(probes: usize, life: Duration, quiet: Duration) -> Self {
        let minutes = |span: Duration| span.as_secs().div_ceil(60);
        let step = minutes(life).max(1);
        // One more, for the last probe's cleanup and for Karpenter to look.
        let needed = (probes as u64 * step).saturating_add(minutes(quiet)).saturating_add(1);
        Self { step, period: PERIODS.into_iter().find(|period| *period >= needed).unwrap_or(1_440) }
    }

    /// For a probe that joins only some of the rounds: those six hours apart, or more.
    pub fn seldom(self) -> Self {
        Self { period: self.period.max(360), ..self }
    }

    pub fn period(self) -> Duration {
        Duration::from_mins(self.period)
    }

    pub fn schedule(self, nth: usize) -> String {
        let offset = nth as u64 * self.step % self.period;
        let (hour, minute) = (offset / 60, offset % 60);
        match self.period {
            period @ ..60 => format!("{minute}-59/{period} * * * *"),
            60 => format!("{minute} * * * *"),
            1_440 => format!("{minute} {hour} * * *"),
            period => format!("{minute} {hour}-23/{} * * *", period / 60),
        }
    }
}
