//! Reads what people type into a config file or a plan: TOML, and the values that both have.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde::de::DeserializeOwned;

use crate::text;

const LONGEST: Duration = Duration::from_secs(86_400);

/// What is wrong with a file, and where.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct SyntaxError {
    pub line: usize,
    pub problem: String,
}

/// The line, from 1, that holds the byte at `offset`.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}

pub fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T, SyntaxError> {
    toml::from_str(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        SyntaxError { line, problem: explain(error.message().trim(), text.lines().nth(line - 1).unwrap_or_default()) }
    })
}

/// A value as it was typed, whether or not it was quoted.
pub fn as_text(value: &toml::Value) -> String {
    match value {
        toml::Value::String(text) => text.clone(),
        toml::Value::Datetime(datetime) => datetime.to_string(),
        other => other.to_string(),
    }
}

fn explain(message: &str, line: &str) -> String {
    if message.starts_with("unknown field") {
        let mut quoted = message.split('`').skip(1).step_by(2);
        let (typed, known): (_, Vec<&str>) = (quoted.next().unwrap_or_default(), quoted.collect());
        return match text::nearest(typed, known.iter().copied()) {
            Some(near) => format!("unknown key `{typed}`. Did you mean `{near}`?"),
            None => format!("unknown key `{typed}`. The keys here are {}", known.join(", ")),
        };
    }
    let message = [
        ("a nonzero usize", "a whole number, 1 or more"),
        ("usize", "a whole number"),
        ("u16", "a whole number up to 65535"),
    ]
    .iter()
    .fold(message.to_owned(), |message, (rust, plain)| {
        message.replace(&format!("expected {rust}"), &format!("expected {plain}"))
    });
    let hint = match () {
        () if line.contains(['“', '”', '‘', '’']) => ". Use straight quotes",
        () if line.trim() == "[probe]" => ". Write [[probe]], with two brackets",
        () if line.trim() == "[window]" => ". Write [[window]], with two brackets",
        () if line.trim() == "[watch.promise]" => ". Write [[watch.promise]], with two brackets",
        () if line.contains('\\') => ". Put a Windows path in 'single quotes'",
        () => "",
    };
    format!("{} (in `{}`){hint}", message.trim_end_matches('.'), text::quote(line))
}

/// A wait of up to a day. Zero is allowed.
pub fn wait(text: &str) -> Result<Duration, String> {
    // Lower case, because to humantime `2M` is two months.
    let spelt = text.trim().replace('\u{a0}', " ").to_lowercase();
    match humantime::parse_duration(&spelt) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        Ok(_) => Err(format!("`{text}` is longer than the limit of 24 hours")),
        Err(_) => Err(format!("`{text}` is not a duration: give a unit, as in 30s, 2m or 1m30s")),
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    Some(wait(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| format!("`{text}` must be more than zero"))
}

/// The name of a Kubernetes object. It goes into URLs and selectors, so nothing else is let through.
pub fn name(text: &str) -> Result<String, String> {
    let name = text.trim();
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid = name.len() <= 253
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.chars().all(|c| is_edge(c) || c == '-' || c == '.');
    is_valid
        .then(|| name.to_owned())
        .ok_or_else(|| format!("`{text}` is not a Kubernetes name: use lower-case letters, digits, `-` and `.`"))
}

/// A share, as `0.99` or `99%`.
pub fn fraction(text: &str) -> Result<f64, String> {
    let (number, exponent) = text.trim().strip_suffix('%').map_or((text.trim(), ""), |percent| (percent.trim(), "e-2"));
    let share = format!("{number}{exponent}").parse::<f64>().ok();
    share
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| format!("`{text}` is not a share from 0 to 1: write 0.99 or \"99%\""))
}

pub fn time_zone(text: &str) -> Result<TimeZone, String> {
    TimeZone::get(text.trim())
        .ok()
        .filter(|zone| !zone.is_unknown())
        .ok_or_else(|| format!("`{text}` is not a time zone: use an IANA name such as UTC or America/Los_Angeles"))
}
