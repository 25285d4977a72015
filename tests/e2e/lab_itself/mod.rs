//! The lab is the witness for every other test, so it has tests of its own.

mod cloudwatch;
mod cluster;
mod hyperpod;
mod recordings;
