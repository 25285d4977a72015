//! The safety gates: pure decisions on whether a probe may run. Each is clear, held or unchecked.

pub mod eviction;
pub mod ledger;
pub mod leftovers;
pub mod pause;
pub mod pool;
pub mod queue;
pub mod resume;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use crate::seen::{Seen, Unread};
use crate::startup::{Cause, Code};
use crate::text;

#[derive(Clone, Debug, PartialEq)]
pub enum GateAnswer {
    Clear,
    Held(Cause),
    /// The gate could not look.
    Unchecked(Code, Unread),
}

impl GateAnswer {
    /// The answer of a gate that gives up at the first thing that it could not read.
    pub fn of(gate: Code, decide: impl FnOnce() -> Seen<Option<Cause>>) -> Self {
        match decide() {
            Ok(None) => Self::Clear,
            Ok(Some(cause)) => Self::Held(cause),
            Err(unread) => Self::Unchecked(gate, unread),
        }
    }
}

/// The answers of all the gates that were asked.
#[derive(Clone, Debug, Default)]
pub struct Gates {
    /// Any unchecked gate holds, and not only those that guard users.
    is_strict: bool,
    /// A user's Space would wait in the team's queue, so the slot has failed with nothing created.
    pub user_would_wait: Option<Cause>,
    pub held_by: Vec<Cause>,
    /// With why each could not look.
    pub unchecked: BTreeMap<Code, String>,
}

impl Gates {
    pub fn new(is_strict: bool) -> Self {
        Self { is_strict, ..Self::default() }
    }

    pub fn add(&mut self, answer: GateAnswer) {
        match answer {
            GateAnswer::Clear => {}
            GateAnswer::Held(cause) => self.hold(cause),
            GateAnswer::Unchecked(gate, unread) => {
                if matches!(gate, Code::WouldEvict | Code::LastWarmNode | Code::ProbeRunning) {
                    self.hold(Cause::new(
                        gate,
                        format!("This gate guards users, and could not look: {}.", unread.as_sentence()),
                        "An administrator must grant what it lacks: `spaces-canary doctor` lists it, and the Helm chart's account has it.",
                    ));
                } else if self.is_strict {
                    self.hold(Cause::new(
                        gate,
                        format!("This gate could not be checked, and the gates are strict: {unread}."),
                        "Grant what it lacks; `spaces-canary doctor` lists it. Without --strict-gates the probe runs, with a warning.",
                    ));
                }
                self.unchecked.entry(gate).or_insert(text::clean(&unread.0));
            }
        }
    }

    /// For an answer about the team's queue.
    pub fn add_of_team(&mut self, answer: GateAnswer) {
        match answer {
            GateAnswer::Held(cause) => self.user_would_wait = Some(cause),
            other => self.add(other),
        }
    }

    pub fn extend(&mut self, answers: Vec<GateAnswer>) {
        for answer in answers {
            self.add(answer);
        }
    }

    pub fn hold(&mut self, cause: Cause) {
        if self.held_by.iter().all(|known| known.code != cause.code) {
            self.held_by.push(cause);
        }
    }

    pub fn are_open(&self) -> bool {
        self.held_by.is_empty() && self.user_would_wait.is_none()
    }

    /// Why nothing is created.
    pub fn into_causes(self) -> Vec<Cause> {
        self.user_would_wait.map_or(self.held_by, |cause| vec![cause])
    }
}
