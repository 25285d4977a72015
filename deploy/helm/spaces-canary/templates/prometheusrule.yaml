{{- if .Values.prometheusRule.enabled }}
{{- $probes := list }}
{{- $missing := list }}
{{- range include "spaces-canary.probes" . | fromJsonArray }}
  {{- $probes = append $probes .name }}
  {{- $missing = append $missing (printf "absent(spaces_canary_probe_due_total{probe=%q, $match})" .name) }}
{{- end }}
{{- $file := .Files.Get "alerts.yaml" | replace "$missingProbes" (join " or " $missing) }}
{{- $file = replace "$badProbes" (.Values.prometheusRule.badProbes | toString) $file }}
{{- $file = replace "$releaseNamespace" .Release.Namespace $file }}
{{- $file = replace "$stateNamespace" (include "spaces-canary.stateNamespace" .) $file }}
{{- $file = include "spaces-canary.withMatchers" (dict "root" . "text" $file) }}
{{- /* Prometheus keeps what fires in the series ALERTS. These labels tell this release's from another's. */}}
{{- $labels := dict "cluster" .Values.config.cluster "namespace" .Release.Namespace }}
{{- $firing := printf "alertstate=\"firing\", cluster=%q, namespace=%q" .Values.config.cluster .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: spaces-canary
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "spaces-canary.labels" . | fromYaml) .Values.prometheusRule.labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: spaces-canary
      rules:
        {{- range (fromYaml $file).alerts }}
        {{- if not (has .name $.Values.prometheusRule.without) }}
        {{- /* Without the pod's labels, so that a new pod is no new alert. */}}
        {{- $max := ternary (printf "max by (%v)" .per) "max" (hasKey . "per") }}
        {{- $perProbe := eq (.per | default "") "probe" }}
        - alert: SpacesCanary{{ .name }}
          expr: |-
            {{ $max }} ({{ nindent 14 .fires }}
            )
            {{- with .quietAfter }}
            {{- $others := printf "alertname=~\"SpacesCanary(%s)\", %s" (join "|" .alerts) $firing }}
            {{- $fired := ternary "ALERTS{%s}" (print "count_over_time(ALERTS{%s}[" .within "])") (empty .within) }}
            {{- if and $perProbe (not .ofAnyProbe) }}
            unless on (probe) {{ printf $fired $others }}
            unless on () {{ printf $fired (print $others ", probe=\"\"") }}
            {{- else }}
            unless on () {{ printf $fired $others }}
            {{- end }}
            {{- end }}
            {{- if .until }}
            or (
              max by (probe) (ALERTS{alertname="SpacesCanary{{ .name }}", {{ $firing }}, probe=~{{ join "|" $probes | quote }}})
              unless on (probe) ({{ nindent 16 .until }}
              )
            )
            {{- end }}
          {{- with .for }}
          for: {{ . }}
          {{- end }}
          labels: {{ merge (dict) $labels $.Values.prometheusRule.alertLabels (pick . "severity") | toJson }}
          annotations: {{- pick . "summary" "description" | toYaml | nindent 12 }}
        {{- end }}
        {{- end }}
{{- end }}
