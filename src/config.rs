//! Reads the config file, the plans and the environment. The core's `config` decides what they mean.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

pub use canary_core::config::*;
use canary_core::pool::plan::PlanFile;
use canary_core::pool::resize::Applier;

const MAX_BYTES: u64 = 1 << 20;

pub fn load(flags: Flags) -> Result<Config, ConfigError> {
    let read = |path: &Path| ConfigFile::parse(&read_text(path, "config file")?, path);
    let file = flags.connection.config.as_deref().map(read).transpose()?.unwrap_or_default();
    resolve(flags, file, &read_plan)
}

/// The config of this text, which messages call `name`. Its plans are among `files`.
pub fn load_packed(
    flags: Flags,
    (text, name): (&str, &Path),
    files: &BTreeMap<PathBuf, String>,
) -> Result<Config, ConfigError> {
    let read_plan = |path: &Path, cap| {
        let text = files.get(path).cloned().unwrap_or_default();
        PlanFile::parse(text, cap).map_err(|mistake| ConfigError::Syntax { path: name.with_file_name(path), mistake })
    };
    resolve(flags, ConfigFile::parse(text, name)?, &read_plan)
}

fn resolve(flags: Flags, file: ConfigFile, read_plan: ReadPlan) -> Result<Config, ConfigError> {
    let config = Config::resolve(flags, file, Sources { env: &|name| std::env::var(name).ok(), read_plan })?;
    for bad in &config.pool.bad_plans {
        tracing::warn!("a plan is left out: {}", bad.problem);
    }
    Ok(config)
}

/// Takes the plans of these files in place of the config's.
pub fn replace_plans(pool: &mut PoolSettings, files: &[PathBuf]) -> Result<(), ConfigError> {
    pool.files = files.iter().map(|file| read_plan(file, pool.max_placeholders)).collect::<Result<_, _>>()?;
    pool.plans = pool.files.iter().map(|file| file.plan.clone()).collect();
    (pool.bad_plans, pool.applier) = (Vec::new(), Applier::Other);
    Ok(())
}

/// A plan that asks for more than `cap` placeholders is refused.
pub fn read_plan(path: &Path, cap: usize) -> Result<PlanFile, ConfigError> {
    PlanFile::parse(read_text(path, "plan")?, cap).map_err(|mistake| ConfigError::Syntax { path: path.into(), mistake })
}

pub fn read_text(path: &Path, what: &'static str) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|source| ConfigError::Read { what, path: path.into(), source })? as u64 > MAX_BYTES {
        return Err(ConfigError::Invalid(format!("{} is over 1 MiB, so it is not a {what}", path.display())));
    }
    Ok(decode(&bytes))
}

/// Notepad writes a byte-order mark, and PowerShell's `>` writes UTF-16.
pub fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    // Text pasted from a page brings no-break spaces, and a DOS editor ends with Ctrl-Z.
    text.trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ")
}

#[cfg(test)]
mod tests {
    use canary_core::startup::{Limits, Steering};

    use super::*;

    #[test]
    fn a_file_saved_on_windows_and_typed_loosely_just_works() {
        let text = "\u{feff}[[probe]]\r\npath = \"Coexist\"\r\ngood_within = \"30 s\"\r\ndeadline = \"2 min\"\r\nobjective = \"99.9%\"\r\ncpu = 2\r\n";
        for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            let connection = Connection { config: Some(file.path().into()), ..Default::default() };
            let probe = load(connection.into()).unwrap().probes.remove(0);
            assert_eq!(
                (probe.steering, probe.limits, probe.objective),
                (Steering::Coexist, Limits::default_for(Steering::Coexist.path()), 0.999)
            );
        }
    }

    #[test]
    fn plans_are_read_from_beside_the_config_and_held_to_its_cap() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("plan.toml"), "time_zone = 'UTC'\nplaceholders = 3").unwrap();
        let plans = |toml: &str| {
            let connection = Connection { config: Some(folder.path().join("c.toml")), ..Default::default() };
            std::fs::write(folder.path().join("c.toml"), toml).unwrap();
            let pool = load(connection.into()).unwrap().pool;
            pool.refuse_bad_plans().map(|()| pool.plans).map_err(|error| error.to_string())
        };
        assert_eq!(plans("[pool]\nplans = ['plan.toml']").unwrap()[0].placeholders, 3);
        assert!(
            plans("[pool]\nplans = ['plan.toml']\nmax_placeholders = 2").unwrap_err().contains("plan.toml, line 2")
        );
        assert!(plans("[pool]\nplans = ['plan.toml', 'plan.toml']").unwrap_err().contains("a pool of its own"));
        assert!(plans("[pool]\nplans = ['gone.toml']").unwrap_err().starts_with("cannot read the plan"));
    }
}
