{{- /* Refuses values that the schema cannot: each would install, and then do nothing or harm. */ -}}
{{- if not (include "spaces-canary.probes" . | fromJsonArray) }}
  {{- fail "no probe is enabled: enable one under `probes`, or uninstall" }}
{{- end }}
{{- range $feature := list "serviceMonitor" "prometheusRule" "grafanaDashboard" }}
  {{- if and (get $.Values $feature).enabled (ne $.Values.mode "service") }}
    {{- fail (printf "%s.enabled needs a pod that stays up: set mode=service" $feature) }}
  {{- end }}
{{- end }}
{{- if and .Values.persistence.enabled (not (include "spaces-canary.hasDeployment" .)) }}
  {{- fail "persistence.enabled needs a pod that stays up: set mode=service or watch.enabled" }}
{{- end }}
{{- if and .Values.watch.allNamespaces .Values.watch.namespaces }}
  {{- fail "set watch.namespaces or watch.allNamespaces, not both" }}
{{- end }}
{{- if and .Values.config.warm_pool.priority_class .Values.config.warm_pool.labels }}
  {{- fail "set config.warm_pool.priority_class or config.warm_pool.labels, not both" }}
{{- end }}
{{- $labels := lookup "v1" "Namespace" "" .Release.Namespace | dig "metadata" "labels" dict }}
{{- if eq (get $labels "sagemaker.amazonaws.com/sagemaker-managed-queue") "true" }}
  {{- fail (printf "Task Governance manages the namespace %s, and would deny or queue the canary's own pods: install into a namespace of its own, with --namespace spaces-canary --create-namespace" .Release.Namespace) }}
{{- end }}
{{- /* The program refuses these too, but only once a working pod has been replaced. */ -}}
{{- $spans := dict "config.safety.cleanup_timeout" .Values.config.safety.cleanup_timeout "cloudwatch.timeout" .Values.cloudwatch.timeout "watch.good_within" .Values.watch.good_within }}
{{- range $probe := include "spaces-canary.probes" . | fromJsonArray }}
  {{- range $key, $span := pick $probe "good_within" "deadline" "cold_deadline" }}
    {{- $_ := set $spans (printf "probes.%s.%s" $probe.name $key) $span }}
  {{- end }}
  {{- if and $probe.zone (not $probe.resume) }}
    {{- fail (printf "probes.%s.zone aims a resume: set probes.%s.resume too" $probe.name $probe.name) }}
  {{- end }}
  {{- if and $probe.good_within $probe.deadline }}
    {{- if gt (include "spaces-canary.seconds" $probe.good_within | atoi) (include "spaces-canary.seconds" $probe.deadline | atoi) }}
      {{- fail (printf "probes.%s.good_within is longer than its deadline: shorten it, or lengthen the deadline" $probe.name) }}
    {{- end }}
  {{- end }}
  {{- range $position, $field := regexFindAll "[^ ]+" $probe.schedule -1 }}
    {{- $least := index (list 0 0 1 1 0) $position }}
    {{- $most := index (list 59 23 31 12 6) $position }}
    {{- range regexFindAll "[0-9]+" (regexReplaceAll "/[0-9]+" $field "") -1 }}
      {{- if or (lt (atoi .) $least) (gt (atoi .) $most) }}
        {{- fail (printf "probes.%s.schedule: %s is not between %d and %d. The fields are minute, hour, day, month and weekday, and Sunday is 0" $probe.name . $least $most) }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- /* Helm reads a zone that it does not know as UTC, and knows none on a machine without zone data. */ -}}
  {{- if and $probe.time_zone (ne (dateInZone "MST" now "Asia/Tokyo") "UTC") }}
    {{- if and (eq (dateInZone "MST" now $probe.time_zone) "UTC") (not (regexMatch "^(Etc/)?(UTC|UCT|Universal|Zulu)$" $probe.time_zone)) }}
      {{- fail (printf "probes.%s.time_zone: %s is not a time zone. Give a name such as America/Los_Angeles" $probe.name $probe.time_zone) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- range $key, $span := $spans }}
  {{- $seconds := include "spaces-canary.seconds" ($span | default "1s") | atoi }}
  {{- if or (lt $seconds 1) (gt $seconds 86400) }}
    {{- fail (printf "set %s to between 1s and 24h" $key) }}
  {{- end }}
{{- end }}
