//! Which pool a plan is for, and whether its size is ours to set.

use crate::objects::{Deployment, HorizontalPodAutoscaler, Kind, ScaledObject};
use crate::pool::autoscaler::Autoscaler;
use crate::pool::plan::{Plan, PoolName};
use crate::text::{listed, quote};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ResizeRefusal {
    #[error("no Deployment makes placeholders. If yours have another PriorityClass, set it under [warm_pool]")]
    NoPool,
    #[error("{named} is not a Deployment of placeholders. The cluster's pools are: {}", listed(pools))]
    NotAPool { named: PoolName, pools: Vec<PoolName> },
    #[error("the cluster has the pools {}: name one atop the plan, as pool = \"NAMESPACE/DEPLOYMENT\"", listed(.0))]
    SeveralPools(Vec<PoolName>),
    #[error(
        "{pool} is a {kind}, and a plan can size only a Deployment: run its placeholders under one, or drop the plan"
    )]
    NotADeployment { pool: PoolName, kind: String },
    #[error("{kind} {name} scales {pool}, and would undo the plan: delete it, or put the plan's hours into it")]
    Rival { pool: PoolName, kind: &'static str, name: String },
    #[error(
        "the autoscaler's ConfigMap {config_map} sizes {others} as well as {pool}, and gives all the same size: \
         give the pool an autoscaler and a ConfigMap of its own, or take it out of --target"
    )]
    Shared { pool: PoolName, config_map: String, others: String },
    #[error("the autoscalers {names} all scale {pool}: keep one")]
    SeveralAutoscalers { pool: PoolName, names: String },
}

/// Only ever one of `pools`, so a slip of the pen cannot scale some other Deployment.
pub fn choose<'a>(named: Option<&PoolName>, pools: &'a [Deployment]) -> Result<&'a Deployment, ResizeRefusal> {
    let names = || pools.iter().map(PoolName::of).collect();
    let scalable = Vec::from_iter(pools.iter().filter(|pool| pool.other_kind.is_none()));
    match (named, pools) {
        (None, _) if scalable.len() == 1 => Ok(scalable[0]),
        (_, []) => Err(ResizeRefusal::NoPool),
        (None, [only]) => Ok(only),
        (None, _) => Err(ResizeRefusal::SeveralPools(names())),
        (Some(named), _) => {
            let found = pools.iter().find(|pool| PoolName::of(pool) == *named);
            found.ok_or_else(|| ResizeRefusal::NotAPool { named: named.clone(), pools: names() })
        }
    }
}

pub fn check_kind(pool: &Deployment) -> Result<&Deployment, ResizeRefusal> {
    let refusal = |kind: &String| Err(ResizeRefusal::NotADeployment { pool: PoolName::of(pool), kind: quote(kind) });
    pool.other_kind.as_ref().map_or(Ok(pool), refusal)
}

/// The plan that `apply` would keep this one of the cluster's `pools` to.
pub fn plan_of<'a>(pool: &Deployment, pools: &[Deployment], plans: &'a [Plan]) -> Option<&'a Plan> {
    let name = PoolName::of(check_kind(pool).ok()?);
    plans.iter().find(|plan| choose(plan.pool.as_ref(), pools).is_ok_and(|chosen| PoolName::of(chosen) == name))
}

/// The running autoscaler of this pool, if its ConfigMap sizes nothing else.
pub fn autoscaler_of<'a>(pool: &Deployment, all: &'a [Autoscaler]) -> Result<Option<&'a Autoscaler>, ResizeRefusal> {
    let running = || all.iter().filter(|found| found.is_running() && found.namespace == pool.metadata.namespace);
    let ours: Vec<&Autoscaler> = running().filter(|found| found.scales(pool)).collect();
    let Some(&first) = ours.first() else { return Ok(None) };
    if ours.iter().any(|other| other.config_map != first.config_map) {
        let names = listed(ours.iter().map(|found| &found.deployment.metadata.name));
        return Err(ResizeRefusal::SeveralAutoscalers { pool: PoolName::of(pool), names });
    }
    let readers = running().filter(|found| found.config_map == first.config_map);
    let others = quote(&listed(readers.flat_map(|reader| reader.other_targets(pool))));
    if !others.is_empty() {
        return Err(ResizeRefusal::Shared { pool: PoolName::of(pool), config_map: quote(&first.config_map), others });
    }
    Ok(Some(first))
}

/// Both are of the pool's namespace. KEDA comes first, since it makes an HPA of its own, and has none while paused.
pub fn check_rivals(
    pool: &Deployment,
    keda: &[ScaledObject],
    hpas: &[HorizontalPodAutoscaler],
) -> Result<(), ResizeRefusal> {
    let keda = keda.iter().map(|found| ("KEDA's ScaledObject", &found.metadata, &found.spec));
    let hpas = hpas.iter().map(|found| (HorizontalPodAutoscaler::KIND, &found.metadata, &found.spec));
    match keda.chain(hpas).find(|(.., spec)| spec.scales(pool)) {
        Some((kind, meta, _)) => Err(ResizeRefusal::Rival { pool: PoolName::of(pool), kind, name: meta.name.clone() }),
        None => Ok(()),
    }
}
