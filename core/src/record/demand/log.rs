//! The lines of the demand log. `docs/results.md` describes the format.
//!
//! Each line is whole in itself, and replaces any earlier one about the same session or span. So a writer only
//! appends, and a torn line costs only what it would have changed.

use std::collections::{BTreeMap, HashMap};
use std::hash::BuildHasher;
use std::sync::Arc;

use internment::Intern;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Demand, Session, Span};
use crate::objects::{Quantity, Resources};
use crate::startup::Path;

const FORMAT: u32 = 1;

/// How every line begins.
pub const OPENING: &str = "{\"demand\":";

/// A year and a margin, so that each season is there to compare with.
const KEPT: SignedDuration = SignedDuration::from_hours(400 * 24);

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DemandEntry {
    Session(Logged),
    /// Told from other spans by its `from`. A later line may shorten it, once a gap has come to light.
    Watched(Span),
}

/// A session as it is stored. It names neither the Space nor its owner.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Logged {
    /// The Workspace's UID.
    pub(super) space: String,
    /// The Workspace's first and latest generation in this session.
    pub(super) generations: (i64, i64),
    pub(super) started_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) ended_at: Option<Timestamp>,
    pub(super) requests: Resources,
    pub(super) namespace: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) template: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pool: Option<Intern<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) path: Option<Path>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) already_running: bool,
}

pub(super) type SessionKey = (String, i64);

impl Logged {
    pub(super) fn key(&self) -> SessionKey {
        (self.space.clone(), self.generations.0)
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LineError {
    #[error("this is no line of a demand log")]
    Damaged,
    #[error("this line has format {0}, and this version reads format {FORMAT}. Upgrade spaces-canary")]
    Newer(u32),
}

#[derive(Deserialize, Serialize)]
struct DemandLine<E> {
    demand: u32,
    #[serde(flatten)]
    entry: E,
}

impl DemandEntry {
    pub fn to_line(&self) -> String {
        // Plain data with string keys always serializes.
        serde_json::to_string(&DemandLine { demand: FORMAT, entry: self }).unwrap_or_default()
    }

    pub fn from_line(line: &[u8]) -> Result<Self, LineError> {
        #[derive(Deserialize)]
        struct FormatOnly {
            demand: u32,
        }
        match serde_json::from_slice(line) {
            Ok(DemandLine { demand: FORMAT, entry }) => Ok(entry),
            _ => match serde_json::from_slice(line) {
                Ok(FormatOnly { demand }) if demand > FORMAT => Err(LineError::Newer(demand)),
                _ => Err(LineError::Damaged),
            },
        }
    }
}

/// Turns a log's entries, in their order, into demand.
#[derive(Default)]
pub struct Assembler {
    sessions: Vec<Session>,
    /// By the hash of a session's key, which takes a tenth of its memory.
    places: HashMap<u64, usize>,
    sizes: BTreeMap<BTreeMap<String, Quantity>, Arc<Resources>>,
    /// `to` by `from`.
    spans: BTreeMap<Timestamp, Timestamp>,
}

impl Assembler {
    pub fn take(&mut self, entry: DemandEntry) {
        match entry {
            DemandEntry::Watched(span) => _ = self.spans.insert(span.from, span.to),
            DemandEntry::Session(logged) => self.take_session(logged),
        }
    }

    pub fn sessions(&self) -> usize {
        self.sessions.len()
    }

    fn take_session(&mut self, logged: Logged) {
        let key = self.places.hasher().hash_one(logged.key());
        let place = *self.places.entry(key).or_insert(self.sessions.len());
        let session = Session {
            started_at: logged.started_at,
            ended_at: logged.ended_at.map(|ended| ended.max(logged.started_at)),
            requests: self
                .sizes
                .entry(logged.requests.0)
                .or_insert_with_key(|size| Arc::new(Resources(size.clone())))
                .clone(),
            namespace: Some(Intern::new(logged.namespace)),
            template: logged.template.map(Intern::new),
            pool: logged.pool,
            zone: logged.zone.map(Intern::new),
            path: logged.path,
            already_running: logged.already_running,
        };
        match self.sessions.get_mut(place) {
            // A watcher of other namespaces ended it, and a later one found it still running.
            Some(earlier) if session.already_running && earlier.started_at < session.started_at => {
                earlier.ended_at = session.ended_at;
            }
            Some(earlier) => *earlier = session,
            None => self.sessions.push(session),
        }
    }

    pub fn finish(self) -> Demand {
        let mut watched: Vec<Span> = Vec::new();
        for (from, to) in self.spans.into_iter().filter(|(from, to)| from < to) {
            match watched.last_mut() {
                Some(last) if from <= last.to => last.to = last.to.max(to),
                _ => watched.push(Span { from, to }),
            }
        }
        drop(self.places);
        let mut sessions = self.sessions;
        for session in &mut sessions {
            let next = watched.partition_point(|span| span.to <= session.started_at);
            session.already_running |= watched.get(next).is_none_or(|span| session.started_at < span.from);
        }
        sessions.sort_by_key(|session| session.started_at);
        Demand { sessions, watched }
    }
}

/// What an earlier watcher left for the next one to go on from.
#[derive(Debug, Default)]
pub struct OpenSessions {
    pub(super) running: BTreeMap<SessionKey, Logged>,
    /// `to` by `from`.
    pub(super) spans: BTreeMap<Timestamp, Timestamp>,
}

impl OpenSessions {
    pub fn last_watched(&self) -> Option<Span> {
        self.spans.last_key_value().map(|(&from, &to)| Span { from, to })
    }

    pub fn entries(&self) -> impl Iterator<Item = DemandEntry> {
        let spans = self.spans.iter().map(|(&from, &to)| DemandEntry::Watched(Span { from, to }));
        spans.chain(self.running.values().cloned().map(DemandEntry::Session))
    }
}

/// Drops what later entries replace and what is too old, in one pass that holds no session that has ended.
pub struct Compactor {
    cutoff: Timestamp,
    remains: OpenSessions,
}

impl Compactor {
    pub fn new(now: Timestamp) -> Self {
        Self::since(now.checked_sub(KEPT).unwrap_or(Timestamp::MIN))
    }

    pub fn since(cutoff: Timestamp) -> Self {
        Self { cutoff, remains: OpenSessions::default() }
    }

    /// Whether the entry's line is to be kept as it is. What is held back comes with [`Self::finish`].
    pub fn keeps(&mut self, entry: DemandEntry) -> bool {
        match entry {
            DemandEntry::Watched(span) => _ = self.remains.spans.insert(span.from, span.to),
            DemandEntry::Session(logged) => match logged.ended_at {
                None => _ = self.remains.running.insert(logged.key(), logged),
                Some(ended) => {
                    self.remains.running.remove(&logged.key());
                    return ended >= self.cutoff;
                }
            },
        }
        false
    }

    /// A span that began before the cutoff goes whole, since some of its sessions have gone.
    pub fn finish(mut self) -> OpenSessions {
        self.remains.spans.retain(|from, to| self.cutoff <= *from && from < to);
        self.remains
    }
}
