//! `cargo lab`: the lab from a terminal.

mod bench;
mod binary;
mod demo;
mod ide_bench;
mod node;
mod refit;
mod report_bench;
mod service;
mod size_bench;
mod soak;
mod table;
mod up;

use std::process::ExitCode;

use clap::Parser;

/// A real Kubernetes control plane on loopback, with stand-ins for HyperPod and CloudWatch
#[derive(Parser)]
#[command(name = "cargo lab", bin_name = "cargo lab")]
enum Command {
    /// Start the lab, run a probe on each path, advise on synthetic demand and stop
    Demo,
    /// Run the lab until Ctrl-C, and print the environment that reaches it
    Up {
        /// Use the short delays of the tests
        #[arg(long)]
        fast: bool,
        /// Add this many busy nodes, each with 20 pods and 50 events
        #[arg(long, default_value_t = 0, value_name = "N")]
        busy_nodes: usize,
    },
    /// Run the lab with a real kubelet and JupyterLab, and a shell that reaches it. Needs root
    Node {
        /// Run this in place of the shell
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Measure the `dist` binary and the baselines against the audit log
    Bench(bench::Args),
    /// Compare the canary's readings with a bare poller's first page from a real JupyterLab. Needs root
    BenchIde(ide_bench::Args),
    /// Run hundreds of probes in `serve` under random faults, and check that nothing leaks or is lost
    Soak(soak::Args),
    #[command(hide = true)]
    Meter(bench::meter::Args),
    /// Print a synthetic journal of November 2026
    Journal {
        #[arg(long, default_value_t = lab::journal::RESULTS_A_MONTH)]
        results: u64,
        /// Add the starts of three teams' users
        #[arg(long)]
        users: bool,
    },
    /// Write a synthetic journal of 2026, its logs and a config into a folder
    Year {
        folder: std::path::PathBuf,
        #[arg(long, default_value_t = 60)]
        users: usize,
    },
    /// Time `report` on 100,000 and 1,000,000 synthetic results, and on a year of 1,000 users
    BenchReport(binary::Binary),
    /// Print synthetic demand as CSV
    Demand {
        #[arg(long, default_value_t = 60)]
        users: usize,
        #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u32).range(1..=520))]
        weeks: u32,
    },
    /// Time `size` on synthetic demand, and test its advice by refitting each week
    BenchSize(size_bench::Args),
}

fn main() -> ExitCode {
    // Without anyhow's backtrace: a missed target is no crash.
    run(Command::parse())
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Bench(args) => bench::run(&args),
        Command::BenchIde(args) => ide_bench::run(&args),
        Command::Soak(args) => soak::run(&args),
        Command::Meter(args) => bench::meter::run(&args),
        Command::Demo => demo::run(),
        Command::Node { command } => node::run(&command),
        Command::Journal { results, users } => report_bench::print_journal(results, users),
        Command::Year { folder, users } => Ok(lab::year::write(&folder, users, 365).map(drop)?),
        Command::BenchReport(binary) => report_bench::run(&binary.find_or_build()?),
        Command::Demand { users, weeks } => size_bench::print_demand(users, weeks),
        Command::BenchSize(args) => size_bench::run(&args),
        Command::Up { fast, busy_nodes } => {
            up::run(if fast { lab::Delays::test() } else { lab::Delays::demo() }, busy_nodes)
        }
    }
}

fn start(delays: lab::Delays) -> anyhow::Result<lab::Lab> {
    eprintln!("Starting the lab...");
    lab::Lab::try_start(lab::Options { delays, ..lab::Options::default() })
}
