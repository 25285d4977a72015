//! Creates or resumes Workspaces, and follows each to its end. A probe is a batch of one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use canary_core::objects::{Object, Workspace};
use canary_core::startup::{Cause, Change, Code, Note, Observation, Opening, Start, Step, Stop, Terms, Tracker};
use futures::StreamExt;
use futures::future::OptionFuture;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::create::{Reply, classify, retry_pause};
use super::{Followed, Follower, PoolWatch, Update};
use crate::cluster::{Api, ApiError};
use crate::open::Browser;

/// After a lost reply, a Workspace that the watch has not shown within this long is left to the cleanup.
const STORED_WITHIN: Duration = Duration::from_secs(10);

/// The API server may store a create until its own timeout of 60 s has passed, whatever a proxy has answered.
const MAY_BE_STORED_FOR: Duration = Duration::from_secs(65);

/// A Workspace to start, `after` the batch began.
pub struct StartRequest {
    /// The manifest to create, or the patch that resumes it.
    pub body: Value,
    /// The stopped Workspace, as that patch will leave it. A resume is the only request of its batch.
    pub resumes: Option<Workspace>,
    pub after: Duration,
}

/// What the caller hears while the batch goes on. The number is the request's.
pub enum BatchEvent<'a> {
    Progress(usize, &'a Tracker, Step),
    Ended(Box<Followed>),
}

#[derive(Default)]
pub struct BatchOutcome {
    /// Why we could not create, which ends the batch.
    pub error: Option<ApiError>,
    /// Why the later requests were not sent.
    pub held_by: Option<Cause>,
    /// The requests that got no answer and were never seen stored, each with the time until which it still may be.
    pub unconfirmed: BTreeMap<usize, Instant>,
}

pub struct Batch<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
    pub requests: &'a [StartRequest],
    pub terms: Terms,
    /// For a batch of one whose terms say that it opens.
    pub browser: Option<Browser>,
    pub stop: &'a CancellationToken,
}

/// The reply to one request's create, and when it came.
type Replied = (usize, Result<Workspace, ApiError>, Timestamp);

/// The creates of a batch that is under way.
#[derive(Default)]
struct Creates {
    replies: JoinSet<Replied>,
    tries: BTreeMap<usize, u32>,
    lost_since: BTreeMap<usize, Instant>,
    /// A resume was sent, and the watch has not shown it yet.
    is_still_stopped: bool,
    outcome: BatchOutcome,
}

impl Batch<'_> {
    /// `gate` is asked before each delayed request, with the number not yet sent. Once it holds one back, or one of
    /// ours has evicted a user, no more are sent.
    pub async fn run(
        &self,
        watch: &mut PoolWatch,
        gate: impl AsyncFn(usize) -> Result<Option<Cause>, ApiError>,
        mut tell: impl FnMut(BatchEvent),
    ) -> BatchOutcome {
        let unsent = Cell::new(self.requests.len());
        let when_due = async |index: usize, at: Instant, asks_gate: bool| {
            if at > Instant::now() {
                sleep_until(at).await;
            }
            (index, if asks_gate { gate(unsent.get()).await } else { Ok(None) })
        };
        self.open_connections().await;
        let began = Instant::now();
        let mut due = FuturesUnordered::new();
        for (index, request) in self.requests.iter().enumerate() {
            due.push(when_due(index, began + request.after, !request.after.is_zero()));
        }
        let mut creates = Creates::default();
        let mut is_stopping = false;
        let mut open_tries = None;
        loop {
            if let (None, Some(browser), Some(Followed { tracker, .. })) =
                (&open_tries, &self.browser, watch.follower.get(0))
                && tracker.analysis.opening == Some(Opening::Waiting)
            {
                open_tries = Some(Box::pin(browser.tries(self.api, self.namespace, tracker.start.name()).fuse()));
            }
            if !is_stopping && (self.stop.is_cancelled() || creates.outcome.error.is_some()) {
                is_stopping = true;
                watch.follower.stop_all(Stop::Interrupted);
            }
            let may_send = !is_stopping && creates.outcome.held_by.is_none() && unsent.get() > 0;
            if !may_send && watch.follower.is_empty() {
                break;
            }
            tokio::select! {
                biased;
                () = self.stop.cancelled(), if !is_stopping => {}
                Some(Ok(replied)) = creates.replies.join_next() => {
                    if let Some((index, pause)) = creates.take_reply(replied, &mut watch.follower) {
                        unsent.set(unsent.get() + 1);
                        due.push(when_due(index, Instant::now() + pause, false));
                    }
                }
                Some(Some(tried)) = OptionFuture::from(open_tries.as_mut().map(StreamExt::next)) => {
                    let now = watch.follower.observer.now();
                    watch.follower.tell(0, &Observation::note(now, Note::OpenTried(tried)));
                }
                // What arrived before a request belongs to the cluster as it stood.
                Some((index, answer)) = due.next(), if may_send && !watch.follower.observer.has_backlog() => match answer {
                    Ok(None) => {
                        unsent.set(unsent.get() - 1);
                        self.send(index, watch, &mut creates).await;
                    }
                    Ok(held_by) => creates.outcome.held_by = held_by,
                    Err(error) => creates.outcome.error = Some(error),
                },
                update = watch.next() => creates.take_update(update, &mut watch.follower, &mut tell),
            }
        }
        // A create that is still on its way could be stored after the cleanup has looked.
        while !creates.outcome.unconfirmed.is_empty()
            && let Some(Ok((index, reply, _))) = creates.replies.join_next().await
        {
            creates.note_answer(index, &reply);
        }
        BatchOutcome { held_by: creates.outcome.held_by.filter(|_| unsent.get() > 0), ..creates.outcome }
    }

    /// Each create in flight needs a connection of its own, whose handshake must not be on its clock.
    async fn open_connections(&self) {
        let at_once = self.requests.iter().filter(|request| request.after < Duration::from_secs(1)).count();
        if at_once > 1 {
            self.stop.run_until_cancelled(self.api.open_connections(at_once)).await;
        }
    }

    /// Starts the clock and sends the request.
    async fn send(&self, index: usize, watch: &mut PoolWatch, creates: &mut Creates) {
        let follower = &mut watch.follower;
        let (body, resumes) = (self.requests[index].body.clone(), self.requests[index].resumes.clone());
        let stopped = resumes.as_ref().map(|workspace| workspace.metadata.name.clone());
        creates.is_still_stopped = stopped.is_some();
        let request = resumes.unwrap_or_else(|| serde_json::from_value(body.clone()).unwrap_or_default());
        let before = follower.observer.snapshot.clone();
        let (api, namespace) = (self.api.clone(), self.namespace.to_owned());
        let clock = follower.observer.clock();
        let (sent, began) = oneshot::channel();
        creates.replies.spawn(async move {
            // Stamped by the task that sends it, so that no wait for that task's turn is on the clock.
            let _ = sent.send(clock.now());
            let reply = match stopped {
                Some(name) => api.merge_patch(&namespace, &name, &body).await,
                None => api.create(&namespace, &body).await,
            };
            (index, reply, clock.now())
        });
        creates.outcome.unconfirmed.insert(index, Instant::now() + MAY_BE_STORED_FOR);
        *creates.tries.entry(index).or_default() += 1;
        if let Ok(began) = began.await {
            follower.add(index, Followed::new(Start::new(began, request, self.terms.clone(), before)));
            for workload in watch.in_own_queue.values() {
                follower.tell(index, &Observation::new(began, Change::Added(workload.clone())));
            }
        }
    }
}

