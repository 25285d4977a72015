//! A synthetic journal: a month of made-up results in the product's format, for pictures and benchmarks.

use std::io::{self, Write};

use fastrand::Rng;
use jiff::civil::Weekday;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

/// One probe every ten minutes.
pub const RESULTS_A_MONTH: u64 = 30 * 144;

/// Writes `results` results, a month of one cluster after another, from `start`. The same call gives the same bytes.
pub fn write(out: &mut impl Write, start: Timestamp, results: u64) -> io::Result<()> {
    let mut rng = Rng::with_seed(5);
    for n in 0..results {
        let cluster = match n / RESULTS_A_MONTH {
            0 => "research-prod".into(),
            other => format!("research-{other}"),
        };
        let at = start + SignedDuration::from_millis((n % RESULTS_A_MONTH * 600_000 + rng.u64(300..1_500)) as i64);
        writeln!(out, "{}", result(&cluster, at, &mut rng))?;
    }
    Ok(())
}

/// Writes a month of users' starts in the first cluster. Half of the first team's resumes find no node in their zone.
pub fn write_users(out: &mut impl Write, start: Timestamp) -> io::Result<()> {
    let mut rng = Rng::with_seed(6);
    let teams = [("a", "jupyter-cpu", 240, 0.5), ("b", "jupyter-cpu", 180, 0.04), ("c", "jupyter-gpu", 90, 0.03)];
    for (team, template, starts, stranded) in teams {
        for n in 0..starts {
            let resumed = n % 4 > 0;
            let is_stranded = resumed && rng.f64() < stranded;
            let (path, ms) = if is_stranded { ("cold", 200_000..360_000) } else { ("coexist", 5_000..16_000) };
            let causes =
                Vec::from_iter(is_stranded.then(|| json!({"code": "no-warm-node-in-zone", "message": "", "fix": ""})));
            let result = json!({
                "schema": 1, "id": format!("{team}-{n}"), "cluster": "research-prod", "origin": "user",
                "started_at": start + SignedDuration::from_mins(rng.i64(0..29 * 24 * 60)), "resumed": resumed,
                "space": {"namespace": format!("hyperpod-ns-team-{team}"), "name": "notebook"}, "template": template,
                "path": path, "verdict": "healthy", "good": true, "ide_checked": true, "latency_ms": rng.u32(ms),
                "within_target": !is_stranded, "target_ms": 30_000, "causes": causes,
            });
            writeln!(out, "{result}")?;
        }
    }
    Ok(())
}

/// On weekday mornings users crowd the warm pool, so some probes evict a placeholder and some find none.
pub(crate) fn result(cluster: &str, at: Timestamp, rng: &mut Rng) -> String {
    let local = TimeZone::UTC.to_datetime(at);
    let is_rush = (9..11).contains(&local.hour()) && !matches!(local.weekday(), Weekday::Saturday | Weekday::Sunday);
    let (cold, preempt) = if is_rush { (0.09, 0.4) } else { (0.001, 0.015) };
    let (path, wait, wait_ms) = match rng.f64() {
        luck if luck > 0.9993 => ("unknown", "queue", 120_000.0),
        luck if luck < cold => ("cold", "provision", 200_000.0 + 160_000.0 * rng.f64()),
        luck if luck < preempt => ("preempt", "schedule", 9_000.0 + 12_000.0 * rng.f64()),
        _ => ("coexist", "schedule", 500.0 + 1_100.0 * rng.f64()),
    };
    let mut about = |ms: f64| ms * (0.7 + 1.2 * rng.f64().powi(3));
    let mut phases = vec![("submit", about(45.0)), ("operator", about(180.0)), (wait, wait_ms)];
    if path != "unknown" {
        phases.extend([("start", about(1_400.0)), ("readiness", about(2_900.0)), ("available", about(60.0))]);
    }
    let elapsed: f64 = phases.iter().map(|(_, ms)| ms).sum();
    let phases: Vec<_> = phases.iter().map(|(name, ms)| format!(r#"{{"name":"{name}","ms":{ms:.1}}}"#)).collect();
    let (verdict, causes) = match path {
        "unknown" => ("failed", QUEUE_FULL),
        "cold" => ("failed", POOL_EMPTY),
        "preempt" => ("degraded", ""),
        _ => ("healthy", ""),
    };
    let (latency, ending) =
        if path == "unknown" { ("null".into(), "timed-out") } else { (format!("{elapsed:.1}"), "available") };
    format!(
        concat!(
            r#"{{"schema":1,"id":"{:036x}","started_at":"{}","cluster":"{}","probe":"coexist","intended_path":"coexist","#,
            r#""path":"{}","verdict":"{}","good":{},"latency_ms":{},"trigger":"scheduled","template":"jupyter-cpu","#,
            r#""good_within_ms":30000,"deadline_ms":120000,"elapsed_ms":{:.1},"timing":"watch","uncertainty_ms":0.0,"#,
            r#""attempts":0,"space":{{"namespace":"hyperpod-ns-team-a","name":"canary-coexist-x7k2p"}},"#,
            r#""node":{{"name":"hyperpod-i-0a1b2c3d4e5f67890","instance_type":"ml.m5.12xlarge","zone":"us-west-2a","#,
            r#""capacity_type":"on-demand"}},"phases":[{}],"causes":[{}],"launches":[],"origin":"probe","ide_checked":true,"#,
            r#""resumed":false,"ending":"{}","stuck_in":null,"warm_nodes":2}}"#,
        ),
        rng.u128(..),
        at,
        cluster,
        path,
        verdict,
        elapsed <= 30_000.0,
        latency,
        elapsed,
        phases.join(","),
        causes,
        ending,
    )
}

const POOL_EMPTY: &str = r#"{"code":"warm-pool-empty","message":"no placeholder was running, so the Space waited for a new node","fix":"raise the number of placeholders for this time of day"}"#;
const QUEUE_FULL: &str =
    r#"{"code":"queue-full","message":"the ClusterQueue had no CPU quota left","fix":"raise the team's quota"}"#;
