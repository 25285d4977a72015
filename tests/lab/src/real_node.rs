//! The way into the namespaces that keep a real kubelet off the machine. The scripts of `node/` do the work.

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::Value;

use crate::tools;

pub fn is_isolated() -> bool {
    std::env::var_os("SPACES_LAB_ISOLATED").is_some()
}

/// Runs `program` in namespaces that end with it, or with this thread. Nothing can be installed there, so it is now.
pub fn isolated(program: impl AsRef<OsStr>) -> Result<Command> {
    tools::find_or_install()?;
    tools::node_programs()?;
    tools::jupyterlab()?;
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL"]).arg(script_file("isolate.sh")).arg(program);
    Ok(command)
}

/// Where the IDE of a pod on the real node listens, once the pod has an address.
pub fn ide_of(pod: &Value) -> Option<SocketAddr> {
    Some(SocketAddr::new(pod["status"]["podIP"].as_str()?.parse().ok()?, 8888))
}

/// One of the scripts, with the node's programs and nothing of the user's own.
pub(crate) fn script(name: &str) -> Result<Command> {
    let system = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"].map(PathBuf::from);
    let mut command = Command::new(script_file(name));
    command.env_clear().env("PATH", std::env::join_paths(tools::node_programs()?.into_iter().chain(system))?);
    command.envs(["SPACES_LAB_ISOLATED", "TMPDIR"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    Ok(command)
}

fn script_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("node").join(name)
}
