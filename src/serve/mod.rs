//! Running for months: scheduled jobs, and HTTP.

#[cfg(test)]
mod alarm_tests;
pub mod http;
pub mod jobs;
pub mod page;
pub mod slots;
mod turns;
