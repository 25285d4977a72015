//! The tables of the TOML file.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};

use super::{ConfigError, Schedule, values};
use crate::objects::{Labels, Quantity};
use crate::typed;

/// Defines a type that is read through one of the shared parsers, so that a bad value names its line.
macro_rules! parsed {
    ($($name:ident($type:ty) = $parse:expr;)*) => {$(
        #[derive(Clone, Debug)]
        pub struct $name(pub $type);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = typed::as_text(&toml::Value::deserialize(deserializer)?);
                $parse(&text).map(Self).map_err(de::Error::custom)
            }
        }
    )*};
}

parsed! {
    Name(String) = values::name;
    Dimension(String) = values::dimension;
    Length(Duration) = values::duration;
    Wait(Duration) = values::wait;
    Cpu(Quantity) = values::quantity;
    Memory(Quantity) = values::memory;
    Gpus(super::GpuRequest) = str::parse::<super::GpuRequest>;
    FileSize(u64) = values::size;
    Image(String) = values::image;
    ProbeZone(super::Zone) = values::zone;
    Share(f64) = values::fraction;
    NamedTimeZone(TimeZone) = values::time_zone;
    ProbePath(crate::startup::Steering) = values::path;
    Cron(String) = |text: &str| Schedule::parse(text, TimeZone::UTC).map(|_| text.to_owned());
}

/// One name, or a list.
#[derive(Clone, Debug)]
pub struct Claims(pub Vec<String>);

impl<'de> Deserialize<'de> for Claims {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        let names = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let names = names.iter().map(|name| values::name(&typed::as_text(name)));
        names.collect::<Result<_, _>>().map(Self).map_err(de::Error::custom)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub cluster: Option<Dimension>,
    pub namespace: Option<Name>,
    pub journal: Option<PathBuf>,
    pub journal_max_size: Option<FileSize>,
    pub keep_traces: Option<PathBuf>,
    pub open_ca: Option<PathBuf>,
    pub state_namespace: Option<Name>,
    pub space: SpaceTable,
    pub warm_pool: WarmPoolTable,
    pub pool: PoolTable,
    pub safety: SafetyTable,
    pub probe: Vec<ProbeTable>,
    pub cloudwatch: Option<CloudWatchTable>,
    pub report: ReportTable,
    pub prices: toml::Table,
    pub serve: ServeTable,
    pub watch: Option<WatchTable>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SpaceTable {
    pub template: Option<Name>,
    pub template_namespace: Option<Name>,
    pub queue: Option<Name>,
    pub priority_class: Option<Name>,
    pub image: Option<Image>,
    pub cpu: Option<Cpu>,
    pub memory: Option<Memory>,
    pub gpu: Option<Gpus>,
    pub node_selector: Labels,
    #[serde(alias = "volume")]
    pub volumes: Option<Claims>,
    pub storage_class: Option<Name>,
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeTable {
    pub name: Option<Dimension>,
    pub path: Option<ProbePath>,
    pub resume: bool,
    pub open: bool,
    pub zone: Option<ProbeZone>,
    pub schedule: Option<Cron>,
    pub time_zone: Option<NamedTimeZone>,
    pub good_within: Option<Length>,
    pub deadline: Option<Length>,
    pub cold_deadline: Option<Length>,
    pub objective: Option<Share>,
    pub cold_node_pool: Option<Name>,
    pub namespace: Option<Name>,
    pub template: Option<Name>,
    pub template_namespace: Option<Name>,
    pub queue: Option<Name>,
    pub priority_class: Option<Name>,
    pub image: Option<Image>,
    pub cpu: Option<Cpu>,
    pub memory: Option<Memory>,
    pub gpu: Option<Gpus>,
    pub node_selector: Labels,
    #[serde(alias = "volume")]
    pub volumes: Option<Claims>,
    pub storage_class: Option<Name>,
    pub labels: Labels,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WarmPoolTable {
    pub namespace: Option<Name>,
    pub priority_class: Option<Name>,
    pub labels: Labels,
    pub node_pool: Option<Name>,
    pub on_demand_floor: Option<usize>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolTable {
    pub plans: Vec<PathBuf>,
    pub max_placeholders: Option<u16>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SafetyTable {
    pub daily_cap: Option<u16>,
    pub max_leftovers: Option<std::num::NonZeroUsize>,
    pub allow_pool_growth: bool,
    pub strict_gates: bool,
    pub eviction_pause: Option<Wait>,
    pub refill_timeout: Option<Wait>,
    pub cleanup_timeout: Option<Length>,
    pub lease_namespace: Option<Name>,
    pub lease_wait: Option<Wait>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CloudWatchTable {
    pub region: Option<Name>,
    pub timeout: Option<Length>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReportTable {
    pub min_coverage: Option<Share>,
    pub time_zone: Option<NamedTimeZone>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServeTable {
    pub listen: Option<SocketAddr>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WatchTable {
    pub namespaces: Vec<Name>,
    pub all_namespaces: bool,
    pub good_within: Option<Length>,
    pub objective: Option<Share>,
    pub max_teams: Option<u16>,
    pub events: bool,
    pub promise: Vec<PromiseRule>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PromiseRule {
    pub name: Dimension,
    pub template: Option<Name>,
    pub namespace: Option<Name>,
    pub gpu: Option<bool>,
    pub good_within: Option<Length>,
    pub objective: Option<Share>,
}

impl ConfigFile {
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let is_yaml = path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
        typed::from_toml(text).map_err(|mistake| match is_yaml {
            true => ConfigError::Yaml { path: path.into(), mistake },
            false => ConfigError::Syntax { path: path.into(), mistake },
        })
    }
}
