//! Works the autoscaler's formula out for this cluster, and compares it with the replicas there are.

use serde_json::{Value, json};

use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::objects::Deployment;
use crate::pool::autoscaler::{Autoscaler, ClusterSize, Formula, Linear, Scaler};
use crate::pool::resize;
use crate::seen::{Seen, Unread};
use crate::survey::Survey;
use crate::survey::warm_pool::title;
use crate::text::{count, listed, quote};

pub fn autoscaler(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let (deployments, scalers) = (survey.warm_pool()?, survey.scalers.as_ref()?);
    let autoscalers: Vec<Autoscaler> = scalers.iter().map(|scaler| scaler.autoscaler.clone()).collect();
    for target in deployments {
        let own: Vec<_> = scalers.iter().filter(|scaler| scaler.autoscaler.scales(target)).collect();
        if own.is_empty() && survey.is_planned(target) {
            out.ok(format!("{} has no autoscaler, and its plan sizes it.", title(target)));
        } else if own.is_empty() && sees_only_the_pool(survey) {
            out.unknown(&Unread(
                "no autoscaler is beside the placeholders, and other namespaces' deployments may not be listed".into(),
            ));
        } else if own.is_empty() {
            out.ok(format!(
                "{} has no autoscaler, so it stays at {}.",
                title(target),
                count(target.wanted(), "replica")
            ));
        }
        if let Err(refusal) = resize::autoscaler_of(target, &autoscalers)
            && survey.is_planned(target)
        {
            out.error(format!("A plan cannot be applied: {refusal}."))
                .run(FixCommand::kubectl("get deployments -o yaml").within(&target.metadata.namespace));
        }
        for scaler in own {
            check(survey, scaler, target, out).unwrap_or_else(|unread| out.unknown(&unread));
        }
    }
    Ok(())
}

fn sees_only_the_pool(survey: &Survey) -> bool {
    let mut denied = survey.access.iter().flatten().filter(|grant| !grant.denied_verbs.is_empty());
    denied.any(|grant| grant.permission.resource == "deployments" && grant.permission.namespace.is_none())
}

fn check(survey: &Survey, scaler: &Scaler, target: &Deployment, out: &mut Findings) -> Seen<()> {
    let autoscaler = &scaler.autoscaler;
    let (name, config_map) = (title(&autoscaler.deployment), &autoscaler.config_map);
    if !autoscaler.is_running() {
        match target.wanted() {
            _ if survey.is_planned(target) => out.ok(format!("{name} is scaled to 0, and a plan sizes the pool.")),
            0 => out.ok(format!("{name} is scaled to 0 with the pool.")),
            _ => {
                out.warning(format!("{name} is scaled to 0, so the pool no longer follows the cluster's size."))
                    .run(FixCommand::scale(&autoscaler.deployment, 1));
            }
        }
        return Ok(());
    }
    let has_access = survey.scaler_access.get(&name);
    if has_access == Some(&Ok(false)) {
        out.warning(format!(
            "The service account of {name} may not read ConfigMap {config_map}, so the pool is not scaled."
        ));
        let_it_read(autoscaler, out);
    }
    match scaler.formula()? {
        Formula::Linear(_) | Formula::Fixed(_) if survey.is_planned(target) => {
            out.ok(format!("A plan sizes {}, by way of ConfigMap {config_map}.", title(target)));
        }
        Formula::Linear(linear) => compare(survey, scaler, &linear, target, out)?,
        Formula::Fixed(size) => out.ok(format!("{name} holds the pool at {}.", count(size, "replica"))),
        Formula::Unusable(problem) => {
            out.error(format!(
                "The autoscaler's ConfigMap {config_map} {}, so the pool is not scaled.",
                quote(&problem)
            ));
            let size = target.wanted().max(if survey.is_planned(target) { 1 } else { 2 });
            let fixed = json!({"nodesPerReplica": 1, "min": size, "max": size});
            out.advise("This holds the pool at a fixed size; change the numbers to suit.").run(match scaler.settings {
                Ok(None) => {
                    let create = FixCommand::kubectl("create configmap").arg(config_map).within(&autoscaler.namespace);
                    create.option("--from-literal", format!("linear={fixed}"))
                }
                _ => write(scaler, &fixed),
            });
        }
    }
    has_access.map(Seen::as_ref).transpose()?;
    Ok(())
}

