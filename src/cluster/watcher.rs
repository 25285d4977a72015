//! Keeps one watch open, and is honest about every moment that it was not.
//!
//! kube's `watcher` is not used: it reconnects silently and reports ready before its watch is open.

#[cfg(test)]
mod tests;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use canary_core::objects::{Event, Kind, Meta, Object};
use canary_core::startup::{Change, Feed, Note, Observation, Stop};
use futures::{AsyncBufReadExt, StreamExt};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::{OnceCell, broadcast, mpsc};
use tokio::time::{sleep, timeout};

use super::api::Api;
use super::clock::Clock;
use super::error::ApiError;
use super::query::{Query, Resource};

/// The server sends a Workspace watch a bookmark every minute, so silence means a dead connection.
const SENTINEL_SILENCE: Duration = Duration::from_secs(90);

/// Other watches can be quiet for good. This reopens them before a load balancer's 350 s drops them.
const SILENCE: Duration = Duration::from_secs(330);

/// A reopened watch replays what we missed within about this long.
const CATCH_UP: SignedDuration = SignedDuration::from_millis(500);

/// A kind that the cluster lacks is looked for again after this long. No probe lasts until then.
const LOOK_AGAIN: Duration = Duration::from_secs(1800);

/// Just under the `timeoutSeconds` of a watch.
const FULL_TERM: SignedDuration = SignedDuration::from_secs(3_595);

const BACKOFF: [Duration; 2] = [Duration::from_millis(100), Duration::from_secs(3)];

/// What a feed needs to know of the past.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Begin {
    /// Every object that is there.
    List,
    /// Only what changes from now on.
    Now,
    /// Nothing matches yet, so no list is needed.
    Empty,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub(super) feed: Feed,
    resource: Resource,
    pub(super) query: Query,
    begin: Begin,
    fallback: Option<Query>,
    resumes: bool,
}

impl Source {
    pub fn new<K: Kind>(feed: Feed, query: Query, begin: Begin) -> Self {
        Self { feed, resource: Resource::of::<K>(), query, begin, fallback: None, resumes: K::KIND == Event::KIND }
    }

    /// A narrower query, for an account that may not see the whole cluster.
    pub fn or_else(self, fallback: Query) -> Self {
        Self { fallback: Some(fallback), ..self }
    }

    /// After a gap, replay it rather than list. That is cheaper, but a list tells exactly where the gap ends.
    pub fn resuming(self) -> Self {
        Self { resumes: true, ..self }
    }
}

pub(super) struct Message {
    /// The index of the source.
    pub source: usize,
    pub observation: Observation,
    pub error: Option<ApiError>,
}

/// What the feeds of one observer share.
#[derive(Clone)]
pub(super) struct Hub {
    pub api: Api,
    pub clock: Clock,
    pub messages: mpsc::Sender<Message>,
    /// Asks one feed, or all, to reopen.
    pub reopen: broadcast::Sender<Option<Feed>>,
    /// One version serves every event feed.
    pub first_event_version: Arc<OnceCell<String>>,
}

impl Hub {
    /// Reads the clock, and passes on a jump before anything that is stamped after it.
    pub async fn stamp(&self) -> (Timestamp, Option<Timestamp>) {
        let reading = self.clock.read();
        if reading.jumped {
            let observation = Observation::note(reading.at, Note::Stopped { why: Stop::ClockJumped });
            let _ = self.messages.send(Message { source: usize::MAX, observation, error: None }).await;
            let _ = self.reopen.send(None);
        }
        (reading.at, reading.stalled_since)
    }
}

pub(super) struct Watcher {
    hub: Hub,
    index: usize,
    source: Source,
    version: Option<String>,
    /// When we last knew that we had missed nothing. `None` until the first watch is open.
    heard: Option<Timestamp>,
    /// It failed, and no watch has lasted since.
    was_down: bool,
}

#[derive(Deserialize)]
struct WatchLine<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct WatchBookmark {
    metadata: Meta,
}

