//! Makes text from a user or a cluster safe to show, and spells durations and counts.

use std::time::Duration;

/// Longest quotation of a cluster's text. Karpenter lists every well-known label in one refusal.
const QUOTE_LIMIT: usize = 400;

/// Replaces whatever could drive a terminal or reorder a line with a space.
pub fn clean(text: &str) -> String {
    text.chars().map(|c| if is_unsafe(c) { ' ' } else { c }).collect()
}

/// A cluster's own words, cleaned and cut to a length that fits in a message.
pub fn quote(text: &str) -> String {
    let mut quoted: String = clean(text).trim().chars().take(QUOTE_LIMIT + 1).collect();
    if quoted.chars().count() > QUOTE_LIMIT {
        quoted.pop();
        quoted.push('…');
    }
    quoted
}

/// As [`quote`], for words whose end says the most.
pub fn quote_end(text: &str) -> String {
    let excess = text.chars().count().saturating_sub(QUOTE_LIMIT);
    let end = quote(&text.chars().skip(excess).collect::<String>());
    if excess > 0 { format!("…{end}") } else { end }
}

fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `41 ms`, `5.52 s` or `6 min 12 s`.
pub fn span(duration: Duration) -> String {
    match duration.as_millis() {
        ms @ 0..1_000 => format!("{ms} ms"),
        ms @ 1_000..120_000 if ms % 1_000 == 0 => format!("{} s", ms / 1_000),
        1_000..120_000 => format!("{:.2} s", duration.as_secs_f64()),
        _ => match (duration.as_secs() / 60, duration.as_secs() % 60) {
            (minutes @ 120.., _) => format!("{} h {} min", minutes / 60, minutes % 60),
            (minutes, 0) => format!("{minutes} min"),
            (minutes, seconds) => format!("{minutes} min {seconds} s"),
        },
    }
}

/// [`span`] for a result's milliseconds.
pub fn span_ms(ms: f64) -> String {
    span(Duration::try_from_secs_f64(ms.round() / 1_000.0).unwrap_or_default())
}

/// Rounded down, so that a near miss never reads as the objective or as 100%.
pub fn percent(share: f64, decimals: i32) -> String {
    let scale = 10_f64.powi(decimals);
    format!("{}%", (share * 100.0 * scale + 1e-7).floor() / scale)
}

/// `1 node`, `2 nodes`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// `a, b and c`. A long list is cut, since a cluster can have thousands of anything.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > SHOWN {
        let rest = items.split_off(SHOWN - 1).len();
        items.push(format!("{rest} more"));
    }
    match items.split_last() {
        Some((last, rest @ [_, ..])) => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// The innermost cause, which is the one that says what really happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

/// The known word that `typed` most likely meant.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|word| (strsim::jaro_winkler(&typed, word), word))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, word)| word)
}

pub fn hours(duration: Duration) -> String {
    format!("{} h", (duration.as_secs_f64() / 360.0).round() / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_never_rounded_up() {
        let spelt = [0.989_999, 0.999_999, 0.99, 0.57, 1.0, 0.0, -1.5].map(|share| percent(share, 2));
        assert_eq!(spelt, ["98.99%", "99.99%", "99%", "57%", "100%", "0%", "-150%"]);
    }

    #[test]
    fn escape_codes_and_direction_overrides_are_removed() {
        assert_eq!(clean("a\x1b[2Jb\u{9b}c\u{202e}d\r\n"), "a [2Jb c d  ");
    }

    #[test]
    fn a_long_quotation_is_cut_between_characters() {
        let quoted = quote(&"é".repeat(1_000));
        assert_eq!(quoted.chars().count(), QUOTE_LIMIT + 1);
        assert!(quoted.ends_with("é…"));
    }

    #[test]
    fn spans_take_the_unit_that_reads_best() {
        let spelt = [41.0, 5_522.2, 30_000.0, 372_000.0, 600_000.0, 9_000_000.0].map(span_ms);
        assert_eq!(spelt, ["41 ms", "5.52 s", "30 s", "6 min 12 s", "10 min", "2 h 30 min"]);
    }
}
