//! Reads the placeholders and their autoscalers.

use std::collections::BTreeMap;

use canary_core::objects::{Deployment, Namespace, Pod, SubjectAccessReview};
use canary_core::pool::autoscaler::{Autoscaler, Scaler};
use canary_core::pool::plan::PoolName;
use canary_core::pool::pools::WarmPools;
use canary_core::pool::resize::Record;
use canary_core::seen::{Seen, Unread};
use futures::future::{join_all, try_join_all};
use tokio::join;

use crate::cluster::Optional;
use crate::cluster::{Api, Query, read};
use crate::config::WarmPool;
use serde_json::json;

pub struct PoolSetup {
    /// The namespaces that hold placeholders.
    pub homes: Vec<String>,
    pub deployments: Seen<Vec<Deployment>>,
    pub placeholders: Seen<Vec<Pod>>,
    pub namespaces: Seen<Vec<Namespace>>,
    pub scalers: Seen<Vec<Scaler>>,
    pub scaler_access: BTreeMap<String, Seen<bool>>,
    pub applied_plans: BTreeMap<PoolName, Record>,
}

pub async fn read(api: &Api, settings: &WarmPool) -> PoolSetup {
    let pools = read::every_warm_pool(api, settings).await;
    let pools = pools.unwrap_or_else(|error| WarmPools::among(Err(error.into()), &settings.rule));
    let homes: Vec<String> = pools.namespaces(None).into_iter().map(Into::into).collect();
    let access = pools.autoscalers.iter().map(|autoscaler| async {
        let meta = &autoscaler.deployment.metadata;
        (format!("{}/{}", meta.namespace, meta.name), reads_its_settings(api, autoscaler).await)
    });
    let (placeholders, namespaces, scalers, access, applied_plans) = join!(
        placeholders(api, &homes, settings),
        namespaces(api, &homes),
        scalers(api, &pools),
        join_all(access),
        applied_plans(api, &pools)
    );
    let (deployments, scaler_access) = (pools.deployments.clone(), access.into_iter().collect());
    PoolSetup { deployments, homes, placeholders, namespaces, scalers, scaler_access, applied_plans }
}

/// A record that we may not read counts as none: the chart's token may read it only if its config has the plan.
async fn applied_plans(api: &Api, pools: &WarmPools) -> BTreeMap<PoolName, Record> {
    let recorded = pools.deployments.iter().flatten().map(PoolName::of).map(|pool| async {
        let record = read::pool_record(api, &pool).await.ok()??.ok()?;
        Some((pool, record))
    });
    join_all(recorded).await.into_iter().flatten().collect()
}

async fn placeholders(api: &Api, homes: &[String], settings: &WarmPool) -> Seen<Vec<Pod>> {
    if homes.is_empty() {
        return Err(Unread("may not list deployments.apps to find the warm pool".into()));
    }
    let mut found = Vec::new();
    for home in homes {
        let keep = |pod| found.extend(Some(pod).filter(|pod| settings.rule.matches(pod)));
        api.for_each(&Query::namespace(home), keep).await?;
    }
    Ok(found)
}

async fn namespaces(api: &Api, homes: &[String]) -> Seen<Vec<Namespace>> {
    let found = try_join_all(homes.iter().map(|home| async { api.get("", home).await.if_present() })).await?;
    Ok(found.into_iter().flatten().collect())
}

async fn scalers(api: &Api, pools: &WarmPools) -> Seen<Vec<Scaler>> {
    pools.deployments.as_ref()?;
    Ok(try_join_all(pools.autoscalers.iter().map(|autoscaler| read::scaler(api, autoscaler))).await?)
}

async fn reads_its_settings(api: &Api, autoscaler: &Autoscaler) -> Seen<bool> {
    let home = &autoscaler.deployment.metadata.namespace;
    let pod = &autoscaler.deployment.spec.template.spec;
    let spec = json!({
        "user": format!("system:serviceaccount:{home}:{}", pod.service_account()),
        "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{home}")],
        "resourceAttributes": {"verb": "get", "resource": "configmaps", "namespace": autoscaler.namespace, "name": autoscaler.config_map},
    });
    Ok(api.review::<SubjectAccessReview>(json!({"spec": spec})).await?.status.allowed)
}
