//! The placeholders' Deployment: it keeps their number, and its pods take what room is left.

use super::Cluster;
use super::node::ZoneSet;
use crate::sizing::model::Count;

impl Cluster<'_> {
    /// A ReplicaSet drops its pending pods first, and then its youngest.
    pub(super) fn scale_down(&mut self) {
        if let Count::Proportional { by_nodes, .. } = &self.pool.count {
            self.wanted = by_nodes.get(self.ready.count()).or(by_nodes.last()).copied().unwrap_or(self.wanted);
        }
        while let Some(&youngest) = self.placeholders.get(self.wanted..).and_then(<[usize]>::last) {
            self.remove_placeholder(youngest);
        }
    }

    pub(super) fn place_placeholders(&mut self) {
        while self.pending_placeholders() > 0 {
            let zones = self.zones_open_to_placeholders(&self.placeholders_by_zone);
            let Some(node) = self.ready.emptiest(|offer| offer.for_placeholders & zones != 0, |_| true) else { return };
            self.nodes[node].placeholders += 1;
            self.placeholders_by_zone[usize::from(self.nodes[node].zone)] += 1;
            self.placeholders.push(node);
            self.bind(node, self.pool.placeholder);
        }
    }

    pub(super) fn remove_placeholder(&mut self, node: usize) {
        if let Some(youngest) = self.placeholders.iter().rposition(|&held| held == node) {
            self.placeholders.remove(youngest);
            self.nodes[node].placeholders -= 1;
            self.placeholders_by_zone[usize::from(self.nodes[node].zone)] -= 1;
            self.unbind(node, self.pool.placeholder);
        }
    }

    pub(super) fn pending_placeholders(&self) -> usize {
        self.wanted.saturating_sub(self.placeholders.len())
    }

    /// A spread constraint with a skew of 1 leaves open those that hold the fewest.
    pub(super) fn zones_open_to_placeholders(&self, by_zone: &[usize]) -> ZoneSet {
        if !self.model.spreads_over_zones {
            return ZoneSet::MAX;
        }
        let by_zone = || by_zone.iter().take(self.model.zones.max(1).into());
        let least = by_zone().min();
        by_zone().enumerate().filter(|&(_, held)| Some(held) == least).map(|(zone, _)| 1 << zone).sum()
    }
}
