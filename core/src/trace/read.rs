//! Replays a trace through the core.

use std::io::{BufRead, Read};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{FORMAT, NOTE_KIND, TraceHeader};
use crate::objects::{Object, Workspace};
use crate::pool::warm::PlaceholderRule;
use crate::record::ResultLabel;
use crate::startup::{Analysis, Change, Ending, Note, Observation, Snapshot, Start, Stop};
use crate::text::quote;

/// etcd stores no object above 1.5 MiB.
const MAX_LINE: u64 = 4 << 20;
const MAX_TRACE: u64 = 128 << 20;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct TraceError {
    line: usize,
    problem: TraceProblem,
}

#[derive(Debug, thiserror::Error)]
enum TraceProblem {
    #[error("{0}")]
    Read(#[from] std::io::Error),
    #[error("the file is empty. `spaces-canary run --trace FILE` writes a trace")]
    Empty,
    #[error("the line is cut off. Copy the whole file again")]
    CutOff,
    #[error("not a line of a trace, which is JSON with `at`, `type` and `object`: {}", quote(.0))]
    Foreign(String),
    #[error("the file is UTF-16, as PowerShell's `>` writes it. Save it as UTF-8")]
    Utf16,
    #[error("the line is longer than the limit of 4 MiB")]
    LongLine,
    #[error("the trace is larger than the limit of 128 MiB")]
    TooLarge,
    #[error("the trace ends with no SUBMITTED line, so it names no start. It may be cut off")]
    NoRequest,
    #[error("a second SUBMITTED line: a trace holds one start")]
    SecondRequest,
    #[error("the trace has format {0}, and this version reads up to {FORMAT}. Upgrade spaces-canary")]
    Newer(u32),
}

impl From<serde_json::Error> for TraceProblem {
    fn from(error: serde_json::Error) -> Self {
        let message = error.to_string();
        if error.is_eof() {
            Self::CutOff
        } else {
            Self::Foreign(message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what).to_owned())
        }
    }
}

pub struct ReplayedTrace {
    pub start: Start,
    pub analysis: Analysis,
    pub label: Option<ResultLabel>,
    /// The last line, if the trace stops there without `ENDED`.
    pub cut_off_at: Option<usize>,
}

#[derive(Deserialize)]
struct TraceLine<'a> {
    at: Timestamp,
    r#type: LineType,
    #[serde(borrow)]
    object: &'a RawValue,
    unseen_since: Option<Timestamp>,
    canary: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum LineType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Submitted,
    Ended,
}

#[derive(Deserialize)]
struct Typed<'a> {
    kind: String,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
}

#[derive(Default)]
struct Player {
    rule: PlaceholderRule,
    before: Vec<Observation>,
    start: Option<Start>,
    label: Option<ResultLabel>,
    last: Option<Timestamp>,
    ended: Option<Timestamp>,
}

