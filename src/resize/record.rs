//! Where a pool's record is kept: a ConfigMap beside its Deployment.
//!
//! A laptop and the chart find the same one there with no setting, and it is still there for the uninstall hook.

use canary_core::pool::plan::PoolName;
use canary_core::pool::resize::Record;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;

use super::ResizeError;
use crate::cluster::read::pool_record;
use crate::cluster::{Api, ApiError};
use crate::store::config_map::StateMap;

/// `None` unless a plan has been applied to this pool, and not released.
pub async fn read(api: &Api, pool: &PoolName) -> Result<Option<Record>, ResizeError> {
    pool_record(api, pool).await?.transpose().map_err(|source| ResizeError::Record { pool: pool.clone(), source })
}

pub(super) async fn write(api: &Api, pool: &PoolName, record: &Record) -> Result<(), ApiError> {
    let name = Record::config_map(pool);
    let map = StateMap { name: &name, role: "pool" }.manifest(json!({"data": {Record::KEY: record.to_text()}}));
    api.apply::<ConfigMap>(&pool.namespace, &name, &map).await.map(drop)
}

pub(super) async fn delete(api: &Api, pool: &PoolName) -> Result<(), ApiError> {
    api.delete::<ConfigMap>(&pool.namespace, &Record::config_map(pool), json!({})).await
}
