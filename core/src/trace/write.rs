//! Writes traces.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{FORMAT, NOTE_KIND, TraceHeader};
use crate::objects::with_type;
use crate::record::ResultLabel;
use crate::startup::{Change, Observation, Start};

/// Far more than any start gives, and few enough to stay below the reader's limit.
const MAX_OBSERVATIONS: usize = 20_000;

/// Holds a start's observations until it is over, so that no disk is touched on the clock.
#[derive(Debug, Default)]
pub struct Recorder {
    seen: Vec<Observation>,
}

impl Recorder {
    pub fn record(&mut self, seen: &Observation) {
        let decides = matches!(seen.change, Change::Note(_))
            || matches!(seen.change.object(), Some(crate::objects::Object::Workspace(_)));
        if decides || self.seen.len() < MAX_OBSERVATIONS {
            self.seen.push(seen.clone());
        }
    }

    pub fn write(&self, mut out: impl Write, start: &Start, label: &ResultLabel, ended: Timestamp) -> io::Result<()> {
        let (requested, workspace) = (start.requested_at(), with_type(start.request()));
        for change in start.before().changes() {
            writeln!(out, "{}", line(&Observation::new(requested, change)))?;
        }
        let header = TraceHeader {
            format: FORMAT,
            label: Some(label.clone()),
            terms: start.terms().clone(),
            placeholders: Some(start.before().rule().clone()),
        };
        writeln!(out, "{}", json!({"at": requested, "type": "SUBMITTED", "object": workspace, "canary": header}))?;
        for seen in &self.seen {
            writeln!(out, "{}", line(seen))?;
        }
        writeln!(out, "{}", json!({"at": ended, "type": "ENDED", "object": workspace}))?;
        out.flush()
    }
}

fn line(seen: &Observation) -> Value {
    let (kind, object) = match &seen.change {
        Change::Added(object) => ("ADDED", object.to_json()),
        Change::Modified(object) => ("MODIFIED", object.to_json()),
        Change::Deleted(object) => ("DELETED", object.to_json()),
        Change::Note(note) => (
            "ADDED",
            json!({"apiVersion": "spaces-canary/v1", "kind": NOTE_KIND, "metadata": {"name": "note"}, "spec": note}),
        ),
    };
    let mut line = json!({"at": seen.at, "type": kind, "object": object});
    if let Some(since) = seen.unseen_since {
        line["unseen_since"] = json!(since);
    }
    line
}
