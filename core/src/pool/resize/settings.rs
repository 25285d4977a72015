//! The autoscaler's ConfigMap under a plan: what we write there, and what others have changed since.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::PoolWrite;
use crate::pool::autoscaler::{Formula, as_go_reads};

/// Holds the data as we last wrote it. It travels in the same patch, so it is never out of step.
pub const WRITTEN: &str = "spaces-canary/written";

pub type Data = BTreeMap<String, String>;

/// An autoscaler's ConfigMap, which is in the pool's namespace.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    pub name: String,
    pub version: String,
    pub data: Data,
    /// From the annotation [`WRITTEN`].
    pub written: Option<Data>,
}

impl Settings {
    /// What it would hold with no plan: the `original` data, with the edits that others have made to ours.
    pub(super) fn without_plan(&self, original: &Data) -> Data {
        let ours = self.written.clone().unwrap_or_else(|| self.presumed_written(original));
        // Whoever put the empty ladder there, a pool is never given back with it.
        let is_ours = |key: &String, text: &String| {
            [&ours, &pinned(original, 0)].iter().any(|data| data.get(key).is_some_and(|own| is_same(own, text)))
        };
        let mut edited = self.data.clone();
        edited.retain(|key, text| !is_ours(key, text));
        if let Some(linear) = merge_linear(original, &ours, &edited) {
            edited.extend(linear);
        }
        if edited.contains_key("linear") || edited.contains_key("ladder") {
            return edited;
        }
        original.clone().into_iter().chain(edited).collect()
    }

    /// Without the annotation, a size that is fixed in our manner is taken for ours.
    fn presumed_written(&self, original: &Data) -> Data {
        match Formula::read(&self.data) {
            Ok(Formula::Linear(linear)) if linear.is_fixed() && !linear.prevent_single_point_failure => {
                pinned(original, linear.max)
            }
            _ => Data::new(),
        }
    }

    /// `None` if it is pinned already.
    pub(super) fn pin(&self, original: &Data, size: usize) -> Option<PoolWrite> {
        let data = pinned(original, size);
        let is_done = self.data == data && self.written.as_ref() == Some(&data);
        (!is_done).then(|| self.replace(&data, Some(json!(data).to_string())))
    }

    /// `None` if it is restored already.
    pub(super) fn restore(&self, original: &Data) -> Option<PoolWrite> {
        let data = self.without_plan(original);
        (self.data != data || self.written.is_some()).then(|| self.replace(&data, None))
    }

    /// One patch swaps the keys, since the autoscaler stops at two. It names the version, so no unread edit is lost.
    fn replace(&self, data: &Data, written: Option<String>) -> PoolWrite {
        let removed = self.data.keys().map(|key| (key, None));
        let data: BTreeMap<_, _> = removed.chain(data.iter().map(|(key, value)| (key, Some(value)))).collect();
        let metadata = json!({"resourceVersion": self.version, "annotations": {WRITTEN: written}});
        PoolWrite::Settings { name: self.name.clone(), patch: json!({"metadata": metadata, "data": data}) }
    }
}

fn is_same(one: &str, other: &str) -> bool {
    one == other || as_go_reads(one).is_ok_and(|one| as_go_reads(other).is_ok_and(|other| one == other))
}

/// The original formula with the fields that were edited in ours. `None` if together they make no formula.
fn merge_linear(original: &Data, ours: &Data, edited: &Data) -> Option<Data> {
    let fields = |data: &Data| as_go_reads(data.get("linear")?).ok()?.as_object().cloned();
    let (mut merged, ours, edited) = (fields(original)?, fields(ours)?, fields(edited)?);
    merged.retain(|field, _| edited.contains_key(field) || !ours.contains_key(field));
    merged.extend(edited.into_iter().filter(|(field, value)| ours.get(field) != Some(value)));
    let merged = Value::Object(merged).to_string();
    let text = original.get("linear").filter(|text| is_same(text, &merged)).cloned().unwrap_or(merged);
    Some(Data::from([("linear".into(), text)])).filter(|data| matches!(Formula::read(data), Ok(Formula::Linear(_))))
}

/// Settings under which the autoscaler wants `size` in any cluster, as near to the `original` ones as can be.
pub(super) fn pinned(original: &Data, size: usize) -> Data {
    // The linear formula reads `min: 0` as 1 and `max: 0` as no cap. The autoscaler changes mode at its next poll.
    if size == 0 {
        // Before 1.8.5 a ladder that is left out counts as 1.
        let ladder = json!({"coresToReplicas": [[0, 0]], "nodesToReplicas": [[0, 0]]});
        return Data::from([("ladder".into(), ladder.to_string())]);
    }
    let usable = original.get("linear").filter(|_| matches!(Formula::read(original), Ok(Formula::Linear(_))));
    let theirs = usable.and_then(|json| as_go_reads(json).ok());
    let mut linear = theirs.unwrap_or_else(|| json!({"nodesPerReplica": 1}));
    linear["min"] = size.into();
    linear["max"] = size.into();
    // It would beat a `max` of 1.
    linear["preventSinglePointFailure"] = false.into();
    Data::from([("linear".into(), linear.to_string())])
}
