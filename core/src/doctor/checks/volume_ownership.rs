//! Whether the kubelet walks a Space's whole volume at every start.
//!
//! <https://kubernetes.io/docs/tasks/configure-pod-container/security-context/#configure-volume-permission-and-ownership-change-policy-for-pods>

use serde_json::json;

use super::canary::change_template;
use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::objects::{Workspace, WorkspaceSpec};
use crate::seen::Seen;
use crate::survey::{ProbedSpace, Survey, space_name};
use crate::text::{count, listed};

const POLICY: &str = "OnRootMismatch";
/// More commands than this would bury the rest of the diagnosis.
const MOST_PATCHES: usize = 5;

pub fn volume_ownership(survey: &Survey, subject: &ProbedSpace, out: &mut Findings) -> Seen<()> {
    let (space, title) = (subject.space()?, subject.title());
    if let Some(group) = group_of_every_file(space) {
        out.warning(format!(
            "There is an fsGroup on {title}, and no fsGroupChangePolicy of {POLICY}. The kubelet changes the owner of \
             every file at each resume, which takes minutes on a full volume. A probe's volume is empty, and shows \
             nothing of it."
        ));
        let context = json!({"fsGroup": group, "fsGroupChangePolicy": POLICY});
        change_template(subject, "defaultPodSecurityContext", context, out)?;
    }
    let is_slowed = |space: &&Workspace| {
        space.metadata.namespace == subject.namespace && group_of_every_file(&space.spec).is_some()
    };
    existing(&Vec::from_iter(survey.spaces.as_ref()?.iter().filter(is_slowed)), out);
    out.ok(format!("The kubelet does not change the owner of every file when {title} resumes."));
    Ok(())
}

/// A Space keeps the settings that it was made with, whatever becomes of its template.
fn existing(spaces: &[&Workspace], out: &mut Findings) {
    if spaces.is_empty() {
        return;
    }
    out.warning(format!(
        "There is an fsGroup without {POLICY} on {} ({}), whose resume waits while every file changes owner.",
        count(spaces.len(), "existing Space"),
        listed(spaces.iter().map(|space| space_name(space)))
    ))
    .advise(format!(
        "Set podSecurityContext.fsGroupChangePolicy to {POLICY} on each existing Space while it is stopped: the change \
         restarts one that runs."
    ));
    for space in spaces.iter().filter(|space| space.is_asked_to_stop()).take(MOST_PATCHES) {
        let patch = json!({"spec": {"podSecurityContext": {"fsGroupChangePolicy": POLICY}}});
        out.run(FixCommand::kubectl("patch workspace").on(&space.metadata).merging(patch));
    }
}

/// The group that each file of the volume is given at each start, if any.
fn group_of_every_file(space: &WorkspaceSpec) -> Option<i64> {
    let context = space.pod_security_context.as_ref().filter(|_| space.storage.is_some())?;
    context.fs_group.filter(|_| context.fs_group_change_policy.as_deref() != Some(POLICY))
}
