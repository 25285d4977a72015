//! How much of a user's wait is not timed where the template has no readiness probe, as its probes show.

use std::collections::BTreeMap;

use super::StartResult;
use super::histogram::Latencies;
use crate::startup::{Origin, Phase};
use crate::text;

/// A cluster can have any number of templates, and a note must stay readable.
const MOST_NAMED: usize = 5;

/// The time from running to Ready, by template. An unchecked start has some too, if a sidecar has a readiness probe.
#[derive(Default)]
pub struct IdeDelays {
    of_probes: BTreeMap<Option<String>, Latencies>,
    of_unchecked_users: BTreeMap<Option<String>, Latencies>,
}

impl IdeDelays {
    pub fn add(&mut self, result: &StartResult) {
        let starts = match (result.counts_as_origin(), result.ide_checked) {
            _ if result.latency_ms.is_none() => return,
            (Origin::Probe, true) if result.template.is_some() && result.firm_latency_ms().is_some() => {
                &mut self.of_probes
            }
            (Origin::User, false) => &mut self.of_unchecked_users,
            _ => return,
        };
        starts.entry(result.template.clone()).or_default().record(readiness_ms(result));
    }

    /// For one start, if its time ends before its IDE answers.
    pub fn note_on(&self, start: &StartResult) -> Option<String> {
        (start.latency_ms.is_some() && !start.ide_checked).then(|| {
            let longer = self.longer(&start.template, readiness_ms(start));
            format!("No readiness probe checked this start, so its time ends before the IDE answers. {longer}")
        })
    }

    /// For the users' starts that were added, those of the commonest templates first.
    pub fn notes(&self) -> Vec<String> {
        let timed = self.of_unchecked_users.iter().filter_map(|(name, times)| Some((name, times.percentiles()?)));
        let mut templates = Vec::from_iter(timed);
        templates.sort_by_key(|(_, times)| std::cmp::Reverse(times.count));
        let others = templates.split_off(templates.len().min(MOST_NAMED)).len();
        let notes = templates.into_iter().map(|(template, times)| {
            let of = template.as_deref().map_or(String::new(), |name| format!(" of {}", text::quote(name)));
            format!(
                "No readiness probe checked {}{of}, so users waited longer than shown: the time ends before the IDE answers. {}",
                text::count(times.count as usize, "start"),
                self.longer(template, times.p50_ms)
            )
        });
        notes
            .chain((others > 0).then(|| format!("The same holds for {}.", text::count(others, "more template"))))
            .collect()
    }

    fn longer(&self, template: &Option<String>, timed_ms: f64) -> String {
        let evidence = match self.of_probes.get(template).and_then(Latencies::percentiles) {
            Some(probes) => format!(
                "The template's probes wait for it, and their phase `readiness` is {} longer (the median of {}).",
                text::span_ms((probes.p50_ms - timed_ms).max(0.0)),
                probes.count
            ),
            None => "A probe of the template would show by how much.".into(),
        };
        format!("{evidence} `spaces-canary doctor` has the fix.")
    }
}

fn readiness_ms(result: &StartResult) -> f64 {
    result.phases.iter().filter(|phase| phase.name == Phase::Readiness).map(|phase| phase.ms).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    fn start(origin: &str, template: &str, ide_checked: bool, readiness_ms: u32) -> StartResult {
        from_json(json!({
            "schema": 1, "id": "a", "started_at": "2026-12-01T00:00:00Z", "verdict": "healthy", "latency_ms": 9_000,
            "origin": origin, "template": template, "ide_checked": ide_checked,
            "phases": [{"name": "readiness", "ms": readiness_ms}],
        }))
    }

    #[test]
    fn an_unchecked_start_is_set_beside_the_checked_probes_of_its_own_template() {
        let mut delays = IdeDelays::default();
        delays.add(&start("probe", "cpu", true, 800));
        delays.add(&start("probe", "cpu", false, 0));
        delays.add(&start("user", "cpu", true, 5_000));
        assert_eq!((delays.notes(), delays.note_on(&start("user", "cpu", true, 0))), (Vec::new(), None));

        let (cpu, gpu) = (start("user", "cpu", false, 0), start("user", "gpu", false, 0));
        assert!(delays.note_on(&cpu).unwrap().contains("800 ms longer (the median of 1)"));
        assert!(delays.note_on(&start("user", "cpu", false, 300)).unwrap().contains("500 ms longer"));
        assert!(delays.note_on(&gpu).unwrap().contains("would show by how much"));
        [&cpu, &gpu, &gpu].into_iter().for_each(|start| delays.add(start));
        let notes = delays.notes();
        assert!(notes[0].contains("2 starts of gpu") && notes[1].contains("800 ms longer"), "{notes:?}");
    }
}
