//! Gathers what `size` needs: the demand, a model of the cluster and measured times. The deciding is in the core.

mod ask;
mod burst;
mod cluster;
mod csv;
mod demand;
mod flags;
mod input;
pub mod plan_file;
mod promise;
mod setup;
mod times;

use std::path::PathBuf;

pub use ask::{SizeFlags, Sizing};
use canary_core::sizing::limits::PastLimit;
use canary_core::slo::period::PeriodError;

use crate::cluster::{ApiError, ConnectError};
use crate::config::ConfigError;
use crate::store::demand::DemandReadError;

#[derive(Debug, thiserror::Error)]
pub enum SizeError {
    #[error("cannot read the demand {}: {source}", path.display())]
    ReadDemand { path: PathBuf, source: std::io::Error },
    #[error(
        "there is no demand log at {} yet. `watch` and `serve` with [watch] keep one; or give a CSV with --demand",
        .0.display()
    )]
    NoLog(PathBuf),
    #[error("{} is over the limit of {} MiB: give only its last months", .0.display(), demand::LARGEST_TABLE >> 20)]
    TableTooLarge(PathBuf),
    #[error("{}, {error}", path.display())]
    Table { path: PathBuf, error: csv::TableError },
    #[error(transparent)]
    Log(#[from] DemandReadError),
    #[error(transparent)]
    PastLimit(#[from] PastLimit),
    #[error(transparent)]
    Period(#[from] PeriodError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{0}. Without a cluster, give a node's room with --node-cpu and --node-memory.")]
    Connect(#[from] ConnectError),
    #[error("{0}. Without a cluster, give a node's room with --node-cpu and --node-memory.")]
    Api(#[from] ApiError),
    #[error("the pool cannot be told from the Space. {}. Give --pool one of: {pools}", why.trim_end_matches('.'))]
    NoPoolForSpace { why: String, pools: String },
    #[error("{pool} was not sized: {source}")]
    OfPool { pool: String, source: Box<Self> },
    #[error("--last-day is before the first of --days from --at")]
    NoSession,
    #[error("these flags are for one warm pool, and the cluster has several. Give --template, or --pool one of: {0}")]
    SeveralPools(String),
    #[error("the config has several plans. Say which one to replace, with --pool")]
    SeveralPlans,
    #[error("there is no warm pool {wanted}. The cluster has: {found}")]
    NoSuchPool { wanted: String, found: String },
    #[error(
        "the pool has no node that shows how much room one has. Run this while it has one, or give --node-cpu, \
         --node-memory and --node-gpu: the instance type's, less about half a CPU and a tenth of the memory"
    )]
    NoNodeSize,
    #[error("{what} of {size} does not fit on a node of {node}: check {flags} and the --node-* flags")]
    DoesNotFit { what: &'static str, size: String, node: String, flags: &'static str },
    #[error("{} is there and is not a plan, so it was left alone: name another file. {source}", path.display())]
    NotAPlan { path: PathBuf, source: ConfigError },
    #[error("{name} was left alone, since {problem}")]
    BadPlan { name: String, problem: String },
    #[error("cannot write {}: {source}", path.display())]
    Write { path: PathBuf, source: std::io::Error },
}
