//! How many warm nodes to keep, and when: a simulator of the scheduler and Karpenter, and a search over it.
//!
//! [`Advisor`] takes a [`DemandHistory`], a [`Model`] of the cluster and a [`SizingQuestion`], and gives a
//! [`SizingAnswer`].

mod advise;
pub mod answer;
pub mod bought;
mod bursts;
mod calendar;
mod check;
mod choose;
pub mod dimensions;
pub mod history;
pub mod limits;
pub mod measured;
pub mod model;
pub mod promised;
mod search;
mod sessions;
mod simulator;
mod split;
mod stop_after;
#[cfg(test)]
mod tests;
pub mod time;
mod trial;
pub mod workshop;

pub use advise::Advisor;
pub use answer::{SizingAnswer, SizingQuestion};
pub use dimensions::Dimensions;
pub use history::DemandHistory;
pub use model::{Model, Pool};
