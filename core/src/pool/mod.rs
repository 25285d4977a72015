//! Pure arithmetic on the cluster: where a Space may go, what room there is, and what it would disturb.

pub mod autoscaler;
pub mod belonging;
pub mod blockage;
pub mod forecast;
pub mod next_node;
pub mod other_controllers;
pub mod placement;
pub mod plan;
pub mod pools;
pub mod queues;
mod quota;
pub mod resize;
pub mod room;
mod selector;
pub mod space_pod;
pub mod team_queue;
pub mod topology;
pub mod warm;
