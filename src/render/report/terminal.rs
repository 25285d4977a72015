//! The report for a terminal.

use canary_core::slo::Report;

use super::{format, status, tables};
use crate::render::table::TextTable;

pub fn render(report: &Report) -> String {
    let mut sections = vec![format!("{}: {}\n{}\n", format::TITLE, format::subtitle(report), status::headline(report))];
    sections.extend(tables::all(report).iter().map(TextTable::terminal));
    let changes =
        String::from_iter(super::changes::all(report).iter().map(|it| format!("  {} {}\n", it.action, it.reason)));
    sections.extend((!changes.is_empty()).then(|| format!("What to change\n{changes}")));
    let notes: String = format::notes(report).iter().map(|note| format!("  {note}\n")).collect();
    sections.extend((!notes.is_empty()).then(|| format!("Notes\n{notes}")));
    sections.join("\n")
}
