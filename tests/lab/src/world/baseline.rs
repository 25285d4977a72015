//! A record of every object in a new cluster, and the way back to it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::kubernetes::api::{Api, JSON, MERGE_PATCH, if_found};
use crate::kubernetes::discovery::Resource;
use crate::kubernetes::object::Object;
use crate::runtime::PATIENCE;

const CRD: &str = "CustomResourceDefinition";
/// Controllers may make these while the sweep runs, so they are looked at until the end.
const REGROWING: [&str; 7] =
    ["Namespace", "DaemonSet", "ControllerRevision", "Deployment", "ReplicaSet", "Pod", "PersistentVolumeClaim"];
const AT_ONCE: usize = 8;

pub struct Baseline {
    /// Owners come before what they make.
    kinds: Vec<Kept>,
    etcd: Api,
    /// As they were when the last restore began.
    keys: Keys,
}

/// Each of etcd's keys, with the revision of its last write.
type Keys = BTreeSet<(String, String)>;

struct Kept {
    resource: Resource,
    objects: BTreeMap<String, Value>,
}

impl Baseline {
    pub async fn record(api: &Api, etcd: Api) -> Result<Self> {
        let keys = keys(&etcd).await?;
        let mut kinds = Vec::new();
        // Events are cleared in bulk, and the API server looks after IP addresses.
        let swept = |resource: &Resource| resource.stored && !matches!(resource.kind.as_str(), "Event" | "IPAddress");
        for resource in api.discover().await?.into_iter().filter(swept) {
            let objects = if resource.kind == CRD {
                api.list_metadata(&resource).await?
            } else {
                api.list(&resource.kind, "", "").await?
            };
            let objects = objects.into_iter().filter(is_ours).map(|object| (object.key(), object)).collect();
            kinds.push(Kept { resource, objects });
        }
        kinds.sort_by_key(|kept| REGROWING.iter().position(|kind| *kind == kept.resource.kind));
        Ok(Self { kinds, etcd, keys })
    }

    /// The kinds that have been written since the last time. Listing every kind would cost more than most tests do.
    async fn written_kinds(&mut self) -> Result<BTreeSet<usize>> {
        let before = std::mem::replace(&mut self.keys, keys(&self.etcd).await?);
        let written: BTreeSet<&str> =
            before.symmetric_difference(&self.keys).flat_map(|(key, _)| key.split('/').take(4)).collect();
        let is_suspect = |Resource { kind, plural, .. }: &Resource| {
            // etcd keeps these three under older names.
            let older = [("nodes", "minions"), ("ingresses", "ingress"), ("replicationcontrollers", "controllers")];
            let folder = older.iter().find(|(now, _)| now == plural).map_or(plural.as_str(), |(_, folder)| folder);
            written.contains(folder) || REGROWING.contains(&kind.as_str())
        };
        Ok((0..self.kinds.len()).filter(|index| is_suspect(&self.kinds[*index].resource)).collect())
    }

    /// Fails on what is quicker to cure with a new cluster: changed CRDs, or a deleted namespace of ours.
    pub async fn restore(&mut self, api: &Api) -> Result<()> {
        let deadline = Instant::now() + PATIENCE / 2;
        let mut suspects = self.written_kinds().await?;
        loop {
            let listing = stream::iter(&suspects).map(|index| api.list_metadata(&self.kinds[*index].resource));
            let lists: Vec<_> = listing.buffered(AT_ONCE).try_collect().await?;
            let (mut dirty, mut trouble) = (BTreeSet::new(), None);
            for (index, found) in suspects.iter().zip(&lists) {
                let kept = &mut self.kinds[*index];
                kept.check_curable(found)?;
                match kept.restore(api, found, &lists).await {
                    Ok(false) => continue,
                    Ok(true) => {}
                    // A policy or webhook that the test left may be in the way until the next round.
                    Err(error) => trouble = Some(error),
                }
                dirty.insert(*index);
            }
            if dirty.is_empty() {
                return clear_events(api).await;
            }
            if Instant::now() > deadline {
                bail!("the cluster would not go back to how it began: {trouble:?}");
            }
            dirty.extend(
                (0..self.kinds.len()).filter(|index| REGROWING.contains(&self.kinds[*index].resource.kind.as_str())),
            );
            suspects = dirty;
        }
    }
}

