//! What the name of the file that `--output` names says.

use std::path::Path;

/// The format that the file's name ends in, as `.md` for Markdown.
pub fn format_by_name<Format: clap::ValueEnum>(output: Option<&Path>) -> Option<Format> {
    Format::from_str(output?.extension()?.to_str()?, true).ok()
}
