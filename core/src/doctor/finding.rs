//! What a check found, and how its findings become one line of the diagnosis.

use serde::{Serialize, Serializer};

use super::fix::{FixCommand, FixStep};
use crate::config::Connection;
use crate::seen::Unread;
use crate::text;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Ok,
    Unknown,
    Warning,
    Error,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub id: &'static str,
    #[serde(skip)]
    pub group: &'static str,
    pub status: Severity,
    /// One line for each finding, worst first.
    pub message: String,
    #[serde(serialize_with = "as_script")]
    pub fix: Vec<FixStep>,
}

/// Lines for a POSIX shell, with advice as comments.
fn as_script<S: Serializer>(steps: &[FixStep], serializer: S) -> Result<S::Ok, S::Error> {
    let lines = steps.iter().map(|step| match step {
        FixStep::Run(command) => command.clone(),
        FixStep::Advice(advice) => format!("# {advice}"),
    });
    Some(lines.collect::<Vec<_>>().join("\n")).filter(|script| !script.is_empty()).serialize(serializer)
}

/// Collects one check's findings.
pub struct Findings<'a> {
    connection: &'a Connection,
    messages: Vec<(Severity, String)>,
    steps: Vec<FixStep>,
}

impl<'a> Findings<'a> {
    pub fn new(connection: &'a Connection) -> Self {
        Self { connection, messages: Vec::new(), steps: Vec::new() }
    }

    /// Said only if the check has nothing worse to say.
    pub fn ok(&mut self, message: impl AsRef<str>) {
        self.add(Severity::Ok, message.as_ref());
    }

    pub fn unknown(&mut self, unread: &Unread) {
        self.add(Severity::Unknown, &format!("Not checked: {unread}."));
    }

    pub fn warning(&mut self, message: impl AsRef<str>) -> &mut Self {
        self.add(Severity::Warning, message.as_ref())
    }

    pub fn error(&mut self, message: impl AsRef<str>) -> &mut Self {
        self.add(Severity::Error, message.as_ref())
    }

    pub fn add(&mut self, status: Severity, message: &str) -> &mut Self {
        push_new(&mut self.messages, (status, text::clean(message)));
        self
    }

    pub fn run(&mut self, command: FixCommand) -> &mut Self {
        push_new(&mut self.steps, FixStep::Run(command.spelt(self.connection)));
        self
    }

    pub fn advise(&mut self, advice: impl AsRef<str>) -> &mut Self {
        push_new(&mut self.steps, FixStep::Advice(text::clean(advice.as_ref())));
        self
    }

    pub fn first(self, status: Severity) -> Option<String> {
        self.messages.into_iter().find(|(own, _)| *own == status).map(|(_, message)| message)
    }

    pub fn into_check(mut self, group: &'static str, id: &'static str) -> Check {
        self.messages.sort_by_key(|(status, _)| std::cmp::Reverse(*status));
        let status = self.messages.first().map_or(Severity::Unknown, |(status, _)| *status);
        let shown = self.messages.into_iter().filter(|(own, _)| *own != Severity::Ok || status == Severity::Ok);
        let message = shown.map(|(_, message)| message).collect::<Vec<_>>().join("\n");
        Check { id, group, status, message, fix: self.steps }
    }
}

/// Probes that share a Space find the same things.
fn push_new<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if !items.contains(&item) {
        items.push(item);
    }
}
