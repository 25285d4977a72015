//! The cells that hold a size. An empty one is none of that resource. `1,500` is never guessed at.

use canary_core::objects::Quantity;
use canary_core::sizing::dimensions::GIB;
use canary_core::text;

use super::CellError;

const MARKS: [char; 2] = ['.', ','];

/// Knows which marks the table writes before decimals.
pub struct AmountReader {
    marks: Vec<char>,
    /// Those seen in amounts of small units, such as megabytes. These nearly always have thousands and no decimals.
    in_small_units: Vec<char>,
}

impl AmountReader {
    /// Where commas part the cells, a dot is a decimal point.
    pub fn new(delimiter: u8) -> Self {
        Self { marks: Vec::from_iter((delimiter == b',').then_some('.')), in_small_units: Vec::new() }
    }

    /// One amount such as `0,5` settles what a comma is for the whole table.
    pub fn learn_mark(&mut self, cell: &str) {
        if whole(cell).is_some() {
            return;
        }
        let (number, unit) = parts(cell);
        let Some(mark) = number.chars().find(|c| MARKS.contains(c)).filter(|_| !may_be_thousands(number)) else {
            return;
        };
        for marks in [&mut self.marks].into_iter().chain(is_small(unit).then_some(&mut self.in_small_units)) {
            marks.extend((!marks.contains(&mark)).then_some(mark));
        }
    }

    /// `4`, `0.5`, `0,5` or `500m`.
    pub fn count(&self, cell: &str, what: &str) -> Result<Quantity, CellError> {
        if let Some(units) = whole(cell) {
            return Ok(Quantity::whole(units));
        }
        let amount = self.read(cell, Some(parts(cell).1).filter(|unit| ["", "m"].contains(unit)))?;
        Ok(amount.ok_or_else(|| format!("`{}` is not a number of {what}: write 4, 0.5 or 500m", text::quote(cell)))?)
    }

    /// A bare number is of gibibytes.
    pub fn memory(&self, cell: &str) -> Result<Quantity, CellError> {
        if let Some(gibibytes) = whole(cell) {
            return Ok(Quantity::whole(gibibytes * GIB));
        }
        let unit = match parts(cell).1.to_lowercase().as_str() {
            "" | "gi" | "gib" => Some("Gi"),
            "mi" | "mib" => Some("Mi"),
            "ti" | "tib" => Some("Ti"),
            "ki" | "kib" => Some("Ki"),
            "g" | "gb" => Some("G"),
            "m" | "mb" => Some("M"),
            "t" | "tb" => Some("T"),
            _ => None,
        };
        let refusal = || format!("`{}` is not an amount of memory: write 16, 8Gi or 512Mi", text::quote(cell));
        Ok(self.read(cell, unit)?.ok_or_else(refusal)?)
    }

    /// Of any other resource, with Kubernetes' units.
    pub fn other(&self, cell: &str, name: &str) -> Result<Quantity, CellError> {
        let refusal = || {
            let [cell, name] = [cell, name].map(text::quote);
            format!("`{cell}` is not an amount of {name}: write a number, or rename the column if it is no resource")
        };
        Ok(self.read(cell, Some(parts(cell).1))?.ok_or_else(refusal)?)
    }

    /// `None` if it is no amount.
    fn read(&self, cell: &str, unit: Option<&str>) -> Result<Option<Quantity>, CellError> {
        if cell.is_empty() {
            return Ok(Some(Quantity::ZERO));
        }
        let (number, written_unit) = parts(cell);
        let marks = if is_small(written_unit) { &self.in_small_units } else { &self.marks };
        if may_be_thousands(number) && !number.contains(marks.as_slice()) {
            let (whole, decimal) = (number.replace(MARKS, ""), number.replace(',', "."));
            return Err(CellError::Unsettled(format!(
                "`{}` could have thousands or decimals, and no other row shows which. Write {whole}{written_unit} or \
                 {decimal}0{written_unit}",
                text::quote(cell)
            )));
        }
        // Spaces may part thousands, and nothing else.
        let is_one_number =
            number.split_whitespace().skip(1).all(|group| group.split(MARKS).next().is_some_and(|it| it.len() == 3));
        let digits = number.chars().filter(|c| !c.is_whitespace()).map(|c| if c == ',' { '.' } else { c });
        let spelt = unit.filter(|_| is_one_number).map(|unit| digits.chain(unit.chars()).collect::<String>());
        Ok(spelt.and_then(|spelt| spelt.parse().ok()).filter(|amount| *amount >= Quantity::ZERO))
    }
}

/// Most of a large table's millions of cells are such, and need no closer look.
fn whole(cell: &str) -> Option<i64> {
    cell.parse::<u32>().ok().map(i64::from)
}

/// The number and the unit.
fn parts(cell: &str) -> (&str, &str) {
    let (number, unit) = cell.split_at(cell.trim_end_matches(char::is_alphabetic).len());
    (number.trim_end(), unit)
}

fn is_small(unit: &str) -> bool {
    unit.starts_with(['m', 'M', 'k', 'K'])
}

fn may_be_thousands(number: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    number.trim_start_matches('+').split_once(MARKS).is_some_and(|(first, rest)| {
        (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && rest.len() == 3
            && is_digits(first)
            && is_digits(rest)
    })
}
