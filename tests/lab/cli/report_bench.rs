//! `cargo lab journal` and `cargo lab bench-report`: synthetic results, and what `report` and `compare` cost on them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use jiff::Timestamp;

use crate::bench::meter;

const JOURNAL: &str = "journal.jsonl";
const BEFORE: &str = "before.jsonl";
const MONTH: &str = "2026-11";
const RUNS: usize = 5;

pub fn print_journal(results: u64, with_users: bool) -> anyhow::Result<()> {
    write_journal(io::stdout().lock(), results)?;
    if with_users {
        lab::journal::write_users(&mut io::stdout().lock(), month_start()?)?;
    }
    Ok(())
}

fn month_start() -> anyhow::Result<Timestamp> {
    Ok(format!("{MONTH}-01T00:00:00Z").parse()?)
}

fn write_journal(out: impl Write, results: u64) -> anyhow::Result<()> {
    let mut out = BufWriter::new(out);
    lab::journal::write(&mut out, month_start()?, results)?;
    Ok(out.flush()?)
}

pub fn run(binary: &Path) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let journal = folder.path().join(JOURNAL);
    println!("results     MB  wall s (least, median, most)  median CPU s  peak MiB");
    for results in [100_000, 1_000_000] {
        write_journal(File::create(&journal)?, results)?;
        let runs = (0..RUNS).map(|_| measure(binary, folder.path(), results)).collect::<anyhow::Result<Vec<_>>>()?;
        let [wall, cpu, mib] = [0, 1, 2].map(|figure| {
            let mut sorted: Vec<f64> = runs.iter().map(|run| run[figure]).collect();
            sorted.sort_by(f64::total_cmp);
            [sorted[0], sorted[RUNS / 2], sorted[RUNS - 1]]
        });
        let megabytes = fs::metadata(&journal)?.len() / 1_000_000;
        println!("{results:>7}  {megabytes:>5}  {:<28}  {:>12.2}  {:>8.0}", format!("{wall:.2?}"), cpu[1], mib[2]);
    }
    println!("\ncompare: before     after  CPU s  peak MiB");
    for results in [10_000, 100_000] {
        let mut before = BufWriter::new(File::create(folder.path().join(BEFORE))?);
        lab::journal::write(&mut before, "2026-10-01T00:00:00Z".parse()?, results)?;
        before.flush()?;
        write_journal(File::create(&journal)?, 10 * results)?;
        let mut copy = Command::new(std::env::current_exe()?);
        copy.env_clear().current_dir(folder.path());
        let usage = meter::measure_by(copy, binary, &["compare", BEFORE, JOURNAL], &[0, 1, 3])?;
        println!("{results:>15}  {:>8}  {:>5.2}  {:>8.0}", 10 * results, usage.cpu_ms / 1e3, usage.peak_mib);
    }
    Ok(())
}

/// Wall seconds, CPU seconds and peak MiB of one report, which must have counted every result.
fn measure(binary: &Path, folder: &Path, results: u64) -> anyhow::Result<[f64; 3]> {
    let mut copy = Command::new(std::env::current_exe()?);
    copy.env_clear().current_dir(folder);
    let arguments = ["report", "--month", MONTH, "--format", "json", "--journal", JOURNAL];
    // Exit 1 or 3 is a judgement of the data, which is still a whole report.
    let usage = meter::measure_by(copy, binary, &arguments, &[0, 1, 3])?;
    let report: serde_json::Value = serde_json::from_str(&usage.stdout).context("no report")?;
    let counted: u64 = report["slos"].as_array().into_iter().flatten().filter_map(|slo| slo["total"].as_u64()).sum();
    ensure!(counted == results, "the report counted {counted} of {results} results");
    Ok([usage.wall_ms / 1e3, usage.cpu_ms / 1e3, usage.peak_mib])
}
