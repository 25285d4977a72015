//! Finds a table's header under any title, and with it the delimiter and the columns.

use std::io::{BufRead, Read};

use canary_core::objects::Extended;
use canary_core::text;
use csv::{Reader, ReaderBuilder, StringRecord};

use super::TableError;

const DELIMITERS: [u8; 4] = *b",;\t|";
const MOST_TITLE_ROWS: u64 = 20;
const LONGEST_HEADER: u64 = 1 << 20;
const EXAMPLE: &str = "started_at,ended_at,cpu,memory_gib,gpu";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DemandColumn {
    Start,
    End,
    Cpu,
    Memory,
    Gpu,
    Zone,
}

impl DemandColumn {
    /// Whatever its case, spaces and punctuation.
    fn named(heading: &str) -> Option<Self> {
        if heading.trim().ends_with(".com/gpu") {
            return Some(Self::Gpu);
        }
        let letters: String = heading.chars().filter(char::is_ascii_alphanumeric).collect();
        match letters.to_lowercase().as_str() {
            "startedat" | "start" | "started" | "starttime" => Some(Self::Start),
            "endedat" | "end" | "ended" | "endtime" | "stoppedat" => Some(Self::End),
            "cpu" | "cpus" | "vcpu" | "vcpus" | "cores" => Some(Self::Cpu),
            "memorygib" | "memorygi" | "memorygb" | "memory" => Some(Self::Memory),
            "gpu" | "gpus" => Some(Self::Gpu),
            "zone" => Some(Self::Zone),
            _ => None,
        }
    }
}

pub struct CsvHeader {
    pub row: u64,
    pub delimiter: u8,
    pub ignored: Vec<String>,
    columns: Vec<Option<DemandColumn>>,
    /// The columns that have a resource's name in Kubernetes, by their places.
    resources: Vec<(usize, String)>,
}

pub fn reader<R: Read>(text: R, delimiter: u8) -> Reader<R> {
    ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text)
}

/// Labels are named as resources are, so those of Kubernetes and Jupyter are told apart. `Date/Time` has no domain.
fn is_resource(heading: &str) -> bool {
    let is_a_label = |domain: &str| ["kubernetes.io", "k8s.io", "jupyter.org"].iter().any(|end| domain.ends_with(end));
    let has_a_domain = heading.split_once('/').is_none_or(|(domain, _)| domain.contains('.') && !is_a_label(domain));
    has_a_domain && format!("{heading}=1").parse::<Extended>().is_ok()
}

impl CsvHeader {
    /// Leaves `text` at the first row under it.
    pub fn find(text: &mut impl BufRead) -> Result<Self, TableError> {
        for row in 1..=MOST_TITLE_ROWS + 1 {
            let mut line = Vec::new();
            let read = text.by_ref().take(LONGEST_HEADER).read_until(b'\n', &mut line);
            read.map_err(|error| TableError { row, problem: error.to_string() })?;
            let readings = DELIMITERS.into_iter().filter_map(|delimiter| Self::read(&line, delimiter, row));
            // A title may well say "Start", but names no second column.
            if let Some(header) = readings.into_iter().find(|header| header.columns.iter().flatten().count() > 1) {
                return header.checked().map_err(|problem| TableError { row, problem });
            }
        }
        Err(TableError { row: 1, problem: format!("no header was found. The table must begin with `{EXAMPLE}`") })
    }

    fn read(line: &[u8], delimiter: u8, row: u64) -> Option<Self> {
        let headings = reader(line, delimiter).records().next()?.ok()?;
        let columns = headings.iter().map(DemandColumn::named).collect();
        let unknown = headings
            .iter()
            .map(str::trim)
            .enumerate()
            .filter(|(_, it)| !it.is_empty() && DemandColumn::named(it).is_none());
        let (resources, ignored): (Vec<_>, Vec<_>) = unknown.partition(|(_, heading)| is_resource(heading));
        let resources = resources.into_iter().map(|(place, name)| (place, name.into())).collect();
        let ignored = ignored.into_iter().map(|(_, heading)| text::quote(heading)).collect();
        Some(Self { row, delimiter, ignored, columns, resources })
    }

