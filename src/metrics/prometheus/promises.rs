//! Real users by promise.

use canary_core::record::StartResult;
use canary_core::startup::Promises;
use prometheus_client::registry::Registry;

use super::{Counters, Gauges, add, label, only, with};

pub struct PromiseSeries {
    promises: Promises,
    starts: Counters,
    objective: Gauges,
    target: Gauges,
}

impl PromiseSeries {
    pub fn register(registry: &mut Registry) -> Self {
        Self {
            promises: Promises::default(),
            starts: add(registry, "starts", "Users' starts that could be judged, by whether they kept their promise"),
            objective: add(registry, "objective_ratio", "The share of its starts that must be in time"),
            target: add(registry, "target_seconds", "The time that is promised"),
        }
    }

    pub fn set_up(&mut self, promises: &Promises) {
        self.promises = promises.clone();
        for promise in promises.iter() {
            let name = label("promise", promise.label());
            self.target.get_or_create(&only(&name)).set(promise.good_within.as_secs_f64());
            if let Some(objective) = promise.objective {
                self.objective.get_or_create(&only(&name)).set(objective);
            }
            for is_within in [true, false] {
                drop(self.starts.get_or_create(&with(&name, "within_target", is_within)));
            }
        }
    }

    pub fn record(&self, result: &StartResult) {
        let name = label("promise", self.promises.called(result.promise.as_deref()).label());
        if let Some(is_within) = result.within_target {
            self.starts.get_or_create(&with(&name, "within_target", is_within)).inc();
        }
    }
}
