//! The docs and `doctor` agree with the chart's `rules.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::*;

/// One verb on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    /// Its key in `rules.yaml`.
    purpose: String,
    group: String,
    resource: String,
    name: Option<String>,
    verb: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Rule {
    api_groups: [String; 1],
    resources: Vec<String>,
    #[serde(default)]
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

impl Rule {
    fn rights(&self, purpose: &str) -> Vec<Right> {
        let mut names: Vec<_> = self.resource_names.iter().cloned().map(Some).collect();
        if names.is_empty() {
            names.push(None);
        }
        let mut rights = Vec::new();
        for resource in &self.resources {
            for name in &names {
                rights.extend(self.verbs.iter().map(|verb| Right {
                    purpose: purpose.into(),
                    group: self.api_groups[0].clone(),
                    resource: resource.clone(),
                    name: name.clone(),
                    verb: verb.clone(),
                }));
            }
        }
        rights
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn listed() -> BTreeSet<Right> {
    let yaml = read("deploy/helm/spaces-canary/rules.yaml");
    let purposes: BTreeMap<String, Vec<Rule>> = serde_saphyr::from_str(&yaml).unwrap();
    purposes.iter().flat_map(|(purpose, rules)| rules.iter().flat_map(|rule| rule.rights(purpose))).collect()
}

#[track_caller]
fn assert_agrees(copy: &BTreeSet<Right>, list: &BTreeSet<Right>) {
    let missing: Vec<_> = list.difference(copy).collect();
    let extra: Vec<_> = copy.difference(list).collect();
    assert!(missing.is_empty() && extra.is_empty(), "only in rules.yaml: {missing:#?}\nnot in rules.yaml: {extra:#?}");
}

#[test]
fn the_docs_table_says_what_the_chart_grants() {
    let in_backticks = |cell: &str| cell.split('`').skip(1).step_by(2).map(String::from).collect::<Vec<_>>();
    let docs = read("docs/permissions.md");
    let rows = docs.lines().skip_while(|line| !line.starts_with("|---")).skip(1).take_while(|line| !line.is_empty());
    let mut documented = BTreeSet::new();
    let mut purpose = String::new();
    // The chart makes that one rule from its values.
    for row in rows.filter(|row| !row.contains("rbac.autoscalerConfigMaps")) {
        let cells: Vec<&str> = row.split('|').map(str::trim).collect();
        let [_, key, _, what, verbs, ..] = cells[..] else { panic!("too few cells: {row}") };
        purpose = in_backticks(key).pop().unwrap_or(purpose);
        let (resources, names) = what.split_once(" named ").unwrap_or((what, ""));
        let rule = Rule {
            api_groups: [String::new()],
            resources: in_backticks(resources),
            resource_names: in_backticks(names),
            verbs: verbs.split(", ").map(String::from).collect(),
        };
        documented.extend(rule.rights(&purpose));
    }
    let without_groups = listed().into_iter().map(|right| Right { group: String::new(), ..right });
    assert_agrees(&documented, &without_groups.collect());
}

#[test]
fn doctor_asks_about_what_the_chart_grants_a_probe() {
    let mut config = Config::of_text("").unwrap();
    // Each namespace is named after the purpose that covers it. The chart cannot know where the last two are.
    config.safety.lease_namespace = "lease".into();
    config.state.namespace = Some("state".into());
    let places = Places {
        probed: vec!["probe".into()],
        templates: vec!["templates".into()],
        access_strategies: vec!["cluster".into()],
        warm_pools: vec!["cluster".into()],
        autoscaler_settings: Vec::new(),
    };
    let mut asked = BTreeSet::new();
    for permission in used(&config, &places) {
        let rule = Rule {
            api_groups: [permission.group.into()],
            resources: vec![permission.resource.into()],
            resource_names: permission.name.into_iter().collect(),
            verbs: permission.verbs.iter().map(|verb| verb.to_string()).collect(),
        };
        asked.extend(rule.rights(permission.namespace.as_deref().unwrap_or("cluster")));
    }
    let mut granted = listed();
    granted.retain(|right| {
        !["watch", "uninstall", "sweep", "resume", "open", "pool", "release"].contains(&right.purpose.as_str())
    });
    assert_agrees(&widest(&asked), &widest(&granted));
}

/// Leaves out a right in a namespace that is also held across the cluster.
fn widest(rights: &BTreeSet<Right>) -> BTreeSet<Right> {
    let is_held_everywhere = |right: &Right| rights.contains(&Right { purpose: "cluster".into(), ..right.clone() });
    rights.iter().filter(|right| right.purpose == "cluster" || !is_held_everywhere(right)).cloned().collect()
}
