//! What the warm pool's nodes cost, at the config's prices.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::objects::{CAPACITY_TYPE, INSTANCE_TYPE};
use crate::survey::Survey;
use crate::text::{self, count, listed};

#[derive(Debug, Serialize)]
pub struct Cost {
    /// For the nodes that have a price. `None` if the nodes could not be read.
    pub per_day: Option<f64>,
    /// Instance types that hold a placeholder and have no price.
    pub unpriced: BTreeSet<String>,
    pub message: String,
}

impl Cost {
    pub fn of(survey: &Survey) -> Option<Self> {
        let prices = Some(&survey.config.prices).filter(|prices| !prices.is_empty())?;
        let mut unpriced = BTreeSet::new();
        let nodes = match survey.held_nodes() {
            Ok(nodes) => nodes,
            Err(unread) => {
                let message = text::clean(&format!("The warm pool's cost is unknown: {unread}."));
                return Some(Self { per_day: None, unpriced, message });
            }
        };
        let (mut priced, mut per_hour) = (0, 0.0);
        for node in nodes {
            let instance_type = node.metadata.label(INSTANCE_TYPE).unwrap_or("unlabelled nodes");
            match prices.of(instance_type, node.metadata.label(CAPACITY_TYPE)) {
                Some(price) => (priced, per_hour) = (priced + 1, per_hour + price),
                None => drop(unpriced.insert(text::clean(instance_type))),
            }
        }
        let per_day = (per_hour * 24.0 * 100.0_f64).round() / 100.0;
        let mut message =
            format!("The warm pool costs {per_day:.2} a day for {}, at the config's prices.", count(priced, "node"));
        if !unpriced.is_empty() {
            message += &format!(" That leaves out {}: add to [prices].", listed(&unpriced));
        }
        if survey.deployments.iter().flatten().any(|pool| survey.is_planned(pool)) {
            message += " That is at its present size, which a plan changes.";
        }
        Some(Self { per_day: Some(per_day), unpriced, message })
    }
}
