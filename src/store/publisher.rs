//! Gets each entry to CloudWatch at least once: saved first, sent, then removed.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use aws_sdk_cloudwatch::Client;
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, sleep};

use super::StoreError;
use super::outbox::{self, Outbox};
use crate::metrics::cloudwatch::{self, ENTRIES_PER_REQUEST, PutError};
use crate::metrics::samples::{Metric, OutboxEntry};

/// CloudWatch takes nothing older than two weeks. An hour less allows for clocks that differ.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(14 * 24 - 1);

pub struct Publisher {
    client: Client,
    pub cluster: String,
    outbox: Outbox,
    /// How long one flush may go on starting requests.
    timeout: Duration,
    /// Entries that the outbox could not take, as on a full disk.
    unsaved: Mutex<BTreeMap<String, String>>,
    has_backlog: AtomicBool,
    dropped: AtomicUsize,
    flushing: tokio::sync::Mutex<()>,
}

/// What to do with the stored entries.
#[derive(Debug, Default)]
struct Triage {
    send: Vec<(String, OutboxEntry)>,
    /// Too old, unreadable or beyond the bound.
    drop: Vec<String>,
}

fn triage<'a>(stored: impl IntoIterator<Item = (&'a String, &'a String)>, now: Timestamp) -> Triage {
    let mut triage = Triage::default();
    for (key, text) in stored {
        let format = serde_json::from_str::<serde_json::Value>(text).ok().and_then(|entry| entry["format"].as_u64());
        match serde_json::from_str::<OutboxEntry>(text) {
            // A later release wrote it, and can send it.
            _ if format.is_some_and(|format| format > u64::from(OutboxEntry::FORMAT)) => {}
            Ok(entry) if now.duration_since(entry.at) < MAX_AGE => triage.send.push((key.clone(), entry)),
            _ => triage.drop.push(key.clone()),
        }
    }
    triage
}

impl Publisher {
    pub fn new(client: Client, cluster: String, outbox: Outbox, timeout: Duration) -> Self {
        Self {
            client,
            cluster,
            outbox,
            timeout,
            unsaved: Mutex::default(),
            has_backlog: AtomicBool::new(true),
            dropped: AtomicUsize::new(0),
            flushing: Default::default(),
        }
    }

    pub async fn save(&self, entry: OutboxEntry) {
        let key = outbox::key_for(&entry);
        if let Err(error) = self.outbox.put(&key, &entry).await {
            tracing::warn!("{error}. The samples are held in memory until they are sent");
            self.unsaved().insert(key, serde_json::json!(entry).to_string());
        }
        self.has_backlog.store(true, Ordering::Relaxed);
    }

    /// For what is worthless later, such as a heartbeat.
    pub async fn send_now(&self, entry: &OutboxEntry) -> Result<(), StoreError> {
        cloudwatch::put(&self.client, &[entry]).await.map_err(StoreError::Send)
    }

    /// Sends what is waiting, newest first so that alarms see the present. Does nothing if nothing can be.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let _one_at_a_time = self.flushing.lock().await;
        if !self.has_backlog.swap(false, Ordering::Relaxed) {
            return Ok(());
        }
        let claim = self.claim().await;
        let mut waiting = self.unsaved().clone();
        waiting.extend(claim.iter().flat_map(|claim| claim.entries.clone()));
        let Triage { send, drop: mut dropped } = triage(&waiting, Timestamp::now());

        let (mut done, mut outcome, began) = (Vec::new(), Ok(()), Instant::now());
        for batch in send.rchunks(ENTRIES_PER_REQUEST) {
            if began.elapsed() > self.timeout {
                break;
            }
            outcome = self.send(batch, &mut done, &mut dropped).await;
            if outcome.is_err() {
                break;
            }
        }
        let unsent: Vec<String> =
            send.into_iter().map(|(key, _)| key).filter(|key| !done.contains(key) && !dropped.contains(key)).collect();
        dropped.extend(unsent.iter().take(unsent.len().saturating_sub(self.outbox.capacity())).cloned());
        if !dropped.is_empty() {
            self.dropped.fetch_add(dropped.len(), Ordering::Relaxed);
            tracing::warn!(
                dropped = dropped.len(),
                "dropped outbox entries that are too old, invalid or beyond its bound"
            );
            self.save(
                OutboxEntry::new(&self.cluster, None, Timestamp::now())
                    .with(Metric::OutboxDropped, dropped.len() as f64),
            )
            .await;
        }

        done.extend(dropped);
        self.unsaved().retain(|key, _| !done.contains(key));
        let settled = match claim {
            Some(claim) => self
                .outbox
                .settle(claim, &done)
                .await
                .inspect_err(|error| tracing::warn!("{error}. Its entries may be sent twice"))
                .is_ok(),
            None => false,
        };
        self.has_backlog.fetch_or(!settled || !unsent.is_empty(), Ordering::Relaxed);
        outcome.map_err(StoreError::Flush)
    }

    pub fn take_dropped(&self) -> usize {
        self.dropped.swap(0, Ordering::Relaxed)
    }

    /// Waits a little for another sender, who may have read the outbox before our entry was in it.
    async fn claim(&self) -> Option<outbox::Claim> {
        let began = Instant::now();
        loop {
            match self.outbox.claim(self.timeout * 3).await {
                Ok(None) if began.elapsed() < self.timeout => sleep(Duration::from_millis(250)).await,
                Ok(claim) => return claim,
                Err(error) => {
                    tracing::warn!("{error}");
                    return None;
                }
            }
        }
    }

    /// One bad value fails a whole request, so a refused batch is sent again entry by entry.
    async fn send(
        &self,
        batch: &[(String, OutboxEntry)],
        done: &mut Vec<String>,
        dropped: &mut Vec<String>,
    ) -> Result<(), PutError> {
        match cloudwatch::put(&self.client, &batch.iter().map(|(_, entry)| entry).collect::<Vec<_>>()).await {
            Ok(()) => done.extend(batch.iter().map(|(key, _)| key.clone())),
            Err(error) if error.is_invalid => {
                for (key, entry) in batch {
                    match cloudwatch::put(&self.client, &[entry]).await {
                        Ok(()) => done.push(key.clone()),
                        Err(error) if error.is_invalid => {
                            tracing::warn!(key, "{error}");
                            dropped.push(key.clone());
                        }
                        Err(error) => return Err(error),
                    }
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn unsaved(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixture;

    #[test]
    fn format_1_opens_whole_until_it_is_too_old_for_cloudwatch() {
        let text = std::fs::read_to_string(fixture("formats/outbox-1.json")).unwrap();
        let entry: OutboxEntry = serde_json::from_str(&text).unwrap();
        assert_eq!(serde_json::json!(entry), serde_json::from_str::<serde_json::Value>(&text).unwrap());

        let stored = BTreeMap::from([
            ("ours".to_owned(), text),
            ("torn".into(), "{\"for".into()),
            ("newer".into(), "{\"format\":2}".into()),
        ]);
        let after = |hours| triage(&stored, entry.at + SignedDuration::from_hours(hours));
        assert_eq!((after(1).send, after(1).drop), (vec![("ours".to_owned(), entry.clone())], vec!["torn".to_owned()]));
        assert_eq!(after(14 * 24).drop, ["ours", "torn"]);
    }
}
