//! The zone that a resume probe is aimed at.

use std::collections::BTreeSet;

use canary_core::gates::ledger::Ledger;
use canary_core::gates::resume;
use canary_core::objects::{Node, PersistentVolume, TEMPLATE_NAME, Workspace, ZONE};
use canary_core::startup::Snapshot;
use canary_core::text::listed;

use super::Preflight;
use crate::cluster::{ApiError, Query, read, seen};
use crate::config::Zone;
use crate::probe::ProbeError;

impl Preflight<'_> {
    /// `key` names the probe in the ledger. `None` if no zone is known, and so none can have its turn.
    pub async fn aim(
        &self,
        wanted: &Zone,
        key: &str,
        cluster: &Snapshot,
        ledger: &Ledger,
    ) -> Result<Option<String>, ProbeError> {
        let space = &self.draft.pod.space;
        if space.storage.is_none() {
            return Err(ProbeError::NoZone("its template gives it no volume".into()));
        }
        match (wanted, space.node_selector.get(ZONE)) {
            (Zone::Named(zone), Some(only)) if zone != only => {
                Err(ProbeError::NoZone(format!("its template holds it to {only}")))
            }
            (Zone::Named(zone), _) | (Zone::Each, Some(zone)) => Ok(Some(zone.clone())),
            (Zone::Each, None) => {
                let mut zones = self.zones_of_volumes().await?;
                let nodes = cluster.usable_nodes(self.draft.placement());
                zones.extend(nodes.filter_map(|node| node.metadata.label(ZONE)).map(str::to_owned));
                Ok(resume::next_zone(&zones, ledger.last_zone(key)).cloned())
            }
        }
    }

    /// Refuses a zone that nothing in the cluster names. The snapshot has only the nodes that the Space selects.
    pub async fn check_zone_exists(&self, zone: &str, cluster: &Snapshot) -> Result<(), ProbeError> {
        if cluster.nodes().any(|node| node.metadata.label(ZONE) == Some(zone)) {
            return Ok(());
        }
        let (mut of_nodes, mut of_volumes) = (BTreeSet::new(), BTreeSet::new());
        let add_node = |node: Node| of_nodes.extend(node.metadata.label(ZONE).map(str::to_owned));
        let nodes = seen(self.api.for_each(&Query::all(), add_node).await)?;
        let add_volume = |volume: PersistentVolume| of_volumes.extend(volume.zones());
        let volumes = seen(self.api.for_each(&Query::all().in_large_pages(), add_volume).await)?;
        let pools = read::all(self.api).await?;
        match resume::zones_other_than(zone, nodes.map(|_| of_nodes), volumes.map(|_| of_volumes), pools) {
            Some(known) => {
                Err(ProbeError::NoZone(format!("no node, volume or NodePool knows {zone}, only {}", listed(known))))
            }
            None => Ok(()),
        }
    }

    /// Those of this template's Spaces in the namespace. A zone that has volumes and no node is the one that matters.
    async fn zones_of_volumes(&self) -> Result<BTreeSet<String>, ApiError> {
        let namespace = &self.draft.namespace;
        let template = self.draft.pod.space.template_ref.as_ref().map_or("", |template| &template.name);
        let mut claims = BTreeSet::new();
        let add_claim = |space: Workspace| {
            claims.insert((namespace.clone(), Workspace::volume_claim_name(&space.metadata.name)));
        };
        self.api
            .for_each(&Query::namespace(namespace).labels(format!("{TEMPLATE_NAME}={template}")), add_claim)
            .await?;
        let mut zones = BTreeSet::new();
        let add_zones = |volume: PersistentVolume| {
            if volume.claim().is_some_and(|claim| claims.contains(&claim)) {
                zones.extend(volume.zones());
            }
        };
        if let Err(unread) = seen(self.api.for_each(&Query::all().in_large_pages(), add_zones).await)? {
            tracing::warn!("only zones that have a ready node get a turn, since this account {unread}");
        }
        Ok(zones)
    }
}
