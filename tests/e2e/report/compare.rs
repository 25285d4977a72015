//! `compare`: its journals, formats and exit codes.

use std::ops::Range;
use std::process::Output;

use serde_json::{Value, json};

use super::{Desk, json_of};
use crate::support::offline;

/// Starts a per cent apart, which spend all but a second on their image.
fn starts(ids: Range<u32>, ms: f64, changes: Value) -> String {
    let line = |n: u32| {
        let ms = ms * (1.0 + f64::from(n % 10) / 100.0);
        let mut result = json!({
            "schema": 1, "id": n.to_string(), "started_at": "2027-01-04T08:00:00Z", "probe": "coexist",
            "intended_path": "coexist", "path": "coexist", "verdict": "healthy", "good": true, "latency_ms": ms,
            "phases": [{"name": "image", "ms": ms - 1_000.0}, {"name": "start", "ms": 1_000.0}],
        });
        result.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        format!("{result}\n")
    };
    ids.map(line).collect()
}

fn compare(after: &str, args: &str) -> Output {
    let desk = Desk::new();
    desk.write("before", starts(0..10, 4_000.0, json!({})));
    desk.write("after", after);
    offline(&format!("compare {args}")).current_dir(desk.0.path()).output().unwrap()
}

#[test]
fn the_exit_code_tells_slower_from_no_slower_from_too_few() {
    let after = |ms, changes| starts(10..20, ms, changes);
    let (same, slower) = (after(4_000.0, json!({})), after(5_000.0, json!({})));
    let skipped =
        |code| json!({"verdict": "skipped", "latency_ms": null, "causes": [{"code": code, "message": "", "fix": ""}]});
    for (name, after, args, code) in [
        ("the same", same.clone(), "", 0),
        ("a quarter slower", slower.clone(), "", 1),
        ("within the threshold", slower.clone(), "--threshold 30%", 0),
        ("another probe", slower.clone(), "--probe gpu", 2),
        ("no journal", "cluster = 'lab'\n".into(), "", 2),
        ("appended to a copy", starts(0..10, 4_000.0, json!({})) + &starts(10..15, 5_000.0, json!({})), "", 1),
        ("three starts, repeated", starts(10..13, 9_000.0, json!({})).repeat(4), "", 3),
        ("all failed", after(0.0, json!({"verdict": "failed", "latency_ms": null, "phases": []})), "", 1),
        ("all cold", after(4_000.0, json!({"path": "cold"})), "", 1),
        ("a full pool", after(4_000.0, skipped("pool-full")), "", 1),
        ("nothing measured", after(4_000.0, skipped("would-evict")), "", 3),
        ("slow users beside", same + &starts(20..60, 90_000.0, json!({"origin": "user", "probe": null})), "", 0),
        ("empty", String::new(), "", 3),
    ] {
        assert_eq!(compare(&after, &format!("before after {args}")).status.code(), Some(code), "{name}");
    }
}

#[test]
fn each_format_names_the_path_and_the_phase_that_doubled() {
    let doubled = starts(10..20, 8_000.0, json!({}));
    let row = &json_of(&compare(&doubled, "before after --json"))["paths"][0];
    assert_eq!(json!([row["path"], row["finding"], row["change"]]), json!(["coexist", "slower", 1.0]));
    assert!(row["interval"]["low"].as_f64() > Some(0.9) && row["interval"]["high"].as_f64() < Some(1.1), "{row}");
    for (format, phase) in [("table", "+4.18 s"), ("markdown", "| coexist | image | 3.18 s | 7.36 s | +4.18 s |")] {
        let text = String::from_utf8(compare(&doubled, &format!("before after --format {format}")).stdout).unwrap();
        assert!(text.contains("Starts got slower: coexist +100.0%.") && text.contains(phase), "{text}");
    }
}

#[test]
fn a_slow_tail_and_an_image_that_each_node_pulls_stop_a_rollout() {
    let pulled = json!({"image": "new", "causes": [{"code": "image-not-cached", "message": "", "fix": ""}]});
    let desk = Desk::new();
    desk.write("before", starts(0..500, 8_000.0, json!({"image": "old"})));
    desk.write("tail", starts(500..900, 8_000.0, json!({})) + &starts(900..1_000, 24_000.0, json!({})));
    desk.write("pull", starts(500..501, 28_000.0, pulled) + &starts(501..510, 8_000.0, json!({"image": "new"})));
    for (after, words) in [("tail", "the slowest 10% of coexist +"), ("pull", "1 of 1 pulled the image")] {
        let output = offline(&format!("compare before {after}")).current_dir(desk.0.path()).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.code() == Some(1) && text.lines().next().unwrap().contains(words), "{text}");
    }
}

#[test]
fn a_probe_that_neither_journal_has_is_named_with_those_they_have() {
    let text = String::from_utf8(compare("", "before after --probe coexist --probe zz").stderr).unwrap();
    assert!(text.contains("no probe is named zz: the journals have coexist"), "{text}");
}

#[test]
fn bad_input_is_refused_with_its_fix() {
    for (args, hint) in
        [("before absent", "cannot read the journal absent"), ("- -", "name a file"), ("before after", "Upgrade")]
    {
        let output = compare("{\"schema\":2}\n", args);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(hint) && output.stdout.is_empty(), "{args}: {said}");
    }
}
