{{- /*
Runs after the release is deleted: by then the schedule has stopped and the canary's account can create
nothing, so no probe can appear behind the sweep, and no plan be applied behind the release. It therefore brings its own account, rules and config.
*/}}
{{- $identity := "spaces-canary-uninstall" }}
{{- $support := include "spaces-canary.hookSupport" "post-delete" | fromYaml }}
{{- $namespaces := include "spaces-canary.probedNamespaces" . | fromJsonArray }}
{{- $rules := .Files.Get "rules.yaml" | fromYaml }}
{{- $hook := dict "root" . "identity" $identity "annotations" $support }}
{{- include "spaces-canary.hookAccount" $hook }}
{{- include "spaces-canary.grant" (merge (dict "purpose" "uninstall" "namespaces" $namespaces "rules" $rules.uninstall) $hook) }}
{{- include "spaces-canary.grant" (merge (dict "purpose" "sweep" "namespaces" (list "") "rules" $rules.sweep) $hook) }}
{{- $leaseHome := list (.Values.config.safety.lease_namespace | default "default") }}
{{- include "spaces-canary.grant" (merge (dict "purpose" "hook-lease" "namespaces" $leaseHome "rules" $rules.lease) $hook) }}
{{- $jobs := list (dict "name" "uninstall" "args" (list "cleanup" "--all") "seconds" (mul 3 (include "spaces-canary.graceSeconds" .))) }}

{{- with include "spaces-canary.pools" . | fromJsonArray }}
  {{- include "spaces-canary.grantPools" (merge (dict "purpose" "release") $hook) }}
  {{- $args := list "pool" "release" }}
  {{- range . }}{{ $args = concat $args (list "--pool" .) }}{{ end }}
  {{- /* Helm runs hooks by name, so this is first: a pool left at zero is worse than a probe left behind. */}}
  {{- $jobs = append $jobs (dict "name" "release" "args" $args "seconds" (include "spaces-canary.poolJobSeconds" .)) }}
{{- end }}

{{- range $jobs }}
{{- include "spaces-canary.hookJob" (merge (dict "component" .name) . $hook) }}
{{- end }}
