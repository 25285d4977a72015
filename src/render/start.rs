//! One result as a person reads it: a waterfall of its phases, its path, node, causes and verdict.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use canary_core::record::histogram::{Latencies, supports};
use canary_core::record::{PageOutcome, StartResult};
use canary_core::startup::{Ending, Origin, Path, Timing, Verdict};
use canary_core::text::{self, clean, span_ms};

/// The waterfall's bars begin after the name and the time.
const BAR_COLUMNS: std::ops::Range<usize> = 27..71;
/// Of one Space's recorded starts.
const MOST_LISTED: usize = 20;
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

fn colour(verdict: Verdict) -> Style {
    let colour = match verdict {
        Verdict::Healthy => AnsiColor::Green,
        Verdict::Failed => AnsiColor::Red,
        Verdict::Degraded | Verdict::Abandoned | Verdict::Inconclusive => AnsiColor::Yellow,
        Verdict::Skipped | Verdict::Pending => AnsiColor::Cyan,
    };
    colour.on_default().bold()
}

/// Prints the result as a JSON line, or in full.
pub fn print(result: &StartResult, as_json: bool) {
    super::print(&if as_json { result.to_line() } else { full(result) });
}

/// The verdict and how the start ended, without colour.
pub fn outcome(result: &StartResult) -> String {
    let elapsed = span_ms(result.elapsed_ms);
    let stuck = result.stuck_in.map_or(String::new(), |phase| format!(", in phase {phase}"));
    let how = match result.ending {
        _ if result.error.is_some() => clean(result.error.as_deref().unwrap_or_default()),
        Some(Ending::Available) | None if result.uncertainty_ms > 0.0 && result.timing == Timing::Watch => {
            format!(
                "Available between {} and {elapsed}, while the watch had a gap or ran late",
                span_ms(result.elapsed_ms - result.uncertainty_ms)
            )
        }
        Some(Ending::Available) | None if result.latency_ms.is_some() && result.firm_latency_ms().is_none() => {
            let least = span_ms((result.elapsed_ms - result.uncertainty_ms).max(0.0));
            format!("Available between {least} and {elapsed}: an earlier pod may have been up")
        }
        Some(Ending::Available) | None => {
            format!("Available in {}{elapsed}", if result.timing == Timing::Api { "about " } else { "" })
        }
        Some(Ending::TimedOut) => format!("not Available after {elapsed}{stuck}"),
        Some(Ending::Rejected) => "the create was refused".into(),
        Some(Ending::StoppedEarly) => {
            format!("stopped early after {elapsed}{stuck}")
        }
        Some(Ending::Withdrawn) if matches!(result.origin, Origin::Probe | Origin::Drill) => {
            format!("deleted or stopped by someone else after {elapsed}{stuck}")
        }
        Some(Ending::Withdrawn) => format!("deleted or stopped after {elapsed}{stuck}"),
        Some(Ending::Interrupted) => format!("interrupted after {elapsed}{stuck}"),
        Some(Ending::ClockJumped) => "the clocks disagree, as after a laptop's sleep, so there is no time".into(),
        Some(Ending::LostSight) => format!("lost sight of the Workspace after {elapsed}{stuck}"),
        Some(Ending::NotStarted) if result.verdict == Verdict::Failed => {
            "a user's Space would wait in the queue".into()
        }
        Some(Ending::NotStarted) if result.good == Some(false) => {
            "no warm node can take a Space, which counts as bad".into()
        }
        Some(Ending::NotStarted) => "a safety gate held it back".into(),
        Some(Ending::StillStarting) => format!("still starting after {elapsed}{stuck}"),
    };
    let page = match (&result.page, result.open_ms) {
        (None, _) if result.latency_ms.is_some() && !result.ide_checked => ", IDE not checked".into(),
        (_, Some(ms)) => format!(", and its page opened in {}", span_ms(ms)),
        (Some(PageOutcome::Failed), _) => ", but its page does not open".into(),
        (Some(PageOutcome::NotTried { .. }), _) => ", and its page was not tried".into(),
        _ => String::new(),
    };
    format!("{}: {how}{page}", result.verdict)
}

fn title(result: &StartResult) -> String {
    let space = result.space.as_ref().map(|space| format!("{}/{}", space.namespace, space.name));
    let probe = result.probe.as_ref().map(|probe| format!("probe {probe}"));
    clean(
        &probe
            .into_iter()
            .chain(space)
            .chain(
                result
                    .resumed
                    .then(|| if result.timing == Timing::Api { "(resumed or restarted)" } else { "(resumed)" }.into()),
            )
            .collect::<Vec<_>>()
            .join("  "),
    )
}

