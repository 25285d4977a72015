//! Whether the placeholders hold nodes that a Space can use, and leave it room there.

use serde_json::{Map, Value, json};

use super::flavor::misses_pool_by_flavor;
use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::objects::{Deployment, HOSTNAME, Quantity, Resources, WorkspaceSpec};
use crate::pool::blockage::Blockage;
use crate::pool::pools::{fills_its_node, is_one_a_node};
use crate::seen::{Seen, Unread};
use crate::survey::warm_pool::title;
use crate::survey::{ProbedSpace, Survey};
use crate::text::{count, listed};

pub fn size(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let (need, space) = (subject.need()?, subject.title());
    let fits = fits(survey, subject)?;
    if fits.is_empty() {
        return Err(Unread(format!("there is no warm node to fit {space} on")));
    }
    for SpaceFit { deployment, node, beside } in fits {
        let (asks, pool) = (need.to_string(), title(deployment));
        let placeholder = deployment.spec.template.spec.requests();
        if node.holds(&need) == 0 {
            out.error(format!(
                "A node of {pool} is too small for {space} ({asks}) even when empty, so the pool cannot serve it."
            ))
            .advise("Use a template that asks for less, or keep a larger instance type warm.");
        } else if beside == 0 && survey.uses_topology(subject) {
            out.error(format!(
                "A placeholder of {pool} ({placeholder}) leaves no room for {space} ({asks}), and topology-aware \
                 scheduling never evicts it. No Space can use its node."
            ));
            shrink(deployment, &node.minus(&need), out);
        } else if fills_its_node(&placeholder, &node, &need) {
            out.ok(format!(
                "A placeholder of {pool} ({placeholder}) holds a whole node, so {space} preempts by design."
            ));
        } else if beside == 0 {
            out.warning(format!(
                "A placeholder of {pool} ({placeholder}) leaves no room for {space} ({asks}). Every start must preempt, \
                 which is slower and launches a node."
            ));
            shrink(deployment, &node.minus(&need), out);
        } else {
            out.ok(format!("A node has room for {} ({asks}) beside a placeholder of {pool}.", count(beside, "Space")));
        }
    }
    Ok(())
}

/// How a Space fits on the tightest of a Deployment's nodes, with no other Space there.
struct SpaceFit<'a> {
    deployment: &'a Deployment,
    /// What DaemonSets leave of that node.
    node: Resources,
    beside: usize,
}

fn fits<'a>(survey: &'a Survey, subject: &ProbedSpace) -> Seen<Vec<SpaceFit<'a>>> {
    let (need, loads) = (subject.need()?, survey.loads.as_ref()?);
    let mut fits = Vec::new();
    for deployment in survey.serving(subject)? {
        let placeholder = deployment.spec.template.spec.requests();
        let on_each = survey.nodes_of(deployment)?.into_iter().filter(|node| subject.suits(node)).map(|node| {
            let daemons = loads.get(&node.metadata.name).map(|load| load.daemons.clone()).unwrap_or_default();
            let node = node.status.allocatable.clone().minus(&daemons);
            SpaceFit { deployment, beside: node.clone().minus(&placeholder).holds(&need), node }
        });
        fits.extend(on_each.min_by_key(|fit| fit.beside));
    }
    Ok(fits)
}

impl Survey {
    /// Whether no placeholder leaves this Space room, so that even a coexist probe launches a node.
    pub fn always_preempts(&self, subject: &ProbedSpace) -> Seen<bool> {
        if self.deployments.as_ref().is_ok_and(Vec::is_empty) {
            return Ok(false);
        }
        let fits = fits(self, subject)?;
        Ok(!fits.is_empty() && fits.iter().all(|fit| fit.beside == 0))
    }
}

