//! What a run does before its clock starts: the sweep, the Lease, the gates and its queue.

use canary_core::gates::ledger::Ledger;
use canary_core::gates::queue::QueueRoute;
use canary_core::gates::{GateAnswer, Gates, leftovers};
use canary_core::objects::labels;
use canary_core::pool::pools::WarmPools;
use canary_core::record::Trigger;
use canary_core::startup::{Cause, Code, Steering};

use super::{Action, AtTheGates, Context, Prepared, Run};
use crate::cluster::{Begin, Query, read, sources};
use crate::follow::PoolWatch;
use crate::open::Browser;
use crate::probe::ProbeError;
use crate::probe::cleanup::{self, QueueSweep};
use crate::probe::describe::describe;
use crate::probe::lease::{self, Attempt};
use crate::probe::manifest::SpaceDraft;
use crate::probe::own_queue::Owner;
use crate::probe::preflight::{Clearance, NextStart, Preflight, WhichStart};

impl<'a> Run<'a> {
    /// Sweeps, takes the Lease and asks the gates.
    pub async fn prepare(&mut self) -> Result<Prepared<'a>, ProbeError> {
        let stop = self.context.stop;
        if self.probe.open && self.action == Action::Probe {
            self.browser = Some(Browser::new(self.context.config.open_ca.as_deref())?);
        }
        let Some(mut located) = stop.run_until_cancelled(Box::pin(self.sweep_and_locate())).await.transpose()? else {
            return Ok(Prepared::Interrupted);
        };
        let had_to_wait = match self.lease_request().take(self.context.lease_wait(), || stop.is_cancelled()).await? {
            Attempt::Busy(cause) => return Ok(not_our_turn(GateAnswer::Held(cause))),
            Attempt::Forbidden(error) => {
                return Ok(not_our_turn(GateAnswer::Unchecked(Code::ProbeRunning, error.into())));
            }
            Attempt::Taken(lease) => self.lease.insert(*lease).had_to_wait,
        };
        let asking = async {
            let queue = Box::pin(cleanup::sweep_queue(self.context.api, self.context.config)).await?;
            if had_to_wait || self.swept.is_some_and(|swept| swept.remaining > 0) {
                located = Box::pin(self.sweep_and_locate()).await?;
            }
            let queue_taken = match queue {
                QueueSweep::Gone => None,
                QueueSweep::InUse(cause) => Some(cause),
                QueueSweep::Stuck(error) => {
                    self.swept.get_or_insert_default().count_queue();
                    let message = "The queue of an earlier run could not be removed, and a probe needs it.";
                    Some(Cause::new(Code::TooManyLeftovers, message, error.to_string()))
                }
            };
            Ok(Prepared::AtTheGates(Box::new(Box::pin(self.ask_in_our_turn(located, queue_taken)).await?)))
        };
        stop.run_until_cancelled(asking).await.unwrap_or(Ok(Prepared::Interrupted))
    }

    /// `queue_taken` says why no queue of our own can be made now.
    pub(super) async fn ask_in_our_turn(
        &self,
        located: (SpaceDraft, WarmPools),
        queue_taken: Option<Cause>,
    ) -> Result<AtTheGates<'a>, ProbeError> {
        let lease = self.lease.as_ref().ok_or(ProbeError::Bug)?;
        let leftovers = self.swept.map_or(0, |swept| swept.remaining);
        Box::pin(self.ask_gates(located, &lease.earlier, leftovers, queue_taken)).await
    }

    /// If the gates are open, makes the queue that the Spaces need, and gives what to send.
    pub async fn open_way(&mut self, clearance: &mut Clearance) -> Result<Option<SpaceDraft>, ProbeError> {
        let Context { api, config, stop, .. } = self.context;
        if let Some(queue) = clearance.own_queue.as_ref().filter(|_| clearance.gates.are_open()) {
            let lease_namespace = &config.safety.lease_namespace;
            self.may_have_queue = true;
            // A signal does not cut the writes short: one on its way could be stored after the cleanup has looked.
            let mut obstacle =
                queue.make(api, &Owner { run: &self.id, lease_namespace, expires_at: self.expires_at() }).await?;
            if obstacle.is_none() {
                obstacle = stop.run_until_cancelled(queue.wait_until_active(api)).await.transpose()?.flatten();
            }
            clearance.stop_at(obstacle);
        }
        Ok(clearance.steered.take().filter(|_| clearance.gates.are_open()))
    }

    /// What the gates would say now. It sweeps nothing and takes no Lease.
    pub async fn look(&self) -> Result<AtTheGates<'a>, ProbeError> {
        let Context { api, config, .. } = self.context;
        let located = self.locate().await?;
        let (leftovers, (answer, ledger)) = futures::try_join!(
            cleanup::count_unswept(api, self.namespace()),
            lease::peek(api, &config.safety.lease_namespace)
        )?;
        let mut asked = Box::pin(self.ask_gates(located, &ledger.unwrap_or_default(), leftovers, None)).await?;
        asked.clearance.gates.add(answer);
        Ok(asked)
    }

    async fn sweep_and_locate(&mut self) -> Result<(SpaceDraft, WarmPools), ProbeError> {
        let Context { api, config, .. } = self.context;
        let sweeping = cleanup::sweep(api, config, self.namespace());
        let (swept, located) = futures::join!(sweeping, self.locate());
        self.swept = Some(swept?);
        located
    }

    /// The Space that is asked for, and the warm pools.
    async fn locate(&self) -> Result<(SpaceDraft, WarmPools), ProbeError> {
        let Context { api, config, .. } = self.context;
        let (draft, pools) = futures::join!(describe(api, &self.probe.space), read::warm_pools(api, &config.warm_pool));
        Ok((draft?, pools?))
    }

    fn lease_request(&self) -> lease::LeaseRequest<'a> {
        let work = match self.action {
            Action::Probe => self.names.concat(),
            Action::Drill { .. } => labels::drill_work(&self.id),
        };
        lease::LeaseRequest {
            api: self.context.api,
            namespace: &self.context.config.safety.lease_namespace,
            holder: lease::identity(&work),
            will_disturb: self.action != Action::Probe || self.probe.steering != Steering::Coexist,
        }
    }

    async fn ask_gates(
        &self,
        (draft, pools): (SpaceDraft, WarmPools),
        ledger: &Ledger,
        leftovers: usize,
        queue_taken: Option<Cause>,
    ) -> Result<AtTheGates<'a>, ProbeError> {
        let Context { api, config, trigger, stop } = self.context;
        let ours = Query::namespace(self.namespace()).labels(labels::run_selector(&self.id));
        let begin = if self.which_start() == WhichStart::Resume { Begin::List } else { Begin::Empty };
        let own = sources::spaces(self.namespace(), ours.clone(), ours, begin);
        let (preflight, observer) = Preflight::open(api, config, draft, self.names.len(), pools, own).await?;
        let leftovers = match queue_taken.filter(|_| preflight.queueing().route() == Ok(QueueRoute::OwnQueue)) {
            Some(cause) => GateAnswer::Held(cause),
            None => leftovers::too_many_leftovers(self.namespace(), leftovers, config.safety.max_leftovers),
        };
        let clearance = match self.action {
            Action::Probe => {
                let zone = self.zone(&preflight, &observer.snapshot, ledger).await?;
                let (probe, is_scheduled) = (self.probe, trigger == Trigger::Scheduled);
                let question = NextStart {
                    probe,
                    which_start: self.which_start(),
                    zone: zone.as_deref(),
                    ledger,
                    is_scheduled,
                    leftovers,
                };
                Box::pin(preflight.clear_probe(&question, &observer)).await?
            }
            Action::Drill { spaces, .. } => {
                Box::pin(preflight.clear_drill(spaces, &observer.snapshot, leftovers)).await?
            }
        };
        let watch = PoolWatch::new(observer, &preflight.draft.pod.flavored_space(), stop);
        Ok(AtTheGates { preflight, clearance, watch })
    }
}

fn not_our_turn<'a>(answer: GateAnswer) -> Prepared<'a> {
    let mut gates = Gates::default();
    gates.add(answer);
    Prepared::NotOurTurn(gates)
}
