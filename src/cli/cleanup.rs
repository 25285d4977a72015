//! `cleanup`: remove leftover probes.

use std::collections::BTreeSet;
use std::time::Duration;

use canary_core::objects::OWN_QUEUE;
use canary_core::text;

use crate::cli::exit::{Exit, Failure};
use crate::cluster::Api;
use crate::config::{self, Config, Connection, Flags, SpaceFlags, values};
use crate::probe::cleanup::{self, ProbeRemains, QueueSweep, Removal};
use crate::probe::template;
use crate::render;

/// The Lease of a run that was killed runs out within a minute.
const LEASE_WAIT: Duration = Duration::from_secs(70);

/// Remove leftover probes and their queue, and nothing else
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary cleanup -n hyperpod-ns-team-a --dry-run
  spaces-canary cleanup -A --all")]
pub struct Args {
    /// Also remove probes that have not expired, which may still be running
    #[arg(long)]
    all: bool,
    /// List what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Where to look [default: the namespaces of the config's probes, or the context's]
    #[arg(long, short = 'n', env = "SPACES_CANARY_NAMESPACE", value_name = "NS", value_parser = values::name)]
    namespace: Option<String>,
    /// Look in every namespace
    #[arg(long, short = 'A')]
    all_namespaces: bool,
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let config = config::load(Flags {
        space: SpaceFlags { namespace: args.namespace.clone(), ..Default::default() },
        ..connection.into()
    })?;
    let api = Api::connect(&config.connection).await?;
    if let Some(namespace) = args.namespace.as_ref().filter(|_| !args.all_namespaces) {
        template::check_namespace(&api, namespace).await?;
    }
    let probed = config.probed_namespaces(api.default_namespace());
    let places = if args.all_namespaces { BTreeSet::from([""]) } else { probed };
    let mut found = Vec::new();
    for namespace in &places {
        found.extend(cleanup::find(&api, namespace).await?);
    }
    let (to_remove, mut spared): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|probe| args.all || probe.is_over(api.server_now()));
    let mut exit = Exit::Fine;
    for probes in to_remove.chunk_by(|a, b| a.namespace == b.namespace) {
        if args.dry_run {
            probes.iter().for_each(announce);
        } else {
            exit = exit.max(remove(&api, &config, probes).await);
        }
    }
    let is_here = |namespace: &str| args.all_namespaces || places.contains(namespace);
    let queue = cleanup::find_queue(&api).await?.filter(|queue| is_here(queue.namespace()));
    if let Some(queue) = &queue {
        let (outcome, goes) = remove_queue(&api, &config, queue.namespace(), &args).await?;
        exit = exit.max(outcome);
        for probe in spared.extract_if(.., |probe| goes && queue.was_made_for(probe)) {
            let verb = if args.dry_run { "would remove" } else { "removed" };
            render::print(&format!("{verb} {}/{}", probe.namespace, probe.name));
        }
    }
    if !spared.is_empty() {
        tracing::info!(
            "left {} not yet expired, which may still be running; --all removes those too",
            text::count(spared.len(), "probe")
        );
    } else if to_remove.is_empty() && queue.is_none() {
        tracing::info!(
            "no leftover probes in {}",
            if args.all_namespaces { "any namespace".into() } else { Vec::from_iter(places).join(", ") }
        );
    }
    Ok(exit)
}

fn announce(ProbeRemains { namespace, name, workspace }: &ProbeRemains) {
    match workspace {
        Some(_) => render::print(&format!("would remove {namespace}/{name}")),
        None => render::print(&format!("would wait for the pod or volume claim of {namespace}/{name}")),
    }
}

/// Also says whether the queue goes, and its run's probes with it.
async fn remove_queue(api: &Api, config: &Config, namespace: &str, args: &Args) -> Result<(Exit, bool), Failure> {
    let queue = format!("the ClusterQueue {OWN_QUEUE}, and its LocalQueue in {namespace}");
    if args.dry_run {
        let goes = args.all || cleanup::leftover_queue(api, config).await?.is_some();
        if goes {
            render::print(&format!("would remove {queue}"));
        }
        return Ok((Exit::Fine, goes));
    }
    Ok(match cleanup::sweep_queue_in_turn(api, config, if args.all { LEASE_WAIT } else { Duration::ZERO }).await? {
        QueueSweep::Gone => {
            render::print(&format!("removed {queue}"));
            (Exit::Fine, true)
        }
        QueueSweep::InUse(cause) if !args.all => {
            tracing::info!("left {queue}. {}", cause.message);
            (Exit::Fine, false)
        }
        QueueSweep::InUse(cause) => {
            tracing::error!("cannot remove {queue}. {} Run this again when that run has ended", cause.message);
            (Exit::Unable, false)
        }
        QueueSweep::Stuck(error) => {
            tracing::error!("{error}");
            (Exit::Unable, false)
        }
    })
}

/// `probes` share one namespace.
async fn remove(api: &Api, config: &Config, probes: &[ProbeRemains]) -> Exit {
    let Some(ProbeRemains { namespace, .. }) = probes.first() else { return Exit::Fine };
    let names: Vec<&str> = probes.iter().map(|probe| probe.name.as_str()).collect();
    if let Err(error) = Removal::of(namespace, &names).run(api, config.safety.cleanup_timeout, drop).await {
        tracing::error!("{error}");
        return Exit::Unable;
    }
    for name in names {
        render::print(&format!("removed {namespace}/{name}"));
    }
    Exit::Fine
}
