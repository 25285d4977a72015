//! Runs the guide's commands as a reader would paste them, a page at a time.
//!
//! A block that needs AWS, a container engine or a running pod is marked `sh not-in-the-lab`. A command whose exit code
//! is a finding ends in a comment such as `# exits 0 or 1`.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::Duration;

use lab::Lab;

use crate::deploy::repository;
use crate::support::*;

/// The tests do not have the lab's program, so `cargo lab NAME` prints what the lab's library wrote beforehand.
const PRELUDE: &str = r#"
set -eu
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
PATH="$PWD/bin:$PATH"
cargo() { if [[ $2 == year ]]; then mv synthetic-year "$3"; else cat "synthetic-$2"; fi; }
"#;

fn script(page: &str) -> String {
    let text = fs::read_to_string(repository(&format!("docs/guide/{page}.md"))).unwrap();
    let blocks = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let checked = |line: &str| match line.split_once("# exits ") {
        Some((command, codes)) => {
            let codes: String = codes.chars().filter(char::is_ascii_digit).collect();
            format!("{command} && code=0 || code=$?; [[ $code == [{codes}] ]] || exit 100\n")
        }
        None => format!("{line}\n"),
    };
    blocks.flat_map(str::lines).map(checked).collect()
}

/// What it printed must hold each of `shown`.
#[track_caller]
fn follow(page: &str, shown: &[&str]) {
    let lab = Lab::shared();
    let scratch = |name: &str| lab.scratch().join(name);
    fs::create_dir(scratch("bin")).unwrap();
    symlink(BINARY, scratch("bin/spaces-canary")).unwrap();
    symlink(repository("deploy"), scratch("deploy")).unwrap();
    lab::demand::write(&mut File::create(scratch("synthetic-demand")).unwrap(), 20, 8).unwrap();
    if script(page).contains("cargo lab year") {
        lab::year::write(&scratch("synthetic-year"), 10, 335).unwrap();
    }

    let run = lab
        .command("bash")
        .args(["-c", &format!("{PRELUDE}{}", script(page))])
        .start()
        .wait_up_to(Duration::from_secs(600))
        .exits(0);
    for words in shown {
        assert!(run.stdout.contains(words), "no `{words}` in:\n{}\n{}", run.stdout, run.stderr);
    }
    assert_nothing_left(&lab);
}

#[test]
fn a_first_reading() {
    follow("first-reading", &["coexist", "resume", "hyperpod-ns-team-b"]);
}

#[test]
fn unattended() {
    follow("unattended", &["STATUS: deployed", "deployment.apps/spaces-canary"]);
}

#[test]
fn paged() {
    follow("paged", &["Available in"]);
}

#[test]
fn a_user_complains() {
    follow("user-complains", &["hyperpod-ns-team-a/notebook", "us-west-2b"]);
}

#[test]
fn size_the_pool() {
    follow("size-the-pool", &["Keep the pool to a weekly plan", "spaces-placeholder-cpu"]);
}

#[test]
fn a_workshop() {
    follow("workshop", &["raise the pool to 3 placeholders", "absorbed the burst", "Calendar"]);
}

#[test]
fn a_rollout() {
    follow("rollout", &["| coexist"]);
}

#[test]
fn the_monthly_review() {
    follow("monthly-review", &["# Space startup report", "Cost by team", "Spaces left running"]);
}
