//! Which watches each job needs. None lists all events, and only that for the node log lists all pods.

use canary_core::objects::{
    Event, NODE_POOL, Node, NodeClaim, PersistentVolumeClaim, Pod, WORKSPACE_NAME, Workload, Workspace, WorkspaceSpec,
};
use canary_core::pool::pools::WarmPools;
use canary_core::startup::Feed;

use super::read::{GUIDE_NAMESPACE, UNFINISHED};
use super::{Begin, Query, Source};

/// The cluster around a start of `space`, or of any Space. Only nodes that match its selector can matter.
pub fn surroundings(pools: &WarmPools, space: Option<&WorkspaceSpec>) -> Vec<Source> {
    let homes = pools.namespaces(space.map(Into::into));
    let preempted = |query: Query| query.fields("reason=Preempted");
    let mut sources = vec![
        Source::new::<Node>(Feed::Nodes, nodes_for(space), Begin::List),
        Source::new::<NodeClaim>(Feed::NodeClaims, Query::all(), Begin::Now),
        // The event is on the victim, in the victim's namespace.
        Source::new::<Event>(Feed::Preemptions, preempted(Query::all()), Begin::Now)
            .or_else(preempted(Query::namespace(homes.first().unwrap_or(&GUIDE_NAMESPACE)))),
        // Events on cluster-scoped objects land in `default`.
        Source::new::<Event>(Feed::NodeEvents, Query::namespace("default").fields("type=Warning"), Begin::Now),
    ];
    for home in homes {
        sources.push(Source::new::<Pod>(Feed::Placeholders, Query::namespace(home), Begin::List));
    }
    sources
}

/// Every node, and what may hold one. The server leaves out the DaemonSets' pods, which are most.
pub fn nodes_and_their_pods() -> Vec<Source> {
    let pods = Query::all().labels("!pod-template-generation").fields(UNFINISHED);
    let sources = [
        Source::new::<Node>(Feed::Nodes, Query::all(), Begin::List),
        Source::new::<NodeClaim>(Feed::NodeClaims, Query::all(), Begin::List),
        Source::new::<Pod>(Feed::Placeholders, pods, Begin::List),
    ];
    sources.map(Source::resuming).into()
}

/// A cold probe changes the NodePool that the Space selects, so that label is left out.
pub fn nodes_for(space: Option<&WorkspaceSpec>) -> Query {
    let labels = space.iter().flat_map(|space| &space.node_selector).filter(|(key, _)| *key != NODE_POOL);
    Query::all().labels(labels.map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(","))
}

/// Spaces of one namespace. `workspaces` and `pods` select them, and `begin` says whether they exist yet.
pub fn spaces(namespace: &str, workspaces: Query, pods: Query, begin: Begin) -> Vec<Source> {
    vec![
        Source::new::<Workspace>(Feed::Workspaces, workspaces, begin),
        Source::new::<Pod>(Feed::Pods, pods, begin),
        Source::new::<Workload>(Feed::Workloads, Query::namespace(namespace), Begin::Now),
        Source::new::<Event>(Feed::Events, Query::namespace(namespace), Begin::Now),
    ]
}

/// The same for Spaces that come and go: a gap is replayed, so that no start in it is missed.
///
/// Those that are there already are listed, to tell them from new ones and to know how large their pods are.
pub fn users_spaces(namespace: &str, workspaces: Query, pods: Query) -> impl Iterator<Item = Source> {
    spaces(namespace, workspaces, pods, Begin::List).into_iter().map(Source::resuming)
}

/// The pods or volume claims of these Workspaces.
pub fn parts_of<'a>(namespace: &str, names: impl IntoIterator<Item = &'a str>) -> Query {
    Query::namespace(namespace)
        .labels(format!("{WORKSPACE_NAME} in ({})", names.into_iter().collect::<Vec<_>>().join(",")))
}

/// Everything that must be gone before a cleanup is done.
pub fn leftovers(workspaces: Query, parts: Query) -> Vec<Source> {
    vec![
        Source::new::<Workspace>(Feed::Workspaces, workspaces, Begin::List),
        Source::new::<Pod>(Feed::Pods, parts.clone(), Begin::List),
        Source::new::<PersistentVolumeClaim>(Feed::VolumeClaims, parts, Begin::List),
    ]
}
