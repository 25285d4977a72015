//! Reads demand logs and tables, and keeps the sessions that belong to the pool.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use canary_core::pool::plan::PoolName;
use canary_core::record::demand::{Assembler, Session};
use canary_core::sizing::history::SpaceRequest;
use canary_core::sizing::limits::{MOST_SESSIONS, PastLimit};
use canary_core::sizing::{DemandHistory, Dimensions, limits};
use canary_core::text;
use jiff::tz::TimeZone;

use super::SizeError;
use super::cluster::ObservedPool;
use super::csv::{self, CsvSettings, DateOrder, TableError};
use super::input::Input;
use crate::config::values;
use crate::store::{self, Log, export};

pub const LARGEST_TABLE: u64 = 512 << 20;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Demand")]
pub struct DemandFlags {
    /// Demand logs, exports, or CSV with started_at, ended_at, cpu, memory_gib and gpu; `-` is stdin [default: the log beside the journal]
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub demand: Vec<PathBuf>,
    /// How the CSV's dates such as 03/04/2026 are read, if no row shows it
    #[arg(long, value_enum, value_name = "ORDER")]
    dates: Option<DateOrder>,
    /// Only the log's sessions of these namespaces
    #[arg(long, value_name = "NS", value_delimiter = ',', value_parser = values::name)]
    only_namespace: Vec<String>,
    /// Only the log's sessions of these templates
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = values::name)]
    only_template: Vec<String>,
}

impl DemandFlags {
    fn keeps(&self, session: &Session) -> bool {
        let allows =
            |only: &[String], value: Option<&String>| only.is_empty() || value.is_some_and(|it| only.contains(it));
        allows(&self.only_namespace, session.namespace.as_deref())
            && allows(&self.only_template, session.template.as_deref())
    }
}

/// All that was read, before the size of a node is known.
#[derive(Clone, Default)]
pub struct ReadDemand {
    logs: DemandHistory,
    tables: Vec<(PathBuf, Vec<(SpaceRequest, u64)>)>,
    pub notes: Vec<String>,
}

