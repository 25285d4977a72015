//! The report that `serve` shows at `/`.

use canary_core::slo::assemble;
use canary_core::slo::period::{Period, Second};
use jiff::Timestamp;

use crate::config::Config;
use crate::render::report::html;
use crate::report::{JournalFacts, terms_of};

const LATEST: usize = 15;

/// Blocks while it reads the journal. One that cannot be read gives a page that says why.
pub fn render(config: &Config, now: Timestamp) -> String {
    let mut terms = terms_of(config, now);
    let mut journal = JournalFacts::new(&terms).keeping_latest(LATEST);
    let problem = journal.read_if_present(&config.state.journal).err();
    let mut facts = journal.finish();
    facts.notes.extend(problem.map(|problem| format!("This page is incomplete: {problem}")));
    // A pod's journal is often younger than the period, and the time before it is no outage.
    let first_outcomes = facts.probes.values().filter_map(|probe| probe.outcomes.first());
    let first = first_outcomes.map(|outcome| outcome.at - Second::from(outcome.took)).min();
    if let Some(first) = first.filter(|first| terms.period.contains(*first)) {
        terms.period = Period { from: (first - first.rem_euclid(60)).max(terms.period.from), ..terms.period };
        terms.previous = terms.period.before();
        facts.notes.push("The period starts at the journal's first result.".into());
    }
    let mut report = assemble(facts, &terms);
    // The page asks for no credentials, and evidence can name a user's Space, such as one that a probe would evict.
    for cause in &mut report.causes {
        (cause.message, cause.fix) = (None, None);
    }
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
        let page = || render(&config, timestamp(START + HOUR));
        assert!(page().contains("There is no data"));
        std::fs::write(&config.state.journal, lines((0..6).map(good))).unwrap();
        assert!(["Latest probes", "2026-12-01 00:50", "too early to tell"].iter().all(|text| page().contains(text)));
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
        let page = render(&config, timestamp(START + HOUR));
        assert!(page.contains("team-a") && page.contains("evicted-user") && !page.contains("alice"), "{page}");
    }
}
