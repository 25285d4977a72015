//! Flags, environment and file into one checked value.
//!
//! Flags beat `SPACES_CANARY_*`, which beats the file, which beats the variables of AWS's guide,
//! which beat the defaults.

mod fallbacks;
mod file;
mod flags;
mod gpu;
mod prices;
mod probes;
mod promises;
mod resolve;
#[cfg(test)]
mod tests;
pub mod values;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub use file::ConfigFile;
pub use flags::{Connection, Flags, JournalFlags, ProbeFlags, PublishFlags, SpaceFlags};
pub use gpu::GpuRequest;
use jiff::tz::TimeZone;
pub use prices::Prices;
pub use resolve::{ReadPlan, Sources};

use crate::objects::{Labels, Quantity};
use crate::pool::plan::{Plan, PlanFile};
use crate::pool::resize::Applier;
use crate::pool::warm::PlaceholderRule;
pub use crate::schedule::Schedule;
use crate::startup::{Limits, Promises, Steering};
use crate::typed::SyntaxError;

/// The chart's name for it, and so the default.
pub const COLD_NODE_POOL: &str = "spaces-canary-cold";

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read the {what} {}: {source}", path.display())]
    Read { what: &'static str, path: PathBuf, source: std::io::Error },
    #[error("{}, {mistake}", path.display())]
    Syntax { path: PathBuf, mistake: SyntaxError },
    #[error(
        "the config is TOML, which `spaces-canary init` drafts; a YAML file of values is for helm. {}, {mistake}",
        path.display()
    )]
    Yaml { path: PathBuf, mistake: SyntaxError },
    #[error("{0}")]
    Invalid(String),
}

#[derive(Clone, Debug)]
pub struct Config {
    pub connection: Connection,
    pub cluster: Option<String>,
    /// The probes that this command is about.
    pub probes: Vec<Probe>,
    /// Whether `probes` came from `[[probe]]` tables rather than from defaults.
    pub has_probe_tables: bool,
    /// The CAs of Spaces' pages, if not the system's.
    pub open_ca: Option<PathBuf>,
    pub warm_pool: WarmPool,
    pub pool: PoolSettings,
    pub safety: Safety,
    /// `Some` when publishing is on.
    pub cloudwatch: Option<CloudWatch>,
    pub state: StateSettings,
    pub report: ReportSettings,
    /// Hourly price by instance type.
    pub prices: Prices,
    pub listen: SocketAddr,
    /// Where `serve` also times real users' Spaces.
    pub watch: Option<Scope>,
    pub users: UserSettings,
}

impl Config {
    pub fn probed_namespaces<'a>(&'a self, context_default: &'a str) -> BTreeSet<&'a str> {
        self.probes.iter().map(|probe| probe.space.namespace_or(context_default)).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Probe {
    pub name: String,
    pub steering: Steering,
    /// It times the resume of a Space that it has created and stopped.
    pub resume: bool,
    /// It goes on from Available to the IDE's first page.
    pub open: bool,
    /// Where a resume probe's volume is put. `None` leaves that to the scheduler.
    pub zone: Option<Zone>,
    pub schedule: Option<Schedule>,
    pub limits: Limits,
    /// Its limits where placeholders fill their nodes, so that even an unsteered start preempts.
    pub limits_if_preempting: Limits,
    /// How long it is followed if it turns out to need a new node.
    pub cold_deadline: Duration,
    pub objective: f64,
    pub space: Space,
    pub cold_node_pool: String,
    /// The first unsteered probe, which alone feeds the metric without dimensions.
    pub is_primary: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Zone {
    Named(String),
    /// Each in turn.
    Each,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Space {
    /// `None` for the kubeconfig context's namespace.
    pub namespace: Option<String>,
    pub template: Option<String>,
    pub template_namespace: Option<String>,
    pub queue: Option<String>,
    pub priority_class: Option<String>,
    pub image: Option<String>,
    pub cpu: Option<Quantity>,
    pub memory: Option<Quantity>,
    pub gpu: Option<GpuRequest>,
    pub node_selector: Labels,
    /// The claims of shared file systems.
    pub volumes: Vec<String>,
    pub storage_class: Option<String>,
    pub labels: Labels,
}

impl Space {
    pub fn namespace_or<'a>(&'a self, context_default: &'a str) -> &'a str {
        self.namespace.as_deref().unwrap_or(context_default)
    }
}

#[derive(Clone, Debug)]
pub struct WarmPool {
    /// Where to look if the whole cluster may not be searched.
    pub namespace: Option<String>,
    pub rule: PlaceholderRule,
    pub node_pool: Option<String>,
    pub on_demand_floor: usize,
}

#[derive(Clone, Debug)]
pub struct PoolSettings {
    /// One for each pool that is kept to a plan.
    pub plans: Vec<Plan>,
    /// The same, with their text.
    pub files: Vec<PlanFile>,
    /// Those that cannot be used. They stop only the work that needs them.
    pub bad_plans: Vec<BadPlan>,
    /// No plan may ask for more.
    pub max_placeholders: usize,
    /// Whose plans these are, for a pool's record.
    pub applier: Applier,
}

#[derive(Clone, Debug)]
pub struct BadPlan {
    /// As the config names it.
    pub file: String,
    pub problem: String,
}

impl PoolSettings {
    /// For a command whose answer would be wrong without one of the plans.
    pub fn refuse_bad_plans(&self) -> Result<(), ConfigError> {
        self.bad_plans.first().map_or(Ok(()), |bad| Err(ConfigError::Invalid(bad.problem.clone())))
    }
}

/// What real users are promised, whether or not `serve` watches them.
#[derive(Clone, Debug)]
pub struct UserSettings {
    pub promises: Promises,
    /// How many namespaces get metrics of their own.
    pub max_teams: usize,
    /// A Space that is late or fails gets an Event that says why.
    pub events: bool,
}

#[derive(Clone, Debug)]
pub struct Safety {
    pub daily_cap: usize,
    pub max_leftovers: usize,
    pub allow_pool_growth: bool,
    /// A gate that cannot look holds the probe.
    pub strict_gates: bool,
    /// How long scheduled probes stay out of a queue in which one evicted a user.
    pub eviction_pause: Duration,
    /// How long a probe that evicted a placeholder waits to see the pool whole.
    pub refill_timeout: Duration,
    pub cleanup_timeout: Duration,
    pub lease_namespace: String,
    /// `None` for the default, which depends on whether the run is scheduled.
    pub lease_wait: Option<Duration>,
}

#[derive(Clone, Debug)]
pub struct CloudWatch {
    pub region: Option<String>,
    pub timeout: Duration,
}

#[derive(Clone, Debug)]
pub struct StateSettings {
    pub journal: PathBuf,
    /// In bytes.
    pub journal_max_size: Option<u64>,
    pub outbox: PathBuf,
    /// Where the outbox and the evidence are ConfigMaps, as they must be for a pod.
    pub namespace: Option<String>,
    pub keep_traces: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct ReportSettings {
    pub min_coverage: f64,
    pub time_zone: Option<TimeZone>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    AllNamespaces,
    Namespaces(Vec<String>),
}
