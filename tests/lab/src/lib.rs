//! The nearest true thing to a HyperPod cluster, on loopback: a real Kubernetes control plane,
//! stand-ins for the controllers that HyperPod adds, and a CloudWatch emulator.
//!
//! Start from [`Lab`]. Its methods block, and panic when they cannot do their job, as tests want.

mod cloudwatch;
mod cluster;
mod control_plane;
pub mod demand;
mod handle;
pub mod journal;
mod kubernetes;
mod names;
mod prometheus;
mod proxy;
pub mod real_node;
mod runtime;
mod server;
mod space;
mod stand_ins;
mod switches;
mod tools;
mod truth;
mod web_ui;
mod world;
pub mod year;

pub use cloudwatch::{Call, CloudWatch, Datum, Outage, alarms};
pub use cluster::{KueueVersion, Options};
pub use control_plane::audit::Request;
pub use handle::{EVENTS_PER_NODE, Identity, Lab, PODS_PER_NODE};
pub use kubernetes::object::{condition, is_true};
pub use names::*;
pub use prometheus::{Prometheus, promtool};
pub use proxy::Proxy;
pub use space::Space;
pub use stand_ins::autoscaler::guide_autoscaler;
pub use switches::{Delays, Faults, Hold, LaunchFailure};
pub use tools::workflow_linters;
pub use truth::Truth;
pub use web_ui::{WebFault, WebUi};
