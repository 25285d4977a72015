//! A diagnosis for the terminal: a line for each check, each fix under its finding, and the forecast last.

use anstyle::{AnsiColor, Style};
use canary_core::doctor::{Check, Diagnosis, FixStep, Severity};
use canary_core::text::count;
use textwrap::WordSplitter;

const BOLD: Style = Style::new().bold();
const WIDTH: usize = 110;
/// Where a check's message starts.
const MARGIN: usize = 34;

pub fn text(diagnosis: &Diagnosis) -> String {
    let mut lines = Vec::new();
    for group in diagnosis.checks.chunk_by(|a, b| a.group == b.group) {
        lines.extend(group.first().map(|check| format!("{BOLD}{}{BOLD:#}", check.group)));
        lines.extend(group.iter().flat_map(check));
        lines.push(String::new());
    }
    lines.extend([tally(diagnosis), String::new(), format!("{BOLD}Forecast{BOLD:#}")]);
    let closing = diagnosis
        .forecasts
        .iter()
        .map(|forecast| &forecast.message)
        .chain(diagnosis.cost.iter().map(|cost| &cost.message));
    lines.extend(
        closing
            .flat_map(|message| wrap(message, super::width(WIDTH).saturating_sub(2)))
            .map(|line| format!("  {line}")),
    );
    lines.join("\n")
}

fn check(check: &Check) -> Vec<String> {
    let colour = match check.status {
        Severity::Ok => AnsiColor::Green.on_default(),
        Severity::Unknown => AnsiColor::Cyan.on_default(),
        Severity::Warning => AnsiColor::Yellow.on_default().bold(),
        Severity::Error => AnsiColor::Red.on_default().bold(),
    };
    let mut body: Vec<String> = check.message.lines().flat_map(|line| wrap(line, message_width())).collect();
    for step in &check.fix {
        match step {
            // Never wrapped, so that it can be pasted.
            FixStep::Run(command) => body.push(format!("$ {BOLD}{command}{BOLD:#}")),
            FixStep::Advice(advice) => body.extend(wrap(&format!("Fix: {advice}"), message_width())),
        }
    }
    let head = format!("  {colour}{:<8}{colour:#} {:<23}", check.status.to_string(), check.id);
    let margins = std::iter::once(head).chain(std::iter::repeat(" ".repeat(MARGIN)));
    margins.zip(body).map(|(margin, line)| margin + &line).collect()
}

fn tally(diagnosis: &Diagnosis) -> String {
    let of = |status| diagnosis.checks.iter().filter(|check| check.status == status).count();
    let (errors, warnings) = (count(of(Severity::Error), "error"), count(of(Severity::Warning), "warning"));
    format!("{errors}, {warnings}, {} unknown, {} ok", of(Severity::Unknown), of(Severity::Ok))
}

/// On a very narrow terminal, lines that overflow read better than one word a line.
fn message_width() -> usize {
    super::width(WIDTH).saturating_sub(MARGIN).max(40)
}

/// Breaks only at spaces, so that a name can still be copied.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_broken() {
        assert_eq!(wrap("see the pool spaces-canary-cold now", 12), ["see the pool", "spaces-canary-cold", "now"]);
    }
}
