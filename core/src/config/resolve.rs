//! Lays the sources of settings over each other and checks the whole.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::fallbacks::{Env, first, guide, invalid};
use super::file::{ConfigFile, PoolTable, WatchTable};
use super::{
    BadPlan, CloudWatch, Config, ConfigError, Flags, PoolSettings, Probe, ReportSettings, Safety, Scope, StateSettings,
    UserSettings, WarmPool, probes, promises, values,
};
use crate::pool::plan::{Plan, PlanFile};
use crate::pool::resize::Applier;
use crate::pool::warm::PlaceholderRule;
use crate::startup::{Limits, Steering, UserPromise};

pub type ReadPlan<'a> = &'a dyn Fn(&Path, usize) -> Result<PlanFile, ConfigError>;

/// What lies outside the flags and the file.
pub struct Sources<'a> {
    pub env: Env<'a>,
    /// Given the most placeholders that it may ask for.
    pub read_plan: ReadPlan<'a>,
}

impl Config {
    /// With no variable, and no plan to be read.
    pub fn of_text(toml: &str) -> Result<Self, ConfigError> {
        let sources = Sources { env: &|_| None, read_plan: &|_, _| Err(invalid("there is no folder to read it from")) };
        Self::resolve(Flags::default(), ConfigFile::parse(toml, Path::new("config.toml"))?, sources)
    }

    pub fn resolve(flags: Flags, file: ConfigFile, Sources { env, read_plan }: Sources) -> Result<Self, ConfigError> {
        let state_folder = state_folder(env);
        let rule = match (&file.warm_pool.priority_class, &file.warm_pool.labels) {
            (Some(_), labels) if !labels.is_empty() => {
                return Err(invalid("[warm_pool] takes `priority_class` or `labels`, not both"));
            }
            (Some(class), _) => PlaceholderRule::PriorityClass(class.0.clone()),
            (None, labels) if !labels.is_empty() => PlaceholderRule::Labels(labels.clone()),
            (None, _) => PlaceholderRule::default(),
        };
        let probes = probes::select(&flags, &file, env)?;
        let users = users(&file, &probes)?;
        let folder = flags.connection.config.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let state_namespace = first!(flags.connection.state_namespace, file.state_namespace);
        let pool =
            pool(&file.pool, folder, state_namespace.clone().map_or(Applier::Other, Applier::Install), read_plan);
        Ok(Self {
            cluster: first!(flags.connection.cluster, file.cluster),
            has_probe_tables: !file.probe.is_empty(),
            open_ca: flags.probes.open_ca.or(file.open_ca),
            probes,
            warm_pool: WarmPool {
                namespace: first!(None, file.warm_pool.namespace; guide(env, "OVERPROVISIONING_NS", values::name)?),
                node_pool: first!(None, file.warm_pool.node_pool; guide(env, "KARPENTER_NODEPOOL_NAME", values::name)?),
                rule,
                on_demand_floor: file.warm_pool.on_demand_floor.unwrap_or(1),
            },
            pool,
            safety: Safety {
                daily_cap: file.safety.daily_cap.map_or(24, usize::from),
                max_leftovers: file.safety.max_leftovers.map_or(3, Into::into),
                allow_pool_growth: flags.probes.allow_pool_growth || file.safety.allow_pool_growth,
                strict_gates: flags.probes.strict_gates || file.safety.strict_gates,
                eviction_pause: file.safety.eviction_pause.map_or(Duration::from_hours(6), |wait| wait.0),
                // A refill is a new node.
                refill_timeout: first!(flags.probes.refill_timeout, file.safety.refill_timeout)
                    .unwrap_or(Limits::default_for(Steering::Cold.path()).good_within),
                // A pod has 30 s to stop, and its volume goes only after that.
                cleanup_timeout: file.safety.cleanup_timeout.map_or(Duration::from_secs(90), |span| span.0),
                // The one namespace that every cluster has, so that a laptop needs no setting to find the Lease.
                lease_namespace: file.safety.lease_namespace.map_or("default".into(), |name| name.0),
                lease_wait: file.safety.lease_wait.map(|wait| wait.0),
            },
            cloudwatch: file.cloudwatch.or(flags.publish.publish.then(Default::default)).map(|table| CloudWatch {
                region: table.region.map(|name| name.0),
                timeout: table.timeout.map_or(Duration::from_secs(10), |span| span.0),
            }),
            state: StateSettings {
                journal: flags.publish.journal.or(file.journal).unwrap_or_else(|| state_folder.join("journal.jsonl")),
                journal_max_size: file.journal_max_size.map(|size| size.0),
                outbox: state_folder.join("outbox"),
                namespace: state_namespace,
                keep_traces: flags.publish.keep_traces.or(file.keep_traces),
            },
            report: ReportSettings {
                min_coverage: file.report.min_coverage.map_or(0.9, |share| share.0),
                time_zone: file.report.time_zone.map(|zone| zone.0),
            },
            prices: super::Prices::read(&file.prices)?,
            listen: file.serve.listen.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 9464))),
            watch: file.watch.as_ref().map_or(Ok(None), scope)?,
            users,
            connection: flags.connection,
        })
    }
}

