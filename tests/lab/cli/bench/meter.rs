//! What a program costs, its children included.
//!
//! Linux starts a child's peak memory at that of the process that spawned it, and the one that holds a lab is big.
//! So a fresh copy of this program does the spawning.

use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use lab::Lab;
use serde_json::{Value, json};
use wait4::Wait4;

const REPORT: &str = "usage.json";

#[derive(clap::Args)]
pub struct Args {
    program: OsString,
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub struct Usage {
    pub launched: Timestamp,
    pub wall_ms: f64,
    pub cpu_ms: f64,
    /// Of the biggest process.
    pub peak_mib: f64,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program in the lab. It must end with one of `codes`.
pub fn measure(lab: &Lab, program: impl AsRef<OsStr>, arguments: &[&str], codes: &[i64]) -> Result<Usage> {
    measure_by(lab.command(std::env::current_exe()?), program, arguments, codes)
}

/// `copy` runs this program, in a folder that it may write to.
pub fn measure_by(mut copy: Command, program: impl AsRef<OsStr>, arguments: &[&str], codes: &[i64]) -> Result<Usage> {
    let report = copy.get_current_dir().context("no folder to measure in")?.join(REPORT);
    let output = copy.args(["meter", "--"]).arg(&program).args(arguments).output()?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    ensure!(output.status.success(), "cannot measure {}: {stderr}", program.as_ref().display());
    let report: Value = serde_json::from_slice(&std::fs::read(report)?)?;
    ensure!(
        codes.iter().any(|code| report["code"] == *code),
        "{} ended with {}:\n{stdout}{stderr}",
        program.as_ref().display(),
        report["code"]
    );
    let number = |key: &str| report[key].as_f64().with_context(|| format!("no {key} in {report}"));
    Ok(Usage {
        launched: serde_json::from_value(report["launched"].clone())?,
        wall_ms: number("wall_ms")?,
        cpu_ms: number("cpu_ms")?,
        peak_mib: number("peak_mib")?,
        stdout,
        stderr,
    })
}

/// The fresh copy's side.
pub fn run(args: &Args) -> Result<()> {
    let (launched, began) = (Timestamp::now(), Instant::now());
    let ended = Command::new(&args.program).args(&args.arguments).stdin(Stdio::null()).spawn()?.wait4()?;
    let report = json!({
        "code": ended.status.code(),
        "launched": launched,
        "wall_ms": began.elapsed().as_secs_f64() * 1e3,
        "cpu_ms": (ended.rusage.utime + ended.rusage.stime).as_secs_f64() * 1e3,
        "peak_mib": ended.rusage.maxrss as f64 / f64::from(1 << 20),
    });
    Ok(std::fs::write(REPORT, report.to_string())?)
}
