//! Tells from a file's first lines whether it is one that the canary keeps or reads.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use serde_json::Value;

use super::line_file::is_plain_file;
use super::{bookmark, journal};
use crate::config;

/// Enough of a pod's log to reach its first result.
const OPENING_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum FileKind {
    #[strum(serialize = "a journal")]
    Journal,
    #[strum(serialize = "an archive")]
    Archive,
    #[strum(serialize = "an export")]
    Export,
    #[strum(serialize = "a node log")]
    NodeLog,
    #[strum(serialize = "a demand log")]
    DemandLog,
    #[strum(serialize = "a table of demand")]
    DemandTable,
    #[strum(serialize = "a pool log")]
    PoolLog,
    #[strum(serialize = "a trace")]
    Trace,
    #[strum(serialize = "the canary's own state")]
    State,
    #[strum(serialize = "a plan or a config")]
    Toml,
    #[strum(serialize = "a kubeconfig")]
    Kubeconfig,
}

impl FileKind {
    /// `None` for a report, and for any file that is nothing to us.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy();
        // A watcher's journal is empty until the first start.
        let watched = || (path.is_file() && bookmark::lock_path(path).exists()).then_some(Self::Journal);
        Self::by_content(path).or_else(watched).or_else(|| {
            // Whichever journal these lie beside, it may be about to write them.
            let by_name =
                [(".demand.jsonl", Self::DemandLog), (".pool.jsonl", Self::PoolLog), (".nodes.jsonl", Self::NodeLog)];
            by_name.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, kind)| kind)
        })
    }

    fn by_content(path: &Path) -> Option<Self> {
        let mut bytes = Vec::new();
        let file = is_plain_file(path).then(|| File::open(path).ok())??;
        file.take(OPENING_BYTES).read_to_end(&mut bytes).ok()?;
        if MultiGzDecoder::new(bytes.as_slice()).header().is_some() {
            return Some(if super::export::open(path).is_some() { Self::Export } else { Self::Archive });
        }
        let text = config::decode(&bytes);
        // By its name too, since a plan with a mistake in it is still someone's work.
        let is_toml = !text.trim().is_empty() && path.extension().is_some_and(|extension| extension == "toml");
        let is_toml = is_toml || text.parse::<toml::Table>().is_ok_and(|table| !table.is_empty());
        text.lines().find_map(Self::by_line).or(is_toml.then_some(Self::Toml))
    }

    fn by_line(line: &str) -> Option<Self> {
        if journal::is_journals(line.as_bytes()) {
            return Some(Self::Journal);
        }
        let Ok(Value::Object(object)) = serde_json::from_str(line) else { return Self::by_cells(line) };
        let kinds = [
            (["demand", "session"], Self::DemandLog),
            (["demand", "watched"], Self::DemandLog),
            (["nodes", "hour"], Self::NodeLog),
            (["nodes", "long_run"], Self::NodeLog),
            (["format", "planned"], Self::PoolLog),
            (["type", "object"], Self::Trace),
            (["format", "samples"], Self::State),
            (["format", "seen_until"], Self::State),
            (["clusters", "contexts"], Self::Kubeconfig),
        ];
        kinds.into_iter().find(|(keys, _)| keys.iter().all(|key| object.contains_key(*key))).map(|(_, kind)| kind)
    }

    /// By a YAML key, or by a header's names for a session's start and end.
    fn by_cells(line: &str) -> Option<Self> {
        let letters = |cell: &str| cell.replace(|c: char| !c.is_ascii_alphabetic(), "").to_lowercase();
        let cells: Vec<String> = line.split([',', ';', '\t', '|', ':']).map(letters).collect();
        let has = |names: &[&str]| cells.iter().any(|cell| names.contains(&cell.as_str()));
        if line.contains(':') {
            return cells.first().is_some_and(|key| key == "contexts").then_some(Self::Kubeconfig);
        }
        (has(&["startedat", "start", "started", "starttime"])
            && has(&["endedat", "end", "ended", "endtime", "stoppedat"]))
        .then_some(Self::DemandTable)
    }
}
