{{- /*
Gives back the pools that no longer have a plan. By then the canary's account has lost its access to them, so this brings its own.

An upgrade that sees the cluster knows which plans it drops. A rollback runs the hooks of an earlier revision, and Argo CD
sees no cluster, so those look at the usual pool every time. The pool's record says whether its plan was ours.
*/}}
{{- $dropped := include "spaces-canary.droppedPools" . | fromJson }}
{{- $pools := keys $dropped | sortAlpha }}
{{- $usual := include "spaces-canary.usualPool" . }}
{{- if not (has $usual (include "spaces-canary.pools" . | fromJsonArray)) }}
  {{- $pools = append $pools $usual | uniq }}
{{- end }}
{{- if $pools }}
{{- $seesCluster := lookup "v1" "ConfigMap" .Release.Namespace "" }}
{{- $events := ternary "post-rollback" "post-upgrade,post-rollback" (and (empty $dropped) (not (empty $seesCluster))) }}
{{- $hook := dict "root" . "identity" "spaces-canary-give-back" "annotations" (include "spaces-canary.hookSupport" $events | fromYaml) }}
{{- include "spaces-canary.hookAccount" $hook }}

{{- $autoscalers := .Values.rbac.autoscalerConfigMaps | default list }}
{{- range $dropped }}{{ $autoscalers = concat $autoscalers . | uniq }}{{ end }}
{{- $rules := include "spaces-canary.poolRules" (dict "root" . "purpose" "release" "pools" $pools "autoscalers" $autoscalers) | fromJsonArray }}
{{- /* By name in any namespace, since the pool's may not exist. */}}
{{- include "spaces-canary.grant" (merge (dict "purpose" "give-back" "namespaces" (list "") "rules" $rules) $hook) }}
{{- $lease := dict "namespaces" (list (.Values.config.safety.lease_namespace | default "default")) "rules" (.Files.Get "rules.yaml" | fromYaml).lease }}
{{- include "spaces-canary.grant" (merge (dict "purpose" "give-back-lease") $lease $hook) }}

{{- $args := list "pool" "release" "--applied-by" (include "spaces-canary.stateNamespace" .) }}
{{- range $pools }}{{ $args = concat $args (list "--pool" .) }}{{ end }}
{{- include "spaces-canary.hookJob" (merge (dict "name" "give-back" "component" "release" "args" $args "seconds" (include "spaces-canary.poolJobSeconds" $pools)) $hook) }}
{{- end }}
