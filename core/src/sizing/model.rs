//! The cluster as the simulator sees it, and the pools that it tries there.

use jiff::tz::TimeZone;

use super::dimensions::Dimensions;
use super::time::{self, DAY, MINUTE, Ms, QUARTER, SECOND, Stretch, WEEK};
use crate::pool::plan::Plan;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// After its DaemonSets. All nodes are alike.
    pub node: Dimensions,
    pub times: Times,
    /// How long a node stays empty. `None` for ever.
    pub consolidate_after: Option<Ms>,
    /// When a disruption budget keeps empty nodes. In order and apart.
    pub empty_nodes_held: Vec<Stretch>,
    pub max_nodes: Option<usize>,
    pub zones: u8,
    /// The placeholders' anti-affinity.
    pub one_placeholder_a_node: bool,
    /// Their spread constraint. Without it new nodes take the zones in turn.
    pub spreads_over_zones: bool,
}

impl Model {
    /// The set-up of AWS's guide.
    pub fn new(node: Dimensions) -> Self {
        Self {
            node,
            times: Times::GUIDE,
            consolidate_after: Some(5 * MINUTE),
            empty_nodes_held: Vec::new(),
            max_nodes: None,
            zones: 1,
            one_placeholder_a_node: true,
            spreads_over_zones: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Times {
    /// A start on a node that has room and the image.
    pub warm_start: Ms,
    /// A start that evicts a placeholder first.
    pub preempt_start: Ms,
    /// From a pod's first wait for a node until that node is Ready.
    pub launch: Ms,
    pub pull: Ms,
    /// From the end of `consolidateAfter` until the node is gone.
    pub terminate: Ms,
}

impl Times {
    /// AWS's guide gives 15 s, 30 to 40 s and 5 to 7 minutes for the three paths. The rest is a guess.
    pub const GUIDE: Self = Self {
        warm_start: 15 * SECOND,
        preempt_start: 35 * SECOND,
        launch: 4 * MINUTE,
        pull: 2 * MINUTE,
        terminate: MINUTE,
    };

    /// How long before it is needed a pool is raised: whole quarters of an hour.
    pub fn lead(&self) -> Ms {
        /// A plan is applied every few minutes, so a change may come this late.
        const APPLIED_EVERY: Ms = 5 * MINUTE;
        (self.launch + self.pull + APPLIED_EVERY + QUARTER - 1) / QUARTER * QUARTER
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub placeholder: Dimensions,
    pub count: Count,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Count {
    Fixed(usize),
    Planned(Box<Plan>),
    /// From each moment, in order. The first also holds before it.
    Recorded(Vec<(Ms, usize)>),
    /// What a proportional autoscaler wants for each number of ready nodes. The last holds for all larger ones.
    Proportional {
        first: usize,
        by_nodes: Vec<usize>,
    },
}

impl Count {
    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Planned(plan) => Some(plan),
            Self::Fixed(_) | Self::Recorded(_) | Self::Proportional { .. } => None,
        }
    }
}

impl Pool {
    pub fn fixed(placeholder: Dimensions, count: usize) -> Self {
        Self { placeholder, count: Count::Fixed(count) }
    }

    pub fn none() -> Self {
        Self::fixed(Dimensions::default(), 0)
    }

    pub fn planned(placeholder: Dimensions, plan: Plan) -> Self {
        Self { placeholder, count: Count::Planned(Box::new(plan)) }
    }

    pub fn plan(&self) -> Option<&Plan> {
        self.count.plan()
    }

    pub fn is_none(&self) -> bool {
        self.count == Count::Fixed(0)
    }

    /// The most placeholders that it is set to have.
    pub fn peak(&self) -> usize {
        self.plan().map_or_else(|| self.count_at(0), Plan::peak)
    }

    pub fn count_at(&self, at: Ms) -> usize {
        match &self.count {
            Count::Fixed(count) | Count::Proportional { first: count, .. } => *count,
            Count::Planned(plan) => plan.wanted_at(time::timestamp(at)),
            Count::Recorded(sizes) => {
                sizes.get(sizes.partition_point(|(from, _)| *from <= at).saturating_sub(1)).map_or(0, |(_, size)| *size)
            }
        }
    }

    /// Its size in each quarter of an hour from Monday at midnight, in a week with no dated window or change of clocks.
    pub fn usual_week(&self) -> Vec<usize> {
        const A_MONDAY_LONG_AGO: Ms = 4 * DAY;
        let in_utc =
            self.plan().map(|plan| Self::planned(self.placeholder, Plan { time_zone: TimeZone::UTC, ..plan.clone() }));
        (0..WEEK / QUARTER)
            .map(|nth| in_utc.as_ref().unwrap_or(self).count_at(A_MONDAY_LONG_AGO + nth * QUARTER))
            .collect()
    }

    pub(super) fn changes(&self, during: &Stretch) -> Vec<(Ms, usize)> {
        if let Count::Recorded(sizes) = &self.count {
            return sizes.iter().copied().filter(|(at, _)| during.contains(at)).collect();
        }
        let Some(plan) = self.plan() else { return Vec::new() };
        let changes = plan.changes(time::timestamp(during.start), time::timestamp(during.end));
        changes.into_iter().map(|change| (change.at.as_millisecond(), change.placeholders)).collect()
    }
}
