//! What the cluster says of one warm pool, from the survey that `doctor` uses.

use canary_core::objects::{CAPACITY_TYPE, Deployment, INSTANCE_TYPE, NODE_POOL, Node, NodePool, ZONE};
use canary_core::pool::autoscaler::{self, Formula};
use canary_core::pool::belonging::PoolMap;
use canary_core::pool::next_node::vcpus;
use canary_core::pool::plan::{Plan, PoolName};
use canary_core::pool::pools::is_one_a_node;
use canary_core::record::nodes::PoolShape;
use canary_core::seen::Seen;
use canary_core::sizing::Dimensions;
use canary_core::sizing::model::Count;
use canary_core::survey::node_pool::Headroom;
use canary_core::survey::{ProbedSpace, Survey, Template};
use canary_core::text;

use super::SizeError;
use super::flags::{MOST_PLACEHOLDERS, configured_plan};
use crate::config::Config;

/// All is `None` or empty for what the cluster does not show.
#[derive(Debug, Default)]
pub struct ObservedPool {
    pub deployment: Option<Deployment>,
    /// What the node log says of it, where no cluster does.
    pub recorded: Option<PoolShape>,
    pub count: Option<Count>,
    /// `pool apply` has set that count, by a plan that the config does not name.
    pub has_unknown_plan: bool,
    pub node: Option<Dimensions>,
    /// For when there is no node to look at.
    pub guessed_node: Option<Dimensions>,
    pub instance_type: Option<String>,
    pub capacity_type: Option<String>,
    pub zones: Vec<String>,
    pub node_pool: Option<NodePool>,
    pub max_nodes: Option<usize>,
    /// The nodes of the cluster's other pools.
    pub other_nodes: Vec<Dimensions>,
    pub other_pools: Vec<String>,
    /// The pod that the settings' Space gets.
    pub space: Option<Dimensions>,
    /// How many more of those its team's quota admits.
    pub quota: Option<Seen<usize>>,
}

