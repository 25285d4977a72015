//! The cluster-proportional-autoscaler that sizes the warm pool, and its linear formula.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::placement::selects;
use super::selector;
use crate::objects::{Deployment, Labels, Node};
use crate::seen::{Seen, Unread};

/// Under these a node that a probe launches is never given a placeholder, so it empties and goes.
pub const SAFE_SETTINGS: &str = "give the autoscaler a fixed size (`min` equal to `max`), or point its \
    `--nodelabels` at nodes that Karpenter does not launch for Spaces";

/// An autoscaler, as its Deployment's flags describe it.
#[derive(Clone, Debug)]
pub struct Autoscaler {
    pub deployment: Deployment,
    /// The namespace of both the ConfigMap and the targets.
    pub namespace: String,
    pub config_map: String,
    /// All that it scales, as `kind/name`. It gives each the same replicas.
    targets: Vec<String>,
    node_labels: String,
}

impl Autoscaler {
    pub fn read(deployment: &Deployment) -> Option<Self> {
        let containers = &deployment.spec.template.spec.containers;
        let words: Vec<&str> =
            containers.iter().flat_map(|c| c.command.iter().chain(&c.args)).map(String::as_str).collect();
        // The autoscaler lowers the whole list's case: cluster-proportional-autoscaler, cmd/.../options/options.go.
        let listed = flag(&words, "target")?.to_lowercase();
        let targets = listed.split(',').map(str::trim);
        // The flag is often `$(POD_NAMESPACE)`, which the kubelet expands.
        let namespace = flag(&words, "namespace").filter(|namespace| !namespace.contains('$'));
        Some(Self {
            namespace: namespace.unwrap_or(&deployment.metadata.namespace).into(),
            config_map: flag(&words, "configmap")?.into(),
            targets: targets.map(Into::into).collect(),
            node_labels: flag(&words, "nodelabels").unwrap_or_default().into(),
            deployment: deployment.clone(),
        })
    }

    pub fn scales(&self, target: &Deployment) -> bool {
        self.targets.contains(&as_target(target)) && self.namespace == target.metadata.namespace
    }

    /// What it scales besides `pool`.
    pub fn other_targets(&self, pool: &Deployment) -> impl Iterator<Item = &String> {
        let pool = as_target(pool);
        self.targets.iter().filter(move |target| **target != pool)
    }

    pub fn is_running(&self) -> bool {
        self.deployment.wanted() > 0
    }

    /// Its `--nodelabels`, as a label selector. Empty for every node.
    pub fn node_selector(&self) -> &str {
        &self.node_labels
    }

    /// Whether a node with these labels counts. Under a selector that we cannot read, any node may.
    pub fn counts(&self, labels: &Labels) -> bool {
        selector::parse(&self.node_labels).is_none_or(|selector| selects(&selector, labels))
    }
}

fn as_target(deployment: &Deployment) -> String {
    format!("{}/{}", deployment.resource(), deployment.metadata.name)
}

fn flag<'a>(words: &[&'a str], name: &str) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(i, word)| {
        match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
            "" => words.get(i + 1).copied(),
            rest => rest.strip_prefix('='),
        }
    })
}

/// An autoscaler with its ConfigMap.
#[derive(Clone, Debug)]
pub struct Scaler {
    pub autoscaler: Autoscaler,
    /// The ConfigMap's data, if there is such a ConfigMap.
    pub settings: Seen<Option<BTreeMap<String, String>>>,
}

/// What an autoscaler makes of its ConfigMap.
pub enum Formula {
    Linear(Linear),
    /// A ladder with this on every rung. It is how a plan reaches zero, which the linear formula never gives.
    Fixed(usize),
    /// With what is wrong, as a predicate of the ConfigMap.
    Unusable(String),
}

impl Scaler {
    pub fn formula(&self) -> Seen<Formula> {
        let Some(data) = self.settings.as_ref()? else { return Ok(Formula::Unusable("does not exist".into())) };
        Formula::read(data)
    }
}

