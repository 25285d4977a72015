//! An export: the journal, its logs and the settings that they are judged by, as one `.tar.gz`.
//!
//! The settings come first, so that their reader stops early. The logs follow in the order that a report needs.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use strum::IntoEnumIterator;

use super::beside::Log;
use super::line_file::{WholeLines, is_plain_file};
use crate::config::{self, Config, ConfigError, Flags};

const JOURNAL: &str = "journal.jsonl";
const CONFIG: &str = "config.toml";
/// A tar file's first block, and where in it the format is named.
const BLOCK: u64 = 512;
const MAGIC_AT: usize = 257;
const MOST_SETTINGS_BYTES: u64 = 4 << 20;

/// One file of an export.
#[derive(Clone, Debug, PartialEq)]
pub enum ExportPart {
    Settings(PathBuf),
    Log(Log),
    Journal,
}

/// The files as they were at one moment. What is added to them later, or replaces them, does not show.
pub struct Export {
    settings: Vec<(String, String)>,
    files: Vec<(PathBuf, WholeLines)>,
}

impl Export {
    /// The logs are taken first, so that the journal has every result of the time that they call watched.
    pub fn of(config: &Config) -> io::Result<Self> {
        let mut files = Vec::new();
        for log in Log::iter() {
            files
                .extend(log.whole_lines(&config.state.journal)?.map(|lines| (log.own_path(Path::new(JOURNAL)), lines)));
        }
        files.push((JOURNAL.into(), WholeLines::of(File::open(&config.state.journal)?, Vec::new())?));
        Ok(Self { settings: settings(config).map_err(io::Error::other)?, files })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        // It shares the pod's CPU with the probes.
        let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::fast()));
        let mut append = |name: &Path, length: u64, content: &mut dyn Read| {
            let mut header = tar::Header::new_ustar();
            header.set_size(length);
            header.set_mode(0o644);
            header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
            archive.append_data(&mut header, name, content)
        };
        for (name, text) in &self.settings {
            append(Path::new(name), text.len() as u64, &mut text.as_bytes())?;
        }
        for (name, lines) in &self.files {
            append(name, lines.length(), &mut lines.reader()?)?;
        }
        archive.into_inner()?.finish()?.flush()
    }
}

/// The config without this machine's paths, and its plans beside it.
fn settings(config: &Config) -> Result<Vec<(String, String)>, ConfigError> {
    let Some(path) = &config.connection.config else { return Ok(Vec::new()) };
    // It has been read as a config, so it is TOML.
    let mut table: toml::Table = config::read_text(path, "config file")?.parse().unwrap_or_default();
    table.retain(|key, _| !["journal", "keep_traces", "open_ca"].contains(&key));
    table.extend(config.cluster.clone().map(|cluster| ("cluster".into(), cluster.into())));
    let plans = Vec::from_iter(
        (1..).zip(&config.pool.files).map(|(nth, file)| (format!("plan-{nth}.toml"), file.text.clone())),
    );
    if let Some(pool) = table.get_mut("pool").and_then(toml::Value::as_table_mut) {
        pool.insert("plans".into(), Vec::from_iter(plans.iter().map(|(name, _)| name.as_str())).into());
    }
    Ok([(CONFIG.into(), table.to_string())].into_iter().chain(plans).collect())
}

/// Whether it is a tar file, and all of it again, with any error where it came.
pub fn peek<'a>(mut unzipped: impl Read + 'a) -> (bool, Box<dyn Read + 'a>) {
    let mut block = Vec::new();
    let failure = Failed(unzipped.by_ref().take(BLOCK).read_to_end(&mut block).err());
    let is_tar = block.get(MAGIC_AT..).is_some_and(|magic| magic.starts_with(b"ustar"));
    (is_tar, Box::new(Cursor::new(block).chain(failure).chain(unzipped)))
}

struct Failed(Option<io::Error>);

impl Read for Failed {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), Err)
    }
}

/// Unzipped. `None` if it is no export, or a pipe, which could be read only once.
pub fn open(path: &Path) -> Option<Box<dyn Read>> {
    let file = is_plain_file(path).then(|| File::open(path).ok())??;
    let unzipped = peek(MultiGzDecoder::new(file));
    let (is_export, content) = if unzipped.0 { unzipped } else { peek(BufReader::new(File::open(path).ok()?)) };
    is_export.then_some(content)
}

/// Hands over each part until `take` gives `false`. One that is read to its end must be whole.
pub fn each_part(
    unzipped: impl Read,
    mut take: impl FnMut(ExportPart, &mut dyn Read) -> io::Result<bool>,
) -> io::Result<()> {
    let mut archive = tar::Archive::new(unzipped);
    let mut read = || {
        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = PathBuf::from(entry.path()?.file_name().unwrap_or_default());
            let part = match Log::iter().find(|log| log.own_path(Path::new(JOURNAL)) == name) {
                Some(log) => ExportPart::Log(log),
                None if name == Path::new(JOURNAL) => ExportPart::Journal,
                None if name.extension().is_some_and(|extension| extension == "toml") => ExportPart::Settings(name),
                None => continue,
            };
            if !take(part, &mut entry)? {
                return Ok(false);
            }
        }
        Ok(true)
    };
    // The checksum is at the very end.
    let checked = read()
        .and_then(|to_the_end| if to_the_end { io::copy(&mut archive.into_inner(), &mut io::sink()) } else { Ok(0) });
    checked.map(drop).map_err(|error: io::Error| match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput => {
            io::Error::other(format!("the export is cut short or damaged ({error}), so make it again"))
        }
        _ => error,
    })
}

/// As [`config::load`], but with no `--config` it takes that of the first export among the `sources`.
pub fn load_config<'a>(flags: Flags, sources: impl IntoIterator<Item = &'a PathBuf>) -> Result<Config, ConfigError> {
    let mut exports =
        sources.into_iter().filter(|_| flags.connection.config.is_none()).filter_map(|path| Some((path, open(path)?)));
    let Some((path, export)) = exports.next() else { return config::load(flags) };
    let (mut files, mut room) = (BTreeMap::new(), MOST_SETTINGS_BYTES);
    let keep = |part, content: &mut dyn Read| {
        let ExportPart::Settings(name) = part else { return Ok(false) };
        room -= content.take(room).read_to_string(files.entry(name).or_default())? as u64;
        Ok(room > 0)
    };
    each_part(export, keep).map_err(|source| ConfigError::Read { what: "export", path: path.clone(), source })?;
    let Some(text) = files.get(Path::new(CONFIG)) else { return config::load(flags) };
    config::load_packed(flags, (text, &path.join(CONFIG)), &files)
}
