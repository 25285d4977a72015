//! Whether a probe can be made, means what it should, and leaves nothing behind.

use serde_json::{Value, json};

use crate::doctor::finding::{Findings, Severity};
use crate::doctor::fix::FixCommand;
use crate::objects::{OWN_QUEUE, StorageClass};
use crate::seen::{Seen, Unread};
use crate::survey::{ProbedSpace, Survey, Template};
use crate::text::{count, listed, quote};

pub fn crds(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let served = &survey.served;
    let apis = [
        (
            &served.workspaces,
            Severity::Error,
            "Workspaces",
            "no Space can start",
            "Install the SageMaker Spaces add-on",
        ),
        (
            &served.kueue,
            Severity::Warning,
            "Kueue's kinds",
            "no quota holds",
            "Install Task Governance if teams share the cluster",
        ),
        (
            &served.karpenter,
            Severity::Warning,
            "Karpenter's kinds",
            "no node is launched on demand",
            "Turn on Karpenter autoscaling",
        ),
    ];
    for (is_served, status, kinds, effect, advice) in apis {
        match is_served {
            Ok(true) => out.ok("The cluster serves Workspaces, Kueue and Karpenter."),
            Ok(false) => {
                out.add(status, &format!("The cluster does not serve {kinds}, so {effect}."))
                    .advise(format!("{advice}, or check that this is the right --context."));
            }
            Err(unread) => out.unknown(unread),
        }
    }
    Ok(())
}

pub fn template(_: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    match subject.template.as_ref()? {
        Template::Found { pod, .. } => {
            let containers = count(pod.spec().all_containers().count(), "container");
            out.ok(format!("Found the template: {} asks for {}, in {containers}.", subject.title(), pod.requests()));
            if let Some(unread) = &pod.unseen {
                out.unknown(&Unread(format!("{} may ask for more than {}: {unread}", subject.title(), pod.requests())));
            }
        }
        Template::Missing(problem) => {
            out.error(format!("No probe can be made: {problem}"))
                .run(FixCommand::kubectl("get workspacetemplates -A"))
                .advise("Name one of those with --template and --template-namespace.");
        }
    }
    Ok(())
}

pub fn manifest(_: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let probe = &subject.probe.name;
    match subject.refusal.as_ref()? {
        None => out.ok(format!("The API server accepts probe {probe} in a dry run.")),
        Some(refusal) => {
            out.error(format!("The API server refuses probe {probe} in a dry run, so it would always fail: {}", quote(refusal)))
                .advise("Change what the refusal names; --label adds a label. `spaces-canary run --dry-run` with the same settings prints the manifest.");
        }
    }
    Ok(())
}

pub fn readiness_probe(_: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let title = subject.title();
    // An access probe is no proof: AWS's accepts the sign-in's refusal, which comes before the IDE is asked.
    if subject.space()?.readiness_probe.is_some() {
        out.ok(format!("There is a readiness probe on {title}, so Available means that its IDE answers."));
        return Ok(());
    }
    out.warning(format!(
        "There is no readiness probe on {title}. Users' Spaces are Available before their IDE answers, so users open \
         a page that fails, and their starts read too low."
    ));
    change_template(subject, "defaultReadinessProbe", crate::objects::ide_listens(), out)
}

pub fn open(_: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let probe = &subject.probe.name;
    if !subject.probe.open {
        out.ok(format!(
            "Probe {probe} ends when its IDE listens. With --open it would try the route and the sign-in too."
        ));
        return Ok(());
    }
    if let Some(obstacle) = subject.open_obstacle.as_ref()? {
        out.error(format!("Probe {probe} cannot open its page: {obstacle}."))
            .advise("Mend that, or leave out --open and `open`.");
    }
    if subject.pod()?.has_web_ui.ok_or(crate::seen::Unread("the access strategy could not be read".into()))? {
        out.ok(format!(
            "The cluster gives links for probe {probe}. `spaces-canary run --open` tries the rest of the way."
        ));
    } else {
        let title = subject.title();
        out.error(format!(
            "Probe {probe} would get no link: {title} has no access strategy with a `bearerAuthURLTemplate`."
        ))
        .advise("Turn on the Spaces add-on's web UI, or leave out --open and `open`.");
    }
    Ok(())
}

/// Merges `value` into one field of the template, or says to copy a template that cannot be edited.
pub fn change_template(subject: &ProbedSpace, field: &str, value: Value, out: &mut Findings) -> Seen<()> {
    let Some(template) = &subject.space()?.template_ref else { return Ok(()) };
    let namespace = template.namespace.as_deref().unwrap_or(&subject.namespace);
    if subject.has_managed_template() {
        out.advise(format!(
            "{} is AWS's own and cannot be changed. Save a copy under a new name with `{field}: {value}`, and use that:",
            template.name
        ))
        .run(FixCommand::kubectl("get workspacetemplate").arg(&template.name).within(namespace).option("-o", "yaml"));
    } else {
        let patch = FixCommand::kubectl("patch workspacetemplate").arg(&template.name).within(namespace);
        out.run(patch.merging(json!({"spec": {field: value}})));
    }
    Ok(())
}

