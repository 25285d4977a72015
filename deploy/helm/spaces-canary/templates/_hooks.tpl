{{/* What the hooks share. Each takes root, `identity` and `annotations`, which are those of hookSupport. */}}

{{/* For the objects that a hook's Job needs. Takes the events. */}}
{{- define "spaces-canary.hookSupport" -}}
helm.sh/hook: {{ . }}
helm.sh/hook-weight: "-1"
helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
{{- end }}

{{- define "spaces-canary.hookAccount" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .identity }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "spaces-canary.labels" .root | nindent 4 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .identity }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "spaces-canary.labels" .root | nindent 4 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
data:
  config.toml: | {{- include "spaces-canary.probeConfig" .root | nindent 4 }}
{{- end }}

{{/* Takes name, component, args and seconds too. */}}
{{- define "spaces-canary.hookJob" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: spaces-canary-{{ .name }}
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{- include "spaces-canary.labels" .root | nindent 4 }}
  annotations:
    helm.sh/hook: {{ get .annotations "helm.sh/hook" }}
    # A Job that failed stays for a day, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  activeDeadlineSeconds: {{ .seconds }}
  ttlSecondsAfterFinished: 86400
  template:
    {{- include "spaces-canary.pod" . | nindent 4 }}
{{- end }}
