//! One simulated node.

use crate::sizing::dimensions::Dimensions;
use crate::sizing::time::{Ms, Stretch};

/// What the scheduler scores a container by if it requests none: `DefaultMilliCPURequest` and `DefaultMemoryRequest`.
const SCORED_MILLICPUS: i64 = 100;
const SCORED_BYTES: i64 = 200 << 20;

/// A bit for each zone.
pub type ZoneSet = u16;

/// `None` is any zone.
pub fn zone_set(zone: Option<u8>) -> ZoneSet {
    zone.map_or(ZoneSet::MAX, |zone| 1 << zone)
}

pub struct SimulatedNode {
    /// Its end is open until the node is removed.
    pub life: Stretch,
    pub ready_at: Ms,
    /// Once it is Ready: its slot among those nodes, and how many were Ready before it.
    pub slot: usize,
    pub turn: usize,
    pub zone: u8,
    pub free: Dimensions,
    /// How full the scheduler takes it to be.
    pub fullness: i64,
    pub pods: usize,
    pub placeholders: usize,
    /// When it has the image. The pull begins with its first pod.
    pub pulled_at: Option<Ms>,
    /// When Karpenter removes it, unless a pod comes first.
    pub goes_at: Option<Ms>,
}

impl SimulatedNode {
    pub fn new(room: Dimensions, zone: u8, launched_at: Ms, ready_at: Ms) -> Self {
        Self {
            life: launched_at..Ms::MAX,
            ready_at,
            slot: 0,
            turn: 0,
            zone,
            free: room,
            fullness: 0,
            pods: 0,
            placeholders: 0,
            pulled_at: None,
            goes_at: None,
        }
    }

    pub fn is_in(&self, zone: Option<u8>) -> bool {
        zone.is_none_or(|zone| zone == self.zone)
    }

    /// `room` is the node's when empty.
    pub fn add(&mut self, pod: Dimensions, room: Dimensions) {
        self.free = self.free - pod;
        debug_assert!(Dimensions::default().fits_in(self.free), "a node is overcommitted");
        self.fullness += fullness(pod, room);
        self.pods += 1;
        self.goes_at = None;
    }

    pub fn remove(&mut self, pod: Dimensions, room: Dimensions) {
        self.free = self.free + pod;
        self.fullness -= fullness(pod, room);
        self.pods -= 1;
    }
}

/// The scheduler's LeastAllocated weighs CPU and memory alike, and GPUs not at all. In billionths of a node.
fn fullness(pod: Dimensions, room: Dimensions) -> i64 {
    let share = |asked: i64, instead: i64, whole: i64| match whole {
        ..=0 => 0,
        _ => ((if asked > 0 { asked } else { instead }) as f64 / whole as f64 * 1e9) as i64,
    };
    // With neither known, the number of pods still spreads them.
    1 + share(pod.millicpus, SCORED_MILLICPUS, room.millicpus) + share(pod.bytes, SCORED_BYTES, room.bytes)
}
