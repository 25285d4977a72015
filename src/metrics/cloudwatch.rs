//! Entries turned into requests within CloudWatch's limits.

mod fetch;
mod foreign_reply;
mod read;
mod resolution;
mod series;
mod setup;

pub use read::read;
pub use resolution::fit;
pub use setup::{SetupError, check, connect};

use std::collections::BTreeMap;

use aws_sdk_cloudwatch::Client;
use aws_sdk_cloudwatch::error::ProvideErrorMetadata;
use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{Dimension, MetricDatum, StandardUnit};
use canary_core::text::quote;
use canary_core::text::root_cause;
use jiff::Timestamp;

use super::samples::{NAMESPACE, OutboxEntry};

/// An entry has at most about 40 samples, so a batch stays below 1,000 datums, 1 MB and 150 values a datum.
pub const ENTRIES_PER_REQUEST: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot publish to CloudWatch: {reason}")]
pub struct PutError {
    reason: String,
    /// CloudWatch refused the data itself, so sending it again cannot help.
    pub is_invalid: bool,
}

pub async fn put(client: &Client, entries: &[&OutboxEntry]) -> Result<(), PutError> {
    let data = datums(entries);
    if data.is_empty() {
        return Ok(());
    }
    let reply = client.put_metric_data().namespace(NAMESPACE).set_metric_data(Some(data)).send().await;
    reply.map(drop).map_err(|error| PutError {
        is_invalid: error.code().is_some_and(|code| {
            code.starts_with("InvalidParameter") || code.starts_with("Missing") && code.contains("Parameter")
        }),
        reason: match error.code() {
            Some(code) if code.starts_with("AccessDenied") => {
                format!("{code}. Allow cloudwatch:PutMetricData for the namespace {NAMESPACE}")
            }
            Some(code) => quote(&format!("{code}: {}", error.message().unwrap_or_default())),
            None => quote(&root_cause(&error)),
        },
    })
}

/// Samples of one series and one minute share a datum, as a histogram's values and counts.
fn datums(entries: &[&OutboxEntry]) -> Vec<MetricDatum> {
    let mut series: BTreeMap<_, (Timestamp, BTreeMap<u64, f64>)> = BTreeMap::new();
    for entry in entries {
        for (metric, value, dimensions) in entry.series().filter(|(_, value, _)| value.is_finite()) {
            let key = (metric, dimensions, entry.at.as_second().div_euclid(60));
            let (_, counts) = series.entry(key).or_insert((entry.at, BTreeMap::new()));
            *counts.entry(value.to_bits()).or_default() += 1.0;
        }
    }
    let datums = series.into_iter().map(|((metric, dimensions, _), (at, counts))| {
        let dimensions =
            dimensions.into_iter().map(|(name, value)| Dimension::builder().name(name).value(value).build());
        MetricDatum::builder()
            .metric_name(metric.to_string())
            .set_dimensions(Some(dimensions.collect::<Vec<_>>()).filter(|dimensions| !dimensions.is_empty()))
            .timestamp(DateTime::from_millis(at.as_millisecond()))
            .unit(if metric.is_in_seconds() { StandardUnit::Seconds } else { StandardUnit::Count })
            .set_values(Some(counts.keys().copied().map(f64::from_bits).collect()))
            .set_counts(Some(counts.into_values().collect()))
            .build()
    });
    datums.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::samples::Metric;

    #[test]
    fn only_samples_of_one_minute_share_a_datum_and_a_bad_value_is_left_out() {
        let entry = |second, value| {
            OutboxEntry::new("c", Some("p"), Timestamp::from_second(second).unwrap()).with(Metric::ProbeGood, value)
        };
        let entries = [entry(0, 1.0), entry(10, 1.0), entry(20, 0.0), entry(30, f64::NAN), entry(60, 1.0)];
        let datums = datums(&entries.iter().collect::<Vec<_>>());
        let histograms: Vec<_> = datums.iter().map(|datum| (datum.values(), datum.counts())).collect();
        assert_eq!(histograms, [(&[0.0, 1.0][..], &[1.0, 2.0][..]), (&[1.0][..], &[1.0][..])]);
    }
}
