use std::time::Duration;

use proptest::prelude::*;

use super::file::ConfigFile;
use super::*;

const EXAMPLE: &str = include_str!("../../../config.example.toml");

fn load(flags: Flags, toml: &str, env: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let lookup = |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
    Config::resolve(
        flags,
        ConfigFile::parse(toml, "c.toml".as_ref())?,
        Sources { env: &lookup, read_plan: &|_, _| Err(ConfigError::Invalid("gone".into())) },
    )
}

fn error(toml: &str) -> String {
    load(Flags::default(), toml, &[]).unwrap_err().to_string()
}

fn picking(probes: ProbeFlags) -> Flags {
    Flags { probes, ..Flags::default() }
}

#[test]
fn the_example_loads_as_it_is_and_with_every_key_switched_on() {
    assert!(load(Flags::default(), EXAMPLE, &[]).unwrap().cloudwatch.is_none());
    let is_setting = |line: &&str| line.starts_with('[') && line.ends_with(']') || line.split(' ').nth(1) == Some("=");
    let all: Vec<&str> =
        EXAMPLE.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line)).collect();
    let config = load(Flags::default(), &all.join("\n"), &[]).unwrap();
    assert_eq!(config.watch, Some(Scope::Namespaces(vec!["hyperpod-ns-team-a".into()])));
    assert_eq!(config.cloudwatch.unwrap().region.unwrap(), "us-west-2");
}

#[test]
fn flags_beat_a_probe_which_beats_the_file_which_beats_the_guides_variables() {
    let toml = "[space]\ntemplate = 'file'\nqueue = 'file'\npriority_class = 'file'\n[[probe]]\npath = 'coexist'\ntemplate = 'probe'\nqueue = 'probe'";
    let flags = Flags { space: SpaceFlags { template: Some("flag".into()), ..Default::default() }, ..Flags::default() };
    let env =
        [("WORKSPACE_PRIORITY_CLASS", "guide"), ("TG_NAMESPACE_FOR_TEST", "guide"), ("PLACEHOLDER_CPU_REQUEST", "")];
    let space = load(flags, toml, &env).unwrap().probes.remove(0).space;
    assert_eq!(
        [space.template, space.queue, space.priority_class, space.namespace].map(Option::unwrap),
        ["flag", "probe", "file", "guide"]
    );
    assert_eq!(space.cpu, None);
}

#[test]
fn a_mistake_gets_its_line_and_a_way_out() {
    assert_eq!(
        error("[[probe]]\npath = 'cold'\ngood_withn = '3s'"),
        "c.toml, line 3: unknown key `good_withn`. Did you mean `good_within`?"
    );
    assert!(error("\n[[probe]]\ndeadline = 30").starts_with("c.toml, line 3: `30` is not a duration: give a unit"));
    assert!(error("[space]\nmemory = '8GB'").starts_with("c.toml, line 2: `8GB` is not a quantity"));
    assert!(error("[space]\nmemory = 8").contains("less than 1Mi"));
    assert!(error("[[probe]]\npath = 'prempt'").contains("Did you mean `preempt`?"));
    assert!(error("[probe]\npath = 'cold'").contains("two brackets"));
    assert!(error("[[probe]]\npath = 'cold'\n[[probe]]\npath = 'cold'").contains("two probes are named `cold`"));
    assert!(
        error("[[probe]]\npath = 'cold'\ngood_within = '2m'\ndeadline = '1m'").contains("longer than the deadline")
    );
}

#[test]
fn only_the_first_unsteered_probe_is_primary_however_it_is_picked() {
    let toml = "[[probe]]\npath = 'cold'\n[[probe]]\nname = 'cpu'\npath = 'coexist'\n[[probe]]\nname = 'gpu'\npath = 'coexist'";
    let picked = |flags| {
        load(picking(flags), toml, &[])
            .unwrap()
            .probes
            .into_iter()
            .map(|probe| (probe.name, probe.is_primary))
            .collect::<Vec<_>>()
    };
    assert_eq!(picked(ProbeFlags { probe: vec!["gpu".into()], ..Default::default() }), [("gpu".into(), false)]);
    assert_eq!(
        picked(ProbeFlags { path: vec![Steering::Coexist, Steering::Preempt], ..Default::default() }),
        [("cpu".into(), true), ("preempt".into(), false)]
    );
}

#[test]
fn a_resume_never_takes_the_name_or_the_place_of_a_probe_that_creates() {
    let picked = |toml, path: &[Steering], resume| {
        let flags = picking(ProbeFlags { path: path.into(), resume, ..Default::default() });
        let probes = load(flags, toml, &[]).unwrap().probes;
        Vec::from_iter(probes.into_iter().map(|probe| (probe.name, probe.resume, probe.is_primary)))
    };
    let resume = |name: &str| (name.to_owned(), true, false);
    let both = "[[probe]]\npath = 'coexist'\nresume = true\n[[probe]]\nname = 'cpu'\npath = 'coexist'";
    assert_eq!(picked(both, &[], false), [resume("coexist-resume"), ("cpu".into(), false, true)]);
    assert_eq!(picked(both, &[], true), [resume("coexist-resume")]);
    assert_eq!(picked(both, &[Steering::Coexist], false), [("cpu".into(), false, true)]);
    assert_eq!(picked(both, &[Steering::Cold], true), [resume("cold-resume")]);
    assert_eq!(picked("[[probe]]\nname = 'cpu'\npath = 'coexist'", &[], true), [resume("cpu-resume")]);
    assert!(error("[[probe]]\npath = 'coexist'\nzone = 'each'").contains("resume = true"));
}

#[test]
fn users_are_promised_what_the_primary_probe_is_held_to_unless_the_file_says() {
    let promise = |toml: &str| {
        let config = load(picking(ProbeFlags { path: vec![Steering::Cold], ..Default::default() }), toml, &[]).unwrap();
        (config.users.promises.usual.good_within.as_secs(), config.watch)
    };
    let probe = "[[probe]]\npath = 'coexist'\ngood_within = '45s'\n";
    assert_eq!(promise(""), (30, None));
    assert_eq!(promise(probe), (45, None));
    assert_eq!(promise(&format!("{probe}[watch]\ngood_within = '1m'")), (60, None));
    assert!(error("[watch]").contains("needs `namespaces"));
}

#[test]
fn a_short_deadline_pulls_good_within_along() {
    let five = Duration::from_secs(5);
    let config = load(picking(ProbeFlags { deadline: Some(five), ..Default::default() }), EXAMPLE, &[]).unwrap();
    assert_eq!(config.probes[0].limits, Limits { good_within: five, deadline: five });
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn a_duration_means_the_same_with_a_space_or_in_capitals(n in 1..1_000_u64, unit in prop::sample::select(vec![("s", 1), ("sec", 1), ("m", 60), ("min", 60)])) {
        for text in [format!("{n}{}", unit.0), format!(" {n} {} ", unit.0.to_uppercase())] {
            prop_assert_eq!(values::duration(&text), Ok(Duration::from_secs(n * unit.1)));
        }
    }
}
