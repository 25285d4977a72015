//! How much of one resource a ClusterQueue can take now: its own quota, and what its cohorts lend.

use crate::objects::{ClusterQueue, Cohort, FlavorAmounts, ResourceAmounts, ResourceGroup};

/// Kueue refuses cohorts that are their own ancestors. This only keeps such a loop from hanging us.
const DEEPEST: usize = 16;

/// One resource of one flavor, across all queues. Amounts are in thousandths.
pub struct Quota<'a> {
    pub queues: &'a [ClusterQueue],
    pub cohorts: &'a [Cohort],
    pub flavor: &'a str,
    pub resource: &'a str,
}

/// A queue or a cohort, as its parent sees it.
struct Member<'a> {
    /// Negative while it borrows.
    unused: i128,
    limits: Option<&'a ResourceAmounts>,
    parent: Option<&'a str>,
}

impl Member<'_> {
    fn lendable(&self) -> i128 {
        self.limits.and_then(|limits| limits.lending_limit).map_or(self.unused, |limit| self.unused.min(limit.millis))
    }
}

impl<'a> Quota<'a> {
    /// The queue's own quota less what it has reserved, whoever may have borrowed the rest.
    pub fn unused(&self, queue: &'a ClusterQueue) -> i128 {
        self.of_queue(queue).unused
    }

    /// What it can take with nobody evicted.
    pub fn available(&self, queue: &'a ClusterQueue) -> i128 {
        self.available_to(&self.of_queue(queue), DEEPEST).max(0)
    }

    fn available_to(&self, member: &Member, depth: usize) -> i128 {
        let Some(parent) = member.parent.filter(|_| depth > 0) else { return member.unused };
        let kept = member.unused - member.lendable();
        let with_loans = kept + self.available_to(&self.of_cohort(parent, &mut Vec::new()), depth - 1);
        let limit = member.limits.and_then(|limits| limits.borrowing_limit);
        limit.map_or(with_loans, |limit| with_loans.min(member.unused + limit.millis))
    }

    fn of_queue(&self, queue: &'a ClusterQueue) -> Member<'a> {
        let limits = self.in_groups(&queue.spec.resource_groups);
        let reserved = self.find(&queue.status.flavors_reservation).map_or(0, |amounts| amounts.total.millis);
        Member { unused: nominal(limits) - reserved, limits, parent: queue.cohort() }
    }

    /// A cohort needs no object: naming it is enough.
    fn of_cohort(&self, name: &str, counted: &mut Vec<&'a str>) -> Member<'a> {
        let object = self.cohorts.iter().find(|cohort| cohort.metadata.name == name);
        let limits = object.and_then(|cohort| self.in_groups(&cohort.spec.resource_groups));
        let queues = self.queues.iter().filter(|queue| queue.cohort() == Some(name) && queue.is_active());
        let mut unused = nominal(limits) + queues.map(|queue| self.of_queue(queue).lendable()).sum::<i128>();
        for child in self.cohorts.iter().filter(|cohort| cohort.parent() == Some(name)) {
            if !counted.contains(&child.metadata.name.as_str()) {
                counted.push(&child.metadata.name);
                unused += self.of_cohort(&child.metadata.name, counted).lendable();
            }
        }
        Member { unused, limits, parent: object.and_then(Cohort::parent) }
    }

    fn in_groups(&self, groups: &'a [ResourceGroup]) -> Option<&'a ResourceAmounts> {
        groups.iter().find_map(|group| self.find(&group.flavors))
    }

    fn find(&self, flavors: &'a [FlavorAmounts]) -> Option<&'a ResourceAmounts> {
        let flavor = flavors.iter().find(|flavor| flavor.name == self.flavor)?;
        flavor.resources.iter().find(|amounts| amounts.name == self.resource)
    }
}

fn nominal(limits: Option<&ResourceAmounts>) -> i128 {
    limits.map_or(0, |limits| limits.nominal_quota.millis)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::from_json;

    fn groups(mut cpu: Value) -> Value {
        cpu["name"] = "cpu".into();
        json!([{"flavors": [{"name": "m5", "resources": [cpu]}]}])
    }

    fn queue(cohort: Option<&str>, cpu: Value) -> ClusterQueue {
        let groups = groups(cpu);
        from_json(json!({
            "spec": {"cohort": cohort, "resourceGroups": groups},
            "status": {"flavorsReservation": groups[0]["flavors"]},
        }))
    }

    fn cohort(name: &str, parent: Option<&str>, cpu: Value) -> Cohort {
        from_json(json!({"metadata": {"name": name}, "spec": {"parentName": parent, "resourceGroups": groups(cpu)}}))
    }

    /// Of the first queue.
    fn available_cpus(queues: &[ClusterQueue], cohorts: &[Cohort]) -> i128 {
        Quota { queues, cohorts, flavor: "m5", resource: "cpu" }.available(&queues[0]) / 1_000
    }

    #[test]
    fn a_full_queue_borrows_what_its_cohort_lends_up_to_its_own_limit() {
        let with = |ours, theirs| available_cpus(&[queue(Some("c"), ours), queue(Some("c"), theirs)], &[]);
        let (full, idle) = (json!({"nominalQuota": 8, "total": 8}), json!({"nominalQuota": 100}));
        assert_eq!(with(full.clone(), idle.clone()), 100);
        assert_eq!(with(full.clone(), json!({"nominalQuota": 100, "lendingLimit": 5})), 5);
        assert_eq!(with(json!({"nominalQuota": 8, "total": 9, "borrowingLimit": 3}), idle.clone()), 2);
        assert_eq!(available_cpus(&[queue(None, full), queue(Some("c"), idle)], &[]), 0);
    }

    #[test]
    fn quota_that_is_lent_is_gone_and_quota_that_is_kept_is_not() {
        let with = |ours| available_cpus(&[queue(Some("c"), ours), queue(Some("c"), json!({"total": 5}))], &[]);
        assert_eq!(with(json!({"nominalQuota": 5})), 0);
        assert_eq!(with(json!({"nominalQuota": 8, "lendingLimit": 5})), 3);
    }

    #[test]
    fn a_stopped_queue_lends_nothing() {
        let mut queues = [queue(Some("c"), json!({})), queue(Some("c"), json!({"nominalQuota": 8}))];
        queues[1].spec.stop_policy = Some("Hold".into());
        assert_eq!(available_cpus(&queues, &[]), 0);
    }

    #[test]
    fn a_cohort_lends_its_own_quota_and_that_of_its_relatives() {
        let queues =
            [queue(Some("research"), json!({"total": 1})), queue(Some("product"), json!({"nominalQuota": 20}))];
        let tree = |research| {
            let product = cohort("product", Some("all"), json!({}));
            [cohort("all", None, json!({"nominalQuota": 10})), cohort("research", Some("all"), research), product]
        };
        assert_eq!(available_cpus(&queues, &tree(json!({"nominalQuota": 4}))), 33);
        assert_eq!(available_cpus(&queues, &tree(json!({"nominalQuota": 4, "borrowingLimit": 2}))), 5);
    }

    #[test]
    fn cohorts_in_a_loop_do_not_hang_us() {
        let cohorts = [cohort("a", Some("b"), json!({})), cohort("b", Some("a"), json!({}))];
        assert_eq!(available_cpus(&[queue(Some("a"), json!({}))], &cohorts), 0);
    }
}