/// How a start that is no probe stands against what users are promised. The verdict goes by the path that it took.
fn promise(result: &StartResult) -> String {
    let Some(target_ms) = result.target_ms else { return String::new() };
    let target = span_ms(target_ms as f64);
    let name = result.promise.as_ref().map_or(String::new(), |name| format!(" (promise {})", clean(name)));
    let (verdict, words) = match (result.within_target, result.latency_ms) {
        (None, None) => return String::new(),
        (None, Some(_)) => (Verdict::Inconclusive, format!("too close to tell: users are promised {target}")),
        (Some(true), _) => (Verdict::Healthy, format!("within the {target} that users are promised")),
        (Some(false), Some(ms)) => (Verdict::Failed, format!("slow: {}, and users are promised {target}", span_ms(ms))),
        (Some(false), None) if result.elapsed_ms - result.uncertainty_ms < target_ms as f64 => {
            (Verdict::Failed, format!("failed after {}", span_ms(result.elapsed_ms)))
        }
        (Some(false), None) => (Verdict::Failed, format!("not up within the {target} that users are promised")),
    };
    let style = colour(verdict);
    format!("  {style}{words}{name}{style:#}")
}

/// Lists a Space's recorded starts, latest first, and marks the one that was `shown`.
pub fn print_history(starts: &[StartResult], shown: &StartResult, if_none: &str) {
    if starts.is_empty() {
        return super::print(&format!("{DIM}{}.{DIM:#}", clean(if_none)));
    }
    let mut out = format!("{BOLD}Recorded starts{BOLD:#}  {DIM}--start N explains one, and --all each{DIM:#}");
    for (index, start) in starts.iter().enumerate().take(MOST_LISTED) {
        let _ = write!(out, "\n{} {:>2}  {}", if start == shown { '>' } else { ' ' }, index + 1, brief(start));
    }
    if starts.len() > MOST_LISTED {
        let _ = write!(out, "\n      and {} earlier", starts.len() - MOST_LISTED);
    }
    super::print(&out);
}

/// Prints one line, for a stream of results.
pub fn print_brief(result: &StartResult, as_json: bool) {
    super::print(&if as_json { result.to_line() } else { brief(result) });
}

fn brief(result: &StartResult) -> String {
    let style = colour(result.verdict);
    let missed = if result.within_target == Some(false) { promise(result) } else { String::new() };
    let causes: String = result.causes.iter().map(|cause| format!(", {}", cause.code)).collect();
    format!(
        "{}  {}  {style}{}{style:#}, path {}{causes}{missed}",
        result.started_at.strftime("%FT%TZ"),
        title(result),
        outcome(result),
        result.path
    )
}

fn full(result: &StartResult) -> String {
    let mut out = format!(
        "{BOLD}{}{BOLD:#}  {DIM}{}{DIM:#}{}\n",
        title(result),
        result.started_at.strftime("%FT%TZ"),
        promise(result)
    );
    let mut row = |name: &dyn ToString, value: String| {
        let _ = writeln!(out, "  {:<10} {value}", name.to_string());
    };
    let width = super::width(BAR_COLUMNS.end).saturating_sub(BAR_COLUMNS.start) as f64;
    let column = |ms: f64| (ms / result.elapsed_ms.max(0.1) * width).round().clamp(0.0, width) as usize;
    let mut before = 0.0;
    for phase in &result.phases {
        let (from, until) = (column(before), column(before + phase.ms));
        let bar = if until > from { "█".repeat(until - from) } else { "▏".into() };
        row(&phase.name, format!("{:>11}  {}{bar}", span_ms(phase.ms), " ".repeat(from)));
        before += phase.ms;
    }
    match &result.page {
        Some(PageOutcome::Opened { took_ms }) => {
            row(&"page", format!("{:>11}  from asking for its link", span_ms(*took_ms)))
        }
        Some(PageOutcome::NotTried { why }) => row(&"page", format!("not tried: {}", clean(why))),
        Some(PageOutcome::Failed) | None => {}
    }
    if result.space.is_some() {
        let asked = result.intended_path.filter(|intended| *intended != result.path);
        row(
            &"path",
            format!("{}{}", result.path, asked.map_or(String::new(), |intended| format!(" (asked for {intended})"))),
        );
    }
    if let Some((queue, team)) = result.queue.as_ref().zip(result.team_queue.as_ref()).filter(|(a, b)| a != b) {
        let checks = match result.admission_checks_left_out.as_slice() {
            [] => String::new(),
            checks => format!(", without its admission checks {}", text::listed(checks)),
        };
        row(&"via", clean(&format!("queue {queue}, which stands in for {team}{checks}")));
    }
    if let Some(node) = &result.node {
        let facts: Vec<&str> =
            [&node.instance_type, &node.zone, &node.capacity_type].into_iter().flatten().map(String::as_str).collect();
        row(&"node", clean(format!("{}  {}", node.name, facts.join(", ")).trim_end()));
    }
    for (i, launch) in result.launches.iter().enumerate() {
        row(
            &format!("attempt {}", i + 1),
            clean(&format!("{}  {}  {}", launch.node_claim, launch.instance_types.join(", "), launch.outcome)),
        );
    }
    for cause in &result.causes {
        row(&"cause", format!("{BOLD}{}{BOLD:#}: {}", cause.code, clean(&cause.message)));
        row(&"  fix", clean(&cause.fix));
    }
    let is_bad = matches!(result.verdict, Verdict::Degraded | Verdict::Failed) && result.causes.is_empty();
    if let Some(longest) = result.phases.iter().max_by(|a, b| a.ms.total_cmp(&b.ms)).filter(|_| is_bad) {
        let is_page = result.open_ms.is_some_and(|ms| ms - result.elapsed_ms > longest.ms);
        let longest = if is_page { "wait was for the page".into() } else { format!("phase was {}", longest.name) };
        row(&"cause", format!("the evidence shows none. The longest {longest}"));
    }
    if let Some(ms) = result.refill_ms {
        row(&"refill", format!("the warm pool was whole again {} after the request", span_ms(ms)));
    }
    for (gate, why) in &result.unchecked_because {
        row(&"unchecked", format!("{gate}: {}", clean(why)));
    }
    if result.timing == Timing::Api {
        row(
            &"timing",
            "from API timestamps, which are whole seconds on other machines' clocks; events expire after an hour"
                .into(),
        );
    }
    let style = colour(result.verdict);
    let target = result.good_within_ms.filter(|_| result.latency_ms.is_some()).map_or(String::new(), |ms| {
        format!(
            " (good within {}{})",
            span_ms(ms as f64),
            if result.intended_path.is_none() { " on this path" } else { "" }
        )
    });
    row(&"verdict", format!("{style}{}{style:#}{target}", outcome(result)));
    if let Some(setback) = &result.setback {
        let (verdict, state) =
            if setback.is_down { (Verdict::Failed, "is down now") } else { (Verdict::Degraded, "is up again") };
        let (style, at) =
            (colour(verdict), setback.at.map(|at| at.strftime(" at %FT%TZ").to_string()).unwrap_or_default());
        row(&"later", format!("{style}it went down{at}, and {state}{style:#}. {}", clean(&setback.message)));
        row(&"  fix", clean(&setback.fix));
    }
    out
}

