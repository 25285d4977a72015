//! What a team's ClusterQueue has for a Space: in which flavors, and for how many.
//!
//! This informs readings and forecasts. It guards nobody, so it leaves out whom Kueue might evict to make room.

use super::queues::Queues;
use super::quota::Quota;
use super::space_pod::SpacePod;
use crate::objects::{
    ClusterQueue, FlavorAmounts, LocalQueue, Node, PreemptionPolicy, Quantity, ResourceFlavor, ResourceGroup, Resources,
};
use crate::seen::{Seen, Unread};

/// Kueue never admits a resource that has no quota, but is usually told to ignore these.
const USUALLY_IGNORED: [&str; 2] = ["pods", "ephemeral-storage"];

pub struct TeamQueue<'a> {
    pub queue: &'a ClusterQueue,
    queues: &'a Queues,
    pub pod: &'a SpacePod,
    pub need: Resources,
}

/// Which quota a Space draws on.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Own,
    Borrowed,
    /// The team's own too, where others have borrowed it.
    Reclaimed,
}

/// What one flavor has, of the resources of its group.
#[derive(Clone, Debug)]
pub struct FlavorRoom<'a> {
    pub name: &'a str,
    /// `None` if the Space cannot have this flavor.
    pub flavor: Option<&'a ResourceFlavor>,
    pub available: Resources,
    pub spaces: usize,
}

impl<'a> TeamQueue<'a> {
    pub fn new(queues: &'a Queues, local: &LocalQueue, pod: &'a SpacePod) -> Seen<Self> {
        queues.flavors.as_ref()?;
        Ok(Self { queue: queues.cluster_queue(local)?, queues, pod, need: pod.requests() })
    }

    /// A pod that asks for no topology gets one when every flavor of its queue has one.
    pub fn uses_topology(&self) -> bool {
        let has_topology = |name| self.queues.flavor(name).is_some_and(|flavor| flavor.spec.topology_name.is_some());
        self.queue.flavor_names().next().is_some() && self.queue.flavor_names().all(has_topology)
    }

