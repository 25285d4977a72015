//! What can be checked of the release workflow without running it.

use std::fs;
use std::process::Command;

use super::repository;
use crate::support::Launch;

#[test]
fn actionlint_finds_no_fault_in_the_release_workflow() {
    let folder = lab::workflow_linters().unwrap();
    let mut lint = Command::new(folder.join("actionlint"));
    lint.arg("-shellcheck").arg(folder.join("shellcheck"));
    lint.arg(repository(".github/workflows/release.yml")).finish().exits(0);
}

#[test]
fn shellcheck_finds_no_fault_in_the_scripts() {
    let folders = ["deploy/image", "tests/lab/node"].map(|folder| fs::read_dir(repository(folder)).unwrap());
    let scripts = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    Command::new(lab::workflow_linters().unwrap().join("shellcheck")).args(scripts).finish().exits(0);
}

#[test]
fn the_workflow_and_the_image_take_the_binary_of_a_profile_that_exists() {
    let manifest: toml::Table = fs::read_to_string(repository("Cargo.toml")).unwrap().parse().unwrap();
    for file in [".github/workflows/release.yml", "deploy/image/build.sh"] {
        let text = fs::read_to_string(repository(file)).unwrap();
        let profile = text.split_once("cargo build --profile ").unwrap().1.split(' ').next().unwrap();
        assert!(manifest["profile"].get(profile).is_some(), "{file} builds with {profile}");
        assert!(text.contains(&format!("/{profile}/spaces-canary")), "{file}");
    }
}
