//! How much demand a search can take in reasonable time and memory.

use jiff::Timestamp;

use super::history::DemandHistory;
use super::time::{self, DAY, MINUTE, Ms};

/// A whole demand log of 10,000 users who each start a Space every working day. The readers hold to it.
pub const MOST_SESSIONS: usize = 3_000_000;
pub const MOST_IN_A_BURST: usize = 1_000;
const BURST: Ms = 5 * MINUTE;
const MOST_AT_ONCE: usize = 10_000;
const LONGEST: Ms = 3_660 * DAY;

#[derive(Debug, thiserror::Error)]
pub enum PastLimit {
    #[error("the demand has more than the limit of {MOST_SESSIONS} sessions: give only its last months")]
    Sessions,
    #[error(
        "more than the limit of {MOST_IN_A_BURST} sessions start in the five minutes from {0}: check that the starts \
         have their time of day, or size one pool's demand at a time"
    )]
    Burst(Timestamp),
    #[error(
        "more than the limit of {MOST_AT_ONCE} sessions run at once at {0}: check that the sessions have their ends"
    )]
    AtOnce(Timestamp),
    #[error("the demand runs from {0} to {1}, which is more than the limit of ten years: look for a mistyped date")]
    Length(Timestamp, Timestamp),
}

pub fn check(history: &DemandHistory) -> Result<(), PastLimit> {
    let watched = history.watched.first().zip(history.watched.last()).map(|(first, last)| first.start..last.end);
    if let Some(span) = history.span().into_iter().chain(watched).find(|span| span.end - span.start > LONGEST) {
        return Err(PastLimit::Length(time::timestamp(span.start), time::timestamp(span.end)));
    }
    let starts: Vec<Ms> = history.starts().map(|request| request.start).collect();
    if let Some(burst) = starts.windows(MOST_IN_A_BURST + 1).find(|run| run[MOST_IN_A_BURST] - run[0] < BURST) {
        return Err(PastLimit::Burst(time::timestamp(burst[0])));
    }
    let mut ends: Vec<Ms> = history.requests.iter().map(|request| request.end).collect();
    ends.sort_unstable();
    let crowded = history.requests.iter().skip(MOST_AT_ONCE).zip(ends).find(|(request, end)| *end > request.start);
    crowded.map_or(Ok(()), |(request, _)| Err(PastLimit::AtOnce(time::timestamp(request.start))))
}
