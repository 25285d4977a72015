{{/* What follows from `pool`: the plans' files, their pools, and the access to those. */}}

{{/* The pool of a plan that names none. */}}
{{- define "spaces-canary.usualPool" -}}
{{ .Values.config.warm_pool.namespace | default "overprovisioning" }}/{{ .Values.pool.deployment | default "spaces-placeholder-cpu" }}
{{- end }}

{{/* The line of a plan's text that names its pool. Helm 3 has read TOML only since 3.17, so a pattern finds the key. */}}
{{- define "spaces-canary.poolLine" -}}
{{- regexFind "(?m)^[^#A-Za-z\\n]*pool[\"']?[ \\t]*=[^#\\n]*" . -}}
{{- end }}

{{/* Each plan's text by the name of its file, as JSON. An only plan that names no pool gets the usual one. */}}
{{- define "spaces-canary.plans" -}}
{{- $files := dict -}}
{{- with .Values.pool.plan }}{{ $_ := set $files "plan.toml" (include "spaces-canary.planText" .) }}{{ end -}}
{{- range $name, $plan := .Values.pool.plans -}}
  {{- if $plan }}{{ $_ := set $files (printf "plan-%s.toml" $name) (include "spaces-canary.planText" $plan) }}{{ end -}}
{{- end -}}
{{- range $file, $text := $files -}}
  {{- if and (eq (len $files) 1) (not (include "spaces-canary.poolLine" $text)) -}}
    {{- $_ := set $files $file (printf "pool = %q\n%s" (include "spaces-canary.usualPool" $) (trimPrefix "\ufeff" $text)) -}}
  {{- end -}}
{{- end -}}
{{- toJson $files -}}
{{- end }}

{{/* A plan is the text of its file, or the same keys in YAML. */}}
{{- define "spaces-canary.planText" -}}
{{- if kindIs "string" . -}}
{{- . -}}
{{- else -}}
{{- include "spaces-canary.tomlKeys" (omit . "window" "promise") | trim }}
{{- range .window }}

[[window]]
{{- include "spaces-canary.tomlKeys" . }}
{{- end }}
{{- include "spaces-canary.tomlTables" (pick . "promise") }}
{{ end -}}
{{- end }}

{{/* The planned pools as NAMESPACE/DEPLOYMENT, in a JSON list. */}}
{{- define "spaces-canary.pools" -}}
{{- $pools := list -}}
{{- range $file, $text := include "spaces-canary.plans" . | fromJson -}}
  {{- $pool := include "spaces-canary.poolLine" $text | regexFind "[-.a-z0-9]+/[-.a-z0-9]+" -}}
  {{- if not $pool }}{{ fail (printf "pool: %s must name its pool, as pool = \"NAMESPACE/DEPLOYMENT\"" $file) }}{{ end -}}
  {{- if has $pool $pools }}{{ fail (printf "pool: two plans are for %s: keep one" $pool) }}{{ end -}}
  {{- $pools = append $pools $pool -}}
{{- end -}}
{{- toJson $pools -}}
{{- end }}

{{/* The pools that the release before had a plan for and that are not given back, each with its autoscalers' ConfigMaps, as JSON. */}}
{{- define "spaces-canary.droppedPools" -}}
{{- $dropped := dict -}}
{{- $earlier := lookup "v1" "ConfigMap" .Release.Namespace "spaces-canary" | dig "metadata" "annotations" "spaces-canary/pools" "" -}}
{{- range $pool := splitList "," $earlier | compact -}}
  {{- if not (has $pool (include "spaces-canary.pools" $ | fromJsonArray)) -}}
    {{- with lookup "v1" "ConfigMap" (dir $pool) (print "spaces-canary-pool-" (base $pool)) -}}
      {{- $_ := set $dropped $pool (dig "data" "record.json" "{}" . | fromJson | dig "config_maps" dict | keys | sortAlpha) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $dropped -}}
{{- end }}

{{/* Takes a list of pools. Five minutes for the pod to start, and three for each pool to get its turn and be written. */}}
{{- define "spaces-canary.poolJobSeconds" -}}
{{- add 300 (mul 180 (len .)) -}}
{{- end }}

{{/* The rules of `purpose` with the names of `pools` and `autoscalers` put in, as JSON. Takes root too. */}}
{{- define "spaces-canary.poolRules" -}}
{{- $deployments := list -}}
{{- $records := list -}}
{{- range .pools -}}
  {{- $deployments = append $deployments (base .) -}}
  {{- $records = append $records (print "spaces-canary-pool-" (base .)) -}}
{{- end -}}
{{- $names := dict "DEPLOYMENT" $deployments "RECORD" $records "AUTOSCALER" .autoscalers -}}
{{- $rules := list -}}
{{- range $rule := get (.root.Files.Get "rules.yaml" | fromYaml) .purpose -}}
  {{- if not $rule.resourceNames -}}
    {{- $rules = append $rules $rule -}}
  {{- /* An empty resourceNames would mean every name. */ -}}
  {{- else if get $names (first $rule.resourceNames) -}}
    {{- $rules = append $rules (set $rule "resourceNames" (get $names (first $rule.resourceNames))) -}}
  {{- end -}}
{{- end -}}
{{- toJson $rules -}}
{{- end }}

{{/* Grants the rules of `purpose` in each planned pool's namespace. Takes root, identity and optional annotations too. */}}
{{- define "spaces-canary.grantPools" -}}
{{- $byNamespace := dict -}}
{{- range include "spaces-canary.pools" .root | fromJsonArray -}}
  {{- $_ := set $byNamespace (dir .) (append (get $byNamespace (dir .) | default list) .) -}}
{{- end -}}
{{- range $namespace, $pools := $byNamespace }}
  {{- $rules := include "spaces-canary.poolRules" (dict "root" $.root "purpose" $.purpose "pools" $pools "autoscalers" $.root.Values.rbac.autoscalerConfigMaps) | fromJsonArray }}
  {{- include "spaces-canary.grant" (dict "root" $.root "identity" $.identity "purpose" $.purpose "annotations" $.annotations "namespaces" (list $namespace) "rules" $rules) }}
{{- end }}
{{- end }}
