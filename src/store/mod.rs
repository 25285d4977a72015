//! Where results go: the journal, the logs beside it, the outbox on the way to CloudWatch, the evidence and traces.

mod beside;
pub mod bookmark;
pub mod config_map;
pub mod demand;
mod error;
pub mod evidence;
pub mod export;
pub mod journal;
mod kind;
pub mod line_file;
mod lines;
pub mod node_log;
mod outbox;
pub mod output;
pub mod pool_log;
mod publisher;
mod sink;
mod traces;
pub mod whole_file;

pub use beside::Log;
pub use error::StoreError;
pub use sink::Sink;

/// A cluster's name as a part of a file's.
pub fn file_stem(cluster: &str) -> String {
    form_urlencoded::byte_serialize(cluster.as_bytes()).collect()
}

/// For a result, so that a report counts it once however many journals hold it.
pub fn new_id() -> String {
    uuid::Uuid::new_v4().to_string()
}
