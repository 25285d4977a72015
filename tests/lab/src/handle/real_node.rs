//! A lab whose warm pool is one real node.

use std::net::{Ipv4Addr, UdpSocket};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use super::{Lab, must};
use crate::cluster::Options;
use crate::kubernetes::object::is_true;
use crate::names::*;
use crate::real_node::{is_isolated, script};
use crate::runtime::block_on;
use crate::stand_ins::kubelet::NOT_READY_TAINT;
use crate::tools::{self, output};

impl Lab {
    /// Only under [`isolated`](crate::real_node::isolated), and once. The template is as AWS's are, with no readiness
    /// probe. Its image is [`SHELL_IMAGE`], which answers on the IDE's port.
    #[track_caller]
    pub fn with_real_node() -> Self {
        let lab = Self::start(Options::default());
        lab.remove_all_nodes();
        must(lab.start_node());
        let node = lab.wait_for("the real node to be Ready", || {
            lab.get("Node", "", REAL_NODE).filter(|node| is_true(node, "Ready"))
        });
        must(block_on(lab.cluster().cx.set_taint(&node, NOT_READY_TAINT, false)));

        let resources = json!({"requests": {"cpu": "250m", "memory": "1Gi"}, "limits": {"memory": "1Gi"}});
        let placeholder = json!({"name": "pause", "image": SHELL_IMAGE, "resources": resources});
        let pod = json!({"initContainers": null, "containers": [placeholder]});
        lab.patch("Deployment", WARM_NAMESPACE, PLACEHOLDERS, json!({"spec": {"template": {"spec": pod}}}));
        let no_sidecar = json!({"spec": {"deploymentModifications": {"podModifications": null}}});
        lab.patch("WorkspaceAccessStrategy", TEMPLATE_NAMESPACE, ACCESS_STRATEGY, no_sidecar);
        lab.change_template(json!({"defaultResources": null, "resourceBounds": null, "defaultReadinessProbe": null}));
        lab.change_template(json!({"defaultResources": resources, "defaultNodeSelector": {REAL_NODE_LABEL: "true"}}));
        lab.run_in_spaces("exec httpd -f -p 8888");
        lab.set_warm_nodes(1);
        lab
    }

    /// From now on a Space runs this line of busybox's shell in place of an IDE.
    #[track_caller]
    pub fn run_in_spaces(&self, line: &str) {
        self.change_template(json!({"defaultImage": SHELL_IMAGE, "baseEnv": [{"name": "SCRIPT", "value": line}]}));
    }

    /// From now on a Space runs JupyterLab. The first one has to pull it.
    #[track_caller]
    pub fn use_jupyterlab(&self) {
        must(script("push.sh").and_then(|mut push| output(push.arg("jupyterlab").arg(tools::jupyterlab()?))));
        self.change_template(json!({"defaultImage": "example.test/jupyterlab:1", "baseEnv": null}));
    }

    /// Builds the product's image around that binary, and returns the chart's values that run it on the real node.
    #[track_caller]
    pub fn push_canary(&self, binary: &Path, tag: &str) -> Value {
        must(script("push.sh").and_then(|mut push| output(push.arg("canary").arg(binary).arg(tag))));
        // The lab's CloudWatch and its dummy keys stand in for a role.
        let mut env = Vec::new();
        for (name, mut value) in self.cloudwatch.env() {
            if name == "AWS_ENDPOINT_URL" {
                must(forward(80, &value));
                value = "http://cloudwatch.example.test".into();
            }
            if name != "AWS_EC2_METADATA_DISABLED" {
                env.push(json!({"name": name, "value": value}));
            }
        }
        let image = json!({"repository": "example.test/spaces-canary"});
        json!({"image": image, "nodeSelector": {REAL_NODE_LABEL: "true"}, "extraEnv": env})
    }

    #[track_caller]
    fn change_template(&self, spec: Value) {
        self.patch("WorkspaceTemplate", TEMPLATE_NAMESPACE, TEMPLATE, json!({"spec": spec}));
    }

    fn start_node(&self) -> Result<()> {
        ensure!(is_isolated(), "a kubelet would change this machine: start it under real_node::isolated");
        let labels = format!("{REAL_NODE_LABEL}=true,workload=spaces,{ZONE_LABEL}=us-west-2a");
        let kubeconfig = self.cluster().control_plane.file("control-plane.kubeconfig");
        output(script("start.sh")?.arg(kubeconfig).args([REAL_NODE, &labels]))?;
        serve_names()?;
        forward(443, &self.server())
    }
}

/// The pods' DNS, in which every name has the first Service address, and no IPv6 one.
fn serve_names() -> Result<()> {
    let address: Ipv4Addr = API_SERVICE_ADDRESS.parse()?;
    let (socket, mut buffer) = (UdpSocket::bind((address, 53))?, [0; 512]);
    std::thread::spawn(move || {
        while let Ok((length, pod)) = socket.recv_from(&mut buffer) {
            let Some((header, question)) = buffer[..length].split_at_checked(12) else { continue };
            let is_ipv4 = question.ends_with(&[0, 1, 0, 1]);
            let record = [&[0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4][..], &address.octets()].concat();
            let counts = [0x81, 0x80, 0, 1, 0, u8::from(is_ipv4), 0, 0, 0, 0];
            let answer = [&header[..2], &counts, question, if is_ipv4 { &record } else { &[] }].concat();
            let _ = socket.send_to(&answer, pod);
        }
    });
    Ok(())
}

/// Lets pods reach a server on loopback, at that port of the first Service address, until the namespaces end.
fn forward(port: u16, url: &str) -> Result<()> {
    let target = url.split_once("://").context("not a URL")?.1.to_owned();
    block_on(async {
        let listener = TcpListener::bind((API_SERVICE_ADDRESS, port)).await?;
        tokio::spawn(async move {
            while let Ok((mut pod, _)) = listener.accept().await {
                let target = target.clone();
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(target).await?;
                    pod.set_nodelay(true).and(server.set_nodelay(true))?;
                    tokio::io::copy_bidirectional(&mut pod, &mut server).await
                });
            }
        });
        Ok(())
    })
}