/// `rule` tells placeholders and `promises` what users are promised, unless the trace says itself.
pub fn replay(
    mut input: impl BufRead,
    rule: PlaceholderRule,
    promises: &crate::startup::Promises,
) -> Result<ReplayedTrace, TraceError> {
    let mut player = Player { rule, ..Player::default() };
    let (mut line, mut total, mut bytes) = (0, 0, Vec::new());
    loop {
        bytes.clear();
        let fail = |problem| TraceError { line: line + 1, problem };
        let length =
            input.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut bytes).map_err(|error| fail(error.into()))? as u64;
        total += length;
        match length {
            0 => break,
            _ if matches!(bytes[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => return Err(fail(TraceProblem::Utf16)),
            _ if length > MAX_LINE => return Err(fail(TraceProblem::LongLine)),
            _ if total > MAX_TRACE => return Err(fail(TraceProblem::TooLarge)),
            _ => player.play(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim()).map_err(fail)?,
        }
        line += 1;
    }
    let problem = if player.last.is_none() { TraceProblem::Empty } else { TraceProblem::NoRequest };
    let (start, last) = player.start.zip(player.last).ok_or(TraceError { line: line.max(1), problem })?;
    let mut start = start.promised(promises);
    if player.ended.is_none() && start.analysis_so_far(last).ending == Ending::StillStarting {
        start.observe(&Observation::note(last, Note::Stopped { why: Stop::LostSight }));
    }
    let analysis = start.final_analysis(player.ended.unwrap_or(last));
    Ok(ReplayedTrace { start, analysis, label: player.label, cut_off_at: player.ended.is_none().then_some(line) })
}

impl Player {
    fn play(&mut self, text: &str) -> Result<(), TraceProblem> {
        if text.is_empty() {
            return Ok(());
        }
        if text == "{" || text == "[" {
            return Err(TraceProblem::Foreign("this JSON is spread over several lines".into()));
        }
        let line: TraceLine = serde_json::from_str(text)?;
        self.last = self.last.max(Some(line.at));
        let wrap = match line.r#type {
            LineType::Added => Change::Added,
            LineType::Modified => Change::Modified,
            LineType::Deleted => Change::Deleted,
            LineType::Bookmark => return Ok(()),
            LineType::Submitted => return self.submit(&line),
            LineType::Ended => {
                self.ended.get_or_insert(line.at);
                return Ok(());
            }
        };
        let typed: Typed = serde_json::from_str(line.object.get())?;
        let change = match typed.spec.filter(|_| typed.kind == NOTE_KIND) {
            Some(note) => Some(Change::Note(serde_json::from_str(note.get())?)),
            None => Object::parse(&typed.kind, line.object.get())?.map(wrap),
        };
        if let Some(change) = change {
            let seen = Observation { at: line.at, unseen_since: line.unseen_since, change };
            match &mut self.start {
                Some(start) => _ = start.observe(&seen),
                None => self.before.push(seen),
            }
        }
        Ok(())
    }

    fn submit(&mut self, line: &TraceLine) -> Result<(), TraceProblem> {
        let request: Workspace = serde_json::from_str(line.object.get())?;
        match &self.start {
            Some(start) if start.requested_at() == line.at && start.name() == request.metadata.name => return Ok(()),
            Some(_) => return Err(TraceProblem::SecondRequest),
            None if request.metadata.name.is_empty() => {
                return Err(TraceProblem::Foreign("SUBMITTED names no Workspace".into()));
            }
            None => {}
        }
        let header = line.canary.map_or("{}", RawValue::get);
        if let Some(newer) = serde_json::from_str::<serde_json::Value>(header)?["format"]
            .as_u64()
            .filter(|format| *format > u64::from(FORMAT))
        {
            return Err(TraceProblem::Newer(newer.try_into().unwrap_or(u32::MAX)));
        }
        let mut header: TraceHeader = serde_json::from_str(header)?;
        // Another program's trace shows a resume only by the Workspace that was there, stopped.
        header.terms.resumed |= self.before.iter().any(|seen| match seen.change.object() {
            Some(Object::Workspace(stored)) => stored.is_asked_to_stop() && stored.metadata.uid == request.metadata.uid,
            _ => false,
        });
        let mut snapshot = Snapshot::new(header.placeholders.unwrap_or_else(|| self.rule.clone()));
        self.before.iter().for_each(|seen| snapshot.observe(seen));
        let mut start = Start::new(line.at, request, header.terms, snapshot);
        self.before.drain(..).for_each(|seen| seen.change.object().into_iter().for_each(|object| start.recall(object)));
        (self.start, self.label) = (Some(start), header.label);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::record::StartResult;
    use crate::startup::Verdict;
    use crate::testing::{assert_keeps, fixture, seeded};

    fn coexist() -> String {
        std::fs::read_to_string(fixture("traces/coexist.jsonl")).unwrap()
    }

    fn error(text: &str) -> String {
        replay(text.as_bytes(), PlaceholderRule::default(), &Default::default()).err().unwrap().to_string()
    }

    #[test]
    fn a_bad_trace_gets_its_line_and_the_reason() {
        let trace = coexist();
        let first = trace.lines().next().unwrap();
        assert!(error("").starts_with("line 1: the file is empty"));
        assert!(error(&trace[..first.len() + 50]).starts_with("line 2: the line is cut off"));
        assert!(error(first).starts_with("line 1: the trace ends with no SUBMITTED"));
        assert!(error("{\"schema\":1}").ends_with("missing field `at`"));
        assert!(error(&"x".repeat(5 << 20)).starts_with("line 1: the line is longer than"));
        assert!(
            error(&trace.replace("\"SUBMITTED\"", "\"SUBMITTED\",\"canary\":{\"format\":2,\"terms\":7}"))
                .contains("Upgrade")
        );
    }

    #[test]
    fn an_endless_trace_is_refused() {
        let blank_lines = std::io::Cursor::new(format!("{}\n", " ".repeat(1 << 20)).repeat(129));
        let error = replay(blank_lines, PlaceholderRule::default(), &Default::default()).err().unwrap();
        assert_eq!(error.to_string(), "line 128: the trace is larger than the limit of 128 MiB");
    }

    #[test]
    fn a_trace_that_stops_in_mid_start_is_no_failure() {
        let head: Vec<_> = coexist().lines().take(30).map(|line| format!("{line}\r\n")).collect();
        let replayed =
            replay(format!("\u{feff}{}", head.concat()).as_bytes(), PlaceholderRule::default(), &Default::default())
                .unwrap();
        assert_eq!((replayed.analysis.verdict, replayed.cut_off_at), (Verdict::Inconclusive, Some(30)));
    }

    #[test]
    fn format_1_still_gives_the_result_that_it_gave_live() {
        let trace = std::fs::read(fixture("formats/trace-1.jsonl")).unwrap();
        let ReplayedTrace { start, analysis, label, .. } =
            replay(&*trace, PlaceholderRule::default(), &Default::default()).unwrap();
        let journal = std::fs::read_to_string(fixture("formats/journal-1.jsonl")).unwrap();
        assert_keeps(&StartResult::new(&label.unwrap(), &start, &analysis).to_line(), journal.lines().next().unwrap());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, ..seeded() })]

        #[test]
        fn a_damaged_trace_is_refused_or_still_adds_up(at: prop::sample::Index, byte: u8) {
            let mut trace = coexist().into_bytes();
            *at.get_mut(&mut trace) = byte;
            if let Ok(ReplayedTrace { analysis, .. }) = replay(&*trace, PlaceholderRule::default(), &Default::default()) {
                prop_assert_eq!(analysis.phases.iter().map(|(_, total)| *total).sum::<std::time::Duration>(), analysis.elapsed);
            }
        }
    }
}
