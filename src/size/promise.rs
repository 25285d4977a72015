//! The promise that a pool is sized for.

use std::collections::BTreeMap;

use canary_core::sizing::{DemandHistory, Dimensions};
use canary_core::startup::{Promises, SpaceKind, UserPromise};
use canary_core::survey::Survey;
use canary_core::text;

use crate::config::{Config, SpaceFlags};

/// That of the Space that the settings describe. `size` is its own, where no cluster tells.
pub fn of_space<'a>(
    config: &'a Config,
    survey: Option<&Survey>,
    flags: &SpaceFlags,
    size: Option<Dimensions>,
) -> &'a UserPromise {
    let subject = survey.and_then(|survey| survey.subjects.first());
    let surveyed = subject.and_then(|subject| Some(SpaceKind::of_pod(&subject.namespace, subject.pod().ok()?)));
    let space = config.probes.first().map(|probe| &probe.space);
    config.users.promises.of(surveyed.unwrap_or(SpaceKind {
        namespace: space.and_then(|space| space.namespace.as_deref()),
        template: space.and_then(|space| space.template.as_deref()),
        has_accelerator: size
            .map_or(flags.gpu.as_ref().is_some_and(|gpu| gpu.amount.millis > 0), |it| it.accelerators() > 0),
    }))
}

/// The one that most of the pool's starts have.
pub fn of_sessions<'a>(promises: &'a Promises, history: &DemandHistory, notes: &mut Vec<String>) -> &'a UserPromise {
    let mut starts = BTreeMap::<_, usize>::new();
    history.starts().for_each(|start| *starts.entry(start.promise(promises).name.as_deref()).or_default() += 1);
    let commonest = promises.called(starts.iter().max_by_key(|(_, count)| **count).and_then(|(name, _)| *name));
    if starts.len() > 1 {
        notes.push(format!(
            "Its Spaces have the promises {}, and all are held to the commonest, `{}`. --template picks another.",
            text::listed(starts.keys().map(|name| format!("`{}`", promises.called(*name).label()))),
            commonest.label()
        ));
    }
    commonest
}
