//! `heartbeat`: the sign of life of a canary that runs as CronJobs.

use std::time::Duration;

use clap::builder::BoolishValueParser;
use jiff::Timestamp;

use crate::cli::exit::{Exit, Failure};
use crate::cluster::Api;
use crate::config::{self, Connection, Flags, PublishFlags, values};
use crate::probe::cleanup;
use crate::serve::slots;
use crate::store::Sink;

/// Delete expired probes, resend queued metrics, and publish a heartbeat; the chart runs this
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  spaces-canary heartbeat --config canary.toml --every 5m")]
pub struct Args {
    /// How often this command is run. It publishes which probes were due in that time
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = values::duration)]
    every: Duration,
    /// Publish to CloudWatch; needs --cluster
    #[arg(long, env = "SPACES_CANARY_PUBLISH", value_parser = BoolishValueParser::new())]
    publish: bool,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let publish = PublishFlags { publish: args.publish, ..PublishFlags::default() };
    let config = config::load(Flags { publish, ..connection.into() })?;
    let api = Api::connect(&config.connection).await?;
    let sink = Sink::open(&config, &api).await?;
    if config.cloudwatch.is_some() {
        let due = slots::due(&config, slots::last_period(args.every, Timestamp::now()));
        slots::save(&sink, &slots::claim(&api, &config, due).await).await;
    }
    let beat = async {
        let swept = cleanup::sweep_all(&api, &config).await;
        (sink.send_heartbeat(swept.as_ref().ok().map(|swept| swept.leftovers), &config).await, swept)
    };
    let ((sent, swept), flushed) = futures::join!(beat, sink.flush());
    flushed.and(sent)?;
    swept?;
    Ok(Exit::Fine)
}
