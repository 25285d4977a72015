//! Which teams there are, what each is probed with, and schedules for many probes.

use std::time::Duration;

use jiff::tz::TimeZone;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::world::{config, healthy, subject};
use super::{finds, says};
use crate::config::{Schedule, Space};
use crate::doctor::Diagnosis;
use crate::doctor::Severity::{Ok as Fine, Warning};
use crate::survey::Survey;
use crate::survey::round::Round;
use crate::survey::teams::{Catalogue, model_probe};
use crate::testing::from_json;

fn named(namespace: &str, name: &str) -> Value {
    json!({"metadata": {"namespace": namespace, "name": name}})
}

fn catalogue() -> Catalogue {
    let governed = Value::from_iter(crate::objects::GOVERNANCE_LABELS);
    let space = |class| {
        let labels = json!({"kueue.x-k8s.io/priority-class": class});
        json!({"metadata": {"namespace": "loose", "labels": labels}, "spec": {"templateRef": {"name": "r"}}})
    };
    let mut dead = named("odd", "dead");
    dead["status"] = json!({"conditions": [{"type": "Active", "status": "False"}]});
    Catalogue {
        namespaces: from_json(json!([{"metadata": {"name": "odd", "labels": governed}}, named("", "shared")])),
        queues: from_json(json!([
            named("team", "team-localqueue"),
            dead,
            named("odd", "main"),
            named("loose", "batch")
        ])),
        templates: from_json(json!([named("shared", "jupyter"), named("shared", "r"), named("odd", "own")])),
        spaces: from_json(json!([space("low"), space("high"), space("low")])),
    }
}

#[test]
fn a_team_gets_its_own_templates_and_the_shared_ones_as_its_users_have_them() {
    let catalogue = catalogue();
    assert_eq!(Vec::from_iter(catalogue.teams()), ["loose", "odd", "team"]);
    let of = |team| {
        let spaces = catalogue.choices(team, &Space::default()).into_iter().map(|choice| choice.space);
        json!(Vec::from_iter(spaces.map(|space| [space.template, space.queue, space.priority_class])))
    };
    assert_eq!(of("team"), json!([["jupyter", null, null], ["r", null, null]]));
    assert_eq!(of("odd"), json!([["own", "main", null], ["jupyter", "main", null], ["r", "main", null]]));
    assert_eq!(of("loose"), json!([["r", null, "low"], ["jupyter", null, null]]));
}

#[test]
fn a_team_with_no_probe_is_checked_and_warned_of() {
    let mut config = config("[[probe]]\nname = 'odd-own'\npath = 'coexist'\nnamespace = 'team'");
    let model = model_probe(&config, None).unwrap();
    let coverage = catalogue().cover(&mut config, &model, "default");
    assert_eq!(Vec::from_iter(config.probes.iter().map(|probe| &probe.name)), ["odd-own", "loose-r", "odd-own-2"]);
    let found = finds("teams", Warning, |s| s.coverage = Some(Ok(coverage)));
    assert!(found.contains("No probe watches loose") && !found.contains("No probe watches team"), "{found}");
}

fn probe_on(survey: &mut Survey, schedules: impl Iterator<Item = String>) {
    let model = survey.config.probes[0].clone();
    let probes = schedules.enumerate().map(|(nth, schedule)| {
        let schedule = Some(Schedule::parse(&schedule, TimeZone::UTC).unwrap());
        crate::config::Probe { name: format!("p{nth}"), schedule, ..model.clone() }
    });
    survey.subjects = probes.map(subject).collect();
}

#[test]
fn six_probes_are_told_to_run_back_to_back() {
    let spaced = finds("probe-cost", Warning, |s| probe_on(s, (0..6).map(|nth| format!("{}/30 * * * *", nth * 5))));
    says(&spaced, "each every 15 min");
    says(&spaced, r#"p0 "0-59/15 * * * *", p1 "1-59/15 * * * *""#);
    // Probes of one slot take turns, and so eat into the gap.
    finds("probe-cost", Warning, |s| probe_on(s, (0..12).map(|_| "*/10 * * * *".into())));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, ..crate::testing::seeded() })]

    #[test]
    fn a_round_keeps_no_node_alive(probes in 1..8_usize, minutes in 0..100_u64) {
        let mut survey = healthy();
        survey.pool().spec.disruption.consolidate_after = Some(format!("{minutes}m"));
        let round = Round::of(probes, survey.subjects[0].life(), Duration::from_mins(minutes));
        probe_on(&mut survey, (0..probes).map(|nth| round.schedule(nth)));
        let diagnosis = Diagnosis::of(&survey);
        prop_assert_eq!(diagnosis.status, Fine, "{:#?}", diagnosis.checks);
    }
}
