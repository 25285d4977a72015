{{- if .Values.grafanaDashboard.enabled }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $file := include "spaces-canary.withMatchers" (dict "root" . "text" (.Files.Get "dashboard.yaml")) }}

{{- $hasPlan := or .Values.pool.plan .Values.pool.plans }}
{{- $panels := list }}
{{- $filled := 0 }}
{{- range $index, $panel := (fromYaml $file).panels }}
  {{- if and (or $.Values.watch.enabled (not .needsWatch)) (or $hasPlan (not .needsPlan)) }}
    {{- $isStat := eq (.type | default "") "stat" }}
    {{- $targets := list }}
    {{- range $legend, $query := .queries }}
      {{- $target := dict "expr" $query "legendFormat" $legend "instant" $isStat "range" (not $isStat) }}
      {{- $targets = append $targets (set $target "refId" (printf "%c" (add 65 (len $targets)))) }}
    {{- end }}
    {{- $steps := list (dict "color" "text" "value" nil) }}
    {{- if hasKey . "redBelow" }}
      {{- $steps = list (dict "color" "red" "value" nil) (dict "color" "green" "value" .redBelow) }}
    {{- end }}
    {{- $defaults := dict "unit" (.unit | default "short") "thresholds" (dict "mode" "absolute" "steps" $steps) }}
    {{- $width := .width | default 12 | int }}
    {{- $place := dict "x" (mod $filled 24) "y" (mul 7 (div $filled 24)) "w" $width "h" 7 }}
    {{- $filled = add $filled $width }}
    {{- $built := dict "id" (add1 $index) "type" (.type | default "timeseries") "datasource" $source "gridPos" $place }}
    {{- $built = merge $built (pick . "title" "description") (dict "targets" $targets "fieldConfig" (dict "defaults" $defaults)) }}
    {{- $panels = append $panels $built }}
  {{- end }}
{{- end }}

{{- $names := list }}
{{- range include "spaces-canary.probes" . | fromJsonArray }}
  {{- $names = append $names .name }}
{{- end }}
{{- $all := dict "text" "All" "value" "$__all" }}
{{- $variables := list
  (dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus")
  (dict "name" "probe" "label" "Probe" "type" "custom" "query" (join "," $names) "multi" true "includeAll" true "current" $all)
}}
{{- $dashboard := dict "schemaVersion" 39 "refresh" "1m" "time" (dict "from" "now-24h" "to" "now") }}
{{- $_ := set $dashboard "uid" (print "spaces-canary-" (print .Values.config.cluster "/" .Release.Namespace | sha256sum | trunc 8)) }}
{{- $_ := set $dashboard "title" (print "Spaces canary: " .Values.config.cluster) }}
{{- $_ := set $dashboard "templating" (dict "list" $variables) }}
{{- $_ := set $dashboard "panels" $panels }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: spaces-canary-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- merge (include "spaces-canary.labels" . | fromYaml) .Values.grafanaDashboard.labels | toYaml | nindent 4 }}
data:
  spaces-canary.json: | {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
