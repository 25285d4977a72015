//! Whether the flavor that Kueue gives a Space lets it use the warm pool.

use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::pool::space_pod::SpacePod;
use crate::seen::Seen;
use crate::startup::Cause;
use crate::survey::{ProbedSpace, Survey};

pub fn flavor(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let now = subject.pod()?;
    if !survey.kueue.has_kueue || now.queue.is_none() {
        out.ok("A Space that goes through no queue gets no flavor.");
        return Ok(());
    }
    // The first flavor may be full today, and send Spaces astray again tomorrow.
    let (team, mut when_idle) = (survey.queueing(subject)?.team()?, now.clone());
    when_idle.set_flavor_choices(team.flavor_choices_when_idle());
    for (pod, when) in [(now, ""), (&when_idle, "Whenever it has quota: ")] {
        if misses_pool_by_flavor(survey, pod)? {
            let cause = Cause::flavor_misses_pool(&pod.flavor_names, &pod.flavor.node_labels);
            out.error(format!("{when}{} So {} waits for a new node.", cause.message, subject.title()))
                .advise(cause.fix)
                .run(FixCommand::kubectl("describe clusterqueue").arg(&team.queue.metadata.name));
            return Ok(());
        }
    }
    out.ok(format!(
        "No flavor of ClusterQueue {} keeps {} from the warm pool.",
        team.queue.metadata.name,
        subject.title()
    ));
    Ok(())
}

/// Whether a warm pool would serve the pod but for its flavor.
pub fn misses_pool_by_flavor(survey: &Survey, pod: &SpacePod) -> Seen<bool> {
    let mut unflavored = pod.clone();
    unflavored.set_flavor_choices(Vec::new());
    Ok(survey.pools_warming(pod)?.is_empty() && !survey.pools_warming(&unflavored)?.is_empty())
}
