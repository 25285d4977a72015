//! Finds the results in a line, which may also hold a log prefix, a torn result or several whole ones.

use std::ops::Range;

use canary_core::record::{Loss, SCHEMA, StartResult};
use memchr::memmem;
use serde::Deserialize;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// How every result that the canary writes begins.
const OPENING: &[u8] = b"{\"schema\"";

/// A torn result has a few dozen inner objects. Without a bound, a long line of braces would take quadratic time.
const MOST_FALSE_STARTS: usize = 100;

#[expect(clippy::large_enum_variant, reason = "nearly every line is a result, so a box would only cost time")]
pub enum LinePart {
    Result(StartResult),
    /// Began as a result but cannot be read.
    Damaged,
    /// A result of this later schema.
    Newer(u64),
    /// A result of our schema, with a later release's word in it.
    TooNew,
    Loss(Loss),
    /// A whole line of logs or the like.
    Other,
}

/// A line has several when `cat` joins a file that lacks its last newline, and none when it is blank.
pub fn parts_of(line: &[u8]) -> Vec<LinePart> {
    let mut rest = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii();
    if rest.is_empty() {
        return Vec::new();
    }
    if !was_a_result(rest) {
        return vec![Loss::from_line(rest).map_or(LinePart::Other, LinePart::Loss)];
    }
    if let Some(result) = str::from_utf8(rest).ok().and_then(StartResult::from_line) {
        return vec![LinePart::Result(result)];
    }
    let mut parts = Vec::new();
    while let Some((place, part)) = first_result(rest) {
        if was_a_result(&rest[..place.start]) {
            parts.push(LinePart::Damaged);
        }
        parts.push(part);
        rest = &rest[place.end..];
    }
    if was_a_result(rest) {
        parts.push(LinePart::Damaged);
    }
    parts
}

/// Whether only a journal would hold this line. A report in JSON has a `schema` too.
pub fn is_journals(line: &[u8]) -> bool {
    let is_results = |part: &LinePart| match part {
        LinePart::Result(_) | LinePart::Newer(_) | LinePart::TooNew | LinePart::Loss(_) => true,
        LinePart::Damaged => memmem::find(line, b"\"schema\":1,\"id\"").is_some(),
        LinePart::Other => false,
    };
    parts_of(line).iter().any(is_results)
}

fn first_result(bytes: &[u8]) -> Option<(Range<usize>, LinePart)> {
    memchr::memchr_iter(b'{', bytes).take(MOST_FALSE_STARTS).find_map(|start| {
        let (length, part) = leading_result(&bytes[start..])?;
        Some((start..start + length, part))
    })
}

/// The result that `bytes` begin with, and its length.
fn leading_result(bytes: &[u8]) -> Option<(usize, LinePart)> {
    #[derive(Deserialize)]
    struct SchemaOnly {
        schema: u64,
    }
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    let SchemaOnly { schema } = values.next()?.ok()?;
    let length = values.byte_offset();
    if schema > SCHEMA.into() {
        return Some((length, LinePart::Newer(schema)));
    }
    let text = str::from_utf8(&bytes[..length]).ok()?;
    let too_new = || StartResult::is_too_new(text).then_some(LinePart::TooNew);
    Some((length, StartResult::from_line(text).map(LinePart::Result).or_else(too_new)?))
}

fn was_a_result(bytes: &[u8]) -> bool {
    !bytes.is_empty() && (OPENING.starts_with(bytes) || memmem::find(bytes, b"\"schema\"").is_some())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{fixture, seeded};

    fn result() -> String {
        std::fs::read_to_string(fixture("formats/journal-1.jsonl")).unwrap().lines().next().unwrap().into()
    }

    /// Results, and damaged pieces.
    fn count(line: &str) -> (usize, usize) {
        let parts = parts_of(line.as_bytes());
        let results = parts.iter().filter(|part| matches!(part, LinePart::Result(_))).count();
        let damaged = parts.iter().filter(|part| matches!(part, LinePart::Damaged)).count();
        (results, damaged)
    }

    #[test]
    fn a_prefix_hides_no_result_whatever_the_order_of_its_keys() {
        let sorted: std::collections::BTreeMap<String, serde_json::Value> = serde_json::from_str(&result()).unwrap();
        let line = format!("[pod/canary] {{x}} {}", serde_json::to_string(&sorted).unwrap());
        assert_eq!(count(&line), (1, 0));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_shares_a_line_is_read_or_counted_as_damaged(before in 0..3_usize, after in 0..3_usize, cut: prop::sample::Index) {
            let whole = result();
            let torn = &whole[..1 + cut.index(whole.len() - 1)];
            let line = [&whole.repeat(before), torn, &whole.repeat(after)].concat();
            prop_assert_eq!(count(&line), (before + after, 1));
        }
    }
}