impl Creates {
    fn is_stored(&self, tracker: &Tracker) -> bool {
        tracker.start.uid().is_some() && !self.is_still_stopped
    }

    fn note_answer(&mut self, index: usize, reply: &Result<Workspace, ApiError>) {
        let is_lost = reply.as_ref().is_err_and(|error| classify(error) == Reply::Lost);
        if !is_lost {
            self.outcome.unconfirmed.remove(&index);
        }
    }

    /// Returns the request to send again, and after how long.
    fn take_reply(&mut self, (index, reply, at): Replied, follower: &mut Follower) -> Option<(usize, Duration)> {
        self.note_answer(index, &reply);
        let is_stored = self.is_stored(&follower.get(index)?.tracker);
        let error = match reply {
            Ok(stored) => {
                follower.tell(index, &Observation::note(at, Note::Accepted { uid: stored.metadata.uid }));
                return None;
            }
            Err(error) => error,
        };
        let tries = self.tries.get(&index).copied().unwrap_or(1);
        match classify(&error) {
            Reply::Rejected(message) => follower.tell(index, &Observation::note(at, Note::Rejected { message })),
            // The watch has shown the Workspace, whatever the reply says.
            _ if is_stored => {}
            Reply::Lost => {
                tracing::warn!("{error}. The watch will tell whether it was stored");
                self.lost_since.insert(index, Instant::now());
            }
            Reply::Retry if let Some(pause) = retry_pause(tries, error.retry_after()) => {
                tracing::debug!(%error, "creating again, on a new clock");
                follower.remove(index);
                return Some((index, pause));
            }
            Reply::Retry | Reply::Fatal => {
                follower.remove(index);
                self.outcome.error.get_or_insert(error);
            }
        }
        None
    }

    fn take_update(&mut self, update: Update, follower: &mut Follower, mut tell: impl FnMut(BatchEvent)) {
        if let Some(Object::Workspace(workspace)) = update.seen.as_ref().and_then(|seen| seen.change.object()) {
            self.is_still_stopped &= workspace.is_asked_to_stop();
        }
        for (index, step) in update.stepped {
            let Some(Followed { tracker, .. }) = follower.get(index) else { continue };
            self.note_eviction(tracker);
            tell(BatchEvent::Progress(index, tracker, step));
            let is_overdue = self.lost_since.get(&index).is_some_and(|since| since.elapsed() > STORED_WITHIN);
            if is_overdue && !self.is_stored(tracker) {
                let now = follower.observer.now();
                follower.tell(index, &Observation::note(now, Note::Stopped { why: Stop::LostSight }));
            }
        }
        for (index, followed) in update.ended {
            self.note_eviction(&followed.tracker);
            if followed.tracker.start.uid().is_some() {
                self.outcome.unconfirmed.remove(&index);
            }
            tell(BatchEvent::Progress(index, &followed.tracker, Step::Done));
            tell(BatchEvent::Ended(Box::new(followed)));
        }
    }

    fn note_eviction(&mut self, tracker: &Tracker) {
        if let Some(cause) = tracker.analysis.causes.iter().find(|cause| cause.code == Code::EvictedUser) {
            self.outcome.held_by.get_or_insert_with(|| cause.clone());
        }
    }
}
