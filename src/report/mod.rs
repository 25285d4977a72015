//! Gathers what a report or a comparison is made of. The arithmetic is in `canary_core::slo` and `compare`.

mod collect;
mod journals;
mod logs;
mod names;
mod series;
pub mod sides;
#[cfg(test)]
pub mod team_tests;
mod terms;
#[cfg(test)]
pub mod tests;
mod users;

pub use journals::{GatherError, JournalFacts};
pub use terms::terms_of;
