//! The scheduler's hard rules on which nodes a pod may use.

use k8s_openapi::api::core::v1::{Affinity, NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::objects::{FlavorSpec, HOSTNAME, Labels, Node, NodeClaim, Pod, PodSpec, ResourceFlavor, WorkspaceSpec};

#[derive(Clone, Copy)]
pub struct Placement<'a> {
    selector: &'a Labels,
    affinity: Option<&'a Affinity>,
    tolerations: &'a [Toleration],
    /// Kueue adds its labels to the pod's selector, and its tolerations to the pod's.
    flavor: Option<&'a FlavorSpec>,
}

impl<'a> From<&'a PodSpec> for Placement<'a> {
    fn from(spec: &'a PodSpec) -> Self {
        Self::new(&spec.node_selector, spec.affinity.as_deref(), &spec.tolerations)
    }
}

impl<'a> From<&'a WorkspaceSpec> for Placement<'a> {
    fn from(spec: &'a WorkspaceSpec) -> Self {
        Self::new(&spec.node_selector, spec.affinity.as_deref(), &spec.tolerations)
    }
}

impl<'a> Placement<'a> {
    fn new(selector: &'a Labels, affinity: Option<&'a Affinity>, tolerations: &'a [Toleration]) -> Self {
        Self { selector, affinity, tolerations, flavor: None }
    }

    /// Once Kueue has given the pod this flavor, in place of any other.
    pub fn in_flavor(self, flavor: &'a FlavorSpec) -> Self {
        Self { flavor: Some(flavor), ..self }
    }

    /// Before Kueue has given it one.
    pub fn without_flavor(self) -> Self {
        Self { flavor: None, ..self }
    }

    /// Whether labels and taints let the pod on this node. Says nothing of room or readiness.
    pub fn allows(&self, node: &Node) -> bool {
        self.tolerates(&node.spec.taints) && self.selects(node)
    }

    /// By labels alone.
    pub fn selects(&self, node: &Node) -> bool {
        let meta = &node.metadata;
        self.selected().all(|(key, value)| meta.label(key) == Some(value))
            && self.any_term(|term| {
                expressions(term).all(|rule| satisfies(rule, meta.label(&rule.key)))
                    && term.match_fields.iter().flatten().all(|rule| satisfies(rule, Some(&meta.name)))
            })
    }

    /// Whether the node that this claim asks for could take the pod.
    pub fn could_use(&self, claim: &NodeClaim) -> bool {
        let could_satisfy =
            |rule: &NodeSelectorRequirement| match (claim.metadata.label(&rule.key), claim.spec.allowed(&rule.key)) {
                // Karpenter launches nothing for a pod that names hosts.
                _ if rule.key == HOSTNAME => false,
                (Some(value), _) => satisfies(rule, Some(value)),
                (None, Some(values)) => values.iter().any(|value| satisfies(rule, Some(value))),
                (None, None) => is_set_at_launch(&rule.key) || satisfies(rule, None),
            };
        self.tolerates(&claim.spec.taints)
            && self.selector_rules().all(|rule| could_satisfy(&rule))
            && self.any_term(|term| {
                term.match_fields.iter().flatten().count() == 0 && expressions(term).all(could_satisfy)
            })
    }

    /// Whether Kueue could give the pod this flavor. Kueue looks only at the labels that the flavor sets.
    pub fn could_take(&self, flavor: &ResourceFlavor) -> bool {
        let agrees = |rule: &NodeSelectorRequirement| {
            flavor.spec.node_labels.get(&rule.key).is_none_or(|value| satisfies(rule, Some(value)))
        };
        self.in_flavor(&flavor.spec).tolerates(&flavor.spec.node_taints)
            && self.without_flavor().selector_rules().all(|rule| agrees(&rule))
            && self.any_term(|term| expressions(term).all(agrees))
    }

    /// Whether some node's labels could satisfy both. It needs no node to look at.
    pub fn could_meet(&self, other: &Placement) -> bool {
        let theirs = other.alternatives();
        self.alternatives().iter().any(|ours| theirs.iter().any(|theirs| can_hold(&[&ours[..], theirs].concat())))
    }

    /// The sets of rules of which a node must satisfy one.
    fn alternatives(&self) -> Vec<Vec<NodeSelectorRequirement>> {
        let with_selector = |term| self.selector_rules().chain(expressions(term).cloned()).collect();
        match self.required_terms() {
            Some(terms) => terms.iter().map(with_selector).collect(),
            None => vec![self.selector_rules().collect()],
        }
    }

    /// Whether a pod of `namespace` with this placement refuses to share a node with `other`.
    pub fn repels(&self, namespace: &str, other: &Pod) -> bool {
        let anti = self.affinity.and_then(|affinity| affinity.pod_anti_affinity.as_ref());
        let terms = anti.and_then(|anti| anti.required_during_scheduling_ignored_during_execution.as_ref());
        terms.into_iter().flatten().any(|term| {
            let in_scope = match term.namespaces.as_deref() {
                _ if term.namespace_selector.is_some() => true,
                None | Some([]) => other.metadata.namespace == namespace,
                Some(namespaces) => namespaces.contains(&other.metadata.namespace),
            };
            in_scope && term.label_selector.as_ref().is_some_and(|selector| selects(selector, &other.metadata.labels))
        })
    }

