//! Follows each Space from its request to its stop, and says what the demand log must learn of it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::log::{DemandEntry, Logged, OpenSessions, SessionKey};
use super::watched::Watched;
use crate::objects::{Object, Pod, Resources, Workspace};
use crate::pool::belonging::Belonging;
use crate::startup::{Change, Feed, Note, Observation, Path, Start};

/// A stop and a resume each raise a Workspace's generation, so a jump of this much may hide both.
const STOP_AND_RESUME: i64 = 2;

/// How long a pod waits for its Workspace to be listed, and a session that has ended for its start to be handed over.
const STRAGGLERS: SignedDuration = SignedDuration::from_mins(5);

/// Some days of a full disk in a large cluster.
pub(super) const MOST_HELD: usize = 20_000;

/// Namespace and name.
type SpaceKey = (String, String);

#[derive(Debug)]
struct RunningSpace {
    logged: Logged,
    last_seen: Timestamp,
}

#[derive(Debug)]
pub struct Sessions {
    watched: Watched,
    /// How many watches have yet to end their first list.
    unlisted: usize,
    running: BTreeMap<SpaceKey, RunningSpace>,
    /// The sessions that the last watcher left running, by UID, and when it last looked.
    inherited: BTreeMap<String, Logged>,
    left_at: Timestamp,
    early_pods: BTreeMap<SpaceKey, (Timestamp, Resources)>,
    just_ended: Vec<Logged>,
    unsaved: BTreeMap<SessionKey, Logged>,
    /// When the entries were last taken.
    taken_at: Timestamp,
}

impl Sessions {
    /// `watches` is the number of watches of Workspaces.
    pub fn new(watches: usize, remains: OpenSessions) -> Self {
        let mut sessions = Self {
            watched: Watched::new(watches),
            unlisted: watches,
            running: BTreeMap::new(),
            inherited: BTreeMap::new(),
            left_at: remains.spans.into_values().max().unwrap_or(Timestamp::MIN),
            early_pods: BTreeMap::new(),
            just_ended: Vec::new(),
            unsaved: BTreeMap::new(),
            taken_at: Timestamp::MIN,
        };
        for logged in remains.running.into_values() {
            // The line that ended it was lost.
            if let Some(earlier) = sessions.inherited.insert(logged.space.clone(), logged.clone()) {
                sessions.end(earlier, logged.started_at);
            }
        }
        sessions
    }

    pub fn observe(&mut self, seen: &Observation) {
        let since = seen.unseen_since.unwrap_or(seen.at);
        match &seen.change {
            Change::Note(Note::WatchDown { feed: Feed::Workspaces, namespace, .. }) => {
                self.watched.went_down(namespace, since);
            }
            Change::Note(Note::WatchUp { feed: Feed::Workspaces, listed_from, namespace }) => {
                self.watched.came_up(namespace, seen.at, listed_from.map(|_| since));
                if let Some(from) = listed_from {
                    self.end_unlisted(namespace.as_deref(), *from, seen);
                }
            }
            change => match change.object() {
                Some(Object::Workspace(workspace)) => self.take_workspace(workspace, seen),
                Some(Object::Pod(pod)) if !change.is_deletion() => self.take_pod(pod, seen.at),
                _ => {}
            },
        }
    }

    /// Adds what only following its start can tell.
    pub fn describe(&mut self, start: &Start, path: Path, pool: Belonging) {
        let meta = &start.request().metadata;
        let is_its_session = |logged: &&mut Logged| {
            let (first, last) = logged.generations;
            logged.space == meta.uid && (first..=last).contains(&meta.generation.unwrap_or_default())
        };
        let running = self.running.get_mut(&(meta.namespace.clone(), meta.name.clone())).map(|it| &mut it.logged);
        if let Some(logged) = running.into_iter().chain(&mut self.just_ended).find(is_its_session) {
            logged.path = Some(path).filter(|path| *path != Path::Unknown).or(logged.path);
            logged.pool = pool.pool().or(logged.pool);
            logged.zone = start.volume_zone().filter(|_| start.terms().resumed).or(logged.zone.take());
            self.unsaved.insert(logged.key(), logged.clone());
        }
    }

    /// Whether more than time has passed since the entries were last taken.
    pub fn has_news(&self) -> bool {
        !self.unsaved.is_empty() || self.watched.has_news()
    }

    /// What the log lacks, with how far we have watched. Every observation up to `now` must have been handed over.
    pub fn take_entries(&mut self, now: Timestamp) -> Vec<DemandEntry> {
        self.drop_stragglers(now);
        self.taken_at = now;
        // The spans come last, so that a write that is cut short never shows a time as watched and quiet.
        let sessions = std::mem::take(&mut self.unsaved).into_values().map(DemandEntry::Session);
        sessions.chain(self.watched.take_changes(now).map(DemandEntry::Watched)).collect()
    }

