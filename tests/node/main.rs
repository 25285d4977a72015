//! Tests on a real kubelet. They need root, so only `cargo test --test node` runs them.

mod chart;
mod evidence;
mod isolation;
#[expect(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/support.rs"]
mod support;
