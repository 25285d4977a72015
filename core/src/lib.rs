//! The decisions of spaces-canary, with no network, disk or clock.
//!
//! This crate is a part of that program and has no API of its own: any release may change any item in it.

#![doc(hidden)]

pub mod compare;
pub mod config;
pub mod doctor;
pub mod gates;
pub mod install;
pub mod objects;
pub mod pool;
pub mod record;
pub mod schedule;
pub mod seen;
pub mod sizing;
pub mod slo;
pub mod startup;
pub mod stretches;
pub mod survey;
#[cfg(test)]
mod testing;
pub mod text;
pub mod trace;
pub mod typed;