    /// In place of taking the entries, while the log cannot be written. Past a bound, the sessions that the log has
    /// never heard of and that are over are dropped, and their time counts as not watched.
    pub fn hold(&mut self, now: Timestamp) {
        self.drop_stragglers(now);
        if self.unsaved.len() > MOST_HELD + self.running.len() {
            self.unsaved.retain(|_, logged| logged.ended_at.is_none() || logged.started_at <= self.taken_at);
            self.watched.forget(self.taken_at);
        }
    }

    fn drop_stragglers(&mut self, now: Timestamp) {
        self.early_pods.retain(|_, (seen, _)| now.duration_since(*seen) < STRAGGLERS);
        self.just_ended.retain(|logged| logged.ended_at.is_some_and(|ended| now.duration_since(ended) < STRAGGLERS));
    }

    fn take_workspace(&mut self, workspace: &Workspace, seen: &Observation) {
        let meta = &workspace.metadata;
        let (name, generation) = ((meta.namespace.clone(), meta.name.clone()), meta.generation.unwrap_or_default());
        let is_wanted = !(seen.change.is_deletion() || meta.is_deleting() || workspace.is_asked_to_stop());
        let known = match self.running.remove(&name) {
            Some(running) => Some((running.logged, seen.unseen_since.unwrap_or(seen.at))),
            None => self.inherited.remove(&meta.uid).map(|logged| (logged, self.left_at)),
        };
        let mut goes_on = None;
        if let Some((logged, since)) = known {
            let is_same = logged.space == meta.uid && generation.saturating_sub(logged.generations.1) < STOP_AND_RESUME;
            // A deletion that no finalizer held leaves no stamp.
            let stamp = meta.deletion_timestamp.or(meta.written_at.filter(|_| !seen.change.is_deletion()));
            match (is_same, is_wanted) {
                (true, true) => goes_on = Some(logged),
                (true, false) => self.end(logged, stamp.unwrap_or(since).max(since).min(seen.at)),
                (false, _) => self.end(logged, since),
            }
        }
        if !is_wanted {
            return;
        }
        let mut logged = goes_on.clone().unwrap_or_else(|| self.begin(workspace, seen));
        logged.generations.1 = generation;
        if let Some((_, requests)) = self.early_pods.remove(&name) {
            logged.requests = requests;
        }
        if goes_on.as_ref() != Some(&logged) {
            self.unsaved.insert(logged.key(), logged.clone());
        }
        self.running.insert(name, RunningSpace { logged, last_seen: seen.at });
    }

    fn begin(&self, workspace: &Workspace, seen: &Observation) -> Logged {
        let meta = &workspace.metadata;
        let started_at = seen.unseen_since.map_or(seen.at, |since| {
            // Stamps are cut to whole seconds. A Workspace that is older than the gap was resumed in it.
            let created = meta.creation_timestamp.filter(|created| since.duration_since(*created).as_secs() < 1);
            let is_first_run = meta.generation.unwrap_or_default() <= STOP_AND_RESUME;
            created.filter(|_| is_first_run).or(meta.written_at).unwrap_or(seen.at).max(since).min(seen.at)
        });
        let generation = meta.generation.unwrap_or_default();
        Logged {
            space: meta.uid.clone(),
            generations: (generation, generation),
            started_at,
            ended_at: None,
            // Until its pod shows what the sidecars add.
            requests: workspace.spec.resources.effective().asked(),
            namespace: meta.namespace.clone(),
            template: workspace.template().map(Into::into),
            pool: None,
            zone: None,
            path: None,
            already_running: self.unlisted > 0,
        }
    }

    fn take_pod(&mut self, pod: &Pod, at: Timestamp) {
        let Some(space) = pod.workspace().filter(|_| !pod.metadata.is_deleting() && !pod.is_finished()) else { return };
        let (name, requests) = ((pod.metadata.namespace.clone(), space.to_owned()), pod.spec.requests().asked());
        match self.running.get_mut(&name) {
            Some(RunningSpace { logged, .. }) if logged.requests != requests => {
                logged.requests = requests;
                self.unsaved.insert(logged.key(), logged.clone());
            }
            Some(_) => {}
            None => _ = self.early_pods.insert(name, (at, requests)),
        }
    }

    /// What a list left out was deleted in the gap. It ends when it was last known to run.
    fn end_unlisted(&mut self, namespace: Option<&str>, listed_from: Timestamp, seen: &Observation) {
        let is_missing = |(of, _): &SpaceKey, running: &mut RunningSpace| {
            running.last_seen < listed_from && namespace.is_none_or(|listed| listed == of)
        };
        let missing: Vec<_> = self.running.extract_if(.., is_missing).collect();
        for (_, running) in missing {
            self.end(running.logged, seen.unseen_since.unwrap_or(running.last_seen));
        }
        if seen.unseen_since.is_none() {
            self.unlisted = self.unlisted.saturating_sub(1);
        }
        if self.unlisted == 0 {
            for logged in std::mem::take(&mut self.inherited).into_values() {
                self.end(logged, self.left_at);
            }
        }
    }

    fn end(&mut self, mut logged: Logged, at: Timestamp) {
        logged.ended_at = Some(at.max(logged.started_at));
        self.unsaved.insert(logged.key(), logged.clone());
        self.just_ended.push(logged);
    }
}
