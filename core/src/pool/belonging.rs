//! Which warm pool a node or a Space belongs to, where a cluster has several.

use std::collections::{BTreeMap, BTreeSet};

use internment::Intern;
use serde::{Deserialize, Serialize};

use super::placement::Placement;
use super::plan::PoolName;
use super::pools::{self, is_paid_for, owns};
use super::warm::held_node;
use crate::objects::{Deployment, Node, Pod, Resources};

/// As JSON it is the pool's name, null, or no key at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Belonging {
    Pool(Intern<String>),
    /// The cluster has pools, and none of them keeps nodes warm for such a Space.
    NoPool,
    #[default]
    Unknown,
}

impl Belonging {
    pub fn is_unknown(&self) -> bool {
        *self == Self::Unknown
    }

    pub fn pool(self) -> Option<Intern<String>> {
        if let Self::Pool(name) = self { Some(name) } else { None }
    }
}

/// For starts that name no pool: where all the others of their `Kind` belonged.
#[derive(Clone, Debug, Default)]
pub struct UsualPools<Kind>(BTreeMap<Kind, Belonging>);

impl<Kind: Ord> UsualPools<Kind> {
    pub fn learn(known: impl IntoIterator<Item = (Kind, Belonging)>) -> Self {
        let mut pools = BTreeMap::new();
        for (kind, pool) in known.into_iter().filter(|(_, pool)| !pool.is_unknown()) {
            let usual = pools.entry(kind).or_insert(pool);
            *usual = if *usual == pool { pool } else { Belonging::Unknown };
        }
        Self(pools)
    }

    pub fn of(&self, kind: &Kind) -> Belonging {
        self.0.get(kind).copied().unwrap_or_default()
    }
}

/// The pools, with the nodes and the placeholders as they are now.
pub struct PoolMap<'a> {
    pools: Vec<MappedPool<'a>>,
    nodes: Vec<&'a Node>,
}

struct MappedPool<'a> {
    deployment: &'a Deployment,
    placeholders: Vec<&'a Pod>,
    held: BTreeSet<&'a str>,
    asks_for_accelerators: bool,
    /// It asks for none, and there are nodes without any that it may use.
    is_for_plain_nodes: bool,
}

