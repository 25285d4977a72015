//! `run`: probe now.

use std::path::PathBuf;
use std::time::Duration;

use canary_core::record::{StartResult, Trigger};
use canary_core::startup::Code;
use canary_core::text;
use clap::builder::BoolishValueParser;

use super::signals;
use crate::cli::exit::{Exit, Failure};
use crate::cli::outcome::{FailOn, exit_code, termination_message};
use crate::cluster::Api;
use crate::config::{self, Config, Connection, Flags, ProbeFlags, PublishFlags, SpaceFlags, values};
use crate::probe::dry_run::{DryRun, dry_run, wait_for_pool};
use crate::probe::run::Context;
use crate::probe::{Activity, ProbeOutcome, Prober, choose};
use crate::render::progress::Progress;
use crate::render::{self, start};
use crate::store::Sink;
use crate::store::output::{Content, Output, Outputs};

/// Probe now, from a laptop or a CronJob
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary run -n hyperpod-ns-team-a --template jupyter-cpu
  spaces-canary run -n hyperpod-ns-team-a --template jupyter-cpu --path preempt --dry-run
  spaces-canary run -n hyperpod-ns-team-a --template jupyter-cpu --resume --zone each --count 3
  spaces-canary run --config canary.toml --probe coexist --count 10 --json
  spaces-canary run --count 10 --wait 5m --image registry.example/jupyter:next --journal after.jsonl")]
pub struct Args {
    /// Run each probe this many times, one after another, and print percentiles
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1_000))]
    count: u16,
    /// Print the manifest, once the server has validated it, and create nothing
    #[arg(long)]
    dry_run: bool,
    /// How long each probe waits for another to end [default: 5m if scheduled, otherwise not at all]
    #[arg(long, env = "SPACES_CANARY_WAIT", value_name = "DURATION", value_parser = values::wait)]
    wait: Option<Duration>,
    /// Print one JSON result a line
    #[arg(long)]
    json: bool,
    /// Write everything seen during the start to FILE, for `explain --from`
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Count the probes in the SLO and send the heartbeat, as a CronJob does
    #[arg(long, help_heading = "In a CronJob", env = "SPACES_CANARY_SCHEDULED", value_parser = BoolishValueParser::new())]
    scheduled: bool,
    /// Exit with code 1 on this verdict or a worse one
    #[arg(long, env = "SPACES_CANARY_FAIL_ON", default_value = "failed", ignore_case = true, value_name = "VERDICT")]
    fail_on: FailOn,
    /// Exit 0 instead of 4 when every probe was skipped, so that a Job does not fail
    #[arg(long, help_heading = "In a CronJob")]
    skipped_ok: bool,
    /// Write what went wrong to FILE, for a pod's termination message
    #[arg(long, value_name = "FILE", help_heading = "In a CronJob")]
    termination_log: Option<PathBuf>,
    #[command(flatten)]
    probes: ProbeFlags,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    publish: PublishFlags,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let (space, probes, publish) = (args.space.clone(), args.probes.clone(), args.publish.clone());
    let config = config::load(Flags { connection: connection.clone(), space, probes, publish });
    // A config that cannot be loaded has its termination message too.
    let mut outputs = config.as_ref().map(Outputs::of).unwrap_or_default();
    outputs.spare(&connection.config);
    outputs.spare_journals(&args.publish.journal);
    let termination_log = outputs.claim(Content::TerminationMessage, args.termination_log.as_ref())?;
    let trace = outputs.claim(Content::Trace, args.trace.as_ref())?;

    let outcomes = async { probe(&args, config?, trace).await }.await;
    if let Some(log) = termination_log {
        let message = outcomes.as_ref().map_or_else(ToString::to_string, |(outcomes, _)| termination_message(outcomes));
        let _ = log.write(&message).inspect_err(|error| tracing::warn!("{error}"));
    }
    outcomes.map(|(_, exit)| if exit == Exit::AllSkipped && args.skipped_ok { Exit::Fine } else { exit })
}