/// How the user said which pool to size.
pub enum WantedPool<'a> {
    Named(&'a PoolName),
    /// That of the Space that the flags describe.
    OfTheSpace,
    /// The only one, or else the one that a plan names.
    One(Option<&'a PoolName>),
    Each,
}

impl ObservedPool {
    /// At least one: without a pool, it is the nodes that Spaces get.
    pub fn each(survey: &Survey, wanted: WantedPool) -> Result<Vec<Self>, SizeError> {
        let pools = survey.deployments.as_deref().unwrap_or_default();
        let names = || text::listed(pools.iter().map(|pool| text::clean(&PoolName::of(pool).to_string())));
        let chosen = match (wanted, pools) {
            (WantedPool::Named(name), _) | (WantedPool::One(Some(name)), [_, _, ..]) => {
                let found = if pools.is_empty() { "none".into() } else { names() };
                let missing = SizeError::NoSuchPool { wanted: name.to_string(), found };
                Some(pools.iter().find(|pool| PoolName::of(pool) == *name).ok_or(missing)?)
            }
            (_, [] | [_]) => pools.first(),
            (WantedPool::OfTheSpace, _) => {
                Some(pool_of_the_space(survey).map_err(|why| SizeError::NoPoolForSpace { why, pools: names() })?)
            }
            (WantedPool::One(None), _) => return Err(SizeError::SeveralPools(names())),
            (WantedPool::Each, _) => return Ok(pools.iter().map(|pool| Self::of(survey, Some(pool))).collect()),
        };
        Ok(vec![Self::of(survey, chosen)])
    }

    fn of(survey: &Survey, deployment: Option<&Deployment>) -> Self {
        let pools = survey.deployments.as_deref().unwrap_or_default();
        let node_pools = match deployment {
            Some(deployment) => survey.pools_of(deployment),
            None => survey.spaces_pools(),
        };
        let node_pools = node_pools.unwrap_or_default();
        let nodes = nodes_for(survey, deployment, &node_pools);
        let smallest = nodes.iter().copied().min_by_key(|node| room(survey, node));
        let is_its_pool = |pool: &&NodePool| smallest.is_some_and(|node| is_of(node, pool));
        let node_pool = node_pools.iter().copied().find(is_its_pool).or(node_pools.first().copied());
        let others =
            pools.iter().filter(|pool| deployment.is_some_and(|ours| PoolName::of(ours) != PoolName::of(pool)));
        let room_of = |pool| {
            let nodes = nodes_for(survey, Some(pool), &survey.pools_of(pool).unwrap_or_default());
            nodes.into_iter().map(|node| room(survey, node)).min()
        };
        let seen_type = smallest.and_then(|node| node.metadata.label(INSTANCE_TYPE));
        let allowed_types = node_pool.and_then(|pool| pool.spec.template.spec.allowed(INSTANCE_TYPE));
        let named_type = allowed_types.and_then(|names| names.iter().min_by_key(|name| vcpus(name)));
        Self {
            other_pools: others.clone().map(|pool| PoolName::of(pool).to_string()).collect(),
            count: deployment.map(|deployment| count(survey, deployment, smallest)),
            has_unknown_plan: deployment.is_some_and(|pool| {
                survey.applied_plans.contains_key(&PoolName::of(pool)) && survey.plan_of(pool).is_none()
            }),
            deployment: deployment.cloned(),
            recorded: None,
            node: smallest.map(|node| room(survey, node)),
            guessed_node: named_type.and_then(|name| Dimensions::of_instance_type(name)),
            instance_type: seen_type.or(named_type.map(String::as_str)).map(Into::into),
            capacity_type: smallest.and_then(|node| node.metadata.label(CAPACITY_TYPE)).map(Into::into),
            zones: nodes.iter().filter_map(|node| node.metadata.label(ZONE)).map(Into::into).collect(),
            max_nodes: node_pools
                .iter()
                .map(|pool| max_nodes(survey, pool))
                .sum::<Option<usize>>()
                .filter(|_| node_pool.is_some()),
            node_pool: node_pool.cloned(),
            quota: survey.subjects.first().map(|subject| quota(survey, subject)),
            other_nodes: others.filter_map(room_of).collect(),
            space: survey
                .subjects
                .first()
                .and_then(|subject| subject.need().ok())
                .map(|need| Dimensions::of_pod(&need)),
        }
    }

    /// All that is known without a cluster: the config's plan.
    pub fn offline(plan: Option<&Plan>) -> Self {
        Self { count: plan.map(|plan| Count::Planned(Box::new(plan.clone()))), ..Self::default() }
    }

    /// Each pool as the node log last saw it. Its size is that of the config's plan, if it has one.
    pub fn each_recorded(shapes: &[PoolShape], wanted: &WantedPool, config: &Config) -> Result<Vec<Self>, SizeError> {
        let names = || text::listed(shapes.iter().map(|shape| text::clean(&shape.pool)));
        let of = |shape: &PoolShape| {
            let others = || shapes.iter().filter(|other| other.pool != shape.pool);
            let planned =
                Self::offline(configured_plan(config, shape.pool.parse().ok().as_ref()).map(|file| &file.plan));
            Self {
                recorded: Some(shape.clone()),
                count: planned.count.or(shape.sizes.last().map(|(_, size)| Count::Fixed((*size).into()))),
                node: Some(Dimensions::of_node(&shape.room)),
                instance_type: shape.instance_type.map(|name| name.to_string()),
                other_nodes: others().map(|other| Dimensions::of_node(&other.room)).collect(),
                other_pools: others().map(|other| other.pool.to_string()).collect(),
                ..Self::default()
            }
        };
        match (wanted, shapes) {
            (WantedPool::Named(name), _) | (WantedPool::One(Some(name)), [_, _, ..]) => {
                let shape = shapes.iter().find(|shape| *shape.pool == name.to_string());
                Ok(vec![of(shape.ok_or_else(|| SizeError::NoSuchPool { wanted: name.to_string(), found: names() })?)])
            }
            (WantedPool::Each, _) | (_, [_]) => Ok(shapes.iter().map(of).collect()),
            _ => Err(SizeError::SeveralPools(names())),
        }
    }

    pub fn name(&self) -> Option<PoolName> {
        self.deployment.as_ref().map(PoolName::of).or_else(|| self.recorded.as_ref()?.pool.parse().ok())
    }

    pub fn placeholder(&self) -> Option<Dimensions> {
        let deployed = self.deployment.as_ref().map(|deployment| deployment.spec.template.spec.requests());
        deployed.as_ref().or(self.recorded.as_ref().map(|shape| &shape.placeholder)).map(Dimensions::of_pod)
    }

    pub fn is_one_a_node(&self) -> bool {
        self.deployment.as_ref().is_none_or(is_one_a_node) && self.recorded.as_ref().is_none_or(|it| it.one_a_node)
    }

    pub fn spreads_over_zones(&self) -> bool {
        let spreads = self.deployment.iter().flat_map(|pool| &pool.spec.template.spec.topology_spread_constraints);
        spreads.into_iter().any(|spread| spread.topology_key == ZONE && spread.when_unsatisfiable == "DoNotSchedule")
    }
}

/// The error is a sentence.
fn pool_of_the_space(survey: &Survey) -> Result<&Deployment, String> {
    let subject = survey.subjects.first().ok_or("The settings describe no Space")?;
    if let Ok(Template::Missing(why)) = &subject.template {
        return Err(why.clone());
    }
    let pod = subject.pod().map_err(|unread| unread.as_sentence())?;
    let (serving, pools) = (survey.serving(subject).unwrap_or_default(), survey.warm_pool().unwrap_or_default());
    let map = PoolMap::new(pools, survey.nodes.iter().flatten(), survey.placeholders.iter().flatten());
    let best = map.of_space(pod.placement(), &pod.requests(), None).pool();
    let is_best = |pool: &Deployment| best.is_some_and(|best| *best == PoolName::of(pool).to_string());
    let found = serving.into_iter().min_by_key(|pool| !is_best(pool));
    found.ok_or_else(|| format!("No pool keeps nodes warm for {}", subject.title()))
}

fn quota(survey: &Survey, subject: &ProbedSpace) -> Seen<usize> {
    if survey.served.kueue == Ok(false) || subject.queue()?.is_none() {
        return Ok(usize::MAX);
    }
    subject.local_queue.as_ref()?.as_ref().map_or(Ok(0), |local| survey.admissible(subject, local))
}

/// Those that the pool holds, or while it is at zero, those of its NodePools.
fn nodes_for<'a>(survey: &'a Survey, deployment: Option<&Deployment>, node_pools: &[&NodePool]) -> Vec<&'a Node> {
    let held = deployment.and_then(|deployment| survey.nodes_of(deployment).ok()).unwrap_or_default();
    let launched = survey.nodes.iter().flatten().filter(|node| node_pools.iter().any(|pool| is_of(node, pool)));
    let nodes = if held.is_empty() { launched.collect() } else { held };
    nodes.into_iter().filter(|node| !node.status.allocatable.is_empty()).collect()
}

