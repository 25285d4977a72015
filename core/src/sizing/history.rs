//! Demand in the compact form that is replayed, from any number of logs and tables.

use std::collections::BTreeMap;

use internment::Intern;

use super::dimensions::Dimensions;
use super::time::{self, Ms, Stretch, WEEK};
use crate::pool::belonging::{Belonging, UsualPools};
use crate::record::demand::{Demand, Session};
use crate::startup::{Path, Promises, SpaceKind, UserPromise};

/// The end of a session that outlasts the data.
pub const STILL_RUNNING: Ms = Ms::MAX;

/// One session.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SpaceRequest {
    pub start: Ms,
    pub end: Ms,
    pub size: Dimensions,
    /// The zone of its volume, by its place in [`DemandHistory::zones`].
    pub zone: Option<u8>,
    /// The path that it was seen to take.
    pub path: Option<Path>,
    /// It takes room, but is no start.
    pub already_running: bool,
    /// A table does not say.
    pub kind: Option<Intern<SessionKind>>,
}

/// What a log says of a session beside its times and its size.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SessionKind {
    pub pool: Option<Intern<String>>,
    namespace: Option<Intern<String>>,
    template: Option<Intern<String>>,
}

impl SpaceRequest {
    pub fn pool(&self) -> Option<Intern<String>> {
        self.kind?.pool
    }

    pub fn promise<'a>(&self, promises: &'a Promises) -> &'a UserPromise {
        let text = |name: Option<Intern<String>>| name.map(|name| name.as_ref().as_str());
        promises.of(SpaceKind {
            namespace: text(self.kind.and_then(|kind| kind.namespace)),
            template: text(self.kind.and_then(|kind| kind.template)),
            has_accelerator: self.size.accelerators() > 0,
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DemandHistory {
    /// In the order of their starts.
    pub requests: Vec<SpaceRequest>,
    pub zones: ZoneNumbers,
    /// When a start would have been recorded. In order and apart.
    pub watched: Vec<Stretch>,
    /// Whether a log says so. Of a table it is inferred.
    pub knows_when_watched: bool,
}

/// Numbers zones as they are met.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ZoneNumbers(BTreeMap<String, u8>);

impl ZoneNumbers {
    /// More than any region has.
    pub const MOST: u8 = 16;

    /// `None` past the limit.
    pub fn number(&mut self, name: &str) -> Option<u8> {
        if !self.0.contains_key(name) && self.count() < Self::MOST {
            self.0.insert(name.into(), self.count());
        }
        self.0.get(name).copied()
    }

    pub fn count(&self) -> u8 {
        self.0.len() as u8
    }
}

impl DemandHistory {
    pub fn add_log(&mut self, log: &Demand) {
        self.requests.reserve_exact(log.sessions.len());
        let kind = |session: &Session| (session.namespace, session.template, session.requests.has_accelerator());
        let usual = UsualPools::learn(log.sessions.iter().filter_map(|it| Some((kind(it), Belonging::Pool(it.pool?)))));
        for session in &log.sessions {
            let pool = session.pool.or_else(|| usual.of(&kind(session)).pool());
            self.requests.push(SpaceRequest {
                kind: Some(Intern::new(SessionKind { pool, namespace: session.namespace, template: session.template })),
                start: session.started_at.as_millisecond(),
                end: session.ended_at.map_or(STILL_RUNNING, |end| end.as_millisecond()),
                size: Dimensions::of_pod(&session.requests),
                zone: session.zone.as_deref().and_then(|zone| self.zones.number(zone)),
                path: session.path,
                already_running: session.already_running,
            });
        }
        self.knows_when_watched = true;
        self.put_in_order(log.watched.iter().map(|span| span.from.as_millisecond()..span.to.as_millisecond()));
    }

    /// A table does not say when it was kept. We take it to be from its first start to its last, but for any week
    /// without one. Its last ends come after it stopped taking starts, so that time is not quiet either.
    pub fn add_table(&mut self, mut rows: Vec<SpaceRequest>) {
        rows.sort_by_key(|row| row.start);
        let runs = rows.chunk_by(|before, after| after.start - before.start < WEEK);
        let watched: Vec<Stretch> = runs.filter_map(|run| Some(run.first()?.start..run.last()?.start + 1)).collect();
        if self.requests.is_empty() {
            self.requests = rows;
        } else {
            self.requests.append(&mut rows);
        }
        self.put_in_order(watched);
    }

    fn put_in_order(&mut self, watched: impl IntoIterator<Item = Stretch>) {
        self.requests.sort_by_key(|request| request.start);
        self.watched = time::merged(self.watched.drain(..).chain(watched));
    }

    pub fn starts(&self) -> impl DoubleEndedIterator<Item = &SpaceRequest> {
        self.requests.iter().filter(|request| !request.already_running)
    }

    /// From the first start to the last end.
    pub fn span(&self) -> Option<Stretch> {
        let data_ends = self.watched.last().map_or(Ms::MIN, |last| last.end);
        let end = |request: &SpaceRequest| match request.end {
            STILL_RUNNING => data_ends.max(request.start + 1),
            end => end.max(request.start + 1),
        };
        Some(self.starts().next()?.start..self.requests.iter().map(end).max()?)
    }

    /// What a replay of everything counts.
    pub fn replayed(&self) -> Vec<Stretch> {
        match self.span() {
            Some(span) if self.knows_when_watched => time::clipped(&self.watched, &span),
            span => Vec::from_iter(span),
        }
    }
}
