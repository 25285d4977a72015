//! The simulator's clock, and stretches of it.

use std::time::Duration;

use jiff::Timestamp;

pub use crate::stretches::{Stretch, clipped, merged, total, without};

/// Unix time, or a length of time.
pub type Ms = i64;

pub const SECOND: Ms = 1_000;
pub const MINUTE: Ms = 60 * SECOND;
pub const QUARTER: Ms = 15 * MINUTE;
pub const HOUR: Ms = 60 * MINUTE;
pub const DAY: Ms = 24 * HOUR;
pub const WEEK: Ms = 7 * DAY;

pub fn ms(length: Duration) -> Ms {
    length.as_millis().min(i32::MAX as u128 * 1_000) as Ms
}

pub fn duration(length: Ms) -> Duration {
    Duration::from_millis(length.max(0).unsigned_abs())
}

pub fn hours(length: Ms) -> f64 {
    length as f64 / HOUR as f64
}

pub fn timestamp(at: Ms) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or(if at < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// The one that holds `at`, among stretches that are in order and apart.
pub fn holding(stretches: &[Stretch], at: Ms) -> Option<&Stretch> {
    stretches.get(stretches.partition_point(|stretch| stretch.end <= at)).filter(|stretch| stretch.contains(&at))
}

/// The moment after which `length` of the stretches is left, or their start if they are shorter.
pub fn start_of_last(stretches: &[Stretch], length: Ms) -> Ms {
    let mut left = length;
    for stretch in stretches.iter().rev() {
        left -= stretch.end - stretch.start;
        if left <= 0 {
            return stretch.start - left;
        }
    }
    stretches.first().map_or(0, |first| first.start)
}
