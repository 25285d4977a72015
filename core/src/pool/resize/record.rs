//! What a pool would be with no plan, and whose plan it is under, as it is stored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Data, RivalResize, SetSize};
use crate::pool::plan::PoolName;
use crate::text::quote;

const SCHEMA: u64 = 1;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Record {
    schema: u64,
    pub found_at: Timestamp,
    pub replicas: usize,
    /// The whole data of each autoscaler's ConfigMap, by its name. One that comes later is added when it is first seen.
    pub config_maps: BTreeMap<String, Data>,
    /// Who last applied a plan. The first records do not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_by: Option<Applier>,
    /// While that plan wants no placeholder, when it next wants one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set: Option<SetSize>,
    /// The sizes that something else gave the pool since, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rival_resizes: Vec<RivalResize>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Applier {
    /// The canary that keeps its state in this namespace, with a plan of its config.
    Install(String),
    Other,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum RecordError {
    #[error("has schema {0}, from a newer spaces-canary: upgrade this one")]
    Newer(u64),
    #[error("is damaged ({0}): put the pool's settings back by hand, then delete it")]
    Damaged(String),
}

impl Record {
    /// In the data of its ConfigMap.
    pub const KEY: &str = "record.json";

    /// The name of that ConfigMap, which is in the pool's namespace.
    pub fn config_map(pool: &PoolName) -> String {
        format!("spaces-canary-pool-{}", pool.name)
    }

    pub fn new(replicas: usize, found_at: Timestamp) -> Self {
        Self {
            schema: SCHEMA,
            found_at,
            replicas,
            config_maps: BTreeMap::new(),
            applied_by: None,
            empty_until: None,
            set: None,
            rival_resizes: Vec::new(),
        }
    }

    /// False only if it names another.
    pub fn may_be_of(&self, applier: &Applier) -> bool {
        self.applied_by.as_ref().is_none_or(|own| own == applier)
    }

    pub fn parse(text: &str) -> Result<Self, RecordError> {
        let damaged = |error: serde_json::Error| RecordError::Damaged(quote(&error.to_string()));
        let json: serde_json::Value = serde_json::from_str(text).map_err(damaged)?;
        match json["schema"].as_u64() {
            Some(schema) if schema > SCHEMA => Err(RecordError::Newer(schema)),
            _ => serde_json::from_value(json).map_err(damaged),
        }
    }

    pub fn to_text(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
