//! What a drill would meet if it began now. It changes nothing.

use canary_core::pool::forecast::Capacity;
use canary_core::startup::{Cause, Code};
use canary_core::text;
use serde::Serialize;

use super::Drill;
use crate::follow;
use crate::probe::preflight::{Rooms, warn_of_unchecked};
use crate::probe::run::AtTheGates;
use crate::probe::{ProbeError, template};

pub struct DrillForecast {
    pub namespace: String,
    /// With the warm nodes that it is on. `None` if we may not see them.
    pub capacity: Option<(Capacity, usize)>,
    /// How many Spaces Kueue has quota for, if that is known.
    pub admissible: Option<usize>,
    pub held_by: Vec<Cause>,
    /// Kueue admits a Space only where there is room already.
    pub uses_topology: bool,
}

/// How a drill's Spaces would fare, as `--dry-run --json` prints it. What is null is out of sight.
#[derive(Serialize)]
pub struct Outlook<'a> {
    pub requested: usize,
    pub namespace: &'a str,
    pub warm_nodes: Option<usize>,
    pub fit_now: Option<usize>,
    pub fit_by_eviction: Option<usize>,
    pub without_room: Option<usize>,
    pub without_quota: Option<usize>,
    pub held_by: &'a [Cause],
}

impl DrillForecast {
    pub fn outlook(&self, requested: usize) -> Outlook<'_> {
        let admitted = self.admissible.map(|quota| quota.min(requested));
        let fitting = self.capacity.map(|(capacity, _)| capacity.up_to(admitted.unwrap_or(requested)));
        Outlook {
            requested,
            namespace: &self.namespace,
            warm_nodes: self.capacity.map(|(_, warm)| warm),
            fit_now: fitting.map(Capacity::free),
            fit_by_eviction: fitting.map(|fitting| fitting.preempt),
            without_room: fitting.map(|fitting| admitted.unwrap_or(requested) - fitting.total()),
            without_quota: admitted.map(|admitted| requested - admitted),
            held_by: &self.held_by,
        }
    }
}

impl Drill<'_> {
    pub async fn forecast(&self) -> Result<DrillForecast, ProbeError> {
        let AtTheGates { preflight, clearance, watch } = self.new_run().look().await?;
        let (draft, cluster) = (&preflight.draft, watch.cluster());
        let trial = template::trial(preflight.api, draft).await;
        if let Some(message) = trial.err().as_ref().and_then(follow::rejection) {
            return Err(ProbeError::WouldBeRejected(text::quote(&message)));
        }
        let mut rooms = Rooms::new(preflight.api, cluster, &draft.pod);
        let capacity = preflight.capacity(&draft.pod, cluster, &mut rooms).await?;
        if let Some(missed) = canary_core::gates::pool::flavor_misses_pool(&draft.pod, cluster) {
            tracing::warn!("{}: {} {}", missed.code, missed.message, missed.fix);
        }

        let mut gates = clearance.gates;
        // The Lease is asked for, and waited for, once the drill is confirmed.
        let may_wait = !gates.unchecked.contains_key(&Code::ProbeRunning);
        for held in gates.held_by.extract_if(.., |cause| may_wait && cause.code == Code::ProbeRunning) {
            tracing::warn!("{}: {}", held.code, held.message);
        }
        warn_of_unchecked(&gates);
        preflight.warn_of_missing_priority_class();
        Ok(DrillForecast {
            namespace: draft.namespace.clone(),
            capacity: clearance.warm_nodes.map(|warm| (capacity, warm)),
            admissible: preflight.queueing().team().ok().map(|team| team.room()),
            held_by: gates.into_causes(),
            uses_topology: preflight.uses_topology(),
        })
    }
}
