//! Whether each team has a probe.

use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::seen::Seen;
use crate::survey::Survey;
use crate::text::{count, listed};

pub fn teams(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let Some(coverage) = survey.coverage.as_ref().map(Seen::as_ref).transpose()? else {
        out.ok("Only the namespaces of these probes are checked. -A checks every team.");
        return Ok(());
    };
    for team in &coverage.unwatched {
        out.warning(format!("No probe watches {team}, so trouble with its queue or templates raises no alarm."));
    }
    if !coverage.unwatched.is_empty() {
        if !survey.config.has_probe_tables {
            out.advise("If a config holds your probes, give it with --config.");
        }
        out.advise("This prints a config with probes for every team:").run(FixCommand::canary("init"));
    }
    out.ok(match coverage.watched.as_slice() {
        [] => "No namespace has a queue or a Space, or is under Task Governance.".into(),
        teams => format!("Probes watch all of {}: {}.", count(teams.len(), "team"), listed(teams)),
    });
    Ok(())
}
