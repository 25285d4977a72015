//! `explain`: why one Space is or was slow. It changes nothing.

use std::path::PathBuf;

use canary_core::record::StartResult;
use clap::parser::ValueSource;

use super::signals;
use crate::cli::exit::{Exit, Failure};
use crate::config::{self, Config, Connection, Flags, PublishFlags, SpaceFlags, values};
use crate::explain::history::RecordedStarts;
use crate::explain::{self, recent};
use crate::render::progress::Progress;
use crate::render::start;
use crate::store::evidence;

/// Say why one Space is or was slow
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true), after_help = "\
Examples:
  spaces-canary explain alices-notebook -n hyperpod-ns-team-a --follow
  spaces-canary explain alices-notebook -n hyperpod-ns-team-a --start 2
  spaces-canary explain alices-notebook -n hyperpod-ns-team-a --open
  spaces-canary explain --from slow-start.jsonl
  spaces-canary explain --last")]
pub struct Args {
    /// A Space: its latest start is explained, and those in the journal are listed
    #[arg(group = "subject", value_parser = values::name)]
    name: Option<String>,
    /// A trace to replay, with no cluster; `-` is stdin
    #[arg(long, group = "subject", value_name = "FILE")]
    from: Option<PathBuf>,
    /// Show the last N starts that were slow, failed or skipped [default: 50]
    #[arg(long, group = "subject", value_name = "N", num_args = 0..=1, default_missing_value = "50")]
    last: Option<usize>,
    /// The Workspace's namespace [default: the config's, or the context's]
    #[arg(long, short = 'n', env = "SPACES_CANARY_NAMESPACE", value_name = "NS", value_parser = values::name)]
    namespace: Option<String>,
    /// Keep watching a Space that is still starting
    #[arg(long, short = 'f', conflicts_with_all = ["from", "last"])]
    follow: bool,
    /// Explain this one of the Space's recorded starts; 1 is the latest
    #[arg(long, value_name = "N", conflicts_with_all = ["from", "last", "follow"])]
    start: Option<usize>,
    /// Explain each of the Space's recorded starts, oldest first
    #[arg(long, conflicts_with_all = ["from", "last", "follow", "start"])]
    all: bool,
    /// Also open the running Space's page, as a browser does
    #[arg(long, conflicts_with_all = ["from", "last", "start", "all"])]
    open: bool,
    /// A PEM file of the CAs to trust for Spaces' pages [default: the system's]
    #[arg(long, env = "SPACES_CANARY_OPEN_CA", value_name = "FILE")]
    open_ca: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// The journal of recorded starts, or an export; `-` is stdin. With --last, it is read instead of the cluster
    #[arg(long, env = "SPACES_CANARY_JOURNAL", value_name = "FILE")]
    journal: Option<PathBuf>,
    /// A variable or a config only says where results are kept. The flag says what to read.
    #[arg(skip)]
    is_journal_typed: bool,
}

impl Args {
    pub fn note_sources(&mut self, matches: &clap::ArgMatches) {
        self.is_journal_typed = matches.value_source("journal") == Some(ValueSource::CommandLine);
    }
}

pub async fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let space = SpaceFlags { namespace: args.namespace, ..Default::default() };
    let config = config::load(Flags {
        space,
        probes: config::ProbeFlags { open_ca: args.open_ca, ..Default::default() },
        publish: PublishFlags { journal: args.journal, ..Default::default() },
        ..connection.into()
    })?;
    let results = match (args.name, args.from) {
        (Some(name), _) if args.all => explain::recorded(&config, &name).await?.starts.into_iter().rev().collect(),
        (Some(name), _) => {
            let (result, history) = one_start(&config, &name, args.start, args.follow).await?;
            let mut shown = result.clone();
            if args.open {
                Box::pin(explain::page::open(&config, &name, &mut shown)).await?;
            }
            start::print(&shown, args.json);
            if !args.json {
                history.ide_delays.note_on(&result).inspect(|note| crate::render::print(&format!("{note}\n")));
                start::print_history(&history.starts, &StartResult { setback: None, ..result }, &history.absence());
            }
            return Ok(Exit::Fine);
        }
        (_, Some(path)) => vec![explain::replay(&config, &path)?],
        _ => {
            let mut all = match args.is_journal_typed {
                true => recent::in_journal(&config.state.journal)?,
                false => recent::in_cluster_or_journal(&config).await?,
            };
            all.split_off(all.len().saturating_sub(args.last.unwrap_or(evidence::KEPT)))
        }
    };
    results.iter().for_each(|result| start::print(result, args.json));
    Ok(Exit::Fine)
}

async fn one_start(
    config: &Config,
    name: &str,
    number: Option<usize>,
    follow: bool,
) -> Result<(StartResult, RecordedStarts), Failure> {
    if let Some(number) = number {
        let history = explain::recorded(config, name).await?;
        return Ok((history.start(number)?.clone(), history));
    }
    let stop = follow.then(|| signals::on_signal(signals::Work::Reading)).transpose()?;
    let mut progress = Progress::default();
    Ok(Box::pin(explain::latest(config, name, stop, |analysis| progress.show_start(name, analysis))).await?)
}
