//! A pod's requests or a node's room, small enough to copy millions of times.

use std::fmt;
use std::ops::{Add, Sub};

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::objects::{Extended, Quantity, Resources};
use crate::pool::next_node::vcpus;

pub const GIB: i64 = 1 << 30;
/// Past any node, and far enough from the end of `i64` for sums.
const LARGEST: i64 = 1 << 52;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dimensions {
    pub millicpus: i64,
    pub bytes: i64,
    pub milligpus: i64,
    pub extended: Extended,
    pub pods: i64,
}

impl Dimensions {
    /// The Space of AWS's default template, which is also the placeholder of its guide.
    pub const GUIDE: Self = Self { millicpus: 2_000, bytes: 8 * GIB, milligpus: 0, extended: Extended::NONE, pods: 1 };

    pub fn pod(cpu: Quantity, memory: Quantity, gpus: Quantity) -> Self {
        let whole = |amount: i128| amount.clamp(0, LARGEST.into()) as i64;
        Self {
            millicpus: whole(cpu.millis),
            bytes: whole(memory.millis / 1_000),
            milligpus: whole(gpus.millis),
            extended: Extended::NONE,
            pods: 1,
        }
    }

    pub fn of_pod(requests: &Resources) -> Self {
        let gpus = requests.0.iter().filter(|(name, _)| name.ends_with("/gpu")).map(|(_, amount)| amount.millis);
        let plain = Self::pod(requests.get("cpu"), requests.get("memory"), Quantity { millis: gpus.sum() });
        Self { extended: Extended::of(requests), ..plain }
    }

    pub fn of_node(room: &Resources) -> Self {
        let pods = room.get("pods").millis / 1_000;
        Self { pods: if pods > 0 { pods.min(LARGEST.into()) as i64 } else { LARGEST }, ..Self::of_pod(room) }
    }

    /// A guess at what is left for Spaces, from a name such as `ml.m5.12xlarge`. Only the compute, general and memory
    /// families have a fixed amount of memory for each vCPU.
    pub fn of_instance_type(name: &str) -> Option<Self> {
        let cpus = i64::from(vcpus(name).filter(|cpus| (1..=4_096).contains(cpus))?);
        let gib_a_cpu = match name.trim_start_matches("ml.").as_bytes() {
            [b'c', b'0'..=b'9', ..] => 2,
            [b'm', b'0'..=b'9', ..] => 4,
            [b'r', b'0'..=b'9', ..] => 8,
            _ => return None,
        };
        // The kubelet, the system and the DaemonSets take some of each.
        Some(Self {
            millicpus: cpus * 1_000 - 500,
            bytes: cpus * gib_a_cpu * 9 / 10 * GIB,
            pods: LARGEST,
            ..Self::default()
        })
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.millicpus <= room.millicpus
            && self.bytes <= room.bytes
            && self.milligpus <= room.milligpus
            && self.pods <= room.pods
            && self.extended.fits_in(room.extended)
    }

    /// GPUs, their slices, Neuron devices and their like together, in thousandths.
    pub fn accelerators(self) -> i64 {
        self.milligpus + self.extended.accelerators().min(LARGEST)
    }

    /// Cut down to what `room` has of each resource.
    pub fn within(self, room: Self) -> Self {
        Self { extended: self.extended.combine(room.extended, i64::min), ..self.combine(room, i64::min) }
    }

    /// Every node has memory and a disk. Where one shows none, nobody gave the amount, and the pod's is left out.
    pub fn for_node(self, node: Self) -> Self {
        let extended = self.extended.filter(|name| *name != "ephemeral-storage" || node.extended.get(name) > 0);
        Self { bytes: if node.bytes == 0 { 0 } else { self.bytes }, extended, ..self }
    }

    /// Rounded up. A pod cannot ask for a part of a GPU.
    pub fn in_whole_units(self) -> Self {
        self.combine(Self { millicpus: 1_000, bytes: GIB, milligpus: 1_000, ..Self::GUIDE }, |amount, unit| {
            (amount + unit - 1) / unit * unit
        })
    }

    /// The largest share that it takes of any resource that `room` has.
    pub fn share_of(self, room: Self) -> f64 {
        let shares = [(self.millicpus, room.millicpus), (self.bytes, room.bytes), (self.milligpus, room.milligpus)];
        let extended = self.extended.amounts().map(|(name, asked)| (asked, room.extended.get(name)));
        let known = shares.into_iter().chain(extended).filter(|&(_, whole)| whole > 0);
        known.map(|(asked, whole)| asked as f64 / whole as f64).fold(0.0, f64::max)
    }

    /// With its own extended resources.
    fn combine(self, other: Self, operation: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            millicpus: operation(self.millicpus, other.millicpus),
            bytes: operation(self.bytes, other.bytes),
            milligpus: operation(self.milligpus, other.milligpus),
            extended: self.extended,
            pods: operation(self.pods, other.pods),
        }
    }

    /// Most pods have no extended resource, and then cost no look at the node's.
    fn changed_by(self, other: Self, operation: impl Fn(i64, i64) -> i64 + Copy) -> Self {
        let plain = self.combine(other, operation);
        if other.extended.is_empty() {
            return plain;
        }
        Self { extended: self.extended.combine(other.extended, operation), ..plain }
    }

    pub fn cpus(self) -> f64 {
        self.millicpus as f64 / 1_000.0
    }

    pub fn gibibytes(self) -> f64 {
        (self.bytes as f64 / GIB as f64 * 100.0).round() / 100.0
    }

    pub fn gpus(self) -> f64 {
        self.milligpus as f64 / 1_000.0
    }
}

impl Add for Dimensions {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.changed_by(other, |a, b| a + b)
    }
}

impl Sub for Dimensions {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.changed_by(other, |a, b| a - b)
    }
}

/// `2 CPUs and 8Gi`.
impl fmt::Display for Dimensions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted = |amount: f64, noun| format!("{amount} {noun}{}", if amount == 1.0 { "" } else { "s" });
        let parts = [
            (self.millicpus > 0).then(|| counted(self.cpus(), "CPU")),
            (self.bytes > 0).then(|| format!("{}Gi", self.gibibytes())),
            (self.milligpus > 0).then(|| counted(self.gpus(), "GPU")),
        ];
        let extended = self.extended.resources().0.into_iter().map(|(name, amount)| format!("{amount} {name}"));
        let text = crate::text::clean(&crate::text::listed(parts.into_iter().flatten().chain(extended)));
        f.write_str(if text.is_empty() { "no resources" } else { &text })
    }
}

impl Serialize for Dimensions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut size = serializer.serialize_struct("Size", 4)?;
        size.serialize_field("cpu", &self.cpus())?;
        size.serialize_field("memory_gib", &self.gibibytes())?;
        size.serialize_field("gpu", &self.gpus())?;
        if !self.extended.is_empty() {
            size.serialize_field("resources", &self.extended)?;
        }
        size.end()
    }
}