    fn checked(self) -> Result<Self, String> {
        let count = |column| self.columns.iter().filter(|&&found| found == Some(column)).count();
        let lacks = |what| Err(format!("the header has no {what}. It should read `{EXAMPLE}`"));
        if count(DemandColumn::Start) == 0 {
            return lacks("started_at");
        }
        if count(DemandColumn::End) == 0 {
            return lacks("ended_at");
        }
        if self.sizes().next().is_none() {
            return lacks("cpu, memory_gib or gpu");
        }
        if let Some((heading, name)) = self.ignored.iter().find_map(|it| Some((it, self.meant_by(it)?))) {
            return Err(format!(
                "the column `{heading}` may hold what the Spaces ask for, and without it they would look smaller. \
                 Name it as in {name}, or delete it"
            ));
        }
        if let Some((_, name)) =
            self.resources.iter().find(|it| self.resources.iter().any(|other| other.1 == it.1 && other.0 != it.0))
        {
            return Err(format!("two columns are for {}: delete one", text::quote(name)));
        }
        match self.columns.iter().flatten().find(|&&column| count(column) > 1) {
            Some(column) => Err(format!("two columns are for {}: delete one", format!("{column:?}").to_lowercase())),
            None => Ok(self),
        }
    }

    /// The right name for a heading that speaks of a resource which no other column gives.
    fn meant_by(&self, heading: &str) -> Option<&'static str> {
        let lacks = |column| self.place_of(column).is_none();
        let lower = heading.to_lowercase();
        lower.split(|c: char| !c.is_alphabetic()).find_map(|word| match word {
            "cpu" | "cpus" | "vcpu" | "vcpus" | "millicores" if lacks(DemandColumn::Cpu) => {
                Some("`cpu`, with cells such as 4 or 500m")
            }
            "mem" | "memory" | "ram" if lacks(DemandColumn::Memory) => {
                Some("`memory`, with cells such as 8Gi or 512Mi")
            }
            "gpu" | "gpus" if lacks(DemandColumn::Gpu) && self.resources.is_empty() => Some("`gpu`"),
            "mig" if self.resources.is_empty() => Some("`nvidia.com/mig-1g.5gb`"),
            "neuron" | "neuroncore" | "neuroncores" if self.resources.is_empty() => Some("`aws.amazon.com/neuron`"),
            _ => None,
        })
    }

    /// The places of the columns that hold one.
    fn sizes(&self) -> impl Iterator<Item = usize> {
        let plain = [DemandColumn::Cpu, DemandColumn::Memory, DemandColumn::Gpu]
            .into_iter()
            .filter_map(|column| self.place_of(column));
        plain.chain(self.resources.iter().map(|(place, _)| *place))
    }

    /// Empty if the table has no such column.
    pub fn cell<'a>(&self, record: &'a StringRecord, column: DemandColumn) -> &'a str {
        self.place_of(column).and_then(|place| record.get(place)).unwrap_or_default().trim()
    }

    /// Each one's name and cell.
    pub fn other_resources<'a>(&'a self, record: &'a StringRecord) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.resources.iter().filter_map(|(place, name)| Some((name.as_str(), record.get(*place)?.trim())))
    }

    fn place_of(&self, column: DemandColumn) -> Option<usize> {
        self.columns.iter().position(|&found| found == Some(column))
    }

    pub fn is_repeated_in(&self, record: &StringRecord) -> bool {
        let start = self.cell(record, DemandColumn::Start);
        !start.starts_with(|c: char| c.is_ascii_digit()) && DemandColumn::named(start) == Some(DemandColumn::Start)
    }

    /// Some programs drop a row's last cells if they are empty. One with no size at all was cut short.
    pub fn check_width(&self, record: &StringRecord) -> Result<(), String> {
        let (cells, columns) = (record.len(), self.columns.len());
        if record.iter().skip(columns).any(|cell| !cell.trim().is_empty()) {
            return Err(format!("it has {cells} cells for {columns} columns: quote any cell that holds the delimiter"));
        }
        if self.place_of(DemandColumn::Start) >= Some(cells) || self.sizes().all(|place| place >= cells) {
            return Err(format!("it has only {cells} of {columns} cells: complete it, or delete it"));
        }
        Ok(())
    }
}
