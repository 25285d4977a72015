//! Nothing stored is lost: not to an output, a second watcher or a disk that takes nothing.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use lab::*;
use serde_json::json;

use crate::serve::get;
use crate::support::*;

fn contents(folder: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).ok())).collect()
}

/// A folder with a file of each kind. The configured journal is `new.jsonl`, which is not there yet.
fn folder_of_stores() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    for (name, format) in [
        ("results", "journal-1.jsonl"),
        ("demand", "demand-1.jsonl"),
        ("readings", "pool-log-1.jsonl"),
        ("trace", "trace-1.jsonl"),
        ("entry", "outbox-1.json"),
        ("bookmark", "bookmark-1.json"),
    ] {
        fs::copy(fixture(&format!("formats/{format}")), at(name)).unwrap();
    }
    for (name, text) in [
        ("config", "journal = 'new.jsonl'\n[pool]\nplans = ['plan']"),
        ("plan", "time_zone = 'UTC'\nplaceholders = 2"),
        ("sessions.csv", "Start;End;CPU\n"),
        ("kube", "apiVersion: v1\ncontexts: []\n"),
        ("empty.jsonl", ""),
    ] {
        fs::write(at(name), text).unwrap();
    }
    symlink("results", at("link")).unwrap();
    symlink("new.jsonl", at("dangling")).unwrap();
    symlink(".", at("here")).unwrap();
    fs::hard_link(at("empty.jsonl"), at("hard")).unwrap();
    folder
}

#[test]
fn no_output_replaces_a_store_by_any_name() {
    let folder = folder_of_stores();
    let before = contents(folder.path());
    let stores = "results demand readings trace entry bookmark sessions.csv kube config plan link dangling \
                  here/new.jsonl new.demand.jsonl other.pool.jsonl";
    let refused = |args: &str| {
        offline(&format!("{args} -c config")).current_dir(folder.path()).finish().exits(2).says("would overwrite");
        assert_eq!(contents(folder.path()), before, "{args}");
    };
    for flag in ["report -o", "size -o", "size --write-plan", "run --trace", "run --termination-log"] {
        let is_its_own =
            |name: &&str| ["size --write-plan plan", "run --trace trace"].contains(&&*format!("{flag} {name}"));
        stores.split_whitespace().filter(|name| !is_its_own(name)).for_each(|name| refused(&format!("{flag} {name}")));
        refused(&format!("{flag} hard --journal empty.jsonl"));
    }
    refused("run --trace twice --termination-log ./twice");
    refused("size --write-plan twice -o ./twice");
}

#[test]
fn an_output_replaces_its_own_kind_and_a_run_that_cannot_begin_keeps_the_last_trace() {
    let folder = folder_of_stores();
    let run = |args: &str| offline(args).current_dir(folder.path()).finish();
    fs::write(folder.path().join("out"), "last month's notes").unwrap();
    for format in ["json", "csv", "html", "markdown", "table", "json"] {
        run(&format!("report --journal results --month 2026-12 --format {format} -o out")).exits(3);
    }
    assert!(fs::read_to_string(folder.path().join("out")).unwrap().starts_with(r#"{"schema":1,"generated_at""#));

    let before = contents(folder.path());
    run("run --trace trace").exits(3).says("no kubeconfig found");
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn no_result_is_added_to_a_file_of_another_kind() {
    let (lab, folder) = (Lab::shared(), folder_of_stores());
    let before = contents(folder.path());
    for name in ["demand", "readings", "trace", "plan"] {
        probe(&lab, "--journal").arg(folder.path().join(name)).finish().exits(2).says("no result can be added to it");
    }
    assert_eq!((contents(folder.path()), lab.starts().len()), (before, 0));
}

#[test]
fn a_journal_has_one_watcher_and_a_demand_log_of_its_own() {
    let lab = Lab::shared();
    without_volumes(&lab);
    let watch = |args: &str| canary(&lab, &format!("watch --json {args}"));
    let prod = start_watching(&lab, &mut watch("-A --journal j.prod"));
    probe(&lab, "--trace j.prod").finish().exits(2).says("a journal");
    lab.start_space(Space::new("notebook"));
    result_for(&lab, &prod, "notebook");

    symlink("j.prod", lab.scratch().join("link")).unwrap();
    for journal in ["j.prod", "link"] {
        watch(&format!("-n default --journal {journal}")).finish().exits(2).says("another watcher is recording");
    }
    for running in [start_watching(&lab, &mut watch("-n default --journal j.dev")), prod] {
        running.signal("TERM");
        running.wait().exits(0);
    }
    let sessions = |log| Vec::from_iter(journal(&lab, log).into_iter().filter_map(|line| line.get("session").cloned()));
    let of_prod = sessions("j.prod-demand.jsonl");
    assert!(!of_prod.is_empty() && of_prod.iter().all(|session| session["ended_at"].is_null()), "{of_prod:?}");
    assert!(sessions("j.dev-demand.jsonl").is_empty());
}

#[test]
fn results_wait_for_a_full_disk_and_what_a_kill_then_takes_is_picked_up_or_shows_as_a_gap() {
    let lab = Lab::shared();
    without_volumes(&lab);
    write_config(
        &lab,
        "journal = 'j.jsonl'\n[watch]\nall_namespaces = true\n[[probe]]\nname = 'by-hand'\npath = 'coexist'",
    );
    let launch = || start_watching(&lab, &mut canary(&lab, "serve --config canary.toml --listen 127.0.0.1:0 --json"));
    let [file, aside, link] = ["j.jsonl", "aside", "link"].map(|name| lab.scratch().join(name));
    let fill = || {
        fs::hard_link(&file, &aside).unwrap();
        symlink("/dev/full", &link).and_then(|()| fs::rename(&link, &file)).unwrap();
    };
    let serving = launch();
    let address = address_of(&lab, &serving);
    let start = |name| {
        lab.start_space(Space::new(name));
        result_for(&lab, &serving, name);
    };
    lab.wait_until("readiness", || get(&address, "/readyz").contains(" 200 "));

    fill();
    ["first", "second"].into_iter().for_each(start);
    assert!(get(&address, "/readyz").contains(" 503 ") && get(&address, "/healthz").contains(" 200 "));
    fs::rename(&aside, &file).unwrap();
    lab.wait_until("readiness", || get(&address, "/readyz").contains(" 200 "));
    assert_eq!(journal(&lab, "j.jsonl"), json_lines(&serving.stdout()));

    fill();
    ["still-there", "deleted"].into_iter().for_each(start);
    lab.delete("Workspace", NAMESPACE, "deleted");
    serving.signal("KILL");
    serving.wait();
    fs::rename(&aside, &file).unwrap();
    // The report counts whole seconds, and each watcher learns the server's clock only to the second.
    let requested = lab.truth("deleted").requested_at.unwrap().as_second();
    lab.wait_until("a gap that whole seconds can show", || jiff::Timestamp::now().as_second() >= requested + 4);
    let restarted = launch();
    result_for(&lab, &restarted, "still-there");
    restarted.signal("TERM");
    restarted.wait().exits(0);

    let report = canary(&lab, "report --json --config canary.toml").finish().result();
    assert_has(&report["users"][0], json!({"count": 3}));
    let second = |stamp: &serde_json::Value| stamp.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let gap = &report["record_gaps"][0];
    // The watcher's clock is set by the server's, which it learns to the second.
    assert!((second(&gap["from"]) - 1..=second(&gap["to"]) + 1).contains(&requested), "{report:#}");
}