impl Watcher {
    pub fn new(hub: Hub, index: usize, source: Source) -> Self {
        Self { hub, index, source, version: None, heard: None, was_down: false }
    }

    pub async fn run(mut self) {
        let (feed, mut pause) = (self.source.feed, BACKOFF[0]);
        loop {
            let began = tokio::time::Instant::now();
            let outcome = self.session().await;
            let is_first = self.heard.is_none();
            let asked_to_wait = outcome.as_ref().err().and_then(ApiError::retry_after);
            match outcome {
                Ok(()) if began.elapsed() > Duration::from_secs(1) => {
                    pause = BACKOFF[0];
                    self.was_down = false;
                    continue;
                }
                Ok(()) => {}
                Err(error) if error.code() == Some(410) => self.version = None,
                Err(error) if is_first && error.is_forbidden() && self.source.fallback.is_some() => {
                    self.source.query = self.source.fallback.take().unwrap_or_default();
                    continue;
                }
                // Without Kueue or Karpenter there is nothing of theirs to miss.
                Err(error) if is_first && error.is_not_served() && feed != Feed::Workspaces => {
                    let note = Note::WatchUp { feed, listed_from: None, namespace: self.namespace() };
                    self.emit(Change::Note(note), None, None).await;
                    sleep(LOOK_AGAIN).await;
                }
                Err(error) => {
                    let is_final = is_first && error.is_forbidden();
                    self.emit(
                        Change::Note(Note::WatchDown { feed, denied: error.is_denied(), namespace: self.namespace() }),
                        self.heard,
                        Some(error),
                    )
                    .await;
                    if is_final {
                        return;
                    }
                    self.was_down = true;
                    self.heard.get_or_insert(self.hub.clock.now());
                }
            }
            sleep(asked_to_wait.unwrap_or(pause)).await;
            pause = (pause * 2).min(BACKOFF[1]);
        }
    }