impl ReadDemand {
    /// Without `--demand`, the log beside the `journal`.
    pub fn read(flags: &DemandFlags, journal: &Path, zone: &TimeZone) -> Result<Self, SizeError> {
        let mut read = Self::default();
        if flags.demand.is_empty() && export::open(journal).is_some() {
            read.add_export(journal, flags)?;
        } else if flags.demand.is_empty() {
            let log = store::demand::path_beside(journal);
            if log.metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                return Err(SizeError::NoLog(log));
            }
            read.add_log(&log, open(&log)?.text, flags)?;
        }
        let mut seen = Vec::new();
        for path in &flags.demand {
            let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
            if !seen.contains(&identity) {
                read.add_file(path, flags, zone)?;
                seen.push(identity);
            }
        }
        Ok(read)
    }

    fn add_file(&mut self, path: &Path, flags: &DemandFlags, zone: &TimeZone) -> Result<(), SizeError> {
        if export::open(path).is_some() {
            return self.add_export(path, flags);
        }
        let input = open(path)?;
        let path = if path == Path::new("-") { Path::new("stdin") } else { path };
        if input.opening.split(|&byte| byte == b'\n').any(store::demand::is_log) {
            return self.add_log(path, input.text, flags);
        }
        if input.length > LARGEST_TABLE {
            return Err(SizeError::TableTooLarge(path.into()));
        }
        let (most_sessions, mut text) = (self.room(), input.text.take(LARGEST_TABLE + 2));
        let table =
            csv::parse(&mut text, CsvSettings { zone, order: flags.dates, zones: &mut self.logs.zones, most_sessions });
        // A pipe has no length to ask for.
        if text.limit() == 0 {
            return Err(SizeError::TableTooLarge(path.into()));
        }
        let table = table.map_err(|error| SizeError::Table { path: path.into(), error })?;
        let name = text::clean(&path.to_string_lossy());
        if !table.ignored_columns.is_empty() {
            self.notes.push(format!("These columns of {name} were not used: {}.", text::listed(table.ignored_columns)));
        }
        if table.has_local_times {
            let zone = zone.iana_name().unwrap_or("UTC");
            self.notes
                .push(format!("Times without an offset in {name} were read in {zone}; --time-zone changes that."));
        }
        self.tables.push((path.into(), table.sessions));
        Ok(())
    }

    /// How many more sessions the limit allows.
    fn room(&self) -> usize {
        MOST_SESSIONS - self.logs.requests.len() - self.tables.iter().map(|(_, rows)| rows.len()).sum::<usize>()
    }

    fn add_export(&mut self, path: &Path, flags: &DemandFlags) -> Result<(), SizeError> {
        let read = Log::Demand.read(path, |input| Ok(self.add_log(path, input, flags)));
        read.map_err(|source| SizeError::ReadDemand { path: path.into(), source })?
            .ok_or(SizeError::NoLog(path.into()))?
    }

    fn add_log(&mut self, path: &Path, input: impl Read, flags: &DemandFlags) -> Result<(), SizeError> {
        let (mut assembler, room) = (Assembler::default(), self.room());
        store::demand::read_entries(path, input, |entry| {
            assembler.take(entry);
            if assembler.sessions() > room { Err(io::Error::other(PastLimit::Sessions)) } else { Ok(()) }
        })?;
        let mut log = assembler.finish();
        log.sessions.retain(|session| flags.keeps(session));
        self.logs.add_log(&log);
        Ok(())
    }

    pub fn sizes(&self) -> impl Iterator<Item = Dimensions> {
        let rows = self.tables.iter().flat_map(|(_, rows)| rows).map(|(request, _)| request);
        self.logs.requests.iter().chain(rows).map(|request| request.size)
    }

    /// Keeps the sessions of that `pool`. Where the log does not say whose one is, it goes by the size of a `node`.
    pub fn for_pool(
        self,
        pool: Option<&PoolName>,
        facts: &ObservedPool,
        node: Dimensions,
    ) -> Result<(DemandHistory, Vec<String>), SizeError> {
        let Self { logs: mut history, tables, mut notes } = self;
        let (mut left_out, mut lacking, others) = (0, BTreeSet::new(), &facts.other_nodes);
        let ours = pool.map(|pool| internment::Intern::new(pool.to_string()));
        // With no cluster to list the pools, the log's own names stand in.
        let goes_by_the_log =
            facts.deployment.is_none() && ours.is_some() && history.requests.iter().any(|it| it.pool() == ours);
        let mut keep = |request: &mut SpaceRequest| {
            let suits_us = match request.pool() {
                logged @ Some(_) if logged == ours => true,
                Some(logged) if goes_by_the_log || facts.other_pools.contains(&logged) => {
                    left_out += 1;
                    return false;
                }
                _ => !suits_another_better(request.size, node, others),
            };
            let is_ours = suits_us && request.size.for_node(node).fits_in(node);
            request.size = request.size.for_node(node);
            left_out += usize::from(!is_ours);
            let asked = request.size.extended.amounts().map(|(name, _)| name);
            lacking.extend(asked.filter(|&name| node.extended.get(name) == 0));
            is_ours
        };
        history.requests.retain_mut(&mut keep);
        for (path, rows) in tables {
            let fits_nowhere = |size: Dimensions| {
                !size.for_node(node).fits_in(node) && others.iter().all(|&other| !size.fits_in(other))
            };
            let mut too_large = rows.iter().filter(|(request, _)| fits_nowhere(request.size));
            if let Some(&(request, row)) = too_large.next() {
                return Err(SizeError::Table {
                    path,
                    error: too_large_a_row(row, request.size, node, too_large.count()),
                });
            }
            let mut requests: Vec<SpaceRequest> = rows.into_iter().map(|(request, _)| request).collect();
            requests.retain_mut(&mut keep);
            history.add_table(requests);
        }
        if left_out > 0 {
            let sessions = text::count(left_out, "session");
            notes
                .push(format!("Left out: {sessions} that this pool's nodes cannot hold, or that another pool serves."));
        }
        if !lacking.is_empty() && others.is_empty() {
            let names = text::clean(&text::listed(lacking));
            notes.push(format!("Some ask for {names}. If this pool's nodes have that, give --node-resources."));
        }
        limits::check(&history)?;
        Ok((history, notes))
    }
}

fn open(path: &Path) -> Result<Input, SizeError> {
    Input::open(path).map_err(|source| SizeError::ReadDemand { path: path.into(), source })
}

/// A session is taken to run on the smallest kind of node that holds it, and on no accelerator that it does not need.
fn suits_another_better(session: Dimensions, node: Dimensions, others: &[Dimensions]) -> bool {
    let rank = |node: Dimensions| (node.accelerators(), node.millicpus / 1_000);
    others.iter().any(|&other| session.fits_in(other) && rank(other) < rank(node))
}

fn too_large_a_row(row: u64, size: Dimensions, node: Dimensions, more: usize) -> TableError {
    let more = if more > 0 { format!(", and so do {}", text::count(more, "more row")) } else { String::new() };
    let problem = format!(
        "it asks for {size}, which is larger than a node of {node}{more}. Check --node-cpu, --node-memory, \
         --node-gpu and --node-resources, or delete such rows"
    );
    TableError { row, problem }
}
