//! Decides how long a live start is followed.

use std::time::Duration;

use jiff::Timestamp;

use super::watch_check::{WatchCheck, WatchFinding};
use super::{Analysis, Ending, Observation, Opening, Phase, Start, Stop};
use crate::objects::Object;

/// How long evidence that trails `Available` is waited for. The clock has stopped by then.
const LINGER: Duration = Duration::from_secs(2);

/// A pod that is Ready for this long without `Available` waits for its access probe, or shows a silent watch.
const SUSPICIOUS: Duration = Duration::from_secs(3);

/// Long enough to renew a token and reconnect a few times.
const DENIED_FOR_GOOD: Duration = Duration::from_secs(10);

/// What the driver must do next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Wait,
    /// Silence proves nothing: read the Workspace, and perhaps its pods, and hand them to [`Tracker::take_read`].
    Read {
        with_pods: bool,
    },
    /// Reopen the Workspace and pod watches, which that read showed to be behind.
    Reopen,
    /// It missed its deadline waiting for a node. Count it as bad now, and keep following.
    Overdue,
    Done,
}

#[derive(Debug)]
pub struct Tracker {
    pub start: Start,
    /// As of the last step; final once that was `Done`.
    pub analysis: Analysis,
    check: Option<WatchCheck>,
    /// The check began at a deadline, so a failure may be declared on it.
    is_last_check: bool,
    doubted_silence: bool,
    is_overdue: bool,
}

impl Tracker {
    pub fn new(start: Start) -> Self {
        let analysis = start.analysis_so_far(start.requested_at());
        Self { start, analysis, check: None, is_last_check: false, doubted_silence: false, is_overdue: false }
    }

    /// Returns whether it was evidence.
    pub fn observe(&mut self, seen: &Observation) -> bool {
        let is_evidence = self.start.observe(seen);
        if let Some(check) = self.check.as_mut().filter(|_| is_evidence) {
            check.observe(seen);
        }
        is_evidence
    }

    /// The answer to a [`Step::Read`]; `None` if it failed.
    pub fn take_read(&mut self, now: Timestamp, read: Option<Vec<Object>>) {
        // A mere doubt is not worth a gap.
        let goes_on = read.is_some() || self.is_last_check;
        self.check = goes_on.then(|| WatchCheck::Comparing { since: self.start.offset(now), read });
    }

    /// `Err` means that we must give up: observe a `Stopped` note with this reason, and step again.
    pub fn step(&mut self, now: Timestamp) -> Result<Step, Stop> {
        self.analysis = self.start.analysis_so_far(now);
        let step = self.decide(self.start.offset(now))?;
        if step == Step::Done {
            self.analysis = self.start.final_analysis(now);
        }
        Ok(step)
    }

    fn decide(&mut self, now: Duration) -> Result<Step, Stop> {
        let analysis = &self.analysis;
        match analysis.ending {
            Ending::StillStarting => {}
            Ending::Available if analysis.opening == Some(Opening::Waiting) => return Ok(Step::Wait),
            Ending::Available if analysis.awaits_evidence && now < analysis.elapsed + LINGER => return Ok(Step::Wait),
            _ => return Ok(Step::Done),
        }
        if analysis.denied_for >= DENIED_FOR_GOOD {
            return Err(Stop::LostSight);
        }
        match self.check.as_mut().map(|check| check.step(&self.start, now)) {
            None => Ok(self.begin_check(now)),
            Some(WatchFinding::NotYet) => Ok(Step::Wait),
            Some(WatchFinding::Behind) => Ok(Step::Reopen),
            Some(WatchFinding::Lost) if self.is_last_check => Err(Stop::LostSight),
            Some(WatchFinding::Current | WatchFinding::Lost) => Ok(self.end_check(now)),
        }
    }

    /// A user's Space may sit in the queue for long and still start.
    fn is_followed_on(&self) -> bool {
        self.is_overdue || self.start.terms().intended.is_none()
    }

    fn begin_check(&mut self, now: Duration) -> Step {
        let deadline =
            if self.is_followed_on() { self.start.terms().cold_deadline } else { self.analysis.limits.deadline };
        let (phase, lasted) = self.analysis.phase;
        let is_doubtful = phase == Phase::Available && lasted >= SUSPICIOUS && !self.doubted_silence;
        self.is_last_check = now >= deadline;
        if !(self.is_last_check || is_doubtful) {
            return Step::Wait;
        }
        self.doubted_silence |= is_doubtful;
        self.check = Some(WatchCheck::Reading);
        Step::Read { with_pods: self.is_last_check }
    }

    fn end_check(&mut self, now: Duration) -> Step {
        self.check = None;
        if !self.is_last_check {
            return Step::Wait;
        }
        if self.analysis.needed_node && !self.is_followed_on() && now < self.start.terms().cold_deadline {
            self.is_overdue = true;
            return Step::Overdue;
        }
        Step::Done
    }
}