    /// One watch, from its opening to its end.
    async fn session(&mut self) -> Result<(), ApiError> {
        let (feed, gap) = (self.source.feed, self.heard);
        let mut reopen = self.hub.reopen.subscribe();
        let resumed = self.version.clone().filter(|_| self.source.resumes && gap.is_some());
        let (mut version, listed_from) = match resumed.clone() {
            Some(version) => (version, None),
            None => self.position(gap).await?,
        };
        let asked = self.hub.clock.now();
        let stream = self.hub.api.watch(self.source.resource, &self.source.query, &version).await?;
        let opened = self.hub.clock.now();
        let missed_since = if resumed.is_some() { gap } else { gap.and(Some(asked)) };
        self.emit(Change::Note(Note::WatchUp { feed, listed_from, namespace: self.namespace() }), gap, None).await;
        self.heard = missed_since.or(Some(opened));
        self.version = Some(version.clone());

        let mut lines = pin!(stream.lines());
        loop {
            let silence = if feed == Feed::Workspaces { SENTINEL_SILENCE } else { SILENCE };
            let line = tokio::select! {
                biased;
                line = timeout(silence, lines.next()) => line,
                asked = reopen.recv() => match asked {
                    Ok(Some(other)) if other != feed => continue,
                    _ => return Ok(()),
                },
            };
            let line = match line {
                Ok(Some(Ok(line))) => line,
                Ok(None) if self.hub.clock.now().duration_since(opened) >= FULL_TERM => {
                    // The server ended it as we asked, so nothing was missed until now.
                    self.heard = Some(self.hub.clock.now());
                    return Ok(());
                }
                Ok(_) => return Ok(()),
                Err(_) => {
                    // What silenced this connection has likely silenced the others.
                    let _ = (feed == Feed::Workspaces).then(|| self.hub.reopen.send(None));
                    return Ok(());
                }
            };
            let (at, stalled_since) = self.hub.stamp().await;
            let is_replay =
                at.duration_since(opened) < CATCH_UP && (resumed.is_some() || opened.duration_since(asked) > CATCH_UP);
            let unseen_since = missed_since.filter(|_| is_replay).or(stalled_since);
            let Ok(WatchLine { r#type, object }) = serde_json::from_str(&line) else { return Ok(()) };
            let wrap = match r#type {
                "ADDED" => Some(Change::Added as fn(Object) -> Change),
                "MODIFIED" => Some(Change::Modified as _),
                "DELETED" => Some(Change::Deleted as _),
                "BOOKMARK" => None,
                // Nearly always a 410: the version is too old to go on from.
                _ => {
                    self.version = None;
                    return Ok(());
                }
            };
            match wrap.and_then(|wrap| Some((wrap, self.parse(object)?))) {
                Some((wrap, object)) => {
                    version.clone_from(&object.meta().resource_version);
                    self.send(Observation { at, unseen_since, change: wrap(object) }, None).await;
                }
                None => {
                    version = serde_json::from_str::<WatchBookmark>(object.get())
                        .map_or(version, |bookmark| bookmark.metadata.resource_version)
                }
            }
            self.version = Some(version.clone());
            self.heard = unseen_since.or(Some(at));
        }
    }

    /// The version to watch from and, if that took a list, when the list began.
    async fn position(&self, gap: Option<Timestamp>) -> Result<(String, Option<Timestamp>), ApiError> {
        let is_events = self.source.resource.kind == Event::KIND;
        match (self.source.begin, gap) {
            (Begin::Empty, None) => return Ok(("0".into(), None)),
            (Begin::Now, None) if is_events => {
                return Ok((self.hub.first_event_version.get_or_try_init(|| self.version_now()).await?.clone(), None));
            }
            (Begin::Now, None) => return Ok((self.version_now().await?, None)),
            // Events are best-effort, and not worth a list of all that the cluster has.
            _ if is_events && self.source.query.is_everything() => return Ok((self.version_now().await?, None)),
            // A quiet watch's version expires though nothing was missed, and a filtered list still scans every event.
            _ if is_events && self.source.query.namespace.is_none() && !self.was_down => {
                return Ok((self.version_now().await?, None));
            }
            _ => {}
        }
        let (from, mut token) = (self.hub.clock.now(), String::new());
        loop {
            let page = self.hub.api.page::<Box<RawValue>>(self.source.resource, &self.source.query, &token).await?;
            for object in page.items.iter().flatten().filter_map(|item| self.parse(item)) {
                self.emit(Change::Added(object), gap, None).await;
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok((page.metadata.resource_version, Some(from)));
            }
        }
    }

    /// A list of one name that nothing has: it costs the server a single look-up.
    async fn version_now(&self) -> Result<String, ApiError> {
        // Across namespaces it would be a scan, and these two kinds are numerous.
        let anywhere = if matches!(self.source.resource.kind, "Pod" | "Event") { "default" } else { "" };
        let query =
            Query::namespace(self.source.query.namespace.as_deref().unwrap_or(anywhere)).named("spaces-canary-none");
        Ok(self.hub.api.page::<Box<RawValue>>(self.source.resource, &query, "").await?.metadata.resource_version)
    }

    /// The namespace that this watch answers for, if its feed may have one watch for each.
    fn namespace(&self) -> Option<String> {
        let is_split = !matches!(self.source.feed, Feed::Preemptions | Feed::NodeEvents);
        self.source.query.namespace.clone().filter(|_| is_split)
    }

    fn parse(&self, json: &RawValue) -> Option<Object> {
        let kind = self.source.resource.kind;
        Object::parse(kind, json.get())
            .inspect_err(|error| tracing::warn!(kind, %error, "passing over an object that cannot be read"))
            .ok()?
    }

    async fn emit(&self, change: Change, unseen_since: Option<Timestamp>, error: Option<ApiError>) {
        self.send(Observation { at: self.hub.stamp().await.0, unseen_since, change }, error).await;
    }

    async fn send(&self, observation: Observation, error: Option<ApiError>) {
        // This fails only once the observer is gone, which also ends this task.
        let _ = self.hub.messages.send(Message { source: self.index, observation, error }).await;
    }
}
