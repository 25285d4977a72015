//! Exit codes, and the one error type that reaches `main`.

use std::error::Error;

use crate::cluster::{ApiError, ConnectError};
use crate::config::ConfigError;
use crate::explain::ExplainError;
use crate::explain::recent::RecentError;
use crate::metrics::cloudwatch::SetupError;
use crate::probe::ProbeError;
use crate::probe::template::TemplateError;
use crate::resize::ResizeError;
use crate::store::StoreError;
use crate::store::output::OutputFileError;
use crate::watch::WatchError;

/// In order of precedence: when several apply, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Fine,
    AllSkipped,
    /// A probe failed, an objective is missed or `doctor` found an error.
    Unhealthy,
    BadInput,
    /// The canary could not do its job.
    Unable,
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Fine => 0,
            Exit::Unhealthy => 1,
            Exit::BadInput => 2,
            Exit::Unable => 3,
            Exit::AllSkipped => 4,
        })
    }
}

/// An error, whose message already names its cause and its fix, with the exit code that it earns.
#[derive(Debug, thiserror::Error)]
#[error("{error}")]
pub struct Failure {
    pub exit: Exit,
    error: Box<dyn Error + Send + Sync>,
}

impl Failure {
    pub fn bad_input(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { exit: Exit::BadInput, error: error.into() }
    }

    pub fn unable(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self { exit: Exit::Unable, error: error.into() }
    }
}

/// The exit code that an error earns: the user's to mend, or our own trouble.
pub trait HasExitCode {
    fn exit(&self) -> Exit;
}

impl<E: HasExitCode + Error + Send + Sync + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { exit: error.exit(), error: error.into() }
    }
}

impl HasExitCode for ConfigError {
    fn exit(&self) -> Exit {
        Exit::BadInput
    }
}

impl HasExitCode for ApiError {
    fn exit(&self) -> Exit {
        Exit::Unable
    }
}

impl HasExitCode for ConnectError {
    fn exit(&self) -> Exit {
        match self {
            Self::Invalid(_) | Self::NoContext { .. } | Self::UnknownContext { .. } => Exit::BadInput,
            _ => Exit::Unable,
        }
    }
}

impl HasExitCode for SetupError {
    fn exit(&self) -> Exit {
        match self {
            Self::NoRegion => Exit::BadInput,
            _ => Exit::Unable,
        }
    }
}

impl HasExitCode for StoreError {
    fn exit(&self) -> Exit {
        match self {
            Self::NoClusterName | Self::TraceFolder { .. } | Self::OpenJournal(_) | Self::SecondWatcher(_) => {
                Exit::BadInput
            }
            Self::Setup(error) => error.exit(),
            _ => Exit::Unable,
        }
    }
}

impl HasExitCode for OutputFileError {
    fn exit(&self) -> Exit {
        Exit::BadInput
    }
}

impl HasExitCode for WatchError {
    fn exit(&self) -> Exit {
        match self {
            Self::Api(error) => error.exit(),
            Self::Store(error) => error.exit(),
        }
    }
}

impl HasExitCode for ResizeError {
    fn exit(&self) -> Exit {
        match self {
            Self::Refused(_) => Exit::BadInput,
            Self::NotOurTurn(_) => Exit::AllSkipped,
            Self::Api(_) | Self::Unread(_) | Self::Record { .. } => Exit::Unable,
        }
    }
}

impl HasExitCode for TemplateError {
    fn exit(&self) -> Exit {
        match self {
            Self::Api(_) => Exit::Unable,
            _ => Exit::BadInput,
        }
    }
}

impl HasExitCode for ProbeError {
    fn exit(&self) -> Exit {
        match self {
            Self::ColdPool { .. } | Self::NoZone(_) | Self::Ca(_) | Self::WouldBeRejected(_) => Exit::BadInput,
            Self::Template(error) => error.exit(),
            Self::Store(error) => error.exit(),
            _ => Exit::Unable,
        }
    }
}

impl HasExitCode for ExplainError {
    fn exit(&self) -> Exit {
        match self {
            Self::Api(_) => Exit::Unable,
            _ => Exit::BadInput,
        }
    }
}

impl HasExitCode for RecentError {
    fn exit(&self) -> Exit {
        match self {
            Self::Connect(error) => error.exit(),
            Self::Api(_) | Self::CanaryDown(_) => Exit::Unable,
            Self::Journal(_) | Self::NoResult(_) | Self::NoSource(_) => Exit::BadInput,
        }
    }
}
