//! What can be checked of the image without root. `tests/node/` runs it.

use std::fs;
use std::process::Command;

use super::repository;
use crate::support::{BINARY, Finished, Launch};

fn build(args: &[&str]) -> Finished {
    Command::new(repository("deploy/image/build.sh")).args(args).finish()
}

#[test]
fn the_same_binary_gives_the_same_image_under_the_charts_default_tag() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["first.tar", "second image.tar"].map(|name| {
        let archive = folder.path().join(name);
        build(&["--binary", BINARY, "--output", archive.to_str().unwrap(), "--label", "team=a b=c"]).exits(0);
        archive
    });
    Command::new("cmp").args([&first, &second]).finish().exits(0);

    let member = |name: &str| -> serde_json::Value {
        let text = Command::new("tar").arg("-xOf").arg(&first).arg(name).finish().exits(0).stdout;
        serde_json::from_str(&text).unwrap()
    };
    let image = &member("manifest.json")[0];
    assert_eq!(image["RepoTags"][0], concat!("spaces-canary:", env!("CARGO_PKG_VERSION")));
    let config = &member(image["Config"].as_str().unwrap())["config"];
    assert_eq!([&config["User"], &config["Labels"]["team"]], ["65532:65532", "a b=c"]);
    let chart = fs::read_to_string(repository("deploy/helm/spaces-canary/Chart.yaml")).unwrap();
    assert!(chart.contains(concat!("appVersion: ", env!("CARGO_PKG_VERSION"), "\n")), "it is the image's default tag");
}

#[test]
fn bad_input_is_refused_before_anything_is_built() {
    build(&["--tag", "1"]).exits(2).says("usage:");
    build(&["--output"]).exits(2).says("usage:");
    build(&["--label", "a=\"b"]).exits(2).says("without quotes");
    build(&["--output", "/nonexistent/image.tar"]).exits(2).says("no folder");
    build(&["--binary", "/bin/true"]).exits(2).says("is not a spaces-canary");
}
