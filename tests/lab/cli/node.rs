//! `cargo lab node`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Result, ensure};
use lab::{Lab, NAMESPACE, PRIORITY_CLASS, TEMPLATE, real_node};

/// Starts this program over in the namespaces of the real node, unless it is there.
pub fn isolate(adjust: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
    if real_node::is_isolated() {
        return Ok(());
    }
    let mut again = real_node::isolated(std::env::current_exe()?)?;
    Err(adjust(again.args(std::env::args_os().skip(1))).exec().into())
}

pub fn run(command: &[String]) -> Result<()> {
    isolate(|again| again)?;
    eprintln!("Starting the lab and its real node...");
    let lab = Lab::with_real_node();
    lab.use_jupyterlab();
    let (program, args) = command.split_first().map_or(("bash", command), |(program, args)| (program.as_str(), args));
    if command.is_empty() {
        eprintln!("This shell reaches the lab, and `exit` stops it. Try:\n  kubectl get nodes,pods -A");
        eprintln!("  spaces-canary run -n {NAMESPACE} --template {TEMPLATE} --priority-class {PRIORITY_CLASS}");
    }
    let terminal = std::env::var_os("TERM").map(|name| ("TERM", name));
    let status = lab.command(program).args(args).envs(terminal).current_dir(std::env::current_dir()?).status()?;
    ensure!(command.is_empty() || status.success(), "{program} ended with {status}");
    Ok(())
}
