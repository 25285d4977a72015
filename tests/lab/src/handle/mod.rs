//! [`Lab`]: what a test holds.

mod access;
mod bare_watch;
mod crowd;
mod objects;
mod pool;
mod real_node;
mod scenes;
mod waiting;
mod zones;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use crate::cloudwatch::CloudWatch;
use crate::cluster::{Cluster, Options};
use crate::control_plane::audit::{self, Mark, Request};
use crate::kubernetes::object::random_hex;
use crate::names::STAND_IN_USER;
use crate::proxy::Proxy;
use crate::runtime::{block_on, lock};
use crate::switches::{Delays, Faults, Hold};
use crate::truth::Truth;
use crate::web_ui::WebUi;
pub use access::Identity;
pub use crowd::{EVENTS_PER_NODE, PODS_PER_NODE};

const AUDIT_LOG: &str = "audit.log";
const SCHEDULER_LOG: &str = "kube-scheduler.log";

/// A cluster in the default world, and an empty CloudWatch.
pub struct Lab {
    cluster: Option<Cluster>,
    lease: Option<pool::Lease>,
    cloudwatch: CloudWatch,
    /// Holds the kubeconfigs and the scratch folder.
    folder: PathBuf,
    scratch: PathBuf,
    audit_at_start: Mark,
    scheduler_at_start: Mark,
    audit_mark: Mutex<Mark>,
}

/// A helper that cannot do its job fails the test that called it.
#[track_caller]
fn must<T>(outcome: Result<T>) -> T {
    match outcome {
        Ok(value) => value,
        Err(error) => panic!("lab: {error:#}"),
    }
}

impl Lab {
    /// Borrows a cluster that an earlier test in this process has finished with, if there is one.
    #[track_caller]
    pub fn shared() -> Self {
        Self::leased(pool::Lease::take())
    }

    /// A shared cluster, with at most one other in use. For a test that plays demand in real time.
    #[track_caller]
    pub fn quiet() -> Self {
        Self::leased(pool::Lease::take_all_but_one())
    }

    #[track_caller]
    fn leased(lease: pool::Lease) -> Self {
        must(lease.cluster().and_then(|cluster| Self::around(cluster, Some(lease))))
    }

    /// A cluster of its own, which stops when this is dropped.
    #[track_caller]
    pub fn start(options: Options) -> Self {
        must(Self::try_start(options))
    }

    pub fn try_start(options: Options) -> Result<Self> {
        Self::around(block_on(Cluster::start(options))?, None)
    }

    fn around(cluster: Cluster, lease: Option<pool::Lease>) -> Result<Self> {
        let plane = &cluster.control_plane;
        let folder = plane.file(&format!("lease-{}", random_hex(8)));
        let scratch = folder.join("scratch");
        std::fs::create_dir_all(&scratch)?;
        let (audit_at_start, scheduler_at_start) =
            (Mark::end_of(&plane.file(AUDIT_LOG)), Mark::end_of(&plane.file(SCHEDULER_LOG)));
        let audit_mark = Mutex::new(audit_at_start);
        let lab = Self {
            cluster: Some(cluster),
            lease,
            cloudwatch: CloudWatch::start(),
            folder,
            scratch,
            audit_at_start,
            scheduler_at_start,
            audit_mark,
        };
        lab.write_kubeconfigs()?;
        Ok(lab)
    }

    fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().expect("a lab has its cluster until it is dropped")
    }

    pub fn serves(&self, kind: &str) -> bool {
        must(block_on(self.cluster().admin.discover())).iter().any(|resource| resource.is_called(kind))
    }

    pub fn uses_upstream_crds(&self) -> bool {
        self.cluster().upstream_crds
    }

    /// An empty folder, which is also a child's home.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    pub fn cloudwatch(&self) -> &CloudWatch {
        &self.cloudwatch
    }

    /// A new fault proxy in front of the API server.
    #[track_caller]
    pub fn proxy(&self) -> Proxy {
        must(block_on(Proxy::start(&self.cluster().control_plane, &self.folder)))
    }

    /// Serves links to Spaces, and their route and sign-in, under the lab's CA.
    #[track_caller]
    pub fn web_ui(&self) -> WebUi {
        must(block_on(WebUi::start(&self.cluster().cx, &self.cluster().control_plane.credentials.tls)))
    }

    /// Kills the API server and waits until it is back, on the same port and with the same data.
    #[track_caller]
    pub fn restart_api_server(&self) {
        self.restart_api_server_after(|| ());
    }

    /// The scheduler and controller manager restart too, which is quicker than their back-off.
    #[track_caller]
    pub fn restart_api_server_after(&self, while_down: impl FnOnce()) {
        let plane = &self.cluster().control_plane;
        plane.stop_kubernetes();
        while_down();
        must(block_on(plane.start_api_server()).and_then(|()| plane.start_controllers()));
    }

    pub fn delays(&self, change: impl FnOnce(&mut Delays)) {
        self.cluster().cx.switches.change(|settings| change(&mut settings.delays));
    }

    pub fn faults(&self, change: impl FnOnce(&mut Faults)) {
        self.cluster().cx.switches.change(|settings| change(&mut settings.faults));
    }

    pub fn hold(&self, phase: Hold) {
        self.cluster().cx.switches.change(|settings| settings.held.extend([phase]));
    }

    pub fn release(&self, phase: Hold) {
        self.cluster().cx.switches.change(|settings| {
            settings.held.remove(&phase);
            settings.reached.remove(&phase);
        });
    }

    /// Until some start has come to that hold.
    #[track_caller]
    pub fn wait_held(&self, phase: Hold) {
        let switches = &self.cluster().cx.switches;
        self.wait_until(&format!("a start to reach {phase:?}"), || {
            switches.read(|settings| settings.reached.contains(&phase))
        });
    }

    /// Every start so far, in order, those of deleted Workspaces too.
    #[track_caller]
    pub fn starts(&self) -> Vec<Truth> {
        let Cluster { control_plane, cx, .. } = self.cluster();
        self.wait_for("the audit log to show each start", || {
            let audit = must(audit::read(&control_plane.file(AUDIT_LOG), self.audit_at_start));
            let scheduler = must(self.scheduler_at_start.read_on(&control_plane.file(SCHEDULER_LOG)));
            lock(&cx.ledger).settle(&audit, &scheduler)
        })
    }

    /// The latest start of the Workspace of that name.
    #[track_caller]
    pub fn truth(&self, name: &str) -> Truth {
        self.wait_for(&format!("a start of {name}"), || self.starts().into_iter().rfind(|start| start.name == name))
    }

    /// For when no NodeClaim is left: each from its create to its last write, which took its finalizer away.
    #[track_caller]
    pub fn claim_lives(&self) -> Vec<(jiff::Timestamp, jiff::Timestamp)> {
        let requests = must(audit::read(&self.cluster().control_plane.file(AUDIT_LOG), self.audit_at_start));
        let mut lives = std::collections::BTreeMap::new();
        for write in requests.iter().filter(|request| request.response["kind"] == "NodeClaim") {
            let uid = write.response["metadata"]["uid"].to_string();
            lives.entry(uid).or_insert((write.answered, write.answered)).1 = write.answered;
        }
        lives.into_values().collect()
    }

    /// The audit log, without the stand-ins and the control plane.
    #[track_caller]
    pub fn requests(&self) -> Vec<Request> {
        self.requests_since(*lock(&self.audit_mark))
    }

    /// As [`requests`](Self::requests), whatever the mark.
    #[track_caller]
    pub fn all_requests(&self) -> Vec<Request> {
        self.requests_since(self.audit_at_start)
    }

    #[track_caller]
    fn requests_since(&self, mark: Mark) -> Vec<Request> {
        let mut requests = must(audit::read(&self.cluster().control_plane.file(AUDIT_LOG), mark));
        requests.retain(|request| request.user != STAND_IN_USER);
        requests
    }

    #[track_caller]
    pub fn requests_by(&self, user: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.user == user).collect()
    }

    /// Makes [`requests`](Self::requests) begin from now.
    pub fn mark_audit(&self) {
        *lock(&self.audit_mark) = Mark::end_of(&self.cluster().control_plane.file(AUDIT_LOG));
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.folder);
        if let Some(mut cluster) = self.cluster.take() {
            block_on(cluster.close());
            if let Some(lease) = self.lease.take() {
                lease.give_back(cluster);
            }
        }
    }
}
