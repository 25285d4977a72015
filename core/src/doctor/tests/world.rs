//! A healthy cluster, laid out as AWS's guide does, with handles on the parts that stories break.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde_json::{Value, json};

use crate::config::{Config, Schedule};
use crate::objects::{
    CAPACITY_TYPE, ClusterQueue, Deployment, INSTANCE_TYPE, NODE_POOL, Node, NodePool, Pod, PodSpec, PriorityClass,
    WORKSPACE_NAME, WorkspaceSpec, ZONE,
};
use crate::pool::autoscaler::{Autoscaler, Scaler};
use crate::pool::queues::Queues;
use crate::pool::space_pod::SpacePod;
use crate::startup::{Limits, Steering};
use crate::survey::{ProbedSpace, Served, Survey, Template};
use crate::testing::from_json;

const CONFIG: &str = r#"
[space]
template = "jupyter-cpu"
priority_class = "interactive"

[[probe]]
path = "coexist"
schedule = "*/10 * * * *"
"#;

pub fn healthy() -> Survey {
    let config = config(CONFIG);
    let mut survey = Survey {
        // A Friday.
        now: "2026-12-25T07:00:00Z".parse().unwrap(),
        subjects: config.probes.iter().cloned().map(subject).collect(),
        config,
        coverage: None,
        user: Some("ada".into()),
        access: Ok(Vec::new()),
        served: Served { workspaces: Ok(true), kueue: Ok(true), karpenter: Ok(true) },
        cloudwatch: None,
        leftovers: Ok(Vec::new()),
        leftover_queue: None,
        leftover_volumes: Ok(Vec::new()),
        ledger: Ok(Default::default()),
        storage_classes: Ok(from_json(json!([{"metadata": {"name": "ebs"}, "reclaimPolicy": "Delete"}]))),
        kueue: Queues {
            has_kueue: true,
            cohorts: Ok(Vec::new()),
            topologies: Ok(Vec::new()),
            cluster_queues: Ok(vec![cluster_queue("team", 240, 0)]),
            flavors: Ok(from_json(json!([{"metadata": {"name": "any"}}]))),
            priority_classes: Ok(from_json(json!([{"metadata": {"name": "interactive"}, "value": 60}]))),
        },
        unbound_pods: Vec::new(),
        scaler_access: [("warm/cpa".into(), Ok(true))].into(),
        nodes: Ok(Vec::new()),
        loads: Ok(BTreeMap::new()),
        node_pools: Ok(vec![node_pool("spaces"), cold_pool()]),
        priority_classes: Ok(from_json(json!([
            {"metadata": {"name": "overprovisioning-placeholder"}, "value": -1000, "preemptionPolicy": "Never"}
        ]))),
        deployments: Ok(vec![deployment("cpu", "spaces", json!({"cpu": "2", "memory": "8Gi"}))]),
        placeholders: Ok(Vec::new()),
        namespaces: Ok(from_json(json!([{"metadata": {"name": "warm"}}]))),
        scalers: Ok(vec![scaler()]),
        applied_plans: BTreeMap::new(),
        install: Ok(Default::default()),
        spaces: Ok(Vec::new()),
        volume_zones: Ok(BTreeMap::new()),
    };
    survey.formula(json!({"coresPerReplica": 48, "min": 2, "max": 10}));
    for (name, zone) in [("a", "us-west-2a"), ("b", "us-west-2b")] {
        survey.add_warm(node(name, zone, "spaces"), 0);
    }
    survey
}

pub fn config(text: &str) -> Config {
    Config::of_text(text).unwrap()
}

pub fn subject(probe: crate::config::Probe) -> ProbedSpace {
    let space = json!({
        "templateRef": {"name": "jupyter-cpu", "namespace": "shared"},
        "image": "jupyter:cpu",
        "resources": {"requests": {"cpu": "2000m", "memory": "8192Mi"}},
        "nodeSelector": {"workload": "spaces"},
        "storage": {"storageClassName": "ebs"},
        "readinessProbe": {},
        "idleShutdown": {"enabled": true},
    });
    let labels = [(crate::objects::PRIORITY_LABEL.into(), "interactive".into())];
    let mut pod = Box::new(SpacePod::new(from_json(space), labels.into()));
    pod.queue = Some("team-localqueue".into());
    ProbedSpace {
        probe,
        namespace: "team".into(),
        namespace_labels: Ok([("team".into(), "a".into())].into()),
        template: Ok(Template::Found { pod, other_images: Ok(Vec::new()), is_managed: false }),
        local_queue: Ok(from_json(
            json!({"metadata": {"name": "team-localqueue", "namespace": "team"}, "spec": {"clusterQueue": "team"}}),
        )),
        refusal: Ok(None),
        queue_obstacle: Ok(None),
        open_obstacle: Ok(None),
    }
}

