//! Seeded demand, and the cluster that most tests play it in.

mod advice;
mod properties;
mod simulator;
mod theory;
mod workshop;

use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::history::SpaceRequest;
use super::sessions::SortedSessions;
use super::simulator::{Replay, replay};
use super::time::{HOUR, Ms, SECOND};
use super::{DemandHistory, Dimensions, Model, Pool, SizingQuestion};

/// A Monday.
const MONDAY: &str = "2026-01-05T00:00:00Z";

fn at(text: &str) -> Ms {
    text.parse::<Timestamp>().unwrap().as_millisecond()
}

fn cpus(cpus: i64) -> Dimensions {
    Dimensions { millicpus: cpus * 1_000, pods: 1, ..Dimensions::default() }
}

/// Nodes of that many CPUs, and the guide's times.
fn model(node_cpus: i64) -> Model {
    Model::new(Dimensions { pods: 110, ..cpus(node_cpus) })
}

fn question() -> SizingQuestion {
    SizingQuestion {
        objective: 0.95,
        within: 60 * SECOND,
        time_zone: TimeZone::UTC,
        placeholder: cpus(2),
        may_resize: false,
        max_placeholders: 20,
        may_pass_the_cap: false,
        current: None,
        current_since: None,
        excluded: Vec::new(),
        price: None,
    }
}

fn session(start: Ms, lasts: Ms, size: Dimensions) -> SpaceRequest {
    SpaceRequest { start, end: start + lasts, size, ..SpaceRequest::default() }
}

fn exponential(rng: &mut Rng, mean: Ms) -> Ms {
    (-(1.0 - rng.f64()).ln() * mean as f64) as Ms
}

/// Poisson starts from `from` for `length`, at `rate(moment)` an hour, which is at most `peak`.
fn poisson(seed: u64, (from, length): (Ms, Ms), lasts: Ms, peak: f64, rate: impl Fn(Ms) -> f64) -> Vec<SpaceRequest> {
    let (mut rng, mut now, mut requests) = (Rng::with_seed(seed), from, Vec::new());
    while now < from + length {
        now += exponential(&mut rng, (HOUR as f64 / peak) as Ms);
        if rng.f64() * peak < rate(now) && now < from + length {
            requests.push(session(now, exponential(&mut rng, lasts) + 1, cpus(2)));
        }
    }
    requests
}

fn history(requests: Vec<SpaceRequest>) -> DemandHistory {
    let mut history = DemandHistory::default();
    history.add_table(requests);
    history
}

/// From the first start to the last end.
fn play(requests: &[SpaceRequest], model: &Model, pool: &Pool) -> Replay {
    let history = history(requests.to_vec());
    replay(&SortedSessions::new(&history.requests, history.span().unwrap()), model, pool)
}
