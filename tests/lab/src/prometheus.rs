//! A real Prometheus on loopback, and its promtool.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::control_plane::free_port;
use crate::control_plane::process::{Folder, Process};
use crate::runtime::{block_on, poll};
use crate::tools::find_or_install_prometheus;

pub fn promtool() -> Result<Command> {
    let mut promtool = Command::new(find_or_install_prometheus()?.join("promtool"));
    promtool.env_clear();
    Ok(promtool)
}

/// It stops when this is dropped.
pub struct Prometheus {
    client: kube::Client,
    // The order matters: the folder waits for the process.
    process: Process,
    _folder: Folder,
}

impl Prometheus {
    /// Scrapes `target`, an address and a port, and evaluates the rules in `rule_file`, both every second.
    pub fn start(target: &str, rule_file: &Path) -> Result<Self> {
        let bin = find_or_install_prometheus()?;
        let folder = Folder::new()?;
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [rule_file],
            "scrape_configs": [{"job_name": "canary", "static_configs": [{"targets": [target]}]}],
        });
        fs::write(folder.path.join("prometheus.yml"), config.to_string())?;
        let address = format!("127.0.0.1:{}", free_port()?);
        // Debian's build keeps its data in /var/lib by default, where every run would share it.
        let flags = format!("--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address={address}");
        let process = folder.start(&bin, "prometheus", &flags)?;
        block_on(async {
            let client = kube::Client::try_from(kube::Config::new(format!("http://{address}").parse()?))?;
            let mut server = Self { client, process, _folder: folder };
            poll("Prometheus to be ready", async || {
                server.process.check()?;
                Ok(server.get("/-/ready").await.is_ok())
            })
            .await?;
            Ok(server)
        })
    }

    /// The series of an instant query, each with its `metric` and its `value`.
    pub fn query(&self, promql: &str) -> Result<Vec<Value>> {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("query", promql).finish();
        let reply = block_on(self.get(&format!("/api/v1/query?{query}"))).with_context(|| promql.to_owned())?;
        Ok(serde_json::from_value(serde_json::from_str::<Value>(&reply)?["data"]["result"].take())?)
    }

    async fn get(&self, path: &str) -> Result<String> {
        Ok(self.client.request_text(http::Request::get(path).body(Vec::new())?).await?)
    }
}
