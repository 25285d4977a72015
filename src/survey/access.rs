//! Asks the API server what we may do.

use canary_core::objects::SelfSubjectReview;
use canary_core::seen::Seen;
use canary_core::survey::Grant;
use canary_core::survey::permissions::{self, Permission, Places};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::AT_ONCE;
use crate::cluster::{Api, ApiError};
use crate::config::Config;

/// One review for each verb: a review of all rules at once is incomplete where a webhook authorizes, as on EKS:
/// <https://kubernetes.io/docs/reference/kubernetes-api/authorization-resources/self-subject-rules-review-v1/>.
pub async fn grants(api: &Api, config: &Config, places: &Places) -> Seen<Vec<Grant>> {
    let reviews = stream::iter(permissions::used(config, places)).map(|permission| grant(api, permission));
    Ok(reviews.buffered(AT_ONCE).try_collect().await?)
}

async fn grant(api: &Api, permission: Permission) -> Result<Grant, ApiError> {
    let Permission { group, resource, namespace, name, .. } = &permission;
    let mut denied_verbs = Vec::new();
    for verb in permission.verbs {
        let asked = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace, "name": name});
        if !api.may(asked).await? {
            denied_verbs.push(*verb);
        }
    }
    Ok(Grant { permission, denied_verbs })
}

pub async fn user(api: &Api) -> Option<String> {
    api.review::<SelfSubjectReview>(json!({})).await.ok()?.status?.user_info?.username
}