pub fn volume_reclaim(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let Some(storage) = &subject.space()?.storage else {
        out.ok(format!("There is no volume on {}.", subject.title()));
        return Ok(());
    };
    let (classes, wanted) = (survey.storage_classes.as_ref()?, storage.storage_class_name.as_deref());
    match StorageClass::chosen(classes, wanted) {
        Some(class) if !class.retains() => {
            out.ok(format!("StorageClass {} deletes a probe's volume with it.", class.metadata.name));
            return Ok(());
        }
        Some(class) => out.error(format!(
            "StorageClass {} retains volumes. Each probe would leak a disk, so probes are skipped.",
            class.metadata.name
        )),
        None => out.error(format!(
            "There is no {}, so a Space's volume is never bound and it never starts.",
            wanted.map_or("default StorageClass".into(), |name| format!("StorageClass {name}"))
        )),
    };
    let deleting: Vec<_> = classes.iter().filter(|class| !class.retains()).map(|class| &class.metadata.name).collect();
    out.advise(match deleting.as_slice() {
        [] => "Create a StorageClass with reclaimPolicy Delete, and name it with --storage-class.".into(),
        names => format!("Name a class that deletes its volumes with --storage-class. There is {}.", listed(names)),
    });
    Ok(())
}

pub fn leftovers(survey: &Survey, out: &mut Findings) -> Seen<()> {
    leftover_volumes(survey, out);
    if let Some(namespace) = &survey.leftover_queue {
        out.warning(format!(
            "A run that died has left its queue {OWN_QUEUE}, whose quota anyone in {namespace} can use."
        ))
        .run(FixCommand::canary("cleanup").within(namespace));
    }
    let leftovers = survey.leftovers.as_ref()?;
    if leftovers.is_empty() {
        out.ok("No probe is left over.");
        return Ok(());
    }
    let names = listed(leftovers.iter().map(|probe| format!("{}/{}", probe.namespace, probe.name)));
    let seen = format!(
        "Found {} ({names}), holding quota and room that users could have.",
        count(leftovers.len(), "leftover probe")
    );
    let most = leftovers.chunk_by(|a, b| a.namespace == b.namespace).map(<[_]>::len).max();
    match survey.config.safety.max_leftovers {
        cap if most >= Some(cap) => out.error(format!("{seen} No probe is made in a namespace that holds {cap}.")),
        _ => out.warning(seen),
    };
    for probe in leftovers {
        let cleanup = if probe.is_over(survey.now) { "cleanup" } else { "cleanup --all" };
        out.run(FixCommand::canary(cleanup).within(&probe.namespace));
    }
    if leftovers.iter().filter_map(|probe| probe.workspace.as_ref()).any(|workspace| workspace.is_deleting()) {
        out.advise("A probe that is already being deleted waits for the Spaces operator: check that it runs.");
    }
    if leftovers.iter().any(|probe| probe.workspace.is_none()) {
        out.advise("A pod or volume claim has outlived its Workspace: `cleanup` names it, and how to remove it.");
    }
    Ok(())
}

fn leftover_volumes(survey: &Survey, out: &mut Findings) {
    let volumes = match &survey.leftover_volumes {
        Ok(volumes) if volumes.is_empty() => return,
        Ok(volumes) => volumes,
        // No probe needs this right, so an account without it is not amiss.
        Err(unread) => return out.ok(format!("Volumes that outlived their claim are not checked: {unread}.")),
    };
    out.warning(format!(
        "Found {} of probes whose claim is gone ({}). Each disk is still billed.",
        count(volumes.len(), "volume"),
        listed(volumes)
    ));
    out.advise("See why each was not deleted. Deleting a PersistentVolume by hand leaves its disk: delete that too.");
    for volume in volumes {
        out.run(FixCommand::kubectl("describe persistentvolume").arg(volume));
    }
}

pub fn cloudwatch(survey: &Survey, out: &mut Findings) -> Seen<()> {
    match &survey.cloudwatch {
        None => out.ok("Publishing is off."),
        Some(Ok(region)) => {
            out.ok(format!(
                "Found credentials and the region {region}. Only publishing shows whether they allow PutMetricData."
            ));
        }
        Some(Err(problem)) => {
            out.error(format!("Nothing can be published, so no alarm sees a slow start: {}.", quote(problem))).advise(
                "Publishing needs --cluster, a region (AWS_REGION or [cloudwatch] region) and AWS credentials.",
            );
        }
    }
    Ok(())
}