impl Kept {
    fn check_curable(&self, found: &[Value]) -> Result<()> {
        let kept = |object: &Value| self.objects.get(&object.key());
        match self.resource.kind.as_str() {
            CRD => {
                let same = |crd: &Value| kept(crd).is_some_and(|kept| kept.version() == crd.version());
                ensure!(found.len() == self.objects.len() && found.iter().all(same), "the CRDs have changed");
            }
            "Namespace" => {
                ensure!(!found.iter().any(|found| found.is_deleting() && kept(found).is_some()), "a namespace is going")
            }
            _ => {}
        }
        Ok(())
    }

    /// Whether anything had to be done.
    async fn restore(&mut self, api: &Api, found: &[Value], everything: &[Vec<Value>]) -> Result<bool> {
        let (known, strangers): (Vec<_>, Vec<_>) = found
            .iter()
            .filter(|object| is_ours(object))
            .partition(|object| self.objects.contains_key(&object.key()) && !object.is_deleting());
        let mut dirty = !strangers.is_empty();
        let removals: Vec<_> = stream::iter(strangers)
            .map(|object| remove(api, object, everything))
            .buffer_unordered(AT_ONCE)
            .collect()
            .await;
        removals.into_iter().collect::<Result<()>>()?;
        let versions: BTreeMap<_, _> = known.iter().map(|object| (object.key(), object.version())).collect();
        for (key, kept) in &mut self.objects {
            match versions.get(key) {
                Some(version) if *version == kept.version() => {}
                Some(_) => dirty |= revert(api, kept).await?,
                None => {
                    *kept = api.create(&content(kept)).await?;
                    dirty = true;
                }
            }
        }
        Ok(dirty)
    }
}

async fn keys(etcd: &Api) -> Result<Keys> {
    let [key, range_end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
    let range = etcd
        .call("POST", "/v3/kv/range", JSON, &json!({"key": key, "range_end": range_end, "keys_only": true}))
        .await?;
    let read = |found: &Value| {
        Ok((String::from_utf8(BASE64_STANDARD.decode(found.text("/key"))?)?, found.text("/mod_revision").into()))
    };
    range.items("/kvs").iter().map(read).collect()
}

/// The API server's lease on its own identity is not the lab's to keep or remove.
fn is_ours(object: &Value) -> bool {
    object.label("apiserver.kubernetes.io/identity").is_none()
}

async fn remove(api: &Api, object: &Value, everything: &[Vec<Value>]) -> Result<()> {
    let path = api.path_of(object).await?;
    let is_closing_namespace = object.kind() == "Namespace" && object.is_deleting();
    if !is_closing_namespace {
        api.delete(object, true).await?;
    }
    if !object.items("/metadata/finalizers").is_empty() {
        if_found(api.call("PATCH", &path, MERGE_PATCH, &json!({"metadata": {"finalizers": null}})).await)?;
    }
    // The namespace controller would take five seconds to begin.
    if is_closing_namespace
        && !everything.iter().flatten().any(|other| other.namespace() == object.name())
        && let Some(mut namespace) = api.get("Namespace", "", object.name()).await?
    {
        namespace["spec"] = json!({});
        if_found(api.call("PUT", &format!("{path}/finalize"), JSON, &namespace).await)?;
    }
    Ok(())
}

/// Whether more than its status had changed.
async fn revert(api: &Api, kept: &mut Value) -> Result<bool> {
    let current = api.get(kept.kind(), kept.namespace(), kept.name()).await?.context("it has just gone")?;
    let mut wanted = content(kept);
    if content(&current) == wanted {
        *kept = current;
        return Ok(false);
    }
    wanted["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
    match api.call("PUT", &api.path_of(kept).await?, JSON, &wanted).await {
        Ok(restored) => *kept = restored,
        // Some fields are immutable. The next round makes it anew.
        Err(_) if kept.kind() != "Namespace" => drop(api.delete(&current, true).await?),
        Err(error) => return Err(error),
    }
    Ok(true)
}

fn content(object: &Value) -> Value {
    let mut content = object.clone();
    if let Some(fields) = content.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = content["metadata"].as_object_mut() {
        metadata.retain(|key, _| {
            ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"].contains(&key.as_str())
        });
    }
    content
}

async fn clear_events(api: &Api) -> Result<()> {
    let resource = api.resource("Event").await?;
    let events = api.list_metadata(&resource).await?;
    for namespace in events.iter().map(Object::namespace).collect::<BTreeSet<_>>() {
        api.call("DELETE", &resource.path(namespace, ""), JSON, &Value::Null).await?;
    }
    Ok(())
}
