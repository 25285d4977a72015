//! What a run's probes amount to: an exit code, and a pod's last words.

use canary_core::startup::{Code, Verdict};

use crate::cli::exit::{Exit, HasExitCode};
use crate::probe::ProbeOutcome;
use crate::render::start;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum FailOn {
    Degraded,
    Failed,
    Never,
}

pub fn exit_code(outcomes: &[ProbeOutcome], fail_on: FailOn) -> Exit {
    let results =
        || outcomes.iter().filter_map(|outcome| outcome.result.as_ref()).filter(|result| result.error.is_none());
    let by_verdict = results().map(|result| match result.verdict {
        _ if result.has_cause(Code::EvictedUser) && fail_on != FailOn::Never => Exit::Unhealthy,
        Verdict::Inconclusive => Exit::Unable,
        Verdict::Failed if fail_on != FailOn::Never => Exit::Unhealthy,
        Verdict::Degraded if fail_on == FailOn::Degraded => Exit::Unhealthy,
        _ if results().all(|result| result.verdict == Verdict::Skipped) => Exit::AllSkipped,
        _ => Exit::Fine,
    });
    outcomes
        .iter()
        .flat_map(|outcome| &outcome.failures)
        .map(|failure| failure.exit())
        .chain(by_verdict)
        .max()
        .unwrap_or(Exit::Fine)
}

/// The kubelet keeps 4,096 bytes, so only the decisive cause goes in.
pub fn termination_message(outcomes: &[ProbeOutcome]) -> String {
    let results =
        outcomes.iter().filter_map(|outcome| outcome.result.as_ref()).filter(|result| result.error.is_none()).map(
            |result| {
                let cause = result
                    .causes
                    .first()
                    .map_or(String::new(), |cause| format!(". {}: {} {}", cause.code, cause.message, cause.fix));
                format!("probe {} {}{cause}", result.probe.as_deref().unwrap_or_default(), start::outcome(result))
            },
        );
    let failures = outcomes
        .iter()
        .flat_map(|outcome| &outcome.failures)
        .map(|failure| canary_core::text::clean(&failure.to_string()));
    results.chain(failures).collect::<Vec<_>>().join("\n")
}
