//! The measured times of the journal's starts.

use canary_core::sizing::Dimensions;
use canary_core::sizing::measured::MeasuredTimes;

use crate::config::Config;
use crate::store::journal::{JournalReadError, JournalReader};

/// Of this cluster and this kind of node. A journal that cannot be read leaves the times assumed, which is said.
pub fn measured(config: &Config, instance_type: Option<&str>, has_accelerators: bool) -> MeasuredTimes {
    let mut measured = MeasuredTimes::default();
    if !config.state.journal.exists() {
        return measured;
    }
    let read = JournalReader::default().read_file(&config.state.journal, |result| {
        let is_other =
            |theirs: Option<&str>, ours: Option<&str>| theirs.zip(ours).is_some_and(|(theirs, ours)| theirs != ours);
        let theirs = result.node.as_ref().and_then(|node| node.instance_type.as_deref());
        let asked_for_one = result.requests.as_ref().map(|requests| Dimensions::of_pod(requests).accelerators() > 0);
        let is_alike = !is_other(theirs, instance_type) && asked_for_one.is_none_or(|asked| asked == has_accelerators);
        if is_alike && !is_other(result.cluster.as_deref(), config.cluster.as_deref()) {
            measured.add(&result);
        }
        Ok::<(), JournalReadError>(())
    });
    if let Err(error) = read {
        tracing::warn!("{error}");
    }
    measured
}
