//! The HTML report in a real browser, which must be on PATH.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Desk;

const BROWSERS: [&str; 3] = ["chromium", "chromium-browser", "google-chrome"];
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --enable-logging=stderr \
    --log-net-log=net.json --user-data-dir=profile --dump-dom";

struct Visit {
    dom: String,
    console: Vec<String>,
    requests: Vec<String>,
}

fn visit(desk: &Desk, page: &str) -> Visit {
    let folder = desk.0.path();
    let is_root = folder.metadata().unwrap().uid() == 0;
    let launch = |browser| {
        Command::new(browser)
            .args(FLAGS.split_whitespace())
            // No name resolves, so neither the page nor the browser reaches anything.
            .arg("--host-resolver-rules=MAP * ~NOTFOUND")
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("file://{}", folder.join(page).display()))
            .current_dir(folder)
            .env("HOME", folder)
            .stdout(File::create(folder.join("dom")).unwrap())
            .stderr(File::create(folder.join("log")).unwrap())
            .spawn()
            .ok()
    };
    let mut browser = BROWSERS.into_iter().find_map(launch).expect("this test needs chromium on PATH");
    let deadline = Instant::now() + Duration::from_secs(180);
    while browser.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
    _ = browser.kill();
    assert!(browser.wait().unwrap().success(), "{}", desk.read("log"));
    let net: Value = serde_json::from_str(&desk.read("net.json")).unwrap();
    let requests = net["events"].as_array().unwrap().iter().map(|event| &event["params"]);
    // The browser's own requests have no origin behind them.
    let of_page = requests.filter(|request| request["initiator"].as_str().is_some_and(|by| by != "not an origin"));
    Visit {
        dom: desk.read("dom"),
        console: desk.read("log").lines().filter(|line| line.contains(":CONSOLE")).map(Into::into).collect(),
        requests: of_page.filter_map(|request| request["url"].as_str()).map(Into::into).collect(),
    }
}

#[test]
fn the_page_renders_with_no_console_error_and_no_request() {
    for (results, expected) in [(lab::journal::RESULTS_A_MONTH, "of 4320 good"), (1, "1 of 1 good"), (0, "no data")] {
        let (desk, mut journal) = (Desk::new(), Vec::new());
        lab::journal::write(&mut journal, "2026-11-01T00:00:00Z".parse().unwrap(), results).unwrap();
        desk.write("j", String::from_utf8(journal).unwrap().replace("research-prod", "<script>alert(1)</script>"));
        desk.report("--journal j --month 2026-11 --format html --output page.html");
        let visit = visit(&desk, "page.html");
        assert!(visit.dom.contains(expected) && !visit.dom.contains("<script>alert(1)</script></"), "{}", visit.dom);
        assert_eq!(visit.dom.matches("<figure>").count(), if results > 0 { 4 } else { 0 });
        assert_eq!((visit.console, visit.requests), (vec![], vec![]));
    }
}

#[test]
fn the_page_opens_with_three_answers_and_then_the_teams() {
    let (desk, mut journal, start) = (Desk::new(), Vec::new(), "2026-11-01T00:00:00Z".parse().unwrap());
    lab::journal::write(&mut journal, start, 144).unwrap();
    lab::journal::write_users(&mut journal, start).unwrap();
    desk.write("j", journal);
    desk.write("c.toml", "[watch]\nobjective = 0.9");
    desk.report("--journal j -c c.toml --month 2026-11 --output page.html");
    let visit = visit(&desk, "page.html");
    assert!(visit.dom.contains("in 3 teams: 1 missed, 2 met"), "{}", visit.dom);
    let headings = Vec::from_iter(visit.dom.split("<h2>").skip(1).take(4).map(|rest| rest.split('<').next().unwrap()));
    assert_eq!(
        headings,
        ["Did we keep our promises?", "What did it cost?", "What should we change?", "Real users by team"]
    );
    assert_eq!((visit.console, visit.requests), (vec![], vec![]));
}

#[test]
fn the_browser_would_notice_an_error_and_a_request() {
    let desk = Desk::new();
    desk.write("page.html", r#"<img src="http://example.invalid/a.png"><svg><path d="M NaN"/></svg>"#);
    let visit = visit(&desk, "page.html");
    assert!(visit.console.iter().any(|line| line.contains("NaN")), "{}", desk.read("log"));
    assert!(visit.requests.contains(&"http://example.invalid/a.png".into()), "{:?}", visit.requests);
}
