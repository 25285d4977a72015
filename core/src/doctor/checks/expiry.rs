//! Whether warm nodes that expire can be replaced.

use serde_json::json;

use crate::doctor::finding::Findings;
use crate::doctor::fix::FixCommand;
use crate::seen::Seen;
use crate::survey::Survey;
use crate::text::quote;

/// Karpenter closes an expired node at once, and drains it with no deadline:
/// <https://github.com/kubernetes-sigs/karpenter/issues/1928>.
pub fn node_expiry(survey: &Survey, out: &mut Findings) -> Seen<()> {
    let pools = survey.deployments.as_ref()?.iter();
    let pinning =
        pools.filter(|pool| pool.spec.template.metadata.annotations.do_not_disrupt.as_deref() == Some("true"));
    let pinned = pinning.map(|pool| survey.pools_of(pool)).collect::<Seen<Vec<_>>>()?.concat();
    for pool in survey.spaces_pools()? {
        let (name, claim) = (&pool.metadata.name, &pool.spec.template.spec);
        let is_pinned = pinned.iter().any(|it| it.metadata.name == *name);
        match claim.expire_after.as_deref().filter(|after| *after != "Never") {
            Some(after) if is_pinned && claim.termination_grace_period.is_none() => {
                out.warning(format!(
                    "Nodes of NodePool {name} expire after {}, and their placeholders have do-not-disrupt. Such a node \
                     then takes no Space, and drains for good while it is billed.",
                    quote(after)
                ))
                .advise(
                    "This marks the present nodes as drifted, and they keep their own expiry until they are replaced:",
                )
                .run(FixCommand::patch_pool(pool, json!({"template": {"spec": {"expireAfter": "Never"}}})));
            }
            _ => out.ok(format!("No placeholder can leave an expired node of NodePool {name} draining for good.")),
        }
    }
    Ok(())
}
