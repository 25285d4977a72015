//! A probe that goes on to the IDE's first page is judged by that.

use super::*;

/// Available after a few seconds, and observed until `end`.
fn opening(end: f64) -> Trace {
    let trace = Trace::of("coexist").probing(Path::Coexist);
    let end = trace.at(end);
    trace
        .edit(|line| line["type"] == "SUBMITTED", |line| line["canary"]["terms"]["opens"] = true.into())
        .edit(|line| line["type"] == "ENDED", |line| line["at"] = json!(end))
}

fn available() -> f64 {
    Trace::of("coexist").analysis().elapsed.as_secs_f64()
}

fn failed(is_final: bool) -> Note {
    Note::OpenTried(OpenTry::Failed(OpenFailure { step: OpenStep::Ide, problem: "HTTP 502".into(), is_final }))
}

fn judged(trace: &Trace) -> (Verdict, Option<bool>, bool) {
    let analysis = trace.analysis();
    assert_eq!(analysis.latency, Trace::of("coexist").analysis().latency);
    (analysis.verdict, analysis.good, codes_of(&analysis).contains(&Code::CannotOpen))
}

#[test]
fn the_time_of_the_page_is_what_is_judged() {
    let opened = |at| opening(at + 1.0).note(at, Note::OpenTried(OpenTry::Opened));
    assert_eq!(judged(&opened(20.0)), (Verdict::Healthy, Some(true), false));
    assert_eq!(opened(20.0).analysis().opening, Some(Opening::Opened(Duration::from_secs(20))));
    assert_eq!(judged(&opened(31.0)), (Verdict::Degraded, Some(false), false));
    let soon = available() + 0.5;
    assert_eq!(judged(&opened(soon + 1.0).note(soon, failed(false))), (Verdict::Healthy, Some(true), false));
    assert_eq!(judged(&opened(soon + 9.0).note(soon, failed(false))), (Verdict::Degraded, Some(true), true));
}

#[test]
fn a_page_that_never_opens_fails_at_the_deadline_or_once_that_is_sure() {
    let bad = (Verdict::Failed, Some(false), true);
    assert_eq!(judged(&opening(120.0)), bad);
    assert_eq!(judged(&opening(120.0).note(20.0, failed(false))), bad);
    assert_eq!(judged(&opening(21.0).note(20.0, failed(true))), bad);
    assert!(opening(21.0).note(20.0, failed(true)).words().contains("Step IDE: HTTP 502"));
}

#[test]
fn a_page_that_was_not_seen_is_never_good() {
    let unknown = (Verdict::Inconclusive, None, false);
    let not_tried = Note::OpenTried(OpenTry::NotTried { why: "forbidden".into() });
    assert_eq!(judged(&opening(21.0).note(20.0, not_tried)), unknown);
    let interrupted = |at| opening(200.0).note(20.0, failed(false)).note(at, Note::Stopped { why: Stop::Interrupted });
    assert_eq!(judged(&interrupted(21.0)), unknown);
    assert_eq!(judged(&interrupted(121.0)), (Verdict::Failed, Some(false), true));
}