/// Percentiles by path taken, each beside its count, with the starts that have no latency below.
pub fn percentiles<'a>(results: impl IntoIterator<Item = &'a StartResult>) -> String {
    let (mut by_path, mut without) = (BTreeMap::<Path, Latencies>::new(), BTreeMap::<Verdict, usize>::new());
    for result in results {
        match result.firm_latency_ms() {
            Some(ms) => by_path.entry(result.path).or_default().record(ms),
            None => *without.entry(result.verdict).or_default() += 1,
        }
    }
    let mut out = format!(
        "{BOLD}{:<8} {:>5} {:>12} {:>12} {:>12} {:>11}{BOLD:#}",
        "path", "count", "p50 ", "p90 ", "p99 ", "max"
    );
    for (path, p) in by_path.iter().filter_map(|(path, latencies)| Some((path, latencies.percentiles()?))) {
        let cell = |ms, percentile| format!("{}{}", span_ms(ms), if supports(p.count, percentile) { " " } else { "*" });
        let (p50, p90, p99) = (cell(p.p50_ms, 50), cell(p.p90_ms, 90), cell(p.p99_ms, 99));
        let _ = write!(out, "\n{path:<8} {:>5} {p50:>12} {p90:>12} {p99:>12} {:>11}", p.count, span_ms(p.max_ms));
    }
    if out.contains('*') {
        out.push_str("\n* too few samples to tell this percentile from the maximum");
    }
    if by_path.is_empty() {
        out.clear();
    }
    for (verdict, count) in without {
        let _ = write!(out, "\n{} without a latency: {verdict}", text::count(count, "start"));
    }
    out.trim_start().into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::from_json;

    fn never_up(verdict: &str, ending: &str, elapsed_ms: f64) -> String {
        brief(&from_json(json!({
            "schema": 1, "id": "a", "started_at": "2026-12-01T00:00:00Z", "origin": "user", "path": "unknown",
            "verdict": verdict, "ending": ending, "elapsed_ms": elapsed_ms, "within_target": false, "target_ms": 30_000,
        })))
    }

    #[test]
    fn the_promise_is_said_to_have_passed_only_if_the_start_was_followed_that_long() {
        let early = never_up("failed", "timed-out", 12_000.0);
        assert!(early.contains("failed after 12") && !early.contains("not up within"), "{early}");
        assert!(never_up("failed", "timed-out", 120_000.0).contains("not up within the 30 s"));
    }

    #[test]
    fn what_is_not_known_is_said() {
        let shown = full(&from_json(json!({
            "schema": 1, "id": "a", "started_at": "2026-12-01T00:00:00Z", "origin": "user", "verdict": "degraded",
            "latency_ms": 30_500, "target_ms": 30_000, "phases": [{"name": "queue", "ms": 30_000}],
        })));
        assert!(shown.lines().next().unwrap().contains("too close to tell"), "{shown}");
        assert!(shown.contains("the evidence shows none. The longest phase was queue"), "{shown}");
    }

    #[test]
    fn a_user_who_gives_up_is_not_someone_else() {
        assert!(never_up("abandoned", "withdrawn", 40_000.0).contains("deleted or stopped after 40"));
    }
}
