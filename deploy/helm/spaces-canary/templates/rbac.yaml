apiVersion: v1
kind: ServiceAccount
metadata:
  name: spaces-canary
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "spaces-canary.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}

{{- $rules := .Files.Get "rules.yaml" | fromYaml }}
{{- /* The usual pool's record says whether a plan that is applied from elsewhere keeps it empty. */}}
{{- $record := print "spaces-canary-pool-" (include "spaces-canary.usualPool" . | base) }}
{{- $readable := append (.Values.rbac.autoscalerConfigMaps | default list) $record }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" $readable "verbs" (list "get") }}
{{- $_ := set $rules "cluster" (append (get $rules "cluster") $rule) }}

{{- $wholeCluster := list "" }}
{{- $places := dict "cluster" $wholeCluster "state" (list (include "spaces-canary.stateNamespace" .)) }}
{{- $_ := set $places "probe" (include "spaces-canary.probedNamespaces" . | fromJsonArray) }}
{{- $_ := set $places "templates" (include "spaces-canary.templateNamespaces" . | fromJsonArray) }}
{{- $_ := set $places "lease" (list (.Values.config.safety.lease_namespace | default "default")) }}
{{- range $purpose := list "resume" "open" }}
  {{- $namespaces := list }}
  {{- range include "spaces-canary.probes" $ | fromJsonArray }}
    {{- if get . $purpose }}
      {{- $namespaces = append $namespaces (.namespace | default $.Values.config.namespace) | uniq }}
    {{- end }}
  {{- end }}
  {{- $_ := set $places $purpose $namespaces }}
{{- end }}
{{- if .Values.watch.enabled }}
  {{- $_ := set $places "watch" (ternary $wholeCluster (include "spaces-canary.watchedNamespaces" . | fromJsonArray) .Values.watch.allNamespaces) }}
{{- end }}

{{- range $purpose, $namespaces := $places }}
{{- include "spaces-canary.grant" (dict "root" $ "identity" "spaces-canary" "purpose" $purpose "namespaces" $namespaces "rules" (get $rules $purpose)) }}
{{- end }}
{{- include "spaces-canary.grantPools" (dict "root" . "identity" "spaces-canary" "purpose" "pool") }}
