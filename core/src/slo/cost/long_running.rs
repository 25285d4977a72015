//! The Spaces that ran through nights with no idle shutdown. Nothing shows whether one was in use.

use std::collections::BTreeMap;

use internment::Intern;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::Serialize;

use super::rounded;
use super::tally::{in_ms, price_of};
use crate::record::nodes::LongRun;
use crate::slo::ReportTerms;
use crate::slo::period::timestamp;
use crate::stretches::{self, Stretch};
use crate::text;

/// A Space that runs at this hour of the clock has run through that night, and at that one through a day of the weekend.
const NIGHT: i8 = 3;
const NOON: i8 = 12;

#[derive(Debug, Serialize)]
pub struct LongRunning {
    pub cluster: Option<String>,
    pub namespace: Intern<String>,
    /// `None` where no Space may be named.
    pub name: Option<String>,
    pub template: Option<Intern<String>>,
    /// Of its first long run that reaches into the period.
    pub started_at: Timestamp,
    pub hours: f64,
    pub nights: usize,
    pub weekend_days: usize,
    /// Those for which such Spaces alone kept its node, or its share of them.
    pub node_hours: f64,
    pub amount: Option<f64>,
}

/// By cluster, namespace and name.
#[derive(Debug, Default)]
pub(super) struct LongRuns(BTreeMap<(Option<String>, Intern<String>, String), RunSums>);

#[derive(Debug, Default)]
struct RunSums {
    during: Vec<Stretch>,
    template: Option<Intern<String>>,
    started_at: Option<Timestamp>,
    /// Some line says that it has no idle shutdown.
    is_confirmed: bool,
    node_hours: f64,
    amount: Option<f64>,
}

impl LongRuns {
    pub fn add(&mut self, run: LongRun, during: Stretch, terms: &ReportTerms) {
        let Some(counted) = stretches::clipped(std::slice::from_ref(&during), &in_ms(terms.period)).pop() else {
            return;
        };
        if run.idle_shutdown == Some(true) || !terms.selection.has_users_of(Some(&run.namespace)) {
            return;
        }
        let sums = self.0.entry((run.cluster, run.namespace, run.name)).or_default();
        let share =
            stretches::total(&stretches::cover(&mut sums.during, counted)) as f64 / (during.end - during.start) as f64;
        let hours = run.alone_seconds / 3_600.0 * share;
        sums.template = run.template;
        sums.started_at = sums.started_at.into_iter().chain([run.started_at]).min();
        sums.is_confirmed |= run.idle_shutdown.is_some();
        sums.node_hours += hours;
        if let Some(price) = price_of(run.kind, &terms.prices) {
            *sums.amount.get_or_insert(0.0) += hours * price;
        }
    }

    /// The most node-hours first.
    pub fn listed(self, terms: &ReportTerms, notes: &mut Vec<String>) -> Vec<LongRunning> {
        let (mut listed, mut unread) = (Vec::new(), 0);
        for ((cluster, namespace, name), sums) in self.0 {
            let days = |hour| sums.during.iter().flat_map(move |during| days_with(hour, during, &terms.zone));
            let nights = days(NIGHT).count();
            unread += usize::from(nights > 0 && !sums.is_confirmed);
            listed.extend((nights > 0 && sums.is_confirmed).then(|| LongRunning {
                cluster,
                namespace,
                name: Some(name),
                template: sums.template,
                started_at: sums.started_at.unwrap_or_default(),
                hours: rounded(stretches::total(&sums.during) as f64 / 3_600_000.0),
                nights,
                weekend_days: days(NOON).filter(|day| matches!(day, Weekday::Saturday | Weekday::Sunday)).count(),
                node_hours: rounded(sums.node_hours),
                amount: sums.amount.map(rounded),
            }));
        }
        notes.extend((unread > 0).then(|| {
            format!(
                "Left out {} that ran overnight, since the watcher could not read whether they have an idle shutdown. \
                 Add their namespaces to [watch].",
                text::count(unread, "Space")
            )
        }));
        listed.sort_by(|a, b| b.node_hours.total_cmp(&a.node_hours).then(b.hours.total_cmp(&a.hours)));
        listed
    }
}

/// The days on which the clock strikes that hour within the stretch.
fn days_with(hour: i8, during: &Stretch, zone: &TimeZone) -> impl Iterator<Item = Weekday> {
    let days = zone.to_datetime(timestamp(during.start / 1_000)).date().series(1.day());
    let moments = days
        .map_while(move |day| Some((day.weekday(), zone.to_timestamp(day.at(hour, 0, 0, 0)).ok()?.as_millisecond())));
    moments.take_while(|(_, at)| *at < during.end).filter(|(_, at)| *at >= during.start).map(|(day, _)| day)
}
