//! The flags that describe the cluster to `size`. Each beats what the cluster and the journal say.

use std::path::PathBuf;
use std::time::Duration;

use canary_core::objects::{Extended, Quantity};
use canary_core::pool::plan::{PlanFile, PoolName};
use canary_core::sizing::model::Count;

use crate::config::{self, Config, ConfigError, values};

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "The model [default: from the cluster and from measured starts, else assumed]")]
pub struct ModelFlags {
    /// The warm pool [default: that of --template's Spaces or of the plan, else each in turn]
    #[arg(long, value_name = "NS/DEPLOYMENT")]
    pub pool: Option<PoolName>,
    /// Today's pool: a number of placeholders, or a plan file
    #[arg(long, value_name = "N|PLAN", value_parser = count_or_plan)]
    pub current: Option<CountOrPlan>,
    /// A node's CPUs after its DaemonSets
    #[arg(long, value_name = "QUANTITY", value_parser = values::quantity)]
    pub node_cpu: Option<Quantity>,
    /// A node's memory after its DaemonSets, such as 184Gi
    #[arg(long, value_name = "QUANTITY", value_parser = values::memory)]
    pub node_memory: Option<Quantity>,
    /// A node's GPUs
    #[arg(long, value_name = "N", value_parser = amount)]
    pub node_gpu: Option<Quantity>,
    /// A node's other resources, such as nvidia.com/mig-1g.5gb=56,aws.amazon.com/neuron=16
    #[arg(long, value_name = "NAME=N,...")]
    pub node_resources: Option<Extended>,
    /// A placeholder's CPUs. Give any --placeholder flag to fix its size instead of searching for one
    #[arg(long, value_name = "QUANTITY", value_parser = amount)]
    pub placeholder_cpu: Option<Quantity>,
    /// A placeholder's memory
    #[arg(long, value_name = "QUANTITY", value_parser = memory_or_none)]
    pub placeholder_memory: Option<Quantity>,
    /// A placeholder's GPUs
    #[arg(long, value_name = "N", value_parser = amount)]
    pub placeholder_gpu: Option<Quantity>,
    /// A placeholder's other resources
    #[arg(long, value_name = "NAME=N,...")]
    pub placeholder_resources: Option<Extended>,
    /// How long a new node takes to become Ready
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    pub launch: Option<Duration>,
    /// How long a new node takes to pull the image
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    pub pull: Option<Duration>,
    /// How long a start takes on a node that has room and the image
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    pub warm_start: Option<Duration>,
    /// How long a start takes if it evicts a placeholder
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    pub preempt_start: Option<Duration>,
    /// How long Karpenter leaves an empty node before it removes it
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    pub consolidate_after: Option<Duration>,
    /// How long a node takes to terminate
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    pub terminate: Option<Duration>,
    /// The most nodes that the NodePool allows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    pub max_nodes: Option<u16>,
    /// The most placeholders to advise [default: the config's, then 20]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_PLACEHOLDERS as i64))]
    pub max_placeholders: Option<u16>,
    /// A node's price for an hour [default: the config's, by its instance type]
    #[arg(long, value_name = "AMOUNT", value_parser = price)]
    pub node_price: Option<f64>,
}

pub const MOST_PLACEHOLDERS: usize = 1_000;

#[derive(Clone, Debug)]
pub enum CountOrPlan {
    Count(usize),
    Plan(PathBuf),
}

/// A [`CountOrPlan`], once it is read.
pub struct GivenPool {
    pub count: Count,
    pub file: Option<PlanFile>,
}

impl CountOrPlan {
    pub fn read(&self) -> Result<GivenPool, ConfigError> {
        Ok(match self {
            Self::Count(count) => GivenPool { count: Count::Fixed(*count), file: None },
            Self::Plan(path) => {
                let file = config::read_plan(path, MOST_PLACEHOLDERS)?;
                GivenPool { count: Count::Planned(Box::new(file.plan.clone())), file: Some(file) }
            }
        })
    }
}

/// The config's plan for that pool. Where the pool is not known, its only one.
pub fn configured_plan<'a>(config: &'a Config, pool: Option<&PoolName>) -> Option<&'a PlanFile> {
    match (pool, config.pool.files.as_slice()) {
        (Some(name), files) => files.iter().find(|file| file.plan.pool.as_ref().is_none_or(|pool| pool == name)),
        (None, [only]) => Some(only),
        (None, _) => None,
    }
}

impl ModelFlags {
    /// Whether they say something that cannot hold for every pool of a cluster.
    pub fn are_of_one_pool(&self) -> bool {
        self.node_cpu.or(self.node_memory).or(self.node_gpu).is_some()
            || self.node_resources.is_some()
            || self.node_price.is_some()
            || self.current.is_some()
            || self.sizes_the_placeholder()
    }

    pub fn sizes_the_placeholder(&self) -> bool {
        self.placeholder_cpu.or(self.placeholder_memory).or(self.placeholder_gpu).is_some()
            || self.placeholder_resources.is_some()
    }
}

pub fn count_or_plan(text: &str) -> Result<CountOrPlan, String> {
    match text.trim().parse() {
        Ok(count @ ..=MOST_PLACEHOLDERS) => Ok(CountOrPlan::Count(count)),
        _ if text.trim().parse::<f64>().is_ok() => Err(format!("give a whole number from 0 to {MOST_PLACEHOLDERS}")),
        _ => Ok(CountOrPlan::Plan(text.into())),
    }
}

/// A quantity that may be zero.
fn amount(text: &str) -> Result<Quantity, String> {
    if text.parse().is_ok_and(|amount: Quantity| amount == Quantity::ZERO) {
        Ok(Quantity::ZERO)
    } else {
        values::quantity(text)
    }
}

pub fn memory_or_none(text: &str) -> Result<Quantity, String> {
    if amount(text)? == Quantity::ZERO { Ok(Quantity::ZERO) } else { values::memory(text) }
}

fn price(text: &str) -> Result<f64, String> {
    let price = text.trim().parse().ok().filter(|price| (0.0..1e9).contains(price));
    price.ok_or_else(|| format!("`{text}` is not a price: write a number, as in 2.77"))
}
