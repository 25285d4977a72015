//! `doctor`: check the canary's access and the warm pool's set-up.

use std::path::PathBuf;

use canary_core::doctor::{Diagnosis, Severity};
use canary_core::survey::Survey;
use canary_core::survey::teams::model_probe;

use crate::cli::exit::{Exit, Failure};
use crate::cluster::Api;
use crate::config::{self, Config, Connection, Flags, ProbeFlags, PublishFlags, SpaceFlags};
use crate::metrics::cloudwatch;
use crate::probe::choose;
use crate::render;
use crate::survey::{self, catalogue};

/// Find what will make Spaces slow, and how many more can start now; changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary doctor -n hyperpod-ns-team-a --template jupyter-cpu
  spaces-canary doctor --config canary.toml --path preempt
  spaces-canary doctor -A --config canary.toml --fail-on warning
  spaces-canary doctor --json | jq '.checks[] | select(.status != \"ok\")'")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Check every team too, and warn of one that no probe watches
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Exit 1 on a finding of this status, or a worse one
    #[arg(long, default_value = "error", ignore_case = true, value_name = "STATUS")]
    fail_on: FailOnFinding,
    /// A plan for the warm pool; may be repeated [default: the config's]
    #[arg(long, value_name = "FILE")]
    plan: Vec<PathBuf>,
    /// Also check that metrics could be published to CloudWatch
    #[arg(long, env = "SPACES_CANARY_PUBLISH", value_parser = clap::builder::BoolishValueParser::new())]
    publish: bool,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    probes: ProbeFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOnFinding {
    Warning,
    Error,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let publish = PublishFlags { publish: args.publish, ..PublishFlags::default() };
    let template = args.space.template.clone();
    let mut config = config::load(Flags { connection, space: args.space, probes: args.probes, publish })?;
    if !args.plan.is_empty() {
        config::replace_plans(&mut config.pool, &args.plan)?;
    }
    let api = Api::connect(&config.connection).await?;
    let teams = match args.all_namespaces {
        true => Some((model_probe(&config, template)?, catalogue(&api).await?)),
        false => None,
    };
    let are_replaced = matches!(&teams, Some((_, Ok(found))) if found.replaces_probes(&config));
    // Nothing is chosen for a scheduled probe, so it would meet the error that a choice hides.
    if !are_replaced && config.probes.iter().all(|probe| probe.schedule.is_none()) {
        Box::pin(choose::settle(&api, &mut config)).await;
    }
    let coverage =
        teams.map(|(model, found)| found.map(|found| found.cover(&mut config, &model, api.default_namespace())));
    let survey = Box::pin(survey::read(&api, &config, publishing_region(&config))).await?;
    let diagnosis = Diagnosis::of(&Survey { coverage, ..survey });
    render::print(&match args.json {
        true => serde_json::to_string(&diagnosis).map_err(Failure::unable)?,
        false => render::doctor::text(&diagnosis),
    });
    let failing = match args.fail_on {
        FailOnFinding::Warning => Severity::Warning,
        FailOnFinding::Error => Severity::Error,
    };
    Ok(if diagnosis.status >= failing { Exit::Unhealthy } else { Exit::Fine })
}

/// `None` when publishing is off.
async fn publishing_region(config: &Config) -> Option<Result<String, String>> {
    let settings = config.cloudwatch.as_ref()?;
    if config.cluster.is_none() {
        return Some(Err("the cluster has no name".into()));
    }
    Some(cloudwatch::check(settings).await.map(|region| region.to_string()).map_err(|error| error.to_string()))
}