    pub(super) fn tolerates(&self, taints: &[Taint]) -> bool {
        let mut binding = taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
        let all = || self.tolerations.iter().chain(self.flavor.into_iter().flat_map(|flavor| &flavor.tolerations));
        binding.all(|taint| all().any(|toleration| tolerates(toleration, taint)))
    }

    fn selected(&self) -> impl Iterator<Item = (&'a String, &'a String)> {
        self.selector.iter().chain(self.flavor.into_iter().flat_map(|flavor| &flavor.node_labels))
    }

    fn selector_rules(&self) -> impl Iterator<Item = NodeSelectorRequirement> {
        self.selected().map(|(key, value)| is_in(key, value))
    }

    fn any_term(&self, holds: impl Fn(&NodeSelectorTerm) -> bool) -> bool {
        self.required_terms().is_none_or(|terms| terms.iter().any(holds))
    }

    fn required_terms(&self) -> Option<&[NodeSelectorTerm]> {
        let node_affinity = self.affinity?.node_affinity.as_ref()?;
        Some(&node_affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms)
    }
}

/// Whether each label has a value, or an absence, that satisfies all the rules on it.
fn can_hold(rules: &[NodeSelectorRequirement]) -> bool {
    rules.iter().all(|rule| {
        let suits_all = |value| rules.iter().filter(|other| other.key == rule.key).all(|other| satisfies(other, value));
        match rule.operator.as_str() {
            "In" => rule.values.iter().flatten().any(|value| suits_all(Some(value))),
            "DoesNotExist" => suits_all(None),
            _ => true,
        }
    })
}

/// The rule that a label has one value.
pub fn is_in(key: &str, value: &str) -> NodeSelectorRequirement {
    NodeSelectorRequirement { key: key.into(), operator: "In".into(), values: Some(vec![value.into()]) }
}

/// Labels that a node gets from the cloud or the kubelet, whether or not its pool names them.
fn is_set_at_launch(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    ["kubernetes.io", "k8s.io", "karpenter.sh", "k8s.aws", "amazonaws.com"].iter().any(|known| domain.ends_with(known))
}

fn expressions(term: &NodeSelectorTerm) -> impl Iterator<Item = &NodeSelectorRequirement> {
    term.match_expressions.iter().flatten()
}

fn satisfies(rule: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    holds(&rule.operator, rule.values.as_deref().unwrap_or_default(), value)
}

fn holds(operator: &str, values: &[String], value: Option<&str>) -> bool {
    let listed = values.iter().any(|listed| Some(listed.as_str()) == value);
    let numbers = || Some((value?.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match operator {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

pub fn selects(selector: &LabelSelector, labels: &Labels) -> bool {
    selector.match_labels.iter().flatten().all(|(key, value)| labels.get(key) == Some(value))
        && selector.match_expressions.iter().flatten().all(|rule| {
            holds(&rule.operator, rule.values.as_deref().unwrap_or_default(), labels.get(&rule.key).map(String::as_str))
        })
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let matches = |wanted: &Option<String>, actual: &str| {
        wanted.as_deref().is_none_or(|wanted| wanted.is_empty() || wanted == actual)
    };
    let value_matches = toleration.operator.as_deref() == Some("Exists")
        || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default();
    matches(&toleration.key, &taint.key) && matches(&toleration.effect, &taint.effect) && value_matches
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::from_json;

    fn requiring(terms: Value) -> PodSpec {
        from_json(
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}}),
        )
    }

    #[test]
    fn a_taint_needs_a_toleration_of_its_key_value_and_effect() {
        let node: Node = from_json(json!({"spec": {"taints": [{"key": "gpu", "value": "a", "effect": "NoSchedule"}]}}));
        let allowed = |toleration: Value| {
            Placement::from(&from_json::<PodSpec>(json!({"tolerations": [toleration]}))).allows(&node)
        };
        assert!(allowed(json!({"key": "gpu", "value": "a"})));
        assert!(allowed(json!({"operator": "Exists"})));
        assert!(!allowed(json!({"key": "gpu", "value": "b"})));
        assert!(!allowed(json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"})));
    }

    #[test]
    fn one_whole_affinity_term_must_hold() {
        let node: Node = from_json(json!({"metadata": {"labels": {"zone": "a", "cpus": "48"}}}));
        let [zone_a, zone_b] = ["a", "b"].map(|zone| is_in("zone", zone));
        let large = json!({"key": "cpus", "operator": "Gt", "values": ["16"]});
        let either = requiring(json!([{"matchExpressions": [zone_b]}, {"matchExpressions": [zone_a, large]}]));
        assert!(Placement::from(&either).allows(&node));
        assert!(!Placement::from(&requiring(json!([{"matchExpressions": [zone_b, large]}]))).allows(&node));
    }

    #[test]
    fn a_claim_serves_a_pod_only_if_its_node_could_have_the_labels() {
        let claim: NodeClaim = from_json(json!({"spec": {"requirements": [is_in("workload", "spaces")]}}));
        let serves = |key, value| {
            Placement::from(&requiring(json!([{"matchExpressions": [is_in(key, value)]}]))).could_use(&claim)
        };
        assert!(serves("workload", "spaces"));
        assert!(serves("topology.kubernetes.io/zone", "us-west-2a"));
        assert!(!serves("workload", "training"));
        assert!(!serves("team", "a"));
        assert!(!serves(HOSTNAME, "node-1"));
    }
}