impl Formula {
    /// From the ConfigMap's data. The autoscaler takes exactly one key, which names its mode.
    pub fn read(data: &BTreeMap<String, String>) -> Seen<Self> {
        if data.len() > 1 {
            return Ok(Self::Unusable("has more than one key".into()));
        }
        let Some(json) = data.get("ladder") else { return Ok(linear(data).map_or_else(Self::Unusable, Self::Linear)) };
        let fixed = as_go_reads(json).and_then(serde_json::from_value).ok().and_then(Ladder::fixed_size);
        let unread = || Unread("the autoscaler uses a ladder, and only the linear formula is worked out".into());
        fixed.map(Self::Fixed).ok_or_else(unread)
    }

    /// The replicas, if they are the same in a cluster of any size.
    pub fn fixed_size(&self) -> Option<usize> {
        match self {
            Self::Linear(linear) => linear.is_fixed().then_some(linear.max),
            Self::Fixed(size) => Some(*size),
            Self::Unusable(_) => None,
        }
    }
}

/// The autoscaler's JSON object as Go's decoder takes it: a key matches in any case, and a null is no value.
pub(super) fn as_go_reads(json: &str) -> serde_json::Result<Value> {
    const KEYS: [&str; 8] = [
        "coresPerReplica",
        "nodesPerReplica",
        "min",
        "max",
        "preventSinglePointFailure",
        "includeUnschedulableNodes",
        "coresToReplicas",
        "nodesToReplicas",
    ];
    let spelt = |key: String| KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(&key)).map_or(key, Into::into);
    let object: Map<String, Value> = serde_json::from_str(json)?;
    Ok(object.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (spelt(key), value)).collect())
}

/// The JSON under the ConfigMap's key `ladder`: rungs of an amount, and the replicas from there up.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ladder {
    cores_to_replicas: Vec<(u64, usize)>,
    nodes_to_replicas: Vec<(u64, usize)>,
}

impl Ladder {
    fn fixed_size(self) -> Option<usize> {
        let flat = |rungs: &[(u64, usize)]| {
            let first = rungs.first().map_or(0, |rung| rung.1);
            rungs.iter().all(|rung| rung.1 == first).then_some(first)
        };
        Some(flat(&self.cores_to_replicas)?.max(flat(&self.nodes_to_replicas)?))
    }
}

fn linear(data: &BTreeMap<String, String>) -> Result<Linear, String> {
    let json = data.get("linear").ok_or("has no key `linear`")?;
    let linear: Linear = as_go_reads(json)
        .and_then(serde_json::from_value)
        .map_err(|error| format!("is not valid under `linear` ({error})"))?;
    if linear.cores_per_replica <= 0.0 && linear.nodes_per_replica <= 0.0 {
        return Err("sets neither coresPerReplica nor nodesPerReplica".into());
    }
    if linear.cores_per_replica < 0.0 || linear.nodes_per_replica < 0.0 {
        return Err("has a negative coresPerReplica or nodesPerReplica".into());
    }
    if linear.max > 0 && linear.max < linear.min {
        return Err(format!("has a max of {} below its min of {}", linear.max, linear.min));
    }
    Ok(linear)
}

/// The JSON under the ConfigMap's key `linear`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Linear {
    pub cores_per_replica: f64,
    pub nodes_per_replica: f64,
    pub min: usize,
    pub max: usize,
    pub prevent_single_point_failure: bool,
    pub include_unschedulable_nodes: bool,
}

/// The part of the cluster that an autoscaler counts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ClusterSize {
    pub nodes: usize,
    pub millicores: i128,
}

impl ClusterSize {
    pub fn with_node_of(self, millicores: i128) -> Self {
        Self { nodes: self.nodes + 1, millicores: self.millicores + millicores }
    }
}

impl Linear {
    pub fn is_fixed(&self) -> bool {
        self.max > 0 && self.min == self.max && (self.max > 1 || !self.prevent_single_point_failure)
    }

