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
    year(binary)?;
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

/// The slowest of a few runs must meet the target.
fn year(binary: &Path) -> anyhow::Result<()> {
    const MOST: (f64, f64) = (10.0, 200.0);
    let folder = tempfile::tempdir()?;
    let starts = lab::year::write(folder.path(), 1_000, 365)?;
    let run = |arguments: &str| {
        let mut copy = Command::new(std::env::current_exe()?);
        copy.env_clear().current_dir(folder.path());
        meter::measure_by(copy, binary, &Vec::from_iter(arguments.split(' ')), &[0, 1, 3])
    };
    let export = run("export -c config.toml --journal journal.jsonl -o year.tar.gz")?;
    println!("a year of 1,000 users, with {starts} starts  most wall s  peak MiB");
    println!("{:<43}  {:>11.2}  {:>8.0}", "export", export.wall_ms / 1e3, export.peak_mib);
    for source in [JOURNAL, "year.tar.gz"] {
        let (mut wall, mut mib) = (0.0_f64, 0.0_f64);
        for _ in 0..RUNS {
            let usage =
                run(&format!("report -c config.toml --from 2026-01-01 --to 2027-01-01 --json --journal {source}"))?;
            let report: serde_json::Value = serde_json::from_str(&usage.stdout).context("no report")?;
            let replayed = &report["cost"]["pools"][0]["bought"]["starts"];
            ensure!(report["promises"][0]["count"] == starts && *replayed == starts, "the report missed starts");
            (wall, mib) = (wall.max(usage.wall_ms / 1e3), mib.max(usage.peak_mib));
        }
        println!("{:<43}  {wall:>11.2}  {mib:>8.0}", format!("report from {source}"));
        ensure!(wall <= MOST.0 && mib <= MOST.1, "that misses the target of {} s and {} MiB", MOST.0, MOST.1);
    }
    println!();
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
