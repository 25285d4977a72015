//! `drill`: start many Spaces at once, as a workshop does.

use std::time::Duration;

use canary_core::record::Trigger;
use canary_core::startup::{Cause, Code, Steering, Verdict};

use super::confirm::confirm;
use super::signals;
use crate::cli::exit::{Exit, Failure, HasExitCode};
use crate::cluster::Api;
use crate::config::{self, Connection, Flags, ProbeFlags, PublishFlags, SpaceFlags, values};
use crate::drill::{Drill, DrillOutcome};
use crate::probe::choose;
use crate::probe::run::Context;
use crate::render::{self, drill};
use crate::store::Sink;

/// A forecast creates nothing, so it may be for more.
const MOST_STARTED: u16 = 100;

/// Start many Spaces at once, as a workshop does, and see whether the warm pool copes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary drill --spaces 30 -n hyperpod-ns-team-a --template jupyter-cpu
  spaces-canary drill --spaces 30 --config canary.toml --probe gpu --dry-run
  spaces-canary drill --spaces 30 --over 2m --config canary.toml --yes --json")]
pub struct Args {
    /// How many Spaces to start, up to 100. With --dry-run, up to 10,000
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    spaces: u16,
    /// Start the Space of this [[probe]] of the config [default: its first coexist probe]
    #[arg(long, value_name = "NAME", value_parser = values::dimension)]
    probe: Option<String>,
    /// Print the forecast, once the server has validated the Space, and create nothing
    #[arg(long)]
    dry_run: bool,
    /// Spread the requests evenly over this long
    #[arg(long, default_value = "0s", value_name = "DURATION", value_parser = values::wait)]
    over: Duration,
    /// How long each Space is followed
    #[arg(long, default_value = "20m", value_name = "DURATION", value_parser = values::duration)]
    deadline: Duration,
    /// How long the Spaces stay up afterwards while the warm pool refills
    #[arg(long, default_value = "15m", value_name = "DURATION", value_parser = values::wait)]
    refill_timeout: Duration,
    /// How long to wait for another probe to end [default: not at all]
    #[arg(long, value_name = "DURATION", value_parser = values::wait)]
    wait: Option<Duration>,
    /// Run even if the autoscaler would keep the nodes that the drill launches
    #[arg(long, env = "SPACES_CANARY_ALLOW_POOL_GROWTH", value_parser = clap::builder::BoolishValueParser::new())]
    allow_pool_growth: bool,
    /// Refuse the drill if any safety gate cannot be checked. Those that guard users always refuse it
    #[arg(long, env = "SPACES_CANARY_STRICT_GATES", value_parser = clap::builder::BoolishValueParser::new())]
    strict_gates: bool,
    /// Do not ask before starting
    #[arg(long, short)]
    yes: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    publish: PublishFlags,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    if args.spaces > MOST_STARTED && !args.dry_run {
        return Err(Failure::bad_input(format!(
            "a drill starts at most {MOST_STARTED} Spaces. Give fewer, or add --dry-run to forecast all {}",
            args.spaces
        )));
    }
    let probes = ProbeFlags {
        allow_pool_growth: args.allow_pool_growth,
        path: if args.probe.is_some() { Vec::new() } else { vec![Steering::Coexist] },
        probe: Vec::from_iter(args.probe),
        strict_gates: args.strict_gates,
        ..Default::default()
    };
    let mut config = config::load(Flags { connection, space: args.space, probes, publish: args.publish })?;
    config.safety.lease_wait = args.wait.or(config.safety.lease_wait);
    // A drill takes only the Space from its probe.
    for probe in &mut config.probes {
        (probe.steering, probe.cold_deadline) = (Steering::Coexist, args.deadline);
    }
    let api = Api::connect(&config.connection).await?;
    let sink = if args.dry_run { None } else { Some(Sink::open(&config, &api).await?) };
    choose::settle(&api, &mut config).await;
    let probe = config.probes.first().ok_or_else(|| Failure::bad_input("the settings describe no Space"))?;
    let stop = signals::on_signal(signals::Work::Probing)?;
    let spaces = usize::from(args.spaces);
    let context = Context { api: &api, config: &config, trigger: Trigger::Manual, stop: &stop };
    let drill = Drill { context, probe, spaces, over: args.over, refill_timeout: args.refill_timeout };

    let Some(forecast) = stop.run_until_cancelled(drill.forecast()).await.transpose()? else { return Ok(Exit::Unable) };
    match (args.dry_run, args.json) {
        (true, true) => render::print(&serde_json::json!(forecast.outlook(spaces)).to_string()),
        (true, false) => render::print(&drill::forecast(spaces, &forecast)),
        (false, _) => tracing::info!("{}", drill::forecast(spaces, &forecast)),
    }
    if !forecast.held_by.is_empty() {
        return Ok(refuse(&forecast.held_by));
    }
    let Some(sink) = sink else { return Ok(Exit::Fine) };
    if !args.yes
        && stop.run_until_cancelled(confirm("Start them?", "nothing was started")).await.transpose()? != Some(true)
    {
        tracing::info!("nothing was started");
        return Ok(Exit::AllSkipped);
    }

    let mut board = drill::Board::default();
    let (summary, failures) = match drill.run(&sink, move |activity| board.show(activity, spaces)).await? {
        DrillOutcome::Done(summary, failures) => (summary, failures),
        DrillOutcome::Refused(held_by) => return Ok(refuse(&held_by)),
        DrillOutcome::Interrupted => return Ok(Exit::Unable),
    };
    render::print(&if args.json { serde_json::json!(summary).to_string() } else { drill::summary(&summary) });
    drill::faults(&summary).iter().for_each(|fault| tracing::error!("{fault}"));
    failures.iter().for_each(|failure| tracing::error!("{failure}"));
    let by_verdict = summary.spaces.iter().map(|space| match space.verdict {
        _ if space.has_cause(Code::EvictedUser) => Exit::Unhealthy,
        Verdict::Failed => Exit::Unhealthy,
        Verdict::Inconclusive if space.latency_ms.is_none() => Exit::Unable,
        _ => Exit::Fine,
    });
    let cut_short = (summary.spaces.len() < spaces).then_some(Exit::Unable);
    Ok(failures.iter().map(HasExitCode::exit).chain(by_verdict).chain(cut_short).max().unwrap_or(Exit::Fine))
}

fn refuse(held_by: &[Cause]) -> Exit {
    held_by
        .iter()
        .for_each(|cause| tracing::error!("the drill is refused ({}): {} {}", cause.code, cause.message, cause.fix));
    Exit::AllSkipped
}