pub fn cluster_queue(name: &str, cpus: u32, reserved: u32) -> ClusterQueue {
    let resources = json!([
        {"name": "cpu", "nominalQuota": cpus, "total": reserved},
        {"name": "memory", "nominalQuota": "10Ti"},
        {"name": "nvidia.com/gpu", "nominalQuota": "1e3"},
    ]);
    let flavors = json!([{"name": "any", "resources": resources}]);
    from_json(json!({
        "metadata": {"name": name},
        "spec": {
            "cohortName": "shared",
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
            "resourceGroups": [{"coveredResources": ["cpu", "memory", "nvidia.com/gpu"], "flavors": flavors}],
        },
        "status": {"flavorsReservation": flavors},
    }))
}

pub fn node(name: &str, zone: &str, pool: &str) -> Node {
    let labels = json!({"workload": pool, NODE_POOL: pool, ZONE: zone, INSTANCE_TYPE: "ml.m5.12xlarge", CAPACITY_TYPE: "on-demand"});
    from_json(json!({
        "metadata": {"name": name, "labels": labels},
        "status": {
            "capacity": {"cpu": 48, "memory": "192Gi"},
            "allocatable": {"cpu": "47810m", "memory": "188520Mi", "pods": 234},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }))
}

pub fn node_pool(name: &str) -> NodePool {
    let requirements = json!([
        {"key": CAPACITY_TYPE, "operator": "In", "values": ["on-demand"]},
        {"key": INSTANCE_TYPE, "operator": "In", "values": ["ml.m5.12xlarge", "ml.m6i.12xlarge"]},
    ]);
    let budgets = json!([{"nodes": "10%"}, {"nodes": "0", "schedule": "0 8 * * mon-fri", "duration": "10h", "reasons": ["Drifted"]}]);
    from_json(json!({
        "metadata": {"name": name},
        "spec": {
            "limits": {"cpu": "480"},
            "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m", "budgets": budgets},
            "template": {"metadata": {"labels": {"workload": name}}, "spec": {"requirements": requirements}},
        },
        "status": {"resources": {"cpu": "96"}},
    }))
}

fn cold_pool() -> NodePool {
    let mut pool = node_pool("spaces");
    pool.metadata.name = "spaces-canary-cold".into();
    pool.spec.template.spec.taints = from_json(json!([{"key": "spaces-canary/cold", "effect": "NoSchedule"}]));
    pool.status = Default::default();
    pool
}

