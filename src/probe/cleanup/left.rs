//! What a removal still waits for, and how to say so.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use canary_core::objects::{Meta, Object, WORKSPACE_NAME, labels};
use canary_core::startup::{Change, Feed, Note, Observation};
use tokio::time::Instant;

use super::CleanupError;
use crate::cluster::Observer;

pub struct Left<'a> {
    pub names: &'a [&'a str],
    /// By UID, with when it was last seen.
    pub objects: BTreeMap<String, (jiff::Timestamp, Object)>,
    /// Those of [`super::Removal::unconfirmed`] that have not shown up.
    pub unconfirmed: BTreeMap<String, Instant>,
}

impl Left<'_> {
    pub fn may_yet_appear(&self) -> bool {
        self.unconfirmed.values().any(|until| *until > Instant::now())
    }

    /// How many Spaces still have an object.
    pub fn spaces(&self) -> usize {
        let objects = self.objects.values().map(|(_, object)| object.meta());
        BTreeSet::from_iter(objects.map(|meta| meta.label(WORKSPACE_NAME).unwrap_or(&meta.name))).len()
    }

    /// Why a removal that ran out of time is not done.
    pub fn into_error(self, namespace: &str, after: Duration) -> CleanupError {
        let objects: Vec<&Object> = self.objects.values().map(|(_, object)| object).collect();
        if !objects.is_empty() {
            let left = objects.iter().map(|object| describe(object)).collect();
            CleanupError::Stuck { after, left, fix: fix(namespace, &objects) }
        } else if self.may_yet_appear() {
            CleanupError::Unconfirmed(self.unconfirmed.into_keys().collect())
        } else {
            let left = vec![format!("perhaps {}", self.names.join(", "))];
            CleanupError::Stuck {
                after,
                left,
                fix: "Check the API server, and run `spaces-canary cleanup --all`".into(),
            }
        }
    }

    pub async fn catch_up(&mut self, observer: &mut Observer) {
        while observer.has_backlog()
            && let Some(seen) = observer.next().await
        {
            self.observe(&seen);
        }
        // An account that may list pods or claims, but not watch them, would never see them go.
        for (feed, _) in observer.errors().filter(|(feed, error)| *feed != Feed::Workspaces && error.is_forbidden()) {
            self.objects.retain(|_, (_, object)| feed_of(object) != feed);
        }
    }

    pub fn observe(&mut self, seen: &Observation) {
        match &seen.change {
            Change::Deleted(object) => {
                self.objects.remove(&object.meta().uid);
            }
            Change::Added(object) | Change::Modified(object) => {
                let meta = object.meta();
                if !matches!(object, Object::Workspace(_))
                    || (self.names.contains(&meta.name.as_str()) && labels::expiry(meta).is_some())
                {
                    self.unconfirmed.remove(&meta.name);
                    self.objects.insert(meta.uid.clone(), (seen.at, object.clone()));
                }
            }
            Change::Note(Note::WatchUp { feed, listed_from: Some(from), .. }) => {
                self.objects.retain(|_, (at, object)| feed_of(object) != *feed || *at >= *from)
            }
            Change::Note(_) => {}
        }
    }

    pub fn workspaces(&self) -> impl Iterator<Item = &Meta> {
        self.objects
            .values()
            .filter(|(_, object)| matches!(object, Object::Workspace(_)))
            .map(|(_, object)| object.meta())
    }
}

fn feed_of(object: &Object) -> Feed {
    match object {
        Object::Workspace(_) => Feed::Workspaces,
        Object::Pod(_) => Feed::Pods,
        _ => Feed::VolumeClaims,
    }
}

/// We delete only Workspaces, so what outlives one is a person's to remove.
fn fix(namespace: &str, objects: &[&Object]) -> String {
    if objects.iter().any(|object| matches!(object, Object::Workspace(_))) {
        return "Check that the Spaces operator and Kueue are running".into();
    }
    let name = |object: &&Object| match object {
        Object::Pod(pod) => format!("pod/{}", pod.metadata.name),
        claim => format!("pvc/{}", claim.meta().name),
    };
    let names: Vec<String> = objects.iter().map(name).collect();
    format!(
        "The Workspace is gone. Check that Kueue and the pod's node are running, then run \
         `kubectl delete -n {namespace} {}`, with --force if the node is dead",
        names.join(" ")
    )
}

fn describe(object: &Object) -> String {
    let (kind, meta) = (object.to_json()["kind"].as_str().unwrap_or_default().to_owned(), object.meta());
    match meta.finalizers.as_slice() {
        [] => format!("{kind} {}", meta.name),
        finalizers => format!("{kind} {} (held by {})", meta.name, finalizers.join(" and ")),
    }
}
