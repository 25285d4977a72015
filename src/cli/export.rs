//! `export`: the journal and its logs as one file.

use std::io::{self, BufWriter, IsTerminal};
use std::path::PathBuf;

use crate::cli::exit::{Exit, Failure};
use crate::config::{self, Connection, Flags};
use crate::store::export::{self, Export};
use crate::store::line_file::is_plain_file;
use crate::store::output::{Content, Outputs};

/// Write the journal, its logs and the config as one .tar.gz, which report, size, compare and explain read
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kubectl -n spaces-canary exec deploy/spaces-canary -- spaces-canary export > canary.tar.gz
  spaces-canary report --journal canary.tar.gz --month 2026-11 -o november.html")]
pub struct Args {
    /// The journal [default: the configured one]
    #[arg(long, env = "SPACES_CANARY_JOURNAL", value_name = "FILE")]
    journal: Option<PathBuf>,
    /// Write to this file instead of stdout
    #[arg(long, short = 'o', value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: Args, connection: Connection) -> Result<Exit, Failure> {
    let mut flags = Flags::from(connection);
    flags.publish.journal = args.journal;
    let config = config::load(flags)?;
    let (journal, name) = (&config.state.journal, config.state.journal.display());
    if !is_plain_file(journal) {
        return Err(Failure::bad_input(format!("there is no journal at {name}: name one with --journal")));
    }
    if export::open(journal).is_some() {
        return Err(Failure::bad_input(format!("{name} is an export already")));
    }
    let output = Outputs::of(&config).claim(Content::Export, args.output.as_ref().filter(|path| *path != "-"))?;
    if output.is_none() && io::stdout().is_terminal() {
        return Err(Failure::bad_input(
            "an export is no text for a terminal: send it to a file with `>` or --output, and give `kubectl exec` no -t",
        ));
    }
    let failed = |error: io::Error| Failure::unable(format!("cannot export {name}: {error}"));
    let export = Export::of(&config).map_err(failed)?;
    match output {
        Some(output) => output.write_with(|out| export.write(out))?,
        None => export.write(&mut BufWriter::new(io::stdout().lock())).map_err(failed)?,
    }
    Ok(Exit::Fine)
}
