{{/* What follows from the values: the probes, their namespaces, time limits and the TOML file. Lists come back as JSON. */}}

{{/* The enabled probes as [[probe]] tables. `coexist` leads, because the first unsteered probe feeds the series with no dimensions. */}}
{{- define "spaces-canary.probes" -}}
{{- $probes := list -}}
{{- range $name := prepend (keys .Values.probes | sortAlpha) "coexist" | uniq -}}
  {{- $probe := get $.Values.probes $name -}}
  {{- if and $probe (dig "enabled" true ($probe | default dict)) -}}
    {{- $table := set (omit $probe "enabled") "name" $name -}}
    {{- if and (eq $probe.path "cold") (not $probe.cold_node_pool) -}}
      {{- $_ := set $table "cold_node_pool" $.Values.coldNodePool.name -}}
    {{- end -}}
    {{- $probes = append $probes $table -}}
  {{- end -}}
{{- end -}}
{{- toJson $probes -}}
{{- end }}

{{- define "spaces-canary.probedNamespaces" -}}
{{- $namespaces := list -}}
{{- range include "spaces-canary.probes" . | fromJsonArray -}}
  {{- $namespaces = append $namespaces (.namespace | default $.Values.config.namespace | required "set config.namespace to the namespace that probes are created in") -}}
{{- end -}}
{{- uniq $namespaces | toJson -}}
{{- end }}

{{/* A template with no namespace is looked for beside the Space, then in the operator's shared namespace. */}}
{{- define "spaces-canary.templateNamespaces" -}}
{{- $namespaces := list -}}
{{- range include "spaces-canary.probes" . | fromJsonArray -}}
  {{- with .template_namespace | default $.Values.config.space.template_namespace -}}
    {{- $namespaces = append $namespaces . -}}
  {{- else -}}
    {{- $namespaces = concat $namespaces (list (.namespace | default $.Values.config.namespace) "jupyter-k8s-system") -}}
  {{- end -}}
{{- end -}}
{{- uniq $namespaces | toJson -}}
{{- end }}

{{- define "spaces-canary.watchedNamespaces" -}}
{{- .Values.watch.namespaces | default (include "spaces-canary.probedNamespaces" . | fromJsonArray) | toJson -}}
{{- end }}

{{- define "spaces-canary.stateNamespace" -}}
{{- .Values.config.state_namespace | default .Release.Namespace -}}
{{- end }}

{{- define "spaces-canary.listen" -}}
{{- dig "serve" "listen" "0.0.0.0:9464" .Values.config -}}
{{- end }}

{{/* Not empty if there is a pod that stays up. */}}
{{- define "spaces-canary.hasDeployment" -}}
{{- if or (eq .Values.mode "service") .Values.watch.enabled }}yes{{ end -}}
{{- end }}

{{/* The routes that other pods may read. Whoever asks for a part of Prometheus asks for the metrics. */}}
{{- define "spaces-canary.exposed" -}}
{{- $values := .Values -}}
{{- $isScraped := or $values.serviceMonitor.enabled $values.prometheusRule.enabled $values.grafanaDashboard.enabled (eq (get $values.podAnnotations "prometheus.io/scrape") "true") -}}
{{- concat ($values.expose | default list) (ternary (list "metrics") list $isScraped) | toJson -}}
{{- end }}

{{/* The cluster's name, made safe to put into YAML and PromQL. */}}
{{- define "spaces-canary.clusterLabel" -}}
{{- regexReplaceAll "[^-_./A-Za-z0-9]" .Values.config.cluster "_" -}}
{{- end }}

{{/* Takes root and text, and puts the matchers of this release's series for $match. A ServiceMonitor adds two labels. */}}
{{- define "spaces-canary.withMatchers" -}}
{{- $values := .root.Values -}}
{{- $matchers := list -}}
{{- range $name, $value := merge (dict) $values.seriesLabels (ternary (dict "namespace" .root.Release.Namespace "canary_cluster" (include "spaces-canary.clusterLabel" .root)) (dict) $values.serviceMonitor.enabled) -}}
  {{- $matchers = append $matchers (printf "%s=%q" $name $value) -}}
{{- end -}}
{{- if $matchers -}}
  {{- replace "$match" (join ", " $matchers) .text -}}
{{- else -}}
  {{- replace ", $match" "" .text | replace "{$match}" "" -}}
{{- end -}}
{{- end }}

{{/* `extraEnv` as JSON. With a proxy, Pod Identity's agent is exempted from it, or the pod's token would be sent there. */}}
{{- define "spaces-canary.extraEnv" -}}
{{- $agent := "169.254.170.23,fd00:ec2::23" -}}
{{- $env := deepCopy (.Values.extraEnv | default list) -}}
{{- $names := list -}}
{{- range $env }}{{ $names = append $names (lower .name) }}{{ end -}}
{{- if or (has "http_proxy" $names) (has "https_proxy" $names) (has "all_proxy" $names) -}}
  {{- if not (has "no_proxy" $names) }}{{ $env = append $env (dict "name" "NO_PROXY") }}{{ end -}}
  {{- range $env -}}
    {{- if and (eq (lower .name) "no_proxy") (not .valueFrom) -}}
      {{- $_ := set . "value" (list .value $agent | compact | join ",") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $env -}}
{{- end }}