fn is_of(node: &Node, pool: &NodePool) -> bool {
    node.metadata.label(NODE_POOL) == Some(&pool.metadata.name)
}

fn room(survey: &Survey, node: &Node) -> Dimensions {
    let load = survey.loads.as_ref().ok().and_then(|loads| loads.get(&node.metadata.name));
    Dimensions::of_node(
        &node.status.allocatable.clone().minus(&load.map(|load| load.daemons.clone()).unwrap_or_default()),
    )
}

fn max_nodes(survey: &Survey, pool: &NodePool) -> Option<usize> {
    let Headroom::Nodes(more, _) = survey.headroom(pool) else { return None };
    Some(
        survey
            .nodes
            .iter()
            .flatten()
            .filter(|node| is_of(node, pool))
            .count()
            .saturating_add(more)
            .min(u16::MAX.into()),
    )
}

/// A plan beats an autoscaler, since `pool apply` pins that.
fn count(survey: &Survey, deployment: &Deployment, like: Option<&Node>) -> Count {
    if let Some(plan) = survey.plan_of(deployment) {
        return Count::Planned(Box::new(plan.clone()));
    }
    let first = deployment.wanted().min(MOST_PLACEHOLDERS);
    let (Some(scaler), Some(like)) = (survey.scaler_of(deployment), like) else { return Count::Fixed(first) };
    let Ok(Formula::Linear(linear)) = scaler.formula() else { return Count::Fixed(first) };
    if linear.is_fixed() || !scaler.autoscaler.counts(&like.metadata.labels) {
        return Count::Fixed(first);
    }
    let is_sibling = |node: &Node| node.metadata.label(NODE_POOL) == like.metadata.label(NODE_POOL);
    let elsewhere = survey
        .nodes
        .iter()
        .flatten()
        .filter(|node| scaler.autoscaler.counts(&node.metadata.labels) && !is_sibling(node));
    let one_more = |size: &autoscaler::ClusterSize| Some(size.with_node_of(like.status.allocatable.get("cpu").millis));
    let sizes = std::iter::successors(Some(linear.size(elsewhere)), one_more).take(MOST_PLACEHOLDERS);
    Count::Proportional { first, by_nodes: sizes.map(|size| linear.replicas(size).min(MOST_PLACEHOLDERS)).collect() }
}