/// A placeholder holds its node by being there, so it can be as small as we like.
fn shrink(deployment: &Deployment, left: &Resources, out: &mut Findings) {
    let pod = &deployment.spec.template.spec;
    let total = pod.requests();
    let token = |name: &str| match name {
        "cpu" => Quantity { millis: 10 },
        "memory" => Quantity::whole(32 << 20),
        _ => Quantity::ZERO,
    };
    let shrunk = |containers: &[crate::objects::Container]| -> Vec<Value> {
        let patches = containers.iter().filter_map(|container| {
            let excess = container.resources.effective().0.into_keys().filter(|name| total.get(name) > left.get(name));
            let requests: Map<_, _> = excess.map(|name| (name.clone(), json!(token(&name)))).collect();
            // An extended resource's limit must equal its request.
            let limits: Map<_, _> = requests.clone().into_iter().filter(|(name, _)| name.contains('/')).collect();
            (!requests.is_empty())
                .then(|| json!({"name": container.name, "resources": {"requests": requests, "limits": limits}}))
        });
        patches.collect()
    };
    let lists = [("containers", shrunk(&pod.containers)), ("initContainers", shrunk(&pod.init_containers))];
    let spec: Map<_, _> =
        lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| (key.into(), list.into())).collect();
    out.run(FixCommand::patch_pods(deployment, json!({"spec": spec})));
}

pub fn placement(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let deployments = survey.warm_pool()?;
    deployments.iter().for_each(|deployment| one_a_node(deployment, out));
    let (space, serving) = (subject.space()?, survey.serving(subject)?);
    if misses_pool_by_flavor(survey, subject.pod()?)? {
        return Err(Unread("Kueue's flavor sends Spaces to other nodes, as the check `flavor` says".into()));
    }
    if serving.is_empty() {
        out.error(format!(
            "No placeholder is on a node that {} can use, so the warm pool does nothing for it.",
            subject.title()
        ));
        match deployments {
            [only] => move_to(only, space, out),
            _ => drop(
                out.advise("Add a placeholder Deployment with the template's node selector, affinity and tolerations."),
            ),
        }
    }
    for deployment in serving {
        let nodes = survey.nodes_of(deployment)?;
        // A node that is closed to every Space is for `warm-nodes` to report.
        let is_open = |node| Blockage::under(&deployment.spec.template.spec, node).is_none();
        let astray: Vec<_> = nodes.iter().filter(|node| is_open(node) && !subject.suits(node)).collect();
        if !astray.is_empty() {
            let names = listed(astray.iter().map(|node| &node.metadata.name));
            out.warning(format!(
                "{} holds {names}, which {} cannot use: fewer nodes are warm than it seems.",
                title(deployment),
                subject.title()
            ));
            move_to(deployment, space, out);
        }
        out.ok(format!("{} puts one placeholder a node, where {} can run.", title(deployment), subject.title()));
    }
    Ok(())
}

fn move_to(deployment: &Deployment, space: &WorkspaceSpec, out: &mut Findings) {
    let current = &deployment.spec.template.spec.node_selector;
    if space.node_selector.is_empty() || space.node_selector == *current {
        out.advise(format!(
            "Give {} the template's node affinity and tolerations, and nodes with its resources.",
            title(deployment)
        ));
        return;
    }
    let mut selector: Map<_, _> = current.keys().map(|key| (key.clone(), Value::Null)).collect();
    selector.extend(space.node_selector.iter().map(|(key, value)| (key.clone(), json!(value))));
    let mut spec = json!({"nodeSelector": selector});
    if deployment.spec.template.spec.affinity.as_ref().is_some_and(|affinity| affinity.node_affinity.is_some()) {
        spec["affinity"] = json!({"nodeAffinity": null});
    }
    if !space.tolerations.is_empty() {
        spec["tolerations"] = json!(space.tolerations);
    }
    out.advise(format!("If no other template needs the nodes that {} holds now:", title(deployment)))
        .run(FixCommand::patch_pods(deployment, json!({"spec": spec})));
}

fn one_a_node(deployment: &Deployment, out: &mut Findings) {
    if !is_one_a_node(deployment) {
        let pod = &deployment.spec.template;
        let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": pod.metadata.labels}});
        let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        out.warning(format!(
            "{} has no required anti-affinity to itself. Its placeholders can share a node, so fewer nodes stay warm.",
            title(deployment)
        ))
        .run(FixCommand::patch_pods(deployment, json!({"spec": {"affinity": affinity}})));
    }
}
