//! The pod that a Space will really get. The gates, `doctor` and `drill` all reason about this one description.

use super::placement::Placement;
use crate::objects::{
    Container, FlavorSpec, Labels, MAIN_CONTAINER, PRIORITY_LABEL, Pod, PodSpec, PriorityClass, Quantity,
    ResourceFlavor, Resources, WorkspaceAccessStrategy, WorkspaceSpec,
};
use crate::seen::Unread;
use crate::text::listed;

#[derive(Clone, Debug, Default)]
pub struct SpacePod {
    /// The Workspace's spec, with the defaults that the server fills in.
    pub space: WorkspaceSpec,
    pub labels: Labels,
    /// The LocalQueue that Kueue will put it in.
    pub queue: Option<String>,
    /// For each resource group of that queue, the flavors that Kueue would choose from, best first.
    flavor_choices: Vec<Vec<ResourceFlavor>>,
    /// The names of those that it would choose, and what they add to the pod.
    pub flavor_names: Vec<String>,
    pub flavor: FlavorSpec,
    /// What the access strategy and admission webhooks add to the Workspace's own containers.
    added: PodSpec,
    /// What the namespace's LimitRanges give a container that asks for nothing.
    pub default_requests: Resources,
    /// Whether its access strategy gives links for a browser. `None` if that could not be read.
    pub has_web_ui: Option<bool>,
    /// Why a part of its size is unknown.
    pub unseen: Option<Unread>,
}

impl SpacePod {
    pub fn new(space: WorkspaceSpec, labels: Labels) -> Self {
        Self { space, labels, ..Self::default() }
    }

    pub fn add_strategy(&mut self, strategy: WorkspaceAccessStrategy) {
        let changes = strategy.spec.deployment_modifications.pod_modifications;
        self.added.containers.extend(changes.additional_containers);
        self.added.init_containers.extend(changes.init_containers);
        self.has_web_ui = Some(!strategy.spec.sign_in_url.is_empty());
    }

    /// Takes from a real pod of the same template what no object foretells, such as an injected container.
    ///
    /// Its main container and its placement may be its owner's choice, so they are left out.
    pub fn learn_from(&mut self, real: &Pod) {
        let known: Vec<String> = self.spec().all_containers().map(|container| container.name.clone()).collect();
        let is_new = |container: &&Container| !known.contains(&container.name);
        self.added.containers.extend(real.spec.containers.iter().filter(is_new).cloned());
        self.added.init_containers.extend(real.spec.init_containers.iter().filter(is_new).cloned());
        self.added.overhead.clone_from(&real.spec.overhead);
        self.added.priority = real.spec.priority;
    }

    pub fn set_flavor_choices(&mut self, choices: Vec<Vec<ResourceFlavor>>) {
        self.flavor_choices = choices;
        self.choose_flavors();
    }

    /// Changes where the Space may go, which may get it another flavor.
    pub fn steer(&mut self, change: impl FnOnce(&mut WorkspaceSpec)) {
        change(&mut self.space);
        self.choose_flavors();
    }

    fn choose_flavors(&mut self) {
        (self.flavor_names, self.flavor) = Default::default();
        for choices in &self.flavor_choices {
            let fitting =
                Vec::from_iter(choices.iter().filter(|flavor| Placement::from(&self.space).could_take(flavor)));
            match fitting.as_slice() {
                [] => {}
                // With a topology Kueue goes on to the next flavor if one has no node with room, so it may be any.
                [first, _, ..] if first.spec.topology_name.is_some() => {
                    self.flavor.tolerations.extend(fitting.iter().flat_map(|flavor| flavor.spec.tolerations.clone()));
                }
                [first, ..] => {
                    self.flavor_names.push(first.metadata.name.clone());
                    self.flavor.node_labels.extend(first.spec.node_labels.clone());
                    self.flavor.tolerations.extend(first.spec.tolerations.clone());
                }
            }
        }
    }

