//! Takes a drill through the steps of a run, and keeps its Spaces up while the pool refills.

use std::time::Duration;

use canary_core::record;
use canary_core::startup::{Analysis, Cause, Tracker};

use super::{Summary, node_count};
use crate::config::Probe;
use crate::follow::PoolWatch;
use crate::probe::ProbeError;
use crate::probe::run::{Action, AtTheGates, Context, Prepared, Run, despite_panic};
use crate::store::Sink;

pub struct Drill<'a> {
    pub context: Context<'a>,
    /// Gives the Space, and how long each is followed.
    pub probe: &'a Probe,
    pub spaces: usize,
    pub over: Duration,
    pub refill_timeout: Duration,
}

pub enum DrillOutcome {
    Interrupted,
    Refused(Vec<Cause>),
    /// With the canary's own troubles, such as a failed cleanup.
    Done(Box<Summary>, Vec<ProbeError>),
}

/// What a drill is doing now.
pub enum DrillActivity<'a> {
    Starting(usize, &'a Analysis),
    Refilling,
    /// So many Spaces are left.
    CleaningUp(usize),
    /// The Spaces are gone, and the placeholders are coming back.
    Settling,
}

impl<'a> Drill<'a> {
    pub(super) fn new_run(&self) -> Run<'a> {
        let action = Action::Drill { spaces: self.spaces, over: self.over, stay: self.refill_timeout };
        Run::new(self.context, self.probe, action)
    }

    /// The cluster may have changed since the forecast, so the gates are asked again.
    pub async fn run(&self, sink: &Sink, mut progress: impl FnMut(DrillActivity)) -> Result<DrillOutcome, ProbeError> {
        let mut run = self.new_run();
        let mut watch = None;
        let outcome = despite_panic(self.attempt(&mut run, &mut watch, sink, &mut progress)).await;
        let (_, published) =
            futures::join!(run.clean_up(|left| progress(DrillActivity::CleaningUp(left))), sink.flush());
        if let Some(watch) = watch.as_mut().filter(|watch| !watch.impact.is_refilled()) {
            progress(DrillActivity::Settling);
            watch.wait(self.context.config.safety.cleanup_timeout, |impact, _| impact.is_refilled()).await;
        }
        run.failures.extend(published.err().map(Into::into));
        Ok(match outcome? {
            DrillOutcome::Done(summary, _) => DrillOutcome::Done(summary, run.failures),
            not_done => {
                run.failures.iter().for_each(|failure| tracing::error!("{failure}"));
                not_done
            }
        })
    }

    async fn attempt(
        &self,
        run: &mut Run<'_>,
        watch: &mut Option<PoolWatch>,
        sink: &Sink,
        mut progress: impl FnMut(DrillActivity),
    ) -> Result<DrillOutcome, ProbeError> {
        let mut asked = match run.prepare().await? {
            Prepared::Interrupted => return Ok(DrillOutcome::Interrupted),
            Prepared::NotOurTurn(gates) => return Ok(DrillOutcome::Refused(gates.into_causes())),
            Prepared::AtTheGates(asked) => asked,
        };
        let Some(draft) = run.open_way(&mut asked.clearance).await? else {
            return Ok(DrillOutcome::Refused(asked.clearance.gates.into_causes()));
        };
        let show = |index, tracker: &Tracker| progress(DrillActivity::Starting(index, &tracker.analysis));
        let (mut measured, held_by) = run.follow(&mut asked, &draft, sink, show).await;
        measured.sort_by_key(|one| one.followed.tracker.start.requested_at());
        let results: Vec<_> = measured.into_iter().map(|one| one.result).collect();

        // The Spaces stay up meanwhile, as a workshop's would: deleting them would refill the pool at once.
        let AtTheGates { preflight, watch: opened, .. } = *asked;
        let watch = watch.insert(opened);
        if !watch.impact.is_settled() {
            progress(DrillActivity::Refilling);
        }
        watch.wait(self.refill_timeout, |impact, _| impact.is_settled()).await;
        let counted = node_count::count_nodes(&preflight, &watch.impact, watch.cluster(), &results, self.over).await;
        let (waste, needed) = counted.unwrap_or_else(|error| {
            run.failures.push(error.into());
            Default::default()
        });
        let lacking = needed.map(|needed| needed.saturating_sub(watch.impact.warm_before.unwrap_or(0)));
        let summary = Summary {
            held_by,
            warm_nodes: watch.impact.warm_before,
            refill_ms: watch.impact.refilled_after.map(record::ms),
            ..Summary::new(self.spaces, preflight.promise().good_within, results, lacking, waste)
        };
        run.disturbed |= summary.nodes.launched > 0 || summary.refill_ms != Some(0.0);
        Ok(DrillOutcome::Done(Box::new(summary), Vec::new()))
    }
}
