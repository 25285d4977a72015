//! `pool`: keep the warm pool to a plan.

use std::path::PathBuf;

use canary_core::pool::plan::{Plan, PoolName};
use canary_core::pool::resize::Applier;
use tokio_util::sync::CancellationToken;

use super::confirm::confirm;
use super::signals;
use crate::cli::exit::{Exit, Failure, HasExitCode};
use crate::cluster::Api;
use crate::config::{self, Config, Connection, Flags, JournalFlags, values};
use crate::render::{self, pool};
use crate::resize::{Goal, Resize, ResizeError, Resizer, Status};
use crate::store::Sink;

/// Keep the warm pool to a plan of hours and sizes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary pool show --plan plan.toml
  spaces-canary pool apply --plan plan.toml --dry-run
  spaces-canary pool release")]
pub struct Args {
    #[command(subcommand)]
    command: PoolCommand,
    /// Print one JSON object for each pool
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum PoolCommand {
    /// Say what is there, and draw what the plan wants in the coming two weeks
    Show(PlanFlags),
    /// Set the pool to what the plan says for now
    Apply(Apply),
    /// Give the pool the settings that it would have with no plan
    Release(Release),
}

#[derive(clap::Args)]
struct PlanFlags {
    /// The plan [default: those of the config's [pool] table]
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// The most placeholders that --plan may ask for [default: the config's, or 20]
    #[arg(long, value_name = "N", requires = "plan")]
    max_placeholders: Option<u16>,
}

#[derive(clap::Args)]
struct Apply {
    #[command(flatten)]
    plans: PlanFlags,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Print the patches, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    publish: JournalFlags,
}

#[derive(clap::Args)]
struct Release {
    /// Only this pool; may be repeated [default: every pool]
    #[arg(long, value_name = "NS/DEPLOYMENT")]
    pool: Vec<PoolName>,
    /// Print the patches, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Release only the pools that the chart in this namespace has resized
    #[arg(long, value_name = "NS", value_parser = values::name)]
    applied_by: Option<String>,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    match args.command {
        PoolCommand::Show(plans) => Box::pin(show(plans.load(connection.into())?, args.json)).await,
        PoolCommand::Apply(flags) => Box::pin(apply(flags, connection, args.json)).await,
        PoolCommand::Release(flags) => Box::pin(release(flags, connection, args.json)).await,
    }
}

impl PlanFlags {
    /// The config, with at least one plan.
    fn load(&self, flags: Flags) -> Result<Config, Failure> {
        let mut config = config::load(flags)?;
        if let Some(file) = &self.plan {
            config.pool.max_placeholders = self.max_placeholders.map_or(config.pool.max_placeholders, usize::from);
            config::replace_plans(&mut config.pool, std::slice::from_ref(file))?;
        }
        if config.pool.plans.is_empty() {
            config.pool.refuse_bad_plans()?;
            return Err(Failure::bad_input(
                "there is no plan: give --plan FILE, or `plans` under [pool] in the config",
            ));
        }
        Ok(config)
    }
}

async fn show(config: Config, json: bool) -> Result<Exit, Failure> {
    let api = Api::connect(&config.connection).await?;
    let mut exit = Exit::Fine;
    for plan in &config.pool.plans {
        match (Resizer { api: &api, config: &config }).status(plan).await {
            Ok(status) if json => render::print(&pool::status_json(&status)),
            Ok(status) => render::print(&pool::status(&status, plan)),
            Err(error) => exit = exit.max(complain(&error)),
        }
    }
    config.pool.refuse_bad_plans()?;
    Ok(exit)
}

async fn apply(flags: Apply, connection: Connection, json: bool) -> Result<Exit, Failure> {
    let config = flags.plans.load(Flags { publish: flags.publish.into(), ..connection.into() })?;
    let api = Api::connect(&config.connection).await?;
    let resizer = Resizer { api: &api, config: &config };
    let goals: Vec<Goal> = config.pool.plans.iter().map(Goal::Apply).collect();
    if !flags.yes || flags.dry_run {
        warn_of_misfits(resizer).await;
    }
    if !flags.yes && !flags.dry_run && !is_agreed(resizer, &goals).await? {
        tracing::info!("nothing was changed");
        return Ok(Exit::AllSkipped);
    }
    let exit = PoolRun::new(resizer, flags.dry_run, json)?.reach_each(&goals, pool::applied).await;
    if !flags.dry_run {
        // Afterwards, so that trouble with the journal or with AWS never keeps a pool from its size.
        Box::pin(record_readings(resizer, &config.pool.plans)).await?;
    }
    // Last, so that the other pools get their sizes.
    config.pool.refuse_bad_plans()?;
    Ok(exit)
}

/// For whoever is about to decide. A pool that cannot be read is reported when its plan is applied.
async fn warn_of_misfits(resizer: Resizer<'_>) {
    for plan in &resizer.config.pool.plans {
        if let Ok(Status { pool, warning: Some(warning), .. }) = resizer.status(plan).await {
            tracing::warn!("{pool}: {warning}");
        }
    }
}

/// It asks only if there is something to write.
async fn is_agreed(resizer: Resizer<'_>, goals: &[Goal<'_>]) -> Result<bool, Failure> {
    let mut has_writes = false;
    for goal in goals {
        let resize = resizer.prepare(*goal).await?;
        if !resize.writes.is_empty() {
            pool::patches(&resize).lines().for_each(|line| tracing::info!("{line}"));
            has_writes = true;
        }
    }
    Ok(!has_writes || confirm("Apply the plan?", "nothing was changed").await?)
}

