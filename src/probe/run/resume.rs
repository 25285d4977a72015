//! What a resume probe does between its two starts.

use std::time::Duration;

use canary_core::gates::ledger::Ledger;
use canary_core::gates::resume::has_detached;
use canary_core::objects::{Meta, Workspace, WorkspaceSpec};
use canary_core::record::Trigger;
use canary_core::startup::{Code, Ending, PoolImpact, Snapshot, Steering};
use canary_core::text;

use super::{Action, AtTheGates, Context, MeasuredStart, Run, Stopped};
use crate::cluster::read;
use crate::config::Zone;
use crate::follow::batch::StartRequest;
use crate::follow::{self, PoolWatch};
use crate::probe::manifest::SpaceDraft;
use crate::probe::preflight::{Preflight, WhichStart};
use crate::probe::{ProbeError, cleanup};

impl<'a> Run<'a> {
    pub fn which_start(&self) -> WhichStart {
        match self.stopped {
            Some(_) => WhichStart::Resume,
            None if self.action == Action::Probe && self.probe.resume => WhichStart::First,
            None => WhichStart::Only,
        }
    }

    /// The zone that the next start is held to. A turn counts even if a gate then holds, or one zone would get them all.
    pub(super) async fn zone(
        &self,
        preflight: &Preflight<'_>,
        cluster: &Snapshot,
        ledger: &Ledger,
    ) -> Result<Option<String>, ProbeError> {
        if let Some(stopped) = &self.stopped {
            return Ok(stopped.zone.clone());
        }
        let Some(wanted) = &self.probe.zone else { return Ok(None) };
        let key = format!("{}/{}", self.namespace(), self.probe.name);
        let zone = preflight.aim(wanted, &key, cluster, ledger).await?;
        // A scheduled probe's zone may have lost all that named it, and its slot must count as bad.
        if let (Zone::Named(zone), Trigger::Manual) = (wanted, self.context.trigger) {
            Box::pin(preflight.check_zone_exists(zone, cluster)).await?;
        }
        if let (Zone::Each, Some(lease), Some(zone)) = (wanted, &self.lease, &zone) {
            lease.note_zone(&key, zone).await;
        }
        Ok(zone)
    }

    /// Whether this was a first start that did its job. Any other is the probe's result, since a user would have met
    /// its trouble too, and a warm resume would find the node that it launched.
    pub fn leads_to_resume(&self, MeasuredStart { followed, result, .. }: &MeasuredStart) -> bool {
        self.which_start() == WhichStart::First
            && result.ending == Some(Ending::Available)
            && (!self.probe.open || result.open_ms.is_some())
            && !result.has_cause(Code::EvictedUser)
            && (self.probe.steering == Steering::Cold || !followed.tracker.analysis.needed_node)
    }

    /// Stops the Space, and asks every gate again over new watches: a user may have taken the room that it gave up.
    pub async fn stop_for_resume(
        &mut self,
        AtTheGates { preflight, mut watch, .. }: AtTheGates<'a>,
        first: &MeasuredStart,
    ) -> Result<AtTheGates<'a>, ProbeError> {
        let Context { api, config, .. } = self.context;
        if let Some(lease) = self.lease.as_ref().filter(|_| self.disturbed) {
            lease.note_disturbance().await;
        }
        let workspace = put_to_rest(&mut watch, first, config.safety.cleanup_timeout).await?;
        drop(watch);
        let zone = first.result.node.as_ref().and_then(|node| node.zone.clone());
        self.stopped = Some(Stopped { zone: zone.filter(|_| workspace.spec.storage.is_some()), workspace });

        // The team may have room in other flavors by now, and our quota must not stand idle meanwhile.
        if self.may_have_queue {
            cleanup::remove_queue(api, &self.id, config.safety.cleanup_timeout).await?;
            self.may_have_queue = false;
        }
        let pools = read::warm_pools(api, &config.warm_pool).await?;
        Box::pin(self.ask_in_our_turn((preflight.draft, pools), None)).await
    }
}

/// Leaves things as a user finds them in the morning: the pod gone, the volume detached and the pool whole.
async fn put_to_rest(watch: &mut PoolWatch, first: &MeasuredStart, limit: Duration) -> Result<Workspace, ProbeError> {
    let start = &first.followed.tracker.start;
    let space = Meta { uid: start.uid().unwrap_or_default().into(), ..start.request().metadata.clone() };
    let node = first.result.node.as_ref().and_then(|node| watch.cluster().node(&node.name)).cloned();
    let workspace = follow::stop_space(watch, &space, limit).await?;

    let is_at_rest = |impact: &PoolImpact, now: &Snapshot| {
        let is_detached = node.as_ref().is_none_or(|running| {
            let name = &running.metadata.name;
            has_detached(start.before().node(name), running, now.node(name))
        });
        is_detached && (impact.displaced.is_empty() || impact.is_refilled() || impact.is_doubled_up(now))
    };
    watch.wait(limit, is_at_rest).await;
    if !is_at_rest(&watch.impact, watch.cluster()) {
        tracing::warn!(
            "{} after {} stopped, its volume is still attached or a placeholder that it evicted is not back. The \
             resume may not take the time that a user's would",
            text::span(limit),
            space.name
        );
    }
    Ok(workspace)
}

impl Stopped {
    pub(super) fn resume(&self, steered: &SpaceDraft) -> StartRequest {
        let spec = WorkspaceSpec { desired_status: Some("Running".into()), ..steered.pod.space.clone() };
        let resumed = Workspace { metadata: self.workspace.metadata.clone(), spec, ..Workspace::default() };
        StartRequest { body: steered.resume_patch(&self.workspace), resumes: Some(resumed), after: Duration::ZERO }
    }
}
