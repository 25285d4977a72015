//! What a real kubelet said of a start gives the right phases and cause.

use super::*;

fn recorded(name: &str) -> Trace {
    let text = std::fs::read_to_string(fixture(&format!("real-node/{name}.jsonl"))).unwrap();
    Trace(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn each_start_has_its_phases_and_its_one_cause() {
    use {Code::*, Verdict::*};
    // The seconds of image, start and readiness, as the times of the recording's lines give them.
    for (name, seconds, verdict, cause, says) in [
        ("cached", [0.0, 1.9, 4.0], Healthy, None, ""),
        ("pull", [11.8, 1.2, 4.0], Degraded, Some(ImageNotCached), "example.test/jupyterlab:1, which took 11.80 s"),
        ("slow-init", [0.0, 14.9, 0.0], Degraded, Some(InitSlow), "clone-repos"),
        ("missing-image", [17.3, 0.5, 0.0], Failed, Some(ImagePullFailed), "shell:missing: not found"),
        ("missing-secret", [0.0, 17.8, 0.0], Failed, Some(CrashLoop), "secret \"hub-token\" not found"),
        ("crash", [0.0, 16.4, 1.0], Failed, Some(CrashLoop), "exited with code 3"),
        ("oom-kill", [0.0, 18.1, 0.0], Failed, Some(CrashLoop), "ran out of memory"),
        ("dead-ide", [0.0, 1.5, 16.5], Failed, Some(NotReady), "connection refused"),
    ] {
        let trace = recorded(name);
        let analysis = trace.analysis();
        assert_eq!((analysis.path, trace.outcome()), (Path::Coexist, (verdict, Vec::from_iter(cause))), "{name}");
        let spent = [Phase::Image, Phase::Start, Phase::Readiness].map(|phase| seconds_in(&analysis, phase));
        assert_eq!((spent, seconds_in(&analysis, Phase::Unknown)), (seconds, 0.0), "{name}");
        assert!(trace.words().contains(says), "{name} must say `{says}`: {}", trace.words());
    }
}

#[test]
fn a_trouble_is_named_from_the_pods_status_once_its_events_have_gone() {
    for (name, cause, says) in [
        ("missing-image", Code::ImagePullFailed, "not found"),
        ("missing-secret", Code::CrashLoop, "hub-token"),
        ("crash", Code::CrashLoop, "code 3"),
        ("oom-kill", Code::CrashLoop, "OOMKilled"),
    ] {
        let trace = recorded(name).without(is_event);
        for analysis in [trace.analysis(), trace.rebuilt()] {
            assert_eq!(codes_of(&analysis), [cause], "{name}");
            assert!(analysis.causes[0].message.contains(says), "{name}: {:?}", analysis.causes);
        }
    }
}
