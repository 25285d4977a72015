//! Reads journals as people have them: piped logs, gzip, exports and torn lines.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use canary_core::record::{Loss, SCHEMA, StartResult};
use canary_core::text;
use flate2::read::MultiGzDecoder;

use super::find::{LinePart, parts_of};
use crate::store::Log;
use crate::store::export::{self, ExportPart};
use crate::store::lines::Lines;

#[derive(Debug, thiserror::Error)]
pub enum JournalReadError {
    #[error("cannot read the journal {name}: {problem}")]
    Unreadable { name: String, problem: io::Error },
    #[error("{name} is UTF-16, as PowerShell's `>` writes it: save it as UTF-8, or pipe it to `--journal -`")]
    Utf16 { name: String },
    #[error(
        "{name}, line {line}: this result has schema {schema}, and this version reads schema {SCHEMA}. \
         Upgrade spaces-canary"
    )]
    NewerSchema { name: String, line: u64, schema: u64 },
}

/// What held no result. Blank lines are not counted.
#[derive(Debug, Default)]
pub struct SkippedLines {
    /// Began as a result but could not be read.
    pub damaged: u64,
    /// As in "line 9 of journal.jsonl".
    pub first_damaged: Option<String>,
    /// Results with a later release's words.
    pub too_new: u64,
    pub first_too_new: Option<String>,
    /// Logs and the like.
    pub other: u64,
    /// The gzip files that stopped before their trailer.
    pub cut_short: Vec<String>,
}

/// Hands over each result of one or more journals in their order, repeats included.
#[derive(Default)]
pub struct JournalReader {
    pub skipped: SkippedLines,
    /// What the journals say that they lack, each once.
    pub losses: Vec<Loss>,
}

impl JournalReader {
    /// `-` is standard input.
    pub fn read_file<E: From<JournalReadError>>(
        &mut self,
        path: &Path,
        take: impl FnMut(StartResult) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read_with_logs(path, take, |_, _| Ok(()))
    }

