//! Saves and publishes users' results. That waits on disks and networks, so it is kept apart from the watching.

use std::sync::Arc;

use canary_core::pool::plan::Plan;
use canary_core::record::{ResultLabel, StartResult};
use tokio::sync::mpsc;

use super::notes::Unsaved;
use crate::follow::Followed;
use crate::metrics::samples::OutboxEntry;
use crate::store::{Sink, StoreError};

pub struct Ended {
    pub result: StartResult,
    /// A start that was rebuilt from stamps has none.
    pub trace: Option<(Arc<Followed>, ResultLabel)>,
}

/// Until the sender is gone. Returns how many failures there were that no later try made good.
pub async fn save_each(
    mut ended: mpsc::UnboundedReceiver<Ended>,
    unsaved: &Unsaved,
    plans: &[Plan],
    sink: &Sink,
    report: impl Fn(&StartResult),
    failed: impl Fn(),
) -> usize {
    let (mut batch, mut failures) = (Vec::new(), 0);
    while ended.recv_many(&mut batch, 100).await > 0 {
        let mut errors = Vec::new();
        for Ended { result, trace } in batch.drain(..) {
            // CloudWatch cannot take a sample back, so it hears of an unfinished start from the watcher that picks it up.
            if !result.is_unfinished() {
                let target_ms = result.target_ms.unwrap_or_default() as f64;
                let entry =
                    |cluster: &str| OutboxEntry::of_user(cluster, &result, target_ms).against_plan(&result, plans);
                sink.announce(&result, entry).await;
            }
            errors.extend(sink.keep(&result, trace).await);
            unsaved.borrow_mut().remove(&result.id);
            report(&result);
        }
        errors.extend(sink.flush().await.err());
        for error in &errors {
            tracing::error!("{error}");
            failed();
        }
        failures += errors.iter().filter(|error| !matches!(error, StoreError::Append(_))).count();
    }
    failures
}
