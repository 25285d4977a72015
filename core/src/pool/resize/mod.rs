//! The writes that set a warm pool's size, and those that put back what was found.
//!
//! Each list is worked out from what is there now, in an order that is safe to stop in: the record comes before the
//! first change, and goes after the last.

mod record;
mod refusal;
mod rivalry;
mod settings;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
pub use record::{Applier, Record, RecordError};
pub use refusal::{ResizeRefusal, autoscaler_of, check_kind, check_rivals, choose, plan_of};
pub use rivalry::{RivalResize, SetSize, describe_rival};
use serde_json::{Value, json};
pub use settings::{Data, Settings, WRITTEN};

use super::plan::Plan;

/// What decides a pool's size.
#[derive(Clone, Debug, PartialEq)]
pub struct Controls {
    pub replicas: usize,
    /// The Deployment's.
    pub generation: i64,
    /// Of the autoscaler that runs for it.
    pub settings: Option<Settings>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PoolWrite {
    Record(Record),
    /// A merge patch of the ConfigMap of this name.
    Settings {
        name: String,
        patch: Value,
    },
    /// A merge patch of the Deployment's scale.
    Scale(Value),
    DeleteRecord,
}

/// None if the pool is recorded and has the plan's size.
///
/// The autoscaler is told first, so that it agrees with the scale. The scale is written too, since the autoscaler
/// only polls, and may be down. Edits to its settings go into the record before they are overwritten.
pub fn apply(
    controls: &Controls,
    record: Option<&Record>,
    plan: &Plan,
    by: &Applier,
    now: Timestamp,
) -> Vec<PoolWrite> {
    let size = plan.wanted_at(now);
    let mut found = record.cloned().unwrap_or_else(|| Record::new(controls.replicas, now));
    (found.applied_by, found.empty_until) = (Some(by.clone()), plan.empty_until(now));
    let Controls { replicas, generation, .. } = *controls;
    if replicas != size || found.set.is_none_or(|set| set.replicas != size) {
        found.rival_resizes = found.rival_resizes_with(SetSize { replicas, generation }, now);
        found.set = Some(SetSize { replicas: size, generation });
    }
    let mut changes = Vec::new();
    if let Some(settings) = &controls.settings {
        let recorded = found.config_maps.get(&settings.name);
        let original = recorded.map_or_else(|| settings.data.clone(), |original| settings.without_plan(original));
        changes.extend(settings.pin(&original, size));
        found.config_maps.insert(settings.name.clone(), original);
    }
    changes.extend((controls.replicas != size).then(|| scale(size)));
    let recording = (record != Some(&found)).then_some(PoolWrite::Record(found));
    recording.into_iter().chain(changes).collect()
}

/// `present` are those of the record's ConfigMaps that still exist.
pub fn release(record: &Record, present: &[Settings]) -> Vec<PoolWrite> {
    let restore = |settings: &Settings| settings.restore(record.config_maps.get(&settings.name)?);
    present.iter().filter_map(restore).chain([scale(record.replicas), PoolWrite::DeleteRecord]).collect()
}

fn scale(replicas: usize) -> PoolWrite {
    PoolWrite::Scale(json!({"spec": {"replicas": replicas}}))
}
