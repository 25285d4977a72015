//! Parses the command line, dispatches, and chooses the exit code.

mod cli;
mod cluster;
mod config;
mod drill;
mod explain;
mod follow;
mod init;
mod metrics;
mod node_watch;
mod open;
mod probe;
mod render;
mod report;
mod resize;
mod serve;
mod size;
mod store;
mod survey;
#[cfg(test)]
#[path = "../core/src/testing.rs"]
mod testing;
mod watch;

use std::process::ExitCode;

use cli::exit::{Exit, Failure};

fn main() -> ExitCode {
    let cli = cli::Cli::from_environment();
    render::log::init(cli.log_format, cli.verbose);
    // One worker sends the creates and stamps the watches' lines. All else runs on this thread, and cannot delay it.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    let outcome = match &runtime {
        Ok(runtime) => runtime.block_on(Box::pin(cli.run())),
        Err(error) => Err(Failure::unable(error.to_string())),
    };
    let exit = outcome.unwrap_or_else(report);
    // The runtime still hears signals, which end the wait for a reader.
    let printed = render::output::finish_results().map_err(Failure::unable).map_or_else(report, |()| Exit::Fine);
    render::output::finish_logs();
    if let Ok(runtime) = runtime {
        // An exec plugin that hangs must not hold up the exit.
        runtime.shutdown_background();
    }
    exit.max(printed).into()
}

fn report(failure: Failure) -> Exit {
    tracing::error!("{failure}");
    failure.exit
}
