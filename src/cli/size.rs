//! `size`: how many warm nodes to keep, when, and what that saves.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use canary_core::sizing::answer::Advice;
use canary_core::text;

use crate::cli::exit::{Exit, Failure, HasExitCode};
use crate::config::{Config, Connection, Flags};
use crate::render;
use crate::render::progress::Progress;
use crate::render::size::SizeFormat;
use crate::size::plan_file::Destination;
use crate::size::{SizeError, SizeFlags, Sizing, plan_file};
use crate::store::output::{Content, Output, Outputs};

/// A search that is over by then shows no progress.
const QUICK: Duration = Duration::from_secs(1);

/// Say how many warm nodes to keep and when, from recorded demand; changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary size --objective 0.95 --within 60s --time-zone Europe/Berlin --write-plan plan.toml
  spaces-canary size --demand sessions.csv --node-cpu 47 --node-memory 184Gi --current 2 -o size.html
  spaces-canary size --try 3
  spaces-canary size --journal canary.tar.gz --stop-after 12h
  spaces-canary size --burst 30 --over 2m --at 2027-01-14T10:00 --template jupyter-cpu
  spaces-canary size --burst 30 --at 2027-01-12T10:00 --days tue,thu --last-day 2027-04-30 --write-plan plan.toml

Any advice exits 0. With --write-plan and no plan to write: 1 if no pool will do, 3 if there is too little data.")]
pub struct Args {
    /// Save the advice as a plan for `pool apply`; `-` is stdout. The windows that a person wrote there are kept
    #[arg(long, value_name = "FILE", conflicts_with = "stop_after")]
    write_plan: Option<Destination>,
    /// The journal of measured starts, beside which the demand log is, or an export [default: the configured one]
    #[arg(long, env = "SPACES_CANARY_JOURNAL", value_name = "FILE")]
    journal: Option<PathBuf>,
    /// How to show the answer [default: as the name of --output ends, then table]
    #[arg(long, value_enum)]
    format: Option<SizeFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file instead of stdout
    #[arg(long, short = 'o', value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    size: SizeFlags,
}

pub async fn run(mut args: Args, connection: Connection) -> Result<Exit, Failure> {
    args.output.take_if(|path| path.as_os_str() == "-");
    let mut flags = Flags { connection, space: args.size.space.clone(), ..Flags::default() };
    // No pod can ask for a part of a GPU, but the simulator's Spaces may share one.
    flags.space.gpu.take_if(|gpu| !gpu.is_whole());
    flags.publish.journal.clone_from(&args.journal);
    let mut config = crate::store::export::load_config(flags, args.journal.iter().chain(args.size.files()))?;
    config.pool.refuse_bad_plans()?;
    let output = args.claim_outputs(&config)?;
    let export = args.size.files().find(|file| crate::store::export::open(file).is_some());
    if let Some(export) = export.filter(|_| args.journal.is_none()) {
        config.state.journal.clone_from(export);
    }

    let (began, mut progress, mut replays) = (Instant::now(), Progress::default(), 0);
    let mut show_progress = || {
        replays += 1;
        if began.elapsed() > QUICK {
            progress
                .show("searching for the cheapest pool".into(), &format!("{} so far", text::count(replays, "replay")));
        }
    };
    let answers = args.size.ask(&config, args.write_plan.as_ref(), &mut show_progress).await?;
    progress.clear();
    let (mut sizings, mut exit) = (Vec::new(), Exit::Fine);
    for answer in answers {
        match answer {
            Ok(sizing) => sizings.push(sizing),
            Err(error) => {
                tracing::error!("{error}");
                exit = exit.max(error.exit());
            }
        }
    }
    let Some(first) = sizings.first() else { return Ok(exit) };

    let shown = args.format().render(&sizings);
    match output {
        Some(output) => output.write(&shown)?,
        None if matches!(args.write_plan, Some(Destination::Stdout)) => render::output::print_aside(shown.trim_end()),
        None => render::print(shown.trim_end()),
    }
    // A table on the terminal already leads with it.
    let is_in_sight = args.output.is_none() && args.format() == SizeFormat::Table;
    for mismatch in sizings.iter().filter_map(|sizing| render::size::mismatch(&sizing.answer)).filter(|_| !is_in_sight)
    {
        tracing::warn!("{mismatch}");
    }
    args.write_plan.as_ref().map_or(Ok(exit), |to| save(to, first))
}

fn save(to: &Destination, sizing: &Sizing) -> Result<Exit, Failure> {
    let Some(new) = &sizing.new_plan else {
        let kept = to.file().map_or(String::new(), |path| format!(", so {} is as it was", path.display()));
        tracing::error!("there is no plan to write{kept}");
        return Ok(if sizing.answer.advice == Advice::Unreachable { Exit::Unhealthy } else { Exit::Unable });
    };
    let (text, name, earlier) = (new.text(to)?, to.name(), new.earlier.as_ref().map(|file| &file.plan));
    let lost = earlier.map_or(Vec::new(), |earlier| plan_file::replaced(earlier, &new.file.plan));
    match to {
        Destination::Stdout => render::print(text.trim_end()),
        Destination::File(_) if earlier == Some(&new.file.plan) => tracing::info!("{name} needs no change"),
        Destination::File(path) => {
            plan_file::write(path, text)?;
            tracing::info!("wrote {name}. See what it would do with `spaces-canary pool show --plan {name}`");
        }
    }
    for setting in lost {
        tracing::warn!("{name} no longer has {setting}");
    }
    Ok(Exit::Fine)
}

impl Args {
    fn format(&self) -> SizeFormat {
        let by_name = || super::output::format_by_name(self.output.as_deref());
        self.json.then_some(SizeFormat::Json).or(self.format).or_else(by_name).unwrap_or_default()
    }

    fn claim_outputs(&self, config: &Config) -> Result<Option<Output>, Failure> {
        if self.output.as_deref().and_then(Path::extension).is_some_and(|extension| extension == "toml") {
            return Err(Failure::bad_input("--output takes the report: save a plan with --write-plan"));
        }
        let mut outputs = Outputs::of(config);
        outputs.claim(Content::Plan, self.write_plan.as_ref().and_then(Destination::file))?;
        outputs.spare(self.size.files());
        Ok(outputs.claim(Content::Report, self.output.as_ref())?)
    }
}

impl HasExitCode for SizeError {
    fn exit(&self) -> Exit {
        match self {
            Self::Connect(error) => error.exit(),
            Self::Api(_) | Self::NoLog(_) => Exit::Unable,
            Self::OfPool { source, .. } => source.exit(),
            _ => Exit::BadInput,
        }
    }
}
