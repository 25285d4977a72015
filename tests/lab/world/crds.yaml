# The lab's own CRDs, in a short notation that src/world/crds.rs expands.
#   field!   required        field@V   only in version V
#   [T]      a list of T     a|b       one of these; a|b=a has a default
#   string, integer, boolean, quantity, strings (a map), quantities (a map), any, or a name under `types`
types:
  conditions:
    - {type!: string, status!: "True|False|Unknown", reason: string, message: string, lastTransitionTime!: string, observedGeneration: integer}
  requirements: [{key!: string, operator!: string, values: [string], minValues: integer}]
  selector: {matchLabels: strings, matchExpressions: requirements}
  nodeTerm: {matchExpressions: requirements, matchFields: requirements}
  podTerm: {topologyKey!: string, labelSelector: selector, namespaces: [string], namespaceSelector: selector}
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [podTerm]
    preferredDuringSchedulingIgnoredDuringExecution: [{weight!: integer, podAffinityTerm!: podTerm}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms!: [nodeTerm]}
      preferredDuringSchedulingIgnoredDuringExecution: [{weight!: integer, preference!: nodeTerm}]
    podAffinity: podAffinity
    podAntiAffinity: podAffinity
  tolerations: [{key: string, operator: string, value: string, effect: string, tolerationSeconds: integer}]
  taints: [{key!: string, value: string, effect!: NoSchedule|PreferNoSchedule|NoExecute}]
  resources: {requests: quantities, limits: quantities}
  reference: {name!: string, namespace: string}
  volumes: [{name!: string, persistentVolumeClaimName!: string, mountPath!: string}]
  idleShutdown: {enabled!: boolean, idleTimeoutInMinutes!: integer, detection!: any}
  usage: [{name!: string, resources!: [{name!: string, total: quantity, borrowed: quantity}]}]
  queueStatus:
    conditions: conditions
    flavorsReservation: usage
    flavorsUsage: usage
    flavorUsage@v1beta1: usage
    pendingWorkloads: integer
    reservingWorkloads: integer
    admittedWorkloads: integer
  claimSpec:
    nodeClassRef!: {group!: string, kind!: string, name!: string}
    requirements!: requirements
    resources: {requests: quantities}
    taints: taints
    startupTaints: taints
    expireAfter: string
    terminationGracePeriod: string

