# The list of the canary's permissions, by purpose. Tests hold docs/permissions.md, which says why each is needed,
# and src/doctor/permissions.rs, which says what is lost without it, to this file.
probe: # in each probed namespace
  - {apiGroups: [workspace.jupyter.org], resources: [workspaces], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch]}
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], verbs: [get]}
  # Both queues are created by a server-side apply, so even `create` can be held to the name.
  - {apiGroups: [kueue.x-k8s.io], resources: [localqueues], resourceNames: [spaces-canary], verbs: [create, delete, patch]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
resume: # in the namespace of each resume probe
  - {apiGroups: [workspace.jupyter.org], resources: [workspaces], verbs: [patch]}
open: # in the namespace of each probe that opens its page. It opens every public Space there, terminal included
  - {apiGroups: [connection.workspace.jupyter.org], resources: [workspaceconnections], verbs: [create]}
templates: # where a template may be
  - {apiGroups: [workspace.jupyter.org], resources: [workspacetemplates], verbs: [get, list]}
cluster: # the autoscalers' ConfigMaps are added by name
  - {apiGroups: [""], resources: [nodes, events, pods], verbs: [list, watch]}
  - {apiGroups: [workspace.jupyter.org], resources: [workspaceaccessstrategies], verbs: [get]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [get, list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads, clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses], verbs: [list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues], resourceNames: [spaces-canary], verbs: [create, delete, get, patch]}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list]}
lease: # it is created with a PUT, so even `create` can be held to the name
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [spaces-canary], verbs: [create, delete, get, update]}
state: # in the release's namespace
  - {apiGroups: [""], resources: [configmaps], resourceNames: [spaces-canary-outbox, spaces-canary-evidence], verbs: [get, patch]}
watch: # in each watched namespace
  - {apiGroups: [workspace.jupyter.org], resources: [workspaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
  - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list, watch]}
pool: # in each planned pool's namespace. The chart puts in the names that are in capitals
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [DEPLOYMENT], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [AUTOSCALER], verbs: [get, patch]}
  # It is created by a server-side apply, so even `create` can be held to the name.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [RECORD], verbs: [create, get, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list]}
release: # there too, while the hook runs
  - {apiGroups: [apps], resources: [deployments/scale], resourceNames: [DEPLOYMENT], verbs: [patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [AUTOSCALER], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [RECORD], verbs: [delete, get]}
sweep: # in the whole cluster, while the hook runs. The hook also gets `lease`
  - {apiGroups: [kueue.x-k8s.io], resources: [clusterqueues, localqueues], resourceNames: [spaces-canary], verbs: [delete, get]}
uninstall: # in each probed namespace, while the hook runs
  - {apiGroups: [workspace.jupyter.org], resources: [workspaces], verbs: [delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [list, watch]}
