//! The one loop over the watches: it hands each observation to every start, and steps those that it changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use canary_core::objects::{Meta, Object, PersistentVolume, Pod, Workspace};
use canary_core::startup::{Change, Feed, Observation, Step, Stop};
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::{Followed, volume};
use crate::cluster::{Api, ApiError, Observer, Optional, Query, sources};

/// How often starts are checked against their deadlines when nothing happens to them.
const TICK: Duration = Duration::from_millis(200);

pub struct Follower {
    pub observer: Observer,
    /// By a number that the caller chose.
    starts: BTreeMap<usize, Followed>,
    changed: BTreeSet<usize>,
    /// The reads that check the watches, each for one start.
    reads: JoinSet<(usize, Option<Vec<Object>>)>,
    /// The reads of Spaces' volumes, which no watch shows.
    volumes: JoinSet<(usize, Vec<PersistentVolume>)>,
    ticked: Instant,
}

/// What one turn of the loop brought.
#[derive(Default)]
pub struct Update {
    /// It is in the observer's snapshot already.
    pub seen: Option<Observation>,
    /// The starts that were brought up to date, and go on.
    pub stepped: Vec<(usize, Step)>,
    pub ended: Vec<(usize, Followed)>,
}

impl Follower {
    pub fn new(observer: Observer) -> Self {
        Self {
            observer,
            starts: BTreeMap::new(),
            changed: BTreeSet::new(),
            reads: JoinSet::new(),
            volumes: JoinSet::new(),
            ticked: Instant::now(),
        }
    }

    pub fn add(&mut self, key: usize, followed: Followed) {
        let start = &followed.tracker.start;
        if start.terms().resumed {
            let (api, space) = (self.observer.api().clone(), start.request().metadata.clone());
            self.volumes.spawn(async move { (key, Vec::from_iter(volume::of_space(&api, &space).await)) });
        }
        self.starts.insert(key, followed);
        self.changed.insert(key);
    }

    pub fn get(&self, key: usize) -> Option<&Followed> {
        self.starts.get(&key)
    }

    pub fn remove(&mut self, key: usize) -> Option<Followed> {
        self.starts.remove(&key)
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    /// Tells one start of something that no watch shows.
    pub fn tell(&mut self, key: usize, seen: &Observation) {
        if let Some(followed) = self.starts.get_mut(&key) {
            followed.observe(seen);
            self.changed.insert(key);
        }
    }

    /// They end at the next turn.
    pub fn stop_all(&mut self, why: Stop) {
        for (key, followed) in &mut self.starts {
            followed.stop(self.observer.now(), why);
            self.changed.insert(*key);
        }
    }

    /// One turn. It waits a quarter of a second at most, and is safe to cancel.
    pub async fn next(&mut self) -> Update {
        let mut update = Update::default();
        if self.changed.is_empty() || self.observer.has_backlog() {
            update.seen = self.observer.next().await;
        }
        if let Some(seen) = &update.seen {
            for (key, followed) in &mut self.starts {
                if followed.observe(seen) {
                    self.changed.insert(*key);
                }
            }
        }
        if self.ticked.elapsed() >= TICK {
            self.ticked = Instant::now();
            self.changed.extend(self.starts.keys());
        } else if self.observer.has_backlog() {
            // A step costs far more than an observation, so a burst is taken in first.
            return update;
        }
        while let Some(Ok((key, read))) = self.reads.try_join_next() {
            if let Some(followed) = self.starts.get_mut(&key) {
                followed.tracker.take_read(self.observer.now(), read);
                self.changed.insert(key);
            }
        }
        while let Some(Ok((key, volumes))) = self.volumes.try_join_next() {
            for volume in volumes {
                self.tell(key, &Observation::new(self.observer.now(), Change::Added(volume.into())));
            }
        }
        for key in std::mem::take(&mut self.changed) {
            self.step(key, &mut update);
        }
        update
    }

    fn step(&mut self, key: usize, update: &mut Update) {
        let Some(followed) = self.starts.get_mut(&key) else { return };
        let start = &followed.tracker.start;
        let claims = Vec::from_iter(start.unseen_volumes().into_iter().map(String::from));
        if !claims.is_empty() && !std::mem::replace(&mut followed.has_asked_for_volumes, true) {
            let (api, namespace) = (self.observer.api().clone(), start.request().metadata.namespace.clone());
            self.volumes.spawn(async move { (key, volume::of_claims(&api, &namespace, &claims).await) });
        }
        let step = followed.advance(self.observer.now());
        match step {
            Step::Done => return update.ended.extend(self.starts.remove_entry(&key)),
            Step::Read { with_pods } => {
                let api = self.observer.api().clone();
                let space = followed.tracker.start.request().metadata.clone();
                self.reads.spawn(async move { (key, read(&api, &space, with_pods).await.ok()) });
            }
            Step::Reopen => {
                self.observer.reopen(Feed::Workspaces);
                self.observer.reopen(Feed::Pods);
            }
            Step::Wait | Step::Overdue => {}
        }
        update.stepped.push((key, step));
    }
}

/// By a list, since an account that watches need not have `get`.
pub(super) async fn read(api: &Api, space: &Meta, with_pods: bool) -> Result<Vec<Object>, ApiError> {
    let by_name = Query::namespace(&space.namespace).named(&space.name);
    let mut read: Vec<Object> = api.list::<Workspace>(&by_name).await?.into_iter().map(Into::into).collect();
    if with_pods {
        let pods = api.list::<Pod>(&sources::parts_of(&space.namespace, [space.name.as_str()])).await.optional()?;
        read.extend(pods.into_iter().flatten().map(Into::into));
    }
    Ok(read)
}