{{/* A duration such as 1m30s, in seconds. */}}
{{- define "spaces-canary.seconds" -}}
{{- $seconds := 0 -}}
{{- range regexFindAll "[0-9]+[hms]" . -1 -}}
  {{- $seconds = add $seconds (mul (regexFind "[0-9]+" . | atoi) (get (dict "h" 3600 "m" 60 "s" 1) (trunc -1 .))) -}}
{{- end -}}
{{- $seconds -}}
{{- end }}

{{/* Cleanup and the last publish run side by side after SIGTERM. */}}
{{- define "spaces-canary.graceSeconds" -}}
{{- $cleanup := include "spaces-canary.seconds" (.Values.config.safety.cleanup_timeout | default "90s") -}}
{{- add (max $cleanup (include "spaces-canary.seconds" .Values.cloudwatch.timeout)) 30 -}}
{{- end }}

{{/* A backstop past all the program's own deadlines, with five minutes for the pod to start. Any probe may be followed as long as a cold one. */}}
{{- define "spaces-canary.probeJobSeconds" -}}
{{- $longest := 1200 -}}
{{- range include "spaces-canary.probes" . | fromJsonArray -}}
  {{- range pick . "good_within" "deadline" "cold_deadline" -}}
    {{- $longest = max $longest (include "spaces-canary.seconds" .) -}}
  {{- end -}}
{{- end -}}
{{- $leaseWait := include "spaces-canary.seconds" (.Values.config.safety.lease_wait | default "5m") -}}
{{- $sweepAndCleanup := mul 2 (include "spaces-canary.graceSeconds" .) -}}
{{- $refill := include "spaces-canary.seconds" (.Values.config.safety.refill_timeout | default "10m") -}}
{{- add 300 $leaseWait $longest $refill $sweepAndCleanup -}}
{{- end }}

{{/* A table's keys. Helm holds every number as a float, and toToml would write 24 as 24.0; JSON's scalars and lists are TOML's too. */}}
{{- define "spaces-canary.tomlKeys" -}}
{{- range $key, $value := . }}
  {{- if kindIs "map" $value }}
    {{- range $inner, $text := $value }}
{{ $key }}.{{ toJson $inner }} = {{ toJson $text }}
    {{- end }}
  {{- else if toString $value }}
{{ ternary (toJson $key) $key (contains "." $key) }} = {{ toJson $value }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "spaces-canary.tomlTables" -}}
{{- range $name, $table := . }}
{{- if $table }}

[{{ $name }}]
{{- include "spaces-canary.tomlKeys" $table }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the probes are. The uninstall hook needs no more. */}}
{{- define "spaces-canary.probeConfig" -}}
cluster = {{ .Values.config.cluster | required "set config.cluster to the name that this cluster has in metrics" | toJson }}
{{- include "spaces-canary.tomlKeys" (pick .Values.config "namespace") }}
{{- include "spaces-canary.tomlTables" (pick .Values.config "space" "warm_pool" "safety") }}
{{- range include "spaces-canary.probes" . | fromJsonArray }}

[[probe]]
{{- include "spaces-canary.tomlKeys" . }}
{{- end }}
{{- end }}

{{- define "spaces-canary.config" -}}
state_namespace = {{ include "spaces-canary.stateNamespace" . | toJson }}
{{- include "spaces-canary.tomlKeys" (pick .Values.config "journal" "keep_traces" "open_ca") }}
{{- include "spaces-canary.tomlKeys" (dict "journal_max_size" (include "spaces-canary.journalMaxSize" .)) }}
{{ include "spaces-canary.probeConfig" . }}
{{- include "spaces-canary.tomlTables" (pick .Values.config "report" "prices" "serve") }}
{{- $pool := deepCopy (.Values.config.pool | default dict) }}
{{- with include "spaces-canary.plans" . | fromJson }}
  {{- $_ := set $pool "plans" (keys . | sortAlpha) }}
{{- end }}
{{- include "spaces-canary.tomlTables" (dict "pool" $pool) }}
{{- if .Values.cloudwatch.enabled }}

[cloudwatch]
{{- include "spaces-canary.tomlKeys" (omit .Values.cloudwatch "enabled") }}
{{- end }}
{{- $watch := pick .Values.watch "good_within" "objective" "max_teams" }}
{{- if and .Values.watch.enabled .Values.watch.events }}{{ $_ := set $watch "events" true }}{{ end }}
{{- if and .Values.watch.enabled .Values.watch.allNamespaces }}
  {{- $_ := set $watch "all_namespaces" true }}
{{- else if .Values.watch.enabled }}
  {{- $_ := set $watch "namespaces" (include "spaces-canary.watchedNamespaces" . | fromJsonArray) }}
{{- end }}
{{- include "spaces-canary.tomlTables" (dict "watch" $watch) }}
{{- range .Values.watch.promise }}

[[watch.promise]]
{{- include "spaces-canary.tomlKeys" . }}
{{- end }}
{{- end }}
