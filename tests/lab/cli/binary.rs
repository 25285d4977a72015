//! Finds or builds the product.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub const VARIABLE: &str = "SPACES_LAB_BINARY";

#[derive(clap::Args)]
pub struct Binary {
    /// Use this spaces-canary instead of building one with the `dist` profile
    #[arg(long, value_name = "PATH", env = VARIABLE)]
    binary: Option<PathBuf>,
}

impl Binary {
    pub fn find_or_build(&self) -> Result<PathBuf> {
        match &self.binary {
            Some(path) => path.canonicalize().with_context(|| format!("find {}", path.display())),
            None => build("dist"),
        }
    }
}

/// Returns the path of the binary.
pub fn build(profile: &str) -> Result<PathBuf> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .args(["build", "--profile", profile, "--bin", "spaces-canary", "--message-format=json-render-diagnostics"])
        // With the features of the tests, whose dependencies are then shared.
        .args(["--example", "lab"].iter().filter(|_| profile == "dev"))
        .current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."))
        .stderr(Stdio::inherit())
        .output()
        .context("run cargo")?;
    ensure!(output.status.success(), "spaces-canary did not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    messages
        .flatten()
        .filter(|message| message["target"]["name"] == "spaces-canary")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .context("cargo named no binary")
}