kinds:
  - group: workspace.jupyter.org
    kind: Workspace
    scope: Namespaced
    fields:
      spec!:
        displayName!: string
        templateRef: reference
        desiredStatus: Running|Stopped
        ownershipType: Public|OwnerOnly
        accessType: Public|OwnerOnly
        accessStrategy: reference
        appType: string
        image: string
        resources: resources
        storage: {size: quantity, storageClassName: string, mountPath: string}
        volumes: volumes
        nodeSelector: strings
        affinity: affinity
        tolerations: tolerations
        readinessProbe: any
        podSecurityContext: any
        idleShutdown: idleShutdown
        serviceAccountName: string
        env: [any]
        initContainers: [any]
      status: {conditions: conditions, deploymentName: string, serviceName: string, accessURL: string, accessStartupProbeFailures: integer}
  - group: workspace.jupyter.org
    kind: WorkspaceTemplate
    scope: Namespaced
    fields:
      spec!:
        displayName!: string
        description: string
        appType: string
        defaultImage!: string
        allowedImages: [string]
        allowCustomImages: boolean
        defaultOwnershipType: Public|OwnerOnly=Public
        defaultAccessType: Public|OwnerOnly=Public
        defaultAccessStrategy: reference
        defaultResources: resources
        resourceBounds: {resources: any}
        primaryStorage: {defaultSize: quantity, minSize: quantity, maxSize: quantity, defaultStorageClassName: string, defaultMountPath: string}
        defaultVolumes: volumes
        defaultNodeSelector: strings
        defaultAffinity: affinity
        defaultTolerations: tolerations
        defaultReadinessProbe: any
        defaultPodSecurityContext: any
        defaultIdleShutdown: idleShutdown
        defaultInitContainers: [any]
        allowCustomInitContainers: boolean
        baseEnv: [any]
        baseLabels: [{key!: string, value!: string}]
        labelRequirements: [{key!: string, required: boolean, regex: string}]
      status: {observedGeneration: integer}
  - group: workspace.jupyter.org
    kind: WorkspaceAccessStrategy
    scope: Namespaced
    fields:
      spec!:
        displayName!: string
        accessResourceTemplates!: [any]
        deploymentModifications:
          podModifications: {additionalContainers: [any], initContainers: [any], volumes: [any]}

  - group: kueue.x-k8s.io
    kind: ClusterQueue
    scope: Cluster
    fields:
      spec:
        cohort@v1beta1: string
        cohortName@v1beta2: string
        namespaceSelector: selector
        queueingStrategy: StrictFIFO|BestEffortFIFO=BestEffortFIFO
        stopPolicy: None|Hold|HoldAndDrain=None
        preemption:
          withinClusterQueue: Never|LowerPriority|LowerOrNewerEqualPriority=Never
          reclaimWithinCohort: Never|LowerPriority|Any=Never
          borrowWithinCohort: {policy: Never|LowerPriority=Never, maxPriorityThreshold: integer}
        flavorFungibility: {whenCanBorrow: string, whenCanPreempt: string, preference: string}
        resourceGroups:
          - coveredResources!: [string]
            flavors!: [{name!: string, resources!: [{name!: string, nominalQuota!: quantity, borrowingLimit: quantity, lendingLimit: quantity}]}]
      status: queueStatus
  - group: kueue.x-k8s.io
    kind: LocalQueue
    scope: Namespaced
    fields:
      spec: {clusterQueue: string, stopPolicy: None|Hold|HoldAndDrain=None}
      status: queueStatus
  - group: kueue.x-k8s.io
    kind: ResourceFlavor
    scope: Cluster
    fields:
      spec: {nodeLabels: strings, nodeTaints: taints, tolerations: tolerations, topologyName: string}
  - group: kueue.x-k8s.io
    kind: Topology
    scope: Cluster
    fields:
      spec!: {levels!: [{nodeLabel!: string}]}
  - group: kueue.x-k8s.io
    kind: WorkloadPriorityClass
    scope: Cluster
    fields: {value!: integer, description: string}
  - group: kueue.x-k8s.io
    kind: Workload
    scope: Namespaced
    fields:
      spec:
        active: boolean
        queueName: string
        priority: integer
        priorityClassName@v1beta1: string
        priorityClassSource@v1beta1: string
        priorityClassRef@v1beta2: {group!: string, kind!: string, name!: string}
        podSets!: [{name: string, count: integer, template!: any}]
      status:
        conditions: conditions
        admission: {clusterQueue!: string, podSetAssignments!: [{name: string, count: integer, flavors: strings, resourceUsage: quantities, topologyAssignment: any}]}

  - group: karpenter.sh
    kind: NodePool
    scope: Cluster
    fields:
      spec!:
        weight: integer
        limits: quantities
        disruption:
          consolidateAfter!: string
          consolidationPolicy: WhenEmpty|WhenEmptyOrUnderutilized=WhenEmptyOrUnderutilized
          budgets: [{nodes!: string, schedule: string, duration: string, reasons: [Underutilized|Empty|Drifted]}]
        template!: {metadata: {labels: strings, annotations: strings}, spec!: claimSpec}
      status: {conditions: conditions, nodes: integer, resources: quantities}
  - group: karpenter.sh
    kind: NodeClaim
    scope: Cluster
    fields:
      spec!: claimSpec
      status: {conditions: conditions, nodeName: string, providerID: string, capacity: quantities, allocatable: quantities, lastPodEventTime: string}
