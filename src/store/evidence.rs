//! The last results that were not healthy or missed what users are promised, in a ConfigMap that outlives the pod.

use canary_core::record::StartResult;
use canary_core::startup::{Code, Origin, Verdict};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Map, Value, json};

use super::config_map::{EVIDENCE, STATE_LABEL};
use crate::cluster::{Api, ApiError, Optional, Query};

pub const CONFIG_MAP: &str = EVIDENCE.name;
pub const KEPT: usize = 50;

/// Users' starts are kept apart, so that one slow morning cannot push out the probes.
const KEPT_OF_USERS: usize = 25;
const USER_SUFFIX: &str = ".user.json";

/// When the last probe that is not kept here began. Without it, an empty ConfigMap proves nothing.
const LAST_PROBE: &str = "spaces-canary/last-probe";

/// The chart's usual namespace.
const LIKELY_NAMESPACE: &str = "spaces-canary";

/// A pool that is paused every night would otherwise push out what someone was paged for.
pub fn is_worth_keeping(result: &StartResult) -> bool {
    (result.verdict != Verdict::Healthy || result.within_target == Some(false)) && !result.has_cause(Code::PoolPaused)
}

/// Only what an alarm can be about.
pub fn belongs_in_cluster(result: &StartResult) -> bool {
    match result.origin {
        Origin::Probe => is_worth_keeping(result),
        Origin::User => result.within_target == Some(false),
        Origin::Drill | Origin::Unknown => false,
    }
}

/// Of a probe that does not belong here, only the time is kept.
pub async fn keep(api: &Api, namespace: &str, result: &StartResult) -> Result<(), ApiError> {
    if !belongs_in_cluster(result) {
        let stamp = json!({"metadata": {"annotations": {LAST_PROBE: result.started_at}}});
        return EVIDENCE.merge(api, namespace, stamp).await.map(drop);
    }
    let is_users = result.origin == Origin::User;
    let (suffix, kept) = if is_users { (USER_SUFFIX, KEPT_OF_USERS) } else { (".json", KEPT) };
    let key = format!("{}-{}{suffix}", result.started_at.strftime("%Y%m%dT%H%M%S%.3fZ"), result.id);
    // They must all fit in 1 MiB, however many launches failed.
    let result = StartResult { launches: result.launches.iter().take(10).cloned().collect(), ..result.clone() };
    let stored = EVIDENCE.add(api, namespace, json!({key: result.to_line()})).await?.data.unwrap_or_default();
    let oldest: Map<String, Value> = stored
        .into_keys()
        .filter(|key| key.ends_with(USER_SUFFIX) == is_users)
        .rev()
        .skip(kept)
        .map(|key| (key, Value::Null))
        .collect();
    if !oldest.is_empty() {
        api.merge_patch::<ConfigMap>(namespace, CONFIG_MAP, &json!({"data": oldest})).await?;
    }
    Ok(())
}

pub struct Kept {
    pub namespace: String,
    /// Oldest first.
    pub results: Vec<StartResult>,
    pub last_probe: Option<Timestamp>,
}

/// `None` if the cluster has no such ConfigMap that we can find.
pub async fn read(api: &Api, namespace: Option<&str>) -> Result<Option<Kept>, ApiError> {
    let map = match namespace {
        Some(namespace) => Some(api.get::<ConfigMap>(namespace, CONFIG_MAP).await?),
        None => match api.list(&Query::all().labels(format!("{STATE_LABEL}={}", EVIDENCE.role))).await.optional()? {
            Some(mut found) => found.pop(),
            None => api.get(LIKELY_NAMESPACE, CONFIG_MAP).await.optional()?,
        },
    };
    let parse = |(key, line): (String, String)| {
        let result = StartResult::from_line(&line);
        if result.is_none() {
            tracing::warn!("cannot read the result {key} in ConfigMap {CONFIG_MAP}");
        }
        result
    };
    Ok(map.map(|map| Kept {
        namespace: map.metadata.namespace.unwrap_or_default(),
        last_probe: map.metadata.annotations.and_then(|all| all.get(LAST_PROBE)?.parse().ok()),
        results: map.data.unwrap_or_default().into_iter().filter_map(parse).collect(),
    }))
}
