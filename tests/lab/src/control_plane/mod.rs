//! The real etcd, API server, scheduler and controller manager, on loopback.

pub mod audit;
pub mod credentials;
pub mod process;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use serde_json::json;

use crate::kubernetes::api::Api;
use crate::runtime::{lock, poll};
use credentials::{CONTROL_PLANE_USER, Credentials};
use process::{Folder, Process};

/// No node lifecycle, since no kubelet sends heartbeats. No CronJobs, since their pods cannot run.
/// Without `resourcequota` no quota is enforced, so `namespace-quota` is tested on recordings.
const CONTROLLERS: &str = "daemonset,deployment,replicaset,job,garbagecollector,namespace,serviceaccount,\
    root-ca-cert-publisher,persistentvolume-binder,pvc-protection,pv-protection,clusterrole-aggregation";

pub struct ControlPlane {
    pub bin: PathBuf,
    pub url: String,
    pub credentials: Arc<Credentials>,
    port: u16,
    etcd_url: String,
    // The order matters: the folder waits for the processes.
    kubernetes: Mutex<Vec<Process>>,
    etcd: Mutex<Process>,
    folder: Folder,
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub async fn start(bin: &Path) -> Result<Self> {
        let folder = Folder::new()?;
        let credentials = Arc::new(Credentials::create(&folder.path)?);
        let port = free_port()?;
        let url = format!("https://127.0.0.1:{port}");
        let etcd_url = format!("http://127.0.0.1:{}", free_port()?);
        let peer_url = format!("http://127.0.0.1:{}", free_port()?);
        let user = json!({"token": credentials.token(CONTROL_PLANE_USER)});
        credentials.write_kubeconfig(&folder.path.join("control-plane.kubeconfig"), &url, user)?;
        std::fs::write(folder.path.join("audit-policy.json"), audit::policy().to_string())?;
        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --logger=zap --log-level=warn
             --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url}
             --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url}
             --initial-cluster=default={peer_url} --election-timeout=500
             --experimental-watch-progress-notify-interval=2s"
        );
        let etcd = Mutex::new(folder.start(bin, "etcd", &flags)?);
        let plane =
            Self { bin: bin.into(), url, credentials, port, etcd_url, kubernetes: Mutex::default(), etcd, folder };
        plane.start_api_server().await?;
        Ok(plane)
    }

    /// Streaming lists are off, as in Kubernetes 1.33. With this etcd they need progress reports
    /// so frequent that an idle lab takes a fifth of a core.
    pub async fn start_api_server(&self) -> Result<()> {
        let Self { port, etcd_url, .. } = self;
        let flags = format!(
            "--etcd-servers={etcd_url} --bind-address=127.0.0.1 --secure-port={port}
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
             --tls-cert-file=server.crt --tls-private-key-file=server.key
             --token-auth-file=tokens.csv --authorization-mode=RBAC
             --service-account-issuer=https://kubernetes.default.svc
             --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key
             --service-cluster-ip-range=10.96.0.0/16 --delete-collection-workers=4 --profiling=false
             --feature-gates=WatchList=false --kubelet-preferred-address-types=InternalIP
             --audit-policy-file=audit-policy.json --audit-log-path=audit.log --audit-log-maxsize=100000"
        );
        self.run("kube-apiserver", &flags)?;
        let api = self.api(CONTROL_PLANE_USER)?;
        poll("the API server to be ready", async || {
            self.check()?;
            Ok(api.is_ready().await)
        })
        .await
    }

    /// Call once the CRDs exist: the garbage collector looks for new kinds only every 30 s.
    pub fn start_controllers(&self) -> Result<()> {
        let common = "--kubeconfig=control-plane.kubeconfig --secure-port=0 --leader-elect=false
                      --kube-api-qps=500 --kube-api-burst=500";
        // At this level the scheduler logs whom it evicts for whom.
        self.run("kube-scheduler", &format!("{common} --v=2"))?;
        self.run(
            "kube-controller-manager",
            &format!("{common} --controllers={CONTROLLERS} --root-ca-file=ca.crt --pvclaimbinder-sync-period=3s"),
        )
    }

    /// Kills all but etcd.
    pub fn stop_kubernetes(&self) {
        lock(&self.kubernetes).clear();
    }

    /// Fails if a program has stopped by itself.
    pub fn check(&self) -> Result<()> {
        lock(&self.etcd).check()?;
        lock(&self.kubernetes).iter_mut().try_for_each(Process::check)
    }

    pub fn api(&self, user: &str) -> Result<Api> {
        Api::connect(&self.url, &self.credentials.ca_der, Some(self.credentials.token(user)))
    }

    /// etcd's own JSON gateway.
    pub fn etcd(&self) -> Result<Api> {
        Api::connect(&self.etcd_url, &self.credentials.ca_der, None)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    fn run(&self, program: &'static str, flags: &str) -> Result<()> {
        let process = self.folder.start(&self.bin, program, flags)?;
        lock(&self.kubernetes).push(process);
        Ok(())
    }
}

/// Below the ephemeral range, so that no outgoing connection takes it during a restart.
pub fn free_port() -> Result<u16> {
    (0..100)
        .map(|_| fastrand::u16(15_000..32_000))
        .find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .context("find a free port on loopback")
}