async fn record_readings(resizer: Resizer<'_>, plans: &[Plan]) -> Result<(), Failure> {
    let sink = Sink::open(resizer.config, resizer.api).await?;
    let mut outcome = Ok(());
    for plan in plans {
        outcome = outcome.and(sink.record_pool(&resizer.reading(plan).await).await);
    }
    Ok(outcome?)
}

async fn release(flags: Release, connection: Connection, json: bool) -> Result<Exit, Failure> {
    let config = config::load(connection.into())?;
    let api = Api::connect(&config.connection).await?;
    let resizer = Resizer { api: &api, config: &config };
    let pools = if flags.pool.is_empty() { resizer.every_pool().await? } else { flags.pool };
    if pools.is_empty() {
        tracing::info!("no Deployment makes placeholders. For a pool that has been deleted, give --pool");
    }
    let only_of = flags.applied_by.map(Applier::Install);
    let goals: Vec<Goal> = pools.iter().map(|pool| Goal::Release { pool, only_of: only_of.as_ref() }).collect();
    Ok(PoolRun::new(resizer, flags.dry_run, json)?.reach_each(&goals, pool::released).await)
}

struct PoolRun<'a> {
    resizer: Resizer<'a>,
    dry_run: bool,
    json: bool,
    stop: CancellationToken,
}

impl<'a> PoolRun<'a> {
    fn new(resizer: Resizer<'a>, dry_run: bool, json: bool) -> Result<Self, Failure> {
        Ok(Self { resizer, dry_run, json, stop: signals::on_signal(signals::Work::Reading)? })
    }

    /// One pool's trouble holds up no other.
    async fn reach_each(&self, goals: &[Goal<'_>], in_words: fn(&Resize) -> String) -> Exit {
        let mut exit = Exit::Fine;
        for &goal in goals {
            let outcome = if self.dry_run {
                self.resizer.prepare(goal).await
            } else {
                self.resizer.reach(goal, &self.stop).await
            };
            match outcome {
                Ok(resize) if self.json => render::print(&pool::resize_json(&resize, self.dry_run)),
                Ok(resize) if self.dry_run && !resize.writes.is_empty() => render::print(&pool::patches(&resize)),
                Ok(resize) => render::print(&in_words(&resize)),
                Err(error) => exit = exit.max(complain(&error)),
            }
        }
        exit
    }
}

fn complain(error: &ResizeError) -> Exit {
    tracing::error!("{error}");
    error.exit()
}
