{{- /*
Runs after the release is deleted: by then the schedule has stopped and the canary's account can create
nothing, so no probe can appear behind the sweep, and no plan be applied behind the release. It therefore brings its own account, rules and config.
*/}}
{{- $identity := "spaces-canary-uninstall" }}
{{- $support := dict "helm.sh/hook" "post-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $identity }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "spaces-canary.labels" . | nindent 4 }}
  annotations: {{- toYaml $support | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $identity }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "spaces-canary.labels" . | nindent 4 }}
  annotations: {{- toYaml $support | nindent 4 }}
data:
  config.toml: | {{- include "spaces-canary.probeConfig" . | nindent 4 }}
{{- $namespaces := include "spaces-canary.probedNamespaces" . | fromJsonArray }}
{{- $rules := .Files.Get "rules.yaml" | fromYaml }}
{{- $hook := dict "root" . "identity" $identity "annotations" $support }}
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
  {{- $jobs = append $jobs (dict "name" "release" "args" $args "seconds" 300) }}
{{- end }}

{{- range $jobs }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: spaces-canary-{{ .name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "spaces-canary.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    # A Job that failed stays for a day, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  activeDeadlineSeconds: {{ .seconds }}
  ttlSecondsAfterFinished: 86400
  template:
    {{- include "spaces-canary.pod" (dict "root" $ "identity" $identity "component" .name "args" .args) | nindent 4 }}
{{- end }}
