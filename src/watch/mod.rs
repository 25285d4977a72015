//! Times real users' Spaces and records their demand. It changes none of them, and if asked tells those who wait why.

mod events;
mod notes;
mod pick_up;
mod save;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use canary_core::objects::{Deployment, Meta, WORKSPACE_NAME, labels};
use canary_core::record::demand::Sessions;
use canary_core::record::{Handover, ResultLabel, StartResult, Trigger};
use canary_core::startup::{
    Change, Detected, Feed, Note, Observation, Snapshot, Start, StartDetector, Stop, Terms, Timing,
};
use events::SlowStartEvents;
use jiff::Timestamp;
use notes::{News, Notes, Unsaved};
use save::Ended;
use tokio::sync::mpsc::{self, UnboundedSender};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Api, ApiError, Observer, Query, read, sources};
use crate::config::{Config, Scope};
use crate::follow::{Followed, Follower, Update};
use crate::store::{Sink, StoreError};

/// How often a quiet watcher notes that it still looks. After a SIGKILL this much may pass for time not watched.
const LOG_EVERY: Duration = Duration::from_secs(60);

/// How often the bookmark gets the waits of the starts under way.
const MARK_EVERY: Duration = Duration::from_secs(1);

/// Allows for stamps that are cut to the second, and for a watch's lines that are still on their way.
const MARK_MARGIN: Duration = Duration::from_secs(10);

const PICK_UP_RETRY: Duration = Duration::from_secs(10);

/// A start that finds our list of the warm pools older than this has it read again.
const POOLS_HOLD: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub enum WatchError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct UserWatch<'a> {
    config: &'a Config,
    scope: &'a Scope,
    trigger: Trigger,
    follower: Follower,
    pools: Vec<Deployment>,
    /// Of the starts that are followed, by their keys.
    labels: BTreeMap<usize, ResultLabel>,
    next_key: usize,
    detector: StartDetector,
    handover: Handover,
    /// Spaces whose start began unseen. They are read together, once no observation waits.
    to_pick_up: Vec<Meta>,
    /// What the last watcher had not saved. `None` once each is followed again or has its result.
    inherited: Option<Vec<StartResult>>,
    unsaved: Rc<Unsaved>,
    seen_until: Timestamp,
    sessions: Sessions,
    notes: Rc<Notes>,
    events: Option<Rc<SlowStartEvents>>,
}

impl<'a> UserWatch<'a> {
    /// The journal must be open already.
    pub async fn open(api: &Api, config: &'a Config, scope: &'a Scope, trigger: Trigger) -> Result<Self, WatchError> {
        let (notes, remains, bookmark) = Notes::open(&config.state.journal, api.server_now()).await?;
        let pools = read::every_warm_pool(api, &config.warm_pool).await?;
        let mut all = sources::surroundings(&pools, None);
        let namespaces = match scope {
            Scope::AllNamespaces => &[String::new()][..],
            Scope::Namespaces(namespaces) => namespaces,
        };
        for namespace in namespaces {
            let not_ours = format!("{}!={}", labels::MANAGED_BY, labels::CANARY);
            let (workspaces, pods) = (
                Query::namespace(namespace).labels(&not_ours),
                Query::namespace(namespace).labels(format!("{WORKSPACE_NAME},{not_ours}")),
            );
            all.extend(sources::users_spaces(namespace, workspaces, pods));
        }
        let observer = Observer::open(api, all, Snapshot::new(config.warm_pool.rule.clone()), api.server_now()).await?;
        observer.warn_of_errors();
        tracing::info!(
            "watching Spaces in {}",
            if *scope == Scope::AllNamespaces { "every namespace".into() } else { namespaces.join(", ") }
        );

        // Without a bookmark, any start that the last watcher can still have been following may be uncounted.
        let by_the_log = || Some(remains.last_watched()?.last(Terms::default().cold_deadline));
        let since = bookmark.as_ref().map(|bookmark| bookmark.seen_until).or_else(by_the_log);
        let mut handover = Handover::new(since, observer.now());
        pick_up::read_tail(&config.state.journal, &mut handover);
        let mut inherited = bookmark.map(|bookmark| bookmark.unsaved).unwrap_or_default();
        inherited.retain(|result| handover.take(result.clone()));
        Ok(Self {
            config,
            scope,
            trigger,
            seen_until: since.unwrap_or(observer.now()),
            follower: Follower::new(observer),
            pools: pools.deployments.unwrap_or_default(),
            labels: BTreeMap::new(),
            next_key: 0,
            detector: StartDetector::default(),
            handover,
            to_pick_up: Vec::new(),
            unsaved: Rc::new(Unsaved::new(
                inherited.iter().map(|result| (result.id.clone(), result.clone())).collect(),
            )),
            inherited: Some(inherited),
            sessions: Sessions::new(BTreeSet::from_iter(namespaces).len(), remains),
            notes: Rc::new(notes),
            events: config.users.events.then(|| Rc::new(SlowStartEvents::new(api.clone()))),
        })
    }

