//! What Kueue does with one waiting pod. It reads objects and changes nothing, so it needs no cluster.

mod flavors;
mod preemption;
pub mod priority;
pub mod quota;
pub mod snapshot;
#[cfg(test)]
mod tests;
pub mod topology;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::kubernetes::object::Object;
use crate::kubernetes::quantity::{self, Amounts};
use flavors::Assignment;
pub use preemption::{Ground, Victim};
use quota::{Charge, Quotas};
use snapshot::Snapshot;
use topology::Topology;

/// The pod that waits.
pub struct Applicant<'a> {
    pub namespace: &'a str,
    pub local_queue: &'a str,
    pub priority: i64,
    /// `None` is newer than all.
    pub created: Option<&'a str>,
    /// Only its `spec` is read.
    pub pod: &'a Value,
}

pub enum Decision<'a> {
    Admit(Admission<'a>),
    /// Its queue is missing or inactive.
    Inadmissible(String),
    Wait {
        why: String,
        queue: &'a Value,
        victims: Vec<Victim<'a>>,
    },
}

pub struct Admission<'a> {
    pub queue: &'a Value,
    pub charges: Vec<Charge>,
    /// Under topology-aware scheduling.
    pub node: Option<&'a str>,
}

/// One pod's request to one ClusterQueue.
struct Case<'a, 'b> {
    snapshot: &'b Snapshot<'a>,
    applicant: &'b Applicant<'a>,
    queue: &'a Value,
    quotas: Quotas<'a>,
}

pub fn decide<'a>(snapshot: &Snapshot<'a>, applicant: &Applicant<'a>) -> Decision<'a> {
    let queue = match snapshot.queue_behind(applicant.namespace, applicant.local_queue) {
        Ok(queue) => queue,
        Err(why) => return Decision::Inadmissible(why),
    };
    let case = Case { snapshot, applicant, queue, quotas: Quotas::of(snapshot) };
    let asked = case.requests();
    // A pod that gets nowhere with the flavors chosen is tried again at once, from the flavors after them.
    let mut first_flavors = vec![0; queue.items("/spec/resourceGroups").len()];
    let mut tried = BTreeSet::new();
    loop {
        let assignment = flavors::assign(&case, &asked, &first_flavors);
        tried.insert(std::mem::replace(&mut first_flavors, assignment.next_flavors.clone()));
        let decision = case.settle(assignment);
        let is_stuck = matches!(&decision, Decision::Wait { victims, .. } if victims.is_empty());
        if !is_stuck || tried.contains(&first_flavors) {
            return decision;
        }
    }
}

impl<'a> Case<'a, '_> {
    /// The pod itself is charged only where the queue has a quota of pods.
    fn requests(&self) -> Amounts {
        let mut asked = quantity::requests(&self.applicant.pod["spec"]);
        if quota::is_covered(self.queue, "pods") {
            asked.insert("pods".into(), quantity::ONE);
        }
        asked
    }

    fn settle(&self, assignment: Assignment) -> Decision<'a> {
        let Assignment { charges, mut short, mut reasons, .. } = assignment;
        if charges.is_empty() && !reasons.is_empty() {
            return self.wait(reasons, Vec::new());
        }
        let topology = match Topology::for_charges(self, &charges) {
            Ok(topology) => topology,
            Err(why) => {
                let why = format!("failed to assign flavors to pod set main: {why}");
                return Decision::Wait { why, queue: self.queue, victims: Vec::new() };
            }
        };
        if short.is_empty() {
            match topology.as_ref().map(|topology| topology.place(&self.quotas.holders)).transpose() {
                Ok(node) => return Decision::Admit(Admission { queue: self.queue, charges, node }),
                Err(why) => reasons.push(why),
            }
        }
        // Anyone on the flavor may be in the way on a node, whichever resource the quota lacks.
        if topology.is_some() {
            short.clone_from(&charges);
        }
        // Kueue weighs its quota of pods when it picks a flavor, and not when it picks the victims.
        let needed: Vec<_> =
            charges.into_iter().filter(|charge| charge.amount > 0 && charge.resource != "pods").collect();
        self.wait(reasons, preemption::victims(self, &needed, &short, topology.as_ref()))
    }

    fn wait(&self, mut reasons: Vec<String>, victims: Vec<Victim<'a>>) -> Decision<'a> {
        reasons.sort();
        let mut why = format!("couldn't assign flavors to pod set main: {}", reasons.join(", "));
        if !victims.is_empty() {
            why += &format!(". Pending the preemption of {} workload(s)", victims.len());
        }
        Decision::Wait { why, queue: self.queue, victims }
    }
}
