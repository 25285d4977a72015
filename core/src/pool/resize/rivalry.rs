//! Notices that something else resizes a pool that is under a plan.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::Record;
use crate::objects::Deployment;
use crate::text::count;

/// Long enough to see a weekly job twice.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(8 * 24);

/// A rival that undoes every run must not fill the record.
const MOST_REMEMBERED: usize = 20;

/// The size that a run gave a pool.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct SetSize {
    pub replicas: usize,
    /// The Deployment's, before that. While it is the same, the run's own write has not landed.
    pub generation: i64,
}

impl From<&Deployment> for SetSize {
    fn from(pool: &Deployment) -> Self {
        Self { replicas: pool.wanted(), generation: pool.metadata.generation.unwrap_or_default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct RivalResize {
    /// When it was noticed.
    pub at: Timestamp,
    pub replicas: usize,
}

impl Record {
    /// The recent ones, oldest first, with that which a pool of this size and generation shows `now`.
    pub fn rival_resizes_with(&self, found: SetSize, now: Timestamp) -> Vec<RivalResize> {
        let is_rivals = self.set.is_some_and(|set| set.replicas != found.replicas && set.generation < found.generation);
        let mut all = self.rival_resizes.clone();
        all.retain(|resize| now.duration_since(resize.at) <= REMEMBERED);
        all.extend(is_rivals.then_some(RivalResize { at: now, replicas: found.replicas }));
        all.split_off(all.len().saturating_sub(MOST_REMEMBERED))
    }
}

/// A sentence on these resizes, if there are any.
pub fn describe_rival(resizes: &[RivalResize]) -> Option<String> {
    let last = resizes.last()?;
    Some(format!(
        "Something else has resized it {}{} in 8 days, last to {} (seen {}). The plan undoes that each time.",
        if resizes.len() == MOST_REMEMBERED { "at least " } else { "" },
        count(resizes.len(), "time"),
        last.replicas,
        last.at.strftime("%F %R UTC")
    ))
}
