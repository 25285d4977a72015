//! The warm pools that are kept to a plan.

use canary_core::record::pool::PoolReading;
use prometheus_client::registry::Registry;

use super::{Gauges, add, label, only};

pub struct Pools {
    planned: Gauges,
    ready: Gauges,
    nodes: Gauges,
    stuck: Gauges,
}

impl Pools {
    pub fn register(registry: &mut Registry) -> Self {
        Self {
            planned: add(registry, "planned_placeholders", "What the plan wants now"),
            ready: add(registry, "ready_placeholders", "Placeholders that are Ready on nodes that a Space can use"),
            nodes: add(registry, "nodes", "Nodes that its placeholders may run on"),
            stuck: add(registry, "stuck", "1 if it is below its plan, and gets no nodes or holds unusable ones"),
        }
    }

    /// Its pool is not known, so its file stands for that.
    pub fn record_bad_plan(&self, file: &str) {
        self.stuck.get_or_create(&only(&label("pool", file))).set(1.0);
    }

    pub fn record(&self, reading: &PoolReading) {
        let pool = only(&label("pool", &reading.pool));
        self.stuck.get_or_create(&pool).set(f64::from(reading.is_stuck()));
        let counts =
            [(&self.planned, Some(reading.planned)), (&self.ready, reading.ready), (&self.nodes, reading.nodes)];
        for (gauges, count) in counts {
            match count {
                Some(count) => _ = gauges.get_or_create(&pool).set(count as f64),
                None => _ = gauges.remove(&pool),
            }
        }
    }
}
