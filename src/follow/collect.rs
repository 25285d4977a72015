//! Reads what the cluster still holds of starts whose beginning we did not see.

use canary_core::objects::{
    Deployment, Event, Meta, NodeClaim, PersistentVolumeClaim, Pod, WORKSPACE_NAME, Workload, Workspace,
};
use canary_core::startup::{Collected, Feed};
use futures::try_join;

use crate::cluster::sources::parts_of;
use crate::cluster::{Api, ApiError, Observer, Optional, Query};

/// For those of `names` that still exist. The number of requests is the same for one Space as for many.
pub async fn collect(observer: &Observer, namespace: &str, names: &[&str]) -> Result<Vec<Collected>, ApiError> {
    let api = observer.api();
    let by_name = match names {
        [name] => Query::namespace(namespace).named(name),
        _ => Query::namespace(namespace),
    };
    let mut workspaces: Vec<Workspace> = api.list(&by_name).await?;
    workspaces.retain(|workspace| names.contains(&workspace.metadata.name.as_str()));

    let parts = parts_of(namespace, names.iter().copied());
    let is_ours = |event: &Event| names.iter().any(|name| is_about_space(event, name));
    let is_of_nodes = |event: &Event| event.is_from_karpenter() || event.is_warning_on_a_node();
    let (pods, deployments, volume_claims, claims, own_events, preemptions, node_events) = try_join!(
        async { api.list::<Pod>(&parts).await.optional() },
        async { api.list::<Deployment>(&parts).await.optional() },
        async { api.list::<PersistentVolumeClaim>(&parts).await.optional() },
        async { api.list::<NodeClaim>(&Query::all()).await.optional() },
        events(api, Query::namespace(namespace), is_ours),
        events(api, Query::all().fields("reason=Preempted"), |_| true),
        events(api, Query::namespace("default").fields("type=Warning"), is_of_nodes),
    )?;
    let workloads = workloads_of(api, namespace, pods.as_deref().unwrap_or_default()).await?;
    let unreadable = [
        (Feed::Pods, pods.is_none()),
        (Feed::Events, own_events.is_none()),
        (Feed::NodeClaims, claims.is_none()),
        (Feed::Workloads, workloads.is_none()),
        (Feed::Nodes, observer.snapshot.is_blind(Feed::Nodes)),
        (Feed::Placeholders, observer.snapshot.is_blind(Feed::Placeholders)),
    ];

    let collect_one = |workspace: Workspace| {
        let name = workspace.metadata.name.clone();
        let is_part = |meta: &Meta| meta.label(WORKSPACE_NAME) == Some(&name);
        let pods: Vec<Pod> = pods.iter().flatten().filter(|pod| is_part(&pod.metadata)).cloned().collect();
        let has_our_pod = |workload: &&Workload| pods.iter().any(|pod| workload.pod_uid() == Some(&pod.metadata.uid));
        let own_events = own_events.iter().flatten().filter(|event| is_about_space(event, &name));
        Collected {
            workspace,
            deployment: deployments.iter().flatten().find(|found| is_part(&found.metadata)).cloned(),
            volume_claim: volume_claims.iter().flatten().find(|found| is_part(&found.metadata)).cloned(),
            volume: None,
            workloads: workloads.iter().flatten().filter(has_our_pod).cloned().collect(),
            pods,
            nodes: observer.snapshot.nodes().cloned().collect(),
            claims: claims.clone().unwrap_or_default(),
            placeholders: observer.snapshot.placeholders().cloned().collect(),
            events: own_events
                .chain(preemptions.iter().flatten())
                .chain(node_events.iter().flatten())
                .cloned()
                .collect(),
            unreadable: unreadable.iter().filter(|(_, is_unreadable)| *is_unreadable).map(|(feed, _)| *feed).collect(),
        }
    };
    Ok(workspaces.into_iter().map(collect_one).collect())
}

fn is_about_space(event: &Event, name: &str) -> bool {
    let about = &event.involved_object.name;
    about == name || about.contains(&Workspace::deployment_name(name))
}

async fn workloads_of(api: &Api, namespace: &str, pods: &[Pod]) -> Result<Option<Vec<Workload>>, ApiError> {
    if pods.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let uids: Vec<&str> = pods.iter().map(|pod| pod.metadata.uid.as_str()).collect();
    let query = Query::namespace(namespace).labels(format!("kueue.x-k8s.io/job-uid in ({})", uids.join(",")));
    api.list(&query).await.optional()
}

async fn events(api: &Api, query: Query, wanted: impl Fn(&Event) -> bool) -> Result<Option<Vec<Event>>, ApiError> {
    let mut found = Vec::new();
    let listed = api.for_each(&query, |event| found.extend(Some(event).filter(&wanted))).await.optional()?;
    Ok(listed.map(|()| found))
}
