//! The SLO report in each of its formats.

mod changes;
mod charts;
mod cost;
mod csv;
mod format;
pub mod html;
mod markdown;
mod status;
mod summary;
mod tables;
mod terminal;
#[cfg(test)]
mod tests;
mod users;

use canary_core::slo::Report;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ReportFormat {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    Csv,
    #[value(alias = "htm")]
    Html,
}

impl ReportFormat {
    /// Ends with a newline.
    pub fn render(self, report: &Report) -> String {
        match self {
            Self::Table => terminal::render(report),
            // Plain data with string keys always serializes.
            Self::Json => serde_json::to_string(report).unwrap_or_default() + "\n",
            Self::Markdown => markdown::render(report),
            Self::Csv => csv::render(report),
            Self::Html => html::page(report),
        }
    }
}