    pub fn placement(&self) -> Placement<'_> {
        Placement::from(&self.space).in_flavor(&self.flavor)
    }

    /// The Workspace's spec with what the flavor adds, for those who have no more of it than that.
    pub fn flavored_space(&self) -> WorkspaceSpec {
        let mut space = self.space.clone();
        space.node_selector.extend(self.flavor.node_labels.clone());
        space.tolerations.extend(self.flavor.tolerations.clone());
        space
    }

    /// Its containers, as the operator and the API server will make them.
    pub fn spec(&self) -> PodSpec {
        let mut main = Container {
            name: MAIN_CONTAINER.into(),
            image: self.space.image.clone().unwrap_or_default(),
            resources: self.space.resources.clone(),
            ..Container::default()
        };
        if main.resources.requests.is_empty() {
            // The operator's own defaults: jupyter-k8s, internal/controller/deployment_builder.go.
            main.resources.requests = cpu_and_memory(100, 128);
        }
        let mut spec = self.added.clone();
        spec.containers.insert(0, main);
        spec.init_containers.splice(0..0, self.space.init_containers.iter().cloned());
        for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
            let mut requests = self.default_requests.clone();
            requests.0.extend(container.resources.effective().0);
            container.resources.requests = requests;
        }
        spec
    }

    /// What it is known to take of a node, with its pod slot.
    pub fn requests(&self) -> Resources {
        self.spec().requests()
    }

    /// What a gate reckons with.
    pub fn worst_requests(&self) -> Resources {
        let is_blind = self.unseen.is_some() && self.added.containers.is_empty();
        if is_blind { self.ample_requests() } else { self.requests() }
    }

    /// With containers that nothing shows, taken to be large: 1 CPU and 2Gi, where HyperPod's own add 350m and 1Gi.
    pub fn ample_requests(&self) -> Resources {
        self.requests().plus(&cpu_and_memory(1_000, 2_048))
    }

    /// Each image once, the IDE's first.
    pub fn images(&self) -> Vec<String> {
        let mut images: Vec<String> = Vec::new();
        for container in self.spec().all_containers() {
            if !container.image.is_empty() && !images.contains(&container.image) {
                images.push(container.image.clone());
            }
        }
        images
    }

    /// The WorkloadPriorityClass that it names.
    pub fn priority_class(&self) -> Option<&str> {
        self.labels.get(PRIORITY_LABEL).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// Its priority with the scheduler. A Workspace names no PriorityClass, but a webhook may give its pod one.
    pub fn scheduler_priority(&self, classes: &[PriorityClass]) -> i64 {
        PriorityClass::default_value(classes).max(self.added.priority.unwrap_or(i64::MIN))
    }

    /// How the pod that really came differs from this description, a clause each.
    pub fn differences(&self, real: &Pod) -> Vec<String> {
        let (expected, mut differences) = (self.spec(), Vec::new());
        let is_expected = |name: &String| expected.all_containers().any(|container| container.name == *name);
        let names = real.spec.all_containers().map(|container| &container.name);
        let surprises: Vec<&String> = names.filter(|name| !is_expected(name)).collect();
        if !surprises.is_empty() {
            differences.push(format!("it also has the container {}", listed(surprises)));
        }
        if real.spec.requests().asked() != expected.requests().asked() {
            differences.push(format!("it asks for {}, not {}", real.spec.requests(), expected.requests()));
        }
        let labels = [
            ("queue", crate::objects::QUEUE_LABEL, self.queue.as_deref()),
            ("priority class", PRIORITY_LABEL, self.priority_class()),
        ];
        for (what, key, expected) in labels {
            let found = real.metadata.label(key);
            if found != expected {
                let [found, expected] = [found, expected].map(|name| name.unwrap_or("none"));
                differences.push(format!("its {what} is {found}, not {expected}"));
            }
        }
        let is_kept = |(key, value): (&String, &String)| real.spec.node_selector.get(key) == Some(value);
        if !self.space.node_selector.iter().all(is_kept) || real.spec.affinity != self.space.affinity {
            differences.push("its node selector or affinity was changed".into());
        }
        differences
    }
}

fn cpu_and_memory(millicores: i128, mebibytes: i64) -> Resources {
    let amounts = [("cpu", Quantity { millis: millicores }), ("memory", Quantity::whole(mebibytes << 20))];
    Resources(amounts.map(|(name, amount)| (name.to_owned(), amount)).into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::from_json;

    fn container(name: &str, cpu: &str) -> Value {
        json!({"name": name, "image": name, "resources": {"requests": {"cpu": cpu}}})
    }

    fn with_sidecar() -> SpacePod {
        let space = json!({"image": "jupyter", "resources": {"requests": {"cpu": "2"}}});
        let changes = json!({"podModifications": {"additionalContainers": [container("ssm", "100m")]}});
        let mut pod = SpacePod::new(from_json(space), Labels::new());
        pod.add_strategy(from_json(json!({"spec": {"deploymentModifications": changes}})));
        pod
    }

    fn real(containers: Value) -> Pod {
        from_json(json!({"spec": {"containers": containers}}))
    }

    fn cpu(requests: Resources) -> String {
        requests.get("cpu").to_string()
    }

    #[test]
    fn a_sidecar_adds_and_a_larger_init_container_replaces() {
        let mut pod = with_sidecar();
        assert_eq!(cpu(pod.requests()), "2100m");
        pod.space.init_containers = from_json(json!([container("clone", "6")]));
        assert_eq!(cpu(pod.requests()), "6");
        assert_eq!(pod.images(), ["jupyter", "ssm", "clone"]);
    }

    #[test]
    fn what_asks_for_nothing_gets_the_operators_or_the_namespaces_default() {
        let mut pod = SpacePod::default();
        assert_eq!(pod.requests(), from_json(json!({"cpu": "100m", "memory": "128Mi", "pods": 1})));
        pod.default_requests = from_json(json!({"cpu": 1}));
        pod.learn_from(&real(json!([{"name": "proxy"}])));
        assert_eq!(cpu(pod.requests()), "1100m");
    }

    #[test]
    fn a_real_pod_adds_what_was_injected_but_not_its_owners_size() {
        let mut pod = with_sidecar();
        let theirs = real(json!([container("workspace", "16"), container("ssm", "100m"), container("ray", "250m")]));
        pod.learn_from(&theirs);
        assert_eq!(cpu(pod.requests()), "2350m");
    }

    #[test]
    fn containers_that_nothing_shows_are_taken_to_be_large() {
        let mut pod = SpacePod::new(with_sidecar().space, Labels::new());
        pod.unseen = Some(Unread("may not get the strategy".into()));
        assert_eq!([pod.requests(), pod.worst_requests()].map(cpu), ["2", "3"]);
        pod.learn_from(&real(json!([container("ssm", "100m")])));
        assert_eq!(cpu(pod.worst_requests()), "2100m");
    }

    #[test]
    fn only_a_pod_that_differs_is_remarked_on() {
        let (pod, main, ssm) = (with_sidecar(), container("workspace", "2"), container("ssm", "100m"));
        assert_eq!(pod.differences(&real(json!([main, ssm]))), [""; 0]);
        assert_eq!(
            pod.differences(&real(json!([main, ssm, container("ray", "250m")]))),
            ["it also has the container ray", "it asks for cpu 2350m, not cpu 2100m"]
        );
    }
}
