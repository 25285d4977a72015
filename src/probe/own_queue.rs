//! Makes the probe's own LocalQueue and ClusterQueue. With no cohort and no preemption, Kueue evicts nobody for them.

use std::time::Duration;

use canary_core::gates::queue::Queueing;
use canary_core::objects::{ClusterQueue, Kind, LocalQueue, OWN_QUEUE, QUEUE_LABEL, labels};
use canary_core::seen::Seen;
use canary_core::startup::{Cause, Code};
use canary_core::text::{quote, span};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::manifest::SpaceDraft;
use super::template;
use crate::cluster::{Api, ApiError, Optional};

/// Kueue takes under a second. One that takes this long would not admit a user's Space in time either.
pub const ACTIVE_WITHIN: Duration = Duration::from_secs(30);

pub struct OwnQueue {
    namespace: String,
    /// The ClusterQueue's.
    spec: Value,
    /// The admission checks of the team's queue, which ours does not have.
    pub checks_left_out: Vec<String>,
}

/// Whose the queue is, for a sweep.
pub struct Owner<'a> {
    pub run: &'a str,
    pub lease_namespace: &'a str,
    pub expires_at: Timestamp,
}

pub enum Obstacle {
    /// Ours alone: a user's Space would start.
    NotAllowed(Cause),
    /// Kueue does not work, so a user's Space would wait too.
    KueueDown(Cause),
}

impl OwnQueue {
    /// With quota for so many of these `spaces`, as far as the team has room for them.
    pub fn like(team: &Queueing, spaces: usize) -> Seen<Self> {
        Ok(Self {
            namespace: team.namespace.into(),
            spec: team.own_queue_spec(spaces)?,
            checks_left_out: team.team()?.queue.admission_checks(),
        })
    }

    /// Finds by dry runs whether this account can make it, use it for this Space and remove it again.
    pub async fn try_out(&self, api: &Api, space: &SpaceDraft) -> Result<Option<Obstacle>, ApiError> {
        let (queues, label) = futures::join!(self.try_queues(api), try_label(api, space));
        match queues {
            Ok(None) => Ok(label?.map(Obstacle::NotAllowed)),
            Ok(taken) => Ok(taken.map(Obstacle::NotAllowed)),
            Err(error) => self.obstacle(error).map(Some),
        }
    }

    /// Only the Lease's holder may, after its sweep.
    pub async fn make(&self, api: &Api, owner: &Owner<'_>) -> Result<Option<Obstacle>, ApiError> {
        let making = async {
            let made: ClusterQueue = api.apply("", OWN_QUEUE, &self.cluster_queue(owner)).await?;
            let mut local = self.local_queue(owner);
            // Kubernetes then removes it with the ClusterQueue, even where the account that sweeps may not.
            local["metadata"]["ownerReferences"] = json!([{
                "apiVersion": api.served_version::<ClusterQueue>().await?,
                "kind": ClusterQueue::KIND,
                "name": OWN_QUEUE,
                "uid": made.metadata.uid,
            }]);
            api.apply::<LocalQueue>(&self.namespace, OWN_QUEUE, &local).await
        };
        making.await.map_or_else(|error| self.obstacle(error).map(Some), |_| Ok(None))
    }

    /// So that the time which Kueue takes over a new queue is not on the probe's clock.
    pub async fn wait_until_active(&self, api: &Api) -> Result<Option<Obstacle>, ApiError> {
        let began = Instant::now();
        loop {
            sleep(Duration::from_millis(100) + began.elapsed() / 2).await;
            let conditions = api.get::<LocalQueue>(&self.namespace, OWN_QUEUE).await?.status.conditions;
            if conditions.holds("Active") {
                return Ok(None);
            }
            if began.elapsed() > ACTIVE_WITHIN {
                let words = conditions.failing("Active").map_or("it has no status".into(), |why| quote(&why.message));
                let waited = span(ACTIVE_WITHIN);
                return Ok(Some(kueue_down(format!("Kueue did not take up the probe's queue in {waited}: {words}"))));
            }
        }
    }

