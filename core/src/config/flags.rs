//! The flags that several commands share, each with its `SPACES_CANARY_*` variable.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::BoolishValueParser;

use super::{GpuRequest, Zone, values};
use crate::objects::Quantity;
use crate::startup::Steering;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Connection and config")]
pub struct Connection {
    /// A TOML file of settings
    #[arg(long, short = 'c', global = true, env = "SPACES_CANARY_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The kubeconfig to use instead of KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, env = "SPACES_CANARY_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// The cluster's name in results and metrics
    #[arg(long, global = true, env = "SPACES_CANARY_CLUSTER", value_name = "NAME", value_parser = values::dimension)]
    pub cluster: Option<String>,
    /// Keep unsent metrics and recent bad results in ConfigMaps of this namespace, as the chart does
    #[arg(long, global = true, env = "SPACES_CANARY_STATE_NAMESPACE", value_name = "NS", value_parser = values::name)]
    pub state_namespace: Option<String>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "The Space")]
pub struct SpaceFlags {
    /// Where the Space is created [default: the context's namespace]
    #[arg(long, short = 'n', env = "SPACES_CANARY_NAMESPACE", value_name = "NS", value_parser = values::name)]
    pub namespace: Option<String>,
    /// The WorkspaceTemplate [default: the cluster's default template]
    #[arg(long, env = "SPACES_CANARY_TEMPLATE", value_name = "NAME", value_parser = values::name)]
    pub template: Option<String>,
    /// The template's namespace [default: the Space's, then jupyter-k8s-system]
    #[arg(long, env = "SPACES_CANARY_TEMPLATE_NAMESPACE", value_name = "NS", value_parser = values::name)]
    pub template_namespace: Option<String>,
    /// The team's LocalQueue in Kueue [default: the template's, else <namespace>-localqueue under Task Governance, else none]
    #[arg(long, env = "SPACES_CANARY_QUEUE", value_name = "NAME", value_parser = values::name)]
    pub queue: Option<String>,
    /// Kueue's WorkloadPriorityClass [default: the template's, else none]
    #[arg(long, env = "SPACES_CANARY_PRIORITY_CLASS", value_name = "NAME", value_parser = values::name)]
    pub priority_class: Option<String>,
    /// The image, which the template must allow [default: the template's]
    #[arg(long, env = "SPACES_CANARY_IMAGE", value_name = "IMAGE", value_parser = values::image)]
    pub image: Option<String>,
    /// The CPU request, such as 2 or 500m [default: the template's]
    #[arg(long, env = "SPACES_CANARY_CPU", value_name = "QUANTITY", value_parser = values::quantity)]
    pub cpu: Option<Quantity>,
    /// The memory request, such as 8Gi [default: the template's]
    #[arg(long, env = "SPACES_CANARY_MEMORY", value_name = "QUANTITY", value_parser = values::memory)]
    pub memory: Option<Quantity>,
    /// The number of GPUs, or a device such as nvidia.com/mig-1g.5gb=1 [default: the template's]
    #[arg(long, env = "SPACES_CANARY_GPU", value_name = "N|DEVICE=N")]
    pub gpu: Option<GpuRequest>,
    /// A label that the node must have, added to the template's; may be repeated
    #[arg(long, env = "SPACES_CANARY_NODE_SELECTOR", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::node_label)]
    pub node_selector: Vec<(String, String)>,
    /// The claim of a shared file system to mount as well, which is never deleted; may be repeated
    #[arg(long, env = "SPACES_CANARY_VOLUME", value_name = "CLAIM", value_delimiter = ',', value_parser = values::name)]
    pub volume: Vec<String>,
    /// The volume's StorageClass [default: the template's]
    #[arg(long, env = "SPACES_CANARY_STORAGE_CLASS", value_name = "NAME", value_parser = values::name)]
    pub storage_class: Option<String>,
    /// A label for the Workspace, such as one that the template requires; may be repeated
    #[arg(long, env = "SPACES_CANARY_LABEL", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = values::label)]
    pub label: Vec<(String, String)>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Probes")]
pub struct ProbeFlags {
    /// How the probe should start: coexist, preempt or cold; may be repeated [default: the config's probes, or coexist]
    #[arg(long, env = "SPACES_CANARY_PATH", value_delimiter = ',', value_parser = values::path)]
    pub path: Vec<Steering>,
    /// Use only the [[probe]] of this name in the config; may be repeated
    #[arg(long, env = "SPACES_CANARY_PROBE", value_name = "NAME", value_parser = values::dimension)]
    pub probe: Vec<String>,
    /// Create the Space, stop it, and time its resume
    #[arg(long, env = "SPACES_CANARY_RESUME", value_parser = BoolishValueParser::new())]
    pub resume: bool,
    /// Go on to the IDE's first page as a browser does, and judge the probe by that time
    #[arg(long, env = "SPACES_CANARY_OPEN", value_parser = BoolishValueParser::new())]
    pub open: bool,
    /// A PEM file of the CAs to trust for Spaces' pages [default: the system's]
    #[arg(long, env = "SPACES_CANARY_OPEN_CA", value_name = "FILE")]
    pub open_ca: Option<PathBuf>,
    /// The zone of a resume probe's volume, or `each` for each zone in turn [default: the scheduler's choice]
    #[arg(long, env = "SPACES_CANARY_ZONE", value_name = "ZONE", value_parser = values::zone)]
    pub zone: Option<Zone>,
    /// A start that takes longer than this counts as bad [default: coexist 30s, preempt 60s, cold 10m]
    #[arg(long, env = "SPACES_CANARY_GOOD_WITHIN", value_name = "DURATION", value_parser = values::duration)]
    pub good_within: Option<Duration>,
    /// How long to wait before the probe fails [default: coexist 2m, preempt 3m, cold 20m, or --good-within if that is longer]
    #[arg(long, env = "SPACES_CANARY_DEADLINE", value_name = "DURATION", value_parser = values::duration)]
    pub deadline: Option<Duration>,
    /// How long to follow a warm probe that turns out to need a new node [default: 20m]
    #[arg(long, env = "SPACES_CANARY_COLD_DEADLINE", value_name = "DURATION", value_parser = values::duration)]
    pub cold_deadline: Option<Duration>,
    /// The tainted NodePool for cold probes [default: spaces-canary-cold]
    #[arg(long, env = "SPACES_CANARY_COLD_NODE_POOL", value_name = "NAME", value_parser = values::name)]
    pub cold_node_pool: Option<String>,
    /// Probe even if the autoscaler would keep the node that the probe launches
    #[arg(long, env = "SPACES_CANARY_ALLOW_POOL_GROWTH", value_parser = BoolishValueParser::new())]
    pub allow_pool_growth: bool,
    /// Skip a probe if any safety gate cannot be checked. Those that guard users always skip it
    #[arg(long, env = "SPACES_CANARY_STRICT_GATES", value_parser = BoolishValueParser::new())]
    pub strict_gates: bool,
    /// How long to wait for the warm pool to refill after a probe has evicted a placeholder [default: 10m]
    #[arg(long, env = "SPACES_CANARY_REFILL_TIMEOUT", value_name = "DURATION", value_parser = values::wait)]
    pub refill_timeout: Option<Duration>,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Keeping results")]
pub struct PublishFlags {
    /// Publish to CloudWatch; needs --cluster
    #[arg(long, env = "SPACES_CANARY_PUBLISH", value_parser = BoolishValueParser::new())]
    pub publish: bool,
    /// The file that results are appended to [default: $XDG_STATE_HOME/spaces-canary/journal.jsonl]
    #[arg(long, env = "SPACES_CANARY_JOURNAL", value_name = "FILE")]
    pub journal: Option<PathBuf>,
    /// Save a trace of each start that was not healthy in this folder. The newest 100 are kept
    #[arg(long, env = "SPACES_CANARY_KEEP_TRACES", value_name = "DIR")]
    pub keep_traces: Option<PathBuf>,
}

/// For a command that publishes, and follows no start.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Keeping results")]
pub struct JournalFlags {
    /// Publish to CloudWatch; needs --cluster
    #[arg(long, env = "SPACES_CANARY_PUBLISH", value_parser = BoolishValueParser::new())]
    pub publish: bool,
    /// The journal, beside which the pool's readings are kept [default: $XDG_STATE_HOME/spaces-canary/journal.jsonl]
    #[arg(long, env = "SPACES_CANARY_JOURNAL", value_name = "FILE")]
    pub journal: Option<PathBuf>,
}

impl From<JournalFlags> for PublishFlags {
    fn from(JournalFlags { publish, journal }: JournalFlags) -> Self {
        Self { publish, journal, keep_traces: None }
    }
}

/// Whichever of the shared flags a command has.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub connection: Connection,
    pub space: SpaceFlags,
    pub probes: ProbeFlags,
    pub publish: PublishFlags,
}

impl From<Connection> for Flags {
    fn from(connection: Connection) -> Self {
        Self { connection, ..Self::default() }
    }
}
