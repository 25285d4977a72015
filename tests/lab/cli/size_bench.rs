//! `cargo lab demand` and `cargo lab bench-size`: synthetic demand, and what a search over it costs.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::bench::meter;
use crate::binary::Binary;
use crate::refit::Refit;
use crate::table::Table;

pub const DEMAND: &str = "demand.csv";
/// The whole model but the placeholder's size, which is searched too.
pub const MODEL: &str = "--node-cpu 47 --node-memory 184Gi --consolidate-after 5m --within 60s";
const LOG: &str = "demand.jsonl";
const TOO_MUCH: &str = "too-much.csv";
/// On all but the largest files.
const RUNS: usize = 3;
/// Ten times the input may take this many times as long. A larger cluster has more sizes of pool to try.
const TENFOLD: f64 = 20.0;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    binary: Binary,
    /// Only refit each week, on this demand. Its first two columns are the start and the end, in UTC
    #[arg(long, value_name = "CSV", requires = "flags")]
    refit: Option<PathBuf>,
    /// The flags of `size` for that demand
    #[arg(last = true, requires = "refit")]
    flags: Vec<String>,
}

pub fn print_demand(users: usize, weeks: u32) -> Result<()> {
    write_demand(io::stdout().lock(), users, weeks)
}

pub fn write_demand(out: impl Write, users: usize, weeks: u32) -> Result<()> {
    let mut out = BufWriter::new(out);
    lab::demand::write(&mut out, users, weeks)?;
    Ok(out.flush()?)
}

pub fn run(args: &Args) -> Result<()> {
    let binary = &args.binary.find_or_build()?;
    let (folder, mut table) = (tempfile::tempdir()?, Table::begin());
    let refit = |demand: &Path, flags: &[String], table: &mut Table| {
        let demand = &fs::read_to_string(demand).with_context(|| format!("read {}", demand.display()))?;
        Refit { binary, folder: folder.path(), demand, flags }.run(table)
    };
    if let Some(demand) = &args.refit {
        refit(demand, &args.flags, &mut table)?;
        return table.end();
    }
    write_demand(File::create(folder.path().join(DEMAND))?, 60, 12)?;
    refit(&folder.path().join(DEMAND), &Vec::from_iter(MODEL.split(' ').map(String::from)), &mut table)?;
    let mut row = |name: &str, file, seconds: f64, mib: f64| {
        let runs = if folder.path().join(file).metadata()?.len() > 100 << 20 { 1 } else { RUNS };
        let mut runs = (0..runs).map(|_| measure(binary, folder.path(), file)).collect::<Result<Vec<_>>>()?;
        runs.sort_by(|(a, _), (b, _)| a.cpu_ms.total_cmp(&b.cpu_ms));
        let (usage, outcome) = &runs[runs.len() / 2];
        let cpu = usage.cpu_ms / 1e3;
        table.check(
            &format!("{name}: {outcome}"),
            &format!("{cpu:.2} s of CPU"),
            &format!("{seconds:.0} s"),
            cpu <= seconds,
        );
        table.check(
            "  peak memory",
            &format!("{:.0} MiB", usage.peak_mib),
            &format!("{mib} MiB"),
            usage.peak_mib <= mib,
        );
        anyhow::Ok(cpu)
    };
    let write = |users, weeks| write_demand(File::create(folder.path().join(DEMAND))?, users, weeks);
    row("60 users, 12 weeks", DEMAND, 1.0, 200.0)?;
    write(1_000, 52)?;
    let tenth = row("1,000 users, a year", DEMAND, 20.0, 200.0)?;
    write(10_000, 52)?;
    row("10,000 users, a year", DEMAND, tenth * TENFOLD, 512.0)?;
    write_as_log(folder.path())?;
    row("  as a demand log", LOG, tenth * TENFOLD * 1.5, 512.0)?;
    write_demand(File::create(folder.path().join(TOO_MUCH))?, 10_000, 104)?;
    row("10,000 users, two years", TOO_MUCH, 20.0, 512.0)?;
    table.end()
}

/// With what came of it. Only a search that went as far as the weekly plans counts, or a refusal at the limit.
fn measure(binary: &Path, folder: &Path, file: &str) -> Result<(meter::Usage, String)> {
    let mut copy = Command::new(std::env::current_exe()?);
    copy.env_clear().env("HOME", folder).current_dir(folder);
    let (arguments, is_past_the_limit) = (format!("size --json --demand {file} {MODEL}"), file == TOO_MUCH);
    let usage = meter::measure_by(copy, binary, &arguments.split(' ').collect::<Vec<_>>(), &[0, 2])?;
    if is_past_the_limit {
        ensure!(usage.stderr.contains("more than the limit"), "it was not refused: {}", usage.stderr);
        return Ok((usage, "refused".into()));
    }
    let answer: Value = serde_json::from_str(&usage.stdout).with_context(|| format!("no answer: {}", usage.stderr))?;
    ensure!(answer["advice"] == "plan", "office hours were advised {}", answer["advice"]);
    Ok((usage, format!("{} sessions", answer["sessions"])))
}

/// The table's sessions, as a watcher would have stored them.
fn write_as_log(folder: &Path) -> Result<()> {
    let mut log = BufWriter::new(File::create(folder.join(LOG))?);
    let (mut from, mut to) = (None, String::new());
    for (number, row) in BufReader::new(File::open(folder.join(DEMAND))?).lines().enumerate().skip(1) {
        let row = row?;
        let [start, end, cpu, gib, _] = row.split(',').collect::<Vec<_>>()[..] else { anyhow::bail!("bad row {row}") };
        writeln!(
            log,
            r#"{{"demand":1,"session":{{"space":"{number:036}","generations":[1,2],"started_at":"{start}","ended_at":"{end}","requests":{{"cpu":"{cpu}","memory":"{gib}Gi"}},"namespace":"hyperpod-ns-team-a","template":"jupyter"}}}}"#
        )?;
        from.get_or_insert_with(|| format!("{}T00:00:00Z", &start[..10]));
        end.clone_into(&mut to);
    }
    writeln!(log, "{}", json!({"demand": 1, "watched": {"from": from, "to": to}}))?;
    Ok(log.flush()?)
}
