//! The sessions of one stretch of time, sorted once for the many replays of a search.

use super::history::SpaceRequest;
use super::time::Stretch;

#[derive(Clone, Debug)]
pub struct SortedSessions {
    pub during: Stretch,
    /// In the order of their starts.
    pub requests: Vec<SpaceRequest>,
    /// Their places in `requests`, in the order of their ends.
    pub by_end: Vec<usize>,
}

impl SortedSessions {
    /// `requests` are in the order of their starts. Those that began earlier are running from the first moment.
    pub fn new(requests: &[SpaceRequest], during: Stretch) -> Self {
        let is_inside = |request: &&SpaceRequest| {
            request.start < during.end && (request.start >= during.start || request.end > during.start)
        };
        let cut = |request: &SpaceRequest| SpaceRequest {
            start: request.start.max(during.start),
            // Ends come before the starts of the same moment, and must not come before their own.
            end: request.end.max(request.start + 1),
            already_running: request.already_running || request.start < during.start,
            ..*request
        };
        let requests: Vec<SpaceRequest> = requests.iter().filter(is_inside).map(cut).collect();
        let mut by_end: Vec<usize> = (0..requests.len()).collect();
        by_end.sort_by_key(|&index| requests[index].end);
        Self { during, requests, by_end }
    }
}
