//! Spaces out the runs of an exec plugin that fails. Retry crates pause one caller; here all callers share the pause.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// A request waits out the pause, so this is well within its deadline.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A failure after so long without one is a new trouble.
const CALM: Duration = Duration::from_secs(60);

/// Why there is no token, in words that are safe to show.
#[derive(Clone, Debug)]
pub struct PluginError(pub String);

/// Kept behind a lock, where requests take turns.
#[derive(Default)]
pub struct Backoff(Option<LastFailure>);

struct LastFailure {
    at: Instant,
    pause: Duration,
    error: PluginError,
}

impl Backoff {
    /// A failure since `asked_at` is shared. An older one only delays the run, so that a cleanup never fails on
    /// account of a plugin that works again.
    pub async fn run<T>(
        &mut self,
        asked_at: Instant,
        plugin: impl Future<Output = Result<T, PluginError>>,
    ) -> Result<T, PluginError> {
        match &self.0 {
            Some(last) if last.at > asked_at => return Err(last.error.clone()),
            Some(last) if last.at.elapsed() < last.pause => sleep_until(last.at + last.pause).await,
            _ => {}
        }
        plugin.await.inspect_err(|error| self.fail(error.clone()))
    }

    pub fn fail(&mut self, error: PluginError) {
        let recent = self.0.as_ref().filter(|last| last.at.elapsed() < CALM);
        let pause = recent.map_or(FIRST_PAUSE, |last| (last.pause * 2).min(LONGEST_PAUSE));
        self.0 = Some(LastFailure { at: Instant::now(), pause, error });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failure_is_shared_with_those_who_waited_and_the_pause_doubles_up_to_its_bound() {
        let (mut backoff, asked_at) = (Backoff::default(), Instant::now() - Duration::from_millis(1));
        let mut pauses = Vec::new();
        for _ in 0..6 {
            backoff.fail(PluginError("expired".into()));
            pauses.push(backoff.0.as_ref().unwrap().pause.as_millis());
        }
        assert_eq!(pauses, [500, 1_000, 2_000, 4_000, 5_000, 5_000]);
        assert_eq!(backoff.run(asked_at, async { Ok(()) }).await.unwrap_err().0, "expired");
    }
}
