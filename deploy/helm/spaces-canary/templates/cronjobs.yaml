{{- if eq .Values.mode "cronjob" }}
{{- $heartbeat := dict "name" "heartbeat" "component" "heartbeat" "schedule" "*/5 * * * *" "args" (list "heartbeat") }}
{{- $_ := set $heartbeat "seconds" (add 150 (include "spaces-canary.graceSeconds" .)) }}
{{- $jobs := list $heartbeat }}
{{- with include "spaces-canary.pools" . | fromJsonArray }}
  {{- $seconds := include "spaces-canary.poolJobSeconds" . }}
  {{- $jobs = append $jobs (dict "name" "pool" "component" "pool" "schedule" "*/5 * * * *" "args" (list "pool" "apply" "--yes" "--json") "seconds" $seconds) }}
{{- end }}
{{- range include "spaces-canary.probes" . | fromJsonArray }}
  {{- $args := list "run" "--probe" .name "--scheduled" "--skipped-ok" "--json" "--termination-log" "/dev/termination-log" }}
  {{- $job := dict "name" (print "probe-" .name) "component" "probe" "schedule" .schedule "zone" .time_zone "args" $args }}
  {{- $jobs = append $jobs (set $job "seconds" (include "spaces-canary.probeJobSeconds" $)) }}
{{- end }}

{{- range $jobs }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: spaces-canary-{{ .name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "spaces-canary.labels" $ | nindent 4 }}
spec:
  schedule: {{ quote .schedule }}
  timeZone: {{ .zone | default "Etc/UTC" | quote }}
  concurrencyPolicy: Forbid
  # A slot that is missed by more is dropped, so nothing piles up after a stall.
  startingDeadlineSeconds: 240
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 3
  jobTemplate:
    metadata:
      labels: {{- include "spaces-canary.labels" $ | nindent 8 }}
    spec:
      # A retry would count one slot twice.
      backoffLimit: 0
      activeDeadlineSeconds: {{ .seconds }}
      ttlSecondsAfterFinished: 86400
      template:
        {{- include "spaces-canary.pod" (dict "root" $ "identity" "spaces-canary" "component" .component "args" .args) | nindent 8 }}
{{- end }}
{{- end }}
