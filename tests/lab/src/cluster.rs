//! One whole cluster: a control plane, its world and its stand-ins.

use std::sync::{Arc, atomic::AtomicUsize};

use anyhow::{Context as _, Result};

use crate::control_plane::ControlPlane;
use crate::kubernetes::api::Api;
use crate::kubernetes::object::Object;
use crate::names::{ADMIN_USER, STAND_IN_USER};
use crate::runtime::{Task, lock, poll};
use crate::server::Server;
use crate::stand_ins::{self, Context, webhooks};
use crate::switches::{Delays, Settings};
use crate::world::{self, baseline::Baseline, crds, warm_pool::WarmPool};

#[derive(Clone, Debug)]
pub struct Options {
    /// The one version that Kueue serves. Without Kueue there is no Task Governance either.
    pub kueue: Option<KueueVersion>,
    /// Without it the warm nodes are plain nodes, and no more come.
    pub karpenter: bool,
    /// The Spaces operator and its CRDs.
    pub workspaces: bool,
    /// Use the makers' CRDs if a copy is found.
    pub upstream_crds: bool,
    pub delays: Delays,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            kueue: Some(KueueVersion::V1beta2),
            karpenter: true,
            workspaces: true,
            upstream_crds: true,
            delays: Delays::test(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KueueVersion {
    V1beta1,
    V1beta2,
}

impl KueueVersion {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::V1beta1 => "v1beta1",
            Self::V1beta2 => "v1beta2",
        }
    }
}

pub struct Cluster {
    options: Options,
    pub upstream_crds: bool,
    pub admin: Api,
    pub cx: Arc<Context>,
    /// How many users have been handed out.
    pub users: AtomicUsize,
    baseline: Baseline,
    stand_ins: Vec<Task>,
    _mirrors: Vec<Task>,
    _webhooks: Server,
    pub control_plane: ControlPlane,
}

impl Cluster {
    pub async fn start(options: Options) -> Result<Self> {
        let bin = crate::tools::find_or_install()?;
        let upstream = crds::upstream_folder().filter(|_| options.upstream_crds);
        let crds = crds::for_options(&options, upstream.as_deref(), &bin)?;
        let control_plane = match ControlPlane::start(&bin).await {
            Ok(control_plane) => control_plane,
            // Another process can take a port between our choosing it and its use.
            Err(_) => ControlPlane::start(&bin).await.context("start the control plane")?,
        };
        let api = control_plane.api(STAND_IN_USER)?;
        let cx = Arc::new(Context::new(api.clone()));
        world::install_crds(&api, &crds).await?;
        control_plane.start_controllers()?;
        let webhooks = webhooks::install(&cx, &control_plane.credentials, &options).await?;
        world::install(&api, &options).await?;
        let mirrors = stand_ins::watched_kinds(&options)
            .map(|kind| Task::spawn(cx.store.clone().mirror(api.clone(), kind)))
            .collect();
        world::wait_until_settled(&api).await?;
        webhooks::wait_until_in_force(&api, &options).await?;
        let mut cluster = Self {
            upstream_crds: upstream.is_some(),
            admin: control_plane.api(ADMIN_USER)?,
            users: AtomicUsize::default(),
            baseline: Baseline::record(&api, control_plane.etcd()?).await?,
            stand_ins: Vec::new(),
            _mirrors: mirrors,
            _webhooks: webhooks,
            options,
            cx,
            control_plane,
        };
        cluster.open().await?;
        Ok(cluster)
    }

    /// Stops the stand-ins, which then cost nothing and remember nothing.
    pub async fn close(&mut self) {
        for stand_in in self.stand_ins.drain(..) {
            stand_in.stop().await;
        }
    }

    /// Undoes whatever was done since the start. The cluster must be closed.
    pub async fn reset(&mut self) -> Result<()> {
        self.control_plane.check()?;
        self.cx.switches.change(|settings| *settings = Settings::default());
        self.baseline.restore(&self.cx.api).await?;
        poll("the watches to catch up", async || {
            for kind in stand_ins::watched_kinds(&self.options) {
                let listed = self.cx.api.list_metadata(&self.cx.api.resource(kind).await?).await?;
                if !self
                    .cx
                    .store
                    .all(kind)
                    .iter()
                    .map(|known| known.version())
                    .all(|version| listed.iter().any(|real| real.version() == version))
                {
                    return Ok(false);
                }
            }
            Ok(true)
        })
        .await?;
        webhooks::wait_until_in_force(&self.cx.api, &self.options).await?;
        self.open().await
    }

    async fn open(&mut self) -> Result<()> {
        self.cx.forget();
        self.cx.switches.change(|settings| settings.delays = self.options.delays);
        self.stand_ins = stand_ins::start(&self.cx, &self.options);
        self.warm_pool().create().await.with_context(|| format!("the stand-ins' errors: {:?}", lock(&self.cx.errors)))
    }

    pub fn warm_pool(&self) -> WarmPool<'_> {
        WarmPool { cx: &self.cx, karpenter: self.options.karpenter }
    }
}
