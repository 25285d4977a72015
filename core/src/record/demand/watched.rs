//! The times in which no change to a Workspace can have passed us by.
//!
//! A watch that the server replays after a break has missed nothing. One that had to list has, since it last heard.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::Span;

/// Old spans are dropped whole, so none may be much longer than this.
const LONGEST_SPAN: SignedDuration = SignedDuration::from_hours(24);

/// A gap comes to light within minutes, so it can reach back into only the last few spans.
const SPANS_HELD: usize = 8;

#[derive(Debug)]
pub struct Watched {
    /// How many watches of Workspaces there are, and those that are up, by namespace.
    watches: usize,
    up: BTreeSet<Option<String>>,
    /// The last one goes on while every watch is up.
    spans: Vec<Span>,
    /// A list has shown a gap, or none has been taken yet, so the last span is over.
    needs_new_span: bool,
    /// `to` by `from`.
    unsaved: BTreeMap<Timestamp, Timestamp>,
}

impl Watched {
    pub fn new(watches: usize) -> Self {
        Self { watches, up: BTreeSet::new(), spans: Vec::new(), needs_new_span: true, unsaved: BTreeMap::new() }
    }

    pub fn went_down(&mut self, namespace: &Option<String>, since: Timestamp) {
        self.extend(since);
        self.up.remove(namespace);
        self.take_back(since);
    }

    /// `missed_since` is set if it came up by a list.
    pub fn came_up(&mut self, namespace: &Option<String>, at: Timestamp, missed_since: Option<Timestamp>) {
        if let Some(since) = missed_since {
            self.extend(since);
            self.take_back(since);
            self.needs_new_span = true;
        }
        self.up.insert(namespace.clone());
        self.extend(at);
    }

    /// Whether a watch has gone down or come up since the changes were last taken.
    pub fn has_news(&self) -> bool {
        !self.unsaved.is_empty()
    }

    /// The spans that changed since the last call.
    pub fn take_changes(&mut self, now: Timestamp) -> impl Iterator<Item = Span> + use<> {
        self.extend(now);
        std::mem::take(&mut self.unsaved).into_iter().map(|(from, to)| Span { from, to })
    }

    /// Gives up the time since the changes were last taken.
    pub fn forget(&mut self, taken_at: Timestamp) {
        self.take_back(taken_at);
        self.unsaved.retain(|from, _| *from <= taken_at);
        self.unsaved.values_mut().for_each(|to| *to = taken_at.min(*to));
        self.needs_new_span = true;
    }

    fn extend(&mut self, now: Timestamp) {
        if self.up.len() < self.watches {
            return;
        }
        if let Some(last) = self.spans.last_mut().filter(|last| !self.needs_new_span && last.to < now) {
            last.to = now;
            self.unsaved.insert(last.from, now);
            self.needs_new_span = now.duration_since(last.from) >= LONGEST_SPAN;
        }
        if std::mem::take(&mut self.needs_new_span) {
            self.spans.drain(..self.spans.len().saturating_sub(SPANS_HELD));
            self.spans.push(Span { from: now, to: now });
        }
    }

    fn take_back(&mut self, since: Timestamp) {
        for span in self.spans.iter_mut().filter(|span| span.to > since) {
            span.to = since.max(span.from);
            self.unsaved.insert(span.from, span.to);
        }
    }
}