    /// The flavors that Kueue could give the pod, whatever their quota.
    pub fn usable_flavors(&self) -> impl Iterator<Item = &'a ResourceFlavor> {
        self.queue.flavor_names().filter_map(|name| self.usable(name))
    }

    /// How many more such Spaces it admits. `usize::MAX` if no quota limits them.
    pub fn room(&self) -> usize {
        let is_covered =
            |name| self.queue.spec.resource_groups.iter().any(|group| group.covered_resources.contains(name));
        let mut asked = self.need.0.keys().filter(|name| self.needs(name) && !USUALLY_IGNORED.contains(&name.as_str()));
        if !asked.all(is_covered) {
            return 0;
        }
        self.needed_groups().map(|group| total(&self.rooms(group, usize::MAX))).min().unwrap_or(usize::MAX)
    }

    /// How many of them it admits in flavors that could have these nodes.
    pub fn room_on(&self, nodes: &[&Node]) -> usize {
        let has_one = |room: &FlavorRoom| room.flavor.is_some_and(|it| nodes.iter().any(|node| it.spec.covers(node)));
        let room = |group| total(&Vec::from_iter(self.rooms(group, usize::MAX).into_iter().filter(has_one)));
        self.needed_groups().map(room).min().unwrap_or(usize::MAX)
    }

    /// The pods that so many `spaces` become as one flavor after another runs out, each with how many there are.
    pub fn by_flavor(&self, spaces: usize) -> Vec<(SpacePod, usize)> {
        let (mut choices, mut left, mut pods) = (self.flavor_choices(spaces), spaces.min(self.room()), Vec::new());
        let group = self.needed_groups().next().filter(|_| !self.uses_topology());
        for room in group.map(|group| self.rooms(group, spaces)).unwrap_or_default() {
            if let (Some(flavor), here @ 1..) = (room.flavor, room.spaces.min(left)) {
                let mut pod = self.pod.clone();
                choices[0] = vec![flavor.clone()];
                pod.set_flavor_choices(choices.clone());
                pods.push((pod, here));
                left -= here;
            }
        }
        if pods.is_empty() { vec![(self.pod.clone(), spaces)] } else { pods }
    }

    /// The resource groups that the pod needs a flavor of.
    pub fn needed_groups(&self) -> impl Iterator<Item = &'a ResourceGroup> {
        let groups = self.queue.spec.resource_groups.iter();
        groups.filter(|group| group.covered_resources.iter().any(|name| self.needs(name)))
    }

    /// Each flavor of the group, in order, with the quota that Kueue would go as far as for so many `spaces`.
    pub fn rooms(&self, group: &'a ResourceGroup, spaces: usize) -> Vec<FlavorRoom<'a>> {
        let spec = &self.queue.spec;
        let shuns_borrowing = spec.flavor_fungibility.when_can_borrow.as_deref() == Some("TryNextFlavor");
        let reclaims = spec.preemption.reclaim_within_cohort != PreemptionPolicy::Never;
        let reaches =
            [shuns_borrowing.then_some(Reach::Own), Some(Reach::Borrowed), reclaims.then_some(Reach::Reclaimed)];
        let mut rooms = Vec::new();
        for reach in reaches.into_iter().flatten() {
            rooms = self.rooms_within(group, reach);
            if total(&rooms) >= spaces {
                break;
            }
        }
        rooms
    }

    /// Whether a Space would wait for quota. `Err` where that hangs on more than we read.
    ///
    /// A Space that suits no flavor is left for Kueue to refuse, in its own words.
    pub fn is_full(&self) -> Seen<bool> {
        let lacks = |rooms: Vec<FlavorRoom>| total(&rooms) == 0 && rooms.iter().any(|room| room.flavor.is_some());
        if self.needed_groups().any(|group| lacks(self.rooms(group, 1))) {
            self.queues.cohorts.as_ref()?;
            return Ok(true);
        }
        let must_reclaim = self.needed_groups().any(|group| lacks(self.rooms_within(group, Reach::Borrowed)));
        if must_reclaim && self.queue.spec.preemption.reclaim_within_cohort != PreemptionPolicy::Any {
            let why = "the team's quota is lent, and a Space gets it back only from Workloads of a lower priority";
            return Err(Unread(why.into()));
        }
        Ok(false)
    }

    /// For each group, the flavors that Kueue would choose from, best first.
    pub fn flavor_choices(&self, spaces: usize) -> Vec<Vec<ResourceFlavor>> {
        let choices = |group| {
            let mut rooms = self.rooms(group, spaces);
            if total(&rooms) > 0 {
                rooms.retain(|room| room.spaces > 0);
            }
            rooms.into_iter().filter_map(|room| room.flavor.cloned()).collect()
        };
        self.needed_groups().map(choices).collect()
    }

    /// The same for a day on which the team runs nothing else and borrows nothing.
    pub fn flavor_choices_when_idle(&self) -> Vec<Vec<ResourceFlavor>> {
        let is_large_enough = |flavor: &&FlavorAmounts| {
            flavor.resources.iter().all(|quota| quota.nominal_quota >= self.need.get(&quota.name))
        };
        let choices = |group: &ResourceGroup| {
            group
                .flavors
                .iter()
                .filter(is_large_enough)
                .filter_map(|flavor| self.usable(&flavor.name).cloned())
                .collect()
        };
        self.needed_groups().map(choices).collect()
    }

    fn rooms_within(&self, group: &'a ResourceGroup, reach: Reach) -> Vec<FlavorRoom<'a>> {
        let room = |amounts: &'a FlavorAmounts| {
            let resources = amounts.resources.iter().map(|quota| &quota.name);
            let available = resources.map(|name| (name.clone(), self.available(&amounts.name, name, reach)));
            let available = Resources(available.collect());
            let mut need = self.need.clone();
            need.0.retain(|name, _| available.0.contains_key(name));
            let flavor = self.usable(&amounts.name);
            FlavorRoom { name: &amounts.name, flavor, spaces: flavor.map_or(0, |_| available.holds(&need)), available }
        };
        group.flavors.iter().map(room).collect()
    }

    fn available(&self, flavor: &str, resource: &str, reach: Reach) -> Quantity {
        let queues = self.queues.cluster_queues.as_deref().unwrap_or_default();
        let quota = Quota { queues, cohorts: self.queues.cohorts.as_deref().unwrap_or_default(), flavor, resource };
        let (free, own) = (quota.available(self.queue), quota.unused(self.queue).max(0));
        let millis = match reach {
            Reach::Own => free.min(own),
            Reach::Borrowed => free,
            Reach::Reclaimed => free.max(own),
        };
        Quantity { millis }
    }

    /// A flavor with a topology serves only pods that get one.
    fn usable(&self, name: &str) -> Option<&'a ResourceFlavor> {
        self.queues.flavor(name).filter(|flavor| {
            self.pod.placement().could_take(flavor) && (flavor.spec.topology_name.is_none() || self.uses_topology())
        })
    }

    fn needs(&self, resource: &str) -> bool {
        self.need.get(resource) > Quantity::ZERO
    }
}

fn total(rooms: &[FlavorRoom]) -> usize {
    rooms.iter().map(|room| room.spaces).fold(0, usize::saturating_add)
}
