//! Demand as a table, in the ways that people and spreadsheets save one.

mod amounts;
mod dates;
mod header;
#[cfg(test)]
mod tests;

use std::io::{BufReader, Read};

use amounts::AmountReader;
use canary_core::objects::{Extended, Resources};
use canary_core::sizing::Dimensions;
use canary_core::sizing::history::{STILL_RUNNING, SpaceRequest, ZoneNumbers};
use canary_core::sizing::limits::PastLimit;
use canary_core::sizing::time::Ms;
use canary_core::text;
use csv::StringRecord;
pub use dates::DateOrder;
use dates::Dates;
use header::{CsvHeader, DemandColumn};
use jiff::tz::TimeZone;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("row {row}: {problem}")]
pub struct TableError {
    /// The line of the file, which is also the row that a spreadsheet shows.
    pub row: u64,
    pub problem: String,
}

#[derive(Debug, Default, PartialEq)]
pub struct Table {
    /// Each with its row.
    pub sessions: Vec<(SpaceRequest, u64)>,
    pub ignored_columns: Vec<String>,
    /// Whether a time had no offset, and so was read in the given zone.
    pub has_local_times: bool,
}

enum CellError {
    /// It can be read in two ways, and a later row may yet show which is meant.
    Unsettled(String),
    Wrong(String),
}

impl From<String> for CellError {
    fn from(problem: String) -> Self {
        Self::Wrong(problem)
    }
}

/// What a table is read with.
pub struct CsvSettings<'a> {
    pub zone: &'a TimeZone,
    /// Needed only where no date shows it.
    pub order: Option<DateOrder>,
    pub zones: &'a mut ZoneNumbers,
    /// What other files have left of the limit.
    pub most_sessions: usize,
}

/// Reads the text of an [`Input`](super::input::Input) in one pass, and stops at the first row that is wrong.
pub fn parse(text: impl Read, terms: CsvSettings) -> Result<Table, TableError> {
    let mut text = BufReader::new(text);
    let header = CsvHeader::find(&mut text)?;
    let (dates, amounts) = (Dates::new(terms.zone, terms.order), AmountReader::new(header.delimiter));
    let mut rows = Rows { header: &header, dates, amounts, zones: terms.zones };
    let (mut reader, mut record) = (header::reader(text, header.delimiter), StringRecord::new());
    let (mut sessions, mut unsettled) = (Vec::new(), Vec::new());
    loop {
        let more = reader.read_record(&mut record);
        // A record's own position is before any blank lines that lead it, so count from its end.
        let row = header.row + reader.position().line() - 1;
        let fault = |problem| TableError { row, problem };
        if !more.map_err(|error| fault(error.to_string()))? {
            break;
        }
        // The header comes again where files were joined.
        if record.iter().all(|cell| cell.trim().is_empty()) || header.is_repeated_in(&record) {
            continue;
        }
        if sessions.len() == terms.most_sessions {
            return Err(fault(PastLimit::Sessions.to_string()));
        }
        header.check_width(&record).and_then(|()| rows.learn_from(&record)).map_err(fault)?;
        let session = match rows.session(&record) {
            Ok(session) => session,
            Err(CellError::Wrong(problem)) => return Err(fault(problem)),
            Err(CellError::Unsettled(_)) => {
                unsettled.push((sessions.len(), record.clone()));
                SpaceRequest::default()
            }
        };
        sessions.push((session, row));
    }
    for (place, record) in unsettled {
        let (session, row) = &mut sessions[place];
        let fault = |(CellError::Unsettled(problem) | CellError::Wrong(problem))| TableError { row: *row, problem };
        *session = rows.session(&record).map_err(fault)?;
    }
    if let [(_, row), _, ..] = sessions[..]
        && !rows.dates.has_times
    {
        let problem = "it has a date and no time, as has every row: save those columns with the time of day".into();
        return Err(TableError { row, problem });
    }
    Ok(Table { sessions, has_local_times: rows.dates.has_local_times, ignored_columns: header.ignored })
}

struct Rows<'a> {
    header: &'a CsvHeader,
    dates: Dates<'a>,
    amounts: AmountReader,
    zones: &'a mut ZoneNumbers,
}

impl Rows<'_> {
    /// How the table writes its dates and its decimals.
    fn learn_from(&mut self, record: &StringRecord) -> Result<(), String> {
        let cell = |column| self.header.cell(record, column);
        [DemandColumn::Cpu, DemandColumn::Memory, DemandColumn::Gpu]
            .into_iter()
            .for_each(|column| self.amounts.learn_mark(cell(column)));
        [DemandColumn::Start, DemandColumn::End].into_iter().try_for_each(|column| self.dates.learn_order(cell(column)))
    }

    fn session(&mut self, record: &StringRecord) -> Result<SpaceRequest, CellError> {
        let cell = |column| self.header.cell(record, column);
        let (start, end) = self.times(cell(DemandColumn::Start), cell(DemandColumn::End))?;
        let mut size = Dimensions::pod(
            self.amounts.count(cell(DemandColumn::Cpu), "CPUs")?,
            self.amounts.memory(cell(DemandColumn::Memory))?,
            self.amounts.count(cell(DemandColumn::Gpu), "GPUs")?,
        );
        let mut others = Resources::default();
        for (name, cell) in self.header.other_resources(record) {
            others.0.insert(name.into(), self.amounts.other(cell, name)?);
        }
        if !others.is_empty() {
            size.extended = Extended::of(&others);
        }
        let zone = Some(cell(DemandColumn::Zone)).filter(|zone| !zone.is_empty()).map(|zone| {
            let refusal = || format!("`{}` is past the limit of {} zones", text::quote(zone), ZoneNumbers::MOST);
            self.zones.number(zone).ok_or_else(refusal)
        });
        Ok(SpaceRequest { start, end, size, zone: zone.transpose()?, ..SpaceRequest::default() })
    }

    /// In the hour that the clocks repeat, the other cell may leave only one reading.
    fn times(&mut self, start: &str, end: &str) -> Result<(Ms, Ms), CellError> {
        if start.is_empty() {
            return Err(CellError::Wrong("it has no start: fill it in, or delete the row".into()));
        }
        let [early_start, late_start] = self.dates.read(start)?;
        let [early_end, late_end] = if end.is_empty() { [STILL_RUNNING; 2] } else { self.dates.read(end)? };
        let twice = |cell| {
            format!(
                "`{}` comes twice on the night that the clocks go back: add its offset from UTC, as in 02:30+02:00",
                text::quote(cell)
            )
        };
        Err(CellError::Wrong(if late_end < early_start {
            let [end, start] = [end, start].map(text::quote);
            format!("it ends at {end}, before its start at {start}: correct one, or delete the row")
        } else if early_start != late_start && late_start <= late_end {
            twice(start)
        } else if early_end != late_end && early_start <= early_end {
            twice(end)
        } else {
            return Ok((early_start, late_end));
        }))
    }
}