impl<'a> PoolMap<'a> {
    pub fn new(
        pools: &'a [Deployment],
        nodes: impl IntoIterator<Item = &'a Node>,
        placeholders: impl IntoIterator<Item = &'a Pod>,
    ) -> Self {
        let (nodes, placeholders) = (Vec::from_iter(nodes), Vec::from_iter(placeholders));
        let is_plain = |node: &Node| node.takes_pods() && !node.status.allocatable.has_accelerator();
        let map = |deployment: &'a Deployment| {
            let placeholders = Vec::from_iter(placeholders.iter().copied().filter(|pod| owns(deployment, pod)));
            let asks_for_accelerators = deployment.spec.template.spec.requests().has_accelerator();
            let may_use = |node: &&Node| is_plain(node) && pools::placement(deployment).allows(node);
            MappedPool {
                deployment,
                held: placeholders.iter().copied().filter_map(held_node).collect(),
                placeholders,
                asks_for_accelerators,
                is_for_plain_nodes: !asks_for_accelerators && nodes.iter().any(may_use),
            }
        };
        Self { pools: pools.iter().map(map).collect(), nodes }
    }

    /// The pool that holds it, or else the one whose kind of node it is.
    pub fn of_node(&self, node: &Node) -> Option<&'a Deployment> {
        let (room, name) = (&node.status.allocatable, node.metadata.name.as_str());
        // A node shows its devices only some time after it is Ready, and nothing before that.
        let is_of_its_kind = |pool: &&MappedPool| {
            let is_other_kind = match room.has_accelerator() {
                true => pool.is_for_plain_nodes,
                false => pool.asks_for_accelerators && node.takes_pods(),
            };
            !is_other_kind && is_paid_for(pool.deployment, node.clone())
        };
        let holding = self.pools.iter().find(|pool| pool.held.contains(name));
        let by_kind = || {
            let pools = self.pools.iter().filter(is_of_its_kind);
            pools.min_by_key(|pool| pool.asks_for_accelerators != room.has_accelerator())
        };
        holding.or_else(by_kind).map(|pool| pool.deployment)
    }

    /// The pool that keeps nodes warm for such a Space. Of several, it is that of the node where it `landed`.
    pub fn of_space(&self, space: Placement, requests: &Resources, landed: Option<&str>) -> Belonging {
        let nodes: BTreeMap<&str, &Node> = self.nodes.iter().map(|node| (node.metadata.name.as_str(), *node)).collect();
        let landed = landed.and_then(|name| nodes.get(name)).map(|node| self.of_node(node).map(PoolName::of));
        let has_its_node = |pool: &MappedPool| landed.as_ref().map(|of| *of == Some(PoolName::of(pool.deployment)));
        let is_alike = |pool: &MappedPool| pool.asks_for_accelerators == requests.has_accelerator();
        let may_be_for_it = |pool: &MappedPool| match requests.has_accelerator() {
            true => !pool.is_for_plain_nodes,
            false => !pool.asks_for_accelerators,
        };
        let serves = |pool: &&MappedPool| {
            let placeholders = pool.placeholders.iter().copied();
            // Where a pool holds no node, labels alone would give it Spaces of any kind.
            (!pool.held.is_empty() || has_its_node(pool).unwrap_or(may_be_for_it(pool)))
                && pools::serves(pool.deployment, space, requests, self.nodes.iter().copied(), placeholders)
        };
        let best =
            self.pools.iter().filter(serves).min_by_key(|pool| (has_its_node(pool) != Some(true), !is_alike(pool)));
        match best {
            Some(pool) => Belonging::Pool(Intern::new(PoolName::of(pool.deployment).to_string())),
            None if self.pools.is_empty() => Belonging::Unknown,
            None => Belonging::NoPool,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::objects::PodSpec;
    use crate::testing::from_json;

    const GPU: &str = "nvidia.com/gpu";

    fn pool(name: &str, selector: Value, gpus: u8) -> Deployment {
        let spec =
            json!({"nodeSelector": selector, "containers": [{"resources": {"requests": {"cpu": 1, GPU: gpus}}}]});
        from_json(json!({"metadata": {"name": name, "namespace": "warm"}, "spec": {"template": {"spec": spec}}}))
    }

    fn node(kind: &str, gpus: u8) -> Node {
        let status = json!({"allocatable": {"cpu": 8, GPU: gpus}, "conditions": [{"type": "Ready", "status": "True"}]});
        from_json(json!({"metadata": {"name": kind, "labels": {"kind": kind}}, "status": status}))
    }

    /// A Space with no selector, in a cluster of a CPU node and a GPU node that `held` names the placeholders of.
    fn of_space(pools: &[Deployment], held: &[&str], gpus: u8, landed: Option<&str>) -> Value {
        let placeholder = |name: &&str| {
            from_json(
                json!({"metadata": {"name": format!("{name}--a"), "namespace": "warm"}, "spec": {"nodeName": name}}),
            )
        };
        let (nodes, placeholders) =
            ([node("cpu", 0), node("gpu", 4)], Vec::<Pod>::from_iter(held.iter().map(placeholder)));
        let requests = from_json(json!({"cpu": 1, GPU: gpus}));
        json!(PoolMap::new(pools, &nodes, &placeholders).of_space((&PodSpec::default()).into(), &requests, landed))
    }

    #[test]
    fn each_space_has_the_pool_of_its_kind_whether_the_pools_are_full_or_empty() {
        let by_label = [pool("cpu", json!({"kind": "cpu"}), 0), pool("gpu", json!({"kind": "gpu"}), 0)];
        let by_request = [pool("gpu", json!({}), 1), pool("cpu", json!({}), 0)];
        for pools in [by_label, by_request] {
            for held in [&["cpu", "gpu"][..], &["cpu"], &["gpu"], &[]] {
                assert_eq!(of_space(&pools, held, 0, Some("cpu")), "warm/cpu", "{held:?}");
                assert_eq!(of_space(&pools, held, 1, Some("gpu")), "warm/gpu", "{held:?}");
                assert_eq!(of_space(&pools, held, 1, None), "warm/gpu", "{held:?}");
            }
        }
    }

    #[test]
    fn a_gpu_space_is_not_put_down_to_a_cpu_pool_that_is_the_only_one() {
        for (held, landed) in [(&["cpu"][..], Some("gpu")), (&[], Some("gpu")), (&[], None)] {
            assert_eq!(of_space(&[pool("cpu", json!({}), 0)], held, 1, landed), Value::Null);
        }
        assert_eq!(from_json::<Belonging>(Value::Null), Belonging::NoPool);
    }
}
