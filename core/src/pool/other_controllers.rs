//! Pools that no Deployment makes, such as a StatefulSet's. Each is read from its pods, whatever its controller is.

use std::collections::BTreeMap;

use crate::objects::{Deployment, Meta, Pod};

/// A controller gives each pod its own value of these.
const OWN_LABELS: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "controller-revision-hash"];

/// Each controller of these placeholders, in the shape of a Deployment that wants the pods that it has.
pub fn pools_of(placeholders: &[Pod]) -> Vec<Deployment> {
    let mut pools = BTreeMap::new();
    let staying = placeholders.iter().filter(|pod| !pod.metadata.is_deleting() && !pod.is_finished());
    for (pod, owner) in staying.filter_map(|pod| Some((pod, pod.metadata.controller()?))) {
        let namespace = &pod.metadata.namespace;
        let pool: &mut Deployment = pools.entry((namespace, &owner.kind, &owner.name)).or_insert_with(|| {
            let metadata = Meta { name: owner.name.clone(), namespace: namespace.clone(), ..Meta::default() };
            let mut pool = Deployment { metadata, other_kind: Some(owner.kind.clone()), ..Deployment::default() };
            pool.spec.template = Pod { status: Default::default(), ..pod.clone() };
            pool.spec.template.spec.node_name = None;
            pool.spec.template.metadata.labels.retain(|key, _| !OWN_LABELS.contains(&key.as_str()));
            pool
        });
        pool.status.replicas += 1;
        pool.status.ready_replicas += usize::from(pod.is_ready());
        pool.spec.replicas = Some(pool.status.replicas);
    }
    pools.into_values().collect()
}
