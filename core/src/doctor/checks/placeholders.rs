//! Whether placeholders can be created, and give way to a Space.

use serde_json::json;

use crate::doctor::finding::{Findings, Severity};
use crate::doctor::fix::FixCommand;
use crate::objects::{Deployment, GOVERNANCE_LABELS, PriorityClass};
use crate::pool::warm::DEFAULT_PRIORITY_CLASS;
use crate::seen::Seen;
use crate::survey::Survey;
use crate::survey::warm_pool::title;

pub fn namespace(survey: &Survey, out: &mut Findings) -> Seen<()> {
    survey.warm_pool()?;
    for namespace in survey.namespaces.as_ref()? {
        let name = &namespace.metadata.name;
        let present: Vec<_> =
            GOVERNANCE_LABELS.iter().filter(|(key, value)| namespace.metadata.label(key) == Some(value)).collect();
        match present.as_slice() {
            [] => {
                out.ok(format!("Namespace {name} has no Task Governance label."));
                continue;
            }
            [(key, _)] => out.warning(format!(
                "Namespace {name} has the Task Governance label {key}. With the second one, new placeholders are denied."
            )),
            _ => out.error(format!(
                "Namespace {name} is under Task Governance, which denies new placeholders. The pool is never refilled, \
                 and starts turn cold."
            )),
        };
        if survey.subjects.iter().any(|subject| subject.namespace == *name) {
            out.advise(format!(
                "Move the placeholders to a namespace of their own: Spaces in {name} need those labels."
            ));
        } else {
            let unlabel = FixCommand::kubectl("label namespace").arg(name);
            out.run(present.iter().fold(unlabel, |command, (key, _)| command.arg(format!("{key}-"))));
        }
    }
    Ok(())
}

pub fn priority(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let deployments = survey.warm_pool()?;
    deployments.iter().for_each(|deployment| grace_period(deployment, out));
    let classes = survey.priority_classes.as_ref()?;
    spaces_may_preempt(survey, classes, deployments, out);
    for deployment in deployments {
        let wanted = deployment.spec.template.spec.priority_class_name.as_deref();
        let find = |name: &str| classes.iter().find(|class| class.metadata.name == name);
        match (wanted, wanted.and_then(find)) {
            (_, Some(class)) => class_of(survey, deployment, class, out)?,
            (Some(name), None) => {
                out.error(format!(
                    "There is no PriorityClass {name}, so no placeholder can be created and starts turn cold."
                ))
                .run(create_class(name));
            }
            (None, None) => {
                out.error(format!(
                    "{} has no PriorityClass, so a Space cannot preempt its placeholders.",
                    title(deployment)
                ));
                if find(DEFAULT_PRIORITY_CLASS).is_none() {
                    out.run(create_class(DEFAULT_PRIORITY_CLASS));
                }
                out.run(FixCommand::patch_pods(
                    deployment,
                    json!({"spec": {"priorityClassName": DEFAULT_PRIORITY_CLASS}}),
                ));
            }
        }
    }
    Ok(())
}

fn spaces_may_preempt(survey: &Survey, classes: &[PriorityClass], pools: &[Deployment], out: &mut Findings) {
    for subject in &survey.subjects {
        let Some(class) = subject.pod().ok().and_then(|pod| pod.class_that_never_preempts(classes)) else { continue };
        let name = &class.metadata.name;
        // A default that is the placeholders' own class is another fault.
        if pools.iter().any(|pool| pool.spec.template.spec.priority_class_name.as_ref() == Some(name)) {
            continue;
        }
        let status = if survey.always_preempts(subject) == Ok(true) { Severity::Error } else { Severity::Warning };
        let message = format!(
            "Spaces get PriorityClass {name}, which has preemptionPolicy: Never. One that finds no free room evicts no \
             placeholder, and waits for a new node."
        );
        let create = FixCommand::kubectl("create priorityclass").arg(name).option("--value", class.value);
        out.add(status, &message)
            .advise("The policy cannot be edited. Every pod of this class may then evict those of a lower priority:")
            .run(FixCommand::kubectl("delete priorityclass").arg(name))
            .run(if class.global_default { create.arg("--global-default") } else { create });
    }
}

fn class_of(survey: &Survey, deployment: &Deployment, class: &PriorityClass, out: &mut Findings) -> Seen<()> {
    let (name, value) = (&class.metadata.name, class.value);
    let restart = || FixCommand::on_pool("rollout restart", deployment);
    let preempts = class.preemption_policy.as_deref() != Some("Never");
    if value >= 0 {
        out.error(format!(
            "PriorityClass {name} has the value {value}, which is not negative. A Space cannot preempt a placeholder, \
             and waits for a new node instead."
        ));
    }
    if preempts {
        out.warning(format!("PriorityClass {name} may preempt, so a placeholder can evict pods of a lower priority."));
    }
    if class.global_default {
        out.error(format!(
            "PriorityClass {name} is the global default. Spaces get its priority too, and cannot preempt a placeholder."
        ));
    }
    if value >= 0 || preempts {
        // Both fields are immutable, and a pod keeps the values that it was created with.
        out.run(FixCommand::kubectl("delete priorityclass").arg(name)).run(create_class(name)).run(restart());
    } else if class.global_default {
        out.run(FixCommand::kubectl("patch priorityclass").arg(name).merging(json!({"globalDefault": false})));
    } else if survey.pods_of(deployment)?.iter().any(|pod| pod.spec.priority >= Some(survey.space_priority())) {
        out.error(format!("Placeholders of {} run at a priority that a Space cannot preempt.", title(deployment)))
            .run(restart());
    }
    out.ok(format!("PriorityClass {name} is {value}, never preempts and is not the default."));
    Ok(())
}

fn create_class(name: &str) -> FixCommand {
    FixCommand::kubectl("create priorityclass")
        .arg(name)
        .option("--value", -1000)
        .option("--preemption-policy", "Never")
}

fn grace_period(deployment: &Deployment, out: &mut Findings) {
    const KUBERNETES_DEFAULT: i64 = 30;
    let seconds = deployment.spec.template.spec.termination_grace_period_seconds.unwrap_or(KUBERNETES_DEFAULT);
    if seconds > 0 {
        out.warning(format!(
            "{} has a grace period of {seconds} s. A Space that preempts can wait that long.",
            title(deployment)
        ))
        .run(FixCommand::patch_pods(deployment, json!({"spec": {"terminationGracePeriodSeconds": 0}})));
    }
}