    /// True while the demand log or the bookmark waits for the disk.
    pub fn is_behind(&self) -> &Arc<AtomicBool> {
        &self.notes.is_behind
    }

    /// Until `stop`. Returns how many things could not be saved or published.
    ///
    /// `failed` hears of each failure, and of each watch that is refused.
    pub async fn run(
        mut self,
        sink: &Sink,
        stop: &CancellationToken,
        report: impl Fn(&StartResult),
        failed: impl Fn(),
    ) -> usize {
        let (notes, unsaved, events) = (self.notes.clone(), self.unsaved.clone(), self.events.clone());
        let ((ended, to_save), (news, to_note)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let watching = async {
            let saving = save::save_each(to_save, &unsaved, &self.config.pool.plans, sink, report, &failed);
            let ((), failures) = futures::join!(self.follow(stop, ended, &news, &failed), saving);
            let lacking = sink.catch_up().await.inspect_err(|error| tracing::error!("{error}"));
            self.note(&news, true);
            drop(news);
            failures + usize::from(lacking.is_err())
        };
        let telling = async {
            if let Some(events) = events {
                stop.run_until_cancelled(events.write_each(&failed)).await;
            }
        };
        let (failures, is_noted, ()) = futures::join!(watching, notes.write(to_note, &unsaved, sink, &failed), telling);
        failures + usize::from(!is_noted)
    }

    /// Starts that are under way at the stop are handed over too: they are the slow ones.
    async fn follow(
        &mut self,
        stop: &CancellationToken,
        ended: UnboundedSender<Ended>,
        news: &UnboundedSender<News>,
        failed: impl Fn(),
    ) {
        let (mut next_log, mut next_mark, mut next_pick_up) = (Instant::now(), Instant::now(), Instant::now());
        let (mut marked_key, mut pools_read) = (0, Instant::now());
        while let Some(update) = stop.run_until_cancelled(self.follower.next()).await {
            if let Some(seen) = &update.seen {
                if matches!(seen.change, Change::Note(Note::WatchDown { denied: true, .. })) {
                    failed();
                }
                self.look_for_a_start(seen);
            }
            self.take(update, &ended);
            if self.follower.observer.has_backlog() {
                continue;
            }
            let now = Instant::now();
            if self.is_behind().load(Ordering::Relaxed) {
                self.sessions.hold(self.follower.observer.now());
            } else if self.sessions.has_news() || now >= next_log {
                (next_log, next_mark, marked_key) = (now + LOG_EVERY, now + MARK_EVERY, self.next_key);
                self.note(news, true);
            } else if marked_key != self.next_key || (now >= next_mark && !self.labels.is_empty()) {
                (next_mark, marked_key) = (now + MARK_EVERY, self.next_key);
                self.note(news, false);
            }
            if !self.to_pick_up.is_empty() && now >= next_pick_up {
                let picking_up = pick_up::starts_of(&self.to_pick_up, &self.handover, &self.follower.observer);
                let Some((starts, unread)) = stop.run_until_cancelled(picking_up).await else { break };
                starts.into_iter().for_each(|start| self.add(start, None));
                next_pick_up = if unread.is_empty() { now } else { Instant::now() + PICK_UP_RETRY };
                self.to_pick_up = unread;
            }
            if !self.labels.is_empty() && pools_read.elapsed() >= POOLS_HOLD {
                pools_read = now;
                let reading = read::every_warm_pool(self.follower.observer.api(), &self.config.warm_pool);
                if let Some(Ok(Ok(pools))) =
                    stop.run_until_cancelled(reading).await.map(|read| read.map(|it| it.deployments))
                {
                    self.pools = pools;
                }
            }
            if let Some(inherited) = self.inherited.take_if(|_| self.to_pick_up.is_empty()) {
                self.settle(inherited, &ended);
            }
        }
        self.follower.stop_all(Stop::Interrupted);
        while !self.follower.is_empty() || self.follower.observer.has_backlog() {
            let update = self.follower.next().await;
            self.take(update, &ended);
        }
    }

    fn take(&mut self, update: Update, ended: &UnboundedSender<Ended>) {
        if let Some(seen) = &update.seen {
            self.sessions.observe(seen);
        }
        if let Some(events) = &self.events {
            let stepped = update.stepped.iter().filter_map(|(key, _)| Some((key, self.follower.get(*key)?)));
            for (key, followed) in stepped.chain(update.ended.iter().map(|(key, followed)| (key, followed))) {
                self.labels.get(key).into_iter().for_each(|label| events.consider(&label.id, followed));
            }
        }
        for (key, followed) in update.ended {
            let pool = followed.tracker.start.pool(&self.pools, &self.follower.observer.snapshot);
            self.sessions.describe(&followed.tracker.start, followed.tracker.analysis.path, pool);
            let Some(label) = self.labels.remove(&key).map(|label| ResultLabel { pool, ..label }) else { continue };
            let result = followed.result(&label);
            let trace = (result.timing == Timing::Watch).then(|| (Arc::new(followed), label));
            self.save(Ended { result, trace }, ended);
        }
    }

    fn save(&self, start: Ended, ended: &UnboundedSender<Ended>) {
        self.unsaved.borrow_mut().insert(start.result.id.clone(), start.result.clone());
        // The saving ends only once this sender is gone.
        let _ = ended.send(start);
    }

    /// Gives a result to each start that earlier watchers left and that cannot be followed again.
    fn settle(&mut self, inherited: Vec<StartResult>, ended: &UnboundedSender<Ended>) {
        let is_ours = |result: &StartResult| {
            let is_watched = match self.scope {
                Scope::AllNamespaces => true,
                Scope::Namespaces(namespaces) => result.space.iter().any(|it| namespaces.contains(&it.namespace)),
            };
            is_watched && result.cluster == self.config.cluster
        };
        let mut results = self.handover.give_up(self.follower.observer.now(), is_ours);
        for result in inherited {
            let is_untouched = self.unsaved.borrow().get(&result.id) == Some(&result);
            let mut settled = self.labels.values().map(|label| &label.id).chain(results.iter().map(|it| &it.id));
            if is_untouched && !settled.any(|id| *id == result.id) {
                results.push(result);
            }
        }
        results.into_iter().for_each(|result| self.save(Ended { result, trace: None }, ended));
    }

    /// Every observation so far must have been taken.
    fn note(&mut self, news: &UnboundedSender<News>, with_demand: bool) {
        let observer = &self.follower.observer;
        let now = observer.now();
        if self.to_pick_up.is_empty() && self.inherited.is_none() && observer.error_of(Feed::Workspaces).is_none() {
            self.seen_until = self.seen_until.max(now.checked_sub(MARK_MARGIN).unwrap_or(now));
        }
        let under_way = self.labels.iter().filter_map(|(key, label)| Some(self.follower.get(*key)?.result(label)));
        self.unsaved.borrow_mut().extend(under_way.map(|result| (result.id.clone(), result.interrupted())));
        let entries = if with_demand { self.sessions.take_entries(now) } else { Vec::new() };
        // The notes end only once this sender is gone.
        let _ = news.send(News { entries, seen_until: self.seen_until });
    }

    fn look_for_a_start(&mut self, seen: &Observation) {
        let observer = &self.follower.observer;
        if let Change::Note(Note::WatchDown { feed, denied: true, .. }) = &seen.change
            && let Some(error) = observer.error_of(*feed)
        {
            tracing::warn!("{error}");
        }
        match self.detector.detect(seen, &observer.snapshot) {
            Some(Detected::Began(start)) => self.add(*start, Some(seen)),
            Some(Detected::AlreadyThere(workspace)) if !self.handover.may_be_uncounted(&workspace) => {}
            Some(Detected::AlreadyThere(workspace) | Detected::ResumedUnseen(workspace)) => {
                self.to_pick_up.push(workspace.metadata.clone());
            }
            None => {}
        }
    }

    /// `request` is the observation that began it, for its trace.
    fn add(&mut self, start: Start, request: Option<&Observation>) {
        let Some(id) = self.handover.adopt(&start) else { return };
        // A Space may be resumed while it waits to be picked up.
        if self.labels.values().any(|label| label.id == id) {
            return;
        }
        let start = start.promised(&self.config.users.promises);
        // For a start that is cut short. Its end tells better.
        let pool = start.pool(&self.pools, &self.follower.observer.snapshot);
        let mut followed = Followed::new(start);
        if let Some(seen) = request {
            followed.recorder.record(seen);
        }
        let label = ResultLabel::new(id, self.config.cluster.as_deref(), None, self.trigger);
        self.labels.insert(self.next_key, ResultLabel { pool, ..label });
        self.follower.add(self.next_key, followed);
        self.next_key += 1;
    }
}
