//! The gates on their own.

mod answers;
mod queue;