    /// `nodes` are those that match the autoscaler's selector.
    pub fn size<'a>(&self, nodes: impl IntoIterator<Item = &'a Node>) -> ClusterSize {
        let counted = nodes.into_iter().filter(|node| self.include_unschedulable_nodes || node.takes_pods());
        counted.fold(ClusterSize::default(), |size, node| size.with_node_of(node.status.allocatable.get("cpu").millis))
    }

    pub fn replicas(&self, size: ClusterSize) -> usize {
        let share = |amount: f64, per_replica: f64| {
            if per_replica <= 0.0 {
                return 1;
            }
            let wanted = (amount / per_replica).ceil() as usize;
            if self.max == 0 { wanted } else { wanted.min(self.max) }.max(self.min).max(1)
        };
        let by_cores = share((size.millicores as f64 / 1_000.0).ceil(), self.cores_per_replica);
        let floor = if self.prevent_single_point_failure && size.nodes > 1 { 2 } else { 1 };
        by_cores.max(share(size.nodes as f64, self.nodes_per_replica)).max(floor)
    }

    /// The replicas before and after one more node, if that node earns the pool another placeholder.
    pub fn growth(&self, size: ClusterSize, node_millicores: i128) -> Option<(usize, usize)> {
        let before = self.replicas(size);
        let after = self.replicas(size.with_node_of(node_millicores));
        (after > before).then_some((before, after))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    const NODE: i128 = 47_810;

    fn nodes(n: usize) -> ClusterSize {
        ClusterSize { nodes: n, millicores: NODE * n as i128 }
    }

    #[test]
    fn one_replica_per_nodes_worth_of_cores_grows_until_the_maximum() {
        let guide: Linear = from_json(json!({"coresPerReplica": 48, "min": 2, "max": 10}));
        assert_eq!([0, 2, 3, 12].map(|n| guide.replicas(nodes(n))), [2, 2, 3, 10]);
        assert_eq!(guide.growth(nodes(2), NODE), Some((2, 3)));
        assert_eq!(guide.growth(nodes(10), NODE), None);
    }

    #[test]
    fn a_fixed_size_never_grows() {
        let fixed: Linear = from_json(json!({"coresPerReplica": 48, "min": 2, "max": 2}));
        assert!((0..20).all(|n| fixed.growth(nodes(n), NODE).is_none()));
    }

    #[test]
    fn preventing_a_single_point_of_failure_beats_the_maximum_from_two_nodes() {
        let linear: Linear = from_json(json!({"nodesPerReplica": 16, "max": 1, "preventSinglePointFailure": true}));
        assert_eq!([1, 2].map(|n| linear.replicas(nodes(n))), [1, 2]);
    }

    #[test]
    fn a_set_narrows_the_nodes_that_count_and_an_unreadable_selector_does_not() {
        let counts = |selector: &str, pool: &str| {
            let container =
                json!({"args": ["--target=deployment/warm", "--configmap=sizes", "--nodelabels", selector]});
            let deployment = from_json(json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
            Autoscaler::read(&deployment).unwrap().counts(&from_json(json!({"pool": pool})))
        };
        assert!(counts("pool in (cpu, gpu)", "gpu"));
        assert!(!counts("pool in (cpu, gpu)", "cold"));
        assert!(counts("pool=$(POOL)", "cold"));
    }

    #[test]
    fn flags_are_read_in_either_spelling() {
        let container = json!({"command": ["/cpa", "--target", "Deployment/warm,ReplicaSet/x,DEPLOYMENT/Gpu"], "args": ["--configmap=sizes", "--nodelabels=workload=spaces,pool!=cold"]});
        let deployment =
            json!({"metadata": {"namespace": "pool"}, "spec": {"template": {"spec": {"containers": [container]}}}});
        let autoscaler = Autoscaler::read(&from_json(deployment)).unwrap();
        assert_eq!([&autoscaler.namespace, &autoscaler.config_map], ["pool", "sizes"]);
        assert_eq!(autoscaler.targets, ["deployment/warm", "replicaset/x", "deployment/gpu"]);
        assert!(autoscaler.counts(&from_json(json!({"workload": "spaces"}))));
        assert!(!autoscaler.counts(&from_json(json!({"workload": "spaces", "pool": "cold"}))));
        assert!(!autoscaler.counts(&Labels::new()));
    }
}
