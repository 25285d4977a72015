//! `report`: did Spaces start fast enough, and if not, why.

use std::path::PathBuf;

use canary_core::slo::period::{self, DEFAULT_LENGTH, Period, PeriodError, Second};
use canary_core::slo::{self, ReportFacts, ReportTerms, Selection};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cli::exit::{Exit, Failure};
use crate::config::{self, Config, values};
use crate::metrics;
use crate::render;
use crate::render::report::ReportFormat;
use crate::report::{GatherError, JournalFacts, terms_of};
use crate::store::output::{Content, Outputs};

/// Say whether Spaces started fast enough, why not, and what their nodes cost
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  spaces-canary report
  spaces-canary report -n hyperpod-ns-team-a --since 7d
  spaces-canary report --cloudwatch -c canary.toml --month 2026-11 --format html -o november.html
  kubectl logs deploy/spaces-canary | spaces-canary report --journal - --since 1d

Exits 1 if a probe or a team misses its objective, and 3 if too little was measured to tell.")]
pub struct Args {
    /// A file of results, plain or gzip, or an export; `-` is stdin; may be repeated [default: the configured journal]
    #[arg(long, value_name = "FILE", num_args = 1.., help_heading = "Source")]
    journal: Vec<PathBuf>,
    /// Read the published metrics instead of a journal
    #[arg(long, conflicts_with = "journal", help_heading = "Source")]
    cloudwatch: bool,
    /// Show this cluster even if it has no results; may be repeated
    #[arg(long, value_name = "NAME", value_parser = values::dimension, help_heading = "Source")]
    expect_cluster: Vec<String>,
    /// Only this team: the real users and the probes of one namespace
    #[arg(long, short = 'n', value_name = "NS", value_parser = values::name, help_heading = "Source")]
    namespace: Option<String>,
    /// Only this probe, and real users only if -n is given too; may be repeated
    #[arg(long, value_name = "NAME", value_parser = values::dimension, help_heading = "Source")]
    probe: Vec<String>,
    /// How far to look back, such as 12h or 7d [default: 30d]
    #[arg(long, value_name = "LENGTH", value_parser = period::length, conflicts_with = "from", help_heading = "Period")]
    since: Option<Second>,
    /// The start, such as 2026-11-07 or 2026-11-07T08:00:00Z
    #[arg(long, value_name = "TIME", help_heading = "Period")]
    from: Option<String>,
    /// The end, which is not included [default: now]
    #[arg(long, value_name = "TIME", help_heading = "Period")]
    to: Option<String>,
    /// A calendar month, such as 2026-11
    #[arg(long, value_name = "YYYY-MM", conflicts_with_all = ["since", "from", "to"], help_heading = "Period")]
    month: Option<String>,
    /// Leave out this time, such as planned maintenance; may be repeated
    #[arg(long, value_name = "FROM..TO", help_heading = "Period")]
    exclude: Vec<String>,
    /// For dates, the month and the heat map [default: the config's, then UTC]
    #[arg(long, value_name = "ZONE", value_parser = values::time_zone, help_heading = "Period")]
    time_zone: Option<TimeZone>,
    /// The share of probes that must be good, for every probe [default: the config's, then 0.99]
    #[arg(long, value_name = "SHARE", value_parser = values::fraction)]
    objective: Option<f64>,
    /// The share of due probes that must have run before an objective counts as met [default: the config's, then 0.9]
    #[arg(long, value_name = "SHARE", value_parser = values::fraction)]
    min_coverage: Option<f64>,
    /// How to show the report [default: as the name of --output ends, then table]
    #[arg(long, value_enum)]
    format: Option<ReportFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file instead of stdout
    #[arg(long, short = 'o', value_name = "FILE")]
    output: Option<PathBuf>,
}

pub async fn run(args: Args, connection: config::Connection) -> Result<Exit, Failure> {
    let mut flags = config::Flags::from(connection);
    flags.publish.journal = std::env::var_os("SPACES_CANARY_JOURNAL").filter(|path| !path.is_empty()).map(Into::into);
    // Fills in the defaults of [cloudwatch]. Nothing is published.
    flags.publish.publish = args.cloudwatch;
    let config = crate::store::export::load_config(flags, &args.journal)?;
    let mut terms = args.terms(&config).map_err(Failure::bad_input)?;
    let mut outputs = Outputs::of(&config);
    outputs.spare_journals(&args.journal);
    let output = outputs.claim(Content::Report, args.output.as_ref().filter(|path| *path != "-"))?;
    let facts = match config.cloudwatch.as_ref().filter(|_| args.cloudwatch) {
        Some(settings) => {
            terms = metrics::cloudwatch::fit(terms);
            let client = metrics::cloudwatch::connect(settings).await?;
            metrics::cloudwatch::read(&client, &terms).await.map_err(Failure::unable)?
        }
        None => args.read_journals(&config, &terms).map_err(Failure::bad_input)?,
    };
    let report = slo::assemble(facts, &terms);
    let text = args.format().render(&report);
    match output {
        Some(output) => output.write(&text)?,
        None => render::print(text.trim_end()),
    }
    Ok(match report.has_a_miss() {
        _ if report.lacks_data() => Exit::Unable,
        true => Exit::Unhealthy,
        false if report.has_an_open_question() => Exit::Unable,
        false => Exit::Fine,
    })
}

impl Args {
    fn format(&self) -> ReportFormat {
        let by_name = || super::output::format_by_name(self.output.as_deref());
        self.json.then_some(ReportFormat::Json).or(self.format).or_else(by_name).unwrap_or_default()
    }

    fn terms(&self, config: &Config) -> Result<ReportTerms, PeriodError> {
        let mut terms = terms_of(config, Timestamp::now());
        terms.zone = self.time_zone.clone().unwrap_or(terms.zone);
        let moment = |text: &Option<String>| text.as_ref().map(|text| period::moment(text, &terms.zone)).transpose();
        (terms.period, terms.previous) = match &self.month {
            Some(month) => Period::month(month, &terms.zone)?,
            None => {
                let to = moment(&self.to)?.unwrap_or(terms.now);
                let from = moment(&self.from)?.unwrap_or(to - self.since.unwrap_or(DEFAULT_LENGTH));
                Period::checked(from, to).map(|period| (period, period.before()))?
            }
        };
        terms.excluded =
            self.exclude.iter().map(|range| Period::range(range, &terms.zone)).collect::<Result<_, _>>()?;
        terms.objective = self.objective;
        terms.min_coverage = self.min_coverage.unwrap_or(terms.min_coverage);
        terms.selection = Selection { namespace: self.namespace.clone(), probes: self.probe.clone() };
        terms.only_expected = config.connection.cluster.is_some();
        terms.expected_clusters.extend(self.expect_cluster.iter().cloned());
        Ok(terms)
    }

    fn read_journals(&self, config: &Config, terms: &ReportTerms) -> Result<ReportFacts, GatherError> {
        let mut journals = JournalFacts::new(terms);
        if self.journal.is_empty() {
            journals.read_if_present(&config.state.journal)?;
        }
        self.journal.iter().try_for_each(|path| journals.read_file(path))?;
        Ok(journals.finish())
    }
}
