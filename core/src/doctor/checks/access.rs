//! Whether the canary may do all that it does.

use crate::doctor::finding::{Findings, Severity};
use crate::doctor::fix::FixCommand;
use crate::seen::Seen;
use crate::survey::permissions::Permission;
use crate::survey::{Grant, Survey};
use crate::text::listed;

pub fn access(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let grants = survey.access.as_ref()?;
    let lacking: Vec<&Grant> = grants.iter().filter(|grant| !grant.denied_verbs.is_empty()).collect();
    for Grant { permission, denied_verbs } in &lacking {
        let (status, kind) =
            if permission.is_required { (Severity::Error, "required") } else { (Severity::Warning, "optional") };
        let name = permission.name.as_ref().map_or(String::new(), |name| format!(" {name}"));
        let place = permission.namespace.as_ref().map_or("cluster-wide".into(), |namespace| format!("in {namespace}"));
        let verbs = listed(denied_verbs);
        let Permission { resource, loss, .. } = permission;
        out.add(status, &format!("May not {verbs} {resource}{name} {place} ({kind}): {loss}."));
    }
    // What is optional can be many commands, and the chart's roles are the better way to all of it.
    for grant in lacking.iter().filter(|grant| grant.permission.is_required) {
        grant_it(survey, grant, out);
    }
    if lacking.iter().any(|grant| !grant.permission.is_required) {
        out.advise("Grant what is optional to this user, or run as the Helm chart's service account, which has it.");
        if survey.config.safety.strict_gates {
            out.warning("With strict gates, every probe is skipped whose gates need one of these.")
                .advise("`spaces-canary run --dry-run` with the same settings says whether they do.");
        }
    }
    out.ok("Has every permission that the canary uses, required and optional.");
    Ok(())
}

fn grant_it(survey: &Survey, Grant { permission, .. }: &Grant, out: &mut Findings) {
    let role = format!("spaces-canary-{}", permission.resource);
    let namespace = permission.namespace.as_deref().unwrap_or_default();
    let create = FixCommand::kubectl("create role").for_administrator().arg(&role).within(namespace);
    let bind = FixCommand::kubectl("create rolebinding")
        .for_administrator()
        .arg(&role)
        .within(namespace)
        .option("--role", &role);
    out.advise("As an administrator of this cluster:")
        .run(create.option("--verb", permission.verbs.join(",")).option("--resource", permission.qualified()))
        .run(bind.option("--user", survey.user.as_deref().unwrap_or("USER")));
}
