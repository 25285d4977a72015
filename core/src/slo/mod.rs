//! Did Spaces start fast enough? The arithmetic of objectives.
//!
//! A source (journals or CloudWatch) gives [`ReportFacts`]; [`assemble()`] judges them against the
//! [`ReportTerms`] and gives one [`Report`], which every format shows.

mod assemble;
pub mod cost;
mod coverage;
pub mod facts;
pub mod period;
mod plans;
mod promises;
pub mod recent_teams;
mod record_gaps;
pub mod report;
mod tally;
mod teams;
mod terms;
pub mod trend;

pub use assemble::{SLOWEST, assemble};
pub use facts::ReportFacts;
pub use report::Report;
pub use tally::{GoodCount, Interval};
pub use terms::{ProbeTerms, ReportTerms, Selection};
