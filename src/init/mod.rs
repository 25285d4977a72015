//! Drafts the settings for a cluster, from what `doctor` sees of it.

pub mod draft;
mod place;
pub mod read;
pub mod write;
