//! Which queue a probe takes, what its own is like, and what the team's says meanwhile.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::answers::{no, node};
use crate::gates::GateAnswer;
use crate::gates::eviction::SharedNodes;
use crate::gates::queue::{QueueRoute, Queueing};
use crate::objects::{ClusterQueue, Labels, LocalQueue, Quantity, Workload};
use crate::pool::queues::Queues;
use crate::pool::space_pod::SpacePod;
use crate::seen::Seen;
use crate::startup::Code;
use crate::testing::{from_json, seeded};

struct Team {
    pod: SpacePod,
    local_queue: Seen<Option<LocalQueue>>,
    queues: Queues,
}

/// Each flavor is its name, its CPUs and how many of them are reserved.
fn queue(name: &str, flavors: &[(&str, u32, u32)], mut spec: Value) -> ClusterQueue {
    let amounts = |(name, cpus, used): &(&str, u32, u32)| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": cpus, "total": used}]});
    let flavors = Vec::from_iter(flavors.iter().map(amounts));
    spec["resourceGroups"] = json!([{"coveredResources": ["cpu"], "flavors": flavors}]);
    spec.as_object_mut().unwrap().entry("namespaceSelector").or_insert(json!({}));
    from_json(json!({"metadata": {"name": name}, "spec": spec, "status": {"flavorsReservation": flavors}}))
}

fn preempting() -> Value {
    json!({"cohortName": "all", "preemption": {"withinClusterQueue": "LowerPriority"}})
}

/// Its Space asks for 2 CPUs, and its ClusterQueue is the first.
fn team(all: Vec<ClusterQueue>) -> Team {
    let mut pod = SpacePod::new(from_json(json!({"resources": {"requests": {"cpu": 2}}})), Labels::new());
    pod.queue = Some("local".into());
    let flavor = |name| from_json(json!({"metadata": {"name": name}, "spec": {"nodeLabels": {"type": name}}}));
    let local = json!({"metadata": {"name": "local"}, "spec": {"clusterQueue": all[0].metadata.name}});
    let queues = Queues {
        has_kueue: true,
        cluster_queues: Ok(all),
        cohorts: Ok(Vec::new()),
        flavors: Ok(["gpu", "cpu"].map(flavor).into()),
        topologies: Ok(Vec::new()),
        priority_classes: Ok(Vec::new()),
    };
    Team { pod, local_queue: Ok(from_json(local)), queues }
}

impl Team {
    fn queueing(&self) -> Queueing<'_> {
        Queueing { namespace: "team", pod: &self.pod, local_queue: &self.local_queue, queues: &self.queues }
    }

    /// `Err` with the gate that could not tell.
    fn wait(&self) -> Result<Option<Code>, Code> {
        match self.queueing().user_would_wait(&no()) {
            GateAnswer::Clear => Ok(None),
            GateAnswer::Held(cause) => Ok(Some(cause.code)),
            GateAnswer::Unchecked(gate, _) => Err(gate),
        }
    }

    fn own_queue(&self, spaces: usize) -> ClusterQueue {
        from_json(json!({"spec": self.queueing().own_queue_spec(spaces).unwrap()}))
    }
}

fn cpus_of(queue: &ClusterQueue) -> Vec<(&str, Quantity)> {
    let flavors = queue.spec.resource_groups[0].flavors.iter();
    flavors.map(|flavor| (flavor.name.as_str(), flavor.resources[0].nominal_quota)).collect()
}

#[test]
fn the_teams_queue_is_used_only_where_nobody_can_be_preempted() {
    let route = |ours, theirs| team(vec![queue("a", &[], ours), queue("b", &[], theirs)]).queueing().route().unwrap();
    let reclaims = json!({"cohortName": "another", "preemption": {"reclaimWithinCohort": "Any"}});
    assert_eq!(route(preempting(), json!({})), QueueRoute::OwnQueue);
    assert_eq!(route(json!({"cohortName": "all"}), reclaims.clone()), QueueRoute::OwnQueue);
    assert_eq!(route(json!({}), reclaims), QueueRoute::TeamQueue);
    let alone = json!({"preemption": {"withinClusterQueue": "LowerPriority"}});
    assert_eq!(route(json!({"cohortName": "all"}), alone), QueueRoute::TeamQueue);

    let mut blind = team(vec![queue("a", &[], json!({}))]);
    blind.queues.cluster_queues = no();
    assert!(blind.queueing().route().is_err());
    blind.pod.queue = None;
    assert_eq!(blind.queueing().route(), Ok(QueueRoute::NoQueue));
}

