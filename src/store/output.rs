//! The files that flags name as outputs. None may replace a file of another kind that the canary keeps or reads.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use strum::IntoEnumIterator;

use super::beside::Log;
use super::kind::FileKind;
use super::line_file::{is_plain_file, is_stream};
use super::{bookmark, whole_file};
use crate::config::Config;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Content {
    Report,
    Export,
    Plan,
    Trace,
    #[strum(serialize = "termination message")]
    TerminationMessage,
}

impl Content {
    fn flag(self) -> &'static str {
        match self {
            Self::Report | Self::Export => "--output",
            Self::Plan => "--write-plan",
            Self::Trace => "--trace",
            Self::TerminationMessage => "--termination-log",
        }
    }

    fn may_replace(self, kind: FileKind) -> bool {
        // Whoever writes a plan reads the old one first, and so tells it from a config.
        matches!(
            (self, kind),
            (Self::Trace, FileKind::Trace) | (Self::Plan, FileKind::Toml) | (Self::Export, FileKind::Export)
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OutputFileError {
    #[error("{} would overwrite {}, which is {kind} and not {}{content}: name another file", content.flag(), path.display(), if *content == Content::Export { "an " } else { "a " })]
    OtherKind { content: Content, path: PathBuf, kind: FileKind },
    #[error("{} would overwrite {}, which has another use: name another file", content.flag(), path.display())]
    InUse { content: Content, path: PathBuf },
    #[error("cannot write the {content} to {}: {source}", path.display())]
    Write { content: Content, path: PathBuf, source: io::Error },
}

/// The files and folders that one command's outputs must leave alone, even while they are empty or absent.
#[derive(Default)]
pub struct Outputs {
    spared: Vec<PathBuf>,
}

impl Outputs {
    pub fn of(config: &Config) -> Self {
        let Config { connection, state, .. } = config;
        let mut outputs = Self::default();
        outputs.spare(connection.config.iter().chain(&connection.kubeconfig).chain([&state.outbox]));
        outputs.spare_journals([&state.journal]);
        outputs
    }

    pub fn spare<'a>(&mut self, files: impl IntoIterator<Item = &'a PathBuf>) {
        self.spared.extend(files.into_iter().cloned());
    }

    /// With all that lies beside them.
    pub fn spare_journals<'a>(&mut self, journals: impl IntoIterator<Item = &'a PathBuf>) {
        for journal in journals {
            self.spared.extend(Log::iter().flat_map(|log| [log.own_path(journal), log.shared_path(journal)]));
            self.spared.extend([
                journal.clone(),
                bookmark::path_beside(journal),
                super::node_log::open_lines_path(journal),
            ]);
        }
    }

    /// Touches nothing. A later output must spare this one too.
    pub fn claim(&mut self, content: Content, path: Option<&PathBuf>) -> Result<Option<Output>, OutputFileError> {
        let Some(path) = path.cloned() else { return Ok(None) };
        if is_replaced(&path) {
            if let Some(kind) = FileKind::of(&whole_file::resolve(&path)).filter(|kind| !content.may_replace(*kind)) {
                return Err(OutputFileError::OtherKind { content, path, kind });
            }
            if let Some(spared) = self.spared.iter().find(|spared| lies_at(&path, spared)) {
                return Err(OutputFileError::InUse { content, path: spared.clone() });
            }
            self.spared.push(path.clone());
        }
        Ok(Some(Output { content, path }))
    }
}

/// A pipe, a device and `/dev/stdout` are only added to.
fn is_replaced(path: &Path) -> bool {
    !is_stream(path) && (is_plain_file(path) || !path.exists())
}

/// Whether it is that file by any name, or is in that folder.
fn lies_at(path: &Path, place: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    whole_file::resolve(path).starts_with(whole_file::resolve(place))
        || identity(path).is_some_and(|ours| Some(ours) == identity(place))
}

/// A file that may be written.
#[derive(Clone, Debug)]
pub struct Output {
    content: Content,
    path: PathBuf,
}

impl Output {
    /// Fails now if it cannot be written. What it holds stays.
    pub fn check(&self) -> Result<(), OutputFileError> {
        // The reader of a named pipe would take the closing for the end.
        let is_pipe = self.path.metadata().is_ok_and(|found| found.file_type().is_fifo());
        if is_pipe { Ok(()) } else { self.open().map(drop).map_err(|source| self.error(source)) }
    }

    pub fn empty(&self) -> Result<(), OutputFileError> {
        if is_replaced(&self.path) { self.write("") } else { Ok(()) }
    }

    pub fn write(&self, text: &str) -> Result<(), OutputFileError> {
        self.write_with(|out| out.write_all(text.as_bytes()))
    }

    /// A write that fails leaves the old file whole.
    pub fn write_with(&self, fill: impl Fn(&mut dyn Write) -> io::Result<()>) -> Result<(), OutputFileError> {
        let write = || {
            let file = self.open()?;
            if is_replaced(&self.path) {
                use ErrorKind::{PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
                match whole_file::write_with(&self.path, &fill) {
                    // A file that is mounted by itself, or whose folder is not ours, can only be written in place.
                    Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy) => {
                        file.set_len(0)?;
                    }
                    outcome => return outcome,
                }
            }
            let mut out = BufWriter::new(file);
            fill(&mut out)?;
            out.flush()
        };
        write().map_err(|source| self.error(source))
    }

    fn open(&self) -> io::Result<File> {
        File::options().append(true).create(true).open(&self.path)
    }

    fn error(&self, source: io::Error) -> OutputFileError {
        OutputFileError::Write { content: self.content, path: self.path.clone(), source }
    }
}
