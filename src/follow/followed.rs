//! One start that is being followed.

use canary_core::record::{ResultLabel, StartResult};
use canary_core::startup::{Note, Observation, Start, Step, Stop, Tracker};
use canary_core::trace::Recorder;
use jiff::Timestamp;

/// A start that is or was being followed.
pub struct Followed {
    pub tracker: Tracker,
    pub recorder: Recorder,
    pub ended: Option<Timestamp>,
    pub(super) has_asked_for_volumes: bool,
}

impl Followed {
    pub fn new(start: Start) -> Self {
        Self { tracker: Tracker::new(start), recorder: Recorder::default(), ended: None, has_asked_for_volumes: false }
    }

    /// Returns whether it was evidence.
    pub fn observe(&mut self, seen: &Observation) -> bool {
        let is_evidence = self.ended.is_none() && self.tracker.observe(seen);
        if is_evidence {
            self.recorder.record(seen);
        }
        is_evidence
    }

    pub fn result(&self, label: &ResultLabel) -> StartResult {
        StartResult::new(label, &self.tracker.start, &self.tracker.analysis)
    }

    pub fn stop(&mut self, now: Timestamp, why: Stop) {
        self.observe(&Observation::note(now, Note::Stopped { why }));
    }

    /// Brings the analysis up to date, and says what must be done for it.
    pub fn advance(&mut self, now: Timestamp) -> Step {
        let step = self.tracker.step(now).unwrap_or_else(|why| {
            self.stop(now, why);
            self.tracker.step(now).unwrap_or(Step::Done)
        });
        if step == Step::Done {
            self.ended = Some(now);
        }
        step
    }
}