#[test]
fn a_users_wait_in_the_teams_queue_has_its_cause() {
    let with = |spec: Value| team(vec![queue("a", &[("cpu", 8, 0)], spec)]);
    assert_eq!(with(preempting()).wait(), Ok(None));
    assert_eq!(with(json!({"stopPolicy": "Hold"})).wait(), Ok(Some(Code::QueueStopped)));
    assert_eq!(with(json!({"namespaceSelector": null})).wait(), Ok(Some(Code::QueueRefused)));
    let selecting = |labels| with(json!({"namespaceSelector": {"matchLabels": labels}})).wait();
    assert_eq!(selecting(json!({"kubernetes.io/metadata.name": "other"})), Ok(Some(Code::QueueRefused)));
    assert_eq!(selecting(json!({"team": "a"})), Err(Code::QueueRefused));
    assert_eq!(Team { local_queue: Ok(None), ..with(json!({})) }.wait(), Ok(Some(Code::LocalQueueMissing)));
}

#[test]
fn a_team_is_full_only_if_it_can_neither_borrow_nor_reclaim() {
    let with = |ours, spec, theirs| team(vec![queue("a", &[ours], spec), queue("b", &[theirs], preempting())]);
    assert_eq!(with(("cpu", 8, 7), preempting(), ("cpu", 0, 0)).wait(), Ok(Some(Code::QueueFull)));
    assert_eq!(with(("cpu", 8, 8), preempting(), ("cpu", 100, 0)).wait(), Ok(None));
    let lent = |policy| {
        let spec = json!({"cohortName": "all", "preemption": {"reclaimWithinCohort": policy}});
        with(("cpu", 8, 0), spec, ("cpu", 0, 8)).wait()
    };
    assert_eq!(
        ["Never", "LowerPriority", "Any"].map(lent),
        [Ok(Some(Code::QueueFull)), Err(Code::QueueFull), Ok(None)]
    );

    let mut blind = with(("cpu", 8, 8), preempting(), ("cpu", 0, 0));
    blind.queues.cohorts = no();
    assert_eq!(blind.wait(), Err(Code::QueueFull));
}

#[test]
fn spaces_take_the_first_flavor_that_has_room_and_suits_them() {
    let mut team = team(vec![queue("a", &[("gpu", 8, 2), ("cpu", 100, 0)], preempting())]);
    let landing = |team: &Team, spaces| {
        let pods = team.queueing().team().unwrap().by_flavor(spaces).into_iter();
        Vec::from_iter(pods.map(|(pod, spaces)| format!("{spaces} {}", pod.flavor.node_labels["type"])))
    };
    assert_eq!(landing(&team, 1), ["1 gpu"]);
    assert_eq!(landing(&team, 10), ["3 gpu", "7 cpu"]);
    team.pod.space.node_selector.insert("type".into(), "cpu".into());
    assert_eq!(landing(&team, 10), ["10 cpu"]);
}

#[test]
fn under_a_topology_only_a_workload_that_waits_for_our_nodes_holds_a_probe() {
    let mut team = team(vec![queue("a", &[("cpu", 8, 0)], json!({})), queue("b", &[("cpu", 8, 0)], preempting())]);
    let node = node(json!({"type": "cpu"}));
    let nodes = [&node];
    assert!(SharedNodes::find(&team.pod, Ok(&nodes), &team.queues).unwrap().is_none());
    team.queues.flavors.as_mut().unwrap()[1].spec.topology_name = Some("zones".into());
    let shared = SharedNodes::find(&team.pod, Ok(&nodes), &team.queues).unwrap().unwrap();
    let holds = |selector: Value, status: Value| {
        let spec = json!({"podSets": [{"template": {"spec": {"nodeSelector": selector}}}]});
        shared.hold_probe_for(&from_json::<Workload>(json!({"spec": spec, "status": status}))).is_some()
    };
    assert!(holds(json!({}), json!({})));
    assert!(!holds(json!({"type": "gpu"}), json!({})));
    assert!(!holds(json!({}), json!({"admission": {}})));
    assert!(!holds(json!({}), json!({"conditions": [{"type": "Finished", "status": "True"}]})));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn our_queue_evicts_nobody_and_admits_what_the_teams_would(
        (gpu, cpu, lent) in ((0..12u32, 0..12u32), (0..12u32, 0..12u32), 0..12u32),
        spaces in 1..8usize,
    ) {
        let ours = queue("a", &[("gpu", gpu.0, gpu.1), ("cpu", cpu.0, cpu.1)], preempting());
        let team = team(vec![ours, queue("b", &[("cpu", lent, 0)], preempting())]);
        let room = [gpu.0.saturating_sub(gpu.1), (cpu.0 + lent).saturating_sub(cpu.1)].map(|cpus| cpus as usize / 2);
        prop_assert_eq!(team.wait(), Ok((room == [0, 0]).then_some(Code::QueueFull)));
        prop_assume!(room != [0, 0]);

        let own = team.own_queue(spaces);
        prop_assert!(!own.can_evict() && own.cohort().is_none());
        let quota = cpus_of(&own);
        prop_assert_eq!([quota[0].0, quota[1].0], ["gpu", "cpu"]);
        for ((_, cpus), room) in quota.into_iter().zip(room) {
            let admits = (cpus.millis / 2_000) as usize;
            prop_assert!((room.min(spaces)..=room).contains(&admits), "{admits} of {room}");
        }
    }
}
