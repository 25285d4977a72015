//! The cluster's set-up as plain data, and the questions that `doctor`, `size` and `init` ask of it.

pub mod budget;
pub mod node_pool;
pub mod permissions;
mod queues;
pub mod round;
pub mod teams;
pub mod warm_pool;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use self::permissions::Permission;
use self::teams::TeamCoverage;
use crate::config::{Config, Probe};
use crate::gates::ledger::Ledger;
use crate::gates::leftovers::ProbeRemains;
use crate::install::Install;
use crate::objects::{
    Deployment, Labels, LocalQueue, Namespace, Node, NodePool, Pod, PriorityClass, Resources, StorageClass, Workspace,
    WorkspaceSpec,
};
use crate::pool::autoscaler::Scaler;
use crate::pool::plan::PoolName;
use crate::pool::queues::Queues;
use crate::pool::resize::Record;
use crate::pool::room::Loads;
use crate::pool::space_pod::SpacePod;
use crate::seen::{Seen, Unread};
use crate::startup::Cause;

pub struct Survey {
    pub now: Timestamp,
    pub config: Config,
    /// One for each of the config's probes.
    pub subjects: Vec<ProbedSpace>,
    /// `None` unless every team was asked for.
    pub coverage: Option<Seen<TeamCoverage>>,
    /// Who the API server takes us for.
    pub user: Option<String>,
    pub access: Seen<Vec<Grant>>,
    pub served: Served,
    /// The region, or why nothing can be published. `None` when publishing is off.
    pub cloudwatch: Option<Result<String, String>>,
    pub leftovers: Seen<Vec<ProbeRemains>>,
    /// The namespace of the probe's own queue, if a dead run has left it.
    pub leftover_queue: Option<String>,
    /// The names of the probes' PersistentVolumes that outlived their claims.
    pub leftover_volumes: Seen<Vec<String>>,
    pub ledger: Seen<Ledger>,
    pub storage_classes: Seen<Vec<StorageClass>>,
    pub kueue: Queues,
    pub nodes: Seen<Vec<Node>>,
    pub loads: Seen<Loads>,
    /// Read only where Kueue has a topology, whose room they take.
    pub unbound_pods: Vec<Pod>,
    pub node_pools: Seen<Vec<NodePool>>,
    pub priority_classes: Seen<Vec<PriorityClass>>,
    /// The placeholders' Deployments.
    pub deployments: Seen<Vec<Deployment>>,
    pub placeholders: Seen<Vec<Pod>>,
    /// Those that hold the placeholders' Deployments.
    pub namespaces: Seen<Vec<Namespace>>,
    pub scalers: Seen<Vec<Scaler>>,
    /// By the name of each autoscaler: whether its service account may read its ConfigMap.
    pub scaler_access: BTreeMap<String, Seen<bool>>,
    /// The pools that `pool apply` has sized, and `pool release` not put back.
    pub applied_plans: BTreeMap<PoolName, Record>,
    /// The chart's workloads.
    pub install: Seen<Install>,
    /// Users' Spaces, running or not.
    pub spaces: Seen<Vec<Workspace>>,
    /// By [`space_name`]: the zones that a Space's volume ties it to.
    pub volume_zones: Seen<BTreeMap<String, Vec<String>>>,
}

/// A probe, and the Space that a user would get with its settings.
pub struct ProbedSpace {
    pub probe: Probe,
    pub namespace: String,
    pub namespace_labels: Seen<Labels>,
    pub template: Seen<Template>,
    pub local_queue: Seen<Option<LocalQueue>>,
    /// The API server's refusal of the probe's manifest, if it refused.
    pub refusal: Seen<Option<String>>,
    /// Why a probe that needs a queue of its own cannot have one.
    pub queue_obstacle: Seen<Option<Cause>>,
    /// Why a probe that opens its page cannot, as far as the cluster's API and the CA file show.
    pub open_obstacle: Seen<Option<String>>,
}

pub enum Template {
    /// `pod` is unsteered, with the probe's size and storage class.
    Found { pod: Box<SpacePod>, other_images: Seen<Vec<String>>, is_managed: bool },
    /// With what was tried.
    Missing(String),
}

pub struct Grant {
    pub permission: Permission,
    pub denied_verbs: Vec<&'static str>,
}

/// Which of the custom APIs the cluster serves.
pub struct Served {
    pub workspaces: Seen<bool>,
    pub kueue: Seen<bool>,
    pub karpenter: Seen<bool>,
}

/// `namespace/name`.
pub fn space_name(space: &Workspace) -> String {
    format!("{}/{}", space.metadata.namespace, space.metadata.name)
}

impl ProbedSpace {
    pub fn space(&self) -> Seen<&WorkspaceSpec> {
        Ok(&self.pod()?.space)
    }

    pub fn pod(&self) -> Seen<&SpacePod> {
        match self.template.as_ref()? {
            Template::Found { pod, .. } => Ok(pod),
            Template::Missing(_) => Err(Unread("it is not known which template to use".into())),
        }
    }

    /// What one Space takes on a node.
    pub fn need(&self) -> Seen<Resources> {
        Ok(self.pod()?.requests())
    }

    /// How long a good probe keeps pods coming and going. A resume probe starts, stops and starts again.
    pub fn life(&self) -> Duration {
        self.probe.limits.good_within * if self.probe.resume { 3 } else { 1 }
    }

    pub fn template_name(&self) -> Option<&str> {
        let found = self.space().ok().and_then(|space| space.template_ref.as_ref());
        found.map(|template| template.name.as_str()).or(self.probe.space.template.as_deref())
    }

    /// How messages name this kind of Space.
    pub fn title(&self) -> String {
        self.template_name().map_or("a Space of the default template".into(), |name| format!("a Space of {name}"))
    }

    /// `None` if it goes through no queue.
    pub fn queue(&self) -> Seen<Option<&str>> {
        Ok(self.pod()?.queue.as_deref())
    }

    /// Whether the template is one of AWS's own, which cannot be edited.
    pub fn has_managed_template(&self) -> bool {
        matches!(self.template, Ok(Template::Found { is_managed: true, .. }))
    }

    /// Whether its Space could run on this node if that were empty and large enough.
    pub fn suits(&self, node: &Node) -> bool {
        self.pod().is_ok_and(|pod| crate::pool::pools::suits(pod.placement(), &pod.requests(), node))
    }
}