fn compare(survey: &Survey, scaler: &Scaler, linear: &Linear, target: &Deployment, out: &mut Findings) -> Seen<()> {
    let size = counted(survey, &scaler.autoscaler, linear)?;
    let (name, wanted, actual) = (title(target), linear.replicas(size), target.wanted());
    let working = format!("{} {} for {name}", working(linear, size), count(wanted, "replica"));
    if wanted != actual {
        out.warning(format!(
            "{working}, but it has {actual}. If it was scaled by hand, the autoscaler undoes that within about 30 s."
        ))
        .advise(format!(
            "To keep {actual}, change `min` and `max` in ConfigMap {}, or scale the autoscaler to 0. Otherwise:",
            scaler.autoscaler.config_map
        ))
        .run(FixCommand::scale(target, wanted));
    }
    // A fixed size is a choice, however the formula would come out.
    if linear.max == 0 || linear.min != linear.max {
        let uncapped = Linear { max: 0, ..linear.clone() }.replicas(size);
        if uncapped > size.nodes.max(linear.min).max(2) {
            out.warning(format!(
                "{working}: more than one a node. Each new placeholder launches a node that asks for more, up to `max`."
            ))
            .advise("Raise coresPerReplica to at least one node's vCPUs, and nodesPerReplica to at least 1.");
        } else if uncapped > wanted {
            out.warning(format!(
                "{working}, and would give {uncapped} but for `max`. The pool has stopped growing with the cluster."
            ))
            .run(adjust(scaler, json!({"max": uncapped})));
        }
        if scaler.autoscaler.node_selector().is_empty() {
            out.warning(format!(
                "The autoscaler of {name} has no --nodelabels, so every node, even for training, adds placeholders."
            ))
            .advise("Add --nodelabels to its command, with a label of the nodes that it should count.");
        }
    }
    out.ok(format!("{working}, as it has."));
    Ok(())
}

fn counted(survey: &Survey, autoscaler: &Autoscaler, linear: &Linear) -> Seen<ClusterSize> {
    Ok(linear.size(survey.nodes.as_ref()?.iter().filter(|node| autoscaler.counts(&node.metadata.labels))))
}

/// `The formula (96 cores at 48 a replica, min 2 and max 10) gives`.
fn working(linear: &Linear, size: ClusterSize) -> String {
    let cores = (size.millicores + 999) / 1_000;
    let terms = [
        (linear.cores_per_replica > 0.0).then(|| format!("{cores} cores at {} a replica", linear.cores_per_replica)),
        (linear.nodes_per_replica > 0.0)
            .then(|| format!("{} at {} a replica", count(size.nodes, "node"), linear.nodes_per_replica)),
        Some(format!("min {}", linear.min.max(1))),
        (linear.max > 0).then(|| format!("max {}", linear.max)),
    ];
    format!("The formula ({}) gives", listed(terms.into_iter().flatten()))
}

/// Changes some of the formula's settings and keeps the rest.
pub fn adjust(scaler: &Scaler, changes: Value) -> FixCommand {
    let current = scaler.settings.iter().flatten().find_map(|data| data.get("linear"));
    let mut linear: serde_json::Map<_, _> =
        current.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    linear.extend(changes.as_object().cloned().unwrap_or_default());
    write(scaler, &linear.into())
}

/// Removes every other key, since the autoscaler takes only one.
fn write(Scaler { autoscaler, settings }: &Scaler, linear: &Value) -> FixCommand {
    let present = settings.iter().flatten().flat_map(|data| data.keys());
    let mut data: serde_json::Map<_, _> = present.map(|key| (key.clone(), Value::Null)).collect();
    data.insert("linear".into(), linear.to_string().into());
    let patch = FixCommand::kubectl("patch configmap").arg(&autoscaler.config_map).within(&autoscaler.namespace);
    patch.merging(json!({"data": data}))
}

fn let_it_read(autoscaler: &Autoscaler, out: &mut Findings) {
    let deployment = &autoscaler.deployment;
    let role = format!("{}-config", deployment.metadata.name);
    let account = format!("{}:{}", deployment.metadata.namespace, deployment.spec.template.spec.service_account());
    let create = |what| FixCommand::kubectl(what).arg(&role).within(&autoscaler.namespace);
    out.run(create("create role").option("--verb", "get").option("--resource", "configmaps"))
        .run(create("create rolebinding").option("--role", &role).option("--serviceaccount", account));
}
