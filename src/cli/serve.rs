//! `serve`: probe on schedules, with metrics and health over HTTP.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use canary_core::record::{StartResult, Trigger};
use jiff::tz::TimeZone;
use tokio::net::TcpListener;

use super::signals;
use crate::cli::exit::{Exit, Failure};
use crate::cluster::Api;
use crate::config::{self, Connection, Flags, Probe, ProbeFlags, PublishFlags, Schedule, SpaceFlags};
use crate::metrics::prometheus::Prometheus;
use crate::metrics::teams;
use crate::probe::run::Context;
use crate::render::start;
use crate::serve::http::{self, AppState, Health, HttpRoute};
use crate::serve::jobs::Jobs;
use crate::store::Sink;
use crate::watch::UserWatch;

/// For probes that no `[[probe]]` table describes.
const DEFAULT_SCHEDULE: &str = "*/10 * * * *";

const WATCH_RETRY: Duration = Duration::from_secs(30);

/// Probe on schedules, with metrics, health and a report over HTTP
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary serve --config canary.toml
  spaces-canary serve -n hyperpod-ns-team-a --template jupyter-cpu --listen 0.0.0.0:9464

Without a [[probe]] table it runs one coexist probe every ten minutes.")]
pub struct Args {
    /// Where to serve /, /metrics, /healthz and /readyz [default: 127.0.0.1:9464]
    #[arg(long, env = "SPACES_CANARY_LISTEN", value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// Serve these routes only to localhost, which includes `kubectl port-forward`
    #[arg(long, value_name = "ROUTE", value_delimiter = ',')]
    local_only: Vec<HttpRoute>,
    /// Print one JSON result a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    probes: ProbeFlags,
    #[command(flatten)]
    space: SpaceFlags,
    #[command(flatten)]
    publish: PublishFlags,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let mut config = config::load(Flags { connection, space: args.space, probes: args.probes, publish: args.publish })?;
    for probe in config.probes.iter_mut().filter(|probe| probe.schedule.is_none()) {
        match config.has_probe_tables {
            true => tracing::warn!("probe {} has no `schedule`, so it is not run", probe.name),
            false => probe.schedule = Schedule::parse(DEFAULT_SCHEDULE, TimeZone::UTC).ok(),
        }
    }
    let probes: Vec<&Probe> = config.probes.iter().filter(|probe| probe.schedule.is_some()).collect();
    if probes.is_empty() && config.watch.is_none() && config.pool.plans.is_empty() {
        config.pool.refuse_bad_plans()?;
        return Err(Failure::bad_input(
            "there is nothing to serve: give a [[probe]] a `schedule`, or add a [watch] table or a [pool] plan",
        ));
    }
    let address = args.listen.unwrap_or(config.listen);
    let listener = TcpListener::bind(address).await.map_err(|error| {
        Failure::bad_input(format!("cannot listen on {address}: {error}. Give --listen another address"))
    })?;
    let api = Api::connect(&config.connection).await?;
    let sink = Sink::open(&config, &api).await?;
    let mut users = match &config.watch {
        // Alone, a watch that is refused ends the service. It must not stop probes or plans.
        Some(scope) if probes.is_empty() && config.pool.plans.is_empty() => {
            Some(Ok(UserWatch::open(&api, &config, scope, Trigger::Scheduled).await?))
        }
        Some(scope) => Some(UserWatch::open(&api, &config, scope, Trigger::Scheduled).await),
        None => None,
    };
    let stop = signals::on_signal(signals::Work::Probing)?;
    let objectives: Vec<_> = probes.iter().map(|probe| (probe.name.as_str(), probe.objective)).collect();
    let mut prometheus = Prometheus::new(&objectives, config.report.min_coverage, users.is_some());
    if users.is_some() {
        prometheus = prometheus.with_teams(teams::recent(&config));
    }
    prometheus.record_launch(jiff::Timestamp::now());
    config.pool.bad_plans.iter().for_each(|bad| prometheus.record_bad_plan(&bad.file));
    let state = Arc::new(AppState {
        config: config.clone(),
        prometheus,
        health: Health::new(sink.is_behind().clone()),
        pages: Default::default(),
    });
    tracing::info!("listening on http://{}", listener.local_addr().unwrap_or(address));
    http::serve(listener, state.clone(), &args.local_only);

    let report = |result: &StartResult| start::print_brief(result, args.json);
    let context = Context { api: &api, config: &config, trigger: Trigger::Scheduled, stop: &stop };
    let probing = async {
        let outcome = Jobs::new(context, &sink, &state, &probes).run(report).await;
        // If the jobs could not start, the watching must end too.
        stop.cancel();
        outcome.map_err(Failure::unable)
    };
    let watching = async {
        while let (Some(Err(error)), Some(scope)) = (&users, &config.watch) {
            tracing::error!("{error}. Users' starts are not timed until that is mended");
            state.prometheus.record_errors(1);
            let again = async {
                tokio::time::sleep(WATCH_RETRY).await;
                UserWatch::open(&api, &config, scope, Trigger::Scheduled).await
            };
            users = stop.run_until_cancelled(Box::pin(again)).await;
        }
        let Some(Ok(users)) = users else { return };
        let record = |result: &StartResult| {
            state.prometheus.record_user(result);
            report(result);
        };
        state.health.demand_is_behind.get_or_init(|| users.is_behind().clone());
        users.run(&sink, &stop, record, || state.prometheus.record_errors(1)).await;
    };
    futures::join!(Box::pin(probing), Box::pin(watching), Box::pin(crate::node_watch::record(&api, &config, &stop)))
        .0?;
    let (written, published) = (sink.catch_up().await, sink.flush().await);
    written.and(published)?;
    Ok(Exit::Fine)
}