/// `folder` is the config file's.
fn pool(table: &PoolTable, folder: &Path, applier: Applier, read_plan: ReadPlan) -> PoolSettings {
    let max_placeholders = table.max_placeholders.map_or(20, usize::from);
    let read = Vec::from_iter(table.plans.iter().map(|file| read_plan(&folder.join(file), max_placeholders)));
    let lacks_own_pool = |plan: &Plan| match &plan.pool {
        None => read.len() > 1,
        pool => read.iter().flatten().filter(|other| other.plan.pool == *pool).count() > 1,
    };
    let (mut files, mut bad_plans) = (Vec::<PlanFile>::new(), Vec::new());
    for (file, plan) in table.plans.iter().map(|file| file.display().to_string()).zip(&read) {
        match plan {
            Ok(read) if lacks_own_pool(&read.plan) => {
                let fix = "each of several plans needs a pool of its own: give it `pool = \"namespace/deployment\"`";
                bad_plans.push(BadPlan { problem: format!("{file}: {fix}"), file });
            }
            Ok(read) => files.push(read.clone()),
            Err(error) => bad_plans.push(BadPlan { file, problem: error.to_string() }),
        }
    }
    PoolSettings {
        plans: files.iter().map(|file| file.plan.clone()).collect(),
        files,
        bad_plans,
        max_placeholders,
        applier,
    }
}

/// A table that only says what users are promised turns no watching on.
fn scope(watch: &WatchTable) -> Result<Option<Scope>, ConfigError> {
    let has_terms = watch.good_within.is_some()
        || watch.objective.is_some()
        || watch.max_teams.is_some()
        || watch.events
        || !watch.promise.is_empty();
    match (watch.all_namespaces, watch.namespaces.as_slice()) {
        (true, _) => Ok(Some(Scope::AllNamespaces)),
        (false, []) if has_terms => Ok(None),
        (false, []) => Err(invalid("[watch] needs `namespaces = [...]` or `all_namespaces = true`")),
        (false, names) => Ok(Some(Scope::Namespaces(names.iter().map(|name| name.0.clone()).collect()))),
    }
}

fn users(file: &ConfigFile, selected: &[Probe]) -> Result<UserSettings, ConfigError> {
    let unset = WatchTable::default();
    let watch = file.watch.as_ref().unwrap_or(&unset);
    let primary = selected.iter().find(|probe| probe.is_primary).map(|probe| probe.limits.good_within);
    let usual = UserPromise {
        good_within: first!(None, watch.good_within; primary).unwrap_or_else(|| probes::primary_good_within(file)),
        objective: first!(None, watch.objective),
        ..UserPromise::default()
    };
    Ok(UserSettings {
        promises: promises::resolve(usual, &watch.promise)?,
        max_teams: watch.max_teams.map_or(20, usize::from),
        events: watch.events,
    })
}

fn state_folder(env: Env) -> PathBuf {
    let set = |name| env(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = set("XDG_STATE_HOME").or_else(|| Some(set("HOME")?.join(".local/state")));
    base.or_else(|| set("TMPDIR")).unwrap_or("/tmp".into()).join("spaces-canary")
}
