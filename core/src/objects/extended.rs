//! What a pod asks for, or a node has, beside CPUs, memory and whole GPUs: MIG slices, Neuron cores, disk and the like.

use std::fmt;
use std::str::FromStr;

use internment::Intern;
use serde::{Serialize, Serializer};

use super::{Quantity, Resources};
use crate::text;

/// Past any node, and far enough from the end of `i64` for sums.
const LARGEST: i128 = 1 << 56;
const ACCELERATORS: [&str; 5] = ["nvidia.com/", "amd.com/", "aws.amazon.com/neuron", "habana.ai/", "gpu.intel.com/"];

/// A GPU, a slice of one, a Neuron device or their like.
pub fn is_accelerator(resource: &str) -> bool {
    resource.ends_with("/gpu") || ACCELERATORS.iter().any(|maker| resource.starts_with(maker))
}

impl Resources {
    pub fn has_accelerator(&self) -> bool {
        self.0.iter().any(|(name, amount)| amount.millis > 0 && is_accelerator(name))
    }
}

/// A resource's name, and its amount in thousandths.
type Amount = (Intern<String>, i64);

/// Equal sets share one allocation, so that the simulator can copy them as freely as numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extended(Option<Intern<ExtendedAmounts>>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ExtendedAmounts {
    /// In the order of their names, and none is zero.
    each: Vec<Amount>,
    accelerators: i64,
}

impl Extended {
    pub const NONE: Self = Self(None);

    pub fn of(resources: &Resources) -> Self {
        let extended = resources.0.iter().filter(|(name, _)| Self::covers(name));
        Self::new(extended.map(|(name, amount)| (Intern::from_ref(name), amount.millis.clamp(0, LARGEST) as i64)))
    }

    fn covers(name: &str) -> bool {
        !matches!(name, "cpu" | "memory" | "pods") && !name.ends_with("/gpu")
    }

    fn new(amounts: impl Iterator<Item = Amount>) -> Self {
        let mut each: Vec<Amount> = amounts.filter(|(_, amount)| *amount != 0).collect();
        each.sort_unstable();
        let accelerators =
            each.iter().filter(|(name, _)| is_accelerator(name)).fold(0_i64, |sum, it| sum.saturating_add(it.1));
        Self((!each.is_empty()).then(|| Intern::new(ExtendedAmounts { each, accelerators })))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn amounts(self) -> impl Iterator<Item = Amount> {
        self.0.map_or(&[][..], |amounts| &amounts.as_ref().each).iter().copied()
    }

    pub fn get(self, name: Intern<String>) -> i64 {
        self.amounts().find(|amount| amount.0 == name).map_or(0, |amount| amount.1)
    }

    /// MIG slices, Neuron devices and their like together, in thousandths.
    pub fn accelerators(self) -> i64 {
        self.0.map_or(0, |amounts| amounts.accelerators)
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.is_empty() || self.amounts().all(|(name, amount)| amount <= room.get(name))
    }

    /// A resource that one side lacks is zero there.
    pub fn combine(self, other: Self, operation: impl Fn(i64, i64) -> i64) -> Self {
        let only_theirs = other.amounts().filter(|&(name, _)| self.get(name) == 0);
        let names = self.amounts().chain(only_theirs).map(|(name, _)| name);
        Self::new(names.map(|name| (name, operation(self.get(name), other.get(name)))))
    }

    pub fn filter(self, keeps: impl Fn(Intern<String>) -> bool) -> Self {
        if self.amounts().all(|it| keeps(it.0)) { self } else { Self::new(self.amounts().filter(|it| keeps(it.0))) }
    }

    pub fn resources(self) -> Resources {
        Resources(self.amounts().map(|(name, millis)| (name.to_string(), Quantity { millis: millis.into() })).collect())
    }
}

/// `nvidia.com/mig-1g.5gb=7,vpc.amazonaws.com/efa=1`.
impl FromStr for Extended {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            let is_known = name.contains('/') || name == "ephemeral-storage" || name.starts_with("hugepages-");
            is_known && Self::covers(name) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        let amount = |item: &str| {
            let (name, amount) = item.split_once('=').filter(|(name, _)| is_name(name.trim()))?;
            Some((name.trim().into(), amount.parse().ok().filter(|amount| *amount > Quantity::ZERO)?))
        };
        let amounts = list.split(',').map(amount).collect::<Option<_>>().ok_or_else(|| {
            format!(
                "`{}` is not a list of resources other than CPUs, memory and whole GPUs: write \
                 nvidia.com/mig-1g.5gb=1",
                text::quote(list)
            )
        })?;
        Ok(Self::of(&Resources(amounts)))
    }
}

impl fmt::Display for Extended {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts: Vec<_> = self.resources().0.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
        f.write_str(&text::clean(&amounts.join(",")))
    }
}

impl Serialize for Extended {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.resources().serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn what_has_a_flag_of_its_own_or_is_no_resource_is_refused() {
        for list in ["", "cpu=1", "nvidia.com/gpu=1", "neuron=1", "a.io/b", "a.io/b=-1", "a.io/\"=1"] {
            assert!(list.parse::<Extended>().is_err(), "{list}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_reads_back_and_a_sum_holds_its_parts(lists in ["(a[.]io/[a-c]=[1-9](Gi)?,){1,3}"; 2]) {
            let [a, b] = lists.map(|list| list.trim_end_matches(',').parse::<Extended>().unwrap());
            let sum = a.combine(b, |a, b| a + b);
            prop_assert_eq!(sum.to_string().parse(), Ok(sum));
            prop_assert!(a.fits_in(sum) && !sum.fits_in(a));
            prop_assert_eq!(sum.combine(b, |sum, b| sum - b), a);
        }
    }
}
