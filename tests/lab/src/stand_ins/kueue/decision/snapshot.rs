//! The objects that a decision reads.

use serde_json::Value;

use super::quota::offered_flavors;
use crate::kubernetes::object::Object;

pub struct Snapshot<'a>(Vec<&'a Value>);

pub fn is_held(queue: &Value) -> bool {
    queue.text("/spec/stopPolicy").starts_with("Hold")
}

impl<'a> Snapshot<'a> {
    pub fn new(objects: impl Iterator<Item = &'a Value>) -> Self {
        Self(objects.collect())
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().copied().filter(move |object| object.kind() == kind)
    }

    /// Of a kind that has no namespace.
    pub fn named(&self, kind: &str, name: &str) -> Option<&'a Value> {
        self.all(kind).find(|object| object.name() == name)
    }

    pub fn flavor(&self, name: &str) -> Option<&'a Value> {
        self.named("ResourceFlavor", name)
    }

    pub fn is_active(&self, cluster_queue: &Value) -> bool {
        !is_held(cluster_queue)
            && !cluster_queue.is_deleting()
            && offered_flavors(cluster_queue).all(|offered| self.flavor(offered.text("/name")).is_some())
    }

    /// The ClusterQueue that a LocalQueue feeds, or why nothing gets through.
    pub fn queue_behind(&self, namespace: &str, name: &str) -> Result<&'a Value, String> {
        let local = self.all("LocalQueue").find(|local| local.namespace() == namespace && local.name() == name);
        let local = local.ok_or_else(|| format!("LocalQueue {name} doesn't exist"))?;
        if is_held(local) {
            return Err(format!("LocalQueue {name} is inactive"));
        }
        let name = local.text("/spec/clusterQueue");
        let queue = self.named("ClusterQueue", name).ok_or_else(|| format!("ClusterQueue {name} doesn't exist"))?;
        if !self.is_active(queue) {
            return Err(format!("ClusterQueue {name} is inactive"));
        }
        Ok(queue)
    }
}
