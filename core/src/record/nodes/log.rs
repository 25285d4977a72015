//! The lines of the node log. `docs/results.md` describes the format.
//!
//! A line is whole in itself. A reader counts each moment once, so a line that is there twice does no harm.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use internment::Intern;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::objects::Resources;
use crate::stretches::Stretch;

const FORMAT: u32 = 1;
/// Far more than any line's seconds.
const MOST_SECONDS: f64 = 1e12;

/// What held a node. Of several, the first counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Holder {
    Spaces,
    Other,
    Warm,
    Probes,
    Empty,
}

/// Seconds, hours or money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ByHolder {
    pub spaces: f64,
    pub other: f64,
    pub warm: f64,
    pub probes: f64,
    pub empty: f64,
}

impl Index<Holder> for ByHolder {
    type Output = f64;

    fn index(&self, holder: Holder) -> &f64 {
        [&self.spaces, &self.other, &self.warm, &self.probes, &self.empty][holder as usize]
    }
}

impl IndexMut<Holder> for ByHolder {
    fn index_mut(&mut self, holder: Holder) -> &mut f64 {
        match holder {
            Holder::Spaces => &mut self.spaces,
            Holder::Other => &mut self.other,
            Holder::Warm => &mut self.warm,
            Holder::Probes => &mut self.probes,
            Holder::Empty => &mut self.empty,
        }
    }
}

impl ByHolder {
    pub fn total(&self) -> f64 {
        Holder::iter().map(|holder| self[holder]).sum()
    }

    pub fn add(&mut self, other: &Self, times: f64) {
        Holder::iter().for_each(|holder| self[holder] += other[holder] * times);
    }

    pub fn map(mut self, change: impl Fn(f64) -> f64) -> Self {
        Holder::iter().for_each(|holder| self[holder] = change(self[holder]));
        self
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default)]
pub struct NodeKind {
    pub pool: Option<Intern<String>>,
    pub node_pool: Option<Intern<String>>,
    pub instance_type: Option<Intern<String>>,
    pub capacity_type: Option<Intern<String>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeEntry {
    Hour(NodeHour),
    LongRun(LongRun),
}

/// An hour of the clock, or a part of one, in which every change was seen.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct NodeHour {
    pub from: Timestamp,
    pub to: Timestamp,
    pub cluster: Option<String>,
    pub groups: Vec<NodeGroup>,
    pub pools: Vec<PoolShape>,
}

/// The nodes of one kind.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct NodeGroup {
    pub kind: NodeKind,
    pub seconds: ByHolder,
    /// The parts of `seconds.spaces`, by namespace.
    pub teams: BTreeMap<Intern<String>, f64>,
}

/// What the simulator needs to replay a warm pool.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct PoolShape {
    pub pool: Intern<String>,
    pub instance_type: Option<Intern<String>>,
    /// Of its smallest node, after the DaemonSets.
    pub room: Resources,
    pub placeholder: Resources,
    pub one_a_node: bool,
    /// `None` if empty nodes stay.
    pub consolidate_after_s: Option<u32>,
    /// From so many seconds into the line, so many placeholders.
    pub sizes: Vec<(u16, u16)>,
}

/// About a day of a Space that has run for long.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct LongRun {
    pub from: Timestamp,
    pub to: Timestamp,
    pub cluster: Option<String>,
    pub namespace: Intern<String>,
    pub name: String,
    pub template: Option<Intern<String>>,
    pub started_at: Timestamp,
    /// `None` if its Workspace could not be read.
    pub idle_shutdown: Option<bool>,
    pub kind: NodeKind,
    /// Its share of the time in which nothing else needed its node.
    pub alone_seconds: f64,
}

#[derive(Debug, PartialEq)]
pub enum NodeLineError {
    Damaged,
    Newer,
}

#[derive(Deserialize, Serialize)]
struct NodeLine<E> {
    nodes: u32,
    #[serde(flatten)]
    entry: E,
}

impl NodeEntry {
    pub fn to_line(&self) -> String {
        // Plain data with string keys always serializes.
        serde_json::to_string(&NodeLine { nodes: FORMAT, entry: self }).unwrap_or_default()
    }

    pub fn from_line(line: &[u8]) -> Result<Self, NodeLineError> {
        match serde_json::from_slice::<NodeLine<Self>>(line) {
            Ok(NodeLine { nodes: FORMAT, entry }) if entry.is_sound() => Ok(entry),
            _ => match serde_json::from_slice::<NodeLine<serde_json::Value>>(line) {
                Ok(NodeLine { nodes, .. }) if nodes > FORMAT => Err(NodeLineError::Newer),
                _ => Err(NodeLineError::Damaged),
            },
        }
    }

    /// Empty if it names none.
    pub fn cluster(&self) -> &str {
        let (Self::Hour(NodeHour { cluster, .. }) | Self::LongRun(LongRun { cluster, .. })) = self;
        cluster.as_deref().unwrap_or_default()
    }

    /// In milliseconds.
    pub fn during(&self) -> Stretch {
        let (Self::Hour(NodeHour { from, to, .. }) | Self::LongRun(LongRun { from, to, .. })) = self;
        from.as_millisecond()..to.as_millisecond()
    }

    /// An hour that counts for nothing, and still tells the next watcher of the pools and the kinds of node.
    pub fn without_its_time(&self) -> Option<Self> {
        let Self::Hour(hour) = self else { return None };
        let groups = hour.groups.iter().map(|group| NodeGroup { kind: group.kind, ..NodeGroup::default() }).collect();
        Some(Self::Hour(NodeHour { from: hour.to, groups, ..hour.clone() }))
    }

    fn is_sound(&self) -> bool {
        let is_time = |seconds: f64| (0.0..MOST_SECONDS).contains(&seconds);
        let adds_up = |group: &NodeGroup| {
            Holder::iter().map(|holder| group.seconds[holder]).chain(group.teams.values().copied()).all(is_time)
        };
        match self {
            Self::Hour(hour) => hour.from <= hour.to && hour.groups.iter().all(adds_up),
            Self::LongRun(run) => run.from <= run.to && is_time(run.alone_seconds),
        }
    }
}