    async fn try_queues(&self, api: &Api) -> Result<Option<Cause>, ApiError> {
        let owner = Owner { run: "dry-run", lease_namespace: "dry-run", expires_at: Timestamp::UNIX_EPOCH };
        let (cluster, local) = (self.cluster_queue(&owner), self.local_queue(&owner));
        let (cluster, local) = futures::join!(
            try_one::<ClusterQueue>(api, "", &cluster),
            try_one::<LocalQueue>(api, &self.namespace, &local)
        );
        let found = [cluster?.map(|queue| queue.metadata), local?.map(|queue| queue.metadata)];
        if found.iter().flatten().any(|meta| labels::expiry(meta).is_none()) {
            let fix =
                format!("An administrator must rename that ClusterQueue, or that LocalQueue in {}.", self.namespace);
            return Ok(Some(not_allowed(format!("a queue that is not ours has its name, {OWN_QUEUE}."), fix)));
        }
        // Kubernetes removes the LocalQueue with it.
        let delete =
            json!({"verb": "delete", "group": "kueue.x-k8s.io", "resource": "clusterqueues", "name": OWN_QUEUE});
        let why = "this account could make one but not remove it.";
        Ok((!api.may(delete).await?).then(|| not_allowed(why.into(), self.what_to_grant())))
    }

    fn what_to_grant(&self) -> String {
        format!(
            "An administrator must let this account get, create, patch and delete the ClusterQueue named {OWN_QUEUE}, \
             and the LocalQueue of that name in {}. The Helm chart's account may.",
            self.namespace
        )
    }

    fn obstacle(&self, error: ApiError) -> Result<Obstacle, ApiError> {
        let Some(status) = error.status() else { return Err(error) };
        let words = quote(&status.message);
        // The names of Kueue's own webhooks end so.
        if status.message.contains("failed calling webhook") && status.message.contains("queue.kb.io") {
            return Ok(kueue_down(format!("Kueue's webhook does not answer: {words}")));
        }
        if !matches!(status.code, 400 | 403 | 422) {
            return Err(error);
        }
        let fix = if status.message.contains("\" cannot ") {
            self.what_to_grant()
        } else {
            format!("An administrator must have that policy allow a ClusterQueue and a LocalQueue named {OWN_QUEUE}.")
        };
        Ok(Obstacle::NotAllowed(not_allowed(format!("the server refuses it: {words}"), fix)))
    }

    fn cluster_queue(&self, owner: &Owner) -> Value {
        json!({"metadata": owner.metadata(), "spec": self.spec})
    }

    fn local_queue(&self, owner: &Owner) -> Value {
        json!({"metadata": owner.metadata(), "spec": {"clusterQueue": OWN_QUEUE}})
    }
}

impl Owner<'_> {
    fn metadata(&self) -> Value {
        let mut metadata = labels::marked(OWN_QUEUE, self.run, self.expires_at);
        metadata["labels"][labels::LEASE_NAMESPACE] = self.lease_namespace.into();
        metadata
    }
}

/// Returns the one of that name that is there now.
async fn try_one<K: Kind>(api: &Api, namespace: &str, manifest: &Value) -> Result<Option<K>, ApiError> {
    let (found, applied) =
        futures::join!(api.get::<K>(namespace, OWN_QUEUE), api.apply_dry::<K>(namespace, OWN_QUEUE, manifest));
    let found = found.if_present()?;
    // Somebody else's LocalQueue cannot even be applied over, and its being there is the better thing to say.
    match applied {
        Err(error) if found.is_none() || error.code() != Some(422) => Err(error),
        _ => Ok(found),
    }
}

/// A template's `labelRequirements` can refuse our queue's name, and a policy can put the team's back.
async fn try_label(api: &Api, space: &SpaceDraft) -> Result<Option<Cause>, ApiError> {
    let why = match template::trial(api, &space.clone().through_own_queue()).await {
        Ok(stored) if stored.metadata.label(QUEUE_LABEL) == Some(OWN_QUEUE) => return Ok(None),
        Ok(_) => "the server changes the Space's queue label".into(),
        Err(error) => match error.status().filter(|status| status.code < 500 || status.message.contains("webhook")) {
            None => return Err(error),
            // A user's Space is refused as well, which the probe's own create will show.
            Some(_) if template::trial(api, space).await.is_err() => return Ok(None),
            Some(status) => format!("the server refuses a Space that names it: {}", quote(&status.message)),
        },
    };
    let fix = format!(
        "An administrator must let the template, and any policy on Workspaces, allow the label {QUEUE_LABEL}={OWN_QUEUE}."
    );
    Ok(Some(not_allowed(why, fix)))
}

fn not_allowed(why: String, fix: String) -> Cause {
    let message = format!("The team's queue can preempt, so a probe needs a queue of its own, and {why}");
    Cause::new(Code::WouldEvict, message, fix)
}

fn kueue_down(message: String) -> Obstacle {
    let fix = "A user's Space would not be admitted either. Check that Kueue's controller is running.";
    Obstacle::KueueDown(Cause::new(Code::QueueRefused, message, fix))
}
