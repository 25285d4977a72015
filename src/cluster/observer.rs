//! A set of open watches, as one stream of observations and a current snapshot.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use canary_core::startup::{Change, Feed, Note, Observation, Snapshot};
use jiff::Timestamp;
use tokio::sync::{broadcast, mpsc};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::clock::{BEAT, Clock};
use super::watcher::{Hub, Message, Source, Watcher};
use super::{Api, ApiError};

/// A full queue would hold up the watches and so stamp their lines late. This takes a burst of 100 Spaces whole.
const QUEUE: usize = 16_384;

/// Dropping it closes every watch.
pub struct Observer {
    pub snapshot: Snapshot,
    hub: Hub,
    sources: Vec<Source>,
    messages: mpsc::Receiver<Message>,
    early: VecDeque<Observation>,
    /// By the index of the source.
    errors: BTreeMap<usize, ApiError>,
    _tasks: JoinSet<()>,
}

impl Observer {
    /// Returns at once. Observations are stamped on a clock that starts at `now`.
    pub fn start(api: &Api, sources: Vec<Source>, snapshot: Snapshot, now: Timestamp) -> Self {
        let (sender, messages) = mpsc::channel(QUEUE);
        let reopen = broadcast::channel(16).0;
        let hub = Hub {
            api: api.clone(),
            clock: Clock::starting_at(now),
            messages: sender,
            reopen,
            first_event_version: Arc::default(),
        };
        let mut tasks = JoinSet::new();
        for (index, source) in sources.iter().enumerate() {
            tasks.spawn(Watcher::new(hub.clone(), index, source.clone()).run());
        }
        let ticker = hub.clone();
        tasks.spawn(async move {
            loop {
                sleep(BEAT).await;
                ticker.stamp().await;
            }
        });
        Self { snapshot, hub, sources, messages, early: VecDeque::new(), errors: BTreeMap::new(), _tasks: tasks }
    }

    /// Returns when every watch is open or has failed. Only a failure of the Workspace feed is an error.
    pub async fn open(api: &Api, sources: Vec<Source>, snapshot: Snapshot, now: Timestamp) -> Result<Self, ApiError> {
        let mut opening: BTreeSet<usize> = (0..sources.len()).collect();
        let mut observer = Self::start(api, sources, snapshot, now);
        // Each feed's requests have their own deadlines, and end in one of these two notes.
        while !opening.is_empty() {
            let Some(message) = observer.messages.recv().await else { break };
            let (source, observation) = observer.take(message);
            let feed = observer.sources.get(source).map(|source| source.feed);
            if feed == Some(Feed::Workspaces)
                && let Some(error) = observer.errors.remove(&source)
            {
                return Err(error);
            }
            if matches!(observation.change, Change::Note(Note::WatchUp { .. } | Note::WatchDown { .. })) {
                opening.remove(&source);
            }
            if feed.is_some_and(|feed| !matches!(feed, Feed::Nodes | Feed::Placeholders)) {
                observer.early.push_back(observation);
            }
        }
        Ok(observer)
    }

    pub fn now(&self) -> Timestamp {
        self.hub.clock.now()
    }

    pub fn api(&self) -> &Api {
        &self.hub.api
    }

    /// The clock that stamps the observations.
    pub fn clock(&self) -> Clock {
        self.hub.clock.clone()
    }

    /// The next observation, or `None` after a quarter of a second without one. Safe to cancel.
    pub async fn next(&mut self) -> Option<Observation> {
        if let Some(early) = self.early.pop_front() {
            return Some(early);
        }
        let message = timeout(BEAT, self.messages.recv()).await.ok()??;
        Some(self.take(message).1)
    }

    /// Whether an observation has arrived that was not taken yet.
    pub fn has_backlog(&self) -> bool {
        !self.early.is_empty() || !self.messages.is_empty()
    }

    /// Reopens a feed that may have gone silent. It answers with a `WatchUp` or a `WatchDown` note.
    pub fn reopen(&self, feed: Feed) {
        let _ = self.hub.reopen.send(Some(feed));
    }

    /// Why each watch that is down now is so.
    pub fn errors(&self) -> impl Iterator<Item = (Feed, &ApiError)> {
        self.errors.iter().filter_map(|(source, error)| Some((self.sources.get(*source)?.feed, error)))
    }

    pub fn error_of(&self, feed: Feed) -> Option<&ApiError> {
        self.errors().find(|(down, _)| *down == feed).map(|(_, error)| error)
    }

    pub fn warn_of_errors(&self) {
        for (_, error) in self.errors() {
            tracing::warn!("{error}. What only that could prove will be `unknown`");
        }
    }

    fn take(&mut self, message: Message) -> (usize, Observation) {
        self.snapshot.observe(&message.observation);
        match (&message.observation.change, message.error) {
            (Change::Note(Note::WatchDown { feed, .. }), Some(error)) => {
                tracing::debug!(%feed, %error, "a watch is down");
                self.errors.insert(message.source, error);
            }
            (Change::Note(Note::WatchUp { .. }), _) => {
                self.errors.remove(&message.source);
            }
            _ => {}
        }
        (message.source, message.observation)
    }
}