    /// If it is an export, `take_log` gets each of its logs first.
    pub fn read_with_logs<E: From<JournalReadError>>(
        &mut self,
        path: &Path,
        mut take: impl FnMut(StartResult) -> Result<(), E>,
        mut take_log: impl FnMut(Log, &mut dyn Read) -> io::Result<()>,
    ) -> Result<(), E> {
        let name = &if path == "-" { "stdin".into() } else { text::clean(&path.to_string_lossy()) };
        let input: Box<dyn Read> = match path == "-" {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(path).map_err(|problem| unreadable(name, problem))?),
        };
        let (is_export, input) = decompressed(name, input)?;
        if !is_export {
            return self.read(name, input, take);
        }
        let mut outcome = None;
        let take_part = |part, content: &mut dyn Read| {
            match part {
                ExportPart::Log(log) => take_log(log, content)?,
                ExportPart::Journal => outcome = Some(self.read(name, content, &mut take)),
                ExportPart::Settings(_) => {}
            }
            Ok(!matches!(outcome, Some(Err(_))))
        };
        export::each_part(input, take_part).map_err(|problem| unreadable(name, problem))?;
        outcome.unwrap_or_else(|| Err(unreadable(name, io::Error::other("it is an archive, and no export")).into()))
    }

    /// Plain lines.
    pub fn read<E: From<JournalReadError>>(
        &mut self,
        name: &str,
        input: impl Read,
        mut take: impl FnMut(StartResult) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut lines = Lines::new(input);
        for line in 1.. {
            let is_last = match lines.advance() {
                Ok(has_more) => !has_more,
                Err(problem) if problem.kind() == io::ErrorKind::UnexpectedEof => {
                    self.skipped.cut_short.push(name.into());
                    true
                }
                Err(problem) => return Err(unreadable(name, problem).into()),
            };
            for part in parts_of(lines.line()) {
                match part {
                    LinePart::Result(result) => take(result)?,
                    LinePart::Loss(loss) if self.losses.contains(&loss) => {}
                    LinePart::Loss(loss) => self.losses.push(loss),
                    LinePart::Other => self.skipped.other += 1,
                    LinePart::Damaged => {
                        self.skipped.damaged += 1;
                        self.skipped.first_damaged.get_or_insert_with(|| format!("line {line} of {name}"));
                    }
                    LinePart::TooNew => {
                        self.skipped.too_new += 1;
                        self.skipped.first_too_new.get_or_insert_with(|| format!("line {line} of {name}"));
                    }
                    LinePart::Newer(schema) => {
                        return Err(JournalReadError::NewerSchema { name: name.into(), line, schema }.into());
                    }
                }
            }
            if is_last {
                break;
            }
        }
        Ok(())
    }

    pub fn may_have_lost_results(&self) -> bool {
        self.skipped.damaged + self.skipped.too_new > 0 || !self.skipped.cut_short.is_empty() || !self.losses.is_empty()
    }

    /// Sentences that say what was skipped, with the `duplicates` that the caller left out.
    pub fn notes(&self, duplicates: u64) -> Vec<String> {
        let SkippedLines { damaged, first_damaged, too_new, first_too_new, other, cut_short } = &self.skipped;
        let mut kinds = Vec::new();
        if let Some(first) = first_damaged {
            kinds.push(format!("{} (the first is {first})", text::count(*damaged as usize, "damaged line")));
        }
        if *other > 0 {
            kinds.push(format!("{} of logs or other text", text::count(*other as usize, "line")));
        }
        if duplicates > 0 {
            kinds.push(text::count(duplicates as usize, "duplicate result"));
        }
        let mut notes = Vec::new();
        if !kinds.is_empty() {
            notes.push(format!("Skipped {}.", kinds.join(", ")));
        }
        notes.extend(first_too_new.iter().map(|first| {
            let results = text::count(*too_new as usize, "result");
            format!("Skipped {results} too new for this version (the first is {first}). Upgrade spaces-canary.")
        }));
        notes.extend(cut_short.iter().map(|name| format!("{name} is cut short, and was read as far as it goes.")));
        notes.extend(self.losses.iter().map(|Loss { lost_results, from, to, .. }| {
            let results = text::count(*lost_results as usize, "result");
            format!("The journal could not be written from {from:.0} to {to:.0}, and lacks {results}.")
        }));
        notes
    }
}

fn unreadable(name: &str, problem: io::Error) -> JournalReadError {
    JournalReadError::Unreadable { name: name.into(), problem }
}

/// With whether it is an export. It goes by the first bytes, since a pipe has no file name.
fn decompressed<'a>(name: &str, mut input: impl Read + 'a) -> Result<(bool, Box<dyn Read + 'a>), JournalReadError> {
    let mut magic = Vec::new();
    input.by_ref().take(2).read_to_end(&mut magic).map_err(|problem| unreadable(name, problem))?;
    let whole = io::Cursor::new(magic.clone()).chain(input);
    match magic.as_slice() {
        [0x1f, 0x8b] => Ok(export::peek(MultiGzDecoder::new(whole))),
        [0xff, 0xfe] | [0xfe, 0xff] => Err(JournalReadError::Utf16 { name: name.into() }),
        // A browser may have unzipped it.
        _ => Ok(export::peek(whole)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::lines::LONGEST_LINE;

    #[test]
    fn an_endless_line_costs_only_itself() {
        let result =
            |id: &str| format!(r#"{{"schema":1,"id":"{id}","started_at":"2026-12-01T00:00:00Z","verdict":"healthy"}}"#);
        let journal = [result("first"), result(&"x".repeat(2 * LONGEST_LINE as usize)), result("last")].join("\n");
        let mut reader = JournalReader::default();
        let mut ids = Vec::new();
        let keep_id = |result: StartResult| {
            ids.push(result.id);
            Ok::<_, JournalReadError>(())
        };
        reader.read("test", journal.as_bytes(), keep_id).unwrap();
        assert!(ids == ["first", "last"]);
        assert_eq!(reader.notes(0), ["Skipped 1 damaged line (the first is line 2 of test)."]);
    }
}
