# cronjob: one CronJob for each probe, and one for the heartbeat.
# service: one Deployment, which also serves Prometheus metrics and can time real users.
mode: cronjob

image:
  repository: "" # required: where you pushed the image that deploy/image/build.sh builds
  tag: ""        # default: the chart's appVersion
  digest: ""     # sha256:...; beats the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The program's own settings, under the names that its TOML file uses.
config:
  cluster: ""   # required: the Cluster dimension of every metric
  namespace: "" # required: where probes are created
  # template, template_namespace, queue, priority_class, image, cpu, memory, gpu, node_selector, volumes,
  # storage_class, labels
  space: {}
  # Also priority_class, labels, node_pool, on_demand_floor.
  warm_pool:
    namespace: overprovisioning
  # The keys of these tables are in config.example.toml.
  safety: {}
  report: {}
  prices: {}
  serve: {} # listen: 0.0.0.0:PORT or "[::]:PORT"
  pool: {}  # max_placeholders
  journal: ""          # default: under /var/lib/spaces-canary; see `persistence`
  journal_max_size: "" # such as 256Mi. Default: a quarter of `persistence.size`, and without `persistence` no bound
  keep_traces: ""      # a folder on a volume, such as /var/lib/spaces-canary/traces
  open_ca: ""          # a PEM file from `extraVolumes`, if a private CA signs the Spaces' certificate
  state_namespace: ""  # default: the release's

# Probes by name. Each takes the keys of a [[probe]] table, and `enabled`, which defaults to true.
# Preempt and cold probes launch nodes: read docs/cost.md before you enable them.
probes:
  coexist:
    path: coexist
    schedule: "*/10 * * * *"
    # Goes on to the IDE's first page. The right that it needs opens every public Space in the probe's namespace.
    # open: true
  preempt:
    enabled: false
    path: preempt
    schedule: "3 */6 * * *"
  cold:
    enabled: false
    path: cold
    schedule: "33 5 * * *"

cloudwatch:
  enabled: true
  region: "" # default: the one that IRSA or Pod Identity gives the pod
  timeout: 10s

# Times real users' Spaces too, and changes none. Beside CronJobs that takes a Deployment of one pod.
# Also good_within, objective and max_teams, as in the config file's [watch].
watch:
  enabled: false
  namespaces: [] # default: the probed namespaces
  allNamespaces: false
  events: false  # tell users why they wait, in a Warning on their Space; it adds the right to write Events there
  promise: []    # for some kinds of Space, such as {name: gpu, gpu: true, good_within: 3m}; the first that matches counts

# A volume for the Deployment's journal and demand log.
persistence:
  enabled:          # default: wherever there is a Deployment, which is with `mode: service` or `watch.enabled`
  size: 1Gi
  storageClass: ""  # default: the cluster's, or else that of the Spaces' template
  existingClaim: "" # instead of making one; give its `size` too
  keep: true        # the claim outlives the release, and the next install takes it up

# What other pods may read of the service, besides its health: page, metrics. Both show every team's figures.
# `kubectl port-forward` reaches both. serviceMonitor, prometheusRule and grafanaDashboard each add metrics.
expose: []

# Keeps the warm pool to a plan, and puts its settings back when the plan or the release goes. Read docs/pool.md first.
pool:
  plan:     # the text of a plan, as with --set-file pool.plan=plan.toml, or its keys in YAML
  plans: {} # more of them, each under a name of your choice, for a cluster with several pools
  # The pool of a plan that names none, in config.warm_pool.namespace.
  deployment: spaces-placeholder-cpu

serviceAccount:
  # For IRSA, eks.amazonaws.com/role-arn. Pod Identity needs no annotation.
  annotations: {}

rbac:
  # The autoscalers' ConfigMaps, in any namespace: the only ones that the canary may read besides its own.
  # In the namespace of a pool that has a plan, it may change them too.
  autoscalerConfigMaps: [spaces-overprovision-cpa-config]

# A tainted NodePool that only cold probes use.
coldNodePool:
  create: false
  name: spaces-canary-cold
  nodeClassRef:
    group: karpenter.sagemaker.amazonaws.com
    kind: HyperpodNodeClass
    name: "" # required with `create`
  labels: {}        # must satisfy the template's node selector
  instanceTypes: [] # default: any of the node class
  requirements: []  # further Karpenter requirements
  consolidateAfter: 1m
  limits: {} # such as {cpu: "96"}

# Needs `mode: service` and the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 60s
  labels: {}

# The alerts of docs/prometheus.md. Needs `mode: service` and the Prometheus Operator.
prometheusRule:
  enabled: false
  labels: {}      # of the object, for your Prometheus's ruleSelector
  alertLabels: {} # of every alert, for routing
  badProbes: 3    # SlowStarts fires at this many of the last five
  without: []     # alerts to leave out, such as EmptyPool

# A ConfigMap for Grafana's sidecar. Needs `mode: service`.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# The labels by which the alerts and the dashboard tell this release's series from those of another.
seriesLabels: {}

resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}

# Off Karpenter's nodes: a pod there would keep an empty node alive, or take a Space's room.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podLabels: {}
podAnnotations: {}
extraEnv: []
# For every pod, the uninstall hook's too.
extraVolumes: []
extraVolumeMounts: []
