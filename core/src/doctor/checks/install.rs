//! Whether the canary that the chart installed runs.

use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::install::InstallState;
use crate::seen::{Seen, Unread};
use crate::survey::Survey;

pub fn install(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let capacity = survey.nodes.as_deref().ok().map(|nodes| (nodes, survey.node_pools.as_deref().unwrap_or_default()));
    let states = survey.install.as_ref()?.states(capacity, survey.now);
    if states.is_empty() {
        out.ok("The chart is not installed.");
    }
    for (kind, meta, state) in states {
        let name = format!("{kind} {}/{}", meta.namespace, meta.name);
        match state {
            InstallState::Running => out.ok(format!("The canary runs in {}.", meta.namespace)),
            InstallState::Starting => out.unknown(&Unread(format!("{name} is new, and has not run yet"))),
            InstallState::Down { why, fix } => {
                out.error(format!("The canary's {name} does not run. {why}"))
                    .advise(fix)
                    .run(FixCommand::kubectl("describe pods").within(&meta.namespace));
            }
        }
    }
    Ok(())
}
