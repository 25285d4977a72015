//! Output that cannot be written or is not read, and a terminal that closes.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Command;

use lab::*;
use serde_json::json;

use crate::support::*;

/// `command` run by a shell's `script`, in which `"$@"` stands for it.
fn in_shell(script: &str, command: &Command) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script, "sh"]).arg(command.get_program()).args(command.get_args());
    shell.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(command.get_current_dir().unwrap_or(Path::new("/")));
    shell
}

/// A named pipe that is full of NULs, with more to come, and its reading end.
fn full_pipe(path: &Path) -> File {
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
    let filled = path.to_owned();
    std::thread::spawn(move || File::options().write(true).open(filled)?.write_all(&vec![0; 1 << 20]));
    File::open(path).unwrap()
}

fn journalled(lab: &Lab, journal: &str) -> usize {
    fs::read_to_string(lab.scratch().join(journal)).unwrap_or_default().lines().count()
}

#[test]
fn a_full_disk_is_said_and_gives_3_after_the_cleanup() {
    let lab = Lab::shared();
    without_volumes(&lab);
    for command in [offline("completions bash"), probe(&lab, "")] {
        let run = in_shell(r#"exec "$@" >/dev/full"#, &command).finish();
        run.exits(3).says("error: cannot write to stdout: No space left on device");
    }
    assert_eq!(lab.starts().len(), 1);
    assert_nothing_left(&lab);
}

#[test]
fn a_result_that_the_disk_takes_only_a_part_of_leaves_no_torn_line() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let (journal, nearly_full) = (lab.scratch().join("journal"), "\n".repeat(100 * 512 - 100));
    fs::write(&journal, &nearly_full).unwrap();
    let run = in_shell(r#"trap '' XFSZ; ulimit -f 100; exec "$@""#, &probe(&lab, "--journal journal")).finish();
    run.exits(3).says("cannot write the journal").result();
    assert!(fs::read_to_string(journal).unwrap() == nearly_full);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let run = offline("completions bash").stdout(writer).output().unwrap();
    assert_eq!((run.status.code(), run.stderr), (Some(0), Vec::new()));
}

#[test]
fn run_probes_on_while_nobody_reads_and_a_late_reader_loses_nothing() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let pipe = full_pipe(&lab.scratch().join("out"));
    let running = in_shell(r#"exec "$@" >out 2>&1"#, &probe(&lab, "--count 2 --journal journal")).start();
    lab.wait_until("both probes to be gone", || journalled(&lab, "journal") == 2 && probes_in(&lab).is_empty());

    let reading = std::thread::spawn(|| Vec::from_iter(BufReader::new(pipe).lines().map(Result::unwrap)));
    running.wait().exits(0);
    let text = reading.join().unwrap().join("\n").replace('\0', "");
    let results = Vec::from_iter(text.lines().filter(|line| line.starts_with('{')));
    assert_eq!(json_lines(&results.join("\n")).len(), 2, "{text}");
    assert_nothing_left(&lab);
}

#[test]
fn serve_and_watch_outlast_a_full_pipe_and_a_hangup_under_nohup_and_obey_sigterm() {
    let lab = Lab::shared();
    without_volumes(&lab);
    write_config(&lab, "[watch]\nall_namespaces = true\n[[probe]]\nname = 'unscheduled'\npath = 'coexist'\n");
    let _unread = full_pipe(&lab.scratch().join("out"));
    let both = [("serve", "--listen 127.0.0.1:0"), ("watch", "")].map(|(name, args)| {
        let command = canary(&lab, &format!("{name} --config canary.toml --json --journal {name} {args}"));
        let running = in_shell(r#"exec nohup "$@" >out"#, &command).start();
        let last_words = if name == "serve" { "listening on" } else { "watching Spaces" };
        lab.wait_until("its start", || {
            [last_words, "watching Spaces"].iter().all(|words| running.stderr().contains(words))
        });
        running.signal("HUP");
        (name, running)
    });
    for (space, count) in [("first", 1), ("second", 2)] {
        lab.start_space(Space::new(space));
        lab.wait_until("the journals", || both.iter().all(|(name, _)| journalled(&lab, name) == count));
    }
    both.iter().for_each(|(_, running)| running.signal("TERM"));
    for (_, running) in both {
        running.wait().exits(3).says("dropped 2 lines because stdout was not read");
    }
}

#[test]
fn a_closed_terminal_cleans_up() {
    let lab = Lab::shared();
    without_volumes(&lab);
    lab.hold(Hold::Readiness);
    // The tests themselves may be under nohup.
    let running = in_shell(r#"exec env --default-signal=HUP "$@""#, &probe(&lab, "")).start();
    lab.wait_held(Hold::Readiness);
    running.signal("HUP");
    assert_has(&running.wait().exits(3).result(), json!({"verdict": "inconclusive"}));
    assert_nothing_left(&lab);
}
