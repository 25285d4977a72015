//! The journal: a file of results, one JSON object a line.

mod find;
mod read;
mod seen_ids;
mod write;

pub(super) use find::is_journals;
pub use read::{JournalReadError, JournalReader};
pub use seen_ids::SeenIds;
pub use write::{Journal, JournalError};
