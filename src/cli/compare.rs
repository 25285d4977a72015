//! `compare`: did starts get slower from one journal to another.

use std::path::{Path, PathBuf};

use canary_core::compare::{self, Finding, Sides};
use canary_core::record::StartResult;

use crate::cli::exit::{Exit, Failure};
use crate::config::{Connection, values};
use crate::render;
use crate::render::compare::CompareFormat;
use crate::report::sides;

/// Say whether starts got slower from one journal to another, as a gate for a rollout
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary compare before.jsonl after.jsonl
  spaces-canary compare before.jsonl after.jsonl --threshold 20% --format markdown

Exits 1 if starts got slower, failed more, moved to a slower path or have a new cause, and 3 if there are too few to tell.")]
pub struct Args {
    /// The journal from before the change, plain or gzip, or an export; `-` is stdin
    before: PathBuf,
    /// The journal from after it
    after: PathBuf,
    /// Ignore slowdowns smaller than this
    #[arg(long, value_name = "SHARE", default_value = "10%", value_parser = values::fraction)]
    threshold: f64,
    /// Only this probe's starts; may be repeated
    #[arg(long, value_name = "NAME", value_parser = values::dimension)]
    probe: Vec<String>,
    /// How to show the comparison
    #[arg(long, value_enum, default_value_t)]
    format: CompareFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

pub fn run(args: &Args, connection: &Connection) -> Result<Exit, Failure> {
    let journals = Sides { before: args.before.as_path(), after: args.after.as_path() };
    if journals.all(|path| path == Path::new("-")) {
        return Err(Failure::bad_input("only one journal can come from stdin: name a file for the other"));
    }
    let is_wanted = |result: &StartResult| connection.cluster.is_none() || connection.cluster == result.cluster;
    let (samples, notes) = sides::read(journals, &args.probe, is_wanted).map_err(Failure::bad_input)?;
    let mut comparison = compare::compare(samples.as_ref().map(Vec::as_slice), args.threshold);
    comparison.notes = notes;
    let format = if args.json { CompareFormat::Json } else { args.format };
    render::print(&format.render(&comparison));
    Ok(match comparison.finding {
        Finding::Slower => Exit::Unhealthy,
        Finding::TooFew => Exit::Unable,
        Finding::Faster | Finding::NoClearChange => Exit::Fine,
    })
}
