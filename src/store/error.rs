//! Why a result could not be kept or sent.

use std::io;
use std::path::PathBuf;

use super::journal::JournalError;
use super::output::OutputFileError;
use crate::metrics::cloudwatch::{PutError, SetupError};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("publishing needs the cluster's name: give --cluster, or `cluster` in the config")]
    NoClusterName,
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error(transparent)]
    OpenJournal(JournalError),
    #[error(transparent)]
    Append(JournalError),
    #[error(
        "another watcher is recording to the journal {}, and a journal has one. Stop it, or give this one a journal of \
         its own with --journal",
        .0.display()
    )]
    SecondWatcher(PathBuf),
    #[error("cannot write the demand log {}: {source}", path.display())]
    DemandLog { path: PathBuf, source: io::Error },
    #[error("cannot write the pool log {}: {source}", path.display())]
    PoolLog { path: PathBuf, source: io::Error },
    #[error("cannot note the starts under way in {}: {source}", path.display())]
    Bookmark { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Output(#[from] OutputFileError),
    #[error("cannot keep a trace in {}: {source}", folder.display())]
    KeepTrace { folder: PathBuf, source: io::Error },
    #[error("cannot keep traces in {}: {source}", folder.display())]
    TraceFolder { folder: PathBuf, source: io::Error },
    #[error(transparent)]
    Send(PutError),
    #[error("{0}. The samples stay in the outbox, and a later run sends them")]
    Flush(PutError),
    #[error("the thread that saves results stopped: {0}")]
    Thread(#[from] tokio::task::JoinError),
}
