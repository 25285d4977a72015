//! The report that `serve` shows at `/`.

use std::time::{Duration, Instant, SystemTime};

use canary_core::slo::assemble;
use canary_core::slo::period::{Period, Second};
use jiff::Timestamp;

use crate::config::Config;
use crate::render::report::html;
use crate::report::{JournalFacts, terms_of};

const LATEST: usize = 15;

/// The usual page, and a year of months.
const MOST_PAGES: usize = 13;
/// The node-hours grow even while the journal does not.
const SHOWN_FOR: Duration = Duration::from_secs(60);
/// A page is shown at least this many times as long as it took to make, so that it takes little of the CPU.
const REST: u32 = 10;

/// A calendar month, and the one before it.
pub type Month = (Period, Period);

/// The pages that were made last.
#[derive(Default)]
pub struct Pages(Vec<MadePage>);

struct MadePage {
    month: Option<Month>,
    html: String,
    journal: Option<(u64, SystemTime)>,
    made_at: Instant,
    took: Duration,
}

impl Pages {
    /// Makes it only if there is none that is fresh enough.
    pub fn get(
        &mut self,
        month: Option<Month>,
        journal: &std::path::Path,
        now: impl Fn() -> Instant,
        make: impl FnOnce() -> String,
    ) -> String {
        let (journal, asked_at) = (journal.metadata().ok().and_then(|it| Some((it.len(), it.modified().ok()?))), now());
        self.0.retain(|page| {
            let age = asked_at.saturating_duration_since(page.made_at);
            age < page.took * REST || (age < SHOWN_FOR && page.journal == journal)
        });
        if let Some(page) = self.0.iter().find(|page| page.month == month) {
            return page.html.clone();
        }
        let (html, made_at) = (make(), now());
        self.0.insert(0, MadePage { month, html: html.clone(), journal, made_at, took: made_at - asked_at });
        self.0.truncate(MOST_PAGES);
        html
    }
}

/// Blocks while it reads the journal. One that cannot be read gives a page that says why.
pub fn render(config: &Config, month: Option<Month>, now: Timestamp) -> String {
    let mut terms = terms_of(config, now);
    (terms.period, terms.previous) = month.unwrap_or((terms.period, terms.previous));
    let mut journal = JournalFacts::new(&terms).keeping_latest(if month.is_some() { 0 } else { LATEST });
    let problem = journal.read_if_present(&config.state.journal).err();
    let mut facts = journal.finish();
    facts.notes.extend(problem.map(|problem| format!("This page is incomplete: {problem}")));
    // A pod's journal is often younger than the period, and the time before it is no outage.
    let first_outcomes = facts.probes.values().filter_map(|probe| probe.outcomes.first());
    let first = first_outcomes.map(|outcome| outcome.at - Second::from(outcome.took)).min();
    if let Some(first) = first.filter(|first| month.is_none() && terms.period.contains(*first)) {
        terms.period = Period { from: (first - first.rem_euclid(60)).max(terms.period.from), ..terms.period };
        terms.previous = terms.period.before();
        facts.notes.push("The period starts at the journal's first result.".into());
    }
    let mut report = assemble(facts, &terms);
    // The page asks for no credentials, and evidence can name a user's Space, such as one that a probe would evict.
    for cause in &mut report.causes {
        (cause.message, cause.fix) = (None, None);
    }
    report.cost.iter_mut().flat_map(|cost| &mut cost.long_running).for_each(|space| space.name = None);
    if !report.causes.is_empty() {
        report.notes.push("For a cause's evidence and fix, run `spaces-canary explain --last`.".into());
    }
    html::page(&report)
}

#[cfg(test)]
mod tests {
    use canary_core::slo::period::{HOUR, timestamp};
    use serde_json::json;

    use super::*;
    use crate::config::{Flags, Schedule};
    use crate::report::team_tests::user;
    use crate::report::tests::{START, good, lines, result};

    fn config(folder: &tempfile::TempDir) -> Config {
        let mut flags = Flags::default();
        flags.publish.journal = Some(folder.path().join("journal.jsonl"));
        Config { has_probe_tables: true, ..crate::config::load(flags).unwrap() }
    }

    #[test]
    fn the_page_shows_the_latest_probes_or_no_data() {
        let folder = tempfile::tempdir().unwrap();
        let mut config = config(&folder);
        config.probes[0].schedule = Schedule::parse("*/10 * * * *", jiff::tz::TimeZone::UTC).ok();
        let page = || render(&config, None, timestamp(START + HOUR));
        assert!(page().contains("There is no data"));
        std::fs::write(&config.state.journal, lines((0..6).map(good))).unwrap();
        assert!(["Latest probes", "2026-12-01 00:50", "too early to tell"].iter().all(|text| page().contains(text)));
    }

    #[test]
    fn a_page_is_made_again_only_when_it_is_out_of_date_and_has_had_its_rest() {
        let journal = tempfile::NamedTempFile::new().unwrap();
        let (mut pages, now) = (Pages::default(), std::cell::Cell::new(Instant::now()));
        let mut is_made_after = |seconds, month| {
            now.set(now.get() + Duration::from_secs(seconds));
            let mut is_made = false;
            pages.get(
                month,
                journal.path(),
                || now.get(),
                || {
                    is_made = true;
                    now.set(now.get() + Duration::from_secs(2));
                    String::new()
                },
            );
            is_made
        };
        assert_eq!([0, 50, 11].map(|seconds| is_made_after(seconds, None)), [true, false, true]);
        std::fs::write(&journal, "a result").unwrap();
        assert_eq!([19, 2].map(|seconds| is_made_after(seconds, None)), [false, true]);
        let november = Period::month("2026-11", &jiff::tz::TimeZone::UTC).ok();
        assert_eq!([november, None, november].map(|month| is_made_after(1, month)), [true, false, false]);
    }

    #[test]
    fn the_page_names_teams_and_causes_but_no_users_space() {
        let folder = tempfile::tempdir().unwrap();
        let config = config(&folder);
        let causes =
            json!([{"code": "evicted-user", "message": "Evicted alices-notebook.", "fix": "Resume alices-notebook."}]);
        let space = json!({"namespace": "team-a", "name": "alices-notebook"});
        let hers = user(1, "team-a", json!({"id": "alices-notebook", "space": space, "causes": causes}));
        std::fs::write(&config.state.journal, lines([result(0, json!({"causes": causes})), hers])).unwrap();
        let (from, to) = (timestamp(START - 24 * HOUR), timestamp(START));
        let hour =
            json!({"nodes": 1, "hour": {"from": from, "to": timestamp(START + HOUR), "groups": [], "pools": []}});
        let left_on = json!({"nodes": 1, "long_run": {
            "from": from, "to": to, "started_at": from, "namespace": "team-a", "name": "alices-notebook",
            "idle_shutdown": false, "kind": {}, "alone_seconds": 7_200,
        }});
        std::fs::write(crate::store::Log::Nodes.own_path(&config.state.journal), lines([hour, left_on])).unwrap();
        let page = render(&config, Period::month("2026-11", &jiff::tz::TimeZone::UTC).ok(), timestamp(START + HOUR));
        assert!(
            page.contains("Spaces left running") && page.contains("2026-11-01") && !page.contains("alice"),
            "{page}"
        );
        let page = render(&config, None, timestamp(START + HOUR));
        assert!(page.contains("team-a") && page.contains("evicted-user") && !page.contains("alice"), "{page}");
    }
}
