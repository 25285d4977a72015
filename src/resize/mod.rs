//! Keeps a warm pool to its plan, and gives it back. What to write is decided in the core's `pool::resize`.

mod read;
mod record;
mod status;
mod write;

use canary_core::pool::plan::PoolName;
use canary_core::pool::resize::{PoolWrite, Record, RecordError, ResizeRefusal};
use canary_core::seen::Unread;
use canary_core::startup::Cause;
pub use status::{DAYS_SHOWN, Status};
pub use write::Goal;

use crate::cluster::{Api, ApiError};
use crate::config::Config;

#[derive(Clone, Copy)]
pub struct Resizer<'a> {
    pub api: &'a Api,
    pub config: &'a Config,
}

/// What a run is to do to one pool, or has done.
pub struct Resize {
    pub pool: PoolName,
    pub placeholders: usize,
    pub writes: Vec<PoolWrite>,
    /// Set if it undoes what something else did.
    pub rival: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ResizeError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("cannot find the warm pool: this account {0}")]
    Unread(Unread),
    #[error("the pool is left as it is: {0}")]
    Refused(#[from] ResizeRefusal),
    #[error("the record of {pool}, in ConfigMap {}, {source}", Record::config_map(pool))]
    Record { pool: PoolName, source: RecordError },
    #[error("the pool is left as it is for now: {} {}", .0.message, .0.fix)]
    NotOurTurn(Cause),
}