async fn probe(args: &Args, mut config: Config, trace: Option<Output>) -> Result<(Vec<ProbeOutcome>, Exit), Failure> {
    config.safety.lease_wait = args.wait.or(config.safety.lease_wait);
    if let Some(trace) = &trace {
        check_is_one_start(args, &config)?;
        trace.check()?;
    }
    let api = Api::connect(&config.connection).await?;
    let stop = signals::on_signal(signals::Work::Probing)?;
    let sink = if args.dry_run { None } else { Some(Sink::open(&config, &api).await?) };
    // A guess that nobody sees could hide an outage from the SLO.
    if !args.scheduled {
        choose::settle(&api, &mut config).await;
    }
    let trigger = if args.scheduled { Trigger::Scheduled } else { Trigger::Manual };
    let context = Context { api: &api, config: &config, trigger, stop: &stop };
    let Some(sink) = sink else {
        let exit = stop.run_until_cancelled(print_dry_runs(context, args.json)).await.unwrap_or(Ok(Exit::Unable))?;
        return Ok((Vec::new(), exit));
    };

    // Emptied now, so that a skipped probe does not leave the last one's trace there.
    trace.iter().try_for_each(Output::empty)?;
    let sink = sink.tracing_to(trace);
    let prober = Prober::new(context, &sink);
    let mut outcomes = Vec::new();
    'rounds: for round in 0..args.count {
        for probe in &config.probes {
            if round > 0 {
                let mut progress = Progress::default();
                let waiting = |gate: Code| progress.show("waiting for the pool".into(), &gate.to_string());
                wait_for_pool(context, probe, waiting).await;
            }
            if stop.is_cancelled() {
                break 'rounds;
            }
            let mut progress = Progress::default();
            let show = move |activity: Activity| progress.show_probe(activity);
            let outcome = prober.probe(probe, show, |result| start::print(result, args.json)).await;
            let cannot_begin = outcome.result.is_none();
            outcomes.push(outcome);
            if cannot_begin && (config.probes.len() == 1 || round > 0) {
                break 'rounds;
            }
        }
    }
    let results: Vec<&StartResult> = outcomes.iter().filter_map(|outcome| outcome.result.as_ref()).collect();
    match (args.count > 1 && !results.is_empty(), args.json) {
        (true, false) => render::print(&start::percentiles(results)),
        (true, true) => anstream::adapter::strip_str(&start::percentiles(results))
            .to_string()
            .lines()
            .for_each(|line| tracing::info!("{line}")),
        (false, _) => {}
    }
    let exit = if outcomes.is_empty() { Exit::Unable } else { exit_code(&outcomes, args.fail_on) };
    Ok((outcomes, exit))
}

fn check_is_one_start(args: &Args, config: &Config) -> Result<(), Failure> {
    let fix = match config.probes.as_slice() {
        [_] if args.count == 1 => return Ok(()),
        [_] => "leave out --count".into(),
        several => format!("give --probe one of {}", text::listed(several.iter().map(|probe| &probe.name))),
    };
    Err(Failure::bad_input(format!("a trace holds one start: {fix}, or use --keep-traces DIR")))
}

async fn print_dry_runs(context: Context<'_>, as_json: bool) -> Result<Exit, Failure> {
    let mut exits = Vec::new();
    for probe in &context.config.probes {
        match dry_run(context, probe).await? {
            DryRun::Held => {}
            DryRun::Rejected(message) => {
                tracing::error!("the server would reject probe {}: {message}", probe.name);
                exits.push(Exit::Unhealthy);
            }
            DryRun::Accepted(manifest) => {
                let yaml = serde_saphyr::to_string(&manifest).map_err(Failure::unable)?;
                render::print(&if as_json { manifest.to_string() } else { format!("---\n{}", yaml.trim_end()) });
                exits.push(Exit::Fine);
            }
        }
    }
    Ok(exits.into_iter().max().unwrap_or(Exit::AllSkipped))
}
