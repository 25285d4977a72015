//! `watch`: time real users' Spaces, changing none of them.

use std::time::Duration;

use canary_core::record::Trigger;

use super::signals;
use crate::cli::exit::{Exit, Failure};
use crate::cluster::Api;
use crate::config::{self, Connection, Flags, PublishFlags, Scope, values};
use crate::probe::template;
use crate::render::start;
use crate::store::Sink;
use crate::watch::UserWatch;

const OUTBOX_RETRY: Duration = Duration::from_secs(60);

/// Time real users' Spaces as they start, changing none of them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary watch -n hyperpod-ns-team-a
  spaces-canary watch -A --json --publish --cluster research-prod")]
pub struct Args {
    /// Where to watch; may be repeated [default: the config's [watch] table or namespace, or the context's]
    #[arg(long, short = 'n', env = "SPACES_CANARY_NAMESPACE", value_name = "NS", value_delimiter = ',', value_parser = values::name)]
    namespace: Vec<String>,
    /// Watch every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Tell users why they wait, in a Warning on each Space that is late or fails
    #[arg(long)]
    events: bool,
    /// Print one JSON result a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    publish: PublishFlags,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let mut config = config::load(Flags { publish: args.publish, ..connection.into() })?;
    config.users.events |= args.events;
    let api = Api::connect(&config.connection).await?;
    for namespace in &args.namespace {
        template::check_namespace(&api, namespace).await?;
    }
    let scope = match (args.all_namespaces, args.namespace, config.watch.clone()) {
        (true, ..) => Scope::AllNamespaces,
        (_, named, _) if !named.is_empty() => Scope::Namespaces(named),
        (.., Some(configured)) => configured,
        _ => Scope::Namespaces(config.probed_namespaces(api.default_namespace()).into_iter().map(Into::into).collect()),
    };
    let (sink, stop) = (Sink::open(&config, &api).await?, signals::on_signal(signals::Work::Reading)?);
    let opening = UserWatch::open(&api, &config, &scope, Trigger::Manual);
    let Some(users) = stop.run_until_cancelled(opening).await.transpose()? else {
        return Ok(Exit::Fine);
    };
    let retry = async {
        while stop.run_until_cancelled(tokio::time::sleep(OUTBOX_RETRY)).await.is_some() {
            if let Err(error) = sink.flush().await {
                tracing::error!("{error}");
            }
        }
    };
    let watching = users.run(&sink, &stop, |result| start::print_brief(result, args.json), || ());
    let (failures, (), ()) = futures::join!(watching, retry, Box::pin(crate::node_watch::record(&api, &config, &stop)));
    sink.flush().await?;
    Ok(if failures == 0 { Exit::Fine } else { Exit::Unable })
}
