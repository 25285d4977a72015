//! Synthetic records of 2026, as a service that watches users keeps them: a journal, its logs and a config.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

const CLUSTER: &str = "research-prod";
const POOL: &str = "overprovisioning/spaces-placeholder-cpu";
const HOUR: i64 = 3_600;
const DAY: i64 = 24 * HOUR;
const SPACES_A_NODE: usize = 11;
const USERS_A_TEAM: usize = 20;
const CONFIG: &str = "[watch]\nobjective = 0.95\n\n[prices]\n\"ml.m5.12xlarge\" = 2.765\n";

/// Its times are seconds into the year.
struct Session {
    user: usize,
    from: i64,
    to: i64,
}

/// A Thursday.
fn at(second: i64) -> Timestamp {
    Timestamp::constant(1_767_225_600, 0) + SignedDuration::from_secs(second)
}

fn team(user: usize) -> String {
    format!("hyperpod-ns-team-{}", user / USERS_A_TEAM + 1)
}

fn kind() -> Value {
    json!({"pool": POOL, "node_pool": "spaces", "instance_type": "ml.m5.12xlarge", "capacity_type": "on-demand"})
}

/// Writes `config.toml`, `journal.jsonl` and its logs, and returns the number of users' starts. It is the same each time.
pub fn write(folder: &Path, users: usize, days: i64) -> io::Result<usize> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("config.toml"), CONFIG)?;
    let mut rng = Rng::with_seed(8);
    let sessions = sessions(users, days, &mut rng);
    let create = |name: &str| File::create_new(folder.join(name)).map(BufWriter::new);
    let (mut journal, mut demand, mut nodes) =
        (create("journal.jsonl")?, create("journal.demand.jsonl")?, create("journal.nodes.jsonl")?);
    for slot in 0..days * 144 {
        writeln!(journal, "{}", crate::journal::result(CLUSTER, at(slot * 600 + 1), &mut rng))?;
    }
    for (nth, session) in sessions.iter().enumerate() {
        writeln!(journal, "{}", result(nth, session, &mut rng))?;
        let logged = json!({
            "space": format!("{:036x}", session.user), "generations": [nth, nth + 1], "started_at": at(session.from),
            "ended_at": at(session.to), "requests": {"cpu": "4", "memory": "16Gi"}, "namespace": team(session.user),
            "template": "jupyter-cpu", "pool": POOL,
        });
        writeln!(demand, "{{\"demand\":1,\"session\":{logged}}}")?;
        long_run(session).try_for_each(|run| writeln!(nodes, "{{\"nodes\":1,\"long_run\":{run}}}"))?;
    }
    for day in 0..days {
        writeln!(demand, "{{\"demand\":1,\"watched\":{}}}", json!({"from": at(day * DAY), "to": at((day + 1) * DAY)}))?;
        let running = Vec::from_iter(sessions.iter().filter(|it| it.from < (day + 1) * DAY && it.to > day * DAY));
        for from in (0..24).map(|hour| day * DAY + hour * HOUR) {
            writeln!(nodes, "{{\"nodes\":1,\"hour\":{}}}", hour(from, &running, users))?;
        }
    }
    [journal, demand, nodes].iter_mut().try_for_each(Write::flush)?;
    Ok(sessions.len())
}

/// One on most working days. One user in ten often leaves theirs on for some days.
fn sessions(users: usize, days: i64, rng: &mut Rng) -> Vec<Session> {
    let (mut sessions, mut busy_until) = (Vec::new(), vec![0; users]);
    for day in (0..days).filter(|day| !matches!(day % 7, 2 | 3)) {
        for (user, busy_until) in busy_until.iter_mut().enumerate() {
            let from = day * DAY + rng.i64(8 * HOUR..11 * HOUR);
            let more_days = if user % 10 == 0 && rng.bool() { rng.i64(1..5) } else { 0 };
            if *busy_until < from && rng.f64() < 0.96 {
                *busy_until = (from + rng.i64(HOUR..8 * HOUR) + more_days * DAY).min(days * DAY);
                sessions.push(Session { user, from, to: *busy_until });
            }
        }
    }
    sessions
}

