//! The report for a wiki, a ticket or a pull request.

use canary_core::slo::Report;

use super::{format, status, tables};
use crate::render::table::{TextTable, escape_markdown};

pub fn render(report: &Report) -> String {
    let subtitle = escape_markdown(&format::subtitle(report));
    let headline = status::headline(report);
    let mut sections = vec![format!("# {}\n\n{subtitle}\n\n**{headline}**\n", format::TITLE)];
    sections.extend(tables::all(report).iter().map(TextTable::markdown));
    let change = |it: super::changes::Suggestion| {
        format!("- **{}** {}\n", escape_markdown(&it.action), escape_markdown(&it.reason))
    };
    let changes = String::from_iter(super::changes::all(report).into_iter().map(change));
    sections.extend((!changes.is_empty()).then(|| format!("## What to change\n\n{changes}")));
    let notes: String = format::notes(report).iter().map(|note| format!("- {}\n", escape_markdown(note))).collect();
    sections.extend((!notes.is_empty()).then(|| format!("## Notes\n\n{notes}")));
    sections.join("\n")
}
