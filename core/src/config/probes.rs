//! Picks the probes that a command is about, and works out each one's settings.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::fallbacks::{Env, first, guide, invalid};
use super::file::{ConfigFile, Dimension, ProbePath, ProbeTable};
use super::{COLD_NODE_POOL, ConfigError, Flags, Probe, ProbeFlags, Schedule, Space, values};
use crate::startup::{Limits, Steering};
use crate::text;

fn path_of(table: &ProbeTable) -> Steering {
    table.path.as_ref().map_or(Steering::Coexist, |path| path.0)
}

fn name_of(table: &ProbeTable) -> String {
    match (&table.name, table.resume) {
        (Some(name), _) => name.0.clone(),
        (None, false) => path_of(table).to_string(),
        (None, true) => resume_name(&path_of(table).to_string()),
    }
}

/// Resumes are kept out of the series of the probe that creates.
fn resume_name(name: &str) -> String {
    format!("{name}-resume")
}

fn as_resume(table: ProbeTable) -> ProbeTable {
    if table.resume {
        return table;
    }
    ProbeTable { name: Some(Dimension(resume_name(&name_of(&table)))), resume: true, ..table }
}

/// The first probe of this path that is no resume, or one that is made up.
fn of_path(file: &ConfigFile, path: Steering) -> ProbeTable {
    let found = file.probe.iter().find(|table| path_of(table) == path && !table.resume);
    found.cloned().unwrap_or_else(|| ProbeTable { path: Some(ProbePath(path)), ..ProbeTable::default() })
}

pub(super) fn primary_good_within(file: &ConfigFile) -> Duration {
    let limits = limits(&Flags::default(), &of_path(file, Steering::Coexist), Steering::Coexist);
    limits.unwrap_or(Limits::default_for(Steering::Coexist.path())).good_within
}

pub(super) fn select(flags: &Flags, file: &ConfigFile, env: Env) -> Result<Vec<Probe>, ConfigError> {
    let names: Vec<String> = file.probe.iter().map(name_of).collect();
    if let Some((_, twice)) = names.iter().enumerate().find(|(i, name)| names[..*i].contains(name)) {
        return Err(invalid(format!("two probes are named `{twice}`: give each [[probe]] its own `name`")));
    }
    if let Some(table) = file.probe.iter().find(|table| table.path.is_none()) {
        return Err(invalid(format!("probe `{}` needs a `path`: coexist, preempt or cold", name_of(table))));
    }
    let mut tables = pick(&flags.probes, file)?;
    if flags.probes.resume {
        tables = tables.into_iter().map(as_resume).collect();
    }
    tables.iter().map(|table| probe(flags, file, table, env)).collect()
}

/// `--probe` picks by name, and `--path` by path. `--resume` prefers the file's resume probes.
fn pick(flags: &ProbeFlags, file: &ConfigFile) -> Result<Vec<ProbeTable>, ConfigError> {
    if !flags.probe.is_empty() {
        return flags.probe.iter().map(|name| named(name, &flags.path, file)).collect();
    }
    let resumes: Vec<ProbeTable> = file.probe.iter().filter(|table| flags.resume && table.resume).cloned().collect();
    let for_path = |path: &Steering| {
        resumes.iter().find(|table| path_of(table) == *path).cloned().unwrap_or_else(|| of_path(file, *path))
    };
    Ok(match flags.path.as_slice() {
        [] if file.probe.is_empty() => vec![of_path(file, Steering::Coexist)],
        [] if resumes.is_empty() => file.probe.clone(),
        [] => resumes,
        paths => paths.iter().map(for_path).collect(),
    })
}

fn named(name: &str, paths: &[Steering], file: &ConfigFile) -> Result<ProbeTable, ConfigError> {
    let Some(table) = file.probe.iter().find(|table| name_of(table) == name) else {
        let hint = match Vec::from_iter(file.probe.iter().map(name_of)).as_slice() {
            [] => "--probe picks a [[probe]] of --config; without one, use --path".into(),
            names => format!("the config has {}", names.join(", ")),
        };
        return Err(invalid(format!("no probe is named `{name}`: {hint}")));
    };
    let path = path_of(table);
    if !paths.is_empty() && !paths.contains(&path) {
        return Err(invalid(format!("probe `{name}` has the path {path}: give --probe or --path, not both")));
    }
    Ok(table.clone())
}

