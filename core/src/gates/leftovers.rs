//! The gates that keep probes, and their disks, from piling up.

use jiff::Timestamp;

use super::GateAnswer;
use crate::objects::{Meta, Storage, StorageClass, labels};
use crate::seen::Seen;
use crate::startup::{Cause, Code};
use crate::text::count;

/// One probe, however many of its objects exist.
#[derive(Clone, Debug)]
pub struct ProbeRemains {
    pub namespace: String,
    pub name: String,
    /// `None` if only a pod or a volume claim is left.
    pub workspace: Option<Meta>,
}

impl ProbeRemains {
    /// Its Workspace has expired, and nobody has deleted it yet.
    pub fn needs_sweep(&self, now: Timestamp) -> bool {
        !self.is_deleted() && self.is_over(now)
    }

    pub fn is_deleted(&self) -> bool {
        self.workspace.as_ref().is_none_or(Meta::is_deleting)
    }

    /// No run can still be measuring it.
    pub fn is_over(&self, now: Timestamp) -> bool {
        self.is_deleted() || self.workspace.as_ref().and_then(labels::expiry).is_some_and(|expiry| expiry <= now)
    }
}

pub fn volume_would_leak(storage: Option<&Storage>, classes: &Seen<Vec<StorageClass>>) -> GateAnswer {
    GateAnswer::of(Code::VolumeWouldLeak, || {
        let Some(storage) = storage else { return Ok(None) };
        let class = StorageClass::chosen(classes.as_ref()?, storage.storage_class_name.as_deref());
        Ok(class.filter(|class| class.retains()).map(|class| {
            let name = &class.metadata.name;
            Cause::new(
                Code::VolumeWouldLeak,
                format!("StorageClass {name} has `reclaimPolicy: Retain`, so each probe would leave a disk behind."),
                "Give --storage-class a class with `reclaimPolicy: Delete`.",
            )
        }))
    })
}

pub fn too_many_leftovers(namespace: &str, leftovers: usize, cap: usize) -> GateAnswer {
    if leftovers < cap {
        return GateAnswer::Clear;
    }
    GateAnswer::Held(Cause::new(
        Code::TooManyLeftovers,
        format!("Namespace {namespace} still holds {}, and the cap is {cap}.", count(leftovers, "earlier probe")),
        format!(
            "Run `spaces-canary cleanup --all -n {namespace}`. If they stay, check that the Spaces operator is running."
        ),
    ))
}
