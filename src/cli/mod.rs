//! The command line: one file a command, wiring only.

mod cleanup;
mod compare;
mod confirm;
mod doctor;
mod drill;
pub mod exit;
mod explain;
mod export;
mod heartbeat;
mod init;
mod outcome;
mod output;
mod pool;
mod report;
mod run;
mod serve;
mod signals;
mod size;
mod watch;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cli::exit::{Exit, Failure};
use crate::config::Connection;
use crate::render::{self, log};

/// Times how long a SageMaker HyperPod Space takes to start, proves which path it took, and says why it was slow
#[derive(Parser)]
#[command(
    name = "spaces-canary",
    version,
    max_term_width = 120,
    after_help = "\
Examples:
  spaces-canary doctor -n hyperpod-ns-team-a --template jupyter-cpu
  spaces-canary run -n hyperpod-ns-team-a --template jupyter-cpu

Exit codes: 0 fine; 1 a probe failed, an objective is missed or doctor found an error; 2 bad usage or input;
3 the canary could not do its job; 4 every probe was skipped"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
    /// How logs on stderr are written
    #[arg(
        long,
        global = true,
        env = "SPACES_CANARY_LOG_FORMAT",
        default_value = "text",
        ignore_case = true,
        value_name = "FORMAT",
        help_heading = "Logs"
    )]
    pub log_format: log::LogFormat,
    /// Log more
    #[arg(long, short, global = true, help_heading = "Logs")]
    pub verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Run(run::Args),
    Serve(serve::Args),
    Explain(explain::Args),
    Doctor(doctor::Args),
    Drill(drill::Args),
    Watch(watch::Args),
    Report(report::Args),
    Compare(compare::Args),
    Export(export::Args),
    Size(Box<size::Args>),
    Pool(pool::Args),
    Cleanup(cleanup::Args),
    Heartbeat(heartbeat::Args),
    /// Print a shell's completion script
    #[command(
        after_help = "Examples:\n  source <(spaces-canary completions bash)\n  spaces-canary completions zsh > ~/.zfunc/_spaces-canary"
    )]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Cli {
    /// Exits with code 2 on bad usage.
    pub fn from_environment() -> Self {
        let is_plugin = std::env::args_os()
            .next()
            .is_some_and(|program| program.to_string_lossy().ends_with("kubectl-spaces_canary"));
        let command = Self::command().bin_name(if is_plugin { "kubectl spaces-canary" } else { "spaces-canary" });
        let matches = command.get_matches();
        let mut cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if let (Command::Explain(args), Some((_, given))) = (&mut cli.command, matches.subcommand()) {
            args.note_sources(given);
        }
        cli
    }

    pub async fn run(self) -> Result<Exit, Failure> {
        match self.command {
            Command::Init(args) => init::run(args, self.connection).await,
            Command::Run(args) => run::run(args, self.connection).await,
            Command::Serve(args) => serve::run(args, self.connection).await,
            Command::Drill(args) => drill::run(args, self.connection).await,
            Command::Watch(args) => watch::run(args, self.connection).await,
            Command::Explain(args) => explain::run(args, self.connection).await,
            Command::Report(args) => report::run(args, self.connection).await,
            Command::Compare(args) => compare::run(&args, &self.connection),
            Command::Export(args) => export::run(args, self.connection),
            Command::Doctor(args) => doctor::run(args, self.connection).await,
            Command::Size(args) => Box::pin(size::run(*args, self.connection)).await,
            Command::Pool(args) => pool::run(args, self.connection).await,
            Command::Cleanup(args) => cleanup::run(args, self.connection).await,
            Command::Heartbeat(args) => heartbeat::run(args, self.connection).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "spaces-canary", &mut script);
                render::print(String::from_utf8_lossy(&script).trim_end());
                Ok(Exit::Fine)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_is_well_formed_and_has_examples() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            assert!(
                command.get_after_help().is_some_and(|help| help.to_string().contains("Examples:")),
                "{}",
                command.get_name()
            );
        }
    }
}