/// The first team's resumes often find no node in their zone.
fn result(nth: usize, session: &Session, rng: &mut Rng) -> Value {
    let is_resume = !nth.is_multiple_of(4);
    let is_cold = is_resume && rng.f64() < if session.user < USERS_A_TEAM { 0.12 } else { 0.025 };
    let mut result: Value =
        serde_json::from_str(&crate::journal::result(CLUSTER, at(session.from), rng)).unwrap_or_default();
    let cause = json!({"code": "no-warm-node-in-zone", "message": "Its volume is in a zone with no warm node.", "fix": "Spread the placeholders."});
    let wait = if is_cold {
        json!([{"name": "provision", "ms": 190_000}, {"name": "image", "ms": 80_000}])
    } else {
        result["phases"].take()
    };
    let ms = if is_cold { rng.u32(275_000..290_000) } else { rng.u32(5_000..16_000) };
    let of_user = json!({
        "id": format!("{:036x}-{nth}", session.user), "origin": "user", "probe": null, "intended_path": null, "good": null,
        "space": {"namespace": team(session.user), "name": format!("notebook-{}", session.user)}, "resumed": is_resume,
        "path": if is_cold { "cold" } else { "coexist" }, "verdict": "healthy", "ending": "available", "latency_ms": ms,
        "elapsed_ms": ms, "phases": wait, "within_target": !is_cold, "target_ms": 30_000, "pool": POOL,
        "causes": Vec::from_iter(is_cold.then_some(cause)), "requests": {"cpu": "4", "memory": "16Gi"},
    });
    crate::kubernetes::object::extend(&mut result, &of_user);
    result
}

/// A line a day. Such Spaces keep their node alone for a part of each night.
fn long_run(session: &Session) -> impl Iterator<Item = Value> {
    (session.from / DAY..=session.to / DAY).filter(|_| session.to - session.from > 12 * HOUR).map(|day| {
        let (from, to) = (session.from.max(day * DAY), session.to.min((day + 1) * DAY));
        json!({
            "from": at(from), "to": at(to), "cluster": CLUSTER, "namespace": team(session.user), "template": "jupyter-cpu",
            "name": format!("notebook-{}", session.user), "started_at": at(session.from), "idle_shutdown": false,
            "kind": kind(), "alone_seconds": (to - from) / 8,
        })
    })
}

fn hour(from: i64, sessions: &[&Session], users: usize) -> Value {
    let running = Vec::from_iter(sessions.iter().filter(|it| it.from < from + HOUR && it.to > from));
    let (held, placeholders) = (running.len().div_ceil(SPACES_A_NODE), 2 + users / 200);
    let mut teams = std::collections::BTreeMap::<String, f64>::new();
    running
        .iter()
        .for_each(|it| *teams.entry(team(it.user)).or_default() += (held as i64 * HOUR) as f64 / running.len() as f64);
    teams.values_mut().for_each(|seconds| *seconds = (*seconds * 1e3).round() / 1e3);
    let warm = placeholders.saturating_sub(held / 2) as i64;
    let seconds = json!({"spaces": held as i64 * HOUR, "warm": warm * HOUR, "empty": held * 200, "probes": if from % DAY == 5 * HOUR { 540 } else { 0 }});
    let shape = json!({
        "pool": POOL, "instance_type": "ml.m5.12xlarge", "room": {"cpu": "47", "memory": "184Gi"}, "one_a_node": true,
        "placeholder": {"cpu": "2", "memory": "8Gi"}, "consolidate_after_s": 300, "sizes": [[0, placeholders]],
    });
    let group = json!({"kind": kind(), "seconds": seconds, "teams": teams});
    json!({"from": at(from), "to": at(from + HOUR), "cluster": CLUSTER, "groups": [group], "pools": [shape]})
}
