//! The only Kubernetes I/O: requests, and watches turned into observations.

mod api;
mod backoff;
mod client;
mod clock;
mod error;
pub mod install;
mod kubeconfig;
mod observer;
mod query;
pub mod read;
pub mod sources;
mod transport;
pub mod warm_pool;
mod watcher;

pub use api::Api;
pub use client::new as new_client;
pub use error::{ApiError, Optional, seen};
pub use kubeconfig::{ConnectError, context_name};
pub use observer::Observer;
pub use query::Query;
pub use watcher::{Begin, Source};