pub fn deployment(kind: &str, pool: &str, requests: Value) -> Deployment {
    let apart =
        json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "placeholder"}}}]);
    let pod = json!({
        "metadata": {"labels": {"app": "placeholder"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        "spec": {
            "priorityClassName": "overprovisioning-placeholder",
            "terminationGracePeriodSeconds": 0,
            "nodeSelector": {"workload": pool},
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
            "initContainers": [{"name": "pull", "image": format!("jupyter:{kind}")}],
            "containers": [{"name": "pause", "image": "pause", "resources": {"requests": requests}}],
        },
    });
    from_json(json!({"metadata": {"name": kind, "namespace": "warm"}, "spec": {"replicas": 2, "template": pod}}))
}

fn scaler() -> Scaler {
    let command = ["cpa", "--configmap=sizes", "--target=deployment/cpu", "--nodelabels=karpenter.sh/nodepool=spaces"];
    let deployment = json!({"metadata": {"name": "cpa", "namespace": "warm"}, "spec": {"template": {"spec": {"containers": [{"command": command}]}}}});
    Scaler { autoscaler: Autoscaler::read(&from_json(deployment)).unwrap(), settings: Ok(None) }
}

fn first<T, E: std::fmt::Debug>(items: &mut Result<Vec<T>, E>) -> &mut T {
    &mut items.as_mut().unwrap()[0]
}

impl Survey {
    pub fn space(&mut self) -> &mut WorkspaceSpec {
        &mut self.space_pod().space
    }

    pub fn scaler_access(&mut self) -> &mut crate::seen::Seen<bool> {
        self.scaler_access.values_mut().next().unwrap()
    }

    pub fn space_pod(&mut self) -> &mut SpacePod {
        match &mut self.subjects[0].template {
            Ok(Template::Found { pod, .. }) => pod,
            _ => unreachable!(),
        }
    }

    pub fn deployment(&mut self) -> &mut Deployment {
        first(&mut self.deployments)
    }

    pub fn pod_spec(&mut self) -> &mut PodSpec {
        &mut self.deployment().spec.template.spec
    }

    pub fn class(&mut self) -> &mut PriorityClass {
        first(&mut self.priority_classes)
    }

    pub fn pool(&mut self) -> &mut NodePool {
        first(&mut self.node_pools)
    }

    pub fn cold(&mut self) -> &mut NodePool {
        &mut self.node_pools.as_mut().unwrap()[1]
    }

    pub fn scaler(&mut self) -> &mut Scaler {
        first(&mut self.scalers)
    }

    pub fn each_node(&mut self, change: impl FnMut(&mut Node)) {
        self.nodes.iter_mut().flatten().for_each(change);
    }

    pub fn formula(&mut self, linear: Value) {
        self.scaler().settings = Ok(Some([("linear".into(), linear.to_string())].into()));
    }

    pub fn fix_the_size(&mut self) {
        self.formula(json!({"coresPerReplica": 48, "min": 2, "max": 2}));
    }

    pub fn probe(&mut self, path: Steering, schedule: &str) {
        let probe = &mut self.subjects[0].probe;
        (probe.name, probe.steering, probe.limits) = (path.to_string(), path, Limits::default_for(path.path()));
        probe.schedule = Some(Schedule::parse(schedule, TimeZone::UTC).unwrap());
    }

    /// Adds a node with a placeholder of the nth Deployment.
    pub fn add_warm(&mut self, node: Node, deployment: usize) {
        let deployment = &self.deployments.as_ref().unwrap()[deployment];
        let mut pod = deployment.spec.template.clone();
        pod.metadata.labels.insert("pod-template-hash".into(), "f00".into());
        (pod.metadata.namespace, pod.metadata.name) =
            ("warm".into(), format!("{}-f00-{}", deployment.metadata.name, node.metadata.name));
        (pod.spec.node_name, pod.spec.priority) = (Some(node.metadata.name.clone()), Some(-1000));
        pod.status.conditions = from_json(json!([{"type": "Ready", "status": "True"}]));
        self.add_pod(&pod);
        self.placeholders.as_mut().unwrap().push(pod);
        self.nodes.as_mut().unwrap().push(node);
    }

    pub fn add_space(&mut self, node: &str, cpus: u32) {
        self.add_labelled(node, WORKSPACE_NAME, cpus);
    }

    /// A user's stopped Space, with a volume in that zone and these fields over the usual ones.
    pub fn add_stopped(&mut self, name: &str, zone: &str, fields: Value) {
        let mut spec = json!({"desiredStatus": "Stopped", "nodeSelector": {"workload": "spaces"}, "storage": {}});
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let space = json!({"metadata": {"name": name, "namespace": "team"}, "spec": spec});
        self.spaces.as_mut().unwrap().push(from_json(space));
        self.volume_zones.as_mut().unwrap().insert(format!("team/{name}"), vec![zone.into()]);
    }

    pub fn add_labelled(&mut self, node: &str, label: &str, cpus: u32) {
        let spec = json!({"nodeName": node, "containers": [{"resources": {"requests": {"cpu": cpus}}}]});
        self.add_pod(&from_json(json!({"metadata": {"labels": {label: "1"}}, "spec": spec})));
    }

    fn add_pod(&mut self, pod: &Pod) {
        let load = self.loads.as_mut().unwrap().entry(pod.node().unwrap().into()).or_default();
        load.add(pod, &self.config.warm_pool.rule);
    }

    /// A second pool, of nodes with four GPUs, and a template that asks for one by its limit alone.
    pub fn add_gpus(&mut self, placeholder: Value) {
        self.deployments.as_mut().unwrap().push(deployment("gpu", "gpus", placeholder));
        self.node_pools.as_mut().unwrap().push(node_pool("gpus"));
        for name in ["g1", "g2"] {
            let mut node = node(name, "us-west-2a", "gpus");
            node.status.allocatable.0.insert("nvidia.com/gpu".into(), "4".parse().unwrap());
            self.add_warm(node, 1);
        }
        self.space().resources.limits = from_json(json!({"nvidia.com/gpu": 1}));
        self.space().node_selector.clear();
        self.space().image = Some("jupyter:gpu".into());
    }
}
