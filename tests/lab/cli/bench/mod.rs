//! `cargo lab bench`. `docs/performance.md` gives the method.

mod accuracy;
mod burst;
pub mod meter;
mod methods;
mod scale;
mod users;
mod waiting;

use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use lab::Delays;

use crate::binary::Binary;
use crate::table::Table;
use methods::Rig;
pub use methods::{median, most};
use waiting::{Idle, Requests};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    binary: Binary,
    /// Measure only these [default: all]
    #[arg(value_name = "SECTION")]
    only: Vec<Section>,
    /// How many starts each method times, in each section
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    probes: u32,
    /// The long start, whose requests are counted
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = humantime::parse_duration)]
    long: Duration,
    /// How long `serve` is left idle
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = humantime::parse_duration)]
    idle: Duration,
    /// How many Spaces a burst creates. It resumes three for every ten of them
    #[arg(long, default_value_t = 100, value_name = "N", value_parser = clap::value_parser!(u16).range(4..=100))]
    spaces: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Section {
    /// Error, memory, CPU and launch time, against the baselines
    Accuracy,
    /// API requests for a short start and a long one
    Requests,
    /// `run` and `doctor` at 100 nodes
    Tenth,
    /// `run` and `doctor` at 1,000 nodes
    Full,
    /// `serve` with no probe due
    Idle,
    /// `watch` and `drill` when many Spaces start at once
    Burst,
}

pub fn run(args: &Args) -> Result<()> {
    let binary = &args.binary.find_or_build()?;
    let began = Instant::now();
    let wants = |section: &Section| args.only.is_empty() || args.only.contains(section);
    let lab_for = |sections: &[Section]| sections.iter().any(wants).then(|| crate::start(Delays::test())).transpose();
    // The sections that only wait have a lab of their own, and run beside those that are timed.
    let (timed, waiting) = ([Section::Accuracy, Section::Tenth, Section::Full], [Section::Requests, Section::Idle]);
    let (timed_lab, waiting_lab) = thread::scope(|scope| {
        let second = scope.spawn(|| lab_for(&waiting));
        anyhow::Ok((lab_for(&timed)?, join(second)?))
    })?;

    let mut table = Table::begin();
    thread::scope(|scope| {
        let rig_for = |section| waiting_lab.as_ref().filter(|_| wants(&section)).map(|lab| Rig { lab, binary });
        let requests = rig_for(Section::Requests).map(|rig| scope.spawn(move || Requests::measure(rig, args.long)));
        let idle = rig_for(Section::Idle).map(|rig| scope.spawn(move || Idle::measure(rig, args.idle)));
        if let Some(lab) = &timed_lab {
            let (rig, mut nodes) = (Rig { lab, binary }, 0);
            if wants(&Section::Accuracy) {
                let outcome =
                    accuracy::measure(rig, args.probes, &mut table).and(users::measure(rig, args.probes, &mut table));
                settle(Section::Accuracy, outcome, &mut table);
            }
            for (section, size) in [(Section::Tenth, 100), (Section::Full, 1000)] {
                if wants(&section) {
                    let outcome = scale::measure(rig, nodes..size, args.probes, &mut table);
                    settle(section, outcome, &mut table);
                    nodes = size;
                }
            }
        }
        if let Some(idle) = idle {
            settle(Section::Idle, join(idle).map(|idle| idle.show(&mut table)), &mut table);
        }
        if let Some(requests) = requests {
            settle(Section::Requests, join(requests).map(|requests| requests.show(&mut table)), &mut table);
        }
    });
    if wants(&Section::Burst) {
        // It needs the whole machine, and a cluster that the other sections have not grown.
        drop((timed_lab, waiting_lab));
        let rig = Rig { lab: &crate::start(Delays::test())?, binary };
        let outcome = burst::measure(rig, args.spaces.into(), &mut table);
        settle(Section::Burst, outcome, &mut table);
    }
    eprintln!("Took {:.0?} on {} cores.", began.elapsed(), thread::available_parallelism()?);
    table.end()
}

/// A section that breaks counts as a miss, and the others still run.
fn settle(section: Section, outcome: Result<()>, table: &mut Table) {
    if let Err(error) = outcome {
        eprintln!("{error:#}");
        table.check(&format!("{section:?}"), "broke off", "runs to its end", false);
    }
}

fn join<T>(thread: ScopedJoinHandle<Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("the lab gave up"))?
}
