//! What a limit on how long a Space may run would save, and how many more starts it would bring.

use jiff::ToSpan;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;

use super::advise::Advisor;
use super::answer::{SizingAnswer, StopAfter, rounded};
use super::history::{DemandHistory, SpaceRequest};
use super::limits::{MOST_SESSIONS, PastLimit};
use super::model::Pool;
use super::time::{self, HOUR, MINUTE, Ms};

const WORKING_HOURS: std::ops::Range<i8> = 9..17;

impl Advisor<'_> {
    /// Replays the `pool` with the limit and without. The candidates' figures are with it.
    pub fn stop_after(&self, limit: Ms, pool: &Pool) -> Result<SizingAnswer, PastLimit> {
        let counted = self.everything();
        let (history, first_stops) = limited(self.history, limit, &self.question.time_zone)?;
        let [before, after] = [self.history, &history].map(|it| self.trial(&it.requests, &counted, 0).run(pool).total);
        let mut answer = Advisor { history: &history, ..*self }.try_pool_over(pool, &counted);
        // The resumes never happened, so they are no evidence against the model.
        answer.self_check = self.try_pool(pool).self_check;
        answer.sessions = self.history.requests.len();
        let saved = time::hours(before.node_time - after.node_time);
        answer.stop_after = Some(StopAfter {
            limit_ms: limit,
            stopped_sessions: first_stops.iter().filter(|at| time::holding(&counted, **at).is_some()).count(),
            more_starts: after.starts.saturating_sub(before.starts),
            more_slow_starts: after.slow as i64 - before.slow as i64,
            node_hours_before: rounded(time::hours(before.node_time)),
            node_hours_saved: rounded(saved),
            cost_saved: self.question.price.map(|price| (saved * price * 100.0).round() / 100.0),
        });
        answer.notes.push(
            "Nothing shows whether a Space was in use. Each that the limit stops is taken to be resumed in the next \
             working hour, 09:00 to 17:00 on a weekday, if it really still ran then."
                .into(),
        );
        Ok(answer)
    }
}

/// With the moment at which the limit first stops each session that it does stop.
fn limited(history: &DemandHistory, limit: Ms, zone: &TimeZone) -> Result<(DemandHistory, Vec<Ms>), PastLimit> {
    let data_ends =
        history.span().into_iter().chain(history.watched.clone()).map(|it| it.end).max().unwrap_or_default();
    let (mut requests, mut stopped) = (Vec::new(), Vec::new());
    for (nth, session) in history.requests.iter().enumerate() {
        let (mut piece, end) = (*session, session.end.min(data_ends));
        stopped.extend(Some(session.start + limit).filter(|stops| *stops < end));
        while piece.start < end || piece == *session {
            let stops = piece.start + limit;
            requests.push(SpaceRequest { end: if stops < end { stops } else { session.end }, ..piece });
            // People do not all come back in the same minute.
            let start = next_working_moment(stops + MINUTE, nth as Ms * 7 * MINUTE % HOUR, zone);
            piece = SpaceRequest { start, already_running: false, path: None, ..piece };
        }
        if requests.len() > MOST_SESSIONS {
            return Err(PastLimit::Sessions);
        }
    }
    requests.sort_by_key(|request| request.start);
    let DemandHistory { zones, watched, knows_when_watched, .. } = history;
    Ok((
        DemandHistory {
            requests,
            zones: zones.clone(),
            watched: watched.clone(),
            knows_when_watched: *knows_when_watched,
        },
        stopped,
    ))
}

fn next_working_moment(from: Ms, late_by: Ms, zone: &TimeZone) -> Ms {
    let local = zone.to_datetime(time::timestamp(from));
    let mut workdays =
        local.date().series(1.day()).filter(|day| !matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday));
    let day = workdays.find(|day| *day > local.date() || local.hour() < WORKING_HOURS.end);
    let morning = day.and_then(|day| zone.to_timestamp(day.at(WORKING_HOURS.start, 0, 0, 0)).ok());
    morning.map_or(Ms::MAX, |morning| from.max(morning.as_millisecond() + late_by))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sizing::history::STILL_RUNNING;

    #[test]
    fn a_space_left_on_over_a_weekend_is_stopped_each_evening_and_resumed_each_working_morning() {
        let at = |day_and_hour: &str| {
            format!("2027-01-{day_and_hour}:00:00Z").parse::<jiff::Timestamp>().unwrap().as_millisecond()
        };
        let pieces = |end| {
            let requests = vec![SpaceRequest { start: at("07T10"), end, ..SpaceRequest::default() }];
            let history = DemandHistory {
                requests,
                watched: Vec::from_iter(Some(at("07T00")..at("11T15"))),
                ..DemandHistory::default()
            };
            let (history, stopped) = limited(&history, 12 * HOUR, &TimeZone::UTC).unwrap();
            (Vec::from_iter(history.requests.iter().map(|request| (request.start, request.end))), stopped.len())
        };
        let (thursday, friday) = ((at("07T10"), at("07T22")), (at("08T09"), at("08T21")));
        assert_eq!(pieces(STILL_RUNNING), (vec![thursday, friday, (at("11T09"), STILL_RUNNING)], 1));
        assert_eq!(pieces(at("10T12")), (vec![thursday, friday], 1));
        assert_eq!(pieces(at("07T22")), (vec![thursday], 0));
    }
}