fn probe(flags: &Flags, file: &ConfigFile, table: &ProbeTable, env: Env) -> Result<Probe, ConfigError> {
    let (name, path) = (name_of(table), path_of(table));
    let limits_on = |path| limits(flags, table, path).map_err(|why| invalid(format!("probe `{name}`: {why}")));
    let (limits, limits_if_preempting) = (limits_on(path)?, limits_on(Steering::Preempt)?);
    let follow = first!(flags.probes.cold_deadline, table.cold_deadline, of_path(file, Steering::Cold).deadline)
        .unwrap_or(Limits::default_for(Steering::Cold.path()).deadline);
    let zone = first!(flags.probes.zone, table.zone);
    if zone.is_some() && !table.resume {
        return Err(invalid(format!(
            "probe `{name}`: only a resume is aimed at a zone. Add --resume or `resume = true`"
        )));
    }
    let time_zone = first!(None, table.time_zone).unwrap_or(TimeZone::UTC);
    let schedule = table.schedule.as_ref().map(|cron| Schedule::parse(&cron.0, time_zone));
    Ok(Probe {
        is_primary: path == Steering::Coexist && !table.resume && name == name_of(&of_path(file, path)),
        resume: table.resume,
        open: flags.probes.open || table.open,
        zone,
        schedule: schedule.transpose().map_err(invalid)?,
        cold_deadline: if path == Steering::Cold { limits.deadline } else { follow.max(limits.deadline) },
        objective: first!(None, table.objective).unwrap_or(0.99),
        space: space(flags, file, table, env)?,
        cold_node_pool: first!(flags.probes.cold_node_pool, table.cold_node_pool).unwrap_or(COLD_NODE_POOL.into()),
        name,
        steering: path,
        limits,
        limits_if_preempting,
    })
}

/// A limit that is given moves the other out of its way. Two from one source must agree.
fn limits(flags: &Flags, table: &ProbeTable, path: Steering) -> Result<Limits, String> {
    let lay = |below: Limits, good_within: Option<Duration>, deadline: Option<Duration>| match (good_within, deadline) {
        (Some(good_within), Some(deadline)) if good_within > deadline => Err(format!(
            "good_within ({}) is longer than the deadline ({})",
            text::span(good_within),
            text::span(deadline)
        )),
        _ => {
            let deadline = deadline.unwrap_or(below.deadline.max(good_within.unwrap_or_default()));
            Ok(Limits { good_within: good_within.unwrap_or(below.good_within.min(deadline)), deadline })
        }
    };
    let from_file =
        lay(Limits::default_for(path.path()), first!(None, table.good_within), first!(None, table.deadline))?;
    lay(from_file, flags.probes.good_within, flags.probes.deadline)
}

fn space(flags: &Flags, file: &ConfigFile, probe: &ProbeTable, env: Env) -> Result<Space, ConfigError> {
    let (flags, shared) = (&flags.space, &file.space);
    let from_file = shared.labels.iter().chain(&probe.labels).map(|(key, value)| values::checked_label(key, value));
    let labels = from_file.chain(flags.label.iter().cloned().map(Ok));
    let selector =
        shared.node_selector.iter().chain(&probe.node_selector).map(|(key, value)| values::any_label(key, value));
    let selector = selector.chain(flags.node_selector.iter().cloned().map(Ok));
    let gpu = first!(flags.gpu, probe.gpu, shared.gpu);
    if gpu.as_ref().is_some_and(|gpu| !gpu.is_whole()) {
        return Err(invalid("a pod cannot ask for a part of a GPU: give a whole number, or name a MIG slice"));
    }
    let volumes = Some(flags.volume.clone()).filter(|claims| !claims.is_empty());
    Ok(Space {
        gpu,
        node_selector: selector.collect::<Result<_, _>>().map_err(invalid)?,
        volumes: first!(volumes, probe.volumes, shared.volumes).unwrap_or_default(),
        labels: labels.collect::<Result<_, _>>().map_err(invalid)?,
        namespace: first!(flags.namespace, probe.namespace, file.namespace; guide(env, "TG_NAMESPACE_FOR_TEST", values::name)?),
        template: first!(flags.template, probe.template, shared.template; guide(env, "TEMPLATE_FOR_TEST", values::name)?),
        template_namespace: first!(flags.template_namespace, probe.template_namespace, shared.template_namespace;
            guide(env, "WORKSPACE_TEMPLATE_NAMESPACE", values::name)?),
        queue: first!(flags.queue, probe.queue, shared.queue),
        priority_class: first!(flags.priority_class, probe.priority_class, shared.priority_class; guide(env, "WORKSPACE_PRIORITY_CLASS", values::name)?),
        image: first!(flags.image, probe.image, shared.image),
        cpu: first!(flags.cpu, probe.cpu, shared.cpu; guide(env, "PLACEHOLDER_CPU_REQUEST", values::quantity)?),
        memory: first!(flags.memory, probe.memory, shared.memory; guide(env, "PLACEHOLDER_MEMORY_REQUEST", values::memory)?),
        storage_class: first!(flags.storage_class, probe.storage_class, shared.storage_class),
    })
}
