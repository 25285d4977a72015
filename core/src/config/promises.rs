//! The `[[watch.promise]]` tables.

use super::ConfigError;
use super::fallbacks::{first, invalid};
use super::file::PromiseRule;
use crate::startup::{Promises, SpaceKind, USUAL_PROMISE, UserPromise};

/// Each has metrics of its own.
const MOST_PROMISES: usize = 20;

/// What a table leaves out is as in the `usual` promise.
pub(super) fn resolve(usual: UserPromise, rules: &[PromiseRule]) -> Result<Promises, ConfigError> {
    if rules.len() > MOST_PROMISES {
        return Err(invalid(format!("a config has at most {MOST_PROMISES} [[watch.promise]] tables")));
    }
    let mut named: Vec<UserPromise> = Vec::new();
    for rule in rules {
        let promise = UserPromise {
            name: Some(rule.name.0.clone()),
            good_within: first!(None, rule.good_within).unwrap_or(usual.good_within),
            objective: first!(None, rule.objective).or(usual.objective),
            template: first!(None, rule.template),
            namespace: first!(None, rule.namespace),
            has_accelerator: rule.gpu,
        };
        if let Some(problem) = problem_of(&promise, &named) {
            return Err(invalid(format!("the promise `{}` {problem}", promise.label())));
        }
        named.push(promise);
    }
    Ok(Promises { usual, named })
}

fn problem_of(promise: &UserPromise, earlier: &[UserPromise]) -> Option<String> {
    if promise.label() == USUAL_PROMISE {
        return Some("has the name of what [watch] itself promises: give it another".into());
    }
    if earlier.iter().any(|other| other.name == promise.name) {
        return Some("is there twice: give each its own `name`".into());
    }
    if promise.template.is_none() && promise.namespace.is_none() && promise.has_accelerator.is_none() {
        return Some("does not say which Spaces it is for: give it `template`, `namespace` or `gpu = true`".into());
    }
    let (namespace, template) = (promise.namespace.as_deref(), promise.template.as_deref());
    let mut its_spaces =
        [true, false].map(|has_accelerator| SpaceKind { namespace, template, has_accelerator }).to_vec();
    its_spaces.retain(|space| promise.is_for(*space));
    let wider = earlier.iter().find(|other| its_spaces.iter().all(|space| other.is_for(*space)))?;
    Some(format!("would never count, since `{}` comes first and matches all its Spaces: put it above", wider.label()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn read(rules: &[&str]) -> Result<Promises, String> {
        let tables = rules.iter().map(|rule| format!("[[watch.promise]]\n{}\n", rule.replace("; ", "\n")));
        let config = Config::of_text(&format!("[watch]\nobjective = 0.95\n{}", tables.collect::<String>()));
        config.map(|config| config.users.promises).map_err(|error| error.to_string())
    }

    #[test]
    fn the_first_that_matches_all_its_keys_counts_and_inherits_the_rest() {
        let promises = read(&[
            "name = 'class'; namespace = 'course'; template = 'small'; objective = 0.99",
            "name = 'gpu'; gpu = true; good_within = '3m'",
        ])
        .unwrap();
        let of = |namespace, template, resource: &str| {
            let requests = crate::testing::from_json(serde_json::json!({resource: 1}));
            let promise = promises.of(SpaceKind::new(namespace, Some(template), &requests));
            (promise.label(), promise.good_within.as_secs(), promise.objective.unwrap())
        };
        assert_eq!(of("course", "small", "nvidia.com/gpu"), ("class", 30, 0.99));
        assert_eq!(of("course", "large", "vpc.amazonaws.com/efa"), ("default", 30, 0.95));
        for device in ["nvidia.com/gpu", "nvidia.com/mig-1g.5gb", "aws.amazon.com/neuroncore"] {
            assert_eq!(of("lab", "small", device), ("gpu", 180, 0.95));
        }
    }

    #[test]
    fn a_promise_that_could_not_work_is_refused_with_the_fix() {
        for (rules, words) in [
            (&["name = 'a'; good_within = '3m'"][..], "which Spaces it is for"),
            (&["gpu = true"], "missing field `name`"),
            (&["name = 'default'; gpu = true"], "give it another"),
            (&["name = 'a'; gpu = true", "name = 'a'; gpu = false"], "there twice"),
            (&["name = 'a'; gpu = true", "name = 'b'; gpu = true; template = 't'"], "`a` comes first"),
            (&["name = 'a'; gpu = true"; 21], "at most 20"),
        ] {
            assert!(read(rules).unwrap_err().contains(words), "{rules:?}");
        }
        assert!(read(&["name = 'a'; gpu = true", "name = 'b'; template = 't'"]).is_ok());
    }
}
