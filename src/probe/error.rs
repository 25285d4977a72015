//! Why the canary could not run a probe or a drill. A Space that does not start is a verdict, and not this.

use super::cleanup::CleanupError;
use super::template::TemplateError;
use crate::cluster::ApiError;
use crate::follow::StopError;
use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error(
        "a cold probe needs a dedicated NodePool, and {name} {problem}. Make one as docs/install.md says, or give --cold-node-pool"
    )]
    ColdPool { name: String, problem: &'static str },
    #[error("the probe cannot be aimed at that zone: {0}. Correct or leave out --zone and `zone`")]
    NoZone(String),
    #[error(transparent)]
    Ca(#[from] crate::open::CaError),
    #[error(transparent)]
    Stop(#[from] StopError),
    #[error("the server would reject these Spaces: {0}")]
    WouldBeRejected(String),
    #[error(transparent)]
    Cleanup(#[from] CleanupError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("spaces-canary hit a bug. Please report it, with the panic's message")]
    Bug,
}
